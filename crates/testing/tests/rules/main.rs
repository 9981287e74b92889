//! Every rule has a page, and a fixture with a faulty and a healthy case. `README.md` beside this
//! file says how to write a fixture.

mod commands;
mod fixture;
mod module;
mod pages;

use std::{collections::BTreeSet, fs, panic::catch_unwind, path::PathBuf};

use ofedup_model::{RuleId, When};

use commands::Outcome;
use fixture::Case;

/// The rules that have no fixture yet. They come from a whole run, a rollback or an image, and not
/// from the plan of one node. Do not add to this list.
const WITHOUT_FIXTURE: &[RuleId] = &[
    RuleId::ChangedSince,
    RuleId::DisklessServer,
    RuleId::GateCommandFails,
    RuleId::ImageDiffers,
    RuleId::ImageExported,
    RuleId::NoKernelFile,
    RuleId::Untested,
];

fn directory(name: &str) -> PathBuf {
    ofedup_testing::checkout().join("crates/testing/tests/rules").join(name)
}

fn rules_with_fixture() -> impl Iterator<Item = RuleId> {
    RuleId::ALL.iter().copied().filter(|rule| !WITHOUT_FIXTURE.contains(rule))
}

#[test]
fn every_rule_has_a_fixture_and_every_fixture_a_rule() {
    let files = fs::read_dir(directory("fixtures")).unwrap();
    let present: BTreeSet<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    let wanted: BTreeSet<_> = rules_with_fixture()
        .flat_map(|rule| [format!("{rule}.txt"), format!("{rule}.snap")])
        .collect();
    let (missing, stray) = (Vec::from_iter(&wanted - &present), Vec::from_iter(&present - &wanted));
    assert!(missing.is_empty() && stray.is_empty(), "missing: {missing:?}; stray: {stray:?}");
}

/// `RULE=NAME` runs the fixture of one rule.
#[test]
fn each_rule_reports_its_faulty_cases_and_passes_its_healthy_ones() {
    let chosen = std::env::var("RULE").ok().map(|name| name.parse().unwrap());
    let rules = chosen.map_or_else(|| rules_with_fixture().collect(), |rule| vec![rule]);
    let failed = rules.into_iter().filter(|rule| catch_unwind(|| check(*rule)).is_err());
    let failed = Vec::from_iter(failed.map(RuleId::name));
    assert!(failed.is_empty(), "these fixtures failed: {failed:?}");
}

#[test]
fn the_shared_trees_have_no_fault() {
    for shared in ["node", "roce", "gpu", "vendor-stack", "plan", "fabric"] {
        let case = &Case::parse(shared, &format!("use {shared}\n== healthy"))[0];
        assert_eq!(printed(&commands::run(case)), "", "{shared}");
    }
}

fn check(rule: RuleId) {
    let file = format!("{rule}.txt");
    let cases = Case::parse(&file, &fs::read_to_string(directory("fixtures").join(&file)).unwrap());
    let has_case = |is_faulty| cases.iter().any(|case| case.is_faulty == is_faulty);
    assert!(has_case(true) && has_case(false), "{file} needs a faulty and a healthy case");
    let mut stored = String::new();
    for case in &cases {
        let outcome = commands::run(case);
        let text = format!("== {}\n{}", case.title, printed(&outcome));
        let is_found = outcome.findings.iter().any(|finding| finding.rule == rule);
        let is_unchecked = outcome.unchecked.iter().any(|unchecked| unchecked.rule == rule);
        match case.is_faulty {
            true => assert!(is_found, "{rule} finds nothing in\n{text}"),
            false => assert!(!is_found && !is_unchecked, "{rule} does not pass\n{text}"),
        }
        stored += &(text + "\n");
    }
    insta::with_settings!({
        snapshot_path => directory("fixtures"), prepend_module_to_snapshot => false, omit_expression => true,
    }, {
        insta::assert_snapshot!(rule.name(), stored);
    });
}

/// The findings of all rules, so that the stored output also shows which others speak.
fn printed(outcome: &Outcome) -> String {
    let mut text = String::new();
    for finding in &outcome.findings {
        let severity = format!("{:?}", finding.severity).to_lowercase();
        let when = if finding.when == When::Now { "" } else { " at the next boot" };
        text += &format!("{severity}[{}]{when}: {}\n", finding.rule, finding.message);
        text.extend(finding.evidence.iter().map(|line| format!("  = {}\n", line.trim_end())));
        text += &format!("  fix: {}\n", finding.remedy);
    }
    for unchecked in &outcome.unchecked {
        text += &format!("unchecked[{}]: {}\n", unchecked.rule, unchecked.reason);
    }
    text
}
