//! What a controller asks of its copy on a node: one JSON line each way. Both ends are the same
//! binary, so nothing here is stored or versioned.

use ofedup_base::Digest;
use ofedup_formats::dpkg::Transition;
use serde::{Deserialize, Serialize};

use crate::{
    claim::{Lease, StepOrder},
    transaction::{Failure, Hook, JobDaemon, NodeRecord, PackageOrder, RunId, Transaction},
};
use ofedup_model::{
    Snapshot,
    bandwidth::{Equipment, PerftestOrder},
    examination::{CheckReport, CheckRequest},
    guard::{Installation, Order},
    snapshot::{Scope, SnapshotDelta},
};

/// The agent's first line. Whatever a login script prints before it is skipped.
pub const GREETING: &str = "ofedup-agent-ready";
/// Where an agent in an image's sandbox finds the release.
pub const IMAGE_REPOSITORY: &str = "/run/ofedup/repository";
/// How long a node may take to get one file from the site's mirror.
pub const FETCH_TIMEOUT: std::time::Duration = std::time::Duration::from_mins(15);
pub const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    Snapshot(Scope),
    /// A snapshot without the part that other nodes may have sent already.
    Abridged(Scope),
    /// Judges on the node, since findings are far smaller than a snapshot.
    Examine(Box<CheckRequest>),
    /// What the package manager would do, given this package index.
    Simulate {
        index: String,
        order: PackageOrder,
    },
    Guard(Order),
    /// What `ibnetdiscover` and `sminfo` say there.
    Discover(LocalPort),
    /// What `ibqueryerrors` says there.
    ReadCounters(LocalPort),
    State,
    /// The state without the finished transactions, which are most of its size.
    OpenState,
    /// Claims the node.
    Begin(Box<Transaction>),
    /// Replaces the baseline and the held modules, until the rollback point is saved.
    Rebase(Box<Transaction>),
    NoteService {
        run: RunId,
        holder: Lease,
        is_stopped: bool,
    },
    SetPartnerLock {
        holder: Lease,
        is_locked: bool,
    },
    /// Succeeds if the run has this file, or can take it from those that `--stage` left.
    Reuse {
        run: RunId,
        file: String,
        sha256: Digest,
    },
    /// Takes a file from a URL, or from a path on the node.
    Fetch {
        run: RunId,
        source: String,
        file: String,
        sha256: Digest,
    },
    /// `size` raw bytes follow the line.
    Receive {
        run: RunId,
        file: String,
        size: u64,
        sha256: Digest,
    },
    /// Asks how these units would be stopped, for a caller that keeps the record itself.
    PlanFence(Vec<String>),
    /// Starts a step that runs on without the connection.
    Start {
        order: StepOrder,
        inputs: StepInputs,
    },
    /// For a diskless node, whose record the controller keeps. The reply waits for the step.
    Diskless {
        transaction: Box<Transaction>,
        step: DisklessStep,
    },
    /// Installs into the image in whose sandbox the agent runs.
    InstallIntoImage(Box<Transaction>),
    /// The end of the latest transaction's log.
    Log,
    Modprobe(Vec<String>),
    Probe(Vec<ofedup_model::gate::Probe>),
    /// The ports that perftest can measure.
    Equipment,
    Perftest(Box<PerftestOrder>),
    RunCommand {
        command: String,
        timeout_seconds: u64,
    },
}

/// What a step needs from the cluster file. It is read afresh for each order, so that an admin can
/// mend a hook and then retry the node.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StepInputs {
    /// The units that take jobs.
    pub daemons: Vec<String>,
    pub hooks: Vec<Hook>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DisklessStep {
    Fence,
    Unfence,
    Reboot,
}

/// Where a discovery starts. The tools take the first active port for what is left open.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LocalPort {
    pub device: Option<String>,
    pub number: Option<u8>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Snapshot(Box<Snapshot>),
    Abridged(Box<SnapshotDelta>),
    Examined(Box<CheckReport>),
    Transitions(Vec<Transition>),
    Guard(Installation),
    Fence(JobDaemon),
    State(Box<NodeState>),
    /// How a diskless node's step has failed, if it has.
    StepEnded(Option<Failure>),
    Text(String),
    /// The outcome of each probe, in order.
    Probed(Vec<Result<(), String>>),
    Equipment(Equipment),
    /// The TCP port on which perftest waits.
    Listening(u16),
    Measured(f64),
    Failed(String),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct NodeState {
    pub boot_id: String,
    /// Whether a step is running.
    pub busy: bool,
    pub record: NodeRecord,
    /// The image that it has booted, if that is one of ours.
    pub image: Option<String>,
}
