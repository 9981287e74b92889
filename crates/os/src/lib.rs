//! Processes, durable files and locks: the I/O that several crates share.

pub mod admin_files;
pub mod debug_log;
pub mod files;
pub mod interrupt;
pub mod limits;
pub mod mmdebstrap;
pub mod namespaces;
pub mod parallel;
pub mod process;
pub mod programs;
pub mod slurm;
pub mod this_machine;
pub mod units;

/// What this binary was built for, as `uname -m` spells it.
pub fn arch() -> &'static str {
    if cfg!(target_arch = "powerpc64") { "ppc64le" } else { std::env::consts::ARCH }
}
