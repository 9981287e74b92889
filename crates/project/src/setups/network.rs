//! Each node's addresses, and what follows from them for its hosts file and firewall.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
};

use crate::{Project, named_file, read_document};
use anyhow::Result;
use ofedup_config::{
    Document, MAX_DOCUMENT_BYTES,
    setup::network::{Assignment, Inputs, Opened, Sighting},
};
use ofedup_model::{
    BadInput, NodeName, Setup,
    distro::{Distro, Family},
    lock::Lock,
    setup::{
        Area,
        lnet::Lnet,
        network::{Firewall, Format, Hosts, Link, Network, Opening},
        qos::Qos,
    },
};

pub struct Addresses {
    pub assignment: Assignment,
    /// For each network, if it is to be in `/etc/hosts`.
    hosts_lines: Vec<Option<Arc<str>>>,
    nodes: HashMap<NodeName, Known>,
}

/// A node that is on no network may have been on one, whose files must go.
#[derive(Default)]
struct Known {
    /// Indexes of the network, and of the node among its members.
    memberships: Vec<(usize, usize)>,
    usual_format: Option<Format>,
}

impl Addresses {
    pub(super) fn assign(project: &Project, lock: &mut Lock) -> Result<Self> {
        Self::with_sightings(project, lock, &HashMap::new())
    }

    /// What a node has said of its Ethernet address counts for more than a hosts file.
    pub fn with_sightings(
        project: &Project,
        lock: &mut Lock,
        seen: &HashMap<NodeName, Sighting>,
    ) -> Result<Self> {
        let cluster = &project.cluster;
        let inputs = Inputs { cluster: &cluster.document, files: named_files(project)?, seen };
        let lock_error = |text: &str, message: String| match read_document(&project.lock_path()) {
            Ok(document) => document.error_near(text, message),
            Err(unreadable) => unreadable,
        };
        let assignment = cluster.networks.assign(&inputs, &lock.networks, &lock_error)?;
        lock.networks.clone_from(&assignment.locked);

        let mut nodes: HashMap<NodeName, Known> = HashMap::new();
        let is_used = !assignment.networks.is_empty() || !lock.networks.is_empty();
        if is_used && !cluster.networks.lack_lists() {
            nodes.extend(cluster.nodes().iter().map(|node| (node.clone(), Known::default())));
        }
        let mut hosts_lines = Vec::new();
        for (row, (network, members)) in assignment.networks.iter().enumerate() {
            hosts_lines.push(network.hosts.as_ref().map(|_| network.hosts_lines(members).into()));
            for (column, member) in members.iter().enumerate() {
                let known = nodes.entry(member.node.clone()).or_default();
                known.memberships.push((row, column));
                let distro = cluster.stack_of(&member.node).map(|stack| *stack.distro.get_ref());
                known.usual_format = distro.map(usual_format);
            }
        }
        Ok(Self { assignment, hosts_lines, nodes })
    }

    pub(super) fn add_to(&self, setup: &mut Setup, node: &NodeName) {
        let Some(Known { memberships, usual_format }) = self.nodes.get(node) else { return };
        let mut declared = Network { usual_format: *usual_format, ..Network::default() };
        let (mut hosts, mut firewall) = (Hosts::default(), Firewall::default());
        let (mut qos, mut lnet) = (Qos::default(), Lnet::default());
        for &(row, column) in memberships {
            let (network, members) = &self.assignment.networks[row];
            let addresses = network.addresses(&members[column]);
            let link = Link { addresses, ..network.link.get_ref().clone() };
            let filter = match network.firewall {
                Opened::Switch(is_on) => is_on.then_some(None),
                Opened::In(filter) => Some(Some(filter)),
            };
            firewall.openings.extend(network.subnets().filter_map(|subnet| {
                Some(Opening { interface: link.name(), subnet, filter: filter? })
            }));
            hosts.lines.extend(self.hosts_lines[row].clone());
            declared.format =
                declared.format.or(network.format.as_ref().map(|format| *format.get_ref()));
            qos.ports.extend(link.qos.clone().map(|values| (link.interface.clone(), values)));
            if let Some(name) = &link.lnet {
                lnet.networks.entry(name.clone()).or_default().push(link.name());
            }
            declared.links.push(link);
        }
        // Where another tool owns the networks, it owns what follows from them too.
        if setup.checked.contains(&Area::Network) {
            setup.checked.extend([Area::Qos, Area::Lnet]);
        }
        (setup.qos, setup.lnet) = (Some(qos), Some(lnet));
        (setup.network, setup.hosts, setup.firewall) =
            (Some(declared), Some(hosts), Some(firewall));
    }
}

fn usual_format(distro: Distro) -> Format {
    match (distro.family, distro.major) {
        (Family::Ubuntu, _) => Format::Netplan,
        (Family::Debian, _) => Format::Ifupdown,
        (Family::Sles, ..=15) => Format::Wicked,
        (Family::Rhel, ..=8) => Format::Ifcfg,
        _ => Format::NetworkManager,
    }
}

fn named_files(project: &Project) -> Result<BTreeMap<String, Document>, BadInput> {
    let read = |path: &str| -> io::Result<Vec<u8>> {
        let path = named_file(&project.directory, path);
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let bytes = ofedup_os::files::read_past(&path, MAX_DOCUMENT_BYTES)?;
        match bytes.len() > MAX_DOCUMENT_BYTES {
            true => Err(io::Error::other("it is larger than the limit of 4 MiB")),
            false => Ok(bytes),
        }
    };
    let (cluster, mut files) = (&project.cluster, BTreeMap::new());
    let rules = cluster.networks.0.iter().flat_map(|network| &network.rules);
    for file in rules.filter_map(|rule| rule.source.file()) {
        let path = file.map_or_else(|usual| usual, |named| named.get_ref());
        if files.contains_key(path) {
            continue;
        }
        match (read(path), file) {
            (Ok(bytes), _) => {
                let text = ofedup_base::text::decode(&bytes);
                files.insert(path.to_owned(), Document::new(path, text.into_bytes())?);
            }
            (Err(why), Ok(named)) => {
                return Err(cluster.document.error_at(named, format!("cannot read {path}: {why}")));
            }
            (Err(_), Err(_)) => {}
        }
    }
    Ok(files)
}
