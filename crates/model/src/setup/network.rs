//! A node's IPoIB and RoCE interfaces, its block of `/etc/hosts`, and the openings in its firewall.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

pub use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::qos::QosValues;
use crate::{NodeName, snapshot::LinkLayer};

/// The first line of every file that is wholly ours, after the format's sign for a comment.
pub const HEADING: &str = "Written by ofedup from the cluster file. Changes here will be lost.";
pub const MAX_DATAGRAM_MTU: u32 = 4092;
pub const HOSTS_FILE: &str = "/etc/hosts";
/// After rdma-core's rules, and before those that use the name.
pub const NAMING_RULES: &str = "/etc/udev/rules.d/71-ofedup-net.rules";
/// The ARP settings of rails that share a subnet.
pub const SYSCTL_FILE: &str = "/etc/sysctl.d/zz-ofedup-rails.conf";
/// The kernel's settings that [`SYSCTL_FILE`] has for each such rail. `rp_filter` is loose and not off,
/// because the greater of it and that of `all` counts.
pub const RAIL_SYSCTLS: [(&str, u32); 3] =
    [("arp_ignore", 1), ("arp_announce", 2), ("rp_filter", 2)];
/// The udev rule and the script that name RDMA devices.
pub const DEVICE_RULES: &str = "/etc/udev/rules.d/71-ofedup-rdma.rules";
pub const DEVICE_SCRIPT: &str = "/etc/ofedup/name-devices.sh";
/// How the paths start at which `ifcfg` and wicked keep an interface's routes and rules.
pub const ROUTE_FILES: [&str; 6] = [
    "/etc/sysconfig/network-scripts/route-",
    "/etc/sysconfig/network-scripts/route6-",
    "/etc/sysconfig/network-scripts/rule-",
    "/etc/sysconfig/network-scripts/rule6-",
    "/etc/sysconfig/network/ifroute-",
    "/etc/sysconfig/network/ifrule-",
];
/// The numbers of our routing tables and the metrics of our routes start here.
pub const FIRST_TABLE: u32 = 100_000;
/// Where the site's own profiles go when ours take their place.
pub const REPLACED_DIRECTORY: &str = "/etc/ofedup/replaced";
pub const INTERFACES_FILE: &str = "/etc/network/interfaces";
pub const NETWORKD_DIRECTORY: &str = "/etc/systemd/network";
pub const ZONES_DIRECTORY: &str = "/etc/firewalld/zones";
/// Red Hat's, SUSE's and Debian's; the first that exists counts.
pub const NFTABLES_FILES: [&str; 3] =
    ["/etc/sysconfig/nftables.conf", "/etc/nftables/rules/main.nft", "/etc/nftables.conf"];
pub const IPTABLES_FILES: [&str; 2] = ["/etc/sysconfig/iptables", "/etc/iptables/rules.v4"];
pub const IP6TABLES_FILES: [&str; 2] = ["/etc/sysconfig/ip6tables", "/etc/iptables/rules.v6"];

/// By network, then by the rule that gave them, then by node.
pub type LockedAddresses = BTreeMap<String, BTreeMap<String, BTreeMap<NodeName, IpAddr>>>;

/// Without links, it asks only that nothing of ours is left.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    pub links: Vec<Link>,
    pub format: Option<Format>,
    /// That of the stack's distribution, for when no node is asked.
    pub usual_format: Option<Format>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    pub network: String,
    /// The port's own interface, which is the parent if there is a P_Key.
    pub interface: String,
    /// With the bit for full membership, as the kernel has it.
    pub pkey: Option<u16>,
    pub port: PortChoice,
    /// Empty while the node's Ethernet address is unknown.
    pub addresses: Vec<IpNet>,
    pub mode: Option<Mode>,
    pub mtu: Option<u32>,
    /// Whether a profile of the site's may go although it says more than ours.
    pub replace: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link_layer: Option<LinkLayer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vlan: Option<u16>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
    /// Whether the site routes by source itself, so that a shared subnet gets no rules of ours.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_source_routing: bool,
    /// The name that the port's RDMA device is to have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_name: Option<String>,
    /// The LNet network that it is part of, such as `o2ib1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lnet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qos: Option<QosValues>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub to: IpNet,
    pub via: Gateway,
}

