//! The tables that govern a run: `[rollout]` and `[gate]`.

use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use ofedup_model::{BadInput, NodeSet};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::{Document, Located};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    pub commands: Vec<String>,
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub command_timeout: Duration,
    /// How long after the end of the boot ports, addresses and mounts may take to return.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub settle: Duration,
    /// Nodes to run RDMA traffic against, in place of idle nodes of the run.
    #[serde(deserialize_with = "node_set")]
    #[schemars(with = "String")]
    pub peers: NodeSet,
    /// Whether each port must be as fast after the change as before it.
    pub bandwidth: bool,
}

/// `[group.NAME.gate]`. Each key takes the place of the one that a larger group or `[gate]` has.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GroupGate {
    commands: Option<Vec<String>>,
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    command_timeout: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    settle: Option<Duration>,
    #[serde(deserialize_with = "optional_node_set")]
    #[schemars(with = "String")]
    peers: Option<NodeSet>,
    bandwidth: Option<bool>,
}

impl GroupGate {
    pub fn over(&self, general: &Gate) -> Gate {
        Gate {
            commands: self.commands.as_ref().unwrap_or(&general.commands).clone(),
            command_timeout: self.command_timeout.unwrap_or(general.command_timeout),
            settle: self.settle.unwrap_or(general.settle),
            peers: self.peers.as_ref().unwrap_or(&general.peers).clone(),
            bandwidth: self.bandwidth.unwrap_or(general.bandwidth),
        }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollout {
    /// The default is 10% of each group, and one at a time of the nodes that no scheduler drains.
    pub max_out: Option<Amount>,
    pub max_out_per_leaf: Option<Located<Amount>>,
    /// A dump that says which leaf switches each node is on.
    pub fabric: Option<Located<PathBuf>>,
    pub max_failures: usize,
    /// How long a canary works before the others follow.
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    pub soak: Option<Duration>,
    /// Whether the run pauses after its canaries.
    pub approve: bool,
    /// Whether a stack's exact lock must have passed `test`.
    pub require_test: bool,
    /// How long a node may stay silent.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub boot_timeout: Duration,
    deadline: Option<Located<Span>>,
    /// How many of the kernels that rollouts have installed stay on a node.
    keep_kernels: Option<Located<usize>>,
    /// Where nodes find a copy of the repository, in the place of getting each file over ssh.
    pub mirror: Option<Mirror>,
    pub power_cycle: Option<String>,
    pub notify: Option<String>,
    /// Each is a set of nodes that stand in for each other.
    #[serde(deserialize_with = "node_sets")]
    #[schemars(with = "Vec<String>")]
    pub partners: Vec<NodeSet>,
}

/// A URL, or a path on the nodes. It has no password, since it goes on a node's command line.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Mirror(String);

impl TryFrom<String> for Mirror {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_url = ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme));
        let is_fit = text.starts_with('/') || (is_url && !text.contains(['@', '?', '#', ' ']));
        let message =
            "expected an absolute path, or an http or https URL without a password or a query";
        is_fit.then(|| Self(text.trim_end_matches('/').to_owned())).ok_or(message)
    }
}

impl Mirror {
    /// Where it has one file of a release.
    pub fn source(&self, stack: &str, lock_id: &str, file: &str) -> String {
        format!("{}/{stack}/{lock_id}/{file}", self.0)
    }
}

/// So many nodes, or such a share of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Amount {
    Nodes(usize),
    Percent(usize),
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
struct Span(
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    Duration,
);

impl Default for Gate {
    fn default() -> Self {
        Self {
            commands: Vec::new(),
            command_timeout: Duration::from_mins(10),
            settle: Duration::from_mins(2),
            peers: NodeSet::default(),
            bandwidth: true,
        }
    }
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            max_out: None,
            max_out_per_leaf: None,
            fabric: None,
            max_failures: 0,
            soak: None,
            require_test: false,
            approve: false,
            boot_timeout: Duration::from_mins(20),
            deadline: None,
            keep_kernels: None,
            mirror: None,
            power_cycle: None,
            notify: None,
            partners: Vec::new(),
        }
    }
}

