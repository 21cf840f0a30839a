//! A reliable connection of the adapter, with its completion queue and the channel that signals it.

use std::io;
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::Loss;
use super::abi::{self, Gid};
use super::adapter::{Domain, done, made};
use crate::Result;

/// More than the frames, notes, loans and fetch of a link can fill.
const SEND_DEPTH: u32 = 128;
const RECEIVE_DEPTH: u32 = 64;
const COMPLETIONS: i32 = (SEND_DEPTH + RECEIVE_DEPTH).cast_signed();
/// Enough for a header and a message of 64 bytes.
const INLINE: u32 = 112;
/// Soft-RoCE takes 7 to mean for ever.
const RETRIES: u8 = 6;

/// What a work request was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Receive(u8),
    Frame,
    Note,
    Fetch,
    Bind,
    Unbind,
}

impl Purpose {
    fn id(self) -> u64 {
        match self {
            Self::Receive(slot) => slot.into(),
            Self::Frame => 256,
            Self::Note => 257,
            Self::Fetch => 258,
            Self::Bind => 259,
            Self::Unbind => 260,
        }
    }

    pub fn of(completion: &abi::Wc) -> Self {
        let mut sends =
            [Self::Frame, Self::Note, Self::Fetch, Self::Bind, Self::Unbind].into_iter();
        let send = sends.find(|purpose| purpose.id() == completion.wr_id);
        send.unwrap_or(Self::Receive(completion.wr_id.to_le_bytes()[0]))
    }
}

/// What a peer needs in order to connect to a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueuePairAddress {
    pub(super) number: u32,
    first_packet: u32,
    lid: u16,
    mtu: u8,
    pub is_ethernet: bool,
    needs_gid: bool,
    gid: Gid,
}

impl QueuePairAddress {
    pub const SIZE: usize = 28;

    pub fn to_bytes(self) -> Vec<u8> {
        let flags = u8::from(self.is_ethernet) | u8::from(self.needs_gid) << 1;
        let (number, first) = (self.number.to_be_bytes(), self.first_packet.to_be_bytes());
        [&number[..], &first, &self.lid.to_be_bytes(), &[self.mtu, flags], &self.gid.0].concat()
    }

    pub fn from_bytes(bytes: [u8; Self::SIZE]) -> Option<Self> {
        let [0, n1, n2, n3, 0, p1, p2, p3, l0, l1, mtu, flags @ 0..4, gid @ ..] = bytes else {
            return None;
        };
        let address = Self {
            number: u32::from_be_bytes([0, n1, n2, n3]),
            first_packet: u32::from_be_bytes([0, p1, p2, p3]),
            lid: u16::from_be_bytes([l0, l1]),
            mtu,
            is_ethernet: flags & 1 != 0,
            needs_gid: flags & 2 != 0,
            gid: Gid(gid),
        };
        // Queue pairs 0 and 1 are the fabric's own, and a group is not a peer.
        let is_one_peer = address.number > 1 && address.lid < 0xC000 && gid[0] != 0xFF;
        (is_one_peer && (abi::MTU_256..=abi::MTU_4096).contains(&mtu)).then_some(address)
    }
}

/// The exponent of the longest wait for an acknowledgement whose every try fits in `timeout`.
fn acknowledgement_wait(timeout: Duration) -> u8 {
    let units = timeout.as_nanos() / (4096 * (u128::from(RETRIES) + 1));
    // Beyond 20, which is 4 s, one lost packet would look like a hang.
    units.max(2).ilog2().min(20).to_le_bytes()[0]
}

#[derive(Debug)]
pub(super) struct QueuePair {
    pub domain: Arc<Domain>,
    /// Each is null until it is made.
    channel: *mut abi::CompChannel,
    cq: *mut abi::Cq,
    raw: *mut abi::Qp,
    inline: u32,
    gid_index: u8,
    pub address: QueuePairAddress,
}

// SAFETY: libibverbs is thread-safe, and these are freed only by `drop`.
unsafe impl Send for QueuePair {}

impl QueuePair {
    /// The outer error is the port's, and the inner one the system's.
    pub fn new(domain: &Arc<Domain>) -> Result<io::Result<Self>> {
        let adapter = &domain.adapter;
        let (port, (gid_index, gid)) =
            (adapter.query()?, adapter.port.source(Some(adapter.gid_index))?);
        let pkey_index = adapter.port.pkey_index(adapter.pkey)?;
        let is_ethernet = port.link_layer == abi::LINK_LAYER_ETHERNET;
        let address = QueuePairAddress {
            number: 0,
            first_packet: getrandom::u32().unwrap_or(0) >> 8,
            lid: port.lid,
            mtu: port.active_mtu.to_le_bytes()[0].min(abi::MTU_4096),
            is_ethernet,
            needs_gid: is_ethernet || port.flags & abi::QPF_GRH_REQUIRED != 0 || adapter.needs_gid,
            gid,
        };
        let (channel, cq, raw) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        let mut pair =
            Self { domain: domain.clone(), channel, cq, raw, inline: 0, gid_index, address };
        Ok(pair.create(pkey_index).map(|()| pair))
    }

