//! Runs a build's tasks on this machine, on hosts over ssh, or as Slurm's jobs.

mod pool;
mod slurm;

use std::path::PathBuf;

use anyhow::{Context, Result};
use ofedup_base::text::tail;
use ofedup_config::{BuilderKind, Stack};
use ofedup_os::files;
use ofedup_project::{Progress, Project};
use ofedup_remote::Ssh;

use crate::{
    BuildOptions,
    farm::{Attempt, Work, build_apart},
};
use ofedup_os::interrupt::Interrupt;

pub struct Builder {
    pub settings: ofedup_config::Builder,
    pub ssh: Ssh,
}

/// How far each task has come. One whose need has failed counts as failed.
struct TaskStates<'a> {
    work: &'a Work,
    successes: Vec<Option<bool>>,
    progress: Progress<'a>,
}

impl Builder {
    /// Says why it cannot build for an architecture.
    pub fn lacks(&self, arch: &str) -> Option<String> {
        let (settings, is_native) = (&self.settings, arch == ofedup_os::arch());
        let remedy = match settings.kind {
            BuilderKind::Local if !is_native => {
                "choose a [builder] of kind ssh or slurm".to_owned()
            }
            BuilderKind::Ssh if !settings.hosts.contains_key(arch) => {
                format!("name one as builder.hosts.{arch}")
            }
            BuilderKind::Slurm if !is_native && !settings.placement.contains_key(arch) => {
                format!("say where its jobs go as builder.placement.{arch}")
            }
            _ => return None,
        };
        Some(format!("there is no builder for {arch}; {remedy}"))
    }

    pub fn build(
        &self,
        project: &Project,
        stacks: &[&Stack],
        options: BuildOptions<'_>,
        progress: Progress<'_>,
    ) -> Result<Vec<Attempt>> {
        build_apart(project, stacks, options, progress, |work| {
            for leftover in work.leftovers()? {
                slurm::cancel(&leftover)
                    .context("cannot cancel the jobs of a run that was killed")?;
                files::remove_tree(&leftover)?;
            }
            let is_due = |task| work.due.binary_search(&task).is_ok();
            let ended = |task| if is_due(task) { None } else { work.has_succeeded(task) };
            let successes = (0..work.tasks.len()).map(ended).collect();
            let (states, interrupt) =
                (&mut TaskStates { work, successes, progress }, &Interrupt::catch()?);
            states.spread_failures();
            match self.settings.kind {
                _ if states.is_finished() => Ok(()),
                BuilderKind::Slurm => slurm::run(self, states, interrupt),
                _ => pool::run(self, states, interrupt),
            }
        })
    }

    /// A shell line for a machine that shares the run's directory.
    fn line(&self, work: &Work, task: usize) -> Result<String> {
        let arch = &work.tasks[task].arch;
        let binary = work.directory().join(format!("ofedup-{arch}"));
        if !binary.exists() {
            files::write_from(&binary, &self.ssh.binary(arch)?[..], 0o755, None)?;
        }
        let [binary, directory] = [&binary, work.directory()].map(|path| path.to_string_lossy());
        let words = ["exec", &binary, "agent", "build", &directory, &task.to_string()];
        Ok(shlex::try_join(words)?)
    }
}

impl TaskStates<'_> {
    fn is_open(&self, task: usize) -> bool {
        self.successes[task].is_none()
    }

    fn open_tasks(&self) -> Vec<usize> {
        self.work.due.iter().copied().filter(|&task| self.is_open(task)).collect()
    }

    fn is_finished(&self) -> bool {
        self.open_tasks().is_empty()
    }

    fn say(&self, task: usize, what: &str) {
        let task = &self.work.tasks[task];
        (self.progress)(&format!("{}: {} {what}", task.stack, task.stage));
    }

    /// The file to which the task's process writes.
    fn output(&self, task: usize) -> PathBuf {
        self.work.directory().join(format!("{task}.out"))
    }

    /// Records that a task has ended. `how` says what became of its process.
    fn close(&mut self, task: usize, how: &str) -> Result<()> {
        let said = std::fs::read(self.output(task)).unwrap_or_default();
        let how = format!("{how}\n{}", tail(&String::from_utf8_lossy(&said), 3));
        let has_succeeded = self.work.close(task, how.trim_end())?;
        self.say(task, if has_succeeded { "is done" } else { "has failed" });
        self.successes[task] = Some(has_succeeded);
        self.spread_failures();
        Ok(())
    }

    fn spread_failures(&mut self) {
        for (number, task) in self.work.tasks.iter().enumerate() {
            if task.needs.iter().any(|&need| self.successes[need] == Some(false)) {
                self.successes[number] = Some(false);
            }
        }
    }
}
