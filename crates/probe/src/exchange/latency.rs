//! Short messages there and back. Between a message's arrival and its answer nothing else is done.

use std::time::Instant;

use super::Broken;
use super::channel::Channel;
use crate::Latency;
use crate::units::percentile;

const LENGTH: usize = 8;
const MAX_TRIPS: usize = 200_000;
/// So that a slow path still has a median.
const MIN_TRIPS: usize = 10;

pub(super) fn ping(channel: &mut Channel<'_>) -> Result<Option<Latency>, Broken> {
    let end = Instant::now() + channel.load.short_part();
    let mut trips = Vec::with_capacity(MAX_TRIPS);
    let (mut is_last, mut answered) = (false, None);
    loop {
        let message = channel.buffer(LENGTH)?;
        let sent = Instant::now();
        channel.send_data(message, is_last)?;
        answered.take().map(|buffers| channel.repost(buffers)).transpose()?;
        let (buffers, _) = channel.receive_data()?;
        let now = Instant::now();
        trips.push(now - sent);
        if is_last {
            channel.repost(buffers)?;
            break;
        }
        answered = Some(buffers);
        is_last = trips.len() + 1 == MAX_TRIPS || (now >= end && trips.len() >= MIN_TRIPS);
        channel.glance(now)?;
    }
    // The first tenth warms the caches, and wakes the peer.
    let counted = &trips[trips.len() / 10..];
    let one_way =
        |percent| percentile(counted.iter().map(|trip| trip.as_secs_f64() * 1e6 / 2.0), percent);
    let latency =
        || Some(Latency { median: one_way(50)?, p99: one_way(99)?, worst: one_way(100)? });
    Ok(latency())
}

pub(super) fn echo(channel: &mut Channel<'_>) -> Result<(), Broken> {
    loop {
        let answer = channel.buffer(LENGTH)?;
        let (buffers, is_last) = channel.receive_data()?;
        channel.send_data(answer, is_last)?;
        channel.repost(buffers)?;
        if is_last {
            return Ok(());
        }
        channel.glance(Instant::now())?;
    }
}
