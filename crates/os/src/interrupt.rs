//! Turns the signals that end a program into a flag, so that it can finish tidily.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    flag,
};

/// A flag that says that the work should stop. It is set by a signal and by the drop, and from then
/// on a signal ends the program again.
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn catch() -> Result<Self> {
        let is_over = Arc::default();
        for signal in [SIGINT, SIGTERM].into_iter().chain((!ignores_hangup()).then_some(SIGHUP)) {
            flag::register_conditional_default(signal, Arc::clone(&is_over))?;
            flag::register(signal, Arc::clone(&is_over))?;
        }
        Ok(Self(is_over))
    }

    pub fn sleep(&self, time: Duration) -> Result<()> {
        let tick = Duration::from_millis(50);
        for _ in 0..time.div_duration_f32(tick) as u32 {
            self.check()?;
            std::thread::sleep(tick);
        }
        self.check()
    }

    pub fn has_come(&self) -> bool {
        self.0.load(SeqCst)
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.has_come(), "interrupted; what was finished is kept");
        Ok(())
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// Whether SIGHUP is ignored, as under `nohup`, which a handler would undo.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & 1 == 1)
}
