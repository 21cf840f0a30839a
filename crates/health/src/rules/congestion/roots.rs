//! Follows stalls to where they begin.
//!
//! A port waits because the receiver has no room, so stalls spread against the traffic. They begin
//! at a host that takes data in too slowly, or at a full link, which hardly waits itself.

use fabwatch_model::{NodeId, PortId, Topology};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Load;
use crate::reach::{hops_from, neighbours};
use crate::{Context, Limits};

/// A switch is a leaf if hosts are on this share of its links.
const HOSTS_ON_A_LEAF: f64 = 0.25;
/// What part of a full link's traffic must be able to have come by stalled links, if those have
/// another explanation.
const FED_BY_STALLED: f64 = 0.5;
/// How far below its expected load the root of a burst may be.
const BURST_TOLERANCE: f64 = 0.9;
/// A link that is used this much is a bottleneck, whatever else is full beside it.
const NEVER_IDLE: f64 = 0.99;
const MAX_ONWARD_HOPS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    /// It waits for a host.
    WaitsForHost,
    Full,
    /// Not full on average, but seen to be for a moment.
    FullInBursts,
    /// Not full on average, but the busiest where the stalls end, as after bursts.
    Busiest,
    /// It waits for a switch in which nothing explains that.
    DeadEnd,
    /// It waits for links that wait for it.
    Cycle,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Root {
    pub(super) port: PortId,
    pub(super) sign: Sign,
}

