//! The declared names of RDMA devices. Stacks name them differently, and job settings depend on them.

use std::collections::BTreeMap;

use ofedup_model::{
    Change, Finding, Needs, Resource, RuleId, Severity, Snapshot,
    change::{Replacement, Subject},
    setup::network::{DEVICE_RULES, DEVICE_SCRIPT, HEADING, Link},
    snapshot::Device,
};

use super::{Refusal, edits::Edits, ports::Interface, refusal};
use crate::Draft;

pub(super) fn add(
    interfaces: &[Interface],
    snapshot: &Snapshot,
    edits: &mut Edits<'_>,
    draft: &mut Draft<'_>,
) -> Result<(), Refusal> {
    let mut names: BTreeMap<String, &String> = BTreeMap::new();
    for interface in interfaces {
        let Some(name) = &interface.link.device_name else { continue };
        let device = interface.present_name.as_ref().and_then(|it| device_of(it, snapshot));
        let Some(id) = identify(interface, device, name, snapshot) else {
            let message = format!("no device can be seen, so nothing ties the name {name} to one");
            let remedy = "give the adapter's PCI address in `port`, or run this on a node whose driver is loaded";
            let severity = if snapshot.live.is_some() { Severity::Error } else { Severity::Note };
            draft
                .findings
                .push(Finding::error(RuleId::NetworkPort, message, remedy).with_severity(severity));
            continue;
        };
        if names.iter().any(|(other, given)| (*other == id) != (*given == name)) {
            let message =
                format!("{name} would be one of two names of a device, or the name of two");
            return Err(refusal(
                RuleId::NetworkPort,
                message,
                "give each device one `device_name` of its own",
            ));
        }
        if let (None, Some(device)) = (names.insert(id, name), device.filter(|it| it.name != *name))
        {
            let subject = Subject::Other("the RDMA device".to_owned());
            let values = Replacement::new(device.name.as_str(), name.as_str());
            draft.changes.push(Change::new(
                Resource::Setting { subject, values, commands: None },
                Needs::Reboot,
            ));
        }
    }
    if !names.is_empty() {
        let pairs = String::from_iter(names.iter().map(|(id, name)| format!(" {id}={name}")));
        let rule = format!(
            r#"ACTION=="add", SUBSYSTEM=="infiniband", RUN+="/bin/sh {DEVICE_SCRIPT}{pairs}""#
        );
        edits.write(DEVICE_RULES, Some(format!("# {HEADING}\n{rule}\n")), None);
        edits.write(DEVICE_SCRIPT, Some(include_str!("../../assets/name-devices.sh").into()), None);
    }
    Ok(())
}

fn device_of<'a>(interface: &str, snapshot: &'a Snapshot) -> Option<&'a Device> {
    let parent = interface.split('.').next()?;
    let found = snapshot.ports().find(|(_, port)| port.interfaces.iter().any(|it| it == parent));
    found.map(|(device, _)| device)
}

/// The PCI address, which a replaced card keeps. Only a software device goes by its GUID.
fn identify(
    interface: &Interface,
    device: Option<&Device>,
    name: &str,
    snapshot: &Snapshot,
) -> Option<String> {
    let seen = device.and_then(|device| device.pci.clone().or(device.guid.clone()));
    let given = interface.link.port.device.as_ref().filter(|device| device.contains(':'));
    let given = given
        .map(|at| if at.matches(':').count() == 1 { format!("0000:{at}") } else { at.clone() });
    let written = || {
        let mut pairs = snapshot.setup.text(DEVICE_RULES)?.split([' ', '"']);
        pairs.find_map(|pair| Some(pair.strip_suffix(name)?.strip_suffix('=')?.to_owned()))
    };
    let id =
        seen.or(given).or(interface.slot.clone().map(|(address, _)| address)).or_else(written)?;
    id.chars().all(|c| c.is_ascii_hexdigit() || c == ':' || c == '.').then(|| id.to_lowercase())
}

pub(super) fn misnamed(link: &Link, snapshot: &Snapshot) -> Option<String> {
    let (wanted, device) = (link.device_name.as_ref()?, device_of(&link.interface, snapshot)?);
    (device.name != *wanted)
        .then(|| format!("the device of {} is named {}, not {wanted}", link.interface, device.name))
}
