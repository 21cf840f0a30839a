//! Lets each monitor of a server go on from the readings of the one before it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fabwatch_model::{LastReadings, Snapshot};

/// Clones share their readings.
#[derive(Clone, Default)]
pub struct Handover(Arc<Mutex<LastReadings>>);

impl Handover {
    pub fn new(readings: LastReadings) -> Self {
        Self(Arc::new(Mutex::new(readings)))
    }

    /// What the next run needs if `snapshot` is the last sweep that this one shows.
    pub fn as_of(&self, snapshot: &Snapshot) -> LastReadings {
        let mut readings = self.lock().clone();
        readings.note(snapshot);
        readings
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, LastReadings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Options are compared by their text, and the readings are no setting.
impl fmt::Debug for Handover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Handover")
    }
}
