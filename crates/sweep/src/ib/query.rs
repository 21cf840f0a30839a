//! InfiniBand's attributes, for `query`.

use fabwatch_mad::Request;
use fabwatch_model::{CounterSet, Lid, Technology};
use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::perf::{
    PerfAttribute, PerfMad, PortCounters, PortCountersExtended, PortExtendedSpeedsCounters,
    PortRcvErrorDetails, PortSamplesControl, PortVlXmitWait, PortXmitDiscardDetails,
};
use fabwatch_wire::ib::smp::{
    MlnxCableInfo, MlnxExtPortInfo, NodeDescription, NodeInfo, PortInfo, Smp, SmpAttribute,
    SwitchInfo,
};

use super::capabilities::Capabilities;
use crate::identity::SmpGet;
use crate::query::{Fields, ask, description, fields, module};
use crate::{Answer, Attribute, Driver, Query, Route, SweepError, Value};

pub(crate) fn query(
    driver: &Driver,
    attribute: Attribute,
    queries: &[Query],
) -> Result<Vec<Answer>, SweepError> {
    match attribute {
        Attribute::NodeInfo => smp::<NodeInfo>(driver, queries, false, fields),
        Attribute::NodeDescription => smp::<NodeDescription>(driver, queries, false, description),
        Attribute::SwitchInfo => smp::<SwitchInfo>(driver, queries, false, fields),
        Attribute::PortInfo => smp::<PortInfo>(driver, queries, true, fields),
        Attribute::MlnxExtPortInfo => smp::<MlnxExtPortInfo>(driver, queries, true, fields),
        Attribute::ClassPortInfo => perf::<ClassPortInfo>(driver, queries, fields),
        Attribute::PortCounters => {
            counters::<PortCounters>(driver, queries, |offered| offered.narrow)
        }
        Attribute::PortCountersExtended => {
            counters::<PortCountersExtended>(driver, queries, |offered| offered.wide)
        }
        Attribute::PortRcvErrorDetails => perf::<PortRcvErrorDetails>(driver, queries, fields),
        Attribute::PortXmitDiscardDetails => {
            perf::<PortXmitDiscardDetails>(driver, queries, fields)
        }
        Attribute::PortVlXmitWait => perf::<PortVlXmitWait>(driver, queries, fields),
        Attribute::CableInfo => cable_info(driver, queries),
        Attribute::PortSamplesControl => perf::<PortSamplesControl>(driver, queries, fields),
        Attribute::PortExtendedSpeedsCounters => perf(driver, queries, corrections),
        _ => Err(attribute.is_foreign_to(Technology::InfiniBand)),
    }
}

fn cable_info(driver: &Driver, queries: &[Query]) -> Result<Vec<Answer>, SweepError> {
    let half = |address| {
        let request = |query: &Query| Some(module_request(query.route?, query.port, address));
        ask(driver, queries, request, |reply| {
            Ok(reply.parse::<Smp>()?.attribute::<MlnxCableInfo>().clone())
        })
    };
    let answer =
        |(first, second): (Result<MlnxCableInfo, String>, Result<MlnxCableInfo, String>)| {
            module(first?.data(), second?.data())
        };
    Ok(half(128)?.into_iter().zip(half(128 + MlnxCableInfo::MAX_SIZE)?).map(answer).collect())
}

/// For as much of a module's memory as fits, from `address` in page 0.
pub(crate) fn module_request(route: Route, port: u8, address: u16) -> Request<Smp> {
    let (lid, mut smp) = match route {
        Route::Lid(lid) => (lid, Smp::get::<MlnxCableInfo>(port.into())),
        Route::Directed(path) => {
            (Lid::PERMISSIVE, Smp::get_directed::<MlnxCableInfo>(&path, port.into()))
        }
    };
    smp.attribute_mut::<MlnxCableInfo>()
        .set_i2c_address(MlnxCableInfo::MODULE)
        .set_address(address)
        .set_size(MlnxCableInfo::MAX_SIZE);
    Request::ib_smp(lid, smp)
}

/// With the lanes of a 4x port.
fn corrections(counters: &PortExtendedSpeedsCounters) -> Fields {
    let corrected = ["corrected_lane0", "corrected_lane1", "corrected_lane2", "corrected_lane3"];
    let uncorrectable = [
        "uncorrectable_lane0",
        "uncorrectable_lane1",
        "uncorrectable_lane2",
        "uncorrectable_lane3",
    ];
    let lanes = corrected
        .into_iter()
        .zip(counters.corrected_on_lane())
        .chain(uncorrectable.into_iter().zip(counters.uncorrectable_on_lane()));
    fields(counters)
        .into_iter()
        .chain(lanes.map(|(name, count)| (name, Value::Number(count.into()))))
        .collect()
}

fn smp<A: SmpAttribute>(
    driver: &Driver,
    queries: &[Query],
    names_port: bool,
    read: fn(&A) -> Fields,
) -> Result<Vec<Answer>, SweepError> {
    let request = |query: &Query| {
        Some(SmpGet::ib::<A>(query.route?, if names_port { query.port.into() } else { 0 }))
    };
    ask(driver, queries, request, |reply| Ok(read(reply.parse::<Smp>()?.attribute())))
}

fn perf_request<A: PerfAttribute>(query: &Query) -> Option<Request<PerfMad>> {
    let Route::Lid(lid) = query.route? else { return None };
    Some(Request::ib_perf(lid, PerfMad::get::<A>(query.port)))
}

fn perf<A: PerfAttribute>(
    driver: &Driver,
    queries: &[Query],
    read: fn(&A) -> Fields,
) -> Result<Vec<Answer>, SweepError> {
    ask(driver, queries, perf_request::<A>, |reply| Ok(read(reply.parse::<PerfMad>()?.attribute())))
}

/// Leaves out the counters that an agent does not offer: their bytes are not zeros but noise.
fn counters<A: PerfAttribute>(
    driver: &Driver,
    queries: &[Query],
    form: fn(Capabilities) -> CounterSet,
) -> Result<Vec<Answer>, SweepError> {
    let nodes = || queries.chunk_by(|a, b| a.route == b.route);
    let firsts: Vec<Query> = nodes().map(|node| node[0]).collect();
    let offers = ask(driver, &firsts, perf_request::<ClassPortInfo>, |reply| {
        Ok(form(Capabilities::new(reply.parse::<PerfMad>()?.attribute())))
    })?;
    let offers: Vec<_> = nodes()
        .zip(offers)
        .flat_map(|(node, offer)| std::iter::repeat_n(offer, node.len()))
        .collect();

    // A node that did not answer is not asked again for each of its ports.
    let reachable: Vec<Query> = queries
        .iter()
        .zip(&offers)
        .map(|(query, offer)| Query {
            route: if offer.is_ok() { query.route } else { None },
            ..*query
        })
        .collect();
    let keep_offered = |(answer, offer): (Answer, Result<CounterSet, String>)| {
        let (offer, mut fields) = (offer?, answer?);
        fields.retain(|(name, _)| offer.iter().any(|counter| counter.name() == *name));
        Ok(fields)
    };
    Ok(perf::<A>(driver, &reachable, fields)?.into_iter().zip(offers).map(keep_offered).collect())
}
