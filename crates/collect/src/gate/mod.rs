//! What a gate compares: units, addresses and mounts. A program that fails is recorded as such, so
//! that its silence is never taken for an empty list.

mod fabric_disks;
mod mounts;
mod units;

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use ofedup_formats::tables::significant_lines;
use ofedup_model::{
    Snapshot,
    bandwidth::BANDWIDTH_PROGRAM,
    gate::{BootHistory, DEVINFO, GateFacts, NVIDIA_SMI, PINGPONG, RPING},
    snapshot::System,
};
use ofedup_os::process::{self, CommandExt, within};

use super::{ReadErrors, boot_scripts, requests};
use crate::{Root, files::Files};
use mounts::Mounts;
use units::Units;
pub use units::is_booting;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const INFINIBAND_INTERFACE: &str = "32";
/// The kernel threads that run for as long as LNet is up, in its several versions.
const LNET_THREADS: [&str; 3] = ["lnet_discovery", "monitor_thread", "router_checker"];

/// What a boot runs, as far as files tell.
#[derive(Default)]
struct Startup {
    enabled_units: BTreeSet<String>,
    /// Those of `rc.local` and of the site's enabled services.
    script_lines: Vec<String>,
}

pub(super) fn read_into(
    system: &mut System,
    root: &Root,
    snapshot: &Snapshot,
    with_history: bool,
    errors: &mut ReadErrors,
) {
    let facts = &mut GateFacts::default();
    // Asked first, so that a unit which fails at the end of the boot is in the list below.
    let starting = checked(facts, "systemctl", units::starting());
    system.starting = starting.is_some();
    facts.starting_units = starting.unwrap_or_default();
    system.failed_units = checked(facts, "systemctl", units::failed());
    system.rdma_addresses = checked(facts, "ip", rdma_addresses(root, snapshot));
    system.lnet_addresses = checked(facts, "lctl", lnet_addresses(snapshot, &system.programs));
    facts.uptime_seconds = crate::live::uptime(root).unwrap_or_default();
    let tools = [DEVINFO, PINGPONG, RPING, NVIDIA_SMI, BANDWIDTH_PROGRAM].into_iter();
    facts.missing_tools =
        tools.filter(|tool| process::find(tool).is_none()).map(Into::into).collect();

    let table = snapshot.live.as_ref().map_or(&[][..], |live| &live.mounts);
    let on_fabric = table.iter().filter(|mount| fabric_disks::includes(root, &mount.source));
    facts.on_fabric_disks = on_fabric.map(|mount| mount.target.clone()).collect();
    let network = table.iter().filter(|mount| mount.is_network()).map(|mount| mount.target.clone());
    let remote: BTreeSet<String> = network.chain(facts.on_fabric_disks.clone()).collect();
    system.answering_mounts = mounts::answering(&remote);

    let startup = Startup::read(root, errors);
    facts.lnet_starts_at_boot = startup.starts_lnet();
    if with_history || !remote.is_empty() {
        let units = checked(facts, "systemctl", Units::read(with_history));
        let mounts =
            Mounts { table, at_boot: &snapshot.boot_mounts, units: &units, startup: &startup };
        let those = |holds: &dyn Fn(&str) -> bool| -> BTreeSet<String> {
            remote.iter().filter(|target| holds(target)).cloned().collect()
        };
        facts.automounted = those(&|target| mounts.is_automounted(target));
        facts.mounted_by_boot = those(&|target| mounts.is_made_by_boot(target));
        if with_history {
            facts.history = BootHistory {
                seconds: mounts.boot_seconds(&remote),
                idle_automounts: mounts.idle_automounts(&requests::autofs_maps(root, errors)),
                ..units.history(&units::journalled_failures())
            };
        }
    }
    system.gate = std::mem::take(facts);
}

fn checked<T: Default>(facts: &mut GateFacts, program: &str, answer: Result<T>) -> T {
    answer.unwrap_or_else(|error| {
        facts.unchecked.insert(program.to_owned(), format!("{error:#}").replace('\n', " "));
        T::default()
    })
}

fn rdma_addresses(root: &Root, snapshot: &Snapshot) -> Result<BTreeSet<String>> {
    let carries_rdma = |interface: &str| {
        root.value(&format!("/sys/class/net/{interface}/type")).as_deref()
            == Some(INFINIBAND_INTERFACE)
            || snapshot.ports().any(|(_, port)| port.interface.as_deref() == Some(interface))
    };
    let interfaces = super::addresses::by_interface()?.into_iter();
    let addresses = interfaces.filter(|(name, _)| carries_rdma(name)).flat_map(|(_, all)| all);
    Ok(addresses.map(|address| address.to_string()).collect())
}

fn lnet_addresses(snapshot: &Snapshot, programs: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    let Some(live) = snapshot.live.as_ref().filter(|live| live.modules.contains_key("lnet")) else {
        return Ok(BTreeSet::new());
    };
    let is_up = LNET_THREADS.iter().any(|thread| programs.contains(*thread))
        || live.mounts.iter().any(|mount| mount.kind.starts_with("lustre"));
    match within("lctl", TIME_LIMIT).arg("list_nids").run() {
        Ok(listing) => Ok(listing.split_whitespace().map(str::to_owned).collect()),
        Err(error) if is_up => Err(error),
        // lctl fails while LNet is loaded and not started.
        Err(_) => Ok(BTreeSet::new()),
    }
}

impl Startup {
    fn read(root: &Root, errors: &mut ReadErrors) -> Self {
        let enabled_units = boot_scripts::enabled_units(root, errors);
        let scripts = boot_scripts::read(root, errors);
        let lines = scripts.iter().flat_map(|(_, text)| significant_lines(text));
        let mut script_lines: Vec<_> = lines.map(|(_, line)| line.to_owned()).collect();
        // That service mounts what its own table lists.
        if enabled_units.contains("beegfs-client.service") {
            let table = errors.text(root, "/etc/beegfs/beegfs-mounts.conf").unwrap_or_default();
            script_lines.extend(significant_lines(&table).map(|(_, row)| format!("mount {row}")));
        }
        Self { enabled_units, script_lines }
    }

    fn starts_lnet(&self) -> bool {
        let starts_it = |line: &String| {
            ["lnetctl lnet configure", "lctl network up", "lctl net up"]
                .iter()
                .any(|command| line.contains(command))
        };
        self.enabled_units.contains("lnet.service") || self.script_lines.iter().any(starts_it)
    }

    /// Whether a line runs `mount` or a FUSE client, and names this mount point.
    fn mounts(&self, target: &str) -> bool {
        self.script_lines.iter().any(|line| {
            let words = || line.split([' ', '\t', '=', '"', '\'', ';']);
            let mut programs = words().filter_map(|word| word.rsplit('/').next());
            programs
                .any(|name| matches!(name.split('.').next(), Some("mount" | "dfuse" | "ceph-fuse")))
                && words().any(|word| word.trim_end_matches('/') == target)
        })
    }
}

#[cfg(test)]
mod tests {
    use ofedup_model::snapshot::Live;

    use super::*;

    #[test]
    fn a_failed_lctl_is_a_fault_only_while_lnet_is_up() {
        if process::find("lctl").is_some() {
            return eprintln!("skipped: this machine has Lustre's tools");
        }
        let live =
            Live { modules: [("lnet".into(), Default::default())].into(), ..Live::default() };
        let snapshot = Snapshot { live: Some(live), ..Snapshot::default() };
        assert!(lnet_addresses(&snapshot, &BTreeSet::new()).unwrap().is_empty());
        assert!(lnet_addresses(&snapshot, &["lnet_discovery".into()].into()).is_err());
    }
}
