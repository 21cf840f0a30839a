//! Works off the tasks, and decides what a failure means.
//!
//! A timeout can be the fault of the node that was asked, of a switch on the way, or of a link that
//! has just gone down. So the route is checked at once, nothing more is sent through a node under
//! suspicion, and the verdict waits for the end of the round, when all the evidence is in.

use std::time::Duration;

use fabwatch_mad::{Completion, Session};
use fabwatch_model::{Guid, PortId};
use fabwatch_wire::Class;
use fabwatch_wire::ib::smp::Smp;
use rustc_hash::FxHashSet;
use slab::Slab;

use super::Explorer;
use super::backlog::Priority;
use super::task::{Kind, Task};
use crate::dispatch::is_silence;
use crate::identity::{Identity, Submit};
use crate::{Driver, SweepError};

/// These two end the work even on a fabric that never stops changing or contradicting itself.
const MAX_ROUNDS: usize = 40;
const TASKS_PER_PORT: usize = 50;
/// So few unanswered probes cost little to repeat, even with no other sign of loss.
const FEW_FAILURES: usize = 8;

/// What a run may do, and until when by the driver's clock.
#[derive(Debug, Clone, Copy)]
pub(super) struct Turn {
    /// The checks to take from the backlog, and until when.
    pub(super) backlog: Option<(Priority, Duration)>,
    /// Nothing is sent after this. The run pauses, and goes on in its next turn.
    pub(super) deadline: Duration,
    /// Once a request has timed out, those that are likely to are dropped after this.
    pub(super) patience_ends: Duration,
}

impl Turn {
    pub(super) const UNLIMITED: Self =
        Self { backlog: None, deadline: Duration::MAX, patience_ends: Duration::MAX };
}

#[derive(Debug, Default)]
pub(super) struct Round {
    /// From 1, and never reused.
    number: u32,
    failed: Vec<Task>,
    /// To be tried in the next round, with no blame.
    pub(super) deferred: Vec<Task>,
    /// Checks of a route, and second tries: they go first, since they decide about the rest.
    urgent: Vec<Task>,
    checked: FxHashSet<PortId>,
    /// Ports that were looked through again for a dispute.
    pub(super) rechecked: FxHashSet<PortId>,
    /// Ports whose switch refused a shortcut; they are asked again without it.
    refused_shortcut: Vec<PortId>,
    /// GUIDs that were given to one more switch in this round.
    pub(super) duplicated: FxHashSet<Guid>,
    /// A route turned out to be broken, which may explain any failure.
    pub(super) was_rerouted: bool,
    /// These last for a whole run.
    sent: usize,
    rounds_left: usize,
    pub(super) is_paused: bool,
    saw_loss: bool,
    saw_timeout: bool,
}

impl Explorer {
    /// Begins a run, or goes on with one that is paused. Returns whether it has ended.
    pub(super) fn run(
        &mut self,
        driver: &Driver,
        phase: &'static str,
        turn: Turn,
    ) -> Result<bool, SweepError> {
        if !self.round.is_paused {
            let number = self.round.number + 1;
            self.round = Round { number, rounds_left: MAX_ROUNDS, ..Round::default() };
        }
        loop {
            self.run_round(driver, phase, turn)?;
            self.round.is_paused = self.has_tasks();
            if self.round.is_paused {
                return Ok(false);
            }
            self.round.rounds_left -= 1;
            self.judge_round(self.round.rounds_left == 0);
            if !self.has_tasks() || self.round.rounds_left == 0 {
                break;
            }
            self.round.number += 1;
        }
        self.remove_unreachable();
        Ok(true)
    }

    pub(super) fn has_tasks(&self) -> bool {
        !self.busy_nodes.is_empty() || !self.round.urgent.is_empty()
    }

    /// Whether there is a task to send now. Takes some from the backlog if need be.
    fn has_work(&mut self, now: Duration, turn: Turn) -> bool {
        if let Some((priority, until)) = turn.backlog
            && now < until.min(turn.deadline)
            && !self.has_tasks()
        {
            self.take_from_backlog(priority);
        }
        now < turn.deadline && self.has_tasks()
    }

