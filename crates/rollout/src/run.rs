//! A run over many nodes.

use std::{collections::BTreeMap, fs::File, num::NonZeroUsize, sync::mpsc};

use anyhow::{Context, Result};
use jiff::Timestamp;
use ofedup_build::Project;
use ofedup_formats::Digest;
use ofedup_model::{
    NodeName, Schema,
    transaction::{Decision, RunId, Transaction},
};
use ofedup_os::files;
use ofedup_plan::{affected_modules, gate, phase::Phase, schedule::Schedule};
use ofedup_remote::{Error, Ssh};

use crate::{
    Survey, Undoable,
    driver::{Driver, Task},
    journal::{Assignment, Entry, Header, Journal, RunKind},
};

pub struct Controller<'a> {
    pub project: &'a Project,
    pub ssh: Ssh,
    pub fanout: usize,
    pub max_out: NonZeroUsize,
    /// Told of each journal entry as it is written.
    pub observe: &'a (dyn Fn(&Entry) + Sync),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeReport {
    pub name: NodeName,
    pub stack: Option<String>,
    pub lock_id: Option<String>,
    pub phase: Phase,
    pub reason: Option<String>,
    /// Why the node could not be asked.
    pub error: Option<String>,
}

impl NodeReport {
    pub(crate) fn new(
        name: &NodeName,
        stack: Option<(&str, &str)>,
        phase: Phase,
        reason: Option<String>,
    ) -> Self {
        let (stack, lock_id) =
            stack.map(|(stack, lock_id)| (stack.to_owned(), lock_id.to_owned())).unzip();
        Self {
            name: name.clone(),
            stack,
            lock_id,
            phase,
            error: reason.clone().filter(|_| phase == Phase::Unreachable),
            reason,
        }
    }

    pub(crate) fn unreachable(name: &NodeName, stack: Option<(&str, &str)>, error: &Error) -> Self {
        Self::new(name, stack, Phase::Unreachable, Some(error.to_string()))
    }
}

impl Survey {
    /// How the node stands if the run never reaches it.
    pub fn report(&self) -> NodeReport {
        let release = &self.goal.target.release;
        let stack = Some((release.stack.as_str(), release.lock_id.as_str()));
        let (phase, reason) = match &self.planned {
            Err(error) => return NodeReport::unreachable(&self.node, stack, error),
            Ok(planned) if self.has_error() => (
                Phase::Refused,
                planned
                    .plan
                    .findings
                    .iter()
                    .find(|finding| finding.is_error())
                    .map(|finding| finding.message.clone()),
            ),
            Ok(_) if self.changes_node() => {
                (Phase::Skipped, Some("the run stopped before its turn".to_owned()))
            }
            Ok(_) => (Phase::Unchanged, None),
        };
        NodeReport::new(&self.node, stack, phase, reason)
    }
}

impl Undoable {
    pub fn report(&self) -> NodeReport {
        match &self.transaction {
            Err(error) => NodeReport::unreachable(&self.node, None, error),
            Ok(None) => NodeReport::new(
                &self.node,
                None,
                Phase::Unchanged,
                Some("it has no rollout to undo".to_owned()),
            ),
            Ok(Some(undone)) => NodeReport::new(
                &self.node,
                Some((&undone.stack, &undone.lock_id)),
                Phase::Skipped,
                Some("the run stopped before its turn".to_owned()),
            ),
        }
    }
}

