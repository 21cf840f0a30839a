//! Reads forwarding tables: the blocks on some routes, or all of them, as far as time allows.
//!
//! Tables are changed only where a reply differs, so that snapshots go on sharing them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{LIDS_PER_BLOCK, NodeId, PortId, RouteEnd, Routes};
use rustc_hash::FxHashSet;

use super::{Asking, Inspector};
use crate::SweepError;

/// The most blocks that are read for single routes in one shelf life.
const MAX_BLOCKS: usize = 20_000;
const SWITCHES_AT_ONCE: usize = 8;

/// What is left of a pass over all tables.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub(super) has_begun: bool,
    switches: VecDeque<NodeId>,
    blocks: VecDeque<(NodeId, u32)>,
    /// They are asked no more until the next pass, or until their heading is asked for again.
    silent: FxHashSet<NodeId>,
}

impl Inspector {
    /// Begins a pass over the blocks that hold hosts' LIDs, with the switches in `first`.
    pub fn begin_tables(&mut self, asking: &Asking<'_>, first: &FxHashSet<NodeId>) {
        let topology = asking.topology;
        let switches = topology.nodes().filter(|(_, node)| node.is_switch()).map(|(id, _)| id);
        let groups: (Vec<NodeId>, Vec<NodeId>) = switches.partition(|it| first.contains(it));
        let (blocks, mut progress) =
            (topology.host_blocks(), Progress { has_begun: true, ..Progress::default() });
        for switches in [groups.0, groups.1] {
            // Block by block, so that the requests in flight go to different switches.
            for run in blocks.chunks(asking.blocks_in_a_request()) {
                progress
                    .blocks
                    .extend(switches.iter().flat_map(|it| run.iter().map(|block| (*it, *block))));
            }
            progress.switches.extend(switches);
        }
        self.tables = progress;
    }

    pub fn is_reading_tables(&self) -> bool {
        !(self.tables.switches.is_empty() && self.tables.blocks.is_empty())
    }

    /// Goes on with the pass.
    pub fn read_tables(
        &mut self,
        asking: &Asking<'_>,
        deadline: Duration,
    ) -> Result<(), SweepError> {
        while self.is_reading_tables() && asking.driver.elapsed() < deadline {
            let Progress { switches, blocks, .. } = &mut self.tables;
            if switches.is_empty() {
                let count = Self::batch_size(deadline) * asking.blocks_in_a_request();
                let blocks = Vec::from_iter(blocks.drain(..count.min(blocks.len())));
                self.read_blocks(asking, blocks)?;
            } else {
                let switches =
                    Vec::from_iter(switches.drain(..SWITCHES_AT_ONCE.min(switches.len())));
                self.read_headings(asking, &switches)?;
                self.read_multicast(asking, switches)?;
            }
        }
        if self.tables.has_begun && !self.is_reading_tables() && !self.answers.routes.is_whole {
            self.tables.blocks.shrink_to_fit();
            self.routes_mut().is_whole = true;
        }
        Ok(())
    }

    /// All of one switch's table, whoever has its LIDs.
    pub fn read_whole_table(
        &mut self,
        asking: &Asking<'_>,
        switch: NodeId,
    ) -> Result<(), SweepError> {
        self.read_headings(asking, &[switch])?;
        self.read_multicast(asking, vec![switch])?;
        let top = self.answers.routes.table(switch).and_then(|table| table.top);
        let blocks = Vec::from_iter(
            (0..=top.map_or(0, |top| top.0 / LIDS_PER_BLOCK)).map(|it| (switch, it)),
        );
        blocks.chunks(32).try_for_each(|blocks| self.read_blocks(asking, blocks.to_vec()))
    }

    /// Reads `blocks` anew, with their switches' headings. Gives the number that there was time for.
    pub fn read_again(
        &mut self,
        asking: &Asking<'_>,
        blocks: &[(NodeId, u32)],
        deadline: Duration,
    ) -> Result<usize, SweepError> {
        let (mut asked, mut count) = (FxHashSet::default(), 0);
        for blocks in blocks.chunks(Self::batch_size(deadline)) {
            if asking.driver.elapsed() >= deadline {
                break;
            }
            let switches = Vec::from_iter(
                blocks.iter().map(|(switch, _)| *switch).filter(|it| asked.insert(*it)),
            );
            self.read_headings(asking, &switches)?;
            self.read_blocks(asking, blocks.to_vec())?;
            count += blocks.len();
        }
        Ok(count)
    }

