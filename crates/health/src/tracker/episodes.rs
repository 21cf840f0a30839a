//! Faults too slow to show between two sweeps. A port that counts an error is from then on also
//! judged against the reading before that error.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Basis, Counter, CounterSet, Finding, FindingKind, Observation, PortId, PortStatus, Reading,
    Report, Severity, Snapshot,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Stir;

const LONGEST: Duration = Duration::from_secs(3600);
/// A link drops and is noisy while a node boots.
const BOOT: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(super) struct Episodes(FxHashMap<PortId, Episode>);

#[derive(Debug)]
struct Episode {
    /// `None` while a node at either end boots.
    baseline: Option<Box<Reading>>,
    ends: Duration,
}

impl Episodes {
    /// The findings that the longer view gives for the cables on which something has just risen.
    pub(super) fn observe(
        &mut self,
        snapshot: &Snapshot,
        stirred: &[Stir],
        judge: impl FnOnce(&Snapshot) -> Report,
    ) -> Vec<Finding> {
        let (topology, now) = (&*snapshot.topology, snapshot.elapsed);
        self.0.retain(|_, episode| now < episode.ends);

        let mut again: FxHashMap<PortId, CounterSet> = FxHashMap::default();
        let mut booting = FxHashSet::default();
        for &Stir { port: id, risen, has_restarted, .. } in stirred {
            if has_restarted {
                booting.extend([id].into_iter().chain(topology.port(id).peer));
            } else if let Entry::Vacant(place) = self.0.entry(id) {
                let baseline = snapshot.earlier.get(id.index()).cloned().map(Box::new);
                place.insert(Episode { baseline, ends: now + LONGEST });
            } else {
                again.insert(id, risen);
            }
        }
        self.0.extend(
            booting.into_iter().map(|id| (id, Episode { baseline: None, ends: now + BOOT })),
        );

        // While one end is away, its drops may be those of a boot.
        again.retain(|id, _| {
            self.0[id].baseline.is_some()
                && topology.port(*id).peer.is_some_and(|far| snapshot.status(far) == PortStatus::Ok)
        });
        if again.is_empty() {
            return Vec::new();
        }
        let mut findings = judge(&self.lengthen(snapshot)).findings;
        findings.retain(|finding| {
            let are_drops = match finding.kind {
                FindingKind::BadCable
                    if matches!(
                        finding.evidence.observed,
                        Observation::Errors { basis: Basis::Growth, .. }
                    ) =>
                {
                    false
                }
                FindingKind::LinkFlapping if finding.severity == Severity::Critical => true,
                _ => return false,
            };
            let mut rises = finding.ports.iter().filter_map(|port| again.get(port));
            rises.any(|risen| risen.iter().any(|it| (it == Counter::LinkDowned) == are_drops))
        });
        findings
    }

    fn lengthen(&self, snapshot: &Snapshot) -> Snapshot {
        let mut longer = snapshot.clone();
        let earlier = Arc::make_mut(&mut longer.earlier);
        for (port, episode) in &self.0 {
            if let (Some(reading), Some(baseline)) =
                (earlier.get_mut(port.index()), &episode.baseline)
            {
                reading.clone_from(baseline);
            }
        }
        longer
    }
}
