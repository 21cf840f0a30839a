//! What the metrics say after one sweep.

use std::sync::Arc;

use fabwatch_model::{CounterSet, PortStatus, Technology};

use super::rows::{Row, Rows};

/// What one sweep made of a row.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct State {
    /// The totals that are exported.
    pub(super) shown: CounterSet,
    pub(super) saturated: CounterSet,
    pub(super) status: PortStatus,
    pub(super) delay_ms: u32,
    pub(super) stalled: Option<f64>,
    /// The counters that have a total.
    pub(super) known: CounterSet,
    pub(super) was_missed: bool,
}

/// Devices that failed, and that timed out.
pub(super) type Failures = [u64; 2];

/// Every port's totals and state after one sweep.
#[derive(Debug, Clone, Default)]
pub struct Table {
    pub(super) rows: Arc<Rows>,
    pub(super) states: Vec<State>,
    /// By counter and row. A counter that no port has takes no memory.
    pub(super) totals: Vec<Vec<u64>>,
    pub(super) gauges: super::gauges::Gauges,
    pub(super) technology: Technology,
    /// Since the start: of hosts, of switches, and the times that the fabric was out of reach.
    pub(super) failures: [Failures; 2],
    pub(super) losses: u64,
    pub(super) is_lost: bool,
    pub(super) sweep_seconds: f64,
    pub(super) discovery_seconds: f64,
}

impl Table {
    /// The listed rows of switches, or of other nodes.
    pub(super) fn side(&self, is_switch: bool) -> Vec<Line<'_>> {
        let lines = self.rows.listed.iter().map(|index| Line {
            index: *index,
            row: &self.rows.all[*index],
            state: &self.states[*index],
        });
        lines.filter(|line| line.row.is_switch() == is_switch).collect()
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Line<'a> {
    pub(super) index: usize,
    pub(super) row: &'a Row,
    pub(super) state: &'a State,
}

pub(super) fn devices<'a, 'b>(lines: &'b [Line<'a>]) -> impl Iterator<Item = &'b [Line<'a>]> {
    lines.chunk_by(|a, b| a.row.device.guid == b.row.device.guid)
}

/// Whether one device failed, and whether it timed out.
pub(super) fn failures(ports: &[Line<'_>]) -> Failures {
    let statuses = || ports.iter().map(|line| line.state.status);
    let is_error = |status: PortStatus| {
        !(status.is_left_out() || matches!(status, PortStatus::Ok | PortStatus::Timeout))
    };
    [statuses().any(is_error).into(), statuses().any(|status| status == PortStatus::Timeout).into()]
}

pub(super) fn sum(a: Failures, b: Failures) -> Failures {
    [a[0] + b[0], a[1] + b[1]]
}
