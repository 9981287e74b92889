//! Admits each network's own addresses, in the firewall's files and in the running one.

use std::collections::BTreeSet;

use ofedup_base::text::some_of;
use ofedup_formats::block::COMMENTS;
use ofedup_model::{
    Change, Finding, Needs, RuleId, Severity, Snapshot,
    change::{Commands, LiveCommands, Replacement},
    setup::{
        Content, SetupFacts,
        network::{
            Filter, Firewall, HEADING, IP6TABLES_FILES, IPTABLES_FILES, IpNet, NFTABLES_FILES,
            Opening, ZONES_DIRECTORY, is_ours,
        },
    },
};

use super::commands;
use crate::{Declared, Draft, Node, draft::live_setting};

impl Declared for Firewall {
    fn draft(&self, node: &Node<'_>, draft: &mut Draft<'_>) {
        let facts = &node.snapshot.setup;
        firewalld(&openings_in(self, Filter::Firewalld, facts), facts, draft);
        nftables(&openings_in(self, Filter::Nftables, facts), facts, draft);
        let all = openings_in(self, Filter::Iptables, facts);
        let (ipv4, ipv6): (Vec<_>, Vec<_>) =
            all.iter().partition(|opening| opening.subnet.addr().is_ipv4());
        iptables("iptables", IPTABLES_FILES, &ipv4, facts, draft);
        iptables("ip6tables", IP6TABLES_FILES, &ipv6, facts, draft);
        draft.findings.extend(obstacle(self, facts));
    }

    fn unmet(&self, snapshot: &Snapshot) -> Vec<String> {
        let (facts, mut lacks) = (&snapshot.setup, Vec::new());
        for (&filter, admitted) in &facts.network.admitted {
            let is_written = |opening: &&Opening| match filter {
                Filter::Firewalld => zone_with(opening.subnet, facts).is_none(),
                Filter::Nftables => {
                    facts.network.input_chains.iter().any(|chain| sees(chain, opening))
                }
                Filter::Iptables if opening.subnet.addr().is_ipv4() => {
                    first_of(&IPTABLES_FILES, facts).is_some()
                }
                Filter::Iptables => first_of(&IP6TABLES_FILES, facts).is_some(),
            };
            let written = openings_in(self, filter, facts).into_iter().filter(is_written);
            let shut = written.filter(|opening| !admitted.contains(&opening.subnet));
            lacks.extend(
                shut.map(|opening| {
                    format!("the running {filter} has no rule for {}", opening.subnet)
                }),
            );
        }
        lacks
    }
}

fn openings_in<'a>(firewall: &'a Firewall, filter: Filter, facts: &SetupFacts) -> Vec<&'a Opening> {
    let is_enabled = facts.network.filters.contains(&filter);
    let is_meant = |opening: &&Opening| match opening.filter {
        Some(named) => named == filter && (is_enabled || facts.is_empty()),
        None => is_enabled,
    };
    firewall.openings.iter().filter(is_meant).collect()
}

fn obstacle(firewall: &Firewall, facts: &SetupFacts) -> Option<Finding> {
    let (enabled, others) = (&facts.network.filters, &facts.network.other_filters);
    let mut wanted = firewall.openings.iter().map(|opening| opening.filter);
    let is_any_meant = wanted.clone().any(|filter| filter.is_none());
    if facts.is_empty() {
        let message = "no node was asked, and only firewalld can be opened without its files";
        let note =
            Finding::error(RuleId::Firewall, message, "name a node").with_severity(Severity::Note);
        return wanted.any(|filter| filter != Some(Filter::Firewalld)).then_some(note);
    }
    if let Some(named) = wanted.flatten().find(|filter| !enabled.contains(filter)) {
        let remedy = "enable it, or set firewall = true to open whichever the node has";
        return Some(Finding::error(
            RuleId::Firewall,
            format!("{named} does not start at boot"),
            remedy,
        ));
    }
    (is_any_meant && !others.is_empty()).then(|| {
        let message = format!("ofedup cannot open {}", some_of(others));
        Finding::error(
            RuleId::Firewall,
            message,
            "open the network there yourself, and leave `firewall` out",
        )
    })
}

