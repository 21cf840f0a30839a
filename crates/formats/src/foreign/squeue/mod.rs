//! Jobs and their hosts, as Slurm's `squeue` or `sacct` prints them.

mod columns;
mod run;

use std::sync::Arc;

use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{Job, JobLabel, host_list};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use self::columns::{Columns, Separator};
use self::run::{Run, State};
use crate::LineError;

pub const LIMIT_MIB: u64 = 64;
const CURE: &str = "write the file with `squeue -t R -o '%i|%j|%u|%S|%N'` or \
                    `sacct -aXP -o JobID,JobName,User,State,Start,End,NodeList`";

/// The jobs that run now.
pub fn parse(text: &str) -> Result<Vec<Job>, LineError> {
    Ok(Listing::parse(text)?.running_now())
}

/// The jobs that have or had hosts, and when each ran.
#[derive(Debug)]
pub struct Listing(Vec<(Job, Run)>);

impl Listing {
    /// Banners, prompts and the steps of a job are passed over.
    pub fn parse(text: &str) -> Result<Self, LineError> {
        parse_in(text, &TimeZone::system()).map(Self)
    }

    pub fn running_now(&self) -> Vec<Job> {
        let now = Timestamp::now();
        self.0.iter().filter(|(_, run)| run.is_running(now)).map(|(job, _)| job.clone()).collect()
    }

    /// The last row of that job, with its start and, unless it still runs, its end.
    pub fn find(&self, id: &str) -> Option<(Job, Timestamp, Option<Timestamp>)> {
        let (job, run) = self.0.iter().rfind(|(job, _)| job.label.id == id)?;
        let (start, end) = match *run {
            Run::Running { start, .. } => (start?, None),
            Run::Ended { start, end } => (start?, Some(end?)),
            Run::Until { start, end } => (start?, Some(end)),
        };
        Some((job.clone(), start, end))
    }

    /// The jobs that ran at `time`, and a note on those that are left out. With `listed`, the time
    /// at which Slurm was asked, a job's elapsed time gives its start.
    pub fn running_at(
        &self,
        time: Timestamp,
        listed: Option<Timestamp>,
    ) -> (Vec<Job>, Option<String>) {
        let (mut jobs, mut others, mut untimed) = (Vec::new(), 0, 0);
        for (job, run) in &self.0 {
            match run.ran_at(time, listed) {
                Some(true) => jobs.push(job.clone()),
                Some(false) => others += 1,
                None => untimed += 1,
            }
        }
        let mut sentences = Vec::new();
        if others > 0 {
            let (others, all) = (counted(others, "job"), self.0.len());
            sentences.push(format!("{others} of the {all} listed did not run at {time:.0}."));
        }
        if untimed > 0 {
            sentences.push(format!(
                "The list does not say when {} ran; give sacct the columns Start and End.",
                counted(untimed, "finished job")
            ));
        }
        (jobs, (!sentences.is_empty()).then(|| sentences.join(" ")))
    }
}

fn parse_in(text: &str, zone: &TimeZone) -> Result<Vec<(Job, Run)>, LineError> {
    let (mut jobs, mut hosts) = (Vec::new(), 0);
    let (mut has_job, mut first_step) = (false, None);
    let mut header: Option<(Columns, Separator)> = None;
    let (mut has_row, mut has_other_header, mut first_line) = (false, false, None);
    for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        first_line.get_or_insert(line);
        if is_command(text.trim()) {
            continue;
        }
        let separator = Separator::of(text, true);
        let headings = separator.split(text);
        if let Some(columns) = Columns::of_header(&headings) {
            header = Some((columns, separator));
            continue;
        }
        has_other_header |= headings.iter().any(|cell| cell.eq_ignore_ascii_case("JOBID"));
        if let Some((columns, separator @ Separator::Spaces)) = &mut header
            && let Some(Separator::Widths(spans)) = Separator::of_dashes(text)
            && spans.len() == columns.count
        {
            *separator = Separator::Widths(spans);
            continue;
        }
        if header.is_none() && has_other_header {
            continue;
        }
        let guessed = Separator::of(text, false);
        let separator = header.as_ref().map_or(&guessed, |(_, separator)| separator);
        let cells = separator.split(text);
        has_row |= cells.first().is_some_and(|first| is_job_id(first));
        let columns = header.as_ref().map(|(columns, _)| *columns);
        let Some(columns) = columns.or_else(|| Columns::guess(&cells)) else { continue };
        // squeue gives the reason for which a job waits in the place of its hosts.
        let has_reason = columns.hosts + 1 == columns.count
            && text.trim_end().ends_with(')')
            && text.contains(" (");
        if has_reason {
            continue;
        }
        let row = Row { columns, separator, cells };
        match row.cell(Some(columns.id)).split_once('.') {
            Some((job, _)) if is_job_id(job) => _ = first_step.get_or_insert(line),
            _ => has_job |= is_job_id(&row.cell(Some(columns.id))),
        }
        let job = row.job(zone, &mut hosts).map_err(|message| LineError { line, message })?;
        jobs.extend(job);
    }
    if let Some(line) = first_step
        && !has_job
    {
        return Err(LineError::new(line, format!("it lists steps but no job; {CURE}")));
    }
    match first_line {
        Some(line) if header.is_none() && (!has_row || has_other_header) => Err(LineError::new(
            line,
            format!("it has no columns of job ids and host lists; {CURE}"),
        )),
        _ => Ok(jobs),
    }
}

