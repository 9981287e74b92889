//! A link's routes, and what rails need that share a subnet or a destination.
//!
//! Linux answers ARP for any of its addresses on any interface, and sends by the first route that
//! fits. RDMA then resolves an address to the wrong port. So each such rail answers only for its own
//! address, and has a routing table that a rule picks by the source address.

use std::net::IpAddr;

use ofedup_base::Digest;
use ofedup_model::{
    Change, Needs, Snapshot,
    change::{Commands, LiveCommands, Replacement},
    setup::network::{FIRST_TABLE, HEADING, IpNet, Link, RAIL_SYSCTLS, SYSCTL_FILE},
};

use super::commands;
use crate::{Draft, draft::live_setting};

/// After the kernel's table of local addresses, and before the main one.
pub(super) const RULE_PRIORITY: u32 = 1000;

#[derive(Debug, Clone, Default)]
pub(super) struct Routing {
    /// The number of its table, and the metric of all its routes. That is so high that none of them
    /// displaces a route of the site's to the same destination.
    pub number: u32,
    pub routes: Vec<KernelRoute>,
    /// The addresses whose traffic takes its table.
    pub sources: Vec<IpAddr>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct KernelRoute {
    pub to: IpNet,
    pub via: Option<IpAddr>,
    /// Absent for the main table.
    pub table: Option<u32>,
}

/// It follows from the name alone, so that adding a rail renumbers no other.
pub(super) fn number(interface: &str) -> u32 {
    let hash = u32::from_str_radix(&Digest::of(interface).short()[..7], 16).unwrap_or_default();
    FIRST_TABLE + hash % 900_000
}

/// Whether another of the node's links leads to some of the same addresses.
fn is_shared(link: &Link, all: &[Link]) -> bool {
    fn reach(link: &Link) -> impl Iterator<Item = IpNet> {
        link.addresses.iter().map(IpNet::trunc).chain(link.routes.iter().map(|route| route.to))
    }
    let others = all.iter().filter(|other| other.name() != link.name());
    let overlaps =
        |theirs: IpNet| reach(link).any(|ours| ours.contains(&theirs) || theirs.contains(&ours));
    !link.without_source_routing && others.flat_map(reach).any(overlaps)
}

impl Routing {
    pub fn of(link: &Link, all: &[Link]) -> Self {
        let number = number(&link.name());
        let declared = link.routes.iter().filter_map(|route| {
            Some(KernelRoute {
                to: route.to,
                via: Some(route.gateway(&link.addresses)?),
                table: None,
            })
        });
        let mut routing = Self { number, routes: declared.clone().collect(), sources: Vec::new() };
        if is_shared(link, all) {
            let subnets = link.addresses.iter().map(|it| KernelRoute {
                to: it.trunc(),
                via: None,
                table: None,
            });
            let in_table =
                subnets.chain(declared).map(|route| KernelRoute { table: Some(number), ..route });
            routing.routes.extend(in_table);
            routing.sources.extend(link.addresses.iter().map(IpNet::addr));
        }
        routing
    }

    pub fn routes_of_family(&self, is_ipv4: bool) -> impl Iterator<Item = &KernelRoute> {
        self.routes.iter().filter(move |route| route.to.addr().is_ipv4() == is_ipv4)
    }

    pub fn sources_of_family(&self, is_ipv4: bool) -> impl Iterator<Item = &IpAddr> {
        self.sources.iter().filter(move |source| source.is_ipv4() == is_ipv4)
    }

    /// A route in the words of `ip route`.
    pub fn route_words(&self, route: &KernelRoute, interface: &str) -> String {
        let via = route.via.map(|via| format!(" via {via}")).unwrap_or_default();
        let table = route.table.map(|table| format!(" table {table}")).unwrap_or_default();
        format!("{}{via} dev {interface} metric {}{table}", route.to, self.number)
    }

    /// A rule in the words of `ip rule`.
    pub fn rule_words(&self, source: &IpAddr) -> String {
        format!("priority {RULE_PRIORITY} from {} table {}", IpNet::from(*source), self.number)
    }

