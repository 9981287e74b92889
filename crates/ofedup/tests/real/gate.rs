//! The gate on a booted machine, with soft-RoCE, NFS over RDMA, autofs and systemd.

use ofedup_model::gate::{Check, Comeback, Probe};
use ofedup_protocol::{
    transaction::NodeRecord,
    wire::{Reply, Request},
};

use crate::{
    lab::{Disk, LabSite, phases},
    site::{assert_mentions, in_box_stack},
};

const FURNISH: &str = r#"mkdir -p /srv/a /srv/b /srv/c /srv/d /noauto /by-hand
    for name in a b c d; do echo "/srv/$name *(ro,insecure,no_subtree_check)"; done >/etc/exports
    systemctl start nfs-server; echo rdma 20049 >/proc/fs/nfsd/portlist
    options=vers=3,rdma,port=20049,nolock
    echo '/auto /etc/auto.data' >/etc/auto.master.d/data.autofs
    echo "a -nobind,$options node1:/srv/a" >/etc/auto.data
    echo "node1:/srv/b /expired nfs $options,x-systemd.automount" >>/etc/fstab
    echo "node1:/srv/c /noauto nfs $options,noauto" >>/etc/fstab
    printf '[Service]\nType=oneshot\nExecStart=/bin/false\n' >/etc/systemd/system/sick.service
    systemctl daemon-reload; systemctl restart autofs; systemctl start expired.automount
    systemctl start sick || systemctl reset-failed sick
    ls /auto/a; mount /noauto; mount -o $options node1:/srv/d /by-hand"#;

/// A site's command runs just after the baseline, so its first run in the rollout can play the part of a boot.
const AS_AFTER_A_BOOT: &str = "[gate]
    commands = ['if grep -qs Fence /var/lib/ofedup/runs/*/log && mkdir /run/once; then umount /auto/a /expired /noauto; ! systemctl start sick; fi']
    [memlock]
    limit = '5GiB'";

fn probe(lab: &LabSite, first: &str, probes: &[Probe]) -> Vec<Result<(), String>> {
    let request = serde_json::to_string(&Request::Probe(probes.to_vec())).unwrap();
    let script =
        format!("{first}; echo '{request}' | $(ls /var/lib/ofedup/bin/* | head -1) agent serve");
    let said = lab.on("node1", &script);
    eprintln!("{said}");
    match serde_json::from_str(said.lines().last().unwrap()).unwrap() {
        Reply::Probed(outcomes) => outcomes,
        other => panic!("{other:?}"),
    }
}

#[test]
#[ignore = "a machine, and an image with autofs"]
fn real_programs_pass_the_gate_and_mounts_on_demand_come_back() {
    let stack = in_box_stack() + AS_AFTER_A_BOOT;
    let lab = LabSite::with_packages("node1", Disk::NewKernel, &stack, &["autofs"]);
    lab.on("node1", FURNISH);
    let nodes = lab.nodes(0, "rollout --yes");
    let record = lab.on("node1", "cat /var/lib/ofedup/record.json");
    let baseline =
        serde_json::from_str::<NodeRecord>(&record).unwrap().transactions.remove(0).baseline;
    let mounted = lab.on("node1", "findmnt -rnt nfs -o TARGET | sort");
    eprintln!("{mounted}\n{baseline:?}");

    let address =
        baseline.rdma_addresses.first().unwrap().split('/').next().unwrap().parse().unwrap();
    let both_halves =
        [Probe::Listen { address, port: 20_001 }, Probe::Connect { address, port: 20_001 }];
    let between_two = probe(&lab, ":", &both_halves);
    let device = || "rxe0".to_owned();
    let tests = [
        Probe::Open { device: device() },
        Probe::Pingpong { device: device(), port: 1, is_roce: true },
        Probe::Rping(address),
        Probe::Renamed { old: "mlx5_0".into(), new: device() },
    ];
    let without_provider = probe(&lab, "rm /usr/lib/*/libibverbs/librxe*", &tests);
    let in_use = probe(&lab, "echo NCCL_IB_HCA=mlx5_0 >/etc/nccl.conf", &tests[3..]).remove(0);

    assert_eq!(phases(&nodes), ["done"]);
    assert_eq!(mounted, "/auto/a\n/by-hand\n/expired\n/noauto");
    let comebacks =
        [Comeback::OnAccess, Comeback::Never, Comeback::OnAccess, Comeback::ByMountCommand];
    assert_eq!(Vec::from_iter(baseline.other_mounts.into_values()), comebacks);
    assert!(baseline.failed_units.contains("sick.service") && baseline.boot_seconds > 0);
    let checks = Vec::from_iter(baseline.passing_checks);
    assert!(
        matches!(checks[..], [Check::Open(_), Check::Pingpong(_), Check::Rping(_)]),
        "{checks:?}"
    );
    assert_eq!(between_two[1], Ok(()));
    assert_eq!(
        Vec::from_iter(without_provider.iter().map(Result::is_ok)),
        [false, false, false, true]
    );
    assert_mentions(&in_use.unwrap_err(), &["/etc/nccl.conf:1"]);
}
