//! What the commands that change nodes share: their common flags, the controller, and the question
//! before a change.

use std::{io::IsTerminal, path::PathBuf};

use anyhow::Result;
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use ofedup_base::text::count;
use ofedup_model::{BadInput, RuleId};
use ofedup_project::{Destination, Project};
use ofedup_rollout::{Controller, Observer};

use crate::{global::Global, targets};

pub(super) const WAYS_ON: &str = "`ofedup log -w NODE` shows more; `retry -w NODE` tries one again, \
                                  `resume` goes on with the rest, and `rollback` undoes the run";

#[derive(Args)]
pub struct Consent {
    /// Go ahead despite this rule; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    #[arg(value_parser = allowable(RuleId::is_allowable))]
    pub allow: Vec<RuleId>,
    /// Change the machine that ofedup runs on too, after all others
    #[arg(long)]
    pub include_self: bool,
}

#[derive(Args, Default)]
pub struct Steering {
    /// Do not ask; needed without a terminal
    #[arg(short, long)]
    pub yes: bool,
    /// Take the run, or its nodes, from another admin or a live controller
    #[arg(long)]
    pub take_over: bool,
    /// Append each event to this file as a line of JSON
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
}

/// Parses the value of `--allow`, which names one of the rules that a command accepts.
pub fn allowable(accepts: fn(RuleId) -> bool) -> impl TypedValueParser<Value = RuleId> {
    let accepted = RuleId::ALL.iter().filter(|rule| accepts(**rule)).map(|rule| rule.name());
    PossibleValuesParser::new(accepted).try_map(|name| name.parse::<RuleId>())
}

pub(super) fn controller<'a>(
    project: &'a Project,
    global: &Global,
    observer: &'a dyn Observer,
) -> Result<Controller<'a>> {
    // Otherwise the real scheduler would drain the namesakes of the lab's nodes.
    assert_eq!(project.aim, global.aim(), "a project must come from `Global::aimed`");
    Ok(Controller {
        project,
        ssh: targets::ssh(global)?,
        fanout: global.fanout(),
        observer,
        claim: None.into(),
    })
}

pub(super) fn confirm(aim: Destination, yes: bool, verb: &str, nodes: usize) -> Result<()> {
    if yes || nodes == 0 {
        return Ok(());
    }
    if !std::io::stdin().is_terminal() {
        return Err(
            BadInput("there is no terminal to ask on; pass --yes to go ahead".to_owned()).into()
        );
    }
    let place = if aim == Destination::Lab { " in the lab" } else { "" };
    crate::report::prompt(&format!("\n{verb} {}{place}? [y/N]", count(nodes, "node")));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    anyhow::ensure!(
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "not confirmed, so no node was touched"
    );
    Ok(())
}
