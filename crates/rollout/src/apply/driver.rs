//! Drives the state machine for `apply`, and carries its orders out on this machine.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use jiff::Timestamp;
use ofedup_base::Digest;
use ofedup_lifecycle::{
    Answer, ApplyJob, EventKind, GateKind, Order, Output, PhaseEntry, Run, phase::*,
};
use ofedup_model::Snapshot;
use ofedup_model::change::disturbs_jobs;
use ofedup_plan::gate::GateCriteria;
use ofedup_protocol::{
    claim::{Moment, StepOrder},
    transaction::{BootKind, Step, Transaction},
    wire::StepInputs,
};
use ofedup_remote::Node;

use super::state::{self, ApplyState};
use crate::{
    acting::{Acted, failed},
    backend::{Backend, Disk},
    gating::{self, Look},
    goal::Goal,
    idleness,
    journal::Approved,
};

const TICK: Duration = Duration::from_millis(100);

/// How an `apply` has left this machine.
pub struct ApplyStatus {
    pub phase: Phase,
    pub reason: Option<String>,
}

impl ApplyStatus {
    pub(super) fn new(phase: Phase, reason: impl Into<String>) -> Self {
        Self { phase, reason: Some(reason.into()) }
    }

    pub(super) fn armed() -> Self {
        Self::new(
            Active(Rebooting),
            "the next boot tries the stack, and keeps it if it passes the gate",
        )
    }
}

/// What only the process that begins a change has. A later one has no share to read it from.
pub(super) struct NewChange<'a> {
    pub goal: Goal<'a>,
    pub approved: &'a Approved,
    pub before: &'a Snapshot,
    pub transaction: &'a Transaction,
    pub gate: &'a ofedup_config::Gate,
    pub firmware_image: &'a dyn Fn(Digest) -> PathBuf,
}

pub(super) struct ApplyRun<'a> {
    pub node: &'a mut Node,
    pub state: ApplyState,
    pub say: &'a dyn Fn(&str),
}

