//! `doctor` as a health check: its answers, the time that it judges, and its metrics.

use ofedup_os::process::{CommandExt, within};
use ofedup_testing::Directory;

/// A node in `root` with one active InfiniBand port, which has been up for five days.
const NODE: &str = r#"
put() { file=root/$1; shift; mkdir -p "$(dirname "$file")"; printf '%s\n' "$@" >"$file"; }
card=sys/devices/pci0000:00/0000:00:02.0; port=$card/infiniband/mlx5_0/ports/1
"#;
const HEALTHY: &str = r#"
put $card/vendor 0x15b3; put $card/device 0x101b; put $card/class 0x020700
put $port/state '4: ACTIVE'; put $port/phys_state '5: LinkUp'; put $port/link_layer InfiniBand
put $port/rate '200 Gb/sec (4X HDR)'; put $port/counters/symbol_error 900
put proc/uptime 432000.5; put proc/sys/kernel/osrelease 6.1; put etc/os-release ID=debian
for name in mlx5_core mlx5_ib ib_uverbs ib_umad rdma_ucm; do
    echo "$name 1 0 - Live 0x0" >>root/proc/modules
done
mkdir -p root/sys/class/infiniband root/sys/bus/pci/devices
ln -s /$card/infiniband/mlx5_0 root/sys/class/infiniband; ln -s /$card root/sys/bus/pci/devices
ln -s /sys/bus/pci/drivers/mlx5_core root/$card/driver
"#;

fn change(node: &Directory, script: &str) {
    node.shell(&format!("{NODE}{script}"));
}

fn node(script: &str) -> Directory {
    let directory = Directory::with(&[]);
    change(&directory, &format!("{HEALTHY}{script}"));
    directory
}

#[track_caller]
fn assert_line(node: &Directory, flags: &str, code: i32, parts: &[&str]) {
    let (status, line) = node.run(format!("doctor --root root --format line {flags}").trim_end());
    let is_right = line.starts_with(parts[0]) && parts.iter().all(|part| line.contains(part));
    assert!(status == code && is_right && line.lines().count() == 1, "{flags}: {status} {line}");
}

#[test]
fn since_judges_the_growth_that_the_uptime_would_hide() {
    let node = node("");
    node.json(0, "inspect --root root --save before.json");
    assert_line(&node, "--since before.json", 0, &["OK"]);
    change(&node, "put proc/uptime 432600.5; put $port/counters/symbol_error 1900");
    assert_line(&node, "", 0, &["OK: no faults"]);
    assert_line(&node, "--since before.json", 1, &["FAIL", "link-errors", "mlx5_0/1"]);
    let report = node.run("doctor --root root --since before.json").1;
    assert!(report.contains("symbol_error is 1900, up by 1000 within 10 minutes"), "{report}");
    // The counter has been reset, and has counted a few errors since.
    change(&node, "put $port/counters/symbol_error 7");
    assert_line(&node, "--since before.json", 0, &["OK: no faults"]);
    change(&node, "rm -r root/sys/devices root/sys/class/infiniband/* root/sys/bus/pci/devices/*");
    assert_line(&node, "--since before.json", 1, &["FAIL", "mlx5_0/1 is gone"]);
}

#[test]
fn a_total_since_the_boot_never_drains_a_node() {
    for uptime in [600, 40_000, 45_000] {
        let counters = "put $port/counters/symbol_error 60000; put $port/counters/link_downed 40";
        let node = node(&format!("put proc/uptime {uptime}.0; {counters}"));
        assert_line(&node, "", 0, &["OK: 1 warning", "link-flapping"]);
    }
}

#[test]
fn a_password_in_the_kernels_log_is_not_saved() {
    let node = node(
        "put var/log/dmesg '[0.0] Command line: rd.timeout=9 rd.driver.pre=mlx5_ib rd.iscsi.password=hunter2'",
    );
    node.json(0, "inspect --root root --save saved.json");
    let saved = node.read("saved.json");
    assert!(saved.contains("Command line") && !saved.contains("hunter2"), "{saved}");
}

#[test]
fn a_health_check_leaves_out_the_next_boot_of_a_live_node_only() {
    let node = node("put etc/systemd/system/slurmd.service [Service] LimitMEMLOCK=64K");
    assert_line(&node, "", 0, &["OK", "1 left out by --when"]);
    assert_line(&node, "--when all", 1, &["FAIL", "memlock-limit"]);
    node.json(1, "doctor --root root");
    node.json(0, "doctor --root root --when now");
    node.json(1, "doctor --root root --when next-boot");
    change(&node, "rm -r root/proc root/sys");
    assert_line(&node, "", 1, &["FAIL", "memlock-limit"]);
}

