//! What must hold on a node before a change is kept, or a rollback is called done.

mod baseline;
mod findings;
pub mod link_errors;
mod losses;
mod mounts;
mod probes;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ofedup_base::text::some_of;
use ofedup_kmod::Identity;
use ofedup_model::{
    Change, Resource, Setup, Snapshot, change::FileEdit, gate::Check, setup::Content,
    snapshot::Scope,
};
use ofedup_protocol::transaction::{Baseline, BootKind, Step, Transaction};
use serde::{Deserialize, Serialize};

use crate::{TargetRelease, vendor_removal::VendorRemoval};
pub use baseline::{baseline, complete, narrow, unchecked};
pub use findings::{bandwidth_unchecked, failing_commands};
pub(crate) use findings::{baseline_unknown, transient_mounts, untested};
pub use probes::possible_probes;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Judgement {
    Pass,
    /// These are missing, but the boot is still within its time.
    Booting(Vec<String>),
    /// Waiting may mend these.
    Unsettled(Vec<String>),
    /// All else is well, and these modules have still to be loaded and identified.
    Unloaded(Vec<String>),
    Fail(String),
}

/// What a gate needs of the release, so that a node can keep it through a reboot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expected {
    identities: BTreeMap<String, Identity>,
    modules: Vec<String>,
}

/// The kernel and modules that a gate demands.
#[derive(Debug, Clone)]
pub struct GateCriteria<'a> {
    transaction: &'a Transaction,
    kernel: &'a str,
    identities: BTreeMap<String, Identity>,
    needs_trial_boot: bool,
    /// Modules that were loaded before, perhaps only on demand.
    modules: Vec<String>,
    /// Absent for a rollback.
    setup: Option<&'a Setup>,
    awaits_boot: bool,
    needs_port: bool,
    /// How long after the start of the kernel the boot may still be going on.
    boot_timeout: Duration,
}

/// The build of each module that the release selects, but for those that a third party replaces.
pub(crate) fn wanted_identities(
    snapshot: &Snapshot,
    target: &TargetRelease,
) -> BTreeMap<String, Identity> {
    let on_node =
        snapshot.kernels.get(&target.release.kernel).map(|kernel| &kernel.tree.index.modules);
    let vendor_removal = VendorRemoval::of(snapshot, target);
    let replaced = |name: &String| {
        !target.keeps_drivers
            && !target.release.modules.contains_key(name)
            && on_node
                .and_then(|on_node| on_node.get(name))
                .is_some_and(|file| vendor_removal.leaves(name, file))
    };
    let tree = &target.tree.kernel.tree;
    let identity = |name: &String| {
        Some((name.clone(), tree.facts(name, &target.tree.facts)?.identity.clone()))
    };
    let wanted = tree.files.keys().filter(|name| !replaced(name)).filter_map(identity);
    let mut wanted = BTreeMap::from_iter(wanted);
    if target.keeps_drivers {
        // Nothing says which is meant of a module that was another build than its file already.
        for name in foreign_builds(snapshot, &wanted) {
            wanted.remove(&name);
        }
    }
    wanted
}

/// Loaded modules that are known to be some other build than the wanted one.
pub(crate) fn foreign_builds(
    snapshot: &Snapshot,
    wanted: &BTreeMap<String, Identity>,
) -> Vec<String> {
    let loaded = snapshot.live.iter().flat_map(|live| &live.modules);
    let differs = |name: &String, identity: &Identity| {
        wanted.get(name).is_some_and(|wanted| wanted.same_as(identity) == Some(false))
    };
    loaded
        .filter(|(name, module)| differs(name, &module.identity))
        .map(|(name, _)| name.clone())
        .collect()
}

impl Expected {
    /// What the gate expects of this release. `planned` is the snapshot that the plan was made from.
    pub fn of(
        transaction: &Transaction,
        planned: &Snapshot,
        target: &TargetRelease,
        setup: &Setup,
    ) -> Self {
        let (mut identities, disabled) =
            (wanted_identities(planned, target), setup.disabled_modules());
        // A fix may change which file a boot takes.
        identities.retain(|_, _| setup.requested.fixes.is_empty());
        let is_wanted = |name: &&String| {
            identities.contains_key(*name)
                && !target.optional_modules.contains(*name)
                && !disabled.contains(*name)
        };
        let modules = held_and_loaded(transaction).filter(is_wanted).cloned().collect();
        Self { identities, modules }
    }
}

