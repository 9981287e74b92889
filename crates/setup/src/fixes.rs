//! Turns the remedies that `doctor` proposes into changes.

use std::collections::{BTreeMap, BTreeSet};

use ofedup_model::{
    Change, Fix, Needs, Resource, Snapshot,
    catalogue::modules::is_rdma,
    setup::{Content, memlock::Memlock, modules::LOAD_FILE},
};

use crate::{Draft, boot, memlock, modprobe};

/// The boot default is left to the planner, which takes it for the kernel to run.
pub(crate) fn draft(fixes: &BTreeSet<Fix>, snapshot: &Snapshot, draft: &mut Draft<'_>) {
    let (mut initramfs, mut to_load) = (BTreeSet::new(), Vec::new());
    let mut dropped: BTreeMap<&str, Vec<(usize, &str)>> = BTreeMap::new();
    let images = || {
        snapshot.kernels.iter().filter_map(|(release, it)| Some((release, it.initramfs.as_ref()?)))
    };
    for fix in fixes {
        match fix {
            Fix::RunDepmod { release } => {
                let index = Resource::ModuleIndex { release: release.clone() };
                draft.changes.push(Change::new(index, Needs::Nothing));
                // The index may now select other builds than the initramfs has.
                let has_rdma = images().any(|(of, image)| {
                    of == release && image.tree.index.modules.keys().any(|name| is_rdma(name))
                });
                initramfs.extend(has_rdma.then_some(release));
            }
            Fix::RebuildInitramfs { release } => initramfs.extend([release]),
            Fix::DropOption { path, line, parameter } => {
                dropped.entry(path).or_default().push((*line, parameter));
                let copies = images().filter(|(_, image)| modprobe::sets(&image.tree, parameter));
                initramfs.extend(copies.map(|(release, _)| release));
            }
            Fix::RaiseLoginMemlock => memlock::draft_for_logins(&Memlock::default(), draft),
            Fix::RaiseDaemonMemlock { unit } => {
                memlock::draft_for(&Memlock::default(), unit, false, draft)
            }
            Fix::LoadAtBoot { module } => to_load.push(module.as_str()),
            Fix::MakeDefault { .. } => {}
        }
    }
    for (path, options) in dropped {
        match snapshot.setup.files.get(path) {
            Some(Content::Text(text)) => {
                let edited = modprobe::without_options(path, text, &options);
                let has_failed = has_kept_from_loading(path, text, &options, snapshot);
                draft.file(
                    path,
                    Some(edited),
                    if has_failed { Needs::Reboot } else { Needs::Nothing },
                );
            }
            Some(Content::Untouchable(why)) => draft.untouchable(path, why),
            None => draft.untouchable(path, "it has gone"),
        }
    }
    load_at_boot(&to_load, snapshot, draft);
    // Only a trial boot shows that the node's tools make an initramfs that works.
    draft.changes.extend(initramfs.into_iter().map(|release| {
        Change::new(Resource::Initramfs { release: release.clone() }, Needs::Reboot)
    }));
}

/// Whether a module of these lines is absent now. Only a boot then starts again all that has failed
/// for lack of it.
fn has_kept_from_loading(
    path: &str,
    text: &str,
    options: &[(usize, &str)],
    snapshot: &Snapshot,
) -> bool {
    let loaded = snapshot.live.as_ref().map(|live| &live.modules).filter(|all| !all.is_empty());
    ofedup_formats::modprobe::parse(path, text).iter().any(|directive| {
        options.iter().any(|(line, _)| directive.origin.line() == Some(*line))
            && loaded.is_some_and(|loaded| !loaded.contains_key(&directive.subject))
    })
}

fn load_at_boot(modules: &[&str], snapshot: &Snapshot, draft: &mut Draft<'_>) {
    if modules.is_empty() {
        return;
    }
    let before = snapshot.setup.text(LOAD_FILE).unwrap_or("# Written by ofedup.");
    let mut lines = Vec::from_iter(before.lines());
    lines.extend(modules.iter().filter(|module| !before.lines().any(|line| line == **module)));
    draft.file(LOAD_FILE, Some(lines.join("\n") + "\n"), Needs::Nothing);
    draft.changes.extend(modules.iter().map(|module| boot::loading(module)));
}

#[cfg(test)]
mod tests {
    use ofedup_model::snapshot::Live;

    use super::*;

    #[test]
    fn only_an_option_of_a_module_that_is_absent_calls_for_a_reboot() {
        let modules = [("ib_core".to_owned(), Default::default())].into();
        let snapshot =
            Snapshot { live: Some(Live { modules, ..Live::default() }), ..Snapshot::default() };
        let text = "options ib-core a=x\noptions rdma_rxe b=x\n";
        let reboots =
            |line| has_kept_from_loading("/etc/modprobe.d/a.conf", text, &[(line, "")], &snapshot);
        assert_eq!([reboots(1), reboots(2)], [false, true]);
    }
}
