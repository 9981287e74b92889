//! Typed requests to a copy of this binary on a node, over the system's OpenSSH.

mod binaries;
mod route;
mod session;
mod watch;

use std::{
    fs::File,
    path::Path,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use ofedup_base::Digest;
use ofedup_formats::dpkg::Transition;
use ofedup_model::{
    NodeName, Snapshot,
    bandwidth::{Equipment, PerftestOrder, TestEnd},
    examination::{CheckReport, CheckRequest},
    gate::Probe,
    guard::{Installation, Order},
    snapshot::{Scope, SnapshotDelta},
};
use ofedup_os::debug_log;
use ofedup_protocol::{
    transaction::{Failure, JobDaemon, PackageOrder, RunId, Transaction},
    wire::{DisklessStep, FETCH_TIMEOUT, LocalPort, NodeState, Reply, Request},
};
use tracing::{debug, debug_span};

use binaries::Binaries;
pub use route::Route;
pub use session::AGENT_LOG_PREFIX;
use session::Session;
pub use watch::Watch;

const REPLY_TIMEOUT: Duration = Duration::from_mins(5);
const POLL_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// No answer came, so the request may or may not have been carried out.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Failed(String),
}

/// How to reach nodes.
#[derive(Clone, Default)]
pub struct Ssh {
    route: Route,
    binaries: Arc<Binaries>,
    watch: Arc<Watch>,
}

/// One node. It connects on first use, and again after a failure.
pub struct Node {
    way: Way,
    session: Option<Session>,
}

enum Way {
    Ssh(Ssh, NodeName),
    Local(Box<Command>),
}

impl Ssh {
    pub fn new(route: Route) -> Self {
        Self { route, ..Self::default() }
    }

    pub fn watched_by(self, watch: Arc<Watch>) -> Self {
        Self { watch, ..self }
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    pub fn node(&self, name: &NodeName) -> Node {
        Node { way: Way::Ssh(self.clone(), name.clone()), session: None }
    }

    /// Has the host's login shell run a line.
    pub fn shell(&self, host: &NodeName, line: &str) -> Command {
        session::shell(&self.route, host, line)
    }

    /// This program, as it runs on that architecture.
    pub fn binary(&self, arch: &str) -> Result<Vec<u8>, Error> {
        self.binaries.of(arch).map(|binary| binary.bytes.clone())
    }

    pub fn binary_digest(&self) -> Result<Digest, Error> {
        self.binaries.of(ofedup_os::arch()).map(|binary| binary.digest)
    }
}

/// Sends a request, and takes the answer out of the one kind of reply that fits it.
macro_rules! ask {
    ($node:ident, $request:expr, $reply:pat $(if $fits:expr)? => $answer:expr) => {
        match $node.call($request, None)? {
            $reply $(if $fits)? => Ok($answer),
            _ => Err(Error::Failed("the node answered another question".to_owned())),
        }
    };
}

impl Node {
    /// This machine, or a root on it. `ofedup` is the command that starts this program there.
    pub fn local(mut ofedup: Command) -> Self {
        ofedup.args(["agent", "serve"]).args(debug_log::flag()).current_dir("/");
        Self { way: Way::Local(Box::new(ofedup)), session: None }
    }

    /// Sends one request, and tells the debug log how it went.
    fn call(&mut self, request: &Request, body: Option<File>) -> Result<Reply, Error> {
        let _node = match &self.way {
            Way::Ssh(_, name) => debug_span!("node", %name),
            Way::Local(_) => debug_span!("local"),
        }
        .entered();
        debug!("request {}", summary(request));
        let (started, reply) = (Instant::now(), self.connect_and_exchange(request, body));
        let outcome = match &reply {
            Ok(_) => "was answered",
            Err(Error::Failed(_)) => "failed",
            Err(Error::Unreachable(_)) => "got no answer",
        };
        debug!("request {} {outcome} after {:.1?}", summary(request), started.elapsed());
        reply.inspect_err(|error| debug_log::quote("error", &error.to_string()))
    }

