//! Builds stacks in order: inputs, lock, kernel, stages, verification, repository.

use std::{cell::OnceCell, collections::BTreeMap, time::Instant};

use anyhow::{Context, Result, bail, ensure};
use ofedup_formats::{Digest, text::some_of};
use ofedup_model::{
    BadInput,
    lock::{LockedKernel, LockedStack, LockedStage},
    release::{KernelFacts, StackModules},
};
use ofedup_os::files;
use ofedup_spec::Stack;

use crate::{
    Progress, Project, Published,
    cache::{self, Entry},
    inputs::{self, StageInputs},
    kernel::{self, KernelSource},
    repository,
    signing::{self, SigningKey},
    stage::Job,
    toolchain::Toolchain,
    verify,
};

#[derive(Debug, Clone, Copy, Default)]
pub struct BuildOptions {
    /// Forget what the lock pins, and take what is offered now.
    pub update: bool,
    /// Refuse to build from any input but those in the lock.
    pub locked: bool,
    /// Make a signing key although the repository has had another.
    pub new_key: bool,
}

pub struct BuiltStack {
    pub published: Published,
    pub stages: Vec<StageReport>,
}

pub struct StageReport {
    pub name: String,
    pub cached: bool,
}

pub fn build(
    project: &Project,
    stacks: &[&Stack],
    options: BuildOptions,
    progress: Progress<'_>,
) -> Result<Vec<BuiltStack>> {
    let lock = project.read_lock()?;
    if options.locked && !project.lock_path().exists() {
        return Err(BadInput(format!("--locked needs {}", project.lock_path().display())).into());
    }
    let pinned = |stack: &Stack| lock.stacks.get(&stack.name).filter(|_| !options.update);
    // Every stack's inputs are found before the first one is built.
    let inputs = stacks
        .iter()
        .map(|stack| inputs::gather(project, stack, pinned(stack), progress))
        .collect::<Result<Vec<_>>>()?;
    if !options.new_key {
        signing::check_not_lost(project)?;
    }
    let wait = || progress("waiting for another build");
    let _locks = (
        files::lock(&project.state.join("build.lock"), wait)?,
        files::lock(&project.cache.join("lock"), wait)?,
    );
    cache::remove_drafts(&project.cache.join("stages"))?;
    let mut toolchain = Toolchain::default();
    let mut built = Vec::new();
    for (stack, inputs) in stacks.iter().zip(&inputs) {
        let progress: Progress<'_> = &|line| progress(&format!("{}: {line}", stack.name));
        let chain = Chain {
            project,
            stack,
            pinned: pinned(stack),
            options,
            progress,
            in_box: OnceCell::new(),
        };
        built.push(chain.build(inputs, &mut toolchain)?);
    }
    Ok(built)
}

struct Chain<'a> {
    project: &'a Project,
    stack: &'a Stack,
    pinned: Option<&'a LockedStack>,
    options: BuildOptions,
    progress: Progress<'a>,
    /// Read only if something has to be verified.
    in_box: OnceCell<KernelFacts>,
}

