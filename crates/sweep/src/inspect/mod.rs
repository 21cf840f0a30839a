//! Reads what is too dear to ask of every port: modules, causes, tables, partitions and managers.
//!
//! Nothing here is required of a device, so a refusal or silence only leaves an answer out.

mod ib;
mod lanes;
mod managers;
mod opa;
mod opa_modules;
mod partitions;
mod peaks;
mod table_requests;
mod tables;
mod ticks;
mod unlinked;

use crate::dispatch::is_silence;
use std::time::Duration;

use fabwatch_mad::Mad;
use fabwatch_model::{
    Inspection, Measurement, Module, NodeId, PortId, Questions, Technology, Topology,
};
use fabwatch_wire::ib::DirectedPath;
use rustc_hash::FxHashSet;

pub use self::ticks::Ticks;
use crate::physical::Texts;
use crate::{Allowance, Depth, Driver, Explorer, RegisterReader, Survey, SweepError};

const PHASE: &str = "inspection";
/// After this, cables may have been swapped and routes changed.
const SHELF_LIFE: Duration = Duration::from_secs(60);
/// A link that goes down while watched is known anyway, so empty ports seldom have news.
const EMPTY_PORTS_PERIOD: Duration = Duration::from_secs(600);
/// Counters are not read again sooner.
const MIN_GAP: Duration = Duration::from_millis(500);
/// After so many requests in a row have timed out, the rest of a batch is not sent: a switch may
/// have died since the last sweep, and the next one must not wait for all that lay behind it.
const MOST_SILENCES: usize = 4;
const MODULE_CHUNK: u8 = 48;
/// So many ports are read between two looks at the clock.
const PORTS_AT_ONCE: usize = 16;

#[derive(Debug, Default)]
pub struct Inspector {
    answers: Inspection,
    asked_modules: FxHashSet<PortId>,
    expires: Duration,
    counters_read: Option<Duration>,
    /// The time that the next sweep leaves, if one is to follow.
    pub allowance: Option<Allowance>,
    empty_ports_read: Option<Duration>,
    pub registers: RegisterReader,
    texts: Texts,
    tables: tables::Progress,
    /// The ports whose partition keys are yet to be read.
    unread_keys: Vec<PortId>,
    unread_lanes: Vec<PortId>,
    /// That of the last manager that was master alone.
    master_lid: Option<fabwatch_model::Lid>,
}

/// The fabric that is asked.
#[derive(Debug, Clone, Copy)]
pub struct Asking<'a> {
    driver: &'a Driver,
    /// `None` if it is asked only by LID.
    explorer: Option<&'a Explorer>,
    topology: &'a Topology,
}

impl Inspector {
    pub fn answers(&self) -> &Inspection {
        &self.answers
    }

    /// Reads counters again, and as much of what is asked for and not yet known as there is time for.
    /// `unread_agents` gave no counters in the last sweep, and each question to one would time out.
    pub fn inspect(
        &mut self,
        asking: &Asking<'_>,
        questions: &Questions,
        unread_agents: &[PortId],
    ) -> Result<(), SweepError> {
        let (Asking { driver, topology, .. }, now) = (*asking, asking.driver.elapsed());
        if now >= self.expires {
            if !self.tables.has_begun {
                self.answers.routes = <_>::default();
            }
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
            let mut questions = questions.clone();
            for ports in [&mut questions.cables, &mut questions.causes] {
                ports.retain(|port| !unread_agents.contains(&topology.agent_of(*port)));
            }
            ib::read_counters(asking, &questions, &mut self.answers)?;
            self.counters_read = Some(now);
        }
        let deadline = self.allowance.map_or(Duration::MAX, |it| it.deadline(driver.elapsed()));
        let mut ports = questions.cables.clone();
        ports.retain(|port| {
            !self.asked_modules.contains(port) && self.answers.module(*port).is_none()
        });
        for ports in ports.chunks(PORTS_AT_ONCE) {
            if driver.elapsed() < deadline {
                self.read_modules(asking, ports)?;
            }
        }
        self.follow_routes(asking, questions.routes.clone(), deadline)
    }

