use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::text::excerpt;
use fabwatch_model::{
    self as model, Ability, ActiveLanes, Counter, CounterSet, DownReason, Lid, LinkRate, Moment,
    NodeId, PortId, Speed, Technology,
};

use super::*;
use crate::foreign::assembly;
use crate::own::json::Values;
use crate::{LineError, Recording, lines};

const DAMAGED: &str = "the snapshot is damaged, so copy or save it again";

/// Leaves room for those of later releases. Every reading that names a set walks it.
const MAX_COUNTERS_IN_SET: usize = 256;

#[derive(Default)]
struct Reader {
    recording: Recording,
    /// A counter of a later release is `None`.
    sets: Vec<Vec<Option<Counter>>>,
    /// Each port's peer and last peer, which may come later in the file, and where it stands.
    peers: Vec<(PortId, [Option<End>; 2], usize)>,
}

pub(crate) fn parse(text: &str, start: usize) -> Result<Recording, LineError> {
    #[derive(Deserialize)]
    struct Versioned {
        fabwatch_snapshot: u32,
    }
    let at = |offset| move |message| LineError::new(lines::at(text, offset), message);
    let version = Values::new(text, start).next::<Versioned>()?.fabwatch_snapshot;
    if version != VERSION {
        return Err(at(start)(format!(
            "this snapshot is of version {version}, and this fabwatch reads version {VERSION}; upgrade fabwatch"
        )));
    }
    let mut values = Values::new(text, start);
    let header: Header = values.next()?;
    let mut reader = Reader::new(&header).map_err(at(start))?;
    let (trailer, end) = loop {
        let offset = values.offset();
        match values.next()? {
            Line::Node(node) => reader.add_node(*node, offset).map_err(at(offset))?,
            Line::End(trailer) => break (trailer, offset),
        }
    };
    if text[values.offset()..].contains(MARK) {
        let message = "a second snapshot follows; keep each in a file of its own".to_owned();
        return Err(at(values.offset())(message));
    }
    let found = reader.recording.topology.node_slots();
    if found != trailer.nodes {
        return Err(at(end)(format!("it has {found} nodes of {}; {DAMAGED}", trailer.nodes)));
    }
    reader.connect().map_err(|(offset, message)| at(offset)(message))?;
    let origin = header.origin.map(|end| reader.port(end)).transpose().map_err(at(start))?;
    let changes = trailer.changes.iter().filter_map(|change| reader.change(change).transpose());
    let changes = changes.collect::<Result<_, _>>().map_err(at(end))?;
    reader.add_audit(*trailer).map_err(at(end))?;
    let mut recording = Recording { changes, ..reader.recording };
    recording.topology.origin = origin;
    if !header.has_earlier {
        recording.earlier = Vec::new();
    }
    Ok(recording)
}

fn named<T>(
    what: &str,
    name: &str,
    all: impl IntoIterator<Item = T>,
    name_of: impl Fn(&T) -> &'static str,
) -> Result<T, String> {
    all.into_iter().find(|value| name_of(value) == name).ok_or_else(|| unknown(what, name))
}

fn unknown(what: &str, name: &str) -> String {
    format!("{:?} is no {what} that this fabwatch knows; upgrade it", excerpt(name))
}

fn rate(text: &str) -> Result<LinkRate, String> {
    text.parse().map_err(|()| unknown("rate", text))
}

fn moment((micros, spread): At) -> Moment {
    Moment::signed(micros, spread)
}

fn offsets(stored: impl IntoIterator<Item = (String, [Offset; 2])>) -> model::Offsets {
    let entry = |(name, forms): (String, [Offset; 2])| {
        let forms = forms.map(|(added, base)| model::Offset { added, base });
        Some((Counter::from_name(&name)?, forms))
    };
    stored.into_iter().filter_map(entry).collect()
}

