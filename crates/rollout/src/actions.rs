//! Carries one order out on one node.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use ofedup_config::{Gate, SiteCommand};
use ofedup_lifecycle::{Answer, GateKind, Order};
use ofedup_model::{
    NodeName, Snapshot,
    gate::{Check, RPING},
    setup::firmware::image_file,
};
use ofedup_plan::gate::{Expected, GateCriteria};
use ofedup_protocol::{
    claim::{Lease, StepOrder},
    transaction::{Baseline, Failure, FailureKind, Hook, Step, Transaction},
    wire::{Request, StepInputs},
};
use ofedup_remote::{Error, Node};

use crate::{
    Controller, StackId, acting,
    acting::{Acted, failed, here},
    backend::{self, Backend},
    bandwidth::{Drained, gate::Peers},
    gating,
    gating::Look,
    goal::Goal,
    journal::{Approved, Assignment, Header},
    planner::BuiltStack,
    run_files::RunFiles,
    scheduler::{Health, site_command},
    servers, traffic,
    traffic::{OverSsh, Rigour, TrafficVerdict},
};
use ofedup_project::setups::firmware::frozen_images;

pub(crate) struct Actions<'a> {
    controller: &'a Controller<'a>,
    header: &'a Header,
    built_stacks: BTreeMap<&'a StackId, BuiltStack>,
    plans: Vec<Approved>,
    files: RunFiles,
    allows_work: bool,
    /// Connections that no order is using.
    idle: Mutex<BTreeMap<NodeName, Node>>,
    in_use: AtomicUsize,
    drained: Drained,
}

/// What carrying out one order needs to know.
struct Visit<'a> {
    actions: &'a Actions<'a>,
    assigned: &'a Assignment,
    holder: &'a Lease,
    node: &'a mut Node,
    backend: &'a dyn Backend,
}

impl<'a> Actions<'a> {
    pub fn new(
        controller: &'a Controller<'a>,
        header: &'a Header,
        allows_work: bool,
    ) -> Result<Self> {
        let mut built_stacks = BTreeMap::new();
        let planned = header.nodes.iter().filter(|it| it.plan.is_some() && !it.keeps_drivers);
        for target in planned.filter_map(|assigned| assigned.target.as_ref()) {
            if !built_stacks.contains_key(target) {
                built_stacks.insert(target, BuiltStack::frozen(controller.project, target)?);
            }
        }
        let files = controller.files_of(header);
        Ok(Self {
            controller,
            header,
            built_stacks,
            plans: files.plans()?,
            files,
            allows_work,
            idle: Mutex::default(),
            in_use: AtomicUsize::new(0),
            drained: Drained::default(),
        })
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, BTreeMap<NodeName, Node>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hang_up(&self, node: &NodeName) {
        self.idle().remove(node);
    }

    pub fn carry_out(&self, place: usize, holder: &Lease, order: &Order) -> Answer {
        let assigned = &self.header.nodes[place];
        let name = &assigned.member.name;
        let mut node = {
            let (mut idle, in_use) = (self.idle(), self.in_use.fetch_add(1, Ordering::Relaxed) + 1);
            let kept = idle.remove(name);
            while idle.len() + in_use > self.controller.fanout && idle.pop_first().is_some() {}
            kept.unwrap_or_else(|| self.controller.ssh.node(name))
        };
        let backend = &*backend::of(self.controller.project, name, assigned.member.is_diskless);
        let answer = Visit { actions: self, assigned, holder, node: &mut node, backend }.act(order);
        self.drained.withdraw(name);
        self.idle().insert(name.clone(), node);
        self.in_use.fetch_sub(1, Ordering::Relaxed);
        answer.unwrap_or_else(|error| match error {
            Error::Failed(why) => Answer::Failed(why),
            Error::Unreachable(why) => Answer::Silent(why),
        })
    }
}

impl<'a> Visit<'a> {
    fn act(&mut self, order: &Order) -> Acted<Answer> {
        let (cluster, member) = (&self.actions.controller.project.cluster, &self.assigned.member);
        match order {
            Order::Look => return Ok(Answer::State(Box::new(self.backend.state(self.node)?))),
            Order::Start { step, boot_id } => {
                if !(member.is_scheduled || self.actions.allows_work) {
                    let (state, due) =
                        (self.backend.state(self.node)?, (&member.transaction, *step));
                    crate::idleness::require_for(self.node, &state, due, member.is_server)?;
                }
                let (transaction, holder) = (member.transaction.clone(), self.holder.clone());
                let order =
                    StepOrder { transaction, holder, boot_id: boot_id.clone(), step: *step };
                self.backend.start(self.node, order, self.inputs_of(*step))?;
            }
            Order::Deliver => self.deliver()?,
            Order::Replan { boot_id } => self.replan(boot_id)?,
            Order::Check => self.check()?,
            Order::Gate { kind, boot_id } => return self.gate(*kind, boot_id),
            Order::CheckHealth => {
                return Health::of(cluster, self.actions.header, self.assigned)
                    .check(&member.name, self.node);
            }
            Order::HoldPartners | Order::FreePartners => {
                return Ok(self.ask_partners(*order == Order::HoldPartners));
            }
            Order::Serve(hook) => {
                let controller = self.actions.controller;
                return servers::carry_out(controller, self.node, member, self.holder, *hook);
            }
            Order::SwitchBack => self.backend.switch_back(&member.transaction, self.holder)?,
            Order::PowerCycle => {
                let line = cluster.rollout.power_cycle.as_deref().unwrap_or_default();
                here(
                    site_command(self.actions.controller.project, line, &member.name, "").succeed(),
                )?;
            }
        }
        Ok(Answer::Done)
    }

