//! `plan`, and the plan that `rollout` and `apply` show.

use anyhow::Result;
use clap::Args;
use ofedup_base::text::count;
use ofedup_config::Cluster;
use ofedup_inventory::node_set;
use ofedup_model::{
    BadInput, Change, Finding, NodeName, NodeSet, RuleId, change::needs_reboot, nodeset::fold,
};
use ofedup_project::Setups;
use ofedup_rollout::{ClusterPlan, Controller, Leaves, Options, PlanRequest, Planned, PlannedNode};
use serde::{Serialize, Serializer};

use super::controller::{Consent, controller};
use crate::{
    changes,
    global::Global,
    per_node::unreachable,
    report::{self, Output, Status, indented, progress},
    targets::{self, Nodes},
    unverified::{self, UnverifiedInputs},
    watch::Unwatched,
};

#[derive(Args)]
#[group(skip)]
pub struct Plan {
    /// The nodes to go first among their kinds [default: idle ones with an active port]
    #[arg(long, value_name = "NODESET", value_parser = node_set)]
    pub canary: Option<NodeSet>,
    /// Reboot each node in its turn and check it, even if nothing else changes
    #[arg(long)]
    pub reboot: bool,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub nodes: Nodes,
}

#[derive(Serialize)]
struct PlanReport<'a> {
    nodes: Vec<NodePlanReport<'a>>,
    unverified: UnverifiedInputs,
}

/// One node's plan in JSON. `apply` prints it too, also where it has planned nothing.
#[derive(Default, Serialize)]
pub(super) struct NodePlanReport<'a> {
    pub name: &'a str,
    #[serde(flatten)]
    pub target: Option<TargetReport<'a>>,
    pub changed: bool,
    pub reboot_required: bool,
    #[serde(serialize_with = "serialize_changes")]
    pub changes: &'a [Change],
    pub findings: &'a [Finding],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
pub(super) struct TargetReport<'a> {
    target_stack: Option<&'a str>,
    target_lock_id: Option<&'a str>,
    canary: bool,
    skipped: Option<&'a str>,
}

pub(super) fn serialize_changes<S: Serializer>(list: &[Change], to: S) -> Result<S::Ok, S::Error> {
    changes::as_json(list).serialize(to)
}

pub fn run(
    arguments: &Plan,
    fails_on_drift: bool,
    global: &Global,
    output: Output,
) -> Result<Status> {
    let project = global.project()?;
    show(&controller(&project, global, &Unwatched)?, arguments, fails_on_drift, output)
}

pub(super) fn show(
    controller: &Controller<'_>,
    arguments: &Plan,
    fails_on_drift: bool,
    output: Output,
) -> Result<Status> {
    let cluster_plan = plan_nodes(controller, arguments, None)?;
    let status = print(controller, &cluster_plan, output)?;
    let drifts = fails_on_drift && cluster_plan.nodes.iter().any(has_drifted);
    Ok(if drifts { Status::Fault } else { status })
}

pub(super) fn print(
    controller: &Controller<'_>,
    cluster_plan: &ClusterPlan,
    output: Output,
) -> Result<Status> {
    tell_of_outages(cluster_plan, false);
    let node_plans = &cluster_plan.nodes;
    let unverified = tell_of_unverified(controller, node_plans)?;
    let nodes = Vec::from_iter(node_plans.iter().map(report_of));
    output.print(PlanReport { nodes, unverified }, || text(node_plans));
    Ok(status(node_plans))
}

/// Whether the node differs from the cluster file, even in an area that another tool owns.
fn has_drifted(node_plan: &PlannedNode) -> bool {
    let mut findings = node_plan.planned.iter().flat_map(|planned| &planned.plan.findings);
    node_plan.changes_node()
        || node_plan.damage().is_some()
        || findings.any(|finding| finding.rule == RuleId::SetupDiffers)
}

pub(super) fn plan_nodes(
    controller: &Controller<'_>,
    arguments: &Plan,
    run: Option<&Options>,
) -> Result<ClusterPlan> {
    let cluster = &controller.project.cluster;
    let nodes = targets::in_cluster(&arguments.nodes, cluster)?;
    let canaries = arguments.canary.clone().unwrap_or_default();
    if let Some(stranger) = canaries.without(&nodes).first() {
        return Err(BadInput(format!("the canary {stranger} is not among the chosen nodes")).into());
    }
    check_neighbours(cluster)?;
    let setups = if run.is_some() { Setups::for_new_run } else { Setups::of }(controller.project)?;
    setups.caveats().iter().for_each(|caveat| progress(caveat));
    let is_wanted = |node: &&NodeName| {
        arguments.reboot
            || cluster.stack_of(node).is_some()
            || setups.of_node(node).asks_for_anything()
    };
    let (mut nodes, mut idle): (Vec<_>, Vec<_>) = nodes.iter().partition(is_wanted);
    if nodes.is_empty() {
        std::mem::swap(&mut nodes, &mut idle);
    } else if !idle.is_empty() {
        let names = fold(idle.iter().map(|node| node.as_str()));
        progress(&format!("leaving out {names}, which no group gives a stack or any setup"));
    }
    if let Some(leaves) = Leaves::of(controller.project)? {
        leaves.caveat(nodes.iter().copied()).inspect(|caveat| progress(caveat));
    }
    progress(&format!("planning for {}", count(nodes.len(), "node")));
    let request = PlanRequest {
        allowed: &arguments.consent.allow,
        canaries: &canaries,
        includes_self: arguments.consent.include_self,
        waits: run.is_some(),
        only_stages: run.is_some_and(|options| options.stage),
        reboots: arguments.reboot,
        keeps_drivers: false,
    };
    let nodes = Vec::from_iter(nodes.into_iter().cloned());
    let cluster_plan = controller.plan_nodes(&nodes, &|node| setups.of_node(node), &request)?;
    for node_plan in cluster_plan
        .nodes
        .iter()
        .filter(|node_plan| canaries.contains(&node_plan.node) && !node_plan.changes_node())
    {
        progress(&format!("{} is not to be changed, so it is no canary", node_plan.node));
    }
    Ok(cluster_plan)
}

