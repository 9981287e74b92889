//! The files that `--save` and `--html` name.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use ofedup_model::BadInput;
use ofedup_os::files::{self, AtPath};

/// Replaces a file in one step. A link or a device such as /dev/stdout must stay one.
pub fn write_file(path: &Path, content: &str) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if !found.is_file() => fs::write(path, content).at("write", path),
        _ => files::write(path, content),
    }
}

/// Refuses a page that would take the place of one of these files.
pub fn keep_from_page<'a>(
    page: Option<&Path>,
    mut kept: impl Iterator<Item = &'a PathBuf>,
) -> Result<(), BadInput> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    match page.filter(|page| kept.any(|file| real(file) == real(page))) {
        Some(page) => Err(BadInput(format!("--html would overwrite {}", page.display()))),
        None => Ok(()),
    }
}
