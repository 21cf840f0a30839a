//! Which series are exported, and with which labels.

use std::str::FromStr;

use fabwatch_model::text::excerpt;
use fabwatch_model::{Counter, CounterSet};

/// infiniband_exporter's settings for one kind of node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Collector {
    pub is_enabled: bool,
    pub base_metrics: bool,
    pub rcv_error_details: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub switches: Collector,
    pub hosts: Collector,
    pub counters: CounterSet,
    /// That of SckyzO/infiniband_exporter 2, rather than treydock's.
    pub is_fork: bool,
    pub port_state: bool,
    /// The series that infiniband_exporter has from ibswinfo.
    pub chassis: bool,
    /// For a text file that is written once.
    pub is_once: bool,
}

impl Default for Shape {
    fn default() -> Self {
        let all = Collector { is_enabled: true, base_metrics: true, rcv_error_details: true };
        Self {
            switches: all,
            hosts: all,
            counters: Counter::ALL.into_iter().collect(),
            is_fork: false,
            port_state: false,
            chassis: true,
            is_once: false,
        }
    }
}

impl Shape {
    pub(super) fn collector(&self, is_switch: bool) -> Collector {
        if is_switch { self.switches } else { self.hosts }
    }

    pub(super) fn exports(&self, is_switch: bool, counter: Counter) -> bool {
        let collector = self.collector(is_switch);
        let is_detail = CounterSet::RCV_ERROR_DETAILS.contains(counter);
        collector.is_enabled
            && self.counters.contains(counter)
            && if is_detail { collector.rcv_error_details } else { collector.base_metrics }
    }
}

/// A counter or a group of them, by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Counters(pub CounterSet);

impl FromStr for Counters {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let all: CounterSet = Counter::ALL.into_iter().collect();
        Ok(Self(match name.trim() {
            "all" => all,
            "none" => CounterSet::NONE,
            "data" => CounterSet::DATA,
            "traffic" => CounterSet::HEALTHY,
            "errors" => all - CounterSet::HEALTHY - CounterSet::DETAILS,
            "details" => CounterSet::DETAILS,
            name => Counter::from_name(name).map(Into::into).ok_or_else(|| {
                format!(
                    "{:?} is no counter; give all, none, data, traffic, errors, details, or a name as `sweep --format json` has it, such as xmit_wait",
                    excerpt(name)
                )
            })?,
        }))
    }
}

impl TryFrom<String> for Counters {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}
