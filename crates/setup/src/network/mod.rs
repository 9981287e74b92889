//! The interfaces of a node's networks: their names, their profiles, and bringing them up.

mod activation;
mod device_names;
mod edits;
mod firewall;
mod format;
mod hosts;
mod interfaces;
mod naming;
mod ports;
mod profiles;
mod route_lines;
mod routing;
mod site;

use std::collections::BTreeSet;

use ofedup_model::{
    Change, Finding, Needs, RuleId, Snapshot,
    change::{LiveCommands, Replacement},
    setup::network::{Format, IpNet, Link, NAMING_RULES, Network},
};

use crate::{Declared, Draft, Node, draft::live_setting};
use edits::Edits;
use format::Dialect;
use ports::Interface;
use routing::Routing;

impl Declared for Network {
    fn draft(&self, node: &Node<'_>, draft: &mut Draft<'_>) {
        if let Err(finding) = try_draft(self, node.snapshot, draft) {
            draft.findings.push(*finding);
        }
    }

    fn unmet(&self, snapshot: &Snapshot) -> Vec<String> {
        let of_link = |link| {
            let lacks = lacks(link, &Routing::of(link, &self.links), snapshot);
            lacks.into_iter().chain(device_names::misnamed(link, snapshot))
        };
        let arp = routing::unmet_arp_settings(&self.links, snapshot);
        self.links.iter().flat_map(of_link).chain(arp).collect()
    }
}

/// A finding after which nothing is planned, since half a network is worse than none.
type Refusal = Box<Finding>;

fn refusal(rule: RuleId, message: String, remedy: &str) -> Refusal {
    Box::new(Finding::error(rule, message, remedy))
}

/// Splits command lines into words. Every name in them has been checked to be one word.
fn commands(lines: impl IntoIterator<Item = String>) -> Vec<Vec<String>> {
    lines.into_iter().map(|line| line.split(' ').map(str::to_owned).collect()).collect()
}

fn try_draft(network: &Network, snapshot: &Snapshot, draft: &mut Draft<'_>) -> Result<(), Refusal> {
    if let Some(link) = network.links.iter().find(|link| link.addresses.is_empty()) {
        let message = format!("the Ethernet address that {} goes by is unknown", link.network);
        let remedy = "run `ofedup net lock --all`, which asks the nodes for it";
        return Err(refusal(RuleId::AddressUnknown, message, remedy));
    }
    if !network.links.is_empty() {
        site::check_all_read(snapshot)?;
    }
    let mut interfaces = ports::place(&network.links, snapshot, &mut draft.findings)?;
    let mut edits = Edits::removing_ours(snapshot);
    device_names::add(&interfaces, snapshot, &mut edits, draft)?;
    let mut dialect = None;
    if !interfaces.is_empty() {
        let chosen = Dialect::choose(network, &interfaces, snapshot, &mut draft.findings)?;
        edits.write(NAMING_RULES, naming::rules(&interfaces, chosen, snapshot), None);
        interfaces.retain(|interface| {
            interface.is_declared || !site::configures(interface, chosen, snapshot)
        });
        ports::check_vlan_mtus(&interfaces, snapshot)?;
        for interface in &interfaces {
            site::set_aside(interface, chosen, snapshot, &mut edits)?;
        }
        for interface in &interfaces {
            profiles::write(interface, &interfaces, chosen, snapshot, &mut edits)?;
        }
        dialect = Some(chosen);
    }
    interfaces::source_ours(
        dialect.is_some_and(|chosen| chosen.format == Format::Ifupdown),
        &mut edits,
    );

    routing::add_arp_settings(&network.links, snapshot, draft);
    let mut touched = edits.add_to(draft);
    touched
        .extend(interfaces.iter().filter(|interface| interface.is_renamed()).map(Interface::name));
    // Its files are right, but someone has changed it by hand, or its manager has not read them.
    let has_drifted = |interface: &&Interface| {
        let is_there = snapshot.interfaces().any(|(name, _)| name == interface.name());
        let is_read = snapshot.setup.network.addresses.is_some() && snapshot.live.is_some();
        // Some managers give an address only to a link that is up, and a run cannot mend a cable.
        let has_no_link = snapshot.interfaces().any(|(name, state)| {
            name == interface.link.interface && state.has_carrier == Some(false)
        });
        interface.is_declared
            && is_read
            && (is_there || interface.link.is_child())
            && !has_no_link
            && !lacks(&interface.link, &interface.routing, snapshot).is_empty()
    };
    touched.extend(interfaces.iter().filter(has_drifted).map(Interface::name));
    // A child goes down with its parent.
    let orphans = interfaces.iter().filter(|interface| touched.contains(&interface.link.interface));
    touched.extend(orphans.map(Interface::name).collect::<Vec<_>>());
    for name in touched.iter().filter(|_| !snapshot.setup.is_empty()) {
        let wanted = interfaces.iter().find(|interface| interface.name() == *name);
        let commands = activation::of(name, wanted.zip(dialect), &edits, snapshot);
        draft.changes.push(setting(name, wanted, commands, snapshot));
    }
    Ok(())
}

