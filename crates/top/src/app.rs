//! Where the user is, and the documents on show there.

use crate::list::{List, ListKind};
use fabwatch_view::{FindingRow, LinkPage, LinkQuery, LinkRow, LinkTable, Overview, Refusal};
use jiff::Timestamp;

use crate::fetch::{Answer, Detail, Need, Request, TimeCursor};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Page {
    Overview,
    Findings,
    Links(LinkQuery),
    Groups,
    List(ListKind),
    /// By one of its ends.
    Link(String),
}

/// A place in a list, and the first row that is on the screen.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cursor {
    pub(crate) at: usize,
    pub(crate) top: usize,
}

impl Cursor {
    /// Keeps it within `total` rows, and among the `height` that are shown.
    pub(crate) fn settle(&mut self, total: usize, height: usize) {
        self.at = self.at.min(total.saturating_sub(1));
        let lowest = (self.at + 1).saturating_sub(height.max(1));
        self.top = self.top.min(total.saturating_sub(height)).clamp(lowest, self.at);
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub(crate) page: Page,
    pub(crate) cursor: Cursor,
}

/// A line that is being typed.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Prompt {
    /// With the filter to go back to. The text is the page's own, so the table follows each key.
    Filter(Option<String>),
    Time(String),
}

#[derive(Debug)]
pub struct App {
    pub(crate) place: Place,
    /// The way back.
    pub(crate) trail: Vec<Place>,
    pub(crate) prompt: Option<Prompt>,
    pub(crate) shows_help: bool,
    /// The moment that is wanted, and that of the documents.
    pub(crate) moment: TimeCursor,
    pub(crate) shown: TimeCursor,
    /// Sweeps still to step by, once the step under way has arrived.
    pub(crate) steps: i32,
    pub(crate) overview: Option<Overview>,
    detail: Option<(Need, Result<Detail, Refusal>)>,
    /// Why the documents are out of date.
    pub(crate) trouble: Option<String>,
    /// Shown until the next key.
    pub(crate) notice: Option<String>,
    /// The rows of the page's list that the last frame had room for.
    pub(crate) height: usize,
    pub(crate) is_history: bool,
}

impl App {
    /// It begins at the overview, or with `links` at that table.
    pub fn new(at: Option<Timestamp>, links: Option<LinkQuery>, is_history: bool) -> Self {
        let moment = at.map_or(TimeCursor::Live, TimeCursor::At);
        let mut app = Self {
            place: Place { page: Page::Overview, cursor: Cursor::default() },
            trail: Vec::new(),
            prompt: None,
            shows_help: false,
            moment,
            shown: TimeCursor::Live,
            steps: 0,
            overview: None,
            detail: None,
            trouble: None,
            notice: None,
            height: 20,
            is_history,
        };
        if let Some(query) = links {
            app.open(Page::Links(query));
        }
        app
    }

    pub fn request(&self) -> Request {
        let need = match &self.place.page {
            // A screen more on each side, so that scrolling seldom waits.
            Page::Links(query) => {
                let screen = self.height.clamp(1, 1000);
                let offset = (self.place.cursor.at / screen).saturating_sub(1) * screen;
                Need::Links { query: query.clone(), offset, limit: 3 * screen }
            }
            Page::Link(port) => Need::Link(port.clone()),
            Page::List(kind) => Need::List(*kind),
            _ => Need::Nothing,
        };
        Request { moment: self.moment, need }
    }

    pub fn take(&mut self, answer: Answer) {
        if answer.request.moment != self.moment {
            return;
        }
        match answer.found {
            Ok((moment, overview)) => {
                self.follow_finding(&overview);
                self.moment = moment;
                self.shown = moment;
                self.trouble = None;
                self.overview = Some(overview);
                self.detail = Some((answer.request.need, answer.detail));
                self.step(0);
            }
            Err(refusal) if self.moment != self.shown => {
                self.moment = self.shown;
                self.steps = 0;
                self.notice = Some(refusal.to_string());
            }
            Err(refusal) => self.trouble = Some(refusal.to_string()),
        }
    }

