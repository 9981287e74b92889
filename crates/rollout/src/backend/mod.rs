//! Where a node's record is kept and who takes its steps. There is a back end for each kind of node.

mod disk;
mod diskless;

use std::path::PathBuf;

use ofedup_base::Digest;
use ofedup_model::{Change, NodeName, RuleId, Snapshot};
use ofedup_plan::TargetRelease;
use ofedup_project::Project;
use ofedup_protocol::{
    claim::{Lease, StepOrder},
    transaction::{Failure, NodeRecord, RunId, Transaction},
    wire::{NodeState, StepInputs},
};
use ofedup_remote::Node;

use crate::{BuiltStack, acting::Acted, journal::Approved};
pub(crate) use disk::Disk;
use diskless::Diskless;

/// What a run does differently for each kind of node. Every method can be repeated.
pub(crate) trait Backend {
    /// The node's boot and its record.
    fn state(&self, node: &mut Node) -> Acted<NodeState>;

    /// Plans the node again at its turn. Returns the changes, unless they are not the approved ones.
    fn plan_again(
        &self,
        target: &TargetRelease,
        approved: &Approved,
        now: &Snapshot,
        excused: &[RuleId],
    ) -> Acted<Vec<Change>>;

    /// Claims the node, and gives it the files that the change needs. Returns why they had to
    /// come over ssh, if the site has a mirror.
    fn begin(
        &self,
        node: &mut Node,
        built: Option<&BuiltStack>,
        transaction: &Transaction,
        firmware_image: &dyn Fn(Digest) -> PathBuf,
    ) -> Acted<Option<String>>;

    /// Replaces the baseline with the one that was taken at the node's turn.
    fn rebase(&self, node: &mut Node, transaction: Transaction) -> Acted;

    /// Starts a step. The record tells how the step has ended.
    fn start(&self, node: &mut Node, order: StepOrder, inputs: StepInputs) -> Acted;

    /// Judges what has been installed, by the same rules as the plan.
    fn check(
        &self,
        node: &mut Node,
        target: &TargetRelease,
        approved: &Approved,
        before: &Snapshot,
    ) -> Acted;

    /// Makes sure that the job daemon is stopped before a gate. Returns why it is not.
    fn keep_jobs_away(&self, node: &mut Node, transaction: &Transaction) -> Acted<Option<Failure>>;

    /// Makes the old stack the one of the next boot, without asking the node.
    fn switch_back(&self, run: &RunId, holder: &Lease) -> Acted;
}

pub(crate) fn of<'a>(
    project: &'a Project,
    name: &'a NodeName,
    is_diskless: bool,
) -> Box<dyn Backend + 'a> {
    let mirror = project.cluster.rollout.mirror.as_ref();
    if is_diskless { Box::new(Diskless { project, name }) } else { Box::new(Disk { mirror }) }
}

/// The record of any node, wherever it is kept.
pub(crate) fn record_of(project: &Project, name: &NodeName, node: &mut Node) -> Acted<NodeRecord> {
    Ok(of(project, name, project.cluster.image_of(name).is_some()).state(node)?.record)
}
