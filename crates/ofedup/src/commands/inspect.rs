use anyhow::Result;
use ofedup_model::{
    Snapshot,
    snapshot::{Device, Port, Scope},
};
use serde_json::{Value, json};

use crate::{
    arguments::{Global, Look},
    report::{Output, Status, folded, indented, word},
    targets,
};

pub fn run(look: &Look, global: &Global, output: Output) -> Result<Status> {
    let scope = Scope { packages: true, devices: true, ..Scope::default() };
    let nodes =
        targets::look_at(look, global, &scope, |snapshot| (as_json(&snapshot), text(&snapshot)))?;
    let objects = nodes.iter().map(|(name, looked)| {
        let mut object = looked.as_ref().map_or_else(
            |error| json!({ "error": error, "devices": [] }),
            |(object, _)| object.clone(),
        );
        object["name"] = json!(name);
        object
    });
    output.print(json!({ "nodes": objects.collect::<Vec<_>>() }), || {
        let texts = nodes.iter().map(|(name, looked)| {
            (
                name.as_str(),
                looked
                    .as_ref()
                    .map_or_else(|error| format!("unreachable: {error}"), |(_, text)| text.clone()),
            )
        });
        folded(texts)
            .into_iter()
            .map(|(nodes, text)| format!("{nodes}\n  {}\n", indented(&text, 2)))
            .collect::<Vec<_>>()
            .concat()
    });
    Ok(if nodes.iter().all(|(_, looked)| looked.is_ok()) { Status::Fine } else { Status::Unsure })
}

fn rate_gbps(port: &Port) -> Option<f64> {
    port.rate_mbps.map(|rate| f64::from(rate) / 1000.0)
}

fn as_json(snapshot: &Snapshot) -> Value {
    let port = |port: &Port| {
        json!({
            "number": port.number,
            "state": port.state,
            "link_layer": port.link_layer,
            "rate_gbps": rate_gbps(port),
            "lid": port.lid,
        })
    };
    let device = |device: &Device| {
        let ports: Vec<_> = device.ports.iter().map(port).collect();
        json!({
            "name": device.name,
            "guid": device.guid,
            "firmware": device.firmware,
            "board_id": device.board_id,
            "ports": ports,
        })
    };
    let (stack, lock_id) = snapshot.installed_stack().unzip();
    json!({
        "distro": snapshot.distro,
        "kernels": {
            "installed": snapshot.installed_kernels,
            "running": snapshot.running_kernel(),
            "next_boot": snapshot.next_kernel(),
        },
        "stack": stack,
        "lock_id": lock_id,
        "devices": snapshot.devices.iter().map(device).collect::<Vec<_>>(),
        "unread": snapshot.gaps,
    })
}

fn text(snapshot: &Snapshot) -> String {
    let mut lines = vec![
        format!("distribution  {}", snapshot.distro.as_deref().unwrap_or("unknown")),
        format!(
            "kernels       {}",
            if snapshot.installed_kernels.is_empty() {
                "none".to_owned()
            } else {
                snapshot.installed_kernels.join(", ")
            }
        ),
        format!("running       {}", snapshot.running_kernel().unwrap_or("unknown")),
        format!("next boot     {}", snapshot.next_kernel().unwrap_or("unknown")),
        format!(
            "stack         {}",
            snapshot
                .installed_stack()
                .map_or("none from ofedup".to_owned(), |(name, id)| format!("{name} {id}"))
        ),
    ];
    for device in &snapshot.devices {
        for port in &device.ports {
            let rate =
                rate_gbps(port).map_or("unknown rate".to_owned(), |rate| format!("{rate} Gb/s"));
            lines.push(format!(
                "port          {}/{}: {}, {}, {rate}",
                device.name,
                port.number,
                word(port.state),
                word(port.link_layer)
            ));
        }
    }
    lines.extend(
        snapshot.gaps.iter().map(|gap| format!("could not read {}: {}", gap.what, gap.reason)),
    );
    lines.join("\n")
}
