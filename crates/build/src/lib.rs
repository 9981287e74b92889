//! From a cluster file to a signed repository: inputs, lock, stages, packages.

mod archive;
mod cache;
mod chain;
mod inputs;
mod kernel;
mod package;
mod project;
mod repository;
mod sandbox;
mod signing;
mod stage;
mod toolchain;
mod verify;

pub use archive::distro_sources;
pub use chain::{BuildOptions, BuiltStack, StageReport, build};
pub use project::Project;
pub use repository::Published;

/// Receives a line for each thing that takes time.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);
