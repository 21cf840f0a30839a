//! One open umad device.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fabwatch_wire::{Class, Layout, MadHeader, opa};

use super::header::{self, Header, HeaderSize};
use super::omni_path;
use super::spec::{Spec, not_a_member};
use super::sys::{self, Control, Descriptor};
use crate::request::{is_opa, route};
use crate::{Address, Binding, MAX_MAD_LEN, Received};

/// ibsim's socket holds about 167 datagrams each way. With more unanswered a write can block, and
/// with twice as many both sides deadlock. It is known by its short header, which costs nothing
/// to treat so on the old kernels that share it.
const SHORT_HEADER_CAPACITY: usize = 160;
/// How long a full device may stay silent. It reports even lost requests, so this is no timeout.
const STALL_LIMIT: Duration = Duration::from_secs(30);
/// The largest reassembled record that is read, only to be dropped.
const MAX_RECORD_LEN: usize = 64 << 20;
/// While requests are lost, the port's partition keys and service level are read again this often.
const REFRESH_PERIOD: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Device {
    path: PathBuf,
    descriptor: Descriptor,
    state: Mutex<State>,
    /// What `state` last said, to be read without its lock.
    is_full: AtomicBool,
}

#[derive(Debug)]
struct State {
    spec: Spec,
    refreshed: Option<Instant>,
    /// Unknown until the first registration.
    header_size: Option<HeaderSize>,
    agents: Vec<((Class, u8), u32)>,
    /// Requests for which neither a reply nor a notice of loss has been read.
    unanswered: usize,
    full_since: Option<Instant>,
    buffer: Vec<u8>,
}

impl Device {
    pub(super) fn open(spec: &Spec) -> io::Result<Self> {
        let state = State {
            spec: spec.clone(),
            refreshed: None,
            header_size: None,
            agents: Vec::new(),
            unanswered: 0,
            full_since: None,
            buffer: vec![0; HeaderSize::Long as usize + MAX_MAD_LEN],
        };
        Ok(Self {
            descriptor: Descriptor::open_device(&spec.path)?,
            path: spec.path.clone(),
            state: Mutex::new(state),
            is_full: AtomicBool::new(false),
        })
    }

    pub(super) fn spec(&self) -> Spec {
        self.lock().spec.clone()
    }

