//! Looks at nodes and plans for them. Nothing here changes a node.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use ofedup_base::secrets::outline;
use ofedup_config::{Hooks, SchedulerKind};
use ofedup_model::{NodeName, RuleId, Setup, Snapshot, release::Release};
use ofedup_plan::{
    NodePlan,
    canary::{self, Candidate, Ranking},
    circumstances::Circumstances,
    subnets::SubnetManagers,
};
use ofedup_project::outcomes;
use ofedup_remote::Error;

use crate::{
    BuiltStack, Controller, NodeSummary, Planned, SchedulerView, acting::here, backend::record_of,
    goal::Goal, images::Images, map_in_lanes,
};

/// What the command line asks of a rollout's plan.
pub struct PlanRequest<'a> {
    pub allowed: &'a [RuleId],
    pub canaries: &'a [NodeName],
    pub includes_self: bool,
    /// Whether to wait for a scheduler that does not answer.
    pub waits: bool,
    /// Whether the run only copies packages, which harms no work.
    pub only_stages: bool,
    /// Whether each node is to reboot even if nothing else changes.
    pub reboots: bool,
    /// Whether the stacks are left out, as when `doctor` repairs what it has found.
    pub keeps_drivers: bool,
}

pub struct ClusterPlan {
    pub nodes: Vec<PlannedNode>,
    pub scheduler_view: SchedulerView,
}

pub struct PlannedNode {
    pub node: NodeName,
    /// Absent if its drivers are left alone.
    pub built: Option<Arc<BuiltStack>>,
    pub planned: Result<Planned, Error>,
}

impl ClusterPlan {
    pub(crate) fn summaries(node_plans: &[PlannedNode]) -> Vec<(&NodeName, Option<&NodeSummary>)> {
        node_plans
            .iter()
            .map(|node_plan| {
                (&node_plan.node, node_plan.planned.as_ref().ok().map(|planned| &planned.summary))
            })
            .collect()
    }
}

impl PlannedNode {
    pub fn release(&self) -> Option<&Release> {
        self.built.as_ref().map(|built| &built.target.release)
    }

    fn stack_name(&self) -> &str {
        self.release().map_or("", |release| &release.stack)
    }

    pub fn changes_node(&self) -> bool {
        self.planned.as_ref().is_ok_and(|planned| !planned.plan.changes.is_empty())
    }

    /// Whether it has changes besides the guard.
    pub fn needs_run(&self) -> bool {
        self.planned.as_ref().is_ok_and(|planned| planned.plan.needs_run())
    }

    pub fn skipped(&self) -> Option<&str> {
        self.planned.as_ref().ok()?.skipped.as_deref()
    }

    /// What is wrong with the files of a stack that the node has already, or could not be read of them.
    pub fn damage(&self) -> Option<&ofedup_model::Finding> {
        let mut findings = self.planned.iter().flat_map(|planned| &planned.plan.findings);
        findings.find(|finding| finding.rule == RuleId::StackDamaged)
    }

    pub fn has_error(&self) -> bool {
        self.planned.as_ref().is_ok_and(|planned| planned.plan.has_error())
    }
}

