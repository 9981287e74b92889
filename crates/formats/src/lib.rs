//! Readers and writers for the files of a Linux node. They take text and bytes, never paths.

pub mod bls;
pub mod cmdline;
pub mod deb;
pub mod digest;
pub mod dpkg;
pub mod glob;
pub mod grub;
pub mod modprobe;
pub mod tables;
pub mod text;

pub use digest::Digest;
