//! The state machine. This file holds a request's life from `submit` to its end; `send`,
//! `receive` and `timers` hold the three things that move it along.

mod agent;
mod clock;
mod deadlines;
mod receive;
mod send;
mod timers;
mod transactions;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabwatch_wire::opa::smp::SmpHeader;
use fabwatch_wire::{Class, Layout, Lid, MadHeader, Status};
use slab::Slab;

use self::agent::{Agents, RoundTrip};
use self::clock::{Clock, MILLISECOND, Nanos, Time};
use self::deadlines::Deadlines;
pub use self::send::Transmit;
use self::timers::Waits;
use self::transactions::Transactions;
use crate::request::ReplyCheck;
use crate::{
    Address, Binding, Completion, Config, Error, Event, Failure, MAX_MAD_LEN, Mad, Request, Stats,
    Windows,
};

/// Requests and replies, with no I/O, threads or clock. `T` is the caller's token.
///
/// After any `submit` or `handle_*`, drain [`poll_transmit`](Self::poll_transmit) and
/// [`poll_event`](Self::poll_event), then sleep until [`poll_timeout`](Self::poll_timeout) or a
/// datagram. Most programs let a [`Port`](crate::Port) do that.
///
/// ```
/// use std::time::Instant;
/// use fabwatch_mad::wire::ib::perf::{PerfMad, PortCounters};
/// use fabwatch_mad::wire::{Layout, Lid, Status};
/// use fabwatch_mad::{Binding, Config, Engine, Event, Request};
///
/// let mut engine = Engine::new(Config::default());
/// engine.bind(Binding::IB_PERF)?;
/// engine.submit(&Request::ib_perf(Lid(7), PerfMad::get::<PortCounters>(1)), "leaf 7")?;
///
/// // The first copy is lost.
/// let mut now = Instant::now();
/// assert!(engine.poll_transmit(now).is_some());
/// let (agent, mut reply) = loop {
///     now = engine.poll_timeout().expect("a request is in flight");
///     engine.handle_timeout(now);
///     if let Some(copy) = engine.poll_transmit(now) {
///         break (copy.to, PerfMad::parse(copy.mad)?.clone());
///     }
/// };
///
/// // The second is answered.
/// reply.header_mut().make_response(Status::OK);
/// engine.handle_datagram(now, agent, reply.as_bytes());
/// let Some(Event::Completed(done)) = engine.poll_event() else { panic!() };
/// assert_eq!((done.token, done.attempts, done.result.is_ok()), ("leaf 7", 2, true));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Engine<T = u64> {
    config: Config,
    bindings: Vec<(Class, u8)>,
    clock: Clock,
    requests: Slab<Pending<T>>,
    submitted: u64,
    transactions: Transactions,
    agents: Agents,
    /// SMPs, then everything else.
    lanes: [Lane; 2],
    waits: [Waits; 2],
    deadlines: Deadlines,
    pacer: send::Pacer,
    responses: VecDeque<(Address, Mad)>,
    /// The response that the last `Transmit` borrows.
    responding: Option<Mad>,
    events: VecDeque<Event<T>>,
    jitter: fastrand::Rng,
    pub(crate) stats: Stats,
}

/// Names a request in a queue. Queues are not searched when a request ends: the serial tells a
/// stale entry from the slot's next tenant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    serial: u64,
    slot: usize,
}

#[derive(Debug)]
struct Pending<T> {
    serial: u64,
    /// `None` once the request has ended and only waits for its last copy to leave the fabric.
    live: Option<Live<T>>,
    lane: usize,
    agent: usize,
    holds_lane: bool,
    holds_agent: bool,
    /// The transaction id of the latest copy.
    last_copy: Option<u32>,
    /// The only entry in the timer queue that counts.
    timer: Option<Nanos>,
}

#[derive(Debug)]
struct Live<T> {
    token: T,
    to: Address,
    mad: Mad,
    check: ReplyCheck,
    is_once: bool,
    attempts: u32,
    redirects: u8,
    /// Set by the first send.
    expires_at: Option<Nanos>,
    /// `None` while it waits in a queue to be sent.
    resend_at: Option<Nanos>,
    busy: Option<Status>,
}

#[derive(Debug, Default)]
struct Lane {
    in_flight: usize,
    fresh: VecDeque<Key>,
    resends: VecDeque<Key>,
    /// Stands in for agents that have not answered yet.
    round_trip: RoundTrip,
    /// When the youngest request to have been answered was sent.
    answered_up_to: Option<Nanos>,
    /// The longest round trip of late, and when it ended.
    slowest: Option<(Nanos, Nanos)>,
    /// Set when a request is seen to have been lost, and counted down by the answers after it.
    loss_memory: u16,
}

impl Lane {
    #[inline]
    fn slowest_of_late(&self, now: Nanos) -> Nanos {
        const MEMORY: Nanos = 2000 * MILLISECOND;
        self.slowest.filter(|(_, at)| now < *at + MEMORY).map_or(0, |(time, _)| time)
    }
}