    /// Follows all the routes a hop at a time, and reads only the blocks that they come to.
    pub(super) fn follow_routes(
        &mut self,
        asking: &Asking<'_>,
        mut left: Vec<(PortId, PortId)>,
        deadline: Duration,
    ) -> Result<(), SweepError> {
        loop {
            let (routes, mut wanted) = (&self.answers.routes, FxHashSet::default());
            left.retain(|(from, to)| {
                let RouteEnd::Unread(switch, block) =
                    routes.follow(asking.topology, *from, *to).end
                else {
                    return false;
                };
                wanted.insert((switch, block));
                true
            });
            if wanted.is_empty()
                || (!self.tables.has_begun && routes.block_count() + wanted.len() > MAX_BLOCKS)
            {
                return Ok(());
            }
            let mut blocks = Vec::from_iter(wanted);
            blocks.sort_unstable_by_key(|(switch, block)| (*block, *switch));
            for blocks in blocks.chunks(Self::batch_size(deadline)) {
                if asking.driver.elapsed() >= deadline {
                    return Ok(());
                }
                let mut switches = Vec::from_iter(blocks.iter().map(|(switch, _)| *switch));
                switches.sort_unstable();
                switches.dedup();
                switches.retain(|switch| self.answers.routes.table(*switch).is_none());
                self.read_headings(asking, &switches)?;
                self.read_blocks(asking, blocks.to_vec())?;
            }
        }
    }

    pub fn read_lanes(
        &mut self,
        asking: &Asking<'_>,
        turns: &[(PortId, PortId)],
    ) -> Result<(), SweepError> {
        for (turn, lanes) in turns.iter().zip(asking.lanes(turns)?) {
            if let Some(lanes) = lanes.filter(|it| self.answers.routes.lanes.get(turn) != Some(it))
            {
                self.routes_mut().lanes.insert(*turn, lanes);
            }
        }
        Ok(())
    }

    pub fn read_multicast(
        &mut self,
        asking: &Asking<'_>,
        mut switches: Vec<NodeId>,
    ) -> Result<(), SweepError> {
        switches.retain(|switch| !self.tables.silent.contains(switch));
        for (switch, groups) in switches.iter().zip(asking.multicast(&switches)?) {
            if self.answers.routes.table(*switch).is_some_and(|table| table.multicast != groups) {
                self.routes_mut().table_mut(*switch).multicast = groups;
            }
        }
        Ok(())
    }

    pub(super) fn routes_mut(&mut self) -> &mut Routes {
        Arc::make_mut(&mut self.answers.routes)
    }

    fn read_headings(
        &mut self,
        asking: &Asking<'_>,
        switches: &[NodeId],
    ) -> Result<(), SweepError> {
        let (silent, switches): (Vec<NodeId>, Vec<NodeId>) =
            switches.iter().partition(|it| asking.topology.node(**it).silent);
        self.tables.silent.extend(silent);
        for (switch, heading) in switches.iter().zip(asking.headings(&switches)?) {
            let Some(heading) = heading else {
                self.tables.silent.insert(*switch);
                continue;
            };
            self.tables.silent.remove(switch);
            let new = (Some(heading.top), heading.is_adaptive);
            if self
                .answers
                .routes
                .table(*switch)
                .is_none_or(|table| (table.top, table.is_adaptive) != new)
            {
                let table = self.routes_mut().table_mut(*switch);
                (table.top, table.is_adaptive) = new;
            }
        }
        Ok(())
    }

    fn read_blocks(
        &mut self,
        asking: &Asking<'_>,
        blocks: Vec<(NodeId, u32)>,
    ) -> Result<(), SweepError> {
        let (unasked, blocks): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|(switch, _)| self.tables.silent.contains(switch));
        let read = blocks.iter().copied().zip(asking.blocks(&blocks)?);
        for ((switch, block), exits) in read.chain(unasked.into_iter().map(|it| (it, None))) {
            let table = self.answers.routes.table(switch);
            let is_above_top = table
                .is_some_and(|it| it.is_above_top(fabwatch_model::Lid(block * LIDS_PER_BLOCK)));
            if table.and_then(|table| table.block(block)) != Some(&exits) {
                self.routes_mut().table_mut(switch).set_block(block, exits);
            }
            if exits.is_none() && !is_above_top {
                self.tables.silent.insert(switch);
            }
        }
        Ok(())
    }
}
