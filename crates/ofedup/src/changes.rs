//! A plan's changes as text. Nodes fold although each has its own address or GUIDs.

use std::collections::BTreeMap;

use ofedup_base::secrets::hidden;
use ofedup_model::{
    Change,
    change::{ChangeRecord, ResourceKind as Kind, needs_reboot},
    names,
    setup::firmware::{BurnTime, burn_time},
};
use serde_json::{Value, json};

use crate::report::{folded, indented, label};

/// How many versions of one file or setting are shown.
const MAX_VARIANTS: usize = 3;

/// Takes each node's name, the start of its heading, and its changes. A heading without changes
/// is a whole line.
pub fn text<'a>(nodes: impl Iterator<Item = (&'a str, String, &'a [Change])>) -> String {
    listing(nodes, Direction::Apply)
}

/// Like [`text`], for a rollback of the changes.
pub fn undo_text<'a>(nodes: impl Iterator<Item = (&'a str, String, &'a [Change])>) -> String {
    listing(nodes, Direction::Undo)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Apply,
    Undo,
}

fn listing<'a>(
    nodes: impl Iterator<Item = (&'a str, String, &'a [Change])>,
    direction: Direction,
) -> String {
    let shown = |change: &Change| match direction {
        Direction::Apply => change.record(),
        Direction::Undo => change.record().reversed(),
    };
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (node, heading, changes) in nodes {
        let outline: Vec<_> = changes.iter().map(shown).map(outline).collect();
        alike
            .entry((heading, reboots(changes, direction), outline))
            .or_default()
            .push((node, changes));
    }
    let mut text = String::new();
    for ((heading, reboots, outline), nodes) in alike {
        text += &format!("{}: {heading}", label(nodes.iter().map(|(node, _)| *node).collect()));
        if !outline.is_empty() {
            text += reboots;
        }
        for place in 0..outline.len() {
            let mut variants =
                folded(nodes.iter().map(|(node, changes)| (*node, shown(&changes[place]))));
            let untold = variants.split_off(variants.len().min(MAX_VARIANTS)).len();
            for (on, change) in &variants {
                let whose = if variants.len() > 1 { format!(", on {on}") } else { String::new() };
                text += &record_lines(change, &whose);
            }
            if untold > 0 {
                text += &format!("  and {untold} more like these, which -w NODE or --json shows\n");
            }
        }
    }
    text
}

/// The changes with their passwords hidden, since a change to a file holds all of that file.
pub fn as_json(changes: &[Change]) -> Value {
    let shown = |change: ChangeRecord| {
        let [before, after] =
            [&change.before, &change.after].map(|text| text.as_deref().map(hidden));
        json!(ChangeRecord { before, after, ..change })
    };
    changes.iter().map(Change::record).map(shown).collect()
}

fn reboots(changes: &[Change], direction: Direction) -> &'static str {
    match burn_time(changes) {
        Some(BurnTime::AfterGate) if direction == Direction::Apply => {
            ", with a reboot, and a second after the burn\n"
        }
        _ if needs_reboot(changes) => ", with a reboot\n",
        _ => ", without a reboot\n",
    }
}

/// What nodes must share to be folded together.
fn outline(change: ChangeRecord) -> (Kind, String, Option<[Option<String>; 2]>) {
    let is_personal = matches!(change.resource, Kind::File | Kind::Setting);
    (change.resource, change.name, (!is_personal).then_some([change.before, change.after]))
}

pub fn lines(change: &Change, whose: &str) -> String {
    record_lines(&change.record(), whose)
}

fn record_lines(change: &ChangeRecord, whose: &str) -> String {
    let lasting = if change.reversible { "" } else { "; this is not undone automatically" };
    let mut text = format!("  {}{whose}{lasting}\n", indented(&headline(change), 4));
    // Our note to apt is nothing that the admin has declared.
    let patch = ofedup_setup::patch(change).filter(|_| change.name != names::KERNEL_GUARD_FILE);
    let hunks =
        patch.iter().flat_map(|patch| patch.lines().skip_while(|line| !line.starts_with("@@")));
    text.extend(hunks.map(|line| format!("    {line}\n")));
    text
}

