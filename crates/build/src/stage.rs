//! Builds one stage: unpack, patch, run the recipe, verify, package.

use std::{
    fs::{self, File},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use ofedup_formats::{Digest, text::tail};
use ofedup_kmod::{
    ModuleFacts,
    index::{is_module_file, module_name},
};
use ofedup_model::{
    lock::LockedStage,
    names,
    release::{KernelFacts, StackModule, StackModules},
};
use ofedup_os::{
    files::{self, AtPath},
    parallel,
    process::CommandExt,
};
use ofedup_spec::{OFED_STAGE, Stack};

use crate::{
    cache::{self, Draft, Entry, TREE},
    inputs::{StageInputs, copy_tree, tree_digest, walk},
    package,
    sandbox::Sandbox,
    verify,
};

const UNPACK: &str = r#"tar --extract --no-same-owner --no-same-permissions --file /input
set -- ./* ./.[!.]*
[ "$#" = 2 ] && [ -d "$1" ] && [ ! -e "$2" ] && [ "$1" != ./include ] || exit 0
mv "$1" .top && find .top -mindepth 1 -maxdepth 1 -exec mv -t . {} + && rmdir .top"#;

pub(crate) struct Job<'a> {
    pub stack: &'a Stack,
    pub inputs: &'a StageInputs<'a>,
    pub locked: &'a LockedStage,
    pub kernel: &'a Entry,
    /// The stages that it needs, by name, in building order.
    pub earlier: Vec<(&'a str, &'a Entry)>,
}

/// Every stage is built, and later seen, at the same path on every machine.
fn inside(stage: &str) -> String {
    format!("/stage/{stage}")
}

/// Where an input lies does not change what is built from it.
pub(crate) fn content_digest(locked: &LockedStage) -> Digest {
    cache::key(serde_json::json!({
        "stage": locked.name,
        "version": locked.version,
        "recipe": locked.recipe.sha256,
        "source": locked.source.sha256,
        "patches": locked.patches.iter().map(|patch| patch.sha256).collect::<Vec<_>>(),
        "configure": locked.configure,
        "needs": locked.needs,
        "toolchain": locked.toolchain,
    }))
}

impl Job<'_> {
    pub fn key(&self) -> Digest {
        let earlier = self
            .earlier
            .iter()
            .map(|(_, entry)| (entry.key, entry.manifest.tree, &entry.manifest.files));
        cache::key(serde_json::json!({
            "inputs": content_digest(self.locked),
            "role": self.inputs.recipe.by_role.then_some(&self.stack.role),
            "kernel": self.kernel.key,
            "earlier": earlier.collect::<Vec<_>>(),
        }))
    }

    pub fn run(&self, cache: &Path, in_box: &KernelFacts, log_path: &Path) -> Result<Entry> {
        let draft = Draft::new(cache, self.key())?;
        let (tree, output) = (draft.path(TREE), draft.path("output"));
        files::write(log_path, "")?;
        let log = File::options().append(true).open(log_path).at("write", log_path)?;
        let kernel_tree = self.kernel.checked_tree()?;
        let run = |what: &str,
                   prepare: &dyn Fn(&mut Sandbox) -> Result<()>,
                   script: &str,
                   arguments: &[String]| {
            let mut sandbox = Sandbox::new(&kernel_tree)?;
            sandbox.writable(&tree, &inside(&self.locked.name));
            prepare(&mut sandbox)?;
            let logged_before = log.metadata()?.len() as usize;
            if sandbox
                .script(&inside(&self.locked.name), script, arguments)
                .run_logged(&log)?
                .success()
            {
                return Ok(());
            }
            let said = fs::read(log_path).at("read", log_path)?;
            Err(anyhow!(
                "{what}:\n{}\nthe whole log is {}",
                first_error(&String::from_utf8_lossy(&said[logged_before..])),
                log_path.display()
            ))
        };
        let with_input = |input: &crate::inputs::Input, sandbox: &mut Sandbox| {
            ensure!(
                files::digest(&input.path)? == input.locked.sha256,
                "{} changed during the build",
                input.locked.location
            );
            sandbox.read_only(&input.path, "/input");
            Ok(())
        };

        let source = &self.inputs.source;
        files::make_directory(&tree)?;
        files::make_directory(&output)?;
        if source.path.is_dir() {
            copy_tree(&source.path, &tree)?;
            ensure!(
                tree_digest(&tree)? == source.locked.sha256,
                "{} changed during the build",
                source.locked.location
            );
        } else {
            run(
                &format!("{} cannot be unpacked", source.locked.location),
                &|sandbox| with_input(source, sandbox),
                UNPACK,
                &[],
            )?;
        }
        for patch in &self.inputs.patches {
            let script = "patch --strip=1 --batch --forward --no-backup-if-mismatch --input=/input";
            run(
                &format!("the patch {} does not apply", patch.locked.location),
                &|sandbox| with_input(patch, sandbox),
                script,
                &[],
            )?;
        }
        run(
            "the recipe failed",
            &|sandbox| self.furnish(sandbox, &output),
            &self.inputs.recipe.script,
            &self.locked.configure,
        )?;

        let (modules, module_files) = self.collect(&output)?;
        let mut met: StackModules =
            self.earlier.iter().flat_map(|(_, entry)| entry.manifest.modules.clone()).collect();
        met.extend(modules.clone());
        verify::modules(&in_box.clone().with_stack(&met), &modules).map_err(|fault| {
            let hint = "check that the recipe builds against OFED_TREE and EXTRA_SYMBOLS";
            anyhow!("{fault}\n{hint}; the log is {}", log_path.display())
        })?;
        let packages = package::for_stage(self, &draft, module_files)?;
        files::remove_tree(&output)?;
        remove_objects(&tree)?;
        draft.commit(packages, modules)
    }

    /// The recipe's interface, as `docs/recipes.md` describes it.
    fn furnish(&self, sandbox: &mut Sandbox, output: &Path) -> Result<()> {
        let release = self.stack.kernel.get_ref();
        let mut symbol_tables = Vec::new();
        for (name, entry) in &self.earlier {
            let tree = entry.checked_tree()?;
            sandbox.read_only(&tree, &inside(name));
            symbol_tables.extend(
                tree.join("Module.symvers")
                    .exists()
                    .then(|| format!("{}/Module.symvers", inside(name))),
            );
        }
        let has_ofed = self.locked.name == OFED_STAGE
            || self.earlier.iter().any(|(name, _)| *name == OFED_STAGE);
        sandbox.writable(output, "/output");
        sandbox.set("DESTDIR", "/output");
        sandbox.set("JOBS", &parallel::cores().to_string());
        sandbox.set("KERNEL_RELEASE", release);
        sandbox.set("KERNEL_TREE", &format!("/usr/src/linux-headers-{release}"));
        sandbox.set("OFED_TREE", &if has_ofed { inside(OFED_STAGE) } else { String::new() });
        sandbox.set("EXTRA_SYMBOLS", &symbol_tables.join(" "));
        sandbox.set("SOURCE_VERSION", self.locked.version.as_deref().unwrap_or_default());
        if self.inputs.recipe.by_role {
            sandbox.set("ROLE", &self.stack.role);
        }
        Ok(())
    }

    /// The modules that the recipe left in `DESTDIR`, and their files by path on a node.
    fn collect(&self, output: &Path) -> Result<(StackModules, package::Contents)> {
        let (mut modules, mut contents) = (StackModules::new(), package::Contents::new());
        for item in walk(output) {
            let (relative, entry) = item?;
            let file_name = entry.file_name().to_string_lossy();
            if !entry.file_type().is_file() || !is_module_file(&file_name) {
                continue;
            }
            ensure!(names::is_plain(&file_name), "{file_name:?} is no name for a module");
            let bytes = fs::read(entry.path()).at("read", entry.path())?;
            let facts = ModuleFacts::read(&bytes)
                .with_context(|| format!("{} is not a module", relative.display()))?;
            let stage = self.locked.name.clone();
            let path =
                format!("{}/{}/{file_name}", names::MODULE_DIRECTORY, names::package_word(&stage));
            let module = StackModule {
                stage,
                path: path.clone(),
                sha256: Digest::of(&bytes),
                facts: Arc::new(facts),
            };
            ensure!(
                modules.insert(module_name(&file_name), module).is_none(),
                "it built {file_name} twice"
            );
            contents.insert(
                format!("lib/modules/{}/{path}", self.stack.kernel.get_ref()),
                package::Content::File(0o644, bytes),
            );
        }
        ensure!(!modules.is_empty(), "the recipe succeeded, but left no module in DESTDIR");
        Ok((modules, contents))
    }
}

/// Later stages need headers and symbol tables, which are a small part of a built tree.
fn remove_objects(tree: &Path) -> Result<()> {
    for item in walk(tree) {
        let (_, entry) = item?;
        if entry.file_type().is_file()
            && entry
                .path()
                .extension()
                .is_some_and(|suffix| suffix == "o" || suffix == "ko" || suffix == "cmd")
        {
            fs::remove_file(entry.path()).at("remove", entry.path())?;
        }
    }
    Ok(())
}

/// make's own complaint comes last and says least.
fn first_error(log: &str) -> String {
    let markers =
        ["error:", "ERROR:", "Error:", "FAILED", "undefined reference", "not found", "***"];
    let from_first: Vec<&str> = log
        .lines()
        .skip_while(|line| !markers.iter().any(|marker| line.contains(marker)))
        .take(4)
        .collect();
    let shown = if from_first.is_empty() { tail(log, 4) } else { from_first.join("\n") };
    shown
        .lines()
        .map(|line| format!("    {}", line.chars().take(300).collect::<String>()))
        .collect::<Vec<_>>()
        .join("\n")
}
