//! Runs the node's own perftest. No process of it outlives its time limit or the connection.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::process::CommandExt as _,
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use ofedup_bandwidth::{GpuSupport, test_ports};
use ofedup_base::text::tail;
use ofedup_collect::{Root, addresses, files::Files};
use ofedup_formats::perftest;
use ofedup_model::{
    bandwidth::{BANDWIDTH_PROGRAM, Equipment, LATENCY_PROGRAM, PerftestOrder, Quantity, TestEnd},
    snapshot::Scope,
};
use ofedup_os::process::{self, CommandExt, within};
use ofedup_protocol::wire::Reply;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Signal, kill_process_group},
};

use super::traffic::{free_port, gid_index};

/// A test sends for two seconds. Starting CUDA on an idle GPU can take many more.
const TIME_LIMIT: Duration = Duration::from_secs(40);
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 25_000_000 };
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub(crate) fn equipment() -> Equipment {
    let root = &Root::this_machine();
    let snapshot = ofedup_collect::snapshot(root, &Scope { devices: true, ..Scope::default() });
    let has_perftest = process::find(BANDWIDTH_PROGRAM).is_some();
    let mut support = GpuSupport::default();
    if has_perftest && snapshot.gpus().next().is_some() {
        // It exits with 1 after its help.
        let help = within(BANDWIDTH_PROGRAM, TIME_LIMIT).arg("--help").finish();
        let help = help.map(|finished| finished.stdout).unwrap_or_default();
        let driver = root.text("/proc/driver/nvidia/version").unwrap_or_default();
        support.has_cuda = perftest::has_option(&help, "--use_cuda_bus_id");
        support.has_dma_buf =
            perftest::has_option(&help, "--use_cuda_dmabuf") && driver.contains("Open Kernel");
    }
    let addresses = addresses::by_interface().unwrap_or_default();
    Equipment { has_perftest, ports: test_ports(&snapshot, &addresses, support) }
}

/// The server that one connection has started.
#[derive(Default)]
pub(crate) struct Perftest {
    server: Option<Running>,
}

impl Perftest {
    pub fn carry_out(&mut self, order: &PerftestOrder) -> Result<Reply> {
        match order {
            PerftestOrder::Listen(end) => {
                self.server = None;
                let tcp_port = free_port()?;
                // It must outlast its own start and the whole of its client.
                let mut server = Running::start(&mut program(end, tcp_port, TIME_LIMIT * 2)?)?;
                let has_ended = server.wait_until(|| is_listening(tcp_port))?;
                ensure!(!has_ended, "perftest's server did not start: {}", server.last_words()?);
                self.server = Some(server);
                Ok(Reply::Listening(tcp_port))
            }
            PerftestOrder::Send { end, host, tcp_port } => {
                let mut client =
                    Running::start(program(end, *tcp_port, TIME_LIMIT)?.args(["--", host]))?;
                client.wait_until(|| false)?;
                match perftest::figure(&client.printed()?).filter(|_| client.has_succeeded()) {
                    Some(figure) => Ok(Reply::Measured(figure)),
                    None => bail!("perftest gave no figure: {}", client.last_words()?),
                }
            }
            PerftestOrder::Stop => {
                self.server = None;
                Ok(Reply::Done)
            }
        }
    }
}

fn is_listening(tcp_port: u16) -> bool {
    ["/proc/net/tcp", "/proc/net/tcp6"].iter().any(|path| {
        std::fs::read_to_string(path).is_ok_and(|text| perftest::is_listening(&text, tcp_port))
    })
}

