//! Ports and cables.

use std::collections::BTreeSet;

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{
    Counter, CounterSet, Gauge, Item, LinkState, Measurement, PortId, Snapshot, Topology,
};
use serde_json::{Map, json};

use super::{Keep, ListedRow, Parts, joined, or_unknown, port_fields, target};
use crate::SweepView;

/// An `empty` port has neither a link nor, as far as is known, a cable.
pub(super) fn state(snapshot: &Snapshot, id: PortId) -> &'static str {
    let (port, cable) = (snapshot.topology.port(id), snapshot.inspection.unlinked_cables.get(&id));
    match port.state {
        Some(LinkState::Initialize) if port.is_linked() => "initialize",
        Some(LinkState::Armed) if port.is_linked() => "armed",
        _ if port.is_linked() => "active",
        _ if cable.is_some_and(|it| it.is_disabled) => "disabled",
        _ if port.last_peer.is_some()
            || cable.is_some()
            || snapshot.inspection.module(id).is_some() =>
        {
            "down"
        }
        _ => "empty",
    }
}

/// The error counters that are not zero.
pub(super) fn errors(snapshot: &Snapshot, port: PortId) -> Vec<(Counter, u64)> {
    let sample = snapshot.sample(port);
    let counters = (CounterSet::ERRORS | CounterSet::OPA_ERRORS) & sample.nonzero();
    counters
        .iter()
        .filter_map(|counter| Some((counter, sample.plausible_errors(counter)?)))
        .collect()
}

pub(super) fn ports(view: &SweepView, mut ports: Vec<PortId>, only: Option<Keep>) -> Parts {
    let (snapshot, topology) = (&view.snapshot, view.topology());
    let count = |wanted: &[&str]| {
        grouped(ports.iter().filter(|it| wanted.contains(&state(snapshot, **it))).count() as u64)
    };
    let [active, waiting, down, empty] =
        [&["active"][..], &["initialize", "armed"], &["down", "disabled"], &["empty"]].map(count);
    let total = format!(
        "{}: {active} active, {waiting} not yet active, {down} down, {empty} empty",
        counted(ports.len(), "port")
    );
    ports.retain(|port| match only {
        Some(Keep::Down) => !topology.port(*port).is_linked(),
        Some(Keep::Errors) => !errors(snapshot, *port).is_empty(),
        _ => true,
    });
    let row = |id: PortId| {
        let (port, errors, rate) = (
            topology.port(id),
            errors(snapshot, id),
            topology.link_rate(id).filter(|_| topology.port(id).is_linked()),
        );
        let peer = match (port.peer, port.last_peer) {
            (Some(peer), _) => Some(target(topology, peer)),
            (None, Some(last)) => Some(format!("was {}", target(topology, last))),
            _ => port.far_end_silent.then(|| "does not answer".to_owned()),
        };
        let told = Vec::from_iter(errors.iter().map(|(counter, count)| {
            format!("{} {}", counter.name().replace('_', " "), grouped(*count))
        }));
        let [far, last] =
            [port.peer, port.last_peer].map(|end| end.map(|it| port_fields(topology, it)));
        let totals = Map::from_iter(
            errors.iter().map(|(counter, count)| (counter.name().to_owned(), json!(count))),
        );
        let fields = json!({
            "lid": topology.lid_of(id).map(|it| it.0),
            "state": state(snapshot, id),
            "rate": rate.map(|it| it.to_string()),
            "peer": far,
            "last_peer": last,
            "errors": snapshot.readings.get(id.index()).filter(|it| it.is_read()).map(|_| totals),
        });
        ListedRow {
            cells: vec![
                target(topology, id),
                or_unknown(topology.panel_label(id)),
                state(snapshot, id).to_owned(),
                or_unknown(rate),
                or_unknown(peer),
                told.join(", "),
            ],
            fields: joined(port_fields(topology, id), fields),
        }
    };
    (
        &["PORT", "PANEL", "STATE", "RATE", "PEER", "ERRORS"],
        ports.into_iter().map(row).collect(),
        total,
    )
}

