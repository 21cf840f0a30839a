//! One link, with all that is known of both ends.

use std::collections::BTreeMap;

use fabwatch_health::scores::{Category, Link, PortScore, VlSet};
use fabwatch_model::{Counter, PortId, Sample};
use serde::{Deserialize, Serialize};

use crate::series::{CHARTED, Figure, Point, with_gaps};
use crate::{Figures, FindingRow, Head, LinkRow, SweepView};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinkPage {
    #[serde(flatten)]
    pub head: Head,
    /// Its `a` is the port that was asked for.
    pub link: LinkRow,
    pub thresholds: BTreeMap<Category, u32>,
    /// Those that name one of its ends, and those for which one waits.
    pub findings: Vec<FindingRow>,
    pub held_up_by: Vec<FindingRow>,
    /// Of the values in each series, oldest first.
    pub times: Vec<String>,
    pub a: EndPage,
    pub b: Option<EndPage>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EndPage {
    pub utilization: Vec<Option<f64>>,
    pub stall: Vec<Option<f64>>,
    /// Each that has a value now, or had a rate in the series.
    pub counters: Vec<CounterRow>,
    /// Each gauge and item that was read, as a title and a text.
    #[serde(default)]
    pub gauges: Vec<(String, String)>,
    /// Some of them at each of the page's times, by name.
    #[serde(default)]
    pub gauge_series: BTreeMap<String, Vec<Option<f64>>>,
    /// Each gauge and item by its name, as `cables` gives them.
    #[serde(default)]
    pub measured: serde_json::Map<String, serde_json::Value>,
    /// The rest are Omni-Path's.
    pub link_quality: Option<u8>,
    pub lanes_lost: u8,
    pub down_reason: Option<String>,
    pub vls: Vec<LaneRow>,
    pub error_info: Vec<RecordRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CounterRow {
    pub name: String,
    /// It stays still on a healthy port.
    pub is_error: bool,
    /// For a data counter, the bytes in one count. Its rates are in bytes.
    pub unit_bytes: Option<f64>,
    pub value: Option<u64>,
    pub rate: Option<f64>,
    /// `saturated`, `cleared`, `reset`, `untimed`, `rejected`, `coarse` or `unread`.
    pub flag: Option<String>,
    /// Its rate at each of the page's times.
    pub series: Vec<Option<f64>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaneRow {
    pub vl: u8,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordRow {
    pub counter: String,
    pub cause: String,
    pub new: bool,
}

impl SweepView {
    pub(crate) fn link(&self, port: PortId, points: Vec<Point>) -> LinkPage {
        let (link, points) = (Link::at(self.topology(), port), with_gaps(points));
        let naming = |ports: fn(&crate::findings::ShownFinding) -> &[PortId]| {
            self.findings()
                .rows(self.topology(), |entry| link.ends().any(|end| ports(entry).contains(&end)))
        };
        LinkPage {
            head: self.head(),
            link: self.row(link, &self.scores(None)),
            thresholds: self.thresholds(None),
            findings: naming(|entry| &entry.ports),
            held_up_by: naming(|entry| &entry.victims),
            times: points.iter().map(|point| format!("{:.6}", point.time)).collect(),
            a: self.end(port, 0, &points),
            b: link.far.map(|far| self.end(far, 1, &points)),
        }
    }

    fn end(&self, port: PortId, side: usize, points: &[Point]) -> EndPage {
        let (snapshot, topology) = (&self.snapshot, self.topology());
        let (sample, technology) = (snapshot.sample(port), topology.technology);
        let series = |figure| Vec::from_iter(points.iter().map(|point| point.get(side, figure)));
        let counter = |counter: Counter| {
            let row = CounterRow {
                name: counter.name().to_owned(),
                is_error: !fabwatch_model::CounterSet::HEALTHY.contains(counter),
                unit_bytes: Some(technology.units_per_count(counter)).filter(|bytes| *bytes > 1.0),
                value: sample.value(counter),
                rate: sample.rate(counter),
                flag: flag(&sample, counter).map(str::to_owned),
                series: series(Figure::Rate(counter)),
            };
            let is_known = row.value.is_some() || row.series.iter().any(Option::is_some);
            (is_known || row.flag.is_some()).then_some(row)
        };
        let lane = |(vl, _): (u8, Sample)| {
            let vls = VlSet::try_from(vec![vl]).ok()?;
            let (score, _) = PortScore::of_link(snapshot, &self.policy.scoring, port, Some(vls));
            Some(LaneRow { vl, figures: Figures::of(&score, technology, Some(vls)) })
        };
        let records = snapshot.error_records(port).iter().map(|record| RecordRow {
            counter: record.counter.name().to_owned(),
            cause: record.cause.clone(),
            new: record.is_new,
        });
        // A history has a gauge only in the sweeps that read it.
        let gauge = |(place, gauge): (usize, &fabwatch_model::Gauge)| {
            let mut last = None;
            let values = Vec::from_iter(points.iter().map(|point| {
                last = point.get(side, Figure::Gauge(place)).or(last.filter(|_| !point.is_gap()));
                last
            }));
            values.iter().any(Option::is_some).then(|| (gauge.name().to_owned(), values))
        };
        EndPage {
            gauge_series: CHARTED.iter().enumerate().filter_map(gauge).collect(),
            measured: snapshot.gauges(port).to_json(),
            utilization: series(Figure::Utilization),
            stall: series(Figure::Stall),
            counters: technology.counters().iter().filter_map(counter).collect(),
            gauges: snapshot
                .gauges(port)
                .in_words()
                .into_iter()
                .map(|(title, text)| (title.to_owned(), text))
                .collect(),
            link_quality: sample.quality,
            lanes_lost: topology.port(port).lanes_lost(),
            down_reason: topology.down_reason(port).map(|reason| reason.words().to_owned()),
            vls: snapshot.vl_samples(port).into_iter().filter_map(lane).collect(),
            error_info: records.collect(),
        }
    }
}

fn flag(sample: &Sample, counter: Counter) -> Option<&'static str> {
    let flags = [
        (sample.saturated, "saturated"),
        (sample.cleared, "cleared"),
        (sample.reset, "reset"),
        (sample.untimed, "untimed"),
        (sample.rejected, "rejected"),
        (sample.coarse, "coarse"),
        (sample.unread, "unread"),
    ];
    flags.into_iter().find(|(set, _)| set.contains(counter)).map(|(_, flag)| flag)
}
