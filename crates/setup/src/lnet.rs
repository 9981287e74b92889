//! LNet's networks. Several interfaces on one network make it multi-rail.

use ofedup_formats::{block::COMMENTS, tables::significant_lines};
use ofedup_model::{
    Change, Finding, Needs, Resource, RuleId, Snapshot,
    change::Replacement,
    setup::{
        Content,
        lnet::{Lnet, OPTIONS_FILE, SERVICE_FILE},
    },
};

use crate::{Declared, Draft, Node};

impl Declared for Lnet {
    fn draft(&self, node: &Node<'_>, draft: &mut Draft<'_>) {
        let (snapshot, is_wanted) = (node.snapshot, !self.networks.is_empty());
        // The file comes with Lustre's packages, and only their service reads it.
        let present = match snapshot.setup.files.get(SERVICE_FILE) {
            Some(Content::Text(text)) => Some(text.as_str()),
            Some(Content::Untouchable(why)) if is_wanted => {
                return draft.untouchable(SERVICE_FILE, why);
            }
            _ => (is_wanted && snapshot.setup.is_empty()).then_some(""),
        };
        let rest = match present.map(|text| COMMENTS.replaced(text, "")).transpose() {
            Ok(rest) => rest,
            Err(why) => return draft.untouchable(SERVICE_FILE, why),
        };
        if let Some(origin) = competitor(snapshot, rest.as_deref()).filter(|_| is_wanted) {
            let message = format!("{origin} sets LNet's networks too");
            let remedy = "remove those networks there, or take `lnet` out of the cluster file";
            return draft.findings.push(Finding::error(RuleId::ProfileInTheWay, message, remedy));
        }
        let mut is_changed = false;
        if is_wanted || snapshot.setup.text(OPTIONS_FILE).is_some() {
            is_changed |=
                draft.file(OPTIONS_FILE, is_wanted.then(|| options(self)), Needs::Nothing);
        }
        // The block comes first, since the site's routes and peers need their networks.
        let block = COMMENTS.replaced("", &yaml(self)).unwrap_or_default();
        if let Some(text) =
            rest.map(|rest| block + &rest).filter(|it| is_wanted || present != Some(it))
        {
            is_changed |= draft.file(SERVICE_FILE, Some(text), Needs::Nothing);
        }
        let running = Vec::from_iter(snapshot.system.iter().flat_map(|it| &it.lnet_addresses));
        if !running.is_empty() && (is_changed || !self.unmet(snapshot).is_empty()) {
            let wanted = nids(self, snapshot);
            let lost = running.iter().filter(|nid| !wanted.contains(nid));
            let ours = snapshot.setup.text(OPTIONS_FILE).unwrap_or_default();
            let ours = ofedup_formats::lnet::from_options("", ours);
            let is_known = |name: &str| {
                self.networks.contains_key(name) || ours.iter().any(|it| it.name == name)
            };
            if let Some(nid) =
                running.iter().find(|nid| !nid.rsplit('@').next().is_some_and(is_known))
            {
                let message = format!(
                    "LNet runs with {nid}, whose network the cluster file does not declare"
                );
                let remedy = "declare that network too, or take it down with `lnetctl net del` if it is not needed";
                draft.findings.push(Finding::error(RuleId::ProfileInTheWay, message, remedy));
            }
            let before = Vec::from_iter(running.iter().map(|nid| nid.as_str())).join(" ");
            let after = if is_wanted {
                wanted.join(" ")
            } else {
                "with the site's own networks".to_owned()
            };
            let values = Replacement::new(&*before, &*after);
            draft.changes.push(Change {
                expected_losses: lost
                    .filter_map(|nid| Some(nid.split_once('@')?.0.into()))
                    .collect(),
                ..Change::new(Resource::LoadedModule { name: "lnet".into(), values }, Needs::Reboot)
            });
        }
    }

    /// LNet may wait for its first mount, and has then lost nothing.
    fn unmet(&self, snapshot: &Snapshot) -> Vec<String> {
        let running = snapshot.system.as_ref().map(|system| &system.lnet_addresses);
        let Some(running) = running.filter(|all| !all.is_empty()) else { return Vec::new() };
        let absent = nids(self, snapshot).into_iter().filter(|nid| !running.contains(nid));
        absent.map(|nid| format!("LNet runs without {nid}")).collect()
    }
}

/// The place where the site configures LNet's networks. `rest` is `lnet.conf` without our block.
fn competitor(snapshot: &Snapshot, rest: Option<&str>) -> Option<String> {
    let mut origins = snapshot.settings.lnet.iter().map(|network| &network.origin);
    let elsewhere =
        origins.find(|it| !it.starts_with(OPTIONS_FILE) && !it.starts_with(SERVICE_FILE));
    let has_networks = significant_lines(rest.unwrap_or_default())
        .any(|(_, line)| ["net:", "ip2nets:"].contains(&line.trim()));
    elsewhere.cloned().or(has_networks.then(|| SERVICE_FILE.to_owned()))
}

/// The LNet address of each interface that has an IPv4 address now.
fn nids(lnet: &Lnet, snapshot: &Snapshot) -> Vec<String> {
    let nid = |network: &String, interface: &String| {
        let addresses = snapshot.setup.network.addresses.as_ref()?.get(interface)?;
        Some(format!("{}@{network}", addresses.iter().find(|it| it.addr().is_ipv4())?.addr()))
    };
    let all = lnet.networks.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
    all.filter_map(|(network, interface)| nid(network, interface)).collect()
}

fn options(lnet: &Lnet) -> String {
    let networks = lnet.networks.iter().map(|(name, all)| format!("{name}({})", all.join(",")));
    format!(
        "# Written by ofedup.\noptions lnet networks=\"{}\"\n",
        Vec::from_iter(networks).join(",")
    )
}

/// The form that `lnetctl export` writes.
fn yaml(lnet: &Lnet) -> String {
    let interface = |name: &String| format!("        - interfaces:\n              0: {name}\n");
    let networks = String::from_iter(lnet.networks.iter().map(|(name, all)| {
        format!(
            "    - net type: {name}\n      local NI(s):\n{}",
            String::from_iter(all.iter().map(interface))
        )
    }));
    if networks.is_empty() { networks } else { format!("net:\n{networks}") }
}
