//! Carries requests to agents that serve one at a time, and replies back, with the faults between.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use fabwatch_mad::{Address, MAX_MAD_LEN};
use fabwatch_model::PortId;
use fabwatch_wire::ib::DATA_OFFSET;
use fabwatch_wire::ib::perf::{PerfAttribute, PerfMad, PortCountersExtended};
use fabwatch_wire::ib::smp::Smp;
use fabwatch_wire::opa::LIMITED_MANAGEMENT_KEY;
use fabwatch_wire::opa::perf::{ErrorInfo, ErrorPortCounters, FAILED, PortBlock};
use fabwatch_wire::{AttributeId, Class, Layout, Lid, MadHeader, Method, Status};
use slab::Slab;

use crate::counters::Time;
use crate::fabric::Fabric;
use crate::faults::{Schedule, nanoseconds};
use crate::scenario::{Clearing, Requests};
use crate::{ib, opa};

/// The longest that a reordered or repeated reply is held back; past the first resend.
const MAX_DELAY: Time = 60_000_000;
const MAX_SPARE: usize = 1024;

/// What the fabric saw of its client: the other side of the sweeper's own statistics.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Observed {
    pub smps: u64,
    pub performance_mads: u64,
    /// For the subnet administrator, and for the vendor's registers.
    pub other_mads: u64,
    /// Those of the vendor's class that would clear something or change a real device.
    pub harmful: u64,
    /// Requests with any method but Get.
    pub sets: u64,
    /// The most requests that were in agents' hands at once: SMPs, others, and others at one node.
    pub peak_smps: usize,
    pub peak_performance: usize,
    pub peak_at_one_agent: usize,
    /// How many are there now.
    pub in_agents_hands: usize,
}

#[derive(Debug, Clone)]
pub(crate) struct Packet {
    /// The agent's address, on the way there and back.
    pub(crate) address: Address,
    pub(crate) bytes: Vec<u8>,
}

impl Packet {
    pub(crate) fn header(&mut self) -> &mut MadHeader {
        MadHeader::parse_mut(&mut self.bytes).expect("a MAD holds a header")
    }
}

#[derive(Debug)]
enum InTransit {
    /// It entered its node by this port, and is served when it falls due.
    Request(PortId, Packet),
    Reply(Packet),
}

#[derive(Debug, Clone, Copy, Default)]
struct Queue {
    free_at: Time,
    len: usize,
}

#[derive(Debug)]
pub(crate) struct Network {
    pub(crate) fabric: Fabric,
    pub(crate) schedule: Schedule,
    pub(crate) random: fastrand::Rng,
    pub(crate) observed: Observed,
    pub(crate) arrived: VecDeque<Packet>,
    in_transit: Slab<InTransit>,
    /// When, in what order among equals, and what.
    due: BinaryHeap<Reverse<(Time, u64, usize)>>,
    sequence: u64,
    /// For each node its performance agent, then its subnet management agent.
    queues: Vec<[Queue; 2]>,
    pub(crate) queued: [usize; 2],
    /// Buffers for packets, so that a steady stream allocates nothing.
    spare: Vec<Vec<u8>>,
}

impl Network {
    pub(crate) fn new(fabric: Fabric, seed: u64) -> Self {
        Self {
            queues: vec![Default::default(); fabric.topology.node_slots()],
            fabric,
            schedule: Schedule::default(),
            random: fastrand::Rng::with_seed(seed),
            observed: Observed::default(),
            arrived: VecDeque::new(),
            in_transit: Slab::new(),
            due: BinaryHeap::new(),
            sequence: 0,
            queued: [0; 2],
            spare: Vec::new(),
        }
    }

    pub(crate) fn packet(&mut self, address: Address, mad: &[u8]) -> Packet {
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.clear();
        bytes.extend_from_slice(mad);
        Packet { address, bytes }
    }

    pub(crate) fn recycle(&mut self, packet: Packet) {
        if self.spare.len() < MAX_SPARE && packet.bytes.capacity() <= 2 * MAX_MAD_LEN {
            self.spare.push(packet.bytes);
        }
    }

    /// When a packet next moves.
    pub(crate) fn next_at(&self) -> Option<Time> {
        self.due.peek().map(|Reverse((at, ..))| *at)
    }

    /// Lets everything up to `now` happen, in order.
    pub(crate) fn advance(&mut self, now: Time) {
        loop {
            let packet_at = self.next_at().filter(|at| *at <= now);
            if self.schedule.next_at().is_some_and(|at| at <= packet_at.unwrap_or(now)) {
                self.schedule.step(&mut self.fabric);
                continue;
            }
            let Some(Reverse((at, _, key))) = packet_at.and_then(|_| self.due.pop()) else {
                return;
            };
            match self.in_transit.remove(key) {
                InTransit::Reply(packet) => self.arrived.push_back(packet),
                InTransit::Request(entry, mut packet) => {
                    let agent = usize::from(packet.header().class().is_smp());
                    self.queues[self.fabric.topology.port(entry).node.index()][agent].len -= 1;
                    self.queued[agent] -= 1;
                    self.serve(at, entry, packet);
                }
            }
        }
    }

