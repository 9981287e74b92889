//! Which modules a node uses, and how that is known.

use std::{collections::BTreeMap, fmt};

use ofedup_formats::modprobe::normalize;
use ofedup_kmod::Resolver;

use crate::Snapshot;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Use {
    Loaded,
    /// It matches a fitted device, which has this `modalias`.
    Hardware(String),
    /// `file:line` asks for it.
    Configured(String),
}

impl fmt::Display for Use {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loaded => f.write_str("it is loaded now"),
            Self::Hardware(modalias) => write!(f, "it drives the device {modalias}"),
            Self::Configured(origin) => write!(f, "needed by {origin}"),
        }
    }
}

impl Snapshot {
    /// By module name. Aliases and hardware are looked up for the running kernel.
    pub fn modules_in_use(&self) -> BTreeMap<String, Vec<Use>> {
        let mut uses: BTreeMap<String, Vec<Use>> = BTreeMap::new();
        let mut add = |name: String, why: Use| {
            let reasons = uses.entry(name).or_default();
            if !reasons.contains(&why) {
                reasons.push(why);
            }
        };
        for name in self.live.iter().flat_map(|live| live.modules.keys()) {
            add(name.clone(), Use::Loaded);
        }
        let release = self.running_kernel().or(self.next_kernel()).unwrap_or_default();
        let resolver = self
            .kernels
            .get(release)
            .map(|kernel| Resolver::new(&kernel.tree, self.cmdline(release)));
        let targets = |name: &str| {
            resolver
                .iter()
                .flat_map(|resolver| resolver.lookup(name))
                .map(|target| target.module)
                .collect::<Vec<_>>()
        };
        let blacklisted = |name: &str| {
            resolver.as_ref().is_some_and(|resolver| resolver.blacklisted_at(name).is_some())
        };
        for request in &self.configured_modules {
            let name = targets(&request.name)
                .into_iter()
                .next()
                .unwrap_or_else(|| normalize(&request.name));
            if !(request.obeys_blacklist && blacklisted(&name)) {
                add(name, Use::Configured(request.origin.clone()));
            }
        }
        for modalias in &self.hardware {
            for name in targets(modalias).into_iter().filter(|name| !blacklisted(name)) {
                add(name, Use::Hardware(modalias.clone()));
            }
        }
        uses
    }
}
