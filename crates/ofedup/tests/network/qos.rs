//! QoS: what the cluster file refuses, and the script against a double of `dcb`.

use std::collections::BTreeMap;

use ofedup_model::Needs;

use crate::{
    Directory, assert_mentions,
    node::{Node, network, plan},
    sandbox::run,
};

const LOSSLESS: &str = "qos = { trust = 'dscp', dscp = 26, pfc = [3] }";

#[test]
fn values_that_contradict_each_other_are_refused_at_their_line() {
    for (keys, cause) in [
        ("qos.dscp = 26\nqos.traffic_class = 41", "41 means DSCP 10"),
        ("qos.dscp = 26\nqos.pfc = [4]", "RoCE has priority 3"),
        ("qos.pfc = [0, 0, 0, 1, 0, 0, 0, 0]", "each priority once"),
        ("qos.dscp = 26\nqos.trust = 'dscp'\nqos.pfc = [4]", "RoCE has priority 3"),
        (
            "qos.dscp = 26\nqos.trust = 'dscp'\nqos.priority = 5\nqos.ecn = [3]",
            "RoCE has priority 5",
        ),
        ("qos.trust = 'pcp'\nqos.priority = 3", "only with trust"),
        ("qos.trust = 'pcp'\nqos.pfc = [3]", "no `vlan`"),
        ("qos.trust = 'dscp'", "say which DSCP"),
        ("qos.dscp = 106", "from 0 to 63"),
        ("qos.pfc = [8]", "from 0 to 7"),
        ("qos = {}", "declares nothing"),
        ("link_layer = 'infiniband'\nvlan = 7", "for Ethernet"),
        ("mode = 'connected'\nlink_layer = 'ethernet'", "no `mode`"),
        ("vlan = 4095", "from 1 to 4094"),
        (
            "routes = [{ to = '10.0.0.0/8', via = '10.9.0.1' }]",
            "another address in the subnet of n1",
        ),
        ("routes = [{ to = '10.0.0.0/8', via = 'peer' }]", "point-to-point"),
        ("routes = [{ to = '10.0.0.0/8', via = 'first' }]", "another address"),
        ("routes = [{ to = 'fd00::/8', via = 'last' }]", "no address of this family"),
        ("prefix = 16", "from 24 to 31"),
        ("lnet = 'ib0'", "LNet network"),
        ("port = 'mlx5_0'\ndevice_name = 'rail0'", "PCI address"),
    ] {
        let file = format!("[group.all]\nnodes = 'n[1-2]'\n{}", network(3, "eth1", keys));
        let site = Directory::with(&[("ofedup.toml", &file)]);
        let said = site.json(2, "render --out files")["error"].as_str().unwrap().to_owned();
        assert_mentions(&said, &[cause, &format!("ofedup.toml:{}", file.lines().count())]);
    }
}

#[test]
fn only_declared_values_are_set_and_the_earlier_ones_come_back() {
    let node = Node::with(&["systemd-networkd"], &[("bin/dcb", include_str!("dcb.sh"))]).roce();
    let line_of = |keys: &str| {
        node.converge(&network(3, "eth1", keys));
        let unit = node.read("etc/systemd/system/ofedup-qos-eth1.service");
        // The ToS needs a kernel with RDMA, which `real::roce` has.
        unit.split_once("ExecStart=").unwrap().1.split(" class=").next().unwrap().trim().to_owned()
    };
    let lines = ["qos.pfc = []", "qos.trust = 'pcp'", LOSSLESS].map(line_of).join("; show; ");
    let script = format!(
        r#"chmod +x bin/dcb; PATH=$PWD/bin:$PATH; mkdir /run/dcb
        printf '26:2\n48:6\n' >/run/dcb/eth1.app; echo 0:off 1:on 2:off 3:off 4:off 5:off 6:off 7:off >/run/dcb/eth1.pfc
        show() {{ echo $(sort -n /run/dcb/eth1.app) / $(grep -o '.:on' /run/dcb/eth1.pfc); }}
        {lines}; show; sh /etc/ofedup/qos.sh eth1; show"#
    );
    assert_eq!(
        run(node.root(), &script),
        "26:2 48:6 /\n/ 1:on\n26:3 48:6 / 3:on\n26:2 48:6 / 1:on\n"
    );

    node.converge(&network(3, "eth1", ""));
    assert_eq!(node.0.output("grep -rl qos etc || true"), "");
}

#[test]
fn a_port_that_has_drifted_is_set_again_and_one_without_dcb_is_refused() {
    let node = Node::with(&["systemd-networkd"], &[]).roce();
    let file = network(3, "eth1", LOSSLESS);
    node.converge(&file);
    let setup = node.setup(&file);
    let showing = |values: &[(&str, &str)]| {
        let mut snapshot = node.snapshot(&setup);
        let shown = values.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        snapshot.setup.qos.ports = Some([("eth1".into(), BTreeMap::from_iter(shown))].into());
        (plan(&setup, &snapshot), format!("{:?}", ofedup_setup::unmet(&setup, &snapshot)))
    };
    let mut values = [
        ("trust", "dscp"),
        ("DSCP priorities", "26:3,48:6"),
        ("PFC priorities", "3"),
        ("ToS", "104"),
    ];
    assert_eq!(showing(&values), (Default::default(), "{}".to_owned()));
    values[2].1 = "none";
    let (planned, unmet) = showing(&values);
    assert_eq!(Vec::from_iter(planned.changes.iter().map(|change| change.needs)), [Needs::Drain]);
    assert_mentions(&unmet, &["eth1 has the PFC priorities none, not 3"]);
    assert_eq!(showing(&[]).0.findings[0].rule.name(), "qos-unsupported");
}
