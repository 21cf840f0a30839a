//! Omni-Path. The rules and defects (C1 to C14) that tests name are those of docs/omni-path.md.

mod defects;
mod discovery;
mod findings;
mod sweeps;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fabwatch_mad::wire::opa::perf::{DATA_OFFSET, Selection};
use fabwatch_mad::wire::{AttributeId, Class, Layout, MadHeader, Method};
use fabwatch_mad::{Address, Binding, Config, Port, Received, Transport};
use fabwatch_model::{Counter, CounterSet, Sample, Snapshot};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Sim, opa_fat_tree};
use fabwatch_sweep::Driver;

use crate::bench::*;

/// Three leaves, with hosts on their first 24 ports, under spines. Agents take 200 µs.
fn fabric(faults: &[&str]) -> Bench {
    Bench::new(opa_fat_tree(72).unwrap(), "latency = '200us'", faults)
}

fn add(bench: &Bench, target: &str, counter: Counter, count: u64) {
    bench.inject(&[&format!(
        "kind = 'count', on = '{target}', counter = '{}', add = {count}",
        counter.name()
    )]);
}

fn sample(snapshot: &Snapshot, target: &str) -> Sample {
    snapshot.sample(port(&snapshot.topology, target))
}

fn clearing(options: &mut Options) {
    options.clear_at = Some(0.875);
}

#[track_caller]
fn assert_errors_are_true(bench: &Bench, snapshot: &Snapshot) {
    let (truth, seen) = (bench.sim.topology(), &snapshot.topology);
    let selector = fabwatch_model::Selector::new(&truth);
    for id in seen.sorted_linked_ports() {
        let real = selector
            .select(&format!("{}:{}", seen.node_of(id).guid, seen.port(id).number))
            .unwrap()[0];
        // An adapter forwards nothing.
        let is_kept = |counter: &Counter| {
            seen.node_of(id).is_switch() || *counter != Counter::RcvSwitchRelayErrors
        };
        for counter in CounterSet::OPA_ERRORS.iter().filter(is_kept) {
            let expected = bench.sim.true_count(real, counter).min(counter.opa_max());
            assert_eq!(
                snapshot.sample(id).value(counter),
                Some(expected),
                "{} {counter:?}",
                seen.port_label(id)
            );
        }
    }
}

/// A request of the performance class, as it left.
#[derive(Debug, Clone, PartialEq)]
struct Sent {
    at: Instant,
    lid: u32,
    method: Method,
    attribute: AttributeId,
    ports: Vec<u8>,
    select: u32,
}

type OnSend = Box<dyn FnMut(&Sent) -> io::Result<bool> + Send>;
type OnReply = Box<dyn FnMut(AttributeId, &mut Vec<u8>) + Send>;

/// Stands between the sweeper and the simulator, and can meddle with performance MADs.
struct Tap {
    sim: Arc<Sim>,
    sent: Mutex<Vec<Sent>>,
    /// False loses the request.
    on_send: Mutex<OnSend>,
    on_reply: Mutex<OnReply>,
}

impl Tap {
    fn monitor(
        bench: &Bench,
        config: Config,
        change: impl FnOnce(&mut Options),
    ) -> (Arc<Self>, Monitor) {
        let tap = Arc::new(Self {
            sim: Arc::clone(&bench.sim),
            sent: Mutex::default(),
            on_send: Mutex::new(Box::new(|_| Ok(true))),
            on_reply: Mutex::new(Box::new(|_, _| {})),
        });
        let mut options = Options { interval: Duration::from_secs(10), ..Options::default() };
        change(&mut options);
        let driver =
            Driver::new(Port::new(Arc::clone(&tap), config), Arc::clone(&bench.stop)).unwrap();
        (tap, Monitor::start(driver, options).unwrap())
    }

    fn on_send(&self, meddle: impl FnMut(&Sent) -> io::Result<bool> + Send + 'static) {
        *self.on_send.lock().unwrap() = Box::new(meddle);
    }

    fn on_reply(&self, meddle: impl FnMut(AttributeId, &mut Vec<u8>) + Send + 'static) {
        *self.on_reply.lock().unwrap() = Box::new(meddle);
    }

    /// What was sent since the last call.
    fn take(&self) -> Vec<Sent> {
        std::mem::take(&mut self.sent.lock().unwrap())
    }
}

impl Transport for Tap {
    fn bind(&self, binding: &Binding) -> io::Result<()> {
        self.sim.bind(binding)
    }

    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        let header = MadHeader::parse(mad).unwrap();
        if header.class() == Class::PERF {
            let selection = Selection::parse(&mad[DATA_OFFSET..]).cloned().unwrap_or_default();
            let sent = Sent {
                at: self.now(),
                lid: to.lid.0,
                method: header.method(),
                attribute: header.attribute_id(),
                ports: selection.ports().iter().collect(),
                select: selection.select(),
            };
            self.sent.lock().unwrap().push(sent.clone());
            if !self.on_send.lock().unwrap()(&sent)? {
                return Ok(());
            }
        }
        self.sim.send(to, mad, timeout)
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let received = self.sim.receive(mad)?;
        if let (Some(Received::From(_)), Ok(header)) = (received, MadHeader::parse(mad))
            && header.class() == Class::PERF
        {
            self.on_reply.lock().unwrap()(header.attribute_id(), mad);
        }
        Ok(received)
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        self.sim.wait(timeout)
    }

    fn now(&self) -> Instant {
        self.sim.now()
    }
}

fn lid(monitor: &Monitor, target: &str) -> u32 {
    monitor.topology().lid_of(port(monitor.topology(), target)).unwrap().0
}
