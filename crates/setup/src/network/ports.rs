//! Which port each interface belongs to.

use ofedup_base::text::some_of;
use ofedup_formats::network::{Manager, Profile, port_guid};
use ofedup_model::{
    Finding, RuleId, Severity, Snapshot,
    catalogue::adapters::{MLX5, Model},
    setup::network::{Link, MAX_DATAGRAM_MTU, Mode, PortChoice},
    snapshot::{Device, LinkLayer, Port},
};

use super::{Refusal, refusal, routing::Routing};

#[derive(Debug, Clone)]
pub(super) struct Interface {
    pub link: Link,
    pub routing: Routing,
    /// False for the mere parent of a declared one.
    pub is_declared: bool,
    /// False for the Ethernet interface of a RoCE port.
    pub is_ipoib: bool,
    pub present_name: Option<String>,
    /// As the last 8 bytes of a hardware address have it.
    pub guid: Option<String>,
    /// The PCI address and port, where no driver shows a GUID yet.
    pub slot: Option<(String, u32)>,
}

impl Interface {
    pub fn name(&self) -> String {
        self.link.name()
    }

    pub fn is_renamed(&self) -> bool {
        self.present_name.as_ref().is_some_and(|present| *present != self.name())
    }
}

/// Finds the port of each link. Parents come before their children, and every child has one.
pub(super) fn place(
    links: &[Link],
    snapshot: &Snapshot,
    findings: &mut Vec<Finding>,
) -> Result<Vec<Interface>, Refusal> {
    let (all, mut links) = (links, Vec::from_iter(links));
    links.sort_by_key(|link| (&link.interface, link.pkey, link.vlan));
    let mut placed: Vec<Interface> = Vec::new();
    for family in links.chunk_by(|one, next| one.interface == next.interface) {
        let first = family[0];
        let mut choices =
            family.iter().map(|link| &link.port).filter(|choice| **choice != PortChoice::default());
        let port = choices.next().cloned().unwrap_or_default();
        if choices.any(|other| *other != port) {
            let message = format!("the networks on {} name different ports", first.interface);
            return Err(refusal(RuleId::NetworkPort, message, "give them the same `port`"));
        }
        let bare = || Link {
            network: first.network.clone(),
            interface: first.interface.clone(),
            link_layer: first.link_layer,
            // A VLAN can have no larger MTU than its parent.
            mtu: family.iter().filter_map(|link| link.vlan.and(link.mtu)).max(),
            ..Link::default()
        };
        let link = Link { port, ..if first.is_child() { bare() } else { first.clone() } };
        let routing = Routing::of(&link, all);
        let parent = Interface {
            is_declared: !first.is_child(),
            routing,
            ..locate(link, snapshot, findings)?
        };
        let shares_port = |other: &&Interface| {
            (parent.guid.is_some() && other.guid == parent.guid)
                || (parent.slot.is_some() && other.slot == parent.slot)
        };
        if let Some(other) = placed.iter().find(shares_port) {
            let message =
                format!("{} and {} would be the same port", other.link.interface, parent.name());
            return Err(refusal(
                RuleId::NetworkPort,
                message,
                "give each its own `port`, or one of them a `pkey`",
            ));
        }
        placed.push(parent.clone());
        for &link in family.iter().filter(|link| link.is_child()) {
            let present =
                parent.present_name.clone().map(|interface| Link { interface, ..link.clone() });
            let present_name = present.map(|link| link.name());
            placed.push(Interface {
                link: link.clone(),
                routing: Routing::of(link, all),
                is_declared: true,
                present_name,
                ..parent.clone()
            });
        }
    }
    placed.iter().try_for_each(check_kind).map(|()| placed)
}

/// A VLAN can have no larger MTU than its parent. `written` are the interfaces that get our files.
pub(super) fn check_vlan_mtus(written: &[Interface], snapshot: &Snapshot) -> Result<(), Refusal> {
    for link in written.iter().map(|it| &it.link).filter(|link| link.vlan.is_some()) {
        let parent = &link.interface;
        let declared = written.iter().find(|it| it.name() == *parent).and_then(|it| it.link.mtu);
        let most = declared.or_else(|| snapshot.interface(parent)?.mtu);
        if let Some((mtu, most)) = link.mtu.zip(most).filter(|(mtu, most)| mtu > most) {
            let message =
                format!("{} cannot have the MTU {mtu}, since {parent} has {most}", link.name());
            let remedy = format!("raise the MTU of {parent} first, in its own profile or network");
            return Err(refusal(RuleId::NetworkPort, message, &remedy));
        }
    }
    Ok(())
}

