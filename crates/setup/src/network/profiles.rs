//! An interface in each format. None of them holds a hardware address: each picks the interface by
//! its name, which udev ties to the port's GUID.

use ofedup_base::Digest;
use ofedup_model::{
    RuleId, Snapshot,
    setup::network::{Format, HEADING, IpNet, Link, Mode, NETWORKD_DIRECTORY, is_ours},
};

use super::{
    Refusal,
    edits::Edits,
    format::{Dialect, networkd_path},
    ports::{Interface, is_for},
    refusal, route_lines, site,
};

pub(super) const INTERFACES_DIRECTORY: &str = "/etc/network/interfaces.d";

/// Lines of a file, of which some may be absent.
#[derive(Default)]
struct Lines(String);

impl Lines {
    fn add(&mut self, line: impl AsRef<str>) -> &mut Self {
        self.0.extend([line.as_ref(), "\n"]);
        self
    }

    fn all(&mut self, lines: Vec<String>) -> &mut Self {
        self.each(lines, |line| line)
    }

    fn each<T>(
        &mut self,
        values: impl IntoIterator<Item = T>,
        line: impl Fn(T) -> String,
    ) -> &mut Self {
        values.into_iter().fold(self, |lines, value| lines.add(line(value)))
    }
}

/// A profile's UUID. It is the same on every node and run, so it can be named before it exists.
pub(super) fn uuid(name: &str) -> String {
    let hex = Digest::of(format!("ofedup {name}")).to_string();
    format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}

pub(super) fn write(
    interface: &Interface,
    all: &[Interface],
    dialect: Dialect,
    snapshot: &Snapshot,
    edits: &mut Edits<'_>,
) -> Result<(), Refusal> {
    let (name, link) = (interface.name(), &interface.link);
    let files = match dialect.format {
        Format::NetworkManager => {
            let path = format!("/etc/NetworkManager/system-connections/ofedup-{name}.nmconnection");
            vec![(path, keyfile(interface))]
        }
        Format::Ifcfg => {
            vec![(
                format!("/etc/sysconfig/network-scripts/ifcfg-{name}"),
                ifcfg(interface, dialect),
            )]
        }
        Format::Wicked => vec![(format!("/etc/sysconfig/network/ifcfg-{name}"), wicked(interface))],
        // `source-directory` passes over a name with a dot.
        Format::Ifupdown => {
            vec![(
                format!("{INTERFACES_DIRECTORY}/ofedup-{}", name.replace('.', "-")),
                ifupdown(interface),
            )]
        }
        // netplan cannot make a child, but systemd-networkd, which it drives, can.
        Format::Netplan | Format::Networkd if link.is_child() => {
            let parent = parent_file(interface, all, dialect, snapshot)?;
            let mut attachment = Lines::default();
            let kind = if link.vlan.is_some() { "VLAN" } else { "IPoIB" };
            attachment.add(format!("[Network]\n{kind}={name}"));
            vec![
                (networkd_path(&name, "netdev"), netdev(link)),
                (networkd_path(&name, "network"), networkd(interface)),
                (format!("{parent}.d/ofedup-{name}.conf"), attachment),
            ]
        }
        Format::Netplan => {
            vec![(format!("/etc/netplan/90-ofedup-{name}.yaml"), netplan(interface))]
        }
        Format::Networkd => vec![(networkd_path(&name, "network"), networkd(interface))],
    };
    let route_files = route_lines::files(interface, dialect);
    for path in route_files.keys() {
        let Some(text) = snapshot.setup.text(path).filter(|text| !is_ours(text)) else { continue };
        if !link.replace {
            let message = format!("{path} has the site's own routes or rules for {name}");
            let remedy = "declare them under `routes` and remove the file, or give them up with replace = true";
            return Err(refusal(RuleId::ProfileInTheWay, message, remedy));
        }
        site::keep_copy(path, text, edits);
    }
    for (path, text) in files.into_iter().map(|(path, Lines(text))| (path, text)).chain(route_files)
    {
        edits.write(&path, Some(format!("# {HEADING}\n{text}")), Some(&name));
    }
    Ok(())
}

