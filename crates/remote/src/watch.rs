//! What a command that only looks knows of its nodes: which it waits for, and for how long it will.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use ofedup_model::NodeName;
use ofedup_os::interrupt::Interrupt;

#[derive(Default)]
pub struct Watch {
    /// How long a node may take to log in and to answer, besides the time to copy the agent.
    pub(crate) limit: Option<Duration>,
    interrupt: Option<Interrupt>,
    /// Each node that has been asked, with the start of the request that it has not answered.
    asked: Mutex<BTreeMap<NodeName, Option<Instant>>>,
}

impl Watch {
    /// After the interrupt, every request ends at once, so that what has arrived can be printed.
    pub fn new(limit: Duration, interrupt: Option<Interrupt>) -> Self {
        Self { limit: Some(limit), interrupt, asked: Mutex::default() }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt.as_ref().is_some_and(Interrupt::has_come)
    }

    fn asked(&self) -> MutexGuard<'_, BTreeMap<NodeName, Option<Instant>>> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn note(&self, node: &NodeName, waiting_since: Option<Instant>) {
        if self.limit.is_some() {
            self.asked().insert(node.clone(), waiting_since);
        }
    }

    /// How many nodes have been dealt with, and the nodes that have not answered, with how long.
    pub fn progress(&self) -> (usize, Vec<(NodeName, Duration)>) {
        let asked = self.asked();
        let waiting =
            asked.iter().filter_map(|(node, since)| Some((node.clone(), (*since)?.elapsed())));
        let waiting = Vec::from_iter(waiting);
        (asked.len() - waiting.len(), waiting)
    }
}