impl Controller<'_> {
    /// Plans a rollout. A node that has no stack gets its setup, and keeps its drivers.
    pub fn plan_nodes(
        &self,
        nodes: &[NodeName],
        declared: &(dyn Fn(&NodeName) -> Setup + Sync),
        request: &PlanRequest<'_>,
    ) -> Result<ClusterPlan> {
        let cluster = &self.project.cluster;
        let mut built_stacks: BTreeMap<&str, Arc<BuiltStack>> = BTreeMap::new();
        let (mut assigned, mut untested) = (Vec::new(), BTreeMap::new());
        for node in nodes {
            let stack = cluster.stack_of(node).filter(|_| !request.keeps_drivers);
            if let Some(stack) = stack.filter(|stack| !built_stacks.contains_key(&*stack.name)) {
                let built = BuiltStack::locked(self.project, stack)?;
                let finding = outcomes::untested(self.project, &built.published)?;
                untested.extend(finding.map(|finding| (stack.name.as_str(), finding)));
                built_stacks.insert(&stack.name, Arc::new(built));
            }
            assigned.push((node, stack.map(|stack| Arc::clone(&built_stacks[&*stack.name]))));
        }
        let (images, mut image_names) = (Images::of(self.project), BTreeMap::new());
        for (node, built) in assigned.iter().filter(|(node, _)| cluster.image_of(node).is_some()) {
            let Some(built) = built else { continue };
            if let Some(wanted) = images.wanted(node, built, &declared(node))? {
                images.require(&wanted, node)?;
                image_names.insert(*node, wanted.name);
            }
        }
        let mut node_plans = map_in_lanes(&assigned, self.fanout, |(node, built)| {
            let mut setup = declared(node);
            let planned = match (built, image_names.get(node)) {
                (Some(built), Some(image)) => {
                    self.plan_diskless(node, built, setup, &images, image)
                }
                _ => {
                    setup.requested.reboot = request.reboots;
                    setup.requested.has_hooks = !cluster.hooks_of(node).is_empty();
                    self.plan(node, Goal { built: built.as_deref(), setup: &setup })
                }
            };
            PlannedNode { node: (*node).clone(), built: built.clone(), planned }
        });
        for node_plan in
            node_plans.iter().filter(|node_plan| request.canaries.contains(&node_plan.node))
        {
            if let Err(error) = &node_plan.planned {
                anyhow::bail!("the canary {} is unreachable: {error}", node_plan.node);
            }
        }
        let summaries = ClusterPlan::summaries(&node_plans);
        let (scheduler_view, subnets) =
            (self.place(&summaries, request.waits)?, NodeSummary::subnet_managers(&summaries));
        let managers =
            summaries.iter().filter_map(|(name, summary)| (*summary)?.as_subnet_manager(name));
        let subnet_managers = &Vec::from_iter(managers);
        for PlannedNode { node, planned, built } in &mut node_plans {
            let Ok(Planned { summary, plan, skipped, .. }) = planned else { continue };
            let has_changes = !plan.changes.is_empty();
            let is_without_new_image = cluster.image_of(node).is_some()
                && if built.is_some() { request.reboots && !has_changes } else { has_changes };
            let why = if summary.is_this_machine && !request.includes_self && has_changes {
                "ofedup is running on it; --include-self takes it too"
            } else if is_without_new_image && skipped.is_none() && !plan.has_error() {
                "it is diskless, so ofedup changes and reboots it only by giving it a new image"
            } else {
                continue;
            };
            (*skipped, *plan) = (Some(why.to_owned()), NodePlan::default());
        }
        self.rank_canaries(&mut node_plans, request.canaries, &scheduler_view);
        for node_plan in &mut node_plans {
            let (stack, node) = (node_plan.stack_name().to_owned(), &node_plan.node);
            let Ok(Planned { summary, plan, ranking, .. }) = &mut node_plan.planned else {
                continue;
            };
            let (hooks, without_canary) =
                (self.hook_outlines(node), ranking.proves_little.then_some(stack.as_str()));
            let among_others =
                self.among_others((node, summary), request.allowed, &scheduler_view, &subnets);
            Circumstances { subnet_managers, hooks: &hooks, ..among_others }.judge_rollout(
                plan,
                untested.get(stack.as_str()),
                without_canary,
                request.only_stages,
            );
        }
        if !request.only_stages {
            self.try_gate_commands(&mut node_plans, &scheduler_view);
            self.note_unchecked_bandwidth(&mut node_plans, &scheduler_view);
        }
        Ok(ClusterPlan { nodes: node_plans, scheduler_view })
    }

    /// Each of the node's hooks as a plan shows it. The whole line may hold a password.
    pub(crate) fn hook_outlines(&self, node: &NodeName) -> Vec<String> {
        let Hooks { after_drain, before_resume } = self.project.cluster.hooks_of(node);
        let lists = [("after the drain", after_drain), ("before the resume", before_resume)];
        let outlines = lists.into_iter().flat_map(|(when, hooks)| {
            hooks.iter().map(move |hook| format!("{when}: {}", outline(&hook.line)))
        });
        outlines.collect()
    }

    /// Adds to a node's circumstances what the cluster file, the scheduler and the other nodes say.
    pub(crate) fn among_others<'a>(
        &self,
        (node, summary): (&NodeName, &'a NodeSummary),
        allowed: &'a [RuleId],
        scheduler_view: &'a SchedulerView,
        subnets: &SubnetManagers,
    ) -> Circumstances<'a> {
        let kinds = scheduler_view.schedulers_of(node);
        let drained = self.project.cluster.scheduler_of(node).units(kinds);
        let is_undrained = |(daemon, kind, runs): &(&str, SchedulerKind, bool)| {
            *runs && !kinds.contains(kind) && !drained.contains(&format!("{daemon}.service"))
        };
        // The site's commands may drive Slurm under any unit's name.
        let has_slurm = summary.runs_slurmd && !kinds.contains(&SchedulerKind::Commands);
        let daemons = [
            ("slurmd", SchedulerKind::Slurm, has_slurm),
            ("kubelet", SchedulerKind::Kubernetes, summary.runs_kubelet),
        ];
        Circumstances {
            is_scheduled: scheduler_view.view.contains_key(node),
            undrained_daemon: daemons.into_iter().find(is_undrained).map(|(daemon, ..)| daemon),
            endless_pods: scheduler_view.endless_pods.get(node).map_or(&[], Vec::as_slice),
            is_server: self.project.cluster.server_of(node).is_some(),
            is_only_subnet_manager: subnets.without_backup.contains(node),
            powers_down_drained: scheduler_view.powers_down_drained
                && kinds.contains(&SchedulerKind::Slurm),
            ..summary.circumstances(allowed)
        }
    }

    fn rank_canaries(
        &self,
        node_plans: &mut [PlannedNode],
        chosen: &[NodeName],
        scheduler_view: &SchedulerView,
    ) {
        let candidates =
            node_plans.iter().filter(|node_plan| node_plan.needs_run()).filter_map(|node_plan| {
                let (Planned { summary, plan, setup, .. }, state) =
                    (node_plan.planned.as_ref().ok()?, scheduler_view.view.get(&node_plan.node));
                Some(Candidate {
                    stack: node_plan.stack_name(),
                    changes: &plan.changes,
                    setup,
                    hardware: &summary.hardware,
                    has_active_port: summary.has_active_port,
                    is_chosen: chosen.contains(&node_plan.node),
                    is_this_machine: summary.is_this_machine,
                    is_server: self.project.cluster.server_of(&node_plan.node).is_some(),
                    is_out_of_service: state.is_some_and(|state| state.is_out()),
                    free_by: state.map(|state| state.free_by()),
                })
            });
        let rankings = canary::rank(&Vec::from_iter(candidates));
        let changing = node_plans.iter_mut().filter(|node_plan| node_plan.needs_run());
        for (planned, ranking) in
            changing.flat_map(|node_plan| &mut node_plan.planned).zip(rankings)
        {
            planned.ranking = ranking;
        }
    }

    fn plan(&self, name: &NodeName, goal: Goal<'_>) -> Result<Planned, Error> {
        let why_skipped = |snapshot: &Snapshot| self.project.cluster.why_skipped(name, snapshot);
        let planned = goal.plan(&mut self.ssh.node(name), why_skipped)?;
        Ok(Planned { summary: self.as_written(planned.summary), ..planned })
    }

    fn plan_diskless(
        &self,
        name: &NodeName,
        BuiltStack { target, .. }: &BuiltStack,
        setup: Setup,
        images: &Images<'_>,
        image: &str,
    ) -> Result<Planned, Error> {
        let (mut node, setup) = (self.ssh.node(name), ofedup_plan::image::on_node(setup));
        let now = node.snapshot(&target.scope(&setup))?;
        let (skipped, mut plan) =
            (self.project.cluster.why_skipped(name, &now), NodePlan::default());
        if skipped.is_none() {
            let record = record_of(self.project, name, &mut node)?;
            plan = here(images.plan(name, (&now, &record), (target, &setup), image))?;
        }
        let summary = self.as_written(NodeSummary::of(&now));
        Ok(Planned { summary, setup, plan, ranking: Ranking::default(), skipped })
    }

    /// Spells the summary's stack as the cluster file does.
    pub(crate) fn as_written(&self, summary: NodeSummary) -> NodeSummary {
        let installed =
            summary.installed.as_ref().map(|stack| (stack.name.as_str(), stack.lock_id.as_str()));
        NodeSummary { installed: self.stack_id(installed), ..summary }
    }
}
