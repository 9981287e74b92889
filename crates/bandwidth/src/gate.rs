//! Decides whether a change has made a port slower.

use ofedup_model::bandwidth::PortBaseline;

use crate::{passing_share, rate_text};

/// How often a port may be measured before its loss counts.
const MAX_TRIES: usize = 3;

/// The tests of one port. Each gives Gb/s.
pub trait Bench {
    /// The node's own silence.
    type Error;

    /// The inner error says why perftest failed.
    fn loopback(&mut self) -> Result<Result<f64, String>, Self::Error>;
    /// With the peer of the baseline. Absent if that is not drained now.
    fn with_peer(&mut self) -> Option<Result<f64, String>>;
    /// Between a third node and the peer, and then between that third and the node.
    fn with_third(&mut self) -> Option<[f64; 2]>;
}

#[derive(Debug, Clone, PartialEq)]
pub enum Comparison {
    /// With its figure in loopback now.
    AsFast(f64),
    /// It is slower with its peer, and the cause may be that peer or the path to it.
    Doubtful(String),
    Failed(String),
}

pub fn kbps(gbps: f64) -> u64 {
    (gbps * 1e6).round() as u64
}

/// Measures a port in the ways of its baseline, and again while it seems slower.
pub fn compare<B: Bench>(
    before: &PortBaseline,
    is_software: bool,
    bench: &mut B,
) -> Result<Comparison, B::Error> {
    let holds = |now: f64, kbps: u64| now * 1e6 >= kbps as f64 * passing_share(is_software);
    let fall = |now: f64, kbps: u64| {
        format!("has fallen from {} to {}", rate_text(kbps as f64 / 1e6), rate_text(now))
    };
    let mut best = bench.loopback()?;
    for _ in 1..MAX_TRIES {
        if best.as_ref().is_ok_and(|now| holds(*now, before.loopback_kbps)) {
            break;
        }
        best = match (best, bench.loopback()?) {
            (Ok(one), Ok(other)) => Ok(one.max(other)),
            (one, other) => other.or(one),
        };
    }
    let in_loopback = match best {
        Err(why) => return Ok(Comparison::Failed(format!("can no longer be measured ({why})"))),
        Ok(now) if !holds(now, before.loopback_kbps) => {
            let fall = fall(now, before.loopback_kbps);
            return Ok(Comparison::Failed(format!("{fall} in loopback")));
        }
        Ok(now) => now,
    };

    let Some(peer) = &before.peer else { return Ok(Comparison::AsFast(in_loopback)) };
    let mut best = 0.0_f64;
    for _ in 0..MAX_TRIES {
        match bench.with_peer() {
            Some(Ok(now)) if !holds(now, peer.kbps) => best = best.max(now),
            Some(Err(why)) => {
                let failure = format!("can no longer be measured with {} ({why})", peer.node);
                return Ok(Comparison::Doubtful(failure));
            }
            _ => return Ok(Comparison::AsFast(in_loopback)),
        }
    }
    let fall = format!("{} with {}", fall(best, peer.kbps), peer.node);
    Ok(match bench.with_third().map(|figures| figures.map(|now| holds(now, peer.kbps))) {
        Some([true, false]) => Comparison::Failed(fall),
        _ => Comparison::Doubtful(fall),
    })
}

#[cfg(test)]
mod tests {
    use ofedup_model::bandwidth::PeerBaseline;

    use super::*;

    /// A node, its peer and a third, each with its speed in loopback and on the wire.
    struct Nodes {
        loopback: f64,
        wires: [Option<f64>; 3],
        /// The speed of the switches between the node and its peer.
        path: f64,
        /// So many tests from now on come out at a third, whatever the nodes can do.
        hiccups: usize,
    }

    impl Nodes {
        fn disturbed(&mut self, figure: f64) -> f64 {
            let is_hit = self.hiccups > 0;
            self.hiccups = self.hiccups.saturating_sub(1);
            if is_hit { figure / 3.0 } else { figure }
        }
    }

    impl Bench for Nodes {
        type Error = ();

        fn loopback(&mut self) -> Result<Result<f64, String>, ()> {
            Ok(Ok(self.disturbed(self.loopback)))
        }

        fn with_peer(&mut self) -> Option<Result<f64, String>> {
            Some(Ok(self.disturbed(self.wires[0]?.min(self.wires[1]?).min(self.path))))
        }

        fn with_third(&mut self) -> Option<[f64; 2]> {
            let [node, peer, third] = self.wires;
            Some([peer?.min(third?), node?.min(third?)])
        }
    }

    #[test]
    fn a_node_fails_for_its_own_loss_and_never_for_a_peers_a_paths_or_a_hiccup() {
        let peer =
            Some(PeerBaseline { node: "n2".to_owned().try_into().unwrap(), kbps: kbps(100.0) });
        let before = PortBaseline { loopback_kbps: kbps(100.0), gpu_kbps: None, peer };
        let (speeds, others) = ([50.0, 97.0], [None, Some(50.0), Some(97.0)]);
        for (loopback, wire) in speeds.into_iter().flat_map(|one| speeds.map(|other| (one, other)))
        {
            for (peer, third) in others.into_iter().flat_map(|one| others.map(|other| (one, other)))
            {
                for (hiccups, path) in (0..MAX_TRIES).flat_map(|it| [(it, 97.0), (it, 50.0)]) {
                    let mut nodes =
                        Nodes { loopback, wires: [Some(wire), peer, third], path, hiccups };
                    let found = compare(&before, false, &mut nodes).unwrap();
                    let has_witness = [peer, third] == [Some(97.0); 2];
                    let is_proven = loopback == 50.0 || (wire == 50.0 && has_witness);
                    assert_eq!(
                        matches!(found, Comparison::Failed(_)),
                        is_proven,
                        "{loopback} {wire} {peer:?} {third:?} {hiccups}: {found:?}"
                    );
                }
            }
        }
    }
}
