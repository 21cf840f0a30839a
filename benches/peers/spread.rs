//! Summarises the rounds of a benchmark.

use std::fmt;

/// The least, the median and the greatest of some rounds.
#[derive(Debug, Clone, Copy)]
pub struct Spread(pub [f64; 3]);

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self([0, values.len() / 2, values.len() - 1].map(|index| values[index]))
    }
}

impl Spread {
    pub fn median(self) -> f64 {
        self.0[1]
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, greatest] = self.0;
        let digits = if median < 10.0 { 2 } else { 0 };
        write!(f, "{median:.digits$}x ({least:.digits$} to {greatest:.digits$})")
    }
}
