//! The controller's record of a run: one JSON object to a line, each synced before its step.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use ofedup_formats::Digest;
use ofedup_model::{NodeName, Schema, transaction::RunId};
use ofedup_os::files::{self, AtPath};
use ofedup_plan::phase::Phase;
use serde::{Deserialize, Serialize};

/// The first line. A run keeps to these nodes, locks and this binary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub schema: Schema<1>,
    pub run: RunId,
    pub kind: RunKind,
    pub operator: String,
    pub started: Timestamp,
    pub binary: Digest,
    pub nodes: BTreeMap<NodeName, Assignment>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunKind {
    Rollout,
    Rollback,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub stack: String,
    pub lock_id: String,
    /// The transaction on the node: this run's own, or the one that it undoes.
    pub transaction: RunId,
}

/// A node enters a phase.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub time: Timestamp,
    pub node: NodeName,
    pub phase: Phase,
    /// The boot that the step expects.
    pub boot_id: String,
    pub reason: Option<String>,
}

pub(crate) struct Journal {
    path: PathBuf,
    file: Mutex<File>,
}

impl Journal {
    pub fn create(state: &Path, header: &Header) -> Result<Self> {
        let path = state.join(format!("runs/{}.jsonl", header.run));
        files::write(&path, serde_json::to_string(header)? + "\n")?;
        Ok(Self {
            file: Mutex::new(File::options().append(true).open(&path).at("write", &path)?),
            path,
        })
    }

    pub fn append(&self, entry: &Entry) -> Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        let mut file = self.file.lock().expect("writing does not panic");
        file.write_all(line.as_bytes())
            .and_then(|()| file.sync_data())
            .at("write the journal", &self.path)
    }
}

/// A last line that was cut off stands for a step that never started.
pub fn parse(text: &str) -> Result<(Header, Vec<Entry>)> {
    let mut lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let header = serde_json::from_str(lines.next().unwrap_or_default()).context("line 1")?;
    let entries = (2..)
        .zip(lines)
        .map(|(number, line)| serde_json::from_str(line).with_context(|| format!("line {number}")));
    Ok((header, entries.collect::<Result<_>>()?))
}

/// Newest first.
pub(crate) fn read_all(state: &Path) -> Result<Vec<(Header, Vec<Entry>)>> {
    let directory = state.join("runs");
    let mut journals = Vec::new();
    for entry in
        files::optional(std::fs::read_dir(&directory)).at("read", &directory)?.into_iter().flatten()
    {
        let path = entry?.path();
        if path.extension().is_some_and(|suffix| suffix == "jsonl") {
            let bytes = std::fs::read(&path).at("read", &path)?;
            journals.push(
                parse(&String::from_utf8_lossy(&bytes))
                    .with_context(|| format!("cannot read {}", path.display()))?,
            );
        }
    }
    journals.sort_by_key(|(header, _): &(Header, _)| std::cmp::Reverse(header.started));
    Ok(journals)
}
