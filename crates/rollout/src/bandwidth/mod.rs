//! Runs perftest on nodes, for `ofedup bandwidth` and for the gate.

mod drained;
pub(crate) mod gate;
mod survey;

use ofedup_bandwidth::Failure;
use ofedup_model::{
    NodeName,
    bandwidth::{Quantity, TestEnd, TestPort},
};
use ofedup_remote::{Error, Node};

use crate::acting::Acted;
pub(crate) use drained::Drained;
pub use survey::{Survey, SurveyOptions};

/// One end of a test between two nodes.
struct End<'a> {
    name: &'a NodeName,
    node: &'a mut Node,
    port: &'a TestPort,
}

/// Measures from a port to itself, in Gb/s.
fn loopback(node: &mut Node, port: &TestPort) -> Acted<f64> {
    let end =
        TestEnd { quantity: Quantity::Bandwidth, port: port.clone(), is_slow: port.is_software };
    let tcp_port = node.perftest_listen(end.clone())?;
    let figure = node.perftest_send(end, "127.0.0.1", tcp_port);
    node.perftest_stop().and(figure)
}

/// The bandwidth of the slower direction, since a port can be slow in one alone.
fn both_ways(ends: &mut [End<'_>; 2]) -> Result<f64, Failure> {
    Ok(one_way(ends, 0, Quantity::Bandwidth)?.min(one_way(ends, 1, Quantity::Bandwidth)?))
}

/// Sends from `ends[from]` to the other end. The two first meet over TCP: at the port's own address,
/// and at the node's name if that fails.
fn one_way(ends: &mut [End<'_>; 2], from: usize, quantity: Quantity) -> Result<f64, Failure> {
    let (to, is_slow) = (1 - from, ends.iter().any(|end| end.port.is_software));
    let [sender, receiver] =
        [from, to].map(|at| TestEnd { quantity, port: ends[at].port.clone(), is_slow });
    let failure = |end: usize| {
        move |error| match error {
            Error::Unreachable(why) => {
                Failure::Unavailable { end, why: format!("unreachable: {why}") }
            }
            Error::Failed(why) => Failure::Test(why),
        }
    };
    let name = ends[to].name.to_string();
    let mut attempt = |host: &str| {
        let tcp_port = ends[to].node.perftest_listen(receiver.clone()).map_err(failure(to))?;
        let figure = ends[from].node.perftest_send(sender.clone(), host, tcp_port);
        ends[to].node.perftest_stop().map_err(failure(to))?;
        figure.map_err(failure(from))
    };
    match attempt(&receiver.port.address.map_or(name.clone(), |address| address.to_string())) {
        Err(first @ Failure::Test(_)) => attempt(&name).map_err(|second| match second {
            Failure::Test(_) => first,
            unavailable => unavailable,
        }),
        outcome => outcome,
    }
}
