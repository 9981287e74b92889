//! What the declared areas may change, as it is now.

mod firmware;
mod network;
mod qos;
mod sriov;

use std::collections::BTreeSet;

use ofedup_model::{
    Snapshot,
    setup::{Area, Content, SetupFacts, lnet, modules},
};
use ofedup_os::files::optional;

use super::ReadErrors;
use crate::{Root, files::Files};

const MAX_FILE_BYTES: u64 = 4 << 20;

struct Reader<'a> {
    root: &'a Root,
    /// It has the devices and the settings.
    snapshot: &'a Snapshot,
    errors: &'a mut ReadErrors,
    facts: SetupFacts,
}

pub(super) fn read(
    root: &Root,
    snapshot: &Snapshot,
    areas: &BTreeSet<Area>,
    errors: &mut ReadErrors,
) -> SetupFacts {
    let facts = SetupFacts { areas: areas.clone(), ..SetupFacts::default() };
    let mut reader = Reader { root, snapshot, errors, facts };
    for &area in areas {
        match area {
            Area::Network | Area::Hosts | Area::Firewall => network::read(area, &mut reader),
            Area::Modprobe => {
                reader.files(modules::MODPROBE_DIRECTORY, |name| {
                    name.ends_with(".conf") && !name.starts_with('.')
                });
                reader.file(modules::OPENIB_FILE);
                reader.file(modules::LOAD_FILE);
            }
            Area::Qos => qos::read(&mut reader),
            Area::Lnet => {
                [lnet::OPTIONS_FILE, lnet::SERVICE_FILE].iter().for_each(|path| reader.file(path))
            }
            Area::Sriov => sriov::read(&mut reader),
            Area::Firmware => firmware::read(&mut reader),
            simple => {
                simple.simple_files(&snapshot.settings).iter().for_each(|path| reader.file(path))
            }
        }
    }
    let moves_addresses = !areas.is_disjoint(&[Area::Network, Area::Sriov, Area::Firmware].into());
    if moves_addresses && root.is_this_machine() {
        let found = super::addresses::by_interface();
        reader.facts.network.addresses = found.map_err(|error| reader.errors.add("ip", error)).ok();
    }
    reader.facts
}

impl Reader<'_> {
    fn file(&mut self, path: &str) {
        let content = match self.root.link(path) {
            // Replacing it would cut it off from whatever keeps the real file.
            Some(target) => Some(Content::Untouchable(format!("it is a link to {target}"))),
            None => {
                let resolved = self.root.resolve(path);
                let bytes =
                    resolved.and_then(|path| self.root.read_resolved(&path, MAX_FILE_BYTES));
                match optional(bytes).map(|bytes| bytes.map(String::from_utf8)) {
                    Ok(None) => None,
                    Ok(Some(Ok(text))) => Some(Content::Text(text)),
                    Ok(Some(Err(_))) => Some(Content::Untouchable("it is not UTF-8".to_owned())),
                    Err(error) => Some(Content::Untouchable(error.to_string())),
                }
            }
        };
        self.facts.files.extend(content.map(|content| (path.to_owned(), content)));
    }

    fn files(&mut self, directory: &str, is_wanted: impl Fn(&str) -> bool) {
        for name in self.errors.list(self.root, directory).iter().filter(|name| is_wanted(name)) {
            self.file(&format!("{directory}/{name}"));
        }
    }
}
