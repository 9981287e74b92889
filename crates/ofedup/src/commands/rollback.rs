//! `rollback`.

use anyhow::Result;
use clap::Args;
use ofedup_lifecycle::{RunKind, phase::*};
use ofedup_model::{BadInput, Finding};
use ofedup_rollout::{
    UndoChoice, Undoable,
    apply::{ApplyStatus, LocalUndo},
    journal::Journal,
};

use super::{
    apply,
    controller::{Consent, confirm, controller},
    run::{Run, carry_on, check_no_run_is_open, conclude, options},
};
use crate::{
    changes,
    global::Global,
    per_node::unreachable,
    report::{self, Output, Status, folded, indented, progress},
    targets::{self, Nodes, Target},
    watch::Watch,
};

#[derive(Args)]
pub struct Rollback {
    /// Undo the rollout of this lock [default: undo the latest run]
    #[arg(long, value_name = "LOCK_ID")]
    pub lock: Option<String>,
    /// Undo this run on each node where it is the latest change; `status --history` has the ids
    #[arg(long = "run", value_name = "ID", conflicts_with_all = ["lock", "abandon"])]
    pub run_id: Option<String>,
    /// Undo the latest `apply` or `doctor --fix` here, with no controller
    #[arg(long, conflicts_with_all = ["lock", "run_id", "abandon", "target", "exclude"])]
    pub this_machine: bool,
    /// Undo nothing: release nodes that you have mended by hand
    #[arg(long, requires = "nodes", conflicts_with_all = ["lock", "group", "all"])]
    pub abandon: bool,
    /// Say what would be undone, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub nodes: Nodes,
}

pub fn run(arguments: &Rollback, global: &Global, output: Output) -> Result<Status> {
    let Nodes { nodes, group, all, exclude } = &arguments.nodes;
    let is_bare = nodes.is_none() && exclude.is_none() && group.is_none() && !all;
    let is_bare = is_bare && arguments.lock.is_none() && arguments.run_id.is_none() && !global.lab;
    // An admin who is merely in the wrong directory must not undo this machine's stack.
    let repair = (is_bare && !global.has_cluster_file() && !global.is_file_named)
        .then(LocalUndo::latest_repair)
        .flatten();
    if arguments.this_machine || repair.is_some() {
        let undo = LocalUndo::plan(&arguments.consent.allow)?;
        if arguments.this_machine
            || undo.as_ref().map(|undo| &undo.transaction.holder.run) == repair.as_ref()
        {
            return on_this_machine(undo, arguments, global, output);
        }
    }
    let (project, steering) = (global.project_patiently()?, &arguments.run.steering);
    let nodes = targets::in_cluster(&arguments.nodes, &project.cluster)?;
    let (watch, options) =
        (Watch::new(&project, steering)?, options(&arguments.run, &arguments.consent.allow));
    let controller = controller(&project, global, &watch)?;
    match arguments.dry_run {
        true => check_no_run_is_open(&controller)?,
        false => controller.claim_project(steering.take_over)?,
    }
    let is_the_same = |open: &Journal| {
        let is_chosen =
            open.header.nodes.iter().all(|assigned| nodes.contains(&assigned.member.name));
        open.header.kind == RunKind::Rollback
            && is_chosen
            && !arguments.abandon
            && arguments.lock.is_none()
            && arguments.run_id.is_none()
    };
    if let Some(open) = controller.open_run()?.filter(is_the_same) {
        return carry_on(&controller, &open, steering, &options, output);
    }
    let choice = match (&arguments.lock, &arguments.run_id) {
        (Some(id), _) => UndoChoice::Lock(id.clone()),
        (_, Some(id)) => UndoChoice::Run(controller.journal_of(id)?.header.run),
        _ if arguments.abandon => UndoChoice::Abandon,
        _ => UndoChoice::Latest,
    };
    let consent = &arguments.consent;
    let (undoables, scheduler_view) = controller.plan_rollback(
        &nodes,
        &choice,
        &consent.allow,
        steering.take_over,
        consent.include_self,
    )?;
    progress(&rollback_text(&undoables, arguments.abandon));
    let mut opening = controller.open_rollback(&undoables, &scheduler_view, &choice)?;
    opening.header.reason.clone_from(&arguments.run.reason);
    let header = &opening.header;
    let all_answered = header.unreachable.is_empty();
    let named = arguments.lock.as_ref().or(arguments.run_id.as_ref());
    if let Some(id) = named.filter(|_| all_answered && header.nodes.is_empty()) {
        return Err(BadInput(format!("none of these nodes has a rollout of {id} to undo")).into());
    }
    let has_error = undoables.iter().flat_map(|undoable| &undoable.findings).any(Finding::is_error);
    let ending = if has_error {
        progress("\nThe plan has errors, so no node was touched.");
        None
    } else if arguments.dry_run {
        None
    } else {
        confirm(
            project.aim,
            steering.yes,
            if arguments.abandon { "Release" } else { "Roll back" },
            header.nodes.len(),
        )?;
        if arguments.abandon {
            controller.release_partner_locks(&undoables)?;
        }
        controller.supersede(header)?;
        (!header.nodes.is_empty()).then(|| controller.start(opening, &options)).transpose()?
    };
    let reports = undoables.iter().map(|undoable| controller.report_undoable(undoable)).collect();
    let findings = undoables.iter().map(|undoable| undoable.findings.as_slice());
    let statuses = [has_error.then_some(Status::Fault), (!all_answered).then_some(Status::Unsure)];
    Ok(statuses
        .into_iter()
        .flatten()
        .chain([conclude(&watch, ending, reports, findings, output)])
        .collect())
}

