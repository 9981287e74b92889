//! Keeps a command on many nodes within this machine's limits, and tells the admin what it waits for.

use std::{
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use ofedup_base::text::count;
use ofedup_model::nodeset::fold;
use ofedup_os::{interrupt::Interrupt, limits::most_connections};
use ofedup_project::Destination;
use ofedup_remote::Watch;

use super::Global;
use crate::report::progress;

const TICK: Duration = Duration::from_secs(1);
/// How long a node is waited for before it is named, and the time between two such lines.
const PATIENCE_TICKS: u32 = 10;

/// How far a command only looks at its nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Looking {
    /// It prints what it has seen, and so can print a part of that after Ctrl-C.
    ToReport,
    /// It writes a file from what it has seen. Ctrl-C must end it.
    ToWrite,
}

#[derive(Default)]
pub(super) struct Fleet {
    looking: OnceLock<Looking>,
    watch: OnceLock<Arc<Watch>>,
    fanout: OnceLock<usize>,
}

impl Global {
    /// `--fanout`, as far as this machine's limits have room for it.
    pub fn fanout(&self) -> usize {
        *self.fleet.fanout.get_or_init(|| match most_connections() {
            Some((most, limit)) if most < self.fanout.get() => {
                progress(&format!(
                    "The fanout is lowered to {most}, because of this machine's limit on {limit}."
                ));
                most
            }
            _ => self.fanout.get(),
        })
    }

    pub fn only_looks(&self, looking: Looking) {
        self.fleet.looking.get_or_init(|| looking);
    }

    /// The watch that all of the command's connections share. It starts with the first of them.
    pub fn watch(&self) -> Arc<Watch> {
        let start = || {
            let Some(&looking) = self.fleet.looking.get() else { return Arc::default() };
            // An emulated node is some thirty times slower.
            let usual = if self.aim() == Destination::Lab { 600 } else { 60 };
            let interrupt =
                (looking == Looking::ToReport).then(Interrupt::catch).and_then(Result::ok);
            let watch = Arc::new(Watch::new(
                Duration::from_secs(self.node_timeout.unwrap_or(usual)),
                interrupt,
            ));
            let shared = watch.clone();
            // The command can do without these lines.
            let _ = thread::Builder::new().spawn(move || announce(&shared));
            watch
        };
        self.fleet.watch.get_or_init(start).clone()
    }
}

fn announce(watch: &Watch) {
    let mut quiet_ticks = 0;
    loop {
        thread::sleep(TICK);
        quiet_ticks += 1;
        if quiet_ticks <= PATIENCE_TICKS {
            continue;
        }
        let (done, waiting) = watch.progress();
        let slow = waiting.iter().filter(|(_, waited)| *waited >= TICK * PATIENCE_TICKS);
        let slow = Vec::from_iter(slow.map(|(node, _)| node.as_str()));
        let still = if slow.is_empty() {
            String::new()
        } else {
            format!(" Still waiting for {}.", fold(slow))
        };
        if !waiting.is_empty() {
            progress(&format!("Done with {}.{still}", count(done, "node")));
            quiet_ticks = 0;
        }
    }
}
