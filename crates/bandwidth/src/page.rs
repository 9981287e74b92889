//! A page with a row for each node and a column for each rail. It runs no script.

use std::collections::HashMap;

use ofedup_base::text::printable;

use crate::{PortResult, Report, Verdict, rate_text};

pub fn page(report: &Report) -> String {
    let mut rails = Vec::from_iter(report.ports.iter().filter_map(|port| port.rail.as_deref()));
    rails.sort_by_key(|rail| (rail.split(' ').next(), rail.len(), *rail));
    rails.dedup();
    let (mut nodes, mut places) = (Vec::<Vec<&PortResult>>::new(), HashMap::new());
    for port in &report.ports {
        let place = *places.entry(&port.node).or_insert(nodes.len());
        nodes.resize_with(nodes.len().max(place + 1), Vec::new);
        nodes[place].push(port);
    }
    // Among thousands of rows, those with a fault must not need a search.
    nodes.sort_by_key(|ports| {
        [Verdict::Slow, Verdict::Unknown].map(|bad| ports.iter().all(|port| port.verdict != bad))
    });
    let row = |ports: &Vec<&PortResult>| {
        let of_rail = |rail: &&str| {
            let port = ports.iter().find(|port| port.rail.as_deref() == Some(rail));
            port.map_or("<td></td>".to_owned(), |port| cell(port, 1))
        };
        let cells = match ports[0].rail {
            Some(_) => rails.iter().map(of_rail).collect(),
            None => cell(ports[0], rails.len().max(1)),
        };
        format!("<tr><th>{}</th>{cells}</tr>\n", escaped(&ports[0].node))
    };
    let paths = report.pairs.iter().filter(|pair| pair.bad_path).map(|pair| {
        let [one, other] = pair.ends.each_ref().map(|end| escaped(&end.to_string()));
        format!("<p class='slow'>The path between {one} and {other} is bad.</p>\n")
    });
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        taken = report.taken.strftime("%F %R UTC"),
        summary = report.summary(),
        paths = String::from_iter(paths),
        rails = String::from_iter(rails.iter().map(|rail| format!("<th>{}</th>", escaped(rail)))),
        rows = String::from_iter(nodes.iter().map(row)),
    )
}

fn cell(port: &PortResult, width: usize) -> String {
    let (class, label) = match port.verdict {
        Verdict::Ok => ("ok", ""),
        Verdict::Slow => ("slow", " slow"),
        Verdict::Unknown => ("unknown", " unknown"),
    };
    let latency = port.latency_us.map(|latency| format!("{latency:.1} µs"));
    let details = Vec::from_iter([port.name(), latency, port.reason.clone()].into_iter().flatten());
    format!(
        "<td class='{class}' colspan='{width}'><b>{}{label}</b><small>{}</small></td>",
        port.gbps.map(rate_text).unwrap_or_default(),
        escaped(&details.join(", ")),
    )
}

/// Escapes text for HTML. All text from a node passes through here.
fn escaped(text: &str) -> String {
    quick_xml::escape::escape(printable(text)).into_owned()
}
