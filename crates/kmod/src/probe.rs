//! modprobe's half of the work: from a name to the modules that it inserts, in order.

use std::collections::BTreeSet;

use ofedup_formats::{
    glob,
    modprobe::{self, Command, Directive, normalize},
};

use crate::{ModuleTree, index::Alias};

/// A chain of soft dependencies longer than this is cut.
const MAX_SOFTDEP_DEPTH: usize = 64;

pub struct Resolver<'a> {
    pub(crate) tree: &'a ModuleTree,
    from_cmdline: Vec<Directive>,
}

/// One thing that modprobe does: insert a module, or run its `install` command.
#[derive(Debug)]
pub(crate) struct Step {
    pub module: String,
    /// Whether its failure fails the request. That of a soft dependency does not.
    pub required: bool,
    pub install: Option<(String, String)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Target {
    pub module: String,
    pub via_alias: bool,
}

impl<'a> Resolver<'a> {
    pub fn new(tree: &'a ModuleTree, cmdline: &str) -> Self {
        Self { tree, from_cmdline: modprobe::from_cmdline(cmdline) }
    }

    pub(crate) fn directives(&self) -> impl Iterator<Item = &Directive> {
        self.tree.directives.iter().chain(&self.from_cmdline)
    }

    /// The modules that a name stands for: the first of kmod's sources that knows it wins.
    pub fn lookup(&self, name: &str) -> Vec<Target> {
        let name = normalize(name);
        let index = &self.tree.index;
        let aliased = |module: &String| Target { module: module.clone(), via_alias: true };
        let matching = |aliases: &[Alias]| -> Vec<Target> {
            let modules: BTreeSet<_> = aliases
                .iter()
                .filter(|alias| glob::matches(&alias.pattern, &name))
                .map(|alias| &alias.module)
                .collect();
            modules.into_iter().map(aliased).collect()
        };
        let itself = |known: bool| {
            known.then(|| Target { module: name.clone(), via_alias: false }).into_iter().collect()
        };
        let has_command = |directive: &Directive| {
            directive.subject == name
                && matches!(directive.command, Command::Install(_) | Command::Remove(_))
        };
        let sources: [&dyn Fn() -> Vec<Target>; 5] = [
            &|| {
                self.directives()
                    .filter_map(|directive| match &directive.command {
                        Command::Alias(module) if glob::matches(&directive.subject, &name) => {
                            Some(aliased(module))
                        }
                        _ => None,
                    })
                    .collect()
            },
            &|| itself(index.modules.contains_key(&name) || self.directives().any(has_command)),
            &|| matching(&index.aliases),
            &|| itself(index.builtin.contains(&name)),
            &|| matching(&index.builtin_aliases),
        ];
        sources
            .iter()
            .map(|source| source())
            .find(|targets| !targets.is_empty())
            .unwrap_or_default()
    }

    pub fn blacklisted_at(&self, module: &str) -> Option<&str> {
        self.directives()
            .find(|directive| {
                directive.command == Command::Blacklist && directive.subject == module
            })
            .map(|directive| directive.origin.as_str())
    }

    /// Every name that modprobe may look up or insert on the way to these.
    pub fn reach(&self, names: impl IntoIterator<Item = String>) -> BTreeSet<String> {
        let mut reached = BTreeSet::new();
        let mut pending: Vec<String> = names.into_iter().map(|name| normalize(&name)).collect();
        while let Some(name) = pending.pop() {
            if reached.insert(name.clone()) {
                pending.extend(self.lookup(&name).into_iter().map(|target| target.module));
                pending.extend(self.needs(&name).iter().cloned());
                let (pre, post) = self.softdeps(&name);
                pending.extend(pre.iter().chain(post).cloned());
            }
        }
        reached
    }

    pub(crate) fn steps(&self, module: &str) -> Vec<Step> {
        let mut steps = Vec::new();
        self.add_with_needs(module, 0, &mut BTreeSet::new(), &mut steps);
        for step in &mut steps {
            step.required = step.module == module || self.needs(module).contains(&step.module);
        }
        steps
    }

    fn add_with_needs(
        &self,
        module: &str,
        depth: usize,
        visited: &mut BTreeSet<String>,
        steps: &mut Vec<Step>,
    ) {
        if depth > MAX_SOFTDEP_DEPTH || !visited.insert(module.to_owned()) {
            return;
        }
        for module in self.needs(module).iter().map(String::as_str).chain([module]) {
            let (pre, post) = self.softdeps(module);
            let resolve = |names: &[String]| {
                names.iter().flat_map(|name| self.lookup(name)).collect::<Vec<_>>()
            };
            let (pre, post) = (resolve(pre), resolve(post));
            for target in &pre {
                self.add_with_needs(&target.module, depth + 1, visited, steps);
            }
            // A soft dependency switches the module's install command off.
            let install = self.install(module).filter(|_| pre.is_empty() && post.is_empty());
            steps.push(Step { module: module.to_owned(), required: false, install });
            for target in &post {
                self.add_with_needs(&target.module, depth + 1, visited, steps);
            }
        }
    }

    fn needs(&self, module: &str) -> &[String] {
        self.tree.index.modules.get(module).map_or(&[], |indexed| &indexed.needs)
    }

    fn softdeps(&self, module: &str) -> (&[String], &[String]) {
        self.directives()
            .find_map(|directive| match &directive.command {
                Command::Softdep { pre, post } if glob::matches(&directive.subject, module) => {
                    Some((&pre[..], &post[..]))
                }
                _ => None,
            })
            .unwrap_or_default()
    }

    /// The command and where it is written.
    fn install(&self, module: &str) -> Option<(String, String)> {
        self.directives().find_map(|directive| match &directive.command {
            Command::Install(command) if glob::matches(&directive.subject, module) => {
                Some((command.trim_matches([' ', '\t']).to_owned(), directive.origin.clone()))
            }
            _ => None,
        })
    }

    /// Options with where they are written. Those of an alias count when it was asked for.
    pub(crate) fn options(&self, module: &str, alias: Option<&str>) -> Vec<(&str, &str)> {
        self.directives()
            .filter(|directive| {
                directive.subject == module || Some(directive.subject.as_str()) == alias
            })
            .filter_map(|directive| match &directive.command {
                Command::Options(options) => Some((options.as_str(), directive.origin.as_str())),
                _ => None,
            })
            .collect()
    }
}
