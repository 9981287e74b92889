//! A little RDMA traffic, by the test programs of rdma-core.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use ofedup_model::gate::{PINGPONG, RPING};
use ofedup_os::process::{CommandExt, within};
use rustix::process::{Pid, Signal, kill_process};

use super::{TIME_LIMIT, succeed};
use ofedup_collect::{Root, files::Files};

/// Nothing tells a client when its server listens, so it tries after each of these waits.
const WAITS_MS: [u64; 5] = [200, 500, 1000, 2000, 4000];

pub(super) fn pingpong(root: &Root, device: &str, port: u32, is_roce: bool) -> Result<()> {
    let gid = is_roce.then(|| gid_index(root, device, port, false).context("the port has no GID"));
    let (gid, tcp_port) = (gid.transpose()?, free_port()?.to_string());
    let program = || {
        let mut program = within(PINGPONG, TIME_LIMIT);
        // With `-e` it sleeps until a completion, where it would otherwise spin.
        program.args(["-d", device, "-i", &port.to_string(), "-p", &tcp_port, "-n", "20", "-e"]);
        program.args(gid.iter().flat_map(|index| ["-g".to_owned(), index.to_string()]));
        program
    };
    in_loopback(&mut program(), program().arg("127.0.0.1"))
}

pub(super) fn rping_in_loopback(address: IpAddr) -> Result<()> {
    let port = free_port()?;
    in_loopback(&mut rping("-s", address, port), &mut rping("-c", address, port))
}

pub(super) fn listen(address: IpAddr, port: u16) -> Result<()> {
    succeed(&mut rping("-s", address, port), TIME_LIMIT)
}

pub(super) fn connect(address: IpAddr, port: u16) -> Result<()> {
    run_client(&mut rping("-c", address, port), || true)
}

/// `-V` compares the data that comes back.
fn rping(role: &str, address: IpAddr, port: u16) -> Command {
    let mut rping = within(RPING, TIME_LIMIT);
    rping.args([role, "-V", "-C", "20", "-S", "4096"]);
    rping.args(["-a", &address.to_string(), "-p", &port.to_string()]);
    rping
}

pub(super) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn in_loopback(server: &mut Command, client: &mut Command) -> Result<()> {
    let mut server = server.stdout(Stdio::null()).stderr(Stdio::null()).start()?;
    let outcome = run_client(client, || matches!(server.try_wait(), Ok(None)));
    if server.try_wait()?.is_none() {
        // The timer passes this signal on to its program.
        kill_process(Pid::from_child(&server), Signal::TERM)?;
        server.wait()?;
    }
    outcome
}

fn run_client(client: &mut Command, mut server_runs: impl FnMut() -> bool) -> Result<()> {
    let (started, mut outcome) = (Instant::now(), Ok(()));
    for wait in WAITS_MS {
        std::thread::sleep(Duration::from_millis(wait));
        outcome = succeed(client, TIME_LIMIT);
        if outcome.is_ok() || !server_runs() || started.elapsed() > TIME_LIMIT {
            break;
        }
    }
    outcome
}

/// The GID that jobs would use: one of RoCE v2 with a routable address, if the port has that. Its
/// index differs between stacks. A VLAN's is the one whose packets have a priority.
pub(super) fn gid_index(root: &Root, device: &str, port: u32, prefers_vlan: bool) -> Option<u32> {
    let directory = format!("/sys/class/infiniband/{device}/ports/{port}");
    let interface = |index: &str| root.value(&format!("{directory}/gid_attrs/ndevs/{index}"));
    let ranked = |name: String| {
        let gid: Ipv6Addr = root.value(&format!("{directory}/gids/{name}"))?.parse().ok()?;
        // An empty entry is all zero, or has only the link-local prefix.
        if gid.segments()[4..] == [0; 4] {
            return None;
        }
        let kind = root.value(&format!("{directory}/gid_attrs/types/{name}"));
        let is_old = kind.as_deref() != Some("RoCE v2");
        Some((
            gid.is_unicast_link_local(),
            is_old,
            prefers_vlan && interface(&name) == interface("0"),
            gid.to_ipv4_mapped().is_none(),
            name.parse().ok()?,
        ))
    };
    let best = root.list(&format!("{directory}/gids")).ok()?.into_iter().filter_map(ranked).min();
    best.map(|(.., index)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gid_with_an_address_and_roce_v2_is_preferred() {
        let top = tempfile::tempdir().unwrap();
        let port = top.path().join("sys/class/infiniband/d/ports/1");
        let (local, mapped) = ("fe80::ba59:9fff:fe1a:e3ea", "::ffff:c000:0201");
        let table = [
            ("::", "", None),
            (local, "IB/RoCE v1", Some(1)),
            (local, "RoCE v2", Some(2)),
            (mapped, "IB/RoCE v1", Some(3)),
            (mapped, "RoCE v2", Some(4)),
            ("fe80::", "", Some(4)),
        ];
        for (index, (gid, kind, best)) in table.into_iter().enumerate() {
            ofedup_os::files::write(&port.join(format!("gids/{index}")), gid).unwrap();
            ofedup_os::files::write(&port.join(format!("gid_attrs/types/{index}")), kind).unwrap();
            assert_eq!(gid_index(&Root::new(top.path()), "d", 1, true), best);
        }
        for (file, value) in [
            ("gids/6", mapped),
            ("gid_attrs/types/6", "RoCE v2"),
            ("gid_attrs/ndevs/6", "eth1.100"),
        ] {
            ofedup_os::files::write(&port.join(file), value).unwrap();
        }
        let chosen = [false, true].map(|vlan| gid_index(&Root::new(top.path()), "d", 1, vlan));
        assert_eq!(chosen, [Some(4), Some(6)]);
    }
}
