//! Adds arguments to every kernel's entry, and to what later kernels' entries are made from. With
//! BLS it writes what grubby would, so that each file is known before it changes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ofedup_formats::{cmdline, grub};
use ofedup_model::{Packaging, Resource, names};
use ofedup_os::files;
use ofedup_protocol::transaction::Transaction;

use super::menu;
use crate::{site_files, store::rollback_point};
use ofedup_collect::{Root, files::Files};

const DEBIAN_DEFAULTS: &str = "/etc/default/grub.d/zz-ofedup.cfg";
const DEFAULTS: &str = "/etc/default/grub";
const KERNEL_INSTALL_LINE: &str = "/etc/kernel/cmdline";
const ENTRIES: &str = "/boot/loader/entries";
/// EL8's entries take their options from this variable of GRUB's.
const VARIABLE: &str = "kernelopts";

type Edit = fn(&str, &str) -> String;

fn wanted(transaction: &Transaction) -> Vec<String> {
    let added = transaction.changes.iter().filter_map(|change| match &change.resource {
        Resource::KernelArgument { name, value } if value.is_empty() => Some(name.clone()),
        Resource::KernelArgument { name, value } => Some(format!("{name}={value}")),
        _ => None,
    });
    added.collect()
}

/// Each file with its way of taking an argument. A link stays a link.
fn sources(transaction: &Transaction) -> Vec<(String, Edit)> {
    if wanted(transaction).is_empty() {
        return Vec::new();
    }
    if transaction.packaging == Packaging::Deb {
        return vec![(DEBIAN_DEFAULTS.to_owned(), grub::defaults_with_argument)];
    }
    let all: [(_, Edit); 2] =
        [(DEFAULTS, grub::defaults_with_argument), (KERNEL_INSTALL_LINE, grub::with_argument)];
    let root = Root::this_machine();
    all.into_iter().filter_map(|(path, edit)| Some((root.resolve(path).ok()?, edit))).collect()
}

/// The files that the rollback point must hold, besides the menu and its entries.
pub(crate) fn argument_files(transaction: &Transaction) -> impl Iterator<Item = String> + use<> {
    sources(transaction).into_iter().map(|(path, _)| path)
}

pub(super) fn variable_to_save(transaction: &Transaction) -> Result<Option<String>> {
    if wanted(transaction).is_empty() { Ok(None) } else { menu::variable(VARIABLE) }
}

fn uses_entries() -> Result<bool> {
    let menu = Root::this_machine().text(&menu::path()?)?;
    Ok(menu.lines().any(|line| line.trim() == "blscfg"))
}

pub(super) fn add(transaction: &Transaction) -> Result<()> {
    let arguments = wanted(transaction);
    if arguments.is_empty() {
        return Ok(());
    }
    let is_word = |argument: &String| argument.split(['=', ',', ':']).all(names::is_plain);
    ensure!(arguments.iter().all(is_word), "{arguments:?} are no plain kernel arguments");
    let with_all =
        |text: String, edit: Edit| arguments.iter().fold(text, |t, argument| edit(&t, argument));

    let (mut targets, uses_entries) = (sources(transaction), uses_entries()?);
    if uses_entries {
        let names = Root::this_machine().list(ENTRIES)?;
        for name in names.iter().filter(|name| name.ends_with(".conf")) {
            targets.push((format!("{ENTRIES}/{name}"), grub::entry_with_argument));
        }
    }
    for (path, edit) in &targets {
        let path = Path::new(path);
        let text = with_all(files::optional_text(path)?.unwrap_or_default(), *edit);
        site_files::replace(path, &text, 0o644)?;
    }
    if let Some(options) = menu::variable(VARIABLE)? {
        menu::set_variable(VARIABLE, Some(&with_all(options, grub::with_argument)))?;
    }
    if !uses_entries {
        menu::regenerate()?;
    }
    check_menu(transaction)
}

/// Reads the arguments back from the entry that the node's own menu has for the kernel.
pub(super) fn check_menu(transaction: &Transaction) -> Result<()> {
    for argument in wanted(transaction) {
        let (menu, kernel) = (menu::without_our_block()?, &transaction.kernel);
        let entry =
            menu.entry_for(kernel).with_context(|| format!("GRUB has no entry for {kernel}"))?;
        ensure!(
            cmdline::kernel_arguments(&entry.cmdline).any(|given| given.raw == argument),
            "GRUB's entry for {kernel} lacks {argument}; it has: {}",
            ofedup_base::secrets::hidden(&entry.cmdline)
        );
    }
    Ok(())
}

/// Takes the arguments out of what no saved file brings back. Call it after the files are restored.
pub(crate) fn remove_arguments(transaction: &Transaction) -> Result<()> {
    let (arguments, point) = (wanted(transaction), rollback_point(transaction)?);
    if let Some(before) = &point.kernel_options {
        let ours = arguments
            .iter()
            .fold(before.clone(), |line, argument| grub::with_argument(&line, argument));
        // What someone has set since stays, as an edited file does.
        if menu::variable(VARIABLE)? == Some(ours) {
            menu::set_variable(VARIABLE, Some(before))?;
        }
    }
    // A menu that was made again since then was not put back, and still has the arguments.
    let menu = menu::path()?;
    let is_stale = point.edited.iter().any(|edited| edited.contains_key(&menu));
    if !arguments.is_empty() && is_stale && !uses_entries()? {
        menu::regenerate()?;
    }
    Ok(())
}