/// A router's address, or its place in the node's own subnet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gateway {
    Address(IpAddr),
    First,
    Last,
    /// The other address of a point-to-point link.
    Peer,
}

impl Route {
    /// The gateway for a node with these addresses, if that is another host of its subnet.
    pub fn gateway(&self, addresses: &[IpNet]) -> Option<IpAddr> {
        let node = addresses.iter().find(|it| it.addr().is_ipv4() == self.to.addr().is_ipv4())?;
        // In IPv6 the lowest address of a larger subnet stands for any of its routers.
        let is_pair = node.max_prefix_len() - node.prefix_len() == 1;
        let mut hosts = node.hosts().filter(|host| is_pair || *host != node.network());
        let gateway = match self.via {
            Gateway::Address(address) => address,
            Gateway::First => hosts.next()?,
            Gateway::Last => hosts.next_back()?,
            Gateway::Peer => hosts.find(|host| *host != node.addr())?,
        };
        (gateway != node.addr() && node.contains(&gateway)).then_some(gateway)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortChoice {
    /// A device's name, or its PCI address.
    pub device: Option<String>,
    pub number: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Datagram,
    Connected,
}

/// Each is also the program that reads it. Where a node has several, the earlier is preferred.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Netplan,
    #[serde(alias = "NetworkManager", alias = "keyfile")]
    NetworkManager,
    Ifcfg,
    /// SUSE's dialect of ifcfg.
    Wicked,
    #[serde(alias = "systemd-networkd")]
    Networkd,
    Ifupdown,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hosts {
    /// The lines of each network, which its nodes share.
    pub lines: Vec<Arc<str>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Firewall {
    pub openings: Vec<Opening>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opening {
    pub interface: String,
    pub subnet: IpNet,
    /// Absent for each one that the node has enabled.
    pub filter: Option<Filter>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    Firewalld,
    Nftables,
    Iptables,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkFacts {
    /// Those whose service starts at boot.
    pub managers: BTreeSet<Format>,
    /// By interface. Absent but on a running node.
    pub addresses: Option<BTreeMap<String, BTreeSet<IpNet>>>,
    /// Those that start at boot.
    pub filters: BTreeSet<Filter>,
    /// Firewalls that start at boot, and that we cannot open.
    pub other_filters: BTreeSet<String>,
    /// The chains that see incoming packets, by the files of nftables: `inet filter input`.
    pub input_chains: BTreeSet<String>,
    /// The subnets that our rules admit now, in each filter that could be asked.
    pub admitted: BTreeMap<Filter, BTreeSet<IpNet>>,
    /// The running kernel's values of [`RAIL_SYSCTLS`], by keys such as `ib0/arp_ignore`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sysctls: BTreeMap<String, u32>,
    /// Our routes in the running kernel. They are read only where our files have some.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routes: Option<Vec<ofedup_formats::routes::ListedRoute>>,
    /// The source address and the table of each rule, likewise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<(IpAddr, u32)>,
}

impl Link {
    /// Whether it is a partition or a VLAN on top of the port's own interface.
    pub fn is_child(&self) -> bool {
        self.pkey.is_some() || self.vlan.is_some()
    }

    /// NetworkManager, ifupdown and the kernel all name a partition's interface in this way.
    pub fn name(&self) -> String {
        match (self.pkey, self.vlan) {
            (Some(pkey), _) => format!("{}.{pkey:04x}", self.interface),
            (_, Some(vlan)) => format!("{}.{vlan}", self.interface),
            _ => self.interface.clone(),
        }
    }
}

/// Whether we wrote the whole of this file.
pub fn is_ours(text: &str) -> bool {
    text.lines().take(2).any(|line| line.contains(HEADING))
}

macro_rules! display_in_lower_case {
    ($($kind:ty),*) => {$(
        impl std::fmt::Display for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&format!("{self:?}").to_lowercase())
            }
        }
    )*};
}

display_in_lower_case!(Mode, Format, Filter);
