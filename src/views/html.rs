//! The results of `check` and `probe`, each as one file for a browser.

use std::io::{self, Write};
use std::sync::Arc;

use fabwatch_model::text::counted;
use fabwatch_model::{Assessment, FabricStatus, Snapshot, Source};
use fabwatch_page::{Heat, HeatCell, Rail, Sheet};
use fabwatch_probe::{HeatMap, Outcome};
use fabwatch_view::SweepView;

use super::probe::{self, Probed};
use super::{findings, report};

const HEAT_ROWS: usize = 64;

/// `load` is the probe that ran meanwhile.
pub fn write_check(
    out: &mut impl Write,
    source: &Source,
    snapshot: &Snapshot,
    report: &Assessment,
    load: Option<&Outcome>,
    shows_all: bool,
) -> io::Result<()> {
    let mut paragraphs = report::opening(snapshot, report, shows_all);
    paragraphs.extend(report::caveat(report));
    let sheet = Sheet {
        headline: report::headline(source, report),
        paragraphs,
        remarks: remarks(snapshot, report),
        rails: load.map(rails).unwrap_or_default(),
    };
    sheet.write(out, &view(source.clone(), snapshot.clone(), report))
}

pub fn write_probe(out: &mut impl Write, probed: &Probed) -> io::Result<()> {
    let sheet = Sheet {
        headline: probe::headline(probed),
        paragraphs: vec![probe::coverage(probed)],
        remarks: remarks(&probed.snapshot, &probed.report),
        rails: rails(&probed.outcome),
    };
    let mut snapshot = probed.snapshot.clone();
    snapshot.time = probed.time;
    sheet.write(out, &view(probed.fabric.clone().unwrap_or(Source::Host), snapshot, &probed.report))
}

fn view(source: Source, snapshot: Snapshot, report: &Assessment) -> SweepView {
    let status = FabricStatus::of(report, &snapshot).into();
    SweepView::new(source, snapshot, status, Arc::default())
}

fn remarks(snapshot: &Snapshot, report: &Assessment) -> Vec<String> {
    let silenced = report.silenced.iter().map(|it| findings::silence(&snapshot.topology, it));
    silenced
        .chain(report.advisories.iter().map(findings::advice))
        .chain(report.notes.iter().cloned())
        .collect()
}

fn rails(outcome: &Outcome) -> Vec<Rail> {
    let tested = outcome.rails.iter().filter(|rail| !rail.results.pairs.is_empty());
    let rail = |rail: &fabwatch_probe::Rail| {
        let cell = |share: Option<f64>| {
            share
                .map(|share| HeatCell { share, verdict: outcome.plan.limits.verdict(share).name() })
        };
        let heat = HeatMap::new(outcome, rail, HEAT_ROWS).map(|map| Heat {
            reference: map.reference.to_string(),
            is_merged: map.labels.len() < rail.ends.len(),
            labels: map.labels,
            cells: map.cells.into_iter().map(|row| row.into_iter().map(cell).collect()).collect(),
        });
        let hosts = counted(rail.ends.len(), "host");
        Rail {
            title: rail.adapter.as_ref().map_or(hosts.clone(), |it| format!("{hosts} over {it}")),
            heat,
            rows: match rail.ends.len() {
                2 => probe::pair_rows(rail),
                _ => probe::host_rows(rail, true).0,
            },
        }
    };
    tested.map(rail).collect()
}
