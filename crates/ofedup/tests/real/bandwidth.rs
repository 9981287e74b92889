//! The real perftest over soft-RoCE, for the command and for the gate.

use crate::{
    lab::{Disk, LabSite, SSH, phases},
    site::{assert_mentions, in_box_stack, items, text, vendor_stack},
};

/// Two rails with a queue each. Emulation is far too uneven at full speed, so all are throttled alike.
const TWO_RAILS: &str = r#"number=$(hostname | tr -d node); rdma link delete rxe0
    for rail in 0 1; do
        ip link add rail$rail link eth1 type macvlan; ip address add 10.$rail.1.$number/24 dev rail$rail
        ip link set rail$rail up; rdma link add rxe$rail type rxe netdev rail$rail
        tc qdisc add dev rail$rail root tbf rate 2mbit burst 8k limit 1m
    done; sysctl -q net.ipv4.conf.all.arp_ignore=1"#;

#[test]
#[ignore = "four machines, and six measurements"]
fn one_throttled_port_of_eight_is_named_and_no_other_five_times_in_five() {
    let lab = LabSite::with_packages("node[1-4]", Disk::NewKernel, &in_box_stack(), &["perftest"]);
    (1..=4).for_each(|number| drop(lab.on(&format!("node{number}"), TWO_RAILS)));
    let not_ok = |code| {
        let report = lab.expect(code, &format!("bandwidth --all {SSH}"));
        let ports = items(&report["ports"]);
        eprintln!("{:?}", Vec::from_iter(ports.iter().map(|port| port["gbps"].as_f64())));
        assert!(
            ports.len() == 8 && ports.iter().all(|port| port["latency_us"].is_f64()),
            "{report:#}"
        );
        assert!(items(&report["pairs"]).iter().all(|pair| pair["bad_path"] == false), "{report:#}");
        let words = |port: &serde_json::Value| {
            ["node", "device", "verdict"].map(|key| text(&port[key])).join(" ")
        };
        Vec::from_iter(ports.iter().filter(|port| port["verdict"] != "ok").map(words))
    };
    assert_eq!(not_ok(0), [""; 0]);
    for (node, rail) in [("node3", 1), ("node1", 0), ("node2", 1), ("node4", 0), ("node3", 0)] {
        let throttle = |rate| {
            lab.on(
                node,
                &format!("tc qdisc change dev rail{rail} root tbf rate {rate} burst 8k limit 1m"),
            )
        };
        throttle("1mbit");
        assert_eq!(not_ok(1), [format!("{node} rxe{rail} slow")]);
        throttle("2mbit");
    }

    lab.on("node2", "systemd-run --uid=admin sleep 600");
    let busy = lab.expect(3, &format!("bandwidth -w node[1-2] {SSH}"));
    assert_mentions(&busy["ports"].to_string(), &["it is in use", "--allow node-busy"]);
}

#[test]
#[ignore = "builds the vendor-like OFED twice, and reboots three times"]
fn a_slow_driver_fails_its_canary_and_a_good_one_passes() {
    let stack = vendor_stack(&["rpcrdma"]);
    let lab = LabSite::with_packages("node1", Disk::NewKernel, &stack, &["perftest"]);
    let (source, before) =
        ("src/ofa/drivers/infiniband/sw/rxe/rxe_net.c", lab.fingerprint("node1"));
    let good = lab.read(source);
    let sending = "\tif ((is_request && (qp->req.state != QP_STATE_READY)) ||";
    assert!(good.contains(sending));
    lab.write(source, &good.replace(sending, &format!("\tmdelay(2);\n{sending}")));
    lab.build();
    let nodes = lab.failing_rollout(|_| ());
    assert_eq!(phases(&nodes), ["rolled-back"]);
    assert_mentions(&nodes[0].to_string(), &["the bandwidth of rxe0/1 has fallen", "in loopback"]);
    assert_eq!(lab.fingerprint("node1"), before);

    lab.write(source, &good);
    lab.build();
    assert_eq!(phases(&lab.nodes(0, "rollout --yes")), ["done"]);
    assert_mentions(&lab.on("node1", "cat /var/lib/ofedup/record.json"), &["loopback_kbps"]);
}
