//! What `doctor` asks about one node, and what comes of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    Finding, RuleId, Setup,
    snapshot::{KernelChoice, LinkHistory, PortState, ReadError, Scope},
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckRequest {
    /// Judged in place of the kernels that run and boot next.
    pub kernel: Option<String>,
    /// The rate that ports should run at.
    pub expected_rate_mbps: Option<u32>,
    /// How many ports should be active.
    pub expected_ports: Option<u32>,
    /// An earlier look, from which the growth of counters is judged.
    pub since: Option<EarlierLook>,
    /// The rules that are silenced. Their findings must not take in those of others.
    pub ignored: BTreeSet<String>,
    /// Whether the report is to list the ports.
    pub lists_ports: bool,
    /// Whether to do without the node's cache.
    pub afresh: bool,
    /// What the cluster file declares for the node.
    pub setup: Setup,
    /// What it is to have, if that is asked.
    pub locked: Option<Locked>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierLook {
    pub history: LinkHistory,
    /// By the clock. The uptime is used where both looks have one.
    pub seconds_ago: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locked {
    pub stack: String,
    pub lock_id: String,
    pub kernel: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckReport {
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    pub unread: Vec<ReadError>,
    pub traits: Traits,
    pub is_image: bool,
    /// Why nothing can be said of a live node's adapters, if that is so.
    pub unknown: Option<String>,
    pub ports: Vec<PortReport>,
}

/// A port's state for a monitoring system.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortReport {
    pub device: String,
    pub number: u32,
    pub state: Option<PortState>,
    pub rate_mbps: Option<u32>,
    pub counters: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unchecked {
    pub rule: RuleId,
    pub reason: String,
}

/// What nodes are compared by: for each topic, values by name.
pub type Traits = BTreeMap<Topic, BTreeMap<String, String>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Kernel,
    Stack,
    Firmware,
    Parameter,
    Link,
    Ipoib,
    Roce,
    Mpi,
    System,
    Package,
    Module,
    Port,
    Counter,
}

impl CheckRequest {
    pub fn kernels(&self) -> Vec<KernelChoice> {
        match &self.kernel {
            Some(release) => vec![KernelChoice::Named(release.clone())],
            None => vec![KernelChoice::Running, KernelChoice::NextBoot],
        }
    }

    pub fn scope(&self) -> Scope {
        Scope {
            kernels: self.kernels(),
            linkage: true,
            devices: true,
            settings: true,
            health: true,
            counters: true,
            cached: !self.afresh,
            areas: self.setup.areas(),
            modules: self.setup.named_modules(),
            ..Scope::default()
        }
    }
}
