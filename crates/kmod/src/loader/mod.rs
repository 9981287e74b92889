//! A fresh boot, played through: the initramfs loads its modules, then modprobe is asked.

mod link;

use std::collections::BTreeMap;

use ofedup_formats::modprobe::normalize;
use serde::{Deserialize, Serialize};

use crate::{
    Cause, FactStore, Kernel, ModuleFacts, ModuleFile, Refusal, Request, Resolver, probe::Step,
};
use link::Linker;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Loads,
    Unknown,
    Fails,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    /// The module that the name led to.
    pub module: String,
    /// The file that modprobe takes. A built-in or absent module has none.
    pub path: Option<String>,
    pub from_initramfs: bool,
    pub refusal: Option<Refusal>,
}

impl Answer {
    pub fn verdict(&self) -> Verdict {
        match &self.refusal {
            None => Verdict::Loads,
            Some(refusal) if refusal.is_certain() => Verdict::Fails,
            Some(_) => Verdict::Unknown,
        }
    }

    pub fn reason(&self) -> String {
        match &self.refusal {
            Some(Refusal { module, cause, .. }) if *module == self.module => cause.to_string(),
            Some(Refusal { module, cause, .. }) => format!("it needs {module}: {cause}"),
            None if self.path.is_none() => "built into the kernel".to_owned(),
            None if self.from_initramfs => "the initramfs loads its own copy first".to_owned(),
            None => "every symbol and parameter fits".to_owned(),
        }
    }
}

#[derive(Clone)]
struct Loaded<'a> {
    path: String,
    facts: &'a ModuleFacts,
    from_initramfs: bool,
    proprietary: bool,
    /// Set if it may not have loaded after all.
    doubt: Option<Refusal>,
}

type LoadedModules<'a> = BTreeMap<String, Loaded<'a>>;

pub struct Boot<'a> {
    kernel: &'a Kernel,
    store: &'a FactStore,
    linker: Linker<'a>,
    root: Resolver<'a>,
    early: LoadedModules<'a>,
}

impl<'a> Boot<'a> {
    pub fn new(
        kernel: &'a Kernel,
        store: &'a FactStore,
        cmdline: &'a str,
        secure_boot: bool,
    ) -> Self {
        let mut boot = Self {
            kernel,
            store,
            linker: Linker::new(kernel, cmdline, secure_boot),
            root: Resolver::new(&kernel.tree, cmdline),
            early: LoadedModules::new(),
        };
        if let Some(initramfs) = &kernel.initramfs {
            let resolver = Resolver::new(&initramfs.tree, cmdline);
            let mut early = LoadedModules::new();
            for request in &initramfs.requests {
                boot.modprobe(&resolver, request, true, &mut early);
            }
            boot.early = early;
        }
        boot
    }

