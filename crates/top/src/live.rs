//! Sweeping by ourselves.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fabwatch_health::Tracker;
use fabwatch_model::Source;
use fabwatch_monitor::{LivePolicy, Monitor, Round, Watcher};
use fabwatch_view::{SweepCache, SweepView};

const NAP: Duration = Duration::from_millis(50);

/// Fills `cache` until `stop` is set. `pace` is the real time to leave between sweeps, for a
/// simulator whose own clock would not wait.
pub fn sweep(
    monitor: Monitor,
    source: &Source,
    (cache, policy): (&SweepCache, &LivePolicy),
    pace: Duration,
    stop: &AtomicBool,
) {
    let mut tracker = Tracker::default();
    let mut watcher = Watcher::new(monitor, &mut tracker);
    while !stop.load(Ordering::Relaxed) {
        let mut next = Instant::now() + pace;
        match watcher.next_round(&mut tracker, || policy.current()) {
            Ok(Round { snapshot, status, policy, events, .. }) => {
                cache.push_events(events);
                let view = SweepView::new(source.clone(), snapshot, status, policy);
                // Scored here, so that no key waits for it.
                view.overview();
                cache.push(view);
            }
            Err(error) => {
                cache.set_problem(error.to_string());
                next += Duration::from_secs(1);
            }
        }
        while Instant::now() < next && !stop.load(Ordering::Relaxed) {
            std::thread::sleep(NAP.min(pace.max(Duration::from_millis(1))));
        }
    }
}
