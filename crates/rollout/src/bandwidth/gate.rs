//! Measures a node's ports before its change and after it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use ofedup_bandwidth::{
    Failure,
    gate::{Bench, Comparison, compare, kbps},
    rate_text,
};
use ofedup_model::{
    NodeName, Snapshot,
    bandwidth::{BANDWIDTH_PROGRAM, PeerBaseline, PortBaseline, TestPort},
};
use ofedup_plan::gate::GateCriteria;
use ofedup_remote::{Error, Node, Ssh};

use super::{Drained, End, both_ways, loopback};
use crate::acting::{Acted, failed};

/// How many drained nodes are asked whether they have a like port.
const MAX_ASKED: usize = 3;
/// After this long, the remaining ports are measured only in loopback. The node's deadline is running.
const TIME_FOR_PEERS: Duration = Duration::from_mins(2);

/// The node that is gated, among the others of its run.
#[derive(Clone, Copy)]
pub(crate) struct Peers<'a> {
    pub name: &'a NodeName,
    pub ssh: &'a Ssh,
    pub drained: &'a Drained,
}

/// Measures each port in loopback, and with a drained node if there is one. Loopback is always
/// needed, since that node may be back in service by the time of the gate.
pub(crate) fn baseline(
    node: &mut Node,
    snapshot: &Snapshot,
    peers: Option<Peers<'_>>,
    say: impl Fn(&str),
) -> Acted<BTreeMap<String, PortBaseline>> {
    let mut measured = BTreeMap::new();
    let lacks_perftest =
        snapshot.system.iter().any(|it| it.gate.missing_tools.contains(BANDWIDTH_PROGRAM));
    if lacks_perftest || snapshot.active_ports().is_empty() {
        return Ok(measured);
    } else if is_in_use(snapshot, peers) {
        say("its bandwidth will not be compared, since it is in use");
        return Ok(measured);
    }
    let started = offer(peers);
    for with_gpu in node.equipment()?.ports {
        let port = TestPort { gpu: None, ..with_gpu.clone() };
        let mut bench = PortBench { node, port: &port, peers, peer: None, started };
        let loopback_kbps = match bench.better_of_two()? {
            Ok(kbps) => kbps,
            Err(why) => {
                say(&format!("the bandwidth of {} will not be compared, since {why}", port.name()));
                continue;
            }
        };
        let peer = bench.others().into_iter().find_map(|name| {
            bench.peer = Some(name.clone());
            Some(PeerBaseline { node: name, kbps: kbps(bench.with_peer()?.ok()?) })
        });
        bench.port = &with_gpu;
        let gpu_kbps = with_gpu.gpu.as_ref().map(|_| bench.loopback()).transpose()?;
        let gpu_kbps = gpu_kbps.and_then(Result::ok).map(kbps);
        measured.insert(port.lasting_name.clone(), PortBaseline { loopback_kbps, gpu_kbps, peer });
    }
    Ok(measured)
}

/// Lets other nodes measure against this one. The site's commands have run by now, and a test from
/// outside could have failed them.
fn offer(peers: Option<Peers<'_>>) -> Instant {
    peers.iter().for_each(|peers| peers.drained.offer(peers.name));
    Instant::now()
}

/// Fails if a port has become slower. It never fails a rollback, which is the last resort.
pub(crate) fn require_as_fast(
    node: &mut Node,
    (criteria, snapshot): (&GateCriteria<'_>, &Snapshot),
    peers: Option<Peers<'_>>,
    say: impl Fn(&str),
) -> Acted {
    let before = criteria.baseline().bandwidth;
    if before.is_empty() || criteria.is_rollback() {
        return Ok(());
    }
    let is_in_use = is_in_use(snapshot, peers);
    if is_in_use || criteria.may_lack(snapshot, BANDWIDTH_PROGRAM) {
        let why = if is_in_use { "it is in use" } else { "perftest has been removed" };
        say(&format!("its bandwidth was not compared, since {why}"));
        return Ok(());
    }
    let started = offer(peers);
    for with_gpu in node.equipment()?.ports {
        let (name, Some(before)) = (with_gpu.name(), before.get(&with_gpu.lasting_name)) else {
            continue;
        };
        let mut tests =
            vec![(TestPort { gpu: None, ..with_gpu.clone() }, before.clone(), name.clone())];
        match before.gpu_kbps {
            Some(loopback_kbps) if with_gpu.gpu.is_some() => {
                let before = PortBaseline { loopback_kbps, ..PortBaseline::default() };
                tests.push((with_gpu, before, format!("{name} with GPU memory")));
            }
            Some(_) => say(&format!(
                "perftest can no longer use GPU memory on {name}, so it used the host's"
            )),
            None => {}
        }
        for (port, before, name) in &tests {
            let peer = before.peer.as_ref().map(|peer| peer.node.clone());
            match compare(
                before,
                port.is_software,
                &mut PortBench { node, port, peers, peer, started },
            )? {
                Comparison::AsFast(now) => {
                    let (now, then) =
                        (rate_text(now), rate_text(before.loopback_kbps as f64 / 1e6));
                    say(&format!("{name} reaches {now} in loopback, and reached {then} before"));
                }
                Comparison::Doubtful(fall) => {
                    say(&format!(
                        "the bandwidth of {name} {fall}; that node or the path may be the cause"
                    ));
                }
                Comparison::Failed(fall) => {
                    return failed(format!("the bandwidth of {name} {fall}"));
                }
            }
        }
    }
    Ok(())
}

/// Only a node that a scheduler has drained has `peers`. What still runs there, such as the pods of a
/// DaemonSet, is no job.
fn is_in_use(snapshot: &Snapshot, peers: Option<Peers<'_>>) -> bool {
    (peers.is_none() && !snapshot.activity.work.is_empty())
        || snapshot.system.iter().any(|system| !system.serves.is_empty())
}

struct PortBench<'a> {
    node: &'a mut Node,
    port: &'a TestPort,
    peers: Option<Peers<'a>>,
    peer: Option<NodeName>,
    /// When the node's first test began.
    started: Instant,
}

