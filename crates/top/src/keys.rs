//! What each key does.

use crate::list::ListKind;
use std::ops::ControlFlow;

use fabwatch_health::scores::{Category, SortKey};
use fabwatch_model::When;
use fabwatch_view::{LinkQuery, Only};
use jiff::SignedDuration;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::app::{App, Cursor, Page, Place, Prompt};
use crate::fetch::TimeCursor;

const LEAP: SignedDuration = SignedDuration::from_mins(10);
const TABS: usize = 8;
const MAX_TYPED: usize = 4096;

impl App {
    /// `Break` ends the program.
    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        use KeyCode::*;
        self.notice = None;
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            Char('c') if has_control => return ControlFlow::Break(()),
            _ if self.prompt.is_some() => self.type_in(key.code, has_control),
            Char(_) if has_control => {}
            Char('q') => return ControlFlow::Break(()),
            _ if self.shows_help => self.shows_help = false,
            Char('?' | 'h') | F(1) => self.shows_help = true,

            Char(digit @ '1'..='8') => self.switch_to(digit as usize - '1' as usize),
            Tab => self.switch_to(self.tab() + 1),
            BackTab => self.switch_to(self.tab() + TABS - 1),
            Esc | Backspace => self.back(),
            Enter => self.enter(),

            Up | Char('k') => self.scroll(-1),
            Down | Char('j') => self.scroll(1),
            PageUp => self.scroll(-self.height.cast_signed()),
            PageDown => self.scroll(self.height.cast_signed()),
            Home => self.place.cursor.at = 0,
            End => self.scroll(isize::MAX),

            Char(' ') if self.moment == TimeCursor::Live => {
                self.go_to(self.time().map(TimeCursor::At))
            }
            Char(' ') => self.go_to(Some(TimeCursor::Live)),
            Char('[') => self.step(-1),
            Char(']') => self.step(1),
            Char('{') => self.leap(-LEAP),
            Char('}') if self.moment != TimeCursor::Live => self.leap(LEAP),
            Char('t') => self.prompt = Some(Prompt::Time(String::new())),

            Char('/') => self.prompt = Some(Prompt::Filter(self.query().filter.clone())),
            Left | Char('<') => self.shift_sort(false),
            Right | Char('>') => self.shift_sort(true),
            Char('u') => self.query().sort = SortKey::Utilization,
            Char('p') => self.query().sort = SortKey::Packets,
            Char('s') => self.query().sort = SortKey::Stall,
            Char('e') => self.query().sort = SortKey::Errors,
            Char('c') => self.next_category(),
            Char('o') => {
                let query = self.query();
                let next = query.only.map_or(0, |only| only as usize + 1);
                query.only = Only::ALL.get(next).copied();
            }
            Char('v') => self.show_concerned(),
            Char('n') => self.turn_link(),
            Char('l') => self.show_node(),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    pub(crate) fn tab(&self) -> usize {
        match self.place.page {
            Page::Overview => 0,
            Page::Findings => 1,
            Page::Links(_) | Page::Link(_) => 2,
            Page::Groups => 3,
            Page::List(kind) => 4 + kind as usize,
        }
    }

    /// The keys that this table can be sorted by, in the order of their columns.
    pub(crate) fn sort_keys(&self) -> Vec<SortKey> {
        let has_lanes = matches!(&self.place.page, Page::Links(it) if it.virtual_fabric.is_some());
        let is_counted = |key: &SortKey| match key {
            SortKey::Category(Category::Congestion | Category::Bubble) | SortKey::Discards => true,
            SortKey::Category(_) | SortKey::Errors => !has_lanes,
            _ => true,
        };
        let categories = self.overview.iter().flat_map(|overview| overview.thresholds.keys());
        [
            SortKey::Name,
            SortKey::Utilization,
            SortKey::Packets,
            SortKey::Stall,
            SortKey::Errors,
            SortKey::Discards,
        ]
        .into_iter()
        .chain(categories.map(|category| SortKey::Category(*category)))
        .chain([SortKey::Idle])
        .filter(is_counted)
        .collect()
    }

    fn switch_to(&mut self, tab: usize) {
        let mut pages =
            vec![Page::Overview, Page::Findings, Page::Links(LinkQuery::default()), Page::Groups];
        pages.extend(ListKind::ALL.map(Page::List));
        self.trail.clear();
        self.place = Place { page: pages[tab % pages.len()].clone(), cursor: Cursor::default() };
    }

    fn back(&mut self) {
        match (self.trail.pop(), &mut self.place.page) {
            (Some(place), _) => self.place = place,
            (None, Page::Links(query)) if query.filter.is_some() || query.only.is_some() => {
                query.filter = None;
                query.only = None;
            }
            (None, _) => self.switch_to(0),
        }
    }

    fn enter(&mut self) {
        let page = match &self.place.page {
            Page::Links(_) => self.chosen_link().map(|link| Page::Link(link.a.place.target())),
            Page::Groups => self.chosen_group().map(Page::Links),
            Page::List(_) => {
                self.list().and_then(|list| list.ok()?.rows.get(self.place.cursor.at)?.page.clone())
            }
            Page::Link(_) => {
                let cause =
                    self.link().and_then(|page| page.ok()?.held_up_by.first()?.ports.first());
                cause.map(|root| Page::Link(root.target()))
            }
            Page::Overview | Page::Findings => {
                match self.chosen_finding().map(|it| &it.ports[..]) {
                    Some([first] | [first, _]) if first.port > 0 => {
                        Some(Page::Link(first.target()))
                    }
                    Some(_) if self.place.page == Page::Overview => {
                        let cursor = self.place.cursor;
                        self.open(Page::Findings);
                        return self.place.cursor = cursor;
                    }
                    Some([_, ..]) => return self.show_concerned(),
                    _ => None,
                }
            }
        };
        if let Some(page) = page {
            self.open(page);
        }
    }