/// The `.network` file that systemd applies to a child's parent.
fn parent_file(
    child: &Interface,
    all: &[Interface],
    dialect: Dialect,
    snapshot: &Snapshot,
) -> Result<String, Refusal> {
    let name = &child.link.interface;
    let of_netplan = format!("{NETWORKD_DIRECTORY}/10-netplan-{name}.network");
    if all.iter().any(|interface| interface.name() == *name) {
        let is_netplan = dialect.format == Format::Netplan;
        return Ok(if is_netplan { of_netplan } else { networkd_path(name, "network") });
    }
    let mut parent = child.clone();
    (parent.link.pkey, parent.link.vlan, parent.present_name) = (None, None, None);
    let mut profiles = site::profiles_of(&parent, snapshot);
    let found = profiles.find_map(|(profile, theirs)| {
        let has_its_id = || {
            snapshot
                .setup
                .text(profile.file())
                .is_some_and(|text| text.contains(&format!(" {name}:")))
        };
        match theirs.format {
            _ if !is_for(profile, &parent) || theirs.is_for_network_manager => None,
            Format::Networkd => Some(profile.file().to_owned()),
            Format::Netplan => has_its_id().then(|| of_netplan.clone()),
            _ => None,
        }
    });
    found.ok_or_else(|| {
        let message =
            format!("{} cannot be attached to the site's profile of {name}", child.name());
        refusal(RuleId::ProfileInTheWay, message, "declare a network on the parent too")
    })
}

fn families(link: &Link) -> (Option<&IpNet>, Option<&IpNet>) {
    let first =
        |is_ipv4: bool| link.addresses.iter().find(|address| address.addr().is_ipv4() == is_ipv4);
    (first(true), first(false))
}

fn keyfile(interface: &Interface) -> Lines {
    let (link, name, mut lines) = (&interface.link, interface.name(), Lines::default());
    let kind = if interface.is_ipoib { "infiniband" } else { "ethernet" };
    let connection = if link.vlan.is_some() { "vlan" } else { kind };
    let mode = interface.is_ipoib.then_some(link.mode.unwrap_or(Mode::Datagram));
    lines
        .add(format!("[connection]\nid=ofedup-{name}\nuuid={}\ntype={connection}", uuid(&name)))
        // It goes before a profile of the site's that names no interface.
        .add(format!("interface-name={name}\nautoconnect-priority=100\n\n[{kind}]"))
        .each(mode, |mode| format!("transport-mode={mode}"))
        .each(link.mtu, |mtu| format!("mtu={mtu}"))
        .each(link.pkey, |pkey| format!("p-key={pkey}\nparent={}", link.interface))
        .each(link.vlan, |vlan| format!("\n[vlan]\nid={vlan}\nparent={}", link.interface));
    let (ipv4, ipv6) = families(link);
    for (section, address, otherwise) in [("ipv4", ipv4, "disabled"), ("ipv6", ipv6, "ignore")] {
        lines.add(match address {
            Some(address) => format!("\n[{section}]\nmethod=manual\naddress1={address}"),
            None => format!("\n[{section}]\nmethod={otherwise}"),
        });
        lines.all(route_lines::keyfile(&interface.routing, section == "ipv4"));
    }
    lines
}

fn ifcfg(interface: &Interface, dialect: Dialect) -> Lines {
    let (link, name, mut lines) = (&interface.link, interface.name(), Lines::default());
    let kind = match link.vlan {
        Some(_) => "Vlan",
        None if interface.is_ipoib => "InfiniBand",
        None => "Ethernet",
    };
    let word = |is_on: bool| if is_on { "yes" } else { "no" };
    let (ipv4, ipv6) = families(link);
    lines
        .add(format!("DEVICE={name}\nNAME=ofedup-{name}\nUUID={}\nTYPE={kind}", uuid(&name)))
        .add(format!("ONBOOT=yes\nNM_CONTROLLED={}", word(dialect.is_for_network_manager)))
        .add("AUTOCONNECT_PRIORITY=100\nBOOTPROTO=none\nDEFROUTE=no")
        .each(link.pkey, |pkey| {
            format!("PKEY=yes\nPKEY_ID={pkey:#06x}\nPHYSDEV={}", link.interface)
        })
        .each(link.vlan, |vlan| format!("VLAN=yes\nVLAN_ID={vlan}\nPHYSDEV={}", link.interface))
        .each(link.mode, |mode| format!("CONNECTED_MODE={}", word(mode == Mode::Connected)))
        .each(link.mtu, |mtu| format!("MTU={mtu}"))
        .each(ipv4, |address| format!("IPADDR={}\nPREFIX={}", address.addr(), address.prefix_len()))
        .add(format!("IPV6INIT={}", word(ipv6.is_some())))
        .each(ipv6, |address| format!("IPV6_AUTOCONF=no\nIPV6ADDR={address}"))
        .all(route_lines::ifcfg(&interface.routing, dialect));
    lines
}

