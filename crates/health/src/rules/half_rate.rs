//! A whole class of links at half of what both ends have enabled. Adapters such as HDR100 run so by
//! design, and so does a fabric that was built with the wrong cables. Only its owner can tell.

use std::collections::BTreeMap;

use fabwatch_model::text::counted;
use fabwatch_model::{Finding, FindingKind, Observation, PortId, Severity, Subject};
use rustc_hash::FxHashSet;

use crate::Context;

/// `planned` has an end of each link whose rate a plan states.
pub(crate) fn finding(context: &Context<'_>, planned: &[PortId]) -> Option<Finding> {
    let topology = context.topology();
    let planned = FxHashSet::from_iter(planned);
    let (mut ports, mut classes, mut worst) = (Vec::new(), BTreeMap::new(), None);
    for (near, port) in topology.ports() {
        let Some(far) = port.peer.filter(|far| near < *far) else { continue };
        let Some((rate, best)) = context.expectations.half_rate(near) else { continue };
        let is_meant = (rate.gbps() - context.limits.meant_gbps).abs() < 1.0;
        if !(is_meant || planned.contains(&near) || planned.contains(&far)) {
            ports.extend([near, far]);
            *classes.entry((rate.to_string(), best.to_string())).or_insert(0_usize) += 1;
            worst.get_or_insert((rate, best));
        }
    }
    let (rate, best) = worst?;
    let class = |((rate, best), count): (&(String, String), &usize)| {
        format!("{} run at {rate} where both ends have {best} enabled", counted(*count, "link"))
    };
    Some(Finding {
        weight: ports.len() as f64,
        ports,
        summary: format!(
            "{}. Most links between those models do the same, so no one cable is to blame.",
            Vec::from_iter(classes.iter().map(class)).join(", and ")
        ),
        advice: format!(
            "See whether the cables are rated for the faster speed. If the rate is meant, as with half-rate adapters, say so with `--limit meant_gbps={}` or in a plan.",
            rate.gbps()
        ),
        evidence: Observation::SlowRate {
            expected_rate: best.to_string(),
            expected_by: "ability".to_owned(),
            gbps: rate.gbps(),
            expected_gbps: best.gbps(),
        }
        .into(),
        ..Finding::new(FindingKind::LinkDegraded, Severity::Warning, Subject::Fabric)
    })
}
