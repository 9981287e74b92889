//! The commands with which each manager takes one interface down and brings it up.

use std::collections::BTreeSet;

use ofedup_model::{
    Snapshot,
    change::{Commands, LiveCommands},
    setup::network::{Format, is_ours},
};

use super::{
    addresses_of, commands, edits::Edits, format::Dialect, ports::Interface, profiles::uuid,
    routing,
};

/// Where netplan generates its files, of which we take one. It writes those of every interface, and
/// systemd would otherwise configure them all again.
const NETPLAN_SCRATCH: &str = "/run/ofedup-netplan";

struct Switch<'a> {
    name: &'a str,
    /// Of a child.
    parent: Option<&'a str>,
    netplan_ids: BTreeSet<&'a str>,
}

pub(super) fn of(
    name: &str,
    wanted: Option<(&Interface, Dialect)>,
    edits: &Edits<'_>,
    snapshot: &Snapshot,
) -> LiveCommands {
    if !ofedup_model::names::is_plain(name) {
        return LiveCommands::default();
    }
    let others = edits.netplan_ids.get(name).into_iter().flatten().map(String::as_str);
    let netplan_ids = others.chain([name]).collect();
    let switch =
        Switch { name, parent: name.split_once('.').map(|(parent, _)| parent), netplan_ids };
    let previous: Vec<_> = (edits.previous.get(name).into_iter().flatten())
        .filter_map(|profile| Some((Dialect::of(profile, snapshot)?, *profile)))
        .filter(|(dialect, _)| dialect.is_read(snapshot))
        .collect();
    let (old, new) =
        (previous.iter().map(|(dialect, _)| *dialect), wanted.map(|(_, dialect)| dialect));
    let involved: BTreeSet<Dialect> = old.chain(new).collect();
    let has_routes = wanted.is_some_and(|(interface, _)| !interface.routing.routes.is_empty());
    let clears_routes = has_routes || edits.had_routes(name);
    let stop: Vec<_> = involved
        .iter()
        .filter_map(|dialect| switch.down(*dialect))
        .chain(routing::clearing(name).into_iter().filter(|_| clears_routes))
        .chain([switch.clear()])
        .collect();
    let mut reload: Vec<_> = involved.iter().flat_map(|dialect| switch.reload(*dialect)).collect();
    reload.dedup();

    let mode = wanted
        .filter(|(interface, dialect)| dialect.may_ignore_mode() && interface.link.pkey.is_none());
    let mode = mode.and_then(|(interface, _)| Some(switch.mode(&interface.link.mode?.to_string())));
    let up = new.map(|dialect| switch.up(dialect, true));
    let back = previous.iter().find(|(_, profile)| !profile.manual).map(|(dialect, profile)| {
        switch.up(*dialect, snapshot.setup.text(profile.file()).is_some_and(is_ours))
    });
    let back = back.map_or_else(|| switch.by_hand(snapshot), |line| vec![line]);
    // A profile that names no mode or MTU leaves them as it finds them.
    let present = snapshot.interfaces().find(|(listed, _)| *listed == name).map(|(_, state)| state);
    let mut resets = Vec::new();
    if let Some((Interface { link, .. }, present)) =
        wanted.map(|(interface, _)| interface).zip(present)
    {
        let mode = present.mode.as_deref().filter(|mode| matches!(*mode, "connected" | "datagram"));
        resets.extend(link.mode.and(mode).map(|mode| switch.mode(mode)));
        resets.extend(
            link.mtu.and(present.mtu).map(|mtu| format!("ip link set dev {name} mtu {mtu}")),
        );
    }
    LiveCommands {
        apply: Commands {
            stop: commands(stop.clone()),
            start: commands(mode.into_iter().chain(reload.clone()).chain(up)),
        },
        undo: Commands {
            stop: commands(stop.into_iter().chain(resets)),
            start: commands(reload.into_iter().chain(back)),
        },
    }
}

impl Switch<'_> {
    fn down(&self, dialect: Dialect) -> Option<String> {
        let name = self.name;
        match dialect.format {
            _ if dialect.is_for_network_manager => Some(format!("nmcli device disconnect {name}")),
            Format::Ifupdown => Some(format!("ifdown --force {name}")),
            Format::Ifcfg | Format::Wicked => Some(format!("ifdown {name}")),
            _ => None,
        }
    }

    /// Clears the interface, since managers leave behind what they or others configured.
    fn clear(&self) -> String {
        match self.parent {
            Some(_) => format!("ip link delete dev {}", self.name),
            None => format!("ip address flush dev {} scope global", self.name),
        }
    }

    /// What a script or an admin had set up, and no profile brings back.
    fn by_hand(&self, snapshot: &Snapshot) -> Vec<String> {
        let (name, addresses) = (self.name, addresses_of(self.name, snapshot));
        if addresses.is_empty() {
            return Vec::new();
        }
        let child = name.split_once('.').map(|(parent, id)| {
            let is_vlan = snapshot.interface(name).is_some_and(|it| !it.is_ipoib);
            let kind = if is_vlan { "vlan id " } else { "ipoib pkey 0x" };
            format!("ip link add link {parent} name {name} type {kind}{id}")
        });
        let given =
            addresses.iter().map(|address| format!("ip address replace {address} dev {name}"));
        child.into_iter().chain([format!("ip link set dev {name} up")]).chain(given).collect()
    }

    fn mode(&self, mode: &str) -> String {
        format!("ip link set dev {} type ipoib mode {mode}", self.name)
    }

    fn reload(&self, dialect: Dialect) -> Vec<String> {
        let by_network_manager = "nmcli connection reload".to_owned();
        let by_networkd = "networkctl reload".to_owned();
        match (dialect.format, dialect.is_for_network_manager) {
            (Format::Netplan, true) => vec!["netplan generate".to_owned(), by_network_manager],
            (_, true) => vec![by_network_manager],
            (Format::Netplan, _) if self.parent.is_none() => {
                [self.generate(), vec![by_networkd]].concat()
            }
            (Format::Netplan | Format::Networkd, _) => vec![by_networkd],
            _ => Vec::new(),
        }
    }

    fn generate(&self) -> Vec<String> {
        let (scratch, live) = (NETPLAN_SCRATCH, "/run/systemd/network");
        let mut lines = vec![
            format!("mkdir -p {scratch}/etc {scratch}{live} {live}"),
            format!("ln -sfT /etc/netplan {scratch}/etc/netplan"),
            format!("netplan generate --root-dir {scratch}"),
        ];
        for file in self.netplan_ids.iter().map(|id| format!("10-netplan-{id}.network")) {
            lines.push(format!("rm -f {live}/{file}"));
            lines.push(format!("find {scratch}{live} -name {file} -exec cp -p -t {live} {{}} +"));
        }
        lines.push(format!("rm -rf {scratch}"));
        lines
    }

    fn up(&self, dialect: Dialect, is_ours: bool) -> String {
        let name = self.name;
        match (dialect.format, dialect.is_for_network_manager) {
            (_, true) if is_ours => format!("nmcli connection up uuid {}", uuid(name)),
            (_, true) => format!("nmcli device connect {name}"),
            // A child is made as its parent is configured.
            (Format::Netplan | Format::Networkd, _) => {
                format!("networkctl reconfigure {}", self.parent.unwrap_or(name))
            }
            _ => format!("ifup {name}"),
        }
    }
}