    pub(super) fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }

    /// `ENABLE_PKEY` is never used: ibsim accepts it and keeps the short header.
    pub(super) fn register(&self, binding: &Binding) -> io::Result<()> {
        let mut state = self.lock();
        let long = || {
            let mut argument = header::registration(binding);
            self.descriptor.control(Control::RegisterAgent2(&mut argument))?;
            Ok((HeaderSize::Long, header::agent_id(&argument)))
        };
        let short = || {
            let mut argument = header::old_registration(binding);
            self.descriptor.control(Control::RegisterAgent(&mut argument))?;
            Ok((HeaderSize::Short, header::agent_id(&argument)))
        };
        let registered: io::Result<_> = match state.header_size {
            Some(HeaderSize::Long) => long(),
            Some(HeaderSize::Short) => short(),
            None => long().or_else(|error: io::Error| match error.raw_os_error() {
                Some(libc::EINVAL | libc::ENOTTY) => short(),
                _ => Err(error),
            }),
        };
        let (size, agent) =
            registered.map_err(|error| self.explain_registration(binding, &error))?;
        state.header_size = Some(size);
        state.agents.push(((binding.class, binding.version), agent));
        Ok(())
    }

    pub(super) fn send(
        &self,
        to: &Address,
        header: &MadHeader,
        mad: &[u8],
        timeout: Duration,
    ) -> io::Result<()> {
        let state = &mut *self.lock();
        let class = (header.class(), header.class_version());
        let agent = state.agents.iter().find(|(bound, _)| *bound == class);
        let (Some(&(_, agent)), Some(size), true) =
            (agent, state.header_size, mad.len() <= MAX_MAD_LEN)
        else {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the MAD is too long, or its class is not bound",
            ));
        };
        // SMPs have their own lane.
        let sl = if to.qp == 0 { 0 } else { to.sl.unwrap_or(state.spec.sl) };
        let (outgoing, len) = if is_opa(header) {
            let pkey_index = omni_path::pkey_index(&state.spec, to, header, mad)?;
            let to = omni_path::reachable(&state.spec, to, header.class());
            (
                Header::outgoing(agent, &to, sl, pkey_index, timeout)?.one_hop(),
                opa::padded_len(mad.len()),
            )
        } else {
            (Header::outgoing(agent, to, sl, state.pkey_index(to)?, timeout)?, mad.len())
        };
        let size = size as usize;
        let record = &mut state.buffer[..size + len];
        // The MAD overwrites what a short header lacks.
        record[..outgoing.0.len()].copy_from_slice(&outgoing.0);
        let (body, padding) = record[size..].split_at_mut(mad.len());
        body.copy_from_slice(mad);
        if !padding.is_empty() {
            padding.fill(0);
        }
        if let Err(error) = self.descriptor.write(record) {
            // The manager may have moved to a service level that has a lane.
            state.refresh_if_due();
            return Err(self.explain_send(header, mad, &error));
        }
        state.unanswered += usize::from(!timeout.is_zero());
        self.is_full.store(state.is_full(), Ordering::Relaxed);
        Ok(())
    }

    pub(super) fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let state = &mut *self.lock();
        let Some(size) = state.header_size else { return Ok(None) };
        let len = match self.read_record(&mut state.buffer, size) {
            Ok(len) => len,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            Err(error) => return Err(self.explain("read from", &error)),
        };
        let Some(header) = Header::incoming(&state.buffer[..len], size) else {
            return Err(self.explain("read from", &io::ErrorKind::UnexpectedEof.into()));
        };
        mad.clear();
        mad.extend_from_slice(&state.buffer[size as usize..len]);
        if header.is_failure() || MadHeader::parse(mad).is_ok_and(|mad| mad.method().is_response())
        {
            state.unanswered = state.unanswered.saturating_sub(1);
            state.full_since = None;
            self.is_full.store(state.is_full(), Ordering::Relaxed);
        }
        Ok(Some(if header.is_failure() {
            state.refresh_if_due();
            Received::Lost
        } else {
            Received::From(omni_path::with_whole_lid(header.source(&state.spec.pkeys)))
        }))
    }

    pub(super) fn can_send(&self) -> bool {
        !self.is_full.load(Ordering::Relaxed)
    }

    /// Fails if the device has been full for so long that waiting would be a hang.
    pub(super) fn check_responsive(&self) -> io::Result<()> {
        let mut state = self.lock();
        if state.is_full()
            && state.full_since.get_or_insert_with(Instant::now).elapsed() > STALL_LIMIT
        {
            let message = format!(
                "{} has stopped answering; if it is ibsim's, restart ibsim",
                self.path.display()
            );
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
        Ok(())
    }

    /// A record that does not fit stays at the head of the kernel's queue until it is read.
    fn read_record(&self, buffer: &mut Vec<u8>, size: HeaderSize) -> io::Result<usize> {
        match self.descriptor.read(buffer) {
            Err(error) if error.raw_os_error() == Some(libc::ENOSPC) => {
                let needed = Header::incoming(buffer, size).map_or(0, |header| header.length());
                buffer.resize(needed.clamp(buffer.len(), MAX_RECORD_LEN), 0);
                self.descriptor.read(buffer)
            }
            read => read,
        }
    }

    fn explain(&self, action: &str, error: &io::Error) -> io::Error {
        let cure = match error.raw_os_error() {
            Some(libc::EIO) => {
                "; the adapter was removed or its driver restarted, so open the port again"
            }
            _ => "",
        };
        io::Error::new(
            error.kind(),
            format!("cannot {action} {}: {error}{cure}", self.path.display()),
        )
    }

    /// The kernel has one code for whatever it or the adapter objects to.
    fn explain_send(&self, header: &MadHeader, mad: &[u8], error: &io::Error) -> io::Error {
        let hint = match route(header, mad).map(|path| path.exits().len()) {
            _ if error.raw_os_error() != Some(libc::EINVAL) => "",
            Some(0) => " (the adapter refused this SMP)",
            Some(_) => "; a directed route must leave by the local port",
            None if is_opa(header) => "; the service level may have no virtual lane",
            None => "",
        };
        io::Error::new(error.kind(), format!("{}{hint}", self.explain("send to", error)))
    }

    fn explain_registration(&self, binding: &Binding, error: &io::Error) -> io::Error {
        let cure = match error.raw_os_error() {
            Some(libc::EPROTONOSUPPORT) => {
                "; this port carries no SMPs, as on a virtual function, so use a physical InfiniBand port"
            }
            Some(libc::EINVAL) if binding.served_methods != 0 => {
                "; another program serves these methods, so stop it first"
            }
            _ => "",
        };
        let (class, path) = (binding.class.0, self.path.display());
        io::Error::new(
            error.kind(),
            format!("cannot register for class {class:#04x} on {path}: {error}{cure}"),
        )
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn pkey_index(&self, to: &Address) -> io::Result<u16> {
        if to.qp == 0 {
            // InfiniBand's SMPs ignore partitions, but on Omni-Path key 0 is the applications'.
            let limited = self.spec.index_of(opa::LIMITED_MANAGEMENT_KEY);
            return Ok(limited.filter(|_| self.spec.seems_omni_path).unwrap_or(0));
        }
        let Some(wanted) = to.pkey else { return Ok(self.spec.pkey_index) };
        // Full membership is preferred, since two limited members cannot talk.
        let found = self.spec.index_of(wanted | 0x8000).or(self.spec.index_of(wanted & 0x7FFF));
        found.ok_or_else(|| not_a_member(wanted))
    }

    /// A request is lost in silence if its key's place in the table has changed.
    fn refresh_if_due(&mut self) {
        if self.refreshed.is_none_or(|last| last.elapsed() >= REFRESH_PERIOD) {
            self.refreshed = Some(Instant::now());
            self.spec.refresh();
        }
    }

    fn is_full(&self) -> bool {
        self.header_size == Some(HeaderSize::Short) && self.unanswered >= SHORT_HEADER_CAPACITY
    }
}

/// A reply that comes after the close crashes ibsim's library, so those on their way are awaited.
impl Drop for Device {
    fn drop(&mut self) {
        let give_up_at = Instant::now() + Duration::from_secs(2);
        let expects_more =
            |state: &State| state.header_size == Some(HeaderSize::Short) && state.unanswered > 0;
        let mut discarded = Vec::new();
        while expects_more(&self.lock())
            && Instant::now() < give_up_at
            && self.receive(&mut discarded).is_ok()
        {
            if expects_more(&self.lock()) {
                sys::wait_readable([&self.descriptor].into_iter(), Duration::from_millis(10));
            }
        }
    }
}