impl Rollout {
    /// The time from the trial boot until the node rolls itself back. By default, all that a gate
    /// may take.
    pub fn deadline(&self, gate: &Gate) -> Duration {
        let commands = gate.command_timeout * u32::try_from(gate.commands.len()).unwrap_or(0);
        let usual = self.boot_timeout + gate.settle + commands + Duration::from_mins(5);
        self.deadline.as_ref().map_or(usual, |span| span.get_ref().0)
    }

    pub fn kernels_kept(&self) -> usize {
        self.keep_kernels.as_ref().map_or(3, |count| *count.get_ref())
    }

    pub(crate) fn check(&self, gate: &Gate, document: &Document) -> Result<(), BadInput> {
        if let Some(count) = self.keep_kernels.as_ref().filter(|count| *count.get_ref() < 2) {
            let message = "keep at least 2 kernels: the new one, and the one that a rollback boots";
            return Err(document.error_at(count, message));
        }
        match (&self.max_out_per_leaf, &self.fabric) {
            (Some(limit), None) => {
                let message = "this needs `fabric`, a file that `ofedup fabric --save` wrote";
                return Err(document.error_at(limit, message));
            }
            (None, Some(dump)) => {
                return Err(document.error_at(dump, "this has no use without `max_out_per_leaf`"));
            }
            _ => {}
        }
        match self.deadline.as_ref().filter(|span| span.get_ref().0 <= gate.settle) {
            Some(span) => {
                Err(document.error_at(span, "the deadline must be later than `gate.settle`"))
            }
            None => Ok(()),
        }
    }
}

impl Amount {
    /// How many of so many nodes this comes to, which is at least one.
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(share) => (nodes * share / 100).max(1),
        }
    }
}

impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let amount = match text.trim().strip_suffix('%') {
            Some(share) => share
                .trim()
                .parse()
                .ok()
                .filter(|share| (1..=100).contains(share))
                .map(Self::Percent),
            None => text.trim().parse().ok().filter(|count| *count > 0).map(Self::Nodes),
        };
        amount.ok_or("expected a number above 0, or a share such as \"10%\"")
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(count) => write!(f, "{count}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["integer", "string"], "examples": [4, "10%"] })
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        value.as_str().map_or(value.to_string(), str::to_owned).parse().map_err(D::Error::custom)
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let parsed = String::deserialize(deserializer)
        .ok()
        .and_then(|text| text.parse::<jiff::SignedDuration>().ok());
    let in_range = parsed.filter(|duration| (1..=7 * 86_400).contains(&duration.as_secs()));
    in_range.map(|duration| duration.unsigned_abs()).ok_or_else(|| {
        D::Error::custom("expected a time from \"1s\" to \"168h\", such as \"90s\" or \"20m\"")
    })
}

pub(crate) fn optional_duration<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Duration>, D::Error> {
    duration(from).map(Some)
}

fn parse_nodes<E: Error>(text: &str) -> Result<NodeSet, E> {
    text.parse().map_err(|error| E::custom(format!("bad node set: {error}")))
}

fn node_set<'de, D: Deserializer<'de>>(deserializer: D) -> Result<NodeSet, D::Error> {
    parse_nodes(&String::deserialize(deserializer)?)
}

fn optional_node_set<'de, D: Deserializer<'de>>(from: D) -> Result<Option<NodeSet>, D::Error> {
    node_set(from).map(Some)
}

fn node_sets<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<NodeSet>, D::Error> {
    let set = |text: &String| match parse_nodes(text)? {
        nodes if (2..=64).contains(&nodes.len()) => Ok(nodes),
        _ => Err(D::Error::custom(format!("`{text}` must name from 2 to 64 partners"))),
    };
    Vec::<String>::deserialize(deserializer)?.iter().map(set).collect()
}
