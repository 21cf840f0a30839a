//! The cells of a row of `squeue` or `sacct`, and which column is what.

use std::ops::Range;

use super::run;
use crate::lines::squashed;

/// What `squeue --noheader` prints, without and with `--long`.
pub(super) const DEFAULT_HEADER: &str = "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)";
const LONG_HEADER: &str = "JOBID PARTITION NAME USER STATE TIME TIME_LIMIT NODES NODELIST(REASON)";
const MAX_COLUMNS: usize = 256;

/// How the cells of a row are parted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Separator {
    Mark(char),
    Spaces,
    /// The bytes of each column, from the dashes under sacct's header. A cell may be empty.
    Widths(Vec<Range<usize>>),
}

impl Separator {
    /// Commas and semicolons also occur in names and host lists, so only a header can show them.
    pub(super) fn of(line: &str, is_header: bool) -> Self {
        let marks: &[char] = if is_header { &['|', '\t', ';', ','] } else { &['|', '\t'] };
        marks
            .iter()
            .find(|mark| line.contains(**mark))
            .map_or(Self::Spaces, |mark| Self::Mark(*mark))
    }

    pub(super) fn of_dashes(line: &str) -> Option<Self> {
        if !line.bytes().all(|byte| b"- ".contains(&byte)) {
            return None;
        }
        let span = |dashes: &str| {
            let start = dashes.as_ptr().addr() - line.as_ptr().addr();
            start..start + dashes.len()
        };
        Some(Self::Widths(line.split_whitespace().take(MAX_COLUMNS).map(span).collect()))
    }

    pub(super) fn split<'a>(&self, line: &'a str) -> Vec<&'a str> {
        match self {
            Self::Mark(mark) => {
                line.split(*mark).map(|cell| cell.trim().trim_matches('"')).collect()
            }
            Self::Widths(spans) => by_widths(line, spans).unwrap_or_else(|| by_spaces(line)),
            Self::Spaces => by_spaces(line),
        }
    }

    /// Puts a cell together that held the separator.
    pub(super) fn join(&self, cells: &[&str]) -> String {
        match self {
            Self::Mark(mark) => cells.join(&mark.to_string()),
            _ => cells.join(" "),
        }
    }
}

/// `None` if the row is not aligned with the dashes.
fn by_widths<'a>(line: &'a str, spans: &[Range<usize>]) -> Option<Vec<&'a str>> {
    let line = line.trim_end();
    let is_gap = |at: usize| line.as_bytes().get(at).is_none_or(|byte| *byte == b' ');
    let (before_last, last) = (spans.get(spans.len().checked_sub(2)?)?, spans.last()?);
    let is_aligned = (before_last.start + 1..=last.end).contains(&line.len())
        && spans.iter().all(|span| is_gap(span.end));
    if !is_aligned || line.get(..spans[0].start)?.contains(|c| c != ' ') {
        return None;
    }
    let cell = |span: &Range<usize>| line.get(span.start.min(line.len())..span.end.min(line.len()));
    let cells: Vec<&str> =
        spans.iter().map(|span| Some(cell(span)?.trim())).collect::<Option<_>>()?;
    // A short row that lost its padding can fit into the first column.
    let is_squeezed = cells[0].contains(' ') && cells[1..].iter().all(|cell| cell.is_empty());
    (!is_squeezed).then_some(cells)
}

/// Slurm's own values of several words become one cell.
fn by_spaces(line: &str) -> Vec<&str> {
    let mut cells: Vec<&str> = Vec::new();
    let mut words = line.split_whitespace();
    while let Some(word) = words.next() {
        match (cells.last(), word) {
            (Some(&"CANCELLED"), "by") => _ = words.next(),
            (Some(&"None"), "assigned") => {}
            _ => cells.push(word),
        }
    }
    cells
}

/// Where the columns that matter are.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Columns {
    pub(super) count: usize,
    pub(super) id: usize,
    pub(super) hosts: usize,
    pub(super) name: Option<usize>,
    pub(super) user: Option<usize>,
    pub(super) state: Option<usize>,
    pub(super) start: Option<usize>,
    pub(super) end: Option<usize>,
    pub(super) elapsed: Option<usize>,
}

impl Columns {
    pub(super) fn of_header(cells: &[&str]) -> Option<Self> {
        let keys: Vec<String> = cells.iter().take(MAX_COLUMNS).map(|cell| squashed(cell)).collect();
        let find =
            |names: &[&str]| names.iter().find_map(|name| keys.iter().position(|key| key == name));
        Some(Self {
            count: cells.len(),
            id: find(&["jobid", "jobidraw", "arrayjobid"])?,
            hosts: find(&["nodelist", "nodelistreason"])?,
            name: find(&["name", "jobname"]),
            user: find(&["user"]),
            state: find(&["state", "st"]),
            start: find(&["start", "starttime"]),
            end: find(&["end", "endtime"]),
            elapsed: find(&["time", "elapsed"]),
        })
    }

    /// Without a header, the id is first and the hosts are last. States and times show themselves.
    pub(super) fn guess(cells: &[&str]) -> Option<Self> {
        let count = cells.len();
        // `sacct --parsable` ends each row with a bar.
        let has_last_bar = count > 2
            && cells[count - 1].is_empty()
            && cells.iter().any(|cell| cell.len() > 2 && run::is_state(cell));
        let from_end = |back: usize| if count > back + 3 { cells[count - back] } else { "" };
        for (header, back) in [(LONG_HEADER, 5), (DEFAULT_HEADER, 4)] {
            if run::is_state(from_end(back)) && run::elapsed(from_end(back - 1)).is_some() {
                return Self::of_header(&by_spaces(header));
            }
        }
        let hosts = count.checked_sub(1 + usize::from(has_last_bar)).filter(|last| *last > 0)?;
        let is_time = |at: &usize| {
            cells[*at] == "Unknown"
                || (cells[*at].contains(':') && cells[*at].parse::<jiff::civil::DateTime>().is_ok())
        };
        // A job can be called `F`, so a code counts only in the layouts above, or if it is usual.
        let is_state = |at: &usize| {
            run::is_state(cells[*at])
                && (cells[*at].len() > 2 || ["R", "CG", "PD"].contains(&cells[*at]))
        };
        let (start, end) = match (1..hosts).filter(is_time).collect::<Vec<_>>()[..] {
            [.., start, end] => (Some(start), Some(end)),
            _ => (None, None),
        };
        Some(Self {
            count,
            hosts,
            state: (1..hosts).rfind(is_state),
            start,
            end,
            ..Self::default()
        })
    }
}
