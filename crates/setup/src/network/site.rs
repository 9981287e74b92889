//! The site's own profiles for an interface, which would compete with ours.

use ofedup_formats::{
    network::{Profile, removal},
    tables::significant_lines,
};
use ofedup_model::{
    RuleId, Snapshot,
    setup::network::{Format, NETWORKD_DIRECTORY, REPLACED_DIRECTORY, is_ours},
    snapshot::ReadError,
};

use super::{
    Refusal,
    edits::Edits,
    format::{Dialect, networkd_path},
    ports::{Interface, is_for},
    refusal,
};

/// The beginnings of the keys, in any format, that ours have nothing to match.
const FURTHER_KEYS: [&str; 21] = [
    "gateway",
    "ipv6_defaultgw",
    "route",
    "routing",
    "[rout",
    "master",
    "controller",
    "bond",
    "bridge",
    "team",
    "vlan",
    "dns",
    "nameservers",
    "zone",
    "address2",
    "ipaddr1",
    "ipaddr2",
    "ipaddr_",
    "sriov",
    "total-vfs",
    "virtual-function",
];

/// Refuses a node with an unreadable profile, which may be for one of our interfaces.
pub(super) fn check_all_read(snapshot: &Snapshot) -> Result<(), Refusal> {
    let places = [
        "/etc/NetworkManager/",
        "/etc/sysconfig/network",
        "/etc/netplan",
        "/etc/network/",
        NETWORKD_DIRECTORY,
    ];
    let hides =
        |gap: &&ReadError| !gap.dangling && places.iter().any(|place| gap.what.starts_with(place));
    snapshot.gaps.iter().find(hides).map_or(Ok(()), |gap| {
        let message = format!("{} could not be read: {}", gap.what, gap.reason);
        Err(refusal(RuleId::ProfileInTheWay, message, "mend that file, or run this as root"))
    })
}

/// The site's profiles that may apply to the interface.
pub(super) fn profiles_of<'a>(
    interface: &Interface,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'a Profile, Dialect)> {
    let applies = move |profile: &&Profile| {
        (is_for(profile, interface) || profile.may_name(&interface.name()))
            && !snapshot.setup.text(profile.file()).is_some_and(is_ours)
    };
    let all = snapshot.settings.profiles.iter().filter(applies);
    all.filter_map(|profile| Some((profile, Dialect::of(profile, snapshot)?)))
}

/// Whether the site brings it up, as it may the parent of a child of ours.
pub(super) fn configures(interface: &Interface, ours: Dialect, snapshot: &Snapshot) -> bool {
    !interface.is_renamed()
        && profiles_of(interface, snapshot)
            .any(|(_, theirs)| theirs == ours || theirs.is_read(snapshot))
}

pub(super) fn set_aside<'a>(
    interface: &Interface,
    ours: Dialect,
    snapshot: &'a Snapshot,
    edits: &mut Edits<'a>,
) -> Result<(), Refusal> {
    let name = interface.name();
    for (profile, dialect) in profiles_of(interface, snapshot) {
        let path = profile.file();
        let by_hand = |why: &str| {
            let remedy = format!("take {name} out of that file");
            refusal(
                RuleId::ProfileInTheWay,
                format!("{path} configures {name}, and {why}"),
                &remedy,
            )
        };
        let is_shared = !is_for(profile, interface);
        // Of systemd's files, the first that matches counts.
        let our_path = networkd_path(&name, "network");
        if is_shared && !(ours.format == Format::Networkd && dialect == ours && *path > *our_path) {
            return Err(by_hand("other interfaces with it"));
        }
        let Some(text) = snapshot.setup.text(path) else {
            return Err(by_hand("cannot be changed and put back exactly"));
        };
        let further = match (dialect.format, edits.text(path).map(str::to_owned)) {
            _ if is_shared => further_settings(text),
            (Format::Ifupdown, Some(text)) => {
                let removal =
                    removal::without_stanzas(&text, profile.interface.as_deref().unwrap_or(&name));
                edits.write(path, Some(removal.rest), Some(&name));
                [further_settings(&removal.removed), removal.references].concat()
            }
            (Format::Netplan, Some(text)) => {
                let (id, removal) = removal::without_definition(&text, profile)
                    .filter(|(id, _)| ofedup_model::names::is_plain(id))
                    .ok_or_else(|| by_hand("that part of it cannot be commented out"))?;
                edits.netplan_ids.entry(name.clone()).or_default().insert(id);
                edits.write(path, Some(removal.rest), Some(&name));
                [further_settings(&removal.removed), removal.references].concat()
            }
            _ => {
                keep_copy(path, text, edits);
                edits.write(path, None, Some(&name));
                further_settings(text)
            }
        };
        if !further.is_empty() && !interface.link.replace {
            let message = format!("{path} says more of {name} than the cluster file can");
            let remedy = "move those settings elsewhere, or give them up with replace = true";
            return Err(Box::new(
                refusal(RuleId::ProfileInTheWay, message, remedy).with_evidence(further),
            ));
        }
        edits.previous.entry(name.clone()).or_default().push(profile);
    }
    Ok(())
}

pub(super) fn keep_copy(path: &str, text: &str, edits: &mut Edits<'_>) {
    let copy = format!("{REPLACED_DIRECTORY}/{}", path.rsplit('/').next().unwrap_or(path));
    edits.write(&copy, Some(text.to_owned()), None);
}

fn further_settings(text: &str) -> Vec<String> {
    let is_further = |line: &&str| {
        let lower = line.trim().to_lowercase();
        let (key, value) = lower.split_once(['=', ':', ' ', '\t']).unwrap_or((&lower, ""));
        let is_unset = lower.contains('=') && value.trim_matches(['"', '\'', ' ']).is_empty();
        let is_ours_too =
            ["mode", "mtu", "modprobe", "_child"].iter().any(|word| value.contains(word));
        match key {
            "address1" => value.trim_end_matches(';').contains([',', ';']),
            "up" | "pre-up" | "post-up" => !is_ours_too,
            // systemd's word for a child, where SUSE has a switch.
            "ipoib" => !value.contains("yes"),
            _ => !is_unset && FURTHER_KEYS.iter().any(|start| key.starts_with(start)),
        }
    };
    significant_lines(text)
        .map(|(_, line)| line)
        .filter(is_further)
        .map(|line| line.trim().to_owned())
        .collect()
}
