//! From a snapshot to the ports that can be measured.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ofedup_model::{
    Snapshot,
    bandwidth::{GpuMemory, Rail, TestPort},
    setup::network::IpNet,
    snapshot::{Device, Port},
};

/// The speeds of InfiniBand at which ten bits on the wire carry eight.
const EIGHT_IN_TEN: [&str; 3] = ["SDR", "DDR", "QDR"];
const PEER_MEMORY_MODULES: [&str; 2] = ["nvidia_peermem", "nv_peer_mem"];

/// What a node's perftest and GPU driver can do together.
#[derive(Debug, Clone, Copy, Default)]
pub struct GpuSupport {
    pub has_cuda: bool,
    pub has_dma_buf: bool,
}

/// The node's active ports. `addresses` are those of each interface.
pub fn test_ports(
    snapshot: &Snapshot,
    addresses: &BTreeMap<String, BTreeSet<IpNet>>,
    gpu_support: GpuSupport,
) -> Vec<TestPort> {
    let mut all = Vec::from_iter(snapshot.fabric_ports());
    all.sort_by_key(|(device, port)| (&device.pci, device.name.len(), &device.name, port.number));
    // A port that is down keeps its place, so that the others stay on their rails.
    let mut counts = [0; 2];
    let mut ports = Vec::new();
    for (device, port) in all {
        let is_roce = !port.is_infiniband();
        let rail = Rail { is_roce, index: counts[usize::from(is_roce)] };
        counts[usize::from(is_roce)] += 1;
        let function = snapshot.function_of(device);
        let is_of_port = |name: &str| {
            port.interfaces.iter().any(|it| Some(it.as_str()) == name.split('.').next())
        };
        let of_port = addresses.iter().filter(|(name, _)| is_of_port(name));
        let address = of_port.flat_map(|(_, all)| all).find_map(|net| match net.addr() {
            IpAddr::V4(address) => Some(address),
            IpAddr::V6(_) => None,
        });
        let model = || snapshot.model_of(device).map(|model| model.name.to_owned());
        ports.extend(port.is_active().then(|| TestPort {
            device: device.name.clone(),
            number: port.number,
            lasting_name: device.lasting_name(port),
            rail,
            card: device.board_id.clone().or_else(model).unwrap_or_default(),
            is_software: device.pci.is_none(),
            limit_gbps: limit_gbps(snapshot, device, port),
            numa_node: function.and_then(|function| function.numa_node),
            gpu: gpu_memory(snapshot, device, gpu_support),
            address,
        }));
    }
    ports
}

fn limit_gbps(snapshot: &Snapshot, device: &Device, port: &Port) -> Option<f64> {
    let slot = snapshot.function_of(device)?.link.capacity_mbps().filter(|mbps| *mbps > 0);
    let is_encoded = port.is_infiniband()
        && port.speed.as_deref().is_some_and(|speed| EIGHT_IN_TEN.contains(&speed));
    let link = port.rate_gbps().map(|rate| if is_encoded { rate * 0.8 } else { rate });
    link.into_iter().chain(slot.map(|mbps| mbps as f64 / 1000.0)).reduce(f64::min)
}

/// A GPU below the same PCIe root port. Traffic to any other crosses the processor, and is slow
/// on a healthy node too.
fn gpu_memory(snapshot: &Snapshot, device: &Device, support: GpuSupport) -> Option<GpuMemory> {
    let adapter = snapshot.function_of(device)?;
    let mut loaded = snapshot.live.iter().flat_map(|live| live.modules.keys());
    let has_module = loaded.any(|name| PEER_MEMORY_MODULES.contains(&name.as_str()));
    let gpus = snapshot.gpus().filter(|(_, gpu)| gpu.driver.as_deref() == Some("nvidia"));
    let (shared, address) = gpus.map(|(at, gpu)| (gpu.shared_bridges(adapter), at)).max()?;
    (shared > 0 && support.has_cuda && (has_module || support.has_dma_buf))
        .then(|| GpuMemory { pci_address: address.to_owned(), is_dma_buf: !has_module })
}

#[cfg(test)]
mod tests {
    use ofedup_model::snapshot::{PciFunction, PcieLink, PortState};

    use super::*;

    /// Two cards in slots of PCIe 3.0 x16, and a GPU beside the second. The first is down.
    fn node(rate_mbps: u32, speed: &str) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for (name, slot, state) in [("b", "1", PortState::Down), ("a", "2", PortState::Active)] {
            let (rate_mbps, speed) = (Some(rate_mbps), Some(speed.to_owned()));
            let port = Port { number: 1, state: Some(state), rate_mbps, speed, ..Port::default() };
            let (name, pci) = (name.to_owned(), Some(slot.to_owned()));
            snapshot.devices.push(Device { name, pci, ports: vec![port], ..Device::default() });
            let link = PcieLink { speed: Some(8000), width: Some(16) };
            let bridges = vec![format!("root{slot}")];
            snapshot
                .sysfs
                .pci
                .insert(slot.into(), PciFunction { link, bridges, ..Default::default() });
        }
        let gpu = PciFunction {
            vendor: Some(0x10de),
            class: Some(0x030200),
            driver: Some("nvidia".into()),
            bridges: vec!["root2".into()],
            ..PciFunction::default()
        };
        snapshot.sysfs.pci.insert("3".into(), gpu);
        snapshot
    }

    fn only_port(snapshot: &Snapshot, support: GpuSupport) -> TestPort {
        let [port] = test_ports(snapshot, &BTreeMap::new(), support).try_into().unwrap();
        port
    }

    #[test]
    fn the_limit_is_the_lower_of_the_links_and_the_slots_data_rate() {
        let limit = |rate, speed| only_port(&node(rate, speed), GpuSupport::default()).limit_gbps;
        assert_eq!(limit(100_000, "EDR"), Some(100.0));
        assert_eq!(limit(200_000, "HDR"), Some(126.03));
        assert_eq!(limit(40_000, "QDR"), Some(32.0));
    }

    #[test]
    fn a_port_that_is_down_keeps_its_rail() {
        assert_eq!(only_port(&node(100_000, "EDR"), GpuSupport::default()).rail.index, 1);
    }

    #[test]
    fn gpu_memory_needs_a_near_gpu_a_way_to_share_it_and_a_perftest_for_cuda() {
        let mut snapshot = node(100_000, "EDR");
        let gpu = |snapshot: &Snapshot, has_cuda, has_dma_buf| {
            only_port(snapshot, GpuSupport { has_cuda, has_dma_buf }).gpu.map(|it| it.is_dma_buf)
        };
        assert_eq!([gpu(&snapshot, true, false), gpu(&snapshot, true, true)], [None, Some(true)]);
        let live = snapshot.live.get_or_insert_default();
        live.modules.insert("nvidia_peermem".into(), Default::default());
        assert_eq!([gpu(&snapshot, false, false), gpu(&snapshot, true, true)], [None, Some(false)]);
        snapshot.sysfs.pci.get_mut("3").unwrap().bridges = vec!["root1".into()];
        assert_eq!(gpu(&snapshot, true, true), None);
    }
}
