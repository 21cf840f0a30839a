//! Jobs and their hosts, as Slurm's `squeue` or `sacct` prints them.

use std::sync::Arc;

use fabwatch_model::text::excerpt;
use fabwatch_model::{Job, JobLabel, host_list};

use crate::LineError;

pub const LIMIT_MIB: u64 = 64;
const CURE: &str = "write the file with `squeue -t R -o '%i|%j|%u|%N'`";
/// What `squeue --noheader` prints.
const DEFAULT_HEADER: &str = "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)";

/// Where the columns that matter are.
#[derive(Debug, Clone, Copy)]
struct Columns {
    count: usize,
    id: usize,
    hosts: usize,
    name: Option<usize>,
    user: Option<usize>,
}

impl Columns {
    fn from_header(cells: &[&str]) -> Option<Self> {
        let find = |names: &[&str]| {
            names
                .iter()
                .find_map(|name| cells.iter().position(|cell| cell.eq_ignore_ascii_case(name)))
        };
        Some(Self {
            count: cells.len(),
            id: find(&["JOBID", "JOB_ID", "JobIDRaw"])?,
            hosts: find(&["NODELIST", "NODELIST(REASON)"])?,
            name: find(&["NAME", "JobName"]),
            user: find(&["USER"]),
        })
    }

    /// Without a header, the id is first and the hosts are last.
    fn guess(cells: &[&str]) -> Option<Self> {
        let default = Self::from_header(&split(DEFAULT_HEADER))?;
        let count = cells.len();
        let has_time = count >= default.count && cells[count - 3].contains(':');
        let bare = Self { count, id: 0, hosts: count - 1, name: None, user: None };
        Some(if has_time { default } else { bare }).filter(|_| count > 1)
    }

    /// A job's name may hold the separator, so what follows it is counted from the end.
    /// `written` counts the hosts of all jobs so far.
    fn job(self, cells: &[&str], written: &mut usize) -> Result<Job, String> {
        let spare =
            cells.len().checked_sub(self.count).filter(|spare| *spare == 0 || self.name.is_some());
        let spare = spare.ok_or_else(|| {
            format!("it has {} columns where {} are expected; {CURE}", cells.len(), self.count)
        })?;
        let cell =
            |column: usize| cells[if Some(column) > self.name { column + spare } else { column }];
        let list = cell(self.hosts);
        let host_list = match list {
            "" | "n/a" | "None assigned" => "",
            _ if list.starts_with('(') => "",
            _ if list.ends_with('+') => {
                return Err(format!("the host list {:?} was cut short; {CURE}", excerpt(list)));
            }
            _ => {
                *written += host_list::count(list).map_err(|error| format!("{error}; {CURE}"))?;
                if *written > host_list::MAX_IN_FILE {
                    return Err(format!(
                        "the jobs have more than {} hosts between them; list only those that run",
                        host_list::MAX_IN_FILE
                    ));
                }
                list
            }
        };
        let label = JobLabel {
            id: cell(self.id).to_owned(),
            name: self
                .name
                .map(|name| cells[name..=name + spare].join(" "))
                .filter(|name| !name.is_empty()),
            user: self.user.map(|user| cell(user).to_owned()).filter(|user| !user.is_empty()),
        };
        Ok(Job { label: Arc::new(label), host_list: host_list.to_owned() })
    }
}

fn split(line: &str) -> Vec<&str> {
    match ['|', '\t'].into_iter().find(|separator| line.contains(*separator)) {
        Some(separator) => line.split(separator).map(str::trim).collect(),
        None => line.split_whitespace().collect(),
    }
}

