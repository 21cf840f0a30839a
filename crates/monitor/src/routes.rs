//! When forwarding tables are read, and read again: they change under us, so an entry is accused
//! only after it has twice been read the same.

use fabwatch_model::Check;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::{Policy, route_doubts};
use fabwatch_model::{LIDS_PER_BLOCK, NodeId, PortId, Routes};
use fabwatch_sweep::{Asking, SweepError};
use rustc_hash::FxHashSet;

use crate::Monitor;
use crate::slow_reads::pass_period;

/// A new entry may lead to another that is stale, but not for ever.
const MOST_ROUNDS: usize = 8;
/// After a change, the manager gets this long to reroute before a pass begins.
const REROUTING: Duration = Duration::from_secs(10);
/// So many accused blocks are read after every sweep, to see the fault end.
const BLOCKS_WATCHED: usize = 32;
/// The state of so many of an accusation's links is read again.
const LINKS_CHECKED: usize = 64;
/// The routes to so many nodes that have fallen silent are read at once.
const SILENT_FOLLOWED: usize = 8;
/// The most questions about lanes and service levels that one credit loop is worth.
const MOST_QUESTIONS: usize = 20_000;
const QUESTIONS_AT_ONCE: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct RouteReading {
    pub(crate) is_confirmed: bool,
    next_pass: Duration,
    /// Those at the links that have changed since the last pass began, if anything has.
    changed: Option<FxHashSet<NodeId>>,
    /// Since the last change.
    read_twice: FxHashSet<(NodeId, u32)>,
    /// How many of the questions about a loop have been asked since the last pass began.
    asked: usize,
    silent: FxHashSet<PortId>,
}

impl RouteReading {
    pub(crate) fn note_change(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        self.changed.get_or_insert_default().extend(nodes);
        self.read_twice.clear();
        self.is_confirmed = false;
    }
}

impl Monitor {
    pub(crate) fn read_tables(
        &mut self,
        policy: &Policy,
        deadline: Duration,
    ) -> Result<(), SweepError> {
        let (asking, reading) =
            (Asking::new(&self.driver, &self.explorer), &mut self.slow_reads.routes);
        let now = self.driver.elapsed();
        if !self.inspector.is_reading_tables() {
            if let Some(changed) = &reading.changed
                && !changed.is_empty()
            {
                reading.next_pass = reading.next_pass.min(now + REROUTING);
            }
            if now < reading.next_pass {
                return Ok(());
            }
            let blocks = Routes::block_total(self.explorer.topology());
            reading.next_pass = now + pass_period(blocks);
            if !policy.reads_tables(blocks) {
                reading.changed = None;
                return Ok(());
            }
            self.inspector.begin_tables(&asking, &reading.changed.take().unwrap_or_default());
            reading.asked = 0;
            self.slow_reads.read_at.insert(Check::Routes, now);
        }
        let before = Arc::downgrade(&self.inspector.answers().routes);
        self.inspector.read_tables(&asking, deadline)?;
        if !before.ptr_eq(&Arc::downgrade(&self.inspector.answers().routes)) {
            reading.read_twice.clear();
        }
        Ok(())
    }

    /// The whole table of one switch.
    pub fn read_table(&mut self, switch: NodeId) -> Result<(), SweepError> {
        self.inspector.read_whole_table(&Asking::new(&self.driver, &self.explorer), switch)
    }

