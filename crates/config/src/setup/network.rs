//! `[network.NAME]`.

mod assignment;
mod export;
mod numbers;
mod qos;
mod routes;
mod rules;
mod wishes;

use std::{collections::BTreeMap, net::IpAddr};

use ofedup_model::{
    BadInput, NodeName,
    nodeset::LookUp,
    setup::network::{Filter, Format, IpNet, Link, Mode, PortChoice, Route},
    snapshot::LinkLayer,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Document, Located, Text};
pub use assignment::Assignment;
pub use export::{RocksSettings, Zone, ZoneSettings};
pub use rules::{Rule, Source};
pub use wishes::{Inputs, Sighting};

const MAX_NETWORKS: usize = 256;
const MAX_INTERFACE_BYTES: usize = 15;
const FULL_MEMBER: u16 = 0x8000;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Network {
    subnet: Text,
    subnet6: Option<Text>,
    /// The prefix length of each node's address, if `subnet` is a pool of smaller subnets.
    prefix: Option<Located<u8>>,
    interface: Text,
    link_layer: Option<Located<LinkLayer>>,
    vlan: Option<Located<u16>>,
    #[serde(default)]
    routes: Vec<Located<routes::Written>>,
    source_routing: Option<bool>,
    device_name: Option<Text>,
    lnet: Option<Text>,
    qos: Option<Located<qos::Written>>,
    port: Option<Located<NumberOrText>>,
    pkey: Option<Located<NumberOrText>>,
    mode: Option<Mode>,
    mtu: Option<Located<u32>>,
    format: Option<Located<Format>>,
    #[serde(default)]
    replace: bool,
    hosts: Option<Located<bool>>,
    suffix: Option<Text>,
    domain: Option<Text>,
    firewall: Option<Opened>,
    #[serde(default)]
    assign: Vec<Located<rules::Written>>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number or a string")]
enum NumberOrText {
    Number(i64),
    Text(String),
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false, \"firewalld\", \"nftables\" or \"iptables\"")]
pub enum Opened {
    Switch(bool),
    In(Filter),
}

/// In the file's order.
#[derive(Debug, Clone)]
pub struct Networks(pub Vec<Declared>);

#[derive(Debug, Clone)]
pub struct Declared {
    pub name: String,
    pub subnet: Located<IpNet>,
    /// A second address for each node, with the host part of its first.
    pub subnet6: Option<IpNet>,
    /// The prefix length of a node's first address.
    prefix: u8,
    /// The link's routes, each with its place.
    routes: Vec<Located<Route>>,
    qos_place: Option<Located<()>>,
    /// All but the addresses. Its place is that of `interface`.
    pub link: Located<Link>,
    pub format: Option<Located<Format>>,
    /// Where `hosts = true` stands, if it does.
    pub hosts: Option<Located<bool>>,
    suffix: String,
    domain: Option<String>,
    pub firewall: Opened,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    pub node: NodeName,
    /// Absent while its Ethernet address is unknown.
    pub address: Option<IpAddr>,
    pub is_locked: bool,
}

impl Networks {
    pub(crate) fn checked(
        written: BTreeMap<Text, Network>,
        document: &Document,
        mut lists: Option<&mut LookUp<'_>>,
    ) -> Result<Self, BadInput> {
        let mut written: Vec<_> = written.into_iter().collect();
        written.sort_by_key(|(name, _)| name.span().start);
        if let Some((name, _)) = written.get(MAX_NETWORKS) {
            return Err(document.error_at(name, "a cluster file has at most 256 networks"));
        }
        let (mut networks, mut named, mut mentioned) = (Vec::new(), 0, 0);
        for (name, network) in written {
            let mut declared = network.checked(&name, document)?;
            for rule in &network.assign {
                let rule = Rule::checked(rule, &declared, document, lists.as_deref_mut())?;
                named += rule.nodes.len();
                assignment::check_count(named, &rule.place, document)?;
                mentioned += rule.nodes.mentioned();
                if mentioned > 10 * ofedup_model::nodeset::MAX_NODES {
                    return Err(document
                        .error_at(&rule.place, "the rules list more than 1,000,000 nodes in all"));
                }
                declared.rules.push(rule);
            }
            networks.push(declared);
        }
        Ok(Self(networks))
    }

