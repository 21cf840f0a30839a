//! A fabric that answers from a capture, in virtual time.
//!
//! The nth time that a question is put, it gets the nth answer that was recorded for it. After the
//! last it gets that one again, or silence if that is how the recording ended.

mod answers;
mod cabling;
mod question;

use std::collections::VecDeque;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fabwatch_mad::wire::{Layout, MadHeader, Status, ib, opa};
use fabwatch_mad::{Address, Binding, Received, Transport};
use fabwatch_model::Moment;
use rustc_hash::FxHashMap;

use self::answers::Answers;
use self::question::Question;
use crate::bundle::ReadError;
use crate::pcap;

/// `check` sweeps this many more times for ports that it missed, so the end is not declared sooner.
const SPARE_SWEEPS: usize = 3;
/// One short request can ask about hundreds of ports, so the file's size does not bound memory.
const MAX_FILED: usize = 24_000_000;

#[derive(Debug)]
pub struct Replay {
    /// When the capture began, since 1970.
    pub start: Duration,
    /// The file ends within a packet.
    pub is_cut_short: bool,
    file: Vec<u8>,
    answers: Answers,
    /// The most times that any counters were read.
    sweeps: usize,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    now: Instant,
    times_asked: FxHashMap<Question, usize>,
    arrived: VecDeque<(Address, Vec<u8>)>,
    has_ended: bool,
}

impl Replay {
    pub fn new(file: Vec<u8>) -> Result<Self, ReadError> {
        let (packets, is_cut_short) = pcap::packets(&file);
        let start = packets.first().ok_or(ReadError::NoCapture)?.time;
        let answers =
            Answers::new(&file, &packets, MAX_FILED).ok_or(ReadError::TooMany(MAX_FILED))?;
        if !answers.has_discovery {
            return Err(ReadError::NoDiscovery);
        }
        let of_counters =
            answers.series.iter().filter(|(question, _)| question.subject.is_of_counters());
        let sweeps = of_counters.map(|(_, series)| series.answers.len()).max().unwrap_or(0);
        let state = State {
            now: Instant::now(),
            times_asked: <_>::default(),
            arrived: VecDeque::new(),
            has_ended: false,
        };
        Ok(Self { start, is_cut_short, file, answers, sweeps, state: Mutex::new(state) })
    }

    /// When one of our replies was really given. Rates that go by this are the recorded ones,
    /// whatever the interval of the replay.
    pub fn moment_of(&self, reply: &MadHeader) -> Option<Moment> {
        let exchange = self.answers.exchanges.get((reply.transaction_id() >> 32) as usize)?;
        Some(Moment::between(exchange.sent, exchange.answered))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn answer(&self, state: &mut State, to: &Address, request: &[u8]) -> Option<Vec<u8>> {
        let header = MadHeader::parse(request).ok()?;
        let [.., high, low] = to.lid.0.to_be_bytes();
        let targets = self.answers.targets(u16::from_be_bytes([high, low]), to.qp, header, request);
        let mut parts = Vec::new();
        for (subject, place) in question::subjects(header, request) {
            let mut questions =
                targets.into_iter().flatten().map(|target| Question { target, subject });
            let (question, series) =
                questions.find_map(|question| self.answers.series.get_key_value(&question))?;
            let turn = state.times_asked.get(question).copied().unwrap_or(0);
            state.has_ended |= subject.is_of_counters() && turn >= self.sweeps + SPARE_SWEEPS;
            let answer = match series.answers.get(turn) {
                Some(answer) => answer,
                None if series.ends_silent => return None,
                None => series.answers.last()?,
            };
            parts.push((*question, place.start, answer));
        }
        for (question, ..) in &parts {
            *state.times_asked.entry(*question).or_default() += 1;
        }

        let status_of = |exchange: usize| self.answers.exchanges[exchange].status;
        let (.., (exchange, _)) =
            parts.iter().min_by_key(|(.., (exchange, _))| status_of(*exchange) == Status::OK)?;
        let mut reply = request.to_vec();
        for (_, at, (_, bytes)) in &parts {
            reply.resize(*at, 0);
            reply.extend(&self.file[bytes.clone()]);
        }
        // The recorded request may have taken another route, which InfiniBand puts after the data.
        if !question::is_opa(header) && question::path(header, request).is_some() {
            reply.truncate(ib::DATA_OFFSET + question::SMP_DATA_LEN);
            reply.extend(request.get(reply.len()..)?);
        }
        self.set_entry_port(header, &mut reply);
        // The high half is the kernel's, so no program looks at it.
        let id = (*exchange as u64) << 32 | u64::from(header.low_transaction_id());
        MadHeader::parse_mut(&mut reply)
            .ok()?
            .make_response(status_of(*exchange))
            .set_transaction_id(id);
        Some(reply)
    }

    /// The recorded request may have come into the switch by another port.
    fn set_entry_port(&self, header: &MadHeader, reply: &mut [u8]) -> Option<()> {
        if header.attribute_id() != cabling::NODE_INFO {
            return None;
        }
        let path = question::path(header, reply)?;
        let entry = self.answers.cabling.follow(path.exits())?;
        if question::is_opa(header) {
            let info = opa::smp::attribute_mut::<opa::smp::NodeInfo>(reply, 0).ok()?;
            if info.node_guid() == entry.agent().guid {
                info.set_local_port(entry.port);
            }
        } else {
            let info = ib::smp::Smp::parse_mut(reply).ok()?.attribute_mut::<ib::smp::NodeInfo>();
            if info.node_guid() == entry.agent().guid {
                info.set_local_port(entry.port);
            }
        }
        Some(())
    }
}

impl Transport for Replay {
    fn bind(&self, _: &Binding) -> io::Result<()> {
        Ok(())
    }

    fn send(&self, to: &Address, mad: &[u8], _: Duration) -> io::Result<()> {
        let state = &mut *self.state();
        let reply = self.answer(state, to, mad);
        state.arrived.extend(reply.map(|reply| (*to, reply)));
        Ok(())
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let mut state = self.state();
        if state.has_ended {
            let sweeps = fabwatch_model::text::counted(self.sweeps, "sweep");
            return Err(io::Error::other(format!(
                "the capture holds only {sweeps}; ask for fewer"
            )));
        }
        Ok(state.arrived.pop_front().map(|(from, reply)| {
            *mad = reply;
            Received::From(from)
        }))
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        let mut state = self.state();
        if state.arrived.is_empty() {
            state.now += timeout;
        }
        Ok(())
    }

    fn now(&self) -> Instant {
        self.state().now
    }
}
