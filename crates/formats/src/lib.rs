//! Readers and writers for the files of a Linux node. They take text and bytes, never paths.

pub mod apt_hook;
pub mod autofs;
pub mod block;
pub mod bls;
pub mod cmdline;
pub mod deb;
pub mod dpkg;
pub mod efi;
pub mod firmware;
pub mod gpfs;
pub mod grub;
pub mod install_command;
pub mod inventory;
pub mod job_settings;
pub mod kernel_log;
pub mod kubernetes;
pub mod lnet;
pub mod modprobe;
pub mod network;
pub mod nftables;
pub mod offer;
pub mod openpgp;
mod origin;
pub mod package_log;
pub mod pci;
pub mod perftest;
pub mod procfs;
pub mod repositories;
pub mod routes;
pub mod settings;
pub mod sos;
pub mod tables;
pub mod yum_variables;

pub use origin::Origin;
pub use settings::Setting;
