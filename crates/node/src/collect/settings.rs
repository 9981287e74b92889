//! Configuration that bears on which modules load.

use std::collections::BTreeMap;

use ofedup_formats::{
    cmdline,
    modprobe::{self, Command, Directive},
    tables::{self, Mount, significant_lines},
};
use ofedup_kmod::Request;
use ofedup_model::Snapshot;

use super::Gaps;
use crate::{Root, files::Files};

/// The `*.conf` files of a `.d` directory by name. One in `/etc` hides its namesakes.
fn drop_ins(files: &dyn Files, directory: &str, gaps: &mut Gaps) -> BTreeMap<String, String> {
    let mut paths = BTreeMap::new();
    // A fresh boot starts with an empty /run.
    for parent in ["/etc", "/usr/local/lib", "/usr/lib", "/lib"] {
        for name in gaps.list(files, &format!("{parent}/{directory}")) {
            if !name.starts_with('.') && name.ends_with(".conf") {
                let path = format!("{parent}/{directory}/{name}");
                paths.entry(name).or_insert(path);
            }
        }
    }
    paths
}

/// Reads a drop-in. A link to `/dev/null` masks it.
fn drop_in_text(files: &dyn Files, path: &str, gaps: &mut Gaps) -> String {
    let masked = files.resolve(path).is_ok_and(|resolved| resolved == "/dev/null");
    if masked { String::new() } else { gaps.text(files, path).unwrap_or_default() }
}

pub(super) fn directives(
    files: &dyn Files,
    module_directory: Option<&str>,
    gaps: &mut Gaps,
) -> Vec<Directive> {
    let mut paths = drop_ins(files, "modprobe.d", gaps);
    paths.extend(
        module_directory.map(|directory| {
            ("modules.softdep".to_owned(), format!("{directory}/modules.softdep"))
        }),
    );
    paths
        .values()
        .flat_map(|path| modprobe::parse(path, &drop_in_text(files, path, gaps)))
        .collect()
}

/// One module to a line, perhaps with options.
pub(super) fn module_list(path: &str, text: &str, obeys_blacklist: bool) -> Vec<Request> {
    let request = |(number, line): (usize, &str)| {
        let (name, options) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        Request {
            name: name.to_owned(),
            options: options.to_owned(),
            origin: format!("{path}:{number}"),
            obeys_blacklist,
        }
    };
    significant_lines(text).map(request).collect()
}

/// What systemd-modules-load asks for.
pub(super) fn modules_load(files: &dyn Files, gaps: &mut Gaps) -> Vec<Request> {
    let paths = drop_ins(files, "modules-load.d", gaps);
    paths
        .values()
        .flat_map(|path| module_list(path, &drop_in_text(files, path, gaps), true))
        .collect()
}

/// The modules that these arguments list, separated by commas.
pub(super) fn named_on_cmdline(line: &str, origin: &str, keys: &[&str]) -> Vec<Request> {
    let lists = cmdline::arguments(line)
        .filter(|argument| keys.contains(&argument.name.replace('-', "_").as_str()));
    let names = lists.filter_map(|argument| argument.value).flat_map(|list| list.split(','));
    names
        .map(|name| Request {
            name: name.to_owned(),
            origin: origin.to_owned(),
            ..Request::default()
        })
        .collect()
}

pub(super) fn boot_mounts(root: &Root, gaps: &mut Gaps) -> Vec<Mount> {
    let mut mounts = tables::mounts(&gaps.text(root, "/etc/fstab").unwrap_or_default());
    for target in ["remote-fs", "multi-user"] {
        let directory = format!("/etc/systemd/system/{target}.target.wants");
        for unit in gaps.list(root, &directory).iter().filter(|unit| unit.ends_with(".mount")) {
            let fields = tables::assignments(
                &gaps.text(root, &format!("{directory}/{unit}")).unwrap_or_default(),
            );
            let field = |key: &str| fields.get(key).cloned().unwrap_or_default();
            let options = field("Options").split(',').map(str::to_owned).collect();
            mounts.push(Mount {
                line: 0,
                source: field("What"),
                target: field("Where"),
                kind: field("Type"),
                options,
            });
        }
    }
    mounts
}

pub(super) fn configured_modules(
    root: &Root,
    snapshot: &Snapshot,
    gaps: &mut Gaps,
) -> Vec<Request> {
    let mut requests = modules_load(root, gaps);
    let running_cmdline = snapshot.boot.running_cmdline.as_deref().unwrap_or_default();
    requests.extend(named_on_cmdline(
        running_cmdline,
        "the kernel command line",
        &["modules_load"],
    ));
    let mut want = |name: &str, origin: String| {
        requests.push(Request { name: name.to_owned(), origin, ..Request::default() })
    };
    for mount in &snapshot.boot_mounts {
        let origin = || {
            if mount.line == 0 {
                format!("the mount unit for {}", mount.target)
            } else {
                format!("/etc/fstab:{}", mount.line)
            }
        };
        if ["rdma", "proto=rdma", "proto=rdma6"].iter().any(|option| mount.has_option(option))
            && mount.kind.starts_with("nfs")
        {
            want("rpcrdma", origin());
        }
        if ["lustre", "beegfs"].contains(&mount.kind.as_str()) {
            want(&mount.kind, origin());
        }
        if mount.source.contains("@o2ib") {
            want("ko2iblnd", origin());
        }
    }
    for Directive { origin, subject, command } in directives(root, None, gaps) {
        if subject == "lnet"
            && matches!(command, Command::Options(options) if options.contains("o2ib"))
        {
            want("ko2iblnd", origin);
        }
    }
    let serves_rdma = |line: &str| {
        line.split_once('=').is_some_and(|(key, value)| {
            key.trim() == "rdma"
                && !value.trim().starts_with(['n', 'f', '0'])
                && value.trim() != "off"
        })
    };
    type Asks = fn(&str) -> bool;
    let consumers: [(&str, Asks, &str); 3] = [
        ("/etc/lnet.conf", |line| line.contains("o2ib"), "ko2iblnd"),
        (
            "/etc/nvme/discovery.conf",
            |line| line.split([' ', '\t', '=']).any(|word| word == "rdma"),
            "nvme_rdma",
        ),
        ("/etc/nfs.conf", serves_rdma, "rpcrdma"),
    ];
    for (path, asks, module) in consumers {
        let text = gaps.text(root, path).unwrap_or_default();
        if let Some((number, _)) = significant_lines(&text).find(|(_, line)| asks(line)) {
            want(module, format!("{path}:{number}"));
        }
    }
    requests
}
