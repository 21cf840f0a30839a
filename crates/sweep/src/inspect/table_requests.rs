//! The requests for a switch's tables, on both technologies.

use std::collections::BTreeMap;

use fabwatch_mad::Request;
use fabwatch_model::{FIRST_MULTICAST_LID, Lid, NodeId, PortId};
use fabwatch_wire::ib::smp as ib;
use fabwatch_wire::opa::smp as opa;
use fabwatch_wire::{Class, Layout};

use super::Asking;
use super::ib::{ask_nvidia, attribute};
use crate::SweepError;

/// A subnet that has more groups than these blocks hold has the rest left out.
const MOST_MULTICAST_BLOCKS: u32 = 64;

/// What a switch says of its table as a whole.
#[derive(Debug, Clone, Copy)]
pub(super) struct Heading {
    pub(super) top: Lid,
    pub(super) is_adaptive: Option<bool>,
}

impl Asking<'_> {
    pub(super) fn headings(&self, switches: &[NodeId]) -> Result<Vec<Option<Heading>>, SweepError> {
        if !self.is_infiniband() {
            let request = |switch: &NodeId| {
                Some(Request::opa_directed::<opa::SwitchInfo>(&self.path_to_switch(*switch)?, 0))
            };
            return self.ask(switches, request, |_, reply| {
                let info: &opa::SwitchInfo = opa::attribute(reply, 0).ok()?;
                let is_adaptive =
                    info.adaptive_routing_enabled() != 0 && info.adaptive_routing_paused() == 0;
                Some(Heading { top: Lid(info.linear_fdb_top()), is_adaptive: Some(is_adaptive) })
            });
        }
        let tops = self.ask(
            switches,
            |switch| {
                Some(Request::ib_directed::<ib::SwitchInfo>(&self.path_to_switch(*switch)?, 0))
            },
            |_, reply| Some(Lid::from(attribute::<ib::SwitchInfo>(reply)?.linear_fdb_top())),
        )?;
        let answering = switches.iter().zip(&tops).filter(|(_, top)| top.is_some());
        let agents =
            Vec::from_iter(answering.filter_map(|(it, _)| self.topology.node(*it).port(0)));
        let request = |_, path| Request::ib_directed::<ib::MlnxAdaptiveRoutingInfo>(&path, 0);
        let is_adaptive = |info: &ib::MlnxAdaptiveRoutingInfo| info.enabled() != 0;
        let mut adaptive = ask_nvidia(self, &agents, request, is_adaptive)?.into_iter();
        let mut heading = |top| Heading { top, is_adaptive: adaptive.next().flatten() };
        Ok(tops.into_iter().map(|top| top.map(&mut heading)).collect())
    }

    /// On Omni-Path, blocks of one switch that follow each other share a request.
    pub(super) fn blocks(
        &self,
        blocks: &[(NodeId, u32)],
    ) -> Result<Vec<Option<[u8; 64]>>, SweepError> {
        if self.is_infiniband() {
            let request = |(switch, block): &(NodeId, u32)| {
                Some(Request::ib_directed::<ib::LinearForwardingTable>(
                    &self.path_to_switch(*switch)?,
                    *block,
                ))
            };
            return self.ask(blocks, request, |_, reply| {
                Some(*attribute::<ib::LinearForwardingTable>(reply)?.exits())
            });
        }
        let runs = blocks.chunk_by(|a, b| a.0 == b.0 && a.1 + 1 == b.1);
        let runs = Vec::from_iter(runs.flat_map(|run| run.chunks(self.blocks_in_a_request())));
        let request = |run: &&[(NodeId, u32)]| {
            let modifier = opa::blocks(run[0].1, run.len().try_into().ok()?);
            Some(Request::opa_directed::<opa::LinearForwardingTable>(
                &self.path_to_switch(run[0].0)?,
                modifier,
            ))
        };
        let replies = self.ask(&runs, request, |_, reply| Some(reply.to_vec()))?;
        let exits = |reply: &Option<Vec<u8>>, index| {
            opa::attribute::<opa::LinearForwardingTable>(reply.as_ref()?, index)
                .ok()?
                .as_bytes()
                .try_into()
                .ok()
        };
        Ok(runs
            .iter()
            .zip(&replies)
            .flat_map(|(run, reply)| (0..run.len()).map(move |index| exits(reply, index)))
            .collect())
    }

    pub(super) fn blocks_in_a_request(&self) -> usize {
        if self.is_infiniband() {
            1
        } else {
            opa::max_blocks::<opa::LinearForwardingTable>(Class::SMP_DIRECTED).into()
        }
    }

    /// Each switch's multicast LIDs, with their exits. Managers use the lowest first, and not all
    /// say which is the last, so reading ends at the first block that is empty.
    pub(super) fn multicast(
        &self,
        switches: &[NodeId],
    ) -> Result<Vec<BTreeMap<u32, Vec<u8>>>, SweepError> {
        let (mask_len, ports_in_mask): (usize, u8) =
            if self.is_infiniband() { (2, 16) } else { (8, 64) };
        let mut tables = vec![BTreeMap::<u32, Vec<u8>>::new(); switches.len()];
        let mut unfinished = Vec::from_iter(0..switches.len());
        for block in 0..MOST_MULTICAST_BLOCKS {
            let positions =
                |index: &usize| 0..=self.topology.node(switches[*index]).port_count / ports_in_mask;
            let parts = Vec::from_iter(
                unfinished.drain(..).flat_map(|index| positions(&index).map(move |it| (index, it))),
            );
            let path = |index: usize| self.path_to_switch(switches[index]);
            let read = if self.is_infiniband() {
                let request = |&(index, position): &(usize, u8)| {
                    Some(Request::ib_directed::<ib::MulticastForwardingTable>(
                        &path(index)?,
                        u32::from(position) << 28 | block,
                    ))
                };
                self.ask(&parts, request, |_, reply| {
                    Some(attribute::<ib::MulticastForwardingTable>(reply)?.as_bytes().to_vec())
                })?
            } else {
                let request = |&(index, position): &(usize, u8)| {
                    Some(Request::opa_directed::<opa::MulticastForwardingTable>(
                        &path(index)?,
                        opa::blocks(u32::from(position) << 22 | block, 1),
                    ))
                };
                self.ask(&parts, request, |_, reply| {
                    Some(
                        opa::attribute::<opa::MulticastForwardingTable>(reply, 0)
                            .ok()?
                            .as_bytes()
                            .to_vec(),
                    )
                })?
            };
            for ((index, position), masks) in parts.into_iter().zip(read) {
                let first_lid = FIRST_MULTICAST_LID + block * 512 / u32::from(ports_in_mask);
                for (lid, bytes) in (first_lid..).zip(masks.unwrap_or_default().chunks(mask_len)) {
                    let mask = bytes.iter().fold(0, |mask, byte| mask << 8 | u64::from(*byte));
                    for bit in (0..ports_in_mask).filter(|bit| mask >> bit & 1 != 0) {
                        tables[index].entry(lid).or_default().push(position * ports_in_mask + bit);
                        unfinished.push(index);
                    }
                }
            }
            unfinished.dedup();
        }
        Ok(tables)
    }

    /// For each pair of the port that packets enter a switch by, and the one that they leave by.
    pub(super) fn lanes(
        &self,
        turns: &[(PortId, PortId)],
    ) -> Result<Vec<Option<[u8; 16]>>, SweepError> {
        let request = |(entry, exit): &(PortId, PortId)| {
            let modifier =
                u16::from_be_bytes([entry, exit].map(|port| self.topology.port(*port).number));
            let path = self.path_to(*entry).filter(|_| self.is_infiniband())?;
            Some(Request::ib_directed::<ib::SlToVlTable>(&path, modifier.into()))
        };
        self.ask(turns, request, |_, reply| Some(attribute::<ib::SlToVlTable>(reply)?.lanes()))
    }
}

