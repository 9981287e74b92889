//! Hashes the programs that a recipe runs, so that a new compiler means a new build.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::Result;
use ofedup_formats::Digest;
use ofedup_os::{
    files,
    process::{self, CommandExt, SYSTEM_PATH, command},
};

#[derive(Default)]
pub(crate) struct Toolchain {
    programs: BTreeMap<String, Digest>,
    files: BTreeMap<PathBuf, Digest>,
}

impl Toolchain {
    /// `gcc` stands for the kernel's own compiler, where its configuration names one.
    pub fn describe(
        &mut self,
        tools: impl Iterator<Item = String>,
        kernel_compiler: Option<&str>,
    ) -> Result<BTreeMap<String, Digest>> {
        tools
            .map(|tool| {
                let name = kernel_compiler.filter(|_| tool == "gcc").map_or(tool, str::to_owned);
                Ok((name.clone(), self.program(&name)?))
            })
            .collect()
    }

    fn program(&mut self, name: &str) -> Result<Digest> {
        if let Some(digest) = self.programs.get(name) {
            return Ok(*digest);
        }
        // The sandbox has only these directories.
        let path = process::find_in(SYSTEM_PATH, name)
            .ok_or_else(|| process::missing(name.trim_start_matches("x86_64-linux-gnu-")))?;
        let mut parts = vec![path.clone()];
        if name.contains("gcc") {
            parts.push(
                command(&path.to_string_lossy()).arg("-print-prog-name=cc1").run()?.trim().into(),
            );
        }
        let listing = command("ldd").args(&parts).finish()?.stdout;
        parts.extend(
            listing
                .lines()
                .filter_map(|line| line.split(" => ").nth(1)?.split(" (").next())
                .map(PathBuf::from),
        );
        let mut digests = BTreeSet::new();
        for part in parts.into_iter().filter(|part| part.is_absolute()) {
            if !self.files.contains_key(&part) {
                self.files.insert(part.clone(), files::digest(&part)?);
            }
            digests.insert(self.files[&part].to_string());
        }
        let digest = Digest::of(digests.into_iter().collect::<String>());
        self.programs.insert(name.to_owned(), digest);
        Ok(digest)
    }
}
