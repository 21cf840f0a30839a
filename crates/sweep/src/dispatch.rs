//! Decides which node is asked when. What to ask is the technology's business.
//!
//! An agent serves one request at a time, so a second one only waits in its queue. While nodes
//! remain to be started, the window is therefore spread over as many as it can hold; they get
//! their full share of it only at the end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_mad::{Completion, Failure, Mad, Session};
use fabwatch_model::{Moment, PortId};
use fabwatch_wire::Class;
use slab::Slab;

use crate::{Delivery, Driver, SweepError};

/// A node that has answered in this sweep is given up after so many timeouts in a row.
const STRIKES: u8 = 3;
/// When more than one in so many requests has to be resent, a first timeout may be chance.
const LOSSY_ONE_IN: u64 = 20;
/// One reply in so many is timed as it is stored, since two looks at the clock cost as much as
/// storing it. A prime, so that each kind of reply has its turn.
const TIMED_ONE_IN: u32 = 13;

/// A technology's side of a sweep. Nodes are numbered in the order in which they should start.
pub(crate) trait ReadPlan {
    /// Enough to build a request and to store its reply.
    type Step: Copy;

    fn node_count(&self) -> usize;

    fn agent(&self, node: usize) -> PortId;

    /// The node's next request. `None` when there is none, or none before a reply is stored.
    fn next(&mut self, node: usize) -> Option<Self::Step>;

    fn submit(
        &self,
        node: usize,
        step: Self::Step,
        session: &mut Session<'_>,
        token: u64,
    ) -> Result<(), fabwatch_mad::Error>;

    fn phase(step: Self::Step) -> &'static str;

    /// False for a request that may have been carried out although no reply came.
    fn may_repeat(_: Self::Step) -> bool {
        true
    }

    fn store(&mut self, node: usize, step: Self::Step, reply: &Mad, at: Moment);

    fn fail(&mut self, node: usize, step: Self::Step, failure: &Failure);

    /// Nothing more will be asked of the node; if it `is_dead`, perhaps less than was planned.
    fn finish(&mut self, node: usize, is_dead: bool);
}

#[derive(Debug, Clone, Copy, Default)]
struct Progress {
    in_flight: usize,
    has_answered: bool,
    /// The local port refused its last request, which says nothing about the node.
    was_unsent: bool,
    /// It timed out while many requests to other nodes were being lost.
    may_be_unlucky: bool,
    strikes: u8,
    delivery: Delivery,
}

impl Progress {
    fn is_hopeful(&self) -> bool {
        self.has_answered || self.was_unsent
    }

    fn is_dead(&self) -> bool {
        self.strikes >= if self.is_hopeful() { STRIKES } else { 1 + u8::from(self.may_be_unlucky) }
    }
}

struct Asked<Step> {
    node: usize,
    step: Step,
    is_repeat: bool,
}

struct Dispatcher<'a, P: ReadPlan> {
    driver: &'a Driver,
    plan: &'a mut P,
    session: Session<'a>,
    windows: fabwatch_mad::Windows,
    /// How many more nodes may be in progress.
    vacancies: usize,
    /// One entry for each node that has been started.
    progress: Vec<Progress>,
    asked: Slab<Asked<P::Step>>,
    /// Why a request could not be sent. It fails the sweep if none could.
    refusal: Option<Arc<io::Error>>,
    has_sent: bool,
    /// Of all nodes together.
    delivery: Delivery,
    stored: u32,
    /// Of the replies that were timed.
    storing: Duration,
}

pub(crate) fn dispatch(
    driver: &Driver,
    parallel_nodes: Option<usize>,
    plan: &mut impl ReadPlan,
) -> Result<(), SweepError> {
    let progress = Vec::with_capacity(plan.node_count());
    let (session, windows) = (driver.port.session(), driver.port.config().windows);
    Dispatcher {
        driver,
        plan,
        session,
        windows,
        vacancies: parallel_nodes.map_or(usize::MAX, |nodes| nodes.max(1)),
        progress,
        asked: Slab::new(),
        refusal: None,
        has_sent: false,
        delivery: Delivery::default(),
        stored: 0,
        storing: Duration::ZERO,
    }
    .run()
}

