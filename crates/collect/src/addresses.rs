//! The addresses that this machine can be reached at, and that a boot gives it again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;
use ofedup_model::setup::network::IpNet;
use ofedup_os::process::{CommandExt, within};

pub fn by_interface() -> Result<BTreeMap<String, BTreeSet<IpNet>>> {
    let listing = within("ip", Duration::from_secs(30))
        .args(["-o", "address", "show", "up", "scope", "global"])
        .run()?;
    let mut found: BTreeMap<String, BTreeSet<IpNet>> = BTreeMap::new();
    for line in listing.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let is_usable = !["tentative", "temporary"].iter().any(|flag| words.contains(flag));
        if let ([_, interface, _, address, ..], true) = (&words[..], is_usable) {
            found.entry((*interface).to_owned()).or_default().extend(address.parse::<IpNet>());
        }
    }
    Ok(found)
}
