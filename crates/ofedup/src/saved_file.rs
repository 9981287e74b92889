//! A snapshot that `inspect --save` wrote. It stays on the disk until its turn, since thousands of
//! them would not fit in memory.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use jiff::Timestamp;
use ofedup_base::text::decode;
use ofedup_model::{
    BadInput, Schema,
    snapshot::{MAX_SAVED_BYTES, SavedSnapshot},
};
use serde::{Deserialize, de::DeserializeOwned};

pub struct SavedFile {
    pub node: String,
    pub taken: Timestamp,
    path: PathBuf,
    /// The text of a pipe, which cannot be read again.
    kept: Option<String>,
    failure: OnceLock<String>,
}

#[derive(Deserialize)]
struct Heading {
    #[serde(rename = "schema")]
    _schema: Schema<1>,
    node: String,
    taken: Timestamp,
}

impl SavedFile {
    pub fn open(path: &Path) -> Result<Self, BadInput> {
        let text = read_text(path)?;
        let Heading { node, taken, .. } = parse(path, &text)?;
        let kept = (!path.is_file()).then_some(text);
        Ok(Self { node, taken, path: path.to_owned(), kept, failure: OnceLock::new() })
    }

    pub fn read(&self) -> Result<Box<SavedSnapshot>, String> {
        let saved = match &self.kept {
            Some(text) => without_secrets(&self.path, text),
            None => read_saved(&self.path),
        };
        saved.map_err(|BadInput(why)| self.failure.get_or_init(|| why).clone())
    }

    /// A fault in the file is bad input, and not a node that is unreachable.
    pub fn check_was_read(&self) -> Result<(), BadInput> {
        self.failure.get().map_or(Ok(()), |why| Err(BadInput(why.clone())))
    }
}

pub fn read_saved(path: &Path) -> Result<Box<SavedSnapshot>, BadInput> {
    without_secrets(path, &read_text(path)?)
}

fn without_secrets(path: &Path, text: &str) -> Result<Box<SavedSnapshot>, BadInput> {
    let mut saved: Box<SavedSnapshot> = parse(path, text)?;
    // Version 0.1.0 saved them.
    saved.snapshot.hide_secrets();
    Ok(saved)
}

fn unreadable(path: &Path, why: impl std::fmt::Display) -> BadInput {
    BadInput(format!("cannot read the snapshot {}: {why}", path.display()))
}

fn read_text(path: &Path) -> Result<String, BadInput> {
    match ofedup_os::files::read_past(path, MAX_SAVED_BYTES as usize) {
        Ok(bytes) if bytes.len() as u64 <= MAX_SAVED_BYTES => Ok(decode(&bytes)),
        Ok(_) => Err(unreadable(path, "it is larger than 64 MiB")),
        Err(error) => Err(unreadable(path, error)),
    }
}

fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, BadInput> {
    serde_json::from_str(text)
        .map_err(|error| unreadable(path, format!("{error}; `inspect --save` writes one")))
}