/// Each cable at `ports` once, by its switch's end and its other, if that is known.
pub(super) fn cables_at(snapshot: &Snapshot, ports: &[PortId]) -> Vec<Vec<PortId>> {
    let (topology, mut taken): (&Topology, _) = (&snapshot.topology, BTreeSet::new());
    let mut cables = Vec::new();
    for &port in
        ports.iter().filter(|it| !topology.is_inner_link(**it) && topology.port(**it).number > 0)
    {
        let mut ends = Vec::from_iter(
            [Some(port), topology.port(port).far().filter(|far| *far != port)]
                .into_iter()
                .flatten(),
        );
        ends.sort_by_key(|end| !topology.node_of(*end).is_switch());
        if state(snapshot, port) != "empty" && taken.insert(ends.iter().copied().min()) {
            cables.push(ends);
        }
    }
    cables
}

/// With a module that was read from its memory, where the registers gave none.
pub(super) fn measured(snapshot: &Snapshot, port: PortId) -> Measurement {
    let (mut all, unlinked) =
        (snapshot.gauges(port), snapshot.inspection.unlinked_cables.get(&port));
    if let Some(module) = snapshot.inspection.module(port).or(unlinked.map(|it| it.module.clone()))
    {
        for (item, text) in [
            (Item::ModuleVendor, module.vendor),
            (Item::ModulePart, module.part),
            (Item::ModuleSerial, module.serial),
        ] {
            all.set_text(item, text);
        }
    }
    all
}

pub(super) fn cables(view: &SweepView, ports: &[PortId]) -> Parts {
    let (snapshot, topology) = (&view.snapshot, view.topology());
    let row = |ends: Vec<PortId>| {
        let both = Vec::from_iter(ends.iter().map(|end| measured(snapshot, *end)));
        let worst = |gauge: Gauge, pick: fn(f64, f64) -> f64| {
            or_unknown(
                both.iter()
                    .flat_map(|it| it.all(gauge))
                    .map(|it| it.number())
                    .reduce(pick)
                    .map(|it| gauge.format(it)),
            )
        };
        let texts = |item| {
            let mut texts = Vec::from_iter(both.iter().filter_map(|it| it.text(item)));
            texts.dedup();
            or_unknown(Some(texts.join(" / ")).filter(|it| !it.is_empty()))
        };
        let [near, far] = [0, 1].map(|at| or_unknown(ends.get(at).map(|it| target(topology, *it))));
        let rate = topology.link_rate(ends[0]).filter(|_| topology.port(ends[0]).is_linked());
        let cells = [
            near,
            far,
            rate.map_or(state(snapshot, ends[0]).to_owned(), |it| it.to_string()),
            texts(Item::ModulePart),
            texts(Item::ModuleSerial),
            worst(Gauge::CableLength, f64::max),
            worst(Gauge::RxPower, f64::min),
            worst(Gauge::ModuleTemperature, f64::max),
            worst(Gauge::RawBer, f64::max),
            worst(Gauge::EffectiveBer, f64::max),
        ];
        let fields = Vec::from_iter(
            ends.iter()
                .zip(&both)
                .map(|(end, it)| joined(port_fields(topology, *end), it.to_json())),
        );
        ListedRow {
            cells: cells.into(),
            fields: json!({"state": state(snapshot, ends[0]), "rate": rate.map(|it| it.to_string()), "ends": fields}),
        }
    };
    let rows = Vec::from_iter(cables_at(snapshot, ports).into_iter().map(row));
    let total =
        format!("{}. Each figure is that of the worse end and lane", counted(rows.len(), "cable"));
    (
        &[
            "PORT",
            "OTHER END",
            "RATE",
            "PART",
            "SERIAL",
            "LENGTH",
            "LIGHT",
            "HEAT",
            "RAW BER",
            "EFF. BER",
        ],
        rows,
        total,
    )
}