    fn run_round(
        &mut self,
        driver: &Driver,
        phase: &'static str,
        turn: Turn,
    ) -> Result<(), SweepError> {
        let mut session = driver.port.session();
        let mut asked = Slab::new();
        loop {
            let now = driver.elapsed();
            while self.has_work(now, turn) && session.has_room(Class::SMP_DIRECTED) {
                let Some(task) = self.round.urgent.pop().or_else(|| self.next_task()) else {
                    continue;
                };
                let is_out_of_patience = self.round.saw_timeout && now > turn.patience_ends;
                if !(is_out_of_patience && (task.is_unlikely || self.meets_avoided(task.port))) {
                    self.send(task, &mut session, &mut asked)?;
                }
            }
            let has_work = self.has_work(now, turn);
            let done = if has_work {
                session.wait_unless_room(Class::SMP_DIRECTED)
            } else {
                session.wait()
            };
            let done = match done {
                Some(done) => done,
                None if has_work => continue,
                None => return Ok(()),
            };
            driver.account(phase, &done)?;
            if let Some((first, companions)) =
                done.token.try_into().ok().and_then(|key| asked.try_remove(key))
            {
                let shared_from = (!companions.is_empty()).then_some(first.port);
                for &task in [first].iter().chain(&companions) {
                    self.complete(task, shared_from, &done)?;
                }
            }
        }
    }

    fn send(
        &mut self,
        task: Task,
        session: &mut Session<'_>,
        asked: &mut Slab<(Task, Vec<Task>)>,
    ) -> Result<(), SweepError> {
        if self.routes_are_stale {
            self.reroute();
        }
        if self.leaves_out_of_outline(task) {
            return Ok(());
        }
        let Some(task) = self.revise(task) else { return Ok(()) };
        self.round.sent += 1;
        let is_runaway = self.round.sent > TASKS_PER_PORT * self.topology.port_slots();
        if is_runaway
            || (self.round.saw_timeout
                && (self.is_suspect(task.port) || self.is_behind_suspect(task.port)))
        {
            self.round.deferred.push(task);
        } else if let Some(route) = self.route(task) {
            let (request, companions) = if self.is_omni_path() {
                let companions = self.take_companions(task);
                (self.opa_request(task, &companions, route), companions)
            } else {
                (self.ib_request(task, route), Vec::new())
            };
            request.submit(session, asked.insert((task, companions)) as u64)?;
        } else if self.path_to(task.port).is_some() {
            // One hop more than a directed route can hold.
            self.give_up(task);
        } else if !matches!(task.kind, Kind::Tour(_)) {
            self.stranded.insert((task.kind, task.port));
        }
        Ok(())
    }

    fn requeue_stranded(&mut self) {
        if self.routes_are_stale {
            self.reroute();
        }
        for (kind, port) in std::mem::take(&mut self.stranded) {
            let node = self.topology.node_of(port);
            match self.path_to(port) {
                // A node that returns from either state is explored afresh.
                _ if !node.present || node.silent => {}
                Some(_) => self.queue(kind, port),
                None => _ = self.stranded.insert((kind, port)),
            }
        }
    }

    /// `shared_from` is the first port of an SMP that served several tasks.
    fn complete(
        &mut self,
        task: Task,
        shared_from: Option<PortId>,
        done: &Completion,
    ) -> Result<(), SweepError> {
        if done.result.as_ref().err().is_some_and(is_silence) {
            self.note_timeout(task);
            return Ok(());
        }
        self.round.saw_loss |= done.attempts > 1 || task.failures > 0;
        if task.kind.is_direct() {
            self.memo_of(task.port).answered_in = self.round.number;
            self.note_alive(task.port);
        }
        let Ok(reply) = &done.result else {
            self.handle_refusal(task, shared_from.is_some());
            return Ok(());
        };
        match task.kind {
            Kind::Probe => match Identity::of(reply) {
                Some(identity) => self.store_probe(task, &identity)?,
                None => self.give_up(task),
            },
            Kind::Tour(index) => self.end_tour(index, Identity::of(reply).as_ref()),
            _ if self.is_omni_path() => {
                self.store_opa(task, shared_from.unwrap_or(task.port), reply)?
            }
            _ => reply.parse::<Smp>().into_iter().for_each(|smp| self.store_ib(task, smp)),
        }
        Ok(())
    }

