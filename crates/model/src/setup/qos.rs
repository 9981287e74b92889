//! How a node's RoCE ports mark, queue and pause their traffic.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SCRIPT_FILE: &str = "/etc/ofedup/qos.sh";
pub const UNIT_DIRECTORY: &str = "/etc/systemd/system";
pub const UNIT_PREFIX: &str = "ofedup-qos-";

/// The names under which a port's settings are read and shown.
pub const TRUST: &str = "trust";
pub const DSCP_MAP: &str = "DSCP priorities";
pub const PFC: &str = "PFC priorities";
pub const ECN: &str = "ECN priorities";
pub const TOS: &str = "ToS";
pub const TRAFFIC_CLASS: &str = "traffic class";

/// Without ports, it asks only that nothing of ours is left.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Qos {
    /// By the port's own interface.
    pub ports: BTreeMap<String, QosValues>,
}

/// What is absent is left as the node has it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QosValues {
    pub trust: Option<Trust>,
    /// The priority that RoCE's DSCP leads to, where DSCP is trusted.
    pub priority: Option<u8>,
    pub pfc: Option<BTreeSet<u8>>,
    pub ecn: Option<BTreeSet<u8>>,
    /// The whole byte of the IP header: the DSCP, and two bits for ECN.
    pub traffic_class: Option<u8>,
}

/// The field of a packet that chooses its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    #[serde(alias = "DSCP")]
    Dscp,
    #[serde(alias = "PCP")]
    Pcp,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QosFacts {
    /// The settings that could be read, by interface and then by name. Absent but on a running node.
    pub ports: Option<BTreeMap<String, BTreeMap<String, String>>>,
}

impl QosFacts {
    pub fn is_empty(&self) -> bool {
        self.ports.is_none()
    }
}

pub fn unit_name(interface: &str) -> String {
    format!("{UNIT_PREFIX}{interface}.service")
}

/// The drop-in by which the interface starts its unit whenever it appears.
pub fn trigger_file(interface: &str) -> String {
    let escaped = interface.replace('-', r"\x2d");
    format!("{UNIT_DIRECTORY}/sys-subsystem-net-devices-{escaped}.device.d/ofedup-qos.conf")
}

/// The interface whose unit has this file name.
pub fn interface_of_unit(name: &str) -> Option<&str> {
    name.strip_prefix(UNIT_PREFIX)?.strip_suffix(".service")
}

/// Priorities as a port's settings show them.
pub fn priority_list(priorities: impl IntoIterator<Item = impl ToString>) -> String {
    let numbers = priorities.into_iter().map(|number| number.to_string());
    numbers.reduce(|list, number| format!("{list},{number}")).unwrap_or("none".to_owned())
}