fn check_kind(Interface { link, is_ipoib, .. }: &Interface) -> Result<(), Refusal> {
    let name = &link.interface;
    if !is_ipoib && (link.mode.is_some() || link.pkey.is_some()) {
        let message = format!("{name} is Ethernet, which has no `mode` and no `pkey`");
        return Err(refusal(
            RuleId::NetworkPort,
            message,
            "leave them out, or set the port's link type",
        ));
    }
    let layer = if *is_ipoib { LinkLayer::Infiniband } else { LinkLayer::Ethernet };
    if link.link_layer.is_some_and(|declared| declared != layer) {
        let found = if *is_ipoib { "InfiniBand" } else { "Ethernet" };
        let message = format!("{name} is {found}, which the network {} is not", link.network);
        return Err(refusal(
            RuleId::NetworkPort,
            message,
            "correct `link_layer`, or set the port's link type",
        ));
    }
    if *is_ipoib && link.mtu > Some(MAX_DATAGRAM_MTU) && link.mode != Some(Mode::Connected) {
        let message = format!("{} can have an MTU above 4092 only in connected mode", link.name());
        return Err(refusal(
            RuleId::NetworkPort,
            message,
            "lower `mtu`, or set mode = \"connected\"; for RoCE, set link_layer = \"ethernet\"",
        ));
    }
    Ok(())
}

impl Interface {
    fn by_name(link: Link) -> Self {
        Self {
            link,
            routing: Routing::default(),
            is_declared: true,
            is_ipoib: true,
            present_name: None,
            guid: None,
            slot: None,
        }
    }
}

fn is_slot(wanted: &str, address: &str) -> bool {
    address == wanted.to_lowercase()
        || address.strip_prefix("0000:") == Some(&wanted.to_lowercase())
}

pub(super) fn admits(choice: &PortChoice, device: &Device, port: &Port) -> bool {
    let is_it = |wanted: &String| {
        *wanted == device.name || device.pci.iter().any(|pci| is_slot(wanted, pci))
    };
    choice.device.as_ref().is_none_or(is_it)
        && choice.number.is_none_or(|wanted| wanted == port.number)
}

/// Finds a parent's port, active or not, since a loose cable must not move a name.
fn locate(
    link: Link,
    snapshot: &Snapshot,
    findings: &mut Vec<Finding>,
) -> Result<Interface, Refusal> {
    let (name, refuse) = (link.interface.clone(), |message, remedy| {
        Err(refusal(RuleId::NetworkPort, message, remedy))
    });
    let holder = snapshot.ports().find(|(_, port)| port.interfaces.contains(&name));
    let existing =
        snapshot.interfaces().find(|(listed, _)| *listed == name).map(|(_, state)| state);
    if holder.is_none() && existing.is_some_and(|found| !found.is_ipoib) {
        let message = format!("{name} is not the interface of an RDMA port");
        return refuse(message, "choose another `interface`");
    }
    if link.link_layer == Some(LinkLayer::Ethernet) && holder.is_none() {
        if !snapshot.devices.is_empty() || snapshot.lacks_rdma_hardware() {
            let message = format!("no RoCE port has the interface {name}");
            return refuse(
                message,
                "give the Ethernet interface's own name, as `ofedup inspect` shows it",
            );
        }
        return Ok(Interface { is_ipoib: false, ..Interface::by_name(link) });
    }
    if snapshot.devices.is_empty() {
        return without_driver(link, snapshot, findings);
    }
    let is_candidate = |(device, port): &(&Device, &Port)| {
        admits(&link.port, device, port) && port.is_infiniband() && !device.is_virtual_function
    };
    let candidates: Vec<_> = snapshot.ports().filter(is_candidate).collect();
    let describe = |(device, port): (&Device, &Port)| format!("{}/{}", device.name, port.number);
    let (device, port) = match (holder, &candidates[..]) {
        (Some(found), _) if admits(&link.port, found.0, found.1) => found,
        (Some(other), _) => {
            let message = format!("the name {name} is that of another port, {}", describe(other));
            return refuse(message, "udev cannot swap names, so choose one that no port has");
        }
        (None, [only]) => *only,
        (None, []) => {
            let ports = some_of(snapshot.ports().map(describe));
            let message = format!("no InfiniBand port fits {name}; the ports are {ports}");
            return refuse(
                message,
                "mend `port`; for RoCE, give the Ethernet interface's own name",
            );
        }
        (None, several) => {
            let ports = some_of(several.iter().copied().map(describe));
            return refuse(format!("{name} could be any of {ports}"), "pick one with `port`");
        }
    };
    if !port.is_infiniband() {
        return Ok(Interface {
            is_ipoib: false,
            present_name: Some(name),
            ..Interface::by_name(link)
        });
    }
    let parents = port.interfaces.iter().filter(|candidate| !candidate.contains('.'));
    let present_name =
        parents.min_by_key(|candidate| (**candidate != name, candidate.len())).cloned();
    let warn = |message: String, remedy| {
        Finding::error(RuleId::NetworkPort, message, remedy).with_severity(Severity::Warning)
    };
    let is_kernels = name.strip_prefix("ib").is_some_and(|rest| rest.parse::<u32>().is_ok());
    let has_others = snapshot.ports().filter(|(_, port)| port.is_infiniband()).count() > 1;
    if holder.is_none() && is_kernels && has_others {
        let message =
            format!("at a boot, the kernel may give the name {name} to another port first");
        findings.push(warn(message, "choose a name that the kernel does not use, such as ibr0"));
    }
    let ipoib = snapshot.sysfs.modules.get("ib_ipoib");
    let enhanced = ipoib.and_then(|module| module.parameters.get("ipoib_enhanced"));
    let is_mlx5 = || snapshot.family_of(device).is_some_and(|family| family.driver == MLX5.driver);
    let is_connected = (snapshot.interfaces()).any(|(shown, state)| {
        port.interfaces.iter().any(|it| it == shown) && state.mode.as_deref() == Some("connected")
    });
    let is_enhanced = snapshot.model_of(device).map_or_else(is_mlx5, Model::has_enhanced_ipoib)
        && enhanced.is_none_or(|value| value != "0");
    if link.mode == Some(Mode::Connected) && is_enhanced && !is_connected {
        let message = format!("the enhanced IPoIB of mlx5 has no connected mode for {name}");
        findings
            .push(warn(message, "use datagram mode, or a vendor's stack with ipoib_enhanced=0"));
    }
    let slot = device.pci.clone().map(|address| (address, port.number));
    Ok(Interface { present_name, guid: guid_of(port, snapshot), slot, ..Interface::by_name(link) })
}

