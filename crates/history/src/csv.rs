//! The history's tables for spreadsheets.

use std::io::{self, Write};

use fabwatch_formats::csv::{Table, write_sweep_ports};
use fabwatch_model::{Event, NamedPort, Source, Technology};

use crate::{FindingChange, Ranking, Sweep};

/// As `sweep` prints them. The technologies' columns differ, so a change brings a new header.
#[derive(Debug, Default)]
pub struct Sweeps(Option<Technology>);

impl Sweeps {
    pub fn write(&mut self, out: &mut impl Write, sweep: &Sweep<'_>) -> io::Result<()> {
        let technology = sweep.snapshot.topology.technology;
        let is_first = self.0.replace(technology) != Some(technology);
        write_sweep_ports(
            &mut Unflushed(out),
            sweep.source,
            sweep.snapshot,
            &sweep.excerpt.ports,
            is_first,
        )
    }
}

/// A series has thousands of small sweeps, which need not each reach the system.
struct Unflushed<W>(W);

impl<W: Write> Write for Unflushed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A row for each counter at each end of each link.
pub fn write_ranking(out: &mut impl Write, ranking: &Ranking) -> io::Result<()> {
    let mut table = Table::new(out, &ranking.source);
    table.header([
        "rank",
        "guid",
        "port",
        "name",
        "peer_guid",
        "peer_port",
        "peer_name",
        "counter",
        "rise",
        "seconds",
        "per_second",
        "lower_bound",
    ])?;
    for (rank, link) in (1_u32..).zip(&ranking.links) {
        for (index, end) in link.ends.iter().enumerate() {
            let peer = link.ends.get(1 - index).map(|peer| &peer.port);
            for &(counter, rise) in &end.rises {
                let figures = [
                    counter.name().to_owned(),
                    rise.to_string(),
                    end.seconds.to_string(),
                    end.rate(counter).map(|rate| rate.to_string()).unwrap_or_default(),
                    end.lower_bounds.contains(counter).to_string(),
                ];
                table.row(
                    [&[rank.to_string()][..], &cells(Some(&end.port)), &cells(peer), &figures]
                        .concat(),
                )?;
            }
        }
    }
    table.finish()
}

/// A row for each event; one with more than two ports goes on in further rows.
pub fn write_events(out: &mut impl Write, source: &Source, events: &[Event]) -> io::Result<()> {
    let mut table = Table::new(out, source);
    table.header([
        "time", "kind", "finding", "severity", "a_guid", "a_port", "a_name", "b_guid", "b_port",
        "b_name", "summary",
    ])?;
    for event in events {
        let [finding, severity] =
            [&event.finding, &event.severity].map(|text| text.clone().unwrap_or_default());
        let start = [format!("{:.6}", event.time), event.kind.name().to_owned(), finding, severity];
        for ends in event.ports.chunks(2).chain(event.ports.is_empty().then_some(&[][..])) {
            let [a, b] = [0, 1].map(|end| cells(ends.get(end)));
            table.row(start.iter().chain(&a).chain(&b).chain([&event.summary]))?;
        }
    }
    table.finish()
}

pub fn write_finding_changes(
    out: &mut impl Write,
    source: &Source,
    changes: &[FindingChange],
) -> io::Result<()> {
    let mut table = Table::new(out, source);
    table.header(["time", "change", "id", "kind", "severity", "hosts", "summary"])?;
    for FindingChange { time, change, finding } in changes {
        let start = [format!("{time:.6}"), change.name().to_owned()];
        let rest = finding.as_ref().map(|finding| {
            [
                finding.id.clone(),
                finding.kind.name().to_owned(),
                finding.severity.name().to_owned(),
                fabwatch_model::host_list::compress(finding.hosts.iter().map(String::as_str)),
                finding.summary.clone(),
            ]
        });
        table.row(start.iter().chain(&rest.unwrap_or_default()))?;
    }
    table.finish()
}

fn cells(port: Option<&NamedPort>) -> [String; 3] {
    port.map_or_else(Default::default, |port| {
        [port.guid.to_string(), port.port.to_string(), port.name.clone().unwrap_or_default()]
    })
}
