//! Which node starts when: each canary alone, then a window, and none after a failure.

use std::{collections::VecDeque, num::NonZeroUsize};

#[derive(Debug)]
pub struct Schedule<T> {
    canaries: VecDeque<T>,
    others: VecDeque<T>,
    max_out: NonZeroUsize,
    out: usize,
    canary_is_out: bool,
    halted: bool,
}

impl<T> Schedule<T> {
    pub fn new(canaries: Vec<T>, others: Vec<T>, max_out: NonZeroUsize) -> Self {
        Self {
            canaries: canaries.into(),
            others: others.into(),
            max_out,
            out: 0,
            canary_is_out: false,
            halted: false,
        }
    }

    /// The next node, if one may start now.
    pub fn start(&mut self) -> Option<T> {
        if self.halted || self.canary_is_out || self.out >= self.max_out.get() {
            return None;
        }
        self.canary_is_out = !self.canaries.is_empty();
        let node = self.canaries.pop_front().or_else(|| self.others.pop_front())?;
        self.out += 1;
        Some(node)
    }

    pub fn finish(&mut self, succeeded: bool) {
        self.out -= 1;
        self.canary_is_out = false;
        self.halted |= !succeeded;
    }

    pub fn is_idle(&self) -> bool {
        self.out == 0
    }

    pub fn into_unstarted(self) -> impl Iterator<Item = T> {
        self.canaries.into_iter().chain(self.others)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn limits_hold_in_any_order(
            canaries in 1..3usize,
            max_out in 1..5usize,
            endings in prop::collection::vec((0..9usize, prop::bool::weighted(0.9)), 12),
        ) {
            let mut schedule = Schedule::new((0..canaries).collect(), (canaries..12).collect(), max_out.try_into().unwrap());
            let (mut out, mut failed, mut started) = (Vec::new(), false, 0);
            for (choice, succeeded) in endings {
                while let Some(node) = schedule.start() {
                    out.push(node);
                    started += 1;
                    prop_assert!(!failed && out.len() <= max_out);
                    prop_assert!(out.len() == 1 || out.iter().all(|node| *node >= canaries));
                }
                if !out.is_empty() {
                    out.remove(choice % out.len());
                    schedule.finish(succeeded);
                    failed |= !succeeded;
                }
            }
            prop_assert!(failed || started == 12);
            prop_assert_eq!(started + schedule.into_unstarted().count(), 12);
        }
    }
}
