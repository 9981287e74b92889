//! A diskless node forgets everything at a reboot, so the controller keeps its record and takes its
//! steps, by the same rules as an agent. The provisioner installs and undoes, by switching images.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use ofedup_base::Digest;
use ofedup_model::{Change, NodeName, RuleId, Snapshot};
use ofedup_os::files;
use ofedup_plan::TargetRelease;
use ofedup_project::Project;
use ofedup_protocol::{
    claim::{Lease, Moment, StepOrder},
    transaction::{Decision, Failure, NodeRecord, RunId, Step, Transaction},
    wire::{DisklessStep, NodeState, Request, StepInputs},
};
use ofedup_remote::{Error, Node};

use super::Backend;
use crate::{
    BuiltStack,
    acting::{Acted, failed, here},
    images::{Images, provision},
    journal::Approved,
};

/// Lets one switch run at a time. Warewulf rewrites one file for all nodes, and takes no lock.
static PROVISIONER: Mutex<()> = Mutex::new(());

pub(super) struct Diskless<'a> {
    pub project: &'a Project,
    pub name: &'a NodeName,
}

impl Backend for Diskless<'_> {
    fn state(&self, node: &mut Node) -> Acted<NodeState> {
        let (state, mut record) = (node.state()?, self.read()?);
        record.transactions.iter_mut().for_each(|transaction| transaction.note_boot(&state));
        record.partner_lock.clone_from(&state.record.partner_lock);
        Ok(NodeState { record, ..state })
    }

    fn plan_again(
        &self,
        target: &TargetRelease,
        approved: &Approved,
        now: &Snapshot,
        excused: &[RuleId],
    ) -> Acted<Vec<Change>> {
        let again = here(Images::plan_again(self.project, self.name, now, target, approved))?;
        ofedup_plan::confirm(&approved.plan(), again, excused)
            .or_else(|faults| failed(faults.join("; ")))
    }

    fn begin(
        &self,
        node: &mut Node,
        _: Option<&BuiltStack>,
        transaction: &Transaction,
        _: &dyn Fn(Digest) -> PathBuf,
    ) -> Acted<Option<String>> {
        self.edit(|record| Ok(record.begin(transaction.clone())?))?;
        show_claim(node, transaction, true).map(|()| None)
    }

    fn rebase(&self, _: &mut Node, transaction: Transaction) -> Acted {
        self.edit(|record| Ok(record.rebase(transaction)?))
    }

    /// The step has ended by the time that this returns.
    fn start(&self, node: &mut Node, order: StepOrder, inputs: StepInputs) -> Acted {
        let (run, state) = (&order.transaction, self.state(node)?);
        let is_trial_boot =
            state.record.transaction(run).is_some_and(|open| open.is_on_new_image(&state));
        let due = self.edit(|record| {
            record.transactions.clone_from(&state.record.transactions);
            let now = Moment { boot_id: &state.boot_id, is_busy: false, is_trial_boot };
            let is_due = record.start(&order, now)?;
            Ok(record.transaction(run).filter(|_| is_due).cloned())
        })?;
        let Some(transaction) = due else { return Ok(()) };
        let failure = match self.take(node, &order, &transaction, inputs) {
            Err(Error::Failed(message)) => Some(Failure { kind: None, message }),
            // Without an answer, the step is ordered again.
            answered => answered?,
        };
        self.update(run, |transaction| transaction.end_attempt(failure)).map(drop)
    }

    /// Nothing has been installed on the node, and its image was judged with the plan.
    fn check(&self, _: &mut Node, _: &TargetRelease, _: &Approved, _: &Snapshot) -> Acted {
        Ok(())
    }

    /// Each boot starts the daemon and forgets the claim.
    fn keep_jobs_away(&self, node: &mut Node, transaction: &Transaction) -> Acted<Option<Failure>> {
        if transaction.stopped_daemon.is_none() {
            return Ok(None);
        }
        show_claim(node, transaction, true)?;
        node.diskless_step(transaction, DisklessStep::Fence)
    }

    fn switch_back(&self, run: &RunId, holder: &Lease) -> Acted {
        let due = self.edit(|record| {
            let transaction = record.transaction_mut(run)?;
            Ok(transaction.begin_switch_back(holder)?.then(|| transaction.clone()))
        })?;
        due.map_or(Ok(()), |transaction| self.switch(&transaction, true))
    }
}