fn addresses_of(name: &str, snapshot: &Snapshot) -> BTreeSet<IpNet> {
    let all = snapshot.setup.network.addresses.as_ref();
    all.and_then(|all| all.get(name)).cloned().unwrap_or_default()
}

fn setting(
    name: &str,
    wanted: Option<&Interface>,
    commands: LiveCommands,
    snapshot: &Snapshot,
) -> Change {
    let present = wanted.and_then(|interface| interface.present_name.as_deref()).unwrap_or(name);
    let had = addresses_of(present, snapshot);
    let keeps = wanted.map_or(&[][..], |interface| &interface.link.addresses);
    let lost: Vec<_> = had.iter().filter(|address| !keeps.contains(address)).collect();
    // LNet takes its address when it starts, and does not let go of it while Lustre is mounted.
    let mut nids = snapshot.system.iter().flat_map(|system| &system.lnet_addresses);
    let moves_lnet = nids.any(|nid| {
        let is_it = |address: &IpNet| nid.starts_with(&format!("{}@", address.addr()));
        had.iter().any(is_it) && !keeps.iter().any(is_it)
    });
    let needs = if present != name || moves_lnet { Needs::Reboot } else { Needs::Drain };
    let before = [present.to_owned()].into_iter().chain(had.iter().map(IpNet::to_string));
    let before = before.skip(usize::from(present == name)).collect::<Vec<_>>().join(" ");
    let after = wanted.map(|Interface { link, routing, .. }| {
        let addresses = link.addresses.iter().map(IpNet::to_string);
        let routes = routing.routes.iter().filter(|route| route.table.is_none());
        let routes =
            routes.filter_map(|route| Some(format!("route {} via {}", route.to, route.via?)));
        let table = routing.sources.first().map(|_| format!("table {}", routing.number));
        let rest =
            [link.mode.map(|mode| mode.to_string()), link.mtu.map(|mtu| format!("mtu {mtu}"))];
        let words: Vec<_> =
            addresses.chain(rest.into_iter().flatten()).chain(routes).chain(table).collect();
        if words.is_empty() { "up".to_owned() } else { words.join(" ") }
    });
    let values = Replacement { before: Some(before).filter(|text| !text.is_empty()), after };
    let change = Change::new(live_setting(format!("interface {name}"), values, commands), needs);
    Change { expected_losses: lost.iter().map(ToString::to_string).collect(), ..change }
}

fn lacks(link: &Link, routing: &Routing, snapshot: &Snapshot) -> Vec<String> {
    let (name, Some(interfaces)) = (link.name(), &snapshot.sysfs.interfaces) else {
        return Vec::new();
    };
    let Some(interface) = interfaces.get(&name) else {
        return vec![format!("there is no interface {name}")];
    };
    let mut lacks = Vec::from_iter(naming::misplaced(link, snapshot));
    if snapshot.setup.network.addresses.is_some() {
        let has = addresses_of(&name, snapshot);
        let absent = link.addresses.iter().filter(|address| !has.contains(address));
        lacks.extend(absent.map(|address| format!("{name} lacks the address {address}")));
    } else if snapshot.system.is_some() {
        lacks.push(format!("the addresses of {name} could not be read"));
    }
    lacks.extend(routing.lacks(&name, snapshot));
    let modes = link.mode.map(|mode| mode.to_string()).zip(interface.mode.as_ref());
    if let Some((wanted, mode)) = modes.filter(|(wanted, mode)| wanted != *mode) {
        lacks.push(format!("{name} is in {mode} mode, not {wanted}"));
    }
    if let Some((wanted, mtu)) = link.mtu.zip(interface.mtu).filter(|(wanted, mtu)| wanted != mtu) {
        lacks.push(format!("{name} has the MTU {mtu}, not {wanted}"));
    }
    lacks
}
