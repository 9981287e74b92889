//! How each RoCE port marks and pauses its traffic.

use std::{collections::BTreeMap, time::Duration};

use ofedup_model::{
    Snapshot,
    setup::qos::{DSCP_MAP, ECN, PFC, TOS, TRAFFIC_CLASS, TRUST, priority_list},
    snapshot::Port,
};
use ofedup_os::{
    parallel,
    process::{self, CommandExt, within},
};

use crate::{ReadErrors, Root, files::Files, watchdog};

pub(super) fn read_into(snapshot: &mut Snapshot, root: &Root, errors: &mut ReadErrors) {
    let hardware =
        snapshot.devices.iter_mut().filter(|it| it.pci.is_some() && !it.is_virtual_function);
    let ports =
        hardware.flat_map(|device| device.ports.iter_mut().map(|port| (&device.name, port)));
    let mut ports: Vec<_> =
        ports.filter(|(_, port)| port.is_active() && !port.is_infiniband()).collect();
    if ports.is_empty() {
        return;
    }
    let places = ports.iter().map(|(device, port)| Place::of(device, port)).collect();
    for ((_, port), settings) in ports.iter_mut().zip(settings(places, root, errors)) {
        port.qos = settings;
    }
}

/// What can be read of each port, as values by the names of the settings.
pub(crate) fn settings(
    places: Vec<Place>,
    root: &Root,
    errors: &mut ReadErrors,
) -> Vec<BTreeMap<String, String>> {
    let has_dcb = root.is_this_machine() && process::find("dcb").is_some();
    let by_dcb =
        parallel::map(&places, 8, |place| by_dcb(place.interface.as_ref().filter(|_| has_dcb)));
    // The driver asks the firmware for these.
    let in_files: Vec<_> = watchdog::watch(root, errors, move |root, _| {
        places.iter().map(|place| in_files(root, place)).collect()
    });
    let known = |(by_dcb, in_files): ([Setting; 3], [Setting; 4])| {
        let settings = by_dcb.into_iter().chain(in_files);
        settings.filter_map(|(name, value)| Some((name.into(), value?))).collect()
    };
    by_dcb.into_iter().zip(in_files).map(known).collect()
}

#[derive(Clone)]
pub(crate) struct Place {
    device: String,
    port: u32,
    interface: Option<String>,
}

impl Place {
    pub fn of(device: &str, port: &Port) -> Self {
        let interface = port.interface.as_ref().or(port.interfaces.first()).cloned();
        Self { device: device.to_owned(), port: port.number, interface }
    }
}

type Setting = (&'static str, Option<String>);

fn by_dcb(interface: Option<&String>) -> [Setting; 3] {
    let shown = |object, what| dcb(object, interface?, what);
    // The driver trusts DSCP exactly while it has an entry for one.
    let entries = shown("app", "dscp-prio");
    let trust =
        entries.as_ref().map(|all| if all.contains(':') { "dscp" } else { "pcp" }.to_owned());
    let map =
        entries.map(|all| priority_list(all.split_whitespace().filter(|it| it.contains(':'))));
    let pfc = shown("pfc", "prio-pfc").map(|states| {
        priority_list(states.split_whitespace().filter_map(|it| it.strip_suffix(":on")))
    });
    [(TRUST, trust), (DSCP_MAP, map), (PFC, pfc)]
}

fn in_files(root: &Root, Place { device, port, interface }: &Place) -> [Setting; 4] {
    let of_interface =
        |name: &str| root.value(&format!("/sys/class/net/{}/{name}", interface.as_ref()?));
    let ecn: Option<Vec<_>> =
        (0..8).map(|priority| of_interface(&format!("ecn/roce_rp/enable/{priority}"))).collect();
    let ecn = ecn.map(|states| {
        priority_list(
            (0..8).zip(states).filter(|(_, state)| state == "1").map(|(at, _)| at.to_string()),
        )
    });
    let class = root.value(&format!("/sys/class/infiniband/{device}/tc/{port}/traffic_class"));
    [
        (TRUST, of_interface("qos/trust")),
        (ECN, ecn),
        (TOS, roce_tos(root, device, *port)),
        (TRAFFIC_CLASS, class.map(|text| if text.is_empty() { "none".into() } else { text })),
    ]
}

/// The ToS of a port's connections. configfs shows it only in a directory that somebody has made, so
/// otherwise it is the value that our unit has read back.
pub fn roce_tos(root: &Root, device: &str, port: u32) -> Option<String> {
    let read_back = || {
        let path = format!("/sys/class/infiniband/{device}/ports/{port}/gid_attrs/ndevs/0");
        root.value(&format!("/run/ofedup-qos/{}.tos", root.value(&path)?))
    };
    root.value(&format!("/sys/kernel/config/rdma_cm/{device}/ports/{port}/default_roce_tos"))
        .or_else(read_back)
}

/// What `dcb` shows, such as `prio-pfc 0:off 1:on`. It fails for a driver without DCB.
fn dcb(object: &str, interface: &str, what: &str) -> Option<String> {
    within("dcb", Duration::from_secs(3))
        .args(["-N", object, "show", "dev", interface, what])
        .run()
        .ok()
}