impl<P: ReadPlan> Dispatcher<'_, P> {
    fn run(&mut self) -> Result<(), SweepError> {
        loop {
            while self.may_start_another() && self.session.has_room(Class::PERF) {
                self.vacancies -= 1;
                self.progress.push(Progress::default());
                self.feed(self.progress.len() - 1)?;
            }
            let done = if self.may_start_another() {
                self.session.wait_unless_room(Class::PERF)
            } else {
                self.session.wait()
            };
            match done {
                Some(done) => self.complete(&done)?,
                None if self.may_start_another() => {}
                None => break,
            }
        }
        let mean = self.storing.checked_div(self.stored.div_ceil(TIMED_ONE_IN));
        self.driver.note_storing(mean.unwrap_or_default() * self.stored);
        match self.refusal.take() {
            Some(error) if !self.has_sent => Err(fabwatch_mad::Error::Transport(error).into()),
            _ => Ok(()),
        }
    }

    fn may_start_another(&self) -> bool {
        self.vacancies > 0 && self.progress.len() < self.plan.node_count()
    }

    fn feed(&mut self, node: usize) -> Result<(), SweepError> {
        loop {
            let progress = &self.progress[node];
            let may_have_more = progress.has_answered
                && progress.in_flight < self.windows.per_agent
                && !self.may_start_another()
                && self.session.outstanding() < self.windows.general;
            let is_wanted = !progress.is_dead() && (progress.in_flight == 0 || may_have_more);
            let step = if is_wanted { self.plan.next(node) } else { None };
            match step {
                Some(step) => self.ask(Asked { node, step, is_repeat: false })?,
                None if progress.in_flight == 0 => {
                    self.vacancies += 1;
                    self.driver.note_delivery(self.plan.agent(node), progress.delivery);
                    self.plan.finish(node, progress.is_dead());
                    return Ok(());
                }
                None => return Ok(()),
            }
        }
    }

    fn ask(&mut self, asked: Asked<P::Step>) -> Result<(), SweepError> {
        self.plan.submit(
            asked.node,
            asked.step,
            &mut self.session,
            self.asked.vacant_key() as u64,
        )?;
        self.progress[asked.node].in_flight += 1;
        self.asked.insert(asked);
        Ok(())
    }

    fn complete(&mut self, done: &Completion) -> Result<(), SweepError> {
        let Some(Asked { node, step, is_repeat }) =
            done.token.try_into().ok().and_then(|key| self.asked.try_remove(key))
        else {
            return Ok(());
        };
        self.driver.account(P::phase(step), done)?;
        match &done.result {
            Err(Failure::Transport(error)) => {
                _ = self.refusal.get_or_insert_with(|| Arc::clone(error))
            }
            _ => self.has_sent = true,
        }
        let progress = &mut self.progress[node];
        progress.in_flight -= 1;
        progress.delivery.record(done);
        self.delivery.record(done);
        progress.was_unsent = matches!(done.result, Err(Failure::Transport(_)));
        if done.result.as_ref().err().is_some_and(is_silence) {
            progress.strikes = progress.strikes.saturating_add(1);
            progress.may_be_unlucky |= self.delivery.resent * LOSSY_ONE_IN > self.delivery.answered;
        } else {
            progress.has_answered = true;
            progress.strikes = 0;
        }
        match &done.result {
            Ok(reply) => {
                let began =
                    self.stored.is_multiple_of(TIMED_ONE_IN).then(|| self.driver.port.now());
                self.plan.store(node, step, reply, self.driver.moment_of(done));
                self.stored += 1;
                if let Some(began) = began {
                    self.storing += self.driver.port.now() - began;
                }
            }
            // A node that has just been answering has more likely had bad luck than died.
            Err(_)
                if (progress.is_hopeful() || progress.may_be_unlucky)
                    && progress.strikes == 1
                    && !is_repeat
                    && P::may_repeat(step) =>
            {
                return self.ask(Asked { node, step, is_repeat: true });
            }
            Err(failure) => self.plan.fail(node, step, failure),
        }
        self.feed(node)
    }
}

/// Whether the agent gave no verdict on the request.
pub(crate) fn is_silence(failure: &Failure) -> bool {
    !matches!(failure, Failure::Status(status) if !status.is_busy() && !status.is_redirect())
}
