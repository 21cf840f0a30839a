//! The explorer's units of work, and their queue.

use fabwatch_model::{LinkState, PortId};

use super::{Explorer, PortDetail};
use crate::Route;

/// Tasks are taken from this many nodes in turn. An agent serves one SMP at a time and has room
/// for few; and with no more than this, nodes are still found by about their shortest routes.
const NODES_AT_ONCE: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Describe,
    SwitchInfo,
    /// Read the port.
    Refresh,
    /// Read the port, and look through it if that has not been done.
    Explore,
    /// Read the port, and look through it again.
    Recheck,
    /// Ask whether a port that says QDR runs at FDR10.
    Fdr10,
    /// Ask who is behind the port.
    Probe,
    /// Ask the node behind the port for its LID.
    FarLid,
    /// Walk the tour with this index, which starts at the port.
    Tour(u32),
    /// Read the state of the port and of those after it.
    Survey,
}

impl Kind {
    pub(super) fn reads_port(self) -> bool {
        matches!(self, Self::Refresh | Self::Explore | Self::Recheck)
    }

    /// Whether the task's own node answers, rather than one beyond it.
    pub(super) fn is_direct(self) -> bool {
        !matches!(self, Self::Probe | Self::FarLid | Self::Tour(_))
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Task {
    pub(super) kind: Kind,
    pub(super) port: PortId,
    pub(super) failures: u8,
    /// It is expected to time out, and can wait for another time if time is short.
    pub(super) is_unlikely: bool,
}

impl Task {
    pub(super) fn new(kind: Kind, port: PortId) -> Self {
        Self { kind, port, failures: 0, is_unlikely: false }
    }
}

impl Explorer {
    pub(super) fn queue(&mut self, kind: Kind, port: PortId) {
        self.queue_task(Task::new(kind, port));
    }

    pub(super) fn queue_task(&mut self, task: Task) {
        let node = self.topology.port(task.port).node;
        let tasks = &mut self.nodes[node.index()].tasks;
        if tasks.is_empty() {
            self.busy_nodes.push_back(node);
        }
        tasks.push_back(task);
    }

    pub(super) fn next_task(&mut self) -> Option<Task> {
        loop {
            let node = self.busy_nodes.pop_front()?;
            let tasks = &mut self.nodes[node.index()].tasks;
            let Some(task) = tasks.pop_front() else { continue };
            if tasks.is_empty() {
                tasks.shrink_to_fit();
            } else {
                self.busy_nodes.insert(self.busy_nodes.len().min(NODES_AT_ONCE - 1), node);
            }
            return Some(task);
        }
    }

    /// Fits a task to what has been learnt since it was queued. `None` if it has lost its point.
    pub(super) fn revise(&mut self, task: Task) -> Option<Task> {
        let port = *self.topology.port(task.port);
        match task.kind {
            Kind::Probe if port.state == Some(LinkState::Down) => None,
            Kind::Fdr10 if self.nodes[port.node.index()].refuses_fdr10 => None,
            Kind::Explore
                if self.detail == PortDetail::OneEnd
                    && self.topology.node(port.node).is_switch()
                    && port.peer.is_some_and(|peer| self.topology.port(peer).rate.is_some()) =>
            {
                let needs_probe =
                    self.ports[task.port.index()].seen.is_none() && !self.leaves_to_tour(task.port);
                needs_probe.then_some(Task { kind: Kind::Probe, ..task })
            }
            _ => Some(task),
        }
    }

    /// `None` if no route leads there.
    pub(super) fn route(&self, task: Task) -> Option<Route> {
        let beyond = match task.kind {
            Kind::Probe | Kind::FarLid => std::slice::from_ref(&task.port),
            Kind::Tour(index) => &self.tours[index as usize],
            _ => &[],
        };
        self.path(task.port, beyond).map(Route::Directed)
    }
}