    fn create(&mut self, pkey_index: u16) -> io::Result<()> {
        let adapter = &self.domain.adapter;
        let (library, context) = (adapter.library, adapter.context.as_ptr());
        // SAFETY: each object is made from live ones, and is checked before it is used.
        unsafe {
            self.channel = made((library.create_comp_channel)(context))?.as_ptr();
            rustix::fs::fcntl_setfl(self.signal(), rustix::fs::OFlags::NONBLOCK)?;
            let cq = (library.create_cq)(context, COMPLETIONS, ptr::null_mut(), self.channel, 0);
            self.cq = made(cq)?.as_ptr();
            let create = |max_inline_data| {
                let mut wanted = abi::QpInitAttr {
                    send_cq: cq,
                    recv_cq: cq,
                    max_send_wr: SEND_DEPTH,
                    max_recv_wr: RECEIVE_DEPTH,
                    max_send_sge: 1,
                    max_recv_sge: 1,
                    max_inline_data,
                    qp_type: abi::QPT_RC,
                    ..Default::default()
                };
                let raw = made((library.create_qp)(self.domain.raw.as_ptr(), &raw mut wanted));
                raw.map(|raw| (raw.as_ptr(), wanted.max_inline_data.min(max_inline_data)))
            };
            (self.raw, self.inline) = create(INLINE).or_else(|_| create(0))?;
            self.address.number = (*self.raw).qp_num;
        }
        let start = abi::QpAttr {
            qp_state: abi::QPS_INIT,
            pkey_index,
            port_num: adapter.port.number,
            // The peer can never write, and can read only with the key of a loan.
            qp_access_flags: abi::ACCESS_REMOTE_READ,
            ..Default::default()
        };
        self.modify(start, abi::QP_PKEY_INDEX | abi::QP_PORT | abi::QP_ACCESS_FLAGS)
    }

    fn modify(&self, mut to: abi::QpAttr, fields: u32) -> io::Result<()> {
        let modify = self.domain.adapter.library.modify_qp;
        // SAFETY: the queue pair is live.
        done(unsafe { modify(self.raw, &raw mut to, abi::QP_STATE | fields) })
    }

    /// Sends will fail once the peer's adapter has been silent for about `timeout`.
    pub fn connect(&self, peer: &QueuePairAddress, timeout: Duration) -> io::Result<()> {
        let path = abi::AhAttr {
            dgid: peer.gid,
            sgid_index: self.gid_index,
            hop_limit: 64,
            traffic_class: self.domain.adapter.traffic_class,
            dlid: peer.lid,
            sl: self.domain.adapter.sl,
            is_global: (self.address.needs_gid || peer.needs_gid).into(),
            port_num: self.domain.adapter.port.number,
            ..Default::default()
        };
        let settings = abi::QpAttr {
            ah_attr: path,
            path_mtu: self.address.mtu.min(peer.mtu).into(),
            dest_qp_num: peer.number,
            rq_psn: peer.first_packet,
            sq_psn: self.address.first_packet,
            max_rd_atomic: 1,
            max_dest_rd_atomic: 1,
            timeout: acknowledgement_wait(timeout),
            retry_cnt: RETRIES,
            // Credits see to it that a receive is posted, so this is not 7, which means for ever.
            rnr_retry: 6,
            min_rnr_timer: 20,
            ..Default::default()
        };
        let to_receive = abi::QP_AV | abi::QP_PATH_MTU | abi::QP_DEST_QPN | abi::QP_RQ_PSN;
        let to_answer = abi::QP_MAX_DEST_RD_ATOMIC | abi::QP_MIN_RNR_TIMER;
        self.modify(abi::QpAttr { qp_state: abi::QPS_RTR, ..settings }, to_receive | to_answer)?;
        let to_retry = abi::QP_TIMEOUT | abi::QP_RETRY_CNT | abi::QP_RNR_RETRY;
        let to_send = abi::QP_SQ_PSN | abi::QP_MAX_QP_RD_ATOMIC;
        self.modify(abi::QpAttr { qp_state: abi::QPS_RTS, ..settings }, to_send | to_retry)
    }

    /// Abandons everything that is posted.
    pub fn halt(&self) {
        // It fails only if the adapter is gone.
        let _ = self.modify(abi::QpAttr { qp_state: abi::QPS_ERR, ..Default::default() }, 0);
    }