    /// Whether a rule refers to one of the site's lists, which was not looked up.
    pub fn lack_lists(&self) -> bool {
        self.0.iter().flat_map(|network| &network.rules).any(|rule| rule.lacks_list)
    }
}

impl Network {
    fn checked(&self, name: &Text, document: &Document) -> Result<Declared, BadInput> {
        crate::words::check_name(document, name)?;
        let subnet = numbers::subnet(&self.subnet, document)?;
        let subnet6 = self.subnet6.as_ref().map(|text| numbers::beside(subnet, text, document));
        let subnet6 = subnet6.transpose()?;
        let prefix = routes::prefix(self.prefix.as_ref(), (subnet, subnet6), document)?;
        let routes = routes::checked(&self.routes, (subnet, subnet6), prefix, document)?;
        let link = Link {
            routes: routes.iter().map(|route| *route.get_ref()).collect(),
            ..self.link(name.get_ref(), document)?
        };
        let domain = self.domain.as_ref().map(|text| {
            let domain = text.get_ref().trim_end_matches('.').to_lowercase();
            let is_sound = domain.len() <= 189 && domain.split('.').all(export::is_label);
            is_sound.then_some(domain).ok_or_else(|| document.error_at(text, export::LABEL_RULE))
        });
        if let Some(suffix) = &self.suffix {
            if !export::is_label(&format!("n{suffix}")) {
                return Err(document.error_at(suffix, export::LABEL_RULE));
            }
            if suffix.get_ref().is_empty() && domain.is_none() {
                let message = "with no suffix and no `domain`, this would be the node's own name";
                return Err(document.error_at(suffix, message));
            }
        }
        let usual_suffix = || format!("-{}", link.name().replace(['.', '_'], "-"));
        Ok(Declared {
            name: name.get_ref().clone(),
            subnet: Located::new(self.subnet.span(), subnet),
            subnet6,
            prefix,
            routes,
            qos_place: self.qos.as_ref().map(|qos| Located::new(qos.span(), ())),
            format: self.format.clone(),
            hosts: self.hosts.clone().filter(|hosts| *hosts.get_ref()),
            suffix: self.suffix.clone().map_or_else(usual_suffix, Located::into_inner),
            domain: domain.transpose()?,
            firewall: self.firewall.unwrap_or(Opened::Switch(false)),
            link: Located::new(self.interface.span(), link),
            rules: Vec::new(),
        })
    }

