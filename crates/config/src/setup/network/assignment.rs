//! From the rules and the lock to each node's address.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::IpAddr,
};

use ofedup_model::{BadInput, NodeName, nodeset::MAX_NODES, setup::network::LockedAddresses};

use super::{
    Declared, Member, Networks, Source, numbers, routes,
    wishes::{Inputs, Place, Wish, both},
};
use crate::{Document, Located};

/// Every node's plan holds its whole `/etc/hosts`, so the cost grows with the square of this.
const MAX_HOSTS_LINES: usize = 2000;
/// The lock is read up to 4 MiB, and the stacks need some of that.
const MAX_LOCKED_BYTES: usize = 3 << 20;

#[derive(Debug, Clone)]
pub struct Assignment {
    /// Each with its nodes in the order in which they are written.
    pub networks: Vec<(Declared, Vec<Member>)>,
    /// What the lock should hold. That includes nodes and networks that have left the file.
    pub locked: LockedAddresses,
}

/// Who has each address. One without a place has left the file, and may well be running still.
struct Holders<'a> {
    cluster: &'a Document,
    lock_error: &'a dyn Fn(&str, String) -> BadInput,
    by_address: HashMap<IpAddr, (NodeName, Option<Place<'a>>)>,
}

pub(super) fn check_count(count: usize, at: &Located<()>, file: &Document) -> Result<(), BadInput> {
    match count > MAX_NODES {
        true => Err(file.error_at(at, "the networks give out more than 100,000 addresses")),
        false => Ok(()),
    }
}

impl Networks {
    /// `lock_error` points at the place in the lock where some text stands.
    pub fn assign(
        &self,
        inputs: &Inputs<'_>,
        locked: &LockedAddresses,
        lock_error: &dyn Fn(&str, String) -> BadInput,
    ) -> Result<Assignment, BadInput> {
        let (mut locked, cluster) = (self.follow_renames(locked), inputs.cluster);
        let mut holders = Holders { cluster, lock_error, by_address: HashMap::new() };
        let (mut all, mut count, mut hosts_files) = (Vec::new(), 0, HashMap::new());
        for network in &self.0 {
            let (mut wishes, before) = (Vec::new(), locked.get(&network.name));
            for rule in &network.rules {
                wishes.extend(inputs.wishes(
                    network,
                    rule,
                    before.and_then(|of_network| of_network.get(&rule.key)),
                    &mut hosts_files,
                )?);
                check_count(count + wishes.len(), &rule.place, cluster)?;
            }
            count += wishes.len();
            all.push((network, wishes));
        }
        check_interfaces(&all, cluster)?;

        let mut previous = HashSet::new();
        for (network, wishes) in &all {
            let present: HashSet<_> = wishes.iter().map(|wish| &wish.node).collect();
            for (key, nodes) in locked.get_mut(&network.name).into_iter().flatten() {
                let staying = nodes.extract_if(.., |node, _| present.contains(node));
                previous.extend(staying.map(|(node, address)| (&network.name, node, address)));
                // Without the lists, a node under an edited rule only seems to have left.
                if !self.lack_lists() || network.rules.iter().any(|rule| rule.key == *key) {
                    let left = nodes.iter().map(|(node, address)| (*address, (node.clone(), None)));
                    holders.by_address.extend(left);
                }
            }
        }
        for (network, wishes) in &all {
            for (wish, address) in wishes.iter().filter_map(|wish| Some((wish, wish.locked?))) {
                holders.give(network, wish, address)?;
            }
        }
        let mut networks = Vec::new();
        for ((network, wishes), addresses) in all.iter().zip(holders.give_new(&all)?) {
            let (rules, mut members) =
                (locked.entry(network.name.clone()).or_default(), Vec::new());
            for (Wish { node, rule, .. }, address) in wishes.iter().zip(addresses) {
                let entry = address.map(|address| (node.clone(), address));
                rules.entry(rule.key.clone()).or_default().extend(entry);
                let was_there =
                    |address| previous.contains(&(&network.name, node.clone(), address));
                members.push(Member {
                    node: node.clone(),
                    address,
                    is_locked: address.is_some_and(was_there),
                });
            }
            routes::check_gateways(network, &members, cluster)?;
            networks.push(((*network).clone(), members));
        }
        locked.values_mut().for_each(|rules| rules.retain(|_, nodes| !nodes.is_empty()));
        locked.retain(|_, rules| !rules.is_empty());
        let assignment = Assignment { networks, locked };
        assignment.check_sizes(cluster).map(|()| assignment)
    }

