//! The QoS of RoCE ports. No setting outlasts a boot, so each port has a unit that its interface starts.

use std::collections::{BTreeMap, BTreeSet};

use ofedup_model::{
    Change, Finding, Needs, RuleId, Snapshot,
    change::{Commands, LiveCommands, Replacement},
    names::is_plain,
    setup::qos::*,
};

use crate::{Declared, Draft, Node, draft::live_setting};

type Shown = BTreeMap<String, String>;

impl Declared for Qos {
    fn draft(&self, node: &Node<'_>, draft: &mut Draft<'_>) {
        let facts = &node.snapshot.setup;
        let script = (!self.ports.is_empty()).then(|| include_str!("../assets/qos.sh").to_owned());
        if script.is_some() || facts.text(SCRIPT_FILE).is_some() {
            draft.file(SCRIPT_FILE, script, Needs::Nothing);
        }
        let units =
            facts.files.keys().filter_map(|path| interface_of_unit(path.rsplit('/').next()?));
        let interfaces =
            units.filter(|name| is_plain(name)).chain(self.ports.keys().map(String::as_str));
        for interface in BTreeSet::from_iter(interfaces) {
            let (values, path) =
                (self.ports.get(interface), format!("{UNIT_DIRECTORY}/{}", unit_name(interface)));
            let shown = facts.qos.ports.as_ref().and_then(|ports| ports.get(interface));
            let declared = values.zip(shown);
            draft
                .findings
                .extend(declared.and_then(|(values, shown)| unsupported(interface, values, shown)));
            let trigger = values
                .map(|_| format!("# Written by ofedup.\n[Unit]\nWants={}\n", unit_name(interface)));
            let is_changed = draft.file(&trigger_file(interface), trigger, Needs::Nothing)
                | draft.file(&path, values.map(|values| unit(interface, values)), Needs::Drain);
            let has_drifted =
                declared.is_some_and(|(values, shown)| !differences(values, shown).is_empty());
            if (is_changed || has_drifted) && !facts.is_empty() {
                draft.changes.push(setting(interface, values, facts.text(&path).is_some()));
            }
        }
    }

    fn unmet(&self, snapshot: &Snapshot) -> Vec<String> {
        let Some(ports) = &snapshot.setup.qos.ports else { return Vec::new() };
        let of_port = |(interface, values): (&String, _)| {
            let lacks = differences(values, ports.get(interface).unwrap_or(&Shown::new()));
            Vec::from_iter(lacks.into_iter().map(|lack| format!("{interface} {lack}")))
        };
        self.ports.iter().flat_map(of_port).collect()
    }
}

fn dscp_entry(values: &QosValues) -> Option<String> {
    Some(format!("{}:{}", values.traffic_class? >> 2, values.priority?))
}

/// The declared values by their names, as a port shows them.
fn wanted(values: &QosValues) -> Vec<(&'static str, String)> {
    let trust =
        values.trust.map(|trust| if trust == Trust::Dscp { "dscp" } else { "pcp" }.to_owned());
    let all = [
        (TRUST, trust),
        (DSCP_MAP, dscp_entry(values)),
        (PFC, values.pfc.as_ref().map(priority_list)),
        (ECN, values.ecn.as_ref().map(priority_list)),
        (TOS, values.traffic_class.map(|class| class.to_string())),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn differences(values: &QosValues, shown: &Shown) -> Vec<String> {
    let difference = |(name, wanted): (&str, String)| match shown.get(name) {
        // The map may have entries for other traffic.
        Some(map) if name == DSCP_MAP && map.split(',').any(|entry| entry == wanted) => None,
        Some(value) if *value == wanted => None,
        Some(value) => Some(format!("has the {name} {value}, not {wanted}")),
        None => Some(format!("does not show its {name}, which should be {wanted}")),
    };
    let class = values.traffic_class.filter(|_| shown.contains_key(TRAFFIC_CLASS));
    let class = class.filter(|class| {
        !shown[TRAFFIC_CLASS].lines().any(|it| it == format!("Global tclass={class}"))
    });
    let class = class.map(|class| (TRAFFIC_CLASS, class.to_string()));
    wanted(values).into_iter().chain(class).filter_map(difference).collect()
}

/// The ToS is left out, since it shows only once it has been set.
fn unsupported(interface: &str, values: &QosValues, shown: &Shown) -> Option<Finding> {
    let needs = [
        (DSCP_MAP, values.trust.is_some(), "trust"),
        (PFC, values.pfc.is_some(), "pfc"),
        (ECN, values.ecn.is_some(), "ecn"),
    ];
    let (name, _, key) =
        needs.into_iter().find(|(name, is_due, _)| *is_due && !shown.contains_key(*name))?;
    let (why, remedy) = match name {
        ECN => ("its driver has no files for ECN", "roll NVIDIA's stack out first"),
        _ => (
            "`dcb` is missing, or cannot read that interface",
            "see why `dcb pfc show dev INTERFACE` fails",
        ),
    };
    let message = format!("`{key}` cannot be set on {interface}, since {why}");
    Some(Finding::error(
        RuleId::QosUnsupported,
        message,
        format!("{remedy}, or take `{key}` out of the network's `qos`"),
    ))
}

fn unit(interface: &str, values: &QosValues) -> String {
    let arguments = [
        (values.trust == Some(Trust::Pcp)).then(|| " trust=pcp".to_owned()),
        dscp_entry(values).map(|entry| format!(" dscp-prio={entry}")),
        values.pfc.as_ref().map(|list| format!(" pfc={}", priority_list(list))),
        values.ecn.as_ref().map(|list| format!(" ecn={}", priority_list(list))),
        values.traffic_class.map(|class| format!(" class={class}")),
    ];
    format!(
        "# Written by ofedup.\n[Unit]\nDescription=ofedup: QoS of {interface}\nAfter=openibd.service\n\
         Before=remote-fs-pre.target lnet.service slurmd.service kubelet.service\n\n\
         [Service]\nType=oneshot\nExecStart=/bin/sh {SCRIPT_FILE} {interface}{}\n",
        String::from_iter(arguments.into_iter().flatten())
    )
}

fn setting(interface: &str, values: Option<&QosValues>, had_unit: bool) -> Change {
    let words = |words: &[&str]| Vec::from_iter(words.iter().map(|word| (*word).to_owned()));
    let switch = |has_unit: bool| {
        let start = has_unit.then(|| words(&["systemctl", "start", "--", &unit_name(interface)]));
        Commands {
            // With no settings, the script only puts the earlier values back.
            stop: vec![words(&["sh", SCRIPT_FILE, interface])],
            start: [words(&["systemctl", "daemon-reload"])].into_iter().chain(start).collect(),
        }
    };
    let commands = LiveCommands { apply: switch(values.is_some()), undo: switch(had_unit) };
    let after = values.map_or("the values from before ofedup".to_owned(), |values| {
        Vec::from_iter(wanted(values).iter().map(|(name, value)| format!("{name} {value}")))
            .join(", ")
    });
    let values = Replacement::new("its earlier values", &*after);
    Change::new(live_setting(format!("QoS of {interface}"), values, commands), Needs::Drain)
}
