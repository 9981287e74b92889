//! This machine has no IPoIB. So each manager reads the IPoIB files, and then really switches the
//! Ethernet interface of a RoCE port.

use crate::{
    assert_mentions,
    node::{Node, network},
    plans::two_rails_and_a_partition,
    sandbox::{run, switching},
};

pub const NETWORK_MANAGER: &str = "
    printf '[main]\\nno-auto-default=*\\nauth-polkit=false\\ndns=none\\n' >/run/nm.conf
    chmod 600 /etc/NetworkManager/system-connections/*
    NetworkManager --no-daemon --config /run/nm.conf >/run/log 2>&1 &
    await 'nmcli general status | grep connect'\n";
pub const NETWORKD: &str = "
    /lib/systemd/systemd-networkd >/run/log 2>&1 &
    await 'grep Enumeration /run/log'\n";

/// systemd 252 does not know a port's `[IPoIB]` section, which is why udev sets the mode too.
fn complains(log: &str) -> bool {
    let mut lines =
        log.lines().filter(|line| !line.contains(".network:") || !line.contains("section 'IPoIB'"));
    lines.any(|line| line.contains("/etc/") || line.contains("ib0:") || line.contains("ib0.8012"))
}

/// What a judge prints for our files, and for the same with `damage` done to them by sed.
fn verdicts(service: &str, judge: &str, damage: &str) -> [String; 2] {
    let node =
        Node::with(&[service], &[("etc/network/interfaces", "")]).port(1, "ib0").port(2, "ib1");
    node.converge(&two_rails_and_a_partition());
    let sound = run(node.root(), judge);
    node.0.shell(&format!("find etc -type f -exec sed -i '{damage}' {{}} +"));
    [sound, run(node.root(), judge)]
}

#[test]
fn network_manager_accepts_the_keyfiles() {
    let judge = format!(
        "{NETWORK_MANAGER}for name in ib0 ib1 ib0.8012; do nmcli -g connection.interface-name,infiniband.mtu,\
         infiniband.transport-mode,infiniband.p-key,infiniband.parent,ipv4.addresses,ipv6.addresses \
         -e no connection show ofedup-$name | xargs; done"
    );
    let [sound, damaged] = verdicts("NetworkManager", &judge, "s/p-key=32786/p-key=32787/");
    assert_mentions(
        &sound,
        &[
            "ib0 65520 connected default 10.3.0.1/24 fd00:3::1/64\n",
            "ib1 auto datagram default 10.4.0.1/24\n",
        ],
    );
    assert_mentions(&sound, &["ib0.8012 2044 datagram 0x8012 ib0 10.5.0.1/24\n"]);
    assert!(!damaged.contains("0x8012"), "{damaged}");
}

#[test]
fn netplan_accepts_the_yaml() {
    let judge = format!(
        "netplan generate || exit 0\n{NETWORKD}cat /run/systemd/network/10-netplan-ib0.network /run/log"
    );
    let [sound, damaged] = verdicts("netplan", &judge, "s/: connected/: joined/");
    assert_mentions(
        &sound,
        &["Address=10.3.0.1/24", "Address=fd00:3::1/64", "MTUBytes=65520", "Mode=connected"],
    );
    assert!(!complains(&sound), "{sound}");
    assert_mentions(&damaged, &["90-ofedup-ib0.yaml", "Error"]);
}

#[test]
fn networkd_accepts_the_units() {
    let damage = "s/^PartitionKey=/PKey=/; s/^Mode=datagram/Mode=joined/; s/^IPoIB=ib0/IPoIB=ib9/";
    let [sound, damaged] = verdicts("systemd-networkd", &format!("{NETWORKD}cat /run/log"), damage);
    assert!(!complains(&sound), "{sound}");
    assert_mentions(&damaged, &["PKey", "joined", "ib9.8012"]);
}

#[test]
fn ifupdown_accepts_the_stanzas() {
    let [sound, damaged] =
        verdicts("networking", "ifup --no-act --all || true", "s/inet6 static/inet6 fixed/");
    assert_mentions(
        &sound,
        &[
            "addr add 10.3.0.1/255.255.255.0",
            "addr add fd00:3::1/64",
            "addr add 10.4.0.1/",
            "addr add 10.5.0.1/",
        ],
    );
    assert!(sound.find("echo connected").unwrap() < sound.find("mtu 65520").unwrap());
    assert!(
        sound.contains("echo 0x8012 >/sys/class/net/ib0/create_child") && !sound.contains("ifup:"),
        "{sound}"
    );
    assert_mentions(&damaged, &["unknown"]);
}

#[test]
fn udev_names_the_port_whatever_the_first_bytes_of_its_address() {
    let node = Node::with(&["systemd-networkd"], &[]).port(1, "ibp1s0").port(2, "ibp1s0d1");
    node.converge(&network(3, "fast", "port = 1\nmode = 'connected'"));
    let script = r"mount --bind sys /sys; cd /sys/devices/net; cp -r ibp1s0 ibp1s0.8001
        sed -i s/^80:00:00:4c/a0:00:01:00/ ibp1s0/address
        for name in *; do
            ln -s ../../../class/net $name/subsystem; printf 'INTERFACE=%s\nIFINDEX=999\n' $name >$name/uevent
            echo $name $(SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test $PWD/$name 2>&1 | grep -c ofedup.*NAME..fast) $(cat $name/mode)
        done";
    assert_eq!(
        run(node.root(), script),
        "ibp1s0 1 connected\nibp1s0.8001 0 datagram\nibp1s0d1 0 datagram\n"
    );
}

/// From the site's profile to ours, back, and then to another address and to none. Each step runs
/// twice, as it may after a crash. Nothing may happen to eth0 meanwhile.
fn switches(service: &str, files: &[(&str, &str)], start: &str) {
    let node = Node::with(&[service], files).roce();
    node.0.shell("cp -r etc before");
    let file = network(3, "eth1", "mtu = 1400");
    let [first, second, third] =
        [&*file, &file.replace("0.1'", "0.5'"), ""].map(|file| node.converge(file));
    node.0.shell("rm -r etc; mv before etc");
    let expect = |state: &str| {
        format!(
            "await '[ \"$(addresses eth1) $(cat /sys/class/net/eth1/mtu)\" = \"{state}\" ]' || {{ ip address; cat /run/log; exit 1; }}\n"
        )
    };
    let mut script =
        format!("{start}{}await 'addresses eth0 | grep 10.9'\n", expect("10.3.0.50/24 1500"));
    // A manager that configures eth0 again drops this address, or logs that it does so.
    script += "ip address add 10.8.0.1/24 dev eth0; sleep 2; : >/run/log\n";
    for (changes, undoes, state) in [
        (&first, false, "10.3.0.1/24 1400"),
        (&first, true, "10.3.0.50/24 1500"),
        (&first, false, "10.3.0.1/24 1400"),
        (&second, false, "10.3.0.5/24 1400"),
        (&second, true, "10.3.0.1/24 1400"),
    ] {
        script += &(switching(changes, undoes) + &expect(state)).repeat(2);
    }
    script += &switching(&third, false);
    script +=
        "sleep 2; echo \"left: $(addresses eth1), $(addresses eth0), $(grep -ac eth0 /run/log)\"";
    assert_mentions(&run(node.root(), &script), &["left: , 10.9.0.1/24 10.8.0.1/24, 0\n"]);
}

#[test]
fn network_manager_switches_one_interface() {
    let keyfile = |name, address| {
        format!(
            "[connection]\nid={name}\ntype=ethernet\ninterface-name={name}\n[ipv4]\nmethod=manual\naddress1={address}\n[ipv6]\nmethod=disabled\n"
        )
    };
    let files = [
        ("etc/NetworkManager/system-connections/eth0", &*keyfile("eth0", "10.9.0.1/24")),
        ("etc/NetworkManager/system-connections/eth1", &keyfile("eth1", "10.3.0.50/24")),
    ];
    switches("NetworkManager", &files, NETWORK_MANAGER);
}

#[test]
fn networkd_switches_one_interface() {
    let files = [
        (
            "etc/systemd/network/a.network",
            "[Match]\nName=eth0\n[Network]\nAddress=10.9.0.1/24\nLinkLocalAddressing=no\n",
        ),
        ("etc/systemd/network/b.network", "[Match]\nName=eth1\n[Network]\nAddress=10.3.0.50/24\n"),
    ];
    switches("systemd-networkd", &files, NETWORKD);
}

#[test]
fn netplan_switches_one_interface() {
    let yaml = "network:\n  version: 2\n  ethernets:\n    eth0:\n      addresses: [10.9.0.1/24]\n      link-local: []\n    \
                fast:\n      match: {name: eth1}\n      addresses: [10.3.0.50/24]\n";
    switches("netplan", &[("etc/netplan/50.yaml", yaml)], &format!("netplan generate\n{NETWORKD}"));
}

#[test]
fn ifupdown_switches_one_interface() {
    let text = "auto eth0 eth1\niface eth1 inet static\n address 10.3.0.50/24\niface eth0 inet static\n address 10.9.0.1/24\n";
    let start = "mkdir /etc/network/if-{pre-up,up,down,post-down}.d; ifup --all\n";
    switches("networking", &[("etc/network/interfaces", text)], start);
}
