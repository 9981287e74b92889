//! Every decision of a rollout. Nothing here does I/O or reads a clock.

pub mod as_found;
mod cache;
pub mod canary;
pub mod circumstances;
mod diff;
pub mod drift;
pub mod gate;
pub mod guard;

mod guests;
pub mod image;
mod kernel_hold;
mod node_class;
mod openibd;
mod package_order;
mod predict;
mod preflight;
mod pruning;
mod removals;
pub mod rollback;
mod stack_kind;
pub mod subnets;
mod trust;
mod vendor_removal;

use std::collections::BTreeSet;

use jiff::Timestamp;
use ofedup_doctor::{Expectation, judge_next_boot};
use ofedup_formats::dpkg::Transition;
use ofedup_kmod::ModuleFile;
use ofedup_model::{
    Change, Finding, Resource, RuleId, Setup, Severity, Snapshot,
    change::{Activation, guard_modes, needs_reboot, package_transitions},
    release::{KernelFacts, Release},
    snapshot::{KernelChoice, Scope},
};
use ofedup_protocol::transaction::{NodeRecord, PackageOrder};
use ofedup_setup::NextModules;

use cache::PlanCache;
pub use node_class::NodeClass;
pub use package_order::package_order;
use predict::LoaderEdits;
pub use predict::predict;
pub use preflight::{
    excused, must_be_idle_for, no_canary, node_busy, node_busy_for_undo, only_subnet_manager,
    power_saving, slurmd_returns, work_in_the_way,
};
use vendor_removal::VendorRemoval;

/// A built stack, as the planner sees it, or the node's own drivers in the place of one.
#[derive(Debug, Clone)]
pub struct TargetRelease {
    pub release: Release,
    /// The kernel with the stack's modules in place.
    pub tree: KernelFacts,
    pub signed_at: Timestamp,
    pub optional_modules: BTreeSet<String>,
    /// Patterns for packages that must stay as they are.
    pub keep: Vec<String>,
    /// Absent if the cluster file leaves it to the default.
    pub guard: Option<ofedup_model::guard::GuardChoice>,
    /// How many of the kernels that rollouts have installed stay on a node.
    pub kernels_kept: usize,
    /// Whether it is made by [`as_found::target`].
    pub keeps_drivers: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodePlan {
    pub order: PackageOrder,
    pub changes: Vec<Change>,
    pub findings: Vec<Finding>,
}

impl NodePlan {
    pub fn has_error(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }

    /// The mode of the guard, if that is all that the node lacks. Such a node gets it at once and
    /// stays in service, so it takes no part in a run.
    pub fn lone_guard(&self) -> Option<ofedup_model::guard::Mode> {
        guard_modes(&self.changes).filter(|_| self.changes.len() == 1).map(|(_, after)| after)
    }

    pub fn needs_run(&self) -> bool {
        !self.changes.is_empty() && self.lone_guard().is_none()
    }
}

impl TargetRelease {
    /// What planning needs to know of a node.
    pub fn scope(&self, setup: &Setup) -> Scope {
        Scope {
            areas: setup.areas(),
            kernels: vec![KernelChoice::Running, KernelChoice::Named(self.release.kernel.clone())],
            modules: self.release.modules.keys().cloned().collect(),
            modules_in_use: true,
            initramfs_if_installed: Some(self.release.lock_id.clone()),
            packages: true,
            devices: true,
            system: true,
            settings: true,
            guard: true,
            ..Scope::default()
        }
    }

    /// What judging the installed stack needs, for the node that `before` shows.
    pub fn scope_once_installed(&self, before: &Snapshot) -> Scope {
        let in_use = before.modules_in_use().into_keys().chain(before.hardware.iter().cloned());
        Scope {
            kernels: vec![KernelChoice::Named(self.release.kernel.clone())],
            modules: in_use.chain(self.release.modules.keys().cloned()).collect(),
            linkage: true,
            ..Scope::default()
        }
    }

    fn keeps(&self, package: &str) -> bool {
        self.keep.iter().any(|pattern| ofedup_base::glob::matches(pattern, package))
    }

