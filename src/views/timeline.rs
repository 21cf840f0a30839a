//! What was wrong during a period, in the order in which it began.

use std::io::{self, Write};

use fabwatch_formats::csv;
use fabwatch_formats::json::{Document, write_value};
use fabwatch_history::{Episode, Period};
use fabwatch_model::text::{counted, printable};
use fabwatch_model::{Checked, Job, Source, Span, Verdict};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::style::Style;
use crate::args::Format;

#[derive(Debug)]
pub struct Timeline {
    pub source: Source,
    pub status: Verdict,
    pub since: Timestamp,
    pub until: Timestamp,
    pub job: Option<Job>,
    pub hosts: Option<Vec<String>>,
    pub period: Period,
    /// The part of the period of which the history has only counters.
    pub judged_anew: Option<(Timestamp, Timestamp)>,
    pub checked: Vec<Checked>,
}

fn exact(time: Timestamp) -> String {
    format!("{time:.6}")
}

fn local(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%F %T").to_string()
}

/// `2026-12-24 03:00:10 to 03:20:40 (20 min)`
fn stretch(from: Timestamp, to: Timestamp) -> String {
    let (start, end) = (local(from), local(to));
    let same_day = start.split(' ').next().and_then(|day| end.strip_prefix(day));
    format!(
        "{start} to {} ({})",
        same_day.unwrap_or(&end).trim(),
        Span::roughly(to.duration_since(from).as_secs_f64())
    )
}

pub fn lifetime(Episode { start, end, .. }: &Episode) -> String {
    end.map_or_else(|| format!("{} to beyond the end", local(*start)), |end| stretch(*start, end))
}

impl Timeline {
    pub fn headline(&self) -> String {
        let about = match (&self.job, &self.hosts) {
            (Some(job), Some(hosts)) => {
                format!(" for job {} on {}", job.label.id, counted(hosts.len(), "host"))
            }
            (_, Some(hosts)) => format!(" for {}", counted(hosts.len(), "host")),
            _ => String::new(),
        };
        let found = match (self.period.episodes.len(), self.status) {
            (0, Verdict::Ok) => "nothing wrong".to_owned(),
            (0, _) => "too little was watched".to_owned(),
            (count, _) => counted(count, "finding"),
        };
        printable(&format!(
            "{found}{about} in {}, from {}",
            self.source,
            stretch(self.since, self.until)
        ))
        .into_owned()
    }

    pub fn write(&self, out: &mut impl Write, format: Format) -> io::Result<()> {
        match format {
            Format::Table => self.write_table(out),
            Format::Json => self.write_json(out),
            Format::Csv => {
                let mut table = csv::Table::new(out, &self.source);
                table.header(["start", "end", "severity", "kind", "hosts", "summary"])?;
                for Episode { record, start, end } in &self.period.episodes {
                    let (start, end, hosts) =
                        (exact(*start), end.map(exact).unwrap_or_default(), record.hosts.join(" "));
                    table.row([
                        &start,
                        &end,
                        record.severity.name(),
                        record.kind.name(),
                        &hosts,
                        &record.summary,
                    ])?;
                }
                table.finish()
            }
        }
    }

    fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let style = Style::of_stdout();
        writeln!(out, "{}: {}", style.verdict(self.status), self.headline())?;
        if !self.checked.is_empty() {
            style.paragraph(out, "", &Checked::sentences(&self.checked))?;
        }
        for (from, to) in &self.period.unwatched {
            style.paragraph(out, "", &format!("Not watched: {}.", stretch(*from, *to)))?;
        }
        if let Some((from, to)) = self.judged_anew {
            let note = format!(
                "The history has no findings of {}, so the sum of its counters is judged anew. That hides short congestion.",
                stretch(from, to)
            );
            style.paragraph(out, "", &note)?;
        }
        for episode in &self.period.episodes {
            let (record, time) = (&episode.record, lifetime(episode));
            writeln!(
                out,
                "\n{} {}, {time}",
                style.verdict(record.severity.into()),
                record.kind.name()
            )?;
            style.paragraph(out, "  ", &format!("At its worst: {}", record.summary))?;
            if let Some(silence) = &record.silence {
                style.paragraph(out, "  ", &format!("It was silenced: {}.", silence.reason))?;
            }
        }
        Ok(())
    }

    fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let ends = |(from, to)| json!({"start": exact(from), "end": exact(to)});
        let unwatched = Vec::from_iter(self.period.unwatched.iter().copied().map(ends));
        Document::begin(out, &self.source)?
            .field("status", &self.status)?
            .field("since", &exact(self.since))?
            .field("until", &exact(self.until))?
            .field("job", &self.job.as_ref().map(|job| &*job.label))?
            .field("hosts", &self.hosts)?
            .list("findings", &self.period.episodes, |out, episode| {
                let mut fields = json!(episode.record);
                (fields["start"], fields["end"]) =
                    (exact(episode.start).into(), episode.end.map(exact).into());
                write_value(out, &fields)
            })?
            .field("unwatched", &unwatched)?
            .field("judged_anew", &self.judged_anew.map(ends))?
            .field("checked", &self.checked)?
            .end()
    }
}
