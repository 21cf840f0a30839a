//! Reads what is too dear to ask of every port: modules, causes, corrections and forwarding tables.
//!
//! Nothing here is required of a device, so a refusal or silence only leaves an answer out.

mod ib;
mod opa;
mod peaks;
mod ticks;
mod unlinked;

use std::time::Duration;

use fabwatch_mad::{Completion, Mad};
use fabwatch_model::{
    Inspection, Module, NodeId, PortId, Questions, RouteEnd, Technology, Topology,
};
use fabwatch_wire::ib::DirectedPath;
use rustc_hash::FxHashSet;

pub use self::ticks::Ticks;
use crate::{Allowance, Driver, SweepError};

const PHASE: &str = "inspection";
/// After this, cables may have been swapped and routes changed.
const SHELF_LIFE: Duration = Duration::from_secs(60);
/// A link that goes down while watched is known anyway, so empty ports seldom have news.
const EMPTY_PORTS_PERIOD: Duration = Duration::from_secs(600);
/// Counters are not read again sooner.
const MIN_GAP: Duration = Duration::from_millis(500);
/// The most blocks of forwarding tables that are read in one shelf life.
const MAX_BLOCKS: usize = 20_000;
const MODULE_CHUNK: u8 = 48;
/// So many ports or blocks are read between two looks at the clock.
const PORTS_AT_ONCE: usize = 16;
const BLOCKS_AT_ONCE: usize = 32;

/// The directed route to the agent of a port. It works where the forwarding tables do not.
pub type PathTo<'a> = &'a dyn Fn(PortId) -> Option<DirectedPath>;

#[derive(Debug, Default)]
pub struct Inspector {
    answers: Inspection,
    asked_modules: FxHashSet<PortId>,
    expires: Duration,
    counters_read: Option<Duration>,
    /// The time that the next sweep leaves, if one is to follow.
    pub allowance: Option<Allowance>,
    empty_ports_read: Option<Duration>,
}

struct Asking<'a> {
    driver: &'a Driver,
    topology: &'a Topology,
    path_to: PathTo<'a>,
}

impl Inspector {
    pub fn answers(&self) -> &Inspection {
        &self.answers
    }

    /// Reads counters again, and as much of what is asked for and not yet known as there is time for.
    pub fn inspect(
        &mut self,
        driver: &Driver,
        topology: &Topology,
        path_to: PathTo<'_>,
        questions: &Questions,
    ) -> Result<(), SweepError> {
        let (asking, now) = (Asking { driver, topology, path_to }, driver.elapsed());
        if now >= self.expires {
            self.answers.routes = <_>::default();
            self.answers.modules.clear();
            self.asked_modules.clear();
            self.expires = now + SHELF_LIFE;
        }
        self.answers.causes.retain(|port, _| questions.causes.contains(port));
        self.answers.corrections.retain(|port, _| questions.cables.contains(port));
        if topology.technology == Technology::InfiniBand
            && !(questions.causes.is_empty() && questions.cables.is_empty())
            && self.counters_read.is_none_or(|then| now >= then + MIN_GAP)
        {
            ib::read_counters(&asking, questions, &mut self.answers)?;
            self.counters_read = Some(now);
        }
        let deadline = self.allowance.map_or(Duration::MAX, |it| it.deadline(driver.elapsed()));
        let mut ports = questions.cables.clone();
        ports.retain(|port| !self.asked_modules.contains(port));
        for ports in ports.chunks(PORTS_AT_ONCE) {
            if driver.elapsed() < deadline {
                self.read_modules(&asking, ports)?;
            }
        }
        self.read_routes(&asking, questions.routes.clone(), deadline)
    }

    /// Asks the switches' empty ports whether they hold a cable, unless it has lately.
    pub fn inspect_empty_ports(
        &mut self,
        driver: &Driver,
        topology: &Topology,
        path_to: PathTo<'_>,
    ) -> Result<(), SweepError> {
        let now = driver.elapsed();
        if self.empty_ports_read.is_none_or(|then| now >= then + EMPTY_PORTS_PERIOD) {
            self.answers.unlinked_cables = unlinked::cables(&Asking { driver, topology, path_to })?;
            self.empty_ports_read = Some(now);
        }
        Ok(())
    }

    fn read_modules(&mut self, asking: &Asking<'_>, ports: &[PortId]) -> Result<(), SweepError> {
        let new = ports.iter().copied().filter(|port| self.asked_modules.insert(*port)).collect();
        self.answers.modules.extend(asking.modules(new)?);
        Ok(())
    }

