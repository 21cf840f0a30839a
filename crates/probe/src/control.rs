//! What a controller and an agent say to each other: JSON, one value to a message.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use via::{Attributes, Completion, CompletionQueue, Reliability, Side, Tag, Vi};

use crate::{Flow, Latency, Load, Transport, VerbsPath, rdma};

pub(crate) const DISCRIMINATOR: &str = "fabwatch-probe";
/// Raised when the two sides of an older release would misunderstand each other.
pub(crate) const VERSION: u32 = 1;
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(2);
const MAX_MESSAGE: usize = 16 << 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Hello {
        version: u32,
    },
    /// `adapters` are names, each perhaps ending in `*`.
    Open {
        transport: Transport,
        adapters: Vec<String>,
        #[serde(flatten)]
        path: VerbsPath,
        load: Load,
    },
    /// The side that has no peer to `call` waits. Both know the `token`.
    Test {
        adapter: usize,
        token: u64,
        call: Option<SocketAddr>,
    },
    /// It has no reply.
    Heartbeat,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Welcome(Welcome),
    Opened(Vec<Adapter>),
    Tested(Observed),
    Failed(String),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub host_name: String,
    /// Where it believes that others reach it.
    pub address: Option<IpAddr>,
    pub rdma_ports: Vec<rdma::Port>,
    /// An agent that does not say so would ignore a partition, service level or traffic class.
    #[serde(default)]
    pub takes_path: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Adapter {
    /// `None` for whichever the host's routes choose.
    pub name: Option<String>,
    /// `None` for the agent's own.
    pub address: Option<IpAddr>,
    pub port: u16,
    pub guid: Option<u64>,
}

/// One side's part of a measurement.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Observed {
    /// The caller's alone.
    pub latency: Option<Latency>,
    pub received: Flow,
}

pub(crate) fn attributes() -> Attributes {
    Attributes::new(Reliability::Delivery)
}

/// One end of a control connection.
#[derive(Debug)]
pub(crate) struct ControlConnection {
    pub vi: Vi,
    tag: Tag,
}

impl ControlConnection {
    /// It has room for `depth` unread messages.
    pub fn new(tag: &Tag, depth: usize, queue: Option<&CompletionQueue>) -> via::Result<Self> {
        let vi = tag.vi_with_queues(attributes(), None, queue)?;
        for _ in 0..depth {
            vi.post_receive(tag.buffer(MAX_MESSAGE)?)?;
        }
        Ok(Self { vi, tag: tag.clone() })
    }

    /// A broken connection shows when the reply is read.
    pub fn send(&self, message: &impl Serialize) -> via::Result<()> {
        while let Ok(Some(_sent)) = self.vi.poll(Side::Send) {}
        let bytes = serde_json::to_vec(message).expect("messages are plain data");
        let mut buffer = self.tag.buffer(bytes.len())?;
        buffer.copy_from_slice(&bytes);
        Ok(self.vi.post_send(buffer)?)
    }

    /// The message in a finished receive, which is posted again.
    pub fn read<T: DeserializeOwned>(&self, received: Completion) -> Result<T, String> {
        received.result.map_err(|_| "the connection to it was lost")?;
        let message = serde_json::from_slice(&received.buffers[0]);
        self.vi.post_receive(received.buffers).map_err(|error| error.to_string())?;
        message.map_err(|_| {
            "what it says is not understood; run one release of fabwatch everywhere".to_owned()
        })
    }
}
