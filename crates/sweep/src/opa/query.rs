//! Omni-Path's attributes, for `query`.

use fabwatch_mad::{Mad, Request};
use fabwatch_model::{Counter, Technology};
use fabwatch_wire::opa::PortMask;
use fabwatch_wire::opa::perf::{
    self, ClassPortInfo, DataPortCounters, ErrorInfo, ErrorPortCounters, PerfRequest, PortBlock,
    PortStatus, Shape,
};
use fabwatch_wire::opa::smp::{
    self, CableInfo, NodeDescription, NodeInfo, PortInfo, PortStateInfo, SmpAttribute, SwitchInfo,
};
use fabwatch_wire::{Layout, Truncated};

use super::error_info;
use crate::identity::SmpGet;
use crate::query::{Fields, ask, description, fields, module};
use crate::{Answer, Attribute, Driver, Query, Route, SweepError, Value};

pub(crate) fn query(
    driver: &Driver,
    attribute: Attribute,
    queries: &[Query],
) -> Result<Vec<Answer>, SweepError> {
    fn one(port: u8) -> PortMask {
        PortMask::from_iter([port])
    }
    let perf = |request: fn(u8) -> PerfRequest, read: fn(&Mad) -> Result<Fields, Truncated>| {
        let request = |query: &Query| {
            let Route::Lid(lid) = query.route? else { return None };
            Some(Request::opa_perf(lid, request(query.port)))
        };
        ask(driver, queries, request, read)
    };
    match attribute {
        Attribute::NodeInfo => smp::<NodeInfo>(driver, queries, fields),
        Attribute::NodeDescription => smp::<NodeDescription>(driver, queries, description),
        Attribute::SwitchInfo => smp::<SwitchInfo>(driver, queries, fields),
        Attribute::PortInfo => smp::<PortInfo>(driver, queries, fields),
        Attribute::PortStateInfo => smp::<PortStateInfo>(driver, queries, fields),
        Attribute::CableInfo => cable_info(driver, queries),
        Attribute::ClassPortInfo => perf(
            |_| PerfRequest::class_port_info(),
            |reply| ClassPortInfo::parse(&reply[perf::DATA_OFFSET..]).map(fields),
        ),
        Attribute::PortStatus => {
            perf(|port| PerfRequest::port_status(port, 0), block::<PortStatus>)
        }
        Attribute::DataPortCounters => perf(
            |port| PerfRequest::get::<DataPortCounters>(one(port), 0),
            block::<DataPortCounters>,
        ),
        Attribute::ErrorPortCounters => perf(
            |port| PerfRequest::get::<ErrorPortCounters>(one(port), 0),
            block::<ErrorPortCounters>,
        ),
        Attribute::ErrorInfo => perf(|port| PerfRequest::get::<ErrorInfo>(one(port), 0), records),
        _ => Err(attribute.is_foreign_to(Technology::OmniPath)),
    }
}

fn smp<A: SmpAttribute>(
    driver: &Driver,
    queries: &[Query],
    read: fn(&A) -> Fields,
) -> Result<Vec<Answer>, SweepError> {
    let request = |query: &Query| {
        let modifier = if A::IS_COUNTED { smp::blocks(query.port.into(), 1) } else { 0 };
        Some(SmpGet::opa::<A>(query.route?, modifier))
    };
    ask(driver, queries, request, |reply| smp::attribute(reply, 0).map(read))
}

/// The part of a module's memory that says what it is takes two SMPs.
fn cable_info(driver: &Driver, queries: &[Query]) -> Result<Vec<Answer>, SweepError> {
    let half = |address| {
        let request = |query: &Query| {
            Some(SmpGet::opa::<CableInfo>(
                query.route?,
                CableInfo::modifier(query.port, address, 64),
            ))
        };
        ask(driver, queries, request, |reply| smp::attribute::<CableInfo>(reply, 0).cloned())
    };
    let answer = |(first, second): (Result<CableInfo, String>, Result<CableInfo, String>)| {
        module(first?.as_bytes(), second?.as_bytes())
    };
    Ok(half(128)?.into_iter().zip(half(192)?).map(answer).collect())
}

fn block<A: PortBlock>(reply: &Mad) -> Result<Fields, Truncated> {
    let mut fields = fields(Shape::<A>::new(1, 0).port(reply, 0)?);
    fields.retain(|(name, _)| *name != "port");
    Ok(fields)
}

fn records(reply: &Mad) -> Result<Fields, Truncated> {
    let held = Vec::from_iter(error_info::records(Shape::<ErrorInfo>::new(1, 0).port(reply, 0)?));
    let field = |counter: Counter| {
        let cause = held
            .iter()
            .find(|record| record.counter == counter)
            .map_or("none", |record| &record.cause);
        (counter.name(), Value::Text(cause.to_owned()))
    };
    Ok((error_info::triggers() - Counter::LinkDowned.into()).iter().map(field).collect())
}