impl Reader {
    fn new(header: &Header) -> Result<Self, String> {
        if header.counter_sets.iter().any(|names| names.len() > MAX_COUNTERS_IN_SET) {
            return Err(format!("a set has over {MAX_COUNTERS_IN_SET} counters; {DAMAGED}"));
        }
        let mut reader = Self::default();
        let counters =
            |names: &Vec<String>| names.iter().map(|name| Counter::from_name(name)).collect();
        reader.sets = header.counter_sets.iter().map(counters).collect();
        let recording = &mut reader.recording;
        recording.topology.technology =
            named("technology", &header.technology, Technology::ALL, |known| known.name())?;
        recording.topology.manager_lid = header.manager_lid.map(Lid);
        recording.time =
            Some(header.time.parse().map_err(|_| format!("it has no time; {DAMAGED}"))?);
        recording.elapsed = Duration::from_micros(header.elapsed_us);
        recording.is_simulated = header.source["simulated"] == true;
        Ok(reader)
    }

    fn port(&self, (node, number): End) -> Result<PortId, String> {
        let topology = &self.recording.topology;
        if NodeId(node).index() >= topology.node_slots() {
            return Err(format!("it refers to node {node}, which it lacks; {DAMAGED}"));
        }
        assembly::port_of(topology, NodeId(node), number)
    }

    fn add_node(&mut self, stored: Node, offset: usize) -> Result<(), String> {
        let topology = &mut self.recording.topology;
        let kind = named("kind of node", &stored.kind, KINDS, |kind| kind.name())?;
        let id = assembly::add_node(topology, stored.guid, kind, stored.port_count)?;
        let node = topology.node_mut(id);
        node.description = stored.description;
        node.mapped_name = stored.mapped_name;
        node.system_guid = stored.system_guid;
        node.vendor_id = stored.vendor_id;
        node.device_id = stored.device_id;
        node.enhanced_port0 = stored.enhanced_port0;
        node.present = !stored.absent;
        node.silent = stored.silent;
        if let Some(table) = stored.table {
            let table = tables::restored(table)
                .ok_or_else(|| format!("a forwarding table cannot be read; {DAMAGED}"))?;
            *Arc::make_mut(&mut self.recording.inspection.routes).table_mut(id) = table;
        }
        let slots = topology.port_slots();
        self.recording.readings.resize_with(slots, Default::default);
        self.recording.earlier.resize_with(slots, Default::default);
        for port in stored.ports {
            let id = self.port((id.0, port.port))?;
            self.peers.push((id, [port.peer, port.last_peer], offset));
            self.add_port(id, port)?;
        }
        Ok(())
    }

    fn add_port(&mut self, id: PortId, stored: Port) -> Result<(), String> {
        self.recording.readings[id.index()] = self.reading(stored.now)?;
        self.recording.earlier[id.index()] = self.reading(stored.earlier)?;
        if let Some((time, values)) = &stored.measured {
            let time = time.parse().map_err(|_| format!("a measurement has no time; {DAMAGED}"))?;
            self.recording
                .inspection
                .measurements
                .set(id, model::Measurement::from_json(time, values));
        }
        let configuration = Arc::make_mut(&mut self.recording.inspection.configuration);
        if !is_default(&stored.settings) {
            configuration.set_settings(id, stored.settings);
        }
        if let Some(keys) = stored.partition_keys {
            configuration.set_keys(id, keys);
        }
        if !stored.carried.is_empty() {
            let entry = |(name, wide, narrow)| (name, [(wide, None), (narrow, None)]);
            self.recording.readings[id.index()].offsets =
                offsets(stored.carried.into_iter().map(entry));
        }

        let topology = &mut self.recording.topology;
        for label in stored.panel.iter() {
            topology.set_panel_label(id, label);
        }
        let port = topology.port_mut(id);
        port.guid = stored.guid;
        port.lid = stored.lid.map(Lid);
        port.lmc = stored.lmc.min(7);
        port.runs_manager = stored.runs_manager;
        port.far_end_silent = stored.far_end_silent;
        let state = stored.state.map(|name| named("state", &name, STATES, |(_, name)| name));
        port.state = state.transpose()?.map(|(state, _)| state);
        port.rate = stored.rate.as_deref().map(rate).transpose()?;
        port.former_rate = stored.former_rate.as_deref().map(rate).transpose()?;
        let is_enabled = |speed: &Speed| stored.speeds.iter().any(|name| name == speed.name());
        port.enabled = Ability::new(stored.widths, Speed::ALL.into_iter().filter(is_enabled));
        port.lanes = stored.lanes.map(|(xmit, rcv)| ActiveLanes { xmit, rcv });
        port.down_reason = DownReason::new(stored.down_reason);
        port.peer_down_reason = DownReason::new(stored.peer_down_reason);
        port.vls = stored.vls;
        Ok(())
    }

