//! Differences, plans and verdicts on links, as JSON and CSV.

use std::io::{self, Write};

use fabwatch_model::{
    Acceptance, Difference, Finding, ListedCable, NamedPort, NodeKind, Observation, Plan,
    PlanTally, PlannedDevices, PortId, Source, Topology,
};
use serde_json::{Value, json};

use crate::own::csv::{Table, optional, port_cells};
use crate::own::json::{Document, named_ports, write_value};

pub fn write_diff_json(
    out: &mut impl Write,
    [old, new]: [&Source; 2],
    differences: &[Difference],
) -> io::Result<()> {
    Document::begin(out, new)?
        .field("old_source", &old.to_json())?
        .list("changes", differences, |out, change| {
            let Difference { kind, ports, summary, from, to, is_implied } = change;
            write_value(out, &json!({"kind": kind.name(), "ports": ports, "summary": summary, "from": from, "to": to, "implied": is_implied}))
        })?
        .end()
}

/// A row for each difference.
pub fn write_diff_csv(
    out: &mut impl Write,
    new: &Source,
    differences: &[Difference],
) -> io::Result<()> {
    let mut table = Table::new(out, new);
    table.header([
        "kind", "a_guid", "a_port", "a_name", "b_guid", "b_port", "b_name", "from", "to", "summary",
    ])?;
    let cells = |port: Option<&NamedPort>| {
        [
            optional(port.map(|port| port.guid)),
            optional(port.map(|port| port.port)),
            optional(port.and_then(|port| port.name.as_ref())),
        ]
    };
    for change in differences {
        let [a, b] = [0, 1].map(|end| cells(change.ports.get(end)));
        let rest =
            [optional(change.from.as_ref()), optional(change.to.as_ref()), change.summary.clone()];
        table.row([change.kind.name().to_owned()].into_iter().chain([a, b, rest].concat()))?;
    }
    table.finish()
}

/// In the shape of a topology, with `null` for what a plan does not say.
pub fn write_plan_json(
    out: &mut impl Write,
    source: &Source,
    plan: &Plan,
    contradiction: Option<&Finding>,
) -> io::Result<()> {
    let PlannedDevices { devices, cables } = plan.devices();
    let link = |cable: &ListedCable<'_>| {
        let planned = cable.planned;
        let [a, b] = [0, 1].map(|end| {
            let (written, (_, port)) = (&planned.ends[end], &cable.ends[end]);
            let number = if port.part.is_empty() { port.number() } else { None };
            json!({"guid": written.guid, "port": number, "name": written.device_label(), "written": written.port})
        });
        let speed = planned.rate.speed.map(|speed| speed.name());
        json!({
            "a": a, "b": b,
            "width": planned.rate.width, "speed": speed, "gbps": planned.rate.gbps,
            "label": planned.label, "line": planned.line, "sheet": planned.sheet.as_deref(),
        })
    };
    let contested = match contradiction.map(|finding| &finding.evidence.observed) {
        Some(Observation::Contradiction { ports, .. }) => &ports[..],
        _ => &[],
    };
    Document::begin(out, source)?
        .field("is_plan", &true)?
        .field("technology", &plan.technology.map(|technology| technology.name()))?
        .list("nodes", &devices, |out, (end, kind)| {
            write_value(
                out,
                &json!({"guid": end.guid, "kind": kind.name(), "name": end.device_label()}),
            )
        })?
        .list("links", &cables, |out, cable| write_value(out, &link(cable)))?
        .field("contradictions", &contested)?
        .end()
}

/// A row for each cable, under headings that make it a plan again.
pub fn write_plan_csv(out: &mut impl Write, source: &Source, plan: &Plan) -> io::Result<()> {
    let mut table = Table::new(out, source);
    table.header(["a_guid", "a_port", "a_name", "b_guid", "b_port", "b_name", "rate", "label"])?;
    let PlannedDevices { devices, cables } = plan.devices();
    for ListedCable { planned, ends } in cables {
        let ends = planned.ends.iter().zip(ends).flat_map(|(end, (device, port))| {
            // These headings do not say that a number counts adapters, so the cell must.
            let counts_adapters = devices[device].1 == NodeKind::Host
                && port.part.is_empty()
                && port.adapter_number(end.column).is_some();
            let port = if counts_adapters { format!("HCA {}", end.port) } else { end.port.clone() };
            [optional(end.guid), port, end.device.clone()]
        });
        let rate = planned.unread_rate.clone().unwrap_or_else(|| planned.rate.to_string());
        table.row(ends.chain([rate, optional(planned.label.as_ref())]))?;
    }
    table.finish()
}

pub(crate) fn plan_tally_json(tally: &PlanTally) -> Value {
    json!({
        "switches": tally.switches,
        "hosts": tally.hosts,
        "routers": tally.routers,
        "cables": tally.cables,
        "cables_in_place": tally.cables_in_place,
        "links_outside": tally.links_outside,
    })
}

pub(crate) fn acceptance_json(topology: &Topology, link: &Acceptance) -> Value {
    let ends: Vec<PortId> = [link.near].into_iter().chain(link.far).collect();
    json!({
        "ports": named_ports(topology, &ends),
        "verdict": link.verdict.name(),
        "reason": link.verdict.reason(),
        "needed_seconds": link.verdict.needed().map(|needed| needed.as_secs()),
    })
}

/// A row for each link.
pub fn write_acceptance_csv(
    out: &mut impl Write,
    source: &Source,
    topology: &Topology,
    links: &[Acceptance],
) -> io::Result<()> {
    let mut table = Table::new(out, source);
    table.header([
        "verdict",
        "reason",
        "needed_seconds",
        "a_guid",
        "a_port",
        "a_name",
        "b_guid",
        "b_port",
        "b_name",
    ])?;
    for Acceptance { near, far, verdict } in links {
        let needed = optional(verdict.needed().map(|needed| needed.as_secs()));
        let start = [verdict.name().to_owned(), optional(verdict.reason()), needed];
        table
            .row([start, port_cells(topology, Some(*near)), port_cells(topology, *far)].concat())?;
    }
    table.finish()
}
