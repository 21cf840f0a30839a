//! One cable's worst problem. Whatever else is wrong with it goes into the same finding.

mod omni_path;
mod peers;
mod physical;

use std::collections::BTreeMap;
use std::time::Duration;

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{
    Basis, CableEvidence, Counter, EndEvidence, Finding, FindingKind, InactiveState, LinkRate,
    LinkState, Observation, PortId, Sample, Severity, Span, Subject, Technology, Topology,
};

pub(crate) use self::peers::PeerLevels;
use crate::rules::errors::{self, Violation};
use crate::rules::expectation::Ground;
use crate::{Context, ticket};

const REPAIR: &str = "Reseat and clean both ends. If that does not help, replace the cable or its transceivers, and then suspect the port.";

/// Firmware and then the driver may each bring the link up anew.
pub(crate) const DROPS_PER_BOOT: u64 = 3;
/// A link is noisy while a node boots, which excuses all the errors of an interval up to this long.
const BOOT_SECONDS: f64 = 600.0;

pub(crate) struct Cable<'a> {
    context: &'a Context<'a>,
    topology: &'a Topology,
    near: (PortId, Sample),
    /// Unknown if nothing answers there.
    far: Option<(PortId, Sample)>,
}

impl<'a> Cable<'a> {
    pub(crate) fn new(context: &'a Context<'a>, near: PortId, far: Option<PortId>) -> Self {
        let end = |port| (port, context.snapshot.sample(port));
        Self {
            context,
            topology: context.topology(),
            near: end(near),
            far: far.filter(|far| *far != near).map(end),
        }
    }

    pub(crate) fn ends(&self) -> impl Iterator<Item = (PortId, &Sample)> {
        [Some(&self.near), self.far.as_ref()]
            .into_iter()
            .flatten()
            .map(|(port, sample)| (*port, sample))
    }

    /// A fault too slow for one interval shows over the time since its first error or drop.
    pub(crate) fn judge(&self, expects_active: bool) -> Option<Finding> {
        let finding = self.judge_interval(expects_active);
        let slow = self.over_episode().and_then(|longer| longer.judge_interval(expects_active));
        let is_worst =
            |slow: &Finding| finding.as_ref().is_none_or(|it| slow.severity >= it.severity);
        slow.filter(|slow| self.goes_on(slow) && is_worst(slow)).or(finding)
    }

    /// `None` unless the snapshot has a baseline for one of its ends.
    fn over_episode(&self) -> Option<Self> {
        let (snapshot, baselines) = (self.context.snapshot, &self.context.inspection.baselines);
        if baselines.is_empty() || !self.ends().any(|(port, _)| baselines.contains_key(&port)) {
            return None;
        }
        let longer = |port: PortId| match baselines.get(&port) {
            Some(baseline) => {
                let reading = &snapshot.readings[port.index()];
                (port, Sample::between(baseline, reading, self.rate()))
            }
            None => (port, snapshot.sample(port)),
        };
        let far = self.far.as_ref().map(|(port, _)| longer(*port));
        Some(Self { near: longer(self.near.0), far, ..*self })
    }

    /// Whether this interval added to what `slow` rests on.
    fn goes_on(&self, slow: &Finding) -> bool {
        match (slow.kind, &slow.evidence.observed) {
            (FindingKind::BadCable, Observation::Errors { basis: Basis::Growth, .. }) => {
                self.ends().any(|(_, sample)| {
                    let mut physical = errors::physical(sample.technology).iter();
                    physical.any(|it| sample.risen().contains(it.counter))
                })
            }
            (FindingKind::LinkFlapping, _) => {
                slow.severity == Severity::Critical && self.drop_count().is_some()
            }
            _ => false,
        }
    }