    fn inputs_of(&self, step: Step) -> StepInputs {
        let (cluster, name) =
            (&self.actions.controller.project.cluster, &self.assigned.member.name);
        let commands = match step {
            Step::AfterDrain => &cluster.hooks_of(name).after_drain[..],
            Step::BeforeResume => &cluster.hooks_of(name).before_resume,
            _ => &[],
        };
        let hook = |command: &SiteCommand| Hook {
            line: command.line.clone(),
            timeout_seconds: command.timeout.as_secs(),
        };
        StepInputs {
            daemons: cluster.scheduler_of(name).units(&self.assigned.schedulers),
            hooks: commands.iter().map(hook).collect(),
        }
    }

    fn gate_table(&self) -> &'a Gate {
        self.actions.controller.project.cluster.gate_of(&self.assigned.member.name)
    }

    fn rollout(&self) -> Acted<(Goal<'a>, &'a Approved)> {
        let Assignment { target, keeps_drivers, plan, .. } = self.assigned;
        let target = target.as_ref().filter(|_| !keeps_drivers);
        let built = target.and_then(|target| self.actions.built_stacks.get(target));
        match plan.and_then(|place| self.actions.plans.get(place)) {
            Some(approved) if built.is_some() || *keeps_drivers => {
                Ok((Goal { built, setup: &approved.setup }, approved))
            }
            _ => failed("the journal has no plan for the node"),
        }
    }

    /// Plans the node again. Its turn may come days after the plan, and anything new stops it.
    fn plan_again(&mut self) -> Acted<(Snapshot, Transaction)> {
        let (goal, approved) = self.rollout()?;
        let (Actions { controller, header, .. }, member) = (self.actions, &self.assigned.member);
        let snapshot = self.node.snapshot(&goal.scope())?;
        let target = &*goal.target(&snapshot);
        let excused = ofedup_plan::excused(member.is_scheduled, member.is_server);
        let changes = self.backend.plan_again(target, approved, &snapshot, &excused)?;
        let deadline = match member.is_server {
            true => Duration::ZERO,
            false => controller.project.cluster.rollout.deadline(self.gate_table()),
        };
        let run = (self.holder, header.started);
        let transaction = Transaction {
            operator: header.operator.clone(),
            ..acting::transaction(run, (target, approved), &snapshot, changes, deadline)
        };
        Ok((snapshot, transaction))
    }

    fn deliver(&mut self) -> Acted {
        let ((goal, _), (_, transaction)) = (self.rollout()?, self.plan_again()?);
        let frozen = frozen_images(self.actions.controller.project);
        let image = |digest| frozen.join(image_file(digest));
        if let Some(why) = self.backend.begin(self.node, goal.built, &transaction, &image)? {
            let name = &self.assigned.member.name;
            self.actions
                .controller
                .observer
                .say(&format!("{name}: its packages went over ssh, since {why}"));
        }
        Ok(())
    }

    fn replan(&mut self, boot_id: &str) -> Acted {
        let (controller, member) = (self.actions.controller, &self.assigned.member);
        let (snapshot, mut transaction) = self.plan_again()?;
        if transaction.baseline.boot_id != boot_id {
            return failed("the node rebooted by itself");
        }
        if self.assigned.had_active_port && transaction.baseline.ports.is_empty() {
            return failed(
                "its ports have gone down since the plan, so its gate would prove little",
            );
        }
        let say = |line: &str| controller.observer.say(&format!("{}: {line}", member.name));
        let (gate, baseline) = (self.gate_table(), &mut transaction.baseline);
        let (peers, bandwidth) = (self.bandwidth_peers(), gate.bandwidth && !member.is_server);
        gating::complete_baseline(
            self.node,
            baseline,
            &Gate { bandwidth, ..gate.clone() },
            peers,
            say,
        )?;
        let are_named = !gate.peers.is_empty();
        let can_send = baseline.passing_checks.iter().any(|check| matches!(check, Check::Rping(_)));
        if !baseline.ports.is_empty() && (are_named || can_send) {
            baseline.peers = traffic::find_peers(&mut self.fabric(baseline), are_named)?;
        }
        here(self.actions.files.keep_before(&member.name, &snapshot))?;
        self.backend.rebase(self.node, transaction)
    }