    /// Judges the next boot, whether `next` is a prediction or the installed stack.
    fn judge(&self, now: &Snapshot, next: &Snapshot, disabled: &BTreeSet<String>) -> Vec<Finding> {
        let stack_modules = self.release.modules.keys().cloned().collect();
        let expectation = Expectation {
            kernel: &self.release.kernel,
            stack_modules: &stack_modules,
            expendable: &self.optional_modules,
            retiring: &VendorRemoval::of(now, self).modules(now),
            disabled,
        };
        let mut findings = judge_next_boot(now, next, &expectation);
        trust::weigh(&mut findings, next, &self.release);
        let modules = NextModules::of(next, &self.release.kernel);
        findings.extend(modules.iter().flat_map(|next| ofedup_setup::lost_options(now, next)));
        findings
    }
}

/// Plans one node. `simulation` is what its package manager made of [`package_order()`], or why it
/// refused.
pub fn plan_node(
    snapshot: &Snapshot,
    record: &NodeRecord,
    target: &TargetRelease,
    setup: &Setup,
    simulation: Result<Vec<Transition>, String>,
) -> NodePlan {
    let unfit = preflight::fitness(snapshot, record, target);
    if !unfit.is_empty() {
        return NodePlan { findings: unfit, ..NodePlan::default() };
    }
    let cache = PlanCache::of(snapshot, target);
    let mut declared = plan_setup(snapshot, target, &cache, setup);
    if !target.keeps_drivers || setup.asks_for_anything() {
        let mut faults = LoaderEdits::of(setup, &declared.changes).judge(snapshot, target);
        let changes = diff::changes(snapshot, target, setup, &cache, &[], declared.changes.clone());
        let matter = as_found::old_faults_matter(setup, &changes);
        as_found::drop_old_faults(&mut faults, (snapshot, target), matter);
        declared.findings.extend(faults);
    }
    complete_plan(snapshot, target, setup, &cache, declared, simulation)
}

fn plan_setup(
    snapshot: &Snapshot,
    target: &TargetRelease,
    cache: &PlanCache,
    setup: &Setup,
) -> ofedup_setup::Planned {
    let names_modules = setup.modprobe.is_some() || setup.boot.is_some();
    let tree = if names_modules { cache.tree(snapshot, target) } else { &target.tree };
    let next = Some(NextModules { kernel: &tree.kernel, store: &tree.facts });
    let mut planned = ofedup_setup::plan(setup, &ofedup_setup::Node { snapshot, next });
    planned.findings.extend(openibd::disabled_too_early(snapshot, &target.release, setup));
    planned
}

/// Adds the stack's changes and findings to the setup's. It runs for every node of a cluster, so
/// whatever is costly belongs in [`PlanCache`].
fn complete_plan(
    snapshot: &Snapshot,
    target: &TargetRelease,
    setup: &Setup,
    cache: &PlanCache,
    ofedup_setup::Planned { mut changes, mut findings }: ofedup_setup::Planned,
    simulation: Result<Vec<Transition>, String>,
) -> NodePlan {
    let transitions = transitions_or_fault(simulation, &mut findings);
    let repairs = drift::repairs(snapshot, target, cache);
    changes.extend(repairs.changes);
    findings.extend(repairs.findings);
    let changes = diff::changes(snapshot, target, setup, cache, &transitions, changes);
    if !changes.is_empty() {
        findings.extend(preflight::readiness(snapshot, target, &changes));
    }
    findings.extend(stack_kind::change(snapshot, target, cache));
    let activation = Activation::of(&changes);
    findings.extend(removals::findings(snapshot, target, cache, &transitions, activation));
    let mut plan = NodePlan { order: cache.order.clone(), changes, findings };
    guard::installation::add_to(&mut plan, snapshot, target);
    plan.findings.sort();
    plan.findings.dedup();
    plan
}

fn transitions_or_fault(
    simulation: Result<Vec<Transition>, String>,
    findings: &mut Vec<Finding>,
) -> Vec<Transition> {
    simulation.unwrap_or_else(|complaint| {
        let remedy = "install what the node lacks; the repository holds only the stack and its \
                      kernel";
        findings.push(
            Finding::error(
                RuleId::PackagesUninstallable,
                "the package manager cannot install the stack",
                remedy,
            )
            .with_evidence(complaint.lines().map(str::to_owned)),
        );
        Vec::new()
    })
}

/// What is wrong with the stack as it was really installed. `planned` is the node before.
/// The admin has accepted the plan's findings.
pub fn install_faults(
    target: &TargetRelease,
    setup: &Setup,
    planned: &Snapshot,
    plan: &NodePlan,
    installed: &Snapshot,
) -> Vec<String> {
    let mut findings = target.judge(planned, installed, &setup.disabled_modules());
    as_found::drop_old_faults(&mut findings, (planned, target), needs_reboot(&plan.changes));
    let mut faults = unforeseen(findings, &plan.findings);
    let passed_over = passed_over(target, installed);
    faults.extend(passed_over.map(|name| format!("depmod did not select the stack's {name}")));
    faults
}

/// The stack's modules in whose place the index has another file.
fn passed_over<'a>(
    target: &'a TargetRelease,
    installed: &Snapshot,
) -> impl Iterator<Item = &'a String> {
    let selected = installed.kernels.get(&target.release.kernel).map(|kernel| &kernel.tree.files);
    let others = target.release.modules.iter().filter(move |(name, module)| {
        selected.and_then(|files| files.get(*name)) != Some(&ModuleFile::Read(module.sha256))
    });
    others.map(|(name, _)| name)
}

