//! The links that a test's traffic crosses, when a fabric is at hand.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use fabwatch_model::{Guid, Hosts, NodeId, NodeKind, PortId, Route, RouteEnd, Routes, Topology};
use rustc_hash::FxHashMap;

use crate::{Direction, End};

/// Routes are asked for so many at a time.
const BATCH: usize = 4096;

/// Reads the blocks of forwarding tables that these routes need.
type Reader<'a> = &'a dyn Fn(Vec<(PortId, PortId)>) -> Routes;

/// A fabric's topology, and as much of its forwarding tables as has been needed.
pub struct RouteMap<'a> {
    pub topology: Arc<Topology>,
    routes: RefCell<Routes>,
    reader: Reader<'a>,
}

impl fmt::Debug for RouteMap<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("RouteMap").finish_non_exhaustive()
    }
}

impl<'a> RouteMap<'a> {
    pub fn new(topology: Arc<Topology>, reader: Reader<'a>) -> Self {
        Self { topology, routes: RefCell::default(), reader }
    }

    fn follow(&self, (from, to): (PortId, PortId)) -> Route {
        self.routes.borrow().follow(&self.topology, from, to)
    }

    fn read(&self, ends: impl Iterator<Item = (PortId, PortId)>) {
        let mut unread =
            ends.filter(|ends| matches!(self.follow(*ends).end, RouteEnd::Unread(..))).peekable();
        while unread.peek().is_some() {
            let read = (self.reader)(unread.by_ref().take(BATCH).collect());
            self.routes.borrow_mut().extend_with(&read);
        }
    }

    /// Each end's port: by its GUID if the adapter gave one, and otherwise by its host's name.
    pub(crate) fn locate(&self, ends: &[End]) -> Vec<Option<PortId>> {
        let topology = &*self.topology;
        let on_hosts =
            topology.ports().filter(|(id, _)| topology.node_of(*id).kind == NodeKind::Host);
        let by_guid: FxHashMap<Guid, PortId> = on_hosts.map(|(id, port)| (port.guid, id)).collect();
        let hosts = Hosts::new(topology);
        let only_port = |name: &str| match hosts.ports(name)[..] {
            [port] => Some(port),
            _ => None,
        };
        let locate = |end: &End| match end.guid {
            Some(guid) => by_guid.get(&guid).copied(),
            None => only_port(&end.host).or_else(|| only_port(&end.host_name)),
        };
        ends.iter().map(locate).collect()
    }
}

/// Where the hosts of one rail are.
#[derive(Debug, Default)]
pub struct Paths<'a> {
    route_map: Option<&'a RouteMap<'a>>,
    ports: Vec<Option<PortId>>,
    by_switch: FxHashMap<NodeId, Vec<usize>>,
}

impl<'a> Paths<'a> {
    pub fn new(route_map: Option<&'a RouteMap<'a>>, ends: &[End]) -> Self {
        let ports = route_map.map(|route_map| route_map.locate(ends)).unwrap_or_default();
        let mut paths = Self { route_map, ports, by_switch: FxHashMap::default() };
        for host in 0..ends.len() {
            if let Some(switch) = paths.switch(host) {
                paths.by_switch.entry(switch).or_default().push(host);
            }
        }
        paths
    }

    pub(crate) fn topology(&self) -> Option<&'a Topology> {
        self.route_map.map(|route_map| &*route_map.topology)
    }

    pub(crate) fn port(&self, host: usize) -> Option<PortId> {
        *self.ports.get(host)?
    }

    /// `port` and the other end of its cable.
    pub(crate) fn cable(&self, port: PortId) -> impl Iterator<Item = PortId> + use<> {
        [Some(port), self.topology().and_then(|topology| topology.port(port).peer)]
            .into_iter()
            .flatten()
    }

    fn switch(&self, host: usize) -> Option<NodeId> {
        let topology = self.topology()?;
        Some(topology.port(topology.port(self.port(host)?).peer?).node)
    }

    /// The other hosts on its switch; or if that is unknown, those next to it by name, which
    /// usually are.
    pub(crate) fn neighbours(&self, host: usize, hosts: usize) -> Vec<usize> {
        let mut near = match self.switch(host) {
            Some(switch) => self.by_switch[&switch].clone(),
            None => Vec::from_iter(host.saturating_sub(2)..hosts.min(host + 3)),
        };
        near.retain(|other| *other != host);
        near.sort_by_key(|other| other.abs_diff(host));
        near
    }

    fn ends(&self, direction: Direction) -> Option<(PortId, PortId)> {
        self.port(direction.from).zip(self.port(direction.to))
    }

    /// Reads what is needed to follow these.
    pub(crate) fn prepare(&self, directions: impl IntoIterator<Item = Direction>) {
        if let Some(route_map) = self.route_map {
            route_map.read(directions.into_iter().filter_map(|direction| self.ends(direction)));
        }
    }

    /// The sending port of each link between switches; `None` if the route is unknown, or is one
    /// of many that adaptive routing may take.
    pub(crate) fn trunks(&self, direction: Direction) -> Option<Vec<PortId>> {
        let route = self.route_map?.follow(self.ends(direction)?);
        let between = route.hops.get(1..route.hops.len().saturating_sub(1)).unwrap_or_default();
        let is_known = route.end == RouteEnd::Arrived && (between.is_empty() || !route.is_adaptive);
        is_known.then(|| between.to_vec())
    }
}
