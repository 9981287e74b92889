//! The target of a node whose drivers are left alone: its own kernel with its own modules.

use std::collections::BTreeSet;

use ofedup_kmod::ModuleTree;
use ofedup_model::{
    Change, Finding, Fix, Schema, Setup, Snapshot,
    change::needs_reboot,
    release::{KernelFacts, Release},
    setup::Area,
    snapshot::{KernelChoice, Scope},
};

use crate::TargetRelease;

/// What planning needs to know of such a node.
pub fn scope(setup: &Setup) -> Scope {
    let fixes = &setup.requested.fixes;
    let of_fixes = fixes.iter().filter_map(Fix::release).map(|it| KernelChoice::Named(it.into()));
    let edited = [Area::Modprobe, Area::Memlock].into_iter().filter(|_| !fixes.is_empty());
    Scope {
        areas: setup.areas().into_iter().chain(edited).collect(),
        kernels: [KernelChoice::Running, KernelChoice::NextBoot]
            .into_iter()
            .chain(of_fixes)
            .collect(),
        modules: setup.named_modules(),
        modules_in_use: true,
        linkage: setup.asks_for_anything(),
        packages: true,
        devices: true,
        system: true,
        settings: true,
        ..Scope::default()
    }
}

/// The kernel that the node is to run. It stays on the one that it runs, unless a fix names
/// another, or the admin asks for a reboot, which means the node's default.
fn kernel<'a>(snapshot: &'a Snapshot, setup: &'a Setup) -> &'a str {
    let by_reboot = snapshot.next_kernel().filter(|_| setup.requested.reboot);
    new_default(setup).or(by_reboot).or(snapshot.running_kernel()).unwrap_or_default()
}

pub(crate) fn new_default(setup: &Setup) -> Option<&str> {
    let is_default = |fix: &&Fix| matches!(fix, Fix::MakeDefault { .. });
    setup.requested.fixes.iter().find(is_default)?.release()
}

pub fn target(snapshot: &Snapshot, setup: &Setup) -> TargetRelease {
    let release = kernel(snapshot, setup);
    let mut tree = KernelFacts { facts: snapshot.facts.clone(), ..KernelFacts::default() };
    if let Some(kernel) = snapshot.kernels.get(release) {
        tree.kernel = kernel.clone();
        // As in a release. A prediction lays the node's settings on it.
        tree.kernel.initramfs = None;
        tree.kernel.tree.directives.retain(ModuleTree::is_from_depmod);
    }
    let (stack, lock_id) = snapshot.installed_stack().unwrap_or_default();
    let (system, nothing) = (snapshot.system.as_ref(), ofedup_base::Digest::of(""));
    TargetRelease {
        release: Release {
            schema: Schema,
            stack: stack.to_owned(),
            lock_id: lock_id.to_owned(),
            distro: snapshot.distro.clone().unwrap_or_default(),
            arch: system.map(|system| system.arch.clone()).unwrap_or_default(),
            packaging: system.map(|system| system.packaging).unwrap_or_default(),
            kernel: release.to_owned(),
            index: nothing,
            kernel_facts: nothing,
            packages: Vec::new(),
            modules: Default::default(),
            same_version: Default::default(),
            openibd: None,
            certificate: None,
            is_kernel_built: false,
        },
        tree,
        signed_at: jiff::Timestamp::UNIX_EPOCH,
        optional_modules: BTreeSet::new(),
        keep: Vec::new(),
        guard: Some(ofedup_model::guard::GuardChoice::Off),
        kernels_kept: usize::MAX,
        keeps_drivers: true,
    }
}

/// Drops what is wrong with the node's next boot already. That is `doctor`'s business, unless this
/// change is what boots it. A fix is for just such a fault, so only the installed node can tell.
pub(crate) fn drop_old_faults(
    findings: &mut Vec<Finding>,
    (snapshot, target): (&Snapshot, &TargetRelease),
    matter: bool,
) {
    if target.keeps_drivers && !matter {
        let old = target.judge(snapshot, snapshot, &BTreeSet::new());
        let is_old =
            |new: &Finding| old.iter().any(|it| (it.rule, &it.module) == (new.rule, &new.module));
        findings.retain(|finding| !is_old(finding));
    }
}

/// Whether the faults that the node has already must stop its plan.
pub(crate) fn old_faults_matter(setup: &Setup, changes: &[Change]) -> bool {
    needs_reboot(changes) && setup.requested.fixes.is_empty()
}
