//! One result for each target, as `query` and `clear` give them.

use std::io::{self, Write};

use fabwatch_formats::csv;
use fabwatch_formats::json::{Document, write_value};
use fabwatch_model::text::{counted, printable};
use fabwatch_model::{Guid, PortId, Source, Topology};
use fabwatch_sweep::{Answer, Route, Value};
use serde_json::json;

use crate::args::Format;

/// As much as is known of who was asked.
#[derive(Debug, Clone)]
pub struct Subject {
    pub guid: Option<Guid>,
    pub name: Option<String>,
    pub route: Option<Route>,
    pub port: Option<u8>,
}

impl Subject {
    pub fn of(topology: &Topology, port: PortId) -> Self {
        let node = topology.node_of(port);
        Self {
            guid: Some(node.guid),
            name: node.name().map(str::to_owned),
            route: topology.lid_of(port).map(Route::Lid),
            port: Some(topology.port(port).number),
        }
    }

    fn lid(&self) -> Option<u32> {
        if let Some(Route::Lid(lid)) = self.route { Some(lid.0) } else { None }
    }

    fn path(&self) -> Option<String> {
        if let Some(Route::Directed(path)) = self.route { Some(path.to_string()) } else { None }
    }

    fn heading(&self) -> String {
        let parts = [
            self.name.as_deref().map(|name| printable(name).into_owned()),
            self.guid.map(|guid| guid.to_string()),
            self.lid().map(|lid| format!("LID {lid}")),
            self.path().map(|path| format!("route {path}")),
            self.port.map(|port| format!("port {port}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
    }
}

type Row = (Subject, Answer);

pub fn write(
    out: &mut impl Write,
    format: Format,
    source: &Source,
    attribute: &str,
    rows: &[Row],
) -> io::Result<()> {
    match format {
        Format::Json => {
            write_json(Document::begin(out, source)?.field("attribute", &attribute)?, rows)
        }
        Format::Csv => write_csv(out, source, rows),
        Format::Table => {
            writeln!(out, "{attribute} from {source}")?;
            for (subject, answer) in rows {
                writeln!(out, "\n{}", subject.heading())?;
                match answer {
                    Ok(fields) => fields.iter().try_for_each(|(name, value)| {
                        writeln!(out, "  {name:<32} {}", printable(&text(value)))
                    })?,
                    Err(why) => writeln!(out, "  failed: {why}")?,
                }
            }
            Ok(())
        }
    }
}

pub fn write_cleared(
    out: &mut impl Write,
    format: Format,
    source: &Source,
    what: &str,
    rows: &[Row],
) -> io::Result<()> {
    match format {
        Format::Json => write_json(Document::begin(out, source)?, rows),
        Format::Csv => write_csv(out, source, rows),
        Format::Table => {
            let failures = || {
                rows.iter().filter_map(|(subject, answer)| Some((subject, answer.as_ref().err()?)))
            };
            writeln!(
                out,
                "Cleared {what} of {} in {source}.",
                counted(rows.len() - failures().count(), "port")
            )?;
            let unconfirmed = rows
                .iter()
                .filter(|(_, answer)| answer.as_ref().is_ok_and(|remarks| !remarks.is_empty()))
                .count();
            if unconfirmed > 0 {
                writeln!(
                    out,
                    "The detail counters of {} may not have been cleared.",
                    counted(unconfirmed, "port")
                )?;
            }
            failures().try_for_each(|(subject, why)| {
                writeln!(out, "Not cleared: {}: {why}", subject.heading())
            })
        }
    }
}

fn status(answer: &Answer) -> &'static str {
    if answer.is_ok() { "ok" } else { "failed" }
}

fn text(value: &Value) -> String {
    match value {
        Value::Number(number) => number.to_string(),
        Value::Mask(mask) => format!("{mask:#x}"),
        Value::Guid(guid) => guid.to_string(),
        Value::Text(text) => text.clone(),
    }
}

fn write_json(document: Document<'_, impl Write>, rows: &[Row]) -> io::Result<()> {
    let field = |(name, value): &(&str, Value)| match value {
        Value::Number(number) | Value::Mask(number) => ((*name).to_owned(), json!(number)),
        other => ((*name).to_owned(), json!(text(other))),
    };
    let document = document.list("results", rows, |out, (subject, answer)| {
        let mut result = json!({"guid": subject.guid, "port": subject.port, "name": subject.name, "lid": subject.lid(), "route": subject.path(), "status": status(answer)});
        match answer {
            Ok(fields) if fields.is_empty() => {}
            Ok(fields) => result["fields"] = fields.iter().map(field).collect(),
            Err(why) => result["error"] = json!(why),
        }
        write_value(out, &result)
    })?;
    document.end()
}

/// Agents differ in what they offer, so the columns are those that any of them gave.
fn write_csv(out: &mut impl Write, source: &Source, rows: &[Row]) -> io::Result<()> {
    let mut columns: Vec<&str> = Vec::new();
    for (name, _) in rows.iter().filter_map(|(_, answer)| answer.as_ref().ok()).flatten() {
        if !columns.contains(name) {
            columns.push(name);
        }
    }
    let mut table = csv::Table::new(out, source);
    table.header(["guid", "port", "name", "address", "status", "error"].iter().chain(&columns))?;
    for (subject, answer) in rows {
        let address = subject.lid().map(|lid| lid.to_string()).or(subject.path());
        let (guid, port) =
            (subject.guid.map(|guid| guid.to_string()), subject.port.map(|port| port.to_string()));
        let start = [
            guid,
            port,
            subject.name.clone(),
            address,
            Some(status(answer).to_owned()),
            answer.as_ref().err().cloned(),
        ];
        let cell = |column: &&str| {
            answer.iter().flatten().find(|(name, _)| name == column).map(|(_, value)| text(value))
        };
        table.row(
            start.into_iter().chain(columns.iter().map(cell)).map(Option::unwrap_or_default),
        )?;
    }
    table.finish()
}