    /// Follows all the routes a hop at a time, and reads only the blocks that they come to.
    fn read_routes(
        &mut self,
        asking: &Asking<'_>,
        mut left: Vec<(PortId, PortId)>,
        deadline: Duration,
    ) -> Result<(), SweepError> {
        let (routes, is_ib) =
            (&mut self.answers.routes, asking.topology.technology == Technology::InfiniBand);
        let mut silent: FxHashSet<NodeId> = FxHashSet::default();
        loop {
            let mut wanted = FxHashSet::default();
            left.retain(|(from, to)| {
                let RouteEnd::Unread(switch, block) =
                    routes.follow(asking.topology, *from, *to).end
                else {
                    return false;
                };
                wanted.insert((switch, block));
                true
            });
            if wanted.is_empty() || routes.blocks.len() + wanted.len() > MAX_BLOCKS {
                return Ok(());
            }
            let mut blocks = Vec::from_iter(wanted);
            // Block by block, so that the requests in flight go to different switches.
            blocks.sort_unstable_by_key(|(switch, block)| (*block, *switch));
            for blocks in blocks.chunks(BLOCKS_AT_ONCE) {
                if asking.driver.elapsed() >= deadline {
                    return Ok(());
                }
                let mut switches = Vec::from_iter(blocks.iter().map(|(switch, _)| *switch));
                switches.sort_unstable();
                switches.dedup();
                switches.retain(|switch| !routes.switches.contains_key(switch));
                let routings = if is_ib {
                    ib::routings(asking, &switches)?
                } else {
                    opa::routings(asking, &switches)?
                };
                for (switch, routing) in switches.into_iter().zip(routings) {
                    if routing.is_none() {
                        silent.insert(switch);
                    }
                    routes.switches.insert(switch, routing.unwrap_or_default());
                }
                let (unread, blocks): (Vec<_>, Vec<_>) =
                    blocks.iter().copied().partition(|(switch, _)| silent.contains(switch));
                routes.blocks.extend(unread.into_iter().map(|block| (block, None)));
                let exits = if is_ib {
                    ib::blocks(asking, &blocks)?
                } else {
                    opa::blocks(asking, &blocks)?
                };
                routes.blocks.extend(blocks.into_iter().zip(exits));
            }
        }
    }
}

impl Asking<'_> {
    /// Those of `ports` that show a module, in their order.
    fn modules(&self, ports: Vec<PortId>) -> Result<Vec<(PortId, Module)>, SweepError> {
        let mut memories: Vec<(PortId, Vec<u8>)> =
            ports.into_iter().map(|port| (port, Vec::new())).collect();
        for address in Module::ADDRESSES
            .step_by(MODULE_CHUNK.into())
            .filter_map(|address| address.try_into().ok())
        {
            let ports: Vec<PortId> = memories.iter().map(|(port, _)| *port).collect();
            let mut chunks = match self.topology.technology {
                Technology::InfiniBand => ib::module_memory(self, &ports, address)?,
                Technology::OmniPath => opa::module_memory(self, &ports, address)?,
            }
            .into_iter();
            memories.retain_mut(|(_, memory)| {
                chunks.next().flatten().map(|chunk| memory.extend(chunk)).is_some()
            });
        }
        Ok(memories
            .iter()
            .filter_map(|(port, memory)| Some((*port, Module::parse(memory)?)))
            .collect())
    }

    fn path_to_switch(&self, switch: NodeId) -> Option<DirectedPath> {
        (self.path_to)(self.topology.node(switch).port(0)?)
    }

    /// One answer for each of `subjects`; `None` if it has no request, or no reply that can be read.
    fn ask<S, M: AsRef<[u8]>, T>(
        &self,
        subjects: &[S],
        request: impl Fn(&S) -> Option<fabwatch_mad::Request<M>>,
        read: impl Fn(&S, &Mad) -> Option<T>,
    ) -> Result<Vec<Option<T>>, SweepError> {
        let requests: Vec<_> = subjects.iter().map(request).collect();
        let is_asked: Vec<bool> = requests.iter().map(Option::is_some).collect();
        let mut results = self.driver.exchange(PHASE, requests.into_iter().flatten())?.into_iter();
        let answer = |(subject, is_asked): (&S, bool)| {
            let done: Completion = is_asked.then(|| results.next())??;
            read(subject, &done.result.ok()?)
        };
        Ok(subjects.iter().zip(is_asked).map(answer).collect())
    }
}
