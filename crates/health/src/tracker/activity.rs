//! The few ports of a sweep at which something happened.

use fabwatch_model::{Counter, CounterSet, PortId, PortStatus, Snapshot};

/// A port that counted an error or a drop, or whose counters were reset.
#[derive(Debug, Clone, Copy)]
pub struct ErrorActivity {
    pub(super) port: PortId,
    pub(super) drops: u64,
    pub(super) has_restarted: bool,
}

impl ErrorActivity {
    pub fn all_in(snapshot: &Snapshot) -> Vec<Self> {
        let physical = crate::rules::errors::physical(snapshot.topology.technology).iter();
        let watched: CounterSet =
            physical.map(|it| it.counter).chain([Counter::LinkDowned]).collect();
        let mut all = Vec::new();
        for (port, _) in snapshot.topology.ports() {
            if snapshot.status(port) != PortStatus::Ok {
                continue;
            }
            let sample = snapshot.sample(port);
            let has_restarted = sample.has_restarted();
            if has_restarted || !(sample.risen() & watched).is_empty() {
                let drops = sample.rise(Counter::LinkDowned).unwrap_or(0);
                all.push(Self { port, drops, has_restarted });
            }
        }
        all
    }
}
