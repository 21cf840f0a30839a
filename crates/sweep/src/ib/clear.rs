//! InfiniBand's Sets.

use fabwatch_mad::{Completion, Failure, Request};
use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, Lid, PortId, Reading, Topology};
use fabwatch_wire::Status;
use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::perf::{
    PerfMad, PortCounters, PortCountersExtended, PortRcvErrorDetails, PortXmitDiscardDetails,
};
use rustc_hash::FxHashMap;

use super::capabilities::Capabilities;
use super::decode;
use crate::clear::PHASE;
use crate::dispatch::is_silence;
use crate::{Answer, ClearScope, Driver, SweepError, Value};

/// What is counted between a port's last Get and its Set is lost, so few ports are done at a time.
const PORTS_AT_ONCE: usize = 32;
/// The counters of the low twelve bits of a selection mask.
const FIRST_ERRORS: CounterSet = CounterSet::range(SymbolErrors, Vl15Dropped);

/// The narrow error counters that have reached `fraction` of their maximum.
pub fn nearly_full(reading: &Reading, fraction: f64) -> CounterSet {
    let is_over = |counter: &Counter| {
        reading.infiniband().narrow.get(*counter).is_some_and(|value| {
            value > 0 && value as f64 >= fraction * counter.narrow_max() as f64
        })
    };
    if reading.infiniband().narrow.is_fresh {
        CounterSet::ERRORS.iter().filter(is_over).collect()
    } else {
        CounterSet::NONE
    }
}

/// Reads the narrow counters of `ports` once more, and zeroes those that are [`nearly_full`].
/// The owners of their LIDs must have been verified.
pub fn clear_nearly_full(
    driver: &Driver,
    topology: &Topology,
    ports: &[PortId],
    fraction: f64,
    readings: &mut [Reading],
) -> Result<(), SweepError> {
    let addressed: Vec<(PortId, Lid, u8)> = ports
        .iter()
        .filter_map(|port| Some((*port, topology.lid_of(*port)?, topology.port(*port).number)))
        .collect();
    let get = |(_, lid, number)| Request::ib_perf(lid, PerfMad::get::<PortCounters>(number));
    for group in addressed.chunks(PORTS_AT_ONCE) {
        let gets = group.iter().copied().map(get);
        let mut sets = Vec::new();
        for ((port, lid, number), done) in group.iter().zip(driver.exchange(PHASE, gets)?) {
            let Some(mad) =
                done.result.as_ref().ok().and_then(|reply| reply.parse::<PerfMad>().ok())
            else {
                continue;
            };
            let reading = &mut readings[port.index()];
            reading.infiniband_mut().narrow.store(
                driver.moment_of(&done),
                CounterSet::NONE,
                &decode::narrow_counters(mad.attribute()),
            );
            reading.clear_sent = nearly_full(reading, fraction);
            if !reading.clear_sent.is_empty() {
                // A second clear would lose what was counted since the first.
                let set = Request::ib_perf(*lid, narrow_set(*number, reading.clear_sent));
                sets.push(((*port, *lid, *number), set.at_most_once()));
            }
        }
        let (ports, sets): (Vec<_>, Vec<_>) = sets.into_iter().unzip();
        let replies = driver.exchange(PHASE, sets)?;
        // Some agents acknowledge a Set and keep the count, and their reply may only repeat our zeros.
        let checks = driver.exchange(PHASE, ports.iter().copied().map(get))?;
        for ((port, ..), (reply, check)) in ports.into_iter().zip(replies.iter().zip(&checks)) {
            let reading = &mut readings[port.index()];
            reading.clear_confirmed =
                reading.clear_sent & fallen(reading, reply) & fallen(reading, check);
        }
    }
    Ok(())
}

/// The narrow counters that are lower in a reply than in `reading`.
fn fallen(reading: &Reading, done: &Completion) -> CounterSet {
    let mad = done.result.as_ref().ok().and_then(|reply| reply.parse::<PerfMad>().ok());
    let after = mad.into_iter().flat_map(|mad| decode::narrow_counters(mad.attribute()));
    let is_lower = |(counter, value): &(Counter, u32)| {
        Some(u64::from(*value)) < reading.infiniband().narrow.get(*counter)
    };
    after.filter(is_lower).map(|(counter, _)| counter).collect()
}

