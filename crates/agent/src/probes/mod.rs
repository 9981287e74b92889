//! The tests that a gate has a node run, with the node's own programs and libraries.

mod device_names;
pub(crate) mod perftest;
mod traffic;

use std::{fs::File, process::Command, sync::mpsc, thread, time::Duration};

use anyhow::{Context, Result};
use ofedup_model::gate::{DEVINFO, NVIDIA_SMI, Probe};
use ofedup_os::{
    parallel,
    process::{CommandExt, within},
};

use ofedup_collect::{Root, files::Files};

const AT_ONCE: usize = 16;
const TIME_LIMIT: Duration = Duration::from_secs(20);
/// For a first mount and for a GPU's start, which are slow on a healthy node too.
const LONG_TIME_LIMIT: Duration = Duration::from_mins(1);
/// systemd gives an automount up for good if its mount is tried more than five times in 10 s.
const PAUSE_AFTER_FAILED_ACCESS: Duration = Duration::from_secs(3);

pub(crate) fn run_all(probes: &[Probe]) -> Vec<Result<(), String>> {
    let started = std::time::Instant::now();
    parallel::map(probes, AT_ONCE, |probe| {
        // Hundreds of mounts of a dead server must not outlast the connection. The gate asks again.
        if matches!(probe, Probe::Access(_)) && started.elapsed() > LONG_TIME_LIMIT {
            return Err("its turn did not come".to_owned());
        }
        run(probe).map_err(|error| format!("{error:#}").replace('\n', " "))
    })
}

fn run(probe: &Probe) -> Result<()> {
    let root = &Root::this_machine();
    match probe {
        Probe::Open { device } => {
            succeed(within(DEVINFO, TIME_LIMIT).args(["-d", device]), TIME_LIMIT)
        }
        Probe::Pingpong { device, port, is_roce } => {
            traffic::pingpong(root, device, *port, *is_roce)
        }
        Probe::Rping(address) => traffic::rping_in_loopback(*address),
        Probe::Listen { address, port } => traffic::listen(*address, *port),
        Probe::Connect { address, port } => traffic::connect(*address, *port),
        Probe::NvidiaGpu(address) => {
            let query = ["-i", address, "--query-gpu=uuid", "--format=csv,noheader"];
            succeed(within(NVIDIA_SMI, LONG_TIME_LIMIT).args(query), LONG_TIME_LIMIT)
        }
        Probe::RenderNode(address) => {
            let names = root.list(&format!("/sys/bus/pci/devices/{address}/drm"));
            let name = names.into_iter().flatten().find(|name| name.starts_with("renderD"));
            let path = format!("/dev/dri/{}", name.context("it has no render node")?);
            in_time(move || File::open(path).map(drop))
        }
        Probe::Renamed { old, .. } => device_names::check_unused(root, old),
        Probe::Access(path) => {
            let path = path.clone();
            // Unlike `stat`, this call sets an automount off.
            in_time(move || Ok(rustix::fs::statvfs(path).map(drop)?))
                .inspect_err(|_| thread::sleep(PAUSE_AFTER_FAILED_ACCESS))
        }
        Probe::Mount(path) => {
            succeed(within("mount", LONG_TIME_LIMIT).args(["--target", path]), LONG_TIME_LIMIT)
        }
    }
}

fn succeed(command: &mut Command, limit: Duration) -> Result<()> {
    command.finish()?.succeeded_within(limit)
}

/// A dead server or driver hangs the caller, so the call is made on a thread that may never return.
fn in_time(call: impl FnOnce() -> std::io::Result<()> + Send + 'static) -> Result<()> {
    let (sender, outcome) = mpsc::channel();
    thread::spawn(move || sender.send(call()).is_ok());
    Ok(outcome.recv_timeout(TIME_LIMIT).ok().context("it does not answer")??)
}
