//! A rail's rates as a square of senders by receivers, small enough to draw.

use crate::{Bandwidth, End, Outcome, Rail};

#[derive(Debug, Clone, PartialEq)]
pub struct HeatMap {
    pub reference: Bandwidth,
    /// Of each row, and each column: a host, or the first and last of several. They are untrusted.
    pub labels: Vec<String>,
    /// By sender and receiver: the worst rate between the two, as a share of the reference. It is 0
    /// for a test that failed, and `None` where there was none.
    pub cells: Vec<Vec<Option<f64>>>,
}

impl HeatMap {
    /// `None` if there is no rate to compare with.
    pub fn new(outcome: &Outcome, rail: &Rail, most_rows: usize) -> Option<Self> {
        let reference = outcome.reference(rail)?;
        let size = rail.ends.len().div_ceil(most_rows).max(1);
        let label = |ends: &[End]| match ends {
            [first, .., last] => format!("{} to {}", first.host, last.host),
            _ => ends[0].host.clone(),
        };
        let labels = Vec::from_iter(rail.ends.chunks(size).map(label));
        let mut cells = vec![vec![None::<f64>; labels.len()]; labels.len()];
        for (pair, tested) in &rail.results.pairs {
            for (side, direction) in pair.directions().into_iter().enumerate() {
                let share =
                    tested.best.map_or(0.0, |best| best.flows[side].bytes_per_second / reference.0);
                let cell = &mut cells[direction.from / size][direction.to / size];
                *cell = Some(cell.map_or(share, |worst| worst.min(share)));
            }
        }
        Some(Self { reference, labels, cells })
    }
}
