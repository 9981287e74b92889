//! Everything that reaches the terminal passes through here, and is made printable on the way.

use std::{collections::BTreeMap, io::Write, process::ExitCode};

use ofedup_formats::text::printable;
use ofedup_model::{BadInput, Finding, nodeset::fold};
use serde_json::{Value, json};

/// In rising order: the highest that applies is the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Fine,
    Unsure,
    Fault,
    BadInput,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(match status {
            Status::Fine => 0,
            Status::Fault => 1,
            Status::BadInput => 2,
            Status::Unsure => 3,
        })
    }
}

impl FromIterator<Status> for Status {
    fn from_iter<I: IntoIterator<Item = Status>>(statuses: I) -> Self {
        statuses.into_iter().max().unwrap_or(Self::Fine)
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// A closed pipe must not stop a run in the middle of a node, so failures to print are ignored.
pub fn progress(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(text.trim_end()));
}

impl Output {
    pub fn print(self, mut object: Value, text: impl FnOnce() -> String) {
        let printed = if self.json {
            object["schema"] = json!(1);
            // JSON allows these controls raw, and a terminal would obey them.
            let escape = |c: char| {
                if c.is_control() && c != '\n' {
                    format!("\\u{:04x}", u32::from(c))
                } else {
                    c.into()
                }
            };
            format!("{object:#}\n").chars().map(escape).collect()
        } else {
            printable(&text())
        };
        let _ = std::io::stdout().write_all(printed.as_bytes());
    }

    pub fn fail(self, error: &anyhow::Error) -> Status {
        let message = format!("{error:#}");
        progress(&format!("error: {message}"));
        self.print(json!({ "error": message }), String::new);
        if error.is::<BadInput>() { Status::BadInput } else { Status::Fault }
    }
}

/// Nodes with the same answer become one node set, so that the odd one stands out.
pub fn folded<'a, T: Ord>(answers: impl IntoIterator<Item = (&'a str, T)>) -> Vec<(String, T)> {
    let mut groups: BTreeMap<T, Vec<&str>> = BTreeMap::new();
    for (name, answer) in answers {
        groups.entry(answer).or_default().push(name);
    }
    let label = |names: Vec<&str>| match names.len() {
        1 => names[0].to_owned(),
        count => format!("{} ({count} nodes)", fold(names)),
    };
    groups.into_iter().map(|(answer, names)| (label(names), answer)).collect()
}

/// Keeps a node's line breaks from posing as lines of ours.
pub fn indented(text: &str, by: usize) -> String {
    text.trim_end().replace('\n', &format!("\n{:by$}", ""))
}

pub fn findings<'a>(all: impl IntoIterator<Item = (&'a str, &'a Finding)>) -> String {
    let mut lines = Vec::new();
    for (nodes, finding) in folded(all) {
        let severity = format!("{:?}", finding.severity).to_lowercase();
        lines.push(format!(
            "\n{severity}[{}]: {}\n  on {nodes}\n",
            finding.rule,
            indented(&finding.message, 4)
        ));
        lines.extend(
            finding.evidence.iter().map(|evidence| format!("  = {}\n", indented(evidence, 4))),
        );
        lines.push(format!("  fix: {}\n", indented(&finding.remedy, 4)));
    }
    lines.concat()
}

/// A kebab-case word, as JSON has it.
pub fn word(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or("unknown").to_owned()
}
