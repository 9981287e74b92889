//! The files of routes and ARP settings, and what the running kernel has of them.

use std::time::Duration;

use anyhow::Result;
use ofedup_formats::routes::{listed_routes, listed_rules};
use ofedup_model::setup::{
    Content,
    network::{FIRST_TABLE, RAIL_SYSCTLS, ROUTE_FILES, SYSCTL_FILE, is_ours},
};
use ofedup_os::process::{CommandExt, within};

use super::Reader;
use crate::files::Files;

pub(super) fn read(reader: &mut Reader<'_>) {
    let (root, snapshot) = (reader.root, reader.snapshot);
    reader.file(SYSCTL_FILE);
    for (directory, start) in ROUTE_FILES.iter().filter_map(|start| start.rsplit_once('/')) {
        reader.files(directory, |name| name.starts_with(start));
    }
    let of_ports = snapshot.rdma_interfaces();
    let names = snapshot.interfaces().map(|(name, _)| name);
    for name in names.filter(|name| name.split('.').next().is_some_and(|it| of_ports.contains(it)))
    {
        for key in RAIL_SYSCTLS.map(|(setting, _)| format!("{name}/{setting}")) {
            let value = root.value(&format!("/proc/sys/net/ipv4/conf/{key}"));
            reader.facts.network.sysctls.extend(value.and_then(|it| Some((key, it.parse().ok()?))));
        }
    }
    let has_routes = reader.facts.files.iter().any(|(path, content)| {
        matches!(content, Content::Text(text)
            if is_ours(text) && (path.contains("route") || text.to_lowercase().contains("route")))
    });
    if has_routes
        && root.is_this_machine()
        && let Err(error) = read_running(reader)
    {
        reader.errors.add("ip", error);
    }
}

fn read_running(reader: &mut Reader<'_>) -> Result<()> {
    let ip = |words: &str| within("ip", Duration::from_secs(30)).args(words.split(' ')).run();
    // The second fails on a kernel without IPv6.
    let rules = ip("-4 rule show")? + &ip("-6 rule show").unwrap_or_default();
    let mut routes = listed_routes(&ip("-o route show table all")?);
    routes.retain(|route| route.metric >= FIRST_TABLE);
    (reader.facts.network.routes, reader.facts.network.rules) =
        (Some(routes), listed_rules(&rules));
    Ok(())
}
