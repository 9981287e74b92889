//! `bandwidth`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::Args;
use ofedup_bandwidth::{PortResult, Report, Verdict, page, rate_text};
use ofedup_base::text::{decode, table};
use ofedup_model::{BadInput, RuleId};
use ofedup_os::files;
use ofedup_rollout::{Survey, SurveyOptions, allows_work};

use crate::{
    global::Global,
    report::{Output, Status, folded, indented, progress, without_node_names, write_file},
    targets::{self, Nodes},
};

/// A result for 10,000 nodes with eight rails has about 50 MiB.
const MAX_SAVED_BYTES: usize = 256 << 20;

#[derive(Args)]
pub struct Bandwidth {
    /// Keep the result in this file, for --since
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Also call a port slow that has fallen below 80% of its figure in this saved result
    #[arg(long, value_name = "EARLIER_FILE")]
    since: Option<PathBuf>,
    /// Write a page with a row for each node and a column for each rail
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// With node-busy, also measure nodes that are in use, which slows their work down
    #[arg(long, value_name = "RULE", value_parser = only_node_busy)]
    allow: Vec<RuleId>,
    /// Use the host's memory, even where a GPU's could be used
    #[arg(long)]
    host_memory: bool,
    #[command(flatten)]
    nodes: Nodes,
}

fn only_node_busy(word: &str) -> Result<RuleId, &'static str> {
    word.parse().ok().filter(|rule| *rule == RuleId::NodeBusy).ok_or("expected node-busy")
}

pub fn run(arguments: &Bandwidth, global: &Global, output: Output) -> Result<Status> {
    let results = [&arguments.save, &arguments.since].into_iter().flatten();
    crate::report::keep_from_page(arguments.html.as_deref(), results)?;
    let earlier = arguments.since.as_deref().map(read_saved).transpose()?;
    let nodes = targets::remote(&arguments.nodes, global)?;
    if nodes.len() < 2 {
        let message = "a test needs two nodes; name at least two with -w, -g or --all";
        return Err(BadInput(message.to_owned()).into());
    }
    let options = SurveyOptions {
        fanout: global.fanout(),
        allows_work: allows_work(&arguments.allow),
        uses_gpu_memory: !arguments.host_memory,
    };
    let mut report = Survey::run(&targets::ssh(global)?, &nodes, options, &progress);
    earlier.iter().for_each(|earlier| report.compare_with(earlier));
    // The figures took long to get, so they are shown even if a file cannot be written.
    output.print_whole(|| &report, || text(&report));
    let written =
        write_files(arguments, &report).inspect_err(|error| progress(&format!("error: {error:#}")));
    Ok(match report.count(Verdict::Unknown) {
        _ if report.has_fault() || written.is_err() => Status::Fault,
        0 => Status::Fine,
        _ => Status::Unsure,
    })
}

fn write_files(arguments: &Bandwidth, report: &Report) -> Result<()> {
    match &arguments.save {
        Some(path) if report.ports.iter().all(|port| port.gbps.is_none()) => {
            progress(&format!("No port was measured, so {} is not written.", path.display()));
        }
        Some(path) => write_file(path, &(serde_json::to_string(report)? + "\n"))?,
        None => {}
    }
    arguments.html.iter().try_for_each(|path| write_file(path, &page(report)))
}

fn read_saved(path: &Path) -> Result<Report, BadInput> {
    let bad = |why: String| BadInput(format!("cannot read the result {}: {why}", path.display()));
    let bytes = files::read_past(path, MAX_SAVED_BYTES).map_err(|error| bad(error.to_string()))?;
    if bytes.len() > MAX_SAVED_BYTES {
        return Err(bad("it is larger than 256 MiB".to_owned()));
    }
    serde_json::from_str(&decode(&bytes))
        .map_err(|error| bad(format!("{error}; `ofedup bandwidth --save` writes one")))
}

