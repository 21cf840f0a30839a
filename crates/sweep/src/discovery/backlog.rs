//! The checks that are due, which wait here, oldest first, until there is time for them.

use std::collections::VecDeque;
use std::time::Duration;

use fabwatch_model::PortId;
use rustc_hash::FxHashSet;

use super::Explorer;
use super::task::{Kind, Task};

/// Enough tasks to keep several nodes busy, and few enough to finish soon when time runs out.
const TASKS_AT_ONCE: usize = 32;

/// From the most pressing to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Priority {
    /// What a sweep found amiss.
    FollowUp,
    Routine,
    /// Questions to nodes that will most likely not answer.
    Unlikely,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// By priority; each task with the time at which it fell due.
    queues: [VecDeque<(Task, Duration)>; 3],
    waiting: [FxHashSet<(Kind, PortId)>; 3],
    /// The time at which the tasks that are added fall due.
    pub(super) now: Duration,
}

impl Backlog {
    /// A check that is already waiting keeps its place.
    pub(super) fn add(&mut self, priority: Priority, kind: Kind, port: PortId) {
        if self.waiting[priority as usize].insert((kind, port)) {
            let is_unlikely = priority == Priority::Unlikely;
            let task = Task { is_unlikely, ..Task::new(kind, port) };
            self.queues[priority as usize].push_back((task, self.now));
        }
    }

    pub(super) fn is_empty(&self, priority: Priority) -> bool {
        self.queues[priority as usize].is_empty()
    }

    pub(super) fn has_tours(&self) -> bool {
        let routine = &self.queues[Priority::Routine as usize];
        routine.iter().any(|(task, _)| matches!(task.kind, Kind::Tour(_)))
    }

    /// When the oldest check fell due.
    pub(super) fn oldest(&self) -> Option<Duration> {
        self.queues.iter().filter_map(VecDeque::front).map(|(_, due)| *due).min()
    }

    fn peek(&self, priority: Priority) -> Option<Task> {
        self.queues[priority as usize].front().map(|(task, _)| *task)
    }

    fn remove_first(&mut self, priority: Priority) {
        if let Some((task, _)) = self.queues[priority as usize].pop_front() {
            self.waiting[priority as usize].remove(&(task.kind, task.port));
        }
    }
}

impl Explorer {
    /// Moves the oldest checks to the queue of tasks. A node's checks stay together, since on
    /// Omni-Path they share SMPs.
    pub(super) fn take_from_backlog(&mut self, priority: Priority) {
        let wanted = if priority == Priority::Unlikely { 1 } else { TASKS_AT_ONCE };
        let mut taken = 0;
        let mut last_node = None;
        while let Some(task) = self.backlog.peek(priority) {
            let node = self.topology.port(task.port).node;
            if taken >= wanted && (task.is_unlikely || last_node != Some(node)) {
                return;
            }
            self.backlog.remove_first(priority);
            if self.is_still_wanted(task) {
                self.queue_task(task);
                taken += 1;
                last_node = Some(node);
            }
        }
    }

    fn is_still_wanted(&self, task: Task) -> bool {
        let node = self.topology.node_of(task.port);
        match task.kind {
            Kind::Tour(index) => self.tours[index as usize].iter().all(|it| self.is_trusted(*it)),
            _ => node.present && (task.is_unlikely || !node.silent || task.port == self.origin),
        }
    }
}
