//! Where recipes run: this machine's programs, read-only, with the target kernel's headers in the
//! place of its own. There is no network, no device, no `/sys` and no home directory.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use ofedup_formats::deb::Stat;
use ofedup_os::{
    files::{AtPath, optional},
    process::{SYSTEM_PATH, command},
};

pub(crate) struct Sandbox(Command);

impl Sandbox {
    pub fn new(kernel_tree: &Path) -> Result<Self> {
        let mut sandbox = Self(command("bwrap"));
        let isolation = "--unshare-all --unshare-user --uid 1000 --gid 1000 --cap-drop ALL \
            --die-with-parent --new-session --hostname ofedup --clearenv";
        sandbox
            .0
            .args(isolation.split(' '))
            .args(["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]);
        // /usr is put together entry by entry, to leave out this machine's kernels and stacks.
        let hidden = |name: &str| name == "modules" || name.starts_with("linux-kbuild-");
        sandbox.mirror_entries(Path::new("/usr"), "/usr", &|name| {
            !["src", "lib", "local"].contains(&name)
        })?;
        sandbox.mirror_entries(Path::new("/usr/lib"), "/usr/lib", &|name| !hidden(name))?;
        sandbox.mirror_entries(Path::new("/"), "", &|name| {
            ["bin", "sbin", "lib", "lib64"].contains(&name)
        })?;
        sandbox.mirror_entries(Path::new("/etc"), "/etc", &|name| {
            ["alternatives", "ld.so.cache"].contains(&name)
        })?;
        for directory in ["lib", "usr/lib"] {
            sandbox.mirror_entries(&kernel_tree.join(directory), "/usr/lib", &hidden)?;
        }
        sandbox.read_only(&kernel_tree.join("usr/src"), "/usr/src");
        let fixed = [
            ("PATH", SYSTEM_PATH),
            ("HOME", "/tmp"),
            ("LC_ALL", "C"),
            ("TZ", "UTC"),
            ("SOURCE_DATE_EPOCH", &Stat::BUILD_TIME.to_string()),
            ("KBUILD_BUILD_TIMESTAMP", &format!("@{}", Stat::BUILD_TIME)),
            ("KBUILD_BUILD_USER", "ofedup"),
            ("KBUILD_BUILD_HOST", "ofedup"),
        ];
        for (name, value) in fixed {
            sandbox.set(name, value);
        }
        Ok(sandbox)
    }

    fn mirror_entries(
        &mut self,
        directory: &Path,
        inside: &str,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        for entry in optional(fs::read_dir(directory)).at("read", directory)?.into_iter().flatten()
        {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !wanted(&name) {
                continue;
            }
            let inside = format!("{inside}/{name}");
            if entry.file_type()?.is_symlink() {
                self.0.arg("--symlink").arg(fs::read_link(entry.path())?).arg(inside);
            } else {
                self.read_only(&entry.path(), &inside);
            }
        }
        Ok(())
    }

    pub fn read_only(&mut self, path: &Path, inside: &str) {
        self.0.arg("--ro-bind").arg(path).arg(inside);
    }

    pub fn writable(&mut self, path: &Path, inside: &str) {
        self.0.arg("--bind").arg(path).arg(inside);
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.args(["--setenv", name, value]);
    }

    pub fn script(mut self, directory: &str, script: &str, arguments: &[String]) -> Command {
        self.0
            .args([
                "--chdir",
                directory,
                "--",
                "sh",
                "-euc",
                &format!("umask 022\n{script}"),
                "recipe",
            ])
            .args(arguments);
        self.0
    }
}