fn setting(program: &str, openings: &[&Opening], apply: Commands, undo: Commands) -> Change {
    let subnets =
        openings.iter().map(|opening| opening.subnet.to_string()).collect::<Vec<_>>().join(" ");
    let values = Replacement::new("as they were", Some(&*subnets).filter(|text| !text.is_empty()));
    let title = format!("openings in {program}");
    Change::new(live_setting(title, values, LiveCommands { apply, undo }), Needs::Drain)
}

fn is_running(filter: Filter, facts: &SetupFacts) -> bool {
    facts.network.filters.contains(&filter)
}

fn first_of<'a>(paths: &[&'a str], facts: &SetupFacts) -> Option<&'a str> {
    paths.iter().copied().find(|path| facts.files.contains_key(*path))
}

/// A zone of the site's that has this source already. firewalld takes no second one.
fn zone_with(subnet: IpNet, facts: &SetupFacts) -> Option<(&str, &str)> {
    let zones = facts.files.keys().filter(|path| path.starts_with(ZONES_DIRECTORY));
    let mut zones = zones.filter_map(|path| Some((path.as_str(), facts.text(path)?)));
    zones.find(|(_, text)| {
        // A rich rule has sources too, which bind nothing to the zone.
        let mut outside =
            text.split("<rule").map(|part| part.rsplit("</rule>").next().unwrap_or(part));
        let source = format!("<source address=\"{subnet}\"");
        !is_ours(text) && outside.any(|part| part.replace('\'', "\"").contains(&source))
    })
}

/// Admits the subnets by source, since which zone an interface is in is for its network manager to say.
fn firewalld(openings: &[&Opening], facts: &SetupFacts, draft: &mut Draft<'_>) {
    let mut sources = BTreeSet::new();
    for Opening { subnet, .. } in openings {
        match zone_with(*subnet, facts) {
            None => drop(sources.insert(format!("  <source address=\"{subnet}\"/>\n"))),
            Some((_, text)) if text.contains("target=\"ACCEPT\"") => {}
            Some((path, _)) => {
                let message =
                    format!("{path} has {subnet} as its source, and does not admit all of it");
                draft.findings.push(Finding::error(
                    RuleId::Firewall,
                    message,
                    "take the source out of that zone",
                ));
            }
        }
    }
    let path = format!("{ZONES_DIRECTORY}/ofedup.xml");
    let zone = (!sources.is_empty()).then(|| {
        format!(
            "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<!-- {HEADING} -->\n\
             <zone target=\"ACCEPT\">\n  <short>ofedup</short>\n{}</zone>\n",
            String::from_iter(sources)
        )
    });
    if draft.file(&path, zone, Needs::Nothing) && is_running(Filter::Firewalld, facts) {
        let reload =
            Commands { stop: Vec::new(), start: commands(["firewall-cmd --reload".to_owned()]) };
        draft.changes.push(setting("firewalld", openings, reload.clone(), reload));
    }
}

fn sees(chain: &str, opening: &Opening) -> bool {
    !chain.starts_with(if opening.subnet.addr().is_ipv4() { "ip6 " } else { "ip " })
}

