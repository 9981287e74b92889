//! VLANs, routes, rules and LNet for several rails. The real managers judge the files.

use ofedup_model::change::ResourceKind;

use crate::{
    Directory, assert_mentions,
    managers::{NETWORK_MANAGER, NETWORKD},
    node::{Node, network},
    sandbox::{run, switching},
};

/// Two rails in one subnet, for IPv4 and IPv6, each with a route.
fn shared_subnet() -> String {
    let keys = "subnet6 = 'fd00:3::/64'\n\
                routes = [{ to = '10.64.0.0/10', via = 'last' }, { to = 'fd00:9::/48', via = 'fd00:3::fe' }]";
    network(3, "eth1", keys)
        + &network(3, "eth2", keys).replace("net3", "second").replace("0.1'", "0.11'")
}

fn two_ports(service: &str, files: &[(&str, &str)]) -> Node {
    let node = Node::with(&[service], files).roce();
    node.write("sys/class/infiniband/rxe1/ports/1/link_layer", "Ethernet");
    node.write("sys/class/infiniband/rxe1/ports/1/gid_attrs/ndevs/0", "eth2");
    node.write("sys/class/net/eth2/type", "1");
    node
}

/// The kernel is asked which way each source takes, after the change and after its undo.
fn routes_by_source(service: &str, files: &[(&str, &str)], start: &str) {
    let node = two_ports(service, files);
    node.0.shell("cp -r etc before");
    let changes = node.converge(&shared_subnet());
    node.0.shell("rm -r etc; mv before etc");
    let ways = "for pair in 10.3.0.99/10.3.0.1 10.3.0.99/10.3.0.11 10.65.0.1/10.3.0.1 10.65.0.1/10.3.0.11 \
                fd00:9::1/fd00:3::1 fd00:9::1/fd00:3::b; do \
                ip route get ${pair%/*} from ${pair#*/} | grep -o 'dev [^ ]* table'; done | cut -c 5-8 | xargs";
    let left = "{ ip rule; ip -6 rule; ip route show table all; } | grep -E '[0-9]{6}'";
    let report = "|| { ip address; ip rule; ip route show table all; cat /run/log; exit 1; }";
    let applied = format!(
        "{}await '[ \"$(ways)\" = \"eth1 eth2 eth1 eth2 eth1 eth2\" ]' {report}\n",
        switching(&changes, false)
    );
    let script = format!(
        "ip link add eth2 type veth peer name eth2 netns peer; ip -n peer link set eth2 up
        ways() {{ {ways}; }}; left() {{ {left}; }}; export -f ways left
        {start}{applied}{applied}ip rule | grep -c '^1000:'\n{}await '! left' {report}",
        switching(&changes, true)
    );
    assert!(run(node.root(), &script).lines().any(|line| line == "2"));
}

#[test]
fn network_manager_routes_each_rail_by_its_source() {
    let other = "[connection]\nid=eth0\ntype=ethernet\ninterface-name=eth0\n[ipv4]\nmethod=manual\naddress1=10.9.0.1/24\n";
    let files = [("etc/NetworkManager/system-connections/eth0", other)];
    routes_by_source("NetworkManager", &files, NETWORK_MANAGER);
}

#[test]
fn networkd_routes_each_rail_by_its_source() {
    routes_by_source("systemd-networkd", &[], NETWORKD);
}

#[test]
fn netplan_routes_each_rail_by_its_source() {
    routes_by_source("netplan", &[("etc/netplan/50.yaml", "network: {version: 2}\n")], NETWORKD);
}

#[test]
fn ifupdown_routes_each_rail_by_its_source() {
    let start = "mkdir /etc/network/if-{pre-up,up,down,post-down}.d\n";
    routes_by_source("networking", &[("etc/network/interfaces", "")], start);
}

/// This machine's kernel may have no VLANs, so the managers only read the files. `real::roce` makes one.
#[test]
fn each_manager_accepts_a_vlan_on_a_point_to_point_link() {
    let keys =
        "vlan = 100\nmtu = 9000\nprefix = 31\nroutes = [{ to = '10.0.0.0/8', via = 'peer' }]";
    let file = network(3, "eth1", keys).replace("0.1'", "0.1', step = 2");
    let by_nmcli = format!(
        "{NETWORK_MANAGER}nmcli -g vlan.parent,vlan.id,802-3-ethernet.mtu,ipv4.addresses,ipv4.routes \
         connection show ofedup-eth1.100 | xargs; nmcli -g 802-3-ethernet.mtu connection show ofedup-eth1"
    );
    let by_networkd = format!(
        "export SYSTEMD_LOG_LEVEL=debug\n{NETWORKD}await 'grep \"eth1.100: Creating\" /run/log' || cat /run/log
        grep -E 'ofedup[^ ]*:' /run/log || echo accepted"
    );
    for (service, judge, expected) in [
        (
            "NetworkManager",
            &*by_nmcli,
            &["9000", "eth1 100", "10.3.0.1/31 10.0.0.0/8 10.3.0.0", "\n9000\n"][..],
        ),
        ("systemd-networkd", &by_networkd, &["accepted"]),
        ("netplan", &format!("netplan generate\n{by_networkd}"), &["accepted"]),
        (
            "networking",
            "ifup --no-act --all",
            &["type vlan id 100", "10.0.0.0/8 via 10.3.0.0 dev eth1.100"],
        ),
    ] {
        let node = Node::with(&[service], &[("etc/network/interfaces", "")]).roce();
        node.converge(&file);
        let said = run(node.root(), judge);
        assert!(!said.contains("Enumeration"), "{said}");
        assert_mentions(&said, expected);
    }
}

