//! The addresses in the words of other programs.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
};

use ofedup_model::{BadInput, setup::network::IpNet};

use super::{Assignment, Declared, Member};

pub(super) const LABEL_RULE: &str =
    "a name in DNS has up to 63 letters, digits and hyphens between dots, and no hyphen at an end";

pub struct Zone {
    pub name: String,
    pub text: String,
}

pub struct ZoneSettings<'a> {
    pub name_server: &'a str,
    pub serial: u32,
}

pub struct RocksSettings<'a> {
    pub appliance: &'a str,
    /// Rocks 6 replaced `rocks open` with `rocks add firewall`.
    pub version: u32,
}

pub(super) fn is_label(label: &str) -> bool {
    (1..=63).contains(&label.len())
        && label.trim_matches('-') == label
        && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

impl Declared {
    fn zone(&self) -> String {
        self.domain.clone().unwrap_or_else(|| self.name.to_lowercase())
    }

    /// Each address with its label, in the order of the addresses.
    fn records(&self, members: &[Member]) -> Vec<(IpAddr, String)> {
        let of_member = |member: &Member| {
            let label = self.label(&member.node);
            self.addresses(member).into_iter().map(move |address| (address.addr(), label.clone()))
        };
        let mut records: Vec<_> = members.iter().flat_map(of_member).collect();
        records.sort();
        records
    }

    pub fn hosts_lines(&self, members: &[Member]) -> String {
        let line = |(address, label)| match &self.domain {
            None => format!("{address} {label}\n"),
            // The short name is the node's own, and leads to its Ethernet address.
            Some(domain) if self.suffix.is_empty() => format!("{address} {label}.{domain}\n"),
            Some(domain) => format!("{address} {label}.{domain} {label}\n"),
        };
        self.records(members).into_iter().map(line).collect()
    }
}

impl Assignment {
    /// No two addresses of one family may get the same name. A clash counts if the later of its two
    /// networks is one that `is_named` picks, and the error comes with that network.
    pub(super) fn check_labels(
        &self,
        is_named: impl Fn(&Declared) -> bool,
    ) -> Result<(), (&Declared, String)> {
        let last = self.networks.iter().rposition(|(network, _)| is_named(network));
        let mut names = HashMap::new();
        for (network, members) in &self.networks[..last.map_or(0, |last| last + 1)] {
            let domain = network.domain.as_ref().filter(|_| network.suffix.is_empty());
            let family = network.subnet.get_ref().addr().is_ipv4();
            for Member { node, .. } in members {
                let name = (network.label(node).to_lowercase(), domain, family);
                if let Some((other, its_node)) =
                    names.insert(name, (network, node)).filter(|_| is_named(network))
                {
                    let (here, there, label) = (&network.name, &other.name, network.label(node));
                    return Err((
                        network,
                        format!(
                            "{node} on {here} and {its_node} on {there} would both be called {label}"
                        ),
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn hosts_lines(&self) -> Result<String, BadInput> {
        self.check_labels(|_| true).map_err(|(_, why)| BadInput(why))?;
        Ok(self.networks.iter().map(|(network, members)| network.hosts_lines(members)).collect())
    }

    pub fn forward_zones(&self, settings: &ZoneSettings<'_>) -> Result<Vec<Zone>, BadInput> {
        self.zones(settings, |network, address, label| {
            let kind = if address.is_ipv4() { "A" } else { "AAAA" };
            (network.zone(), format!("{label} IN {kind} {address}\n"))
        })
    }

    pub fn reverse_zones(&self, settings: &ZoneSettings<'_>) -> Result<Vec<Zone>, BadInput> {
        self.zones(settings, |network, address, label| {
            let subnet = network.subnets().find(|subnet| subnet.contains(&address));
            let (host, zone) =
                reverse_name(address, subnet.map_or(0, |subnet| subnet.prefix_len()));
            (zone, format!("{host} IN PTR {label}.{}.\n", network.zone()))
        })
    }

    fn zones(
        &self,
        &ZoneSettings { name_server, serial }: &ZoneSettings<'_>,
        record: impl Fn(&Declared, IpAddr, &str) -> (String, String),
    ) -> Result<Vec<Zone>, BadInput> {
        let (server, mut zones) = (name_server.trim_end_matches('.'), BTreeMap::new());
        let check = |name: &str| match name.split('.').all(is_label) {
            true => Ok(()),
            false => Err(BadInput(format!("`{name}` will not do: {LABEL_RULE}"))),
        };
        check(server)?;
        let mut names = Vec::new();
        self.check_labels(|_| true).map_err(|(_, why)| BadInput(why))?;
        for (network, members) in &self.networks {
            for (address, label) in network.records(members) {
                let name = format!("{label}.{}", network.zone());
                check(&name)?;
                names.extend(name.eq_ignore_ascii_case(server).then_some(name));
                let (zone, line) = record(network, address, &label);
                zones.entry(zone).or_insert_with(String::new).push_str(&line);
            }
        }
        let zone = |(name, records): (String, String)| {
            if names.is_empty()
                && format!(".{}", server.to_lowercase()).ends_with(&format!(".{name}"))
            {
                return Err(BadInput(format!("the name server {server} has no address in {name}")));
            }
            let text = format!(
                "; Written by `ofedup net export`.\n$ORIGIN {name}.\n$TTL 3600\n\
                 @ IN SOA {server}. hostmaster.{server}. ({serial} 3600 900 1209600 300)\n\
                 @ IN NS {server}.\n{records}"
            );
            Ok(Zone { name, text })
        };
        zones.into_iter().map(zone).collect()
    }

    /// Every word is one that the cluster file's checks have shown to mean nothing to a shell.
    pub fn rocks_commands(&self, settings: &RocksSettings<'_>) -> Result<String, BadInput> {
        let (RocksSettings { appliance, version }, mut lines) = (settings, Vec::new());
        if !ofedup_model::names::is_plain(appliance) {
            return Err(BadInput(format!("`{appliance}` is not the name of an appliance")));
        }
        for (network, members) in &self.networks {
            let (name, link) = (&network.name, network.link.get_ref());
            let IpNet::V4(subnet) = network.subnet.get_ref() else {
                let message = format!("Rocks has no IPv6, so leave {name} out with --network");
                return Err(BadInput(message));
            };
            let mut added = format!(
                "rocks add network {name} subnet={} netmask={}",
                subnet.network(),
                subnet.netmask()
            );
            added.extend(link.mtu.map(|mtu| format!(" mtu={mtu}")));
            added.extend(
                network.domain.iter().map(|domain| format!(" dnszone={domain} servedns=true")),
            );
            lines.push(added);
            lines.extend(members.iter().filter_map(|Member { node, address, .. }| {
                let (interface, address) = (link.name(), (*address)?);
                Some(format!(
                    "rocks add host interface {node} {interface} ip={address} subnet={name}"
                ))
            }));
        }
        lines.extend(["rocks set attr ssh_use_dns false", "rocks sync config"].map(str::to_owned));
        lines.extend(self.networks.iter().map(|(Declared { name, .. }, _)| {
            let what = format!("network={name} service=\"all\" protocol=\"all\"");
            match version {
                ..6 => format!("rocks open appliance firewall {appliance} {what}"),
                _ => format!(
                    "rocks add firewall appliance={appliance} {what} chain=INPUT action=ACCEPT \
                     rulename=A50-{}",
                    name.to_uppercase()
                ),
            }
        }));
        lines.push(format!("rocks sync host firewall {appliance}\n"));
        Ok(lines.join("\n"))
    }
}

/// The name within its zone, and the zone. A subnet that ends inside an octet or a nibble is split
/// into the zones below it, so that none of them hides the addresses of others.
fn reverse_name(address: IpAddr, prefix: u8) -> (String, String) {
    let (mut parts, bits, top): (Vec<String>, _, _) = match address {
        IpAddr::V4(v4) => (v4.octets().map(|octet| octet.to_string()).into(), 8, "in-addr.arpa"),
        IpAddr::V6(v6) => {
            (format!("{:032x}", v6.to_bits()).chars().map(String::from).collect(), 4, "ip6.arpa")
        }
    };
    let in_zone = usize::from(prefix.div_ceil(bits)).clamp(1, parts.len() - 1);
    parts.reverse();
    let (host, zone) = parts.split_at(parts.len() - in_zone);
    (host.join("."), format!("{}.{top}", zone.join(".")))
}
