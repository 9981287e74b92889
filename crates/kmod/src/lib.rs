//! Facts from the bytes of kernels and modules, and from those facts, whether `modprobe` will
//! succeed. This crate does no I/O and knows nothing of RDMA.

pub mod compression;
mod elf;
mod facts;
pub mod index;
pub mod initramfs;
pub mod kernel;
mod loader;
mod parameters;
mod probe;
mod refusal;
mod signature;
mod tree;

pub use facts::{BadModule, Export, Identity, Import, ModuleFacts};
pub use loader::{Answer, Boot, Verdict};
pub use parameters::{Parameter, Scalar};
pub use probe::Resolver;
pub use refusal::{Cause, Refusal};
pub use signature::Signer;
pub use tree::{FactStore, Initramfs, Kernel, ModuleFile, ModuleTree, Request};
