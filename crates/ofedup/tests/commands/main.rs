//! The command line, on inputs that need no kernel.

mod bandwidth;
mod firmware;
mod json;
mod link_health;
mod readers;
mod render;
mod rules;
mod sos;
mod sysfs;

use ofedup_os::process::{CommandExt, command};
use ofedup_testing::{Directory, samples};

const STACK: &str = "[stack.next]\ndistro = \"debian12\"\nkernel.release = \"6.1.0-50-amd64\"\n";
const GROUP: &str = "[group.all]\nnodes = \"n[1-2]\"\nstack = \"next\"\n";

#[test]
fn the_binary_is_static() {
    let headers = command("readelf")
        .args(["--program-headers", "--dynamic", env!("CARGO_BIN_EXE_ofedup")])
        .run()
        .unwrap();
    assert!(
        headers.contains("LOAD") && !headers.contains("INTERP") && !headers.contains("NEEDED"),
        "{headers}"
    );
}

/// glibc reads `nsswitch.conf` before any lookup, and would wait for ever on a pipe.
#[test]
fn a_user_without_a_home_is_never_looked_up_in_nss() {
    let root = Directory::with(&[("etc/os-release", "ID=debian\n"), ("lib/modules/6.1/x", "")]);
    root.shell("mkfifo etc/nsswitch.conf");
    for arguments in ["doctor", "inspect", "will-load ib_core"] {
        let mut sandbox = ofedup_os::process::within("bwrap", std::time::Duration::from_mins(1));
        sandbox.args(["--unshare-all", "--unshare-user", "--die-with-parent", "--clearenv"]);
        sandbox.args(["--uid", "4321", "--bind"]).arg(root.0.path()).arg("/");
        sandbox.args(["--ro-bind", env!("CARGO_BIN_EXE_ofedup"), "/ofedup", "/ofedup", "--json"]);
        let finished = sandbox.args(arguments.split(' ')).finish().unwrap();
        assert!(finished.stdout.contains("\"nodes\""), "{arguments}: {}", finished.last_lines(5));
    }
}

#[test]
fn bad_input_stops_a_build_at_its_line_before_any_work() {
    let wrong_sum = format!("source = \"a.tar\"\nsha256 = \"{}\"", "0".repeat(64));
    for (module, line, cause) in [
        ("sorce = \"a.tar\"", 5, "unknown field `sorce`"),
        ("source = \"absent\"", 5, "No such file"),
        ("source = \".\"", 5, "cannot hold the cluster file"),
        (&wrong_sum, 6, "a.tar has the SHA-256 ca978112"),
        ("source = \"a.tar\"\npatches = [\"absent.patch\"]", 6, "absent.patch"),
        ("source = \"a.tar\"\nrecipe = \"luster\"", 6, "built-in recipes are"),
    ] {
        let directory = Directory::with(&[
            ("a.tar", "a"),
            ("ofedup.toml", &format!("{STACK}[stack.next.modules.a]\n{module}\n")),
        ]);
        let error = directory.json(2, "build")["error"].to_string();
        assert!(
            error.contains(&format!("ofedup.toml:{line}:")) && error.contains(cause),
            "{error}"
        );
        let left = |name| directory.0.path().join(name).exists();
        assert!(!left("ofedup.lock") && !left(".ofedup/repository"));
    }
}

