//! A port, with its node, as a row.

use fabwatch_model::{
    Ability, ActiveLanes, DownReason, Guid, Lid, LinkState, NodeKind, Port, PortId, Speed, Topology,
};

use crate::samples::{GUID, Key, PORT, Record, TIME, TWIN};
use crate::table::{Kind, Row, Schema, Table};

pub(super) const SWEEP: &str = "sweep";

/// Every file has every column, in this order.
pub(super) const COLUMNS: [(&str, Kind); 38] = [
    (TIME, Kind::Time),
    (SWEEP, Kind::Signed),
    (GUID, Kind::Unsigned),
    (PORT, Kind::Signed),
    (TWIN, Kind::Signed),
    ("slot", Kind::Signed),
    ("technology", Kind::Text),
    ("kind", Kind::Text),
    ("name", Kind::Text),
    ("description", Kind::Text),
    ("mapped_name", Kind::Text),
    ("ports", Kind::Signed),
    ("system_guid", Kind::Unsigned),
    ("vendor_id", Kind::Signed),
    ("device_id", Kind::Signed),
    ("enhanced_port0", Kind::Flag),
    ("present", Kind::Flag),
    ("silent", Kind::Flag),
    ("port_guid", Kind::Unsigned),
    ("lid", Kind::Signed),
    ("lmc", Kind::Signed),
    ("runs_manager", Kind::Flag),
    ("state", Kind::Text),
    ("rate", Kind::Text),
    ("former_rate", Kind::Text),
    ("enabled", Kind::Text),
    ("xmit_lanes", Kind::Signed),
    ("rcv_lanes", Kind::Signed),
    ("down_reason", Kind::Signed),
    ("peer_down_reason", Kind::Signed),
    ("vls", Kind::Signed),
    ("peer_guid", Kind::Unsigned),
    ("peer_port", Kind::Signed),
    ("peer_slot", Kind::Signed),
    ("last_peer_slot", Kind::Signed),
    ("far_end_silent", Kind::Flag),
    ("panel_label", Kind::Text),
    ("manager_lid", Kind::Signed),
];

const STATES: [(LinkState, &str); 4] = [
    (LinkState::Down, "down"),
    (LinkState::Initialize, "initialize"),
    (LinkState::Armed, "armed"),
    (LinkState::Active, "active"),
];

pub(super) fn schema() -> Schema {
    COLUMNS.map(|(name, kind)| (name.to_owned(), kind)).into()
}

/// The port whose row says where the subnet manager is.
pub(super) fn manager_holder(topology: &Topology) -> PortId {
    topology.origin.unwrap_or(PortId(0))
}

enum Cell<'a> {
    Number(Option<i64>),
    Text(Option<&'a str>),
}

pub(super) fn encode(topology: &Topology, ports: &[(Key, PortId)], record: Record) -> Table {
    fn number<'a>(value: impl Into<i64>) -> Cell<'a> {
        Cell::Number(Some(value.into()))
    }
    fn maybe<'a>(value: Option<impl Into<i64>>) -> Cell<'a> {
        Cell::Number(value.map(Into::into))
    }
    let mut columns = COLUMNS.map(|(_, kind)| crate::table::Column::new(kind));
    let mut table = Table::default();
    for &(key, id) in ports {
        let (node, port) = (topology.node_of(id), topology.port(id));
        let label = node.label();
        let [rate, former_rate] =
            [port.rate, port.former_rate].map(|rate| rate.map(|rate| rate.to_string()));
        let widths = port.enabled.widths().map(|width| format!("{width}x"));
        let enabled: Vec<String> =
            widths.chain(port.enabled.speeds().map(|speed| speed.name().to_owned())).collect();
        let enabled = enabled.join(" ");
        let cells: [Cell<'_>; COLUMNS.len()] = [
            number(record.time_us()),
            number(record.number.cast_signed()),
            number(key.guid.cast_signed()),
            number(key.port),
            number(key.twin),
            number(id.0),
            Cell::Text(Some(topology.technology.name())),
            Cell::Text(Some(node.kind.name())),
            Cell::Text(Some(&label)),
            Cell::Text(node.description.as_deref()),
            Cell::Text(node.mapped_name.as_deref()),
            number(node.port_count),
            number(node.system_guid.0.cast_signed()),
            number(node.vendor_id),
            number(node.device_id),
            number(node.enhanced_port0),
            number(node.present),
            number(node.silent),
            maybe((port.guid.0 != 0).then_some(port.guid.0.cast_signed())),
            maybe(port.lid.map(|lid| lid.0)),
            number(port.lmc),
            number(port.runs_manager),
            Cell::Text(
                STATES.iter().find(|state| Some(state.0) == port.state).map(|state| state.1),
            ),
            Cell::Text(rate.as_deref()),
            Cell::Text(former_rate.as_deref()),
            Cell::Text(Some(&*enabled).filter(|text| !text.is_empty())),
            maybe(port.lanes.map(|lanes| lanes.xmit)),
            maybe(port.lanes.map(|lanes| lanes.rcv)),
            maybe(port.down_reason.map(|reason| reason.0)),
            maybe(port.peer_down_reason.map(|reason| reason.0)),
            maybe((port.vls != 0).then_some(port.vls)),
            maybe(port.peer.map(|peer| topology.node_of(peer).guid.0.cast_signed())),
            maybe(port.peer.map(|peer| topology.port(peer).number)),
            maybe(port.peer.map(|peer| peer.0)),
            maybe(port.last_peer.map(|peer| peer.0)),
            number(port.far_end_silent),
            Cell::Text(topology.panel_labels.get(&id).map(String::as_str)),
            maybe(topology.manager_lid.filter(|_| id == manager_holder(topology)).map(|lid| lid.0)),
        ];
        for (column, cell) in columns.iter_mut().zip(cells) {
            match cell {
                Cell::Number(Some(value)) => column.set(table.rows, value),
                Cell::Text(Some(text)) => column.set_text(table.rows, text),
                _ => {}
            }
        }
        table.rows += 1;
    }
    for ((name, _), column) in COLUMNS.into_iter().zip(columns) {
        table.insert(name, column);
    }
    table
}

