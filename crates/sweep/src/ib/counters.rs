//! InfiniBand's plan for a sweep: an agent's capabilities once, then each attribute of each port.

use std::cmp::Reverse;
use std::time::Duration;

use fabwatch_mad::{Failure, Mad, Request, Session};
use fabwatch_model::{Counter, CounterSet, Lid, Moment, PortId, PortStatus, Reading, Topology};
use fabwatch_wire::Status;
use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::perf::{
    PerfMad, PortCounters, PortCountersExtended, PortRcvErrorDetails, PortXmitDiscardDetails,
};

use super::capabilities::Capabilities;
use super::decode;
use super::narrow_rota::{NarrowRota, do_forms_disagree, have_wide_errors_moved};
use crate::dispatch::{ReadPlan, dispatch, is_silence};
use crate::reader::{Target, Targets};
use crate::{Driver, ReadOptions, SweepError};

/// The wide counters that came before those of errors were added, and stand first in the attribute.
const BASIC_WIDE: CounterSet = CounterSet::range(Counter::XmitData, Counter::MulticastRcvPackets);

/// An attribute that times out for so many ports in a row is not asked of that node again in the
/// same sweep.
const ATTRIBUTE_STRIKES: u8 = 2;
const CAPABILITIES_PHASE: &str = "class_port_info";

/// What each agent can do.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    /// By the agent's port.
    agents: Vec<AgentMemory>,
    sweeps: u32,
}

#[derive(Debug, Clone, Copy, Default)]
struct AgentMemory {
    capabilities: Option<Capabilities>,
    was_dead: bool,
    /// The two forms of an error counter have differed, so both are read for ever.
    needs_both_forms: bool,
}

impl Memory {
    pub(crate) fn begin_sweep(&mut self) {
        self.sweeps = self.sweeps.wrapping_add(1);
    }

    pub(crate) fn forget(&mut self, agent: PortId) {
        if let Some(memory) = self.agents.get_mut(agent.index()) {
            memory.capabilities = None;
        }
    }

    /// Asks the agents for their capabilities, as their first sweep would.
    pub(crate) fn are_all_silent(
        &mut self,
        driver: &Driver,
        Targets { topology, options, agents }: Targets<'_>,
    ) -> Result<bool, SweepError> {
        self.agents.resize(topology.port_slots(), AgentMemory::default());
        let requests = agents.iter().map(|target| {
            let number = topology.port(target.agent).number;
            Request::ib_perf(target.lid, PerfMad::get::<ClassPortInfo>(number))
        });
        let results = driver.exchange(CAPABILITIES_PHASE, requests)?;
        for (target, done) in agents.iter().zip(&results) {
            if let Some(mad) = done.result.as_ref().ok().and_then(|it| it.parse::<PerfMad>().ok()) {
                self.learn(target.agent, mad.attribute(), options);
            }
        }
        Ok(results.iter().all(|done| matches!(done.result, Err(Failure::Timeout))))
    }

    fn learn(&mut self, agent: PortId, info: &ClassPortInfo, options: &ReadOptions) {
        let mut capabilities = Capabilities::new(info);
        if !options.details {
            capabilities.details = CounterSet::NONE;
        }
        self.agents[agent.index()].capabilities = Some(capabilities);
    }

