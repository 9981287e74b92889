//! Chooses which ports to measure against each other, and judges the figures. It runs no test
//! itself, so the same code serves real nodes and a simulation.

pub mod gate;
mod page;
mod ports;
mod report;
mod rounds;

pub use page::page;
pub use ports::{GpuSupport, test_ports};
pub use report::{PairResult, PortName, PortResult, Report, Verdict, rate_text};
pub use rounds::{Failure, Figures, NodePort, survey};

/// The share of the expected bandwidth below which a port is slow. A software device shares its
/// processor with all else, so its figures scatter more.
pub(crate) fn passing_share(is_software: bool) -> f64 {
    if is_software { 0.65 } else { 0.8 }
}
