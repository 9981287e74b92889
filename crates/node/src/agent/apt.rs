//! apt with one repository and a state of its own. The node's sources never name the repository,
//! so no unattended upgrade can take from it.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use ofedup_formats::{
    dpkg::{self, Paragraph, Transition},
    text::some_of,
};
use ofedup_model::{
    change::package_transitions,
    release::{INDEX_FILE, KEYRING_FILE},
    transaction::{PackageOrder, Transaction},
};
use ofedup_os::{files, process::CommandExt};

use super::{
    steps::{deferring_command, run_logged},
    store::RunFiles,
};
use crate::{Root, collect::DPKG_STATUS, files::Files};

pub(super) const LOCK_WAIT_SECONDS: u64 = 1800;

struct Apt {
    state: PathBuf,
}

impl Apt {
    fn create(state: PathBuf, repository: &Path, trust: &str) -> Result<Self> {
        for directory in ["lists/partial", "cache/archives/partial", "none"] {
            files::make_directory(&state.join(directory))?;
        }
        files::write(
            &state.join("sources.list"),
            format!("deb [{trust}] file:{} ./\n", repository.display()),
        )?;
        let at = state.display();
        let settings = format!(
            r#"#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::Etc::SourceList "{at}/sources.list";
Dir::Etc::SourceParts "{at}/none";
Dir::State::Lists "{at}/lists";
Dir::Cache "{at}/cache";
Dir::Cache::Archives "{at}/cache/archives";
Dir::Log::Planner "{at}/planner.log";
APT::Sandbox::User "root";
APT::Install-Recommends "false";
APT::Get::AutomaticRemove "false";
APT::Get::AllowUnauthenticated "false";
Acquire::AllowInsecureRepositories "false";
Acquire::Languages "none";
DPkg::Lock::Timeout "{LOCK_WAIT_SECONDS}";
DPkg::Options:: "--force-confold";
Dpkg::Use-Pty "false";
"#
        );
        files::write(&state.join("apt.conf"), settings)?;
        let apt = Self { state };
        apt.command().args(["update", "--error-on=any"]).run()?;
        Ok(apt)
    }

    fn command(&self) -> Command {
        let mut apt = deferring_command("apt-get");
        apt.arg("-c").arg(self.state.join("apt.conf")).args(["-q", "-y"]);
        apt
    }

    fn install_command(&self, order: &PackageOrder) -> Command {
        let mut apt = self.command();
        // Our versions name content, so a newer build may well sort lower.
        apt.args(["install", "--allow-downgrades", "--purge"]);
        apt.args(order.install.iter().map(|(name, version)| format!("{name}={version}")));
        apt.args(order.remove.iter().map(|name| format!("{name}-")));
        apt
    }

    fn simulate(&self, order: &PackageOrder) -> Result<Vec<Transition>> {
        Ok(dpkg::simulation(&self.install_command(order).arg("--simulate").run()?))
    }

    fn confirm(&self, transaction: &Transaction) -> Result<()> {
        let (approved, now) =
            (package_transitions(&transaction.changes), self.simulate(&transaction.order)?);
        let differing = now
            .iter()
            .filter(|one| !approved.contains(one))
            .chain(approved.iter().filter(|one| !now.contains(one)));
        ensure!(
            approved == now,
            "apt would no longer do what was approved, as to {}; plan again",
            some_of(differing.map(|one| &one.name))
        );
        Ok(())
    }
}

/// For `plan`: the index alone, in a directory that vanishes.
pub(super) fn simulate_from_index(index: &str, order: &PackageOrder) -> Result<Vec<Transition>> {
    let scratch = tempfile::tempdir()?;
    files::write(&scratch.path().join(INDEX_FILE), index)?;
    Apt::create(scratch.path().join("apt"), scratch.path(), "trusted=yes")?.simulate(order)
}

/// Has apt check the signature, with this node's clock, before anything changes.
pub(super) fn stage(files: &RunFiles, transaction: &Transaction) -> Result<()> {
    let trust = format!("signed-by={}", files.repository().join(KEYRING_FILE).display());
    Apt::create(files.apt_state(), &files.repository(), &trust)?.confirm(transaction)
}

/// Waits for other package managers, and stops if they have changed what apt would do.
pub(super) fn confirm(files: &RunFiles, transaction: &Transaction) -> Result<()> {
    wait_for_dpkg()?;
    Apt { state: files.apt_state() }.confirm(transaction)
}

pub(super) fn install(files: &RunFiles, transaction: &Transaction) -> Result<()> {
    let approved = package_transitions(&transaction.changes);
    if approved.is_empty() {
        return Ok(());
    }
    let apt = Apt { state: files.apt_state() };
    run_logged(&mut apt.install_command(&transaction.order))?;
    let astray = not_at(&approved, |transition| &transition.after)?;
    ensure!(
        astray.is_empty(),
        "apt succeeded, but left {} in another state",
        some_of(astray.iter().map(|one| &one.name))
    );
    Ok(())
}

/// Waits until no other package manager is at work. dpkg itself would fail at once.
pub(super) fn wait_for_dpkg() -> Result<()> {
    use rustix::fs::{FlockOperation, fcntl_lock};
    let is_free = |path: &str| {
        let lock = std::fs::File::options().write(true).open(path);
        lock.map_or(true, |lock| fcntl_lock(lock, FlockOperation::NonBlockingLockExclusive).is_ok())
    };
    for _ in 0..LOCK_WAIT_SECONDS {
        if ["/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock"].into_iter().all(is_free) {
            return Ok(());
        }
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    anyhow::bail!("another program has held dpkg's lock for 30 minutes")
}

pub(super) fn status_records() -> Result<Vec<Paragraph>> {
    Ok(dpkg::records(&Root::this_machine().text(DPKG_STATUS)?)?)
}

/// The packages that are not fully installed at, or absent as, the version that `wanted` picks.
pub(super) fn not_at(
    transitions: &[Transition],
    wanted: fn(&Transition) -> &Option<String>,
) -> Result<Vec<Transition>> {
    let installed: Vec<_> = status_records()?.iter().filter_map(dpkg::installed).collect();
    let is_astray = |transition: &&Transition| match installed
        .iter()
        .find(|package| package.name == transition.name)
    {
        Some(package) => {
            !package.configured || Some(&package.version) != wanted(transition).as_ref()
        }
        None => wanted(transition).is_some(),
    };
    Ok(transitions.iter().filter(is_astray).cloned().collect())
}
