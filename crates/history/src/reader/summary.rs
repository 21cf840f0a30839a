use std::sync::Arc;

use fabwatch_model::{Source, Topology};
use jiff::Timestamp;

use super::{History, Query};
use crate::Retention;
use crate::error::Error;

/// What a history holds for a period.
#[derive(Debug)]
pub struct Summary {
    /// At its end.
    pub source: Source,
    pub topology: Arc<Topology>,
    pub sweeps: Stretch,
    pub rolled_up: Stretch,
    /// Of the whole history.
    pub bytes: u64,
    pub retention: Option<Retention>,
}

#[derive(Debug, Default)]
pub struct Stretch {
    pub count: usize,
    pub period: Option<(Timestamp, Timestamp)>,
}

impl History {
    pub fn summary(&mut self, query: &Query) -> Result<Summary, Error> {
        let (source, topology, _) = self.topology_at(query.until)?;
        let [mut sweeps, mut rolled_up] = <[Stretch; 2]>::default();
        self.visit(query, u64::MAX, |_, file, range| {
            let stretch = if file.segment.is_rolled_up { &mut rolled_up } else { &mut sweeps };
            let from = stretch.period.map_or(file.records[range.start].since(), |period| period.0);
            stretch.period = Some((from, file.records[range.end - 1].time()));
            stretch.count += range.len();
            Ok(())
        })?;
        let (bytes, retention) = (self.directory.bytes()?, Retention::stored(&self.directory).ok());
        Ok(Summary { source, topology, sweeps, rolled_up, bytes, retention: retention.flatten() })
    }
}