    /// After each sweep of a watcher: the routes to nodes that have just fallen silent, and those accused.
    pub(crate) fn check_routes_in_doubt(&mut self, policy: &Policy) -> Result<(), SweepError> {
        if !self.inspection().routes.is_whole {
            return Ok(());
        }
        let (topology, routes, deadline) =
            (self.explorer.topology(), &self.inspector.answers().routes, self.slow_reads_end());
        let (reading, unread) = (&mut self.slow_reads.routes, &self.suspicions.unread_agents);
        let mut blocks = route_doubts(topology, routes, policy).blocks.clone();
        blocks.retain(|block| reading.read_twice.contains(block));
        blocks.truncate(BLOCKS_WATCHED);
        let newly_silent =
            unread.iter().filter(|it| !reading.silent.contains(it)).take(SILENT_FOLLOWED);
        for (agent, origin) in newly_silent.zip(topology.origin.into_iter().cycle()) {
            for (from, to) in [(origin, *agent), (*agent, origin)] {
                let block = topology.lid_of(to).map(|lid| lid.0 / LIDS_PER_BLOCK);
                let entered = routes
                    .follow(topology, from, to)
                    .hops
                    .into_iter()
                    .filter_map(|it| topology.port(it).peer);
                let switches = entered
                    .map(|port| topology.port(port).node)
                    .filter(|it| topology.node(*it).is_switch());
                blocks.extend(switches.zip(block.into_iter().cycle()));
            }
        }
        reading.silent = unread.iter().copied().collect();
        let before = Arc::downgrade(routes);
        self.inspector.read_again(&Asking::new(&self.driver, &self.explorer), &blocks, deadline)?;
        if !before.ptr_eq(&Arc::downgrade(&self.inspector.answers().routes)) {
            reading.read_twice.clear();
        }
        self.confirm_routes(policy, self.slow_reads_end())
    }

    /// Reads what the audit accuses or lacks, until that is settled or the time is up.
    pub(crate) fn confirm_routes(
        &mut self,
        policy: &Policy,
        deadline: Duration,
    ) -> Result<(), SweepError> {
        let (asking, topology) =
            (Asking::new(&self.driver, &self.explorer), self.explorer.topology());
        let reading = &mut self.slow_reads.routes;
        reading.is_confirmed = false;
        for _ in 0..MOST_ROUNDS {
            let routes = &self.inspector.answers().routes;
            let doubts = route_doubts(topology, routes, policy);
            let mut blocks = doubts.blocks.clone();
            blocks.retain(|block| !reading.read_twice.contains(block));
            if blocks.is_empty() {
                // The topology is older than the tables, and the next sweep will tell what has changed.
                let step = doubts.links.len().div_ceil(LINKS_CHECKED).max(1);
                if !asking.are_links_as_known(&Vec::from_iter(
                    doubts.links.iter().copied().step_by(step),
                ))? {
                    break;
                }

                return self.ask_about_loops(policy, deadline);
            }
            let exits = |routes: &Routes, (switch, block): (NodeId, u32)| {
                routes.table(switch)?.block(block).copied()
            };
            let before = Vec::from_iter(blocks.iter().map(|block| exits(routes, *block)));
            let count = self.inspector.read_again(&asking, &blocks, deadline)?;
            let is_same = |(block, before): &(&(NodeId, u32), _)| {
                exits(&self.inspector.answers().routes, **block) == *before
            };
            reading.read_twice.extend(
                blocks.iter().zip(before).take(count).filter(is_same).map(|(block, _)| *block),
            );
            if count < blocks.len() {
                break;
            }
        }
        Ok(())
    }

    /// A loop may be one only on paper, if its paths use different virtual lanes.
    fn ask_about_loops(&mut self, policy: &Policy, deadline: Duration) -> Result<(), SweepError> {
        let (asking, reading) =
            (Asking::new(&self.driver, &self.explorer), &mut self.slow_reads.routes);
        let doubts =
            route_doubts(self.explorer.topology(), &self.inspector.answers().routes, policy);
        let (flooding, turns, paths) = (&doubts.flooding, &doubts.turns, &doubts.paths);
        let all = flooding.len()
            + if turns.len() + paths.len() <= MOST_QUESTIONS {
                turns.len() + paths.len()
            } else {
                0
            };
        while reading.asked < all && self.driver.elapsed() < deadline {
            fn next<T>(all: &[T], done: usize) -> &[T] {
                &all[done..all.len().min(done + QUESTIONS_AT_ONCE)]
            }
            let done = reading.asked;
            reading.asked += if done < flooding.len() {
                self.inspector.read_multicast(&asking, next(flooding, done).to_vec())?;
                next(flooding, done).len()
            } else if done - flooding.len() < turns.len() {
                let turns = next(turns, done - flooding.len());
                self.inspector.read_lanes(&asking, turns)?;
                turns.len()
            } else {
                let paths = next(paths, done - flooding.len() - turns.len());
                if self.inspector.read_service_levels(&asking, paths)? {
                    paths.len()
                } else {
                    all - done
                }
            };
        }
        reading.is_confirmed = reading.asked >= all;
        Ok(())
    }
}
