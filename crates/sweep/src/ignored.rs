//! The vendor's attributes that a model of device neither answers nor refuses.

use std::time::Duration;

use fabwatch_wire::AttributeId;
use rustc_hash::FxHashMap;

/// A few silent nodes can give their model a bad name, so it is soon tried again.
const RETRY_AFTER: Duration = Duration::from_secs(600);

/// An attribute, a device id, and whether the port has a link: an empty one may be treated apart.
pub(crate) type Question = (AttributeId, u16, bool);

#[derive(Debug, Clone, Copy)]
enum Known {
    Answered,
    IgnoredUntil(Duration),
}

#[derive(Debug, Default)]
pub(crate) struct IgnoredAttributes(FxHashMap<Question, Known>);

impl IgnoredAttributes {
    pub(crate) fn contains(&self, question: Question, now: Duration) -> bool {
        matches!(self.0.get(&question), Some(Known::IgnoredUntil(time)) if now < *time)
    }

    pub(crate) fn note_answer(&mut self, question: Question) {
        self.0.insert(question, Known::Answered);
    }

    /// It does not count against a model that has ever answered.
    pub(crate) fn note_silence(&mut self, question: Question, now: Duration) {
        if !matches!(self.0.get(&question), Some(Known::Answered)) {
            self.0.insert(question, Known::IgnoredUntil(now + RETRY_AFTER));
        }
    }
}
