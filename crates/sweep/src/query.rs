//! One attribute from many nodes, as it is on the wire.

use fabwatch_mad::{Completion, Mad};
use fabwatch_model::{Guid, Lid, Module, NodeKind, Technology};
use fabwatch_wire::ib::DirectedPath;
use fabwatch_wire::ib::smp::NodeDescription;
use fabwatch_wire::{Layout, Truncated};

use crate::identity::{Identity, Submit};
use crate::{Driver, SweepError, ib, opa};

const PHASE: &str = "query";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attribute {
    NodeInfo,
    NodeDescription,
    SwitchInfo,
    PortInfo,
    MlnxExtPortInfo,
    PortStateInfo,
    CableInfo,
    ClassPortInfo,
    PortCounters,
    PortCountersExtended,
    PortRcvErrorDetails,
    PortXmitDiscardDetails,
    PortVlXmitWait,
    PortSamplesControl,
    PortExtendedSpeedsCounters,
    PortStatus,
    DataPortCounters,
    ErrorPortCounters,
    ErrorInfo,
}

impl Attribute {
    pub const NAMES: [(Self, &str); 19] = [
        (Self::NodeInfo, "node-info"),
        (Self::NodeDescription, "node-description"),
        (Self::SwitchInfo, "switch-info"),
        (Self::PortInfo, "port-info"),
        (Self::MlnxExtPortInfo, "mlnx-ext-port-info"),
        (Self::PortStateInfo, "port-state-info"),
        (Self::CableInfo, "cable-info"),
        (Self::ClassPortInfo, "class-port-info"),
        (Self::PortCounters, "port-counters"),
        (Self::PortCountersExtended, "port-counters-extended"),
        (Self::PortRcvErrorDetails, "port-rcv-error-details"),
        (Self::PortXmitDiscardDetails, "port-xmit-discard-details"),
        (Self::PortVlXmitWait, "port-vl-xmit-wait"),
        (Self::PortSamplesControl, "port-samples-control"),
        (Self::PortExtendedSpeedsCounters, "port-extended-speeds-counters"),
        (Self::PortStatus, "port-status"),
        (Self::DataPortCounters, "data-port-counters"),
        (Self::ErrorPortCounters, "error-port-counters"),
        (Self::ErrorInfo, "error-info"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// Whether a node has one for each port.
    pub fn is_per_port(self) -> bool {
        !matches!(
            self,
            Self::NodeInfo | Self::NodeDescription | Self::SwitchInfo | Self::ClassPortInfo
        )
    }

    pub(crate) fn is_foreign_to(self, technology: Technology) -> SweepError {
        let nearest = match technology {
            _ if self.is_smp() => Self::PortInfo,
            Technology::InfiniBand => Self::PortCounters,
            Technology::OmniPath => Self::PortStatus,
        };
        SweepError::ForeignAttribute {
            attribute: self.name(),
            technology: technology.title(),
            nearest: nearest.name(),
        }
    }

    /// Whether a directed route can carry it.
    pub fn is_smp(self) -> bool {
        (self as usize) < Self::ClassPortInfo as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Lid(Lid),
    Directed(DirectedPath),
}

#[derive(Debug, Clone, Copy)]
pub struct Query {
    /// `None` if the node cannot be reached.
    pub route: Option<Route>,
    pub port: u8,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Number(u64),
    Mask(u64),
    Guid(Guid),
    Text(String),
}

/// The fields in wire order, or why there are none.
pub type Answer = Result<Vec<(&'static str, Value)>, String>;

/// The node at the end of a route.
#[derive(Debug, Clone)]
pub struct Place {
    pub guid: Guid,
    /// Every external port of a switch; of another node, the one that the route leads to.
    pub ports: std::ops::RangeInclusive<u8>,
}

/// Asks who is at the end of each route, for when there is no topology to say.
pub fn locate(driver: &Driver, routes: &[Route]) -> Result<Vec<Result<Place, String>>, SweepError> {
    let technology = driver.technology()?;
    let results =
        driver.exchange(PHASE, routes.iter().map(|route| Identity::ask(technology, *route)))?;
    let place = |done: Completion| {
        let reply = done.result.map_err(|failure| failure.to_string())?;
        let node = Identity::of(&reply).ok_or("its answer is not a NodeInfo")?;
        let is_switch = node.kind == Some(NodeKind::Switch);
        Ok(Place {
            guid: node.guid,
            ports: if is_switch { 1..=node.port_count } else { node.local_port..=node.local_port },
        })
    };
    Ok(results.into_iter().map(place).collect())
}

pub fn query(
    driver: &Driver,
    attribute: Attribute,
    queries: &[Query],
) -> Result<Vec<Answer>, SweepError> {
    match driver.technology()? {
        Technology::InfiniBand => ib::query::query(driver, attribute, queries),
        Technology::OmniPath => opa::query::query(driver, attribute, queries),
    }
}

pub(crate) type Fields = Vec<(&'static str, Value)>;

pub(crate) fn fields(attribute: &impl Layout) -> Fields {
    let value = |name: &str, value| match name {
        _ if name.ends_with("guid") || name.ends_with("_prefix") => Value::Guid(Guid(value)),
        _ if name.contains("mask") || name.ends_with("_id") || name.ends_with("key") => {
            Value::Mask(value)
        }
        _ => Value::Number(value),
    };
    // The selection fields only repeat the request.
    attribute
        .fields()
        .filter(|field| !field.name.contains("_select"))
        .map(|field| (field.name, value(field.name, field.value)))
        .collect()
}

pub(crate) fn description(text: &NodeDescription) -> Fields {
    vec![("description", Value::Text(String::from_utf8_lossy(text.text()).into_owned()))]
}

/// What the two parts of a module's memory say of it.
pub(crate) fn module(first: &[u8], second: &[u8]) -> Answer {
    let module = Module::parse(&[first, second].concat())
        .ok_or("it has no module whose memory can be read")?;
    let texts = [("vendor", module.vendor), ("part", module.part), ("serial", module.serial)];
    Ok(texts.map(|(name, text)| (name, Value::Text(text))).to_vec())
}

pub(crate) fn ask<R: Submit, T>(
    driver: &Driver,
    queries: &[Query],
    request: impl Fn(&Query) -> Option<R>,
    read: impl Fn(&Mad) -> Result<T, Truncated>,
) -> Result<Vec<Result<T, String>>, SweepError> {
    let mut results = driver.exchange(PHASE, queries.iter().filter_map(&request))?.into_iter();
    let answer = |query: &Query| {
        let done = request(query)
            .and_then(|_| results.next())
            .ok_or("it has no LID that can be used; run `fabwatch check`")?;
        let reply = done.result.map_err(|failure| failure.to_string())?;
        read(&reply).map_err(|error| error.to_string())
    };
    Ok(queries.iter().map(answer).collect())
}
