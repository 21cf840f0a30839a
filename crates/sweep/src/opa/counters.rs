//! Omni-Path's plan for a sweep: each node's stages, and which ports each stage is for.

use std::cmp::Reverse;

use fabwatch_mad::{Failure, Mad, Request, Session};
use fabwatch_model::{
    CounterSet, LinkState, Moment, OpaCounters, PortId, PortStatus, Reading, Topology,
};
use fabwatch_wire::Status;
use fabwatch_wire::opa::PortMask;
use fabwatch_wire::opa::perf::{DataPortCounters, ErrorInfo, ErrorPortCounters, PerfRequest};

use super::job::{AgentMemory, Job, Stage, Step};
use super::packing::Packer;
use super::{decode, error_info};
use crate::dispatch::{ReadPlan, dispatch, is_silence};
use crate::reader::{Target, Targets};
use crate::{Driver, ReadOptions, SweepError};

/// A summary can stay the same while its terms change, so it is trusted for only so many sweeps.
const ROTA_SWEEPS: u8 = 10;

#[derive(Debug, Default)]
pub(crate) struct Memory {
    remembered: rustc_hash::FxHashMap<PortId, AgentMemory>,
    /// Their summaries are not to be trusted in the next sweep.
    disturbed: rustc_hash::FxHashSet<PortId>,
}

impl Memory {
    pub(crate) fn forget(&mut self, port: PortId) {
        if !self.remembered.is_empty() {
            self.remembered
                .entry(port)
                .and_modify(|remembered| remembered.was_asked_class_info = false);
            self.disturbed.insert(port);
        }
    }

    pub(crate) fn sweep(
        &mut self,
        driver: &Driver,
        Targets { topology, options, agents }: Targets<'_>,
        earlier: &[Reading],
        readings: &mut [Reading],
    ) -> Result<(), SweepError> {
        let remembered = |agent: &PortId| self.remembered.get(agent).copied().unwrap_or_default();
        // What will take longest starts first: the wait for a dead node, then the largest switch.
        let mut agents = agents.to_vec();
        agents.sort_by_cached_key(|it| Reverse((remembered(&it.agent).dead_sweeps > 0, it.ports)));
        let job = |Target { agent, lid, .. }| {
            Job::new(agent, lid, topology.node_of(agent).is_switch(), remembered(&agent))
        };
        let jobs = agents.into_iter().map(job).collect();
        dispatch(
            driver,
            options.parallel_nodes,
            &mut Sweep { memory: self, topology, options, earlier, readings, jobs },
        )?;
        self.disturbed.clear();
        Ok(())
    }
}

pub(super) struct Sweep<'a> {
    memory: &'a mut Memory,
    pub(super) topology: &'a Topology,
    pub(super) options: &'a ReadOptions,
    pub(super) earlier: &'a [Reading],
    pub(super) readings: &'a mut [Reading],
    pub(super) jobs: Vec<Job>,
}

/// An agent's ports are neighbours in every array, and a switch's start with port 0.
pub(super) fn port_id(agent: PortId, is_switch: bool, number: u8) -> PortId {
    PortId(agent.0 + if is_switch { number.into() } else { 0 })
}

impl<'a> Sweep<'a> {
    pub(super) fn id(&self, node: usize, number: u8) -> PortId {
        port_id(self.jobs[node].agent, self.jobs[node].is_switch, number)
    }

