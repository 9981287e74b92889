//! The command line, on inputs that need no kernel.

use std::path::{Path, PathBuf};

use ofedup_formats::modprobe;
use ofedup_os::{
    files,
    process::{CommandExt, command},
};
use serde_json::{Value, json};

const STACK: &str = "[stack.next]\ndistro = \"debian12\"\nkernel.release = \"6.1.0-50-amd64\"\n";
const GROUP: &str = "[group.all]\nnodes = \"n[1-2]\"\nstack = \"next\"\n";

struct Directory(tempfile::TempDir);

impl Directory {
    fn with(files: &[(&str, &str)]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        for (name, content) in files {
            files::write(&directory.path().join(name), content).unwrap();
        }
        Self(directory)
    }

    fn shell(&self, script: &str) {
        command("sh").args(["-ec", script]).current_dir(self.0.path()).run().unwrap();
    }

    fn run(&self, arguments: &str) -> (i32, String) {
        let finished = command(env!("CARGO_BIN_EXE_ofedup"))
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .finish()
            .unwrap();
        (finished.status.code().unwrap(), finished.stdout)
    }

    #[track_caller]
    fn json(&self, code: i32, arguments: &str) -> Value {
        let (actual, printed) = self.run(&format!("{arguments} --json"));
        assert_eq!(actual, code, "{arguments}: {printed}");
        let object: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(object["schema"], 1);
        object
    }
}

fn samples(kind: &str) -> Option<PathBuf> {
    let directory =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples").join(kind);
    if !directory.exists() {
        eprintln!("skipped: there are no samples in {}", directory.display());
    }
    directory.exists().then_some(directory)
}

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

#[test]
fn bad_input_stops_a_build_at_its_line_before_any_work() {
    let wrong_sum = format!("source = \"a.tar\"\nsha256 = \"{}\"", "0".repeat(64));
    for (module, line, cause) in [
        ("sorce = \"a.tar\"", 5, "unknown field `sorce`"),
        ("source = \"absent\"", 5, "No such file"),
        ("source = \".\"", 5, "cannot hold the cluster file"),
        (&wrong_sum, 6, "a.tar has the SHA-256 ca978112"),
        ("source = \"a.tar\"\npatches = [\"absent.patch\"]", 6, "absent.patch"),
        ("source = \"a.tar\"\nrecipe = \"lustre\"", 6, "built-in recipes are"),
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
        assert_eq!(std::fs::read_dir(directory.0.path()).unwrap().count(), 2);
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
    let directory = Directory::with(&[("root/etc/os-release", "ID=\x1b[2J\u{9b}x\n")]);
    for arguments in ["inspect --root root", "inspect --root root --json"] {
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
    for command in ["status", "rollback", "inspect --all", "will-load -g all a"] {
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
            "cp $S/grub.cfg-rhel7-debug-first grub2/grub.cfg; echo saved_entry=1 >grub2/grubenv",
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

#[test]
fn the_ports_of_sample_adapters() {
    let Some(samples) = samples("sysfs") else { return };
    let devices = |name: &str| {
        let directory = Directory::with(&[]);
        directory.shell(&format!("tar -xzf '{}/{name}.tar.gz'", samples.display()));
        directory.json(0, "inspect --root .")["nodes"][0]["devices"].take()
    };
    let port = json!({
        "number": 1,
        "state": "active",
        "link_layer": "infiniband",
        "rate_gbps": 56.0,
        "lid": 932,
    });
    let device = json!({
        "name": "mlx4_0",
        "guid": "0002:c903:00f9:bfa0",
        "firmware": "2.11.500",
        "board_id": "DEL0A30000019",
        "ports": [port],
    });
    assert_eq!(devices("mlx4-fdr-connectx3"), json!([device]));
    let scrubbed = devices("hdr-8hca-two-init-pci-only-scrubbed");
    assert_eq!(
        json!([
            scrubbed[4]["name"],
            scrubbed[4]["ports"][0]["lid"],
            scrubbed[4]["ports"][0]["state"]
        ]),
        json!(["mlx5_6", null, "init"])
    );
}

#[test]
fn every_sample_of_modprobe_d_and_module_symvers_is_understood() {
    let Some((settings, tables)) = samples("modprobe.d").zip(samples("symvers")) else { return };
    let texts = |directory: PathBuf| {
        std::fs::read_dir(directory)
            .unwrap()
            .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap())
    };
    for text in texts(settings) {
        assert!(
            modprobe::parse("f", &text)
                .iter()
                .all(|directive| directive.command != modprobe::Command::Ignored),
            "{text}"
        );
    }
    for text in texts(tables) {
        for (symbol, owner, export) in ofedup_kmod::kernel::symvers_rows(&text).map(Result::unwrap)
        {
            assert!(!owner.is_empty() && export.namespace.is_none());
            assert!(symbol != "rdma_connect" || export.crc == Some(0xb150_5811));
        }
    }
}
