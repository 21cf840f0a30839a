//! Tells whether a fabric is the one that a history is of.

use std::path::PathBuf;

use fabwatch_model::{Guid, NodeId, Source, Technology, Topology};
use rustc_hash::FxHashSet;

use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::topology::{self, Timeline};

/// Knows the fabric of one history, once that has a sweep.
#[derive(Debug)]
pub struct FabricIdentity {
    root: PathBuf,
    known: Option<Traits>,
}

#[derive(Debug)]
struct Traits {
    source: Source,
    /// False if the history does not say whether its adapter was that of `sim run`.
    knows_if_simulated: bool,
    technology: Technology,
    switches: FxHashSet<Guid>,
    /// Ports, since the two ports of an adapter may be on two fabrics.
    host_ports: FxHashSet<Guid>,
}

impl FabricIdentity {
    /// From the newest topology that can be read.
    pub(crate) fn stored(directory: &Directory) -> Result<Self> {
        let read = |number| {
            let mut timeline = Timeline::open(directory, number).ok()?;
            timeline.advance_to_sweep(u64::MAX).ok()?;
            let Timeline { source, topology, knows_if_simulated, .. } = timeline;
            Some(Traits { knows_if_simulated, ..Traits::of(&source, &topology) })
        };
        let known = topology::numbers(directory)?.into_iter().rev().find_map(read);
        Ok(Self { root: directory.root().to_owned(), known })
    }

    pub fn update(&mut self, source: &Source, topology: &Topology) {
        self.known = Some(Traits::of(source, topology));
    }

    /// A fabric stays the same while it grows or shrinks, and when either its switches or its hosts
    /// are all replaced.
    pub fn expect(&self, source: &Source, topology: &Topology) -> Result<(), Error> {
        let Some(old) = &self.known else { return Ok(()) };
        let new = Traits::of(source, topology);
        let mostly_agree = |old: &FxHashSet<Guid>, new: &FxHashSet<Guid>| {
            2 * old.intersection(new).count() > old.len().min(new.len())
        };
        let reason = if old.knows_if_simulated && old.source.is_simulated() != source.is_simulated()
        {
            "simulated sweeps must not mix with real ones"
        } else if old.technology != new.technology {
            "this is another fabric, of another technology"
        } else if mostly_agree(&old.switches, &new.switches)
            || mostly_agree(&old.host_ports, &new.host_ports)
        {
            return Ok(());
        } else {
            "this is another fabric, with other switches and hosts"
        };
        Err(Error::OtherFabric { path: self.root.clone(), stored: old.source.to_string(), reason })
    }
}

impl Traits {
    fn of(source: &Source, topology: &Topology) -> Self {
        let (mut switches, mut host_ports) = (FxHashSet::default(), FxHashSet::default());
        // Absent nodes count too: the last sweep may have seen only a corner of the fabric.
        for id in (0..).map(NodeId).take(topology.node_slots()) {
            let node = topology.node(id);
            if node.is_switch() {
                switches.insert(node.guid);
            } else {
                let guids = node.ports().map(|port| topology.port(port).guid);
                host_ports.extend(guids.filter(|guid| guid.0 != 0));
            }
        }
        let (source, technology) = (source.clone(), topology.technology);
        Self { source, knows_if_simulated: true, technology, switches, host_ports }
    }
}
