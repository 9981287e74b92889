//! `render`.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};
use clap::Args;
use ofedup_base::text::count;
use ofedup_model::{
    BadInput, Finding, NodeName, Resource, Setup, Snapshot, examination::CheckRequest,
};
use ofedup_os::{files, parallel};
use ofedup_plan::TargetRelease;
use ofedup_project::Setups;
use ofedup_remote::Ssh;
use ofedup_rollout::BuiltStack;
use ofedup_setup::{NextModules, Node};
use serde::Serialize;

use crate::{
    global::Global,
    per_node::{PerNode, Row},
    report::{self, Output, Status, indented, progress},
    targets::{self, Nodes},
};

#[derive(Args)]
#[command(after_help = "\
Without -w, -g or --all it asks no node, and writes what follows from the
cluster file alone.

Examples:
  ofedup render --out files
  ofedup render --out files -g compute")]
pub struct Render {
    /// The folder in which each node gets a tree, such as DIR/node1/etc
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    #[command(flatten)]
    pub nodes: Nodes,
}

#[derive(Serialize)]
struct Report<'a> {
    out: &'a Path,
    nodes: Vec<Row<'a, &'a Rendered>>,
}

#[derive(Default, Serialize)]
struct Rendered {
    files: Vec<String>,
    /// Files that the node has, and should not.
    remove: Vec<String>,
    /// Changes that no file makes.
    settings: Vec<String>,
    findings: Vec<Finding>,
}

pub fn run(Render { out, nodes }: &Render, global: &Global, output: Output) -> Result<Status> {
    let project = global.project()?;
    let (cluster, setups) = (&project.cluster, Setups::locked(&project)?);
    setups.caveats().iter().for_each(|caveat| progress(caveat));
    let asks = !matches!(nodes, Nodes { nodes: None, group: None, all: false, .. });
    let ssh = asks.then(|| targets::ssh(global)).transpose()?;
    let chosen = targets::in_cluster(nodes, cluster)?;
    let declared = chosen.iter().map(|node| (node, setups.of_node(node)));
    let declared: Vec<_> = declared.filter(|(_, setup)| !setup.is_empty()).collect();
    if declared.is_empty() {
        let file = cluster.document.name();
        return Err(BadInput(format!("{file} declares no files for these nodes")).into());
    }
    let mut goals = BTreeMap::new();
    let with_options = declared.iter().filter(|(_, setup)| setup.modprobe.is_some());
    for stack in with_options.filter_map(|(node, _)| cluster.stack_of(node)) {
        goals.entry(&stack.name).or_insert_with(|| {
            let why = |error: &_| {
                progress(&format!("options are not checked against the stack: {error:#}"))
            };
            BuiltStack::locked(&project, stack).inspect_err(why).ok()
        });
    }
    let rendered = parallel::map(&declared, global.fanout(), |(node, setup)| {
        let goal = cluster.stack_of(node).and_then(|stack| goals.get(&stack.name)?.as_ref());
        let target = goal.map(|goal| &goal.target);
        let written = match look(ssh.as_ref(), node, setup, target) {
            Ok(snapshot) => Ok(write(&out.join(node.as_str()), node, setup, &snapshot, target)?),
            Err(why) => Err(why),
        };
        Ok((*node, written))
    });
    let (nodes, nothing) =
        (rendered.into_iter().collect::<Result<PerNode<_>>>()?, Rendered::default());
    output.print(Report { out, nodes: nodes.rows(|node| node.unwrap_or(&nothing)) }, || {
        text(&nodes, out)
    });
    let has_error = |node: &Rendered| node.findings.iter().any(Finding::is_error);
    Ok(nodes.status(|node| if has_error(node) { Status::Fault } else { Status::Fine }))
}

fn look(
    ssh: Option<&Ssh>,
    node: &NodeName,
    setup: &Setup,
    target: Option<&TargetRelease>,
) -> Result<Snapshot, String> {
    let Some(ssh) = ssh else { return Ok(Snapshot::default()) };
    let as_doctor = || CheckRequest { setup: setup.clone(), ..CheckRequest::default() }.scope();
    let scope = target.map_or_else(as_doctor, |target| target.scope(setup));
    ssh.node(node).snapshot(&scope).map_err(|error| error.to_string())
}

fn write(
    root: &Path,
    node: &NodeName,
    setup: &Setup,
    snapshot: &Snapshot,
    target: Option<&TargetRelease>,
) -> Result<Rendered> {
    let next = match target {
        Some(TargetRelease { tree, .. }) => {
            Some(NextModules { kernel: &tree.kernel, store: &tree.facts })
        }
        None => snapshot.next_kernel().and_then(|release| NextModules::of(snapshot, release)),
    };
    let mut rendered = Rendered::default();
    for draft in ofedup_setup::drafts(setup, &Node { snapshot, next }).into_values() {
        for (path, file) in draft.files {
            // The node has named some of them.
            let relative = Path::new(path.trim_start_matches('/'));
            let stays_inside =
                relative.components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(stays_inside, "{node} names the file {path}, which leads out of its folder");
            files::write_from(&root.join(relative), file.content.as_bytes(), file.mode, None)?;
            rendered.files.push(path);
        }
        for change in draft.changes {
            match change.resource {
                Resource::File(file) => {
                    rendered.remove.extend(file.after.is_none().then_some(file.path))
                }
                _ => rendered.settings.push(ofedup_setup::describe(&change.record())),
            }
        }
        rendered.findings.extend(draft.findings);
    }
    Ok(rendered)
}

fn text(nodes: &PerNode<Rendered>, out: &Path) -> String {
    let summary = |Rendered { files, remove, .. }: &Rendered| {
        let lines =
            files.iter().map(|path| ("", path)).chain(remove.iter().map(|path| ("remove ", path)));
        let lines: String =
            lines.map(|(verb, path)| format!("\n  {verb}{}", indented(path, 4))).collect();
        format!("{} under {}{lines}", count(files.len(), "file"), out.join("NODE").display())
    };
    let findings = nodes
        .reached()
        .flat_map(|(name, node)| node.findings.iter().map(move |found| (name, found)));
    nodes.lines(summary) + &report::findings(findings)
}
