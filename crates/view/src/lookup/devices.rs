//! Hosts, switches, subnet managers, and a switch's routes.

use std::collections::{BTreeMap, BTreeSet};

use fabwatch_model::text::{counted, excerpt, grouped};
use fabwatch_model::{
    Gauge, Hosts, Item, Manager, Measurement, NodeId, PortId, Switch, Switches, Verdict, host_list,
};
use serde_json::json;

use super::{Keep, ListedRow, Lookup, Parts, joined, or_unknown, port_fields, target};
use crate::{Refusal, SweepView};

pub(super) fn hosts(view: &SweepView, lookup: &Lookup) -> Result<Parts, Refusal> {
    let (all, mut hosts) = (view.host_verdicts(), Vec::new());
    for list in &lookup.targets {
        for name in host_list::expand(list).map_err(|why| Refusal::Invalid(why.to_string()))? {
            hosts.push(all.get(&Hosts::key(&name)).ok_or_else(|| {
                Refusal::Missing(format!("no host is called {:?}", excerpt(&name)))
            })?);
        }
    }
    if lookup.targets.is_empty() {
        hosts.extend(all.values());
    }
    let count = |statuses: &[Verdict]| {
        grouped(hosts.iter().filter(|it| statuses.contains(&it.status)).count() as u64)
    };
    let (unwell, unknown) =
        (count(&[Verdict::Warning, Verdict::Critical]), count(&[Verdict::Unknown]));
    let total = format!(
        "{}: {} healthy, {unwell} unhealthy, {unknown} unknown",
        counted(hosts.len(), "host"),
        count(&[Verdict::Ok])
    );
    hosts.retain(|host| match lookup.only {
        Some(Keep::Unhealthy) => matches!(host.status, Verdict::Warning | Verdict::Critical),
        Some(Keep::Healthy) => host.status == Verdict::Ok,
        _ => true,
    });
    let rows = hosts.into_iter().map(|host| ListedRow {
        cells: vec![
            host.name.clone(),
            host.status.name().to_owned(),
            format!("{} of {}", host.links, host.expected_links),
            host.reason.clone(),
        ],
        fields: json!(host),
    });
    Ok((&["HOST", "STATUS", "LINKS", "REASON"], rows.collect(), total))
}

/// `5 of 6`, for those that work.
fn working(measured: &Measurement, gauge: Gauge) -> String {
    let all = measured.all(gauge);
    or_unknown(
        (!all.is_empty()).then(|| {
            format!("{} of {}", all.iter().filter(|it| it.value != 0.0).count(), all.len())
        }),
    )
}

pub(super) fn switches(view: &SweepView, ports: &[PortId]) -> Parts {
    let (topology, all) = (view.topology(), Switches::new(view.topology()));
    let named = BTreeSet::from_iter(ports.iter().map(|port| topology.port(*port).node));
    let row = |switch: &Switch| {
        let chips = || switch.chips.iter().map(|chip| topology.node(*chip));
        let measurements = chips().filter_map(|chip| view.snapshot.measurement(chip.port(0)?));
        let heat = |it: &&Measurement| it.get(Gauge::ChipTemperature).unwrap_or(0.0);
        let measured =
            measurements.max_by(|a, b| heat(a).total_cmp(&heat(b))).cloned().unwrap_or_default();
        let is_socket = |port: &PortId| !topology.is_inner_link(*port);
        let sockets =
            Vec::from_iter(chips().flat_map(|chip| chip.external_ports()).filter(is_socket));
        let (links, first) = (
            sockets.iter().filter(|it| topology.port(**it).is_linked()).count(),
            topology.node(switch.chips[0]),
        );
        let described = first
            .description
            .as_deref()
            .and_then(|it| it.strip_prefix("MF0;")?.split([':', '/']).nth(1));
        let model = described
            .or(measured.text(Item::Part))
            .map(str::to_owned)
            .or((first.device_id != 0).then(|| format!("{:#06x}", first.device_id)));
        let gauge = |gauge: Gauge| or_unknown(measured.get(gauge).map(|it| gauge.format(it)));
        let cells = [
            switch.name.clone(),
            first.guid.to_string(),
            or_unknown(model.as_ref()),
            or_unknown(measured.text(Item::Firmware)),
            format!("{links} of {}", sockets.len()),
            gauge(Gauge::ChipTemperature),
            working(&measured, Gauge::FanOk),
            working(&measured, Gauge::SupplyOk),
            gauge(Gauge::Uptime),
        ];
        let fields = json!({"name": switch.name, "guid": first.guid, "model": model, "chips": switch.chips.len(), "links": links, "ports": sockets.len()});
        ListedRow { cells: cells.into(), fields: joined(fields, measured.to_json()) }
    };
    let mut rows = Vec::from_iter(
        all.iter().filter(|it| it.chips.iter().any(|chip| named.contains(chip))).map(row),
    );
    let mut total = counted(rows.len(), "switch");
    let is_lost = |id: &NodeId| topology.node(*id).is_switch() && !topology.node(*id).present;
    let lost = Vec::from_iter(named.iter().copied().filter(is_lost));
    for &chip in &lost {
        let name = topology.label(topology.node(chip));
        rows.push(row(&Switch { name, chips: vec![chip], ..Switch::default() }));
    }
    if !lost.is_empty() {
        total += &format!(", and {} that left the fabric", lost.len());
    }
    (
        &["SWITCH", "GUID", "MODEL", "FIRMWARE", "LINKS", "CHIP", "FANS", "SUPPLIES", "UPTIME"],
        rows,
        total,
    )
}

