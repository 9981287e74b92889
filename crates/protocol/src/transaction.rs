//! A node's own record of the changes made to it. It holds the claim, each step and the rollback point.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use jiff::Timestamp;
use ofedup_base::Digest;
use ofedup_formats::{cmdline, grub};
use ofedup_kmod::Identity;
use serde::{Deserialize, Serialize};

use crate::lease::Lease;
pub use crate::lease::RunId;
use ofedup_model::{Change, Packaging, Schema, change, names};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub schema: Schema<1>,
    /// Oldest first: the last committed change of stack, and what came after it.
    pub transactions: Vec<Transaction>,
    /// Set while the node must stay as it is, because its failover partner is out.
    #[serde(default, rename = "standing_in_for")]
    pub partner_lock: Option<Lease>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    pub run: RunId,
    pub operator: String,
    /// The one controller whose orders count.
    pub holder: Lease,
    /// The job daemon that is kept down from the time the node is idle until it has passed a gate.
    #[serde(rename = "fence")]
    pub stopped_daemon: Option<JobDaemon>,
    /// Whether the daemon was running when it was last stopped. This outlasts its restart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub daemon_was_active: bool,
    /// From before a server's `stop` until it has settled again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stopped: bool,
    /// How long after its trial boot the node waits for a commit before it rolls itself back.
    /// A server has 0, and waits for ever.
    pub deadline_seconds: u64,
    pub started: Timestamp,
    pub stack: String,
    pub lock_id: String,
    /// Whether the node's drivers are left alone. `stack` and `lock_id` are then those that it has,
    /// and are empty if it has none of ours.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_drivers: bool,
    pub kernel: String,
    #[serde(default)]
    pub packaging: Packaging,
    pub order: PackageOrder,
    /// What was approved. The node stops if its package manager would do anything else.
    pub changes: Vec<Change>,
    /// Modules that udev must not load in a rescue boot until the old ones are back.
    pub held_modules: BTreeSet<String>,
    pub baseline: Baseline,
    pub decision: Decision,
    pub attempts: Vec<Attempt>,
    #[serde(rename = "way_back")]
    pub rollback_point: Option<RollbackPoint>,
    /// What no rollback undoes, and what one has left as it found it.
    pub notes: Vec<String>,
    /// The commands of the step that was started last, if that runs hooks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
}

/// A shell line of the site's that runs on a drained node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub line: String,
    pub timeout_seconds: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobDaemon {
    /// The scheduler's unit, if the node has one.
    pub daemon: Option<String>,
    pub was_active: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starts_if_enabled: Option<SuppressedStart>,
    /// The daemon of a second scheduler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second: Option<Box<JobDaemon>>,
}

impl JobDaemon {
    /// The unit of each scheduler, with its state.
    pub fn units(&self) -> impl Iterator<Item = (&str, &Self)> {
        let all = std::iter::successors(Some(self), |daemon| daemon.second.as_deref());
        all.filter_map(|state| Some((state.daemon.as_deref()?, state)))
    }
}

/// The boots that would have started the job daemon, had the run not kept it down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SuppressedStart {
    InLaterBoots,
    InThisBootToo,
}

/// What the package manager is asked for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackageOrder {
    /// Versions by name.
    pub install: BTreeMap<String, String>,
    pub remove: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Open,
    Committed,
    Undoing,
    Undone,
    /// An admin has taken the node over as it stood.
    Abandoned,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Stage,
    /// Lets go of the node, and keeps the packages for a later run.
    Shelve,
    /// Stops the job daemon, and keeps it from starting.
    Fence,
    /// Runs the group's `after_drain` commands.
    AfterDrain,
    /// Saves the rollback point.
    Save,
    /// Makes the rescue entry the default.
    Pin,
    Install,
    Burn,
    /// Makes the trial the next boot, and leaves the reboot to others.
    Arm,
    Reboot,
    Commit,
    Undo,
    /// Runs the group's `before_resume` commands.
    BeforeResume,
    /// Lets the job daemon run again.
    Unfence,
    Abandon,
}

impl Step {
    pub fn runs_hooks(self) -> bool {
        matches!(self, Self::AfterDrain | Self::BeforeResume)
    }
}

