//! Rails in one subnet, a VLAN, a ToS, a device's name and `[boot]`, on real kernels.

use crate::{
    lab::{Disk, LabSite, SSH, assert_same_lines, phases},
    site::{assert_mentions, in_box_stack},
};

/// Two ports on the same wire, with the addresses that the cluster file will declare. eth1 keeps out of
/// it, since its own device would claim the addresses of the interfaces on top of it.
const TWO_RAILS: &str = r#"number=$(hostname | tr -d node); rdma link delete rxe0
    sysctl -q net.ipv4.conf.eth1.arp_ignore=1
    for rail in 0 1; do
        printf '[Match]\nName=rail%s\n[Network]\nAddress=10.7.0.%s/24\n' $rail $((10 * rail + number)) \
            >/etc/systemd/network/rail$rail.network
        networkctl reload; ip link add rail$rail link eth1 type macvlan
        until ip address show rail$rail | grep -q 10.7; do sleep 1; done
        rdma link add rxe$rail type rxe netdev rail$rail
    done"#;

const SHARED_SUBNET: &str = "
    [network.first]\nsubnet = '10.7.0.0/24'\ninterface = 'rail0'\nassign = [{ nodes = 'node[1-2]', from = '10.7.0.1' }]
    [network.second]\nsubnet = '10.7.0.0/24'\ninterface = 'rail1'\nassign = [{ nodes = 'node[1-2]', from = '10.7.0.11' }]
    routes = [{ to = '10.64.0.0/10', via = 'last' }]\n";

const AT_EACH_BOOT: &str = "
    [network.tagged]\nsubnet = '10.3.0.0/24'\ninterface = 'eth1'\nvlan = 100\nprefix = 31\ndevice_name = 'rail0'
    routes = [{ to = '10.64.0.0/10', via = 'peer' }]\nqos.dscp = 26\nassign = [{ nodes = 'node1', from = '10.3.0.0' }]
    [boot]\nmodules = ['dummy']\narguments = ['iommu=pt', 'nokaslr']\n";

const STATE: &str = "ip rule; ip -4 route show table all | sort; grep . /proc/sys/net/ipv4/conf/*/arp_* /proc/sys/net/ipv4/conf/*/rp_filter
    ls /sys/class/infiniband; find /etc/sysctl.d /etc/systemd /etc/udev /etc/modules-load.d -type f -exec md5sum {} +";

/// Whether `rping` passes between the nodes' ports of one rail, and through their own devices.
fn carries_rping(lab: &LabSite, rail: u32) -> bool {
    let counter = format!("cat /sys/class/infiniband/rxe{rail}/ports/1/hw_counters/rcvd_pkts");
    let received = || ["node1", "node2"].map(|node| lab.on(node, &counter).parse::<u32>().unwrap());
    let (before, [client, server]) =
        (received(), [1, 2].map(|node| format!("10.7.0.{}", 10 * rail + node)));
    let rping = format!("timeout 40 rping -a {server} -p 7001 -C 20 -V");
    lab.on("node2", &format!("ip neigh flush all; systemd-run {rping} -s; sleep 8"));
    let said = lab.on(
        "node1",
        &format!("ip neigh flush all; {rping} -c -I {client} 2>&1 && echo passed || true"),
    );
    lab.on("node2", "systemctl stop 'run-*.service'; systemctl reset-failed");
    let after = received();
    eprintln!("rping: {said}; rxe{rail} had received {before:?} and has {after:?}");
    said.ends_with("passed") && (0..2).all(|node| after[node] >= before[node] + 20)
}

fn differences(lab: &LabSite) -> String {
    let report = lab.command(&format!("doctor -w node1 {SSH}")).output().unwrap();
    String::from_utf8(report.stdout).unwrap()
}

#[test]
#[ignore = "two machines"]
fn rails_in_one_subnet_take_their_own_ports_until_the_rollback() {
    let stack = in_box_stack() + "[gate]\nbandwidth = false\n";
    let lab = LabSite::with_packages("node[1-2]", Disk::NewKernel, &stack, &["perftest"]);
    let before = ["node1", "node2"].map(|node| (lab.on(node, TWO_RAILS), lab.on(node, STATE)).1);
    // Both ports answer ARP for both addresses, and the same one is the first each time.
    assert!(!(0..2).all(|rail| carries_rping(&lab, rail)));

    lab.declare(&(stack.clone() + SHARED_SUBNET));
    assert_mentions(
        &lab.nodes(0, "plan")[0].to_string(),
        &["arp_ignore=1", "`gate.bandwidth` is false"],
    );
    assert_eq!(phases(&lab.nodes(0, "rollout --yes")), ["done", "done"]);
    assert!((0..2).all(|rail| carries_rping(&lab, rail)));
    assert!(!differences(&lab).contains("setup-differs"), "{}", differences(&lab));
    lab.on("node1", "ip rule delete from 10.7.0.11; sysctl -q net.ipv4.conf.rail0.arp_announce=0");
    assert_mentions(&differences(&lab), &["there is no rule", "rail0 has arp_announce=0"]);
    assert_eq!(phases(&lab.nodes(0, "rollback --yes")), ["rolled-back", "rolled-back"]);
    for (node, before) in ["node1", "node2"].iter().zip(&before) {
        assert_same_lines(&lab.on(node, STATE), before);
    }
}

#[test]
#[ignore = "three reboots"]
fn a_vlan_a_tos_a_devices_name_and_boot_settings_outlast_a_boot_and_are_undone() {
    let stack = in_box_stack() + "[gate]\nbandwidth = false\n";
    let lab = LabSite::with_packages("node1", Disk::NewKernel, &stack, &["perftest"]);
    // The gate refuses a new name while a file has the old one, so the lab's unit must spell it otherwise.
    lab.on("node1", r"sed -i 's/rxe0/\\x72xe0/' /etc/systemd/system/soft-roce.service");
    // The group keeps its drivers, so only the node can say which modules there are.
    let without_stack = |keys: &str| {
        lab.declare(keys);
        lab.write("ofedup.toml", &lab.read("ofedup.toml").replace("stack = \"next\"\n", ""));
    };
    let before = lab.on("node1", STATE);
    without_stack(&(stack + AT_EACH_BOOT));
    assert_eq!(phases(&lab.nodes(0, "rollout --yes")), ["done"]);
    let shown = "cd /sys/kernel/config/rdma_cm; mkdir rail0; cat /proc/cmdline rail0/ports/1/default_roce_tos
        rmdir rail0; lsmod; ip route";
    assert_mentions(
        &lab.on("node1", shown),
        &["iommu=pt", "nokaslr", "\n104\n", "dummy", "via 10.3.0.1 dev eth1.100"],
    );
    assert_eq!(lab.nodes(0, "plan")[0]["changed"], false);
    assert_eq!(phases(&lab.nodes(0, "rollback --yes")), ["rolled-back"]);
    assert_same_lines(&lab.on("node1", STATE), &before);
    assert!(!lab.on("node1", "cat /proc/cmdline").contains("nokaslr"));
}
