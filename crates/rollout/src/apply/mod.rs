//! `apply`: changes this machine without a controller, as a run of one node. It leaves a unit behind
//! that carries the run on after each reboot.

mod driver;
mod state;
mod undo;

use std::{fs::File, sync::Arc};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ofedup_base::Digest;
use ofedup_collect::is_booting;
use ofedup_config::Gate;
use ofedup_lifecycle::{ApplyJob, phase::*};
use ofedup_model::{BadInput, NodeName, RuleId, Schema, Setup, Snapshot, change::disturbs_jobs};
use ofedup_os::{
    files,
    process::{CommandExt, command},
};
use ofedup_plan::{circumstances::Circumstances, gate::Expected};
use ofedup_project::{Project, outcomes};
use ofedup_protocol::{
    claim::Lease,
    transaction::{Decision, JobDaemon, Step, SuppressedStart, Transaction},
};
use ofedup_remote::Node;

use crate::{
    BuiltStack, Planned, PlannedNode, acting,
    backend::{Backend, Disk},
    controller::{operator, run_id},
    gating,
    goal::Goal,
    journal::Approved,
};
pub use driver::ApplyStatus;
use driver::{ApplyRun, NewChange};
use ofedup_project::{Setups, setups::firmware::Images};
pub use state::{ApplyState, binary};
pub use undo::LocalUndo;

pub struct Machine<'a> {
    project: &'a Project,
    name: NodeName,
    /// Absent if its drivers are left alone.
    built: Option<Arc<BuiltStack>>,
    setup: Setup,
    firmware: Option<Images>,
    node: Node,
    lock: Option<File>,
    say: &'a dyn Fn(&str),
}

fn local_agent() -> Node {
    Node::local(ofedup_os::process::this_program())
}

fn require_root(what: &str) -> Result<(), BadInput> {
    rustix::process::geteuid()
        .is_root()
        .then_some(())
        .ok_or_else(|| BadInput(format!("run {what}")))
}

/// Names the unit of the boot script that has called us. It may run again before the gate, and fail for that.
fn waiting_unit() -> Option<String> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let unit = groups.split(['/', '\n']).rfind(|part| part.ends_with(".service"))?;
    let activity = command("systemctl").args(["is-active", "--", unit]).finish().ok()?.stdout;
    (activity.trim() == "activating").then(|| unit.to_owned())
}

