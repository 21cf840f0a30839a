//! A sweep's loss and lateness, as a file's footer has them.

use std::time::Duration;

use fabwatch_model::{Lateness, LatenessCause, Loss, LossPlace, PortId};
use serde::{Deserialize, Serialize};

use super::record::nanoseconds;

/// Lost, sent, the kind of place, and the slots of its agents.
#[derive(Serialize, Deserialize)]
pub(super) struct WrittenLoss(u64, u64, String, Vec<u32>);

impl WrittenLoss {
    pub(super) fn new(loss: &Loss) -> Self {
        let (place, agents) = match &loss.place {
            LossPlace::Everywhere => ("everywhere", &[][..]),
            LossPlace::At(agents) => ("at", &agents[..]),
            LossPlace::SmpLane => ("smp_lane", &[][..]),
            LossPlace::Unknown => ("unknown", &[][..]),
        };
        Self(loss.lost, loss.sent, place.to_owned(), agents.iter().map(|agent| agent.0).collect())
    }

    pub(super) fn read(self) -> Loss {
        let Self(lost, sent, place, agents) = self;
        let place = match &*place {
            "everywhere" => LossPlace::Everywhere,
            "at" => LossPlace::At(agents.into_iter().map(PortId).collect()),
            "smp_lane" => LossPlace::SmpLane,
            _ => LossPlace::Unknown,
        };
        Loss { lost, sent, place }
    }
}

/// The nanoseconds of the sweep and of the interval, and the cause. Slow agents add their number,
/// the slot of the slowest, and the nanoseconds of their round trip.
#[derive(Serialize, Deserialize)]
pub(super) struct WrittenLateness(u64, u64, String, Option<(usize, u32, u64)>);

impl WrittenLateness {
    pub(super) fn new(Lateness { took, interval, cause }: Lateness) -> Self {
        let slow = match cause {
            LatenessCause::SlowAgents { count, slowest, round_trip } => {
                Some((count, slowest.0, nanoseconds(round_trip)))
            }
            _ => None,
        };
        Self(nanoseconds(took), nanoseconds(interval), cause.name().to_owned(), slow)
    }

    pub(super) fn read(self) -> Lateness {
        let Self(took, interval, cause, slow) = self;
        let cause = match (&*cause, slow) {
            (_, Some((count, slowest, round_trip))) => LatenessCause::SlowAgents {
                count,
                slowest: PortId(slowest),
                round_trip: Duration::from_nanos(round_trip),
            },
            ("loss", _) => LatenessCause::Loss,
            ("timeouts", _) => LatenessCause::Timeouts,
            _ => LatenessCause::Size,
        };
        let [took, interval] = [took, interval].map(Duration::from_nanos);
        Lateness { took, interval, cause }
    }
}
