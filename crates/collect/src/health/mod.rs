//! What only `doctor` and `inspect` read of a running node: its log, routes, QoS and GPU driver.

pub(super) mod history;
mod kernel_log;
mod nvidia;
pub(crate) mod qos;

use ofedup_formats::routes;
use ofedup_model::{Snapshot, snapshot::Ipv4};

use crate::{ReadErrors, Root, files::Files};

const IPV4_SETTINGS: [&str; 4] = ["arp_ignore", "arp_announce", "arp_filter", "rp_filter"];

pub(super) fn read_into(snapshot: &mut Snapshot, root: &Root, errors: &mut ReadErrors) {
    snapshot.nvidia = nvidia::read(root, snapshot, errors);
    if snapshot.adapters().next().is_some() || snapshot.devices.iter().any(|it| it.pci.is_some()) {
        snapshot.kernel_log = kernel_log::read(root, snapshot, errors);
    }
    if !snapshot.devices.is_empty() || !snapshot.settings.lnet.is_empty() {
        snapshot.ipv4 = Some(ipv4(root, snapshot, errors));
    }
    qos::read_into(snapshot, root, errors);
}

fn ipv4(root: &Root, snapshot: &Snapshot, errors: &mut ReadErrors) -> Ipv4 {
    let routes = errors.text(root, "/proc/net/route").map(|text| routes::parse(&text));
    // Only an interface with a route can share a subnet.
    let rdma = snapshot.rdma_interfaces();
    let routed = routes.iter().flatten().map(|route| route.interface.as_str());
    let owners = std::collections::BTreeSet::from_iter(routed.filter(|name| rdma.contains(name)));
    let keys = (owners.into_iter().chain(["all"]))
        .flat_map(|owner| IPV4_SETTINGS.map(|name| format!("{owner}/{name}")));
    let setting = |key: String| {
        let value = root.value(&format!("/proc/sys/net/ipv4/conf/{key}"))?.parse().ok()?;
        Some((key, value))
    };
    Ipv4 {
        settings: keys.filter_map(setting).collect(),
        addresses: errors.text(root, "/proc/net/fib_trie").map(|it| routes::local_addresses(&it)),
        routes,
    }
}