fn text(report: &Report) -> String {
    let mut lines = Vec::from_iter(rails(report));
    for port in report.ports.iter().filter(|port| port.verdict == Verdict::Slow) {
        let (name, rate) = (port.name().unwrap_or_default(), port.gbps.map(rate_text));
        let (rate, reason) = (rate.unwrap_or_default(), port.reason.as_deref().unwrap_or_default());
        lines.push(indented(&format!("slow: {} {name} reached {rate}; {reason}", port.node), 4));
    }
    for pair in report.pairs.iter().filter(|pair| pair.bad_path) {
        let outcome = match (pair.gbps, &pair.error) {
            (Some(gbps), _) => format!("reached {}", rate_text(gbps)),
            (None, error) => format!("failed ({})", error.as_deref().unwrap_or_default()),
        };
        let [one, other] = &pair.ends;
        let line =
            format!("bad path: {one} to {other} {outcome}, and each passed with another partner");
        lines.push(indented(&line, 4));
    }
    let unknown = report.ports.iter().filter(|port| port.verdict == Verdict::Unknown);
    let said = |port: &PortResult| {
        let name = port.name().map(|name| format!(" {name}")).unwrap_or_default();
        format!("{name}: {}", port.reason.as_deref().unwrap_or_default())
    };
    for (nodes, said) in folded(without_node_names(unknown.map(|it| (it.node.as_str(), said(it)))))
    {
        lines.push(indented(&format!("unknown: {nodes}{said}"), 4));
    }
    if report.has_fault() {
        lines.push(
            "To find the cause, run `ofedup doctor` on these nodes, and `ofedup fabric`.".into(),
        );
    }
    lines.push(format!("Ports: {}.\n", report.summary()));
    lines.join("\n")
}

/// A table with a row for each rail that has a figure.
fn rails(report: &Report) -> Option<String> {
    let mut rails: BTreeMap<_, Vec<&PortResult>> = BTreeMap::new();
    for port in report.ports.iter().filter(|port| port.gbps.is_some()) {
        let rail = port.rail.as_deref().unwrap_or_default();
        rails.entry((rail.split(' ').next(), rail.len(), rail)).or_default().push(port);
    }
    let row = |((.., rail), ports): (&(_, _, &str), &Vec<&PortResult>)| {
        let sorted = |figure: fn(&PortResult) -> Option<f64>| {
            let mut figures = Vec::from_iter(ports.iter().filter_map(|port| figure(port)));
            figures.sort_by(f64::total_cmp);
            figures
        };
        let (rates, latencies) = (sorted(|port| port.gbps), sorted(|port| port.latency_us));
        let expected = sorted(|port| port.expected_gbps);
        let median = |figures: &[f64]| figures.get(figures.len() / 2).copied();
        let rate = |gbps: Option<f64>| gbps.map_or("-".to_owned(), rate_text);
        let memory = match ports.iter().filter(|port| port.gpu_memory).count() {
            0 => "host",
            all if all == ports.len() => "GPU",
            _ => "both",
        };
        [
            (*rail).to_owned(),
            ports.len().to_string(),
            rate(rates.first().copied()),
            rate(median(&rates)),
            rate(median(&expected)),
            median(&latencies).map_or("-".to_owned(), |latency| format!("{latency:.1} us")),
            memory.to_owned(),
            rate(median(&sorted(|port| port.earlier_gbps))),
        ]
    };
    let rows = Vec::from_iter(rails.iter().map(row));
    let heading = ["RAIL", "PORTS", "LOWEST", "MEDIAN", "EXPECTED", "LATENCY", "MEMORY", "EARLIER"];
    let is_compared = report.ports.iter().any(|port| port.earlier_gbps.is_some());
    let columns = heading.len() - usize::from(!is_compared);
    let cells = rows.iter().map(|row| row[..columns].iter().map(String::as_str).collect());
    let heading = heading[..columns].to_vec();
    (!rows.is_empty()).then(|| table(&Vec::from_iter([heading].into_iter().chain(cells))))
}
