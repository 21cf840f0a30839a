use std::io::{self, BufWriter, Write};
use std::path::Path;

use fabwatch_model::{
    self as model, Counter, CounterSet, Counters, NodeId, PortId, Snapshot, Source,
};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::own::json::write_value;

/// Writes `path`, gzipped if its name ends in `.gz`. It never holds half a snapshot.
pub fn save(path: &Path, source: &Source, snapshot: &Snapshot) -> io::Result<()> {
    crate::disk::replace(path, |mut out| {
        if path.extension().is_some_and(|extension| extension == "gz") {
            let mut packer = BufWriter::new(GzEncoder::new(out, Compression::fast()));
            write(&mut packer, source, snapshot)?;
            packer.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
        } else {
            write(&mut out, source, snapshot)
        }
    })
}

pub fn write(out: &mut impl Write, source: &Source, snapshot: &Snapshot) -> io::Result<()> {
    let topology = &*snapshot.topology;
    let mut writer = Writer { snapshot, sets: Vec::new() };
    // The header names the sets, so every reading is looked at first.
    for reading in snapshot.readings.iter().chain(snapshot.earlier.iter()) {
        writer.reading(reading);
    }
    let names = |set: &CounterSet| set.iter().map(|counter| counter.name().to_owned()).collect();
    let header = Header {
        fabwatch_snapshot: VERSION,
        written_by: concat!("fabwatch ", env!("CARGO_PKG_VERSION")).to_owned(),
        technology: topology.technology.name().to_owned(),
        source: source.to_json(),
        time: format!("{:.6}", snapshot.time),
        elapsed_us: snapshot.elapsed.as_micros().try_into().unwrap_or(u64::MAX),
        has_earlier: snapshot.earlier.iter().any(|reading| *reading != model::Reading::default()),
        origin: topology.origin.map(|port| writer.end(port)),
        manager_lid: topology.manager_lid.map(|lid| lid.0),
        counter_sets: writer.sets.iter().map(names).collect(),
    };
    write_line(out, &header)?;
    for id in (0..).map(NodeId).take(topology.node_slots()) {
        write_line(out, &Line::Node(Box::new(writer.node(id))))?;
    }
    write_line(out, &Line::End(writer.trailer().into()))
}

fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_value(out, value)?;
    out.write_all(b"\n")
}

fn at(moment: model::Moment) -> At {
    (moment.signed_micros(), moment.spread_micros())
}

struct Writer<'a> {
    snapshot: &'a Snapshot,
    /// A fabric has a handful.
    sets: Vec<CounterSet>,
}

