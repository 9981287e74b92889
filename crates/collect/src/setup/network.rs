//! Interface files, `/etc/hosts` and the firewall's files, with what the running system has of them.

mod firewall;
mod routing;

use std::collections::BTreeSet;

use ofedup_formats::network::{Kind, Manager, Profile};
use ofedup_model::setup::{
    Area,
    network::{self, Format},
};

use super::Reader;
use crate::{boot_scripts::enabled_units, files::Files};

const SERVICES: [(&str, Format); 5] = [
    ("NetworkManager.service", Format::NetworkManager),
    ("network.service", Format::Ifcfg),
    ("wicked.service", Format::Wicked),
    ("systemd-networkd.service", Format::Networkd),
    ("networking.service", Format::Ifupdown),
];

pub(super) fn read(area: Area, reader: &mut Reader<'_>) {
    match area {
        Area::Hosts => reader.file(network::HOSTS_FILE),
        Area::Firewall => firewall::read(reader),
        _ => {
            interface_files(reader);
            routing::read(reader);
            reader.facts.network.managers = managers(reader);
        }
    }
}

/// The files of other interfaces stay behind, with whatever secrets they hold.
fn interface_files(reader: &mut Reader<'_>) {
    let (root, snapshot) = (reader.root, reader.snapshot);
    let carries_rdma = |profile: &Profile| {
        let mut names = snapshot.ports().flat_map(|(_, port)| &port.interfaces);
        profile.kind == Kind::Infiniband
            || names.any(|name| {
                let parent = profile.interface.as_deref().and_then(|it| it.split('.').next());
                profile.may_name(name) || parent == Some(name)
            })
    };
    for profile in
        snapshot.settings.profiles.iter().filter(|profile| profile.manager != Manager::Udev)
    {
        let path = profile.file();
        if carries_rdma(profile) || root.text(path).is_ok_and(|text| network::is_ours(&text)) {
            reader.file(path);
        }
    }
    reader.file(network::NAMING_RULES);
    reader.file(network::DEVICE_RULES);
    reader.file(network::DEVICE_SCRIPT);
    reader.file(network::INTERFACES_FILE);
    reader.files(network::REPLACED_DIRECTORY, |_| true);
    let names = reader.errors.list(root, network::NETWORKD_DIRECTORY);
    for name in names.iter().filter(|name| name.ends_with(".network.d")) {
        let directory = format!("{}/{name}", network::NETWORKD_DIRECTORY);
        reader.files(&directory, |name| name.starts_with("ofedup-"));
    }
}

fn managers(reader: &mut Reader<'_>) -> BTreeSet<Format> {
    let (root, enabled) = (reader.root, enabled_units(reader.root, reader.errors));
    let services = SERVICES.into_iter().filter(|(unit, _)| enabled.contains(*unit));
    let mut found: BTreeSet<_> = services.map(|(_, format)| format).collect();
    let scripts = reader.errors.list(root, "/etc/rc.d/rc3.d");
    if scripts.iter().any(|name| name.starts_with('S') && name.get(3..) == Some("network")) {
        found.insert(Format::Ifcfg);
    }
    // Its generator starts systemd-networkd, which then need not be enabled.
    if root.exists("/usr/sbin/netplan") {
        found.insert(Format::Netplan);
    }
    found
}
