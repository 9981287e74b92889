//! What `rollback` undoes, and reasons not to.

use std::collections::BTreeSet;

use ofedup_formats::dpkg::Transition;
use ofedup_model::{
    Finding, Snapshot,
    change::package_transitions,
    transaction::{Decision, NodeRecord, PackageOrder, Transaction},
};

use crate::preflight::{job_daemon, needs_root};

/// The locks of the latest run that reached any of these nodes. A node which that run skipped, or
/// has undone already, must not lose the stack that it had before.
pub fn latest_locks<'a>(records: impl Iterator<Item = &'a NodeRecord> + Clone) -> BTreeSet<String> {
    let latest = records.filter_map(|record| record.transactions.last());
    let run = latest
        .clone()
        .max_by_key(|transaction| transaction.started)
        .map(|transaction| &transaction.run);
    latest
        .filter(|transaction| Some(&transaction.run) == run)
        .map(|transaction| transaction.lock_id.clone())
        .collect()
}

/// Asks apt what else would go with the packages that the transaction added.
pub fn removal_order(snapshot: &Snapshot, transaction: &Transaction) -> PackageOrder {
    let added = package_transitions(&transaction.changes)
        .into_iter()
        .filter(|transition| transition.before.is_none());
    let remove = added.map(|transition| transition.name).filter(|name| {
        transaction.decision == Decision::Committed && snapshot.package(name).is_some()
    });
    PackageOrder { remove: remove.collect(), ..PackageOrder::default() }
}

/// `removals` is apt's answer to [`removal_order`], or why it has none.
pub fn readiness(
    snapshot: &Snapshot,
    transaction: &Transaction,
    removals: Result<Vec<Transition>, String>,
) -> Vec<Finding> {
    let reboots = transaction.reboots()
        && snapshot.live.as_ref().is_none_or(|live| live.boot_id != transaction.baseline.boot_id);
    let of_system = snapshot
        .system
        .iter()
        .flat_map(|system| [needs_root(system), job_daemon(system).filter(|_| reboots)]);
    of_system
        .chain([
            old_kernel_gone(snapshot, transaction),
            changed_since(snapshot, transaction, removals),
        ])
        .flatten()
        .collect()
}

fn old_kernel_gone(snapshot: &Snapshot, transaction: &Transaction) -> Option<Finding> {
    let old = &transaction.baseline.kernel;
    (!snapshot.installed_kernels.contains(old)).then(|| {
        Finding::error(
            "no-way-back",
            format!("the old kernel {old} has been removed"),
            "install it again",
        )
    })
}

fn changed_since(
    snapshot: &Snapshot,
    transaction: &Transaction,
    removals: Result<Vec<Transition>, String>,
) -> Option<Finding> {
    let ours = package_transitions(&transaction.changes);
    let mut evidence: Vec<String> = removals.as_ref().err().into_iter().cloned().collect();
    let dependents = removals
        .iter()
        .flatten()
        .filter(|removal| !ours.iter().any(|own| own.name == removal.name));
    evidence.extend(
        dependents
            .map(|dependent| format!("{} depends on a package that would go", dependent.name)),
    );
    for own in ours.iter().filter(|_| transaction.decision == Decision::Committed) {
        let installed = snapshot.package(&own.name).map(|package| &package.version);
        if installed != own.after.as_ref() {
            evidence.push(format!(
                "{} is now {}",
                own.name,
                installed.map_or("removed", String::as_str)
            ));
        }
    }
    let message = "the node's packages have changed since the rollout";
    (!evidence.is_empty()).then(|| {
        Finding::error("changed-since", message, "undo those changes first").with_evidence(evidence)
    })
}
