//! Takes a node's baseline and runs its gate, in the same way for a run and for `apply`.

use std::{collections::BTreeMap, time::Duration};

use ofedup_base::text::some_of;
use ofedup_config::Cluster;
use ofedup_lifecycle::Answer;
use ofedup_model::{NodeName, Snapshot, gate::Probe, snapshot::Scope};
use ofedup_plan::gate::{self, GateCriteria, Judgement, link_errors};
use ofedup_protocol::{transaction::Baseline, wire::Request};
use ofedup_remote::{Error, Node};

use crate::{
    acting::{Acted, failed},
    bandwidth::{self, gate::Peers},
};

/// What one look of a gate found, unless the node has failed for good.
pub(crate) enum Look {
    Passed(Box<Snapshot>),
    /// Something is missing that may still come.
    Pending(Answer),
}

/// How long a gate lets a boot go on. The node must still have time to settle before its deadline.
pub(crate) fn boot_timeout(cluster: &Cluster, node: &NodeName) -> Duration {
    let (rollout, gate) = (&cluster.rollout, cluster.gate_of(node));
    rollout.boot_timeout.min(rollout.deadline(gate).saturating_sub(gate.settle))
}

/// A snapshot from which a baseline can be taken.
pub(crate) fn whole_snapshot(node: &mut Node, boot_id: &str) -> Acted<Snapshot> {
    // The cache has what the node remembers of its links.
    let scope = Scope { system: true, baseline: true, cached: true, ..link_errors::watch_scope() };
    let snapshot = snapshot_in_boot(node, &scope, boot_id)?;
    let faults = gate::unchecked(&snapshot);
    if faults.is_empty() {
        Ok(snapshot)
    } else {
        failed(format!("the gate's baseline cannot be taken: {}", faults.join("; ")))
    }
}

/// Adds to a baseline what only trying can tell. Whatever fails now, no gate will require, except
/// that a command of the site's may look for the new stack.
pub(crate) fn complete_baseline(
    node: &mut Node,
    baseline: &mut Baseline,
    gate: &ofedup_config::Gate,
    peers: Option<Peers<'_>>,
    say: impl Fn(&str),
) -> Acted {
    let say_failed = |why: &str| say(&format!("before any change, {why}"));
    let mut snapshot = whole_snapshot(node, &baseline.boot_id)?;
    let idle = snapshot.system.iter().flat_map(|system| &system.gate.history.idle_automounts);
    let accesses: Vec<_> = idle.cloned().map(Probe::Access).collect();
    if !accesses.is_empty() {
        faults(node, &accesses)?.iter().for_each(|why| say_failed(why));
        snapshot = whole_snapshot(node, &baseline.boot_id)?;
    }
    gate::complete(baseline, &snapshot);

    let (checks, probes): (Vec<_>, Vec<_>) = gate::possible_probes(&snapshot).into_iter().unzip();
    for ((check, probe), outcome) in checks.into_iter().zip(&probes).zip(node.probe(&probes)?) {
        match outcome {
            Ok(()) => drop(baseline.passing_checks.insert(check)),
            Err(why) => {
                say_failed(&format!("{} ({why}), so the gate will not test that", probe.fault()))
            }
        }
    }
    for command in &gate.commands {
        match node.run_site_command(command, gate.command_timeout) {
            Err(Error::Failed(why)) => say_failed(&why),
            ran => baseline.passing_commands.push(ran.map(|()| command.clone())?),
        }
    }
    if gate.bandwidth {
        baseline.bandwidth = bandwidth::gate::baseline(node, &snapshot, peers, &say)?;
    }
    let mut erring = link_errors::lately_erring_ports(&snapshot);
    erring.extend(watch_links(node, &snapshot)?);
    erring.values().for_each(|why| say_failed(&format!("{why}, so the gate will not judge that")));
    baseline.erring_ports = erring.into_keys().collect();
    Ok(())
}

