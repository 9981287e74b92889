//! `init`.

use anyhow::Result;
use clap::Args;
use ofedup_model::{BadInput, NodeName};
use ofedup_os::{
    admin_files::{self, Access},
    files,
};
use ofedup_resolve::{
    Catalogue,
    init::{InstalledStack, draft, scope},
};
use serde::Serialize;

use crate::{
    global::Global,
    per_node::{PerNode, Row},
    report::{Output, Status, folded, indented, progress},
    targets::{self, Subjects, Target},
};

#[derive(Args)]
pub struct Init {
    /// Replace a cluster file that exists
    #[arg(long, conflicts_with = "print")]
    pub force: bool,
    /// Print the cluster file, and write nothing
    #[arg(long)]
    pub print: bool,
    #[command(flatten)]
    pub subjects: Subjects,
}

#[derive(Serialize)]
struct Report<'a> {
    cluster_file: Option<String>,
    text: &'a str,
    stacks: Vec<StackReport<'a>>,
    nodes: Vec<Row<'a, NodeReport<'a>>>,
}

#[derive(Serialize)]
struct StackReport<'a> {
    name: &'a str,
    remarks: &'a [String],
}

#[derive(Serialize)]
struct NodeReport<'a> {
    stack: Option<&'a str>,
}

pub fn run(arguments: &Init, global: &Global, output: Output) -> Result<Status> {
    let file = global.file.display();
    if global.file.symlink_metadata().is_ok() && !arguments.force && !arguments.print {
        return Err(
            BadInput(format!("{file} exists; pass --print, or --force to replace it")).into()
        );
    }
    let (catalogue, scope) = (Catalogue::builtin(), scope());
    let members = targets::each(
        &targets::with_saved(&arguments.subjects, global)?,
        global,
        |target, ssh| {
            let name = target.name().to_owned();
            let node = NodeName::try_from(name.clone()).ok();
            let installed = target
                .snapshot(ssh, &scope)
                .and_then(|snapshot| InstalledStack::of(&snapshot, &catalogue));
            (name, node.filter(|_| !matches!(target, Target::Root(..))), installed)
        },
    )?;
    let unread = members.iter().filter_map(|(name, _, installed)| {
        Some((name.as_str(), installed.as_ref().err()?.clone()))
    });
    let unread = folded(crate::report::without_node_names(unread));
    for (nodes, why) in &unread {
        progress(&format!("{nodes}: no stack, since {}", indented(why, 4)));
    }
    let draft = draft(&members, &catalogue)?;
    let writes = !arguments.print && !draft.groups.is_empty();
    if writes && arguments.force {
        admin_files::save(&global.file, &draft.text, Access::PUBLIC)?;
    } else if writes {
        // Someone may have written one while the nodes were being asked.
        files::create(&global.file, &draft.text, 0o644)?;
    }

    let stack_of = |name| {
        let group = draft.groups.iter().find(|group| group.members.contains(name));
        group.map(|group| group.name.as_str())
    };
    let nodes = members
        .iter()
        .map(|(name, _, installed)| (name, installed.as_ref().map(|_| stack_of(name))));
    let nodes: PerNode<_> = nodes.collect();
    let stacks =
        draft.groups.iter().map(|group| StackReport { name: &group.name, remarks: &group.remarks });
    let report = Report {
        cluster_file: writes.then(|| file.to_string()),
        text: &draft.text,
        stacks: stacks.collect(),
        nodes: nodes.rows(|stack| NodeReport { stack: stack.copied().flatten() }),
    };
    let output = if arguments.print { output.verbatim() } else { output };
    output.print(report, || {
        if arguments.print {
            return draft.text.clone();
        }
        let mut lines = Vec::new();
        for group in &draft.groups {
            let members = folded(group.members.iter().map(|name| (name.as_str(), ())));
            lines.extend(members.iter().map(|(nodes, ())| format!("{}: {nodes}", group.name)));
            lines.extend(group.remarks.iter().map(|remark| format!("  {}", indented(remark, 4))));
        }
        lines.push(match writes {
            true => format!("wrote {file}. It changes nothing until you enable a line in it; `ofedup plan` shows that."),
            false => format!("{file} was not written"),
        });
        lines.join("\n") + "\n"
    });
    Ok(if unread.is_empty() { Status::Fine } else { Status::Unsure })
}