    pub(super) fn earlier(&self, port: PortId) -> Option<&'a OpaCounters> {
        self.earlier.get(port.index())?.omni_path()
    }

    /// The virtual lanes to read on `port`.
    pub(super) fn vls(&self, port: PortId) -> u16 {
        if self.options.omni_path.vl_counters { self.topology.port(port).vls } else { 0 }
    }

    /// Whether an unchanged summary may stand for the error counters of `port`.
    pub(super) fn trusts_summary(&self, node: usize, port: PortId) -> bool {
        self.jobs[node].remembered.rota > 1
            && !self.options.is_thorough
            && !self.memory.disturbed.contains(&port)
    }

    fn start(&mut self, node: usize) {
        let (topology, agent) = (self.topology, self.jobs[node].agent);
        let count =
            if self.jobs[node].is_switch { topology.node_of(agent).ports().len() } else { 1 };
        let mut wanted = Vec::with_capacity(count);
        for id in (agent.0..).map(PortId).take(count) {
            let (port, vls) = (topology.port(id), self.vls(id));
            let status = &mut self.readings[id.index()].status;
            let is_active =
                port.is_linked() && port.state.is_none_or(|state| state == LinkState::Active);
            if port.number != 0 && !is_active && !self.options.is_thorough {
                *status = if port.is_linked() { PortStatus::NotActive } else { *status };
                continue;
            }
            wanted.push((port.number, vls));
        }
        let job = &mut self.jobs[node];
        job.packer = Packer::new(wanted.into_iter());
        job.begin(Stage::Data, job.packer.ports());
    }

    fn ports_for(&self, node: usize, stage: Stage) -> PortMask {
        let job = &self.jobs[node];
        let read = || {
            job.packer
                .ports()
                .iter()
                .filter(|number| self.readings[self.id(node, *number).index()].is_read())
        };
        match stage {
            Stage::Errors => job.summaries.iter().map(|(number, _)| *number).collect(),
            Stage::Confirm => read()
                .filter(|number| {
                    !self.readings[self.id(node, *number).index()].clear_sent.is_empty()
                })
                .collect(),
            Stage::Records if self.options.omni_path.error_info => read()
                .filter(|number| {
                    job.remembered.records_owed.contains(*number)
                        || self.has_news(self.id(node, *number))
                })
                .collect(),
            Stage::Clear | Stage::ClearRecords if self.options.clear_at.is_some() => {
                let to_clear = |number| {
                    to_clear(self.options, stage, &self.readings[self.id(node, number).index()])
                };
                read().filter(|number| !to_clear(*number).is_empty()).collect()
            }
            _ => PortMask::default(),
        }
    }

    /// Whether an error that leaves a record was counted; the first time, whether one ever was.
    fn has_news(&self, port: PortId) -> bool {
        let Some(now) = self.readings[port.index()].omni_path() else { return false };
        let before = self.earlier.get(port.index());
        let expected = |counter| {
            let kept = before.filter(|before| !before.clear_confirmed.contains(counter));
            kept.and_then(|before| before.omni_path()?.errors.get(counter)).unwrap_or(0)
        };
        (now.errors.fresh() & error_info::triggers())
            .iter()
            .any(|counter| now.errors.get(counter) != Some(expected(counter)))
    }

    /// Says why the ports of `step` have no reading, unless they have one or another reason.
    fn give_up(&mut self, node: usize, ports: PortMask, status: PortStatus) {
        for number in ports.iter() {
            let reading = &mut self.readings[self.id(node, number).index()];
            if reading.status == PortStatus::Timeout {
                reading.status = status;
            }
        }
    }
}

