//! Faults too slow to show between two sweeps. A port that counts an error is from then on also
//! judged against the reading before that error.

use std::collections::hash_map::Entry;
use std::time::Duration;

use fabwatch_model::{PortId, PortStatus, Reading, Snapshot};
use rustc_hash::FxHashMap;

use super::{BOOT, ErrorActivity};

const LONGEST: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub struct Episodes(FxHashMap<PortId, Episode>);

#[derive(Debug)]
struct Episode {
    /// `None` while a node at either end boots.
    baseline: Option<Box<Reading>>,
    ends: Duration,
}

impl Episodes {
    /// The older readings to judge by, for the cables on which something has just risen again.
    pub fn baselines(
        &mut self,
        snapshot: &Snapshot,
        activity: &[ErrorActivity],
    ) -> FxHashMap<PortId, Reading> {
        let (topology, now) = (&*snapshot.topology, snapshot.elapsed);
        self.0.retain(|_, episode| now < episode.ends);

        let (mut again, mut booting) = (Vec::new(), Vec::new());
        for &ErrorActivity { port, has_restarted, .. } in activity {
            if has_restarted {
                booting.extend([port].into_iter().chain(topology.port(port).peer));
            } else if let Entry::Vacant(place) = self.0.entry(port) {
                let baseline = snapshot.earlier.get(port.index()).cloned().map(Box::new);
                place.insert(Episode { baseline, ends: now + LONGEST });
            } else {
                again.push(port);
            }
        }
        for port in booting {
            self.0.insert(port, Episode { baseline: None, ends: now + BOOT });
        }

        let mut baselines = FxHashMap::default();
        for port in again {
            // While one end is away, its drops may be those of a boot.
            let Some(far) = topology.port(port).peer else { continue };
            if snapshot.status(far) != PortStatus::Ok || self.0[&port].baseline.is_none() {
                continue;
            }
            for end in [port, far] {
                if let Some(baseline) = self.0.get(&end).and_then(|it| it.baseline.as_deref()) {
                    baselines.insert(end, baseline.clone());
                }
            }
        }
        baselines
    }
}
