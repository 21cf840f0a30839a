//! Reads the partition keys at both ends of hosts' links, and keeps the ports' settings.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_mad::Request;
use fabwatch_model::{Configuration, FULL_MEMBER, PortId, PortSettings};
use fabwatch_wire::ib::smp::{PKeyTable, PortInfo};
use fabwatch_wire::opa::smp as opa;

use super::ib::attribute;
use super::{Asking, Inspector};
use crate::{SweepError, settings};

/// An adapter has four blocks at most.
const MOST_BLOCKS: u32 = 8;
/// Ports that have had violations, and are asked whether those go on.
const MOST_WATCHED: usize = 256;

impl Inspector {
    pub(super) fn configuration_mut(&mut self) -> &mut Configuration {
        Arc::make_mut(&mut self.answers.configuration)
    }

    /// Takes in what discovery has read. Violations that are being watched keep their baseline.
    /// Gives whether a port has changed its manager.
    pub fn note_settings(&mut self, all: Vec<(PortId, PortSettings)>) -> bool {
        let mut has_new_manager = false;
        for (port, mut settings) in all {
            let known = self.answers.configuration.settings(port);
            if known.violations != [0; 3] {
                (settings.violations, settings.new_violations) =
                    (known.violations, known.new_violations);
            }
            if settings != known {
                has_new_manager |=
                    known.manager_lid != 0 && known.manager_lid != settings.manager_lid;
                self.configuration_mut().set_settings(port, settings);
            }
        }
        has_new_manager
    }

    /// After a handover, what the ports said of their manager is out of date.
    pub(super) fn forget_manager_lids(&mut self, asking: &Asking<'_>) {
        for agent in asking.topology.agents() {
            let settings =
                PortSettings { manager_lid: 0, ..self.answers.configuration.settings(agent) };
            self.configuration_mut().set_settings(agent, settings);
        }
    }

    /// Reads the settings of `doubted` again, and whether any port's violations go on.
    pub fn read_settings(
        &mut self,
        asking: &Asking<'_>,
        doubted: &[PortId],
    ) -> Result<(), SweepError> {
        let (topology, configuration) = (asking.topology, &self.answers.configuration);
        let watched =
            topology.agents().filter(|it| configuration.settings(*it).violations != [0; 3]);
        let mut ports = Vec::from_iter(
            watched.take(MOST_WATCHED).chain(doubted.iter().copied().take(MOST_WATCHED)),
        );
        ports.retain(|port| !topology.node_of(*port).silent);
        ports.sort_unstable();
        ports.dedup();
        for (port, read) in ports.iter().zip(asking.settings(&ports)?) {
            let (Some((mut settings, _)), known) =
                (read, self.answers.configuration.settings(*port))
            else {
                continue;
            };
            settings.new_violations =
                [0, 1, 2].map(|it| settings.violations[it].saturating_sub(known.violations[it]));
            if settings != known {
                self.configuration_mut().set_settings(*port, settings);
            }
        }
        Ok(())
    }

    /// Queues both ends of the links of `adapters`. Their old keys count no more if they `are_stale`.
    pub fn want_keys(
        &mut self,
        asking: &Asking<'_>,
        adapters: impl IntoIterator<Item = PortId>,
        are_stale: bool,
    ) {
        for port in adapters {
            let ends = [Some(port), asking.topology.port(port).peer].into_iter().flatten();
            for end in ends {
                if are_stale && self.answers.configuration.keys.contains_key(&end) {
                    self.configuration_mut().keys.remove(&end);
                }
                self.unread_keys.push(end);
            }
        }
    }

    pub fn is_reading_keys(&self) -> bool {
        !self.unread_keys.is_empty()
    }

    pub fn read_keys(&mut self, asking: &Asking<'_>, deadline: Duration) -> Result<(), SweepError> {
        while self.is_reading_keys() && asking.driver.elapsed() < deadline {
            let mut ports = self
                .unread_keys
                .split_off(self.unread_keys.len().saturating_sub(Self::batch_size(deadline)));
            ports.retain(|port| !asking.topology.node_of(*port).silent);
            let (asked, tables) = (ports.len(), asking.keys(ports)?);
            // Where nobody answers, the rest would take long to say the same.
            if tables.is_empty() && asked >= Self::batch_size(Duration::ZERO) {
                self.unread_keys.clear();
            }
            for (port, mut keys) in tables {
                keys.retain(|key| key & !FULL_MEMBER != 0);
                keys.sort_unstable();
                if self.answers.configuration.keys.get(&port).is_none_or(|known| **known != keys) {
                    self.configuration_mut().set_keys(port, keys);
                }
            }
        }
        Ok(())
    }
}

impl Asking<'_> {
    /// Each port's settings, and whether a manager runs on it.
    pub(super) fn settings(
        &self,
        ports: &[PortId],
    ) -> Result<Vec<Option<(PortSettings, bool)>>, SweepError> {
        let number = |port: &PortId| u32::from(self.topology.port(*port).number);
        if self.is_infiniband() {
            let request = |port: &PortId| {
                Some(Request::ib_directed::<PortInfo>(&self.path_to(*port)?, number(port)))
            };
            return self.ask(ports, request, |port, reply| {
                let info: &PortInfo = attribute(reply)?;
                Some((
                    settings::of_infiniband(self.topology, *port, info),
                    info.capability_mask() & PortInfo::CAP_IS_SM != 0,
                ))
            });
        }
        let request = |port: &PortId| {
            Some(Request::opa_directed::<opa::PortInfo>(
                &self.path_to(*port)?,
                opa::blocks(number(port), 1),
            ))
        };
        self.ask(ports, request, |port, reply| {
            let info: &opa::PortInfo = opa::attribute(reply, 0).ok()?;
            Some((settings::of_omni_path(self.topology, *port, info), info.is_sm() != 0))
        })
    }

    /// Of those that answer. Managers fill a table from its start, so a block that ends empty is the last.
    fn keys(&self, ports: Vec<PortId>) -> Result<Vec<(PortId, Vec<u16>)>, SweepError> {
        let (mut unfinished, mut tables) =
            (Vec::from_iter(ports.into_iter().map(|port| (port, Vec::new()))), Vec::new());
        for block in 0..MOST_BLOCKS {
            let modifier = |port: PortId| {
                let names_port = self.topology.node_of(port).is_switch() || !self.is_infiniband();
                block
                    | if names_port { u32::from(self.topology.port(port).number) << 16 } else { 0 }
            };
            let read = if self.is_infiniband() {
                let request = |(port, _): &(PortId, _)| {
                    Some(Request::ib_directed::<PKeyTable>(&self.path_to(*port)?, modifier(*port)))
                };
                self.ask(&unfinished, request, |_, reply| {
                    Some(attribute::<PKeyTable>(reply)?.keys())
                })?
            } else {
                let request = |(port, _): &(PortId, _)| {
                    Some(Request::opa_directed::<PKeyTable>(
                        &self.path_to(*port)?,
                        opa::blocks(modifier(*port), 1),
                    ))
                };
                self.ask(&unfinished, request, |_, reply| {
                    Some(opa::attribute::<PKeyTable>(reply, 0).ok()?.keys())
                })?
            };
            for ((port, mut keys), block) in std::mem::take(&mut unfinished).into_iter().zip(read) {
                keys.extend(block.into_iter().flatten());
                match block {
                    Some([.., last]) if last & !FULL_MEMBER != 0 => unfinished.push((port, keys)),
                    _ if keys.is_empty() => {}
                    _ => tables.push((port, keys)),
                }
            }
        }
        tables.extend(unfinished);
        Ok(tables)
    }
}