impl Chain<'_> {
    fn build(&self, inputs: &[StageInputs<'_>], toolchain: &mut Toolchain) -> Result<BuiltStack> {
        let (project, stack) = (self.project, self.stack);
        let here = ofedup_os::arch();
        ensure!(
            stack.arch == here,
            "the stack `{}` is for {}, and must be built on such a machine",
            stack.name,
            stack.arch
        );
        let source = KernelSource::new(project, stack, self.progress);
        let locked_kernel = self.pin_kernel(&source)?;
        let (kernel, cached) = source.stage(&locked_kernel)?;
        let mut reports = vec![StageReport { name: "kernel".to_owned(), cached }];

        let compiler = kernel::compiler(&kernel, &locked_kernel.release)?;
        let stages = inputs
            .iter()
            .map(|inputs| lock_stage(inputs, toolchain, compiler.as_deref()))
            .collect::<Result<Vec<_>>>()?;
        self.check_unchanged(&stages)?;
        let mut entries: Vec<(&str, Entry)> = Vec::new();
        for (inputs, locked) in inputs.iter().zip(&stages) {
            let earlier =
                entries.iter().filter(|(name, _)| locked.needs.iter().any(|need| need == name));
            let job = Job {
                stack,
                inputs,
                locked,
                kernel: &kernel,
                earlier: earlier.map(|(name, entry)| (*name, entry)).collect(),
            };
            let found = Entry::find(&project.cache, job.key());
            reports.push(StageReport { name: locked.name.clone(), cached: found.is_some() });
            let entry = found.map_or_else(|| self.run(&job), Ok)?;
            entries.push((&locked.name, entry));
        }

        let all: Vec<&Entry> =
            [&kernel].into_iter().chain(entries.iter().map(|(_, entry)| entry)).collect();
        let id = lock_id(stack, &locked_kernel, &stages);
        let published = self.publish(&id, &all)?;
        let locked = LockedStack {
            id,
            definition: stack.definition(),
            release: Some(published.manifest_digest),
            distro: stack.distro.get_ref().name.to_owned(),
            arch: stack.arch.clone(),
            role: stack.role.clone(),
            kernel: locked_kernel,
            stages,
        };
        let mut lock = project.read_lock()?;
        lock.stacks.insert(stack.name.clone(), locked);
        project.write_lock(&lock)?;
        Ok(BuiltStack { published, stages: reports })
    }

    fn pin_kernel(&self, source: &KernelSource<'_>) -> Result<LockedKernel> {
        let stack = self.stack;
        let same_kernel = |pinned: &&LockedStack| {
            (&pinned.kernel.release, pinned.distro.as_str(), &pinned.arch)
                == (stack.kernel.get_ref(), stack.distro.get_ref().name, &stack.arch)
        };
        match self.pinned.filter(same_kernel) {
            Some(pinned) => Ok(pinned.kernel.clone()),
            None if self.options.locked => Err(self.not_locked("the kernel")),
            None => source.pin(),
        }
    }

    fn check_unchanged(&self, stages: &[LockedStage]) -> Result<()> {
        let pinned = self.pinned.map_or(&[][..], |pinned| &pinned.stages);
        let differing = stages
            .iter()
            .find(|stage| !pinned.contains(stage))
            .or(pinned.iter().find(|stage| !stages.contains(stage)));
        differing
            .filter(|_| self.options.locked)
            .map_or(Ok(()), |stage| Err(self.not_locked(&format!("an input of `{}`", stage.name))))
    }

    fn not_locked(&self, what: &str) -> anyhow::Error {
        BadInput(format!(
            "{what} in the stack `{}` is not as {} has it, and --locked was given",
            self.stack.name,
            self.project.lock_path().display()
        ))
        .into()
    }

    fn in_box(&self, kernel: &Entry) -> Result<&KernelFacts> {
        if let Some(facts) = self.in_box.get() {
            return Ok(facts);
        }
        let facts = kernel::read_facts(&kernel.directory)?;
        Ok(self.in_box.get_or_init(|| facts))
    }

    fn run(&self, job: &Job<'_>) -> Result<Entry> {
        let (name, started) = (&job.locked.name, Instant::now());
        let log = self.project.state.join(format!("logs/{}/{name}.log", self.stack.name));
        (self.progress)(&format!("building {name}"));
        let entry = job.run(&self.project.cache, self.in_box(job.kernel)?, &log);
        let entry = entry
            .with_context(|| format!("cannot build `{name}` of the stack `{}`", self.stack.name))?;
        (self.progress)(&format!(
            "built and verified {} in {} s",
            some_of(entry.manifest.modules.keys()),
            started.elapsed().as_secs()
        ));
        Ok(entry)
    }

    fn publish(&self, lock_id: &str, entries: &[&Entry]) -> Result<Published> {
        let directory = repository::release_directory(self.project, &self.stack.name, lock_id);
        let is_new = !directory.exists();
        if is_new {
            self.verify_together(entries)?;
            let key = SigningKey::load_or_create(self.project, self.progress)?;
            repository::publish(self.project, self.stack, lock_id, entries, &key)?;
        }
        let published = Published::open(&directory)?;
        let mut built = entries.iter().flat_map(|entry| &entry.manifest.packages);
        let is_ours = match self
            .pinned
            .filter(|pinned| pinned.id == lock_id)
            .and_then(|pinned| pinned.release)
        {
            Some(locked) if self.options.locked || !is_new => locked == published.manifest_digest,
            _ => built.all(|package| published.release.packages.contains(&package.published)),
        };
        ensure!(
            is_ours,
            "{} is not the release that the lock describes; remove it and build again",
            directory.display()
        );
        repository::point_current_at(&directory)?;
        Ok(published)
    }

    /// Each stage has met the earlier ones, but not those that were built beside it.
    fn verify_together(&self, entries: &[&Entry]) -> Result<()> {
        let mut modules = StackModules::new();
        for (name, module) in entries.iter().flat_map(|entry| &entry.manifest.modules) {
            if let Some(other) = modules.insert(name.clone(), module.clone()) {
                bail!("both `{}` and `{}` build the module {name}", other.stage, module.stage);
            }
        }
        let tree = self.in_box(entries[0])?.clone().with_stack(&modules);
        verify::modules(&tree, &modules)
            .with_context(|| format!("the stages of `{}` do not fit together", self.stack.name))?;
        let displaced = verify::displaced(&tree, &modules);
        if !displaced.is_empty() {
            (self.progress)(&format!(
                "these in-box modules cannot load with this stack: {}",
                displaced.join(" ")
            ));
        }
        Ok(())
    }
}

fn lock_stage(
    inputs: &StageInputs<'_>,
    toolchain: &mut Toolchain,
    kernel_compiler: Option<&str>,
) -> Result<LockedStage> {
    let stage = inputs.stage;
    Ok(LockedStage {
        name: stage.name.clone(),
        version: stage.version.clone(),
        recipe: inputs.locked_recipe.clone(),
        source: inputs.source.locked.clone(),
        patches: inputs.patches.iter().map(|patch| patch.locked.clone()).collect(),
        configure: stage.configure.clone(),
        needs: stage.needs.clone(),
        toolchain: toolchain
            .describe(inputs.recipe.tools.iter().map(ToString::to_string), kernel_compiler)?,
    })
}

fn lock_id(stack: &Stack, kernel: &LockedKernel, stages: &[LockedStage]) -> String {
    let stages: BTreeMap<&String, Digest> =
        stages.iter().map(|stage| (&stage.name, crate::stage::content_digest(stage))).collect();
    let distro = stack.distro.get_ref().name;
    cache::key(serde_json::json!({
        "stack": stack.name,
        "distro": distro,
        "arch": stack.arch,
        "role": stack.role,
        "kernel": kernel,
        "stages": stages,
    }))
    .short()
}
