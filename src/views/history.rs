//! The tables of `history`.

use std::io::{self, Write};

use fabwatch_history::{FindingChange, Order, RankedEnd, RankedLink, Ranking, Summary, Sweep};
use fabwatch_model::text::{counted, grouped, printable};
use fabwatch_model::{Counter, CounterSet, Event, Source};

use super::or_dash;
use super::style::{pad, widest};
use super::sweep::{write_bytes, write_remarks};

pub fn write_summary(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    writeln!(out, "History of {}: {}.\n", summary.source, summary.topology.census())?;
    for (noun, part) in [("roll-up", &summary.rolled_up), ("sweep", &summary.sweeps)] {
        if let Some((from, to)) = part.period {
            writeln!(out, "{} from {from:.0} to {to:.0}", counted(part.count, noun))?;
        }
    }
    if summary.rolled_up.count + summary.sweeps.count == 0 {
        writeln!(out, "No sweep lies in that period.")?;
    }
    let mut size = Vec::new();
    write_bytes(&mut size, Some(summary.bytes as f64))?;
    writeln!(out, "{} on disk in all", String::from_utf8_lossy(&size).trim())?;
    if let Some(retention) = summary.retention {
        writeln!(out, "Kept {retention}")?;
    }
    writeln!(out)?;
    writeln!(
        out,
        "Name a host or a port for its series, or add --busiest, --worst, --events or --findings.\n\
         --format json prints every sweep."
    )
}

/// A row for each chosen port in each sweep.
#[derive(Debug, Default)]
pub struct Series {
    /// Of the ports' labels; the heading comes again if it grows.
    width: usize,
    source: Option<Source>,
}

impl Series {
    pub fn write(&mut self, out: &mut impl Write, sweep: &Sweep<'_>) -> io::Result<()> {
        let (snapshot, topology) = (sweep.snapshot, &*sweep.snapshot.topology);
        let label = |port| printable(&topology.port_label(port)).into_owned();
        let labels: Vec<String> = sweep.excerpt.ports.iter().copied().map(label).collect();
        let width = widest("PORT", &labels).max(self.width);
        if self.source.as_ref() != Some(sweep.source) {
            writeln!(
                out,
                "{}History of {}",
                if self.source.is_some() { "\n" } else { "" },
                sweep.source
            )?;
            self.source = Some(sweep.source.clone());
            self.width = 0;
        }
        if std::mem::replace(&mut self.width, width) != width {
            writeln!(
                out,
                "\n{:<24}  {:<width$}     SENT/S     RECV/S  STALLED  ERRORS",
                "TIME", "PORT"
            )?;
        }
        let time = format!("{:.3}", snapshot.time);
        for change in &snapshot.changes {
            writeln!(out, "{time}  {}", printable(&change.summary(topology)))?;
        }
        for (&port, label) in sweep.excerpt.ports.iter().zip(labels) {
            write!(out, "{time}  {}", pad(&label, width))?;
            let sample = snapshot.sample(port);
            if let Some(reason) = sample.status.reason() {
                writeln!(out, "  {} ({reason})", sample.status.name())?;
                continue;
            }
            CounterSet::DATA
                .iter()
                .try_for_each(|counter| write_bytes(out, sample.rate(counter)))?;
            write!(out, "{:>9}", percent(snapshot.stalled(port, &sample)))?;
            write_remarks(out, &sample, &snapshot.totals(port, &sample))?;
            match sweep.excerpt.rolled_up_since {
                Some(since) => writeln!(out, "  (rolled up since {})", since.strftime("%T"))?,
                None => writeln!(out)?,
            }
        }
        Ok(())
    }
}

#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // Floats print slowly.
fn percent(share: Option<f64>) -> String {
    let tenths = share.map(|share| (share * 1000.0).round() as u32);
    or_dash(tenths.map(|tenths| format!("{}.{}%", tenths / 10, tenths % 10)))
}

