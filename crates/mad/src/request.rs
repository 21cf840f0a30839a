//! A request, and what makes a datagram its reply.

use std::fmt;
use std::ops::Range;

use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::perf::{PORT_SELECT_OFFSET, PerfAttribute, PerfMad};
use fabwatch_wire::ib::smp::{PortInfo, Smp, SmpAttribute};
use fabwatch_wire::ib::{DirectedPath, MAD_LEN};
use fabwatch_wire::opa::{self, perf::PerfRequest, perf::PortBlock, smp::SmpRequest};
use fabwatch_wire::{Class, Layout, Lid, MadHeader, Method, Status};

use crate::{Address, Mad};

/// The longest MAD that the engine takes, which is Omni-Path's.
pub const MAX_MAD_LEN: usize = opa::MAX_MAD_LEN;

/// A MAD and where to send it. The engine copies it and fills in the transaction id.
///
/// A datagram counts as its reply only if the transaction id, class, method, attribute and source
/// fit, and for an SMP the modifier and the route. A successful reply must also be long enough and
/// repeat the bytes named by [`Self::expect_echo`].
#[derive(Clone)]
pub struct Request<M> {
    pub(crate) to: Address,
    pub(crate) mad: M,
    pub(crate) check: ReplyCheck,
    pub(crate) is_once: bool,
}

impl<M: AsRef<[u8]>> Request<M> {
    /// Any request. Its reply need be no longer than a header.
    pub fn new(to: Address, mad: M) -> Self {
        Self {
            to,
            mad,
            check: ReplyCheck { min_len: MadHeader::LEN, echo: 0..0, has_port_blocks: false },
            is_once: false,
        }
    }

    /// Drops successful replies and redirections of fewer than `len` bytes.
    #[must_use]
    pub fn expect_len(mut self, len: usize) -> Self {
        self.check.min_len = len;
        self
    }

    /// Sends no second copy if the first goes unanswered, for a Set that must not be done twice. It
    /// is still sent again after BUSY or a redirection, which say that it was not done.
    #[must_use]
    pub fn at_most_once(mut self) -> Self {
        self.is_once = true;
        self
    }

    /// Drops successful replies that differ from the request in these bytes.
    #[must_use]
    pub fn expect_echo(mut self, bytes: Range<usize>) -> Self {
        self.check.echo = bytes;
        self
    }
}

impl Request<Smp> {
    /// A LID-routed SMP.
    pub fn ib_smp(to: Lid, smp: Smp) -> Self {
        Self::new(Address::smp(to), smp).expect_len(MAD_LEN)
    }

    /// A directed-route Get of `A`.
    pub fn ib_directed<A: SmpAttribute>(path: &DirectedPath, modifier: u32) -> Self {
        Self::ib_smp(Lid::PERMISSIVE, Smp::get_directed::<A>(path, modifier))
    }
}

impl Request<PerfMad> {
    /// A performance request, whose reply must be about the same port.
    pub fn ib_perf(to: Lid, mad: PerfMad) -> Self {
        let names_port = mad.header().attribute_id() != ClassPortInfo::ID;
        let echo = PORT_SELECT_OFFSET..PORT_SELECT_OFFSET + usize::from(names_port);
        Self::new(Address::general(to), mad).expect_len(MAD_LEN).expect_echo(echo)
    }
}

impl Request<SmpRequest> {
    /// A LID-routed SMP.
    pub fn opa_smp(to: Lid, smp: SmpRequest) -> Self {
        let len = smp.reply_len();
        Self::new(Address::smp(to), smp).expect_len(len)
    }

    /// A directed-route Get of `A`.
    pub fn opa_directed<A: opa::smp::SmpAttribute>(path: &DirectedPath, modifier: u32) -> Self {
        Self::opa_smp(Lid::PERMISSIVE, SmpRequest::get_directed::<A>(path, modifier))
    }
}

impl Request<PerfRequest> {
    /// A performance request, whose reply must be whole, repeat its masks, and have each port's
    /// block in its place.
    pub fn opa_perf(to: Lid, mad: PerfRequest) -> Self {
        let start = opa::perf::DATA_OFFSET;
        let echo = match mad.header().attribute_id() {
            opa::perf::ClassPortInfo::ID => 0..0,
            opa::perf::PortStatus::ID => start + 4..start + 8,
            // What an agent makes of the selection of records is not laid down.
            opa::perf::ErrorInfo::ID => start..start + 32,
            _ => start..start + 36,
        };
        let len = mad.reply_len();
        let mut request = Self::new(Address::general(to), mad).expect_len(len).expect_echo(echo);
        request.check.has_port_blocks = request.mad.header().method() == Method::GET;
        request
    }
}

