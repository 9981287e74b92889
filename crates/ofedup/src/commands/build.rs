use anyhow::Result;
use ofedup_build::{BuildOptions, BuiltStack, Project, build};
use ofedup_model::BadInput;
use serde_json::{Value, json};

use crate::{
    arguments::{Build, Global},
    report::{Output, Status, progress},
};

pub fn run(arguments: &Build, global: &Global, output: Output) -> Result<Status> {
    let project = Project::open(&global.file)?;
    let (file, all) = (project.cluster.document.name(), &project.cluster.stacks);
    if all.is_empty() {
        return Err(BadInput(format!("{file} has no [stack.NAME] to build")).into());
    }
    if let Some(unknown) = arguments.stack.iter().find(|name| !all.contains_key(*name)) {
        return Err(BadInput(format!(
            "{file} has no stack `{unknown}`; it has: {}",
            all.keys().cloned().collect::<Vec<_>>().join(", ")
        ))
        .into());
    }
    let stacks: Vec<_> = all
        .values()
        .filter(|stack| arguments.stack.is_empty() || arguments.stack.contains(&stack.name))
        .collect();
    let options = BuildOptions {
        update: arguments.update,
        locked: arguments.locked,
        new_key: arguments.new_key,
    };
    let built = build(&project, &stacks, options, &progress)?;
    output.print(json!({ "stacks": built.iter().map(as_json).collect::<Vec<_>>() }), || {
        built.iter().map(text).collect()
    });
    Ok(Status::Fine)
}

fn as_json(BuiltStack { published, stages }: &BuiltStack) -> Value {
    let release = &published.release;
    let packages = release.packages.iter().map(|package| {
        json!({
            "name": package.name,
            "version": package.version,
            "path": published.directory.join(&package.file).to_string_lossy(),
            "sha256": package.sha256,
        })
    });
    json!({
        "name": release.stack,
        "lock_id": release.lock_id,
        "kernel": release.kernel,
        "repository": published.directory.to_string_lossy(),
        "packages": packages.collect::<Vec<_>>(),
        "stages": stages.iter().map(|stage| json!({
            "name": stage.name,
            "cached": stage.cached,
        })).collect::<Vec<_>>(),
    })
}

fn text(BuiltStack { published, stages }: &BuiltStack) -> String {
    let release = &published.release;
    let stages: Vec<_> = stages
        .iter()
        .map(|stage| {
            format!("  {:7} {}\n", if stage.cached { "cached" } else { "built" }, stage.name)
        })
        .collect();
    format!(
        "{} {} for {}\n{}  published in {}\n",
        release.stack,
        release.lock_id,
        release.kernel,
        stages.concat(),
        published.directory.display()
    )
}
