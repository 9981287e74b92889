//! `ofedup.lock`: each stack with every input pinned by version and SHA-256.

use std::collections::BTreeMap;

use ofedup_formats::Digest;
use serde::{Deserialize, Serialize};

use crate::Schema;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub schema: Schema<1>,
    #[serde(default, rename = "stack")]
    pub stacks: BTreeMap<String, LockedStack>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedStack {
    /// Follows from the content of the inputs, wherever they lie.
    pub id: String,
    /// The stack as the cluster file put it, which tells when the lock is out of date.
    pub definition: Digest,
    /// The published `release.json`, and through it every package. Absent until it is built.
    pub release: Option<Digest>,
    pub distro: String,
    pub arch: String,
    pub role: String,
    pub kernel: LockedKernel,
    #[serde(default, rename = "stage", skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<LockedStage>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedKernel {
    pub release: String,
    #[serde(rename = "package")]
    pub packages: Vec<LockedPackage>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedPackage {
    pub name: String,
    pub version: String,
    pub purpose: Purpose,
    pub sha256: Digest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// Nodes install it.
    Runtime,
    /// For building against; a node gets it only if it has an earlier version.
    Development,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedStage {
    pub name: String,
    pub version: Option<String>,
    pub recipe: LockedInput,
    pub source: LockedInput,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<LockedInput>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub configure: Vec<String>,
    /// Earlier stages whose trees it is built against.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    /// Each program with the libraries and helpers that it runs.
    pub toolchain: BTreeMap<String, Digest>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedInput {
    /// As the cluster file names it.
    pub location: String,
    pub sha256: Digest,
}
