//! The differences between a node and its stack. A plan is a list of them.

pub(crate) mod card;
mod record;

use std::collections::BTreeMap;

use ofedup_formats::dpkg::Transition;
use serde::{Deserialize, Serialize};

use crate::guard::Mode;
use card::CardOrder;
pub use record::{ChangeRecord, ResourceKind};

/// One difference between a node and its stack. It is stored and printed as a [`ChangeRecord`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "ChangeRecord", into = "ChangeRecord")]
pub struct Change {
    pub resource: Resource,
    pub needs: Needs,
    pub reversible: bool,
    /// Addresses and ports of the baseline that it takes away, which the gate must not expect.
    pub expected_losses: Vec<String>,
}

/// What is changed, and how. A value of `None` means absent, and a title is only for people.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Resource {
    Package(Transition),
    File(FileEdit),
    /// The package that keeps the old kernel installed. The values are that package's versions.
    KeptKernel {
        release: String,
        before: Option<String>,
        after: String,
    },
    /// A systemd unit that is enabled. `before` is what `systemctl is-enabled` said.
    Unit {
        name: String,
        before: Option<String>,
    },
    /// The stack's modules and the kernel's RDMA modules are put back as the release has them.
    ModuleFiles {
        release: String,
    },
    /// A kernel for which depmod is run.
    ModuleIndex {
        release: String,
    },
    /// An initramfs that is rebuilt.
    Initramfs {
        release: String,
    },
    /// The kernel that boots by default.
    BootDefault(Replacement),
    /// An argument that every boot entry gains. A bare word has an empty value.
    KernelArgument {
        name: String,
        value: String,
    },
    RunningKernel(Replacement),
    /// A module in memory, which only a reboot replaces. The values are descriptions for people.
    LoadedModule {
        name: String,
        values: Replacement,
    },
    /// A value of the running system that follows from files, such as an interface's address.
    Setting {
        subject: Subject,
        values: Replacement,
        commands: Option<Box<LiveCommands>>,
    },
    /// A setting in an adapter's flash. Each port that it takes away may have a replacement: the
    /// slot that has to be active in its place, if it was active.
    CardSetting {
        title: String,
        values: Replacement,
        order: Box<CardOrder>,
        replacement_ports: BTreeMap<String, String>,
    },
    /// An adapter's firmware. Nothing undoes it.
    Firmware {
        title: String,
        values: Replacement,
        order: Box<CardOrder>,
    },
    /// What a diskless node boots, by the provisioner's names.
    Image(Replacement),
    /// A kernel that an earlier rollout installed. It is removed after the commit, for good.
    PrunedKernel {
        release: String,
    },
    /// A reboot that the admin has asked for.
    Reboot,
    /// The hooks that check kernel updates.
    Guard {
        before: Option<Mode>,
        after: Mode,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Replacement {
    pub before: Option<String>,
    pub after: Option<String>,
}

/// A file with its whole content before and after.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileEdit {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// The permissions of a new file, unless they are 644. One that exists keeps what it has.
    pub mode: Option<u32>,
}

/// What a setting is of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// The number of virtual functions of the adapter at this address. All of them are made anew.
    FunctionCount(String),
    /// The virtual function at this address.
    Function(String),
    /// Anything else, by its title.
    Other(String),
}

/// The commands that apply a setting to the running system, and undo it, without a reboot.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LiveCommands {
    pub apply: Commands,
    pub undo: Commands,
}

/// Programs with their arguments, which no shell reads. Each must bear being run twice.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Commands {
    /// Run before the files change. They may fail, since what they stop may not be running.
    pub stop: Vec<Vec<String>>,
    /// Run after the files have changed.
    pub start: Vec<Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Needs {
    /// Running jobs do not notice the change.
    Nothing,
    /// The node must be without jobs.
    Drain,
    /// It takes effect only with a boot.
    Reboot,
}