impl Asking<'_> {
    /// Whether each of these ports that answers is still Active, or still not, as the topology has it.
    pub fn are_links_as_known(&self, ports: &[PortId]) -> Result<bool, SweepError> {
        use fabwatch_wire::ib::smp::PortInfo;

        let number = |port: &PortId| u32::from(self.topology.port(*port).number);
        let states = if self.is_infiniband() {
            let request = |port: &PortId| {
                Some(Request::ib_directed::<PortInfo>(&self.path_to(*port)?, number(port)))
            };
            self.ask(ports, request, |_, reply| Some(attribute::<PortInfo>(reply)?.state()))?
        } else {
            let request = |port: &PortId| {
                Some(Request::opa_directed::<opa::PortInfo>(
                    &self.path_to(*port)?,
                    opa::blocks(number(port), 1),
                ))
            };
            self.ask(ports, request, |_, reply| {
                Some(opa::attribute::<opa::PortInfo>(reply, 0).ok()?.state())
            })?
        };
        let was_active = |port: &PortId| {
            self.topology.port(*port).state == Some(fabwatch_model::LinkState::Active)
        };
        Ok(ports.iter().zip(states).all(|(port, state)| {
            state.is_none_or(|it| (it >= PortInfo::STATE_ACTIVE) == was_active(port))
        }))
    }
}
