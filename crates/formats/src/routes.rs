//! The kernel's routes, rules and addresses, as `/proc/net` and `ip` list them.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr},
};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub interface: String,
    pub destination: Ipv4Addr,
    pub prefix_length: u32,
    pub has_gateway: bool,
}

impl Route {
    /// The subnet that it puts on the interface's own link, if it does.
    pub fn local_subnet(&self) -> Option<String> {
        let is_subnet = (1..32).contains(&self.prefix_length) && !self.destination.is_link_local();
        (is_subnet && !self.has_gateway)
            .then(|| format!("{}/{}", self.destination, self.prefix_length))
    }
}

/// Reads `/proc/net/route`, whose addresses are in the byte order of a little-endian machine.
pub fn parse(text: &str) -> Vec<Route> {
    let route = |line: &str| {
        let columns: Vec<&str> = line.split_whitespace().collect();
        let number = |index: usize| u32::from_str_radix(columns.get(index)?, 16).ok();
        Some(Route {
            interface: (*columns.first()?).to_owned(),
            destination: number(1)?.to_le_bytes().into(),
            has_gateway: number(2)? != 0,
            prefix_length: number(7)?.count_ones(),
        })
    };
    text.lines().filter_map(route).collect()
}

/// Reads the node's own addresses from `/proc/net/fib_trie`.
pub fn local_addresses(text: &str) -> BTreeSet<Ipv4Addr> {
    let mut leaf = None;
    let local = |line: &str| {
        if let Some(address) = line.strip_prefix("|-- ") {
            leaf = address.parse().ok();
        }
        leaf.filter(|_| line == "/32 host LOCAL")
    };
    text.lines().map(str::trim).filter_map(local).collect()
}

/// A route as `ip -o route show table all` prints it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedRoute {
    /// `default`, an address, or a subnet.
    pub to: String,
    pub via: Option<IpAddr>,
    pub interface: String,
    /// Absent for the main table, and for one that has a name.
    pub table: Option<u32>,
    pub metric: u32,
}

fn after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_whitespace().skip_while(|word| *word != key).nth(1)
}

/// The routes that have an interface and a metric.
pub fn listed_routes(listing: &str) -> Vec<ListedRoute> {
    let route = |line: &str| {
        Some(ListedRoute {
            to: line.split_whitespace().next()?.to_owned(),
            via: after(line, "via").and_then(|word| word.parse().ok()),
            interface: after(line, "dev")?.to_owned(),
            table: after(line, "table").and_then(|word| word.parse().ok()),
            metric: after(line, "metric")?.parse().ok()?,
        })
    };
    listing.lines().filter_map(route).collect()
}

/// The rules of `ip rule show` that lead from one address to a numbered table.
pub fn listed_rules(listing: &str) -> Vec<(IpAddr, u32)> {
    let rule =
        |line| Some((after(line, "from")?.parse().ok()?, after(line, "lookup")?.parse().ok()?));
    listing.lines().filter_map(rule).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_route_is_read_as_the_kernel_printed_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (length, gateway) = (rng.u32(1..=32), rng.u32(..2));
            let mask = u32::MAX << (32 - length);
            let destination = Ipv4Addr::from(rng.u32(..) & mask);
            let text = format!(
                "Iface\tDestination\tGateway\nib0\t{:08X}\t{gateway:08X}\t0001\t0\t0\t0\t{:08X}\t0\r\n",
                u32::from_le_bytes(destination.octets()),
                mask.swap_bytes()
            );
            let (interface, has_gateway) = ("ib0".to_owned(), gateway != 0);
            let expected = Route { interface, destination, prefix_length: length, has_gateway };
            assert_eq!(parse(&text), [expected]);
        }
    }

    #[test]
    fn any_listed_route_and_rule_keeps_its_table() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (via, table) = (IpAddr::from(Ipv4Addr::from(rng.u32(..))), rng.u32(..));
            let listing = format!(
                "default via {via} dev ib0.8001 table {table} proto static metric 7 linkdown \n\
                 local 10.0.0.1 dev ib0 table local proto kernel scope host\n"
            );
            let (to, interface) = ("default".to_owned(), "ib0.8001".to_owned());
            let route =
                ListedRoute { to, via: Some(via), interface, table: Some(table), metric: 7 };
            assert_eq!(listed_routes(&listing), [route]);
            let rules = format!(
                "0:\tfrom all lookup local\n1000:\tfrom {via} lookup {table} proto static\n"
            );
            assert_eq!(listed_rules(&rules), [(via, table)]);
        }
    }

    #[test]
    fn only_local_leaves_are_addresses() {
        let text = "Main:\n  +-- 10.0.0.0/24 2 0 2\n     |-- 10.0.0.0\n        /24 link UNICAST\n     \
                    |-- 10.0.0.5\n        /32 host LOCAL\n     |-- 10.0.0.255\n        /32 link BROADCAST\n";
        assert_eq!(local_addresses(text), [Ipv4Addr::new(10, 0, 0, 5)].into());
    }
}