#[test]
fn ifcfg_and_wicked_get_files_of_routes_that_go_with_their_network() {
    for (service, directory, names) in [
        ("network", "network-scripts", "ifcfg-eth1 route-eth1 route6-eth1 rule-eth1 rule6-eth1"),
        ("wicked", "network", "ifcfg-eth1 ifroute-eth1 ifrule-eth1"),
    ] {
        let node = two_ports(service, &[]);
        node.converge(&shared_subnet());
        let list = format!("cd etc/sysconfig/{directory}; ls | grep eth1 | xargs");
        assert_eq!(node.0.output(&list).trim(), names);
        node.converge("");
        assert_eq!(node.0.output("grep -rl ofedup etc || true"), "");
    }
    let node = two_ports(
        "network",
        &[("etc/sysconfig/network-scripts/route-eth1", "default via 10.3.0.9\n")],
    );
    assert_mentions(&node.refusal(&shared_subnet()), &["route-eth1", "replace = true"]);
    node.converge(&shared_subnet().replace("subnet6", "replace = true\nsubnet6"));
    assert_eq!(node.read("etc/ofedup/replaced/route-eth1"), "default via 10.3.0.9\n");
}

#[test]
fn only_rails_that_overlap_get_rules_and_arp_settings_unless_the_site_does_that() {
    let ipoib = |file: &str| {
        let node = Node::with(&["systemd-networkd"], &[]).port(1, "ib0").port(2, "ib1");
        node.converge(file);
        node.0.output("grep -rhE 'From=|arp_ignore' etc | sort | xargs")
    };
    let shared = |keys| {
        network(3, "ib0", keys)
            + &network(3, "ib1", keys).replace("net3", "b").replace("0.1'", "0.11'")
    };
    assert_eq!(ipoib(&(network(3, "ib0", "") + &network(4, "ib1", ""))).trim(), "");
    assert_eq!(ipoib(&shared("source_routing = false")).trim(), "");
    assert_mentions(
        &ipoib(&shared("")),
        &["From=10.3.0.11/32", "net/ipv4/conf/ib1/arp_ignore = 1"],
    );
}

#[test]
fn lnet_takes_every_rail_and_the_sites_routes_stay() {
    let file = network(3, "ib0", "lnet = 'o2ib0'") + &network(4, "ib1", "lnet = 'O2IB'");
    let routes = "route:\n    - net: tcp\n      gateway: 10.3.0.9@o2ib\n";
    let node = Node::with(&["systemd-networkd"], &[("etc/lnet.conf", routes)])
        .port(1, "ib0")
        .port(2, "ib1");
    node.converge(&file);
    let networks = node.snapshot(&node.setup(&file)).settings.lnet;
    let read =
        Vec::from_iter(networks.iter().map(|it| (it.name.as_str(), it.interfaces.join(","))));
    assert_eq!(read, ["ib0,ib1", "ib0", "ib1"].map(|rails| ("o2ib", rails.to_owned())));
    assert!(node.read("etc/lnet.conf").ends_with(routes));
    node.converge(&network(3, "ib0", ""));
    assert_eq!(
        (node.read("etc/lnet.conf"), node.0.output("ls etc/modprobe.d")),
        (routes.into(), "".into())
    );

    node.write("etc/modprobe.d/lustre.conf", "options lnet networks=tcp(eth0)\n");
    assert_mentions(&node.refusal(&file), &["/etc/modprobe.d/lustre.conf:1"]);
}

#[test]
fn memlock_reaches_the_container_runtimes() {
    let units = ["containerd", "crio", "docker"]
        .map(|name| format!("usr/lib/systemd/system/{name}.service"));
    let node = Node::with(&[], &units.each_ref().map(|path| (path.as_str(), "[Service]\n")));
    let changes = node.converge("[memlock]\nlimit = 'unlimited'\n");
    let drop_ins = changes
        .iter()
        .filter(|it| it.resource == ResourceKind::File && it.name.contains(".service.d/"));
    assert_eq!(drop_ins.count(), 3);
}

#[test]
fn the_example_of_eight_rails_renders() {
    let file = include_str!("../../../../examples/roce-rails/ofedup.toml");
    let site = Directory::with(&[("ofedup.toml", file)]);
    site.json(0, "render --out files");
    assert_mentions(
        &site.output("cd files/gpu02/etc; cat netplan/* sysctl.d/* udev/rules.d/* systemd/system/*.service modules-load.d/*"),
        &["10.7.0.2/31", "via: \"10.7.0.3\"", "mtu: 9000", "rail7/arp_ignore", "0000:dc:00.0=mlx5_rail7", "dscp-prio=26:3", "nvidia_peermem"],
    );
}

#[test]
fn a_vlan_cannot_have_a_larger_mtu_than_the_sites_parent() {
    let parent = [("etc/systemd/network/a.network", "[Match]\nName=eth1\n")];
    let node = Node::with(&["systemd-networkd"], &parent).roce();
    assert_mentions(&node.refusal(&network(3, "eth1", "vlan = 7\nmtu = 9000")), &["eth1 has 1500"]);
    node.converge(&network(3, "eth1", "vlan = 7\nmtu = 1500"));
}