pub fn write_ranking(out: &mut impl Write, ranking: &Ranking) -> io::Result<()> {
    let Some((since, until)) = ranking.period else { return Ok(()) };
    let (what, read) = (
        match ranking.order {
            Order::Busiest => "carried data".to_owned(),
            Order::Worst => "dropped or had errors".to_owned(),
            Order::Counter(counter) => format!("had {} rise", counter.name()),
        },
        counted(ranking.links_read, "link"),
    );
    let risen = if ranking.links_risen == 0 {
        "none".to_owned()
    } else {
        grouped(ranking.links_risen as u64)
    };
    writeln!(
        out,
        "From {since:.0} to {until:.0}, {risen} of {read} {what} in {}.",
        ranking.source
    )?;
    if ranking.links.is_empty() {
        return Ok(());
    }
    let label =
        |end: Option<&RankedEnd>| end.map_or("-".into(), |end| printable(&end.label).into_owned());
    let ends = ranking.links.iter().flat_map(|link| &link.ends);
    let width = widest("FROM", ends.map(|end| label(Some(end))));
    match ranking.order {
        Order::Busiest => writeln!(
            out,
            "\n{:<width$}  {:<width$}  RATE           SENT     SENT/S   USED     BACK/S",
            "FROM", "TO"
        )?,
        _ => writeln!(out, "\nLINK  RATE      {:<width$}  ROSE BY", "END")?,
    }
    for (rank, link) in (1..).zip(&ranking.links) {
        let rate = or_dash(link.rate);
        if ranking.order == Order::Busiest {
            let [from, to] = [0, 1].map(|end| pad(&label(link.ends.get(end)), width));
            write!(out, "{from}  {to}  {rate:<8}")?;
            write_traffic(out, link)?;
            continue;
        }
        for (index, end) in link.ends.iter().enumerate() {
            let start = if index == 0 { format!("{rank:>4}  {rate}") } else { String::new() };
            writeln!(out, "{start:<14}  {}  {}", pad(&label(Some(end)), width), rises(end))?;
        }
    }
    Ok(())
}

/// Both ends count each direction. The one that missed less of it is shown.
fn write_traffic(out: &mut impl Write, link: &RankedLink) -> io::Result<()> {
    let way = |counters: [Counter; 2]| {
        let counted =
            link.ends.iter().zip(counters).filter(|(end, counter)| end.rise(*counter).is_some());
        counted.max_by_key(|(end, counter)| end.rise(*counter))
    };
    let (forth, back) =
        (way([Counter::XmitData, Counter::RcvData]), way([Counter::RcvData, Counter::XmitData]));
    let rate =
        |way: Option<(&RankedEnd, Counter)>| way.and_then(|(end, counter)| end.rate(counter));
    write_bytes(
        out,
        forth.and_then(|(end, counter)| Some(end.rise(counter)? as f64 * end.bytes_per_count)),
    )?;
    write_bytes(out, rate(forth))?;
    let used = rate(forth).zip(link.rate).map(|(rate, link)| rate / link.data_bytes_per_second());
    write!(out, "{:>7}", percent(used))?;
    write_bytes(out, rate(back))?;
    let is_bound = [forth, back]
        .into_iter()
        .flatten()
        .any(|(end, counter)| end.lower_bounds.contains(counter));
    writeln!(out, "{}", if is_bound { "  (at least)" } else { "" })
}

fn rises(end: &RankedEnd) -> String {
    let describe = |&(counter, rise): &(Counter, u64)| {
        let is_bound = end.lower_bounds.contains(counter);
        (rise > 0).then(|| {
            format!(
                "{} {}{}",
                counter.name(),
                grouped(rise),
                if is_bound { " or more" } else { "" }
            )
        })
    };
    let parts: Vec<String> = end.rises.iter().filter_map(describe).collect();
    match &parts[..] {
        [] if end.rises.is_empty() => "unknown".to_owned(),
        [] => "nothing".to_owned(),
        _ => parts.join(", "),
    }
}

pub fn write_events(out: &mut impl Write, source: &Source, events: &[Event]) -> io::Result<()> {
    writeln!(out, "{} in {source}.", counted(events.len(), "event"))?;
    let width = events.iter().map(|event| event.kind.name().len()).max().unwrap_or(0);
    if !events.is_empty() {
        writeln!(out, "\n{:<24}  {:<width$}  WHAT", "TIME", "EVENT")?;
    }
    events.iter().try_for_each(|event| {
        writeln!(
            out,
            "{:.3}  {:<width$}  {}",
            event.time,
            event.kind.name(),
            printable(&event.summary)
        )
    })
}

pub fn write_finding_changes(
    out: &mut impl Write,
    source: &Source,
    changes: &[FindingChange],
) -> io::Result<()> {
    writeln!(out, "{} in {source}.", counted(changes.len(), "change"))?;
    if !changes.is_empty() {
        writeln!(out, "\n{:<24}  {:<14}  FINDING", "TIME", "CHANGE")?;
    }
    for FindingChange { time, change, finding } in changes {
        match finding {
            None => writeln!(out, "{time:.3}  {}", change.name())?,
            Some(finding) => writeln!(
                out,
                "{time:.3}  {:<14}  {} {}: {}",
                change.name(),
                finding.severity.name(),
                finding.kind.name(),
                printable(&finding.summary)
            )?,
        }
    }
    Ok(())
}
