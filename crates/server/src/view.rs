//! What requests are answered from. It is replaced whole after each sweep.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use fabwatch_export::metrics::Exposition;
use fabwatch_export::{Label, write_text};
use fabwatch_health::{Memory, Policy};
use fabwatch_model::{Assessment, Baseline, Event, FabricStatus, Snapshot, Source, Verdict};
use fabwatch_monitor::Round;
use fabwatch_view::SweepCache;

use crate::gzipped::Gzipped;
use crate::lock;

/// The metrics are gzipped ahead of time while two scrapes come within this many sweeps.
const SCRAPED_WITHIN: u64 = 32;

#[derive(Debug)]
pub(crate) struct Sweep {
    pub(crate) source: Source,
    pub(crate) snapshot: Snapshot,
    pub(crate) assessment: Assessment,
    pub(crate) policy: Arc<Policy>,
    pub(crate) status: Arc<FabricStatus>,
    /// The collector takes these two.
    pub(crate) events: Vec<Event>,
    pub(crate) memory: Memory,
    pub(crate) baseline: Arc<Baseline>,
    pub(crate) documents: Documents,
}

impl Sweep {
    pub(crate) fn new(source: Source, round: Round) -> Self {
        let Round { snapshot, policy, assessment, status, events, memory, baseline } = round;
        let documents = Documents::default();
        Self { source, snapshot, assessment, policy, status, events, memory, baseline, documents }
    }
}

/// The large ones, each once somebody has asked for it.
#[derive(Debug, Default)]
pub(crate) struct Documents {
    pub(crate) sweep: OnceLock<Gzipped>,
    pub(crate) topology: OnceLock<Gzipped>,
}

/// The latest events. They are numbered from 1, so that a reader can ask for what is new.
#[derive(Debug, Clone, Default)]
pub(crate) struct EventLog {
    pub(crate) latest: VecDeque<Arc<Event>>,
    /// The number of the last.
    pub(crate) count: u64,
}

impl EventLog {
    pub(crate) const KEPT: usize = 10_000;

    pub(crate) fn push(&mut self, event: Event) {
        if self.latest.len() >= Self::KEPT {
            self.latest.pop_front();
        }
        self.latest.push_back(event.into());
        self.count += 1;
    }
}

#[derive(Debug)]
pub(crate) struct View {
    /// The last that was finished, and how many have been.
    pub(crate) sweep: Option<Arc<Sweep>>,
    pub(crate) sweeps: u64,
    pub(crate) interval: Duration,
    /// Why the fabric is out of reach.
    pub(crate) trouble: Option<String>,
    /// If no view has followed by then, the sweeps have stopped.
    pub(crate) good_until: Instant,
    /// That of the last sweep, or before the first what the last run left open.
    pub(crate) status: Arc<FabricStatus>,
    pub(crate) events: Arc<EventLog>,
    pub(crate) exposition: Arc<Exposition>,
    pub(crate) labels: Vec<Label>,
    pub(crate) metrics: OnceLock<Gzipped>,
}

impl View {
    pub(crate) fn gzipped_metrics(&self) -> &Gzipped {
        self.metrics
            .get_or_init(|| Gzipped::new(|out| write_text(out, &self.exposition, &self.labels)))
    }

    /// That of the last sweep stands only while sweeps keep coming.
    pub(crate) fn verdict(&self) -> Verdict {
        if self.problem().is_some() { Verdict::Unknown } else { self.status.verdict }
    }

    pub(crate) fn problem(&self) -> Option<&str> {
        let is_late = Instant::now() > self.good_until;
        self.trouble.as_deref().or(is_late.then_some("the sweeps have stopped"))
    }
}

/// What the collector writes and the web server reads.
#[derive(Debug, Default)]
pub(crate) struct SharedState {
    view: Mutex<Option<Arc<View>>>,
    /// The sweeps that were scraped last but one, and last.
    scraped: [AtomicU64; 2],
    pub(crate) cache: Arc<SweepCache>,
}

impl SharedState {
    pub(crate) fn view(&self) -> Option<Arc<View>> {
        lock(&self.view).clone()
    }

    pub(crate) fn publish(&self, view: View) {
        // The old one is freed outside the lock.
        let _old = lock(&self.view).replace(view.into());
    }

    pub(crate) fn note_scrape(&self, view: &View) {
        let before = self.scraped[1].swap(view.sweeps, Ordering::Relaxed);
        self.scraped[0].store(before, Ordering::Relaxed);
    }

    pub(crate) fn expects_scrape(&self, view: &View) -> bool {
        view.sweeps.saturating_sub(self.scraped[0].load(Ordering::Relaxed)) <= SCRAPED_WITHIN
    }
}
