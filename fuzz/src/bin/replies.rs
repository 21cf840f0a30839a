//! The simulator's replies, altered by the input, fed to discovery, sweeps, queries and clears.
//!
//! The first byte picks the technology and the command. An audit leaves discovery and counters alone.
//! Each six bytes after it are an [`Edit`].
#![no_main]

use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fabwatch_fuzz::{accepted, fabric, outputs};
use fabwatch_mad::wire::{AttributeId, Class, Layout, MadHeader, Method};
use fabwatch_mad::{Address, Binding, Received, Transport};
use fabwatch_monitor::Options;
use fabwatch_sim::Sim;
use fabwatch_sweep::{
    Attribute, ClearScope, Driver, Explorer, PortDetail, Query, Route, SweepError, clear, query,
};

/// Later replies are left alone, so that a fabric of ever new GUIDs has an end.
const ALTERED_REPLIES: usize = 1000;
/// So many requests to five nodes are a loop.
const RUNAWAY: usize = 100_000;
/// Most runs lose their device after so many requests, or switches of 255 ports would take all the time.
const SHORT_RUN: usize = 600;

struct Edit {
    /// The number of the first reply that it alters.
    first: usize,
    /// That reply alone, every later one with its attribute, or those of them from its LID.
    reach: u8,
    action: u8,
    offset: usize,
    value: u8,
    width: usize,
    subject: Option<(AttributeId, u32)>,
}

impl Edit {
    fn new([first, how, low, high, value, width]: [u8; 6]) -> Self {
        Self {
            first: first.into(),
            reach: how % 3,
            action: how / 3 % 6,
            // Mostly within 256 bytes, which is all of an InfiniBand MAD.
            offset: usize::from(low) + 256 * usize::from(high.saturating_sub(248)),
            value,
            width: 1 << (width % 4),
            subject: None,
        }
    }

    fn applies(&mut self, number: usize, subject: (AttributeId, u32)) -> bool {
        if number == self.first {
            self.subject = Some(subject);
            return true;
        }
        self.subject.is_some_and(|own| match self.reach {
            0 => false,
            1 => own.0 == subject.0,
            _ => own == subject,
        })
    }

    fn apply(&self, number: usize, mad: &mut Vec<u8>) {
        let bytes = mad.iter_mut().skip(self.offset).take(self.width);
        match self.action {
            0 | 1 => bytes.for_each(|byte| *byte = self.value),
            2 => bytes.for_each(|byte| *byte ^= self.value),
            3 => bytes.for_each(|byte| *byte = byte.wrapping_add(number as u8)),
            4 => bytes.for_each(|byte| *byte ^= number as u8 & self.value),
            _ => mad.resize(self.offset, self.value),
        }
    }
}

fn is_discovery_or_counters(header: &MadHeader) -> bool {
    // NodeDescription, NodeInfo, SwitchInfo and PortInfo.
    let is_discovery = [0x10, 0x11, 0x12, 0x15].contains(&header.attribute_id().0);
    header.class() == Class::PERF || (header.class().is_smp() && is_discovery)
}

struct Meddler {
    sim: Sim,
    may_set: bool,
    is_short: bool,
    is_audit: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    edits: Vec<Edit>,
    requests: usize,
    replies: usize,
}

impl Transport for Meddler {
    fn bind(&self, binding: &Binding) -> io::Result<()> {
        self.sim.bind(binding)
    }

    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        let header = MadHeader::parse(mad).unwrap();
        assert!(header.method() == Method::GET || (self.may_set && !header.class().is_smp()));
        let requests = &mut self.state.lock().unwrap().requests;
        *requests += 1;
        assert!(*requests < RUNAWAY);
        self.sim.send(to, mad, timeout)
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let received = self.sim.receive(mad)?;
        let State { edits, requests, replies } = &mut *self.state.lock().unwrap();
        if self.is_short && *requests > SHORT_RUN {
            return Err(io::ErrorKind::NotFound.into());
        }
        if let Some(Received::From(from)) = received
            && *replies < ALTERED_REPLIES
            && !(self.is_audit && is_discovery_or_counters(MadHeader::parse(mad).unwrap()))
        {
            let subject = (MadHeader::parse(mad).unwrap().attribute_id(), from.lid.0);
            for edit in edits {
                if edit.applies(*replies, subject) {
                    edit.apply(*replies, mad);
                }
            }
            *replies += 1;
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

/// What `topology`, `query` and `clear` do.
fn ask(driver: &Driver, may_set: bool) -> Result<(), SweepError> {
    let explorer = Explorer::discover(driver, PortDetail::OneEnd, <_>::default())?;
    let topology = explorer.topology();
    outputs::print_topology(topology);
    let ports = Vec::from_iter(topology.sorted_linked_ports().into_iter().take(2));
    let queries = Vec::from_iter(ports.iter().map(|port| Query {
        route: topology.lid_of(*port).map(Route::Lid),
        port: topology.port(*port).number,
    }));
    for (attribute, _) in Attribute::NAMES {
        let answers = accepted(query(driver, attribute, &queries));
        assert!(answers.is_none_or(|answers| answers.len() == queries.len()));
    }
    if may_set {
        assert_eq!(clear(driver, &explorer, &ports, ClearScope::Everything)?.len(), ports.len());
    }
    Ok(())
}

fn run(input: &[u8]) {
    let Some((&settings, edits)) = input.split_first() else { return };
    let [may_set, details, asks] = [1, 2, 3].map(|bit| settings >> bit & 1 != 0);
    let edits = edits.as_chunks().0.iter().take(24).copied().map(Edit::new).collect();
    let is_audit = settings >> 6 == 1;
    let driver = fabric::driver(Meddler {
        sim: fabric::simulator(fabric::technology(settings)),
        may_set,
        is_short: settings >> 4 != 0b1010 && !is_audit,
        is_audit,
        state: Mutex::new(State { edits, ..State::default() }),
    });
    let options = Options { details, clear_at: may_set.then_some(0.5), ..fabric::options() };
    accepted(match (is_audit, asks) {
        (true, _) => fabric::audit(driver, options),
        (_, true) => ask(&driver, may_set),
        _ => fabric::watch(driver, options),
    });
}

fn seeds() -> Vec<Vec<u8>> {
    // A status, and fields near the start of the data, in replies early and late.
    let mut seeds = Vec::new();
    for (settings, first) in (0..16).cycle().zip(0..=160) {
        let edits = [5, 67, 85].map(|offset| [first + offset % 7, first, offset, 0, 2, 0]);
        for settings in [settings, settings | 0x40] {
            seeds.push([&[settings], edits.as_flattened()].concat());
        }
    }
    seeds
}

libfuzzer_sys::fuzz_target!(init: fabwatch_fuzz::plant(seeds), |input: &[u8]| run(input));
