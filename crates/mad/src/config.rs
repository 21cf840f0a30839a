//! How hard the engine pushes and how long it waits.

use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

/// The engine's settings. The defaults are safe on a production fabric.
///
/// ```
/// let mut config = fabwatch_mad::Config::default();
/// config.windows.per_agent = 1;
/// config.general.budget = std::time::Duration::from_secs(2);
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// How many requests may be in flight.
    pub windows: Windows,
    /// The most requests sent in a second, resends included. No limit by default.
    pub max_rate: Option<NonZeroU32>,
    /// Timing of SMPs: 10 ms and 800 ms. Their lane has no flow control, so an SMP waits at least a
    /// quarter of the budget unless SMPs have lately been seen to get lost.
    pub smp: Timing,
    /// Timing of every other class: 35 ms and 750 ms.
    pub general: Timing,
    /// How long a whole batch may take: 120 s.
    pub batch_deadline: Duration,
    /// The management key to put into every SMP.
    pub m_key: Option<MKey>,
    /// Seeds the jitter, so that a run in virtual time repeats.
    pub seed: u64,
}

impl Default for Config {
    fn default() -> Self {
        let timing = |min_wait, budget| Timing {
            min_wait: Duration::from_millis(min_wait),
            budget: Duration::from_millis(budget),
            is_fixed: false,
        };
        Self {
            windows: Windows::default(),
            max_rate: None,
            smp: timing(10, 800),
            general: timing(35, 750),
            batch_deadline: Duration::from_secs(120),
            m_key: None,
            seed: 0,
        }
    }
}

/// Limits on requests in flight. A limit of 0 counts as 1.
///
/// A request keeps its place in `smp` and `per_agent` while it is resent, and after its end until
/// its last copy is answered or given up. It leaves `general` as soon as it is overdue, so that
/// silent agents do not hold up the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Windows {
    /// SMPs, whose lane has no flow control: 4.
    pub smp: usize,
    /// All other classes together: 128, the kernel's send queue.
    pub general: usize,
    /// Requests of one such class to one LID: 2, to spare a switch's slow processor.
    pub per_agent: usize,
}

impl Default for Windows {
    fn default() -> Self {
        Self { smp: 4, general: 128, per_agent: 2 }
    }
}

/// When a request is resent and when it is given up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// Nothing is resent sooner, and never within 1 ms. An agent that has been slow gets longer,
    /// and each wait is half as long again as the one before.
    pub min_wait: Duration,
    /// The time from the first send to the timeout; at most an hour.
    pub budget: Duration,
    /// Every wait is `min_wait` exactly, whatever the agent has done before. Off by default.
    pub is_fixed: bool,
}

/// A subnet's management key. It cannot be printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MKey(pub(crate) u64);

impl MKey {
    /// Wraps `key`.
    pub fn new(key: u64) -> Self {
        Self(key)
    }
}

impl fmt::Debug for MKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MKey(hidden)")
    }
}
