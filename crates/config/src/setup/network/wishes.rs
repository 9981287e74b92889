//! The address that each rule would give each of its nodes, if no other node were in the way.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
};

use ofedup_formats::network::address_list;
use ofedup_model::{BadInput, NodeName};

use super::{Declared, Rule, Source, numbers};
use crate::{Document, Located};

/// The addresses that a node has said it has.
pub type Sighting = BTreeSet<IpAddr>;

pub struct Inputs<'a> {
    pub cluster: &'a Document,
    /// The files that rules name, by the path that they give.
    pub files: BTreeMap<String, Document>,
    pub seen: &'a HashMap<NodeName, Sighting>,
}

#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Rule(&'a Document, &'a Located<()>),
    Line(&'a Document, usize),
}

/// What each says of each name, since many rules may ask one file.
pub(super) type HostsFiles = HashMap<String, HashMap<String, Sighting>>;

pub(super) struct Wish<'a> {
    pub node: NodeName,
    pub rule: &'a Rule,
    pub place: Place<'a>,
    /// The lock's, if the node's rule is still the same.
    pub locked: Option<IpAddr>,
    /// Absent if the node's Ethernet address is unknown, or the count has run out of numbers.
    pub address: Option<IpAddr>,
}

impl Source {
    /// The file that it names, or else the usual one, which may be absent.
    pub fn file(&self) -> Option<Result<&Located<String>, &'static str>> {
        match self {
            Self::Counting { .. } => None,
            Self::Ethernet { hosts_file, .. } => Some(hosts_file.as_ref().ok_or("/etc/hosts")),
            Self::Listed { file, .. } => Some(Ok(file)),
        }
    }
}

impl Place<'_> {
    pub fn error(self, message: impl AsRef<str>) -> BadInput {
        match self {
            Self::Rule(document, place) => document.error_at(place, message),
            Self::Line(document, line) => {
                let mut lines = document.text().split_inclusive('\n');
                let start: usize = lines.by_ref().take(line - 1).map(str::len).sum();
                let end = start + lines.next().unwrap_or_default().trim_end().len();
                document.error_at(&Located::new(start..end, ()), message)
            }
        }
    }
}

pub(super) fn both(first: BadInput, second: BadInput) -> BadInput {
    BadInput(format!("{first}\n{second}"))
}

impl<'a> Inputs<'a> {
    fn file_of(&self, source: &Source) -> Option<&Document> {
        self.files.get(source.file()?.map_or_else(|usual| usual, |named| named.get_ref()))
    }

    pub(super) fn wishes(
        &'a self,
        network: &'a Declared,
        rule: &'a Rule,
        locked: Option<&BTreeMap<NodeName, IpAddr>>,
        hosts_files: &mut HostsFiles,
    ) -> Result<Vec<Wish<'a>>, BadInput> {
        let place = Place::Rule(self.cluster, &rule.place);
        let wish = |node: &NodeName, address| {
            let locked = locked.and_then(|locked| locked.get(node)).copied();
            Wish { node: node.clone(), rule, place, locked, address }
        };
        match &rule.source {
            Source::Listed { column, .. } => match self.file_of(&rule.source) {
                Some(file) => self.listed(network, rule, file, column.as_deref()),
                None => Err(place.error("this file was not read")),
            },
            _ if rule.lacks_list => {
                Ok(locked.into_iter().flatten().map(|(node, _)| wish(node, None)).collect())
            }
            Source::Counting { from, step } => {
                let nodes = rule.nodes.iter().enumerate();
                Ok(nodes.map(|(at, node)| wish(node, numbers::counted(*from, *step, at))).collect())
            }
            Source::Ethernet { subnet, .. } => {
                let file = self.file_of(&rule.source);
                let name = file.map_or("", Document::name).to_owned();
                let written = &*hosts_files.entry(name).or_insert_with(|| in_hosts_file(file));
                let of_node = |node: &NodeName| {
                    let known = self.seen.get(node).or(written.get(&node.as_str().to_lowercase()));
                    let mut inside =
                        known.into_iter().flatten().filter(|address| subnet.contains(*address));
                    let (first, second) = (inside.next(), inside.next());
                    let host = first.map(|address| numbers::host_part(*address, *subnet));
                    let into = |host| numbers::with_host_part(*network.subnet.get_ref(), host);
                    match (wish(node, host.and_then(into)), first.zip(second)) {
                        (Wish { locked: None, .. }, Some((one, other))) => {
                            Err(place
                                .error(format!("{node} has both {one} and {other} in {subnet}")))
                        }
                        (wish, _) => Ok(wish),
                    }
                };
                rule.nodes.iter().map(of_node).collect()
            }
        }
    }

    /// A list says exactly what is meant, so the lock has no say against it.
    fn listed(
        &self,
        network: &Declared,
        rule: &'a Rule,
        file: &'a Document,
        column: Option<&str>,
    ) -> Result<Vec<Wish<'a>>, BadInput> {
        let hints = [network.name.as_str(), &network.link.get_ref().name()];
        let is_on_network = |address| network.objection(address).is_none();
        let rows = address_list::csv(file.text(), column, &hints, &is_on_network)
            .map_err(|misread| Place::Line(file, misread.line).error(misread.cause))?;
        let wish = |row: address_list::Row| {
            let place = Place::Line(file, row.line);
            let node = NodeName::try_from(row.node).map_err(|why| place.error(why.to_string()))?;
            if row.prefix.is_some_and(|prefix| prefix != network.prefix) {
                let subnet = self.cluster.error_at(&network.subnet, "the subnet is given here");
                return Err(both(place.error("this prefix length is not the subnet's"), subnet));
            }
            Ok(Wish { node, rule, place, locked: None, address: Some(row.address) })
        };
        rows.into_iter().map(wish).collect()
    }
}

/// By full name and by short name.
fn in_hosts_file(file: Option<&Document>) -> HashMap<String, Sighting> {
    let mut found: HashMap<String, Sighting> = HashMap::new();
    let entries = address_list::hosts(file.map_or("", Document::text));
    for (name, address) in entries {
        for alias in name.split('.').take(1).chain([name]) {
            found.entry(alias.to_lowercase()).or_default().insert(address);
        }
    }
    found
}