/// The plan's changes as they are at the node's turn, or what has gone wrong since the plan.
pub fn plan_again(
    target: &TargetRelease,
    setup: &Setup,
    plan: &NodePlan,
    now: &Snapshot,
    excused_rules: &[RuleId],
) -> Result<Vec<Change>, Vec<String>> {
    let simulation = Ok(package_transitions(&plan.changes));
    let mut again = plan_node(now, &NodeRecord::default(), target, setup, simulation);
    // A daemon that ran with too low a limit no longer shows that, once the run has stopped it.
    for restart in plan.changes.iter().filter(|change| ofedup_setup::restarts_daemon(change)) {
        if !again.changes.iter().any(|new| new.does_the_same_as(restart)) {
            again.changes.push(restart.clone());
        }
    }
    ofedup_model::change::sort(&mut again.changes);
    if !setup.requested.has_hooks {
        return confirm(plan, again, excused_rules);
    }
    // A hook that installs updates may have made another kernel the default. A stack's kernel
    // becomes the default again, and a reboot that was asked for boots the new one.
    let follows_default = |change: &Change| match change.resource {
        Resource::BootDefault(_) => !target.keeps_drivers,
        Resource::RunningKernel(_) | Resource::Initramfs { .. } => {
            target.keeps_drivers && setup.requested.reboot
        }
        _ => false,
    };
    let without = |plan: &NodePlan| NodePlan {
        changes: plan.changes.iter().filter(|change| !follows_default(change)).cloned().collect(),
        ..plan.clone()
    };
    confirm(&without(plan), without(&again), excused_rules).map(|_| again.changes)
}

/// The changes of a second plan, provided that it has nothing that the approved one lacks.
pub fn confirm(
    plan: &NodePlan,
    mut again: NodePlan,
    excused_rules: &[RuleId],
) -> Result<Vec<Change>, Vec<String>> {
    again.findings.retain(|finding| !excused_rules.contains(&finding.rule));
    let mut faults = unforeseen(again.findings, &plan.findings);
    let is_the_same = again.changes.len() == plan.changes.len()
        && again.changes.iter().zip(&plan.changes).all(|(new, old)| new.does_the_same_as(old));
    if faults.is_empty() && !is_the_same {
        faults.push("the node has changed since it was planned".to_owned());
    }
    if faults.is_empty() { Ok(again.changes) } else { Err(faults) }
}

fn unforeseen(findings: Vec<Finding>, foreseen: &[Finding]) -> Vec<String> {
    // The admin has not accepted an error by seeing it as a warning.
    let is_known = |finding: &Finding| {
        (foreseen.iter().filter(|known| known.allowed))
            .any(|known| (&known.rule, &known.message) == (&finding.rule, &finding.message))
    };
    let errors = findings.into_iter().filter(|finding| finding.is_error() && !is_known(finding));
    errors.map(|finding| [vec![finding.message], finding.evidence].concat().join(", ")).collect()
}

/// Turns the errors that the admin has consented to into warnings.
pub fn apply_consent(findings: &mut [Finding], allowed: &[RuleId]) {
    for finding in
        findings.iter_mut().filter(|finding| finding.is_error() && finding.rule.is_allowable())
    {
        if allowed.contains(&finding.rule) {
            (finding.severity, finding.allowed) = (Severity::Warning, true);
        } else {
            finding.remedy = format!(
                "{}; to go ahead regardless, pass --allow {}",
                finding.remedy, finding.rule
            );
        }
    }
}

/// The modules whose files or options a rollout changes, and those in use that hang on them.
pub fn affected_modules(
    snapshot: &Snapshot,
    target: &TargetRelease,
    changes: &[Change],
) -> BTreeSet<String> {
    let mut replaced: BTreeSet<String> = target.release.modules.keys().cloned().collect();
    replaced.extend(changes.iter().filter_map(|change| match &change.resource {
        Resource::LoadedModule { name, .. } => Some(name.clone()),
        _ => None,
    }));
    let indexes = || snapshot.kernels.values().flat_map(|kernel| &kernel.tree.index.modules);
    let ours = indexes()
        .filter(|(_, indexed)| indexed.path.starts_with(ofedup_model::names::MODULE_DIRECTORY));
    replaced.extend(ours.map(|(name, _)| name.clone()));
    replaced.extend(VendorRemoval::of(snapshot, target).modules(snapshot));
    // With no stack to name them, the gate looks for every RDMA module that is loaded now.
    let loaded = snapshot.live.iter().flat_map(|live| live.modules.keys());
    let is_due = target.keeps_drivers && needs_reboot(changes);
    replaced.extend(loaded.filter(|name| is_due && snapshot.bears_on_rdma(name)).cloned());
    let dependents =
        indexes().filter(|(_, indexed)| indexed.needs.iter().any(|need| replaced.contains(need)));
    dependents.map(|(name, _)| name).chain(&replaced).cloned().collect()
}
