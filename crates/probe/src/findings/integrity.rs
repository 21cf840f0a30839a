//! Data that arrived changed. It happens now and then, so a clean result clears nobody.

use fabwatch_model::text::counted;
use fabwatch_model::{Finding, FindingKind, ProbeEvidence};

use super::{Group, RailContext};
use crate::Direction;

const ADVICE: &str = "Keep jobs off until it is explained. A link's checksum would have caught a bad cable, so test the memory, the PCIe slots and the adapters.";

pub(super) fn findings(context: &RailContext<'_>) -> Vec<Finding> {
    let results = &context.rail.results;
    let corrupt =
        |direction: Direction| results.flow(direction).map_or(0, |flow| flow.corrupt_messages);
    let pairs = results
        .flows()
        .filter(|(_, flow)| flow.corrupt_messages > 0)
        .map(|(direction, _)| direction.pair());
    let of_group = |group: Group| {
        let directions = || group.pairs.iter().flat_map(|pair| pair.directions());
        let count = directions().map(corrupt).fold(0, u64::saturating_add);
        let spoilt = || directions().filter(|direction| corrupt(*direction) > 0);
        let (senders, receivers) = (spoilt().map(|it| it.from), spoilt().map(|it| it.to));
        let summary = format!(
            "{} arrived changed {}, sent by {} to {}.",
            counted(count, "message"),
            group.place(context),
            context.list(senders.clone()),
            context.list(receivers.clone())
        );
        let evidence = ProbeEvidence {
            corrupt_messages: Some(count),
            senders: context.names(senders),
            receivers: context.names(receivers),
            partners: context.names(group.partners()),
            ..ProbeEvidence::default()
        };
        Finding {
            weight: count as f64,
            ..context.finding(FindingKind::CorruptData, &group.accused(), summary, ADVICE, evidence)
        }
    };
    Group::around_hosts(pairs, 2).into_iter().map(of_group).collect()
}