    pub fn resolver(&self) -> &Resolver<'a> {
        &self.root
    }

    /// What `modprobe NAME` would do as the first request after the root is mounted.
    pub fn will_load(&self, name: &str) -> Answer {
        let request = Request { name: name.to_owned(), ..Request::default() };
        let mut answer = self.modprobe(&self.root, &request, false, &mut self.early.clone());
        let unread_initramfs =
            self.kernel.initramfs.as_ref().and_then(|initramfs| initramfs.error.as_ref());
        if let (None, Some(_), Some(error)) = (&answer.refusal, &answer.path, unread_initramfs) {
            let cause = Cause::Doubt(format!("the initramfs may load other copies first: {error}"));
            answer.refusal = Some(Refusal { module: answer.module.clone(), path: None, cause });
        }
        answer
    }

    fn modprobe(
        &self,
        resolver: &Resolver<'a>,
        request: &Request,
        early: bool,
        loaded: &mut LoadedModules<'a>,
    ) -> Answer {
        let name = normalize(&request.name);
        let mut answers = Vec::new();
        for target in resolver.lookup(&name) {
            let module = target.module;
            let blacklisted = resolver
                .blacklisted_at(&module)
                .filter(|_| target.via_alias || request.obeys_blacklist);
            let refusal = match (loaded.get(&module), blacklisted) {
                (Some(present), _) => present.doubt.clone(),
                (None, Some(origin)) => Some(self.refuse(
                    resolver,
                    &module,
                    Cause::Blacklisted { origin: origin.to_owned() },
                )),
                (None, None) => self.insert_all(resolver, &module, request, early, loaded),
            };
            let present = loaded.get(&module);
            answers.push(Answer {
                path: present
                    .map(|present| present.path.clone())
                    .or_else(|| self.path(resolver, &module)),
                from_initramfs: present.is_some_and(|present| present.from_initramfs),
                module,
                refusal,
            });
        }
        // An alias with several targets does its job if one of them loads.
        answers.into_iter().min_by_key(Answer::verdict).unwrap_or_else(|| Answer {
            refusal: Some(self.refuse(resolver, &name, self.absence(resolver))),
            module: name,
            path: None,
            from_initramfs: false,
        })
    }

    fn insert_all(
        &self,
        resolver: &Resolver<'a>,
        module: &str,
        request: &Request,
        early: bool,
        loaded: &mut LoadedModules<'a>,
    ) -> Option<Refusal> {
        let mut doubt: Option<Refusal> = None;
        for step in resolver.steps(module) {
            let request = (step.module == module).then_some(request);
            let refusal = self.insert(resolver, &step, request, early, loaded);
            let Some(refusal) = refusal.filter(|_| step.required) else { continue };
            // A module that was in doubt and left out may be the one with the missing symbols.
            let left_out = doubt.as_ref().is_some_and(|doubt| !loaded.contains_key(&doubt.module));
            if left_out && matches!(refusal.cause, Cause::UnknownSymbols(_)) {
                break;
            } else if refusal.is_certain() {
                return Some(refusal);
            } else if doubt.as_ref().is_none_or(Refusal::is_only_opaque) {
                doubt = Some(refusal);
            }
        }
        doubt
    }

    /// `request` is given for the module that was asked for, whose options it adds to.
    fn insert(
        &self,
        resolver: &Resolver<'a>,
        step: &Step,
        request: Option<&Request>,
        early: bool,
        loaded: &mut LoadedModules<'a>,
    ) -> Option<Refusal> {
        let module = &step.module;
        if let Some(present) = loaded.get(module) {
            return present.doubt.clone();
        }
        let refuse = |cause| Some(self.refuse(resolver, module, cause));
        let tree = resolver.tree;
        if !tree.index.modules.contains_key(module) && tree.index.builtin.contains(module) {
            return None;
        }
        let mut install_doubt = None;
        if let Some((command, origin)) = step.install.clone() {
            match command.rsplit('/').next().filter(|_| !command.contains(' ')) {
                // This one lets modprobe carry on to the modules that need this one.
                Some("true" | ":") if request.is_none() => return None,
                Some("true" | "false" | ":") => return refuse(Cause::Disabled { command, origin }),
                _ => {
                    install_doubt = Some(format!(
                        "{origin} runs `{command}` in its place, and ofedup cannot tell what \
                            that does"
                    ))
                }
            }
        }
        let mut options =
            resolver.options(module, request.map(|request| normalize(&request.name)).as_deref());
        options.extend(request.map(|request| (request.options.as_str(), request.origin.as_str())));
        let linked = self
            .facts(resolver, module)
            .and_then(|facts| Ok((facts, self.linker.link(facts, &options, loaded)?)));
        let behind_install = |cause: Option<Cause>| match install_doubt {
            Some(why) => refuse(Cause::Opaque { why, beneath: cause.map(Box::new) }),
            None => cause.and_then(refuse),
        };
        match linked {
            Err(cause) => behind_install(Some(cause)),
            Ok((facts, link)) => {
                let doubt = behind_install(link.doubt);
                let path = self.path(resolver, module).unwrap_or_default();
                let present = Loaded {
                    path,
                    facts,
                    from_initramfs: early,
                    proprietary: link.proprietary,
                    doubt: doubt.clone(),
                };
                loaded.insert(module.clone(), present);
                doubt
            }
        }
    }

    fn facts(&self, resolver: &Resolver<'a>, module: &str) -> Result<&'a ModuleFacts, Cause> {
        let tree = resolver.tree;
        tree.facts(module, self.store).ok_or_else(|| match tree.files.get(module) {
            Some(ModuleFile::Broken(why)) => Cause::BrokenFile(why.clone()),
            Some(ModuleFile::Unreadable(why)) => {
                Cause::Doubt(format!("its file cannot be read: {why}"))
            }
            _ if tree.index.modules.contains_key(module) => {
                Cause::Doubt("the snapshot does not cover it".to_owned())
            }
            _ => self.absence(resolver),
        })
    }

    fn absence(&self, resolver: &Resolver<'a>) -> Cause {
        match &resolver.tree.index_error {
            Some(why) if resolver.tree.index_denied => Cause::Doubt(why.clone()),
            Some(why) => Cause::NoIndex(why.clone()),
            None => Cause::NotFound { directory: self.kernel.directory() },
        }
    }

    fn path(&self, resolver: &Resolver<'a>, module: &str) -> Option<String> {
        resolver.tree.index.modules.get(module).map(|indexed| self.kernel.absolute(&indexed.path))
    }

    fn refuse(&self, resolver: &Resolver<'a>, module: &str, cause: Cause) -> Refusal {
        Refusal { module: module.to_owned(), path: self.path(resolver, module), cause }
    }
}
