//! Carries plans out: it asks nodes, journals each step, and leaves the deciding to `ofedup-plan`.

mod driver;
pub mod journal;
mod run;
mod status;
mod survey;

pub use run::{Controller, NodeReport};
pub use survey::{Planned, Survey, Undoable};