/// The jobs that have hosts. Banners, prompts and the steps of a job are passed over.
pub fn parse(text: &str) -> Result<Vec<Job>, LineError> {
    let (mut jobs, mut header, mut hosts) = (Vec::new(), None, 0);
    let (mut has_row, mut is_spaced, mut first_line) = (false, false, None);
    for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        let error = |message: String| LineError { line, message };
        first_line.get_or_insert(line);
        let cells = if is_spaced { text.split_whitespace().collect() } else { split(text) };
        if let Some(columns) = Columns::from_header(&cells) {
            (header, is_spaced) = (Some(columns), !text.contains(['|', '\t']));
            continue;
        }
        let id = cells.get(header.map_or(0, |columns| columns.id)).copied().unwrap_or_default();
        let is_id = id.starts_with(|c: char| c.is_ascii_digit())
            && id.chars().all(|c| c.is_ascii_digit() || "_+[]-,%".contains(c));
        has_row |= is_id;
        // A job that waits has its reason, or nothing, in the place of its hosts.
        let end = text.trim_end();
        let waits = (end.ends_with(')') && end.contains(" ("))
            || end.ends_with("None assigned")
            || header.is_none_or(|columns| columns.hosts == cells.len())
                && (header.is_some() || cells.len() == 1);
        if !is_id || waits {
            continue;
        }
        let Some(columns) = header.or_else(|| Columns::guess(&cells)) else { continue };
        let job = columns.job(&cells, &mut hosts).map_err(error)?;
        if !job.host_list.is_empty() {
            jobs.push(job);
        }
    }
    let is_headless =
        text.lines().any(|line| split(line).iter().any(|cell| cell.eq_ignore_ascii_case("JOBID")));
    match first_line.filter(|_| header.is_none() && (!has_row || is_headless)) {
        Some(line) => Err(LineError {
            line,
            message: format!("it has no columns of job ids and host lists; {CURE}"),
        }),
        None => Ok(jobs),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        let line = |job: Job| {
            format!(
                "{} {:?} {:?} {}",
                job.label.id,
                job.label.name.as_deref().unwrap_or_default(),
                job.label.user.as_deref().unwrap_or_default(),
                job.hosts().join("+")
            )
        };
        parse(text).unwrap().into_iter().map(line).collect()
    }

    const ROWS: &str = "\
  4711       gpu big run    alice  R 1-02:03:04      3 gpu[01-02],gpu07
4712_[1-9]   gpu    sweep      bob PD       0:00      1 (ReqNodeNotAvail, Reserved for maintenance)
  4712_0     gpu    sweep      bob  R       0:10      1 gpu03
";

    #[test]
    fn each_of_slurms_layouts_gives_the_same_jobs() {
        for text in [
            format!("  {DEFAULT_HEADER}\n{ROWS}"),
            format!("$ squeue -M all\nCLUSTER: north\nTue Mar  4 10:00:00 2025\n{DEFAULT_HEADER}\n{ROWS}$\n"),
            ROWS.to_owned(),
            "JOBID|NAME|USER|NODELIST\n4711|big run|alice|gpu[01-02,07]\n4713|x|bob|\n4712_0|sweep|bob|gpu03\n".to_owned(),
            "User|NodeList|JobName|JobID\nalice|gpu[01-02,07]|big run|4711\n|gpu01|batch|4711.batch\nbob|gpu03|sweep|4712_0\n".to_owned(),
        ] {
            assert_eq!(read(&text), [r#"4711 "big run" "alice" gpu01+gpu02+gpu07"#, r#"4712_0 "sweep" "bob" gpu03"#], "{text}");
        }
        assert_eq!(read("7 n[1-2]\n8\n"), [r#"7 "" "" n1+n2"#]);
        assert_eq!(read("JOBID NODELIST\n8\n7 n1\n"), [r#"7 "" "" n1"#]);
        assert!(read("").is_empty() && read(DEFAULT_HEADER).is_empty());
    }

    #[test]
    fn a_host_that_is_repeated_counts_each_time() {
        let (columns, mut written) = (Columns::guess(&["7", "n"]).unwrap(), 1_999_994);
        assert_eq!(columns.job(&["7", "n[1,1,1,1]"], &mut written).unwrap().hosts(), ["n1"]);
        let error = columns.job(&["8", "n[1,1,1,1]"], &mut written).unwrap_err();
        assert!(error.contains("more than 2000000 hosts"), "{error}");
    }

    #[test]
    fn what_cannot_be_read_is_refused_with_its_line() {
        for (text, line, cause) in [
            ("JOBID NODELIST\n7 gpu[001-0", 2, "never closed"),
            ("JobID NodeList\n----- --------\n7 gpu001,gp+", 3, "cut short"),
            ("JOBID NAME USER ST NODELIST\n7 n1", 2, "2 columns where 5"),
            ("JOBID USER\n7 alice", 1, "no columns of job ids and host lists"),
            ("\nsomething else", 2, "no columns of job ids"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.line == line && error.message.contains(cause), "{text}: {error}");
        }
    }
}