    fn chosen_group(&self) -> Option<LinkQuery> {
        let (overview, at) = (self.overview.as_ref()?, self.place.cursor.at);
        let lanes =
            at.checked_sub(overview.groups.len()).and_then(|at| overview.virtual_fabrics.get(at));
        Some(LinkQuery {
            group: overview.groups.get(at).map(|group| group.name.clone()),
            virtual_fabric: lanes.map(|fabric| fabric.name.clone()),
            ..LinkQuery::default()
        })
    }

    /// The next frame brings the cursor back within a list that it knows the length of.
    fn scroll(&mut self, by: isize) {
        let last =
            self.table().and_then(Result::ok).map_or(1 << 20, |it| it.total.saturating_sub(1));
        self.place.cursor.at = self.place.cursor.at.saturating_add_signed(by).min(last);
    }

    fn go_to(&mut self, moment: Option<TimeCursor>) {
        self.moment = moment.unwrap_or(self.moment);
        self.steps = 0;
    }

    fn leap(&mut self, by: SignedDuration) {
        let time = self.time().and_then(|time| time.checked_add(by).ok());
        // Going forward must get past a gap, however long.
        self.go_to(time.map(if by.is_positive() { TimeCursor::After } else { TimeCursor::At }));
    }

    /// That of the table, which is opened if need be, and shown from its start.
    fn query(&mut self) -> &mut LinkQuery {
        if !matches!(self.place.page, Page::Links(_)) {
            let query = (self.place.page == Page::Groups).then(|| self.chosen_group()).flatten();
            self.open(Page::Links(query.unwrap_or_default()));
        }
        self.place.cursor = Cursor::default();
        let Page::Links(query) = &mut self.place.page else { unreachable!("it was just opened") };
        query
    }

    fn shift_sort(&mut self, is_forward: bool) {
        if let Page::Links(LinkQuery { sort, .. }) = self.place.page {
            let keys = self.sort_keys();
            let at = keys.iter().position(|key| *key == sort).unwrap_or(0);
            self.query().sort =
                keys[(at + if is_forward { 1 } else { keys.len() - 1 }) % keys.len()];
        }
    }

    fn next_category(&mut self) {
        let (sort, mut keys) = (self.query().sort, self.sort_keys());
        keys.retain(|key| matches!(key, SortKey::Category(_)));
        let next = keys.iter().skip_while(|key| **key != sort).nth(1).or(keys.first());
        self.query().sort = next.copied().unwrap_or(sort);
    }

    fn show_concerned(&mut self) {
        if let Some(finding) = self.chosen_finding() {
            let sort = if finding.victims > 0 { SortKey::Stall } else { SortKey::Errors };
            let finding = Some(finding.id.clone());
            self.open(Page::Links(LinkQuery { sort, finding, ..LinkQuery::default() }));
        }
    }

    fn turn_link(&mut self) {
        let link = self.link().and_then(Result::ok).map(|page| &page.link).or(self.chosen_link());
        match (link.map(|link| link.b.as_ref().map(|far| far.place.target())), &self.place.page) {
            (Some(Some(far)), Page::Link(_)) => self.place.page = Page::Link(far),
            (Some(Some(far)), _) => self.open(Page::Link(far)),
            (Some(None), _) => {
                self.notice = Some("nothing at the other end says who it is".to_owned())
            }
            (None, _) => {}
        }
    }

    fn show_node(&mut self) {
        let link = self.link().and_then(Result::ok).map(|page| &page.link).or(self.chosen_link());
        if let Some(guid) = link.map(|link| link.a.place.guid) {
            self.open(Page::Links(LinkQuery {
                group: Some(guid.to_string()),
                ..LinkQuery::default()
            }));
        }
    }

    fn type_in(&mut self, code: KeyCode, has_control: bool) {
        let edit = |text: &mut String| match code {
            KeyCode::Char('u') if has_control => text.clear(),
            KeyCode::Char(c) if !has_control && text.len() < MAX_TYPED => text.push(c),
            KeyCode::Backspace => drop(text.pop()),
            _ => {}
        };
        match (self.prompt.take(), code) {
            (Some(Prompt::Filter(before)), KeyCode::Esc) => self.query().filter = before,
            (Some(Prompt::Time(text)), KeyCode::Enter) => match text.parse::<When>() {
                Ok(when) => self.go_to(Some(TimeCursor::At(when.0))),
                Err(error) => self.notice = Some(error.to_string()),
            },
            (None, _) | (_, KeyCode::Esc | KeyCode::Enter) => {}
            (Some(Prompt::Time(mut text)), _) => {
                edit(&mut text);
                self.prompt = Some(Prompt::Time(text));
            }
            (prompt, _) => {
                let filter = &mut self.query().filter;
                edit(filter.get_or_insert_default());
                filter.take_if(|text| text.is_empty());
                self.prompt = prompt;
            }
        }
    }
}