/// A line such as `$ sacct -o User,JobID,NodeList`, which must not pass for a header.
fn is_command(line: &str) -> bool {
    let words = line.split_whitespace();
    !line.starts_with(|c: char| c.is_ascii_digit())
        && line.contains(" -")
        && words.take(4).any(|word| word.ends_with("sacct") || word.ends_with("squeue"))
}

/// `7`, `7_3` of an array or `7+1` of a heterogeneous job, but not the step `7.0`.
fn is_job_id(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || "_+[]-,%".contains(c))
}

struct Row<'a> {
    columns: Columns,
    separator: &'a Separator,
    cells: Vec<&'a str>,
}

impl Row<'_> {
    /// The column whose cells may hold the separator. Those after it are counted from the end.
    fn wide_column(&self) -> Option<usize> {
        match self.separator {
            Separator::Mark(',') => Some(self.columns.hosts),
            _ => self.columns.name,
        }
    }

    /// Empty if there is no such column.
    fn cell(&self, column: Option<usize>) -> String {
        let Some(column) = column else { return String::new() };
        let spare = self.cells.len().saturating_sub(self.columns.count);
        let range = match self.wide_column() {
            Some(wide) if column == wide => column..=column + spare,
            Some(wide) if column > wide => column + spare..=column + spare,
            _ => column..=column,
        };
        self.separator.join(self.cells.get(range).unwrap_or_default())
    }

    /// `None` for a row that is no job, or a job that never had hosts. `written` counts the hosts of
    /// all jobs so far.
    fn job(&self, zone: &TimeZone, written: &mut usize) -> Result<Option<(Job, Run)>, String> {
        let (columns, count) = (self.columns, self.cells.len());
        let id = self.cell(Some(columns.id));
        let state_cell = self.cell(columns.state);
        let state = run::state(&state_cell);
        let lacks_only_hosts = columns.hosts == count && count + 1 == columns.count;
        let is_waiting = state == Some(State::Waiting)
            || (count < columns.count
                && self.cells.iter().any(|cell| ["PD", "PENDING"].contains(cell)));
        if !is_job_id(&id) || is_waiting || (lacks_only_hosts && state != Some(State::Running)) {
            return Ok(None);
        }
        if count < columns.count || (count > columns.count && self.wide_column().is_none()) {
            return Err(format!(
                "it has {count} columns where {} are expected; {CURE}",
                columns.count
            ));
        }
        let host_list = self.cell(Some(columns.hosts));
        if ["", "n/a", "None", "None assigned"].contains(&&*host_list) || host_list.starts_with('(')
        {
            return Ok(None);
        }
        if host_list.ends_with('+') {
            return Err(format!("the host list {:?} was cut short; {CURE}", excerpt(&host_list)));
        }
        *written += host_list::count(&host_list).map_err(|error| format!("{error}; {CURE}"))?;
        if *written > host_list::MAX_IN_FILE {
            return Err(format!(
                "the jobs have more than {} hosts between them; list only those that run at the time",
                host_list::MAX_IN_FILE
            ));
        }
        if state.is_none() && columns.state.is_some() {
            return Err(format!("{:?} is no state of a job; {CURE}", excerpt(&state_cell)));
        }
        let given = |column| Some(self.cell(column)).filter(|text| !text.is_empty());
        let label = JobLabel { id, name: given(columns.name), user: given(columns.user) };
        let is_closed = state == Some(State::Ended)
            || (state_cell.starts_with("RESIZ") && !run::is_no_time(&self.cell(columns.end)));
        Ok(Some((Job { label: Arc::new(label), host_list }, self.run(state, is_closed, zone)?)))
    }

    fn run(&self, state: Option<State>, has_ended: bool, zone: &TimeZone) -> Result<Run, String> {
        let end_cell = self.cell(self.columns.end);
        let (start, end) =
            (run::time(&self.cell(self.columns.start), zone), run::time(&end_cell, zone));
        if state.is_none() && end.is_none() && !run::is_no_time(&end_cell) {
            return Err(format!(
                "the end {:?} is no time such as 2026-01-02T03:04:05; unset SLURM_TIME_FORMAT, or add the column State",
                excerpt(&end_cell)
            ));
        }
        let elapsed = run::elapsed(&self.cell(self.columns.elapsed));
        Ok(if has_ended {
            Run::Ended {
                start: start.or_else(|| end?.checked_sub(elapsed?).ok()),
                end: end.or_else(|| start?.checked_add(elapsed?).ok()),
            }
        } else if let (None, Some(end)) = (state, end) {
            Run::Until { start: start.or_else(|| end.checked_sub(elapsed?).ok()), end }
        } else {
            // The end of a running job is only its time limit.
            Run::Running { start, elapsed }
        })
    }
}

#[cfg(test)]
mod tests;
