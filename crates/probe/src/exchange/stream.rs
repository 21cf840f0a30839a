//! One direction: a stream that nobody reads, for its rate, and then one whose every byte is
//! checked. Checking the first would measure the processor.

use std::time::{Duration, Instant};

use super::channel::{Channel, Kind};
use super::{Broken, pattern};
use crate::{Flow, Load};

const PER_CREDIT: usize = Load::DEPTH / 4;
/// Messages start this short and double while the path keeps up, so that a slow path is never
/// given more than it can carry in a small part of the test.
const FIRST_SIZE: usize = 4 << 10;

pub(super) fn send(channel: &mut Channel<'_>) -> Result<(), Broken> {
    let load = channel.load;
    send_for(channel, load.duration, |_, _| {})?;
    send_for(channel, load.short_part(), pattern::fill)
}

pub(super) fn receive(channel: &mut Channel<'_>) -> Result<Flow, Broken> {
    let mut meter = RateMeter::new(Instant::now(), channel.load.duration);
    receive_all(channel, |bytes, _, now| meter.add(bytes.len() as u64, now))?;
    let (mut checked_bytes, mut corrupt_messages) = (0, 0);
    receive_all(channel, |bytes, number, _| {
        checked_bytes += bytes.len() as u64;
        corrupt_messages += u64::from(!pattern::is_intact(bytes, number));
    })?;
    Ok(Flow {
        bytes_per_second: meter.rate(),
        bytes: meter.latest.1 + checked_bytes,
        checked_bytes,
        corrupt_messages,
    })
}

fn send_for(
    channel: &mut Channel<'_>,
    duration: Duration,
    write: impl Fn(&mut [u8], u64),
) -> Result<(), Broken> {
    if channel.receive_signal()? != Kind::Ready {
        return Err(Broken::OutOfTurn);
    }
    let (start, mut credits) = (Instant::now(), Load::DEPTH);
    let (mut size, mut lap_start) = (FIRST_SIZE.min(channel.load.size), start);
    for number in 0_u64.. {
        if credits == 0 {
            if channel.receive_signal()? != Kind::Credit {
                return Err(Broken::OutOfTurn);
            }
            credits = PER_CREDIT;
        }
        credits -= 1;
        let mut buffer = channel.buffer(size)?;
        write(&mut buffer, number);
        let now = Instant::now();
        let is_last = now - start >= duration;
        channel.send_data(buffer, is_last)?;
        if is_last {
            break;
        }
        if number > 0 && number.is_multiple_of(Load::DEPTH as u64) {
            if now - lap_start < channel.load.duration / 16 {
                size = channel.load.size.min(2 * size);
            }
            lap_start = now;
        }
        channel.glance(now)?;
    }
    loop {
        match channel.receive_signal()? {
            Kind::Credit => {}
            Kind::Done => return Ok(()),
            _ => return Err(Broken::OutOfTurn),
        }
    }
}

fn receive_all(
    channel: &mut Channel<'_>,
    mut read: impl FnMut(&[u8], u64, Instant),
) -> Result<(), Broken> {
    channel.signal(Kind::Ready)?;
    for number in 0_u64.. {
        let (buffers, is_last) = channel.receive_data()?;
        let now = Instant::now();
        read(&buffers[0], number, now);
        channel.repost(buffers)?;
        if is_last {
            break;
        }
        if (number + 1).is_multiple_of(PER_CREDIT as u64) {
            channel.signal(Kind::Credit)?;
        }
        channel.glance(now)?;
    }
    channel.signal(Kind::Done)
}

/// The rate at which bytes arrive, after a first fifth in which windows and messages grow.
struct RateMeter {
    start: Instant,
    duration: Duration,
    /// A time, and the bytes that had come by then.
    warm: Option<(Instant, u64)>,
    latest: (Instant, u64),
}

impl RateMeter {
    fn new(start: Instant, duration: Duration) -> Self {
        Self { start, duration, warm: None, latest: (start, 0) }
    }

    fn add(&mut self, bytes: u64, now: Instant) {
        self.latest = (now, self.latest.1 + bytes);
        if self.warm.is_none() && now - self.start >= self.duration / 5 {
            self.warm = Some(self.latest);
        }
    }

    fn rate(&self) -> f64 {
        let (end, total) = self.latest;
        // After a long stall what was queued comes at once, which is not the path's rate.
        let warm = self.warm.filter(|(then, _)| end - *then >= (end - self.start) / 2);
        let (then, before) = warm.unwrap_or((self.start, 0));
        (total - before) as f64 / (end - then).as_secs_f64().max(1e-9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(arrivals: impl IntoIterator<Item = (u64, u64)>) -> f64 {
        let start = Instant::now();
        let mut meter = RateMeter::new(start, Duration::from_secs(1));
        for (millisecond, bytes) in arrivals {
            meter.add(bytes, start + Duration::from_millis(millisecond));
        }
        meter.rate().round()
    }

    #[test]
    fn neither_a_slow_start_nor_a_burst_after_a_stall_is_the_rate() {
        assert_eq!(rate((1..=1000).map(|at| (at, if at < 150 { 10 } else { 1000 }))), 1e6);
        assert_eq!(rate([(1999, 1000), (2000, 1000)]), 1000.0);
    }
}
