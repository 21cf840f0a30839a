//! What an Omni-Path port says of its own link: lanes, quality, and why things went wrong.

use fabwatch_model::text::counted;
use fabwatch_model::{
    Basis, Counter, DescribedError, EndEvidence, Finding, FindingKind, Observation, PortId, Sample,
    Severity, Technology,
};

use super::{Cable, REPAIR, span};

/// The vendor's names, from 1 up. Its tools report a link that is below the fourth.
const QUALITIES: [&str; 5] = ["bad", "poor", "good", "very good", "excellent"];

/// Each counter of packets that a port would not pass, the rise that opa-fm holds against it, what
/// happened, and the cure.
const REJECTIONS: [(Counter, u64, &str, &str); 3] = [
    (Counter::RcvConstraintErrors, 10, "refused", PARTITIONS),
    (Counter::XmitConstraintErrors, 10, "would not send", PARTITIONS),
    (
        Counter::RcvSwitchRelayErrors,
        100,
        "could not forward",
        "The cable is not to blame. Someone sends to a LID that is gone, or the routes are wrong: read the fabric manager's log.",
    ),
];
/// The time in which opa-fm counts those rises.
const MANAGER_SWEEP_SECONDS: f64 = 10.0;
const PARTITIONS: &str = "The cable is not to blame. Find the program that sends them, and check its partition key against the manager's partitions.";

impl Cable<'_> {
    pub(super) fn lost_lanes(&self) -> Option<Finding> {
        let (topology, trained) = (self.topology, self.rate()?);
        let senders = self.ends().filter_map(|(port, _)| Some((port, topology.xmit_rate(port)?)));
        let narrowed = Vec::from_iter(senders.filter(|(_, rate)| rate.width < trained.width));
        let (sender, worst) = narrowed.iter().min_by_key(|(_, rate)| rate.width)?;
        let directions = narrowed.iter().map(|(port, rate)| {
            format!(
                "{} of its {} lanes from {}",
                trained.width - rate.width,
                trained.width,
                topology.port_label(*port)
            )
        });
        let summary = format!(
            "{} has lost {}, and carries {} of {} Gb/s.",
            self.label(),
            Vec::from_iter(directions).join(" and "),
            worst.gbps(),
            trained.gbps()
        );
        let advice = format!(
            "Bounce the link with `{}`; if the lanes fail again, reseat and then replace the cable.",
            self.port_tool()
        );
        let evidence = Observation::SlowRate {
            expected_rate: trained.to_string(),
            expected_by: "training".to_owned(),
            gbps: worst.gbps(),
            expected_gbps: trained.gbps(),
        };
        let receiver = topology.port(*sender).peer.unwrap_or(*sender);
        let weight = trained.gbps() / worst.gbps();
        Some(self.finding(
            FindingKind::LinkDegraded,
            Severity::Warning,
            weight,
            receiver,
            [summary, advice],
            evidence,
        ))
    }

    pub(super) fn low_quality(&self) -> Option<Finding> {
        let rated = self.ends().filter_map(|(port, sample)| Some((sample.quality?, port)));
        let (quality, port) = rated.filter(|(quality, _)| (1..=3).contains(quality)).min()?;
        let earlier = self
            .context
            .snapshot
            .earlier
            .get(port.index())
            .and_then(|reading| reading.omni_path()?.quality);
        let fall = earlier
            .filter(|earlier| *earlier > quality)
            .map(|earlier| format!(", down from {earlier}"));
        let summary = format!(
            "{} rates the signal from {} at {quality} of 5 ({}){}.",
            self.topology.port_label(port),
            self.other_label(port),
            QUALITIES[usize::from(quality) - 1],
            fall.unwrap_or_default()
        );
        let (severity, advice) = match quality {
            3 => (
                Severity::Warning,
                "The link still corrects its errors. Reseat and clean both ends when that is convenient.",
            ),
            _ => (Severity::Critical, REPAIR),
        };
        let evidence = Observation::LinkQuality {
            basis: Basis::LinkQuality,
            link_quality: quality,
            earlier_link_quality: earlier,
        };
        // It is happening now, so it ranks above any total.
        let weight = f64::from(u32::MAX) + f64::from(5 - quality);
        Some(self.finding(
            FindingKind::BadCable,
            severity,
            weight,
            port,
            [summary, advice.to_owned()],
            evidence,
        ))
    }

    pub(super) fn rejections(&self) -> Option<Finding> {
        // On InfiniBand, every host's switch port has relay errors.
        let is_omni_path = self.topology.technology == Technology::OmniPath;
        let rises = self.ends().flat_map(|(port, sample)| {
            REJECTIONS.into_iter().filter_map(move |(counter, limit, verb, cure)| {
                if !sample.risen().contains(counter)
                    || (counter == Counter::RcvSwitchRelayErrors && !is_omni_path)
                {
                    return None;
                }
                let count = sample.rise(counter).filter(|count| *count >= limit)?;
                let seconds = sample.seconds(counter)?;
                // They trickle on a healthy port, so a long watch must not add them up to a fault.
                let is_trickle = counter == Counter::RcvSwitchRelayErrors
                    && (count as f64) < limit as f64 * seconds / MANAGER_SWEEP_SECONDS;
                (!is_trickle).then_some((count, seconds, port, counter, verb, cure))
            })
        });
        let (count, seconds, port, counter, verb, cure) = rises.max_by_key(|(count, ..)| *count)?;
        let summary = format!(
            "{} {verb} {} in {} on its link with {}.",
            self.topology.port_label(port),
            counted(count, "packet"),
            span(seconds),
            self.other_label(port)
        );
        let evidence = Observation::Count { counter, count, seconds };
        let texts = [summary, cure.to_owned()];
        Some(self.finding(
            FindingKind::PacketsRejected,
            Severity::Warning,
            count as f64,
            port,
            texts,
            evidence,
        ))
    }

    /// Ends the summary of `problem` with the ports' own account of it.
    pub(super) fn add_own_account(&self, problem: &mut Finding) {
        let Some(&first) = problem.ports.first() else { return };
        if matches!(problem.kind, FindingKind::LinkFlapping | FindingKind::LinkNotActive) {
            let reasons = problem
                .ports
                .iter()
                .filter_map(|port| Some((*port, self.topology.down_reason(*port)?)));

            if let Some((port, reason)) = reasons.min_by_key(|(_, reason)| !reason.names_a_cause())
            {
                let witness = self.topology.port_label(port);
                problem.summary +=
                    &format!(" {witness} puts the last drop down to {}.", reason.words());
            }
        }
        let records = self.context.snapshot.error_records(first);
        let counter = problem.evidence.observed.counted().map(|(counter, ..)| counter);
        if let Some(record) = records.iter().find(|record| Some(record.counter) == counter) {
            let when = if record.is_new { "just now" } else { "at an unknown time" };
            problem.summary += &format!(" The port recorded {when} that {}.", record.cause);
        }
    }

    pub(super) fn describe_omni_path_end(
        &self,
        port: PortId,
        sample: &Sample,
        evidence: &mut EndEvidence,
    ) {
        let lanes = self.topology.port(port).lanes;
        evidence.link_quality = sample.quality;
        evidence.xmit_lanes = lanes.map(|lanes| lanes.xmit);
        evidence.rcv_lanes = lanes.map(|lanes| lanes.rcv);
        evidence.down_reason = self.topology.down_reason(port).map(|why| why.words().to_owned());
        for record in self.context.snapshot.error_records(port) {
            evidence.error_info.push(DescribedError {
                counter: record.counter,
                cause: record.cause.clone(),
                new: record.is_new,
            });
        }
    }
}