    fn handle_refusal(&mut self, task: Task, was_shared: bool) {
        if task.kind == Kind::Survey {
            self.explore_surveyed(task.port);
        } else if was_shared || (task.kind.reads_port() && self.uses_speed_flag(task.port)) {
            self.round.deferred.push(task);
            self.round.refused_shortcut.push(task.port);
        } else if task.kind.reads_port() {
            self.queue_switch_ports(task.port);
            if task.is_unlikely {
                // Another node may be in its place, and have no such port.
                self.ask_who_is_there(task.port);
            }
        } else {
            self.give_up(task);
        }
    }

    fn note_timeout(&mut self, task: Task) {
        self.round.saw_timeout = true;
        self.round.failed.push(task);
        if task.kind.is_direct() {
            self.memo_of(task.port).failed_in = self.round.number;
            if self.topology.node_of(task.port).is_switch() {
                self.stop_postponing();
            }
        }
        let exits: Vec<PortId> = (task.kind == Kind::Probe)
            .then_some(task.port)
            .into_iter()
            .chain(self.exits_back_from(task.port))
            .collect();
        // Taken from the end, so the link nearest to us is checked first.
        for exit in exits {
            if self.round.checked.insert(exit) {
                self.round.urgent.push(Task::new(Kind::Refresh, exit));
            }
        }
    }

    fn is_suspect(&self, port: PortId) -> bool {
        self.nodes[self.topology.port(port).node.index()].failed_in == self.round.number
    }

    fn is_behind_suspect(&self, port: PortId) -> bool {
        self.exits_back_from(port).any(|exit| self.is_suspect(exit))
    }

    fn judge_round(&mut self, is_last: bool) {
        let (failed, mut again) =
            (std::mem::take(&mut self.round.failed), std::mem::take(&mut self.round.deferred));
        for port in std::mem::take(&mut self.round.refused_shortcut) {
            self.memo_of(port).refuses_shortcuts = true;
        }
        let is_worth_repeating = self.round.saw_loss || failed.len() <= FEW_FAILURES;
        let mut hopeless = Vec::new();
        for mut task in failed {
            let is_blameless = self.round.was_rerouted || self.is_behind_suspect(task.port);
            task.failures += u8::from(!is_blameless);
            let tries = match task.kind {
                Kind::Tour(_) | Kind::FarLid => 0,
                _ if task.is_unlikely && !self.round.saw_loss => 1,
                Kind::Probe if !is_worth_repeating => 1,
                _ => 2 + u8::from(self.round.saw_loss),
            };
            if task.failures < tries {
                again.push(task)
            } else {
                hopeless.push(task)
            }
            if task.kind.is_direct() && !is_blameless {
                self.distrust_way_to(task.port);
            }
        }
        if is_last {
            hopeless.append(&mut again);
        }
        for task in hopeless.iter() {
            self.give_up(*task);
        }
        again.sort_by_key(|task| task.failures == 0);
        let mut seen = FxHashSet::default();
        for task in again {
            if self.topology.node_of(task.port).silent || !seen.insert((task.kind, task.port)) {
                continue;
            }
            if task.failures > 0 { self.round.urgent.push(task) } else { self.queue_task(task) }
        }
        if is_last {
            while self.next_task().is_some() {}
        } else {
            self.requeue_stranded();
        }
        self.round.checked.clear();
        self.round.rechecked.clear();
        self.round.duplicated.clear();
        self.round.was_rerouted = false;
    }

    fn give_up(&mut self, task: Task) {
        match task.kind {
            Kind::Probe => self.note_unanswered_probe(task.port),
            Kind::Tour(index) => self.end_tour(index, None),
            Kind::Fdr10 => self.memo_of(task.port).refuses_fdr10 = true,
            Kind::FarLid => {}
            _ if self.memo_of(task.port).answered_in != self.round.number => {
                self.note_silent(task.port)
            }
            _ => {}
        }
    }
}