/// Leaves the bytes out: they can hold keys.
impl<M> fmt::Debug for Request<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("to", &self.to).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone)]
pub(crate) struct ReplyCheck {
    min_len: usize,
    echo: Range<usize>,
    has_port_blocks: bool,
}

impl ReplyCheck {
    /// Everything but the transaction id and the source, which the engine knows.
    #[inline]
    pub(crate) fn fits(&self, request: &Mad, header: &MadHeader, reply: &[u8]) -> bool {
        let asked = request.header();
        if header.class() != asked.class()
            || header.method() != asked.method().response()
            || header.attribute_id() != asked.attribute_id()
        {
            return false;
        }
        if header.status() != Status::OK {
            // Of the refusals, only a redirection has data.
            let opa_len = opa::perf::DATA_OFFSET + opa::perf::ClassPortInfo::LEN;
            let min_len = if is_opa(asked) { opa_len } else { self.min_len };
            return !header.status().is_redirect() || reply.len() >= min_len;
        }
        reply.len() >= self.min_len
            && self.is_echoed(request, reply)
            && (!asked.class().is_smp() || smp_fits(request, header, reply))
            && (!self.has_port_blocks || port_blocks_fit(request, reply))
    }

    #[inline]
    fn is_echoed(&self, request: &[u8], reply: &[u8]) -> bool {
        match (request.get(self.echo.clone()), reply.get(self.echo.clone())) {
            // Mostly a port's number, which is not worth a call of `memcmp`.
            (Some([asked]), Some([answered])) => asked == answered,
            (asked, answered) => asked == answered,
        }
    }
}

fn smp_fits(request: &Mad, header: &MadHeader, reply: &[u8]) -> bool {
    let asked = request.header();
    // An agent need not repeat this flag.
    let optional = if is_opa(asked) { 0 } else { PortInfo::MODIFIER_EXTENDED_SPEEDS };
    (asked.modifier() ^ header.modifier()) & !optional == 0
        && route(asked, request).is_none_or(|path| route(asked, reply) == Some(path))
}

fn port_blocks_fit(request: &Mad, reply: &[u8]) -> bool {
    use opa::perf::{
        DATA_OFFSET, DataPortCounters, ErrorInfo, ErrorPortCounters, PortStatus, Selection, Shape,
    };
    fn fit<A: PortBlock>(request: &Mad, reply: &[u8], number: fn(&A) -> u8) -> bool {
        let Ok(asked) = Selection::parse(&request[DATA_OFFSET..]) else { return false };
        let shape = Shape::<A>::new(0, asked.select());
        let is_in_place = |(index, port)| shape.port(reply, index).map(number) == Ok(port);
        asked.ports().iter().enumerate().all(is_in_place)
    }
    match request.header().attribute_id() {
        DataPortCounters::ID => fit(request, reply, DataPortCounters::port),
        ErrorPortCounters::ID => fit(request, reply, ErrorPortCounters::port),
        ErrorInfo::ID => fit(request, reply, ErrorInfo::port),
        // An adapter that is asked for port 0 gives its own number.
        PortStatus::ID => {
            request[DATA_OFFSET] == 0 || reply.get(DATA_OFFSET) == request.get(DATA_OFFSET)
        }
        _ => true,
    }
}

pub(crate) fn is_opa(header: &MadHeader) -> bool {
    header.base_version() == opa::VERSION
}

/// The route in `mad`, if `header` is that of a directed-route SMP.
#[inline]
pub(crate) fn route(header: &MadHeader, mad: &[u8]) -> Option<DirectedPath> {
    match (header.class(), header.base_version()) {
        (Class::SMP_DIRECTED, 1) => Smp::parse(mad).ok()?.path().ok(),
        (Class::SMP_DIRECTED, opa::VERSION) => {
            opa::smp::DirectedHeader::parse(mad).ok()?.path().ok()
        }
        _ => None,
    }
}