    pub(crate) fn sweep(
        &mut self,
        driver: &Driver,
        Targets { topology, options, agents }: Targets<'_>,
        earlier: &[Reading],
        readings: &mut [Reading],
    ) -> Result<(), SweepError> {
        self.agents.resize(topology.port_slots(), AgentMemory::default());
        let mut jobs = Vec::from_iter(agents.iter().map(|target| Job::new(*target, topology)));
        // What will take longest starts first: the wait for a dead node, then the largest switch.
        jobs.sort_by_key(|job| Reverse((self.agents[job.agent.index()].was_dead, job.ports)));
        let now = Moment::within(driver.elapsed(), Duration::ZERO);
        let rota = options.spares_narrow.then_some(NarrowRota { sweep: self.sweeps, now });
        let spared = Vec::new();
        let mut sweep =
            Sweep { reader: self, topology, options, rota, earlier, readings, jobs, spared };
        dispatch(driver, options.parallel_nodes, &mut sweep)?;
        for port in sweep.spared {
            let unread = &mut readings[port.index()].unread;
            *unread = *unread & CounterSet::DETAILS;
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Part {
    Narrow,
    Wide,
    RcvErrorDetails,
    DiscardDetails,
}

impl Part {
    const ALL: [Self; 4] = [Self::Narrow, Self::Wide, Self::RcvErrorDetails, Self::DiscardDetails];

    fn offered_by(self, capabilities: &Capabilities) -> CounterSet {
        match self {
            Self::Narrow => capabilities.narrow,
            Self::Wide => capabilities.wide,
            Self::RcvErrorDetails => capabilities.details & CounterSet::RCV_ERROR_DETAILS,
            Self::DiscardDetails => capabilities.details & CounterSet::DISCARD_DETAILS,
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Step {
    Capabilities,
    Read(PortId, Part),
    /// The wide counters of a port whose narrow ones are left out, unless these give cause.
    ReadWideAlone(PortId),
}

#[derive(Debug)]
struct Job {
    agent: PortId,
    lid: Lid,
    ports: usize,
    /// The ports that are left, linked or not, and the first one's next part.
    remaining: std::ops::Range<u32>,
    next_part: usize,
    /// Ports whose narrow counters were left out, and are needed after all.
    narrow_due: Vec<PortId>,
    has_asked_capabilities: bool,
    strikes: [u8; Part::ALL.len()],
}

impl Job {
    fn new(Target { agent, lid, ports }: Target, topology: &Topology) -> Self {
        let node = topology.node_of(agent);
        let count = if node.is_switch() { u32::from(node.port_count) + 1 } else { 1 };
        Self {
            agent,
            lid,
            ports,
            remaining: agent.0..agent.0 + count,
            next_part: 0,
            narrow_due: Vec::new(),
            has_asked_capabilities: false,
            strikes: [0; _],
        }
    }

    fn skip_rest_of_port(&mut self) {
        self.remaining.next();
        self.next_part = 0;
    }
}

struct Sweep<'a> {
    reader: &'a mut Memory,
    options: &'a ReadOptions,
    topology: &'a Topology,
    rota: Option<NarrowRota>,
    earlier: &'a [Reading],
    readings: &'a mut [Reading],
    jobs: Vec<Job>,
    /// The ports whose narrow counters were left out, and are not needed.
    spared: Vec<PortId>,
}

impl Sweep<'_> {
    fn memory(&mut self, node: usize) -> &mut AgentMemory {
        &mut self.reader.agents[self.jobs[node].agent.index()]
    }

    fn learn(&mut self, node: usize, info: &ClassPortInfo) {
        self.reader.learn(self.jobs[node].agent, info, self.options);
    }
}

impl ReadPlan for Sweep<'_> {
    type Step = Step;

    fn node_count(&self) -> usize {
        self.jobs.len()
    }

    fn agent(&self, node: usize) -> PortId {
        self.jobs[node].agent
    }

    fn next(&mut self, node: usize) -> Option<Step> {
        let job = &mut self.jobs[node];
        let memory = &self.reader.agents[job.agent.index()];
        let Some(capabilities) = &memory.capabilities else {
            return (!std::mem::replace(&mut job.has_asked_capabilities, true))
                .then_some(Step::Capabilities);
        };
        if let Some(port) = job.narrow_due.pop() {
            return Some(Step::Read(port, Part::Narrow));
        }
        let parts = if capabilities.details.is_empty() { &Part::ALL[..2] } else { &Part::ALL };
        loop {
            let port = PortId(job.remaining.clone().next()?);
            let is_wanted = || {
                let found = self.topology.port(port);
                found.is_linked() || (self.options.is_thorough && found.number != 0)
            };
            let Some(&part) = parts.get(job.next_part).filter(|_| job.next_part > 0 || is_wanted())
            else {
                job.skip_rest_of_port();
                continue;
            };
            job.next_part += 1;
            if part == Part::Narrow
                && let (Some(rota), Some(earlier)) = (self.rota, self.earlier.get(port.index()))
                && !memory.needs_both_forms
                && job.strikes[Part::Wide as usize] == 0
                && rota.may_skip(port, capabilities, earlier)
            {
                job.next_part += 1;
                return Some(Step::ReadWideAlone(port));
            }
            if !part.offered_by(capabilities).is_empty()
                && job.strikes[part as usize] < ATTRIBUTE_STRIKES
            {
                return Some(Step::Read(port, part));
            }
        }
    }

    fn submit(
        &self,
        node: usize,
        step: Step,
        session: &mut Session<'_>,
        token: u64,
    ) -> Result<(), fabwatch_mad::Error> {
        let number = |port| self.topology.port(port).number;
        let mad = match step {
            Step::Capabilities => PerfMad::get::<ClassPortInfo>(number(self.jobs[node].agent)),
            Step::Read(port, Part::Narrow) => PerfMad::get::<PortCounters>(number(port)),
            Step::Read(port, Part::Wide) | Step::ReadWideAlone(port) => {
                PerfMad::get::<PortCountersExtended>(number(port))
            }
            Step::Read(port, Part::RcvErrorDetails) => {
                PerfMad::get::<PortRcvErrorDetails>(number(port))
            }
            Step::Read(port, Part::DiscardDetails) => {
                PerfMad::get::<PortXmitDiscardDetails>(number(port))
            }
        };
        session.submit(&Request::ib_perf(self.jobs[node].lid, mad), token)
    }

    fn phase(step: Step) -> &'static str {
        match step {
            Step::Capabilities => CAPABILITIES_PHASE,
            Step::Read(_, Part::Narrow) => "port_counters",
            Step::Read(_, Part::Wide) | Step::ReadWideAlone(_) => "port_counters_extended",
            Step::Read(..) => "details",
        }
    }

    fn store(&mut self, node: usize, step: Step, reply: &Mad, at: Moment) {
        let Ok(mad) = reply.parse::<PerfMad>() else { return };
        let (port, part) = match step {
            Step::Capabilities => return self.learn(node, mad.attribute()),
            Step::Read(port, part) => (port, part),
            Step::ReadWideAlone(port) => (port, Part::Wide),
        };
        let offered = self
            .memory(node)
            .capabilities
            .as_ref()
            .map_or(CounterSet::NONE, |capabilities| part.offered_by(capabilities));
        self.jobs[node].strikes[part as usize] = 0;
        let reading = &mut self.readings[port.index()];
        match part {
            Part::Narrow => reading.infiniband_mut().narrow.store(
                at,
                offered,
                &decode::narrow_counters(mad.attribute()),
            ),
            // The rest of such a reply is undefined, and would send the port down the slow path.
            Part::Wide if (offered - BASIC_WIDE).is_empty() => {
                let all = decode::wide_counters(mad.attribute());
                reading.infiniband_mut().wide.store(at, offered, &all[..BASIC_WIDE.len()])
            }
            Part::Wide => reading.infiniband_mut().wide.store(
                at,
                offered,
                &decode::wide_counters(mad.attribute()),
            ),
            Part::RcvErrorDetails => reading.infiniband_mut().details.store(
                at,
                offered,
                &decode::rcv_error_details(mad.attribute()),
            ),
            Part::DiscardDetails => reading.infiniband_mut().details.store(
                at,
                offered,
                &decode::discard_details(mad.attribute()),
            ),
        }
        if matches!(part, Part::Narrow | Part::Wide) {
            reading.status = PortStatus::Ok;
        }
        if let Step::ReadWideAlone(_) = step {
            if have_wide_errors_moved(self.earlier[port.index()].infiniband(), reading.infiniband())
            {
                self.jobs[node].narrow_due.push(port);
            } else {
                self.spared.push(port);
            }
        }
    }

    fn fail(&mut self, node: usize, step: Step, failure: &Failure) {
        if matches!(failure, Failure::Transport(_)) {
            for port in self.topology.ports_of_agent(self.jobs[node].agent) {
                let status = &mut self.readings[port.index()].status;
                if *status == PortStatus::Timeout {
                    *status = PortStatus::SendFailed;
                }
            }
        }
        match step {
            Step::Capabilities if is_silence(failure) => {}
            Step::Capabilities => self.learn(node, &ClassPortInfo::default()),
            Step::ReadWideAlone(port) => {
                self.jobs[node].narrow_due.push(port);
                self.fail(node, Step::Read(port, Part::Wide), failure);
            }
            Step::Read(port, part) if is_silence(failure) => {
                let job = &mut self.jobs[node];
                job.strikes[part as usize] += 1;
                if part == Part::Narrow && job.remaining.start == port.0 {
                    job.skip_rest_of_port();
                }
            }
            Step::Read(port, part) => {
                let status = &mut self.readings[port.index()].status;
                if *status == PortStatus::Timeout {
                    *status = PortStatus::Refused;
                }
                // An invalid value may be this port's fault alone; the other codes are the agent's.
                let is_unsupported = matches!(failure, Failure::Status(status) if [Status::UNSUPPORTED, Status::BAD_METHOD].contains(&status.code()));
                if is_unsupported
                    && part != Part::Narrow
                    && let Some(capabilities) = &mut self.memory(node).capabilities
                {
                    let refused = part.offered_by(capabilities);
                    capabilities.wide = capabilities.wide - refused;
                    capabilities.details = capabilities.details - refused;
                }
            }
        }
    }

    fn finish(&mut self, node: usize, is_dead: bool) {
        let memory = self.memory(node);
        memory.was_dead = is_dead;
        // It may come back as something else; and then its first request is one that names no port.
        let capabilities = if is_dead { memory.capabilities.take() } else { memory.capabilities };
        let Some(offered) = capabilities else { return };
        for port in self.topology.ports_of_agent(self.jobs[node].agent) {
            let reading = &mut self.readings[port.index()];
            // Either form of an error counter may be the one that counts, so both are needed.
            let narrow = offered.narrow
                - reading.infiniband().narrow.has
                - (reading.infiniband().wide.has & CounterSet::TRAFFIC);
            reading.unread = narrow
                | (offered.wide - reading.infiniband().wide.has)
                | (offered.details - reading.infiniband().details.has);
            if self.rota.is_some() && do_forms_disagree(reading.infiniband()) {
                self.reader.agents[self.jobs[node].agent.index()].needs_both_forms = true;
            }
        }
    }
}
