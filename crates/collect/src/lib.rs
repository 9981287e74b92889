//! Reads a live node, an image or a capture into a snapshot, and changes nothing there. A file that
//! cannot be read is recorded, and the rest is still read.

mod activity;
pub mod addresses;
mod boot;
mod boot_origin;
mod boot_scripts;
mod cache;
pub mod cards;
mod discovery;
mod fapolicyd;
pub mod files;
pub mod fips;
mod gate;
pub mod grub_directory;
pub mod grub_files;
pub mod guard;
pub mod guests;
mod health;
mod image;
mod initramfs;
mod kernel;
mod keys;
mod live;
mod modprobe;
mod modules;
mod overlays;
mod read_errors;
pub mod record;
mod requests;
pub mod settings;
mod setup;
mod signatures;
mod software;
mod sos;
mod subnet_manager;
mod sysfs;
pub mod system;
mod tree;
mod watchdog;

use ofedup_formats::tables;
use ofedup_model::{Packaging, Snapshot, snapshot::Scope};

use cache::Cache;
pub use discovery::{discover, read_counters};
pub use files::Root;
pub use gate::is_booting;
use health::history::Memory;
pub use health::qos::roce_tos;
pub use image::kernel_file;
pub use kernel::read_whole_kernel;
use read_errors::ReadErrors;
pub use software::rpm;

pub const DPKG_STATUS: &str = "/var/lib/dpkg/status";

/// Reads the parts of a root that `scope` asks for.
pub fn snapshot(root: &Root, scope: &Scope) -> Snapshot {
    let (root, errors) = (&root.for_one_look(None), &mut ReadErrors::default());
    let cache = if scope.cached && root.is_this_machine() { Cache::of_user() } else { Cache::NONE };
    let memory = cache.history_file().filter(|_| scope.counters).map(|path| Memory::open(&path));
    let watched_scope = scope.clone();
    let mut snapshot = watchdog::watch(root, errors, move |root, errors| {
        running_state(root, &watched_scope, errors)
    });
    snapshot.link_history = memory.map(|memory| memory.add(&snapshot));
    snapshot.distro = distro(root, errors);
    sos::read_hardware(&mut snapshot, root, scope, errors);
    snapshot.installed_kernels = kernel::installed(root, errors);
    snapshot.links_weak_updates = kernel::has_weak_modules(root);
    snapshot.boot = boot::read(root, &snapshot, scope, errors);
    snapshot.boot.given_cmdline.clone_from(&scope.cmdline);
    snapshot.boot_mounts = requests::boot_mounts(root, errors);
    if scope.modules_in_use || scope.health {
        snapshot.configured_modules = requests::configured_modules(root, &snapshot, errors);
    }
    if scope.settings {
        snapshot.settings = settings::read(root, &snapshot, errors);
    }
    snapshot.setup = setup::read(root, &snapshot, &scope.areas, errors);
    if scope.health {
        software::read_into(&mut snapshot, root, &cache, errors);
    }
    if scope.health && scope.counters {
        health::read_into(&mut snapshot, root, errors);
    }
    if scope.packages {
        snapshot.packages = match packaging(root) {
            Packaging::Deb => software::packages::of_dpkg(root, errors).map(|(packages, held)| {
                snapshot.held_packages = held;
                packages
            }),
            Packaging::Rpm if root.is_this_machine() => {
                rpm::installed_here().map_err(|why| errors.add("rpm", format!("{why:#}"))).ok()
            }
            Packaging::Rpm => rpm::installed(root, errors),
        };
    }
    snapshot.guard = scope.guard.then(|| crate::guard::status(root));
    if scope.system {
        let mut system = system::read(root, &snapshot);
        gate::read_into(&mut system, root, &snapshot, scope.baseline, errors);
        snapshot.system = Some(system);
    }
    if scope.system || scope.activity {
        activity::read_into(&mut snapshot, root, errors);
    }
    if !scope.kernels.is_empty() {
        modules::read_into(&mut snapshot, root, scope, &cache, errors);
    }
    sos::allow_for_left_out(&mut snapshot, root, scope, errors);
    snapshot.gaps = std::mem::take(errors).into_iter().collect();
    snapshot.hide_secrets();
    snapshot
}

/// Reads `/proc` and `/sys`. A faulty driver can block these reads, so they run under a watchdog.
fn running_state(root: &Root, scope: &Scope, errors: &mut ReadErrors) -> Snapshot {
    let with_modules = scope.modules_in_use || scope.system || scope.devices;
    let mut snapshot =
        Snapshot { live: live::read(root, with_modules, errors), ..Snapshot::default() };
    if scope.devices || scope.system {
        (snapshot.devices, snapshot.sysfs) = sysfs::read(root, scope.counters, errors);
    }
    if let Some(live) = snapshot.live.as_mut().filter(|_| scope.counters) {
        live.uptime = live::uptime(root);
    }
    if !scope.kernels.is_empty() {
        snapshot.hardware = sysfs::modaliases(root);
    }
    snapshot
}

/// Whether dpkg or rpm manages the system. It may have both, so the release's package decides.
pub fn packaging(root: &Root) -> Packaging {
    let has_dpkg = root.size(DPKG_STATUS).is_ok_and(|size| size > 0);
    if has_dpkg && !(root.is_this_machine() && rpm::has_release_package(root)) {
        Packaging::Deb
    } else {
        Packaging::Rpm
    }
}

fn distro(root: &Root, errors: &mut ReadErrors) -> Option<String> {
    let text = errors
        .text(root, "/etc/os-release")
        .or_else(|| errors.text(root, "/usr/lib/os-release"))?;
    let fields = tables::assignments(&text);
    Some(format!("{}{}", fields.get("ID")?, fields.get("VERSION_ID").map_or("", String::as_str)))
}
