//! Reads ports a second time, to see whether their counters go on from the first.
//!
//! Asking who has a LID says nothing about the moment before. But if the owner is right between two
//! readings, then an exchange of LIDs, however short, has spared at least one of them.

use std::ops::Range;

use fabwatch_mad::{Failure, Mad, Request, Session};
use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, Lid, LinkRate, Moment, PortId, Reading, Topology};
use fabwatch_wire::ib::perf::{PerfMad, PortCounters, PortCountersExtended};
use fabwatch_wire::opa::perf::{PerfRequest, PortStatus, Shape};

use crate::dispatch::{ReadPlan, dispatch};
use crate::opa::decode::{data_counters, error_counters};
use crate::{Driver, LID_CHECKS, SweepError, ib};

/// A Get's CounterSelect and the mask of virtual lanes differ from any sweep's, so that the replay
/// of a capture does not take a second reading for the next sweep.
const ALL_COUNTERS: u16 = 0xFFFF;
const MANAGEMENT_VL: u32 = 1 << 15;
/// A link may have retrained to so many times the rate that the topology has for it.
const RATE_MARGIN: f64 = 8.0;
/// Firmware may serve counters that are this many seconds old.
const AGENT_LAG: f64 = 0.1;
/// Some 64-bit error counters hold noise just under 2^64.
const NOISE: u64 = 1 << 56;

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Continuity {
    /// The error counters are the same, and the traffic is what the link could have carried.
    Steady,
    /// Error counters have risen, as they do on a bad link.
    Rising,
    Unanswered,
    /// A counter has fallen or leapt.
    Broken,
}

/// Whether the newer values replace the older in a reading that is [`Continuity::Rising`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Older,
    Newer,
}

/// One verdict for each of `ports`, which must have been read, and be in rising order.
pub fn reread(
    driver: &Driver,
    topology: &Topology,
    ports: &[PortId],
    readings: &mut [Reading],
    (keep, parallel_nodes): (Keep, Option<usize>),
) -> Result<Vec<Continuity>, SweepError> {
    let verdicts = vec![Continuity::Steady; ports.len()];
    // A capture has one answer for each sweep, and the next one belongs to the next sweep.
    if driver.is_replay() || ports.is_empty() {
        return Ok(verdicts);
    }
    let mut steps = Vec::new();
    let mut jobs: Vec<Job> = Vec::new();
    for (index, &port) in ports.iter().enumerate() {
        let agent = topology.agent_of(port);
        let Some(lid) = topology.port(agent).lid else { continue };
        let start = steps.len();
        steps.extend(parts_of(&readings[port.index()]).map(|part| Step { index, part }));
        match jobs.last_mut() {
            Some(job) if job.agent == agent => job.steps.end = steps.len(),
            _ => jobs.push(Job { agent, lid, steps: start..steps.len() }),
        }
    }
    jobs.sort_by_key(|job| std::cmp::Reverse(job.steps.len()));
    let mut plan = Reread { topology, ports, readings, keep, steps, jobs, verdicts };
    dispatch(driver, parallel_nodes, &mut plan)?;
    Ok(plan.verdicts)
}

#[derive(Debug, Clone, Copy)]
enum Part {
    Narrow,
    Wide,
    OmniPath,
}

fn parts_of(reading: &Reading) -> impl Iterator<Item = Part> {
    let counters = reading.infiniband();
    [
        (Part::Narrow, counters.narrow.is_fresh),
        (Part::Wide, counters.wide.is_fresh),
        (Part::OmniPath, reading.omni_path().is_some()),
    ]
    .into_iter()
    .filter(|(_, was_read)| *was_read)
    .map(|(part, _)| part)
}

#[derive(Debug, Clone, Copy)]
struct Step {
    /// The place of its port among the ports and the verdicts.
    index: usize,
    part: Part,
}

struct Job {
    agent: PortId,
    lid: Lid,
    /// The steps that are still to be asked.
    steps: Range<usize>,
}

struct Reread<'a> {
    topology: &'a Topology,
    ports: &'a [PortId],
    readings: &'a mut [Reading],
    keep: Keep,
    steps: Vec<Step>,
    jobs: Vec<Job>,
    verdicts: Vec<Continuity>,
}

