//! IPoIB: addresses on the command line, plans on scratch roots, and the real programs as judges.

mod addresses;
mod exports;
mod firewalls;
mod managers;
mod node;
mod plans;
mod qos;
mod rails;
mod sandbox;

use ofedup_testing::{Directory, assert_mentions, samples};

const ROCKS: &str = r#"[network.infiniband]
subnet = "192.168.3.0/24"
interface = "ib0"
assign = [
  { nodes = "compute-0-[1-16]", from = "192.168.3.254", step = -1 },
  { nodes = "compute-1-[1-16]", from = "192.168.3.238", step = -1 },
]
"#;