    fn link(&self, network: &str, document: &Document) -> Result<Link, BadInput> {
        let at_interface = |message: &str| document.error_at(&self.interface, message);
        let written = self.interface.get_ref().as_str();
        let (interface, in_name) =
            written.split_once('.').map_or((written, None), |(a, b)| (a, Some(b)));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if !interface.starts_with(|c: char| c.is_ascii_alphabetic())
            || !interface.chars().all(is_plain)
        {
            return Err(at_interface(
                "a name has letters, digits, _ and -, and starts with a letter",
            ));
        }
        let given = self.pkey.as_ref().map(|key| {
            let message = "a P_Key is from 1 to 0xffff, and not 0x8000";
            pkey(key.get_ref()).ok_or_else(|| document.error_at(key, message))
        });
        let link_layer = self.link_layer(document)?;
        let is_ethernet = link_layer == Some(LinkLayer::Ethernet);
        let named = in_name.filter(|_| !is_ethernet);
        let named = named.map(|digits| pkey(&NumberOrText::Text(format!("0x{digits}"))));
        let vlan_in_name = in_name.filter(|_| is_ethernet).and_then(|digits| digits.parse().ok());
        let vlan = self.vlan.as_ref().map(|vlan| *vlan.get_ref()).or(vlan_in_name);
        if vlan.is_some_and(|vlan| !(1..=4094).contains(&vlan)) {
            let place = self.vlan.as_ref().map_or(self.interface.span(), Located::span);
            return Err(document.error_at(&Located::new(place, ()), "a VLAN is from 1 to 4094"));
        }
        let qos = self.qos.as_ref().map(|qos| qos::checked(qos, vlan.is_some(), document));
        let link = Link {
            network: network.to_owned(),
            interface: interface.to_owned(),
            pkey: given.transpose()?.or(named.flatten()),
            port: self
                .port
                .as_ref()
                .map_or(Ok(PortChoice::default()), |written| port(written, document))?,
            addresses: Vec::new(),
            mode: self.mode,
            mtu: self.mtu.as_ref().map(|mtu| *mtu.get_ref()),
            replace: self.replace,
            link_layer,
            vlan,
            routes: Vec::new(),
            without_source_routing: self.source_routing == Some(false),
            device_name: self.device_name.clone().map(Located::into_inner),
            lnet: self.lnet.as_ref().map(|name| self.lnet_name(name, document)).transpose()?,
            qos: qos.transpose()?,
        };
        self.check_device_name(&link.port, document)?;
        if in_name.is_some() && link.name() != written && is_ethernet {
            let example = link.vlan.map_or(format!("{interface}.100"), |_| link.name());
            return Err(at_interface(&format!(
                "a VLAN's interface is named for its id: {example}"
            )));
        } else if in_name.is_some() && link.name() != written {
            let example = link.pkey.map_or(format!("{interface}.8001"), |_| link.name());
            return Err(at_interface(&format!(
                "a partition's interface is named for its P_Key with the bit 0x8000 set: {example}. \
                 For a VLAN, add link_layer = \"ethernet\""
            )));
        }
        if link.name().len() > MAX_INTERFACE_BYTES {
            return Err(at_interface(&format!("{} is longer than 15 characters", link.name())));
        }
        let has_ipv6 = self.subnet6.is_some() || self.subnet.get_ref().contains(':');
        let least = if has_ipv6 { 1280 } else { 68 };
        let most = if self.mode == Some(Mode::Datagram) { 4092 } else { 65520 };
        match self.mtu.as_ref().filter(|mtu| !(least..=most).contains(mtu.get_ref())) {
            Some(mtu) => Err(document.error_at(mtu, format!("this MTU is from {least} to {most}"))),
            None => Ok(link),
        }
    }

    /// A VLAN or QoS makes it Ethernet, which has none of InfiniBand's keys.
    fn link_layer(&self, document: &Document) -> Result<Option<LinkLayer>, BadInput> {
        let of_ethernet =
            self.vlan.as_ref().map(Located::span).or(self.qos.as_ref().map(Located::span));
        let written = self.link_layer.as_ref();
        let (place, message) = match (written.map(Located::get_ref), of_ethernet) {
            (Some(LinkLayer::Infiniband), Some(place)) => {
                (place, "`vlan` and `qos` are for Ethernet, and `link_layer` says InfiniBand")
            }
            (layer @ (None | Some(LinkLayer::Infiniband)), None) => return Ok(layer.copied()),
            _ if self.mode.is_none() && self.pkey.is_none() => {
                return Ok(Some(LinkLayer::Ethernet));
            }
            (_, place) => (
                written.map(Located::span).or(place).unwrap_or_default(),
                "this makes the network Ethernet, which has no `mode` and no `pkey`",
            ),
        };
        Err(document.error_at(&Located::new(place, ()), message))
    }

