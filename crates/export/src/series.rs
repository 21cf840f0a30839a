//! Series as the text format and remote write both take them.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    /// Wide enough for a 64-bit count of words, in bytes.
    Whole(u128),
    Real(f64),
}

impl From<u64> for Value {
    fn from(value: u64) -> Self {
        Self::Whole(value.into())
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Whole(value as u128)
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Whole(value.into())
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}

pub(crate) type Labels<'a> = &'a [(&'a str, &'a str)];

/// Takes every series of one family, and then those of the next.
pub(crate) trait Sink {
    fn family(&mut self, name: &str, kind: Kind, help: &str);

    /// A value that was read `delay_ms` after the sweep began. A label with no value is left out.
    fn timed(&mut self, labels: Labels<'_>, value: Value, delay_ms: u32);

    fn sample(&mut self, labels: Labels<'_>, value: impl Into<Value>) {
        self.timed(labels, value.into(), 0);
    }
}

/// A family with few series, held whole.
#[derive(Debug, Clone)]
pub struct Family {
    name: &'static str,
    kind: Kind,
    help: &'static str,
    series: Vec<(Vec<(&'static str, String)>, Value)>,
}

impl Family {
    pub fn counter(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: Kind::Counter, help, series: Vec::new() }
    }

    pub fn gauge(name: &'static str, help: &'static str) -> Self {
        Self { kind: Kind::Gauge, ..Self::counter(name, help) }
    }

    pub fn with(mut self, labels: &[(&'static str, &str)], value: impl Into<Value>) -> Self {
        let labels = labels.iter().map(|(name, value)| (*name, (*value).to_owned()));
        self.series.push((labels.collect(), value.into()));
        self
    }

    /// One series without labels, or none if its value is unknown.
    pub fn of<V: Into<Value>>(self, value: Option<V>) -> Self {
        value.into_iter().fold(self, |family, value| family.with(&[], value))
    }

    pub(crate) fn visit(&self, sink: &mut impl Sink) {
        sink.family(self.name, self.kind, self.help);
        for (labels, value) in &self.series {
            let labels = Vec::from_iter(labels.iter().map(|(name, value)| (*name, value.as_str())));
            sink.sample(&labels, *value);
        }
    }
}
