//! `bandwidth` with the real agent, on made-up adapters and a double of perftest.

use std::{path::Path, process::Command, time::Duration};

use ofedup_os::process::{CommandExt, command};
use ofedup_testing::{Directory, Transcript, assert_mentions};

/// Nodes n1, n2 and so on, each with an HDR card in a slot of PCIe 4.0 x16 on the first processor.
fn cluster(speeds: &[&str]) -> Directory {
    let site = Directory::with(&[
        ("ssh.sh", include_str!("bandwidth/ssh.sh")),
        ("perftest.sh", include_str!("bandwidth/perftest.sh")),
    ]);
    site.shell("install -D ssh.sh bin/ssh");
    for (speed, number) in speeds.iter().zip(1..) {
        site.shell(&format!(
            r#"for name in bw lat; do install -D perftest.sh nodes/n{number}/bin/ib_write_$name; done
            cd nodes/n{number}; echo {speed} >speed
            card=sys/devices/pci0000:00/0000:3b:00.0; device=$card/infiniband/mlx5_0
            mkdir -p $device/ports/1 sys/class/infiniband sys/bus/pci/devices sys/devices/system/node/node0
            put() {{ directory=$1; shift; for pair; do echo "${{pair#*=}}" >"$directory/${{pair%%=*}}"; done; }}
            put $card vendor=0x15b3 device=0x101b class=0x020700 numa_node=0 current_link_width=16 \
                current_link_speed="16.0 GT/s PCIe"
            put $device node_guid=0002:c903:00aa:bb0{number} board_id=MT_0000000223
            put $device/ports/1 state="4: ACTIVE" link_layer=InfiniBand rate="200 Gb/sec (4X HDR)"
            put sys/devices/system/node/node0 cpulist=0
            ln -s ../.. $device/device; ln -s /$device sys/class/infiniband; ln -s /$card sys/bus/pci/devices"#
        ));
    }
    site
}

fn ofedup(site: &Directory, arguments: &str) -> Command {
    let (mut ofedup, top) = (command(env!("CARGO_BIN_EXE_ofedup")), site.0.path());
    ofedup.args(arguments.split(' ')).current_dir(top).env("AGENT", env!("CARGO_BIN_EXE_ofedup"));
    ofedup.env("PATH", format!("{}:{}", top.join("bin").display(), std::env::var("PATH").unwrap()));
    ofedup
}

#[track_caller]
fn text(site: &Directory, code: i32, arguments: &str) -> String {
    let finished = ofedup(site, arguments).finish().unwrap();
    assert_eq!(finished.status.code(), Some(code), "{}{}", finished.stdout, finished.stderr);
    finished.stdout + &finished.stderr
}

#[test]
fn the_slow_port_is_named_and_each_node_that_cannot_be_measured_says_why() {
    let site = cluster(&["196.5", "98.2", "195.9", "196.1", "196.0"]);
    site.shell("rm -r nodes/n5/bin");
    let mut transcript =
        Transcript::new(site.0.path()).hiding(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[time]");
    transcript.run("bandwidth -w n[1-6]", ofedup(&site, "bandwidth -w n[1-6]"));
    transcript.assert_stored_as("bandwidth");
    let said = text(&site, 1, "bandwidth -w n[1-6] --html rails.html");
    assert_mentions(
        &said,
        &["slow: n2 mlx5_0/1 reached 98.2 Gb/s", "install the package perftest"],
    );
    assert_mentions(&site.output("cat rails.html"), &["98.2 Gb/s slow", "no route to n6"]);
    // Each test ran on the adapter's processors alone.
    assert_eq!(site.output("cat nodes/*/calls | sed 's/.* on //' | sort -u").trim(), "0");
}

#[test]
fn a_saved_result_shows_a_loss_that_all_ports_share() {
    let site = cluster(&["196", "196"]);
    text(&site, 0, "bandwidth -w n[1-2] --save before.json");
    site.shell("echo 150 >nodes/n1/speed");
    text(&site, 0, "bandwidth -w n[1-2]");
    assert_mentions(&text(&site, 1, "bandwidth -w n[1-2] --since before.json"), &["0 ok, 2 slow"]);
    site.shell("echo 100 >nodes/n1/speed; cp before.json kept.json; echo '{' >broken.json");
    assert_mentions(&text(&site, 1, "bandwidth -w n[1-2]"), &["no good partner", "2 unknown"]);

    text(&site, 3, "bandwidth -w n[8-9] --save before.json");
    text(&site, 2, "bandwidth -w n[1-2] --since before.json --html before.json");
    site.shell("cmp before.json kept.json");
    assert_mentions(
        &text(&site, 2, "bandwidth -w n[1-2] --since broken.json"),
        &["broken.json", "line 2"],
    );
    assert_mentions(&text(&site, 2, "bandwidth -w n1"), &["two nodes"]);
}

fn running_tests(site: &Directory) -> usize {
    let pids = site.output("cat nodes/*/pids 2>/dev/null || true");
    let is_running = |pid: &&str| Path::new(&format!("/proc/{pid}/exe")).exists();
    pids.lines().filter(is_running).count()
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let is_met = |_| holds() || (std::thread::sleep(Duration::from_millis(100)), false).1;
    assert!((0..300).any(is_met), "{what}");
}

#[test]
fn a_test_that_hangs_ends_with_ctrl_c_or_at_its_limit_and_leaves_nothing() {
    let site = cluster(&["196", "196"]);
    site.shell("touch nodes/n1/hangs");
    let hanging = || {
        let mut hanging = ofedup(&site, "bandwidth -w n[1-2] --allow node-busy");
        hanging.env("SHARE_PIDS", "yes");
        hanging
    };
    let mut interrupted = hanging().start().unwrap();
    wait_until("both ends run", || running_tests(&site) == 2);
    site.shell(&format!("kill -INT {}", interrupted.id()));
    interrupted.wait().unwrap();
    wait_until("both ends have gone", || running_tests(&site) == 0);

    let finished = hanging().finish().unwrap();
    assert_eq!((finished.status.code(), running_tests(&site)), (Some(3), 0));
    assert_mentions(&finished.stdout, &["perftest hung"]);
}