pub(super) fn managers(view: &SweepView) -> Parts {
    let (topology, asked) = (view.topology(), view.snapshot.inspection.managers.as_ref());
    let unasked = topology.agents().filter(|it| topology.port(*it).runs_manager);
    let unasked =
        unasked.map(|agent| Manager { agent, state: None, priority: None, sa_answers: None });
    let row = |manager: Manager| {
        let (lid, state) =
            (topology.port(manager.agent).lid.map(|it| it.0), asked.map(|_| manager.state_name()));
        let administrator =
            manager.sa_answers.map(|answers| if answers { "answers" } else { "unresponsive" });
        let guid = topology.port(manager.agent).guid;
        let fields = json!({"port_guid": guid, "lid": lid, "state": state, "priority": manager.priority, "answers": asked.map(|_| manager.state.is_some()), "sa_answers": manager.sa_answers});
        ListedRow {
            cells: vec![
                target(topology, manager.agent),
                guid.to_string(),
                or_unknown(lid),
                or_unknown(state),
                or_unknown(manager.priority),
                or_unknown(administrator),
            ],
            fields: joined(port_fields(topology, manager.agent), fields),
        }
    };
    let mut managers = asked.cloned().unwrap_or_else(|| unasked.collect());
    managers.sort_by_key(|it| (it.state_name() != "master", std::cmp::Reverse(it.priority)));
    let rows = Vec::from_iter(managers.into_iter().map(row));
    let total = counted(rows.len(), "subnet manager");
    (&["NODE", "PORT GUID", "LID", "STATE", "PRIORITY", "SA"], rows, total)
}

pub(super) fn routes(view: &SweepView, ports: &[PortId]) -> Result<Parts, Refusal> {
    let topology = view.topology();
    let nodes = Vec::from_iter(BTreeSet::<NodeId>::from_iter(
        ports.iter().map(|port| topology.port(*port).node),
    ));
    let switch = match nodes[..] {
        [id] if topology.node(id).is_switch() => topology.node(id),
        _ => {
            return Err(Refusal::Invalid(
                "name one switch, or one chip of it by its GUID".to_owned(),
            ));
        }
    };
    let unread = || {
        Refusal::Missing(format!("the forwarding table of {} is not known", topology.label(switch)))
    };
    let table = view
        .snapshot
        .inspection
        .routes
        .table(nodes[0])
        .filter(|it| it.blocks().iter().any(|(_, exits)| exits.is_some()))
        .ok_or_else(unread)?;
    let owners = BTreeMap::from_iter(
        topology.agents().flat_map(|agent| topology.lids_of(agent).map(move |lid| (lid, agent))),
    );
    let mut exits = BTreeMap::from_iter(table.entries().map(|(lid, exit)| (lid, Some(exit))));
    // Only a host must have a route.
    for (lid, _) in owners.iter().filter(|(_, it)| topology.node_of(**it).is_adapter()) {
        if table.block(lid.0 / fabwatch_model::LIDS_PER_BLOCK).is_some_and(Option::is_some) {
            exits.entry(*lid).or_default();
        }
    }
    let row = |(lid, exit): (&fabwatch_model::Lid, &Option<u8>)| {
        let (owner, next) =
            (owners.get(lid).copied(), exit.and_then(|it| topology.port(switch.port(it)?).peer));
        let [to, by] = [owner, next].map(|port| port.map(|it| target(topology, it)));
        ListedRow {
            fields: json!({"lid": lid.0, "port": exit, "destination": to, "next_hop": by}),
            cells: vec![
                lid.to_string(),
                or_unknown(to),
                exit.map_or("no route".to_owned(), |it| it.to_string()),
                or_unknown(by),
            ],
        }
    };
    let holes = exits.values().filter(|exit| exit.is_none()).count();
    let adaptive = if table.is_adaptive == Some(true) {
        ". It routes adaptively, so it may choose other ports"
    } else {
        ""
    };
    let total = format!(
        "{}: {}, and {} without one{adaptive}",
        topology.label(switch),
        counted(exits.len() - holes, "route"),
        counted(holes, "host LID")
    );
    Ok((&["LID", "DESTINATION", "PORT", "NEXT HOP"], exits.iter().map(row).collect(), total))
}