/// Works on what an earlier `apply` has left, once no other process does.
fn with_driver(
    say: &dyn Fn(&str),
    work: impl FnOnce(&mut ApplyRun<'_>) -> Result<ApplyStatus>,
) -> Result<ApplyStatus> {
    if ApplyState::read()?.is_none() {
        return Err(BadInput("`ofedup apply` has not changed this machine".to_owned()).into());
    }
    let _lock = files::lock(&state::lock_path(), || say("waiting for another `ofedup apply`"))?;
    let state = ApplyState::read()?.context("apply.json has gone")?;
    work(&mut ApplyRun { node: &mut local_agent(), state, say })
}

/// Carries the change on. The unit runs this at each boot.
pub fn gate(say: &dyn Fn(&str)) -> Result<ApplyStatus> {
    with_driver(say, |driver| driver.carry_on())
}

/// Keeps `--allow node-busy` for [`reboot`], which may come long after the `apply` that installed.
pub fn note_consent(allowed: &[RuleId]) -> Result<()> {
    let state = ApplyState::read()?.context("apply.json has gone")?;
    let allows_work = crate::allows_work(allowed);
    if state.allows_work == allows_work {
        Ok(())
    } else {
        ApplyState { allows_work, ..state }.save()
    }
}

/// Reboots into the trial that is armed. The trial stays armed if this fails.
pub fn reboot(say: &dyn Fn(&str)) -> Result<ApplyStatus> {
    with_driver(say, |driver| {
        let transaction = driver.transaction()?.context("a controller has taken the node over")?;
        driver
            .drive(ApplyJob::Reboot, &transaction, None)
            .context("the stack is installed; reboot the node to try it")
    })
}

/// Undoes nothing, and lets go of a node that an admin has mended by hand.
pub fn abandon(say: &dyn Fn(&str)) -> Result<ApplyStatus> {
    with_driver(say, |driver| match driver.transaction()?.filter(Transaction::claims_node) {
        Some(unfinished) => driver.drive(ApplyJob::Abandon, &unfinished, None),
        None => Ok(ApplyStatus::new(Ended(Unchanged), "no `apply` is unfinished")),
    })
}

impl<'a> Machine<'a> {
    pub fn new(project: &'a Project, name: NodeName, say: &'a dyn Fn(&str)) -> Result<Self> {
        let (cluster, bad) = (&project.cluster, |why: &str| BadInput(format!("{name} {why}")));
        let is_partnered = cluster.rollout.partners.iter().any(|set| set.contains(&name));
        if is_partnered || cluster.server_of(&name).is_some() {
            return Err(bad(
                "is a server or has a partner, so only `ofedup rollout` may take it down",
            )
            .into());
        } else if cluster.image_of(&name).is_some() {
            return Err(bad("is diskless; use `ofedup image` and `ofedup rollout`").into());
        }
        require_root("`ofedup apply` as root, with --dry-run too")?;
        let built = cluster.stack_of(&name).map(|stack| BuiltStack::locked(project, stack));
        let (built, setups) = (built.transpose()?.map(Arc::new), Setups::as_locked(project)?);
        let (setup, firmware) = (setups.of_node(&name), Some(setups.firmware));
        Ok(Self { project, name, built, setup, firmware, node: local_agent(), lock: None, say })
    }

    /// This machine, which is to get nothing but the fixes and the reboot that `setup` requests.
    pub fn for_fixes(
        project: &'a Project,
        name: NodeName,
        setup: Setup,
        say: &'a dyn Fn(&str),
    ) -> Result<Self> {
        require_root("`ofedup doctor --fix` as root")?;
        let (built, firmware, lock) = (None, None, None);
        Ok(Self { project, name, built, setup, firmware, node: local_agent(), lock, say })
    }

    fn gate(&self) -> &'a Gate {
        self.project.cluster.gate_of(&self.name)
    }

    /// Hashes all that a second try would repeat.
    fn attempt(&self) -> Result<Digest> {
        let release = self.built.as_ref().map(|built| built.published.manifest_digest);
        Ok(Digest::of(serde_json::to_vec(&(release, &self.setup, &self.gate().commands))?))
    }

    fn take_lock(&mut self) -> Result<bool> {
        if self.lock.is_none() {
            self.lock = state::try_lock()?;
        }
        Ok(self.lock.is_some())
    }

    /// How an earlier `apply` stands, if that keeps this one from planning. With `acts`, one that
    /// nothing else would finish is finished first.
    pub fn settle_earlier(&mut self, acts: bool) -> Result<Option<ApplyStatus>> {
        let (Some(state), now) = (ApplyState::read()?, self.node.open_state()?) else {
            return Ok(None);
        };
        let Some(earlier) =
            now.record.unfinished().filter(|earlier| earlier.holder == state.holder)
        else {
            return Ok(None);
        };
        let is_same_boot = now.boot_id == earlier.baseline.boot_id;
        if (!is_same_boot && is_booting()) || !self.take_lock()? {
            let why =
                format!("run {} is still at work on this machine; ask again later", earlier.run);
            return Ok(Some(ApplyStatus::new(Ended(Unfinished), why)));
        }
        let is_armed =
            is_same_boot && earlier.decision == Decision::Open && earlier.completed(Step::Arm);
        if is_armed && state.attempt == self.attempt()? {
            return Ok(Some(ApplyStatus::armed()));
        } else if !acts {
            let why =
                format!("run {} is unfinished; `ofedup apply --yes` ends it first", earlier.run);
            return Ok(Some(ApplyStatus::new(Ended(Unfinished), why)));
        }
        let status = ApplyRun { node: &mut self.node, state, say: self.say }.carry_on()?;
        let is_over = status.phase.has_ended() && status.phase != Ended(RollbackFailed);
        Ok((!is_over).then_some(status))
    }

    pub fn plan(&mut self, allowed: &[RuleId]) -> Result<PlannedNode> {
        let (cluster, attempt) = (&self.project.cluster, self.attempt()?);
        let goal = Goal { built: self.built.as_deref(), setup: &self.setup };
        let why_skipped = |snapshot: &Snapshot| cluster.why_skipped(&self.name, snapshot);
        let mut planned = goal.plan(&mut self.node, why_skipped)?;
        let Planned { summary, plan, .. } = &mut planned;
        let (untested, failure) = match plan.needs_run() {
            true => (
                match &self.built {
                    Some(built) => outcomes::untested(self.project, &built.published)?,
                    None => None,
                },
                self.earlier_failure(attempt)?,
            ),
            false => (None, None),
        };
        let subnet_managers = &Vec::from_iter(summary.as_subnet_manager(&self.name));
        Circumstances { subnet_managers, ..summary.circumstances(allowed) }
            .judge_apply(plan, untested, failure);
        Ok(PlannedNode { node: self.name.clone(), built: self.built.clone(), planned: Ok(planned) })
    }

    /// Why the same change was undone after its reboot, if it was.
    fn earlier_failure(&mut self, attempt: Digest) -> Result<Option<String>> {
        let Some(state) = ApplyState::read()?.filter(|state| state.attempt == attempt) else {
            return Ok(None);
        };
        let record = self.node.state()?.record;
        let was_tried = record.transaction(&state.holder.run).is_some_and(|earlier| {
            earlier.completed(Step::Arm)
                && earlier.attempts.iter().any(|step| step.boot_id != earlier.baseline.boot_id)
        });
        Ok(state.failure.filter(|_| was_tried))
    }

    /// Makes the changes of a plan that has no error.
    pub fn apply(&mut self, node_plan: &PlannedNode, allowed: &[RuleId]) -> Result<ApplyStatus> {
        let Planned { plan, setup, .. } = node_plan.planned.as_ref().map_err(Clone::clone)?;
        let approved = &Approved::of(plan, setup);
        let is_free = self.take_lock()? && self.node.open_state()?.record.unfinished().is_none();
        ensure!(is_free, "another run is at work on this machine");
        if let Some(mode) = approved.plan().lone_guard() {
            crate::lone_guard::install(&mut self.node, mode)?;
            return Ok(ApplyStatus { phase: Ended(Done), reason: None });
        }
        let (built, cluster, say) = (self.built.clone(), &self.project.cluster, self.say);
        let (goal, gate) = (Goal { built: built.as_deref(), setup: &approved.setup }, self.gate());
        let (before, mut transaction) = self.open(goal, approved)?;
        let was_booting = is_booting();
        let daemon =
            disturbs_jobs(&transaction.changes).then(|| cluster.scheduler_of(&self.name).unit());
        let when = if was_booting {
            SuppressedStart::InThisBootToo
        } else {
            SuppressedStart::InLaterBoots
        };
        let stopped_daemon = self.node.planned_fence(Vec::from_iter(daemon))?;
        transaction.stopped_daemon =
            Some(JobDaemon { starts_if_enabled: Some(when), ..stopped_daemon });
        let has_adapter = !before.fitted().is_empty() || !before.devices.is_empty();
        let state = ApplyState {
            schema: Schema,
            holder: transaction.holder.clone(),
            attempt: self.attempt()?,
            expected: Expected::of(&transaction, &before, &goal.target(&before), &approved.setup),
            setup: approved.setup.clone(),
            commands: gate.commands.clone(),
            command_timeout_seconds: gate.command_timeout.as_secs(),
            settle_seconds: gate.settle.as_secs(),
            boot_timeout_seconds: gating::boot_timeout(cluster, &self.name).as_secs(),
            needs_port: has_adapter
                && transaction.reboots()
                && !allowed.contains(&RuleId::NoCanary),
            was_booting,
            failure: None,
            allows_work: crate::allows_work(allowed),
        };
        state.save()?;
        state::install_unit()?;
        let firmware = self.firmware.as_ref();
        ApplyRun { node: &mut self.node, state, say }.change(&NewChange {
            goal,
            approved,
            before: &before,
            transaction: &transaction,
            gate,
            firmware_image: &|digest| {
                firmware.and_then(|it| it.file_of(digest)).unwrap_or_default()
            },
        })
    }

    /// Plans again and opens the transaction, since the admin may have taken long to confirm.
    fn open(&mut self, goal: Goal<'_>, approved: &Approved) -> Result<(Snapshot, Transaction)> {
        let (now, cluster) = (self.node.snapshot(&goal.scope())?, &self.project.cluster);
        let target = &*goal.target(&now);
        let changes = Disk::default().plan_again(target, approved, &now, &[])?;
        let (started, deadline) = (Timestamp::now(), cluster.rollout.deadline(self.gate()));
        let holder = Lease::first(run_id(started), operator());
        let mut transaction =
            acting::transaction((&holder, started), (target, approved), &now, changes, deadline);
        transaction.baseline.failed_units.extend(waiting_unit());
        Ok((now, transaction))
    }
}
