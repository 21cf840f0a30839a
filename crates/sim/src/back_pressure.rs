//! How flows share links that lose nothing.
//!
//! All flows speed up together until each has what it wants, or meets a full link. The buffers
//! before a full link fill, back to the senders. Every other flow through such a buffer takes turns
//! with those that fill it, so it is held to their rate, and fills the buffers before it in turn.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fabwatch_model::PortId;
use rustc_hash::FxHashMap;

#[derive(Debug)]
pub(crate) struct Demand {
    pub(crate) bytes_per_second: f64,
    /// The sending port of each hop.
    pub(crate) hops: Vec<PortId>,
}

/// One direction of a link.
#[derive(Debug, Default)]
pub(crate) struct Lane {
    pub(crate) bytes_per_second: f64,
    /// The full link because of which it always has something to send, and may not.
    pub(crate) held_by: Option<PortId>,
    /// The flows that it slowed by being full.
    pub(crate) slowed: Vec<usize>,
    room: f64,
    flows: Vec<usize>,
    unsettled: usize,
}

impl Lane {
    /// The rate of its unsettled flows at which it would be full.
    fn level(&self) -> Option<f64> {
        (self.unsettled > 0)
            .then(|| (self.room - self.bytes_per_second).max(0.0) / self.unsettled as f64)
    }
}

/// At equal rates, a flow that has what it wants is not slowed, and the last link fills first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Satisfied(usize),
    Full(Reverse<usize>, PortId),
}

struct Sharing<'a> {
    demands: &'a [Demand],
    lanes: FxHashMap<PortId, Lane>,
    is_settled: Vec<bool>,
}

/// `room` gives the bytes a second that flows may send from a port.
pub(crate) fn share(demands: &[Demand], room: impl Fn(PortId) -> f64) -> FxHashMap<PortId, Lane> {
    let mut sharing =
        Sharing { demands, lanes: FxHashMap::default(), is_settled: vec![false; demands.len()] };
    // The bits of rates, which are never negative, sort as the rates do.
    let mut events = BinaryHeap::new();
    for (flow, demand) in demands.iter().enumerate() {
        events.push(Reverse((demand.bytes_per_second.to_bits(), Event::Satisfied(flow))));
        for (hop, port) in demand.hops.iter().enumerate() {
            let lane = sharing.lanes.entry(*port).or_insert_with(|| {
                events.push(Reverse((0, Event::Full(Reverse(hop), *port))));
                Lane { room: room(*port), ..Lane::default() }
            });
            lane.flows.push(flow);
            lane.unsettled += 1;
        }
    }
    while let Some(Reverse((bits, event))) = events.pop() {
        let rate = f64::from_bits(bits);
        match event {
            Event::Satisfied(flow) => _ = sharing.settle(flow, rate),
            Event::Full(_, port) => match sharing.lanes[&port].level() {
                Some(level) if level > rate => events.push(Reverse((level.to_bits(), event))),
                Some(_) => sharing.fill(port, rate),
                None => {}
            },
        }
    }
    sharing.lanes
}

impl Sharing<'_> {
    /// False if its rate was already settled.
    fn settle(&mut self, flow: usize, rate: f64) -> bool {
        if std::mem::replace(&mut self.is_settled[flow], true) {
            return false;
        }
        for port in &self.demands[flow].hops {
            let lane = self.lanes.entry(*port).or_default();
            lane.bytes_per_second += rate;
            lane.unsettled -= 1;
        }
        true
    }

    fn fill(&mut self, root: PortId, rate: f64) {
        let mut blocked = vec![root];
        while let Some(port) = blocked.pop() {
            for flow in std::mem::take(&mut self.lanes.entry(port).or_default().flows) {
                if !self.settle(flow, rate) {
                    continue;
                }
                if port == root {
                    self.lanes.entry(root).or_default().slowed.push(flow);
                }
                for earlier in self.demands[flow].hops.iter().take_while(|hop| **hop != port) {
                    let lane = self.lanes.entry(*earlier).or_default();
                    if *earlier != root && lane.held_by.is_none() {
                        lane.held_by = Some(root);
                        blocked.push(*earlier);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bystander_is_held_to_the_rate_of_the_flows_whose_buffer_it_shares() {
        // Four senders fill link 9. One of them, and two bystanders, come by link 8.
        let flows: [(f64, &[u32]); 6] = [
            (100.0, &[0, 9]),
            (100.0, &[1, 9]),
            (100.0, &[2, 9]),
            (100.0, &[3, 8, 9]),
            (100.0, &[4, 8, 10]),
            (5.0, &[5, 8, 11]),
        ];
        let demands = flows.map(|(bytes_per_second, hops)| Demand {
            bytes_per_second,
            hops: hops.iter().copied().map(PortId).collect(),
        });
        let lanes = share(&demands, |_| 100.0);
        let state = |port| (lanes[&PortId(port)].bytes_per_second, lanes[&PortId(port)].held_by);
        let root = Some(PortId(9));
        assert_eq!(
            [9, 0, 8, 4, 10, 5].map(state),
            [(100.0, None), (25.0, root), (55.0, root), (25.0, root), (25.0, None), (5.0, None)]
        );
    }
}
