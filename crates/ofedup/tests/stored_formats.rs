//! What a release stored opens whole in every later one. Add samples to `frozen`; never edit one.

use ofedup_config::{Cluster, Document, Recipe};
use ofedup_model::{
    lock::Lock,
    outcome::{BuildRecord, TestRecord},
    release::{KernelFacts, Release},
    snapshot::{ImageLabel, SavedSnapshot},
};
use ofedup_protocol::transaction::NodeRecord;
use ofedup_rollout::journal::{Journal, Plans};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

fn document(text: &str) -> Document {
    Document::new("sample", text.into()).unwrap()
}

/// Later releases may add fields, but lose none.
fn assert_holds(read: &Value, stored: &Value, place: &str) {
    match stored {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, field)| assert_holds(&read[key], field, &format!("{place}.{key}"))),
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| assert_holds(&read[index], item, place)),
        _ => assert_eq!(read, stored, "at {place}"),
    }
}

fn assert_opens_whole<T: Serialize + DeserializeOwned>(sample: &str) {
    let mut stored: Value = serde_json::from_str(sample).unwrap();
    assert_holds(&json!(serde_json::from_str::<T>(sample).unwrap()), &stored, "");
    stored["schema"] = json!(99);
    assert!(serde_json::from_value::<T>(stored).err().unwrap().to_string().contains("schema 99"));
}

#[test]
fn releases_node_records_and_labs() {
    assert_opens_whole::<Release>(include_str!("frozen/release-1.json"));
    assert_opens_whole::<KernelFacts>(include_str!("frozen/kernel-facts-1.json"));
    assert_opens_whole::<NodeRecord>(include_str!("frozen/record-1.json"));
    assert_opens_whole::<ofedup_lab::Description>(include_str!("frozen/lab-1.json"));
}

#[test]
fn a_saved_bandwidth() {
    assert_opens_whole::<ofedup_bandwidth::Report>(include_str!("frozen/bandwidth-1.json"));
}

#[test]
fn a_saved_snapshot_opens_whole_and_is_still_judged() {
    let sample = include_str!("frozen/snapshot-1.json");
    assert_opens_whole::<SavedSnapshot>(sample);
    let saved: SavedSnapshot = serde_json::from_str(sample).unwrap();
    let findings = ofedup_doctor::examine_saved(&saved, &Default::default()).findings;
    for rule in ["symbol-mismatch", "no-subnet-manager", "memlock-limit", "pinned-ipoib-address"] {
        assert!(
            findings.iter().any(|finding| finding.rule.name() == rule),
            "{rule}: {findings:#?}"
        );
    }
}

#[test]
fn a_lock_is_still_current_for_its_cluster_file() {
    let stored = document(include_str!("frozen/lock-1.toml"));
    let lock: Lock = stored.parse().unwrap();
    assert_holds(&json!(lock), &stored.parse().unwrap(), "");
    let cluster = Cluster::parse(document(include_str!("frozen/cluster-1.toml"))).unwrap();
    assert_eq!(cluster.stacks["next"].definition(), lock.stacks["next"].definition);
}

#[test]
fn a_recorded_cluster_file_still_has_its_nodes() {
    let sample = include_str!("frozen/recorded-1.json");
    assert_opens_whole::<ofedup_project::RecordedFile>(sample);
    let recorded: ofedup_project::RecordedFile = serde_json::from_str(sample).unwrap();
    let project = recorded.project("ofedup.toml".as_ref()).unwrap();
    assert_eq!(project.cluster.nodes(), "n[1-2]".parse().unwrap());
}

#[test]
fn recipes() {
    let recipe = Recipe::parse(&document(include_str!("frozen/recipe-1.toml"))).unwrap();
    assert_eq!((recipe.tools.len(), recipe.headers.len(), recipe.by_role), (2, 1, true));
}

