//! One sweep into a file, for node_exporter's text-file collector.

use std::path::Path;
use std::sync::Arc;

use fabwatch_export::metrics::{Exposition, Shape, TableBuilder};
use fabwatch_export::write_text;
use fabwatch_formats::disk::{self, Lock};
use fabwatch_health::Tracker;
use fabwatch_monitor::{Handover, Watcher};
use jiff::Timestamp;

use crate::state::StateDir;
use crate::view::Sweep;
use crate::vitals::Vitals;
use crate::{Config, Error, sweeper, totals_file};

/// A fabric that cannot be reached is reported in the file too, so that its old totals do not stay.
pub fn write_once(config: &Config, output: &Path, lock_file: &Path) -> Result<(), Error> {
    let place = lock_file.display();
    let _lock = Lock::take(lock_file)
        .map_err(|error| Error(format!("cannot lock {place}: {error}")))?
        .ok_or_else(|| Error(format!("{place} is locked: the last run has not ended")))?;
    let state = config.storage.state_dir.as_deref().map(StateDir::open).transpose()?;
    let readings = state.as_ref().map(|state| totals_file::load(state, None)).transpose()?;
    let handover = Handover::new(readings.unwrap_or_default());
    let mut tables = TableBuilder::new(config.policy.fixed().hold_times.expire_after);

    let swept = sweeper::start(&config.with_handover(&handover), Arc::default()).and_then(
        |(source, monitor)| {
            let mut tracker = Tracker::default();
            let mut watcher = Watcher::new(monitor, &mut tracker);
            let round = watcher.next_round(&mut tracker, || config.policy.current());
            let mut round = round.map_err(|error| error.to_string())?;
            if config.shape.chassis {
                watcher.add_chassis(&mut round).map_err(|error| error.to_string())?;
            }
            Ok(Sweep::new(source, round))
        },
    );
    let (mut vitals, interval) = (Vitals::default(), config.sweeps.interval);
    let (time, table) = match &swept {
        Ok(sweep) => {
            vitals.count_sweep(&sweep.snapshot, interval);
            (sweep.snapshot.time, tables.record(&sweep.snapshot))
        }
        Err(_) => (Timestamp::now(), tables.lose_sight()),
    };
    let families = vitals.families(swept.as_ref().ok(), swept.is_ok(), interval);
    let shape = Shape { is_once: true, ..config.shape };
    let exposition = Exposition { time, shape, table, alerts: Vec::new(), families };
    // The totals are saved before they are shown, so that a kill in between cannot make them fall.
    let saved = match (&state, &swept) {
        (Some(state), Ok(sweep)) => {
            totals_file::prepare(state, &handover.as_of(&sweep.snapshot), None)
                .and_then(|()| totals_file::commit(state))
        }
        _ => Ok(()),
    };
    disk::replace(output, |out| write_text(out, &exposition, &config.labels))
        .map_err(|error| Error(format!("cannot write {}: {error}", output.display())))?;
    saved.map_err(|error| Error(format!("cannot save the totals: {error}")))?;
    swept.map(drop).map_err(Error)
}