    fn judge_interval(&self, expects_active: bool) -> Option<Finding> {
        let drops = self.drops();
        let (near, [marginal, alarm]) = (self.topology.port(self.near.0), self.physical_problems());
        if self.far.is_none() && !near.is_linked() && near.last_peer.is_none() {
            // An empty port's errors are those of some earlier cable, or of its search for one.
            return drops.or(alarm).map(|finding| self.with_evidence(finding));
        }
        let (drop_count, seconds) = self.drop_count().unwrap_or_default();
        let has_rebooted = drops.is_some()
            && seconds < BOOT_SECONDS
            && self.ends().any(|(_, sample)| sample.has_restarted());
        let growing = if !has_rebooted {
            self.worst_charge(|sample| {
                errors::growing(sample, self.rate(), drop_count, self.context.limits)
            })
        } else {
            None
        };
        let errors = growing
            .or_else(|| self.worst_charge(|sample| errors::lifetime(sample, self.context.limits)));
        // A link that drops now, or is down, is not also accused of its past.
        let old_drops = if drop_count == 0 && !self.is_down() { self.old_drops() } else { None };
        let problems = [
            drops,
            errors,
            self.low_quality(),
            self.inactivity(expects_active),
            self.degradation(),
            marginal,
            alarm,
            self.lost_lanes(),
            self.rejections().or_else(|| self.unforwarded_packets()),
            old_drops,
        ];

        if problems.iter().all(Option::is_none) {
            return None;
        }
        let mut problems: Vec<Finding> = problems.into_iter().flatten().collect();
        for problem in &mut problems {
            self.add_own_account(problem);
            self.add_reason_of_drop(problem);
        }
        // A single drop is over, while what the link came back with is not.
        let is_over = |problem: &Finding| {
            drop_count == 1
                && matches!(problem.kind, FindingKind::LinkFlapping | FindingKind::NodeRebooted)
        };
        problems.sort_by_key(|problem| (std::cmp::Reverse(problem.severity), is_over(problem)));
        let mut problems = problems.into_iter();
        let mut worst = problems.next()?;
        for other in problems {
            // Both may end by naming the other end.
            let said = other
                .summary
                .rfind(" The other end is ")
                .filter(|at| worst.summary.contains(&other.summary[*at..]));
            worst.summary = format!(
                "{} {}",
                worst.summary,
                &other.summary[..said.unwrap_or(other.summary.len())]
            );
            worst.evidence.also.insert(other.kind, other.evidence.observed);
        }
        Some(self.with_evidence(worst))
    }

    fn with_evidence(&self, mut finding: Finding) -> Finding {
        let ends = finding
            .ports
            .iter()
            .filter_map(|port| self.ends().find(|(end, _)| end == port))
            .map(|(port, sample)| {
                let mut evidence = end_evidence(sample);
                ticket::describe_end(self.context, port, sample, &mut evidence);
                self.describe_omni_path_end(port, sample, &mut evidence);
                evidence
            })
            .collect();
        let rate = self.rate().map(|rate| rate.to_string());
        finding.evidence.cable = Some(CableEvidence { rate, ends });
        ticket::complete(self.context, &mut finding);
        finding
    }

    /// The ends that discarded packets, and how many. A link that is or was down explains its own.
    pub(crate) fn discards(&self) -> impl Iterator<Item = (PortId, u64)> {
        let was_up = |port: PortId| {
            let port = self.topology.port(port);
            port.peer.is_some()
                && port.state.is_none_or(|state| state == LinkState::Active)
                && self.drop_count().is_none()
        };
        let rises = self
            .ends()
            .filter_map(|(port, sample)| Some((port, sample.rise(Counter::XmitDiscards)?)));
        rises.filter(move |(port, count)| {
            *count >= self.context.limits.discards_for_warning && was_up(*port)
        })
    }

    fn rate(&self) -> Option<LinkRate> {
        self.topology.link_rate(self.near.0)
    }

    fn finding(
        &self,
        kind: FindingKind,
        severity: Severity,
        weight: f64,
        first: PortId,
        texts: [String; 2],
        observed: Observation,
    ) -> Finding {
        let mut ports: Vec<PortId> = self.ends().map(|(port, _)| port).collect();
        ports.sort_by_key(|port| *port != first);
        let [summary, advice] = texts;
        let about = Finding::new(kind, severity, Subject::at(self.topology, first));
        Finding { weight, ports, summary, advice, evidence: observed.into(), ..about }
    }

    /// The end that people start from: the switch's.
    fn switch_end(&self) -> PortId {
        let order = |port: &PortId| {
            (self.topology.node_of(*port).kind, self.topology.node_of(*port).name())
        };
        self.ends().map(|(port, _)| port).min_by_key(order).unwrap_or(self.near.0)
    }

    fn other_label(&self, port: PortId) -> String {
        let other = self.ends().find(|(end, _)| *end != port);
        other.map_or("an unknown node".to_owned(), |(end, _)| self.topology.port_label(end))
    }

    fn label(&self) -> String {
        let first = self.switch_end();
        format!(
            "The link between {} and {}",
            self.topology.port_label(first),
            self.other_label(first)
        )
    }