impl PortBench<'_> {
    /// In kb/s. A figure that is too low by chance would hide a loss.
    fn better_of_two(&mut self) -> Acted<Result<u64, String>> {
        Ok(match (self.loopback()?, self.loopback()?) {
            (Ok(one), Ok(other)) => Ok(kbps(one.max(other))),
            (one, other) => one.or(other).map(kbps),
        })
    }

    /// Drained nodes besides the node and its peer. Those after it by name come first, so that the
    /// nodes do not all wait for the same one.
    fn others(&self) -> Vec<NodeName> {
        let Some(Peers { name, drained, .. }) = self.peers else { return Vec::new() };
        let mut others = drained.offered();
        others.retain(|other| other != name && Some(other) != self.peer.as_ref());
        let first = others.partition_point(|other| other < name);
        others.rotate_left(first);
        others.truncate(MAX_ASKED);
        others
    }

    /// Connects to another node, and finds its port of the same rail and kind.
    fn like_port(&self, name: &NodeName) -> Option<(Node, TestPort)> {
        let mut node = self.peers?.ssh.node(name);
        let mut ports = node.equipment().ok()?.ports.into_iter();
        let port = ports.find(|it| it.rail == self.port.rail && it.card == self.port.card)?;
        Some((node, TestPort { gpu: None, ..port }))
    }

    /// Measures the node with another. Absent if that is not drained, or has no like port.
    fn with(&mut self, other: &NodeName) -> Option<Result<f64, String>> {
        let Peers { name, drained, .. } =
            self.peers.filter(|_| self.started.elapsed() < TIME_FOR_PEERS)?;
        let _both = drained.reserve_pair([name, other])?;
        let (mut node, port) = self.like_port(other)?;
        let theirs = End { name: other, node: &mut node, port: &port };
        match both_ways(&mut [End { name, node: self.node, port: self.port }, theirs]) {
            Ok(gbps) => Some(Ok(gbps)),
            Err(Failure::Test(why)) => Some(Err(why)),
            Err(Failure::Unavailable { .. }) => None,
        }
    }

    fn between(&self, pair: [&NodeName; 2]) -> Option<f64> {
        let _both = self.peers?.drained.reserve_pair(pair)?;
        let (mut one, mut other) = (self.like_port(pair[0])?, self.like_port(pair[1])?);
        let ends = [(pair[0], &mut one), (pair[1], &mut other)];
        both_ways(&mut ends.map(|(name, (node, port))| End { name, node, port })).ok()
    }
}

impl Bench for PortBench<'_> {
    type Error = Error;

    fn loopback(&mut self) -> Acted<Result<f64, String>> {
        let _alone = self.peers.map(|peers| peers.drained.reserve_alone(peers.name));
        match loopback(self.node, self.port) {
            Err(Error::Failed(why)) => Ok(Err(why)),
            measured => measured.map(Ok),
        }
    }

    fn with_peer(&mut self) -> Option<Result<f64, String>> {
        self.with(&self.peer.clone()?)
    }

    fn with_third(&mut self) -> Option<[f64; 2]> {
        let (peer, third) = (self.peer.clone()?, self.others().into_iter().next()?);
        Some([self.between([&peer, &third])?, self.with(&third)?.ok()?])
    }
}
