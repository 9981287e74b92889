//! What the cluster file declares for one node besides its stack, and what is read to judge that.

pub mod boot;
pub mod firmware;
pub mod lnet;
pub mod memlock;
pub mod modules;
pub mod network;
pub mod qos;
pub mod sriov;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Fix, snapshot::Settings};

/// What one run asks of a node besides its stack and its areas.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requested {
    /// Whether it is to reboot even if nothing else changes.
    pub reboot: bool,
    /// Whether its group has hooks, which may disturb any work.
    pub has_hooks: bool,
    pub fixes: BTreeSet<Fix>,
}

impl Requested {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// An area that one table of the cluster file declares whole, and that is judged by files alone.
///
/// The table of the node's smallest group counts. A diskless node has the area in its image.
pub trait SimpleArea {
    type Table;

    /// What a node with this table is to have. `job_daemon` is the scheduler's systemd unit.
    fn of(table: &Self::Table, job_daemon: &str) -> Self;

    /// Every file that the area may change, and that is therefore read from the node.
    fn files(settings: &Settings) -> Vec<String>;
}

/// The list of the [`SimpleArea`]s, each as its module and its type. The module's name is also the
/// table's. It hands the list, and then any further tokens, to another macro.
#[macro_export]
macro_rules! with_simple_areas {
    ($callback:ident $($rest:tt)*) => {
        $callback! {
            [
                memlock::Memlock,
                boot::Boot,
            ]
            $($rest)*
        }
    };
}

macro_rules! define_areas {
    ([$($simple:ident::$Simple:ident,)*]) => {
        define_areas! {
            network: network::Network,
            hosts: network::Hosts,
            firewall: network::Firewall,
            qos: qos::Qos,
            lnet: lnet::Lnet,
            modprobe: modules::Modprobe,
            $($simple: $simple::$Simple,)*
            sriov: sriov::Sriov,
            firmware: firmware::Firmware,
        }

        impl Area {
            /// The files to read, if it is a [`SimpleArea`].
            pub fn simple_files(self, settings: &Settings) -> Vec<String> {
                match self {
                    $(Self::$Simple => $simple::$Simple::files(settings),)*
                    _ => Vec::new(),
                }
            }

            /// Whether it is written into an image, which holds only what its nodes share.
            pub fn is_in_image(self) -> bool {
                matches!(self, Self::Modprobe $(| Self::$Simple)*)
            }
        }
    };
    ($($field:ident: $module:ident::$Area:ident,)*) => {
        #[derive(
            Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
            JsonSchema,
        )]
        #[serde(rename_all = "kebab-case")]
        pub enum Area {
            $($Area,)*
        }

        /// What is declared for one node. An area that is absent is neither read nor changed.
        #[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Setup {
            /// The areas that another tool owns, so that a difference is only reported.
            pub checked: BTreeSet<Area>,
            #[serde(skip_serializing_if = "Requested::is_empty")]
            pub requested: Requested,
            $(pub $field: Option<$module::$Area>,)*
        }

        impl Setup {
            pub fn areas(&self) -> BTreeSet<Area> {
                [$(self.$field.as_ref().map(|_| Area::$Area)),*].into_iter().flatten().collect()
            }

            /// A copy that declares only these areas.
            pub fn only(&self, is_kept: impl Fn(Area) -> bool) -> Self {
                Self {
                    checked: self.checked.clone(),
                    requested: self.requested.clone(),
                    $($field: self.$field.clone().filter(|_| is_kept(Area::$Area)),)*
                }
            }
        }
    };
}

with_simple_areas!(define_areas);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SetupFacts {
    /// The areas that were read.
    pub areas: BTreeSet<Area>,
    /// Every file that they may change, if it exists.
    pub files: BTreeMap<String, Content>,
    pub network: network::NetworkFacts,
    #[serde(skip_serializing_if = "qos::QosFacts::is_empty")]
    pub qos: qos::QosFacts,
    pub sriov: sriov::SriovFacts,
    pub firmware: firmware::FirmwareFacts,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Content {
    Text(String),
    /// Why it cannot be changed and put back exactly.
    Untouchable(String),
}

impl Setup {
    pub fn is_empty(&self) -> bool {
        self.areas().is_empty() && self.requested.is_empty()
    }

    /// Whether it can lead to any change on a node.
    pub fn asks_for_anything(&self) -> bool {
        !self.areas().is_empty() || self.requested.reboot || !self.requested.fixes.is_empty()
    }

    /// The setup without what each node has for itself. A canary speaks for nodes that share this.
    pub fn shape(&self) -> Self {
        let mut shape = self.clone();
        let links = shape.network.iter_mut().flat_map(|network| &mut network.links);
        // Where each node has a subnet of its own, only the subnet's size is shared.
        let blank = |address: &mut network::IpNet| {
            *address = network::IpNet::new_assert(address.netmask(), address.prefix_len());
        };
        links.flat_map(|link| &mut link.addresses).for_each(blank);
        shape.hosts.iter_mut().for_each(|hosts| hosts.lines.clear());
        shape.sriov.iter_mut().flat_map(|sriov| &mut sriov.guid_block).for_each(|block| *block = 0);
        shape
    }

    /// The modules that it names, which a snapshot must therefore look up.
    pub fn named_modules(&self) -> Vec<String> {
        let with_options = self.modprobe.iter().flat_map(|table| table.options.keys());
        let at_boot = self.boot.iter().flat_map(|boot| &boot.modules).map(|name| &name.0);
        with_options.chain(at_boot).cloned().collect()
    }

    /// The modules that a rollout keeps out.
    pub fn disabled_modules(&self) -> BTreeSet<String> {
        let written = self.modprobe.iter().filter(|_| !self.checked.contains(&Area::Modprobe));
        written.flat_map(|modprobe| modprobe.disable.iter().cloned()).collect()
    }
}

impl SetupFacts {
    pub fn is_empty(&self) -> bool {
        self.areas.is_empty()
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        if let Content::Text(text) = self.files.get(path)? { Some(text) } else { None }
    }
}

impl std::fmt::Display for Area {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
