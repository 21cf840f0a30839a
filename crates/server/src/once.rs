//! One sweep into a file, for node_exporter's text-file collector.

use std::path::Path;
use std::sync::Arc;

use fabwatch_export::metrics::{Exposition, Ledger, Shape};
use fabwatch_export::write_text;
use fabwatch_formats::disk::{self, Lock};
use fabwatch_health::Tracker;
use fabwatch_monitor::Watcher;
use jiff::Timestamp;

use crate::state::StateDir;
use crate::view::Sweep;
use crate::vitals::Vitals;
use crate::{Config, Error, sweeper};

/// A fabric that cannot be reached is reported in the file too, so that its old totals do not stay.
pub fn write_once(config: &Config, output: &Path, lock_file: &Path) -> Result<(), Error> {
    let place = lock_file.display();
    let _lock = Lock::take(lock_file)
        .map_err(|error| Error(format!("cannot lock {place}: {error}")))?
        .ok_or_else(|| Error(format!("{place} is locked: the last run has not ended")))?;
    let state = config.storage.state_dir.as_deref().map(StateDir::open).transpose()?;
    let totals = state.as_ref().map(StateDir::load).transpose()?.unwrap_or_default();
    let mut ledger = Ledger::new(config.policy.fixed().hold_times.expire_after, totals);

    let swept = sweeper::start(config, Arc::default()).and_then(|(source, monitor)| {
        let mut tracker = Tracker::default();
        let round = Watcher::new(monitor, &mut tracker)
            .next_round(&mut tracker, || config.policy.current());
        Ok(Sweep::new(source, round.map_err(|error| error.to_string())?))
    });
    let (mut vitals, interval) = (Vitals::default(), config.sweeps.interval);
    let (time, table) = match &swept {
        Ok(sweep) => {
            vitals.count_sweep(&sweep.snapshot, interval);
            (sweep.snapshot.time, ledger.record(&sweep.snapshot))
        }
        Err(_) => (Timestamp::now(), ledger.lose_sight()),
    };
    let families = vitals.families(swept.as_ref().ok(), swept.is_ok(), interval);
    let shape = Shape { is_once: true, ..config.shape };
    let exposition = Exposition { time, shape, table, alerts: Vec::new(), families };
    disk::replace(output, |out| write_text(out, &exposition, &config.labels))
        .map_err(|error| Error(format!("cannot write {}: {error}", output.display())))?;
    if let Some(state) = state {
        let saved = state.save(&ledger.saved_totals(true));
        saved.map_err(|error| Error(format!("cannot save the totals: {error}")))?;
    }
    swept.map(drop).map_err(Error)
}