    pub(crate) fn send(&mut self, now: Time, mut packet: Packet) {
        let header = packet.header().clone();
        let is_smp = header.class().is_smp();
        *match header.class() {
            _ if is_smp => &mut self.observed.smps,
            Class::PERF => &mut self.observed.performance_mads,
            _ => &mut self.observed.other_mads,
        } += 1;
        self.observed.harmful += u64::from(crate::physical::is_harmful(&packet.bytes));
        self.observed.sets += u64::from(header.method() != Method::GET);

        let origin = self.fabric.origin;
        let entry = match header.class() {
            _ if self.fabric.is_omni_path() => opa::entry(&mut self.fabric, &mut packet),
            Class::SMP_DIRECTED => Smp::parse(&packet.bytes)
                .ok()
                .and_then(|smp| self.fabric.follow(origin, &smp.path().ok()?)),
            _ => self.fabric.recipient(packet.address.lid),
        };
        let Some(entry) = entry.filter(|_| !header.method().is_response()) else { return };
        let node = self.fabric.topology.port(entry).node.index();
        let behaviour = &self.fabric.behaviours[node];
        let is_ignored = behaviour.silent_to.is_some_and(|requests| ignores(requests, &header));
        let (latency, loss) = (nanoseconds(behaviour.latency), behaviour.loss);
        if is_ignored || self.happens(loss) {
            return;
        }
        if latency == 0 {
            return self.serve(now, entry, packet);
        }
        let agent = usize::from(is_smp);
        let queue = &mut self.queues[node][agent];
        *queue =
            Queue { free_at: queue.free_at.max(now).saturating_add(latency), len: queue.len + 1 };
        let Queue { free_at, len } = *queue;
        self.queued[agent] += 1;
        let observed = &mut self.observed;
        observed.peak_performance = observed.peak_performance.max(self.queued[0]);
        observed.peak_smps = observed.peak_smps.max(self.queued[1]);
        observed.peak_at_one_agent = observed.peak_at_one_agent.max(if is_smp { 0 } else { len });
        self.hold(free_at, InTransit::Request(entry, packet));
    }

    fn serve(&mut self, now: Time, entry: PortId, mut packet: Packet) {
        let behaviour =
            self.fabric.behaviours[self.fabric.topology.port(entry).node.index()].clone();
        let is_clear =
            (packet.header().class(), packet.header().method()) == (Class::PERF, Method::SET);
        let (clearing, is_omni_path) =
            (behaviour.clearing.filter(|_| is_clear), self.fabric.is_omni_path());
        let status = match clearing {
            _ if self.happens(behaviour.busy) => Some(Status::BUSY),
            Some(Clearing::Refused) => {
                Some(if is_omni_path { FAILED } else { Status::UNSUPPORTED })
            }
            Some(Clearing::Lost) => None,
            Some(Clearing::Ignored) => Some(Status::OK),
            _ if is_omni_path => opa::answer(&mut self.fabric, now, entry, &mut packet),
            _ => ib::answer(&mut self.fabric, now, entry, &mut packet),
        };
        let Some(status) = status.filter(|_| clearing != Some(Clearing::Unconfirmed)) else {
            return;
        };
        if is_omni_path && !self.fabric.topology.node_of(entry).is_switch() {
            packet.address.pkey = Some(LIMITED_MANAGEMENT_KEY);
        }
        packet.header().make_response(status);
        if self.happens(behaviour.wrong_reply) {
            self.falsify(&mut packet);
        }
        if self.happens(behaviour.truncate) {
            packet.bytes.truncate(self.random.usize(..packet.bytes.len()));
        }
        if self.happens(behaviour.duplicate) {
            self.delay(now, packet.clone());
        }
        if self.happens(behaviour.reorder) {
            self.delay(now, packet)
        } else {
            self.arrived.push_back(packet)
        }
    }

    /// Makes a reply answer something else, with data that would be noticed if it were believed.
    fn falsify(&mut self, packet: &mut Packet) {
        for byte in packet.bytes.iter_mut().skip(DATA_OFFSET + 4).take(60) {
            *byte = 0x5A;
        }
        let is_directed = packet.address.lid == Lid::PERMISSIVE;
        let names_port = packet.header().class() == Class::PERF
            && packet.header().attribute_id() != AttributeId(1);
        match self.random.u8(..4) {
            0 if !is_directed => packet.address.lid.0 += 1,
            1 if names_port && self.fabric.is_omni_path() => {
                opa::falsify_port(&mut packet.bytes, self.random.bool())
            }
            1 if names_port => {
                let mad = PerfMad::parse_mut(&mut packet.bytes).expect("a whole MAD");
                mad.set_port_select(mad.port_select() ^ 1);
            }
            2 => packet.bytes[12] ^= 0x40,
            _ => {
                let header = packet.header();
                header.set_attribute_id(AttributeId(header.attribute_id().0 ^ 0x0F));
            }
        }
    }

    fn delay(&mut self, now: Time, packet: Packet) {
        let at = now + self.random.u64(..MAX_DELAY);
        self.hold(at, InTransit::Reply(packet));
    }

    fn hold(&mut self, until: Time, item: InTransit) {
        self.sequence += 1;
        self.due.push(Reverse((until, self.sequence, self.in_transit.insert(item))));
    }

    fn happens(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.random.f64() < probability
    }
}

fn ignores(requests: Requests, header: &MadHeader) -> bool {
    let (is_smp, attribute) = (header.class().is_smp(), header.attribute_id());
    match requests {
        Requests::All => true,
        Requests::Counters => !is_smp && header.class() != Class::SA,
        Requests::Registers => header.class() == fabwatch_wire::ib::vendor::CLASS,
        Requests::ExtendedCounters => !is_smp && attribute == PortCountersExtended::ID,
        Requests::ErrorCounters => !is_smp && attribute == ErrorPortCounters::ID,
        Requests::ErrorInfo => !is_smp && attribute == ErrorInfo::ID,
        Requests::LidRoutedSmps => header.class() == Class::SMP,
    }
}
