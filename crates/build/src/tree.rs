//! Directory trees as inputs: what counts as their content, and how they are copied.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use ofedup_formats::Digest;
use ofedup_model::BadInput;
use ofedup_os::{
    files::{self, AtPath},
    parallel,
};
use walkdir::WalkDir;

pub(crate) fn content_digest(path: &Path) -> Result<Digest> {
    let kind = path.metadata().at("read", path)?;
    if kind.is_dir() {
        tree_digest(path)
    } else if kind.is_file() {
        files::digest(path)
    } else {
        bail!("it is neither a file nor a directory")
    }
}

/// Sorted, with paths relative to `top`, and without version control's own files.
pub(crate) fn walk(top: &Path) -> impl Iterator<Item = Result<(PathBuf, walkdir::DirEntry)>> {
    let entries = WalkDir::new(top)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git");
    entries.map(move |entry| {
        let entry = entry.at("read", top)?;
        Ok((entry.path().strip_prefix(top)?.to_owned(), entry))
    })
}

/// 755 or 644, so that a checkout's umask does not change a build.
pub(crate) fn plain_mode(entry: &walkdir::DirEntry) -> Result<u32> {
    Ok(if entry.metadata()?.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 })
}

/// Covers names, contents, link targets and whether a file is executable. Times do not count.
pub(crate) fn tree_digest(top: &Path) -> Result<Digest> {
    let entries = walk(top).collect::<Result<Vec<_>>>()?;
    let lines = parallel::try_map(&entries, parallel::cores(), |(relative, entry)| {
        let path = relative.as_os_str().as_encoded_bytes();
        describe(entry).map(|kind| [kind.as_bytes(), b" ", path, b"\0"].concat())
    })?;
    Ok(Digest::of(lines.concat()))
}

fn describe(entry: &walkdir::DirEntry) -> Result<String> {
    let (kind, path) = (entry.file_type(), entry.path());
    if kind.is_symlink() {
        Ok(format!("link {}", Digest::of(fs::read_link(path)?.as_os_str().as_encoded_bytes())))
    } else if kind.is_file() {
        Ok(format!("{:o} {}", plain_mode(entry)?, files::digest(path)?))
    } else if kind.is_dir() {
        Ok("directory".to_owned())
    } else {
        Err(BadInput(format!("{} is not a file, a directory or a link", path.display())).into())
    }
}

/// Copies what [`tree_digest`] covers. All files get one time, so make rebuilds none for its age.
pub(crate) fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let time = std::time::UNIX_EPOCH
        + std::time::Duration::from_secs(ofedup_formats::deb::Stat::BUILD_TIME);
    files::make_directory(to)?;
    for item in walk(from) {
        let (relative, entry) = item?;
        let copy = to.join(relative);
        if entry.file_type().is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, &copy).at("create", &copy)?;
        } else if entry.file_type().is_dir() {
            files::make_directory(&copy)?;
        } else {
            fs::copy(entry.path(), &copy).at("copy", entry.path())?;
            fs::set_permissions(&copy, fs::Permissions::from_mode(plain_mode(&entry)?))?;
            fs::File::open(&copy)?.set_modified(time)?;
        }
    }
    Ok(())
}

/// Moves `lib` into `usr/lib`, and leaves the link that every system has.
pub(crate) fn merge_lib(root: &Path) -> Result<()> {
    let (old, merged) = (root.join("lib"), root.join("usr/lib"));
    for place in [root.join("usr"), merged.clone(), merged.join("modules"), old.join("modules")] {
        ensure!(!place.is_symlink(), "the kernel's packages make {} a link", place.display());
    }
    files::make_directory(&merged)?;
    merge(&old, &merged)?;
    std::os::unix::fs::symlink("usr/lib", &old).at("link", &old)
}

/// Moves `from` over `to`, and follows no link.
fn merge(from: &Path, to: &Path) -> Result<()> {
    let is_directory = |path: &Path| path.symlink_metadata().is_ok_and(|own| own.is_dir());
    if from.symlink_metadata().is_err() {
        return Ok(());
    }
    if !is_directory(to) {
        files::remove(to)?;
        return fs::rename(from, to).at("move", from);
    }
    if !is_directory(from) {
        return files::remove(from);
    }
    for entry in fs::read_dir(from).at("read", from)? {
        let name = entry?.file_name();
        merge(&from.join(&name), &to.join(&name))?;
    }
    files::remove_tree(from)
}

/// It exists, and no link leads it out.
pub(crate) fn is_within(path: &Path, root: &Path) -> bool {
    path.canonicalize()
        .ok()
        .zip(root.canonicalize().ok())
        .is_some_and(|(own, top)| own.starts_with(top))
}
