//! The kernel's half of the work: the checks of `load_module`, in its order.

use std::collections::BTreeMap;

use ofedup_formats::{cmdline, modprobe::normalize};

use super::{Loaded, LoadedModules};
use crate::{Cause, Export, Kernel, ModuleFacts, parameters::parse_bool};

pub(super) struct Linker<'a> {
    kernel: &'a Kernel,
    cmdline: &'a str,
    /// What makes the kernel demand signatures, if anything does.
    enforced_by: Option<String>,
}

#[derive(Default)]
pub(super) struct Link {
    pub proprietary: bool,
    /// The first check that files could not settle.
    pub doubt: Option<Cause>,
}

impl Link {
    fn doubt(&mut self, why: String) {
        self.doubt.get_or_insert(Cause::Doubt(why));
    }
}

impl<'a> Linker<'a> {
    pub fn new(kernel: &'a Kernel, cmdline: &'a str, secure_boot: bool) -> Self {
        Self { kernel, cmdline, enforced_by: signature_enforcer(kernel, cmdline, secure_boot) }
    }

    pub fn link(
        &self,
        module: &ModuleFacts,
        options: &[(&str, &str)],
        loaded: &LoadedModules<'_>,
    ) -> Result<Link, Cause> {
        let mut link = Link { proprietary: !module.is_gpl_compatible(), doubt: None };
        self.check_cmdline(module)?;
        self.check_signature(module, &mut link)?;
        self.check_build(module, &mut link)?;
        self.check_imports(module, loaded, &mut link)?;
        self.check_exports(module, loaded)?;
        self.check_options(module, options, &mut link)?;
        Ok(link)
    }