/// Has each of the site's input chains jump first to a chain of ours in the same table, since a
/// packet must pass every table.
fn nftables(openings: &[&Opening], facts: &SetupFacts, draft: &mut Draft<'_>) {
    let Some(path) = first_of(&NFTABLES_FILES, facts) else { return };
    let (mut rules, mut jumps, mut tables) = (Vec::new(), Vec::new(), BTreeSet::new());
    for chain in &facts.network.input_chains {
        let table = chain.rsplit_once(' ').unwrap_or_default().0;
        let seen: Vec<_> = openings.iter().filter(|opening| sees(chain, opening)).collect();
        jumps.extend((!seen.is_empty()).then(|| format!("insert rule {chain} jump ofedup")));
        if !seen.is_empty() && tables.insert(table) {
            rules.extend(["add", "flush"].map(|verb| format!("{verb} chain {table} ofedup")));
            rules.extend(seen.iter().map(|Opening { interface, subnet, .. }| {
                let family = if subnet.addr().is_ipv4() { "ip" } else { "ip6" };
                format!(
                    "add rule {table} ofedup iifname \"{interface}\" {family} saddr {subnet} accept \
                     comment \"ofedup\""
                )
            }));
        }
    }
    let new: String = rules.iter().chain(&jumps).map(|line| format!("{line}\n")).collect();
    let text = facts.text(path).unwrap_or_default();
    let (old, rest) = match COMMENTS.split(text) {
        Ok((_, "", _)) if new.is_empty() => return,
        Ok((before, old, after)) => (old, format!("{before}{after}")),
        Err(why) => return draft.untouchable(path, why),
    };
    // The block comes last, after the chains that it names.
    if draft.file(path, COMMENTS.replaced(&rest, &new).ok(), Needs::Nothing)
        && is_running(Filter::Nftables, facts)
    {
        draft.changes.push(setting("nftables", openings, from_to(old, &new), from_to(&new, old)));
    }
}

/// The commands that take the running rules from one block to the other.
///
/// Loading the file again would drop the rules of other programs. A jump can be deleted only by a
/// number that is not known yet, so it stays until the next boot, and leads to an empty chain.
fn from_to(old: &str, new: &str) -> Commands {
    let emptied =
        old.lines().filter(|line| line.starts_with("add chain") || line.starts_with("flush chain"));
    let is_new =
        |line: &&str| !line.starts_with("insert") || !old.lines().any(|known| known == *line);
    let is_ours = |line: &&str| line.contains(" ofedup") && !line.starts_with('#');
    let script: Vec<_> = emptied.chain(new.lines().filter(is_new)).filter(is_ours).collect();
    let start = (!script.is_empty()).then(|| vec!["nft".to_owned(), script.join("; ")]);
    Commands { stop: Vec::new(), start: start.into_iter().collect() }
}

/// Replaces our rules. They are known by their comment, which survives `iptables-save`.
fn iptables(
    program: &str,
    paths: [&str; 2],
    openings: &[&Opening],
    facts: &SetupFacts,
    draft: &mut Draft<'_>,
) {
    let Some(path) = first_of(&paths, facts) else { return };
    let ending = " -m comment --comment ofedup -j ACCEPT";
    let text = match &facts.files[path] {
        Content::Text(text) => text,
        Content::Untouchable(_) if openings.is_empty() => return,
        Content::Untouchable(why) => return draft.untouchable(path, why),
    };
    let is_ours = |line: &&str| line.starts_with("-A INPUT ") && line.trim_end().ends_with(ending);
    let (old, mut lines): (Vec<_>, Vec<_>) = text.split_inclusive('\n').partition(is_ours);
    let rule = |opening: &&Opening| {
        format!("-A INPUT -s {} -i {}{ending}\n", opening.subnet, opening.interface)
    };
    let new: Vec<String> = openings.iter().map(rule).collect();
    let table = lines.iter().position(|line| line.trim() == "*filter");
    let is_rule =
        |line: &&str| line.starts_with('-') || line.starts_with('[') || line.starts_with("COMMIT");
    let first_rule = table.and_then(|at| Some(at + lines[at..].iter().position(is_rule)?));
    // Without that table, nothing is dropped.
    let Some(at) = first_rule.filter(|_| !(old.is_empty() && new.is_empty())) else { return };
    let new: Vec<&str> = new.iter().map(String::as_str).collect();
    lines.splice(at..at, new.iter().copied());
    if draft.file(path, Some(lines.concat()), Needs::Nothing) && is_running(Filter::Iptables, facts)
    {
        let each = |verb: &str, rules: &[&str]| {
            commands(
                rules
                    .iter()
                    .rev()
                    .map(|rule| format!("{program} -w {verb} {}", rule[3..].trim_end())),
            )
        };
        let stop = each("-D", &[&old[..], &new].concat());
        let apply = Commands { stop: stop.clone(), start: each("-I", &new) };
        draft.changes.push(setting(
            program,
            openings,
            apply,
            Commands { stop, start: each("-I", &old) },
        ));
    }
}