pub(crate) fn clear(
    driver: &Driver,
    topology: &Topology,
    ports: &[(PortId, Lid)],
    scope: ClearScope,
) -> Result<Vec<Answer>, SweepError> {
    let agents = prepare(driver, topology, ports)?;
    let wanted = if scope == ClearScope::Errors {
        CounterSet::ERRORS
    } else {
        CounterSet::ERRORS | CounterSet::TRAFFIC
    };
    let mut outcomes = Vec::new();
    let mut sets = Vec::new();
    for (index, (port, _)) in ports.iter().enumerate() {
        let (agent, number) =
            (agents[&topology.agent_of(*port)].clone(), topology.port(*port).number);
        outcomes.push(agent.map(|(lid, offered)| {
            let mut add =
                |is_optional, mad| sets.push(((index, is_optional), Request::ib_perf(lid, mad)));
            add(false, narrow_set(number, offered.narrow & wanted));
            if !(offered.wide & wanted).is_empty() {
                add(false, wide_set(number, offered.wide & wanted));
            }
            add(
                true,
                PerfMad::set(
                    PortRcvErrorDetails::default().set_port_select(number).set_counter_select(0x3F),
                ),
            );
            add(
                true,
                PerfMad::set(
                    PortXmitDiscardDetails::default()
                        .set_port_select(number)
                        .set_counter_select(0x0F),
                ),
            );
            Vec::new()
        }));
    }
    let (purposes, sets): (Vec<_>, Vec<_>) = sets.into_iter().unzip();
    for ((index, is_optional), done) in purposes.into_iter().zip(driver.exchange(PHASE, sets)?) {
        match done.result {
            Err(Failure::Status(status)) if is_optional && status.code() != Status::OK => {}
            // The counters that matter are gone, and nobody must think otherwise.
            Err(_) if is_optional => outcomes[index].iter_mut().for_each(|remarks| {
                *remarks = vec![("details", Value::Text("unconfirmed".to_owned()))]
            }),
            Err(failure) => outcomes[index] = Err(failure.to_string()),
            Ok(_) => {}
        }
    }
    Ok(outcomes)
}

type Prepared = FxHashMap<PortId, Result<(Lid, Capabilities), String>>;

/// Asks each agent what it offers.
fn prepare(
    driver: &Driver,
    topology: &Topology,
    ports: &[(PortId, Lid)],
) -> Result<Prepared, SweepError> {
    let mut verified =
        Vec::from_iter(ports.iter().map(|(port, lid)| (topology.agent_of(*port), *lid)));
    verified.sort_unstable();
    verified.dedup();
    let mut prepared = Prepared::default();
    let requests = verified.iter().map(|(agent, lid)| {
        Request::ib_perf(*lid, PerfMad::get::<ClassPortInfo>(topology.port(*agent).number))
    });
    for ((agent, lid), done) in verified.iter().zip(driver.exchange(PHASE, requests)?) {
        let info = match &done.result {
            Err(failure) if is_silence(failure) => Err(failure.to_string()),
            reply => Ok(reply
                .as_ref()
                .ok()
                .and_then(|reply| reply.parse::<PerfMad>().ok())
                .map(|mad| mad.attribute::<ClassPortInfo>().clone())),
        };
        prepared
            .insert(*agent, info.map(|info| (*lid, Capabilities::new(&info.unwrap_or_default()))));
    }
    Ok(prepared)
}

/// The mask that names `counters`, where bit 0 stands for the first of `by_bit`.
fn mask(counters: CounterSet, by_bit: impl IntoIterator<Item = Counter>) -> u16 {
    (0..).zip(by_bit).map(|(bit, counter)| u16::from(counters.contains(counter)) << bit).sum()
}

fn narrow_set(port: u8, counters: CounterSet) -> PerfMad {
    let first =
        mask(counters, FIRST_ERRORS.iter().chain(CounterSet::range(XmitData, RcvPackets).iter()));
    let [second, _] = mask(counters, [XmitWait, Qp1Dropped]).to_le_bytes();
    PerfMad::set(
        PortCounters::default()
            .set_port_select(port)
            .set_counter_select(first)
            .set_counter_select2(second),
    )
}

fn wide_set(port: u8, counters: CounterSet) -> PerfMad {
    let first = mask(counters, CounterSet::range(XmitData, MulticastRcvPackets).iter());
    let second = mask(counters, FIRST_ERRORS.iter().chain([XmitWait, Qp1Dropped]));
    PerfMad::set(
        PortCountersExtended::default()
            .set_port_select(port)
            .set_counter_select(first)
            .set_counter_select2(second.into()),
    )
}