    fn add_audit(&mut self, stored: Trailer) -> Result<(), String> {
        let manager = |it: Manager| {
            Ok(model::Manager {
                agent: self.port(it.port)?,
                state: it.state,
                priority: it.priority,
                sa_answers: it.sa_answers,
            })
        };
        let managers = stored
            .managers
            .map(|all| all.into_iter().map(manager).collect::<Result<_, String>>())
            .transpose()?;
        let lanes = stored
            .lanes
            .into_iter()
            .map(|(entry, exit, lanes)| Ok(((self.port(entry)?, self.port(exit)?), lanes)));
        let levels = stored
            .service_levels
            .into_iter()
            .map(|(from, to, level)| Ok(((self.port(from)?, Lid(to)), level)));
        let (lanes, levels) =
            (lanes.collect::<Result<_, String>>()?, levels.collect::<Result<_, String>>()?);
        let inspection = &mut self.recording.inspection;
        let routes = Arc::make_mut(&mut inspection.routes);
        (routes.is_whole, routes.lanes, routes.service_levels) =
            (stored.whole_tables, lanes, levels);
        Arc::make_mut(&mut inspection.configuration).broadcast_groups = stored.broadcast_groups;
        (inspection.managers, inspection.are_routes_unconfirmed) =
            (managers, stored.unconfirmed_tables);
        Ok(())
    }

    /// The error has the offset of the node's line.
    fn connect(&mut self) -> Result<(), (usize, String)> {
        let peers = std::mem::take(&mut self.peers);
        for (id, ends, offset) in &peers {
            let [peer, last_peer] = ends.map(|end| end.map(|end| self.port(end)).transpose());
            let both = peer.and_then(|peer| Ok((peer, last_peer?)));
            let port = self.recording.topology.port_mut(*id);
            (port.peer, port.last_peer) = both.map_err(|message| (*offset, message))?;
        }
        let topology = &self.recording.topology;
        let is_sound = |id: PortId| {
            let port = topology.port(id);
            port.peer.is_none_or(|peer| topology.port(peer).peer == Some(id) && port.number > 0)
        };
        match peers.iter().find(|(id, ..)| !is_sound(*id)) {
            Some((.., offset)) => Err((*offset, format!("a cable has only one end; {DAMAGED}"))),
            None => Ok(()),
        }
    }

    /// `None` for a kind of a later release.
    fn change(&self, stored: &Change) -> Result<Option<model::Change>, String> {
        let ports: Vec<PortId> =
            stored.ports.iter().map(|end| self.port(*end)).collect::<Result<_, _>>()?;
        let lid = |text: &str| lines::number(text).map(Lid).ok_or_else(|| unknown("LID", text));
        Ok(Some(match (stored.kind.as_str(), &ports[..]) {
            ("link_removed", &[a, b]) => model::Change::LinkRemoved(a, b),
            ("link_added", &[a, b]) => model::Change::LinkAdded(a, b),
            ("link_rate_changed", &[a, b]) => model::Change::RateChanged {
                ends: (a, b),
                from: rate(&stored.from)?,
                to: rate(&stored.to)?,
            },
            ("lid_changed", &[agent]) => {
                model::Change::LidChanged { agent, from: lid(&stored.from)?, to: lid(&stored.to)? }
            }
            _ => return Ok(None),
        }))
    }

