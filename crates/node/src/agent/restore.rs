//! Puts the node back as it was. Every part can be run again after an interruption, and none
//! needs the controller, a network, a key or the right time.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};
use ofedup_formats::{Digest, text::some_of};
use ofedup_model::{
    change::package_transitions,
    transaction::{Decision, SavedFile, Step, Transaction},
};
use ofedup_os::{files, process::command};

use super::{
    apt, boot, save,
    steps::{deferring_command, log, rebuild_boot_files, run_logged},
    store::{RunFiles, Store},
};

type Edits = BTreeMap<String, Option<Digest>>;

pub(super) fn restore(store: &Store, transaction: &Transaction) -> Result<()> {
    let run = &store.run(&transaction.run);
    // First, since a full disk is one reason to be here.
    files::remove_tree(&run.repository())?;
    files::remove_tree(&run.apt_state())?;
    if transaction.decision != Decision::Undone {
        if transaction.has_changed_node() {
            save::verify(run, transaction)?;
            let undoing = decide(store, transaction)?;
            restore_packages(run, &undoing)?;
            restore_files(run, &undoing)?;
            rustix::fs::sync();
        }
        if transaction.attempted(Step::Pin) {
            boot::restore_default(save::of(transaction)?)?;
        }
        store.update(&transaction.run, |transaction| transaction.decision = Decision::Undone)?;
    }
    if transaction.attempted(Step::Pin) && store.record()?.unfinished().is_none() {
        boot::remove_rescue(transaction)?;
    }
    files::remove_tree(&run.way_back())?;
    files::remove(&run.binary())
}

/// Lets go of the node as it stands, for an admin who has mended it by hand.
pub(super) fn abandon(store: &Store, transaction: &Transaction) -> Result<()> {
    if store.record()?.unfinished().is_none_or(|open| open.run != transaction.run) {
        return Ok(());
    }
    if transaction.attempted(Step::Pin) {
        boot::unpin(save::of(transaction)?)?;
        boot::remove_rescue(transaction)?;
    }
    store.update(&transaction.run, |transaction| transaction.decision = Decision::Abandoned)?;
    store.forget_all_but(&transaction.run)
}

/// Records the decision, with the files that others have changed, before dpkg touches any.
fn decide(store: &Store, transaction: &Transaction) -> Result<Transaction> {
    let mut way_back = save::of(transaction)?.clone();
    let mut notes = transaction.notes.clone();
    if way_back.edited.is_none() {
        let mut edited = Edits::new();
        for file in way_back.files.iter().filter(|_| transaction.completed(Step::Install)) {
            let now = files::optional_digest(Path::new(&file.path))?;
            if now == file.after || now == file.before {
                continue;
            }
            if file.derived {
                notes.push(format!(
                    "{} has changed since the rollout, so the saved copy was not put back",
                    file.path
                ));
            } else {
                save::keep(&store.run(&transaction.run), Path::new(&file.path))?;
                notes.push(format!(
                    "{} was edited since the rollout, and was left as it is",
                    file.path
                ));
            }
            edited.insert(file.path.clone(), now);
        }
        way_back.edited = Some(edited);
    }
    store.update(&transaction.run, |transaction| {
        (transaction.decision, transaction.way_back, transaction.notes) =
            (Decision::Undoing, Some(way_back), notes);
    })
}

/// With dpkg, which unlike apt works after an interrupted install.
fn restore_packages(run: &RunFiles, transaction: &Transaction) -> Result<()> {
    let transitions = package_transitions(&transaction.changes);
    apt::wait_for_dpkg()?;
    // The status file lags behind dpkg's own journal until dpkg next runs, as it does here.
    if let Err(error) = run_logged(deferring_command("dpkg").args(["--triggers-only", "--pending"]))
    {
        log(&format!("{error:#}"));
    }
    let astray = apt::not_at(&transitions, |transition| &transition.before)?;
    let added: Vec<_> = astray
        .iter()
        .filter(|transition| transition.before.is_none())
        .map(|transition| &transition.name)
        .collect();
    if !added.is_empty() {
        run_logged(
            deferring_command("dpkg")
                .args(["--purge", "--force-depends", "--force-remove-reinstreq"])
                .args(added),
        )?;
    }
    let saved = &save::of(transaction)?.packages;
    let replaced: Vec<_> = saved
        .iter()
        .filter(|package| astray.iter().any(|transition| transition.name == package.name))
        .collect();
    if !replaced.is_empty() {
        let forces = "--force-downgrade,overwrite,confold,confmiss";
        run_logged(
            deferring_command("dpkg")
                .args(["--install", forces])
                .args(replaced.iter().map(|package| run.saved(package.sha256))),
        )?;
    }
    for (mark, automatic) in [("auto", true), ("manual", false)] {
        let names: Vec<_> = saved
            .iter()
            .filter(|package| package.automatic == automatic)
            .map(|package| &package.name)
            .collect();
        if !names.is_empty() {
            run_logged(command("apt-mark").arg(mark).args(names))?;
        }
    }
    let astray = apt::not_at(&transitions, |transition| &transition.before)?;
    ensure!(
        astray.is_empty(),
        "dpkg did not restore {}",
        some_of(astray.iter().map(|transition| &transition.name))
    );
    Ok(())
}

fn restore_files(run: &RunFiles, transaction: &Transaction) -> Result<()> {
    let way_back = save::of(transaction)?;
    let edited = way_back.edited.clone().unwrap_or_default();
    for file in &way_back.files {
        match edited.get(&file.path) {
            None => put(run, file, file.before)?,
            Some(_) if file.derived => {}
            Some(edit) => put(run, file, *edit)?,
        }
    }
    // What someone regenerated meanwhile describes the new stack, so it is made once more.
    let kernel = &transaction.kernel;
    let stale = way_back
        .files
        .iter()
        .any(|file| file.derived && edited.contains_key(&file.path) && file.path.contains(kernel));
    if stale && Path::new(&format!("/boot/vmlinuz-{kernel}")).exists() {
        rebuild_boot_files(kernel)?;
    }
    Ok(())
}

fn put(run: &RunFiles, file: &SavedFile, content: Option<Digest>) -> Result<()> {
    let path = Path::new(&file.path);
    match content {
        _ if files::optional_digest(path)? == content => Ok(()),
        Some(digest) => files::copy(&run.saved(digest), path, file.mode, Some(digest)),
        None => files::remove(path),
    }
}
