//! What the kernel does between programs and a port: it stamps requests, times and repeats them,
//! and hands each MAD to the agent that waits for it. There is no I/O here.

use std::collections::{BTreeSet, VecDeque};

use fabwatch_mad::Address;
use fabwatch_wire::{Class, Layout, Lid, MadHeader, Method, Status};
use rustc_hash::FxHashMap;

use super::agents::{Agent, Agents, ClientId};
use super::record::Header;
use super::rmpp::{self, Receiving, Sending};
use super::trace::Trace;
use crate::counters::Time;
use crate::local::LocalPort;
use crate::network::{Network, Packet};

/// Past this many requests unanswered, or in agents' hands, more of them time out at once.
const MAX_OUTSTANDING: usize = 200_000;
/// Past this many unfinished long transfers, all are given up.
const MAX_TRANSFERS: usize = 1024;
const MIN_MAD_LEN: usize = 36;
const IB_MAD_LEN: usize = 256;
const OPA_BASE_VERSION: u8 = 0x80;
const SM_INFO: u16 = 0x20;

/// A transaction id and a class.
type Key = (u64, u8);

fn key_of(header: &MadHeader) -> Key {
    (header.transaction_id(), header.class().0)
}

#[derive(Debug)]
struct Pending {
    written: Header,
    request: MadHeader,
    deadline: Time,
    retries_left: u32,
    /// Kept only if it may be sent again.
    copy: Option<Packet>,
}

#[derive(Debug)]
pub(super) struct Kernel {
    pub(super) agents: Agents,
    pub(super) network: Network,
    pub(super) port: LocalPort,
    pub(super) trace: Option<Trace>,
    pending: FxHashMap<Key, Pending>,
    deadlines: BTreeSet<(Time, Key)>,
    /// What one program has sent to another.
    looped: VecDeque<Packet>,
    sending: FxHashMap<Key, (Address, Sending)>,
    receiving: FxHashMap<Key, Receiving>,
}

impl Kernel {
    pub(super) fn new(network: Network, trace: Option<Trace>) -> Self {
        Self {
            agents: Agents::default(),
            port: LocalPort::of(&network.fabric),
            network,
            trace,
            pending: FxHashMap::default(),
            deadlines: BTreeSet::new(),
            looped: VecDeque::new(),
            sending: FxHashMap::default(),
            receiving: FxHashMap::default(),
        }
    }

    /// When there is next something to do.
    pub(super) fn next_at(&self) -> Option<Time> {
        let deadline = self.deadlines.first().map(|(at, _)| *at);
        [self.network.next_at(), self.network.schedule.next_at(), deadline]
            .into_iter()
            .flatten()
            .min()
    }

    /// Takes what a program wrote. The preload library has refused what is dropped here.
    pub(super) fn write(&mut self, now: Time, client: ClientId, record: &[u8]) {
        let Some(client) = self.agents.clients.get(&client) else { return };
        let split = record.split_at_checked(client.header_len);
        let Some((written, mad)) = split.filter(|(_, mad)| mad.len() >= MIN_MAD_LEN) else {
            return;
        };
        let written = Header::written(written);
        let Some(agent) = self.agents.of_client(client, written.agent()) else { return };
        let mut packet = self.network.packet(written.destination(&self.port.pkeys), mad);
        let is_long = agent.has_kernel_rmpp && rmpp::active_offset(mad).is_some();
        if !is_long {
            let keeps_length = self.port.is_omni_path && mad[0] == OPA_BASE_VERSION;
            let len =
                if keeps_length { mad.len().min(self.port.max_mad_len()) } else { IB_MAD_LEN };
            packet.bytes.resize(len, 0);
        }

        if !packet.header().method().is_response() {
            packet.bytes[8..12].copy_from_slice(&agent.stamp.to_be_bytes());
            let request = packet.header().clone();
            if let Some(trace) = &mut self.trace {
                trace.record(now, client.pid, &request, packet.address.lid);
            }
            let outstanding = self.pending.len().max(self.network.queued.iter().sum());
            let has_room = outstanding < MAX_OUTSTANDING;
            if written.timeout() > 0 {
                let (wait, retries_left) =
                    if has_room { (written.timeout(), written.retries()) } else { (0, 0) };
                let copy = (retries_left > 0).then(|| packet.clone());
                self.expect(Pending { written, request, deadline: now + wait, retries_left, copy });
            }
            if !has_room {
                return;
            }
        }
        if is_long { self.send_long(now, packet) } else { self.transmit(now, packet) }
    }

    /// Lets everything up to `now` happen.
    pub(super) fn advance(&mut self, now: Time) {
        loop {
            self.network.advance(now);
            if let Some(packet) = self.network.arrived.pop_front() {
                // The simulated administrator's tables come whole.
                if rmpp::active_offset(&packet.bytes).is_some() {
                    self.send_long(now, packet);
                } else {
                    self.receive(now, packet);
                }
            } else if let Some(packet) = self.looped.pop_front() {
                self.receive(now, packet);
            } else if self.deadlines.first().is_some_and(|(at, _)| *at <= now) {
                self.expire_first(now);
            } else {
                return;
            }
        }
    }

    fn expect(&mut self, pending: Pending) {
        let (key, deadline) = (key_of(&pending.request), pending.deadline);
        if let Some(replaced) = self.pending.insert(key, pending) {
            self.deadlines.remove(&(replaced.deadline, key));
        }
        self.deadlines.insert((deadline, key));
    }

