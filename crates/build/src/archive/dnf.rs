//! A yum repository, reached through dnf with a state of our own.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use ofedup_formats::{
    Digest, offer,
    settings::{Settings, flag},
    tables,
    text::tail,
};
use ofedup_model::{Distro, distro::Family};
use ofedup_os::{
    files,
    process::{CommandExt, command},
};

use super::Offer;
use crate::store::Store;

pub(crate) struct Dnf {
    state: tempfile::TempDir,
    distro: Distro,
    arch: String,
    repositories: BTreeMap<String, Repository>,
    pub complaint: String,
}

#[derive(Default)]
struct Repository {
    is_unsigned: bool,
    keys: Vec<String>,
    /// For curl: a subscription's certificates, and a proxy.
    credentials: Vec<String>,
}

/// The texts of this machine's repository files, if it runs that distribution.
pub(crate) fn own_repositories(distro: Distro) -> Result<Vec<String>> {
    let release = files::optional_text("/etc/os-release".as_ref())?.unwrap_or_default();
    let release = tables::assignments(&release);
    let own = release.get("ID").zip(release.get("VERSION_ID"));
    let own = own.and_then(|(id, version)| format!("{id}{version}").parse::<Distro>().ok());
    ensure!(
        own.is_some_and(|own| own.is_like(distro)),
        "this machine does not run {distro}, so its repositories have nothing for it; name a .repo \
         file in the stack's `repositories`"
    );
    let mut texts = Vec::new();
    for directory in ["/etc/yum.repos.d", "/etc/zypp/repos.d"] {
        for entry in files::optional(fs::read_dir(directory))?.into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|suffix| suffix == "repo") {
                texts.extend(files::optional_text(&path)?);
            }
        }
    }
    Ok(texts)
}

/// dnf with only these repositories. It keeps its files in `state`.
pub(crate) fn dnf_command(state: &Path, sources: &[String], distro: Distro) -> Result<Command> {
    for (number, text) in sources.iter().enumerate() {
        files::write(&state.join(format!("repos/{number}.repo")), text)?;
    }
    let mut dnf = command("dnf");
    dnf.args(["--quiet", "--assumeyes", &format!("--releasever={}", releasever(distro))]);
    for (option, name) in
        [("reposdir", "repos"), ("cachedir", "cache"), ("logdir", "log"), ("persistdir", "persist")]
    {
        dnf.arg(format!("--setopt={option}={}", state.join(name).display()));
    }
    Ok(dnf)
}

impl Dnf {
    pub fn open(sources: &[String], distro: Distro, arch: &str) -> Result<Self> {
        let (state, arch) = (tempfile::tempdir()?, arch.to_owned());
        let mut update = dnf_command(state.path(), sources, distro)?;
        // One dead repository need not matter, so this is reported only if a package is not found.
        update.args(["--setopt=*.skip_if_unavailable=true", &format!("--forcearch={arch}")]);
        let said = update.arg("makecache").finish()?;
        let repositories = sources.iter().flat_map(|text| settings(text, distro, &arch)).collect();
        Ok(Self { state, distro, arch, repositories, complaint: tail(&said.stderr, 4) })
    }

    fn command(&self) -> Result<Command> {
        let mut dnf = dnf_command(self.state.path(), &[], self.distro)?;
        dnf.args(["--setopt=*.skip_if_unavailable=true", "--setopt=*.metadata_expire=never"]);
        // A site's `exclude=kernel*` guards its own machine, not what it builds for others.
        dnf.args(["--setopt=disable_excludes=all", &format!("--forcearch={}", self.arch)]);
        Ok(dnf)
    }

    /// Each with its repository.
    fn query(&self, wanted: &str) -> Result<Vec<(Offer, String)>> {
        let mut query = self.command()?;
        query.args([
            "repoquery",
            &format!("--arch={},noarch", self.arch),
            "--qf",
            offer::QUERY_FORMAT,
            wanted,
        ]);
        Ok(offer::from_repoquery(&query.run()?))
    }

    pub fn offers(&self, pattern: &str) -> Result<Vec<Offer>> {
        let mut offers: Vec<_> = self.query(pattern)?.into_iter().map(|found| found.0).collect();
        // dnf also tries a name as a name and a version.
        offers.retain(|offer| ofedup_formats::glob::matches(pattern, &offer.name));
        offers.sort_by(|a, b| rpm_version::rpm_evr_compare(&a.version, &b.version));
        Ok(offers)
    }

