//! The running kernel, from `proc` and `sys`.

use ofedup_formats::tables;
use ofedup_kmod::Identity;
use ofedup_model::snapshot::{Live, LoadedModule};

use super::Gaps;
use crate::{Root, files::Files};

/// An ELF note's three lengths and its owner, "GNU".
const NOTE_HEADER_BYTES: usize = 16;

pub(crate) fn boot_id(root: &Root) -> String {
    root.value("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

pub(super) fn read(root: &Root, with_modules: bool, gaps: &mut Gaps) -> Option<Live> {
    let kernel = root.value("/proc/sys/kernel/osrelease")?;
    let listed = if with_modules {
        gaps.text(root, "/proc/modules").unwrap_or_default()
    } else {
        String::new()
    };
    let names = listed.lines().filter_map(|line| line.split(' ').next());
    Some(Live {
        kernel,
        boot_id: boot_id(root),
        modules: names.map(|name| (name.to_owned(), loaded_module(root, name))).collect(),
        mounts: tables::mounts(&gaps.text(root, "/proc/mounts").unwrap_or_default()),
    })
}

fn loaded_module(root: &Root, name: &str) -> LoadedModule {
    let file = |file: &str| format!("/sys/module/{name}/{file}");
    let note = root.read(&file("notes/.note.gnu.build-id")).ok();
    LoadedModule {
        identity: Identity {
            build_id: note.and_then(|note| note.get(NOTE_HEADER_BYTES..).map(hex::encode)),
            srcversion: root.value(&file("srcversion")),
        },
        out_of_tree: root.value(&file("taint")).is_some_and(|taint| taint.contains('O')),
    }
}