    fn worst_charge<'s, I: Iterator<Item = Violation>>(
        &'s self,
        violations: impl Fn(&'s Sample) -> I,
    ) -> Option<Finding> {
        let all = self.ends().flat_map(|(port, sample)| {
            violations(sample).map(move |violation| (port, sample, violation))
        });
        let (port, sample, violation) =
            all.max_by_key(|(.., violation)| (violation.severity, violation.count))?;
        let is_lower_bound = (sample.saturated
            | if violation.seconds.is_some() { sample.cleared } else { sample.saturated })
        .contains(violation.counter);
        let count = format!(
            "{}{}",
            if is_lower_bound { "at least " } else { "" },
            counted(violation.count, violation.noun)
        );
        let (receiver, sender) = (self.topology.port_label(port), self.other_label(port));
        let per_hour = violation.seconds.map(|seconds| violation.count as f64 / seconds * 3600.0);

        let texts = match violation.seconds.zip(per_hour) {
            Some((seconds, per_hour)) => {
                let limit = violation.limit_per_hour.zip(self.rate()).map(|(limit, rate)| {
                    format!(
                        " That is {} an hour, where a {rate} link may have {}.",
                        rounded(per_hour),
                        rounded(limit)
                    )
                });
                let summary = format!(
                    "{receiver} had {count} in {} on the link from {sender}.{}",
                    span(seconds),
                    limit.unwrap_or_default()
                );
                let advice = match violation.severity {
                    Severity::Critical => format!("{REPAIR} {}", self.proof_of_repair()),
                    Severity::Warning if violation.count >= self.context.limits.errors_for_critical => "The link repairs these, at a cost in bandwidth. Reseat and clean both ends when that is convenient.".to_owned(),
                    Severity::Warning => format!("That is too few to condemn the cable. Watch it longer with {}.", self.acceptance_test()),
                };
                [summary, advice]
            }
            None => [
                format!(
                    "{receiver} has had {count} on the link from {sender} since its counters were last cleared; their age is unknown."
                ),
                format!(
                    "See whether they still come, with {} under load. If they do, reseat or replace the cable; if not, run `fabwatch clear NODE:PORT`.",
                    self.acceptance_test()
                ),
            ],
        };
        let evidence = Observation::Errors {
            basis: if per_hour.is_some() { Basis::Growth } else { Basis::LifetimeTotal },
            counter: violation.counter,
            count: violation.count,
            is_lower_bound,
            seconds: violation.seconds,
            per_hour,
            limit_per_hour: violation.limit_per_hour,
        };
        // What is happening now ranks above any total. Totals are added up, since one may be stuck.
        let total: f64 = violations(sample).map(|violation| violation.count as f64).sum();
        let weight =
            per_hour.map_or(total / f64::from(u32::MAX), |per_hour| per_hour + f64::from(u32::MAX));
        Some(self.finding(FindingKind::BadCable, violation.severity, weight, port, texts, evidence))
    }

    /// Both ends count each drop, so the larger rise is taken, not the sum.
    fn drop_count(&self) -> Option<(u64, f64)> {
        let rises = self.ends().filter_map(|(_, sample)| {
            Some((sample.rise(Counter::LinkDowned)?, sample.seconds(Counter::LinkDowned)?))
        });
        rises.filter(|(count, _)| *count > 0).max_by_key(|(count, _)| *count)
    }

    fn drops(&self) -> Option<Finding> {
        let (count, seconds) = self.drop_count()?;
        let evidence = Observation::Count { counter: Counter::LinkDowned, count, seconds };
        let is_host = |port| !self.topology.node_of(port).is_switch();
        if let Some((host, _)) = self.ends().find(|(port, sample)| {
            count <= DROPS_PER_BOOT && is_host(*port) && sample.has_restarted()
        }) {
            let summary = format!(
                "{} restarted: its link to {} dropped, and its counters were reset.",
                self.topology.port_label(host),
                self.other_label(host)
            );
            let advice =
                "The cable is not to blame. If the restart was not planned, read that host's log."
                    .to_owned();
            return Some(self.finding(
                FindingKind::NodeRebooted,
                Severity::Warning,
                1.0,
                host,
                [summary, advice],
                evidence,
            ));
        }
        if count == 1 && self.is_down() && self.far.is_some() {
            return None;
        }
        let is_often = count >= self.context.limits.drops_for_critical;
        let severity = if is_often { Severity::Critical } else { Severity::Warning };
        let times =
            if count == 1 { "once".to_owned() } else { format!("{} times", grouped(count)) };
        let summary = format!("{} went down {times} in {}.", self.label(), span(seconds));
        let advice = format!(
            "Unless someone is working on it, disable the port with `{}`, since each drop makes the subnet manager reroute. {REPAIR}",
            self.port_tool()
        );
        Some(self.finding(
            FindingKind::LinkFlapping,
            severity,
            count as f64,
            self.switch_end(),
            [summary, advice],
            evidence,
        ))
    }

    /// The command that watches this link for as long as it takes to pass it.
    fn acceptance_test(&self) -> String {
        let seconds =
            self.rate().map_or(0.0, |rate| self.context.limits.seconds_for_acceptance(rate));
        // A watch is measured between two readings, which are a little less than its interval apart.
        format!(
            "`fabwatch check --accept NODE:PORT --interval {:.0}m`",
            (seconds / 60.0).floor() + 1.0
        )
    }

