//! The result of `check --accept`, between its first line and the findings.

use std::collections::BTreeMap;
use std::time::Duration;

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{Acceptance, Doubt, LinkVerdict, Span, Topology};

use super::some_of;

/// `1,290 links pass, 2 fail, and for 4 it is too early to tell`.
pub fn tally(links: &[Acceptance]) -> String {
    let count = |name| links.iter().filter(|link| link.verdict.name() == name).count();
    let (passed, failed, early) = (count("pass"), count("fail"), count("too_early"));
    format!(
        "{} passed, {} failed, {} too early to tell",
        counted(passed, "link"),
        grouped(failed as u64),
        grouped(early as u64)
    )
}

/// A sentence for each reason for which links have not passed, or else a line for each link.
pub fn details(topology: &Topology, links: &[Acceptance], shows_all: bool) -> Vec<String> {
    let label = |link: &Acceptance| topology.port_label(link.near);
    let mut failed = Vec::new();
    let mut doubts: BTreeMap<Doubt, Vec<&Acceptance>> = BTreeMap::new();
    let longest =
        links.iter().filter_map(|link| link.verdict.needed()).max().unwrap_or(Duration::ZERO);
    for link in links {
        match link.verdict {
            LinkVerdict::Pass => {}
            LinkVerdict::Fail(_) => failed.push(link),
            LinkVerdict::TooEarly(Doubt::TooShort(_)) => {
                doubts.entry(Doubt::TooShort(longest)).or_default().push(link)
            }
            LinkVerdict::TooEarly(doubt) => doubts.entry(doubt).or_default().push(link),
        }
    }
    let at = |links: &[&Acceptance]| {
        format!(
            "{}, at {}",
            counted(links.len(), "link"),
            some_of(links.iter().map(|link| label(link)))
        )
    };
    let failures = (!failed.is_empty()).then(|| format!("Failed: {}.", at(&failed)));
    let doubts =
        doubts.iter().map(|(doubt, links)| format!("Too early: {}. {}", at(links), cure(*doubt)));
    let each = links.iter().filter(|_| shows_all).map(|link| {
        let far = link.far.map_or("an unknown node".to_owned(), |far| topology.port_label(far));
        let reason = link.verdict.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("{:<9} {} - {far}{reason}", link.verdict.name(), label(link))
    });
    failures.into_iter().chain(doubts).chain(each).collect()
}

fn cure(doubt: Doubt) -> String {
    match doubt {
        Doubt::TooShort(needed) => {
            // A tenth more, so that a late reply or a stray error does not cost another run.
            let seconds = needed.as_secs().saturating_add(needed.as_secs() / 10 + 1);
            let flag = if seconds > 120 {
                format!("{}m", seconds.div_ceil(60))
            } else {
                format!("{seconds}s")
            };
            format!(
                "To show that its error rate is within the limit, a link needs up to {}: watch under load with --interval {flag}.",
                Span(needed)
            )
        }
        Doubt::Idle => "Next to no traffic crossed them: watch again under load.".to_owned(),
        Doubt::Restarted => "Their counters were reset during the watch: watch again.".to_owned(),
        Doubt::CounterSaturated => {
            "An error counter is stuck at its maximum: run `fabwatch clear`, and watch again."
                .to_owned()
        }
        Doubt::NotWatched => {
            "Both ends must be read twice, live or in two files given to --from.".to_owned()
        }
    }
}