impl Reread<'_> {
    fn note(&mut self, step: Step, verdict: Continuity) {
        self.verdicts[step.index] = self.verdicts[step.index].max(verdict);
    }

    fn compare_reply(&mut self, step: Step, reply: &Mad, at: Moment) -> Option<Continuity> {
        let port = self.ports[step.index];
        let capacity =
            self.topology.link_rate(port).map_or(f64::INFINITY, LinkRate::data_bytes_per_second);
        let reading = &mut self.readings[port.index()];
        let word = reading.technology().units_per_count(XmitData);
        let most_words_since = |then: Moment| {
            let micros = at.micros().saturating_sub(then.micros())
                + u64::from(at.spread_micros())
                + u64::from(then.spread_micros());
            RATE_MARGIN * capacity / word * (micros as f64 / 1e6 + AGENT_LAG)
        };
        let takes_newer = |verdict| verdict == Continuity::Rising && self.keep == Keep::Newer;
        match step.part {
            Part::Narrow => {
                let newer = ib::decode::narrow_counters(reply.parse::<PerfMad>().ok()?.attribute());
                let counters = reading.infiniband_mut();
                // Other tools clear these all the time where the wide forms are the ones that count.
                let ignored = counters.wide.has & CounterSet::TRAFFIC;
                let older = |it| if ignored.contains(it) { None } else { counters.narrow.get(it) };
                let verdict = compare(older, &newer, most_words_since(counters.narrow.at));
                if takes_newer(verdict) {
                    counters.narrow.store(at, CounterSet::NONE, &newer);
                }
                Some(verdict)
            }
            Part::Wide => {
                let newer = ib::decode::wide_counters(reply.parse::<PerfMad>().ok()?.attribute());
                let wide = &mut reading.infiniband_mut().wide;
                let verdict = compare(|it| wide.get(it), &newer, most_words_since(wide.at));
                if takes_newer(verdict) {
                    wide.store(at, CounterSet::NONE, &newer);
                }
                Some(verdict)
            }
            Part::OmniPath => {
                let block = Shape::<PortStatus>::new(1, MANAGEMENT_VL).port(reply, 0).ok()?;
                let cleared = reading.clear_sent;
                let counters = reading.omni_path_mut();
                let older = |it| if cleared.contains(it) { None } else { counters.get(it) };
                let most_words = most_words_since(counters.data.at);
                let mut verdict = compare(older, &data_counters!(block), most_words);
                // Errors that an unchanged summary stood for are not from this sweep.
                if counters.errors.is_fresh && counters.errors_read_at == counters.errors.at {
                    let errors = error_counters!(block);
                    verdict = verdict.max(compare(older, &errors, most_words));
                    if takes_newer(verdict) && cleared.is_empty() {
                        counters.errors.store(at, CounterSet::NONE, &errors);
                        counters.errors_read_at = at;
                    }
                }
                Some(verdict)
            }
        }
    }
}

fn compare<T: Copy + Into<u64>>(
    older: impl Fn(Counter) -> Option<u64>,
    newer: &[(Counter, T)],
    most_words: f64,
) -> Continuity {
    let errors = CounterSet::ERRORS | CounterSet::OPA_ERRORS;
    let mut verdict = Continuity::Steady;
    for &(counter, now) in newer {
        let Some(before) = older(counter) else { continue };
        let now: u64 = now.into();
        if now == before || (errors.contains(counter) && now.max(before) >= NOISE) {
            continue;
        }
        if now < before
            || (CounterSet::DATA.contains(counter) && (now - before) as f64 > most_words)
        {
            return Continuity::Broken;
        }
        if errors.contains(counter) {
            verdict = Continuity::Rising;
        }
    }
    verdict
}

impl ReadPlan for Reread<'_> {
    type Step = Step;

    fn node_count(&self) -> usize {
        self.jobs.len()
    }

    fn agent(&self, node: usize) -> PortId {
        self.jobs[node].agent
    }

    fn next(&mut self, node: usize) -> Option<Step> {
        self.jobs[node].steps.next().map(|index| self.steps[index])
    }

    fn submit(
        &self,
        node: usize,
        step: Step,
        session: &mut Session<'_>,
        token: u64,
    ) -> Result<(), fabwatch_mad::Error> {
        let lid = self.jobs[node].lid;
        let number = self.topology.port(self.ports[step.index]).number;
        let mut mad = match step.part {
            Part::Narrow => PerfMad::get::<PortCounters>(number),
            Part::Wide => PerfMad::get::<PortCountersExtended>(number),
            Part::OmniPath => {
                let request = PerfRequest::port_status(number, MANAGEMENT_VL);
                return session.submit(&Request::opa_perf(lid, request), token);
            }
        };
        mad.set_counter_select(ALL_COUNTERS);
        session.submit(&Request::ib_perf(lid, mad), token)
    }

    fn phase(_: Step) -> &'static str {
        LID_CHECKS
    }

    fn store(&mut self, _: usize, step: Step, reply: &Mad, at: Moment) {
        let verdict = self.compare_reply(step, reply, at);
        self.note(step, verdict.unwrap_or(Continuity::Unanswered));
    }

    /// An agent that refuses what it has just answered may be another one.
    fn fail(&mut self, _: usize, step: Step, _: &Failure) {
        self.note(step, Continuity::Unanswered);
    }

    fn finish(&mut self, node: usize, _: bool) {
        while let Some(step) = self.next(node) {
            self.note(step, Continuity::Unanswered);
        }
    }
}
