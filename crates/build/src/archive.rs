//! A distribution's package archive, reached through apt with a state of our own.

use std::{collections::BTreeSet, path::PathBuf, process::Command};

use anyhow::{Context, Result, bail, ensure};
use ofedup_formats::{
    dpkg::{self, Paragraph},
    tables,
    text::tail,
};
use ofedup_model::lock::LockedPackage;
use ofedup_os::{
    files,
    process::{CommandExt, command},
};
use ofedup_spec::Distro;

pub(crate) struct Archive {
    state: tempfile::TempDir,
    arch: &'static str,
    /// What `apt-get update` said of sources that it could not use.
    pub complaint: String,
}

pub(crate) fn debian_arch(arch: &str) -> &'static str {
    match arch {
        "aarch64" => "arm64",
        "ppc64le" => "ppc64el",
        _ => "amd64",
    }
}

/// Lines for `sources.list`, with the mirrors that this machine's own apt uses.
pub fn distro_sources(distro: Distro, extra_suite: Option<&str>) -> Result<String> {
    let release =
        tables::assignments(&files::optional_text("/etc/os-release".as_ref())?.unwrap_or_default());
    let own = release
        .get("VERSION_CODENAME")
        .filter(|_| release.get("ID").is_some_and(|id| id == distro.vendor));
    let own = own.with_context(|| {
        format!(
            "a kernel for {} is fetched through this machine's mirrors, so it must run {} too",
            distro.name, distro.vendor
        )
    })?;
    let format = [
        "indextargets",
        "--no-release-info",
        "--format",
        "$(RELEASE) $(COMPONENT) $(REPO_URI)",
        "Created-By: Packages",
    ];
    let targets = command("apt-get").args(format).run()?;
    let mirrors_of = |suffix: &str| -> Vec<&str> {
        targets
            .lines()
            .filter_map(|line| line.strip_prefix(&format!("{own}{suffix} main ")))
            .collect()
    };
    // Other vendors name their suites after Debian's too, but have none for updates.
    let (mirrors, with_updates) = (mirrors_of(""), mirrors_of("-updates"));
    let Some(main) =
        mirrors.iter().find(|mirror| with_updates.contains(mirror)).or(mirrors.first())
    else {
        bail!("this machine's apt sources name no mirror of {own}");
    };
    let codename = distro.codename;
    let suites = [
        (Some(*main), codename.to_owned()),
        (with_updates.first().copied(), format!("{codename}-updates")),
        (mirrors_of("-security").first().copied(), format!("{codename}-security")),
    ];
    let extra = extra_suite.map(|suite| (Some(*main), suite.to_owned()));
    let line = |(mirror, suite): (Option<&str>, String)| {
        Some(format!(
            "deb [signed-by=/usr/share/keyrings/{}-archive-keyring.gpg] {} {suite} main\n",
            distro.vendor, mirror?
        ))
    };
    Ok(suites
        .into_iter()
        .chain(extra)
        .filter_map(line)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect())
}

impl Archive {
    pub fn open(sources: &str, arch: &str) -> Result<Self> {
        let mut archive =
            Self { state: tempfile::tempdir()?, arch: debian_arch(arch), complaint: String::new() };
        for directory in ["lists/partial", "cache/archives/partial", "none"] {
            files::make_directory(&archive.path(directory))?;
        }
        files::write(&archive.path("sources.list"), sources)?;
        files::write(&archive.path("status"), "")?;
        files::write(
            &archive.path("apt.conf"),
            "#clear APT::Update;\n#clear APT::Architectures;\n#clear APT::Default-Release;\n",
        )?;
        // One dead suite need not matter, so this is reported only if the kernel is not found.
        archive.complaint = tail(&archive.command("apt-get").arg("update").finish()?.stderr, 4);
        Ok(archive)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.state.path().join(name)
    }

    fn command(&self, program: &str) -> Command {
        let mut apt = command(program);
        apt.arg("-qq").arg("-c").arg(self.path("apt.conf"));
        for (option, name) in [
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "none"),
            ("Dir::Etc::PreferencesParts", "none"),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::Status", "status"),
            ("Dir::Cache", "cache"),
            ("Dir::Cache::PkgCache", "cache/packages.bin"),
        ] {
            apt.arg(format!("-o{option}={}", self.path(name).display()));
        }
        apt.args([
            format!("-oAPT::Architecture={}", self.arch),
            format!("-oAPT::Architectures={}", self.arch),
        ]);
        apt.args([
            "-oAPT::Sandbox::User=root",
            "-oAcquire::Languages=none",
            "-oAcquire::Retries=3",
            "-oAPT::Cmd::Pattern-Only=true",
        ]);
        apt
    }

    /// The `preferred` version if it is offered, and otherwise the highest.
    pub fn find(&self, name: &str, preferred: Option<&str>) -> Result<Option<Paragraph>> {
        let mut records =
            dpkg::records(&self.command("apt-cache").args(["show", name]).finish()?.stdout)?;
        records
            .retain(|record| record.get("Package") == Some(name) && record.get("SHA256").is_some());
        Ok(records.into_iter().max_by_key(|record| {
            let version = record.get("Version").unwrap_or_default();
            (Some(version) == preferred, version.parse::<debversion::Version>().ok())
        }))
    }

    /// The kernel releases on offer that have the same flavour as `like`.
    pub fn releases_like(&self, like: &str) -> Result<Vec<String>> {
        let flavour = |release: &str| {
            release
                .split('-')
                .skip_while(|word| word.starts_with(|c: char| c.is_ascii_digit()))
                .collect::<Vec<_>>()
                .join("-")
        };
        let names = self.command("apt-cache").args(["pkgnames", "linux-headers-"]).run()?;
        let releases = names
            .lines()
            .filter_map(|name| name.strip_prefix("linux-headers-"))
            .filter(|release| release.matches('.').count() >= 2);
        let series = like.split('.').take(2).collect::<Vec<_>>().join(".") + ".";
        let mut alike: Vec<_> = releases
            .filter(|release| {
                [flavour(like).as_str(), self.arch].contains(&flavour(release).as_str())
            })
            .map(str::to_owned)
            .collect();
        alike.sort_by_key(|release| {
            std::cmp::Reverse((
                release.starts_with(&series),
                release.parse::<debversion::Version>().ok(),
            ))
        });
        Ok(alike)
    }

    /// The file lasts as long as the archive.
    pub fn download(&self, package: &LockedPackage) -> Result<PathBuf> {
        let directory = self.path(&package.name);
        files::make_directory(&directory)?;
        self.command("apt-get")
            .args(["download", &format!("{}={}", package.name, package.version)])
            .current_dir(&directory)
            .run()?;
        let mut downloaded = std::fs::read_dir(&directory)?;
        let file = downloaded.next().context("apt downloaded nothing")??.path();
        ensure!(downloaded.next().is_none(), "apt downloaded more than {}", package.name);
        Ok(file)
    }
}
