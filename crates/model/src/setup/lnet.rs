//! The interfaces that LNet is to use.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What LNet reads when a mount starts it.
pub const OPTIONS_FILE: &str = "/etc/modprobe.d/zz-ofedup-lnet.conf";
/// What `lnet.service` reads in its place.
pub const SERVICE_FILE: &str = "/etc/lnet.conf";

/// Without networks, it asks only that nothing of ours is left.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lnet {
    /// The interfaces of each LNet network.
    pub networks: BTreeMap<String, Vec<String>>,
}
