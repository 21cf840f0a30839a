//! The simulator as a `Transport`, and its clock.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fabwatch_mad::{Address, Binding, Received, Transport};
use fabwatch_model::{Counter, Lid, PortId, PortKey, Topology};
use fabwatch_wire::ib::MAD_LEN;
use fabwatch_wire::ib::smp::Smp;
use fabwatch_wire::opa::smp::{DirectedHeader, SmpHeader};
use fabwatch_wire::{Class, Layout, MadHeader, opa};

use crate::counters::Time;
use crate::fabric::Fabric;
use crate::faults::nanoseconds;
use crate::network::{Network, Observed};
use crate::{Bottleneck, Clock, Scenario, ScenarioError};

#[derive(Debug)]
pub struct Sim {
    network: Mutex<Network>,
    /// Wakes a thread that waits in real time when another sends.
    sent: Condvar,
    has_sleeper: AtomicBool,
    start: Instant,
    /// `None` in real time.
    virtual_time: Option<AtomicU64>,
}

impl Sim {
    /// Runs `scenario` on `topology`, from the port that the topology was seen from.
    pub fn new(topology: Topology, scenario: &Scenario) -> Result<Self, ScenarioError> {
        Self::prepared(topology, scenario, |_| {})
    }

    /// `prepare` changes the fabric before any fault does.
    pub(crate) fn prepared(
        topology: Topology,
        scenario: &Scenario,
        prepare: impl FnOnce(&mut Fabric),
    ) -> Result<Self, ScenarioError> {
        let mut fabric = Fabric::new(topology, scenario).map_err(|why| ScenarioError {
            line: 1,
            message: format!("the fabric cannot be simulated: {why}"),
        })?;
        prepare(&mut fabric);
        let mut network = Network::new(fabric, scenario.seed);
        network.schedule.add(0, &scenario.faults, &network.fabric, &mut network.random)?;
        network.advance(0);
        Ok(Self {
            network: Mutex::new(network),
            sent: Condvar::new(),
            has_sleeper: false.into(),
            start: Instant::now(),
            virtual_time: (scenario.clock == Clock::Virtual).then(AtomicU64::default),
        })
    }

    /// Adds the faults of `scenario`, with their times counted from now.
    pub fn inject(&self, scenario: &Scenario) -> Result<(), ScenarioError> {
        let (mut network, now) = self.up_to_date();
        let network = &mut *network;
        network.schedule.add(now, &scenario.faults, &network.fabric, &mut network.random)
    }

    /// Puts the fabric as it is before any subnet manager has run.
    pub fn unconfigure(&self) -> Result<(), ScenarioError> {
        self.inject(&Scenario::parse("fault = [{ kind = 'no_manager', never_configured = true }]")?)
    }

    pub fn local_lid(&self) -> Lid {
        let fabric = &self.up_to_date().0.fabric;
        fabric.topology.port(fabric.origin).lid.unwrap_or(Lid(0))
    }

    pub fn local_guid(&self) -> fabwatch_model::Guid {
        let fabric = &self.up_to_date().0.fabric;
        fabric.topology.port(fabric.origin).guid
    }

    pub fn observed(&self) -> Observed {
        let (network, _) = self.up_to_date();
        Observed { in_agents_hands: network.queued.iter().sum(), ..network.observed }
    }

    /// The truth about the cables. A link is up if its ports have a rate.
    pub fn topology(&self) -> Topology {
        self.up_to_date().0.fabric.topology.clone()
    }

    /// What is printed beside the ports of the original, which no attribute tells.
    pub fn panel_labels(&self) -> Vec<(PortKey, String)> {
        let (network, _) = self.up_to_date();
        let topology = &network.fabric.topology;
        let labels = topology.panel_labels.iter();
        labels.map(|(port, label)| (topology.key_of(*port), label.clone())).collect()
    }

    /// The truth about a counter of a port of [`Self::topology`], whoever has cleared it.
    pub fn true_count(&self, port: PortId, counter: Counter) -> u64 {
        let (network, now) = self.up_to_date();
        network.fabric.counters[port.index()].at(now).ever(counter)
    }

