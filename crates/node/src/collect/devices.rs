//! Adapters and ports, from sysfs.

use std::collections::{BTreeMap, BTreeSet};

use ofedup_model::snapshot::{Device, LinkLayer, Port, PortState};

use super::Gaps;
use crate::{Root, files::Files};

pub(super) fn read(root: &Root, gaps: &mut Gaps) -> Vec<Device> {
    // A capture may hold the PCI tree without the class directory.
    let on_pci = gaps
        .list(root, "/sys/bus/pci/devices")
        .into_iter()
        .map(|address| format!("/sys/bus/pci/devices/{address}/infiniband"));
    let mut directories = BTreeMap::new();
    for parent in on_pci.chain(["/sys/class/infiniband".to_owned()]) {
        directories.extend(
            gaps.list(root, &parent)
                .into_iter()
                .map(|name| (name.clone(), format!("{parent}/{name}"))),
        );
    }
    directories
        .into_iter()
        .filter(|(_, directory)| root.exists(directory))
        .map(|(name, directory)| device(root, name, &directory, gaps))
        .collect()
}

fn device(root: &Root, name: String, directory: &str, gaps: &mut Gaps) -> Device {
    let value = |file: &str| {
        root.value(&format!("{directory}/{file}"))
            .filter(|value| !value.is_empty() && value != file)
    };
    let numbers: BTreeSet<u32> = gaps
        .list(root, &format!("{directory}/ports"))
        .iter()
        .filter_map(|name| name.parse().ok())
        .collect();
    Device {
        name,
        guid: value("node_guid").filter(|guid| guid.chars().any(|c| c != '0' && c != ':')),
        firmware: value("fw_ver"),
        board_id: value("board_id"),
        ports: numbers
            .into_iter()
            .map(|number| port(root, number, &format!("{directory}/ports/{number}")))
            .collect(),
    }
}

fn port(root: &Root, number: u32, directory: &str) -> Port {
    let value = |file: &str| root.value(&format!("{directory}/{file}"));
    Port {
        number,
        state: value("state").and_then(|state| match state.split(':').next()? {
            "1" => Some(PortState::Down),
            "2" => Some(PortState::Init),
            "3" => Some(PortState::Armed),
            "4" | "5" => Some(PortState::Active),
            _ => None,
        }),
        link_layer: value("link_layer").and_then(|layer| match layer.as_str() {
            "InfiniBand" => Some(LinkLayer::Infiniband),
            "Ethernet" => Some(LinkLayer::Ethernet),
            _ => None,
        }),
        rate_mbps: value("rate")
            .and_then(|rate| Some((rate.split(' ').next()?.parse::<f64>().ok()? * 1000.0) as u32)),
        lid: value("lid").and_then(|lid| u32::from_str_radix(lid.strip_prefix("0x")?, 16).ok()),
        interface: value("gid_attrs/ndevs/0"),
    }
}

/// What udev would ask modprobe for, on the buses that adapters and boot disks sit on.
pub(super) fn modaliases(root: &Root) -> BTreeSet<String> {
    let on_bus = |bus: &str| {
        let directory = format!("/sys/bus/{bus}/devices");
        let devices = root.list(&directory).unwrap_or_default();
        devices
            .into_iter()
            .filter_map(move |device| root.value(&format!("{directory}/{device}/modalias")))
    };
    ["pci", "auxiliary", "virtio", "vmbus"].into_iter().flat_map(on_bus).collect()
}