impl<'a> GateCriteria<'a> {
    pub fn for_rollout(transaction: &'a Transaction, expected: Expected, setup: &'a Setup) -> Self {
        let Expected { identities, modules } = expected;
        Self {
            transaction,
            kernel: &transaction.kernel,
            identities,
            needs_trial_boot: transaction.reboots(),
            modules,
            setup: Some(setup),
            awaits_boot: true,
            needs_port: false,
            boot_timeout: Duration::ZERO,
        }
    }

    pub fn for_rollback(transaction: &'a Transaction) -> Self {
        let baseline = &transaction.baseline;
        let modules = held_and_loaded(transaction).cloned().collect();
        Self {
            transaction,
            kernel: &baseline.kernel,
            identities: baseline.modules.clone(),
            needs_trial_boot: false,
            modules,
            setup: None,
            awaits_boot: true,
            needs_port: false,
            boot_timeout: Duration::ZERO,
        }
    }

    /// Demands an active port, of a node that no canary speaks for and whose ports may have been down.
    pub fn with_port(self, needs_port: bool) -> Self {
        Self { needs_port, ..self }
    }

    pub fn with_boot_timeout(self, boot_timeout: Duration) -> Self {
        Self { boot_timeout, ..self }
    }

    pub fn is_rollback(&self) -> bool {
        self.setup.is_none()
    }

    /// Whether the node has been in service since its baseline was taken, which may be weeks old.
    pub fn is_baseline_old(&self) -> bool {
        self.transaction.completed(Step::Commit)
    }

    /// Does not wait for the end of the boot, for a gate that the boot itself is waiting for.
    pub fn within_boot(self) -> Self {
        Self { awaits_boot: false, ..self }
    }

    pub fn scope(&self) -> Scope {
        let areas = self.setup.map(Setup::areas).unwrap_or_default();
        Scope {
            devices: true,
            system: true,
            counters: !self.is_rollback(),
            settings: !areas.is_empty(),
            areas,
            ..Scope::default()
        }
    }

    /// The baseline without what the changes were meant to take away, or a rollback cannot bring back.
    pub fn baseline(&self) -> Baseline {
        let mut baseline = self.transaction.baseline.clone();
        for gone in self.lasting_changes().flat_map(|change| &change.expected_losses) {
            baseline.ports.remove(gone);
            baseline.bandwidth.remove(gone);
            baseline.passing_checks.remove(&Check::Pingpong(gone.clone()));
            baseline.rdma_addresses.remove(gone);
            baseline.lnet_addresses.retain(|nid| nid.split('@').next() != gone.split('/').next());
        }
        baseline
    }

    fn lasting_changes(&self) -> impl Iterator<Item = &Change> {
        self.transaction.changes.iter().filter(|change| self.setup.is_some() || !change.reversible)
    }

    /// The ports that have changed their link type, and so their name, and have not come up.
    fn missing_replacement_ports(&self, snapshot: &Snapshot) -> Vec<String> {
        let active = snapshot.ports().filter(|(_, port)| port.is_active());
        let active: BTreeSet<_> = active.filter_map(|(device, port)| device.slot(port)).collect();
        let due = self.lasting_changes().filter_map(|change| match &change.resource {
            Resource::CardSetting { replacement_ports, .. } => Some(replacement_ports),
            _ => None,
        });
        due.flatten()
            .filter(|(old, _)| self.transaction.baseline.ports.contains_key(*old))
            .filter(|(_, slot)| !active.contains(*slot))
            .map(|(_, slot)| format!("port {slot} is not active with its new link type"))
            .collect()
    }

