//! Checks built modules against the providers that they will meet. A build's exit status proves
//! nothing: modpost only warns of much, and a configure script may fall back to other headers.

use anyhow::{Result, bail};
use ofedup_formats::text::some_of;
use ofedup_kmod::{Boot, Cause, Verdict};
use ofedup_model::release::{KernelFacts, StackModules};

pub(crate) fn modules(tree: &KernelFacts, built: &StackModules) -> Result<()> {
    // Whether signatures are enforced is a matter for each node's plan.
    let boot = Boot::new(&tree.kernel, &tree.facts, "", false);
    for (name, module) in built {
        let answer = boot.will_load(name);
        if answer
            .refusal
            .as_ref()
            .is_some_and(|refusal| !matches!(refusal.cause, Cause::Unsigned { .. }))
        {
            bail!("{name} would not load: {}", answer.reason());
        }
        // The kernel lets a symbol without a checksum through, whatever it was built against.
        let imports =
            module.facts.imports.iter().filter(|(_, import)| import.crc.is_none() && !import.weak);
        let unproven: Vec<_> = imports.map(|(symbol, _)| symbol).collect();
        if !unproven.is_empty() && tree.kernel.has_option("CONFIG_MODVERSIONS") != Some(false) {
            bail!(
                "{name} has no checksum for {}, so nothing shows what it was built against",
                some_of(unproven)
            );
        }
    }
    Ok(())
}

/// The kernel's own modules that the stack shuts out.
pub(crate) fn displaced(tree: &KernelFacts, built: &StackModules) -> Vec<String> {
    let boot = Boot::new(&tree.kernel, &tree.facts, "", false);
    let hangs_on_stack = tree
        .kernel
        .tree
        .index
        .modules
        .iter()
        .filter(|(_, indexed)| indexed.needs.iter().any(|need| built.contains_key(need)));
    hangs_on_stack
        .map(|(name, _)| name)
        .filter(|name| boot.will_load(name).verdict() == Verdict::Fails)
        .cloned()
        .collect()
}
