//! Sweeping by ourselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fabwatch_formats::Source;
use fabwatch_health::{Memory, Patience, Tracker};
use fabwatch_model::Snapshot;
use fabwatch_monitor::Monitor;
use fabwatch_view::{Diagnosis, Reel, Rules, Scene};

const NAP: Duration = Duration::from_millis(50);

/// Fills `reel` until `stop` is set. `pace` is the real time to leave between sweeps, for a
/// simulator whose own clock would not wait.
pub fn sweep(
    mut monitor: Monitor,
    source: &Source,
    (reel, rules): (&Reel, &Arc<Rules>),
    pace: Duration,
    stop: &AtomicBool,
) {
    let mut tracker = Tracker::new(Patience::default(), Memory::default());
    while !stop.load(Ordering::Relaxed) {
        let mut next = Instant::now() + pace;
        match monitor.next_snapshot() {
            Ok(snapshot) => {
                let judge = |snapshot: &Snapshot| rules.judge(snapshot, monitor.inspection());
                let report = judge(&snapshot);
                tracker.observe(&snapshot, &report.findings, judge);
                let diagnosis = Diagnosis::of_tracked(&tracker.open(), &report, &snapshot.topology);
                let scene = Scene::new(source.clone(), snapshot, diagnosis, Arc::clone(rules));
                // Scored here, so that no key waits for it.
                scene.overview();
                reel.push(scene);
            }
            Err(error) => {
                reel.set_problem(error.to_string());
                tracker.pause();
                next += Duration::from_secs(1);
            }
        }
        while Instant::now() < next && !stop.load(Ordering::Relaxed) {
            std::thread::sleep(NAP.min(pace.max(Duration::from_millis(1))));
        }
    }
}
