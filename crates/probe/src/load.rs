//! What two agents send each other, and over what.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Tcp,
    Shm,
    Verbs,
}

impl Transport {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Shm => "shm",
            Self::Verbs => "verbs",
        }
    }

    pub(crate) fn of_provider(self) -> via::Transport {
        match self {
            Self::Tcp => via::Transport::Tcp,
            Self::Shm => via::Transport::SharedMemory,
            Self::Verbs => via::Transport::Verbs,
        }
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Tcp => "TCP",
            Self::Shm => "shared memory",
            Self::Verbs => "RDMA verbs",
        })
    }
}

/// How packets are addressed over verbs. What is `None` is left to the provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerbsPath {
    pub gid_index: Option<u8>,
    pub pkey: Option<u16>,
    pub sl: Option<u8>,
    pub traffic_class: Option<u8>,
}

impl VerbsPath {
    /// For `--pkey`.
    pub fn parse_pkey(text: &str) -> Result<u16, &'static str> {
        via::Config::parse_pkey(text)
            .ok_or("write a partition key, such as 0x8001; 0 and 0x8000 name no partition")
    }

    pub(crate) fn apply(self, config: &mut via::Config) {
        config.gid_index = self.gid_index;
        config.pkey = self.pkey;
        config.sl = self.sl.unwrap_or(0);
        config.traffic_class = self.traffic_class;
    }

    /// The first flag given that means nothing without verbs. `--sl` is also the counter requests'.
    pub(crate) fn flag_for_verbs(self) -> Option<&'static str> {
        let flags = [
            ("--gid-index", self.gid_index.is_some()),
            ("--pkey", self.pkey.is_some()),
            ("--traffic-class", self.traffic_class.is_some()),
        ];
        flags.into_iter().find(|(_, is_given)| *is_given).map(|(flag, _)| flag)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// Of the bandwidth test in one direction. The other parts take a fifth of it each.
    pub duration: Duration,
    /// The longest message.
    pub size: usize,
    /// How long a silent peer is waited for.
    pub timeout: Duration,
    /// Whether to poll, or to sleep until something comes.
    pub spins: bool,
}

impl Default for Load {
    fn default() -> Self {
        Self {
            duration: Duration::from_millis(500),
            size: 1 << 20,
            timeout: Duration::from_secs(5),
            spins: true,
        }
    }
}

impl Load {
    /// Messages in flight, and so buffers on each queue.
    pub(crate) const DEPTH: usize = 16;

    pub(crate) fn check(&self) -> Result<(), String> {
        if !(Duration::from_millis(10)..=Duration::from_secs(3600)).contains(&self.duration) {
            return Err("--duration must be from 10ms to 1h".to_owned());
        }
        if !(64..=via::limits::TRANSFER_SIZE).contains(&self.size) {
            return Err("--size must be from 64 bytes to 64M".to_owned());
        }
        if !(Duration::from_secs(1)..=Duration::from_secs(600)).contains(&self.timeout) {
            return Err("--pair-timeout must be from 1s to 10m".to_owned());
        }
        Ok(())
    }

    /// The bytes of an agent's buffers.
    pub fn memory(&self) -> usize {
        2 * Self::DEPTH * self.size
    }

    pub(crate) fn short_part(&self) -> Duration {
        self.duration / 5
    }

    /// When an agent abandons a test, although the peer still answers.
    pub(crate) fn limit(&self) -> Duration {
        5 * self.duration + 2 * self.timeout
    }
}