    /// The routes and rules that the running kernel does not have.
    pub fn lacks(&self, interface: &str, snapshot: &Snapshot) -> Vec<String> {
        let facts = &snapshot.setup.network;
        if facts.addresses.is_none() {
            return Vec::new();
        }
        let is_there = |route: &&KernelRoute| {
            let to = match route.to.prefix_len() {
                0 => "default".to_owned(),
                length if length == route.to.max_prefix_len() => route.to.addr().to_string(),
                _ => route.to.to_string(),
            };
            let mut listed = facts.routes.iter().flatten();
            listed.any(|it| {
                (&*it.interface, &it.to, it.via, it.table)
                    == (interface, &to, route.via, route.table)
            })
        };
        let routes = self.routes.iter().filter(|route| !is_there(route));
        let routes =
            routes.map(|route| format!("there is no route {}", self.route_words(route, interface)));
        let rules =
            self.sources.iter().filter(|source| !facts.rules.contains(&(**source, self.number)));
        routes
            .chain(rules.map(|source| format!("there is no rule {}", self.rule_words(source))))
            .collect()
    }
}

/// The commands that take away what outlasts an interface's addresses.
pub(super) fn clearing(interface: &str) -> [String; 3] {
    let number = number(interface);
    [
        format!("ip -4 rule delete priority {RULE_PRIORITY} table {number}"),
        format!("ip -6 rule delete priority {RULE_PRIORITY} table {number}"),
        format!("ip -6 route flush table all dev {interface} metric {number}"),
    ]
}

fn with_arp_settings(links: &[Link]) -> impl Iterator<Item = String> {
    let has_ipv4 = |link: &&Link| link.addresses.iter().any(|address| address.addr().is_ipv4());
    links.iter().filter(has_ipv4).filter(|link| is_shared(link, links)).map(Link::name)
}

/// The settings of an interface that have another value now, each with that value and the right one.
fn wrong_sysctls<'a>(
    interface: &'a str,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'static str, Option<u32>, u32)> + 'a {
    let value =
        move |name| snapshot.setup.network.sysctls.get(&format!("{interface}/{name}")).copied();
    let all = RAIL_SYSCTLS.into_iter().map(move |(name, wanted)| (name, value(name), wanted));
    all.filter(|(_, now, wanted)| *now != Some(*wanted))
}

/// systemd applies an interface's lines of the file whenever that interface appears.
pub(super) fn add_arp_settings(links: &[Link], snapshot: &Snapshot, draft: &mut Draft<'_>) {
    let key = |interface: &str, name: &str| format!("net/ipv4/conf/{interface}/{name}");
    let lines = with_arp_settings(links)
        .flat_map(|it| RAIL_SYSCTLS.map(|(name, value)| format!("{} = {value}\n", key(&it, name))));
    let text = Some(String::from_iter(lines)).filter(|lines| !lines.is_empty());
    if text.is_some() || snapshot.setup.text(SYSCTL_FILE).is_some() {
        draft.file(SYSCTL_FILE, text.map(|lines| format!("# {HEADING}\n{lines}")), Needs::Nothing);
    }
    for interface in with_arp_settings(links).filter(|_| snapshot.live.is_some()) {
        let wrong = Vec::from_iter(wrong_sysctls(&interface, snapshot));
        if wrong.is_empty() {
            continue;
        }
        // `-e` passes over an interface that its manager has still to make.
        let set = |name, value| format!("sysctl -e -w {}={value}", key(&interface, name));
        let apply = wrong.iter().map(|&(name, _, wanted)| set(name, wanted));
        let undo = wrong.iter().filter_map(|&(name, now, _)| Some(set(name, now?)));
        let switch = LiveCommands {
            apply: Commands { stop: Vec::new(), start: commands(apply) },
            undo: Commands { stop: Vec::new(), start: commands(undo) },
        };
        let listed = |values: Vec<String>| Some(values.join(" ")).filter(|text| !text.is_empty());
        let values = Replacement {
            before: listed(
                wrong
                    .iter()
                    .filter_map(|(name, now, _)| Some(format!("{name}={}", (*now)?)))
                    .collect(),
            ),
            after: listed(
                wrong.iter().map(|(name, _, wanted)| format!("{name}={wanted}")).collect(),
            ),
        };
        draft.changes.push(Change::new(
            live_setting(format!("sysctls of {interface}"), values, switch),
            Needs::Drain,
        ));
    }
}

pub(super) fn unmet_arp_settings(links: &[Link], snapshot: &Snapshot) -> Vec<String> {
    let of_interface = |interface: String| {
        let wrong = wrong_sysctls(&interface, snapshot);
        Vec::from_iter(wrong.filter_map(|(name, now, wanted)| {
            Some(format!("{interface} has {name}={}, not {wanted}", now?))
        }))
    };
    with_arp_settings(links).flat_map(of_interface).collect()
}