fn wicked(Interface { link, is_ipoib, .. }: &Interface) -> Lines {
    let (mut lines, (ipv4, ipv6)) = (Lines::default(), families(link));
    let protocol = if link.addresses.is_empty() { "none" } else { "static" };
    lines
        .add(format!("STARTMODE='auto'\nBOOTPROTO='{protocol}'"))
        .each(is_ipoib.then_some("yes"), |yes| format!("IPOIB='{yes}'"))
        .each(link.vlan, |vlan| format!("ETHERDEVICE='{}'\nVLAN_ID='{vlan}'", link.interface))
        .each(link.mode, |mode| format!("IPOIB_MODE='{mode}'"))
        .each(link.mtu, |mtu| format!("MTU='{mtu}'"))
        .each(ipv4, |address| format!("IPADDR='{address}'"))
        .each(ipv6, |address| format!("IPADDR_6='{address}'"));
    lines
}

fn netplan(Interface { link, routing, .. }: &Interface) -> Lines {
    let mut lines = Lines::default();
    lines
        .add(format!("network:\n  version: 2\n  ethernets:\n    \"{}\":", link.name()))
        .add("      renderer: networkd\n      accept-ra: false")
        .each(link.mode, |mode| format!("      infiniband-mode: {mode}"))
        .each(link.mtu, |mtu| format!("      mtu: {mtu}"))
        .each(link.addresses.first(), |_| "      addresses:".to_owned())
        .each(&link.addresses, |address| format!("        - \"{address}\""))
        .all(route_lines::netplan(routing));
    lines
}

fn networkd(Interface { link, routing, .. }: &Interface) -> Lines {
    let mut lines = Lines::default();
    lines
        .add(format!("[Match]\nName={}", link.name()))
        .each(link.mtu, |mtu| format!("\n[Link]\nMTUBytes={mtu}"))
        .each(link.mode, |mode| format!("\n[IPoIB]\nMode={mode}"))
        .add("\n[Network]\nIPv6AcceptRA=no")
        .each(&link.addresses, |address| format!("Address={address}"))
        .all(route_lines::networkd(routing));
    lines
}

fn netdev(link: &Link) -> Lines {
    let mut lines = Lines::default();
    lines
        .add(format!("[NetDev]\nName={}", link.name()))
        .each(link.vlan, |vlan| format!("Kind=vlan\n\n[VLAN]\nId={vlan}"))
        .each(link.pkey, |pkey| format!("Kind=ipoib\n\n[IPoIB]\nPartitionKey={pkey:#06x}"))
        .each(link.mode, |mode| format!("Mode={mode}"));
    lines
}

/// An ifupdown stanza. The driver may load late and the mode limits the MTU, so the order matters.
/// ifupdown makes a VLAN from its name alone.
fn ifupdown(Interface { link, routing, .. }: &Interface) -> Lines {
    let (name, mut lines) = (link.name(), Lines::default());
    let (in_sysfs, parent) =
        (format!("/sys/class/net/{name}"), format!("/sys/class/net/{}", link.interface));
    let stanza = |address: &IpNet| {
        let family = if address.addr().is_ipv4() { "inet" } else { "inet6" };
        format!("iface {name} {family} static\n    address {address}")
    };
    lines
        .add(format!("auto {name}"))
        .add(link.addresses.first().map_or(format!("iface {name} inet manual"), stanza))
        .add(format!("    pre-up timeout 60 sh -c 'until test -e {parent}; do sleep 1; done'"))
        .each(link.pkey, |pkey| {
            format!("    pre-up test -e {in_sysfs} || echo {pkey:#06x} >{parent}/create_child")
        })
        .each(link.mode, |mode| {
            format!("    pre-up grep -qx {mode} {in_sysfs}/mode || echo {mode} >{in_sysfs}/mode")
        })
        .each(link.mtu, |mtu| format!("    pre-up ip link set dev {name} mtu {mtu}"))
        .each(link.addresses.iter().skip(1), stanza)
        .all(route_lines::ifupdown(routing, &name));
    lines
}
