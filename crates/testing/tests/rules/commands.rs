//! Judges a case's tree as `doctor`, `fabric` or `plan` would.

use std::{fs, path::Path, sync::Arc};

use ofedup_base::Digest;
use ofedup_collect::Root;
use ofedup_fabric::{Context, Dump};
use ofedup_formats::dpkg::Transition;
use ofedup_kmod::ModuleFacts;
use ofedup_model::{
    Finding, NodeName, RuleId, Setup, Snapshot,
    examination::{CheckReport, CheckRequest, Unchecked},
    release::{Release, StackModule},
    snapshot::{Scope, System},
};
use ofedup_plan::{TargetRelease, circumstances::Circumstances};
use ofedup_project::{Project, Setups};
use serde_json::json;

use crate::fixture::{Case, Tree};

#[derive(Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
}

pub fn run(case: &Case) -> Outcome {
    match case.tree.command.as_str() {
        "doctor" => {
            let CheckReport { findings, unchecked, .. } = doctor(&case.tree);
            Outcome { findings, unchecked }
        }
        "group" => {
            let (node, peer) = (doctor(&case.tree).traits, doctor(&case.common).traits);
            let mut findings =
                ofedup_doctor::compare(&[("n1", &node), ("n2", &peer), ("n3", &peer)]);
            Outcome { findings: findings.remove(0), ..Outcome::default() }
        }
        "fabric" => fabric(&case.tree),
        "plan" => Outcome { findings: plan(&case.tree), ..Outcome::default() },
        other => panic!("there is no command `{other}`; a fixture starts with `use`"),
    }
}

fn project(top: &Path) -> Option<Project> {
    let file = top.join("ofedup.toml");
    file.exists().then(|| Project::open(&file).unwrap())
}

/// What the tree's cluster file declares for the node `n1`.
fn setup(tree: &Tree, top: &Path) -> Setup {
    let declared = project(top).map(|project| Setups::of(&project).unwrap().of_host("n1"));
    tree.overridden("setup", declared.unwrap_or_default())
}

fn doctor(tree: &Tree) -> CheckReport {
    let top = tree.write();
    let request = CheckRequest { setup: setup(tree, top.path()), ..CheckRequest::default() };
    let request = tree.overridden("request", request);
    let snapshot = ofedup_collect::snapshot(&Root::new(top.path()), &request.scope());
    ofedup_doctor::examine(&tree.overridden("snapshot", snapshot), &request)
}

fn fabric(tree: &Tree) -> Outcome {
    let top = tree.write();
    let dump = |name| Some(Dump::parse(name, &fs::read(top.path().join(name)).ok()?).unwrap());
    let (now, earlier) = (dump("fabric.txt").unwrap(), dump("earlier.txt"));
    let nodes: Option<Vec<NodeName>> = tree.overridden("nodes", None);
    let cluster = nodes.as_deref().map(|nodes| ("ofedup.toml", nodes));
    let report = ofedup_fabric::judge(&now, Context { cluster, earlier: earlier.as_ref() });
    let findings = report.faults.into_iter().map(|fault| fault.finding).collect();
    Outcome { findings, unchecked: report.unchecked }
}

fn plan(tree: &Tree) -> Vec<Finding> {
    let top = tree.write();
    let (root, setup) = (Root::new(top.path()), setup(tree, top.path()));
    let release = release(tree, top.path());
    let target = TargetRelease {
        tree: ofedup_collect::read_whole_kernel(&root, tree.kernel()).with_stack(&release.modules),
        release,
        signed_at: tree.overridden("signed_at", Default::default()),
        optional_modules: Default::default(),
        keep: tree.overridden("keep", Vec::new()),
        guard: None,
        kernels_kept: 3,
        keeps_drivers: false,
    };
    // `System` comes from the programs of the machine that reads it, so a fixture sets its fields.
    let snapshot =
        ofedup_collect::snapshot(&root, &Scope { system: false, ..target.scope(&setup) });
    let system = System { arch: "x86_64".to_owned(), is_root: true, ..System::default() };
    let snapshot = tree.overridden("snapshot", Snapshot { system: Some(system), ..snapshot });

    let installs = ofedup_plan::package_order(&snapshot, &target).install.into_iter();
    let transitions = installs
        .map(|(name, version)| Transition { name, before: None, after: Some(version) })
        .chain(tree.overridden("transitions", Vec::new()));
    let complaint: Option<String> = tree.overridden("complaint", None);
    let simulation = complaint.map_or_else(|| Ok(transitions.collect()), Err);
    let record = tree.overridden("record", Default::default());
    let mut plan = ofedup_plan::plan_node(&snapshot, &record, &target, &setup, simulation);
    let undrained_daemon: Option<String> = tree.overridden("undrained_daemon", None);
    let powers_down_drained = tree.overridden("powers_down_drained", false);
    let circumstances = Circumstances {
        activity: &snapshot.activity,
        runs_slurmd: false,
        is_scheduled: undrained_daemon.is_some() || powers_down_drained,
        undrained_daemon: undrained_daemon.as_deref(),
        endless_pods: &tree.overridden("endless_pods", Vec::new()),
        hooks: &tree.overridden("hooks", Vec::new()),
        is_server: false,
        is_only_subnet_manager: tree.overridden("is_only_subnet_manager", false),
        powers_down_drained,
        subnet_managers: &[],
        allowed: &[],
    };
    let without_canary: Option<String> = tree.overridden("without_canary", None);
    match tree.overridden("earlier_failure", None) {
        None => circumstances.judge_rollout(&mut plan, None, without_canary.as_deref(), false),
        failure => circumstances.judge_apply(&mut plan, None, failure),
    }
    if !tree.overridden("shows_change_of_kind", false) {
        plan.findings.retain(|finding| finding.rule != RuleId::StackKindChanges);
    }
    plan.findings
}

/// A release for the node's kernel, with the modules in the tree's folder `stack`.
fn release(tree: &Tree, top: &Path) -> Release {
    let digest = Digest::of("");
    let mut release: Release = serde_json::from_value(json!({
        "schema": 1, "stack": "next", "lock_id": "abc", "distro": "debian12", "arch": "x86_64",
        "kernel": tree.kernel(), "index": digest, "kernel_facts": digest, "modules": {},
        "packages": [{
            "name": "ofedup-stack-next", "version": "1.abc+0", "purpose": "runtime", "file": "",
            "size": 1 << 20, "installed_size": 100 << 20, "sha256": digest,
        }],
    }))
    .unwrap();
    for file in fs::read_dir(top.join("stack")).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        let facts = Arc::new(ModuleFacts::read(&bytes).unwrap());
        let path = format!("updates/ofedup/ofed/{}.ko", facts.name);
        let module =
            StackModule { stage: "ofed".to_owned(), path, sha256: Digest::of(&bytes), facts };
        release.modules.insert(module.facts.name.clone(), module);
    }
    tree.overridden("release", release)
}
