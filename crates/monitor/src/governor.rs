//! Shrinks the windows when the fabric drops management packets, which may be our doing.

use fabwatch_mad::Windows;

/// Each halving is undone after so many sweeps without a drop.
const CALM_SWEEPS: u32 = 30;
/// Drops that are not ours go on whatever we do, and must not bring the sweeps to a crawl.
const MAX_HALVINGS: u32 = 3;

/// Whether the drop counter of each kind of management packet rose anywhere.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Drops {
    pub(crate) smp: bool,
    pub(crate) general: bool,
}

#[derive(Debug)]
pub(crate) struct Governor {
    configured: Windows,
    smp: Throttle,
    general: Throttle,
}

#[derive(Debug, Default)]
struct Throttle {
    halvings: u32,
    calm_sweeps: u32,
}

impl Throttle {
    fn record(&mut self, has_dropped: bool) {
        self.calm_sweeps = if has_dropped { 0 } else { (self.calm_sweeps + 1) % CALM_SWEEPS };
        match (has_dropped, self.calm_sweeps) {
            (true, _) => self.halvings = (self.halvings + 1).min(MAX_HALVINGS),
            (false, 0) => self.halvings = self.halvings.saturating_sub(1),
            _ => {}
        }
    }

    fn apply(&self, window: usize) -> usize {
        (window >> self.halvings).max(1)
    }
}

impl Governor {
    pub(crate) fn new(configured: Windows) -> Self {
        Self { configured, smp: Throttle::default(), general: Throttle::default() }
    }

    /// The windows for what follows a sweep.
    pub(crate) fn adapt(&mut self, drops: Drops) -> Windows {
        self.smp.record(drops.smp);
        self.general.record(drops.general);
        let mut windows = self.configured;
        windows.smp = self.smp.apply(windows.smp);
        windows.general = self.general.apply(windows.general);
        windows.per_agent = self.general.apply(windows.per_agent);
        windows
    }
}
