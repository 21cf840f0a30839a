//! The unit of InfiniBand's `xmit_wait`, which is asked for once a port is seen to wait.

use std::time::Duration;

use fabwatch_model::{
    Counter, LinkRate, NodeId, PortId, PortStatus, Reading, Technology, Topology,
};
use fabwatch_wire::ib::perf::PortSamplesControl;
use rustc_hash::FxHashMap;

use super::{Asking, ib};
use crate::{Driver, SweepError};

/// A node that gave no tick is not asked again sooner.
const RETRY_AFTER: Duration = Duration::from_secs(600);

/// The tick belongs to the chip, so one port is asked for all of a node's that run at one rate.
#[derive(Debug, Default)]
pub struct Ticks {
    /// By node.
    known: Vec<Vec<Answer>>,
}

#[derive(Debug, Clone, Copy)]
struct Answer {
    rate: Option<LinkRate>,
    tick: Option<u8>,
    asked: Duration,
}

impl Ticks {
    /// Fills in the tick of `readings`, and asks for it where the wait has moved since `earlier`, or
    /// is above zero if there are none.
    pub fn fill(
        &mut self,
        driver: &Driver,
        topology: &Topology,
        earlier: &[Reading],
        readings: &mut [Reading],
    ) -> Result<(), SweepError> {
        if topology.technology != Technology::InfiniBand {
            return Ok(());
        }
        self.known.resize(topology.node_slots(), Vec::new());
        let now = driver.elapsed();
        let waits = |reading: &Reading| {
            let counters = reading.infiniband();
            counters
                .wide
                .get(Counter::XmitWait)
                .or(counters.narrow.get(Counter::XmitWait))
                .unwrap_or(0)
        };
        let mut waiting: Vec<PortId> = Vec::new();
        for (port, reading) in (0..).map(PortId).zip(readings.iter_mut()) {
            let answer = self.answer(topology, port);
            reading.tick = answer.and_then(|answer| answer.tick);
            let is_settled = answer
                .is_some_and(|answer| answer.tick.is_some() || now < answer.asked + RETRY_AFTER);
            if !is_settled
                && reading.is_read()
                && waits(reading) != earlier.get(port.index()).map_or(0, waits)
            {
                waiting.push(port);
            }
        }
        let kind = |port: &PortId| -> (NodeId, _) {
            let port = topology.port(*port);
            (port.node, port.rate.map(|rate| (rate.width, rate.speed as u8)))
        };
        let one_of_each: FxHashMap<_, PortId> =
            waiting.iter().map(|port| (kind(port), *port)).collect();
        let mut asked: Vec<PortId> = one_of_each.into_values().collect();
        // A node that died during the sweep would be waited for once more.
        asked.retain(|port| {
            let last = topology.ports_of_agent(topology.agent_of(*port)).last();
            last.is_none_or(|last| readings[last.index()].status != PortStatus::Timeout)
        });
        asked.sort_unstable();

        let asking = Asking { driver, topology, explorer: None };
        let ticks =
            ib::performance(&asking, &asked, |_, control: &PortSamplesControl| control.tick())?;
        for (port, tick) in asked.into_iter().map(|id| topology.port(id)).zip(ticks) {
            let known = &mut self.known[port.node.index()];
            known.retain(|answer| answer.rate != port.rate);
            known.push(Answer { rate: port.rate, tick, asked: now });
        }
        for port in waiting {
            readings[port.index()].tick =
                self.answer(topology, port).and_then(|answer| answer.tick);
        }
        Ok(())
    }

    fn answer(&self, topology: &Topology, port: PortId) -> Option<Answer> {
        let port = topology.port(port);
        self.known[port.node.index()].iter().find(|answer| answer.rate == port.rate).copied()
    }
}
