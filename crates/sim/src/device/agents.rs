//! The open devices, the agents that each has registered, and what waits to be read from it.

use std::collections::VecDeque;

use fabwatch_wire::{Class, MadHeader};
use libc::{EINVAL, ENOMEM, ENOTTY};
use rustc_hash::FxHashMap;

use super::record::{Header, LONG, SHORT, bytes_at, native_word};
use super::rmpp;

pub(super) type ClientId = u32;

/// The kernel's limit on unread records.
const MAX_UNREAD: usize = 200_000;
/// Well inside a socket's buffer, which a message must fit.
const PIECE_LEN: usize = 32 << 10;

const REGISTER_AGENT: u32 = 1;
const UNREGISTER_AGENT: u32 = 2;
const ENABLE_PKEY: u32 = 3;
const REGISTER_AGENT2: u32 = 4;
const USER_RMPP: u32 = 1;
const CLASSES_WITH_OUI: std::ops::RangeInclusive<u8> = 0x30..=0x4F;

#[derive(Debug, Clone, Copy)]
pub(super) struct Agent {
    pub(super) client: ClientId,
    pub(super) id: u32,
    /// The top half of its requests' transaction ids.
    pub(super) stamp: u32,
    /// Whether long MADs are cut up and put together for it.
    pub(super) has_kernel_rmpp: bool,
    class: u8,
    version: u8,
    methods: u128,
    oui: u32,
}

#[derive(Debug)]
pub(super) struct Client {
    pub(super) pid: i32,
    pub(super) header_len: usize,
    /// The stamp of each agent, by its id.
    stamps: [Option<u32>; 32],
    /// The first registration fixes the header.
    has_registered: bool,
    /// Messages for its socket.
    pub(super) unread: VecDeque<Vec<u8>>,
}

impl Client {
    pub(super) fn agent_mask(&self) -> u32 {
        self.stamps.iter().rev().fold(0, |mask, stamp| mask << 1 | u32::from(stamp.is_some()))
    }

    /// Queues a record, in pieces if it is longer than a MAD of `max_mad_len` bytes.
    pub(super) fn push(&mut self, header: &Header, mad: &[u8], max_mad_len: usize) {
        let Ok(len) = u32::try_from(self.header_len + mad.len()) else { return };
        if self.unread.len() >= MAX_UNREAD {
            return;
        }
        let (first, rest) = mad.split_at(mad.len().min(max_mad_len));
        if !rest.is_empty() {
            self.unread.push_back(len.to_ne_bytes().into());
        }
        self.unread.push_back([&header.0[..self.header_len], first].concat());
        self.unread.extend(rest.chunks(PIECE_LEN).map(Vec::from));
    }
}

#[derive(Debug, Default)]
pub(super) struct Agents {
    pub(super) clients: FxHashMap<ClientId, Client>,
    by_stamp: FxHashMap<u32, Agent>,
    last_number: u32,
}

impl Agents {
    pub(super) fn open(&mut self, pid: i32) -> ClientId {
        let (id, unread) = (self.next_number(), VecDeque::new());
        let client =
            Client { pid, header_len: SHORT, stamps: [None; 32], has_registered: false, unread };
        self.clients.insert(id, client);
        id
    }

    pub(super) fn close(&mut self, id: ClientId) {
        self.clients.remove(&id);
        self.by_stamp.retain(|_, agent| agent.client != id);
    }

    pub(super) fn of_client(&self, client: &Client, id: u32) -> Option<Agent> {
        self.with_stamp((*client.stamps.get(id as usize)?)?)
    }

    pub(super) fn with_stamp(&self, stamp: u32) -> Option<Agent> {
        self.by_stamp.get(&stamp).copied()
    }