    /// Back by a negative number of sweeps.
    pub(crate) fn step(&mut self, by: i32) {
        const MOST_AHEAD: i32 = 10;
        self.steps = (self.steps + by).clamp(-MOST_AHEAD, MOST_AHEAD);
        let Some(time) = self.time().filter(|_| self.moment == self.shown) else { return };
        match self.steps.signum() {
            -1 => (self.moment, self.steps) = (TimeCursor::before(time), self.steps + 1),
            1 if self.moment != TimeCursor::Live => {
                self.moment = TimeCursor::After(time);
                self.steps -= 1;
            }
            _ => self.steps = 0,
        }
    }

    pub(crate) fn time(&self) -> Option<Timestamp> {
        self.overview.as_ref().map(|overview| overview.head.time)
    }

    pub(crate) fn open(&mut self, page: Page) {
        const DEPTH: usize = 100;
        let from = std::mem::replace(&mut self.place, Place { page, cursor: Cursor::default() });
        self.trail.drain(..self.trail.len().saturating_sub(DEPTH));
        self.trail.push(from);
    }

    /// The page's table, or the last one while that is on its way. `Err` says why there is none.
    pub(crate) fn table(&self) -> Option<Result<&LinkTable, &Refusal>> {
        match (&self.place.page, self.detail.as_ref()?) {
            (Page::Links(_), (_, Ok(Detail::Links(table)))) => Some(Ok(table)),
            (Page::Links(_), (Need::Links { .. }, Err(refusal))) => Some(Err(refusal)),
            _ => None,
        }
    }

    pub(crate) fn link(&self) -> Option<Result<&LinkPage, &Refusal>> {
        match (&self.place.page, self.detail.as_ref()?) {
            (Page::Link(port), (Need::Link(known), detail)) if port == known => match detail {
                Ok(Detail::Link(page)) => Some(Ok(page)),
                other => other.as_ref().err().map(Err),
            },
            _ => None,
        }
    }

    pub(crate) fn list(&self) -> Option<Result<&List, &Refusal>> {
        match (&self.place.page, self.detail.as_ref()?) {
            (Page::List(kind), (Need::List(known), detail)) if kind == known => match detail {
                Ok(Detail::List(list)) => Some(Ok(list)),
                other => other.as_ref().err().map(Err),
            },
            _ => None,
        }
    }

    /// Whether the documents are those that the page asks for, so that a key may act on them.
    pub fn is_settled(&self) -> bool {
        self.moment == self.shown
            && self.detail.as_ref().is_some_and(|(need, _)| *need == self.request().need)
    }

    pub(crate) fn chosen_link(&self) -> Option<&LinkRow> {
        let table = self.table()?.ok()?;
        table.links.get(self.place.cursor.at.checked_sub(table.offset)?)
    }

    pub(crate) fn chosen_finding(&self) -> Option<&FindingRow> {
        match self.place.page {
            Page::Overview | Page::Findings => {
                self.overview.as_ref()?.findings.get(self.place.cursor.at)
            }
            Page::Link(_) => {
                let page = self.link()?.ok()?;
                let mut all = page.findings.iter().chain(&page.held_up_by);
                all.clone().find(|finding| finding.victims > 0).or(all.next())
            }
            _ => None,
        }
    }

    /// The cursor stays on its finding when the list changes, unless it is on the worst.
    fn follow_finding(&mut self, next: &Overview) {
        if matches!(self.place.page, Page::Overview | Page::Findings)
            && self.place.cursor.at > 0
            && let Some(chosen) = self.chosen_finding()
            && let Some(at) = next.findings.iter().position(|finding| finding.id == chosen.id)
        {
            self.place.cursor.at = at;
        }
    }
}