/// Shows the claim to controllers in other directories, which cannot see the record.
fn show_claim(node: &mut Node, transaction: &Transaction, is_locked: bool) -> Acted {
    node.order(&Request::SetPartnerLock { holder: transaction.holder.clone(), is_locked })
}

/// Reboots the node. The shutdown may cut the answer off, and the run waits for a new boot anyway.
fn reboot(node: &mut Node, transaction: &Transaction) -> Acted<Option<Failure>> {
    match node.diskless_step(transaction, DisklessStep::Reboot) {
        Err(Error::Unreachable(_)) => Ok(None),
        answered => answered,
    }
}

impl Diskless<'_> {
    fn record_path(&self) -> PathBuf {
        self.project.state.join(format!("diskless/{}.json", self.name))
    }

    fn read(&self) -> Acted<NodeRecord> {
        Ok(here(files::read_json(&self.record_path()))?.unwrap_or_default())
    }

    fn edit<T>(&self, change: impl FnOnce(&mut NodeRecord) -> Result<T>) -> Acted<T> {
        let mut record = self.read()?;
        let outcome = here(change(&mut record))?;
        here(files::write_private_json(&self.record_path(), &record)).map(|()| outcome)
    }

    fn update(&self, run: &RunId, change: impl FnOnce(&mut Transaction)) -> Acted<Transaction> {
        self.edit(|record| {
            let transaction = record.transaction_mut(run)?;
            change(transaction);
            Ok(transaction.clone())
        })
    }

    fn decide(&self, run: &RunId, decision: Decision) -> Acted<Transaction> {
        self.update(run, |transaction| transaction.decision = decision)
    }

    fn take(
        &self,
        node: &mut Node,
        order: &StepOrder,
        transaction: &Transaction,
        inputs: StepInputs,
    ) -> Acted<Option<Failure>> {
        let run = &transaction.run;
        match order.step {
            // The new image is the package, and the old one is the rollback point.
            Step::Stage | Step::Save | Step::Pin => {}
            Step::Burn | Step::Arm => return failed("a diskless node has no such step"),
            Step::Fence => {
                let fence = transaction
                    .stopped_daemon
                    .clone()
                    .map_or_else(|| node.planned_fence(inputs.daemons), Ok)?;
                return self.keep_jobs_away(
                    node,
                    &self.update(run, |open| open.note_stopped_daemon(fence))?,
                );
            }
            Step::AfterDrain | Step::BeforeResume => {
                for hook in inputs.hooks {
                    node.run_site_command(&hook.line, Duration::from_secs(hook.timeout_seconds))?;
                }
            }
            Step::Install => self.switch(transaction, false)?,
            Step::Reboot => return reboot(node, transaction),
            Step::Commit => self.edit(|record| {
                record.transaction_mut(run)?.decision = Decision::Committed;
                record.drop_superseded();
                Ok(())
            })?,
            Step::Shelve | Step::Undo => {
                if transaction.must_reboot_to_undo(&order.boot_id).or_else(|why| failed(why.0))? {
                    return reboot(node, transaction);
                } else if transaction.stopped_daemon.is_none() {
                    show_claim(node, transaction, false)?;
                }
                self.decide(run, Decision::Undone)?;
            }
            Step::Abandon if !transaction.is_decided() => {
                return self.let_go(node, &self.decide(run, Decision::Abandoned)?);
            }
            Step::Unfence | Step::Abandon => return self.let_go(node, transaction),
        }
        Ok(None)
    }

    fn let_go(&self, node: &mut Node, transaction: &Transaction) -> Acted<Option<Failure>> {
        let failure = node.diskless_step(transaction, DisklessStep::Unfence)?;
        if failure.is_none() {
            show_claim(node, transaction, false)?;
            self.update(&transaction.run, |released| released.stopped_daemon = None)?;
        }
        Ok(failure)
    }

    fn switch(&self, transaction: &Transaction, is_back: bool) -> Acted {
        let (Some(table), Some(switch)) =
            (self.project.cluster.image_of(self.name), transaction.image())
        else {
            return failed("its group has no `image` table");
        };
        let (command, image, kernel) = match is_back {
            true => (&table.switch_back, &switch.before, &transaction.baseline.kernel),
            false => (&table.switch, &switch.after, &transaction.kernel),
        };
        let _turn = PROVISIONER.lock().unwrap_or_else(PoisonError::into_inner);
        let image = image.as_deref().unwrap_or_default();
        here(provision(self.project, table, command, (image, kernel), Some(self.name)))
    }
}
