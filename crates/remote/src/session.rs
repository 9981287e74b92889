//! One ssh process. Whatever comes out of it is untrusted and capped.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Stdio},
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use ofedup_base::text::tail;
use ofedup_model::NodeName;
use ofedup_os::{debug_log, process::CommandExt};
use ofedup_protocol::wire::{GREETING, MAX_LINE_BYTES, Reply, Request};

use crate::{Binaries, Error, Route, Watch};

const NAMES_ARCH: &str = "ofedup-machine ";
const WANTS_BINARY: &str = "ofedup-send-binary";
/// On standard error, where it sets a login script's chatter apart from a complaint.
const LOGGED_IN: &str = "ofedup-logged-in";
const NOT_STATIC: &str = "this ofedup needs shared libraries that the node lacks; use a packaged \
                          one, or install it again with RUSTFLAGS='-C target-feature=+crt-static' \
                          and --target host-tuple";
pub(crate) const INTERRUPTED: &str = "ofedup was interrupted before the node had answered";
const INTERRUPT_POLL: Duration = Duration::from_millis(200);
const GREETING_TIMEOUT: Duration = Duration::from_mins(2);
/// How long a node may take nothing of what is sent to it.
const STALL_TIMEOUT: Duration = Duration::from_mins(5);
/// How long standard error may stay open once the connection has ended.
const LAST_WORDS_TIMEOUT: Duration = Duration::from_secs(2);
/// Starts each line of the agent's own log, which is no part of a complaint.
pub const AGENT_LOG_PREFIX: &str = "+ ";
const MAX_COMPLAINT_BYTES: usize = 16 << 10;

/// Batch mode makes ssh refuse an unknown host key instead of asking. A node gets no forwarding.
const OPTIONS: [&str; 8] = [
    "BatchMode=yes",
    "ConnectTimeout=30",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "RequestTTY=no",
];

pub(crate) struct Session {
    ssh: Child,
    input: UnixStream,
    lines: Receiver<Vec<u8>>,
    complaint: Receiver<String>,
    watch: Arc<Watch>,
    runs_old_agent: bool,
    has_ended: bool,
}

/// As the shell or the loader puts it.
fn lacks_library(complaint: &str) -> bool {
    let signs = ["not found", "No such file", "error while loading shared"];
    !cfg!(target_feature = "crt-static") && signs.iter().any(|sign| complaint.contains(sign))
}

fn bootstrap() -> String {
    let lines = include_str!("bootstrap.sh").lines().filter(|line| !line.starts_with('#'));
    let script = lines.map(str::trim).collect::<Vec<_>>().join(" ");
    let flag = debug_log::flag().map(|flag| format!(" sh {flag}"));
    format!("sh -c '{script}'{}", flag.unwrap_or_default())
}

pub(crate) fn shell(route: &Route, node: &NodeName, line: &str) -> std::process::Command {
    let mut ssh = route.command();
    ssh.args(OPTIONS.iter().flat_map(|option| ["-o", option])).args(["--", node.as_str(), line]);
    if route.has_custom_command() {
        ssh.logged_as(|| {
            format!("{} to {node}: {}", route.description(), debug_log::argument(line))
        });
    }
    ssh
}

/// Its input is a socket, since a write to a pipe can have no time limit.
fn start(agent: &mut std::process::Command) -> anyhow::Result<(UnixStream, Child)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_write_timeout(Some(STALL_TIMEOUT))?;
    let started =
        agent.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped()).start();
    // While the command holds its end, ours would not notice that the process has gone.
    agent.stdin(Stdio::null());
    Ok((ours, started?))
}

pub(crate) fn agent_over_ssh(route: &Route, node: &NodeName) -> std::process::Command {
    shell(route, node, &bootstrap())
}

impl Session {
    /// A session with an agent on this machine.
    pub fn open(agent: &mut std::process::Command) -> Result<Self, Error> {
        let mut session = Self::start(agent, Arc::default())?;
        session.greet(&Binaries::default(), false).map(|_| session)
    }

