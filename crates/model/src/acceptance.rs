//! Whether a link is fit for service.

use std::time::Duration;

use crate::{FindingKind, PortId, Severity, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Acceptance {
    pub near: PortId,
    /// `None` if nothing is known to be there.
    pub far: Option<PortId>,
    pub verdict: LinkVerdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkVerdict {
    Pass,
    Fail(FindingKind),
    TooEarly(Doubt),
}

/// Why a link without a fault has not passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// With the time that it needs, if it has no further error.
    TooShort(Duration),
    Idle,
    Restarted,
    CounterSaturated,
    NotWatched,
}

/// The verdict on all of `links`, given the worst of the findings beside them.
pub(crate) fn verdict(links: &[Acceptance], worst: Option<Severity>) -> Verdict {
    let any = |name| links.iter().any(|link| link.verdict.name() == name);
    match worst {
        _ if any("fail") => Verdict::Critical,
        Some(Severity::Critical) => Verdict::Critical,
        _ if any("too_early") || links.is_empty() => Verdict::Unknown,
        worst => worst.map_or(Verdict::Ok, Verdict::from),
    }
}

impl LinkVerdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail(_) => "fail",
            Self::TooEarly(_) => "too_early",
        }
    }

    pub fn reason(self) -> Option<&'static str> {
        Some(match self {
            Self::Pass => return None,
            Self::Fail(kind) => kind.name(),
            Self::TooEarly(Doubt::TooShort(_)) => "too_short",
            Self::TooEarly(Doubt::Idle) => "idle",
            Self::TooEarly(Doubt::Restarted) => "restarted",
            Self::TooEarly(Doubt::CounterSaturated) => "counter_saturated",
            Self::TooEarly(Doubt::NotWatched) => "not_watched",
        })
    }

    /// How long the link must be watched, if that is all that it lacks.
    pub fn needed(self) -> Option<Duration> {
        if let Self::TooEarly(Doubt::TooShort(needed)) = self { Some(needed) } else { None }
    }
}
