//! Hosts, switches, jobs and events, each as rows of words.

use fabwatch_model::Event;
use fabwatch_model::text::counted;
use fabwatch_view::{Documents, JobRow, LinkQuery, Listed, Lookup, Refusal, words};
use jiff::Timestamp;

use crate::app::Page;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListKind {
    Hosts,
    Switches,
    Jobs,
    Events,
}

#[derive(Debug, Clone)]
pub(crate) struct List {
    pub(crate) headings: Vec<String>,
    pub(crate) rows: Vec<Row>,
    pub(crate) total: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub(crate) cells: Vec<String>,
    /// What Enter opens.
    pub(crate) page: Option<Page>,
}

impl ListKind {
    pub(crate) const ALL: [Self; 4] = [Self::Hosts, Self::Switches, Self::Jobs, Self::Events];

    pub(crate) fn title(self) -> &'static str {
        ["Hosts", "Switches", "Jobs", "Events"][self as usize]
    }

    pub(crate) fn fetch(
        self,
        documents: &dyn Documents,
        at: Option<Timestamp>,
    ) -> Result<List, Refusal> {
        let list = |headings: &[&str], rows, total| List {
            headings: headings.iter().map(|it| (*it).to_owned()).collect(),
            rows,
            total,
        };
        let what = match self {
            Self::Hosts => Listed::Hosts,
            Self::Switches => Listed::Switches,
            Self::Jobs => {
                let table = documents.jobs(at)?;
                let total = table.total.map_or(
                    table.problem.unwrap_or("No jobs are known; give --jobs FILE".to_owned()),
                    |it| counted(it, "job"),
                );
                let headings = ["JOB", "USER", "STATUS", "FINDINGS", "USED", "STALL", "HOSTS"];
                return Ok(list(&headings, table.jobs.into_iter().map(job_row).collect(), total));
            }
            Self::Events => {
                let rows = Vec::from_iter(documents.events(at)?.into_iter().rev().map(event_row));
                let total = counted(rows.len(), "event");
                return Ok(list(&["TIME", "EVENT", "WHAT HAPPENED"], rows, total));
            }
        };
        let listing = documents.look_up(at, &Lookup { what, targets: Vec::new(), only: None })?;
        let row = |row: fabwatch_view::ListedRow| {
            let filter = match self {
                // A list of one matches the whole name, and no longer one.
                Self::Hosts => row.cells.first().map(|name| format!("{name},{name}")),
                _ => row.fields["guid"].as_str().map(str::to_owned),
            };
            Row {
                cells: row.cells,
                page: Some(Page::Links(LinkQuery { filter, ..LinkQuery::default() })),
            }
        };
        let mut rows = Vec::from_iter(listing.rows.into_iter().map(row));
        if self == Self::Hosts {
            let rank = |row: &Row| {
                ["critical", "warning", "unknown"]
                    .iter()
                    .position(|it| row.cells.get(1).is_some_and(|cell| cell == it))
            };
            rows.sort_by_key(|row| rank(row).unwrap_or(usize::MAX));
        }
        Ok(List { headings: listing.headings, rows, total: listing.total })
    }
}

fn job_row(job: JobRow) -> Row {
    let cells = vec![
        format!("{} {}", job.id, job.name.unwrap_or_default()),
        job.user.unwrap_or_default(),
        job.severity.unwrap_or_default(),
        job.findings.to_string(),
        words::percent(job.utilization),
        words::percent(job.stall),
        job.host_list,
    ];
    Row { cells, page: Some(Page::Links(LinkQuery { job: Some(job.id), ..LinkQuery::default() })) }
}

fn event_row(event: Event) -> Row {
    let port = event.ports.first().filter(|it| it.port > 0);
    Row {
        page: port.map(|it| Page::Link(format!("{}:{}", it.guid, it.port))),
        cells: vec![event.time.to_string(), event.kind.name().replace('_', " "), event.summary],
    }
}
