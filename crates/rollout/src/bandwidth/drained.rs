//! The nodes that a gate may measure against, and which of them are in a test just now.

use std::{
    collections::BTreeSet,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ofedup_model::NodeName;

/// How long a node waits for a peer that is in another test.
const PATIENCE: Duration = Duration::from_secs(20);

/// The nodes that this run has drained, while they take their baseline or pass their gate. A
/// controller that takes over starts with none, and so measures in loopback.
#[derive(Default)]
pub(crate) struct Drained {
    sets: Mutex<Sets>,
    freed: Condvar,
}

#[derive(Default)]
struct Sets {
    offered: BTreeSet<NodeName>,
    in_test: BTreeSet<NodeName>,
}

/// Keeps nodes from every other test, and from their next step, until it is dropped.
pub(crate) struct Reservation<'a> {
    drained: &'a Drained,
    nodes: Vec<NodeName>,
}

impl Drained {
    fn sets(&self) -> MutexGuard<'_, Sets> {
        self.sets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until no test uses the node. Every test has a time limit.
    fn when_free(&self, node: &NodeName) -> MutexGuard<'_, Sets> {
        let waited = self.freed.wait_while(self.sets(), |sets| sets.in_test.contains(node));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    pub fn offer(&self, node: &NodeName) {
        self.sets().offered.insert(node.clone());
    }

    /// Call this before the node's next order, which may reboot it or give it jobs.
    pub fn withdraw(&self, node: &NodeName) {
        self.sets().offered.remove(node);
        drop(self.when_free(node));
    }

    pub fn offered(&self) -> Vec<NodeName> {
        self.sets().offered.iter().cloned().collect()
    }

    /// Reserves a node for a test with itself.
    pub fn reserve_alone(&self, node: &NodeName) -> Reservation<'_> {
        self.when_free(node).in_test.insert(node.clone());
        Reservation { drained: self, nodes: vec![node.clone()] }
    }

    /// Reserves both at once, so that two nodes cannot each hold what the other waits for.
    pub fn reserve_pair(&self, pair: [&NodeName; 2]) -> Option<Reservation<'_>> {
        let are_offered = |sets: &Sets| pair.iter().all(|node| sets.offered.contains(*node));
        let is_taken = |sets: &Sets| pair.iter().any(|node| sets.in_test.contains(*node));
        let must_wait = |sets: &mut Sets| are_offered(sets) && is_taken(sets);
        let (mut sets, _) = self.freed.wait_timeout_while(self.sets(), PATIENCE, must_wait).ok()?;
        (are_offered(&sets) && !is_taken(&sets)).then(|| {
            sets.in_test.extend(pair.map(NodeName::clone));
            Reservation { drained: self, nodes: pair.map(NodeName::clone).to_vec() }
        })
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.drained.sets().in_test.retain(|node| !self.nodes.contains(node));
        self.drained.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[test]
    fn only_an_offered_node_is_a_peer_and_it_takes_no_step_during_the_test() {
        let [node, peer] = ["n1", "n2"].map(|name| NodeName::try_from(name.to_owned()).unwrap());
        let (drained, is_over) = (Drained::default(), AtomicBool::new(false));
        drained.offer(&node);
        assert!(drained.reserve_pair([&node, &peer]).is_none());
        drained.offer(&peer);
        let reservation = drained.reserve_pair([&node, &peer]).unwrap();
        std::thread::scope(|scope| {
            let stepping = scope.spawn(|| {
                drained.withdraw(&peer);
                is_over.load(SeqCst)
            });
            while drained.offered().contains(&peer) {
                std::thread::yield_now();
            }
            is_over.store(true, SeqCst);
            drop(reservation);
            assert!(stepping.join().unwrap());
        });
        assert!(drained.reserve_pair([&node, &peer]).is_none());
    }
}