    fn expire_first(&mut self, now: Time) {
        let first = self.deadlines.pop_first().and_then(|(_, key)| self.pending.remove(&key));
        let Some(mut pending) = first else { return };
        let key = key_of(&pending.request);
        self.receiving.remove(&key);
        let Some(agent) = self.requester(key) else { return };
        match pending.copy.clone().filter(|_| pending.retries_left > 0) {
            Some(packet) => {
                pending.retries_left -= 1;
                pending.deadline = now + pending.written.timeout();
                self.expect(pending);
                if agent.has_kernel_rmpp && rmpp::active_offset(&packet.bytes).is_some() {
                    self.send_long(now, packet);
                } else {
                    self.transmit(now, packet);
                }
            }
            None => {
                pending.written.time_out();
                if let Some(client) = self.agents.clients.get_mut(&agent.client) {
                    client.push(&pending.written, pending.request.as_bytes(), IB_MAD_LEN);
                }
            }
        }
    }

    fn requester(&self, (transaction, _): Key) -> Option<Agent> {
        self.agents.with_stamp((transaction >> 32).try_into().ok()?)
    }

    fn send_long(&mut self, now: Time, packet: Packet) {
        let Some(offset) = rmpp::active_offset(&packet.bytes) else { return };
        if self.sending.len() >= MAX_TRANSFERS {
            self.sending.clear();
        }
        let Ok(key) = MadHeader::parse(&packet.bytes).map(key_of) else { return };
        self.continue_long(now, key, packet.address, Sending::new(packet.bytes, offset));
    }

    fn continue_long(&mut self, now: Time, key: Key, address: Address, mut transfer: Sending) {
        let segments: Vec<Vec<u8>> = std::iter::from_fn(|| transfer.next_segment()).collect();
        self.sending.insert(key, (address, transfer));
        for bytes in segments {
            self.transmit(now, Packet { address, bytes });
        }
    }

    fn transmit(&mut self, now: Time, mut packet: Packet) {
        let (hop_count, lid) = (packet.bytes[7], packet.address.lid);
        let header = packet.header().clone();
        let is_local = if header.class() == Class::SMP_DIRECTED {
            hop_count == 0 && (lid == Lid::PERMISSIVE || lid == self.port.lid)
        } else {
            lid == self.port.lid && lid != Lid(0)
        };
        // The adapter's own agents see a request before any program does.
        let is_the_adapters = header.class() == Class::PERF
            || (header.class().is_smp() && header.attribute_id().0 != SM_INFO);
        let is_for_a_program = is_local
            && (header.method().is_response()
                || self.sending.contains_key(&key_of(&header))
                || (!is_the_adapters && self.agents.serving(&header, &packet.bytes).is_some()));
        if is_for_a_program {
            self.looped.push_back(packet);
        } else {
            self.network.send(now, packet);
        }
    }

    fn receive(&mut self, now: Time, mut packet: Packet) {
        let Ok(header) = MadHeader::parse(&packet.bytes).cloned() else { return };
        let (key, offset) = (key_of(&header), rmpp::active_offset(&packet.bytes));
        if offset.is_some()
            && !rmpp::is_data(&packet.bytes)
            && let Some((address, mut transfer)) = self.sending.remove(&key)
        {
            if transfer.hear(&packet.bytes) {
                self.continue_long(now, key, address, transfer);
            }
            return;
        }
        let is_response = header.method().is_response();
        let agent = if is_response {
            self.requester(key)
        } else {
            self.agents.serving(&header, &packet.bytes)
        };
        let Some(agent) = agent else {
            if [Method::GET, Method::SET].contains(&header.method()) {
                packet.header().make_response(Status::UNSUPPORTED);
                self.looped.push_back(packet);
            }
            return;
        };
        if agent.has_kernel_rmpp
            && let Some(offset) = offset
        {
            let Some(whole) = self.reassemble(now, key, &packet, offset) else { return };
            packet.bytes = whole;
        }
        let is_expected = !is_response || self.settle(key);
        // A program that does its own RMPP gets every segment, though only the first was asked for.
        if is_expected || (offset.is_some() && !agent.has_kernel_rmpp) {
            self.deliver(agent, &packet);
        }
        self.network.recycle(packet);
    }

    /// Whether a request was waiting for this answer.
    fn settle(&mut self, key: Key) -> bool {
        self.pending.remove(&key).is_some_and(|was| self.deadlines.remove(&(was.deadline, key)))
    }

    fn reassemble(
        &mut self,
        now: Time,
        key: Key,
        packet: &Packet,
        offset: usize,
    ) -> Option<Vec<u8>> {
        if !rmpp::is_data(&packet.bytes) {
            self.receiving.remove(&key);
            return None;
        }
        if self.receiving.len() >= MAX_TRANSFERS {
            self.receiving.clear();
        }
        let (ack, is_whole) = self.receiving.entry(key).or_default().take(&packet.bytes, offset);
        if let Some(bytes) = ack {
            self.transmit(now, Packet { address: packet.address, bytes });
        }
        Some(self.receiving.remove(&is_whole.then_some(key)?)?.mad)
    }

    fn deliver(&mut self, agent: Agent, packet: &Packet) {
        let Some(client) = self.agents.clients.get_mut(&agent.client) else { return };
        let pkey_index = self.port.index_of(packet.address.pkey);
        let mut header = Header::received(agent.id, &packet.address, pkey_index, self.port.prefix);
        header.set_length((client.header_len + packet.bytes.len()).try_into().unwrap_or(u32::MAX));
        client.push(&header, &packet.bytes, self.port.max_mad_len());
    }
}