    pub fn providers(&self, names: &BTreeSet<&str>) -> Result<Vec<Offer>> {
        let ask = |names: &str| self.query(&format!("--whatprovides={names}"));
        let (paths, others): (Vec<&str>, Vec<&str>) =
            names.iter().filter(|name| !name.contains(',')).partition(|name| name.starts_with('/'));
        let mut offers = Vec::new();
        if !others.is_empty() {
            offers.extend(ask(&others.join(","))?.into_iter().map(|found| found.0));
        }
        // The answer does not say which files a package has.
        for path in paths {
            for (mut offer, _) in ask(path)? {
                offer.provides.push(path.to_owned());
                offers.push(offer);
            }
        }
        offers.sort_by(|a, b| rpm_version::rpm_evr_compare(&a.version, &b.version));
        Ok(offers)
    }

    /// dnf itself downloads only with a plug-in, and checks a signature only when it installs.
    pub fn download(
        &self,
        name: &str,
        version: &str,
        store: &Store<'_>,
    ) -> Result<(Digest, PathBuf)> {
        let wanted = format!("{name}-{version}");
        let (_, id) = self.query(&wanted)?.pop().with_context(|| format!("dnf has no {wanted}"))?;
        let repository =
            self.repositories.get(&id).with_context(|| format!("no file defines `{id}`"))?;
        let mut locate = self.command()?;
        locate.args([&format!("--repo={id}"), "repoquery", "--location", &wanted]);
        let location = locate.arg(format!("--arch={},noarch", self.arch)).run()?;
        let obtain = |url: &str| match url.strip_prefix("file://") {
            Some(path) => store.add(Path::new(path)),
            None => store.download_with(url, None, &repository.credentials),
        };
        let (digest, file) = obtain(location.lines().next().unwrap_or_default())?;
        if repository.is_unsigned {
            return Ok((digest, file));
        }
        let database = self.state.path().join(format!("keys-{}", Digest::of(&id).short()));
        let rpmkeys = || {
            let mut rpmkeys = command("rpmkeys");
            rpmkeys.arg("--dbpath").arg(&database);
            rpmkeys
        };
        if !database.exists() {
            for key in &repository.keys {
                rpmkeys().arg("--import").arg(obtain(key)?.1).run()?;
            }
        }
        let mut check = rpmkeys();
        let said = check.args(["--checksig", "--verbose"]).arg(&file).finish()?;
        // An unsigned package passes too, on its digests alone.
        let is_good = |line: &str| line.contains("signature") && line.ends_with(": ok");
        let is_signed = said.stdout.to_lowercase().lines().skip(1).any(is_good);
        ensure!(
            said.status.success() && is_signed,
            "{wanted} has no good signature by a key that the repository `{id}` names"
        );
        Ok((digest, file))
    }
}

fn releasever(distro: Distro) -> String {
    match distro.minor.filter(|_| distro.family == Family::Sles) {
        Some(minor) => format!("{}.{minor}", distro.major),
        None => distro.major.to_string(),
    }
}

/// As dnf expands the variables that we tell it.
fn expanded(value: &str, distro: Distro, arch: &str) -> String {
    let release = releasever(distro);
    let (major, minor) = release.split_once('.').unwrap_or((&release, ""));
    // A name comes before any with which it begins.
    let variables = [
        ("releasever_major", major),
        ("releasever_minor", minor),
        ("releasever", &release),
        ("basearch", arch),
        ("arch", arch),
    ];
    variables.iter().fold(value.to_owned(), |text, (name, value)| {
        text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
    })
}

fn settings(text: &str, distro: Distro, arch: &str) -> BTreeMap<String, Repository> {
    let mut repositories: BTreeMap<String, Repository> = BTreeMap::new();
    for entry in Settings::repositories(text).entries {
        let own = repositories.entry(entry.section.to_owned()).or_default();
        let value = expanded(entry.value, distro, arch);
        match entry.key {
            "gpgcheck" => own.is_unsigned = flag(&value) == Some(false),
            "gpgkey" => {
                own.keys.extend(ofedup_formats::repositories::list(&value));
            }
            "sslclientcert" => own.credentials.extend(["--cert".to_owned(), value]),
            "sslclientkey" => own.credentials.extend(["--key".to_owned(), value]),
            "sslcacert" => own.credentials.extend(["--cacert".to_owned(), value]),
            "proxy" if value != "_none_" => own.credentials.extend(["--proxy".to_owned(), value]),
            _ => {}
        }
    }
    repositories
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_expanded_by_their_whole_names() {
        let text = "$releasever/${releasever_major}sp$releasever_minor/${basearch}";
        assert_eq!(expanded(text, "sles15.5".parse().unwrap(), "x86_64"), "15.5/15sp5/x86_64");
        assert_eq!(expanded(text, "rocky9.4".parse().unwrap(), "aarch64"), "9/9sp/aarch64");
    }

    #[test]
    fn a_value_may_be_quoted() {
        let text = "[a]\ngpgcheck='0'\nproxy=\"http://p\"\n";
        let read = &settings(text, "rocky9.4".parse().unwrap(), "x86_64")["a"];
        assert!(read.is_unsigned);
        assert_eq!(read.credentials, ["--proxy", "http://p"]);
    }
}
