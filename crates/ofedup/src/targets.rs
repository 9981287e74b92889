//! From `-w`, `-g`, `--all`, `--root`, `--snapshot` and `-x` to nodes and their snapshots.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use ofedup_collect::Root;
use ofedup_config::Cluster;
use ofedup_inventory::node_set;
use ofedup_model::{
    BadInput, NodeName, NodeSet, Snapshot,
    examination::{CheckReport, CheckRequest},
    nodeset::fold,
    snapshot::Scope,
};
use ofedup_os::parallel;
use ofedup_project::{Destination, Project};
use ofedup_remote::Ssh;

use crate::{
    global::{Global, route},
    per_node::PerNode,
    saved_file::SavedFile,
};

#[derive(Args)]
#[command(next_help_heading = "Which nodes")]
pub struct Nodes {
    /// A node set, such as 'compute-0-[1-16]', @slurm:gpu or '@file(nodes.txt)'
    #[arg(short = 'w', long, value_name = "NODESET", value_parser = node_set, group = "target")]
    pub nodes: Option<NodeSet>,
    /// A group of the cluster file
    #[arg(short, long, value_name = "NAME", group = "target")]
    pub group: Option<String>,
    /// Every node of the cluster file
    #[arg(long, group = "target")]
    pub all: bool,
    /// Leave these nodes out
    #[arg(short = 'x', long, value_name = "NODESET", value_parser = node_set)]
    pub exclude: Option<NodeSet>,
}

#[derive(Args)]
pub struct Look {
    #[command(flatten)]
    pub nodes: Nodes,
    /// An image or a captured tree, instead of this machine
    #[arg(long, value_name = "DIR", group = "target", conflicts_with = "exclude")]
    pub root: Option<PathBuf>,
}

#[derive(Args)]
pub struct Subjects {
    #[command(flatten)]
    pub look: Look,
    /// Files that `inspect --save` wrote, instead of this machine
    #[arg(long, value_name = "FILE", num_args = 1.., group = "target", conflicts_with = "exclude")]
    pub snapshot: Vec<PathBuf>,
}

pub fn ssh(global: &Global) -> Result<Ssh, BadInput> {
    Ok(Ssh::new(route::chosen(global)?).watched_by(global.watch()))
}

fn has_nodes(targets: &[Target]) -> bool {
    targets.iter().any(|target| matches!(target, Target::Remote(_)))
}

/// Opens the project. The site's lists are looked up only if there is a node to find in them.
pub fn project_for(targets: &[Target], global: &Global) -> Result<Project> {
    match has_nodes(targets) {
        true => global.project(),
        false => global.project_without_lists(),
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
    let Some(in_lab) = cluster.lab_nodes.as_ref().filter(|_| nodes.nodes.is_none()) else {
        return narrowed(chosen, nodes);
    };
    let chosen = chosen.without(&chosen.without(in_lab));
    if chosen.is_empty() {
        let names = fold(in_lab.iter().map(NodeName::as_str));
        return Err(BadInput(format!("the lab has none of these nodes; it has {names}")));
    }
    narrowed(chosen, nodes)
}

fn narrowed(chosen: NodeSet, nodes: &Nodes) -> Result<NodeSet, BadInput> {
    let left = chosen.without(nodes.exclude.as_deref().unwrap_or_default());
    if left.is_empty() { Err(BadInput("--exclude leaves no node".to_owned())) } else { Ok(left) }
}

/// What a command looks at: a root on this machine, a saved snapshot, or a node.
pub enum Target {
    Root(String, Root),
    Saved(SavedFile),
    Remote(NodeName),
}

impl Target {
    pub fn this_machine() -> Self {
        Self::Root(ofedup_os::this_machine::name(), Root::this_machine())
    }

    /// A saved snapshot or a root if the word is a path, and otherwise a node.
    pub fn named(word: &str) -> Result<Self> {
        let path = Path::new(word);
        if path.is_dir() {
            check_is_root(path)?;
            return Ok(Self::Root(word.to_owned(), Root::new(path)));
        }
        if path.exists() || word.contains('/') || word.ends_with(".json") {
            return Ok(Self::saved(path)?);
        }
        match &*word.parse::<NodeSet>().map_err(|error| BadInput(format!("{word}: {error}")))? {
            [node] => Ok(Self::Remote(node.clone())),
            _ => Err(BadInput(format!("{word} is not one node")).into()),
        }
    }

    fn saved(path: &Path) -> Result<Self, BadInput> {
        SavedFile::open(path).map(Self::Saved)
    }

    /// What its snapshot is called in a folder. A root goes by its directory's name.
    pub fn file_name(&self) -> String {
        let stem = Path::new(self.name()).file_name().unwrap_or("root".as_ref());
        format!("{}.json", stem.display())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Root(name, _) => name,
            Self::Saved(saved) => &saved.node,
            Self::Remote(node) => node.as_str(),
        }
    }

    /// Takes a snapshot. The error says why the node could not be reached.
    pub fn snapshot(&self, ssh: &Ssh, scope: &Scope) -> Result<Snapshot, String> {
        match self {
            Self::Root(_, root) => Ok(ofedup_collect::snapshot(root, scope)),
            Self::Saved(saved) => saved.read().map(|saved| saved.snapshot),
            Self::Remote(node) => ssh.node(node).snapshot(scope).map_err(|error| error.to_string()),
        }
    }

    pub fn examine(&self, ssh: &Ssh, request: &CheckRequest) -> Result<CheckReport, String> {
        match self {
            Self::Remote(node) => {
                ssh.node(node).examine(request).map_err(|error| error.to_string())
            }
            Self::Saved(saved) => Ok(ofedup_doctor::examine_saved(&*saved.read()?, request)),
            Self::Root(_, root) => Ok(ofedup_doctor::examine(
                &ofedup_collect::snapshot(root, &request.scope()),
                request,
            )),
        }
    }
}

