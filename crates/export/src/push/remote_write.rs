//! Prometheus remote write 1.0.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use rustc_hash::FxBuildHasher;

use super::outbox::{Counts, Delivery, Outbox, Protocol, Request};
use super::protobuf;
use crate::metrics::Exposition;
use crate::series::{Labels, Sink};
use crate::{Kind, Label, Value};

const PROTOCOL: Protocol = (
    "remote write",
    &[
        ("content-type", "application/x-protobuf"),
        ("content-encoding", "snappy"),
        ("x-prometheus-remote-write-version", "0.1.0"),
    ],
);
const SAMPLES_A_REQUEST: u64 = 5000;
/// A clock that goes back by more was wrong before, and waiting for it could take years.
const LONGEST_CATCH_UP_MS: i64 = 10 * 60 * 1000;
/// The NaN that says that a series has ended.
const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

#[derive(Debug, Default)]
pub struct RemoteWrite {
    outboxes: Vec<Outbox>,
    labels: Vec<Label>,
    /// What was sent last, and a hash of each of its series.
    last: Option<(Arc<Exposition>, Vec<u64>)>,
    /// When that sweep began, and the time of the newest sample, in Unix milliseconds.
    began: i64,
    newest: i64,
}

impl RemoteWrite {
    pub fn configure(&mut self, delivery: &Delivery, labels: &[Label]) {
        if self.labels != labels {
            self.end_series();
            self.labels = labels.to_vec();
        }
        self.outboxes = Outbox::all(PROTOCOL, delivery, std::mem::take(&mut self.outboxes));
    }

    pub fn counts(&self) -> Vec<(String, Counts)> {
        Outbox::counts(&self.outboxes)
    }

    /// Queues every series, and a stale marker for each that was sent last time and has gone.
    pub fn send(&mut self, exposition: &Arc<Exposition>) {
        if self.outboxes.is_empty() {
            self.last = None;
            return;
        }
        let mut hashes = Vec::with_capacity(self.last.as_ref().map_or(0, |last| last.1.len()));
        let time = exposition.time.as_millisecond();
        if self.began - time > LONGEST_CATCH_UP_MS {
            log::warn!("the clock was set far back, so remote write goes on from the new time");
            self.began = time;
            self.newest = time - 1;
        }
        // A series' samples must come in order, and a false time would give false rates.
        let is_in_order = time >= self.began;
        self.encode(exposition, time, |hash, value| {
            hashes.push(hash);
            is_in_order.then_some(value)
        });
        if !is_in_order {
            log::warn!(
                "the clock was set back, so remote write drops its samples until it has caught up"
            );
            for outbox in self.outboxes.iter() {
                outbox.count_dropped(hashes.len() as u64);
            }
            return;
        }
        self.began = time;
        if let Some((old, _)) = self.last.take().filter(|(_, old)| *old != hashes) {
            let mut current = hashes.clone();
            current.sort_unstable();
            self.encode(&old, time, |hash, _| {
                current.binary_search(&hash).is_err().then_some(STALE)
            });
        }
        self.last = Some((Arc::clone(exposition), hashes));
    }

    /// Ends every series, and gives the queues until `deadline`.
    pub fn finish(mut self, deadline: Instant) {
        self.end_series();
        for outbox in self.outboxes.iter() {
            outbox.flush(deadline);
        }
    }

    fn end_series(&mut self) {
        if let Some((old, _)) = self.last.take() {
            self.encode(&old, Timestamp::now().as_millisecond(), |_, _| Some(STALE));
        }
    }

    /// `choose` is given each series' hash and value, and says what to send.
    fn encode(
        &mut self,
        exposition: &Exposition,
        time: i64,
        choose: impl FnMut(u64, f64) -> Option<f64>,
    ) {
        let mut encoder = Encoder {
            outboxes: &self.outboxes,
            added: &self.labels,
            choose,
            time: time.max(self.newest + 1),
            newest: self.newest,
            name: String::new(),
            name_hash: 0,
            request: Vec::new(),
            samples: 0,
            snappy: snap::raw::Encoder::new(),
        };
        exposition.visit(&mut encoder);
        encoder.flush();
        self.newest = encoder.newest;
    }
}

struct Encoder<'a, F> {
    outboxes: &'a [Outbox],
    added: &'a [Label],
    choose: F,
    time: i64,
    newest: i64,
    name: String,
    name_hash: u64,
    request: Vec<u8>,
    samples: u64,
    snappy: snap::raw::Encoder,
}

impl<F> Encoder<'_, F> {
    fn flush(&mut self) {
        // Snappy refuses only input of 4 GiB.
        if let (1.., Ok(body)) = (self.samples, self.snappy.compress_vec(&self.request)) {
            let request = Request { body: body.into(), items: self.samples };
            for outbox in self.outboxes.iter() {
                outbox.push(request.clone());
            }
        }
        self.request.clear();
        self.samples = 0;
    }
}

impl<F: FnMut(u64, f64) -> Option<f64>> Sink for Encoder<'_, F> {
    fn family(&mut self, name: &str, _: Kind, _: &str) {
        name.clone_into(&mut self.name);
        self.name_hash = FxBuildHasher.hash_one(name);
    }

    fn timed(&mut self, labels: Labels<'_>, value: Value, delay_ms: u32) {
        let value = match value {
            Value::Whole(value) => {
                u64::try_from(value).map_or_else(|_| value as f64, |it| it as f64)
            }
            Value::Real(value) => value,
        };
        let mut all = Vec::with_capacity(1 + labels.len() + self.added.len());
        all.extend(labels.iter().filter(|(_, value)| !value.is_empty()));
        let hash = FxBuildHasher.hash_one((self.name_hash, &all));
        let Some(value) = (self.choose)(hash, value) else { return };
        all.push(("__name__", self.name.as_str()));
        all.extend(self.added.iter().map(|label| (label.name.as_str(), label.value.as_str())));
        all.sort_unstable_by_key(|(name, _)| *name);

        let time = self.time + if value.is_nan() { 0 } else { i64::from(delay_ms) };
        protobuf::push_series(&mut self.request, &all, value, time);
        self.newest = self.newest.max(time);
        self.samples += 1;
        if self.samples == SAMPLES_A_REQUEST {
            self.flush();
        }
    }
}

#[cfg(test)]
mod tests {
    use fabwatch_client::Client;

    use super::*;

    #[test]
    fn samples_are_dropped_while_the_clock_catches_up_unless_it_was_far_ahead() {
        let deaf = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let urls = vec![format!("http://{}/", deaf.local_addr().unwrap()).parse().unwrap()];
        let (client, mut sender) = (Client::new(None, false).unwrap(), RemoteWrite::default());
        sender
            .configure(&Delivery { urls, headers: Vec::new(), client, queue_bytes: 1 << 20 }, &[]);
        let dropped = [100, 110, 95, 105, 115, 60_000_000, 120].map(|second| {
            let (shape, table, alerts, families) = Default::default();
            let time = Timestamp::from_second(second).unwrap();
            sender.send(&Arc::new(Exposition { time, shape, table, alerts, families }));
            sender.counts()[0].1.dropped
        });
        let each = sender.last.unwrap().1.len() as u64;
        assert_eq!(
            (dropped, sender.newest),
            ([0, 0, 1, 2, 2, 2, 2].map(|sweeps| sweeps * each), 120_000)
        );
    }
}
