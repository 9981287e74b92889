//! From `-w`, `-g`, `--all`, `--root` and `-x` to nodes and their snapshots.

use anyhow::Result;
use ofedup_build::Project;
use ofedup_model::{BadInput, NodeSet, Snapshot, nodeset::fold, snapshot::Scope};
use ofedup_node::Root;
use ofedup_os::{files, parallel};
use ofedup_remote::Ssh;
use ofedup_spec::Cluster;

use crate::arguments::{Global, Look, Nodes};

pub fn ssh(global: &Global) -> Result<Ssh, BadInput> {
    match &global.ssh_config {
        Some(path) if !path.exists() => {
            Err(BadInput(format!("the ssh configuration {} does not exist", path.display())))
        }
        config => Ok(Ssh::new(config.clone())),
    }
}

/// Nodes of the cluster file; all of them unless some are named.
pub fn in_cluster(nodes: &Nodes, cluster: &Cluster) -> Result<NodeSet, BadInput> {
    let (file, all) = (cluster.document.name(), cluster.nodes());
    // A misspelt exclusion would leave in the very node that was to be spared.
    for named in nodes.nodes.iter().chain(&nodes.exclude) {
        let strangers = named.without(&all);
        if !strangers.is_empty() {
            return Err(BadInput(format!(
                "no group of {file} has {}",
                fold(strangers.iter().map(|node| node.as_str()))
            )));
        }
    }
    let chosen = match (&nodes.nodes, &nodes.group) {
        (Some(named), _) => named.clone(),
        (_, Some(name)) => {
            let group = cluster.groups.iter().find(|group| group.name == *name);
            let known = || {
                cluster
                    .groups
                    .iter()
                    .map(|group| group.name.as_str())
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            group
                .ok_or_else(|| {
                    BadInput(format!("{file} has no group `{name}`; it has: {}", known()))
                })?
                .nodes
                .clone()
        }
        _ if all.is_empty() => {
            return Err(BadInput(format!(
                "{file} has no nodes; add a [group.NAME] with nodes = \"...\""
            )));
        }
        _ => all,
    };
    narrowed(chosen, nodes)
}

fn narrowed(chosen: NodeSet, nodes: &Nodes) -> Result<NodeSet, BadInput> {
    let left = chosen.without(nodes.exclude.as_deref().unwrap_or_default());
    if left.is_empty() { Err(BadInput("--exclude leaves no node".to_owned())) } else { Ok(left) }
}

/// For each target, its name and what `judge` makes of its snapshot, or why it was unreachable.
pub fn look_at<T: Send>(
    look: &Look,
    global: &Global,
    scope: &Scope,
    judge: impl Fn(Snapshot) -> T + Sync,
) -> Result<Vec<(String, Result<T, String>)>> {
    let local =
        |name: String, root: Root| Ok(vec![(name, Ok(judge(ofedup_node::snapshot(&root, scope))))]);
    let nodes = match (&look.root, &look.nodes) {
        (Some(root), _) if !root.is_dir() => {
            return Err(BadInput(format!("{} is not a directory", root.display())).into());
        }
        (Some(root), _) => return local(root.display().to_string(), Root::new(root)),
        (_, Nodes { nodes: Some(named), .. }) => narrowed(named.clone(), &look.nodes)?,
        (_, Nodes { group: None, all: false, exclude: Some(_), .. }) => {
            return Err(BadInput("--exclude needs -w, -g or --all".to_owned()).into());
        }
        (_, Nodes { group: None, all: false, .. }) => {
            let host = files::optional_text("/proc/sys/kernel/hostname".as_ref())?;
            return local(
                host.as_deref().map_or("localhost", str::trim).to_owned(),
                Root::this_machine(),
            );
        }
        _ => in_cluster(&look.nodes, &Project::open(&global.file)?.cluster)?,
    };
    let ssh = ssh(global)?;
    Ok(parallel::map(&nodes, global.fanout.get(), |node| {
        (
            node.to_string(),
            ssh.node(node).snapshot(scope).map(&judge).map_err(|error| error.to_string()),
        )
    }))
}