/// The counters that a Set of `stage` would name, for themselves or for their records. Only the
/// records that were seen are emptied: another may have been made since.
fn to_clear(options: &ReadOptions, stage: Stage, reading: &Reading) -> CounterSet {
    match (reading.omni_path(), options.clear_at) {
        (Some(port), Some(fraction)) if stage == Stage::Clear => {
            options.omni_path.over_limit(port, fraction)
        }
        (Some(port), Some(_)) => {
            port.records.iter().flatten().map(|record| record.counter).collect()
        }
        _ => CounterSet::NONE,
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
        if self.jobs[node].stage.is_none() {
            self.start(node);
        }
        loop {
            let job = &mut self.jobs[node];
            let (agent, is_switch, stage) = (job.agent, job.is_switch, job.stage?);
            let index = |number| port_id(agent, is_switch, number).index();
            if let Some(step) =
                job.next(|number| to_clear(self.options, stage, &self.readings[index(number)]))
            {
                job.in_flight += 1;
                if step.stage == Stage::Clear {
                    for number in step.ports.iter() {
                        let reading = &mut self.readings[index(number)];
                        reading.clear_sent = step.counters;
                        reading.omni_path_mut().summary = None;
                    }
                }
                return Some(step);
            }
            if job.in_flight != 0 {
                return None;
            }
            let next = stage.next()?;
            let ports = self.ports_for(node, next);
            if next == Stage::Records {
                self.jobs[node].remembered.records_owed = ports;
            }
            self.jobs[node].begin(next, ports);
        }
    }

    fn submit(
        &self,
        node: usize,
        step: Step,
        session: &mut Session<'_>,
        token: u64,
    ) -> Result<(), fabwatch_mad::Error> {
        let Step { ports, vls, counters, .. } = step;
        let request = match step.stage {
            Stage::Data if step.is_switch => {
                let [integrity, recovery] = self.options.omni_path.resolution_codes();
                PerfRequest::get::<DataPortCounters>(ports, vls)
                    .with_resolutions(integrity, recovery)
            }
            Stage::Data | Stage::Confirm => {
                PerfRequest::port_status(ports.iter().next().unwrap_or(0), vls)
            }
            Stage::Errors => PerfRequest::get::<ErrorPortCounters>(ports, vls),
            Stage::Clear => PerfRequest::clear_counters(ports, decode::counter_select(counters)),
            Stage::Records => PerfRequest::get::<ErrorInfo>(ports, 0),
            Stage::ClearRecords => {
                PerfRequest::clear_error_info(ports, error_info::record_select(counters))
            }
            Stage::ClassPortInfo => PerfRequest::class_port_info(),
        };
        let request = Request::opa_perf(self.jobs[node].lid, request);
        session
            .submit(&if Self::may_repeat(step) { request } else { request.at_most_once() }, token)
    }

    /// A second clear would lose what was counted since the first.
    fn may_repeat(step: Step) -> bool {
        step.counters.is_empty()
    }

    fn phase(step: Step) -> &'static str {
        let [of_host, of_switch] = match step.stage {
            Stage::Data => ["port_status", "data_port_counters"],
            Stage::Errors if step.is_rota => ["error_rota"; 2],
            Stage::Errors => ["error_port_counters"; 2],
            Stage::Clear => ["host_clear_port_status", "switch_clear_port_status"],
            Stage::Confirm => ["host_confirm_clear", "switch_confirm_clear"],
            Stage::Records => ["host_error_info", "switch_error_info"],
            Stage::ClearRecords => ["host_clear_error_info", "switch_clear_error_info"],
            Stage::ClassPortInfo => ["host_class_port_info", "switch_class_port_info"],
        };
        if step.is_switch { of_switch } else { of_host }
    }

    fn store(&mut self, node: usize, step: Step, reply: &Mad, at: Moment) {
        self.jobs[node].in_flight -= 1;
        if self.store_reply(node, &step, reply, at).is_some() {
            self.jobs[node].note_success(&step);
        }
    }

    fn fail(&mut self, node: usize, step: Step, failure: &Failure) {
        let job = &mut self.jobs[node];
        job.in_flight -= 1;
        let is_the_agents = |status: &Status| {
            [Status::UNSUPPORTED, Status::BAD_METHOD, Status::BAD_VERSION].contains(&status.code())
        };
        match failure {
            Failure::Transport(_) => {
                job.has_unsent = true;
                self.give_up(node, step.ports, PortStatus::SendFailed);
            }
            // Of a node that has not answered at all, silence says nothing against a port.
            _ if is_silence(failure) => {
                let is_alive = job.packer.ports().iter().any(|number| {
                    self.readings[port_id(job.agent, job.is_switch, number).index()].is_read()
                });
                if is_alive || job.remembered.dead_sweeps % 2 == 1 {
                    job.note_failure(&step, true);
                }
            }
            Failure::Status(status) if !is_the_agents(status) && job.note_failure(&step, false) => {
            }
            _ => self.give_up(node, step.ports, PortStatus::Refused),
        }
    }

    fn finish(&mut self, node: usize, is_dead: bool) {
        if is_dead && self.jobs[node].has_unsent {
            self.give_up(node, self.jobs[node].packer.ports(), PortStatus::SendFailed);
        }
        let (mut remembered, mut has_all_errors) = (self.jobs[node].remembered, true);
        for number in self.jobs[node].packer.ports().iter() {
            let reading = &mut self.readings[self.id(node, number).index()];
            if !reading.is_read() {
                continue;
            }
            if !reading.has_fresh_errors() {
                reading.unread = CounterSet::OPA_ERRORS;
                has_all_errors = false;
            }
            if remembered.records_cleared.contains(number) {
                reading.omni_path_mut().records.get_or_insert_default();
            }
        }
        // Past 255 it goes on between the last odd and even numbers.
        remembered.dead_sweeps =
            if is_dead { remembered.dead_sweeps.checked_add(1).unwrap_or(254) } else { 0 };
        remembered.rota = match remembered.rota {
            // The nodes' turns are spread evenly from the start.
            0 => 1 + u8::try_from(node % usize::from(ROTA_SWEEPS)).unwrap_or(0),
            1 if has_all_errors && !is_dead => ROTA_SWEEPS,
            sweeps => (sweeps - 1).max(1),
        };
        let job = &mut self.jobs[node];
        (job.packer, job.summaries) = <_>::default();
        self.memory.remembered.insert(job.agent, remembered);
    }
}
