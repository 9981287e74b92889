//! Measures a node's ports before its change and after it.

use std::collections::BTreeMap;

use ofedup_bandwidth::gate::{Bench, Comparison, compare, kbps};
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
    } else if is_in_use(snapshot) {
        say("its bandwidth will not be compared, since it is in use");
        return Ok(measured);
    }
    for port in node.equipment()?.ports {
        let mut bench = PortBench { node, port: &port, peers, peer: None };
        // A figure that is too low by chance would hide a loss.
        let loopback_kbps = match (bench.loopback()?, bench.loopback()?) {
            (Ok(one), Ok(other)) => kbps(one.max(other)),
            (Ok(only), Err(_)) | (Err(_), Ok(only)) => kbps(only),
            (Err(why), Err(_)) => {
                let port = port.name();
                say(&format!("the bandwidth of {port} will not be compared, since {why}"));
                continue;
            }
        };
        let peer = bench.others().into_iter().find_map(|name| {
            bench.peer = Some(name.clone());
            Some(PeerBaseline { node: name, kbps: kbps(bench.with_peer()?) })
        });
        let baseline = PortBaseline { loopback_kbps, uses_gpu_memory: port.gpu.is_some(), peer };
        measured.insert(port.lasting_name, baseline);
    }
    Ok(measured)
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
    } else if criteria.may_lack(snapshot, BANDWIDTH_PROGRAM) || is_in_use(snapshot) {
        let why = if is_in_use(snapshot) { "it is in use" } else { "perftest has been removed" };
        say(&format!("its bandwidth was not compared, since {why}"));
        return Ok(());
    }
    for mut port in node.equipment()?.ports {
        let (name, Some(before)) = (port.name(), before.get(&port.lasting_name)) else { continue };
        port.gpu.take_if(|_| !before.uses_gpu_memory);
        if before.uses_gpu_memory && port.gpu.is_none() {
            say(&format!(
                "the bandwidth of {name} was not compared, since perftest can no longer use GPU memory"
            ));
            continue;
        }
        let peer = before.peer.as_ref().map(|peer| peer.node.clone());
        match compare(before, port.is_software, &mut PortBench { node, port: &port, peers, peer })?
        {
            Comparison::AsFast => {}
            Comparison::Doubtful(fall) => {
                say(&format!("the bandwidth of {name} {fall}, but that node may be the cause"));
            }
            Comparison::Failed(fall) => return failed(format!("the bandwidth of {name} {fall}")),
        }
    }
    Ok(())
}

fn is_in_use(snapshot: &Snapshot) -> bool {
    !snapshot.activity.work.is_empty() || snapshot.system.iter().any(|it| !it.serves.is_empty())
}

struct PortBench<'a> {
    node: &'a mut Node,
    port: &'a TestPort,
    peers: Option<Peers<'a>>,
    peer: Option<NodeName>,
}

impl PortBench<'_> {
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
        let mut port = ports.find(|it| it.rail == self.port.rail && it.card == self.port.card)?;
        port.gpu.take_if(|_| self.port.gpu.is_none());
        (port.gpu.is_some() == self.port.gpu.is_some()).then_some((node, port))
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

    fn with_peer(&mut self) -> Option<f64> {
        let (Peers { name, drained, .. }, peer) = (self.peers?, self.peer.as_ref()?);
        let _both = drained.reserve_pair([name, peer])?;
        let (mut node, port) = self.like_port(peer)?;
        let theirs = End { name: peer, node: &mut node, port: &port };
        both_ways(&mut [End { name, node: self.node, port: self.port }, theirs]).ok()
    }

    fn peer_with_third(&mut self) -> Option<f64> {
        let (drained, peer) = (self.peers?.drained, self.peer.as_ref()?);
        self.others().iter().find_map(|third| {
            let _both = drained.reserve_pair([peer, third])?;
            let (mut one, mut other) = (self.like_port(peer)?, self.like_port(third)?);
            let ends = [(peer, &mut one), (third, &mut other)];
            both_ways(&mut ends.map(|(name, (node, port))| End { name, node, port })).ok()
        })
    }
}
