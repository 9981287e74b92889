//! What a controller and a node say to each other to run perftest, and what a gate keeps of it.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::NodeName;

pub const BANDWIDTH_PROGRAM: &str = "ib_write_bw";
pub const LATENCY_PROGRAM: &str = "ib_write_lat";

/// What a node has to measure with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Equipment {
    pub has_perftest: bool,
    /// Its active ports.
    pub ports: Vec<TestPort>,
}

/// An active port, with all that a test of it needs to know.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TestPort {
    pub device: String,
    pub number: u32,
    /// The name that survives a change of stack.
    pub lasting_name: String,
    pub rail: Rail,
    /// The kind of card. Ports are compared only with their like.
    pub card: String,
    /// Soft-RoCE and the like, whose speed is that of the processor.
    pub is_software: bool,
    /// The lower of the link's and the PCIe slot's data rate. A software device has none.
    pub limit_gbps: Option<f64>,
    pub numa_node: Option<u32>,
    pub gpu: Option<GpuMemory>,
    /// An address of its interface. perftest's two ends first meet over TCP.
    pub address: Option<Ipv4Addr>,
}

/// A port's place among the node's ports of the same link layer, in the order of their slots.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rail {
    pub is_roce: bool,
    pub index: usize,
}

/// The GPU whose memory a port's test uses.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuMemory {
    pub pci_address: String,
    /// Whether the memory is shared as a dma-buf, and not by a peer-memory module.
    pub is_dma_buf: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quantity {
    /// In Gb/s.
    Bandwidth,
    /// In microseconds.
    Latency,
}

/// One end of a test.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TestEnd {
    pub quantity: Quantity,
    pub port: TestPort,
    /// Whether either end is a software device. Both must use the same size of message.
    pub is_slow: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum PerftestOrder {
    /// Starts the end that receives. It runs until the next order, or the end of the connection.
    Listen(TestEnd),
    /// Runs the end that sends and measures.
    Send {
        end: TestEnd,
        host: String,
        tcp_port: u16,
    },
    Stop,
}

/// A port's bandwidth before a change, in kb/s.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortBaseline {
    pub loopback_kbps: u64,
    /// In loopback with GPU memory. The other figures are with the host's, which every stack can use.
    pub gpu_kbps: Option<u64>,
    pub peer: Option<PeerBaseline>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerBaseline {
    pub node: NodeName,
    pub kbps: u64,
}

impl std::fmt::Display for Rail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", if self.is_roce { "RoCE" } else { "InfiniBand" }, self.index + 1)
    }
}

impl TestPort {
    /// Its name as the tools write it, such as `mlx5_0/1`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.device, self.number)
    }
}
