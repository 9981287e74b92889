//! The types that ofedup stores and exchanges. `docs/formats.md` lists the stored ones.

pub mod auster;
pub mod bandwidth;
pub mod catalogue;
pub mod change;
pub mod distro;
pub mod examination;
pub mod finding;
mod fix;
pub mod gate;
pub mod guard;
pub mod installed_kernels;
pub mod lock;
pub mod names;
pub mod nodeset;
pub mod outcome;
pub mod release;
pub mod rule;
pub mod setup;
pub mod snapshot;
pub mod uses;
mod versioned;

pub use change::{Change, Needs, Resource};
pub use distro::{Distro, Packaging};
pub use finding::{Finding, Severity, When};
pub use fix::Fix;
pub use nodeset::{NodeName, NodeSet};
pub use rule::RuleId;
pub use setup::Setup;
pub use snapshot::Snapshot;
pub use versioned::Schema;

/// The user's input is at fault, which is exit status 2 wherever it is found.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);