    /// The truth about congestion: every link that has held others up so far.
    pub fn bottlenecks(&self) -> Vec<Bottleneck> {
        let (mut network, now) = self.up_to_date();
        network.fabric.flows.record(now).cloned().collect()
    }

    pub(crate) fn into_network(self) -> (Network, Instant) {
        drop(self.up_to_date());
        (self.network.into_inner().unwrap_or_else(PoisonError::into_inner), self.start)
    }

    fn elapsed(&self) -> Time {
        self.virtual_time
            .as_ref()
            .map_or_else(|| nanoseconds(self.start.elapsed()), |time| time.load(Ordering::Relaxed))
    }

    fn up_to_date(&self) -> (MutexGuard<'_, Network>, Time) {
        let mut network = self.network.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.elapsed();
        network.advance(now);
        (network, now)
    }
}

/// Refuses what a real port would.
fn check_request(fabric: &Fabric, to: &Address, mad: &[u8]) -> io::Result<()> {
    let varies = fabric.is_omni_path() && mad.first() == Some(&opa::VERSION);
    let lengths = if varies { 36..=opa::MAX_MAD_LEN } else { MAD_LEN..=MAD_LEN };
    if !lengths.contains(&mad.len()) {
        let message = "an InfiniBand MAD has 256 bytes, and one of Omni-Path 36 to 2048";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    let full = opa::FULL_MANAGEMENT_KEY;
    if fabric.is_omni_path()
        && to.pkey == Some(full)
        && fabric.management_key(fabric.origin) != full
    {
        let message = "this port is not a full member of the management partition";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    check_directed(fabric, mad)
        .map_or(Ok(()), |message| Err(io::Error::new(io::ErrorKind::InvalidInput, message)))
}

/// Linux takes the first step of a directed route within the write. Says why that would fail.
fn check_directed(fabric: &Fabric, mad: &[u8]) -> Option<&'static str> {
    let header = MadHeader::parse(mad).ok().filter(|it| it.class() == Class::SMP_DIRECTED)?;
    let path = match header.base_version() {
        opa::VERSION => DirectedHeader::parse(mad).ok()?.path(),
        _ => Smp::parse(mad).ok()?.path(),
    };
    let (local, m_key) = (fabric.topology.port(fabric.origin), SmpHeader::parse(mad).ok()?.m_key());
    match path.ok()?.exits() {
        [] if fabric.m_key != 0 && m_key != fabric.key_of(fabric.origin) => {
            Some("the adapter refused this SMP")
        }
        [first, ..] if local.number != 0 && *first != local.number => {
            Some("a directed route must leave by the local port")
        }
        _ => None,
    }
}

impl Transport for Sim {
    fn bind(&self, _: &Binding) -> io::Result<()> {
        Ok(())
    }

    fn send(&self, to: &Address, mad: &[u8], _: Duration) -> io::Result<()> {
        let (mut network, now) = self.up_to_date();
        check_request(&network.fabric, to, mad)?;
        let packet = network.packet(*to, mad);
        network.send(now, packet);
        if self.has_sleeper.load(Ordering::Relaxed) {
            self.sent.notify_all();
        }
        Ok(())
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let mut network = self.network.lock().unwrap_or_else(PoisonError::into_inner);
        if network.arrived.is_empty() {
            network.advance(self.elapsed());
        }
        Ok(network.arrived.pop_front().map(|packet| {
            mad.clear();
            mad.extend_from_slice(&packet.bytes);
            let from = packet.address;
            network.recycle(packet);
            Received::From(from)
        }))
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        let (network, now) = self.up_to_date();
        if !network.arrived.is_empty() {
            return Ok(());
        }
        let until =
            now.saturating_add(nanoseconds(timeout)).min(network.next_at().unwrap_or(Time::MAX));
        if let Some(time) = &self.virtual_time {
            time.fetch_max(until, Ordering::Relaxed);
        } else {
            self.has_sleeper.store(true, Ordering::Relaxed);
            drop(self.sent.wait_timeout(network, Duration::from_nanos(until - now)));
            self.has_sleeper.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    fn now(&self) -> Instant {
        match &self.virtual_time {
            Some(time) => self.start + Duration::from_nanos(time.load(Ordering::Relaxed)),
            None => Instant::now(),
        }
    }
}
