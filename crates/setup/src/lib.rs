//! From what the cluster file declares for a node, and a snapshot, to the changes that it needs.
//! Each area is a pure function that says what it wants; showing, applying and undoing are shared.

mod boot;
mod draft;
pub mod firmware;
mod fixes;
mod lnet;
mod memlock;
mod modprobe;
pub mod network;
mod qos;
pub mod sriov;

use std::collections::BTreeMap;

use ofedup_model::{
    Change, Finding, Needs, Resource, RuleId, Setup, Severity, Snapshot,
    change::{Replacement, Subject},
    setup::Area,
};

pub use draft::{Draft, WantedFile, describe, patch};
pub use memlock::restarts_daemon;
pub use modprobe::{NextModules, lost_options};

pub struct Node<'a> {
    /// It is empty where `render` has asked no node.
    pub snapshot: &'a Snapshot,
    /// Absent where no kernel is known.
    pub next: Option<NextModules<'a>>,
}

impl Node<'_> {
    fn next_kernel(&self) -> &str {
        self.next
            .map_or(self.snapshot.running_kernel().unwrap_or_default(), |next| &next.kernel.release)
    }

    /// The arguments that the next kernel would get. GRUB gives a new kernel those of the others.
    fn next_cmdline(&self) -> &str {
        let (snapshot, next) = (self.snapshot, self.next_kernel());
        let has_entry = snapshot.boot.menu.iter().any(|menu| menu.entry_for(next).is_some());
        snapshot.cmdline(if has_entry {
            next
        } else {
            snapshot.running_kernel().unwrap_or_default()
        })
    }
}

trait Declared {
    /// Says what the files and settings should be. A node that is as declared needs no change.
    fn draft(&self, node: &Node<'_>, draft: &mut Draft<'_>);

    /// What the running system lacks, for the gate and `doctor`.
    fn unmet(&self, _: &Snapshot) -> Vec<String> {
        Vec::new()
    }
}

fn declared(setup: &Setup) -> impl Iterator<Item = (Area, &dyn Declared)> {
    fn erase<T: Declared>(area: &Option<T>) -> Option<&dyn Declared> {
        area.as_ref().map(|area| area as _)
    }
    setup.areas().into_iter().filter_map(|area| {
        let declared = match area {
            Area::Network => erase(&setup.network),
            Area::Hosts => erase(&setup.hosts),
            Area::Firewall => erase(&setup.firewall),
            Area::Qos => erase(&setup.qos),
            Area::Lnet => erase(&setup.lnet),
            Area::Boot => erase(&setup.boot),
            Area::Modprobe => erase(&setup.modprobe),
            Area::Memlock => erase(&setup.memlock),
            Area::Sriov => erase(&setup.sriov),
            Area::Firmware => erase(&setup.firmware),
        };
        Some((area, declared?))
    })
}

pub fn drafts<'a>(setup: &Setup, node: &Node<'a>) -> BTreeMap<Area, Draft<'a>> {
    let draft = |(area, declared): (Area, &dyn Declared)| {
        let mut draft = Draft::new(&node.snapshot.setup);
        declared.draft(node, &mut draft);
        (area, draft)
    };
    declared(setup).map(draft).collect()
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Planned {
    pub changes: Vec<Change>,
    pub findings: Vec<Finding>,
}

/// Plans every area. One that is only checked gives a warning with its patch, and no change.
pub fn plan(setup: &Setup, node: &Node<'_>) -> Planned {
    let mut planned = Planned::default();
    let mut unmet = unmet(setup, node.snapshot);
    for (area, Draft { changes, findings, .. }) in drafts(setup, node) {
        if !setup.checked.contains(&area) {
            let is_settled = changes.is_empty() && findings.is_empty();
            match unmet.remove(&area).filter(|_| is_settled && node.snapshot.live.is_some()) {
                // A firewall's rules are loaded whole, and only a boot does that in the site's way.
                Some(lacks) if area == Area::Firewall => {
                    planned.changes.push(by_reboot(area, &lacks))
                }
                Some(lacks) => planned.findings.push(drifted(area, lacks)),
                None => {}
            }
            // Two areas may want the same kernel argument.
            let is_new = |change: &Change| !planned.changes.contains(change);
            let changes = Vec::from_iter(changes.into_iter().filter(is_new));
            planned.changes.extend(changes);
            planned.findings.extend(findings);
            continue;
        }
        // What stands in the way of a change that we do not make stops no rollout.
        let softened = |finding: Finding| Finding {
            severity: finding.severity.max(Severity::Warning),
            ..finding
        };
        planned.findings.extend(findings.into_iter().map(softened));
        planned.findings.extend((!changes.is_empty()).then(|| differs(setup, area, &changes)));
    }
    let mut of_fixes = Draft::new(&node.snapshot.setup);
    fixes::draft(&setup.requested.fixes, node.snapshot, &mut of_fixes);
    planned.changes.extend(of_fixes.changes);
    planned.findings.extend(of_fixes.findings);
    planned
}

/// The change for an area whose files are right, and which the running system has lost.
fn by_reboot(area: Area, lacks: &[String]) -> Change {
    let values = Replacement::new(&*format!("({})", lacks.join("; ")), "as declared");
    let subject = Subject::Other(format!("the running {area}"));
    Change::new(Resource::Setting { subject, values, commands: None }, Needs::Reboot)
}

/// Warns of a running node that differs from its files in a way that no change is known to mend.
fn drifted(area: Area, lacks: Vec<String>) -> Finding {
    let message = format!("the files of {area} are as declared, and the running node is not");
    let remedy = "mend what is named, or try `ofedup rollout --reboot`; until then its gate fails";
    let finding = Finding::error(RuleId::SetupDiffers, message, remedy);
    finding.with_severity(Severity::Warning).with_evidence(lacks)
}

pub fn differs(setup: &Setup, area: Area, changes: &[Change]) -> Finding {
    let remedy = if setup.checked.contains(&area) {
        "apply this with the tool that owns it; `ofedup render` writes the files out"
    } else {
        "run `ofedup rollout`"
    };
    let records = changes.iter().map(Change::record);
    let lines = records.map(|change| patch(&change).unwrap_or_else(|| describe(&change)));
    Finding::error(
        RuleId::SetupDiffers,
        format!("{area} is not as the cluster file declares"),
        remedy,
    )
    .with_severity(Severity::Warning)
    .with_evidence(lines)
}

pub fn unmet(setup: &Setup, snapshot: &Snapshot) -> BTreeMap<Area, Vec<String>> {
    let each = declared(setup).map(|(area, declared)| (area, declared.unmet(snapshot)));
    each.filter(|(_, lacks)| !lacks.is_empty()).collect()
}