#[test]
fn a_journal_opens_whole_or_cut_off_anywhere_after_its_header() {
    let text = include_str!("frozen/journal-1.jsonl");
    let Journal { header, events: entries } = Journal::parse(text).unwrap();
    let read = [json!(header)].into_iter().chain(entries.iter().map(|entry| json!(entry)));
    assert_holds(
        &read.collect(),
        &text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect(),
        "",
    );
    for end in text.find('\n').unwrap() + 1..text.len() {
        assert_eq!(
            Journal::parse(&text[..end]).unwrap().events,
            entries[..text[..end].matches('\n').count() - 1]
        );
    }
}

#[test]
fn what_a_node_remembers_of_its_links() {
    assert_opens_whole::<ofedup_model::snapshot::LinkHistory>(include_str!("frozen/links-1.json"));
}

#[test]
fn the_guards_settings() {
    assert_opens_whole::<ofedup_model::guard::Settings>(include_str!("frozen/guard-1.json"));
}

#[test]
fn a_sites_catalogue_and_a_locks_pins_still_hold() {
    let site = document(include_str!("frozen/catalogue-1.toml"));
    let lock: Lock = document(include_str!("frozen/lock-1-pins.toml")).parse().unwrap();
    let cluster = Cluster::parse(document(
        "[stack.next]\ndistro = 'rhel9.9'\nkernel.release = 'latest'\n\
         ofed = { kind = 'doca', version = '3.9' }\n\
         modules.lustre = { recipe = 'lustre', version = '2.17.0' }",
    ));
    let resolution = ofedup_resolve::resolve(&ofedup_resolve::Question {
        stack: &cluster.unwrap().stacks["next"],
        catalogue: &ofedup_resolve::Catalogue::builtin().with_site(&site).unwrap(),
        pins: &lock.pins["next"],
        descriptions: &Default::default(),
        offered_kernels: None,
        offers: &Default::default(),
        adapters: &Default::default(),
    });
    assert_eq!(resolution.pins, lock.pins["next"]);
    let sources = resolution.reasons.iter().map(|reason| reason.source.as_deref().unwrap());
    assert_eq!(
        Vec::from_iter(sources),
        ["ticket 13", "our mirror", "ticket 12", "our test cluster"]
    );
}

#[test]
fn a_runs_plans_and_what_a_lock_has_given_to_nodes() {
    assert_opens_whole::<Plans>(include_str!("frozen/plans-1.json"));
    let stored = document(include_str!("frozen/lock-1-setup.toml"));
    assert_holds(&json!(stored.parse::<Lock>().unwrap()), &stored.parse().unwrap(), "");
}

#[test]
fn a_sites_outcomes() {
    assert_opens_whole::<BuildRecord>(include_str!("frozen/outcome-build-1.json"));
    assert_opens_whole::<TestRecord>(include_str!("frozen/outcome-test-1.json"));
}

#[test]
fn what_apply_and_image_leave() {
    assert_opens_whole::<ofedup_rollout::apply::ApplyState>(include_str!("frozen/apply-1.json"));
    assert_opens_whole::<ImageLabel>(include_str!("frozen/image-label-1.json"));
    assert_opens_whole::<ofedup_rollout::images::Packed>(include_str!("frozen/packed-1.json"));
}

#[test]
fn a_lock_opens_whole_with_and_without_the_pins_of_its_urls() {
    let cluster = Cluster::parse(document(include_str!("frozen/cluster-1-urls.toml"))).unwrap();
    let samples =
        [include_str!("frozen/lock-1-urls.toml"), include_str!("frozen/lock-1-downloads.toml")];
    let [before, after] = samples.map(document).map(|stored| {
        let lock: Lock = stored.parse().unwrap();
        assert_holds(&json!(lock), &stored.parse().unwrap(), "");
        assert_eq!(cluster.stacks["next"].definition(), lock.stacks["next"].definition);
        ofedup_build::unverified(&cluster.stacks["next"], &lock.stacks["next"])
    });
    assert_eq!(before.len(), 2);
    assert_eq!(before, after);
}