/// The command for either end. It takes the memory of its processors, so binding it to those of the
/// adapter's NUMA node places its buffers too.
fn program(end: &TestEnd, tcp_port: u16, limit: Duration) -> Result<Command> {
    let (root, port) = (&Root::this_machine(), &end.port);
    // A software device would take seconds to empty a deep queue of large messages.
    let (name, options) = match (end.quantity, end.is_slow) {
        (Quantity::Bandwidth, false) => (BANDWIDTH_PROGRAM, "-s 1048576 -q 4 -t 32"),
        (Quantity::Bandwidth, true) => (BANDWIDTH_PROGRAM, "-s 8192 -t 16 -Q 1"),
        (Quantity::Latency, false) => (LATENCY_PROGRAM, "-n 1000"),
        (Quantity::Latency, true) => (LATENCY_PROGRAM, "-n 20"),
    };
    let cpus = port.numa_node.map(|node| format!("/sys/devices/system/node/node{node}/cpulist"));
    let cpus = cpus.and_then(|path| root.value(&path)).filter(|cpus| !cpus.is_empty());
    let mut program = within(if cpus.is_some() { "taskset" } else { name }, limit);
    program.args(cpus.iter().flat_map(|cpus| ["-c", cpus, name])).args(options.split(' '));
    program.args(["-F", "-d", &port.device, "-i", &port.number.to_string()]);
    program.args(["-p", &tcp_port.to_string()]);
    if port.rail.is_roce {
        let gid =
            gid_index(root, &port.device, port.number, true).context("the port has no GID")?;
        program.args(["-x", &gid.to_string()]);
        // Without its class, the traffic would take the lossy queue.
        let class = ofedup_collect::roce_tos(root, &port.device, port.number);
        program.args(class.map(|class| format!("--tclass={class}")));
    }
    if end.quantity == Quantity::Latency {
        program.arg("--output=latency");
        return Ok(program);
    }
    program.args(["-D", "2", "-f", "0", "--report_gbits", "--output=bandwidth"]);
    if let Some(gpu) = &port.gpu {
        program.arg(format!("--use_cuda_bus_id={}", gpu.pci_address));
        program.args(gpu.is_dma_buf.then_some("--use_cuda_dmabuf"));
    }
    Ok(program)
}

/// A program with its timer, in a process group that is killed when this is dropped.
struct Running {
    timer: Child,
    output: File,
}

impl Running {
    fn start(program: &mut Command) -> Result<Self> {
        let output =
            File::from(rustix::fs::memfd_create("perftest", rustix::fs::MemfdFlags::CLOEXEC)?);
        program.stdout(output.try_clone()?).stderr(output.try_clone()?).process_group(0);
        Ok(Self { timer: program.start()?, output })
    }

    /// Waits for the condition or the program's end, and says whether it has ended. It gives up if
    /// the controller goes away.
    fn wait_until(&mut self, is_ready: impl Fn() -> bool) -> Result<bool> {
        let started = Instant::now();
        loop {
            if self.timer.try_wait()?.is_some() || is_ready() {
                return Ok(self.timer.try_wait()?.is_some());
            }
            // The timer would end it too, but is there for an agent that has been killed.
            let is_late = started.elapsed() + Duration::from_secs(1) > TIME_LIMIT;
            ensure!(!is_late, "perftest hung, and was ended after {} s", TIME_LIMIT.as_secs());
            // A controller sends nothing while it waits for a reply, so input can only be its end.
            let connection = io::stdin();
            let events = poll(&mut [PollFd::new(&connection, PollFlags::IN)], Some(&TICK));
            ensure!(!matches!(events, Ok(1..)), "the controller has gone");
        }
    }

    fn has_succeeded(&mut self) -> bool {
        matches!(self.timer.try_wait(), Ok(Some(status)) if status.success())
    }

    fn printed(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        self.output.rewind()?;
        (&self.output).take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn last_words(&mut self) -> Result<String> {
        let last = tail(&self.printed()?, 3);
        Ok(Vec::from_iter(last.lines().map(str::trim)).join("; "))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Once it has been waited for, its number may be another process's.
        if matches!(self.timer.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.timer), Signal::KILL);
            let _ = self.timer.wait();
        }
    }
}
