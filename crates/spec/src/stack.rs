//! A stack with `extends` applied and its stages in building order.

use std::collections::{BTreeMap, BTreeSet};

use ofedup_formats::{Digest, modprobe::normalize};
use ofedup_model::{BadInput, names};
use serde::Serialize;

use crate::{
    Document, Located,
    raw::{self, Role, Text},
};

pub const OFED_STAGE: &str = "ofed";
const DEFAULT_RECIPE: &str = "kbuild";
const MAX_EXTENDS: usize = 16;
const MAX_STAGES: usize = 256;

#[derive(Debug, Clone)]
pub struct Stack {
    pub name: String,
    pub distro: Located<Distro>,
    pub arch: String,
    pub role: String,
    pub kernel: Text,
    /// An apt suite to search besides the distribution's own.
    pub kernel_suite: Option<Text>,
    /// The OFED first, unless it is the kernel's own; then each module after those it needs.
    pub stages: Vec<Stage>,
    /// Modules that may stop loading.
    pub expendable: BTreeSet<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Stage {
    pub name: String,
    pub version: Option<String>,
    pub recipe: Text,
    pub source: Text,
    pub sha256: Option<Located<Digest>>,
    pub patches: Vec<Text>,
    pub configure: Vec<String>,
    /// Every earlier stage that it builds on, directly or not.
    pub needs: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Distro {
    pub name: &'static str,
    pub vendor: &'static str,
    pub codename: &'static str,
}

const DISTROS: [Distro; 3] = [
    Distro { name: "debian11", vendor: "debian", codename: "bullseye" },
    Distro { name: "debian12", vendor: "debian", codename: "bookworm" },
    Distro { name: "debian13", vendor: "debian", codename: "trixie" },
];

impl Distro {
    pub(crate) fn parse(document: &Document, name: &Text) -> Result<Located<Self>, BadInput> {
        let known = DISTROS.iter().find(|distro| distro.name.eq_ignore_ascii_case(name.get_ref()));
        known.map(|distro| Located::new(name.span(), *distro)).ok_or_else(|| {
            let names = DISTROS.map(|distro| distro.name).join(", ");
            document.error_at(name, format!("this release of ofedup builds for {names}"))
        })
    }
}

impl Stack {
    /// Changes whenever the cluster file says something else about what to build. Keys with no
    /// value stay out, so that a later release's new keys leave existing locks current.
    pub fn definition(&self) -> Digest {
        let mut definition = serde_json::json!({
            "distro": self.distro.get_ref().name,
            "arch": self.arch,
            "role": self.role,
            "kernel": self.kernel,
            "suite": self.kernel_suite,
            "stages": self.stages,
        });
        drop_empty(&mut definition);
        definition.sort_all_objects();
        Digest::of(definition.to_string())
    }

    pub(crate) fn resolve(
        document: &Document,
        name: &Text,
        all: &BTreeMap<Text, raw::Stack>,
    ) -> Result<Self, BadInput> {
        check_name(document, name)?;
        let mut raw = all[name].clone();
        for depth in 0.. {
            let Some(parent) = raw.extends.clone() else { break };
            if depth == MAX_EXTENDS {
                return Err(
                    document.error_at(&parent, "`extends` goes in a circle, or more than 16 deep")
                );
            }
            let unknown = || document.error_at(&parent, format!("there is no stack `{parent}`"));
            raw = raw.over(all.get(&parent).ok_or_else(unknown)?.clone());
        }
        let lacks =
            |what: &str| document.error_at(name, format!("the stack `{name}` needs {what}"));
        let distro = Distro::parse(
            document,
            raw.distro.as_ref().ok_or_else(|| lacks("distro = \"debian12\" or the like"))?,
        )?;
        let kernel = raw.kernel.clone().ok_or_else(|| lacks("kernel = { release = \"...\" }"))?;
        for word in kernel.suite.iter().chain([&kernel.release]) {
            check_word(document, word)?;
        }
        if let Some(arch) = raw
            .arch
            .as_ref()
            .filter(|arch| !["x86_64", "aarch64", "ppc64le"].contains(&arch.get_ref().as_str()))
        {
            return Err(document.error_at(arch, "expected x86_64, aarch64 or ppc64le"));
        }
        let role = raw.role.unwrap_or(Role::Client);
        Ok(Self {
            name: name.get_ref().clone(),
            distro,
            arch: raw.arch.clone().map_or("x86_64".to_owned(), Located::into_inner),
            role: if role == Role::Client { "client" } else { "server" }.to_owned(),
            kernel: kernel.release,
            kernel_suite: kernel.suite,
            stages: stages(document, &raw, role)?,
            expendable: raw.expendable.iter().flatten().map(|module| normalize(module)).collect(),
        })
    }
}

fn drop_empty(value: &mut serde_json::Value) {
    use serde_json::Value;
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(fields) => {
            fields.retain(|_, field| {
                !field.is_null() && field.as_array().is_none_or(|items| !items.is_empty())
            });
            fields.values_mut().for_each(drop_empty);
        }
        _ => {}
    }
}

fn stages(document: &Document, stack: &raw::Stack, role: Role) -> Result<Vec<Stage>, BadInput> {
    let mut ordered: Vec<Stage> = Vec::new();
    if let Some(ofed) = &stack.ofed {
        ordered.extend(ofed_stage(document, ofed)?);
    }
    let on_ofed: Vec<String> = ordered.iter().map(|stage| stage.name.clone()).collect();
    let applies = |(_, stage): &(&Text, &raw::Stage)| {
        stage.roles.as_ref().is_none_or(|roles| roles.contains(&role))
    };
    let mut waiting: Vec<_> = stack.modules.iter().filter(applies).collect();
    if let Some((name, _)) = waiting.get(MAX_STAGES) {
        return Err(document.error_at(name, "a stack has at most 256 modules"));
    }
    check_distinct(document, waiting.iter().map(|(name, _)| *name))?;
    while !waiting.is_empty() {
        let built = |need: &Text| ordered.iter().find(|stage| stage.name == *need.get_ref());
        let Some(ready) = waiting
            .iter()
            .position(|(_, stage)| stage.needs.iter().flatten().all(|need| built(need).is_some()))
        else {
            let unmet: Vec<_> = waiting
                .iter()
                .flat_map(|(_, stage)| stage.needs.iter().flatten())
                .filter(|need| built(need).is_none())
                .collect();
            return Err(
                match unmet.iter().find(|need| !waiting.iter().any(|(name, _)| name == *need)) {
                    Some(need) => {
                        document.error_at(need, format!("this stack has no module `{need}`"))
                    }
                    None => document.error_at(unmet[0], "`needs` goes in a circle"),
                },
            );
        };
        let (name, raw) = waiting.remove(ready);
        check_name(document, name)?;
        if ["ofed", "kernel", "stack"]
            .contains(&names::package_word(name.get_ref()).split('-').next().unwrap_or_default())
        {
            return Err(document.error_at(
                name,
                "a module's name cannot start with the word ofed, kernel or stack",
            ));
        }
        if let Some(kind) = &raw.kind {
            return Err(document.error_at(kind, "only `ofed` has a kind; a module has a `recipe`"));
        }
        let direct = raw.needs.iter().flatten().filter_map(built);
        let needs: BTreeSet<&String> = direct
            .flat_map(|stage| stage.needs.iter().chain([&stage.name]))
            .chain(&on_ofed)
            .collect();
        let needs = ordered
            .iter()
            .map(|stage| &stage.name)
            .filter(|name| needs.contains(name))
            .cloned()
            .collect();
        ordered.push(stage(document, name, raw, needs)?);
    }
    Ok(ordered)
}

fn ofed_stage(document: &Document, ofed: &Located<raw::Stage>) -> Result<Option<Stage>, BadInput> {
    let raw = ofed.get_ref();
    let kind = raw.kind.as_ref().ok_or_else(|| {
        document.error_at(ofed, "`ofed` needs kind = \"inbox\" or kind = \"source\"")
    })?;
    if raw.needs.is_some() || raw.roles.is_some() {
        return Err(document.error_at(ofed, "`needs` and `roles` are for modules, not for `ofed`"));
    }
    let builds = raw.source.is_some()
        || raw.recipe.is_some()
        || raw.patches.is_some()
        || raw.configure.is_some();
    match kind.get_ref().as_str() {
        "inbox" if builds || raw.version.is_some() || raw.sha256.is_some() => Err(document
            .error_at(kind, "the in-box stack comes with the kernel and takes no other key")),
        "inbox" => Ok(None),
        "source" => {
            stage(document, &Located::new(ofed.span(), OFED_STAGE.to_owned()), raw, Vec::new())
                .map(Some)
        }
        _ => {
            Err(document
                .error_at(kind, "this release of ofedup builds the kinds `inbox` and `source`"))
        }
    }
}

fn stage(
    document: &Document,
    name: &Text,
    raw: &raw::Stage,
    needs: Vec<String>,
) -> Result<Stage, BadInput> {
    if let Some(version) = &raw.version {
        check_word(document, version)?;
        if !version.get_ref().starts_with(|c: char| c.is_ascii_digit()) {
            return Err(document.error_at(version, "a version starts with a digit"));
        }
    }
    let lacks_source = || {
        document
            .error_at(name, format!("`{name}` needs a source: a directory, an archive or a URL"))
    };
    Ok(Stage {
        name: name.get_ref().clone(),
        version: raw.version.clone().map(Located::into_inner),
        recipe: raw
            .recipe
            .clone()
            .unwrap_or_else(|| Located::new(name.span(), DEFAULT_RECIPE.to_owned())),
        source: raw
            .source
            .clone()
            .filter(|source| !source.get_ref().is_empty())
            .ok_or_else(lacks_source)?,
        sha256: raw.sha256.clone(),
        patches: raw.patches.clone().unwrap_or_default(),
        configure: raw.configure.clone().unwrap_or_default(),
        needs,
    })
}

pub(crate) fn check_word(document: &Document, word: &Text) -> Result<(), BadInput> {
    if names::is_plain(word.get_ref()) {
        return Ok(());
    }
    Err(document
        .error_at(word, "use letters, digits and . _ + - ~ here, and start with a letter or digit"))
}

fn check_name(document: &Document, name: &Text) -> Result<(), BadInput> {
    check_word(document, name)?;
    if name.get_ref().len() > 64 {
        return Err(document.error_at(name, "a name has at most 64 characters"));
    }
    Ok(())
}

/// Names become package names, which fold case and punctuation.
pub(crate) fn check_distinct<'a>(
    document: &Document,
    names: impl Iterator<Item = &'a Text>,
) -> Result<(), BadInput> {
    let mut seen = BTreeMap::new();
    for name in names {
        if let Some(other) = seen.insert(names::package_word(name.get_ref()), name) {
            return Err(document
                .error_at(name, format!("`{name}` and `{other}` would share a package name")));
        }
    }
    Ok(())
}
