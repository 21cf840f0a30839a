//! Reads the physical layer and the chassis of NVIDIA's devices, from their registers, by Get alone.
//!
//! A node gets one request at a time. Nothing is required of it: what it refuses or ignores is
//! left out, and asked for again only rarely.

mod chassis;
mod devices;
mod errors;
mod module;
mod numbering;
mod queue;
mod reasons;

use std::time::Duration;

use fabwatch_model::{Gauge, Measurement, Measurements, NodeId, PortId, Topology};
use fabwatch_wire::ib::vendor::{self, PortIndex, Register};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use self::devices::Devices;
use self::errors::ErrorBaselines;
pub(crate) use self::module::{Texts, dbm_of_microwatts};
pub use self::numbering::Numbering;
use self::numbering::PortNumbers;
use self::queue::{Question, Queue, Reply};
use crate::{Addresses, Driver, SweepError};

/// From this rate before correction on, a port is worth its histogram and the rest.
const SUSPICIOUS_BER: f64 = 1e-7;

/// How much is read of a port.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Only its error counts once more, for their differences.
    Errors,
    /// Its error counts and its module, and the rest if those look bad.
    Usual,
    Everything,
}

/// One round of reading.
#[derive(Debug)]
pub struct Survey<'a> {
    pub topology: &'a Topology,
    /// With the port of an agent, its node is read too. A node's ports are read in this order.
    pub ports: &'a [(PortId, Depth)],
    pub wants_ports: bool,
    pub wants_chassis: bool,
    /// By the driver's clock. Nothing is sent after the deadline.
    pub began: Duration,
    pub deadline: Duration,
    /// The calendar time at which that clock read 0.
    pub epoch: Timestamp,
}

#[derive(Debug, Default)]
pub struct RegisterReader {
    devices: Devices,
    numbers: PortNumbers,
    baselines: ErrorBaselines,
    texts: Texts,
}

/// What has been read so far of the port that a node is being asked about.
#[derive(Debug, Default)]
struct Draft {
    measurement: Measurement,
    depth: Option<Depth>,
    index: Option<PortIndex>,
    bins: Option<vendor::HistogramBins>,
}

impl RegisterReader {
    /// For a node that may have restarted, perhaps into other firmware.
    pub fn forget(&mut self, node: NodeId) {
        self.devices.forget(node);
        self.numbers.forget(node);
    }

    /// How the registers of this node's model are told which port is meant, once that is known.
    pub fn numbering(&self, topology: &Topology, node: NodeId) -> Option<Numbering> {
        self.numbers.of_model(topology.node(node))
    }

    /// Gives `done` each port that was dealt with, and all that is now known of it.
    pub fn read(
        &mut self,
        driver: &Driver,
        survey: &Survey<'_>,
        known: &Measurements,
        mut done: impl FnMut(PortId, Measurement),
    ) -> Result<(), SweepError> {
        let (topology, addresses) = (survey.topology, Addresses::new(survey.topology));
        let mut agents = Vec::from_iter(survey.ports.iter().map(|(it, _)| topology.agent_of(*it)));
        agents.dedup();
        let queues = agents.iter().filter_map(|it| Some(Queue::new(*it, addresses.of(*it).ok()?)));
        let mut queues: FxHashMap<PortId, Queue> = queues.map(|it| (it.agent, it)).collect();
        let in_order = Vec::from_iter(agents.iter().filter_map(|it| queues.remove(it)));
        let mut queues = self.devices.keep_able(driver, survey, in_order)?;
        if survey.wants_ports {
            self.numbers.learn(driver, survey, &queues)?;
        }

        let places: FxHashMap<PortId, usize> = queues.iter().map(|it| it.agent).zip(0..).collect();
        let mut depths = FxHashMap::default();
        for &(port, depth) in survey.ports {
            let queue = places.get(&topology.agent_of(port)).map(|place| &mut queues[*place]);
            match queue {
                Some(queue)
                    if !survey.wants_ports || self.numbers.is_settled(topology, queue.agent) =>
                {
                    queue.waiting.push_back(port);
                    depths.insert(port, depth);
                }
                None if self.devices.is_known(topology, port)
                    || driver.elapsed() < survey.deadline =>
                {
                    done(port, self.devices.inventory(topology, port, survey));
                }
                _ => {}
            }
        }
        queues.sort_by_key(|queue| std::cmp::Reverse(queue.waiting.len()));
        let mut drafts = Vec::from_iter(queues.iter().map(|_| Draft::default()));
        queue::run(driver, survey, &mut queues, |place, queue, reply| {
            let draft = &mut drafts[place];
            if let Some(reply) = reply {
                self.take(driver, survey, queue, draft, &reply);
            }
            while queue.questions.is_empty() {
                if let Some(port) = queue.current.take() {
                    let mut measurement = std::mem::take(draft).measurement;
                    measurement.time = survey.epoch + driver.elapsed();
                    done(port, measurement);
                }
                let Some(port) = queue.waiting.pop_front() else { return };
                queue.current = Some(port);
                *draft = self.begin(survey, queue, depths[&port], known.get(port).map(|it| &**it));
                self.devices.drop_avoided(driver, topology, queue);
            }
        })
    }

