//! `fabric`.

mod json;
mod live;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use ofedup_fabric::{Context, Dump, judge, page};
use ofedup_inventory::node_set;
use ofedup_model::{BadInput, NodeName, NodeSet};
use ofedup_protocol::wire::LocalPort;
use ofedup_remote::Error;
use ofedup_rollout::read_dump;
use serde::Serialize;

use crate::{
    fail_on::{self, FailOn},
    global::Global,
    per_node::{PerNode, Row, unreachable},
    report::{Output, Status, keep_from_page, progress, write_file},
    targets,
};
use live::Question;

const LIVE_OPTIONS: [&str; 5] = ["nodes", "device", "port", "interval", "save"];

#[derive(Args)]
pub struct Fabric {
    /// The same as --from
    #[arg(value_name = "FILE", conflicts_with_all = LIVE_OPTIONS)]
    pub files: Vec<PathBuf>,
    /// Judge what ibnetdiscover, iblinkinfo and ibqueryerrors printed, instead of running them
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = LIVE_OPTIONS)]
    pub from: Vec<PathBuf>,
    /// Look at the fabric from this node [default: this machine]
    #[arg(short = 'w', long, value_name = "NODE", value_parser = node_set)]
    pub nodes: Option<NodeSet>,
    /// Start from this adapter, such as mlx5_0 [default: the first with an active port]
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
    /// Start from this port of it
    #[arg(long, value_name = "NUMBER")]
    pub port: Option<u8>,
    /// Wait this long between two samples of the error counters; 0 takes only one [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(..=86_400))]
    pub interval: Option<u64>,
    /// Also say what has changed, and which counters have risen, since these files
    #[arg(long, value_name = "EARLIER_FILE", num_args = 1..)]
    pub since: Vec<PathBuf>,
    /// Keep the discovery and its counters, for --from, --since or a rollout
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Write a page with a picture of the fabric
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Exit 1 for these too
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    pub fail_on: Vec<FailOn>,
}

#[derive(Serialize)]
struct UnreachableReport<'a> {
    error: &'a str,
    nodes: Vec<Row<'a, ()>>,
}

pub fn run(arguments: &Fabric, global: &Global, output: Output) -> Result<Status> {
    let dumps = [&arguments.files, &arguments.from, &arguments.since].into_iter().flatten();
    keep_from_page(arguments.html.as_deref(), dumps.chain(&arguments.save))?;
    let cluster = global
        .wants_cluster_file()
        .then(|| global.project())
        .transpose()?
        .map(|project| project.cluster);
    // Before the discovery, which may be saved over it.
    let earlier = read_all(arguments.since.iter())?;
    let dump = match read_all(arguments.files.iter().chain(&arguments.from))? {
        Some(dump) => dump,
        None => {
            let port = LocalPort { device: arguments.device.clone(), number: arguments.port };
            let (dump, text) = match arguments.nodes.as_deref() {
                None => live::look(arguments.interval, |question| match question {
                    Question::Topology => ofedup_collect::discover(&port),
                    Question::Counters => ofedup_collect::read_counters(&port),
                })?,
                Some([node]) => {
                    let ssh = targets::ssh(global)?;
                    // Each question has a connection of its own, since the wait between may be long.
                    let looked = live::look(arguments.interval, |question| {
                        Ok(match question {
                            Question::Topology => ssh.node(node).discover(port.clone()),
                            Question::Counters => ssh.node(node).read_counters(port.clone()),
                        }?)
                    });
                    match looked.map_err(anyhow::Error::downcast) {
                        Ok(looked) => looked,
                        Err(Ok(Error::Failed(why))) => bail!("{node}: {why}"),
                        Err(Ok(Error::Unreachable(why))) => {
                            return Ok(report_unreachable(node, &why, output));
                        }
                        Err(Err(other)) => return Err(other),
                    }
                }
                _ => bail!(BadInput(
                    "-w takes one node, since each sees the whole subnet".to_owned()
                )),
            };
            save(dump, &text, arguments.save.as_deref())?
        }
    };
    let nodes = cluster.as_ref().map(|cluster| (cluster.document.name(), cluster.nodes()));
    let cluster = nodes.as_ref().map(|(file, nodes)| (*file, &nodes[..]));
    let verdict = judge(&dump, Context { cluster, earlier: earlier.as_ref() });
    if let Some(path) = &arguments.html {
        write_file(path, &page(&dump, &verdict))?;
    }
    output.print_whole(|| json::of(&dump, &verdict), || text::report(&dump, &verdict));
    let worst = verdict.faults.iter().map(|fault| fault.finding.severity).min();
    Ok(fail_on::status(&arguments.fail_on, worst, !verdict.unchecked.is_empty()))
}

/// Reads files of any kinds as one dump.
fn read_all<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Result<Option<Dump>, BadInput> {
    Dump::joined(paths.map(|path| read_dump(path)).collect::<Result<_, _>>()?)
}

fn save(mut dump: Dump, text: &str, path: Option<&Path>) -> Result<Dump> {
    match path {
        Some(path) if !dump.is_whole() => {
            progress(&format!("this is not a whole fabric, so {} is not written", path.display()));
        }
        Some(path) => {
            write_file(path, text)?;
            dump.rename(&path.display().to_string());
        }
        None => {}
    }
    Ok(dump)
}

fn report_unreachable(node: &NodeName, why: &str, output: Output) -> Status {
    let (error, nodes) =
        (format!("{node}: {}", unreachable(why)), PerNode::<()>::from_iter([(node, Err(why))]));
    output.print(UnreachableReport { error: &error, nodes: nodes.rows(|_| ()) }, || {
        format!("{error}\n")
    });
    Status::Unsure
}