    fn proof_of_repair(&self) -> String {
        format!("Afterwards, prove it with {}.", self.acceptance_test())
    }

    /// The command that resets or disables a port.
    fn port_tool(&self) -> &'static str {
        match self.topology.technology {
            Technology::InfiniBand => "ibportstate",
            Technology::OmniPath => "opaportconfig",
        }
    }

    fn is_down(&self) -> bool {
        let near = self.topology.port(self.near.0);
        !near.is_linked() && near.state == Some(LinkState::Down)
    }

    fn inactivity(&self, expects_active: bool) -> Option<Finding> {
        let states = self.ends().filter_map(|(port, _)| self.topology.port(port).state);
        let (state, severity, problem, advice) = match states.min()? {
            _ if self.is_down() => (
                InactiveState::Down,
                Severity::Critical,
                "has gone down",
                "Check that both nodes have power, then reseat the cable.",
            ),
            // A node that does not answer cannot be configured, and is reported as silent.
            LinkState::Down | LinkState::Active => return None,
            _ if !expects_active || self.topology.port(self.near.0).far_end_silent => return None,
            _ if self.ends().any(|(port, _)| Some(port) == self.topology.origin) => (
                InactiveState::Initialize,
                Severity::Critical,
                "is not Active. It is this host's own, so no counters could be read",
                "Check from another host, and read the subnet manager's log.",
            ),
            waiting => (
                if waiting == LinkState::Armed {
                    InactiveState::Armed
                } else {
                    InactiveState::Initialize
                },
                Severity::Warning,
                "is up but not Active, so it carries no data",
                "If it has only just come up, check again. Otherwise the subnet manager has not configured it: read the manager's log, and make it sweep.",
            ),
        };
        let texts = [format!("{} {problem}.", self.label()), advice.to_owned()];
        Some(self.finding(
            FindingKind::LinkNotActive,
            severity,
            1.0,
            self.switch_end(),
            texts,
            Observation::Inactive { state, expected_by: Observation::by_baseline(self.is_down()) },
        ))
    }

    fn degradation(&self) -> Option<Finding> {
        let ((best, ground), rate) =
            (self.context.expectations.shortfall(self.near.0)?, self.rate()?);
        let expected = format!("{best} ({} Gb/s)", best.gbps());
        let though = match ground {
            Ground::Ability => format!("both ends have {expected} enabled"),
            Ground::Past => format!("it ran at {expected} before"),
            Ground::Parallel(count) => format!("the {count} links beside it run at {expected}"),
            Ground::Siblings(count) => {
                format!("{} like it run at {expected}", counted(count, "link"))
            }
            Ground::OneLane => format!("a cable's four lanes would give {expected}"),
        };
        let summary =
            format!("{} runs at {rate} ({} Gb/s), though {though}.", self.label(), rate.gbps());
        let cause = match ground {
            Ground::Ability if rate.width < best.width => "It has lost lanes.",
            Ground::OneLane => "It has lost lanes.",
            Ground::Ability => "Check that the cable is rated for that speed.",
            _ => {
                "Check that both ports have the faster rate enabled, and that the cable is rated for it."
            }
        };
        let advice = format!(
            "{cause} Reset the link with `{}`; if it comes back the same, reseat and then replace the cable.",
            self.port_tool()
        );
        let evidence = Observation::SlowRate {
            expected_rate: best.to_string(),
            expected_by: ground.name().to_owned(),
            gbps: rate.gbps(),
            expected_gbps: best.gbps(),
        };
        Some(self.finding(
            FindingKind::LinkDegraded,
            Severity::Warning,
            best.gbps() / rate.gbps(),
            self.switch_end(),
            [summary, advice],
            evidence,
        ))
    }
}

fn end_evidence(sample: &Sample) -> EndEvidence {
    let counters = || {
        errors::physical(sample.technology)
            .iter()
            .map(|physical| physical.counter)
            .chain([Counter::LinkDowned])
    };
    let collect = |get: fn(&Sample, Counter) -> Option<u64>| -> BTreeMap<Counter, u64> {
        counters().filter_map(|counter| Some((counter, get(sample, counter)?))).collect()
    };
    EndEvidence {
        status: sample.status.name().to_owned(),
        totals: collect(Sample::plausible_errors),
        rises: collect(Sample::rise),
        saturated: counters().filter(|counter| sample.saturated.contains(*counter)).collect(),
        ..EndEvidence::default()
    }
}

fn span(seconds: f64) -> Span {
    Span(Duration::from_secs_f64(seconds))
}

#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // Positive, and saturates.
pub(crate) fn rounded(value: f64) -> String {
    if value < 10.0 { format!("{value:.1}") } else { grouped(value.round() as u64) }
}