/// How a node's changes take effect once they are installed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    /// Installing them is enough.
    None,
    /// By their [`LiveCommands`].
    Commands,
    /// By a reboot, in which case no live command runs.
    Reboot,
}

impl Activation {
    pub fn of(changes: &[Change]) -> Self {
        if needs_reboot(changes) {
            Self::Reboot
        } else if changes.iter().any(|change| change.commands().is_some()) {
            Self::Commands
        } else {
            Self::None
        }
    }
}

impl Replacement {
    pub fn new<'a>(before: impl Into<Option<&'a str>>, after: impl Into<Option<&'a str>>) -> Self {
        Self { before: before.into().map(str::to_owned), after: after.into().map(str::to_owned) }
    }
}

impl Change {
    pub fn new(resource: Resource, needs: Needs) -> Self {
        Self { resource, needs, reversible: true, expected_losses: Vec::new() }
    }

    pub fn record(&self) -> ChangeRecord {
        self.clone().into()
    }

    /// Whether they are equal but for their expected losses, which differ once a guest has ended
    /// and given its virtual function back to the host.
    pub fn does_the_same_as(&self, other: &Self) -> bool {
        *other == Self { expected_losses: other.expected_losses.clone(), ..self.clone() }
    }

    pub fn package(&self) -> Option<&Transition> {
        if let Resource::Package(package) = &self.resource { Some(package) } else { None }
    }

    pub fn file(&self) -> Option<&FileEdit> {
        if let Resource::File(file) = &self.resource { Some(file) } else { None }
    }

    pub fn commands(&self) -> Option<&LiveCommands> {
        if let Resource::Setting { commands, .. } = &self.resource {
            commands.as_deref()
        } else {
            None
        }
    }

    /// What is done to an adapter's flash or settings.
    pub fn card(&self) -> Option<&CardOrder> {
        match &self.resource {
            Resource::CardSetting { order, .. } | Resource::Firmware { order, .. } => Some(order),
            _ => None,
        }
    }
}

/// Puts changes in the order in which they are shown, stored and made, which is their records'.
pub fn sort(changes: &mut [Change]) {
    changes.sort_by_cached_key(Change::record);
}

pub fn needs_reboot(changes: &[Change]) -> bool {
    changes.iter().any(|change| change.needs == Needs::Reboot)
}

/// Whether a running job would suffer.
pub fn disturbs_jobs(changes: &[Change]) -> bool {
    changes.iter().any(|change| change.needs != Needs::Nothing)
}

pub fn rebuilds_initramfs(changes: &[Change]) -> bool {
    changes.iter().any(|change| matches!(change.resource, Resource::Initramfs { .. }))
}

pub fn restores_modules(changes: &[Change]) -> bool {
    changes.iter().any(|change| matches!(change.resource, Resource::ModuleFiles { .. }))
}

pub fn changes_boot_default(changes: &[Change]) -> bool {
    changes.iter().any(|change| matches!(change.resource, Resource::BootDefault(_)))
}

/// The kernels whose module index is made anew.
pub fn reindexed_kernels(changes: &[Change]) -> impl Iterator<Item = &String> {
    changes.iter().filter_map(|change| match &change.resource {
        Resource::ModuleIndex { release } | Resource::Initramfs { release } => Some(release),
        _ => None,
    })
}

pub fn image_switch(changes: &[Change]) -> Option<&Replacement> {
    changes.iter().find_map(|change| match &change.resource {
        Resource::Image(switch) => Some(switch),
        _ => None,
    })
}

/// The guard's modes before and after, if it is changed.
pub fn guard_modes(changes: &[Change]) -> Option<(Option<Mode>, Mode)> {
    changes.iter().find_map(|change| match change.resource {
        Resource::Guard { before, after } => Some((before, after)),
        _ => None,
    })
}

pub fn packages(changes: &[Change]) -> impl Iterator<Item = &Transition> {
    changes.iter().filter_map(Change::package)
}

pub fn package_transitions(changes: &[Change]) -> Vec<Transition> {
    packages(changes).cloned().collect()
}