pub(super) struct Walk<'a> {
    topology: &'a Topology,
    loads: &'a [Load],
    limits: &'a Limits,
    peaks: &'a FxHashMap<PortId, f64>,
    /// By node: its hops from a leaf, and whether any host is on it.
    levels: Vec<u8>,
    has_host: Vec<bool>,
    /// By port.
    is_held: Vec<bool>,
    /// The held ports that send to each node.
    inputs: Vec<Vec<PortId>>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(context: &Context<'a>, loads: &'a [Load]) -> Self {
        let (topology, limits) = (context.topology(), context.limits);
        let (mut has_host, mut leaves) = (vec![false; topology.node_slots()], Vec::new());
        for (id, _) in topology.nodes().filter(|(_, node)| node.is_switch()) {
            let beyond = || neighbours(topology, id).map(|(_, next)| topology.node(next));
            let hosts =
                beyond().filter(|node| !node.is_switch() && !node.is_aggregation_node()).count();
            has_host[id.index()] = hosts > 0;
            if hosts as f64 >= HOSTS_ON_A_LEAF * beyond().count() as f64 {
                leaves.push(id);
            }
        }
        let mut walk = Self {
            topology,
            loads,
            limits,
            peaks: &context.inspection.peaks,
            levels: hops_from(topology, leaves),
            has_host,
            is_held: vec![false; loads.len()],
            inputs: vec![Vec::new(); topology.node_slots()],
        };
        for port in (0..).map(PortId).take(loads.len()) {
            if let Some(node) = walk.beyond(port).filter(|node| walk.is_held_up(port, *node)) {
                walk.is_held[port.index()] = true;
                walk.inputs[node.index()].push(port);
            }
        }
        walk
    }

    /// A link that is nearly full has little time left to be stalled in, yet passes stalls on.
    fn is_held_up(&self, port: PortId, by: NodeId) -> bool {
        let Load { used, stalled } = self.loads[port.index()];
        let passes_on = || {
            self.topology.node(by).is_switch()
                && self.exits(port).any(|exit| self.is_stalled(exit) || self.is_full(exit))
        };
        self.is_stalled(port)
            || (stalled >= self.limits.stalled / 5.0
                && used + stalled >= self.limits.full
                && passes_on())
    }

    fn is_stalled(&self, port: PortId) -> bool {
        self.loads[port.index()].stalled >= self.limits.stalled
    }

    /// Whether it had nothing to send for part of the time, so that its stalls came and went.
    pub(super) fn idles(&self, port: PortId) -> bool {
        self.loads[port.index()].used + self.loads[port.index()].stalled < self.limits.full
    }

    fn is_full(&self, port: PortId) -> bool {
        self.loads[port.index()].used >= self.limits.full && !self.is_held[port.index()]
    }

    fn beyond(&self, port: PortId) -> Option<NodeId> {
        Some(self.topology.port(self.topology.port(port).peer?).node)
    }

    fn bytes(&self, port: PortId) -> f64 {
        let capacity = self.topology.xmit_rate(port).map(|rate| rate.data_bytes_per_second());
        self.loads[port.index()].used * capacity.unwrap_or(0.0)
    }

    /// Routes never turn back, and in a tree never go up again once they have come down.
    fn leads(&self, input: PortId, exit: PortId) -> bool {
        let (from, at) = (self.topology.port(input).node, self.topology.port(exit).node);
        let is_above = |node: NodeId| {
            self.levels[node.index()] > self.levels[at.index()]
                && !self.has_host[node.index()]
                && self.topology.node(node).is_switch()
        };
        self.beyond(exit).is_some_and(|to| to != from && !(is_above(from) && is_above(to)))
    }

    /// The ports by which what `input` sends can leave the next node.
    fn exits(&self, input: PortId) -> impl Iterator<Item = PortId> {
        let switch =
            self.beyond(input).map(|id| self.topology.node(id)).filter(|node| node.is_switch());
        let ports = switch.into_iter().flat_map(|switch| switch.external_ports());
        ports.filter(move |exit| self.leads(input, *exit))
    }

    /// The held ports that send to the switch of `exit`.
    fn inputs_beside(&self, exit: PortId) -> &[PortId] {
        let node = self.topology.port(exit).node;
        if self.topology.node(node).is_switch() { &self.inputs[node.index()] } else { &[] }
    }

    /// Those of them whose traffic can leave by `exit`.
    fn feeders(&self, exit: PortId) -> impl Iterator<Item = PortId> {
        self.inputs_beside(exit).iter().copied().filter(move |input| self.leads(*input, exit))
    }

    /// The nearest victims of `root`.
    pub(super) fn nearest(&self, root: PortId) -> Vec<PortId> {
        self.feeders(root).collect()
    }

    fn busiest(&self, ports: impl Iterator<Item = PortId>) -> Option<PortId> {
        ports.max_by(|a, b| self.loads[a.index()].used.total_cmp(&self.loads[b.index()].used))
    }

    fn most_stalled(&self, ports: impl Iterator<Item = PortId>) -> Option<PortId> {
        ports.max_by(|a, b| self.loads[a.index()].stalled.total_cmp(&self.loads[b.index()].stalled))
    }

    pub(super) fn roots(&self) -> Vec<Root> {
        let mut roots = Vec::new();
        for (node, inputs) in
            (0..).map(NodeId).zip(&self.inputs).filter(|(_, inputs)| !inputs.is_empty())
        {
            if self.topology.node(node).is_switch() {
                self.roots_in(node, inputs, &mut roots);
            } else {
                roots.extend(
                    inputs.iter().map(|port| Root { port: *port, sign: Sign::WaitsForHost }),
                );
            }
        }
        // What leads to no root goes round in a circle.
        let mut is_reached = vec![false; self.loads.len()];
        for root in roots.iter() {
            _ = self.spread(root.port, &mut is_reached);
        }
        for port in self.inputs.iter().flatten().copied() {
            if !is_reached[port.index()] && self.is_stalled(port) {
                let root = self.end_of_stalls(port);
                self.spread(root.port, &mut is_reached);
                roots.extend(Some(root).filter(|root| root.sign == Sign::Cycle));
            }
        }
        roots
    }

    /// Goes downstream from `port` until it comes round again, or the stalls end.
    fn end_of_stalls(&self, mut port: PortId) -> Root {
        let mut seen = FxHashSet::default();
        while seen.insert(port) {
            match self.exits(port).find(|exit| self.is_held[exit.index()]) {
                Some(exit) => port = exit,
                None => return Root { port, sign: Sign::DeadEnd },
            }
        }
        Root { port, sign: Sign::Cycle }
    }

    fn roots_in(&self, switch: NodeId, inputs: &[PortId], roots: &mut Vec<Root>) {
        let exits = self.topology.node(switch).external_ports();
        let (held, mut free): (Vec<PortId>, Vec<PortId>) =
            exits.partition(|exit| self.is_held[exit.index()]);
        let mut unexplained: Vec<PortId> = inputs.to_vec();
        let explain = |inputs: &mut Vec<PortId>, exits: &[PortId]| {
            inputs.retain(|input| !exits.iter().any(|exit| self.leads(*input, *exit)));
        };
        explain(&mut unexplained, &held);

        let packed = self.limits.full.midpoint(1.0);
        let has_bursts = |exit: &mut PortId| {
            self.peaks.get(exit).is_some_and(|peak| *peak >= packed)
                && !self.is_full(*exit)
                && self.feeders(*exit).any(|input| self.idles(input))
        };
        let bursting: Vec<PortId> = free.extract_if(.., has_bursts).collect();
        let mut intermittent: Vec<PortId> =
            unexplained.extract_if(.., |input| self.idles(*input)).collect();
        explain(&mut intermittent, &bursting);
        unexplained.append(&mut intermittent);
        roots.extend(bursting.iter().map(|port| Root { port: *port, sign: Sign::FullInBursts }));

        // A bottleneck is never idle, so a link that is only nearly full is blamed as a last resort.
        for least in [NEVER_IDLE.max(packed), packed, self.limits.full] {
            let is_root = |exit: &mut PortId| {
                let fed = || self.feeders(*exit).map(|input| self.bytes(input)).sum::<f64>();
                self.loads[exit.index()].used >= least
                    && (unexplained.iter().any(|input| self.leads(*input, *exit))
                        || (least >= NEVER_IDLE && fed() >= FED_BY_STALLED * self.bytes(*exit)))
            };
            let full: Vec<PortId> = free.extract_if(.., is_root).collect();
            explain(&mut unexplained, &full);
            roots.extend(full.into_iter().map(|port| Root { port, sign: Sign::Full }));
        }
        explain(&mut unexplained, &bursting);
        roots.extend(self.roots_of_bursts(&unexplained));
    }

    /// While a port has data it sends or waits, and the link that holds it up is full. So that link
    /// is about as busy as the port's two shares together, and at least as busy as it is stalled.
    fn roots_of_bursts(&self, inputs: &[PortId]) -> Vec<Root> {
        let Some(worst) = self.most_stalled(inputs.iter().copied()) else { return Vec::new() };
        let Load { used, stalled } = self.loads[worst.index()];
        let load = |port: &PortId| self.loads[port.index()].used;
        let mut exits: Vec<PortId> =
            self.exits(worst).filter(|exit| load(exit) >= BURST_TOLERANCE * stalled).collect();
        exits.sort_by(|a, b| load(b).total_cmp(&load(a)));
        let is_likely = |exit: &&PortId| load(exit) >= BURST_TOLERANCE * (used + stalled);
        // It takes two senders to crowd a link.
        exits.truncate(exits.iter().filter(is_likely).count().min(inputs.len() / 2).max(1));
        if exits.is_empty() {
            return vec![Root { port: worst, sign: Sign::DeadEnd }];
        }
        exits.into_iter().map(|port| Root { port, sign: Sign::Busiest }).collect()
    }

    /// Marks `root` and the held ports before it, and returns the latter. Those that are marked
    /// already are left out, with whatever lies only behind them.
    pub(super) fn spread(&self, root: PortId, is_reached: &mut [bool]) -> Vec<PortId> {
        is_reached[root.index()] = true;
        let (mut reached, mut done) = (vec![root], 0);
        while let Some(exit) = reached.get(done).copied() {
            for input in self.inputs_beside(exit).iter().copied() {
                if !is_reached[input.index()] && self.leads(input, exit) {
                    is_reached[input.index()] = true;
                    reached.push(input);
                }
            }
            done += 1;
        }
        reached.split_off(1)
    }

    /// The port to a host that links as full as `root` lead on to. All that goes to one host tends
    /// to share its last links, and the first of those that fills takes the pressure.
    pub(super) fn full_way_to_host(&self, mut port: PortId) -> Option<PortId> {
        let least = self.limits.full * self.loads[port.index()].used;
        let is_as_full =
            |exit: &PortId| self.loads[exit.index()].used >= least && !self.is_held[exit.index()];
        for _ in 0..MAX_ONWARD_HOPS {
            port = self.busiest(self.exits(port).filter(is_as_full))?;
            if !self.topology.node(self.beyond(port)?).is_switch() {
                return Some(port);
            }
        }
        None
    }

    /// If all that `port` sends goes to the hosts of the next switch, its ports to them.
    pub(super) fn last_exits(&self, port: PortId) -> Option<Vec<PortId>> {
        let faces_host = |exit: &PortId| {
            self.beyond(*exit).is_some_and(|to| !self.topology.node(to).is_switch())
        };
        self.exits(port).map(|exit| Some(exit).filter(faces_host)).collect()
    }
}
