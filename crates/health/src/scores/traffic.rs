//! The rates of a whole port, or their sums over some of its virtual lanes.

use fabwatch_model::{Counter, Sample};

use super::VlSet;

#[derive(Clone, Copy)]
pub(super) struct Traffic<'a> {
    pub(super) port: &'a Sample,
    pub(super) lanes: &'a [(u8, Sample)],
    /// `None` for the whole port.
    pub(super) vls: Option<VlSet>,
}

impl<'a> Traffic<'a> {
    pub(super) fn parts(self) -> impl Iterator<Item = &'a Sample> {
        self.vls.is_none().then_some(self.port).into_iter().chain(self.chosen(false))
    }

    /// The lanes of `vls`, or without those, all of them if `or_all`.
    fn chosen(self, or_all: bool) -> impl Iterator<Item = &'a Sample> {
        let is_chosen = move |vl: u8| self.vls.map_or(or_all, |vls| vls.contains(vl));
        self.lanes.iter().filter(move |(vl, _)| is_chosen(*vl)).map(|(_, sample)| sample)
    }

    /// Bytes or events a second. Unknown if that of any part is.
    pub(super) fn rate(self, counter: Counter) -> Option<f64> {
        self.parts().map(|part| part.rate(counter)).reduce(|a, b| Some(a? + b?))?
    }

    /// Wait that is spread over several lanes is mostly their taking turns, so it counts for less.
    pub(super) fn concentrated_wait(self) -> Option<f64> {
        let all = self.rate(Counter::XmitWait)?;
        let by_lane = self.chosen(true).filter_map(|lane| lane.rate(Counter::XmitWait));
        Some(match by_lane.reduce(f64::max) {
            Some(most) if all > 0.0 => most * most / all,
            _ => all,
        })
    }
}
