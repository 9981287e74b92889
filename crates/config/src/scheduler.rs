//! `[scheduler]`, and the same table in a group.

use std::time::Duration;

use ofedup_model::{BadInput, NodeName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Document, Located, rollout::optional_duration, words::check_word};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scheduler {
    /// Absent for Slurm where the nodes run slurmd, and otherwise none.
    pub kind: Option<SchedulerKind>,
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    pub poll: Option<Duration>,
    pub daemon: Option<Located<String>>,
    /// How the names start of the Slurm features that tell stacks apart.
    pub feature: Option<Located<String>>,
    /// Only in `[lab.scheduler]`: the lab node on which Slurm's commands or kubectl run.
    #[schemars(with = "Option<String>")]
    pub host: Option<Located<NodeName>>,
    /// A shell line that fails on a sick node. By default, Slurm's `HealthCheckProgram`.
    pub health_check: Option<String>,
    /// How the reasons start with which that check drains a node, besides `NHC:`.
    pub health_reasons: Option<Vec<Located<String>>>,
    /// How long a changed node must stay in service before it is done.
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    pub watch: Option<Duration>,
    /// The context of kubectl's configuration. By default, its current one.
    pub context: Option<String>,
    /// Whether pods are evicted, as far as their disruption budgets allow, and not only waited for.
    pub evict: bool,
    pub drain: Option<String>,
    pub is_idle: Option<String>,
    pub resume: Option<String>,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SchedulerKind {
    Slurm,
    Kubernetes,
    Commands,
    None,
}

impl SchedulerKind {
    /// Whether ofedup runs the scheduler's own programs, which a rehearsal must run on a lab node.
    pub(crate) fn is_built_in(self) -> bool {
        match self {
            Self::Slurm | Self::Kubernetes => true,
            Self::Commands | Self::None => false,
        }
    }

    /// The systemd unit that takes its jobs, unless `scheduler.daemon` names another.
    fn usual_unit(self) -> &'static str {
        match self {
            Self::Slurm | Self::Commands | Self::None => "slurmd",
            Self::Kubernetes => "kubelet",
        }
    }
}

impl Scheduler {
    pub(crate) fn checked(
        table: Option<Located<Self>>,
        document: &Document,
    ) -> Result<Self, BadInput> {
        let Some(table) = table else { return Ok(Self::default()) };
        let scheduler = table.get_ref();
        scheduler
            .daemon
            .iter()
            .chain(&scheduler.feature)
            .try_for_each(|word| check_word(document, word))?;
        let mut starts = scheduler.health_reasons.iter().flatten();
        if let Some(start) = starts.find(|start| "ofedup: run=".starts_with(start.get_ref().trim()))
        {
            return Err(
                document.error_at(start, "this would match drains that are not the check's")
            );
        }
        let commands = [&scheduler.drain, &scheduler.is_idle, &scheduler.resume];
        let is_kubernetes = scheduler.kind == Some(SchedulerKind::Kubernetes);
        let fault = if !is_kubernetes && (scheduler.evict || scheduler.context.is_some()) {
            Some("`evict` and `context` go with kind = \"kubernetes\"")
        } else if scheduler.kind != Some(SchedulerKind::Commands) {
            let is_given =
                commands.iter().any(|command| command.is_some()) || scheduler.reason.is_some();
            is_given.then_some("commands go with kind = \"commands\"")
        } else if commands.contains(&&None) || scheduler.daemon.is_none() {
            Some("kind = \"commands\" needs `drain`, `is_idle`, `resume` and `daemon`")
        } else {
            scheduler.feature.as_ref().map(|_| "`feature` is for Slurm")
        };
        match fault {
            Some(message) => Err(document.error_at(&table, message)),
            None => Ok(table.into_inner()),
        }
    }

    /// Checks `[group.NAME.scheduler]`, which takes the place of the whole of `[scheduler]`.
    pub(crate) fn of_group(table: Located<Self>, document: &Document) -> Result<Self, BadInput> {
        let fault = match table.get_ref() {
            Self { kind: None, .. } => "a group's scheduler needs `kind`",
            Self { host: Some(_), .. } => "`host` is only for [lab.scheduler]",
            Self { feature: Some(_), .. } => "`feature` belongs in [scheduler], for all groups",
            _ => return Self::checked(Some(table), document),
        };
        Err(document.error_at(&table, fault))
    }

    /// The systemd unit that takes jobs on a node.
    pub fn unit(&self) -> String {
        let usual = self.kind.unwrap_or(SchedulerKind::Slurm).usual_unit();
        let name = self.daemon.as_ref().map_or(usual, |daemon| daemon.get_ref());
        format!("{}.service", name.trim_end_matches(".service"))
    }

    /// The units that take jobs on a node that these schedulers know. Slurm is the only one that
    /// can have a node besides the table's own scheduler.
    pub fn units(&self, kinds: &[SchedulerKind]) -> Vec<String> {
        let unit = |kind: &SchedulerKind| match (kind, self.kind) {
            (SchedulerKind::Slurm, Some(SchedulerKind::Kubernetes)) => "slurmd.service".to_owned(),
            _ => self.unit(),
        };
        kinds.iter().map(unit).collect()
    }
}