#[test]
fn bad_usage_is_status_2_with_an_error() {
    let directory = Directory::with(&[("ofedup.toml", &format!("{STACK}{GROUP}"))]);
    for (arguments, cause) in [
        ("plan", "has not been built"),
        ("plan -w n3", "has n3"),
        ("rollout -x n7", "has n7"),
        ("status -g gpu", "no group `gpu`"),
        ("plan -w n1 --all", "cannot be used with"),
        ("plan -f absent.toml", "absent.toml"),
        ("plan --allow everything", "possible values"),
        ("build --stack last", "no stack `last`"),
        ("will-load --root absent a", "not a directory"),
        ("will-load --kernel ../x a", "kernel release"),
        ("will-load --nodes=-oProxyCommand a", "not a node name"),
        ("rollback --abandon", "--nodes"),
        ("doctor --ignore memlock", "perhaps memlock-limit"),
        ("doctor --format line", "exclude each other"),
        ("doctor -f absent.toml", "absent.toml"),
        ("doctor --snapshot ofedup.toml", "snapshot ofedup.toml: expected value at line 1"),
        ("inspect --all --save a.json", "give --save a directory"),
        ("diff absent.json", "No such file"),
        ("diff n[1-2]", "not one node"),
        ("explain nothing", "no rule"),
    ] {
        let error = directory.json(2, arguments)["error"].to_string();
        assert!(error.contains(cause), "{arguments}: {error}");
    }
}

#[test]
fn will_load_says_when_it_cannot_tell_or_modprobe_has_no_index() {
    let directory = Directory::with(&[
        ("root/lib/modules/1/modules.dep", "a.ko:"),
        ("root/lib/modules/2/modules.dep.bin", "damaged"),
    ]);
    for (code, arguments, verdict, reason) in [
        (3, "a", "unknown", "give --kernel with one of 1, 2"),
        (1, "--kernel 1 a", "fails", "run depmod"),
        (1, "--kernel 2 a", "fails", "not an index"),
        (1, "--kernel 3 a", "fails", "is not installed; these are: 1, 2"),
    ] {
        let module = &directory.json(code, &format!("will-load --root root {arguments}"))["nodes"]
            [0]["modules"][0];
        assert!(
            module["verdict"] == verdict && module["reason"].to_string().contains(reason),
            "{module}"
        );
    }
}

#[test]
fn text_from_a_node_cannot_drive_the_terminal() {
    let directory = Directory::with(&[
        ("root/etc/os-release", "ID=\x1b[2J\u{9b}x\n"),
        ("other/etc/hostname", ""),
    ]);
    for arguments in ["inspect --root root", "inspect --root root --json", "diff root other"] {
        let (_, printed) = directory.run(arguments);
        assert!(printed.contains("[2J") && !printed.contains(['\x1b', '\u{9b}']), "{printed}");
    }
}

#[test]
fn a_node_that_ssh_cannot_reach_is_status_3() {
    let directory = Directory::with(&[
        ("ofedup.toml", &format!("{STACK}{GROUP}")),
        ("config", "ProxyCommand false\n"),
    ]);
    for command in [
        "status",
        "rollback",
        "inspect --all",
        "will-load -g all a",
        "doctor --all",
        "is-active --all",
        "diff n1 n2",
    ] {
        let nodes = &directory.json(3, &format!("{command} --ssh-config config"))["nodes"];
        assert!(nodes[1]["name"] == "n2" && nodes[1]["error"].is_string(), "{nodes}");
    }
}

#[test]
fn the_next_kernel_of_each_sample_boot_menu() {
    let Some(samples) = samples("boot") else { return };
    for (arrange, next) in [
        ("cp $S/grub.cfg-ubuntu20.04 grub2/grub.cfg", "5.4.0-99-generic"),
        ("cp $S/grub.cfg-rhel7 grub2/grub.cfg", "3.10.0-297.el7.x86_64"),
        (
            "cp $S/grub.cfg-rhel7-debug-first grub2/grub.cfg; printf '# GRUB Environment Block\\nsaved_entry=1\\n' >grub2/grubenv",
            "3.10.0-327.el7.x86_64",
        ),
        (
            "cp -r --no-preserve=mode $S/rhel8.3/* .; cp $S/grub.cfg-rhel8-blscfg grub2/grub.cfg",
            "4.18.0-240.15.1.el8_3.x86_64",
        ),
    ] {
        let directory = Directory::with(&[]);
        directory
            .shell(&format!("S='{}'; mkdir -p boot/grub2; cd boot; {arrange}", samples.display()));
        assert_eq!(directory.json(0, "inspect --root .")["nodes"][0]["kernels"]["next_boot"], next);
    }
}
