//! Everything that reaches the terminal passes through here, and is made printable on the way.

mod causes;
mod files;
pub mod stdout;
mod wrapping;

use std::{
    collections::BTreeMap,
    io::{self, Write, stderr},
    process::ExitCode,
};

use ofedup_base::text::{drives_a_terminal, printable};
use ofedup_model::{BadInput, Finding, Schema, nodeset::fold};
use serde::Serialize;
use serde_json::json;

pub use causes::without_node_names;
pub use files::{keep_from_page, write_file};
use wrapping::fitted;

/// How many versions of a finding's evidence the text shows.
const MAX_VARIANTS: usize = 3;

/// How a command ended. They are in rising order, and the highest that applies is the exit status.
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
    is_verbatim: bool,
    is_progress: bool,
}

#[derive(Serialize)]
struct Versioned<T> {
    schema: Schema<1>,
    #[serde(flatten)]
    report: T,
}

/// The report of a command that could not do its work.
#[derive(Serialize)]
pub struct ErrorReport<'a> {
    pub error: &'a str,
}

/// Prints a line on standard error. A closed pipe must not stop a run in the middle of a node, so failures to print are ignored.
pub fn progress(text: &str) {
    let _ = writeln!(stderr(), "{}", fitted(printable(text.trim_end()), stderr()));
}

/// Prints a question whose answer is typed on the same line.
pub fn prompt(question: &str) {
    let _ = write!(stderr(), "{} ", printable(question));
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, is_verbatim: false, is_progress: false }
    }

    /// Sends the text to standard error, for a step whose report is not the command's last.
    pub fn as_progress(self) -> Self {
        Self { is_progress: true, ..self }
    }

    /// Stops lines from being wrapped, for text that is meant for a program.
    pub fn verbatim(self) -> Self {
        Self { is_verbatim: true, ..self }
    }

    /// Prints the report with `--json`, and otherwise the text. It adds `schema` to the report, and
    /// sorts the keys at every level, so the order of a struct's fields does not matter.
    pub fn print(self, report: impl Serialize, text: impl FnOnce() -> String) {
        self.print_whole(|| json!(Versioned { schema: Schema, report }), text);
    }

    /// Prints a report that is too large to be sorted. It brings its own `schema`.
    pub fn print_whole<T: Serialize>(
        self,
        object: impl FnOnce() -> T,
        text: impl FnOnce() -> String,
    ) {
        let printed = if self.is_progress {
            return progress(&text());
        } else if self.json {
            let json = serde_json::to_string_pretty(&object()).expect("its keys are strings");
            without_controls(&json) + "\n"
        } else if self.is_verbatim {
            printable(&text())
        } else {
            fitted(printable(&text()), io::stdout())
        };
        stdout::write(&printed);
    }

    pub fn fail(self, error: &anyhow::Error) -> Status {
        let message = format!("{error:#}");
        progress(&format!("error: {message}"));
        self.print(ErrorReport { error: &message }, String::new);
        if error.is::<BadInput>() { Status::BadInput } else { Status::Fault }
    }
}

/// Escapes the controls that JSON allows raw, since a terminal would obey them.
fn without_controls(json: &str) -> String {
    let (mut safe, mut copied) = (String::with_capacity(json.len() + 1), 0);
    for (at, control) in json.char_indices().filter(|(_, c)| drives_a_terminal(*c)) {
        safe += &json[copied..at];
        safe += &format!("\\u{:04x}", u32::from(control));
        copied = at + control.len_utf8();
    }
    safe + &json[copied..]
}

/// Folds the nodes with the same answer into one node set, so that the odd one stands out.
pub fn folded<'a, T: Ord>(answers: impl IntoIterator<Item = (&'a str, T)>) -> Vec<(String, T)> {
    let mut groups: BTreeMap<T, Vec<&str>> = BTreeMap::new();
    for (name, answer) in answers {
        groups.entry(answer).or_default().push(name);
    }
    groups.into_iter().map(|(answer, names)| (label(names), answer)).collect()
}

pub fn label(mut names: Vec<&str>) -> String {
    names.dedup();
    match names.len() {
        1 => indented(names[0], 4),
        count => format!("{} ({count} nodes)", indented(&fold(names), 4)),
    }
}

/// Indents each line after the first, so that a node's text cannot pose as lines of ours.
pub fn indented(text: &str, by: usize) -> String {
    text.trim_end().replace('\n', &format!("\n{:by$}", ""))
}

/// The text of findings, folded by node. Evidence names each node's own processes and addresses, so
/// it does not keep findings from folding.
pub fn findings<'a>(all: impl IntoIterator<Item = (&'a str, &'a Finding)>) -> String {
    let mut groups: BTreeMap<Finding, Vec<(&str, &[String])>> = BTreeMap::new();
    for (node, finding) in all {
        let key = Finding { evidence: Vec::new(), ..finding.clone() };
        groups.entry(key).or_default().push((node, &finding.evidence));
    }
    let mut lines = Vec::new();
    for (finding, found) in groups {
        let (severity, message) = (word(finding.severity), indented(&finding.message, 4));
        let nodes = label(found.iter().map(|(node, _)| *node).collect());
        lines.push(format!(
            "\n{severity}[{}]: {message}\n  on {nodes}\n",
            indented(finding.rule.name(), 4)
        ));
        let mut variants = folded(found);
        let left_out = variants.split_off(variants.len().min(MAX_VARIANTS)).len();
        for (nodes, evidence) in &variants {
            lines.extend((variants.len() > 1).then(|| format!("  {nodes}:\n")));
            lines.extend(evidence.iter().map(|line| format!("  = {}\n", indented(line, 4))));
        }
        lines.extend(
            (left_out > 0).then(|| format!("  and {left_out} more like these, which --json has\n")),
        );
        lines.push(format!("  fix: {}\n", indented(&finding.remedy, 4)));
    }
    lines.concat()
}

/// A kebab-case word, as JSON has it.
pub fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or("unknown").to_owned()
}
