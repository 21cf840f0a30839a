//! A transport that holds the traffic to the engine's promises, and knows only what is on the wire.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fabwatch_mad::wire::{Class, Layout, Lid, MadHeader, Method, ib, opa};
use fabwatch_mad::{Address, Binding, Config, Received, Transport};
use fabwatch_sim::Sim;

/// No request is overdue sooner.
const TICK: Duration = Duration::from_millis(1);
/// Virtual time after which a run has hung.
const FOR_EVER: Duration = Duration::from_secs(900);

pub struct Watcher {
    sim: Arc<Sim>,
    config: Config,
    may_clear: bool,
    start: Instant,
    seen: Mutex<Seen>,
}

#[derive(Default)]
pub struct Seen {
    pub sent: u64,
    pub sets: u64,
    pub first_breach: Option<String>,
    /// Those of the requests that have time left.
    copies: Vec<Sent>,
    /// When the youngest copy that was answered left, of those that are not SMPs.
    answered_up_to: Option<Instant>,
    /// Each LID that has redirected to another, and that one.
    stand_ins: HashSet<(Lid, Lid)>,
}

struct Sent {
    id: u32,
    is_smp: bool,
    lid: Lid,
    /// All copies of a request have the same bytes but for the id, and the same end. That of a
    /// copy that leaves at the last moment is up to a tick later.
    request: (Vec<u8>, Instant),
    sent_at: Instant,
    is_resend: bool,
    /// It has had no answer, and is its request's latest.
    is_awaited: bool,
    /// It counts in the window of the agent that redirected it, which the wire does not show.
    is_to_stand_in: bool,
}

impl Watcher {
    pub fn new(sim: Arc<Sim>, config: Config, may_clear: bool) -> Self {
        Self { start: sim.now(), sim, config, may_clear, seen: Mutex::default() }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    /// The window that `new` has overfilled. A copy may be given up once it is due to be resent.
    fn overfilled(&self, seen: &Seen, new: &Sent) -> Option<&'static str> {
        let Config { windows, smp, general, .. } = &self.config;
        let age = |copy: &Sent| new.sent_at - copy.sent_at;
        let patience = if new.is_smp { smp.min_wait } else { general.min_wait };
        let awaited = || {
            let lane = seen.copies.iter().filter(|copy| copy.is_smp == new.is_smp);
            let has_time = |copy: &Sent| copy.request.1 > new.sent_at + TICK;
            lane.filter(move |copy| copy.is_awaited && age(copy) < patience && has_time(copy))
        };
        if new.is_smp {
            return (awaited().count() > windows.smp).then_some("SMP");
        }
        let is_overtaken =
            |copy: &Sent| age(copy) >= TICK && seen.answered_up_to >= Some(copy.sent_at);
        if awaited().filter(|copy| !copy.is_resend && !is_overtaken(copy)).count() > windows.general
        {
            return Some("overall");
        }
        let is_to_node = |copy: &&Sent| copy.lid == new.lid && !copy.is_to_stand_in;
        (awaited().filter(is_to_node).count() > windows.per_agent).then_some("node")
    }
}

fn redirection(header: &MadHeader, mad: &[u8]) -> Option<Lid> {
    let lid = if header.base_version() == opa::VERSION {
        opa::perf::ClassPortInfo::parse(mad.get(opa::perf::DATA_OFFSET..)?).ok()?.redirect_lid()
    } else {
        ib::ClassPortInfo::parse(mad.get(ib::DATA_OFFSET..)?).ok()?.redirect_lid().into()
    };
    header.status().is_redirect().then_some(Lid(lid))
}

impl Transport for Watcher {
    fn bind(&self, binding: &Binding) -> io::Result<()> {
        self.sim.bind(binding)
    }

    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        let (header, now, mut seen) = (MadHeader::parse(mad).unwrap(), self.now(), self.seen());
        seen.sent += 1;
        if header.method() != Method::GET {
            seen.sets += 1;
            if !self.may_clear || header.class() != Class::PERF {
                seen.first_breach.get_or_insert(format!("a Set that nobody asked for: {header:?}"));
            }
        }
        self.sim.send(to, mad, timeout)?;

        let mut bytes = mad.to_vec();
        MadHeader::parse_mut(&mut bytes).unwrap().set_transaction_id(0);
        let (request, is_smp) = ((bytes, now + timeout), header.class().is_smp());
        seen.copies.retain(|copy| copy.request.1 > now);
        let is_alike = |copy: &Sent| {
            (request.1 - TICK..=request.1).contains(&copy.request.1)
                && (copy.request.1 == request.1 || timeout == TICK)
                && copy.request.0 == request.0
        };
        let Seen { copies, stand_ins, .. } = &mut *seen;
        let is_to_stand_in = to.qp > 1 && stand_ins.iter().any(|(_, lid)| *lid == to.lid);
        let mut is_resend = false;
        for older in copies.iter_mut().filter(|copy| is_alike(copy)) {
            if older.lid == to.lid
                || (is_to_stand_in && stand_ins.contains(&(older.lid, to.lid)))
                || (older.is_to_stand_in && stand_ins.contains(&(to.lid, older.lid)))
            {
                older.is_awaited = false;
                is_resend = true;
            }
        }
        let (id, lid) = (header.low_transaction_id(), to.lid);
        seen.copies.push(Sent {
            id,
            is_smp,
            lid,
            request,
            sent_at: now,
            is_resend,
            is_awaited: true,
            is_to_stand_in,
        });
        if let Some(window) = self.overfilled(&seen, seen.copies.last().unwrap()) {
            let at = now - self.start;
            seen.first_breach.get_or_insert(format!("the {window} window is exceeded at {at:?}"));
        }
        Ok(())
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let received = self.sim.receive(mad)?;
        if let (Some(_), Ok(header)) = (received, MadHeader::parse(mad)) {
            let Seen { copies, answered_up_to, stand_ins, .. } = &mut *self.seen();
            for copy in copies.iter_mut().filter(|copy| copy.id == header.low_transaction_id()) {
                copy.is_awaited = false;
                let stand_in = redirection(header, mad).filter(|lid| *lid != copy.lid);
                stand_ins.extend(stand_in.map(|lid| (copy.lid, lid)));
                *answered_up_to = (*answered_up_to).max((!copy.is_smp).then_some(copy.sent_at));
            }
        }
        Ok(received)
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        if self.now() > self.start + FOR_EVER {
            self.seen().first_breach.get_or_insert("a request never ends".to_owned());
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.sim.wait(timeout)
    }

    fn now(&self) -> Instant {
        self.sim.now()
    }
}
