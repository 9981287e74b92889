//! `firmware status`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Subcommand;
use ofedup_base::text::count;
use ofedup_model::{
    nodeset::fold,
    setup::{
        Area,
        firmware::{Card, Firmware, FirmwareFacts, Version},
    },
    snapshot::Scope,
};
use ofedup_project::Setups;
use ofedup_setup::firmware::{State, unmet_settings};
use serde::Serialize;

use crate::{
    global::Global,
    per_node::{NodesReport, PerNode},
    report::{Output, Status, folded, indented},
    targets::{self, Look},
};

#[derive(Subcommand)]
pub enum Action {
    /// Show the running, flashed and wanted versions by PSID
    #[command(after_help = "Examples:\n  ofedup firmware status\n  ofedup firmware status -w \
                            'node[1-16]'")]
    Status(Look),
}

#[derive(Serialize)]
struct NodeReport {
    /// The program that has read the cards.
    tool: Option<String>,
    cards: Vec<CardReport>,
}

#[derive(Serialize)]
struct CardReport {
    address: String,
    functions: Vec<String>,
    id: Option<String>,
    psid: Option<String>,
    running: Option<Version>,
    flashed: Option<Version>,
    wanted: Option<Version>,
    state: String,
    error: Option<String>,
    #[serde(rename = "cut_off")]
    interrupted_burn: Option<String>,
    unmet_settings: Vec<String>,
    #[serde(skip)]
    is_known: bool,
}

pub fn run(Action::Status(look): &Action, global: &Global, output: Output) -> Result<Status> {
    let targets = targets::chosen(look, global)?;
    // This machine may be in a group that comes from a list, too.
    let project = global.wants_cluster_file().then(|| global.project()).transpose()?;
    let setups = project.as_ref().map(Setups::of).transpose()?;
    let scope = Scope { devices: true, areas: [Area::Firmware].into(), ..Scope::default() };
    let nodes = targets::ask(&targets, global, |target, ssh| {
        let declared = setups.as_ref().and_then(|setups| setups.of_host(target.name()).firmware);
        let declared = declared.unwrap_or_default();
        let FirmwareFacts { tool, cards, .. } = target.snapshot(ssh, &scope)?.setup.firmware;
        let cards = cards.into_iter().map(|card| CardReport::new(card, &declared)).collect();
        Ok(NodeReport { tool, cards })
    })?;
    output.print(NodesReport { nodes: nodes.rows(|node| node) }, || text(&nodes));
    let is_known = |node: &NodeReport| node.cards.iter().all(|card| card.is_known);
    Ok(nodes.status(|node| if is_known(node) { Status::Fine } else { Status::Unsure }))
}

impl CardReport {
    fn new(card: Card, declared: &Firmware) -> Self {
        let is_ignored = !declared.covers(&card);
        let wanted =
            declared.board_of(&card).filter(|_| !is_ignored).and_then(|board| board.version);
        let is_judged = !is_ignored && card.error.is_none();
        let unmet_settings = if is_judged { unmet_settings(declared, &card) } else { Vec::new() };
        let state = State::of(&card, wanted);
        Self {
            address: card.address,
            functions: card.functions,
            id: card.id,
            psid: card.psid,
            running: card.running,
            flashed: card.flashed,
            wanted,
            state: if is_ignored { "ignored".into() } else { format!("{state:?}").to_lowercase() },
            error: card.error,
            interrupted_burn: card.interrupted_burn,
            unmet_settings,
            is_known: is_ignored || state != State::Unknown,
        }
    }

    fn remarks(&self) -> Vec<String> {
        let Self { address, error, interrupted_burn, .. } = self;
        let closed = error.iter().map(|why| format!("{address} cannot be opened: {why}"));
        let doubts = interrupted_burn.iter().map(|burn| format!("{address}: {burn}"));
        closed.chain(doubts).chain(self.unmet_settings.iter().cloned()).collect()
    }
}

fn text(nodes: &PerNode<NodeReport>) -> String {
    let mut alike = BTreeMap::<_, Vec<&str>>::new();
    let mut remarks = nodes.unreachable_texts();
    for (name, NodeReport { cards, .. }) in nodes.reached() {
        remarks.extend(cards.is_empty().then(|| (name, "no Mellanox card".to_owned())));
        for card in cards {
            let versions = [card.running, card.flashed, card.wanted];
            alike.entry((&card.psid, versions, &card.state)).or_default().push(name);
            remarks.extend(card.remarks().iter().map(|remark| (name, indented(remark, 4))));
        }
    }
    let line = |[psid, running, flashed, wanted, state, on]: [&str; 6]| {
        format!("{psid:<16}  {running:<11} {flashed:<11} {wanted:<11} {state:<11} {on}\n")
    };
    let heading = ["PSID", "RUNNING", "FLASHED", "WANTED", "STATE", "CARDS"];
    let mut lines = Vec::from_iter((!alike.is_empty()).then(|| line(heading)));
    for ((psid, [running, flashed, wanted], state), mut names) in alike {
        let shown =
            |version: Option<Version>, absent: &str| version.map_or(absent.into(), String::from);
        let cards = count(names.len(), "card");
        names.dedup();
        let on = format!("{cards} in {}", indented(&fold(names), 4));
        let (running, flashed) = (shown(running, "?"), shown(flashed, "?"));
        let psid = psid.as_deref().unwrap_or("?");
        lines.push(line([psid, &running, &flashed, &shown(wanted, "-"), state, &on]));
    }
    let remarks = folded(remarks).into_iter();
    lines.extend(remarks.map(|(on, remark)| format!("{on}: {remark}\n")));
    lines.concat()
}