    fn connect_and_exchange(
        &mut self,
        request: &Request,
        body: Option<File>,
    ) -> Result<Reply, Error> {
        let Way::Ssh(Ssh { watch, .. }, name) = &self.way else {
            return self.exchange(request, body, false).map_err(|(error, _)| error);
        };
        let (watch, name) = (watch.clone(), name.clone());
        watch.note(&name, Some(Instant::now()));
        let can_repeat = self.session.is_none() && only_looks(request);
        let reply = match self.exchange(request, body, false) {
            // The node's copy of the agent may be damaged. The second try has it checked.
            Err((_, true)) if can_repeat => self.exchange(request, None, true),
            reply => reply,
        };
        watch.note(&name, None);
        // Ctrl-C reaches ssh too, whose last words would then blame the node.
        reply.map_err(|(error, _)| match watch.is_interrupted() {
            true => Error::Unreachable(session::INTERRUPTED.to_owned()),
            false => error,
        })
    }

    /// The error comes with whether an agent that the node already had has died.
    fn exchange(
        &mut self,
        request: &Request,
        body: Option<File>,
        checks_agent: bool,
    ) -> Result<Reply, (Error, bool)> {
        let (mut session, limit) = match (self.session.take(), &mut self.way) {
            (Some(session), Way::Ssh(ssh, _)) => (session, ssh.watch.limit),
            (Some(session), Way::Local(_)) => (session, None),
            (None, Way::Ssh(ssh, name)) => {
                let mut session = Session::start(
                    &mut session::agent_over_ssh(&ssh.route, name),
                    ssh.watch.clone(),
                )
                .map_err(|error| (error, false))?;
                let spent = session
                    .greet(&ssh.binaries, checks_agent)
                    .map_err(|error| (error, session.has_lost_old_agent()))?;
                (session, ssh.watch.limit.map(|limit| limit.saturating_sub(spent)))
            }
            (None, Way::Local(agent)) => {
                (Session::open(agent).map_err(|error| (error, false))?, None)
            }
        };
        let limit = limit.filter(|_| only_looks(request)).unwrap_or_else(|| timeout(request));
        let reply = session.exchange(request, body, limit);
        let reply = reply.map_err(|error| (error, session.has_lost_old_agent()))?;
        self.session = Some(session);
        match reply {
            Reply::Failed(why) => Err((Error::Failed(why), false)),
            reply => Ok(reply),
        }
    }

    /// For a request that returns nothing.
    pub fn order(&mut self, request: &Request) -> Result<(), Error> {
        ask!(self, request, Reply::Done => ())
    }

    /// A shell line of the site's, as root.
    pub fn run_site_command(&mut self, line: &str, timeout: Duration) -> Result<(), Error> {
        let (command, timeout_seconds) = (line.to_owned(), timeout.as_secs());
        self.order(&Request::RunCommand { command, timeout_seconds }).map_err(|error| match error {
            Error::Failed(why) => {
                Error::Failed(format!("`{}` failed ({why})", ofedup_base::secrets::outline(line)))
            }
            unreachable => unreachable,
        })
    }

    pub fn snapshot(&mut self, scope: &Scope) -> Result<Snapshot, Error> {
        ask!(self, &Request::Snapshot(scope.clone()), Reply::Snapshot(snapshot) => *snapshot)
    }

    pub fn abridged_snapshot(&mut self, scope: &Scope) -> Result<SnapshotDelta, Error> {
        ask!(self, &Request::Abridged(scope.clone()), Reply::Abridged(abridged) => *abridged)
    }

    pub fn examine(&mut self, request: &CheckRequest) -> Result<CheckReport, Error> {
        ask!(self, &Request::Examine(Box::new(request.clone())), Reply::Examined(report) => *report)
    }

    pub fn guard(&mut self, order: Order) -> Result<Installation, Error> {
        ask!(self, &Request::Guard(order), Reply::Guard(installation) => installation)
    }

    pub fn discover(&mut self, port: LocalPort) -> Result<String, Error> {
        ask!(self, &Request::Discover(port), Reply::Text(text) => text)
    }

    pub fn read_counters(&mut self, port: LocalPort) -> Result<String, Error> {
        ask!(self, &Request::ReadCounters(port), Reply::Text(text) => text)
    }

    /// The outcome of each, in order.
    pub fn probe(&mut self, probes: &[Probe]) -> Result<Vec<Result<(), String>>, Error> {
        ask!(self, &Request::Probe(probes.to_vec()), Reply::Probed(outcomes) if outcomes.len() == probes.len() => outcomes)
    }

    pub fn equipment(&mut self) -> Result<Equipment, Error> {
        ask!(self, &Request::Equipment, Reply::Equipment(equipment) => equipment)
    }

    /// Starts perftest's server, and returns the TCP port on which it waits.
    pub fn perftest_listen(&mut self, end: TestEnd) -> Result<u16, Error> {
        ask!(self, &Request::Perftest(Box::new(PerftestOrder::Listen(end))), Reply::Listening(port) => port)
    }

