//! Whether a switch's port can send service level 0, which most traffic uses.

use std::time::Duration;

use fabwatch_mad::Request;
use fabwatch_model::{LinkState, PortId};
use fabwatch_wire::ib::smp::VlArbitrationTable;

use super::ib::attribute;
use super::{Asking, Inspector};
use crate::SweepError;

impl Asking<'_> {
    /// The switches' ports that have a cable in use. Each costs three SMPs.
    pub fn ports_with_lanes(&self) -> Vec<PortId> {
        let topology = self.topology;
        let is_in_use = |port: &PortId| {
            let node = topology.node_of(*port);
            node.is_switch()
                && !node.silent
                && topology.port(*port).is_linked()
                && topology.port(*port).state == Some(LinkState::Active)
                && !topology.is_inner_link(*port)
        };
        topology
            .ports()
            .map(|(id, _)| id)
            .filter(|port| self.is_infiniband() && is_in_use(port))
            .collect()
    }

    /// For each port that answers, a bit for each lane that has a weight in this block of its tables.
    fn weighted_lanes(&self, ports: &[PortId], block: u32) -> Result<Vec<Option<u16>>, SweepError> {
        let request = |port: &PortId| {
            let modifier = block << 16 | u32::from(self.topology.port(*port).number);
            Some(Request::ib_directed::<VlArbitrationTable>(&self.path_to(*port)?, modifier))
        };
        self.ask(ports, request, |_, reply| {
            Some(attribute::<VlArbitrationTable>(reply)?.weighted_lanes())
        })
    }
}

impl Inspector {
    pub fn want_lanes(&mut self, ports: Vec<PortId>) {
        self.unread_lanes = ports;
    }

    /// Managers give all the ways out of a port one map, so one way stands for them.
    pub fn read_first_level(
        &mut self,
        asking: &Asking<'_>,
        deadline: Duration,
    ) -> Result<(), SweepError> {
        let topology = asking.topology;
        while !self.unread_lanes.is_empty() && asking.driver.elapsed() < deadline {
            let exits = self
                .unread_lanes
                .split_off(self.unread_lanes.len().saturating_sub(Self::batch_size(deadline)));
            let entry = |exit: PortId| {
                topology
                    .node_of(exit)
                    .external_ports()
                    .find(|it| *it != exit && topology.port(*it).is_linked())
            };
            let turns =
                Vec::from_iter(exits.iter().map(|exit| (entry(*exit).unwrap_or(*exit), *exit)));
            let maps = asking.lanes(&turns)?;
            // Where nobody answers, the rest would take long to say the same.
            if maps.iter().all(Option::is_none) {
                self.unread_lanes.clear();
                break;
            }
            let low = asking.weighted_lanes(&exits, VlArbitrationTable::LOW)?;
            let high = asking.weighted_lanes(&exits, VlArbitrationTable::HIGH)?;
            for (place, exit) in exits.into_iter().enumerate() {
                let (Some(map), lanes) =
                    (maps[place], self.answers.configuration.settings(exit).data_lanes)
                else {
                    continue;
                };
                // With one lane there is nothing to arbitrate.
                let weighted = low[place]
                    .zip(high[place])
                    .map(|(low, high)| low | high)
                    .filter(|it| *it != 0 && lanes > 1);
                let is_unusable = map[0] == 15
                    || (lanes > 0 && map[0] >= lanes)
                    || weighted.is_some_and(|it| it >> map[0] & 1 == 0);
                if is_unusable {
                    self.configuration_mut().unusable_lanes.insert(exit, map[0]);
                } else if self.answers.configuration.unusable_lanes.contains_key(&exit) {
                    self.configuration_mut().unusable_lanes.remove(&exit);
                }
            }
        }
        Ok(())
    }
}