fn headline(change: &ChangeRecord) -> String {
    let name = &change.name;
    let before = change.before.as_deref().unwrap_or("unknown");
    let after = change.after.as_deref().unwrap_or_default();
    match (change.resource, &change.before, &change.after) {
        (Kind::Package, None, _) => format!("install  {name} {after}"),
        (Kind::Package, _, None) => format!("remove   {name} {before}"),
        (Kind::Package, ..) => format!("replace  {name} {before} -> {after}"),
        (Kind::File, _, None) => format!("remove   {name}"),
        (Kind::File, ..) => format!("write    {name}"),
        (Kind::KeptKernel, _, None) => format!("release  the kernel {name}"),
        (Kind::KeptKernel, ..) => format!("keep     the kernel {name}"),
        (Kind::Unit, ..) if after == "enabled" => format!("enable   {name}"),
        (Kind::Unit, ..) => format!("disable  {name}"),
        (Kind::ModuleFiles, _, None) => format!("put back the modules of {name} as they were"),
        (Kind::ModuleFiles, ..) => format!("restore  the RDMA modules of {name} from the release"),
        (Kind::ModuleIndex, _, None) => format!("put back the module index of {name}"),
        (Kind::ModuleIndex, ..) => format!("rebuild  the module index of {name}, with depmod"),
        (Kind::PrunedKernel, None, _) => format!("leave    the kernel {name} removed"),
        (Kind::PrunedKernel, ..) => format!("prune    the kernel {name}, once the gate has passed"),
        (Kind::Reboot, ..) => "reboot   the node".to_owned(),
        (Kind::Initramfs, ..) => format!("rebuild  the initramfs of {name}"),
        (Kind::BootDefault, ..) => format!("default  {name} {before} -> {after}"),
        (Kind::KernelArgument, _, None) => {
            format!("boot     without {name}={before}").trim_end_matches('=').into()
        }
        (Kind::KernelArgument, ..) => {
            format!("boot     with {name}={after}").trim_end_matches('=').into()
        }
        (Kind::Running, ..) => format!("run      {name} {before} -> {after}"),
        (Kind::Image, ..) => format!("switch   {name} {before} -> {after}"),
        (Kind::Guard, None, _) => format!("install  the {name}, in {after} mode"),
        (Kind::Guard, _, None) => format!("remove   the {name}"),
        (Kind::Guard, ..) if before == after => format!("repair   the {name}"),
        (Kind::Guard, ..) => format!("set      the {name} from {before} to {after} mode"),
        (Kind::Firmware, ..) => ofedup_setup::firmware::describe(change),
        (Kind::Setting, ..) => format!("set      {}", ofedup_setup::describe(change)),
    }
}

#[cfg(test)]
mod tests {
    use ofedup_formats::dpkg::Transition;
    use ofedup_model::{Needs, Resource, change::FileEdit};

    use super::*;

    fn edit(before: &str, after: &str) -> Change {
        let (before, after) = (Some(before.to_owned()), Some(after.to_owned()));
        Change::new(
            Resource::File(FileEdit { path: "/f".into(), before, after, mode: None }),
            Needs::Drain,
        )
    }

    #[test]
    fn a_password_in_a_changed_file_is_not_shown() {
        let before = "auth:\n  password: \"S3CRET\"\nmtu: 2044\n";
        for (after, can_be_applied) in
            [(before.replace("2044", "4092"), true), ("mtu: 4092\n".to_owned(), false)]
        {
            let change = edit(before, &after);
            assert_eq!(
                ofedup_setup::patch(&change.record()).unwrap().starts_with("---"),
                can_be_applied
            );
            for shown in [lines(&change, ""), as_json(&[change]).to_string()] {
                assert!(shown.contains("4092") && !shown.contains("S3CRET"), "{shown}");
            }
        }
    }

    #[test]
    fn nodes_fold_although_each_has_a_file_of_its_own() {
        let names = ["n1", "n2", "n3", "n4", "n5"];
        let plans = names.map(|name| {
            let package = Transition { name: "p".into(), before: None, after: Some("1".into()) };
            [
                Change::new(Resource::Package(package), Needs::Reboot),
                edit("old\n", &format!("{name}\n")),
            ]
        });
        let text = text(
            names.iter().zip(&plans).map(|(name, plan)| (*name, "to get x".into(), &plan[..])),
        );
        let start = "n[1-5] (5 nodes): to get x, with a reboot\n  install  p 1\n  write    /f, on n1\n    \
                     @@ -1 +1 @@\n    -old\n    +n1\n";
        assert!(text.starts_with(start) && text.contains("+n3\n  and 2 more like these"), "{text}");
    }
}