/// Sets a port and its node as `row` has them. `None` if the row makes no sense there.
pub(super) fn apply(topology: &mut Topology, table: &Table, row: Row) -> Option<PortId> {
    fn small<T: TryFrom<i64>>(value: Option<i64>) -> Option<T> {
        value?.try_into().ok()
    }
    let number = |name: &str| table.column(name).get(row);
    let text = |name: &str| table.column(name).text(row);
    let guid = |name: &str| Guid(number(name).unwrap_or(0).cast_unsigned());
    let flag = |name: &str| number(name) == Some(1);

    let id = PortId(small(number("slot"))?);
    if id.index() == topology.port_slots() {
        let kinds = [NodeKind::Switch, NodeKind::Router, NodeKind::Host];
        let kind = kinds.into_iter().find(|kind| Some(kind.name()) == text("kind"))?;
        topology.add_node(guid(GUID), kind, small(number("ports"))?)?;
    }
    let old = *(id.index() < topology.port_slots()).then(|| topology.port(id))?;

    let node = topology.node_mut(old.node);
    node.guid = guid(GUID);
    node.description = text("description").map(str::to_owned);
    node.mapped_name = text("mapped_name").map(str::to_owned);
    node.system_guid = guid("system_guid");
    node.vendor_id = small(number("vendor_id"))?;
    node.device_id = small(number("device_id"))?;
    node.enhanced_port0 = flag("enhanced_port0");
    node.present = flag("present");
    node.silent = flag("silent");

    let enabled = || text("enabled").unwrap_or_default().split(' ');
    let lanes = small(number("xmit_lanes")).zip(small(number("rcv_lanes")));
    // Every field is named, so that a new one cannot be left out of the history unnoticed.
    *topology.port_mut(id) = Port {
        node: old.node,
        number: old.number,
        guid: guid("port_guid"),
        lid: small(number("lid")).map(Lid),
        lmc: small(number("lmc"))?,
        runs_manager: flag("runs_manager"),
        state: text("state").and_then(|name| Some(STATES.iter().find(|state| state.1 == name)?.0)),
        rate: text("rate").and_then(|rate| rate.parse().ok()),
        former_rate: text("former_rate").and_then(|rate| rate.parse().ok()),
        enabled: Ability::new(
            enabled().filter_map(|word| word.strip_suffix('x')?.parse().ok()),
            enabled().filter_map(|word| Speed::ALL.into_iter().find(|speed| speed.name() == word)),
        ),
        lanes: lanes.map(|(xmit, rcv)| ActiveLanes { xmit, rcv }),
        down_reason: small(number("down_reason")).map(DownReason),
        peer_down_reason: small(number("peer_down_reason")).map(DownReason),
        vls: small(number("vls")).unwrap_or(0),
        peer: small(number("peer_slot")).map(PortId),
        last_peer: small(number("last_peer_slot")).map(PortId),
        far_end_silent: flag("far_end_silent"),
    };
    match text("panel_label") {
        Some(label) => topology.panel_labels.insert(id, label.to_owned()),
        None => topology.panel_labels.remove(&id),
    };
    if id == manager_holder(topology) {
        topology.manager_lid = small(number("manager_lid")).map(Lid);
    }
    Some(id)
}
