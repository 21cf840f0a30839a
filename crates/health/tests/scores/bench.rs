use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::scores::{PortScore, Scores, Scoring};
use fabwatch_model::*;

/// A switch with a host on each port, and the rises of their counters in one interval.
pub struct Bench {
    pub topology: Topology,
    pub seconds: u64,
    pub vls: Vec<u8>,
    pub rises: Vec<(PortId, Option<u8>, Counter, u64)>,
    pub quality: u8,
    pub silent: Vec<PortId>,
    pub scoring: Scoring,
}

/// The switch's port 1, and with one host, the adapter on it.
pub const A: PortId = PortId(1);
pub const B: PortId = PortId(2);

impl Bench {
    pub fn new(rate: &str, hosts: u8) -> Self {
        let rate: LinkRate = rate.parse().unwrap();
        let mut topology = Topology::default();
        topology.technology = rate.speed.technology();
        let switch = topology.add_node(Guid(100), NodeKind::Switch, hosts).unwrap();
        topology.node_mut(switch).description = Some("leaf".to_owned());
        for number in 1..=hosts {
            let host = topology.add_node(Guid(number.into()), NodeKind::Host, 1).unwrap();
            topology.node_mut(host).description = Some(format!("cn{number} hfi1_0"));
            let ends = [topology.node(switch).port(number), topology.node(host).port(1)];
            let [near, far] = ends.map(Option::unwrap);
            topology.connect(near, far);
            for end in [near, far] {
                topology.port_mut(end).rate = Some(rate);
                topology.port_mut(end).vls = 0x8003;
            }
        }
        let (rises, silent, scoring) = Default::default();
        Self { topology, seconds: 10, vls: vec![0, 1, 15], rises, quality: 5, silent, scoring }
    }

    pub fn rise(&mut self, port: PortId, rises: &[(Counter, u64)]) -> &mut Self {
        self.rises.extend(rises.iter().map(|(counter, rise)| (port, None, *counter, *rise)));
        self
    }

    pub fn rise_on(&mut self, port: PortId, vl: u8, rises: &[(Counter, u64)]) -> &mut Self {
        self.rises.extend(rises.iter().map(|(counter, rise)| (port, Some(vl), *counter, *rise)));
        self
    }

    pub fn lanes(&mut self, xmit: u8, rcv: u8) -> &mut Self {
        self.topology.port_mut(A).lanes = Some(ActiveLanes { xmit, rcv });
        self
    }

    pub fn configure(&mut self, settings: serde_json::Value) -> &mut Self {
        self.scoring = serde_json::from_value(settings).unwrap();
        self
    }

    pub fn snapshot(&self) -> Snapshot {
        let readings = |is_last| {
            let ports = (0..).map(PortId).take(self.topology.port_slots());
            Arc::new(ports.map(|port| self.reading(port, is_last)).collect())
        };
        Snapshot {
            topology: Arc::new(self.topology.clone()),
            time: Snapshot::UNKNOWN_TIME,
            elapsed: Duration::ZERO,
            readings: readings(true),
            earlier: readings(false),
            inspection: Default::default(),
            changes: Vec::new(),
            stats: SweepStats::default(),
        }
    }

    pub fn scores(&self) -> Scores {
        Scores::new(&self.snapshot(), &self.scoring, None)
    }

    pub fn score(&self, port: PortId) -> PortScore {
        *self.scores().port(port)
    }

    fn reading(&self, port: PortId, is_last: bool) -> Reading {
        if is_last && self.silent.contains(&port) {
            return Reading { status: PortStatus::Timeout, ..Reading::default() };
        }
        let at = Moment::new(if is_last { self.seconds * 1_000_000 } else { 0 }, 0);
        let value = |vl, counter| {
            let rise = self.rises.iter().rfind(|it| (it.0, it.1, it.2) == (port, vl, counter));
            rise.filter(|_| is_last).map_or(0, |it| it.3)
        };
        let values = Counter::ALL.map(|counter| (counter, value(None, counter)));
        let mut reading = Reading { status: PortStatus::Ok, tick: Some(7), ..Reading::default() };
        if self.topology.technology == Technology::InfiniBand {
            reading.infiniband_mut().wide.store(at, CounterSet::MAIN, &values);
            return reading;
        }
        let counters = reading.omni_path_mut();
        counters.data.store(at, CounterSet::OPA_DATA, &values);
        counters.errors.store(at, CounterSet::OPA_ERRORS, &values);
        counters.quality = Some(if port == A { self.quality } else { 5 });
        for &number in &self.vls {
            let data = CounterSet::OPA_VL_DATA.iter().map(|counter| value(Some(number), counter));
            let data = Vec::from_iter(data).try_into().unwrap();
            counters.vls.push(VlCounters { number, data, xmit_discards: Some(0) });
        }
        reading
    }
}
