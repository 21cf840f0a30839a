//! InfiniBand's attributes for an inspection.

use std::cell::RefCell;

use fabwatch_mad::{Mad, Request};
use fabwatch_model::{Correction, Counter, Inspection, PortId, Questions, Speed};
use fabwatch_wire::ib::DirectedPath;
use fabwatch_wire::ib::perf::{
    PerfAttribute, PerfMad, PortExtendedSpeedsCounters, PortRcvErrorDetails, PortXmitDiscardDetails,
};
use fabwatch_wire::ib::smp::{MlnxCableInfo, Smp, SmpAttribute};
use rustc_hash::FxHashSet;

use super::{Asking, MOST_SILENCES};
use crate::ib::decode;
use crate::ib::query::module_request;
use crate::{Addresses, Route, SweepError};

/// Other vendors give the numbers of its attributes other meanings.
const MELLANOX: u32 = 0x2C9;

pub(super) fn attribute<A: SmpAttribute>(reply: &Mad) -> Option<&A> {
    Some(reply.parse::<Smp>().ok()?.attribute())
}

/// NVIDIA's attribute `A` from the agent of each of `ports`. Each timeout takes most of a second, so
/// a model that ignores it is soon left out.
pub(super) fn ask_nvidia<A: SmpAttribute, T>(
    asking: &Asking<'_>,
    ports: &[PortId],
    request: impl Fn(PortId, DirectedPath) -> Request<Smp>,
    read: impl Fn(&A) -> T,
) -> Result<Vec<Option<T>>, SweepError> {
    let (driver, topology, now) = (asking.driver, asking.topology, asking.driver.elapsed());
    let question =
        |port: PortId| (A::ID, topology.node_of(port).device_id, topology.port(port).is_linked());
    let (asked, timeouts) = (RefCell::new(FxHashSet::default()), driver.port.stats().timeouts);
    let request = |port: &PortId| {
        let is_worth_asking = topology.node_of(*port).vendor_id == MELLANOX
            && !driver.ignored.borrow().contains(question(*port), now);
        let path = asking.path_to(*port).filter(|_| is_worth_asking)?;
        asked.borrow_mut().insert(question(*port));
        Some(request(*port, path))
    };
    let answers = asking.ask(ports, request, |port, reply| {
        driver.ignored.borrow_mut().note_answer(question(*port));
        attribute(reply).map(&read)
    })?;
    if driver.port.stats().timeouts - timeouts >= MOST_SILENCES as u64 {
        for question in asked.take() {
            driver.ignored.borrow_mut().note_silence(question, now);
        }
    }
    Ok(answers)
}

pub(super) fn module_memory(
    asking: &Asking<'_>,
    ports: &[PortId],
    address: u16,
) -> Result<Vec<Option<Vec<u8>>>, SweepError> {
    let number = |port| asking.topology.port(port).number;
    let request = |port, path| module_request(Route::Directed(path), number(port), address);
    ask_nvidia(asking, ports, request, |info: &MlnxCableInfo| info.data().to_vec())
}

/// `A` of each of `ports` whose agent can be asked by LID.
pub(super) fn performance<A: PerfAttribute, T>(
    asking: &Asking<'_>,
    ports: &[PortId],
    read: impl Fn(PortId, &A) -> T,
) -> Result<Vec<Option<T>>, SweepError> {
    if ports.is_empty() {
        return Ok(Vec::new());
    }
    let (topology, addresses) = (asking.topology, Addresses::new(asking.topology));
    let request = |port: &PortId| {
        if !topology.node_of(*port).present {
            return None;
        }
        let lid = addresses.of(topology.agent_of(*port)).ok()?;
        Some(Request::ib_perf(lid, PerfMad::get::<A>(topology.port(*port).number)))
    };
    asking.ask(ports, request, |port, reply| {
        Some(read(*port, reply.parse::<PerfMad>().ok()?.attribute()))
    })
}

pub(super) fn read_counters(
    asking: &Asking<'_>,
    questions: &Questions,
    answers: &mut Inspection,
) -> Result<(), SweepError> {
    let topology = asking.topology;
    let counting = |counts: &[(Counter, u16)]| -> Vec<(Counter, u64)> {
        counts
            .iter()
            .filter(|(_, count)| *count < u16::MAX)
            .map(|(counter, count)| (*counter, u64::from(*count)))
            .collect()
    };
    let ports = &questions.causes;
    let discards = performance(asking, ports, |_, details: &PortXmitDiscardDetails| {
        counting(&decode::discard_details(details))
    })?;
    let errors = performance(asking, ports, |_, details: &PortRcvErrorDetails| {
        counting(&decode::rcv_error_details(details))
    })?;
    for (port, (discards, errors)) in ports.iter().zip(discards.into_iter().zip(errors)) {
        let counts = discards.into_iter().chain(errors).flatten().collect();
        answers.causes.entry(*port).or_default().record(asking.driver.elapsed(), counts);
    }

    let mut ports = questions.cables.clone();
    ports.retain(|port| topology.link_rate(*port).is_some_and(|rate| rate.speed >= Speed::Fdr));
    let lanes = |port| topology.link_rate(port).map_or(0, |rate| rate.width);
    let read = performance(asking, &ports, |port, counters| corrections(counters, lanes(port)))?;
    for (port, counts) in
        ports.into_iter().zip(read).filter_map(|(port, counts)| Some((port, counts?)))
    {
        answers.corrections.entry(port).or_default().record(asking.driver.elapsed(), counts);
    }
    Ok(())
}

/// Only a Reed-Solomon code has totals. While they are zero, so are the sums of its lanes.
fn corrections(counters: &PortExtendedSpeedsCounters, lanes: u8) -> Vec<(Correction, u64)> {
    let sum =
        |counts: [u32; 12]| counts.into_iter().take(lanes.into()).fold(0, u32::saturating_add);
    let totals = match (counters.fec_corrected_blocks(), counters.fec_uncorrectable_blocks()) {
        (0, 0) => (sum(counters.corrected_on_lane()), sum(counters.uncorrectable_on_lane())),
        totals => totals,
    };
    let on_lanes = (0..lanes).map(Correction::OnLane).zip(counters.corrected_on_lane());
    [(Correction::CorrectedBlocks, totals.0), (Correction::UncorrectableBlocks, totals.1)]
        .into_iter()
        .chain(on_lanes)
        .filter(|(_, count)| *count < u32::MAX)
        .map(|(key, count)| (key, count.into()))
        .collect()
}