    fn lnet_name(&self, name: &Text, document: &Document) -> Result<String, BadInput> {
        let lower = name.get_ref().to_lowercase();
        let number = ["o2ib", "tcp"].iter().find_map(|kind| lower.strip_prefix(kind));
        let is_number =
            |digits: &str| digits.parse::<u16>().is_ok_and(|it| it.to_string() == digits);
        if !number.is_some_and(|digits| digits.is_empty() || is_number(digits)) {
            return Err(
                document.error_at(name, "expected an LNet network, such as \"o2ib\" or \"o2ib1\"")
            );
        } else if self.subnet.get_ref().contains(':') {
            return Err(
                document.error_at(name, "ofedup gives LNet only networks with an IPv4 `subnet`")
            );
        }
        Ok(ofedup_formats::lnet::canonical(&lower).to_owned())
    }

    fn check_device_name(&self, port: &PortChoice, document: &Document) -> Result<(), BadInput> {
        let Some(written) = &self.device_name else { return Ok(()) };
        let name = written.get_ref();
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let message = match &port.device {
            _ if !is_word || name.len() > 31 => {
                "a device's name has up to 31 letters, digits and _, and starts with a letter"
            }
            Some(other) if other != name && !other.contains(':') => {
                "`port` has a name that the device would lose; give its PCI address there"
            }
            _ => return Ok(()),
        };
        Err(document.error_at(written, message))
    }
}

fn pkey(written: &NumberOrText) -> Option<u16> {
    let key: u16 = match written {
        NumberOrText::Number(number) => (*number).try_into().ok()?,
        NumberOrText::Text(text) => {
            u16::from_str_radix(text.to_lowercase().strip_prefix("0x")?, 16).ok()?
        }
    };
    (key & !FULL_MEMBER != 0).then_some(key | FULL_MEMBER)
}

fn port(written: &Located<NumberOrText>, document: &Document) -> Result<PortChoice, BadInput> {
    let text = match written.get_ref() {
        NumberOrText::Number(number) => number.to_string(),
        NumberOrText::Text(text) => text.clone(),
    };
    // Slurm and UCX write `mlx5_0:1`, and GPFS `mlx5_0/1`.
    let is_number = |text: &str| text.bytes().all(|c| c.is_ascii_digit());
    let (device, number) = match text.rsplit_once(['/', ':']).filter(|(_, end)| is_number(end)) {
        Some((device, number)) => (Some(device), Some(number)),
        None if is_number(&text) => (None, Some(text.as_str())),
        None => (Some(text.as_str()), None),
    };
    let number = number.map(|number| number.parse().unwrap_or(0));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-:.".contains(c);
    if number == Some(0)
        || device.is_some_and(|name| name.is_empty() || !name.chars().all(is_plain))
    {
        let message = "expected a port's number from 1, a device such as \"mlx5_0\" or \
                       \"0000:82:00.0\", or both, as in \"mlx4_0/2\"";
        return Err(document.error_at(written, message));
    }
    Ok(PortChoice { device: device.map(str::to_owned), number })
}

impl Declared {
    pub fn subnets(&self) -> impl Iterator<Item = IpNet> {
        [*self.subnet.get_ref()].into_iter().chain(self.subnet6)
    }

    /// All of a member's, with their prefix lengths.
    pub fn addresses(&self, member: &Member) -> Vec<IpNet> {
        let host =
            member.address.map(|address| numbers::host_part(address, *self.subnet.get_ref()));
        let in_subnet =
            |(subnet, prefix)| IpNet::new(numbers::with_host_part(subnet, host?)?, prefix).ok();
        let second = self.subnet6.map(|subnet| (subnet, subnet.prefix_len()));
        [(*self.subnet.get_ref(), self.prefix)]
            .into_iter()
            .chain(second)
            .filter_map(in_subnet)
            .collect()
    }

    /// Why no node can have this address.
    fn objection(&self, address: IpAddr) -> Option<String> {
        let pool = *self.subnet.get_ref();
        let subnet = IpNet::new(address, self.prefix).ok().filter(|_| pool.contains(&address));
        numbers::objection(address, subnet.map_or(pool, |subnet| subnet.trunc()))
    }

    /// The node's name on this network, without a domain.
    pub fn label(&self, node: &NodeName) -> String {
        format!("{}{}", node.as_str().split('.').next().unwrap_or_default(), self.suffix)
    }
}