    /// The adapter checks `piece` against its key, so only registered memory is ever touched.
    pub fn post(
        &self,
        purpose: Purpose,
        mut request: abi::SendWr,
        mut piece: Option<abi::Sge>,
    ) -> Result<(), Loss> {
        request.wr_id = purpose.id();
        request.send_flags = abi::SEND_SIGNALED;
        if let Some(piece) = &mut piece {
            if purpose == Purpose::Frame && piece.length <= self.inline {
                request.send_flags |= abi::SEND_INLINE;
            }
            request.sg_list = piece;
            request.num_sge = 1;
        }
        let post = self.domain.adapter.calls.post_send.ok_or(Loss::Failed)?;
        // SAFETY: the queue pair and what the request names are live. A frame is in its arena.
        done(unsafe { post(self.raw, &raw mut request, &mut ptr::null_mut()) })
            .map_err(|_| Loss::Failed)
    }

    pub fn post_receive(&self, slot: u8, mut piece: abi::Sge) -> Result<(), Loss> {
        let (wr_id, sg_list) = (Purpose::Receive(slot).id(), &raw mut piece);
        let mut request = abi::RecvWr { wr_id, sg_list, num_sge: 1, ..Default::default() };
        let post = self.domain.adapter.calls.post_recv.ok_or(Loss::Failed)?;
        // SAFETY: the queue pair is live, and the request is read only during the call.
        done(unsafe { post(self.raw, &raw mut request, &mut ptr::null_mut()) })
            .map_err(|_| Loss::Failed)
    }

    pub fn poll<'a>(&self, into: &'a mut [abi::Wc; 8]) -> Result<&'a [abi::Wc], Loss> {
        let poll = self.domain.adapter.calls.poll_cq.ok_or(Loss::Failed)?;
        // SAFETY: the queue is live, and there is room for that many.
        let count = unsafe { poll(self.cq, 8, into.as_mut_ptr()) };
        usize::try_from(count).ok().and_then(|count| into.get(..count)).ok_or(Loss::Failed)
    }

    /// Readable from the first completion after `request_signal`, until `clear_signal`.
    pub fn signal(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel is live, and owns the descriptor.
        unsafe { BorrowedFd::borrow_raw((*self.channel).fd) }
    }

    pub fn request_signal(&self) -> Result<(), Loss> {
        let request = self.domain.adapter.calls.req_notify_cq.ok_or(Loss::Failed)?;
        // SAFETY: the queue is live.
        done(unsafe { request(self.cq, 0) }).map_err(|_| Loss::Failed)
    }

    /// It fails if the adapter has been removed.
    pub fn clear_signal(&self) -> Result<(), Loss> {
        let library = self.domain.adapter.library;
        // SAFETY: the channel is live and has only this queue, whose every event is acknowledged.
        unsafe {
            while (library.get_cq_event)(self.channel, &mut ptr::null_mut(), &mut ptr::null_mut())
                == 0
            {
                (library.ack_cq_events)(self.cq, 1);
            }
        }
        match io::Error::last_os_error().kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted => Ok(()),
            _ => Err(Loss::Failed),
        }
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        let library = self.domain.adapter.library;
        // SAFETY: each is live if it is not null, and goes before what it was made from.
        unsafe {
            if !self.raw.is_null() {
                (library.destroy_qp)(self.raw);
            }
            if !self.cq.is_null() {
                (library.destroy_cq)(self.cq);
            }
            if !self.channel.is_null() {
                (library.destroy_comp_channel)(self.channel);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_survives_the_wire_and_one_that_names_no_single_peer_is_refused() {
        let gid = Gid([0xFE; 16]);
        let (is_ethernet, needs_gid) = (false, true);
        let address = QueuePairAddress {
            number: 17,
            first_packet: 5,
            lid: 9,
            mtu: 5,
            is_ethernet,
            needs_gid,
            gid,
        };
        let carry = |address: QueuePairAddress| {
            QueuePairAddress::from_bytes(address.to_bytes().try_into().unwrap())
        };
        assert_eq!(carry(address), Some(address));
        for bad in [
            QueuePairAddress { number: 1, ..address },
            QueuePairAddress { number: 1 << 24, ..address },
            QueuePairAddress { first_packet: 1 << 24, ..address },
            QueuePairAddress { lid: 0xC001, ..address },
            QueuePairAddress { mtu: 0, ..address },
            QueuePairAddress { mtu: 6, ..address },
            QueuePairAddress { gid: Gid([0xFF; 16]), ..address },
        ] {
            assert_eq!(carry(bad), None, "{bad:?}");
        }
    }

    #[test]
    fn every_try_fits_in_the_peer_timeout() {
        assert_eq!([2, 10, 3600].map(Duration::from_secs).map(acknowledgement_wait), [16, 18, 20]);
    }
}
