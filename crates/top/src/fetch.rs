//! Gets the documents that the screen needs, and no more often than they change.

use std::time::{Duration, Instant};

use fabwatch_view::{Documents, LinkPage, LinkQuery, LinkTable, Overview, Refusal};
use jiff::{SignedDuration, Timestamp};

use crate::list::{List, ListKind};

const TICK: SignedDuration = SignedDuration::from_micros(1);
/// A sweep is overdue after three intervals and this.
const LATENESS: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum TimeCursor {
    #[default]
    Live,
    /// The last sweep that began by then.
    At(Timestamp),
    /// The sweep that follows the one of that time; live, if none does.
    After(Timestamp),
}

impl TimeCursor {
    pub(crate) fn before(time: Timestamp) -> Self {
        Self::At(time.checked_sub(TICK).unwrap_or(time))
    }
}

/// What a page needs beside the overview.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Need {
    Nothing,
    Links { query: LinkQuery, offset: usize, limit: usize },
    Link(String),
    List(ListKind),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    pub(crate) moment: TimeCursor,
    pub(crate) need: Need,
}

#[derive(Debug, Clone)]
pub(crate) enum Detail {
    Nothing,
    Links(Box<LinkTable>),
    Link(Box<LinkPage>),
    List(List),
}

#[derive(Debug)]
pub struct Answer {
    pub(crate) request: Request,
    /// `Live`, or `At` the overview's own time.
    pub(crate) found: Result<(TimeCursor, Overview), Refusal>,
    pub(crate) detail: Result<Detail, Refusal>,
}

pub struct Fetcher<'a> {
    documents: &'a dyn Documents,
    /// False for a history, which nobody need be adding to.
    expects_sweeps: bool,
    last: Option<(Request, Overview)>,
    /// The latest sweep that was seen, and since when.
    latest: Option<(Timestamp, Instant)>,
}

impl std::fmt::Debug for Fetcher<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Fetcher").finish_non_exhaustive()
    }
}

impl<'a> Fetcher<'a> {
    pub fn new(documents: &'a dyn Documents, expects_sweeps: bool) -> Self {
        Self { documents, expects_sweeps, last: None, latest: None }
    }

    /// `None` if the answer would be the same as the last.
    pub fn fetch(&mut self, request: &Request, now: Instant) -> Option<Answer> {
        let last = self.last.take();
        let found = match &last {
            // Scrolling and typing need no new overview.
            Some((asked, overview))
                if asked.moment == request.moment && asked.need != request.need =>
            {
                Ok((request.moment, overview.clone()))
            }
            _ => self.find(request.moment, now),
        };
        let mut detail = Ok(Detail::Nothing);
        if let Ok((moment, overview)) = &found {
            if last.as_ref().is_some_and(|(asked, known)| {
                (asked, known.head.time, &known.problem)
                    == (request, overview.head.time, &overview.problem)
            }) {
                self.last = last;
                return None;
            }
            detail = self
                .detail(&request.need, (*moment != TimeCursor::Live).then_some(overview.head.time));
            if !matches!(detail, Err(Refusal::Unavailable(_))) {
                self.last =
                    Some((Request { moment: *moment, ..request.clone() }, overview.clone()));
            }
        }
        Some(Answer { request: request.clone(), found, detail })
    }

    fn find(
        &mut self,
        moment: TimeCursor,
        now: Instant,
    ) -> Result<(TimeCursor, Overview), Refusal> {
        let stored = match moment {
            TimeCursor::Live => None,
            TimeCursor::At(time) => Some(self.documents.overview(Some(time))?),
            TimeCursor::After(time) => self.after(time)?,
        };
        if let Some(overview) = stored {
            return Ok((TimeCursor::At(overview.head.time), overview));
        }
        let mut overview = self.documents.overview(None)?;
        let latest = self.latest.filter(|(time, _)| *time == overview.head.time);
        let age = now - self.latest.insert(latest.unwrap_or((overview.head.time, now))).1;
        let interval =
            overview.head.seconds.and_then(|it| Duration::try_from_secs_f64(3.0 * it).ok());
        if self.expects_sweeps
            && interval.is_some_and(|intervals| age.saturating_sub(LATENESS) > intervals)
        {
            overview.problem.get_or_insert_with(|| "the next sweep is overdue".to_owned());
        }
        Ok((TimeCursor::Live, overview))
    }

    /// Documents are found by a time at or after theirs, so this looks ever further ahead.
    fn after(&self, time: Timestamp) -> Result<Option<Overview>, Refusal> {
        const STEPS_BACK: usize = 8;
        let at = |time| self.documents.overview(Some(time));
        let seconds = at(time).ok().and_then(|overview| overview.head.seconds).unwrap_or(1.0);
        let mut ahead = SignedDuration::try_from_secs_f64(1.5 * seconds.max(0.001)).unwrap_or(TICK);
        let mut latest = None;
        while let Ok(probe) = time.checked_add(ahead) {
            match at(probe) {
                Ok(mut next) if next.head.time > time => {
                    for _ in 0..if latest.is_some() { STEPS_BACK } else { 0 } {
                        match at(next.head.time - TICK) {
                            Ok(earlier) if earlier.head.time > time => next = earlier,
                            _ => break,
                        }
                    }
                    return Ok(Some(next));
                }
                Ok(_) | Err(Refusal::Missing(_)) => {}
                Err(refusal) => return Err(refusal),
            }
            let end =
                latest.map_or_else(|| self.documents.overview(None).map(|it| it.head.time), Ok)?;
            if probe >= *latest.insert(end) {
                break;
            }
            ahead = ahead.saturating_mul(2);
        }
        Ok(None)
    }

    fn detail(&self, need: &Need, at: Option<Timestamp>) -> Result<Detail, Refusal> {
        Ok(match need {
            Need::Nothing => Detail::Nothing,
            Need::List(kind) => Detail::List(kind.fetch(self.documents, at)?),
            Need::Links { query, offset, limit } => {
                Detail::Links(self.documents.links(at, query, *offset, *limit)?.into())
            }
            Need::Link(port) => Detail::Link(self.documents.link(at, port, None)?.into()),
        })
    }
}
