//! One attribute from many nodes, as it is on the wire.

use fabwatch_mad::{Completion, Request};
use fabwatch_model::{CounterSet, Guid, Lid, NodeKind};
use fabwatch_wire::Layout;
use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::DirectedPath;
use fabwatch_wire::ib::perf::{
    PerfAttribute, PerfMad, PortCounters, PortCountersExtended, PortRcvErrorDetails,
    PortVlXmitWait, PortXmitDiscardDetails,
};
use fabwatch_wire::ib::smp::{
    MlnxExtPortInfo, NodeDescription, NodeInfo, PortInfo, Smp, SmpAttribute, SwitchInfo,
};

use super::capabilities::Capabilities;
use super::decode;
use crate::{Driver, SweepError};

const PHASE: &str = "query";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attribute {
    NodeInfo,
    NodeDescription,
    SwitchInfo,
    PortInfo,
    MlnxExtPortInfo,
    ClassPortInfo,
    PortCounters,
    PortCountersExtended,
    PortRcvErrorDetails,
    PortXmitDiscardDetails,
    PortVlXmitWait,
}

impl Attribute {
    pub const NAMES: [(Self, &str); 11] = [
        (Self::NodeInfo, "node-info"),
        (Self::NodeDescription, "node-description"),
        (Self::SwitchInfo, "switch-info"),
        (Self::PortInfo, "port-info"),
        (Self::MlnxExtPortInfo, "mlnx-ext-port-info"),
        (Self::ClassPortInfo, "class-port-info"),
        (Self::PortCounters, "port-counters"),
        (Self::PortCountersExtended, "port-counters-extended"),
        (Self::PortRcvErrorDetails, "port-rcv-error-details"),
        (Self::PortXmitDiscardDetails, "port-xmit-discard-details"),
        (Self::PortVlXmitWait, "port-vl-xmit-wait"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// Whether a node has one for each port.
    pub fn is_per_port(self) -> bool {
        !matches!(
            self,
            Self::NodeInfo | Self::NodeDescription | Self::SwitchInfo | Self::ClassPortInfo
        )
    }

    /// Whether a directed route can carry it.
    pub fn is_smp(self) -> bool {
        (self as usize) < Self::ClassPortInfo as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Lid(Lid),
    Directed(DirectedPath),
}

#[derive(Debug, Clone, Copy)]
pub struct Query {
    /// `None` if the node cannot be reached.
    pub route: Option<Route>,
    pub port: u8,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Number(u64),
    Mask(u64),
    Guid(Guid),
    Text(String),
}

/// The fields in wire order, or why there are none.
pub type Answer = Result<Vec<(&'static str, Value)>, String>;

/// The node at the end of a route.
#[derive(Debug, Clone)]
pub struct Place {
    pub guid: Guid,
    /// Every external port of a switch; of another node, the one that the route leads to.
    pub ports: std::ops::RangeInclusive<u8>,
}

/// Asks who is at the end of each route, for when there is no topology to say.
pub fn locate(driver: &Driver, routes: &[Route]) -> Result<Vec<Result<Place, String>>, SweepError> {
    let results =
        driver.exchange(PHASE, routes.iter().map(|route| smp_request::<NodeInfo>(*route, 0)))?;
    let place = |done: Completion| {
        let reply = done.result.map_err(|failure| failure.to_string())?;
        let info = reply.parse::<Smp>().map_err(|error| error.to_string())?.attribute::<NodeInfo>();
        let is_switch = decode::node_kind(info) == Some(NodeKind::Switch);
        Ok(Place {
            guid: Guid(info.node_guid()),
            ports: if is_switch {
                1..=info.port_count()
            } else {
                info.local_port()..=info.local_port()
            },
        })
    };
    Ok(results.into_iter().map(place).collect())
}

pub fn query(
    driver: &Driver,
    attribute: Attribute,
    queries: &[Query],
) -> Result<Vec<Answer>, SweepError> {
    match attribute {
        Attribute::NodeInfo => smp::<NodeInfo>(driver, queries, false, fields),
        Attribute::NodeDescription => smp(driver, queries, false, |text: &NodeDescription| {
            vec![("description", Value::Text(decode::description(text)))]
        }),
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
    }
}

type Fields = Vec<(&'static str, Value)>;

fn fields(attribute: &impl Layout) -> Fields {
    let value = |name: &str, value| match name {
        _ if name.ends_with("guid") || name == "gid_prefix" => Value::Guid(Guid(value)),
        _ if name.contains("mask") || name.ends_with("_id") || name.ends_with("key") => {
            Value::Mask(value)
        }
        _ => Value::Number(value),
    };
    // The selection fields only repeat the request.
    attribute
        .fields()
        .filter(|field| !field.name.contains("_select"))
        .map(|field| (field.name, value(field.name, field.value)))
        .collect()
}

fn smp_request<A: SmpAttribute>(route: Route, modifier: u32) -> Request<Smp> {
    match route {
        Route::Lid(lid) => Request::ib_smp(lid, Smp::get::<A>(modifier)),
        Route::Directed(path) => Request::ib_directed::<A>(&path, modifier),
    }
}

fn smp<A: SmpAttribute>(
    driver: &Driver,
    queries: &[Query],
    names_port: bool,
    read: fn(&A) -> Fields,
) -> Result<Vec<Answer>, SweepError> {
    let request = |query: &Query| {
        Some(smp_request::<A>(query.route?, if names_port { query.port.into() } else { 0 }))
    };
    ask(driver, queries, request, |smp: &Smp| read(smp.attribute()))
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
    ask(driver, queries, perf_request::<A>, |mad: &PerfMad| read(mad.attribute()))
}

/// Leaves out the counters that an agent does not offer: their bytes are not zeros but noise.
fn counters<A: PerfAttribute>(
    driver: &Driver,
    queries: &[Query],
    form: fn(Capabilities) -> CounterSet,
) -> Result<Vec<Answer>, SweepError> {
    let nodes = || queries.chunk_by(|a, b| a.route == b.route);
    let firsts: Vec<Query> = nodes().map(|node| node[0]).collect();
    let offers = ask(driver, &firsts, perf_request::<ClassPortInfo>, |mad: &PerfMad| {
        form(Capabilities::new(mad.attribute()))
    })?;
    let offers: Vec<_> = nodes()
        .zip(offers)
        .flat_map(|(node, offer)| std::iter::repeat_n(offer, node.len()))
        .collect();

    // A node that did not answer is not asked again for each of its ports.
    let reachable: Vec<Query> = queries
        .iter()
        .zip(&offers)
        .map(|(query, offer)| Query { route: query.route.filter(|_| offer.is_ok()), ..*query })
        .collect();
    let keep_offered = |(answer, offer): (Answer, Result<CounterSet, String>)| {
        let (offer, mut fields) = (offer?, answer?);
        fields.retain(|(name, _)| offer.iter().any(|counter| counter.name() == *name));
        Ok(fields)
    };
    Ok(perf::<A>(driver, &reachable, fields)?.into_iter().zip(offers).map(keep_offered).collect())
}

fn ask<M: Layout, T>(
    driver: &Driver,
    queries: &[Query],
    request: impl Fn(&Query) -> Option<Request<M>>,
    read: impl Fn(&M) -> T,
) -> Result<Vec<Result<T, String>>, SweepError> {
    let mut results = driver.exchange(PHASE, queries.iter().filter_map(&request))?.into_iter();
    let answer = |query: &Query| {
        let done = request(query)
            .and_then(|_| results.next())
            .ok_or("it has no LID that can be used; run `fabwatch check`")?;
        let reply = done.result.map_err(|failure| failure.to_string())?;
        reply.parse().map(&read).map_err(|error| error.to_string())
    };
    Ok(queries.iter().map(answer).collect())
}