    /// Runs perftest's client, and returns its figure.
    pub fn perftest_send(&mut self, end: TestEnd, host: &str, tcp_port: u16) -> Result<f64, Error> {
        let order = PerftestOrder::Send { end, host: host.to_owned(), tcp_port };
        ask!(self, &Request::Perftest(Box::new(order)), Reply::Measured(figure) if figure > 0.0 => figure)
    }

    pub fn perftest_stop(&mut self) -> Result<(), Error> {
        self.order(&Request::Perftest(Box::new(PerftestOrder::Stop)))
    }

    /// Has the node take a file of the run from a URL or a path of its own, and check its hash.
    pub fn fetch(
        &mut self,
        run: &RunId,
        source: String,
        file: &str,
        sha256: Digest,
    ) -> Result<(), Error> {
        self.order(&Request::Fetch { run: run.clone(), source, file: file.to_owned(), sha256 })
    }

    pub fn planned_fence(&mut self, daemons: Vec<String>) -> Result<JobDaemon, Error> {
        ask!(self, &Request::PlanFence(daemons), Reply::Fence(fence) => fence)
    }

    /// Has a diskless node take a step, and returns how that failed, if it did.
    pub fn diskless_step(
        &mut self,
        transaction: &Transaction,
        step: DisklessStep,
    ) -> Result<Option<Failure>, Error> {
        let request = Request::Diskless { transaction: Box::new(transaction.clone()), step };
        ask!(self, &request, Reply::StepEnded(failure) => failure)
    }

    pub fn state(&mut self) -> Result<NodeState, Error> {
        ask!(self, &Request::State, Reply::State(state) => *state)
    }

    pub fn log(&mut self) -> Result<String, Error> {
        ask!(self, &Request::Log, Reply::Text(text) => text)
    }

    pub fn open_state(&mut self) -> Result<NodeState, Error> {
        ask!(self, &Request::OpenState, Reply::State(state) => *state)
    }

    pub fn simulate(
        &mut self,
        index: &str,
        order: &PackageOrder,
    ) -> Result<Vec<Transition>, Error> {
        ask!(self, &Request::Simulate { index: index.to_owned(), order: order.clone() }, Reply::Transitions(transitions) => transitions)
    }

    /// Copies a file into the run's repository on the node, which checks its hash.
    pub fn send(
        &mut self,
        run: &RunId,
        path: &Path,
        file: &str,
        sha256: Digest,
    ) -> Result<(), Error> {
        let unreadable = |error| Error::Failed(format!("cannot read {}: {error}", path.display()));
        let body = File::open(path).map_err(unreadable)?;
        let size = body.metadata().map_err(unreadable)?.len();
        self.call(
            &Request::Receive { run: run.clone(), file: file.to_owned(), size, sha256 },
            Some(body),
        )
        .map(drop)
    }
}

/// Whether a request changes nothing, and runs none of the node's slow programs.
fn only_looks(request: &Request) -> bool {
    use Request::{Abridged, Equipment, Examine, Log, OpenState, Snapshot, State};
    matches!(request, Snapshot(_) | Abridged(_) | Examine(_) | Equipment | State | OpenState | Log)
}

/// How long a node may take to answer.
fn timeout(request: &Request) -> Duration {
    match request {
        Request::State | Request::OpenState | Request::Log | Request::PlanFence(_) => POLL_TIMEOUT,
        Request::RunCommand { timeout_seconds, .. } => {
            REPLY_TIMEOUT + Duration::from_secs(*timeout_seconds)
        }
        Request::Fetch { .. } => REPLY_TIMEOUT + FETCH_TIMEOUT,
        Request::InstallIntoImage(_) => REPLY_TIMEOUT + Duration::from_hours(2),
        _ => REPLY_TIMEOUT,
    }
}

/// Names a request for the debug log. What it carries is left out, since that includes files and
/// the site's commands.
fn summary(request: &Request) -> String {
    // The first string in its JSON is the name of its variant.
    let json = serde_json::to_string(request).unwrap_or_default();
    let name = json.split('"').nth(1).unwrap_or_default();
    match request {
        Request::Start { order, .. } => format!("{name} ({:?})", order.step),
        Request::Receive { file, .. } | Request::Reuse { file, .. } => format!("{name} ({file})"),
        _ => name.to_owned(),
    }
}
