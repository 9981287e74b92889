//! Finds and hashes what the cluster file names, before anything is built.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use ofedup_formats::Digest;
use ofedup_model::{
    BadInput,
    lock::{LockedInput, LockedStack},
};
use ofedup_os::{
    files::{self, AtPath},
    process::{CommandExt, command},
};
use ofedup_spec::{Document, Located, Recipe, Stack, Stage, builtin_recipe, builtin_recipe_names};
use walkdir::WalkDir;

use crate::{Progress, Project, project::read_document};

pub(crate) struct Input {
    pub path: PathBuf,
    pub locked: LockedInput,
}

pub(crate) struct StageInputs<'a> {
    pub stage: &'a Stage,
    pub recipe: Recipe,
    pub locked_recipe: LockedInput,
    pub source: Input,
    pub patches: Vec<Input>,
}

/// `pinned` is the stack's present lock, which holds a download to the bytes that it had before.
pub(crate) fn gather<'a>(
    project: &Project,
    stack: &'a Stack,
    pinned: Option<&LockedStack>,
    progress: Progress<'_>,
) -> Result<Vec<StageInputs<'a>>> {
    let pins: Vec<&LockedInput> = pinned
        .iter()
        .flat_map(|stack| &stack.stages)
        .flat_map(|stage| stage.patches.iter().chain([&stage.source]))
        .collect();
    let finder = Finder { project, pins, progress };
    let gather_stage = |stage: &'a Stage| {
        let document = finder.recipe(&stage.recipe)?;
        Ok(StageInputs {
            stage,
            recipe: Recipe::parse(&document)?,
            locked_recipe: LockedInput {
                location: stage.recipe.get_ref().clone(),
                sha256: Digest::of(document.text()),
            },
            source: finder.input(&stage.source, stage.sha256.as_ref())?,
            patches: stage
                .patches
                .iter()
                .map(|patch| finder.patch(patch))
                .collect::<Result<_>>()?,
        })
    };
    stack.stages.iter().map(gather_stage).collect()
}

struct Finder<'a> {
    project: &'a Project,
    pins: Vec<&'a LockedInput>,
    progress: Progress<'a>,
}

impl Finder<'_> {
    fn error<T>(&self, place: &Located<T>, message: String) -> anyhow::Error {
        self.project.cluster.document.error_at(place, message).into()
    }

    /// A site's `recipes/NAME.toml` outranks a built-in recipe of that name.
    fn recipe(&self, name: &Located<String>) -> Result<Document> {
        let is_path = name.get_ref().ends_with(".toml");
        let path = self.project.directory.join(if is_path {
            name.to_string()
        } else {
            format!("recipes/{name}.toml")
        });
        if path.exists() {
            return Ok(read_document(&path)?);
        }
        let Some(text) = builtin_recipe(name.get_ref()) else {
            let builtin = builtin_recipe_names().collect::<Vec<_>>().join(", ");
            return Err(self.error(
                name,
                format!("there is no {}, and the built-in recipes are: {builtin}", path.display()),
            ));
        };
        Ok(Document::new(format!("the built-in recipe {name}"), text.into())?)
    }

    fn patch(&self, location: &Located<String>) -> Result<Input> {
        let patch = self.input(location, None)?;
        if patch.path.is_dir() {
            Err(self.error(location, "a patch is a file, and this is a directory".to_owned()))
        } else {
            Ok(patch)
        }
    }

    fn input(&self, location: &Located<String>, stated: Option<&Located<Digest>>) -> Result<Input> {
        let written = location.get_ref();
        let is_url =
            ["http://", "https://", "ftp://"].iter().any(|scheme| written.starts_with(scheme));
        let pinned =
            self.pins.iter().find(|pin| is_url && pin.location == *written).map(|pin| pin.sha256);
        let expected = stated.map(|stated| *stated.get_ref()).or(pinned);
        let path = if is_url {
            self.download(written, expected)
        } else {
            Ok(self.project.directory.join(written))
        };
        let found = path.and_then(|path| Ok((self.content_digest(&path)?, path)));
        let (sha256, path) = found.map_err(|error| self.error(location, format!("{error:#}")))?;
        match (expected, stated) {
            (Some(expected), Some(stated)) if expected != sha256 => {
                Err(self.error(stated, format!("{written} has the SHA-256 {sha256}")))
            }
            (Some(expected), None) if expected != sha256 => {
                let message = format!(
                    "{written} now has the SHA-256 {sha256}; if that is right, build with --update"
                );
                Err(self.project.lock_error(&expected.to_string(), message).into())
            }
            _ => Ok(Input { path, locked: LockedInput { location: written.clone(), sha256 } }),
        }
    }

    fn content_digest(&self, path: &Path) -> Result<Digest> {
        let real = path.canonicalize().at("read", path)?;
        if self.project.directory.canonicalize()?.starts_with(&real) {
            bail!(
                "a source directory cannot hold the cluster file, since each build would change it"
            );
        }
        if real.is_dir() {
            tree_digest(&real)
        } else if real.is_file() {
            files::digest(path)
        } else {
            bail!("it is neither a file nor a directory")
        }
    }

    fn download(&self, url: &str, expected: Option<Digest>) -> Result<PathBuf> {
        let directory = self.project.cache.join("downloads");
        let stored = |digest: Digest| directory.join(digest.to_string());
        if let Some(digest) = expected
            .filter(|digest| files::digest(&stored(*digest)).is_ok_and(|found| found == *digest))
        {
            return Ok(stored(digest));
        }
        (self.progress)(&format!("downloading {url}"));
        files::make_directory(&directory)?;
        let draft = tempfile::NamedTempFile::new_in(&directory)?;
        let options = [
            "--fail",
            "--silent",
            "--show-error",
            "--location",
            "--globoff",
            "--connect-timeout",
            "30",
            "--speed-time",
            "120",
            "--output",
        ];
        command("curl").args(options).arg(draft.path()).args(["--url", url]).run()?;
        let path = stored(files::digest(draft.path())?);
        draft.persist(&path)?;
        Ok(path)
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
    let mut listing = Vec::new();
    for item in walk(top) {
        let (relative, entry) = item?;
        let description = if entry.file_type().is_symlink() {
            format!(
                "link {}",
                Digest::of(fs::read_link(entry.path())?.as_os_str().as_encoded_bytes())
            )
        } else if entry.file_type().is_file() {
            format!("{:o} {}", plain_mode(&entry)?, files::digest(entry.path())?)
        } else if entry.file_type().is_dir() {
            "directory".to_owned()
        } else {
            return Err(BadInput(format!(
                "{} is not a file, a directory or a link",
                entry.path().display()
            ))
            .into());
        };
        listing.extend(
            [description.as_bytes(), b" ", relative.as_os_str().as_encoded_bytes(), b"\0"].concat(),
        );
    }
    Ok(Digest::of(listing))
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
