//! What the server is told, already checked.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fabwatch_export::Label;
use fabwatch_export::metrics::Shape;
use fabwatch_export::push::Delivery;
use fabwatch_history::RetentionRequest;
use fabwatch_mad::MKey;
use fabwatch_model::Source;
use fabwatch_model::text::excerpt;
use fabwatch_monitor::LivePolicy;
use fabwatch_sweep::Driver;
use jiff::Timestamp;

use crate::{Security, logging};

#[derive(Debug)]
pub struct Attached {
    pub source: Source,
    pub driver: Driver,
    /// The calendar time at which a simulator's own clock began.
    pub virtual_start: Option<Timestamp>,
    /// Those of the file that a simulator is the twin of.
    pub panel_labels: Vec<(fabwatch_model::PortKey, String)>,
}

/// A way to the fabric that can be taken again after the device has gone.
pub trait Fabric: fmt::Debug + Send + Sync {
    /// The driver must give up when `stop` is set.
    fn attach(&self, stop: Arc<AtomicBool>) -> Result<Attached, String>;

    /// Equal for equal settings. A reload that changes it discovers the fabric anew.
    fn fingerprint(&self) -> (String, Option<MKey>);
}

#[derive(Debug, Clone)]
pub struct Config {
    pub fabric: Arc<dyn Fabric>,
    pub sweeps: fabwatch_monitor::Options,
    /// Whether to go on trying if there is no fabric at the start.
    pub waits_for_fabric: bool,
    pub policy: Arc<LivePolicy>,
    pub shape: Shape,
    pub labels: Vec<Label>,
    pub process_metrics: bool,
    pub remote_write: Delivery,
    pub webhooks: Delivery,
    pub storage: Storage,
    pub listen: Vec<Listen>,
    /// Besides loopback's own names, those that a request to a loopback address may ask for, or `*`.
    pub allowed_hosts: Vec<String>,
    pub route_prefix: RoutePrefix,
    pub security: Arc<Security>,
    pub log: logging::Settings,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Storage {
    pub history: Option<PathBuf>,
    pub retention: RetentionRequest,
    /// It is set if `history` is.
    pub state_dir: Option<PathBuf>,
}

/// `HOST:PORT`, or `:PORT` for every interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Listen(pub SocketAddr);

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = match text.strip_prefix(':').map(str::parse) {
            Some(port) => port.ok().map(|port| (Ipv6Addr::UNSPECIFIED, port).into()),
            None => text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6)),
        };
        address.map(Self).ok_or_else(|| {
            format!(
                "{:?} is no address; write it like 127.0.0.1:9315, or :9315 for every interface",
                excerpt(text)
            )
        })
    }
}

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Empty, or a path with a slash at its start and none at its end.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct RoutePrefix(pub(crate) String);

impl FromStr for RoutePrefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = || text.split('/').filter(|part| !part.is_empty());
        let is_plain = |part: &str| {
            !matches!(part, "." | "..")
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c))
        };
        if !parts().all(is_plain) {
            return Err(format!("{:?} is no path prefix; write it like /fabwatch", excerpt(text)));
        }
        Ok(Self(parts().flat_map(|part| ["/", part]).collect()))
    }
}

impl TryFrom<String> for RoutePrefix {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Config {
    /// The same, for a monitor that goes on from `handover`.
    pub(crate) fn with_handover(&self, handover: &fabwatch_monitor::Handover) -> Self {
        let mut config = self.clone();
        config.sweeps.handover = Some(handover.clone());
        config
    }
}