    /// What is declared and does not hold, and files that something has spoilt, as cloud-init does.
    fn unmet(&self, snapshot: &Snapshot) -> Vec<String> {
        let Some(setup) = self.setup else { return Vec::new() };
        // The gate before a burn judges everything else.
        let mut due = setup.clone();
        due.firmware
            .iter_mut()
            .for_each(|firmware| firmware.update &= !self.transaction.awaits_burn());
        let mut unmet = ofedup_setup::unmet(&due, snapshot);
        unmet.retain(|area, _| !setup.checked.contains(area));
        let written = self.transaction.changes.iter().filter_map(Change::file);
        let overwritten = written.filter(|file| match snapshot.setup.files.get(&file.path) {
            Some(Content::Text(now)) => Some(now) != file.after.as_ref(),
            _ => false,
        });
        // Others may edit the parts of a file that are not ours.
        let is_due_again = |file: &&FileEdit| {
            let again = ofedup_setup::plan(setup, &ofedup_setup::Node { snapshot, next: None });
            snapshot.setup.text(&file.path) == file.before.as_deref()
                || again.changes.iter().filter_map(Change::file).any(|due| due.path == file.path)
        };
        let undone = overwritten
            .filter(is_due_again)
            .map(|file| format!("something has undone the change to {}", file.path));
        unmet.into_values().flatten().chain(undone).collect()
    }

    fn check_boot(&self, snapshot: &Snapshot) -> Result<(), String> {
        let running = snapshot.running_kernel().unwrap_or("an unknown kernel");
        let cmdline = snapshot.boot.running_cmdline.as_deref().unwrap_or_default();
        if let Some(switch) = self.transaction.image() {
            let is_on_new = snapshot.image_name() == switch.after.as_deref();
            if is_on_new != self.needs_trial_boot {
                let wanted = if is_on_new { &switch.before } else { &switch.after };
                return Err(format!("the node did not boot {}", wanted.as_deref().unwrap_or("")));
            }
        } else if self.needs_trial_boot
            && !self.transaction.completed(Step::Commit)
            && !BootKind::Trial.booted(&self.transaction.run, cmdline)
        {
            return Err(format!("the node fell back to another boot entry, and runs {running}"));
        }
        if running != self.kernel {
            return Err(format!("the node runs {running}, not {}", self.kernel));
        }
        Ok(())
    }

    /// Judges a snapshot. Ports, addresses and mounts must return before anything is loaded on the
    /// node's behalf, since at its next boot nobody will help it.
    pub fn judge(&self, snapshot: &Snapshot) -> Judgement {
        if let Err(fault) = self.check_boot(snapshot) {
            return Judgement::Fail(fault);
        }
        let foreign = foreign_builds(snapshot, &self.identities);
        if !foreign.is_empty() {
            return Judgement::Fail(format!("another build of {} is loaded", some_of(foreign)));
        }
        let lacks_port = self.needs_port
            && self.transaction.baseline.ports.is_empty()
            && snapshot.active_ports().is_empty();
        let losses = [
            self.fabric_losses(snapshot),
            self.lost_mounts(snapshot),
            self.other_losses(snapshot),
            Vec::from_iter(
                lacks_port
                    .then(|| "no RDMA port is active, which --allow no-canary accepts".to_owned()),
            ),
            self.missing_replacement_ports(snapshot),
            self.unmet(snapshot),
        ]
        .concat();
        if !losses.is_empty() {
            let has_time = self.is_within_boot_time(snapshot);
            return if has_time {
                Judgement::Booting(losses)
            } else {
                Judgement::Unsettled(losses)
            };
        }
        let mut unloaded = Vec::new();
        for name in &self.modules {
            match snapshot.live.as_ref().and_then(|live| live.modules.get(name)) {
                None => unloaded.push(name.clone()),
                Some(loaded)
                    if self.needs_trial_boot
                        && self.identities[name].same_as(&loaded.identity).is_none() =>
                {
                    return Judgement::Fail(format!("{name} has no build id or srcversion"));
                }
                Some(_) => {}
            }
        }
        if unloaded.is_empty() { Judgement::Pass } else { Judgement::Unloaded(unloaded) }
    }
}

fn held_and_loaded(transaction: &Transaction) -> impl Iterator<Item = &String> {
    transaction.held_modules.iter().filter(|name| transaction.baseline.modules.contains_key(*name))
}
