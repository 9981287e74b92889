//! The files of a release on their way into a run's repository, and those that `--stage` leaves.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Result, anyhow, ensure};
use ofedup_base::{Digest, text::tail};
use ofedup_model::names;
use ofedup_os::{
    files::{self, AtPath},
    process::{CommandExt, within},
};
use ofedup_protocol::{transaction::RunId, wire::FETCH_TIMEOUT};

use super::Store;

fn staged_directory() -> PathBuf {
    Path::new(names::STATE_DIRECTORY).join("staged")
}

fn place(store: &Store, run: &RunId, file: &str) -> Result<PathBuf> {
    store.open_transaction(run)?;
    let name = file.strip_prefix("repodata/").unwrap_or(file).replace('^', ".");
    ensure!(names::is_plain(&name), "{file:?} is not a file name");
    Ok(store.run(run).repository().join(file))
}

pub(crate) fn receive(
    store: &Store,
    run: &RunId,
    file: &str,
    body: impl Read,
    sha256: Digest,
) -> Result<()> {
    files::write_from(&place(store, run, file)?, body, 0o644, Some(sha256))
}

/// Another program reads the source, so that a dead server or mount costs only its time limit.
pub(crate) fn fetch(
    store: &Store,
    run: &RunId,
    file: &str,
    source: &str,
    sha256: Digest,
) -> Result<()> {
    let place = place(store, run, file)?;
    let mut reader = within(if source.starts_with('/') { "cat" } else { "curl" }, FETCH_TIMEOUT);
    if !source.starts_with('/') {
        let options = "--fail --silent --show-error --globoff --location --connect-timeout 20 --speed-time 60";
        reader.args(options.split(' '));
    }
    let mut reader =
        reader.args(["--", source]).stdout(Stdio::piped()).stderr(Stdio::piped()).start()?;
    let written =
        files::write_from(&place, reader.stdout.take().expect("it was piped"), 0o644, Some(sha256));
    let complaint = tail(&String::from_utf8_lossy(&reader.wait_with_output()?.stderr), 1);
    written.map_err(|error| if complaint.is_empty() { error } else { anyhow!(complaint) })
}

pub(crate) fn reuse(store: &Store, run: &RunId, file: &str, sha256: Digest) -> Result<()> {
    let (place, staged) = (place(store, run, file)?, staged_directory().join(file));
    if files::optional_digest(&place)? == Some(sha256) {
        return Ok(());
    }
    ensure!(files::optional_digest(&staged)? == Some(sha256), "the node lacks {file}");
    files::remove(&place)?;
    files::make_directory(&place.with_file_name(""))?;
    fs::hard_link(&staged, &place).at("link", &place)
}

pub(crate) fn keep_staged(store: &Store, run: &RunId) -> Result<()> {
    let repository = store.run(run).repository();
    if repository.exists() {
        clear_staged()?;
        fs::rename(&repository, staged_directory()).at("create", &staged_directory())?;
    }
    Ok(())
}

pub(crate) fn clear_staged() -> Result<()> {
    files::remove_tree(&staged_directory())
}