/// Refuses a folder that is no root, such as an image that is not mounted. No fault would be found
/// in it. A capture may have only one of the directories.
fn check_is_root(root: &Path) -> Result<(), BadInput> {
    let marks = ["boot", "efi", "etc", "lib", "proc", "sys", "usr", "var", "sos_commands"];
    let has_files = |path: &Path| path.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let is_mark = |name: &&str| {
        let path = root.join(name);
        path.is_symlink() || path.read_dir().is_err_and(|_| path.exists()) || has_files(&path)
    };
    if marks.iter().any(is_mark) {
        return Ok(());
    }
    let why = match (root.is_dir(), has_files(root)) {
        (false, _) => "is not a directory".to_owned(),
        (true, false) => "is empty; is the image mounted?".to_owned(),
        (true, true) => format!("is no root: it has no file in {}", marks.join(", ")),
    };
    Err(BadInput(format!("{} {why}", root.display())))
}

/// The nodes that `-w`, `-g` or `--all` names. With none of those, it is empty outside the lab.
pub fn remote(nodes: &Nodes, global: &Global) -> Result<NodeSet> {
    Ok(match nodes {
        Nodes { nodes: Some(named), .. } => narrowed(named.clone(), nodes)?,
        // This machine is no part of the lab.
        _ if global.aim() == Destination::Lab => in_cluster(nodes, &global.project()?.cluster)?,
        Nodes { group: None, all: false, exclude: Some(_), .. } => {
            return Err(BadInput("--exclude needs -w, -g or --all".to_owned()).into());
        }
        Nodes { group: None, all: false, .. } => NodeSet::default(),
        _ => in_cluster(nodes, &global.project()?.cluster)?,
    })
}

pub fn chosen(look: &Look, global: &Global) -> Result<Vec<Target>> {
    if let Some(root) = &look.root {
        check_is_root(root)?;
        return Ok(vec![Target::Root(root.display().to_string(), Root::new(root))]);
    }
    Ok(match remote(&look.nodes, global)? {
        nodes if nodes.is_empty() => vec![Target::this_machine()],
        nodes => nodes.iter().cloned().map(Target::Remote).collect(),
    })
}

/// As [`chosen`], but with no target unless one is named.
pub fn if_any(look: &Look, global: &Global) -> Result<Vec<Target>> {
    match (&look.root, &look.nodes) {
        (None, Nodes { nodes: None, group: None, all: false, exclude: None }) => Ok(Vec::new()),
        _ => chosen(look, global),
    }
}

pub fn with_saved(subjects: &Subjects, global: &Global) -> Result<Vec<Target>> {
    if subjects.snapshot.is_empty() {
        return chosen(&subjects.look, global);
    }
    Ok(parallel::try_map(&subjects.snapshot, parallel::cores(), |path| Target::saved(path))?)
}

/// Works on several targets at once, and keeps their order.
pub fn each<'a, T: Send>(
    targets: &'a [Target],
    global: &Global,
    work: impl Fn(&'a Target, &Ssh) -> T + Sync,
) -> Result<Vec<T>> {
    let ssh = if has_nodes(targets) { ssh(global)? } else { Ssh::new(route::of_options(global)?) };
    // Without nodes there is nothing to wait for, and each thread holds a whole snapshot.
    let width = if has_nodes(targets) { global.fanout() } else { parallel::cores() };
    let answers = parallel::map(&Vec::from_iter(targets), width, |target| work(target, &ssh));
    for target in targets {
        if let Target::Saved(saved) = target {
            saved.check_was_read()?;
        }
    }
    Ok(answers)
}

/// Asks each target one thing. The error of `ask` says why a node could not be reached.
pub fn ask<T: Send>(
    targets: &[Target],
    global: &Global,
    ask: impl Fn(&Target, &Ssh) -> Result<T, String> + Sync,
) -> Result<PerNode<T>> {
    each(targets, global, |target, ssh| (target.name().to_owned(), ask(target, ssh))).map(PerNode)
}

/// What `judge` makes of the snapshot of each chosen node.
pub fn look_at<T: Send>(
    look: &Look,
    global: &Global,
    scope: &Scope,
    judge: impl Fn(Snapshot) -> T + Sync,
) -> Result<PerNode<T>> {
    ask(&chosen(look, global)?, global, |target, ssh| target.snapshot(ssh, scope).map(&judge))
}