/// Checks the partners and peers. They need not be in the file, but a misspelt set guards nothing.
fn check_neighbours(cluster: &Cluster) -> Result<(), BadInput> {
    let all = cluster.nodes();
    let names = |nodes: &[NodeName]| fold(nodes.iter().map(NodeName::as_str));
    if let Some(set) =
        cluster.rollout.partners.iter().find(|set| set.without(&all).len() == set.len())
    {
        let message = format!("no group has any of the partners {}", names(set));
        return Err(cluster.document.error_near("partners", message));
    }
    let relied_on = cluster.rollout.partners.iter().chain(cluster.gates().map(|gate| &gate.peers));
    let strangers = NodeSet::from_iter(relied_on.flat_map(|set| set.without(&all).to_vec()));
    if !strangers.is_empty() {
        progress(&format!("no group has {}, which a run relies on to answer", names(&strangers)));
    }
    Ok(())
}

pub(super) fn tell_of_unverified(
    controller: &Controller<'_>,
    node_plans: &[PlannedNode],
) -> Result<UnverifiedInputs> {
    let stacks = node_plans.iter().filter_map(PlannedNode::release).map(|release| &*release.stack);
    unverified::warn(controller.project, stacks)
}

/// Names the nodes that are out of service. They count against the limits, and can hold a run up.
pub(super) fn tell_of_outages(cluster_plan: &ClusterPlan, takes_drained: bool) {
    let outages = cluster_plan.nodes.iter().filter_map(|node_plan| {
        let state =
            cluster_plan.scheduler_view.view.get(&node_plan.node).filter(|state| state.is_out())?;
        let is_left_out = node_plan.needs_run() && !takes_drained && state.reason().is_some();
        Some((node_plan.node.as_str(), (state.reason().unwrap_or("it is silent"), is_left_out)))
    });
    for (nodes, (reason, is_left_out)) in report::folded(outages) {
        let fate = if is_left_out { ", and is skipped without --include-drained" } else { "" };
        progress(&format!(
            "{nodes} is out of service ({}): it counts against max_out{fate}",
            indented(reason, 4)
        ));
    }
}

pub(super) fn status(node_plans: &[PlannedNode]) -> Status {
    let of_node = |node_plan: &PlannedNode| match &node_plan.planned {
        Err(_) => Status::Unsure,
        Ok(_) if node_plan.has_error() => Status::Fault,
        Ok(_) => Status::Fine,
    };
    node_plans.iter().map(of_node).collect()
}

pub(super) fn report_of(node_plan: &PlannedNode) -> NodePlanReport<'_> {
    let (release, planned) = (node_plan.release(), node_plan.planned.as_ref());
    let changes = planned.map_or(&[][..], |planned| &planned.plan.changes);
    NodePlanReport {
        name: node_plan.node.as_str(),
        target: Some(TargetReport {
            target_stack: release.map(|release| &*release.stack),
            target_lock_id: release.map(|release| &*release.lock_id),
            canary: planned.is_ok_and(Planned::is_canary),
            skipped: node_plan.skipped(),
        }),
        changed: node_plan.changes_node(),
        reboot_required: needs_reboot(changes),
        changes,
        findings: planned.map_or(&[], |planned| &planned.plan.findings),
        error: planned.err().map(ToString::to_string),
    }
}

pub(super) fn text(node_plans: &[PlannedNode]) -> String {
    let summary = |node_plan: &PlannedNode| {
        let stack = node_plan.release().map(|it| format!("{} {}", it.stack, it.lock_id));
        match (&node_plan.planned, stack, node_plan.changes_node()) {
            (Err(error), ..) => unreachable(error) + "\n",
            (Ok(Planned { skipped: Some(why), .. }), ..) => {
                format!("skipped: {}\n", indented(why, 4))
            }
            (_, _, false) if node_plan.has_error() => "nothing is planned\n".to_owned(),
            (_, Some(stack), false) if node_plan.damage().is_some() => {
                format!("has {stack}, but it is damaged\n")
            }
            (_, Some(stack), false) => format!("up to date with {stack}\n"),
            (_, None, false) => "nothing to change; its drivers are left alone\n".to_owned(),
            (_, Some(stack), true) => format!("to get {stack}"),
            (_, None, true) => "to keep its drivers and get these changes".to_owned(),
        }
    };
    let summaries =
        report::without_node_names(node_plans.iter().map(|it| (it.node.as_str(), summary(it))));
    let mut parts = vec![changes::text(node_plans.iter().zip(summaries).map(
        |(node_plan, (name, summary))| {
            let changes =
                node_plan.planned.as_ref().map_or(&[][..], |planned| &planned.plan.changes);
            (name, summary, changes)
        },
    ))];
    let planned = || {
        node_plans.iter().filter_map(|node_plan| {
            Some((node_plan.node.as_str(), node_plan.planned.as_ref().ok()?))
        })
    };
    let canaries: Vec<_> =
        planned().filter(|(_, planned)| planned.is_canary()).map(|(node, _)| node).collect();
    if !canaries.is_empty() {
        parts.push(format!("canary: {}\n", fold(canaries)));
    }
    parts.push(report::findings(planned().flat_map(|(node, planned)| {
        planned.plan.findings.iter().map(move |finding| (node, finding))
    })));
    parts.concat()
}