    fn check(&mut self) -> Acted {
        let (member, (goal, approved)) = (&self.assigned.member, self.rollout()?);
        let before = here(self.actions.files.before(&member.name))?;
        self.backend.check(self.node, &goal.target(&before), approved, &before)
    }

    fn gate(&mut self, kind: GateKind, boot_id: &str) -> Acted<Answer> {
        let (controller, member) = (self.actions.controller, &self.assigned.member);
        let (record, gate) = (self.backend.state(self.node)?.record, self.gate_table());
        let Some(transaction) = record.transaction(&member.transaction) else {
            return failed("the node has no record of the run");
        };
        match self.backend.keep_jobs_away(self.node, transaction)? {
            Some(Failure { kind: Some(FailureKind::JobFound), message }) => {
                return Ok(Answer::NotYet(message));
            }
            Some(failure) => return failed(failure.message),
            None => {}
        }
        let (criteria, commands) = if kind == GateKind::OldStack {
            (GateCriteria::for_rollback(transaction), &transaction.baseline.passing_commands)
        } else {
            let before = here(self.actions.files.before(&member.name))?;
            let (goal, Approved { setup, .. }) = self.rollout()?;
            let expected = Expected::of(transaction, &before, &goal.target(&before), setup);
            (GateCriteria::for_rollout(transaction, expected, setup), &gate.commands)
        };
        let criteria = criteria
            .with_boot_timeout(gating::boot_timeout(&controller.project.cluster, &member.name));
        let is_under_jobs = kind == GateKind::AfterSoak;
        let look = if is_under_jobs { gating::compare } else { gating::compare_and_test };
        let snapshot = match look(self.node, &criteria, boot_id)? {
            Look::Pending(answer) => return Ok(answer),
            Look::Passed(_) if is_under_jobs => return Ok(Answer::Done),
            Look::Passed(snapshot) => snapshot,
        };
        let say = |line: &str| controller.observer.say(&format!("{}: {line}", member.name));
        match self.send_to_peers(&criteria, &snapshot)? {
            TrafficVerdict::Failed(why) => return Ok(Answer::NotYet(why)),
            TrafficVerdict::NoPeer(why) => {
                say(&format!("its traffic was tested in loopback only: {why}"))
            }
            TrafficVerdict::Passed => {}
        }
        let peers = self.bandwidth_peers();
        gating::finish(
            self.node,
            (&criteria, &snapshot),
            (commands, gate.command_timeout),
            peers,
            say,
        )
    }

    /// The others that the node may measure its bandwidth with, if a scheduler has drained it.
    fn bandwidth_peers(&self) -> Option<Peers<'a>> {
        let (Actions { controller, drained, .. }, member) = (self.actions, &self.assigned.member);
        member.is_scheduled.then_some(Peers { name: &member.name, ssh: &controller.ssh, drained })
    }

    fn fabric(&mut self, baseline: &Baseline) -> OverSsh<'_> {
        let Actions { controller, header, .. } = self.actions;
        OverSsh::new(controller, header, (&self.assigned.member.name, self.node), baseline)
    }

    fn send_to_peers(
        &mut self,
        criteria: &GateCriteria<'_>,
        snapshot: &Snapshot,
    ) -> Acted<TrafficVerdict> {
        let are_named = !self.gate_table().peers.is_empty();
        let mut baseline = criteria.baseline();
        // Its peers may all be on a newer stack by now.
        let is_late_undo = criteria.is_rollback() && criteria.is_baseline_old();
        if baseline.ports.is_empty()
            || (baseline.peers.is_empty() && !are_named)
            || is_late_undo
            || criteria.may_lack(snapshot, RPING)
        {
            return Ok(TrafficVerdict::Passed);
        }
        let rigour = match (criteria.is_rollback(), are_named) {
            (true, _) => Rigour::Rollback,
            (false, true) => Rigour::MustPass,
            (false, false) => Rigour::NewStack,
        };
        // The change may have given it other addresses.
        baseline.rdma_addresses =
            snapshot.system.iter().flat_map(|system| system.rdma_addresses.clone()).collect();
        traffic::judge(&mut self.fabric(&baseline), &baseline.peers, rigour)
    }

    /// Locks or frees the node's partners. One that cannot be asked does not make this node silent.
    fn ask_partners(&self, is_locked: bool) -> Answer {
        let (controller, name) = (self.actions.controller, &self.assigned.member.name);
        let sets =
            controller.project.cluster.rollout.partners.iter().filter(|set| set.contains(name));
        for partner in sets.flat_map(|set| set.iter()).filter(|partner| *partner != name) {
            let request = Request::SetPartnerLock { holder: self.holder.clone(), is_locked };
            if let Err(error) = controller.ssh.node(partner).order(&request) {
                return Answer::NotYet(format!("its partner {partner}: {error}"));
            }
        }
        Answer::Done
    }
}
