//! `guard`.

mod hook;

use anyhow::Result;
use clap::{Args, Subcommand};
use ofedup_model::guard::{Installation, Mode, Order};
use ofedup_remote::{Error, Ssh};
use serde::Serialize;

use super::controller::confirm;
use crate::{
    global::Global,
    per_node::{NodesReport, PerNode, unreachable},
    report::{Output, Status, folded, indented, progress, word},
    targets::{self, Look, Target},
};
use hook::HookStage;

#[derive(Subcommand)]
pub enum Guard {
    /// Add the hooks, or bring them up to date
    #[command(
        after_help = "Examples:\n  ofedup guard install\n  ofedup guard install --refuse -g \
                            compute --yes\n  ofedup guard install --root /srv/images/compute"
    )]
    Install {
        /// Stop a transaction after which the next boot would lose the stack, and not only warn
        #[arg(long)]
        refuse: bool,
        #[command(flatten)]
        change: GuardChange,
    },
    /// Take the hooks away
    #[command(after_help = "Example:\n  ofedup guard remove -g compute --yes")]
    Remove(GuardChange),
    /// Show whether the guard is on, and for which package managers
    #[command(after_help = "Example:\n  ofedup guard status --all")]
    Status(Look),
    /// What the hooks run
    #[command(hide = true)]
    Hook { stage: HookStage },
}

#[derive(Args)]
pub struct GuardChange {
    /// Do not ask before changing other nodes; needed without a terminal
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub look: Look,
}

#[derive(Serialize)]
struct NodeReport<'a> {
    changed: bool,
    #[serde(flatten)]
    installation: Option<&'a Installation>,
}

type Answer = Result<Installation, Error>;

pub fn run(action: &Guard, global: &Global, output: Output) -> Result<Status> {
    let (targets, answers) = match action {
        Guard::Hook { stage } => return Ok(hook::run(*stage)),
        Guard::Install { refuse: true, change } => set(Some(Mode::Refuse), change, global)?,
        Guard::Install { refuse: false, change } => set(Some(Mode::Warn), change, global)?,
        Guard::Remove(change) => set(None, change, global)?,
        Guard::Status(look) => {
            let targets = targets::chosen(look, global)?;
            let answers = tell_each(&targets, global, Order::Status)?;
            (targets, answers)
        }
    };
    let names = targets.iter().map(Target::name);
    let nodes: PerNode<_> = names.zip(answers.iter().map(Result::as_ref)).collect();
    let rows = nodes.rows(|installation| NodeReport {
        changed: installation.is_some_and(|installation| !installation.changes.is_empty()),
        installation: installation.copied(),
    });
    output.print(NodesReport { nodes: rows }, || text(&targets, &answers, state));
    Ok(answers.iter().map(status).collect())
}

fn set(
    mode: Option<Mode>,
    change: &GuardChange,
    global: &Global,
) -> Result<(Vec<Target>, Vec<Answer>)> {
    let targets = targets::chosen(&change.look, global)?;
    if change.yes || !targets.iter().any(|target| matches!(target, Target::Remote(_))) {
        let answers = tell_each(&targets, global, Order::Set { mode, dry_run: false })?;
        return Ok((targets, answers));
    }
    let plans = tell_each(&targets, global, Order::Set { mode, dry_run: true })?;
    let is_changing = |plan: &Answer| plan.as_ref().is_ok_and(|plan| !plan.changes.is_empty());
    let aim = mode.map_or("remove the guard".to_owned(), |mode| format!("{} mode", word(mode)));
    progress(&text(&targets, &plans, |plan| match plan.changes.is_empty() {
        true => "nothing to change".to_owned(),
        false => format!("{aim}{}", changes(plan)),
    }));
    confirm(global.aim(), false, "Change", plans.iter().filter(|plan| is_changing(plan)).count())?;
    // A node that showed no plan was not approved.
    let answers = targets::each(&targets, global, |target, ssh| {
        let planned = targets.iter().zip(&plans).find(|(asked, _)| asked.name() == target.name());
        match planned {
            Some((_, plan)) if !is_changing(plan) => plan.clone(),
            _ => tell(target, ssh, Order::Set { mode, dry_run: false }),
        }
    })?;
    Ok((targets, answers))
}

fn tell_each(targets: &[Target], global: &Global, order: Order) -> Result<Vec<Answer>> {
    targets::each(targets, global, |target, ssh| tell(target, ssh, order))
}

fn tell(target: &Target, ssh: &Ssh, order: Order) -> Answer {
    match target {
        Target::Remote(node) => ssh.node(node).guard(order),
        Target::Root(_, root) => ofedup_agent::guard::carry_out(root, order)
            .map_err(|error| Error::Failed(format!("{error:#}"))),
        Target::Saved(_) => Err(Error::Failed("a saved snapshot has no guard".to_owned())),
    }
}

fn status(answer: &Answer) -> Status {
    match answer {
        Ok(installation) if installation.missing.is_empty() => Status::Fine,
        Ok(_) | Err(Error::Failed(_)) => Status::Fault,
        Err(Error::Unreachable(_)) => Status::Unsure,
    }
}

fn text(targets: &[Target], answers: &[Answer], say: impl Fn(&Installation) -> String) -> String {
    let described = answers.iter().map(|answer| match answer {
        Ok(installation) => say(installation),
        Err(Error::Unreachable(why)) => unreachable(why),
        Err(Error::Failed(why)) => format!("failed: {why}"),
    });
    let lines =
        folded(crate::report::without_node_names(targets.iter().map(Target::name).zip(described)));
    lines.iter().map(|(on, said)| format!("{on}: {}\n", indented(said, 2))).collect()
}

fn state(installation: &Installation) -> String {
    let Installation { mode, hooks, unguarded, missing, .. } = installation;
    let mut said = match mode {
        None => "the guard is off".to_owned(),
        Some(mode) => {
            format!("the guard is on for {}, in {} mode", hooks.join(" and "), word(mode))
        }
    };
    if mode.is_some() && !unguarded.is_empty() {
        said += &format!("; it does not watch {}", unguarded.join(" or "));
    }
    for path in missing {
        said += &format!("\n{path} is missing or damaged; `ofedup guard install` puts it back");
    }
    said + &changes(installation)
}

fn changes(installation: &Installation) -> String {
    let lines = installation
        .changes
        .iter()
        .map(|change| format!("\n{} {}", word(change.action), change.path));
    lines.collect()
}
