//! How to build a stage. A recipe is data, so that a site can add its own.

use ofedup_model::{BadInput, Schema};
use serde::Deserialize;

use crate::{Document, Located, stack::check_word};

const BUILTIN: [(&str, &str); 1] = [("kbuild", include_str!("../recipes/kbuild.toml"))];

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    #[serde(default)]
    pub schema: Schema<1>,
    #[serde(default)]
    pub description: String,
    /// Programs that must exist, and whose content is part of the cache key.
    pub tools: Vec<Located<String>>,
    /// Paths in the built tree that make up the headers package, where they exist.
    #[serde(default)]
    pub headers: Vec<Located<String>>,
    /// Whether the script reads `ROLE`. If not, clients and servers share one build.
    #[serde(default)]
    pub by_role: bool,
    pub script: String,
}

impl Recipe {
    pub fn parse(document: &Document) -> Result<Self, BadInput> {
        let recipe: Self = document.parse()?;
        for tool in &recipe.tools {
            check_word(document, tool)?;
        }
        let leaves_tree = |path: &&Located<String>| {
            path.get_ref().split('/').any(|part| matches!(part, "" | "." | ".."))
        };
        match recipe.headers.iter().find(leaves_tree) {
            Some(path) => Err(document
                .error_at(path, "expected a plain path within the tree, such as include/rdma")),
            None => Ok(recipe),
        }
    }
}

pub fn builtin_recipe(name: &str) -> Option<&'static str> {
    BUILTIN.iter().find(|(builtin, _)| *builtin == name).map(|(_, text)| *text)
}

pub fn builtin_recipe_names() -> impl Iterator<Item = &'static str> {
    BUILTIN.iter().map(|(name, _)| *name)
}