impl Controller<'_> {
    /// Held from the plan to the end of a run.
    pub fn claim_project(&self) -> Result<File> {
        files::try_lock(&self.run_lock())?.context(
            "another rollout or rollback of this cluster file is running; see `ofedup status`",
        )
    }

    pub(crate) fn run_lock(&self) -> std::path::PathBuf {
        self.project.state.join("run.lock")
    }

    pub fn roll_out(&self, surveys: &[Survey]) -> Result<Vec<NodeReport>> {
        let mut header = self.header(RunKind::Rollout)?;
        let (mut canaries, mut others) = (Vec::new(), Vec::new());
        for survey in surveys.iter().filter(|survey| survey.changes_node()) {
            let Ok(planned) = &survey.planned else { continue };
            let target = &survey.goal.target;
            let transaction = Transaction {
                run: header.run.clone(),
                operator: header.operator.clone(),
                started: header.started,
                stack: target.release.stack.clone(),
                lock_id: target.release.lock_id.clone(),
                kernel: target.release.kernel.clone(),
                order: planned.plan.order.clone(),
                changes: planned.plan.changes.clone(),
                held_modules: affected_modules(&planned.snapshot, target),
                baseline: gate::baseline(&planned.snapshot, Vec::new()),
                decision: Decision::Open,
                attempts: Vec::new(),
                way_back: None,
                notes: Vec::new(),
            };
            let task =
                Task { node: &survey.node, transaction, rollout: Some((&survey.goal, planned)) };
            if planned.is_canary { &mut canaries } else { &mut others }.push(task);
        }
        self.run(&mut header, canaries, others, surveys.iter().map(Survey::report).collect())
    }

    pub fn roll_back(&self, undoables: &[Undoable]) -> Result<Vec<NodeReport>> {
        let tasks = undoables.iter().filter_map(|Undoable { node, transaction, .. }| {
            Some(Task { node, transaction: transaction.clone().ok()??, rollout: None })
        });
        let mut first: Vec<_> = tasks.collect();
        let others = first.split_off(first.len().min(1));
        self.run(
            &mut self.header(RunKind::Rollback)?,
            first,
            others,
            undoables.iter().map(Undoable::report).collect(),
        )
    }

    fn header(&self, kind: RunKind) -> Result<Header> {
        let started = Timestamp::now();
        let user = ["SUDO_USER", "USER", "LOGNAME"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok())
            .unwrap_or("an admin".to_owned());
        let host = files::optional_text("/proc/sys/kernel/hostname".as_ref())?.unwrap_or_default();
        let unique = Digest::of(format!("{started} {host} {}", std::process::id())).short();
        let run =
            RunId::try_from(format!("{}-{}", started.strftime("%Y%m%dT%H%M%SZ"), &unique[..6]))
                .map_err(anyhow::Error::msg)?;
        let operator = format!("{user} on {}", host.trim());
        Ok(Header {
            schema: Schema,
            run,
            kind,
            operator,
            started,
            binary: self.ssh.binary_digest()?,
            nodes: BTreeMap::new(),
        })
    }

    /// `reports` say how each node stands if it is not reached.
    fn run(
        &self,
        header: &mut Header,
        first: Vec<Task<'_>>,
        others: Vec<Task<'_>>,
        mut reports: Vec<NodeReport>,
    ) -> Result<Vec<NodeReport>> {
        if first.is_empty() && others.is_empty() {
            return Ok(reports);
        }
        for Task { node, transaction, .. } in first.iter().chain(&others) {
            let assignment = Assignment {
                stack: transaction.stack.clone(),
                lock_id: transaction.lock_id.clone(),
                transaction: transaction.run.clone(),
            };
            header.nodes.insert((*node).clone(), assignment);
        }
        let journal = &Journal::create(&self.project.state, header)?;
        let wanted = if header.kind == RunKind::Rollout { Phase::Done } else { Phase::RolledBack };
        let mut schedule = Schedule::new(first, others, self.max_out.min(self.fanout.try_into()?));
        let mut endings = Vec::new();
        std::thread::scope(|scope| {
            let (sender, ended) = mpsc::channel();
            loop {
                while let Some(task) = schedule.start() {
                    let sender = sender.clone();
                    scope.spawn(move || {
                        // A panic must end the run, not leave it waiting for this node.
                        let drive =
                            std::panic::AssertUnwindSafe(|| Driver::new(self, task).run(journal));
                        sender.send(
                            std::panic::catch_unwind(drive)
                                .unwrap_or_else(|_| Err(anyhow::anyhow!("ofedup itself failed"))),
                        )
                    });
                }
                let Some(ending) = (!schedule.is_idle()).then(|| ended.recv().ok()).flatten()
                else {
                    break;
                };
                schedule.finish(ending.as_ref().is_ok_and(|entry| entry.phase == wanted));
                endings.push(ending);
            }
        });
        let endings =
            endings.into_iter().map(|ending| ending.map(|entry| (entry.node.clone(), entry)));
        let mut endings = endings
            .collect::<Result<BTreeMap<_, _>>>()
            .context("the run has stopped; see `ofedup status`")?;
        for report in &mut reports {
            if let Some(entry) = endings.remove(&report.name) {
                *report = NodeReport::new(
                    &entry.node,
                    report.stack.as_deref().zip(report.lock_id.as_deref()),
                    entry.phase,
                    entry.reason,
                );
            }
        }
        Ok(reports)
    }
}