const SMP_LANE: usize = 0;
const GENERAL_LANE: usize = 1;

fn lane_of(class: Class) -> usize {
    if class.is_smp() { SMP_LANE } else { GENERAL_LANE }
}

impl<T> Engine<T> {
    /// An engine with nothing bound.
    pub fn new(config: Config) -> Self {
        Self {
            jitter: fastrand::Rng::with_seed(config.seed),
            waits: [config.smp, config.general].map(Waits::new),
            config,
            bindings: Vec::new(),
            clock: Clock::default(),
            requests: Slab::new(),
            submitted: 0,
            transactions: Transactions::default(),
            agents: Agents::default(),
            lanes: Default::default(),
            deadlines: Deadlines::default(),
            pacer: send::Pacer::default(),
            responses: VecDeque::new(),
            responding: None,
            events: VecDeque::new(),
            stats: Stats::default(),
        }
    }

    /// Allows MADs of a class and version. Binding them twice is an error, and so is a vendor's
    /// class without [its OUI](Binding::with_oui).
    pub fn bind(&mut self, binding: Binding) -> Result<(), Error> {
        self.check_bindable(&binding)?;
        self.bindings.push((binding.class, binding.version));
        Ok(())
    }

    /// Queues a request. Unless this fails, the request ends in exactly one [`Event::Completed`].
    pub fn submit<M: AsRef<[u8]>>(&mut self, request: &Request<M>, token: T) -> Result<(), Error> {
        let mut mad = self.copy_checked(request.mad.as_ref())?;
        let class = mad.header().class();
        // The key is in the same place on InfiniBand.
        if let (true, Some(key), Ok(smp)) =
            (class.is_smp(), self.config.m_key, mad.parse_mut::<SmpHeader>())
        {
            smp.set_m_key(key.0);
        }
        let agent = self.agents.enter(&request.to, &mad);
        self.submitted += 1;
        let serial = self.submitted;
        let live = Live {
            token,
            to: request.to,
            mad,
            check: request.check.clone(),
            is_once: request.is_once,
            attempts: 0,
            redirects: 0,
            expires_at: None,
            resend_at: None,
            busy: None,
        };
        let slot = self.requests.insert(Pending {
            serial,
            live: Some(live),
            lane: lane_of(class),
            agent,
            holds_lane: false,
            holds_agent: false,
            last_copy: None,
            timer: None,
        });
        self.admit(Key { serial, slot });
        Ok(())
    }

    /// Queues the answer to an [`Incoming`](crate::Incoming) request. It is sent once, unchanged.
    pub fn respond(&mut self, to: Address, mad: &[u8]) -> Result<(), Error> {
        let mad = self.copy_checked(mad)?;
        self.responses.push_back((to, mad));
        Ok(())
    }

    /// Ends every request whose token `is_meant` with [`Failure::Cancelled`].
    pub fn cancel(&mut self, now: Instant, is_meant: impl FnMut(&T) -> bool) {
        self.fail_where(now, &Failure::Cancelled, is_meant);
    }

    /// The next thing that happened.
    pub fn poll_event(&mut self) -> Option<Event<T>> {
        self.events.pop_front()
    }

    /// Whether one more request of `class`, to an idle agent, would fit its window at once.
    pub fn has_room(&self, class: Class) -> bool {
        let lane = &self.lanes[lane_of(class)];
        lane.in_flight + lane.fresh.len() < self.window(lane_of(class))
    }

    /// Whether nothing is queued, and no reply is still expected, even to a request that ended.
    pub fn is_idle(&self) -> bool {
        self.requests.is_empty() && self.responses.is_empty()
    }

    /// Changes the windows. What is in flight stays so.
    pub fn set_windows(&mut self, windows: Windows) {
        self.config.windows = windows;
    }

    /// Forgets the round trips and redirections of `lid`, for when it has a new owner.
    pub fn forget(&mut self, lid: Lid) {
        for (class, _) in self.bindings.iter() {
            self.agents.forget(*class, lid);
        }
    }

