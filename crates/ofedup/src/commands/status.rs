//! `status`.

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use ofedup_lifecycle::{RunKind, RunProgress, Wait, phase::*};
use ofedup_model::Finding;
use ofedup_rollout::NodeReport;
use serde::Serialize;

use super::controller::{WAYS_ON, controller};
use crate::{
    global::Global,
    report::{Output, Status, folded, indented, word},
    targets::{self, Nodes},
    watch::{Unwatched, headline, wait_text},
};

#[derive(Args)]
pub struct StatusOf {
    /// List only the nodes that do not run their stack yet
    #[arg(long)]
    pub behind: bool,
    /// List past runs instead: who started each, why, and how it ended
    #[arg(long, conflicts_with = "behind")]
    pub history: bool,
    #[command(flatten)]
    pub nodes: Nodes,
}

#[derive(Serialize)]
struct RunReport<'a, T> {
    nodes: Vec<NodeRow<'a>>,
    #[serde(flatten)]
    rest: T,
}

#[derive(Serialize)]
struct NodeRow<'a> {
    name: &'a str,
    stack: Option<&'a String>,
    lock_id: Option<&'a String>,
    target_stack: Option<&'a String>,
    target_lock_id: Option<&'a String>,
    phase: Phase,
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wait: Option<&'a Wait>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    findings: &'a [Finding],
}

/// What the report of `status` has besides its nodes.
#[derive(Serialize)]
struct OpenRun<'a> {
    run: Option<RunRow<'a>>,
}

#[derive(Serialize)]
struct RunRow<'a> {
    id: String,
    kind: RunKind,
    operator: &'a str,
    reason: &'a Option<String>,
    running: bool,
    flags: &'a [String],
    paused: &'a Option<String>,
    halted: &'a Option<String>,
    estimate: Option<Timestamp>,
}

pub fn run(arguments: &StatusOf, global: &Global, output: Output) -> Result<Status> {
    let project = global.project()?;
    let nodes = targets::in_cluster(&arguments.nodes, &project.cluster)?;
    let controller = controller(&project, global, &Unwatched)?;
    if arguments.history {
        return super::history::show(&controller, &project.cluster.nodes().without(&nodes), output);
    }
    let mut status = controller.status(&nodes)?;
    if arguments.behind {
        let is_left_out = |report: &NodeReport| {
            report.phase == Ended(Skipped)
                || project.cluster.stack_of(&report.name).is_none() && report.phase != Ended(Behind)
        };
        status.nodes.retain(|report| {
            !matches!(report.phase, Ended(Done) | Active(Soaking)) && !is_left_out(report)
        });
    }
    let run = status.run.as_ref().map(|run| {
        let RunProgress { paused, halted, estimate, .. } = &run.progress;
        RunRow {
            id: run.id.to_string(),
            kind: run.kind,
            operator: &run.operator,
            reason: &run.reason,
            running: run.is_running,
            flags: &run.flags,
            paused,
            halted,
            estimate: *estimate,
        }
    });
    let halted = status
        .halted
        .as_ref()
        .map(|(run, why)| format!("run {run} ended early: {}\n{WAYS_ON}\n", indented(why, 4)));
    let heading = status.run.as_ref().map_or(halted.unwrap_or_default(), |run| {
        let (kind, operator) = (word(run.kind), indented(&run.operator, 4));
        let state = match run.is_running {
            true => headline(&run.progress),
            false => format!("it has no controller; `ofedup {kind}` carries it on"),
        };
        let flags: String = run.flags.iter().map(|flag| format!(" {flag}")).collect();
        let reason = run.reason.iter().map(|why| format!("  reason: {}\n", indented(why, 4)));
        format!("{kind} {}{flags} by {operator}: {state}\n{}", run.id, String::from_iter(reason))
    });
    let all_clear = arguments.behind && status.nodes.is_empty();
    let heading = if all_clear { heading + "no node is behind\n" } else { heading };
    print_reports(&status.nodes, std::iter::repeat(&[][..]), OpenRun { run }, &heading, output);
    let status_of = |report: &NodeReport| match report.phase {
        phase if phase.needs_repair() => Status::Fault,
        Ended(Unreachable | Unfinished | Unchecked) => Status::Unsure,
        _ => Status::Fine,
    };
    Ok(status.nodes.iter().map(status_of).collect())
}

pub(super) fn print_reports<'a>(
    reports: &[NodeReport],
    findings: impl Iterator<Item = &'a [Finding]>,
    rest: impl Serialize,
    heading: &str,
    output: Output,
) {
    let reason = |report: &NodeReport| {
        let wait = report.wait.as_ref().map(wait_text);
        report.reason.iter().cloned().chain(wait).reduce(|reason, wait| format!("{reason}; {wait}"))
    };
    let nodes = reports.iter().zip(findings).map(|(report, findings)| {
        let (installed, target) = (report.installed.as_ref(), report.target.as_ref());
        NodeRow {
            name: report.name.as_str(),
            stack: installed.map(|stack| &stack.name),
            lock_id: installed.map(|stack| &stack.lock_id),
            target_stack: target.map(|stack| &stack.name),
            target_lock_id: target.map(|stack| &stack.lock_id),
            phase: report.phase,
            reason: reason(report),
            error: report.error.as_ref(),
            wait: report.wait.as_ref(),
            findings,
        }
    });
    output.print(RunReport { nodes: nodes.collect(), rest }, || {
        let reasons = reports.iter().map(|it| (it.name.as_str(), reason(it).unwrap_or_default()));
        let states = reports.iter().zip(crate::report::without_node_names(reasons)).map(
            |(report, (name, reason))| {
                (name, (report.phase, &report.installed, Some(reason).filter(|it| !it.is_empty())))
            },
        );
        let lines = folded(states).into_iter().map(|(nodes, (phase, stack, reason))| {
            let stack =
                stack.as_ref().map(|stack| format!(", with {} {}", stack.name, stack.lock_id));
            let reason = reason.map(|reason| format!("  {}\n", indented(&reason, 4)));
            format!("{nodes}: {phase}{}\n{}", stack.unwrap_or_default(), reason.unwrap_or_default())
        });
        [heading.to_owned()].into_iter().chain(lines).collect()
    });
}
