//! A node with a disk keeps its record there, and its agent takes each step.

use std::path::PathBuf;

use ofedup_base::Digest;
use ofedup_model::{
    Change, RuleId, Snapshot,
    change::{packages, restores_modules},
    lock::Purpose,
    release::PublishedPackage,
    setup::firmware::burns,
};
use ofedup_plan::TargetRelease;
use ofedup_protocol::{
    claim::{Lease, StepOrder},
    transaction::{Failure, RunId, Transaction},
    wire::{NodeState, Request, StepInputs},
};
use ofedup_remote::{Error, Node};

use ofedup_config::Mirror;

use super::Backend;
use crate::{
    BuiltStack,
    acting::{Acted, failed},
    journal::Approved,
};

#[derive(Default)]
pub(crate) struct Disk<'a> {
    /// Where the node looks first for the files of a release.
    pub mirror: Option<&'a Mirror>,
}

/// The path, name and hash of each of a release's files that these changes need.
fn needed_files<'a>(
    BuiltStack { published, target, .. }: &'a BuiltStack,
    changes: &'a [Change],
) -> impl Iterator<Item = (PathBuf, String, Digest)> {
    let is_needed = |offered: &PublishedPackage| {
        packages(changes).any(|package| package.name == offered.name && package.after.is_some())
            || (restores_modules(changes) && offered.purpose == Purpose::Runtime)
    };
    let is_spare = move |file: &str| {
        target.release.packages.iter().any(|package| package.file == file && !is_needed(package))
    };
    (published.files.iter().filter(move |(file, _)| !is_spare(file)))
        .map(|(file, sha256)| (published.directory.join(file), file.clone(), *sha256))
}

impl Backend for Disk<'_> {
    fn state(&self, node: &mut Node) -> Acted<NodeState> {
        node.state()
    }

    fn plan_again(
        &self,
        target: &TargetRelease,
        approved: &Approved,
        now: &Snapshot,
        excused: &[RuleId],
    ) -> Acted<Vec<Change>> {
        ofedup_plan::plan_again(target, &approved.setup, &approved.plan(), now, excused)
            .or_else(|faults| failed(faults.join("; ")))
    }

    fn begin(
        &self,
        node: &mut Node,
        built: Option<&BuiltStack>,
        transaction: &Transaction,
        firmware_image: &dyn Fn(Digest) -> PathBuf,
    ) -> Acted<Option<String>> {
        let Transaction { run, changes, stack, lock_id, .. } = transaction;
        node.order(&Request::Begin(Box::new(transaction.clone())))?;
        let of_release = built.into_iter().flat_map(|built| needed_files(built, changes));
        let images =
            burns(changes).map(|(_, burn)| (firmware_image(burn.image), burn.file(), burn.image));
        let (mut mirror, mut complaint) = (self.mirror, None);
        let files = of_release.map(|file| (file, true)).chain(images.map(|image| (image, false)));
        for ((path, file, sha256), is_mirrored) in files {
            let mut outcome =
                node.order(&Request::Reuse { run: run.clone(), file: file.clone(), sha256 });
            if let (Err(Error::Failed(_)), Some(place)) = (&outcome, mirror.filter(|_| is_mirrored))
            {
                outcome = node.fetch(run, place.source(stack, lock_id, &file), &file, sha256);
                // A mirror that is down would otherwise cost its timeout for each file.
                if let Err(Error::Failed(why)) = &outcome {
                    (mirror, complaint) =
                        (None, Some(format!("the mirror gave no good {file} ({why})")));
                }
            }
            match outcome {
                Err(Error::Failed(_)) => node.send(run, &path, &file, sha256)?,
                other => other?,
            }
        }
        Ok(complaint)
    }

    fn rebase(&self, node: &mut Node, transaction: Transaction) -> Acted {
        node.order(&Request::Rebase(Box::new(transaction)))
    }

    fn start(&self, node: &mut Node, order: StepOrder, inputs: StepInputs) -> Acted {
        node.order(&Request::Start { order, inputs })
    }

    fn check(
        &self,
        node: &mut Node,
        target: &TargetRelease,
        approved: &Approved,
        before: &Snapshot,
    ) -> Acted {
        let installed = node.snapshot(&target.scope_once_installed(before))?;
        let (setup, plan) = (&approved.setup, &approved.plan());
        let faults = ofedup_plan::install_faults(target, setup, before, plan, &installed);
        if faults.is_empty() { Ok(()) } else { failed(faults.join("; ")) }
    }

    /// The drop-in that keeps the daemon down lasts through a reboot.
    fn keep_jobs_away(&self, _: &mut Node, _: &Transaction) -> Acted<Option<Failure>> {
        Ok(None)
    }

    /// The rescue entry is the default already.
    fn switch_back(&self, _: &RunId, _: &Lease) -> Acted {
        Ok(())
    }
}