    pub fn start(agent: &mut std::process::Command, watch: Arc<Watch>) -> Result<Self, Error> {
        let not_asked =
            |why: String| Error::Unreachable(format!("this machine could not ask it: {why}"));
        if watch.is_interrupted() {
            return Err(Error::Unreachable(INTERRUPTED.to_owned()));
        }
        let (input, mut ssh) = start(agent).map_err(|error| not_asked(format!("{error:#}")))?;
        let (output, errors) = (ssh.stdout.take(), ssh.stderr.take());
        let readers = read_lines(output.expect("it was piped"))
            .and_then(|lines| Ok((lines, read_complaint(errors.expect("it was piped"))?)));
        match readers {
            Ok((lines, complaint)) => Ok(Self {
                ssh,
                input,
                lines,
                complaint,
                watch,
                runs_old_agent: false,
                has_ended: false,
            }),
            Err(error) => {
                let _ = (ssh.kill(), ssh.wait());
                Err(not_asked(format!("cannot start a thread: {error}")))
            }
        }
    }

    /// Waits for the agent, and sends it first if the node lacks it. Returns the time that this took,
    /// without the copying. With `checks_agent` the node hashes the copy that it has.
    pub fn greet(&mut self, binaries: &Binaries, checks_agent: bool) -> Result<Duration, Error> {
        let (mut started, limit) = (Instant::now(), self.watch.limit.unwrap_or(GREETING_TIMEOUT));
        let (mut has_offered, mut unsent) = (false, None);
        loop {
            let line = self.next_line(started + limit).map_err(|error| match error {
                Error::Unreachable(said) if has_offered && lacks_library(&said) => {
                    Error::Failed(format!("{NOT_STATIC} ({said})"))
                }
                other => other,
            })?;
            let line = String::from_utf8_lossy(&line);
            if line.trim() == GREETING {
                return Ok(started.elapsed());
            } else if let Some(arch) = line.strip_prefix(NAMES_ARCH)
                && !std::mem::replace(&mut has_offered, true)
            {
                let (binary, check) =
                    (binaries.of(arch.trim())?, if checks_agent { "check" } else { "" });
                self.write(
                    format!("{} {} {check}\n", binary.digest, binary.bytes.len()).as_bytes(),
                )?;
                (unsent, self.runs_old_agent) = (Some(binary), true);
            } else if let Some(unpackers) = line.strip_prefix(WANTS_BINARY)
                && let Some(binary) = unsent.take()
            {
                self.runs_old_agent = false;
                let (unpacker, bytes) = binary.packed_for(unpackers);
                self.write(format!("{unpacker} {}\n", bytes.len()).as_bytes().chain(bytes))?;
                started = Instant::now();
            }
        }
    }

    /// Whether the connection has ended under a copy of the agent that the node already had.
    pub fn has_lost_old_agent(&self) -> bool {
        self.runs_old_agent && self.has_ended
    }

    pub fn exchange(
        &mut self,
        request: &Request,
        body: Option<File>,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        let line = serde_json::to_string(request)
            .map_err(|error| Error::Failed(error.to_string()))?
            + "\n";
        self.write(line.as_bytes())?;
        if let Some(body) = body {
            self.write(body)?;
        }
        let line = self.next_line(Instant::now() + timeout)?;
        if line.len() as u64 >= MAX_LINE_BYTES {
            return Err(Error::Failed("the node's reply is larger than 64 MiB".to_owned()));
        }
        if !line.ends_with(b"\n") {
            return Err(self.broken());
        }
        // One check of the whole line is quicker than one for each string in it.
        serde_json::from_str(str::from_utf8(&line).map_err(senseless)?).map_err(senseless)
    }