fn on_this_machine(
    undo: Option<LocalUndo>,
    arguments: &Rollback,
    global: &Global,
    output: Output,
) -> Result<Status> {
    let host = Target::this_machine();
    let (name, ends) = (host.name(), |phase, reason| ApplyStatus { phase: Ended(phase), reason });
    let Some(undo) = undo else {
        let status = ends(Unchanged, Some("there is nothing to undo".to_owned()));
        return Ok(apply::report(name, None, &status, output));
    };
    let (holder, findings) = (&undo.transaction.holder, &undo.findings);
    let summary = format!("to undo run {} by {}", holder.run, holder.operator);
    let plan = changes::undo_text([(name, summary, &undo.transaction.changes[..])].into_iter());
    progress(&(plan + &report::findings(findings.iter().map(|finding| (name, finding)))));
    let status = match findings.iter().find(|finding| finding.is_error()) {
        Some(error) => ends(Refused, Some(error.message.clone())),
        None if arguments.dry_run => ends(Unchanged, Some("this was a dry run".to_owned())),
        None => {
            let verb =
                if undo.transaction.reboots() { "Roll back and reboot" } else { "Roll back" };
            confirm(global.aim(), arguments.run.steering.yes, verb, 1)?;
            undo.carry_out(&progress)?
        }
    };
    let exit = apply::report(name, None, &status, output);
    Ok(if matches!(status.phase, Ended(RolledBack) | Active(RollingBack)) {
        Status::Fine
    } else {
        exit
    })
}

fn rollback_text(undoables: &[Undoable], abandon: bool) -> String {
    let summary = |undoable: &Undoable| match (&undoable.found, &undoable.due) {
        (Err(error), _) => unreachable(error) + "\n",
        (_, None) => "nothing to undo\n".to_owned(),
        (_, Some(due)) if abandon => format!("to be released from run {}, as it stands\n", due.run),
        (_, Some(due)) => format!("to undo run {} by {}", due.run, due.operator),
    };
    let summaries =
        report::without_node_names(undoables.iter().map(|it| (it.node.as_str(), summary(it))));
    let changes =
        changes::undo_text(undoables.iter().zip(summaries).map(|(undoable, (name, summary))| {
            let due = undoable.due.as_ref().filter(|_| undoable.found.is_ok() && !abandon);
            (name, summary, due.map_or(&[][..], |due| &due.changes))
        }));
    let findings = undoables.iter().flat_map(|undoable| {
        undoable.findings.iter().map(|finding| (undoable.node.as_str(), finding))
    });
    let notes = undoables.iter().flat_map(|undoable| {
        undoable.due.iter().flat_map(|due| &due.notes).map(|note| (undoable.node.as_str(), note))
    });
    let notes = folded(notes)
        .into_iter()
        .map(|(on, note)| format!("note on {on}: {}\n", indented(note, 4)));
    changes + &notes.collect::<String>() + &report::findings(findings)
}
