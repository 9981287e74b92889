//! The interface files as they are to be, and which interfaces each of them bears on.

use std::collections::{BTreeMap, BTreeSet};

use ofedup_formats::network::Profile;
use ofedup_model::{
    Needs, Snapshot,
    setup::{
        SetupFacts,
        network::{
            DEVICE_RULES, DEVICE_SCRIPT, NAMING_RULES, NETWORKD_DIRECTORY, REPLACED_DIRECTORY,
            ROUTE_FILES, is_ours,
        },
    },
};

use crate::Draft;

pub(super) struct Edits<'a> {
    facts: &'a SetupFacts,
    files: BTreeMap<String, Edit>,
    /// What each interface has been configured by so far: ours, or the site's.
    pub previous: BTreeMap<String, Vec<&'a Profile>>,
    /// The names under which netplan knows an interface.
    pub netplan_ids: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Default)]
struct Edit {
    content: Option<String>,
    interfaces: BTreeSet<String>,
}

impl<'a> Edits<'a> {
    /// Starts with all our files removed. Whatever is still wanted is then written again.
    pub fn removing_ours(snapshot: &'a Snapshot) -> Self {
        let (files, previous, netplan_ids) = Default::default();
        let mut edits = Self { facts: &snapshot.setup, files, previous, netplan_ids };
        let is_ours = |path: &str| snapshot.setup.text(path).is_some_and(is_ours);
        let loose = [NAMING_RULES, DEVICE_RULES, DEVICE_SCRIPT, NETWORKD_DIRECTORY];
        for path in snapshot.setup.files.keys().filter(|path| is_ours(path)) {
            let interface = ROUTE_FILES.iter().find_map(|start| path.strip_prefix(start));
            if interface.is_some() || loose.iter().any(|start| path.starts_with(start)) {
                edits.write(path, None, interface);
            }
        }
        for profile in snapshot.settings.profiles.iter().filter(|profile| is_ours(profile.file())) {
            let Some(name) = &profile.interface else { continue };
            edits.write(profile.file(), None, Some(name));
            edits.previous.entry(name.clone()).or_default().push(profile);
        }
        edits
    }

    /// Whether a file of ours has routes for the interface now.
    pub fn had_routes(&self, interface: &str) -> bool {
        let number = super::routing::number(interface).to_string();
        let mut files = self.files.iter().filter(|(_, edit)| edit.interfaces.contains(interface));
        files.any(|(path, _)| {
            self.facts.text(path).is_some_and(|it| is_ours(it) && it.contains(&number))
        })
    }

    /// A file's text with the edits so far.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.files.get(path).map_or(self.facts.text(path), |edit| edit.content.as_deref())
    }

    pub fn write(&mut self, path: &str, content: Option<String>, interface: Option<&str>) {
        let edit = self.files.entry(path.to_owned()).or_default();
        edit.content = content;
        edit.interfaces.extend(interface.map(str::to_owned));
    }

    /// Gives the interfaces whose files change.
    pub fn add_to(&self, draft: &mut Draft<'_>) -> BTreeSet<String> {
        let mut touched = BTreeSet::new();
        for (path, Edit { content, interfaces }) in &self.files {
            // NetworkManager ignores a file that others can read, and netplan complains of one.
            let private = ["/etc/NetworkManager/", "/etc/netplan/", REPLACED_DIRECTORY];
            let mode = if private.iter().any(|directory| path.starts_with(directory)) {
                0o600
            } else {
                0o644
            };
            let needs = if interfaces.is_empty() { Needs::Nothing } else { Needs::Drain };
            if draft.file_with_mode(path, content.clone(), mode, needs) {
                touched.extend(interfaces.iter().cloned());
            }
        }
        touched
    }
}
