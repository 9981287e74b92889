//! The tests of devices, traffic and GPUs that a node can run, and those that a gate demands.

use std::collections::{BTreeMap, BTreeSet};

use ofedup_model::{
    Change, Snapshot,
    bandwidth::BANDWIDTH_PROGRAM,
    change,
    gate::{Check, DEVINFO, PINGPONG, Probe, RPING},
    setup::network::IpNet,
};

use super::GateCriteria;

/// The packages that hold each tool, in the Debian and the RPM families.
const PACKAGES: [(&str, [&str; 2]); 4] = [
    (BANDWIDTH_PROGRAM, ["perftest", "perftest"]),
    (DEVINFO, ["ibverbs-utils", "libibverbs-utils"]),
    (PINGPONG, ["ibverbs-utils", "libibverbs-utils"]),
    (RPING, ["rdmacm-utils", "librdmacm-utils"]),
];

/// Every test that the node's hardware calls for, whether or not it has the program.
pub(super) fn wanted_probes(snapshot: &Snapshot) -> BTreeMap<Check, Probe> {
    let mut probes = BTreeMap::new();
    for device in &snapshot.devices {
        let name = || device.name.clone();
        let open = |port| (Check::Open(device.lasting_name(port)), Probe::Open { device: name() });
        probes.extend(device.ports.first().map(open));
        for port in device.ports.iter().filter(|port| port.is_active()) {
            let probe = Probe::Pingpong {
                device: name(),
                port: port.number,
                is_roce: !port.is_infiniband(),
            };
            probes.insert(Check::Pingpong(device.lasting_name(port)), probe);
        }
    }
    let networks = snapshot.system.iter().flat_map(|system| &system.rdma_addresses);
    let addresses = networks.filter_map(|network| Some(network.parse::<IpNet>().ok()?.addr()));
    probes.extend(addresses.map(|address| (Check::Rping(address), Probe::Rping(address))));
    for (address, gpu) in snapshot.sysfs.pci.iter().filter(|(_, function)| function.is_gpu()) {
        let probe = match gpu.driver.as_deref() {
            Some("nvidia") => Probe::NvidiaGpu(address.clone()),
            Some("amdgpu" | "i915" | "xe") => Probe::RenderNode(address.clone()),
            _ => continue,
        };
        probes.insert(Check::Gpu(address.clone()), probe);
    }
    probes
}

/// The tests for which the node has the program.
pub fn possible_probes(snapshot: &Snapshot) -> BTreeMap<Check, Probe> {
    let mut probes = wanted_probes(snapshot);
    probes.retain(|_, probe| probe.tool().is_none_or(|tool| !lacks(snapshot, tool)));
    probes
}

pub(super) fn lacks(snapshot: &Snapshot, tool: &str) -> bool {
    snapshot.system.as_ref().is_some_and(|system| system.gate.missing_tools.contains(tool))
}

pub(super) fn removes(changes: &[Change], tool: &str) -> bool {
    let packages = PACKAGES.iter().filter(|(name, _)| *name == tool).flat_map(|(_, names)| names);
    let mut removed = change::packages(changes).filter(|package| package.after.is_none());
    removed.any(|package| packages.clone().any(|name| *name == package.name))
}

impl GateCriteria<'_> {
    /// The tests that passed before the change, and one for each device that has another name.
    /// A port, an address or a GPU that has gone is a loss by itself.
    pub fn probes(&self, snapshot: &Snapshot) -> Vec<Probe> {
        let baseline = self.baseline();
        let mut probes = wanted_probes(snapshot);
        probes.retain(|check, probe| {
            baseline.passing_checks.contains(check)
                && probe.tool().is_none_or(|tool| !self.may_lack(snapshot, tool))
        });
        let renamed = snapshot.ports().filter_map(|(device, port)| {
            let old = baseline.device_names.get(&device.lasting_name(port))?;
            (*old != device.name).then(|| (old.clone(), device.name.clone()))
        });
        let renamed = BTreeSet::from_iter(renamed).into_iter();
        probes.into_values().chain(renamed.map(|(old, new)| Probe::Renamed { old, new })).collect()
    }

    /// Whether a tool has gone with the admin's consent: by the approved change, or since then.
    pub fn may_lack(&self, snapshot: &Snapshot, tool: &str) -> bool {
        let is_removed = !self.is_rollback() && removes(&self.transaction.changes, tool);
        lacks(snapshot, tool) && (is_removed || self.is_baseline_old())
    }
}