    /// Reads the gauges of the ports in `survey`. `complete` sees each port that there was time
    /// for, and may add to its measurement.
    pub fn measure(
        &mut self,
        asking: &Asking<'_>,
        survey: &Survey<'_>,
        mut complete: impl FnMut(PortId, &mut Measurement),
    ) -> Result<(), SweepError> {
        let (driver, topology, known) =
            (asking.driver, survey.topology, self.answers.measurements.clone());
        let mut done = |port, mut measurement| {
            complete(port, &mut measurement);
            self.answers.measurements.set(port, measurement);
        };
        if topology.technology == Technology::InfiniBand {
            return self.registers.read(driver, survey, &known, done);
        }
        let mut ports = Vec::new();
        for &(port, _) in survey.ports.iter().filter(|(_, depth)| *depth != Depth::Errors) {
            if survey.wants_ports && topology.port(port).number > 0 {
                ports.push(port);
            } else {
                done(port, Measurement::default());
            }
        }
        // Number by number, so that the requests in flight go to different nodes.
        ports.sort_by_key(|port| topology.port(*port).number);
        for ports in ports.chunks(PORTS_AT_ONCE).take_while(|_| driver.elapsed() < survey.deadline)
        {
            let measured = opa_modules::measure(asking, ports, &mut self.texts)?;
            for (port, mut measurement) in ports.iter().zip(measured) {
                measurement.time = survey.epoch + driver.elapsed();
                done(*port, measurement);
            }
        }
        Ok(())
    }

    /// Asks the switches' empty ports whether they hold a cable, unless it has lately.
    pub fn inspect_empty_ports(&mut self, asking: &Asking<'_>) -> Result<(), SweepError> {
        let now = asking.driver.elapsed();
        if self.empty_ports_read.is_none_or(|then| now >= then + EMPTY_PORTS_PERIOD) {
            self.answers.unlinked_cables = unlinked::cables(asking, &self.answers.measurements)?;
            self.empty_ports_read = Some(now);
        }
        Ok(())
    }

    fn read_modules(&mut self, asking: &Asking<'_>, ports: &[PortId]) -> Result<(), SweepError> {
        let new = ports.iter().copied().filter(|port| self.asked_modules.insert(*port)).collect();
        self.answers.modules.extend(asking.modules(new)?);
        Ok(())
    }

    /// For a link that has changed, after which its old values could be another cable's.
    pub fn forget_measurement(&mut self, port: PortId) {
        self.answers.measurements.set(port, Measurement::default());
    }

    /// How many requests go out between two looks at the clock.
    fn batch_size(deadline: Duration) -> usize {
        if deadline == Duration::MAX { 256 } else { 32 }
    }
}

impl<'a> Asking<'a> {
    pub fn new(driver: &'a Driver, explorer: &'a Explorer) -> Self {
        Self { driver, explorer: Some(explorer), topology: explorer.topology() }
    }

    /// The directed route to the agent of a port. It works where the forwarding tables do not.
    fn path_to(&self, port: PortId) -> Option<DirectedPath> {
        self.explorer?.path_to(port)
    }

    fn is_infiniband(&self) -> bool {
        self.topology.technology == Technology::InfiniBand
    }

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
        self.path_to(self.topology.node(switch).port(0)?)
    }

    /// One answer for each of `subjects`; `None` if it has no request, or no reply that can be read.
    fn ask<S, M: AsRef<[u8]>, T>(
        &self,
        subjects: &[S],
        request: impl Fn(&S) -> Option<fabwatch_mad::Request<M>>,
        read: impl Fn(&S, &Mad) -> Option<T>,
    ) -> Result<Vec<Option<T>>, SweepError> {
        let mut answers = Vec::from_iter(subjects.iter().map(|_| None));
        let mut requests =
            (0..).zip(subjects).filter_map(|(token, it)| Some((token, request(it)?)));
        let (mut session, mut silences) = (self.driver.port.session(), 0);
        // Few are queued at a time, so that the rest can be left unsent.
        let windows = self.driver.port.config().windows;
        let mut most_queued = 2 * windows.smp;
        loop {
            while silences < MOST_SILENCES
                && session.outstanding() < most_queued
                && let Some((token, request)) = requests.next()
            {
                session.submit(&request, token)?;
            }
            let Some(done) = session.wait() else { return Ok(answers) };
            self.driver.account(PHASE, &done)?;
            if !done.class.is_smp() {
                most_queued = 2 * windows.general;
            }
            silences = if done.result.as_ref().is_err_and(is_silence) { silences + 1 } else { 0 };
            let place = usize::try_from(done.token).expect("it was an index");
            answers[place] = done.result.ok().and_then(|reply| read(&subjects[place], &reply));
        }
    }
}
