//! Measures every active port of some nodes.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use jiff::Timestamp;
use ofedup_bandwidth::{Failure, Figures, NodePort, PortResult, Report, survey};
use ofedup_base::text::{count, some_of};
use ofedup_model::{
    NodeName,
    bandwidth::{Quantity, TestPort},
    snapshot::Scope,
};
use ofedup_os::parallel;
use ofedup_remote::{Error, Node, Ssh};

use super::{End, both_ways, one_way};

#[derive(Debug, Clone, Copy)]
pub struct SurveyOptions {
    /// The most nodes that are connected to at once.
    pub fanout: usize,
    pub allows_work: bool,
    pub uses_gpu_memory: bool,
}

pub struct Survey<'a> {
    ssh: &'a Ssh,
    options: SurveyOptions,
    /// Connections that are kept between tests. They are, if the fanout has room for all nodes.
    idle: Option<Mutex<HashMap<NodeName, Node>>>,
}

impl<'a> Survey<'a> {
    /// The ports of the report are in the order of `nodes`.
    pub fn run(
        ssh: &'a Ssh,
        nodes: &[NodeName],
        options: SurveyOptions,
        say: &dyn Fn(&str),
    ) -> Report {
        let this =
            Self { ssh, options, idle: (nodes.len() <= options.fanout).then(Mutex::default) };
        let listed = parallel::map(nodes, options.fanout, |name| {
            this.with_nodes([name], |[node]| this.ports_of(node))
        });
        let (mut ports, mut unmeasured) = (Vec::new(), Vec::new());
        for (node, listed) in nodes.iter().zip(listed) {
            match listed {
                Ok(all) => {
                    ports.extend(all.into_iter().map(|port| NodePort { node: node.clone(), port }))
                }
                Err(why) => unmeasured.push(PortResult::of_node(node.as_str(), why)),
            }
        }
        let mut report = survey(&ports, |round, pairs| {
            let rail = pairs[0][0].port.rail;
            say(&format!("Rail {rail}, round {round}: measuring {}.", count(pairs.len(), "pair")));
            parallel::map(pairs, options.fanout / 2, |pair| this.measure(*pair))
        });
        report.ports.extend(unmeasured);
        let places: HashMap<_, _> = nodes.iter().map(NodeName::as_str).zip(0..).collect();
        report.ports.sort_by_key(|port| places.get(port.node.as_str()).copied());
        Report { taken: Timestamp::now(), ..report }
    }

    fn with_nodes<const N: usize, T>(
        &self,
        names: [&NodeName; N],
        work: impl FnOnce(&mut [Node; N]) -> T,
    ) -> T {
        let idle = || Some(self.idle.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner));
        let connection = |name| idle()?.remove(name);
        let mut nodes = names.map(|name| connection(name).unwrap_or_else(|| self.ssh.node(name)));
        let outcome = work(&mut nodes);
        if let Some(mut idle) = idle() {
            idle.extend(names.into_iter().cloned().zip(nodes));
        }
        outcome
    }

    fn ports_of(&self, node: &mut Node) -> Result<Vec<TestPort>, String> {
        let mut equipment = node.equipment().map_err(cause)?;
        if equipment.ports.is_empty() {
            return Err("it has no active port".to_owned());
        } else if !equipment.has_perftest {
            return Err("ib_write_bw is not installed; install the package perftest".to_owned());
        }
        self.require_idle(node)?;
        if !self.options.uses_gpu_memory {
            equipment.ports.iter_mut().for_each(|port| port.gpu = None);
        }
        Ok(equipment.ports)
    }

    /// A test would slow the work down, and the work would spoil the figure.
    fn require_idle(&self, node: &mut Node) -> Result<(), String> {
        if self.options.allows_work {
            return Ok(());
        }
        let snapshot = node.snapshot(&Scope { system: true, ..Scope::default() }).map_err(cause)?;
        let system = snapshot.system.as_ref().ok_or("its processes cannot be read")?;
        let work = snapshot.activity.work.iter().map(|work| work.description.clone());
        let uses = Vec::from_iter(work.chain(system.serves.iter().cloned()));
        if !uses.is_empty() {
            let uses = some_of(uses);
            return Err(format!(
                "it is in use ({uses}); --allow node-busy measures it all the same"
            ));
        }
        let state = node.open_state().map_err(cause)?;
        match state.record.unfinished() {
            Some(open) => Err(format!("the run {} is changing it", open.run)),
            None => Ok(()),
        }
    }

    fn measure(&self, pair: [&NodePort; 2]) -> Result<Figures, Failure> {
        self.with_nodes(pair.map(|end| &end.node), |nodes| {
            // A job may have started since the last test.
            for (end, node) in nodes.iter_mut().enumerate() {
                self.require_idle(node).map_err(|why| Failure::Unavailable { end, why })?;
            }
            let [first, second] = nodes;
            let mut ends = [(pair[0], first), (pair[1], second)].map(|(end, node)| End {
                name: &end.node,
                node,
                port: &end.port,
            });
            let gbps = both_ways(&mut ends)?;
            Ok(Figures { gbps, latency_us: one_way(&mut ends, 0, Quantity::Latency).ok() })
        })
    }
}

fn cause(error: Error) -> String {
    match error {
        Error::Unreachable(why) => format!("unreachable: {why}"),
        Error::Failed(why) => why,
    }
}