    /// A new name takes over from one that has left the file, if it has that one's subnet.
    fn follow_renames(&self, locked: &LockedAddresses) -> LockedAddresses {
        let mut locked = locked.clone();
        for network in &self.0 {
            let is_former = |(name, rules): &(&String, &BTreeMap<_, BTreeMap<_, IpAddr>>)| {
                let mut addresses = rules.values().flat_map(BTreeMap::values);
                self.0.iter().all(|other| other.name != **name)
                    && addresses.all(|address| network.subnet.get_ref().contains(address))
            };
            let former = locked.iter().find(is_former).map(|(name, _)| name.clone());
            let former = former.filter(|_| !locked.contains_key(&network.name));
            if let Some(rules) = former.and_then(|name| locked.remove(&name)) {
                locked.insert(network.name.clone(), rules);
            }
        }
        locked
    }
}

type Wishes<'a> = [(&'a Declared, Vec<Wish<'a>>)];

/// A node has each interface once, all of them in one format, and one QoS on each port.
fn check_interfaces(all: &Wishes<'_>, cluster: &Document) -> Result<(), BadInput> {
    let (mut places, mut formats) = (HashMap::new(), HashMap::new());
    let mut ports = HashMap::new();
    for (network, wishes) in all {
        let link = network.link.get_ref();
        let name = link.name();
        for Wish { node, place, .. } in wishes {
            if let Some(other) = places.insert((node, name.clone()), place) {
                let first = other.error("it is given one here too");
                return Err(both(
                    place.error(format!("{node} has an address on {name} already")),
                    first,
                ));
            }
            if let Some((qos, here)) = link.qos.as_ref().zip(network.qos_place.as_ref())
                && let Some((other, there)) = ports.insert((node, &link.interface), (qos, here))
                && other != qos
            {
                let message = format!("{} of {node} would have two kinds of QoS", link.interface);
                let first = cluster.error_at(there, "the other is given here");
                return Err(both(cluster.error_at(here, message), first));
            }
            let Some(format) = &network.format else { continue };
            if let Some(other) = formats.insert(node, format).filter(|other| *other != format) {
                let first = cluster.error_at(other, "the other is given here");
                return Err(both(
                    cluster.error_at(format, format!("{node} would have two formats")),
                    first,
                ));
            }
        }
    }
    Ok(())
}