    fn members(&self, set: Set) -> Result<&[Option<Counter>], String> {
        let members = set.map_or(Some(&[][..]), |set| self.sets.get(set).map(Vec::as_slice));
        members.ok_or_else(|| format!("it refers to a set of counters that it lacks; {DAMAGED}"))
    }

    fn set(&self, set: Set) -> Result<CounterSet, String> {
        Ok(self.members(set)?.iter().flatten().copied().collect())
    }

    fn values<T: TryFrom<u64>>(
        &self,
        set: Set,
        values: &[u64],
    ) -> Result<Vec<(Counter, T)>, String> {
        let members = self.members(set)?;
        let known =
            members.iter().zip(values).filter_map(|(counter, value)| Some(((*counter)?, *value)));
        let values_read: Option<Vec<_>> =
            known.map(|(counter, value)| Some((counter, value.try_into().ok()?))).collect();
        values_read
            .filter(|_| members.len() == values.len())
            .ok_or_else(|| format!("a port's values do not fit its counters; {DAMAGED}"))
    }

    fn bank<T: Copy + Default + Into<u64> + TryFrom<u64>, const SET: u64, const N: usize>(
        &self,
        stored: Option<Bank>,
    ) -> Result<model::Bank<T, SET, N>, String> {
        let mut bank = model::Bank::default();
        if let Some(stored) = stored {
            let values = self.values(stored.set, &stored.values)?;
            bank.store(moment(stored.at), self.set(stored.set)?, &values);
            bank.is_fresh = !stored.stale;
        }
        Ok(bank)
    }

    fn reading(&self, stored: Option<Reading>) -> Result<model::Reading, String> {
        let Some(stored) = stored else { return Ok(model::Reading::default()) };
        let mut reading = model::Reading {
            status: named("status", &stored.status, PortStatus::ALL, |status| {
                status_name(*status)
            })?,
            tick: stored.tick,
            unread: self.set(stored.unread)?,
            clear_sent: self.set(stored.clear_sent)?,
            clear_confirmed: self.set(stored.clear_confirmed)?,
            offsets: offsets(stored.offsets),
            ..model::Reading::default()
        };
        if self.recording.topology.technology == Technology::InfiniBand {
            let ib = reading.infiniband_mut();
            ib.wide = self.bank(stored.wide)?;
            ib.narrow = self.bank(stored.narrow)?;
            ib.details = self.bank(stored.details)?;
            return Ok(reading);
        }
        let record = |record: ErrorRecord| {
            let counter = Counter::from_name(&record.counter)?;
            Some(model::ErrorRecord { counter, cause: record.cause, is_new: record.is_new })
        };
        if !stored.vls.is_sorted_by(|a, b| a.vl < b.vl) || stored.vls.iter().any(|vl| vl.vl > 15) {
            return Err(format!("a port's virtual lanes do not rise from 0 to 15; {DAMAGED}"));
        }
        let opa = reading.omni_path_mut();
        opa.data = self.bank(stored.data)?;
        opa.errors = self.bank(stored.errors)?;
        opa.coarse = self.set(stored.coarse)?;
        opa.quality = stored.quality;
        opa.errors_read_at = moment(stored.errors_read_at);
        opa.vls = stored.vls.iter().map(|vl| self.vl(vl)).collect::<Result<_, _>>()?;
        opa.records = stored.records.map(|all| all.into_iter().filter_map(record).collect());
        Ok(reading)
    }

    fn vl(&self, stored: &Vl) -> Result<model::VlCounters, String> {
        let values = self.values::<u64>(stored.set, &stored.values)?;
        let value =
            |wanted| values.iter().find(|(counter, _)| *counter == wanted).map(|(_, value)| *value);
        let mut vl = model::VlCounters {
            number: stored.vl,
            data: Default::default(),
            xmit_discards: value(Counter::XmitDiscards),
        };
        for (slot, counter) in vl.data.iter_mut().zip(CounterSet::OPA_VL_DATA.iter()) {
            *slot = value(counter)
                .ok_or_else(|| format!("a lane lacks {}; {DAMAGED}", counter.name()))?;
        }
        Ok(vl)
    }
}