/// Compares the node with its baseline. That is all that a gate does while jobs run.
pub(crate) fn compare(node: &mut Node, criteria: &GateCriteria<'_>, boot_id: &str) -> Acted<Look> {
    let scope = criteria.scope();
    let mut snapshot = snapshot_in_boot(node, &scope, boot_id)?;
    let triggers = criteria.triggers(&snapshot);
    let refusals = faults(node, &triggers)?;
    if !triggers.is_empty() {
        snapshot = snapshot_in_boot(node, &scope, boot_id)?;
    }
    let mut judgement = criteria.judge(&snapshot);
    if let Judgement::Unloaded(modules) = judgement {
        node.order(&Request::Modprobe(modules))?;
        snapshot = snapshot_in_boot(node, &scope, boot_id)?;
        judgement = criteria.judge(&snapshot);
    }
    let with_refusals = |losses: Vec<String>| {
        [losses, Vec::from_iter((!refusals.is_empty()).then(|| some_of(&refusals)))]
            .concat()
            .join(", ")
    };
    match judgement {
        Judgement::Pass => Ok(Look::Passed(Box::new(snapshot))),
        Judgement::Booting(losses) => Ok(Look::Pending(Answer::Booting(with_refusals(losses)))),
        Judgement::Unsettled(losses) => Ok(Look::Pending(Answer::NotYet(with_refusals(losses)))),
        Judgement::Unloaded(modules) => failed(format!("{} did not load", modules.join(", "))),
        Judgement::Fail(why) => failed(why),
    }
}

/// As [`compare`], and then the node must pass its tests of devices, traffic and GPUs.
pub(crate) fn compare_and_test(
    node: &mut Node,
    criteria: &GateCriteria<'_>,
    boot_id: &str,
) -> Acted<Look> {
    let look = compare(node, criteria, boot_id)?;
    let Look::Passed(snapshot) = &look else { return Ok(look) };
    let faults = faults(node, &criteria.probes(snapshot))?;
    Ok(if faults.is_empty() { look } else { Look::Pending(Answer::NotYet(some_of(faults))) })
}

/// Ends a gate that has passed so far. Runs the site's commands, measures the bandwidth, and says
/// what the node lacks all the same.
pub(crate) fn finish(
    node: &mut Node,
    (criteria, passed): (&GateCriteria<'_>, &Snapshot),
    (commands, timeout): (&[String], Duration),
    peers: Option<Peers<'_>>,
    say: impl Fn(&str),
) -> Acted<Answer> {
    commands.iter().try_for_each(|line| node.run_site_command(line, timeout))?;
    bandwidth::gate::require_as_fast(node, (criteria, passed), peers, &say)?;
    // An undo cannot mend a link, so errors never fail one.
    if !criteria.is_rollback() {
        let (mut erring, before) = (watch_links(node, passed)?, criteria.baseline().erring_ports);
        erring.retain(|port, _| !before.contains(port));
        if !erring.is_empty() {
            return failed(some_of(erring.values()));
        }
    }
    let missing = criteria.missing_mounts(passed);
    if !missing.is_empty() {
        say(&format!(
            "the gate does not require these mounts, which are gone: {}",
            some_of(missing)
        ));
    }
    let failed: Vec<_> = passed.system.iter().flat_map(|system| &system.failed_units).collect();
    if !failed.is_empty() {
        say(&format!("these units have failed, but not through the change: {}", some_of(failed)));
    }
    Ok(Answer::Done)
}

/// The ports that count errors from this snapshot on.
fn watch_links(node: &mut Node, start: &Snapshot) -> Acted<BTreeMap<String, String>> {
    let boot_id = start.live.as_ref().map_or("", |live| &live.boot_id);
    if start.readings().next().is_none() {
        return Ok(BTreeMap::new());
    }
    let mut end = snapshot_in_boot(node, &link_errors::watch_scope(), boot_id)?;
    let time_left = link_errors::time_left(start, &end);
    if !time_left.is_zero() {
        std::thread::sleep(time_left);
        end = snapshot_in_boot(node, &link_errors::watch_scope(), boot_id)?;
    }
    Ok(link_errors::erring_ports(start, &end))
}

fn snapshot_in_boot(node: &mut Node, scope: &Scope, boot_id: &str) -> Acted<Snapshot> {
    let snapshot = node.snapshot(scope)?;
    if snapshot.live.as_ref().is_none_or(|live| live.boot_id != boot_id) {
        return failed("the node rebooted by itself");
    }
    Ok(snapshot)
}

/// Runs the probes, and describes those that fail.
fn faults(node: &mut Node, probes: &[Probe]) -> Acted<Vec<String>> {
    if probes.is_empty() {
        return Ok(Vec::new());
    }
    let outcomes = probes.iter().zip(node.probe(probes)?);
    let describe = |(probe, outcome): (&Probe, Result<(), String>)| {
        outcome.err().map(|why| format!("{} ({why})", probe.fault()))
    };
    Ok(outcomes.filter_map(describe).collect())
}