impl<'a> Holders<'a> {
    /// Newcomers that must step aside come last, so that they take no address that a rule names.
    fn give_new(&mut self, all: &Wishes<'a>) -> Result<Vec<Vec<Option<IpAddr>>>, BadInput> {
        let locked: HashSet<IpAddr> = self.by_address.keys().copied().collect();
        let (mut given, mut displaced) = (Vec::new(), Vec::new());
        for (network, wishes) in all {
            let mut of_rule = Vec::new();
            for wishes in wishes.chunk_by(|one, next| std::ptr::eq(one.rule, next.rule)) {
                // A rule that is new or edited is meant as it is written.
                let is_established = wishes.iter().any(|wish| wish.locked.is_some());
                let is_free =
                    |address| !locked.contains(&address) && network.objection(address).is_none();
                for wish in wishes {
                    match (wish.locked, wish.address, &wish.rule.source) {
                        (Some(_), _, _) | (_, None, Source::Ethernet { .. }) => {}
                        (_, wanted, Source::Counting { .. })
                            if is_established && !wanted.is_some_and(is_free) =>
                        {
                            displaced.push((*network, wish, given.len(), of_rule.len()));
                        }
                        (_, Some(address), _) => self.give(network, wish, address)?,
                        (_, None, _) => {
                            return Err(self.outside(network, wish, "none that exists"));
                        }
                    }
                    of_rule.push(wish.locked.or(wish.address));
                }
            }
            given.push(of_rule);
        }
        for newcomers in displaced.chunk_by(|one, next| std::ptr::eq(one.1.rule, next.1.rule)) {
            let Source::Counting { from, step } = newcomers[0].1.rule.source else { continue };
            let mut sequence = (0..).map_while(|count| numbers::counted(from, step, count));
            for &(network, wish, row, column) in newcomers {
                let free = sequence.find(|address| !self.by_address.contains_key(address));
                let address =
                    free.ok_or_else(|| self.outside(network, wish, "none that exists"))?;
                self.give(network, wish, address)?;
                given[row][column] = Some(address);
            }
        }
        Ok(given)
    }

    fn give(
        &mut self,
        network: &Declared,
        wish: &Wish<'a>,
        address: IpAddr,
    ) -> Result<(), BadInput> {
        let node = &wish.node;
        if let Some(why) = network.objection(address) {
            let error = self.outside(network, wish, &format!("{address}, which is {why}"));
            return Err(match wish.locked {
                Some(_) => both(error, self.in_lock(node, address)),
                None => error,
            });
        }
        let member = Member { node: node.clone(), address: Some(address), is_locked: false };
        for address in network.addresses(&member).iter().map(|net| net.addr()) {
            let holder = (node.clone(), Some(wish.place));
            if let Some((other, place)) = self.by_address.insert(address, holder) {
                let first = match place {
                    Some(place) => place.error(format!("{other} has it from here")),
                    None => self.in_lock(&other, address),
                };
                let message = format!("{node} would get {address}, which {other} has");
                return Err(both(wish.place.error(message), first));
            }
        }
        Ok(())
    }

    fn outside(&self, network: &Declared, wish: &Wish<'_>, what: &str) -> BadInput {
        let subnet = self.cluster.error_at(&network.subnet, "the subnet is given here");
        both(wish.place.error(format!("{} would get {what}", wish.node)), subnet)
    }

    fn in_lock(&self, node: &NodeName, address: IpAddr) -> BadInput {
        let message = format!("the lock keeps it for {node}, until `ofedup net release -w {node}`");
        (self.lock_error)(&format!("\"{address}\""), message)
    }
}

impl Assignment {
    fn check_sizes(&self, cluster: &Document) -> Result<(), BadInput> {
        let mut lines = 0;
        for (network, members) in &self.networks {
            let Some(hosts) = &network.hosts else { continue };
            lines += members.len() * network.subnets().count();
            if lines > MAX_HOSTS_LINES {
                let message = "the block in /etc/hosts holds at most 2,000 addresses; for more, \
                               serve the zones of `ofedup net export`";
                return Err(cluster.error_at(hosts, message));
            }
        }
        if let Err((Declared { hosts: Some(hosts), .. }, why)) =
            self.check_labels(|it| it.hosts.is_some())
        {
            return Err(cluster.error_at(hosts, why));
        }
        let entries = self.locked.values().flat_map(BTreeMap::values).flatten();
        let bytes = entries.map(|(node, address)| format!("\"{node}\" = \"{address}\"\n").len());
        if bytes.sum::<usize>() > MAX_LOCKED_BYTES {
            let file = cluster.name();
            return Err(BadInput(format!(
                "the addresses of {file} would take over 3 MiB of the lock"
            )));
        }
        Ok(())
    }
}
