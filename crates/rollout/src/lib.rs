//! Carries plans out: it asks nodes, journals each step, and leaves the deciding to `ofedup-plan`.

mod actions;
pub mod apply;
mod canary;
mod controller;
mod diskless;
mod engine;
mod fetched_once;
pub mod images;
pub mod journal;
mod lanes;
mod leaves;
mod needs;
mod opening;
mod planner;
mod policy;
mod procedure;
mod report;
mod run_files;
mod scheduler;
mod servers;
pub mod setups;
mod status;
mod survey;
mod traffic;
mod undo;

pub use controller::{Controller, Ending, Observer};
pub use lanes::map_in_lanes;
pub use leaves::{Leaves, read_dump};
pub use planner::Respondent;
pub use policy::Options;
pub use report::{NodeReport, StackId};
pub use scheduler::{Placement, QueuedJob};
pub use setups::Setups;
pub use status::{RunStatus, Status};
pub use survey::{Goal, Outline, Planned, Survey, Surveyed};
pub use undo::{UndoChoice, Undoable};