    fn begin(
        &self,
        survey: &Survey<'_>,
        queue: &mut Queue,
        depth: Depth,
        known: Option<&Measurement>,
    ) -> Draft {
        let (topology, port) = (survey.topology, queue.current.unwrap_or(queue.agent));
        let index = if survey.wants_ports { self.numbers.index(topology, port) } else { None };
        let mut draft = Draft { depth: Some(depth), index, ..Draft::default() };
        if depth == Depth::Errors {
            draft.measurement = known.cloned().unwrap_or_default();
            if let Some((index, _)) = index.zip(draft.measurement.get(Gauge::RawBer)) {
                queue.ask(Register::BitErrors(index));
            }
            return draft;
        }
        if port == queue.agent {
            draft.measurement = self.devices.inventory(topology, port, survey);
            if survey.wants_chassis {
                chassis::ask(topology.node_of(port), queue);
            }
        }
        if let Some(index) = index {
            queue.ask(Register::LinkStatus(index));
        }
        draft
    }

    fn take(
        &mut self,
        driver: &Driver,
        survey: &Survey<'_>,
        queue: &mut Queue,
        draft: &mut Draft,
        reply: &Reply<'_>,
    ) {
        let (topology, port) = (survey.topology, queue.current.unwrap_or(queue.agent));
        self.devices.note(driver, topology, queue, reply);
        if let (Question::Register(register), Ok(bytes)) = (reply.question, reply.result) {
            let measurement = &mut draft.measurement;
            let lanes = topology.link_rate(port).map_or(4, |rate| rate.width);
            let taken = match register {
                Register::LinkStatus(index) => vendor::page(bytes).map(|status| {
                    if numbering::agrees(topology, port, status) {
                        reasons::store_fec(
                            topology.port(port),
                            status,
                            measurement,
                            &mut self.texts,
                        );
                        ask_about_link(topology, port, index, queue);
                    } else {
                        // It may be another port's, or the link has just changed.
                        draft.index = None;
                    }
                }),
                Register::BitErrors(_) => vendor::page(bytes).map(|counts| {
                    self.baselines.store_rates(port, topology.link_rate(port), counts, measurement);
                    let is_suspect = measurement.get(Gauge::RawBer) >= Some(SUSPICIOUS_BER);
                    if let Some(index) = draft.index
                        && (is_suspect || draft.depth == Some(Depth::Everything))
                    {
                        ask_about_corrections(index, queue);
                    }
                }),
                Register::Retransmissions(_) => vendor::page(bytes)
                    .map(|counts| self.baselines.store_retransmissions(port, counts, measurement)),
                Register::HistogramBins(_) => vendor::register(bytes)
                    .map(|bins: &vendor::HistogramBins| draft.bins = Some(bins.clone())),
                Register::Histogram(_) => vendor::page(bytes).map(|counts| {
                    self.baselines.store_histogram(port, draft.bins.as_ref(), counts, measurement);
                }),
                Register::Module(index) => vendor::page(bytes).map(|info| {
                    let is_fine = vendor::has_microwatts(bytes);
                    module::store(info, is_fine, lanes, measurement, &mut self.texts);
                    if !topology.port(port).is_linked() && measurement.module().is_some() {
                        queue.ask(Register::Diagnosis(index));
                        queue.ask(Register::LastDown(index));
                    }
                }),
                Register::Diagnosis(_) => vendor::page(bytes)
                    .map(|it| reasons::store_diagnosis(it, measurement, &mut self.texts)),
                Register::LastDown(_) => vendor::page(bytes)
                    .map(|it| reasons::store_last_down(it, measurement, &mut self.texts)),
                _ => chassis::store(register, bytes, queue, measurement),
            };
            debug_assert!(taken.is_ok(), "the engine has checked the reply's length");
        }
        self.devices.drop_avoided(driver, topology, queue);
    }
}

fn ask_about_link(topology: &Topology, port: PortId, index: PortIndex, queue: &mut Queue) {
    queue.ask(Register::Module(index));
    if topology.port(port).is_linked() {
        queue.ask(Register::BitErrors(index));
    } else if topology.port(port).last_peer.is_some() {
        // Its cable may have been pulled, and then there is no module to lead to this.
        queue.ask(Register::LastDown(index));
    }
}

fn ask_about_corrections(index: PortIndex, queue: &mut Queue) {
    let registers = [
        Register::Retransmissions,
        Register::HistogramBins,
        Register::Histogram,
        Register::Diagnosis,
        Register::LastDown,
    ];
    for register in registers {
        queue.ask(register(index));
    }
}
