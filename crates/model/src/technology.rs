use crate::{Counter, CounterSet};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Technology {
    #[default]
    InfiniBand,
    OmniPath,
}

impl Technology {
    pub const ALL: [Self; 2] = [Self::InfiniBand, Self::OmniPath];

    /// As documents spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::InfiniBand => "infiniband",
            Self::OmniPath => "omnipath",
        }
    }

    /// As people do.
    pub fn title(self) -> &'static str {
        match self {
            Self::InfiniBand => "InfiniBand",
            Self::OmniPath => "Omni-Path",
        }
    }

    /// Every counter that one of its ports can have.
    pub fn counters(self) -> CounterSet {
        match self {
            Self::InfiniBand => CounterSet::MAIN | CounterSet::DETAILS,
            Self::OmniPath => CounterSet::OPA_DATA | CounterSet::OPA_ERRORS,
        }
    }

    /// Data counters count words of four bytes or flits of eight; their rates are in bytes.
    pub fn units_per_count(self, counter: Counter) -> f64 {
        match self {
            _ if !CounterSet::DATA.contains(counter) => 1.0,
            Self::InfiniBand => 4.0,
            Self::OmniPath => 8.0,
        }
    }
}