/// One try of a step. It is written to the record before the step starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub step: Step,
    pub boot_id: String,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_kind: Option<FailureKind>,
}

/// The failures to which a controller reacts in a way of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    /// The node has found a job that the scheduler has not shown yet.
    #[error("the node still has a job")]
    JobFound,
}

/// Why a step has failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Option<FailureKind>,
    pub message: String,
}

impl Attempt {
    pub fn started(step: Step, boot_id: String) -> Self {
        Self { step, boot_id, outcome: Outcome::Started, failure_kind: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Started,
    Succeeded,
    Failed(String),
}

/// The node before the first change, which every gate compares with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    pub kernel: String,
    pub boot_id: String,
    /// Loaded modules. One that differs from its file has no identity, since either may return.
    pub modules: BTreeMap<String, Identity>,
    /// The rate in Mb/s of each active port.
    pub ports: BTreeMap<String, Option<u32>>,
    pub rdma_addresses: BTreeSet<String>,
    /// Network mounts that every boot makes.
    pub mounts: BTreeSet<String>,
    pub lnet_addresses: BTreeSet<String>,
    pub gpus: usize,
    pub failed_units: BTreeSet<String>,
    /// The site's commands that passed. One that looks for the new stack cannot judge a rollback.
    pub passing_commands: Vec<String>,
    /// The network mounts that are not in `mounts`.
    #[serde(default)]
    pub other_mounts: BTreeMap<String, ofedup_model::gate::Comeback>,
    /// The Lustre mounts, if LNet starts only when one of them is made.
    #[serde(default)]
    pub lnet_started_by: Option<BTreeSet<String>>,
    /// The tests of devices, traffic and GPUs that passed.
    #[serde(default)]
    pub passing_checks: BTreeSet<ofedup_model::gate::Check>,
    /// The nodes to which RDMA traffic passed.
    #[serde(default)]
    pub peers: BTreeSet<ofedup_model::NodeName>,
    /// The name of each port's device, by the port's lasting name.
    #[serde(default)]
    pub device_names: BTreeMap<String, String>,
    /// Services that were last started after the boot had ended.
    #[serde(default)]
    pub late_units: BTreeSet<String>,
    /// The units that kept the boot from ending.
    #[serde(default)]
    pub starting_units: BTreeSet<String>,
    /// How long the boot took.
    #[serde(default)]
    pub boot_seconds: u64,
    /// The ports whose links already had errors, by their lasting names.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub erring_ports: BTreeSet<String>,
    /// The bandwidth of each port that was measured, by its lasting name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bandwidth: BTreeMap<String, ofedup_model::bandwidth::PortBaseline>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RollbackPoint {
    pub packages: Vec<SavedPackage>,
    pub files: Vec<SavedFile>,
    /// A saved list of the paths that the new packages bring, since rpm forgets a half-unpacked one.
    #[serde(default)]
    pub arriving: Option<Digest>,
    /// What `systemctl is-enabled` said of it.
    #[serde(default)]
    pub openibd: Option<String>,
    /// The links that enable units, with their targets.
    #[serde(default)]
    pub unit_links: BTreeMap<PathBuf, PathBuf>,
    /// The running kernel's entry, with the command line that it booted with.
    pub rescue_entry: grub::Entry,
    /// Copies of its image and initramfs, by their path in `/boot`.
    pub rescue_files: BTreeMap<String, Digest>,
    pub saved_entry: Option<String>,
    /// GRUB's `kernelopts`, if the run changes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel_options: Option<String>,
    /// The default that an earlier rollout pinned in `custom.cfg`.
    pub pinned_default: Option<String>,
    /// `kernel.panic`, which the trial's command line overrides.
    pub panic_timeout: String,
    /// Set just before the first change. Until then there is nothing to put back.
    pub in_use: bool,
    /// Files that someone else changed, found when the undo began: their content then.
    pub edited: Option<BTreeMap<String, Option<Digest>>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedPackage {
    pub name: String,
    pub sha256: Digest,
    /// Whether apt had it marked as installed automatically.
    pub automatic: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedFile {
    pub path: String,
    pub mode: u32,
    /// User and group.
    #[serde(default)]
    pub owner: (u32, u32),
    pub before: Option<Digest>,
    /// As the install left it; meaningful once that step has succeeded.
    pub after: Option<Digest>,
    /// A program writes it from other files, so it can be made again.
    pub derived: bool,
}

impl NodeRecord {
    /// The transaction that claims the node.
    pub fn unfinished(&self) -> Option<&Transaction> {
        self.transactions.iter().rfind(|transaction| transaction.claims_node())
    }

    /// The transaction that `rollback` would undo.
    pub fn undoable(&self) -> Option<&Transaction> {
        self.transactions.iter().rfind(|transaction| transaction.can_be_undone())
    }

    pub fn transaction(&self, run: &RunId) -> Option<&Transaction> {
        self.transactions.iter().find(|transaction| transaction.run == *run)
    }
}

impl Transaction {
    pub fn is_decided(&self) -> bool {
        !matches!(self.decision, Decision::Open | Decision::Undoing)
    }

    pub fn claims_node(&self) -> bool {
        !self.is_decided() || self.stopped_daemon.is_some()
    }

    /// Records how the latest step has ended.
    pub fn end_attempt(&mut self, failure: Option<Failure>) {
        if let Some(last) = self.attempts.last_mut() {
            last.failure_kind = failure.as_ref().and_then(|failure| failure.kind);
            last.outcome =
                failure.map_or(Outcome::Succeeded, |failure| Outcome::Failed(failure.message));
        }
    }

    /// What the latest step said, if it failed.
    pub fn failure(&self) -> Option<&str> {
        if let Outcome::Failed(why) = &self.attempts.last()?.outcome { Some(why) } else { None }
    }

    pub fn can_be_undone(&self) -> bool {
        !matches!(self.decision, Decision::Undone | Decision::Abandoned)
    }

    pub fn attempted(&self, step: Step) -> bool {
        self.attempts.iter().any(|attempt| attempt.step == step)
    }

    pub fn completed(&self, step: Step) -> bool {
        self.attempts
            .iter()
            .any(|attempt| attempt.step == step && attempt.outcome == Outcome::Succeeded)
    }

    pub fn has_changed_node(&self) -> bool {
        self.rollback_point.as_ref().is_some_and(|rollback_point| rollback_point.in_use)
    }

    /// The stack and lock id that the node had before.
    pub fn previous_stack(&self) -> Option<(&str, &str)> {
        let mut of_stacks = change::packages(&self.changes)
            .filter(|change| names::stack_of(&change.name).is_some())
            .peekable();
        if of_stacks.peek().is_none() {
            return (!self.stack.is_empty()).then_some((&self.stack, &self.lock_id));
        }
        of_stacks.find_map(|change| {
            names::stack_of(&change.name).zip(names::lock_id_of(change.before.as_ref()?))
        })
    }

    /// The switch of images, if the node is diskless.
    pub fn image(&self) -> Option<&change::Replacement> {
        change::image_switch(&self.changes)
    }

    /// Whether it has firmware to burn, and has not done so.
    pub fn awaits_burn(&self) -> bool {
        ofedup_model::setup::firmware::burn_time(&self.changes).is_some()
            && !self.completed(Step::Burn)
    }

    /// Whether a burn has started and has no outcome: it is running, or was cut off.
    pub fn is_in_burn(&self) -> bool {
        let last = self.attempts.last();
        last.is_some_and(|last| last.step == Step::Burn && last.outcome == Outcome::Started)
    }

    /// The units of the job daemons that are kept down.
    pub fn stopped_units(&self) -> impl Iterator<Item = (&str, &JobDaemon)> {
        self.stopped_daemon.iter().flat_map(JobDaemon::units)
    }

    pub fn reboots(&self) -> bool {
        change::needs_reboot(&self.changes)
    }
}

/// The two boot entries of a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BootKind {
    Trial,
    Rescue,
}

impl BootKind {
    pub fn argument(self, run: &RunId) -> String {
        let kind = if self == Self::Trial { "trial" } else { "rescue" };
        format!("{}={kind}:{run}", names::BOOT_ARGUMENT)
    }

    pub fn booted(self, run: &RunId, running_cmdline: &str) -> bool {
        cmdline::find(running_cmdline, names::BOOT_ARGUMENT)
            .is_some_and(|found| found.raw == self.argument(run))
    }
}
