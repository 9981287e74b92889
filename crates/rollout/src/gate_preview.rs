//! What a plan says of the gate from the cluster file: commands that fail anyway, and tests that are left out.

use std::collections::BTreeMap;

use ofedup_os::parallel;
use ofedup_remote::Error;

use crate::{Controller, PlannedNode, SchedulerView};

/// A command may be a long test, so a few nodes speak for all of their kind.
const NODES_OF_A_KIND: usize = 8;

impl Controller<'_> {
    pub(crate) fn note_unchecked_bandwidth(
        &self,
        nodes: &mut [PlannedNode],
        scheduler: &SchedulerView,
    ) {
        let cluster = &self.project.cluster;
        for PlannedNode { node, planned, .. } in nodes.iter_mut().filter(|it| it.needs_run()) {
            let Ok(planned) = planned else { continue };
            let why = if !planned.summary.has_active_port {
                continue;
            } else if !cluster.gate_of(node).bandwidth {
                "`gate.bandwidth` is false"
            } else if cluster.server_of(node).is_some() {
                "it is a server"
            } else if !scheduler.view.contains_key(node)
                && !planned.summary.activity.work.is_empty()
            {
                "it is in use, and no scheduler drains it"
            } else {
                continue;
            };
            planned.plan.findings.push(ofedup_plan::gate::bandwidth_unchecked(why));
        }
    }

    /// It leaves out every node that has work, which the command might disturb.
    pub(crate) fn try_gate_commands(&self, nodes: &mut [PlannedNode], scheduler: &SchedulerView) {
        let (cluster, mut tried) = (&self.project.cluster, BTreeMap::new());
        let is_due = |node_plan: &PlannedNode| {
            let Ok(planned) = &node_plan.planned else { return false };
            let commands = &cluster.gate_of(&node_plan.node).commands;
            let has_work = !planned.summary.activity.work.is_empty()
                || scheduler.view.get(&node_plan.node).is_some_and(|state| state.job.is_some());
            let serves = cluster.server_of(&node_plan.node).is_some();
            let is_ready = node_plan.needs_run() && !node_plan.has_error();
            if commands.is_empty() || has_work || serves || !is_ready {
                return false;
            }
            let kind = (planned.ranking.kind, planned.summary.has_gpu, commands);
            let count = tried.entry(kind).or_insert(0);
            *count += 1;
            *count <= NODES_OF_A_KIND
        };
        let due = nodes.iter().map(is_due).enumerate().filter(|(_, is_due)| *is_due);
        let due = Vec::from_iter(due.map(|(index, _)| index));
        let complaints = parallel::map(&due, self.fanout, |&index| {
            let name = &nodes[index].node;
            let (gate, mut node) = (cluster.gate_of(name), self.ssh.node(name));
            let complaint = |line: &String| match node.run_site_command(line, gate.command_timeout)
            {
                Err(Error::Failed(why)) => Some(why),
                _ => None,
            };
            Vec::from_iter(gate.commands.iter().filter_map(complaint))
        });
        for (index, complaints) in due.into_iter().zip(complaints) {
            if let Ok(planned) = &mut nodes[index].planned {
                planned.plan.findings.extend(ofedup_plan::gate::failing_commands(complaints));
            }
        }
    }
}