    /// The settings in force.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Counts since the engine was made.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    pub(crate) fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub(crate) fn check_bindable(&self, binding: &Binding) -> Result<(), Error> {
        binding.check()?;
        if self.bindings.contains(&(binding.class, binding.version)) {
            return Err(Error::AlreadyBound(binding.class, binding.version));
        }
        Ok(())
    }

    /// The transport is gone: ends everything, and expects nothing more.
    pub(crate) fn abandon(&mut self, now: Instant, error: &Arc<io::Error>) {
        self.fail_where(now, &Failure::Transport(Arc::clone(error)), |_| true);
        let lingering: Vec<usize> = self.requests.iter().map(|(slot, _)| slot).collect();
        for slot in lingering {
            self.release(slot);
        }
        self.responses.clear();
    }

    fn fail_where(
        &mut self,
        now: Instant,
        failure: &Failure,
        mut is_meant: impl FnMut(&T) -> bool,
    ) {
        let meant: Vec<usize> = self
            .requests
            .iter()
            .filter(|(_, pending)| pending.live.as_ref().is_some_and(|live| is_meant(&live.token)))
            .map(|(slot, _)| slot)
            .collect();
        let now = self.clock.time(now);
        for slot in meant {
            self.end(now, slot, Err(failure.clone()), None);
        }
    }

    #[inline]
    fn copy_checked(&self, mad: &[u8]) -> Result<Mad, Error> {
        let header = if mad.len() <= MAX_MAD_LEN { MadHeader::parse(mad).ok() } else { None };
        let header = header.ok_or(Error::BadLength(mad.len()))?;
        if !self.bindings.contains(&(header.class(), header.class_version())) {
            return Err(Error::NotBound(header.class(), header.class_version()));
        }
        Ok(Mad::copy_of(mad))
    }

    fn window(&self, lane: usize) -> usize {
        let windows = &self.config.windows;
        (if lane == SMP_LANE { windows.smp } else { windows.general }).max(1)
    }

    fn is_live(&self, key: Key) -> bool {
        self.requests
            .get(key.slot)
            .is_some_and(|pending| pending.serial == key.serial && pending.live.is_some())
    }

    /// Passes a new request through its agent's window, into its lane's queue.
    #[inline]
    fn admit(&mut self, key: Key) {
        let Pending { lane, agent, .. } = self.requests[key.slot];
        if lane == SMP_LANE {
            self.lanes[SMP_LANE].fresh.push_back(key);
        } else if self.agents[agent].waiting.is_empty() && self.agent_has_room(agent) {
            self.enter_agent_window(agent, key);
        } else {
            self.agents[agent].waiting.push_back(key);
        }
    }

    fn agent_has_room(&self, agent: usize) -> bool {
        self.agents[agent].in_flight < self.config.windows.per_agent.max(1)
    }

    #[inline]
    fn enter_agent_window(&mut self, agent: usize, key: Key) {
        self.requests[key.slot].holds_agent = true;
        self.agents[agent].in_flight += 1;
        self.lanes[GENERAL_LANE].fresh.push_back(key);
    }

    #[inline]
    fn fill_agent_window(&mut self, agent: usize) {
        while self.agent_has_room(agent) {
            let Some(key) = self.agents[agent].waiting.pop_front() else { return };
            if self.is_live(key) {
                self.enter_agent_window(agent, key);
            }
        }
    }

    /// Reports a live request's end. `sent` is of the copy that was answered. A reply with a bad
    /// status becomes a failure here.
    fn end(&mut self, now: Time, slot: usize, result: Result<&[u8], Failure>, sent: Option<Time>) {
        let pending = &mut self.requests[slot];
        let Some(Live { token, mut mad, attempts, expires_at, .. }) = pending.live.take() else {
            return;
        };
        let last_copy = pending.last_copy.and_then(|id| self.transactions.get(id));
        let sent = sent.or_else(|| Some(last_copy?.sent)).unwrap_or(now);
        let in_fabric = last_copy.is_some_and(|copy| !copy.settled) && expires_at > Some(now.nanos);

        let (class, attribute) = (mad.header().class(), mad.header().attribute_id());
        let (result, refusal) = match result {
            Ok(reply) => {
                mad.overwrite(reply);
                match mad.header().status() {
                    Status::OK => (Ok(mad), None),
                    status => (Err(Failure::Status(status)), Some(mad)),
                }
            }
            Err(failure) => (Err(failure), None),
        };
        let completion = Completion {
            token,
            class,
            attribute,
            result,
            refusal,
            attempts,
            sent_at: sent.instant,
            ended_at: now.instant,
            round_trip: Duration::from_nanos(now.nanos.saturating_sub(sent.nanos)),
        };
        self.events.push_back(Event::Completed(completion));
        if in_fabric { self.linger(now.nanos, slot) } else { self.release(slot) }
    }

    #[inline]
    fn leave_lane(&mut self, slot: usize) {
        let pending = &mut self.requests[slot];
        if std::mem::take(&mut pending.holds_lane) {
            self.lanes[pending.lane].in_flight -= 1;
        }
    }

    /// Frees an ended request's places in the windows, and its transaction ids.
    fn release(&mut self, slot: usize) {
        self.leave_lane(slot);
        let Pending { agent, holds_agent, last_copy, .. } = self.requests[slot];
        self.requests.remove(slot);
        self.transactions.close(last_copy);
        if holds_agent {
            self.agents[agent].in_flight -= 1;
            self.fill_agent_window(agent);
        }
        self.agents.leave(agent, self.waits[SMP_LANE].cautious);
    }
}
