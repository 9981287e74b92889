//! One lab node with traits, and the proof that they are in force.

use std::{ops::Deref, time::Instant};

use crate::{
    kernels,
    lab::{LabSite, phases},
    site::{in_box_stack, vendor_stack},
};

/// For each trait, a script that succeeds only on a node where it is in force.
const PROOFS: [(&str, &str); 15] = [
    ("uefi", "test -d /sys/firmware/efi; grep -q load_env /boot/efi/EFI/centos/grub.cfg"),
    (
        "lvm",
        "grep -q '^/dev/mapper/lab-root / ' /proc/mounts
        grep -q '^/dev/mapper/lab-var /var ' /proc/mounts",
    ),
    (
        "separate-boot",
        "grep -q '^/dev/vda2 /boot xfs' /proc/mounts
        test $(blockdev --getsize64 /dev/vda2) = 1073741824",
    ),
    ("dracut", "dmesg | grep -q 'dracut: Switching root'"),
    // /proc/modules has the latest first, and only systemd itself asks for autofs4.
    ("rdma-initramfs", "sed '1,/^autofs4 /d' /proc/modules | grep -q '^rdma_rxe '"),
    (
        "fips",
        "grep -qx 1 /proc/sys/crypto/fips_enabled; dmesg | grep -q 'Checking integrity of kernel'",
    ),
    // The rescue boot holds modules back with a file in /run/modprobe.d.
    (
        "selinux",
        "test $(getenforce) = Enforcing; grep -q :init_t: /proc/1/attr/current
        if dmesg | grep 'avc: *denied.*/run/modprobe.d' >&2; then exit 1; fi",
    ),
    (
        "kill-user-processes",
        "grep -q 'session-.*scope' /proc/self/cgroup; test $SUDO_USER = admin
        busctl get-property org.freedesktop.login1 /org/freedesktop/login1 \
          org.freedesktop.login1.Manager KillUserProcesses | grep -q true",
    ),
    ("nfs-home", "test $PWD = /home/admin; test $(stat -fc %T .) = nfs"),
    (
        "nfs-share",
        "date >/share/proof; grep -q ' /share autofs ' /proc/mounts
        grep -q ' /share nfs .*proto=rdma' /proc/mounts",
    ),
    ("ibacm", "systemctl -q is-enabled ibacm.socket"),
    ("opensm", "systemctl -q is-active opensm"),
    ("failing-unit", "systemctl -q is-failed always-fails"),
    (
        "fapolicyd",
        "cp /bin/true /opt/untrusted; runuser -u admin /bin/true
        if runuser -u admin /opt/untrusted; then exit 1; fi",
    ),
    ("held-kernel", "apt-mark showhold | grep -q linux-image"),
];

pub struct Kind {
    /// Debian's major version.
    pub debian: u32,
    /// The one that the node starts on.
    pub kernel: &'static str,
    pub traits: &'static [&'static str],
}

pub struct Node {
    lab: LabSite,
    kind: Kind,
    start: Instant,
}

impl Kind {
    /// The newer kernel with its own RDMA stack.
    pub fn in_box_stack(&self) -> String {
        self.adapt(&in_box_stack())
    }

    /// The same kernel with the vendor-like stack.
    pub fn vendor_stack(&self) -> String {
        self.adapt(&vendor_stack(&["rpcrdma"]))
    }

    /// Every kind gets Debian 12's kernel, so that the modules are compiled only once. It has few
    /// modules, since a whole kernel takes minutes to unpack and index under emulation.
    fn adapt(&self, stack: &str) -> String {
        stack.replace("debian12", &format!("debian{}", self.debian))
            + "toolchain = 'host'\n"
            + &kernels::pruned(include_str!("prune-kernel.sh"))
    }
}

impl Node {
    pub fn up(kind: Kind) -> Self {
        let (start, keys) = (Instant::now(), format!("traits = {:?}", kind.traits));
        let lab = LabSite::on_kernel("node1", kind.kernel, &kind.in_box_stack(), &keys);
        Self { lab, kind, start }
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Runs a command that must leave the node in this phase.
    #[track_caller]
    pub fn change(&self, arguments: &str, phase: &str) {
        assert_eq!(phases(&self.lab.nodes(0, &format!("{arguments} --yes"))), [phase]);
    }

    /// Proves the traits, and says how long the test has taken up to this step.
    pub fn passed(&self, step: &str) {
        let proof = |name: &&str| PROOFS.iter().find(|proof| proof.0 == *name).unwrap().1;
        let proofs: Vec<_> = self.kind.traits.iter().map(proof).collect();
        let debian = self.kind.debian;
        self.lab.on(
            "node1",
            &format!("set -x; grep -q '^{debian}\\.' /etc/debian_version\n{}", proofs.join("\n")),
        );
        eprintln!("== Debian {debian}: {step}, after {} s", self.start.elapsed().as_secs());
    }
}

impl Deref for Node {
    type Target = LabSite;

    fn deref(&self) -> &LabSite {
        &self.lab
    }
}
