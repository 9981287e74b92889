//! Installed packages, and those that went when the RDMA libraries were replaced.

use std::{
    collections::BTreeSet,
    io::{self, BufRead, BufReader},
};

use ofedup_formats::{
    Setting,
    dpkg::{self, Package, Paragraph},
    package_log,
};
use ofedup_model::catalogue::packages::{
    is_mpi, is_related, is_tied_to_gpu_driver, is_user_space, is_vendor_build,
};

use super::rpm;
use crate::{DPKG_STATUS, ReadErrors, Root};

const LOGS: [&str; 4] = ["dnf.rpm.log", "yum.log", "dpkg.log", "history"];

/// The installed packages, and the names that are on hold.
pub(crate) fn of_dpkg(
    root: &Root,
    errors: &mut ReadErrors,
) -> Option<(Vec<Package>, BTreeSet<String>)> {
    let records = dpkg::records(&errors.text(root, DPKG_STATUS)?).map_err(io::Error::other);
    let package = |record: &Paragraph| {
        let needs =
            dpkg::dependencies(record).map(|(name, _)| name).filter(|name| is_related(name));
        Some(Package { needs: needs.map(str::to_owned).collect(), ..dpkg::installed(record)? })
    };
    let held_name = |record: &Paragraph| {
        let is_held = record.get("Status")?.starts_with("hold ");
        record.get("Package").filter(|_| is_held).map(str::to_owned)
    };
    let records = errors.note(DPKG_STATUS, records)?;
    Some((
        records.iter().filter_map(package).collect(),
        records.iter().filter_map(held_name).collect(),
    ))
}

type Removals = Vec<Setting<Vec<String>>>;

/// The packages that are a part of the stack or need one, from dpkg and rpm alike.
pub(super) fn related(root: &Root, errors: &mut ReadErrors) -> (Option<Vec<Package>>, Removals) {
    let lists = [of_dpkg(root, errors).map(|(packages, _)| packages), rpm::installed(root, errors)];
    let listed = lists.into_iter().flatten().reduce(|one, other| [one, other].concat());
    let Some(mut packages) = listed.or_else(|| crate::sos::packages(root, errors)) else {
        return (None, Vec::new());
    };
    let has_vendor = packages.iter().any(is_vendor_build);
    let removals = if has_vendor { removals(root, &packages, errors) } else { Vec::new() };
    packages.retain(|package| {
        is_related(&package.name)
            || is_tied_to_gpu_driver(&package.name)
            || !package.needs.is_empty()
    });
    packages.sort_by(|one, other| one.name.cmp(&other.name));
    (Some(packages), removals)
}

fn removals(root: &Root, packages: &[Package], errors: &mut ReadErrors) -> Removals {
    let installed: BTreeSet<&str> = packages.iter().map(|package| package.name.as_str()).collect();
    let is_kernel = |name: &str| name.starts_with("linux-") || name.starts_with("kernel");
    let is_lost = |name: &String| {
        !installed.contains(name.as_str())
            && !is_kernel(name)
            && (!is_related(name) || is_mpi(name))
    };
    let is_replaced = |name: &String| {
        is_user_space(name)
            && packages.iter().any(|package| package.name == *name && is_vendor_build(package))
    };
    // Rotated ones too, until they are compressed.
    let is_log = |name: &str| {
        LOGS.iter().any(|log| name.starts_with(log))
            && !name.ends_with('z')
            && !name.ends_with(".zst")
    };
    let mut logs = Vec::new();
    for directory in ["/var/log", "/var/log/zypp"] {
        let names = errors.list(root, directory).into_iter().filter(|name| is_log(name));
        logs.extend(names.map(|name| format!("{directory}/{name}")));
    }
    let mut removals = Vec::new();
    for log in &logs {
        let file = match root.open(log) {
            Err(error) if crate::files::NotAFile::caused(&error) => None,
            opened => errors.follow(root, log, opened),
        };
        let lines = file
            .into_iter()
            .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
        for mut run in
            package_log::removals(lines.map(|line| String::from_utf8_lossy(&line).into_owned()))
        {
            let replaced_libraries = run.removed.iter().any(is_replaced);
            run.removed.retain(is_lost);
            if replaced_libraries && !run.removed.is_empty() {
                removals.push(Setting::at(log, run.first_line, run.removed));
            }
        }
    }
    removals
}
