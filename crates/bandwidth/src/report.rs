//! The result of a measurement, as `--json` prints it and `--save` stores it.

use std::collections::HashMap;

use jiff::Timestamp;
use ofedup_model::Schema;
use serde::{Deserialize, Serialize};

use crate::passing_share;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: Schema<1>,
    pub taken: Timestamp,
    pub ports: Vec<PortResult>,
    pub pairs: Vec<PairResult>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Slow,
    #[default]
    Unknown,
}

/// One port, or a whole node whose ports are not known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PortResult {
    pub node: String,
    pub device: Option<String>,
    pub port: Option<u32>,
    pub rail: Option<String>,
    /// The name by which a later result finds the port again.
    pub id: Option<String>,
    /// The best that it reached with any partner, in its slower direction.
    pub gbps: Option<f64>,
    /// What like ports reached, or else the port's limit.
    pub expected_gbps: Option<f64>,
    /// What it reached in the result that this one was compared with.
    pub earlier_gbps: Option<f64>,
    pub latency_us: Option<f64>,
    pub gpu_memory: bool,
    pub software: bool,
    pub verdict: Verdict,
    /// Why it is slow or unknown.
    pub reason: Option<String>,
}

/// One test between two ports.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PairResult {
    pub rail: String,
    pub round: usize,
    pub ends: [PortName; 2],
    /// That of the slower direction.
    pub gbps: Option<f64>,
    pub latency_us: Option<f64>,
    pub verdict: Verdict,
    /// Whether it did not pass although both of its ports are good.
    pub bad_path: bool,
    /// Why it gave no figure.
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortName {
    pub node: String,
    pub device: String,
    pub port: u32,
}

impl std::fmt::Display for PortName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.node, self.device, self.port)
    }
}

/// A rate with its unit. A software device may not reach 1 Gb/s.
pub fn rate_text(gbps: f64) -> String {
    if gbps < 1.0 { format!("{:.1} Mb/s", gbps * 1000.0) } else { format!("{gbps:.1} Gb/s") }
}

impl PortResult {
    /// Stands for all the ports of a node that could not be measured.
    pub fn of_node(node: &str, reason: String) -> Self {
        Self { node: node.to_owned(), reason: Some(reason), ..Self::default() }
    }

    /// Such as `mlx5_0/1`.
    pub fn name(&self) -> Option<String> {
        Some(format!("{}/{}", self.device.as_ref()?, self.port?))
    }
}

impl Report {
    /// Also calls a port slow that has fallen clearly below its earlier figure, which catches a loss
    /// that all ports share. One that has gone since is unknown.
    pub fn compare_with(&mut self, earlier: &Self) {
        fn key(port: &PortResult) -> (String, Option<String>) {
            (port.node.clone(), port.id.clone())
        }
        let measured = earlier.ports.iter().filter(|port| port.gbps.is_some());
        let mut before: HashMap<_, _> = measured.map(|port| (key(port), port)).collect();
        for port in &mut self.ports {
            let Some(then) = before.remove(&key(port)) else { continue };
            if then.gpu_memory != port.gpu_memory {
                continue;
            }
            port.earlier_gbps = then.gbps;
            if port.gbps.is_some() && port.expected_gbps.is_none() {
                (port.verdict, port.reason) = (Verdict::Ok, None);
            }
            if let (Verdict::Ok, Some(now), Some(then)) = (port.verdict, port.gbps, then.gbps)
                && now < then * passing_share(port.software)
            {
                port.verdict = Verdict::Slow;
                port.reason = Some(format!("it reached {} in the earlier result", rate_text(then)));
            }
        }
        let listed = self.ports.iter().filter(|port| port.id.is_some());
        let answered: std::collections::HashSet<_> = listed.map(|port| port.node.clone()).collect();
        let gone = earlier.ports.iter().filter(|port| before.contains_key(&key(port)));
        self.ports.extend(gone.filter(|port| answered.contains(&port.node)).map(|then| {
            PortResult {
                gbps: None,
                latency_us: None,
                earlier_gbps: then.gbps,
                verdict: Verdict::Unknown,
                reason: Some("it was measured earlier, and is not active now".to_owned()),
                ..then.clone()
            }
        }));
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.ports.iter().filter(|port| port.verdict == verdict).count()
    }

    /// Whether anything was slow or broken, even if no port can be named for it.
    pub fn has_fault(&self) -> bool {
        self.count(Verdict::Slow) > 0
            || self.pairs.iter().any(|pair| pair.verdict == Verdict::Slow || pair.bad_path)
    }

    pub fn summary(&self) -> String {
        let [ok, slow, unknown] =
            [Verdict::Ok, Verdict::Slow, Verdict::Unknown].map(|verdict| self.count(verdict));
        let paths = match self.pairs.iter().filter(|pair| pair.bad_path).count() {
            0 => String::new(),
            bad => format!(", and {}", ofedup_base::text::count(bad, "bad path")),
        };
        format!("{ok} ok, {slow} slow, {unknown} unknown{paths}")
    }
}
