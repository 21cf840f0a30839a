use std::time::Duration;

use fabwatch_model::PortId;

/// Spreads periodic checks evenly over time, without keeping anything for each port.
#[derive(Debug, Clone, Copy)]
pub struct Rota {
    /// The stretch of time whose checks are being made.
    pub from: Duration,
    pub to: Duration,
}

impl Rota {
    /// True once in every `period` for each port.
    pub fn is_due(self, port: PortId, period: Duration) -> bool {
        // Multiples of the golden ratio are evenly spread, for any regular subset of the ports too.
        let offset = f64::from(port.0.wrapping_mul(0x9E37_79B9)) / (f64::from(u32::MAX) + 1.0);
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // Rounds down.
        let turn = |time: Duration| (time.as_secs_f64() / period.as_secs_f64() + offset) as u64;
        turn(self.from) != turn(self.to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_port_is_due_once_a_period_and_the_load_is_even() {
        let mut times_due = [0; 1000];
        for step in 0..4 {
            let rota = Rota {
                from: Duration::from_secs(10 * step),
                to: Duration::from_secs(10 * step + 10),
            };
            let due: Vec<PortId> = (0..1000)
                .map(PortId)
                .filter(|port| rota.is_due(*port, Duration::from_secs(40)))
                .collect();
            assert!((245..=255).contains(&due.len()), "{}", due.len());
            for port in due.iter() {
                times_due[port.index()] += 1;
            }
        }
        assert_eq!(times_due, [1; 1000]);
    }
}
