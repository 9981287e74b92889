//! Tests on real kernels, compilers, apt and virtual machines. Those marked `ignore` run under
//! `scripts/test --full`.

mod bandwidth;
mod build;
mod choosing;
mod demo;
mod diskless;
mod doctor;
mod edits;
mod everyday;
mod first_boot;
mod gate;
mod generated;
mod guard;
mod guest;
mod kernels;
mod keys;
mod kinds;
mod kubernetes;
mod lab;
mod matrix;
mod mishaps;
mod network;
mod options;
mod other_architectures;
mod roce;
mod rollout;
mod rpm;
mod secure_boot;
mod servers;
mod signing;
mod site;
mod slurm;
mod sriov;
mod stages;
mod vendor;
mod will_load;
