//! What a plan says about the gate that is to come.

use std::collections::BTreeSet;

use ofedup_base::text::some_of;
use ofedup_model::{
    Change, Finding, RuleId, Severity, Snapshot,
    bandwidth::BANDWIDTH_PROGRAM,
    gate::{Comeback, NVIDIA_SMI, Probe},
    snapshot::System,
};

use super::{
    mounts::{answers, sort_mounts},
    probes::{lacks, removes, wanted_probes},
    unchecked,
};

/// Refuses a node whose baseline has holes. No `--allow` waives it, since the gate would then pass
/// whatever the node lost.
pub(crate) fn baseline_unknown(snapshot: &Snapshot) -> Option<Finding> {
    let message = "the node cannot tell what it has now, so the gate would not see it lose that";
    let faults = unchecked(snapshot);
    (!faults.is_empty()).then(|| {
        Finding::error(RuleId::BaselineUnknown, message, "mend what is named").with_evidence(faults)
    })
}

pub(crate) fn untested(snapshot: &Snapshot, changes: &[Change]) -> Option<Finding> {
    let mut reasons = BTreeSet::new();
    for probe in wanted_probes(snapshot).values() {
        let Some(tool) = probe.tool() else { continue };
        let purpose = match probe {
            Probe::Open { .. } => "open its RDMA devices",
            Probe::Pingpong { .. } => "send traffic through each port",
            _ if tool == NVIDIA_SMI => "start its GPUs",
            _ => "send traffic to an address or a peer",
        };
        if lacks(snapshot, tool) {
            reasons.insert(format!("it cannot {purpose}, since {tool} is not installed"));
        } else if removes(changes, tool) {
            reasons
                .insert(format!("it may be unable to {purpose}, since the change removes {tool}"));
        }
    }
    let has_port = !snapshot.active_ports().is_empty();
    if has_port && lacks(snapshot, BANDWIDTH_PROGRAM) {
        reasons.insert("it cannot compare bandwidth until you install the package perftest".into());
    } else if has_port && removes(changes, BANDWIDTH_PROGRAM) {
        reasons.insert(
            "it may be unable to compare bandwidth, since the change removes perftest".into(),
        );
    }
    let closed = snapshot.devices.iter().map(|device| &device.name);
    let closed: Vec<_> =
        closed.filter(|name| !snapshot.sysfs.verbs_devices.contains(*name)).collect();
    if snapshot.sysfs.lists_devices && !closed.is_empty() {
        reasons.insert(format!(
            "no program can open {}, for lack of a uverbs device",
            some_of(closed)
        ));
    }
    let mounts = snapshot.live.iter().flat_map(|live| &live.mounts);
    let silent = mounts.filter(|mount| mount.is_network() && !answers(snapshot, &mount.target));
    reasons.extend(
        silent.map(|mount| format!("it cannot compare {}, which does not answer", mount.target)),
    );
    let hidden = snapshot.gaps.iter().filter(|gap| gap.what.starts_with("/sys/class/infiniband/"));
    reasons.extend(hidden.map(|gap| format!("it cannot compare {}: {}", gap.what, gap.reason)));
    let remedy = "mend what is named, or add a test of your own to `gate.commands`; the RDMA tools \
                  come in ibverbs-utils and rdmacm-utils, or libibverbs-utils and librdmacm-utils";
    let finding =
        Finding::error(RuleId::GateIncomplete, "the gate cannot test all of this node", remedy);
    (!reasons.is_empty()).then(|| finding.with_severity(Severity::Note).with_evidence(reasons))
}

/// Says that the gate will leave bandwidth out, for a reason that lies outside the node's programs.
pub fn bandwidth_unchecked(why: &str) -> Finding {
    let message = format!("the gate will not compare this node's bandwidth, since {why}");
    let remedy = "measure it with `ofedup bandwidth` before and after the rollout";
    Finding::error(RuleId::GateIncomplete, message, remedy).with_severity(Severity::Note)
}

pub(crate) fn transient_mounts(snapshot: &Snapshot, system: &System) -> Option<Finding> {
    let (_, mut others) = sort_mounts(snapshot, system);
    others.retain(|_, comeback| *comeback == Comeback::Never);
    let finding = Finding::error(
        RuleId::TransientMount,
        "some network mounts were made by hand, so the gate does not expect them after the reboot",
        "add them to /etc/fstab if they should return",
    );
    (!others.is_empty()).then(|| finding.with_severity(Severity::Note).with_evidence(others.keys()))
}

/// Warns of the site's gate commands that fail on a node as it is. Each is given with its complaint.
pub fn failing_commands(complaints: Vec<String>) -> Option<Finding> {
    let message = "a gate command fails before any change. Unless it passes with the change, the \
                   node will be rolled back";
    let remedy = "if it is meant for other nodes, move it to [group.NAME.gate]";
    let finding = Finding::error(RuleId::GateCommandFails, message, remedy);
    (!complaints.is_empty())
        .then(|| finding.with_severity(ofedup_model::Severity::Warning).with_evidence(complaints))
}