impl Writer<'_> {
    fn end(&self, port: PortId) -> End {
        let port = self.snapshot.topology.port(port);
        (port.node.0, port.number)
    }

    fn set(&mut self, set: CounterSet) -> Set {
        (!set.is_empty()).then(|| {
            self.sets.iter().position(|known| *known == set).unwrap_or_else(|| {
                self.sets.push(set);
                self.sets.len() - 1
            })
        })
    }

    fn trailer(&self) -> Trailer {
        let (snapshot, inspection) = (self.snapshot, &self.snapshot.inspection);
        let (routes, end) = (&inspection.routes, |port: &PortId| self.end(*port));
        let manager = |it: &model::Manager| Manager {
            port: end(&it.agent),
            state: it.state,
            priority: it.priority,
            sa_answers: it.sa_answers,
        };
        let mut trailer = Trailer {
            nodes: snapshot.topology.node_slots(),
            changes: snapshot.changes.iter().map(|change| self.change(change)).collect(),
            whole_tables: routes.is_whole,
            unconfirmed_tables: inspection.are_routes_unconfirmed && routes.block_count() > 0,
            lanes: routes
                .lanes
                .iter()
                .map(|((entry, exit), lanes)| (end(entry), end(exit), *lanes))
                .collect(),
            service_levels: routes
                .service_levels
                .iter()
                .map(|((from, to), level)| (end(from), to.0, *level))
                .collect(),
            broadcast_groups: inspection.configuration.broadcast_groups.clone(),
            managers: inspection.managers.as_ref().map(|all| all.iter().map(manager).collect()),
        };
        trailer.lanes.sort_unstable();
        trailer.service_levels.sort_unstable();
        trailer
    }

    fn node(&mut self, id: NodeId) -> Node {
        let (node, table) = (
            self.snapshot.topology.node(id),
            self.snapshot.inspection.routes.table(id).map(tables::stored),
        );
        let ports = node.ports().map(|id| self.port(id));
        let is_bare = |port: &Port| *port == Port { port: port.port, ..Port::default() };
        Node {
            guid: node.guid,
            kind: node.kind.name().to_owned(),
            port_count: node.port_count,
            description: node.description.clone(),
            mapped_name: node.mapped_name.clone(),
            system_guid: node.system_guid,
            vendor_id: node.vendor_id,
            device_id: node.device_id,
            enhanced_port0: node.enhanced_port0,
            absent: !node.present,
            silent: node.silent,
            ports: ports.filter(|port| !is_bare(port)).collect(),
            table,
        }
    }

    fn port(&mut self, id: PortId) -> Port {
        let snapshot = self.snapshot;
        let port = snapshot.topology.port(id);
        let state = STATES.iter().find(|(state, _)| Some(*state) == port.state);
        let [now, earlier] = [&snapshot.readings, &snapshot.earlier]
            .map(|readings| readings.get(id.index()).and_then(|reading| self.reading(reading)));
        Port {
            port: port.number,
            guid: port.guid,
            lid: port.lid.map(|lid| lid.0),
            lmc: port.lmc,
            runs_manager: port.runs_manager,
            panel: snapshot.topology.panel_labels.get(&id).cloned(),
            state: state.map(|(_, name)| (*name).to_owned()),
            rate: port.rate.map(|rate| rate.to_string()),
            former_rate: port.former_rate.map(|rate| rate.to_string()),
            widths: port.enabled.widths().collect(),
            speeds: port.enabled.speeds().map(|speed| speed.name().to_owned()).collect(),
            lanes: port.lanes.map(|lanes| (lanes.xmit, lanes.rcv)),
            down_reason: port.down_reason.map_or(0, |reason| reason.0),
            peer_down_reason: port.peer_down_reason.map_or(0, |reason| reason.0),
            vls: port.vls,
            peer: port.peer.map(|peer| self.end(peer)),
            last_peer: port.last_peer.map(|peer| self.end(peer)),
            far_end_silent: port.far_end_silent,
            now,
            earlier,
            measured: snapshot.measurement(id).map(|it| (format!("{:.6}", it.time), it.to_json())),
            settings: snapshot.inspection.configuration.settings(id),
            partition_keys: snapshot
                .inspection
                .configuration
                .keys
                .get(&id)
                .map(|keys| keys.to_vec()),
            carried: Vec::new(),
        }
    }

    fn reading(&mut self, reading: &model::Reading) -> Option<Reading> {
        if *reading == model::Reading::default() {
            return None;
        }
        let offsets = |(counter, forms): (Counter, [model::Offset; 2])| {
            (counter.name().to_owned(), forms.map(|offset| (offset.added, offset.base)))
        };
        let mut stored = Reading {
            offsets: reading.offsets.iter().map(offsets).collect(),
            status: status_name(reading.status).to_owned(),
            tick: reading.tick,
            unread: self.set(reading.unread),
            clear_sent: self.set(reading.clear_sent),
            clear_confirmed: self.set(reading.clear_confirmed),
            ..Reading::default()
        };
        match &reading.counters {
            Counters::InfiniBand(ib) => {
                stored.wide = self.bank(&ib.wide);
                stored.narrow = self.bank(&ib.narrow);
                stored.details = self.bank(&ib.details);
            }
            Counters::OmniPath(opa) => {
                let record = |record: &model::ErrorRecord| ErrorRecord {
                    counter: record.counter.name().to_owned(),
                    cause: record.cause.clone(),
                    is_new: record.is_new,
                };
                stored.data = self.bank(&opa.data);
                stored.errors = self.bank(&opa.errors);
                stored.coarse = self.set(opa.coarse);
                stored.quality = opa.quality;
                stored.errors_read_at = at(opa.errors_read_at);
                stored.vls = opa.vls.iter().map(|vl| self.vl(vl)).collect();
                stored.records = opa.records.as_ref().map(|all| all.iter().map(record).collect());
            }
        }
        Some(stored)
    }

    fn bank<T: Copy + Into<u64>, const SET: u64, const N: usize>(
        &mut self,
        bank: &model::Bank<T, SET, N>,
    ) -> Option<Bank> {
        (bank.is_fresh || !bank.has.is_empty()).then(|| Bank {
            set: self.set(bank.has),
            at: at(bank.at),
            stale: !bank.is_fresh,
            values: bank.has.iter().filter_map(|counter| bank.get(counter)).collect(),
        })
    }

    fn vl(&mut self, vl: &model::VlCounters) -> Vl {
        let mut values: Vec<(Counter, u64)> = vl.values().collect();
        values.sort_unstable();
        Vl {
            vl: vl.number,
            set: self.set(values.iter().map(|(counter, _)| *counter).collect()),
            values: values.into_iter().map(|(_, value)| value).collect(),
        }
    }

    fn change(&self, change: &model::Change) -> Change {
        let (from, to) = match change {
            model::Change::RateChanged { from, to, .. } => (from.to_string(), to.to_string()),
            model::Change::LidChanged { from, to, .. } => (from.to_string(), to.to_string()),
            _ => Default::default(),
        };
        let ports = change.ports().into_iter().map(|port| self.end(port)).collect();
        Change { kind: change.kind().to_owned(), ports, from, to }
    }
}