    fn write(&mut self, mut content: impl Read) -> Result<(), Error> {
        io::copy(&mut content, &mut self.input).map(drop).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Error::Unreachable("the node stopped reading".to_owned()),
            _ => self.broken(),
        })
    }

    fn next_line(&mut self, deadline: Instant) -> Result<Vec<u8>, Error> {
        while !self.watch.is_interrupted() {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                let advice = if self.watch.limit.is_some() {
                    "; --node-timeout gives it longer"
                } else {
                    ""
                };
                return Err(Error::Unreachable(format!("the node did not answer in time{advice}")));
            };
            match self.lines.recv_timeout(left.min(INTERRUPT_POLL)) {
                Ok(line) => return Ok(line),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.broken()),
            }
        }
        Err(Error::Unreachable(INTERRUPTED.to_owned()))
    }

    fn broken(&mut self) -> Error {
        self.has_ended = true;
        let said = self.complaint.recv_timeout(LAST_WORDS_TIMEOUT).unwrap_or_default();
        let since_login = said.rsplit(LOGGED_IN).next().unwrap_or_default();
        let lines: Vec<_> =
            since_login.lines().filter(|line| !line.starts_with(AGENT_LOG_PREFIX)).collect();
        let said = tail(&lines.join("\n"), 3).replace('\n', "; ");
        Error::Unreachable(if said.is_empty() {
            "the connection closed without a word; try ssh by hand".to_owned()
        } else {
            said
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // The last lines of the agent's log may still be on their way.
        if debug_log::is_on() && self.input.shutdown(Shutdown::Write).is_ok() {
            let _ = self.complaint.recv_timeout(LAST_WORDS_TIMEOUT);
        }
        let _ = self.ssh.kill();
        let _ = self.ssh.wait();
    }
}

fn senseless(error: impl std::error::Error) -> Error {
    Error::Failed(format!("the node's reply makes no sense: {error}"))
}

fn read_lines(output: impl Read + Send + 'static) -> io::Result<Receiver<Vec<u8>>> {
    let (sender, lines) = mpsc::sync_channel(0);
    std::thread::Builder::new().spawn(move || {
        let mut output = BufReader::with_capacity(1 << 16, output);
        loop {
            let mut line = Vec::new();
            let length =
                output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).unwrap_or(0);
            if length == 0 || sender.send(line).is_err() {
                return;
            }
        }
    })?;
    Ok(lines)
}

/// Passes standard error on to the debug log, and keeps its end, which is where a cause is.
fn read_complaint(errors: impl Read + Send + 'static) -> io::Result<Receiver<String>> {
    let ((sender, complaint), node) = (mpsc::channel(), tracing::Span::current());
    std::thread::Builder::new().spawn(move || {
        let (_node, mut errors, mut said) = (node.entered(), BufReader::new(errors), Vec::new());
        loop {
            let (start, mut piece) = (said.len(), errors.by_ref().take(MAX_COMPLAINT_BYTES as u64));
            let Ok(1..) = piece.read_until(b'\n', &mut said) else { break };
            // The rest of a very long line is left out, since it could begin within a secret.
            if said[..start].last().is_none_or(|&last| last == b'\n') {
                match String::from_utf8_lossy(&said[start..]) {
                    line if line.starts_with(AGENT_LOG_PREFIX) => {
                        debug_log::quote("on the node", &line[AGENT_LOG_PREFIX.len()..])
                    }
                    line => debug_log::quote("stderr", &line),
                }
            }
            said.drain(..said.len().saturating_sub(MAX_COMPLAINT_BYTES));
        }
        let _ = sender.send(String::from_utf8_lossy(&said).into_owned());
    })?;
    Ok(complaint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session_with(node: &str) -> Session {
        let mut agent = ofedup_os::process::command("sh");
        agent.args(["-c", &format!("echo {GREETING}; {node}")]);
        Session::open(&mut agent).unwrap()
    }

    #[test]
    fn a_node_that_stops_reading_or_has_gone_holds_nothing_up() {
        let mut deaf = session_with("exec sleep 600");
        assert_eq!(deaf.input.write_timeout().unwrap(), Some(STALL_TIMEOUT));
        deaf.input.set_write_timeout(Some(Duration::from_millis(50))).unwrap();
        assert_eq!(deaf.write(io::repeat(0)).unwrap_err().to_string(), "the node stopped reading");
        let mut gone = session_with("echo farewell >&2");
        assert_eq!(gone.write(io::repeat(0)).unwrap_err().to_string(), "farewell");
    }

    #[test]
    fn a_reply_without_end_is_cut_off() {
        let reply = session_with("exec cat /dev/zero").exchange(&Request::Log, None, STALL_TIMEOUT);
        assert!(reply.unwrap_err().to_string().contains("larger than 64 MiB"));
    }

    #[test]
    fn the_bootstrap_survives_any_login_shell() {
        let line = bootstrap();
        assert_eq!(line.matches('\'').count(), 2);
        assert!(!line.contains(['!', '\n']));
    }
}