    fn check_cmdline(&self, module: &ModuleFacts) -> Result<(), Cause> {
        let names_it = |argument: &cmdline::Argument<'_>| {
            argument.value.unwrap_or_default().split(',').any(|name| name == module.name)
        };
        let forbidding = cmdline::find(self.cmdline, "nomodule").or(cmdline::find(
            self.cmdline,
            "module_blacklist",
        )
        .filter(names_it));
        forbidding
            .map_or(Ok(()), |argument| Err(Cause::ForbiddenByCmdline(argument.raw.to_owned())))
    }

    fn check_signature(&self, module: &ModuleFacts, link: &mut Link) -> Result<(), Cause> {
        match (&self.enforced_by, &module.signer) {
            (Some(enforced_by), None) => {
                return Err(Cause::Unsigned { enforced_by: enforced_by.clone() });
            }
            (Some(enforced_by), Some(signer)) if module.signer != self.kernel.signer => {
                link.doubt(format!(
                    "{enforced_by} demands a trusted signature, and files do not show whether the \
                 kernel trusts \"{}\"",
                    signer.issuer
                ))
            }
            _ => {}
        }
        Ok(())
    }

    fn check_build(&self, module: &ModuleFacts, link: &mut Link) -> Result<(), Cause> {
        let kernel = self.kernel;
        if let Some(arch) = kernel.arch.as_ref().filter(|arch| **arch != module.arch) {
            return Err(Cause::WrongArchitecture {
                built_for: module.arch.clone(),
                kernel: arch.clone(),
            });
        }
        let layout = kernel.exports.get("module_layout").and_then(|export| export.crc);
        if layout.zip(module.layout_crc).is_some_and(|(kernel, module)| kernel != module) {
            return Err(Cause::SymbolMismatch {
                provider: None,
                symbols: vec!["module_layout".to_owned()],
            });
        }
        if module.vermagic.is_none() || (layout.is_some() && !module.versioned) {
            match kernel.has_option("CONFIG_MODULE_FORCE_LOAD") {
                Some(true) => {}
                Some(false) => return Err(Cause::Unversioned),
                None => link.doubt(
                    "it lacks version information, and the kernel's configuration is missing"
                        .to_owned(),
                ),
            }
        }
        match (&module.vermagic, &kernel.vermagic) {
            (Some(built_for), Some(wanted)) => {
                // With checksums to go by, the kernel skips the release at the start.
                let skips_release = module.versioned && wanted.contains("modversions");
                let compared = |magic: &'_ str| {
                    magic[if skips_release { magic.find(' ').unwrap_or(magic.len()) } else { 0 }..]
                        .to_owned()
                };
                if compared(built_for) != compared(wanted) {
                    return Err(Cause::Vermagic {
                        built_for: built_for.clone(),
                        kernel: wanted.clone(),
                    });
                }
            }
            (Some(_), None) => link
                .doubt("the kernel has no module of its own to take its vermagic from".to_owned()),
            (None, _) => {}
        }
        Ok(())
    }

    fn provider<'b>(
        &'b self,
        symbol: &str,
        loaded: &'b LoadedModules<'b>,
    ) -> Option<(&'b Export, Option<&'b Loaded<'b>>)> {
        let from_module = || {
            loaded.values().find_map(|owner| Some((owner.facts.exports.get(symbol)?, Some(owner))))
        };
        self.kernel.exports.get(symbol).map(|export| (export, None)).or_else(from_module)
    }

    fn check_imports(
        &self,
        module: &ModuleFacts,
        loaded: &LoadedModules<'_>,
        link: &mut Link,
    ) -> Result<(), Cause> {
        let mut mismatched: BTreeMap<Option<String>, Vec<String>> = BTreeMap::new();
        let (mut unknown, mut forbidden) = (Vec::new(), Vec::new());
        let (mut uses_gpl_only, mut proprietary_provider, mut namespace_fault) =
            (false, None, None);
        for (symbol, import) in &module.imports {
            let Some((export, owner)) = self.provider(symbol, loaded) else {
                unknown.extend((!import.weak).then(|| symbol.clone()));
                continue;
            };
            if export.gpl_only && !module.is_gpl_compatible() {
                forbidden.extend((!import.weak).then(|| symbol.clone()));
                continue;
            }
            uses_gpl_only |= export.gpl_only;
            proprietary_provider = proprietary_provider.or(owner.filter(|owner| owner.proprietary));
            if import.crc.zip(export.crc).is_some_and(|(wanted, offered)| wanted != offered) {
                mismatched.entry(owner.map(Loaded::describe)).or_default().push(symbol.clone());
            }
            if let Some(namespace) =
                export.namespace.as_ref().filter(|namespace| !self.may_use(module, namespace))
            {
                namespace_fault.get_or_insert(Cause::Namespace {
                    symbol: symbol.clone(),
                    namespace: namespace.clone(),
                });
            }
        }
        if let Some((provider, symbols)) = mismatched
            .into_iter()
            .max_by_key(|(provider, symbols)| (provider.is_none(), symbols.len()))
        {
            return Err(Cause::SymbolMismatch { provider, symbols });
        }
        match &self.kernel.exports_error {
            Some(why) => link.doubt(format!("the kernel's own symbols are unknown: {why}")),
            None if !unknown.is_empty() => return Err(Cause::UnknownSymbols(unknown)),
            None => {}
        }
        if !forbidden.is_empty() {
            return Err(Cause::GplOnly(forbidden));
        }
        if let Some(provider) = proprietary_provider.filter(|_| self.version() >= (5, 9)) {
            if uses_gpl_only {
                return Err(Cause::ProprietaryProvider(provider.facts.name.clone()));
            }
            link.proprietary = true;
        }
        namespace_fault.map_or(Ok(()), Err)
    }

    fn may_use(&self, module: &ModuleFacts, namespace: &str) -> bool {
        let reserved_for = |names: &str| {
            names
                .split(',')
                .any(|pattern| ofedup_formats::glob::matches(&normalize(pattern), &module.name))
        };
        namespace.strip_prefix("module:").is_some_and(reserved_for)
            || module.imported_namespaces.iter().any(|imported| imported == namespace)
            || self.kernel.has_option("CONFIG_MODULE_ALLOW_MISSING_NAMESPACE_IMPORTS") == Some(true)
    }

    fn check_exports(&self, module: &ModuleFacts, loaded: &LoadedModules<'_>) -> Result<(), Cause> {
        module.exports.keys().try_for_each(|symbol| match self.provider(symbol, loaded) {
            None => Ok(()),
            Some((_, owner)) => Err(Cause::DuplicateExport {
                symbol: symbol.clone(),
                owner: owner.map_or("the kernel".to_owned(), Loaded::describe),
            }),
        })
    }

    fn check_options(
        &self,
        module: &ModuleFacts,
        options: &[(&str, &str)],
        link: &mut Link,
    ) -> Result<(), Cause> {
        let arguments = options.iter().flat_map(|(text, origin)| {
            cmdline::arguments(text).map(move |argument| (argument, *origin))
        });
        for (argument, origin) in arguments.take_while(|(argument, _)| argument.raw != "--") {
            let (option, origin) = (argument.raw.to_owned(), origin.to_owned());
            match module.parameters.get(&normalize(argument.name)) {
                None if self.version() < (3, 11) && argument.name != "dyndbg" => {
                    return Err(Cause::UnknownParameter { option, origin });
                }
                None => {}
                Some(&expected) => match expected.accepts(argument.value) {
                    Some(true) => {}
                    Some(false) => return Err(Cause::BadValue { option, origin, expected }),
                    None => {
                        let why = format!(
                            "{origin} sets {option}, which only the module's own code can judge"
                        );
                        link.doubt.get_or_insert(Cause::Opaque { why, beneath: None });
                    }
                },
            }
        }
        Ok(())
    }

    fn version(&self) -> (u32, u32) {
        let mut numbers = self
            .kernel
            .release
            .split(|c: char| !c.is_ascii_digit())
            .map(|number| number.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }
}

impl Loaded<'_> {
    fn describe(&self) -> String {
        if self.from_initramfs {
            format!("the initramfs's copy of {}", self.path)
        } else {
            self.path.clone()
        }
    }
}

fn signature_enforcer(kernel: &Kernel, line: &str, secure_boot: bool) -> Option<String> {
    let lacks = |option| kernel.has_option(option) == Some(false);
    if lacks("CONFIG_MODULE_SIG") {
        return None;
    }
    let built_in = [
        "CONFIG_MODULE_SIG_FORCE",
        "CONFIG_LOCK_DOWN_KERNEL_FORCE_INTEGRITY",
        "CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY",
    ]
    .into_iter()
    .find(|option| kernel.has_option(option) == Some(true));
    // Neither switch can be turned off again by a later word.
    let switched_on = cmdline::kernel_arguments(line).find(|argument| {
        match (normalize(argument.name).as_str(), argument.value) {
            ("module.sig_enforce", value) => {
                value.is_none_or(|value| parse_bool(value) == Some(true))
            }
            ("lockdown", Some("integrity" | "confidentiality")) => {
                !lacks("CONFIG_SECURITY_LOCKDOWN_LSM")
            }
            _ => false,
        }
    });
    built_in
        .or(switched_on.map(|argument| argument.raw))
        .or(secure_boot.then_some("Secure Boot"))
        .map(str::to_owned)
}