    /// The agent that has registered for a request.
    pub(super) fn serving(&self, header: &MadHeader, mad: &[u8]) -> Option<Agent> {
        let class = header.class().0;
        let oui = if CLASSES_WITH_OUI.contains(&class) { mad.get(36..40) } else { None };
        let oui = oui.map_or(0, |oui| u32::from_be_bytes(bytes_at(oui, 0)) & 0xFF_FFFF);
        let method = 1 << (header.method().0 & 0x7F);
        self.owner(class, header.class_version(), oui, method)
    }

    /// Carries out an ioctl. The error is an `errno`.
    pub(super) fn control(
        &mut self,
        id: ClientId,
        number: u32,
        argument: &mut [u8; 40],
    ) -> Result<(), i32> {
        let client = self.clients.get_mut(&id).ok_or(libc::EPIPE)?;
        match number {
            REGISTER_AGENT | REGISTER_AGENT2 => self.register(id, number, argument),
            UNREGISTER_AGENT => {
                let stamp = client.stamps.get_mut(native_word(argument, 0) as usize);
                self.by_stamp.remove(&stamp.and_then(Option::take).ok_or(EINVAL)?);
                Ok(())
            }
            ENABLE_PKEY if client.has_registered => Err(EINVAL),
            ENABLE_PKEY => {
                client.header_len = LONG;
                Ok(())
            }
            _ => Err(ENOTTY),
        }
    }

    fn register(&mut self, id: ClientId, number: u32, argument: &mut [u8; 40]) -> Result<(), i32> {
        let mask = |at| {
            let word = |at| u128::from(u64::from_ne_bytes(bytes_at(argument, at)));
            word(at) | word(at + 8) << 64
        };
        let (qp, [class, version], methods, oui, rmpp_version, flags) = if number == REGISTER_AGENT
        {
            let oui = u32::from_be_bytes(bytes_at(argument, 22)) & 0xFF_FFFF;
            (argument[20].into(), bytes_at(argument, 21), mask(4), oui, argument[26], 0)
        } else {
            let [qp, flags, oui] = [4, 12, 32].map(|at| native_word(argument, at));
            (qp, bytes_at(argument, 8), mask(16), oui, argument[36], flags)
        };
        let needs_oui = CLASSES_WITH_OUI.contains(&class);
        let oui = if needs_oui { oui } else { 0 };
        let fits_class = qp == u32::from(!Class(class).is_smp())
            && needs_oui == (oui != 0)
            && (rmpp_version == 0 || rmpp::data_offset(class).is_some());
        if qp > 1
            || flags & !USER_RMPP != 0
            || (class != 0 && !fits_class)
            || self.owner(class, version, oui, methods).is_some()
        {
            return Err(EINVAL);
        }
        let stamp = self.next_number();
        let client = self.clients.get_mut(&id).ok_or(libc::EPIPE)?;
        let free = (0..).zip(&mut client.stamps).find(|(_, stamp)| stamp.is_none());
        let (agent_id, slot) = free.ok_or(ENOMEM)?;
        *slot = Some(stamp);
        if !std::mem::replace(&mut client.has_registered, true) && number == REGISTER_AGENT2 {
            client.header_len = LONG;
        }
        let has_kernel_rmpp = rmpp_version != 0 && flags & USER_RMPP == 0;
        let agent = Agent {
            client: id,
            id: agent_id,
            stamp,
            has_kernel_rmpp,
            class,
            version,
            methods,
            oui,
        };
        self.by_stamp.insert(stamp, agent);
        argument[..4].copy_from_slice(&agent_id.to_ne_bytes());
        Ok(())
    }

    fn owner(&self, class: u8, version: u8, oui: u32, methods: u128) -> Option<Agent> {
        let is_owner = |agent: &&Agent| {
            (agent.class, agent.version, agent.oui) == (class, version, oui)
                && agent.methods & methods != 0
        };
        self.by_stamp.values().find(is_owner).copied()
    }

    fn next_number(&mut self) -> u32 {
        self.last_number = self.last_number.wrapping_add(1);
        self.last_number
    }
}