#[test]
fn unknown_is_only_for_a_live_node_whose_adapters_cannot_be_read() {
    let no_adapter = "rm -r root/sys/class root/sys/devices root/sys/bus/pci/devices/*
        put proc/modules 'ext4 1 0 - Live 0x0'";
    for (script, code, start) in [
        ("rm root/$port/state; ln -s state root/$port/state", 3, "UNKNOWN"),
        ("rm -r root/sys", 3, "UNKNOWN"),
        ("rm -r root/sys root/proc", 0, "OK"),
        (no_adapter, 0, "OK"),
    ] {
        assert_line(&node(script), "", code, &[start]);
    }
    let empty = node("rm -r root; mkdir root").json(2, "doctor --root root");
    assert!(empty["error"].to_string().contains("root is empty"), "{empty}");
}

#[test]
fn a_node_must_have_the_ports_that_its_group_expects() {
    let node = node("");
    assert_line(&node, "--expected-ports 1", 0, &["OK: no faults"]);
    node.write("ofedup.toml", "[doctor]\nexpected_ports = 2\n");
    assert_line(&node, "", 1, &["FAIL", "1 active port, and should have 2"]);
}

#[test]
fn the_metrics_have_each_ports_state_rate_and_counters() {
    let metrics = node("").run("doctor --root root --format prometheus").1;
    let port = r#"node="root",device="mlx5_0",port="1""#;
    for sample in [
        format!("ofedup_port_state{{{port}}} 4"),
        format!("ofedup_port_rate_bytes_per_second{{{port}}} 25000000000"),
        format!("ofedup_port_errors_total{{{port},counter=\"symbol_error\"}} 900"),
    ] {
        assert!(metrics.lines().any(|line| line == sample), "{sample}:\n{metrics}");
    }
}

/// The lines are those of `dcb_pfc_print_prio_pfc` and `dcb_app_print_dscp_prio` in iproute2.
const DCB: &str = r#"#!/bin/sh
case "$1 $2 $5" in
  "-N pfc ens1") echo 'prio-pfc 0:off 1:off 2:off 3:on 4:off 5:off 6:off 7:off ' ;;
  "-N pfc ens2") echo 'prio-pfc 0:off 1:off 2:off 3:off 4:off 5:off 6:off 7:off ' ;;
  "-N app ens1") echo 'dscp-prio 26:3 ' ;;
esac
"#;

#[test]
fn pfc_and_trust_are_asked_of_dcb_on_the_node_itself() {
    let node = node(
        "put $port/link_layer Ethernet; put $card/infiniband/mlx5_0/board_id MT_0000000223
        put $card/net/ens1/flags 0x1003; put $port/gid_attrs/ndevs/0 ens1
        other=${card%2.0}3.0; cp -a root/$card root/$other; mkdir root/sys/class/net
        mv root/$other/infiniband/mlx5_0 root/$other/infiniband/mlx5_1
        mv root/$other/net/ens1 root/$other/net/ens2
        put $other/infiniband/mlx5_1/ports/1/gid_attrs/ndevs/0 ens2
        ln -s /$other/infiniband/mlx5_1 root/sys/class/infiniband
        ln -s /$other root/sys/bus/pci/devices
        ln -s /$card/net/ens1 /$other/net/ens2 root/sys/class/net",
    );
    node.write("bin/dcb", DCB);
    node.shell("chmod +x bin/dcb");
    let mut sandbox = within("bwrap", std::time::Duration::from_mins(1));
    sandbox.args(["--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--ro-bind"]);
    sandbox.arg(node.path("root/sys")).args(["/sys", "--setenv", "PATH"]);
    sandbox.arg(format!("{}:/usr/bin:/bin", node.path("bin").display()));
    sandbox.args(["--dev", "/dev", "--proc", "/proc", env!("CARGO_BIN_EXE_ofedup")]);
    let report = sandbox.args(["doctor", "--no-cache"]).finish().unwrap().stdout;
    for evidence in ["3 on mlx5_0", "none on mlx5_1", "dscp on mlx5_0", "pcp on mlx5_1"] {
        assert!(report.contains(evidence), "{evidence}:\n{report}");
    }
}
