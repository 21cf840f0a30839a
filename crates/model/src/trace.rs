//! A route, with what was seen along it.

use crate::{PortId, RouteEnd};

#[derive(Debug, Clone, PartialEq)]
pub struct Trace {
    pub from: PortId,
    pub to: PortId,
    pub hops: Vec<Hop>,
    pub end: RouteEnd,
    /// Whether it is one route of many; `None` if some switch does not say.
    pub is_adaptive: Option<bool>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hop {
    /// The one that sends.
    pub port: PortId,
    pub used: Option<f64>,
    pub stalled: Option<f64>,
    /// Places in the report's findings: those about this link, and the congestion that it waits for.
    pub findings: Vec<usize>,
    pub held_up_by: Vec<usize>,
}
