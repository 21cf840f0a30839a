//! Tables for spreadsheets. An empty cell is unknown, never 0.

use std::io::{self, Write};

use fabwatch_model::text::printable;
use fabwatch_model::{
    Assessment, Counter, CounterSet, PortId, Snapshot, Source, Technology, Topology, Trace,
};

/// Every row ends with whether the fabric was simulated.
#[derive(Debug)]
pub struct Table<W: Write> {
    writer: ::csv::Writer<W>,
    simulated: &'static str,
}

impl<W: Write> Table<W> {
    pub fn new(out: W, source: &Source) -> Self {
        Self::marked(out, source.is_simulated())
    }

    pub fn marked(out: W, is_simulated: bool) -> Self {
        Self {
            writer: ::csv::Writer::from_writer(out),
            simulated: if is_simulated { "true" } else { "false" },
        }
    }

    /// For figures that real traffic gave, whatever fabric was read beside it.
    pub fn measured(out: W) -> Self {
        Self::marked(out, false)
    }

    pub fn header<S: AsRef<str>>(&mut self, names: impl IntoIterator<Item = S>) -> io::Result<()> {
        self.record(names, "simulated")
    }

    pub fn row<S: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = S>) -> io::Result<()> {
        self.record(cells, self.simulated)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }

    fn record<S: AsRef<str>>(
        &mut self,
        cells: impl IntoIterator<Item = S>,
        last: &str,
    ) -> io::Result<()> {
        for cell in cells {
            let text = printable(cell.as_ref());
            // The apostrophe keeps a spreadsheet from running a name as a formula.
            let is_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
                && !text.parse().is_ok_and(|it: f64| it.is_finite() && it < 0.0);
            self.writer
                .write_field(if is_formula { format!("'{text}").into() } else { text }.as_bytes())
                .map_err(plain)?;
        }
        self.writer.write_record([last]).map_err(plain)
    }
}