impl ApplyRun<'_> {
    /// Waits until no step is running, and returns the transaction of the latest `apply`. There is
    /// none if it never began, or if a controller has taken it over.
    pub fn transaction(&mut self) -> Result<Option<Transaction>> {
        loop {
            let (now, holder) = (self.node.state()?, &self.state.holder);
            if !now.busy {
                return Ok(now
                    .record
                    .transaction(&holder.run)
                    .filter(|found| found.holder == *holder)
                    .cloned());
            }
            std::thread::sleep(TICK * 5);
        }
    }

    pub fn change(&mut self, change: &NewChange<'_>) -> Result<ApplyStatus> {
        self.drive(ApplyJob::Change, change.transaction, Some(change))
    }

    /// Takes the change to its end after a boot, or after an `apply` that was cut off.
    pub fn carry_on(&mut self) -> Result<ApplyStatus> {
        let (Some(transaction), failure) = (self.transaction()?, self.state.failure.clone()) else {
            return state::remove_unit()
                .map(|()| ApplyStatus { phase: Ended(Unchanged), reason: None });
        };
        self.drive(ApplyJob::CarryOn { failure: failure.as_deref() }, &transaction, None)
    }

    /// Runs the state machine until the node has ended or waits for a boot.
    pub fn drive(
        &mut self,
        job: ApplyJob<'_>,
        transaction: &Transaction,
        change: Option<&NewChange<'_>>,
    ) -> Result<ApplyStatus> {
        // The wall clock may be set at any moment of a first boot.
        let started = Instant::now();
        let now = || Timestamp::UNIX_EPOCH + started.elapsed();
        let boot = Moment {
            boot_id: &ofedup_os::this_machine::boot_id(),
            is_busy: false,
            is_trial_boot: BootKind::Trial
                .booted(&transaction.run, &ofedup_os::this_machine::cmdline()),
        };
        let mut run = Run::for_apply(
            job,
            transaction,
            boot,
            Duration::from_secs(self.state.settle_seconds),
            now(),
        );
        loop {
            let outputs = run.poll(now());
            if outputs.is_empty() && run.is_over() {
                break;
            } else if outputs.is_empty() {
                std::thread::sleep(TICK);
            }
            for output in outputs {
                match output {
                    Output::Record(event) => self.note(event.what),
                    Output::Order(index, order) => {
                        // The agent is our child. If it does not answer, waiting will not help.
                        let answer = self.carry_out(&order, change);
                        run.answer(
                            index,
                            answer.unwrap_or_else(|error| Answer::Failed(error.to_string())),
                            now(),
                        );
                    }
                    Output::Write(..) | Output::AskScheduler => bail!("`apply` has no scheduler"),
                }
            }
        }
        let entry = run.entries().next().expect("the run has one node");
        self.conclude(job, entry, boot.is_trial_boot)
    }

    /// Tells of a new phase, and keeps the first failure for the processes that come after a boot.
    fn note(&mut self, what: EventKind) {
        let EventKind::Phase(PhaseEntry { phase, reason, .. }) = what else { return };
        let has_failed = matches!(phase, Active(Releasing | RollingBack) | Ended(TakenOver));
        if has_failed && self.state.failure.is_none() {
            reason.iter().for_each(|why| (self.say)(why));
            self.state.failure = reason;
            // A full disk must not keep the undo from freeing it.
            let _ = self.state.save();
        }
        // Mostly `rebooting` only arms the trial.
        if !matches!(phase, Active(Rebooting | Resuming | Abandoning) | Ended(_)) {
            (self.say)(&phase.to_string());
        }
    }

    /// Removes the unit unless a later boot still has work to do.
    fn conclude(
        &self,
        job: ApplyJob<'_>,
        entry: &PhaseEntry,
        is_trial_boot: bool,
    ) -> Result<ApplyStatus> {
        let (why, failure) = (entry.reason.clone().unwrap_or_default(), self.state.failure.clone());
        let (phase, reason) = match (entry.phase, job) {
            (Active(Rebooting), ApplyJob::CarryOn { .. }) if is_trial_boot => {
                return Ok(ApplyStatus::new(
                    Active(Gating),
                    "it reboots to start the new firmware",
                ));
            }
            (Active(Rebooting), _) => return Ok(ApplyStatus::armed()),
            (phase @ Ended(Done | Abandoned), _) => (phase, None),
            (Ended(LeftDrained), _) | (_, ApplyJob::Reboot | ApplyJob::Abandon) => bail!("{why}"),
            (phase @ Active(_), _) => return Ok(ApplyStatus { phase, reason: failure }),
            (phase @ Ended(Refused | RolledBack), _) => (phase, failure),
            (Ended(TakenOver), _) => (Ended(Refused), failure),
            (phase, _) => return Ok(ApplyStatus::new(phase, why)),
        };
        state::remove_unit().map(|()| ApplyStatus { phase, reason })
    }

    fn carry_out(&mut self, order: &Order, change: Option<&NewChange<'_>>) -> Acted<Answer> {
        let (node, holder) = (&mut *self.node, self.state.holder.clone());
        match (order, change) {
            (Order::Look, _) => return Ok(Answer::State(Box::new(Disk::default().state(node)?))),
            (Order::Gate { kind, boot_id }, _) => return self.gate(*kind, boot_id),
            (&Order::Start { step, ref boot_id }, _) => {
                if !self.state.allows_work {
                    let now = Disk::default().state(node)?;
                    idleness::require_for(node, &now, (&holder.run, step), false)?;
                }
                if step == Step::Reboot {
                    (self.say)("rebooting");
                }
                let order = StepOrder {
                    transaction: holder.run.clone(),
                    holder,
                    boot_id: boot_id.clone(),
                    step,
                };
                // A new change has named its daemon already, so this counts only for an undo.
                let daemons = vec![ofedup_config::Scheduler::default().unit()];
                let disturbs = |open: &Transaction| disturbs_jobs(&open.changes);
                let is_due = step == Step::Fence
                    && Disk::default()
                        .state(node)?
                        .record
                        .transaction(&order.transaction)
                        .is_some_and(disturbs);
                let daemons = if is_due { daemons } else { Vec::new() };
                Disk::default().start(node, order, StepInputs { daemons, ..StepInputs::default() })
            }
            (Order::Deliver, Some(new)) => Disk::default()
                .begin(node, new.goal.built, new.transaction, new.firmware_image)
                .map(drop),
            (Order::Replan { .. }, Some(new)) => {
                let mut transaction = new.transaction.clone();
                gating::complete_baseline(
                    node,
                    &mut transaction.baseline,
                    new.gate,
                    None,
                    self.say,
                )?;
                Disk::default().rebase(node, transaction)
            }
            (Order::Check, Some(new)) => {
                Disk::default().check(node, &new.goal.target(new.before), new.approved, new.before)
            }
            _ => failed(format!("`apply` cannot carry out {order:?}")),
        }
        .map(|()| Answer::Done)
    }

    fn gate(&mut self, kind: GateKind, boot_id: &str) -> Acted<Answer> {
        let (state, record) = (&self.state, Disk::default().state(self.node)?.record);
        let Some(transaction) = record.transaction(&state.holder.run) else {
            return failed("the node has no record of the run");
        };
        let (mut criteria, commands) = if kind == GateKind::OldStack {
            (GateCriteria::for_rollback(transaction), &transaction.baseline.passing_commands)
        } else {
            let criteria =
                GateCriteria::for_rollout(transaction, state.expected.clone(), &state.setup);
            (criteria.with_port(state.needs_port), &state.commands)
        };
        if state.was_booting && boot_id == transaction.baseline.boot_id {
            criteria = criteria.within_boot();
        }
        let criteria = criteria.with_boot_timeout(Duration::from_secs(state.boot_timeout_seconds));
        let timeout = Duration::from_secs(state.command_timeout_seconds);
        match gating::compare_and_test(self.node, &criteria, boot_id)? {
            Look::Pending(answer) => Ok(answer),
            Look::Passed(snapshot) => gating::finish(
                self.node,
                (&criteria, &snapshot),
                (commands, timeout),
                None,
                self.say,
            ),
        }
    }
}