pub(super) fn guid_of(port: &Port, snapshot: &Snapshot) -> Option<String> {
    let mut of_port =
        snapshot.interfaces().filter(|(name, _)| port.interfaces.iter().any(|it| it == name));
    let in_address = of_port.find_map(|(_, interface)| port_guid(interface.address.as_deref()?));
    let digits = port.guid.as_deref().or(in_address)?.replace(':', "");
    let number = u64::from_str_radix(&digits, 16).ok().filter(|&number| number != 0)?;
    Some(number.to_be_bytes().map(|byte| format!("{byte:02x}")).join(":"))
}

/// Places a link in an image, or on a node that gets its driver with this very rollout.
fn without_driver(
    link: Link,
    snapshot: &Snapshot,
    findings: &mut Vec<Finding>,
) -> Result<Interface, Refusal> {
    let name = &link.interface;
    if snapshot.lacks_rdma_hardware() {
        let message = format!("there is no adapter for {name}");
        return Err(refusal(
            RuleId::NetworkPort,
            message,
            &format!("take the node out of {}", link.network),
        ));
    }
    let is_meant =
        |address: &&str| link.port.device.as_ref().is_none_or(|wanted| is_slot(wanted, address));
    let slots: Vec<_> = snapshot.adapters().map(|(address, ..)| address).filter(is_meant).collect();
    if let [only] = slots[..] {
        let slot = Some((only.to_owned(), link.port.number.unwrap_or(1)));
        return Ok(Interface { slot, ..Interface::by_name(link) });
    }
    let message = format!("no port can be seen, so nothing ties the name {name} to one");
    let remedy = "run this again on a node whose driver is loaded";
    findings
        .push(Finding::error(RuleId::NetworkPort, message, remedy).with_severity(Severity::Note));
    Ok(Interface::by_name(link))
}

pub(super) fn is_child(profile: &Profile) -> bool {
    profile.pkey.is_some() || profile.interface.iter().any(|name| name.contains('.'))
}

/// Whether a profile is for this interface and no other.
pub(super) fn is_for(profile: &Profile, interface: &Interface) -> bool {
    let link = &interface.link;
    let is_named =
        |name: &String| *name == interface.name() || Some(name) == interface.present_name.as_ref();
    let guid = profile.hardware_address.as_ref().and_then(|address| port_guid(&address.value));
    let has_port = (guid.is_some() && guid == interface.guid.as_deref())
        || profile.parent.as_ref() == Some(&link.interface);
    let has_partition = match link.pkey {
        Some(pkey) => profile.pkey.map(|theirs| theirs | 0x8000) == Some(pkey.into()),
        None => link.vlan.is_none() && !is_child(profile),
    };
    profile.manager != Manager::Udev
        && (profile.interface.iter().any(is_named) || (has_port && has_partition))
}