/// Keeps an error's kind, by which a closed pipe is known.
fn plain(error: ::csv::Error) -> io::Error {
    match error.into_kind() {
        ::csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

pub(crate) fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// GUID, port and name.
pub(crate) fn port_cells(topology: &Topology, port: Option<PortId>) -> [String; 3] {
    let node = port.map(|port| topology.node_of(port));
    [
        optional(node.map(|node| node.guid)),
        optional(port.map(|port| topology.port(port).number)),
        optional(node.and_then(|node| node.name())),
    ]
}

/// A row for each cable.
pub fn write_topology(
    out: &mut impl Write,
    source: &Source,
    topology: &Topology,
) -> io::Result<()> {
    let mut table = Table::new(out, source);
    table.header([
        "a_guid", "a_port", "a_name", "b_guid", "b_port", "b_name", "width", "speed", "gbps",
    ])?;
    for (a, b) in topology.sorted_links() {
        let rate = topology.usable_rate(a);
        let rate = [
            optional(rate.map(|rate| rate.width)),
            optional(rate.map(|rate| rate.speed.name())),
            optional(rate.map(|rate| rate.gbps())),
        ];
        table.row([port_cells(topology, Some(a)), port_cells(topology, Some(b)), rate].concat())?;
    }
    table.finish()
}

/// A row for each port. Only the first sweep of a run has the header.
pub fn write_sweep(
    out: &mut impl Write,
    source: &Source,
    snapshot: &Snapshot,
    is_first: bool,
) -> io::Result<()> {
    write_sweep_ports(out, source, snapshot, &snapshot.topology.sorted_linked_ports(), is_first)
}

pub fn write_sweep_ports(
    out: &mut impl Write,
    source: &Source,
    snapshot: &Snapshot,
    ports: &[PortId],
    is_first: bool,
) -> io::Result<()> {
    let (mut table, topology) = (Table::new(out, source), &snapshot.topology);
    let extras = if topology.technology == Technology::OmniPath { 4 } else { 0 };
    let columns = || topology.technology.counters().iter();
    if is_first {
        let start = ["time", "guid", "port", "name", "lid", "status", "reason"].map(str::to_owned);
        let counters = Vec::from_iter(columns().map(|counter| counter.name().to_owned()));
        let rates =
            Vec::from_iter(columns().map(|counter| format!("{}_per_second", counter.rate_name())));
        table.header(
            [
                &start[..],
                &counters,
                &rates,
                &["saturated", "cleared", "unread", "rejected", "totals"].map(str::to_owned),
                &["link_quality", "reset", "coarse", "error_info"].map(str::to_owned)[..extras],
            ]
            .concat(),
        )?;
    }
    let names = |set: CounterSet| set.iter().map(Counter::name).collect::<Vec<_>>().join(" ");
    for &port in ports {
        let sample = snapshot.sample(port);
        let time =
            if sample.known.is_empty() { snapshot.time } else { snapshot.time_of(sample.at) };
        let totals: Vec<String> = snapshot
            .totals(port, &sample)
            .iter()
            .map(|(counter, total)| format!("{}={total}", counter.name()))
            .collect();
        let causes =
            Vec::from_iter(snapshot.error_records(port).iter().map(|record| &*record.cause));
        let cells = [format!("{time:.6}")]
            .into_iter()
            .chain(port_cells(topology, Some(port)))
            .chain([
                optional(topology.lid_of(port)),
                sample.status.name().to_owned(),
                optional(sample.status.reason()),
            ])
            .chain(columns().map(|counter| optional(sample.value(counter))))
            .chain(columns().map(|counter| optional(sample.rate(counter))))
            .chain([sample.saturated, sample.cleared, sample.unread, sample.rejected].map(names))
            .chain([totals.join(" ")])
            .chain(
                [
                    optional(sample.quality),
                    names(sample.reset),
                    names(sample.coarse),
                    causes.join("; "),
                ]
                .into_iter()
                .take(extras),
            );
        table.row(cells)?;
    }
    table.finish()
}

/// A row for each finding; one with more than two ports goes on in further rows.
pub fn write_report(
    out: &mut impl Write,
    source: &Source,
    topology: &Topology,
    report: &Assessment,
) -> io::Result<()> {
    let mut table = Table::new(out, source);
    table.header([
        "finding", "severity", "kind", "a_guid", "a_port", "a_name", "b_guid", "b_port", "b_name",
        "summary", "advice",
    ])?;
    for (number, finding) in (1_u32..).zip(&report.findings) {
        for ends in finding.ports.chunks(2).chain(finding.ports.is_empty().then_some(&[][..])) {
            let start = [
                number.to_string(),
                finding.severity.name().to_owned(),
                finding.kind.name().to_owned(),
            ];
            let [a, b] = [0, 1].map(|end| port_cells(topology, ends.get(end).copied()));
            table.row([start, a, b].concat().iter().chain([&finding.summary, &finding.advice]))?;
        }
    }
    table.finish()
}

/// A row for each hop. A route that never leaves has one without ports.
pub fn write_traces(
    out: &mut impl Write,
    source: &Source,
    topology: &Topology,
    report: &Assessment,
    traces: &[Trace],
) -> io::Result<()> {
    let mut table = Table::new(out, source);
    table.header([
        "route",
        "end",
        "adaptive",
        "from_guid",
        "from_port",
        "from_name",
        "to_guid",
        "to_port",
        "to_name",
        "rate",
        "used",
        "stalled",
        "findings",
    ])?;
    for (number, trace) in (1_u32..).zip(traces) {
        for hop in trace.hops.iter().map(Some).chain(trace.hops.is_empty().then_some(None)) {
            let start =
                [number.to_string(), trace.end.name().to_owned(), optional(trace.is_adaptive)];
            let port = hop.map(|hop| hop.port);
            let [from, to] = [port, port.and_then(|port| topology.port(port).peer)]
                .map(|end| port_cells(topology, end));
            let load = [
                optional(port.and_then(|port| topology.xmit_rate(port))),
                optional(hop.and_then(|hop| hop.used)),
                optional(hop.and_then(|hop| hop.stalled)),
            ];
            let findings = hop.into_iter().flat_map(|hop| &hop.findings);
            let kinds: Vec<&str> =
                findings.map(|index| report.findings[*index].kind.name()).collect();
            table.row([start, from, to, load].concat().into_iter().chain([kinds.join(" ")]))?;
        }
    }
    table.finish()
}
