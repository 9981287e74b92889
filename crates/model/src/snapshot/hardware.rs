//! Adapters, the PCI tree above them, and network interfaces, as sysfs shows them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Gid;
use crate::{
    Snapshot,
    catalogue::adapters::{self, EARLY_CONNECTX, Family, LATER_CONNECTX, MELLANOX, Model},
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sysfs {
    /// Whether sysfs lists devices at all. An image has none to list.
    pub lists_devices: bool,
    /// Adapters, GPUs and the bridges above them, by address.
    pub pci: BTreeMap<String, PciFunction>,
    /// Absent if sysfs does not list them.
    pub interfaces: Option<BTreeMap<String, Interface>>,
    /// The devices that programs can open.
    pub verbs_devices: BTreeSet<String>,
    /// The loaded modules of the stack and its consumers.
    pub modules: BTreeMap<String, ModuleState>,
    pub is_virtual_machine: bool,
    /// Whether this was made from what the tools printed into a sos report, and not read from sysfs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_from_tools: bool,
    /// The modules whose interfaces to programs are there, which they also are if built in.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub user_interfaces: BTreeSet<String>,
    /// The files of `/dev/infiniband` that are missing, or closed to users, with what is wrong.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unusable_device_files: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleState {
    pub version: Option<String>,
    pub parameters: BTreeMap<String, String>,
    pub holders: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub name: String,
    /// Absent if it is zero, which identifies nothing.
    pub guid: Option<String>,
    pub has_zero_guid: bool,
    pub system_guid: Option<String>,
    /// 1 is a channel adapter, 2 a switch, 3 a router and 4 an iWARP card.
    pub node_type: Option<u32>,
    pub hca_type: Option<String>,
    pub hardware_revision: Option<String>,
    pub firmware: Option<String>,
    /// The PSID.
    pub board_id: Option<String>,
    /// A key of [`Sysfs::pci`]. Soft-RoCE has none.
    pub pci: Option<String>,
    pub is_virtual_function: bool,
    pub ports: Vec<Port>,
}

impl Device {
    /// A port's name as the tools write it, such as `mlx5_0/1`.
    pub fn port_name(&self, port: &Port) -> String {
        format!("{}/{}", self.name, port.number)
    }

    /// The path of one of a port's files.
    pub fn file(&self, port: &Port, name: &str) -> String {
        format!("/sys/class/infiniband/{}/ports/{}/{name}", self.name, port.number)
    }

    /// A port's name that survives a reboot into another stack. A virtual function's GUID may not.
    pub fn lasting_name(&self, port: &Port) -> String {
        let id = if self.is_virtual_function { &self.pci } else { &self.guid };
        format!("{}/{}", id.as_ref().unwrap_or(&self.name), port.number)
    }

    /// A port's name that survives a change of its link type, and with it of the GUID.
    pub fn slot(&self, port: &Port) -> Option<String> {
        Some(format!("{}/{}", self.pci.as_ref()?, port.number))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    pub number: u32,
    pub state: Option<PortState>,
    pub physical_state: Option<PhysicalState>,
    pub link_layer: Option<LinkLayer>,
    pub rate_mbps: Option<u32>,
    pub lanes: Option<u32>,
    /// Such as `EDR`.
    pub speed: Option<String>,
    pub lid: Option<u32>,
    pub lmc: Option<u32>,
    pub sm_lid: Option<u32>,
    /// The first half of an InfiniBand port's GID, which its subnet manager sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subnet_prefix: Option<String>,
    pub capabilities: Option<u32>,
    pub guid: Option<String>,
    /// By index, as far as the first key that gives full membership.
    pub pkeys: BTreeMap<u32, u32>,
    /// The Ethernet interface under a RoCE port.
    pub interface: Option<String>,
    /// Every interface of the port, IPoIB's included.
    pub interfaces: Vec<String>,
    pub error_counters: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub packet_counters: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hw_counters: BTreeMap<String, u64>,
    /// The entries of a RoCE port's table that are in use, by index.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub gids: BTreeMap<u32, Gid>,
    /// How a RoCE port marks and pauses its traffic, as values by the names of the settings.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub qos: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PortState {
    Down,
    Init,
    Armed,
    Active,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PhysicalState {
    Sleep,
    Polling,
    Disabled,
    Training,
    LinkUp,
    ErrorRecovery,
    PhyTest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LinkLayer {
    #[serde(alias = "InfiniBand")]
    Infiniband,
    #[serde(alias = "Ethernet")]
    Ethernet,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PciFunction {
    pub vendor: Option<u32>,
    pub device: Option<u32>,
    pub class: Option<u32>,
    pub driver: Option<String>,
    pub numa_node: Option<u32>,
    /// The bridges above it, from the root port down.
    pub bridges: Vec<String>,
    /// For a virtual function, the function that made it.
    pub physical_function: Option<String>,
    pub link: PcieLink,
    pub best_link: PcieLink,
    /// The control word of Access Control Services. Read on a node with a GPU, and needs root.
    pub acs_control: Option<u16>,
    pub sriov: Option<Sriov>,
    pub interfaces: Vec<String>,
    /// The totals of its Advanced Error Reporting, by their files.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub aer_errors: BTreeMap<String, u64>,
    /// Whether an x86 IOMMU translates its addresses. Old kernels do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_translated: Option<bool>,
    /// Whether its product data say that it manages the node's NVSwitches.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub manages_switches: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PcieLink {
    /// Millions of transfers a second.
    pub speed: Option<u32>,
    pub width: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sriov {
    pub possible: u32,
    pub enabled: u32,
    pub has_address_space: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub is_ipoib: bool,
    pub is_up: Option<bool>,
    pub address: Option<String>,
    pub mtu: Option<u32>,
    /// `connected` or `datagram`.
    pub mode: Option<String>,
    pub pkey: Option<u32>,
    /// Absent while it is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_carrier: Option<bool>,
    /// The bond, bridge or VRF that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master: Option<String>,
    /// The interfaces that a bond or a VLAN lies on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lower: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, u64>,
}

impl Port {
    pub fn is_active(&self) -> bool {
        self.state == Some(PortState::Active)
    }

    /// Whether it is InfiniBand. Stacks from before RoCE do not state a link layer.
    pub fn is_infiniband(&self) -> bool {
        self.link_layer != Some(LinkLayer::Ethernet)
    }

    pub fn rate_gbps(&self) -> Option<f64> {
        self.rate_mbps.map(|rate| f64::from(rate) / 1000.0)
    }
}

impl PcieLink {
    /// The data that it carries in Mb/s. Before 8 GT/s, ten bits carry eight.
    pub fn capacity_mbps(self) -> Option<u64> {
        let (speed, width) = (u64::from(self.speed?), u64::from(self.width?));
        Some(if speed < 8000 { speed * width * 8 / 10 } else { speed * width * 128 / 130 })
    }
}

impl std::fmt::Display for PcieLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let speed = self.speed.map(|speed| format!("{} GT/s", f64::from(speed) / 1000.0));
        let parts = speed.into_iter().chain(self.width.map(|width| format!("x{width}")));
        f.write_str(&parts.collect::<Vec<_>>().join(" "))
    }
}

impl PciFunction {
    /// `None` for anything but an RDMA adapter. The same vendor makes bridges and switches.
    pub fn model(&self) -> Option<&'static Model> {
        let listed =
            self.vendor.zip(self.device).and_then(|(vendor, id)| adapters::find(vendor, id));
        let is_later = self.vendor == Some(MELLANOX)
            && self.device.is_none_or(|id| id >> 8 == 0x10)
            && self.class.is_none_or(|class| class >> 16 == 0x02);
        let by_driver = match self.driver.as_deref() {
            Some("mlx4_core") => Some(&EARLY_CONNECTX),
            Some("mlx5_core") => Some(&LATER_CONNECTX),
            _ => None,
        };
        listed.or(by_driver).or(is_later.then_some(&LATER_CONNECTX))
    }

    /// A display controller or accelerator from NVIDIA, AMD or Intel.
    pub fn is_gpu(&self) -> bool {
        matches!(self.class.map(|class| class >> 16), Some(0x03 | 0x12))
            && matches!(self.vendor, Some(0x10de | 0x1002 | 0x8086))
    }

    /// Whether it is set aside for a virtual machine or a user-space driver.
    pub fn is_passed_through(&self) -> bool {
        self.driver
            .as_ref()
            .is_some_and(|driver| driver.contains("vfio") || driver.contains("stub"))
    }
}

impl Snapshot {
    /// The fitted adapters that are this system's to drive, whether or not it does.
    pub fn adapters(&self) -> impl Iterator<Item = (&str, &PciFunction, &'static Model)> {
        let of_host = self.sysfs.pci.iter().filter(|(_, function)| !function.is_passed_through());
        of_host
            .filter_map(|(address, function)| Some((address.as_str(), function, function.model()?)))
    }

    pub fn ports(&self) -> impl Iterator<Item = (&Device, &Port)> {
        self.devices.iter().flat_map(|device| device.ports.iter().map(move |port| (device, port)))
    }

    pub fn function_of(&self, device: &Device) -> Option<&PciFunction> {
        self.sysfs.pci.get(device.pci.as_ref()?)
    }

    /// The model of a device's adapter.
    ///
    /// A virtual function's id does not tell its generation, but its parent's does. Without a PCI
    /// tree, `MT4129` is the id in decimal.
    pub fn model_of(&self, device: &Device) -> Option<&'static Model> {
        let function = self.function_of(device);
        let parent =
            function.and_then(|child| self.sysfs.pci.get(child.physical_function.as_ref()?));
        parent.or(function).and_then(PciFunction::model).or_else(|| {
            adapters::find(MELLANOX, device.hca_type.as_ref()?.strip_prefix("MT")?.parse().ok()?)
        })
    }

    pub fn family_of(&self, device: &Device) -> Option<&'static Family> {
        let driver = self.function_of(device).and_then(|function| function.driver.as_deref());
        Family::of(&device.name, driver).or_else(|| Some(self.model_of(device)?.family))
    }

    /// Whether sysfs shows that the node has no RDMA device of any kind.
    pub fn lacks_rdma_hardware(&self) -> bool {
        self.sysfs.lists_devices && self.devices.is_empty() && self.adapters().next().is_none()
    }

    pub fn interfaces(&self) -> impl Iterator<Item = (&str, &Interface)> {
        self.sysfs.interfaces.iter().flatten().map(|(name, interface)| (name.as_str(), interface))
    }

    pub fn interface(&self, name: &str) -> Option<&Interface> {
        self.sysfs.interfaces.as_ref()?.get(name)
    }

    pub fn interfaces_of<'a>(
        &'a self,
        port: &'a Port,
    ) -> impl Iterator<Item = (&'a str, &'a Interface)> {
        port.interfaces.iter().filter_map(|name| Some((name.as_str(), self.interface(name)?)))
    }
}
