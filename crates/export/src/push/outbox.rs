//! A bounded queue for one destination, sent in order by a thread of its own.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fabwatch_client::{Answer, Client, Header, Url};

const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Where requests go, and how many may wait.
#[derive(Debug, Clone)]
pub struct Delivery {
    pub urls: Vec<Url>,
    pub headers: Vec<Header>,
    pub client: Client,
    /// For each URL. Beyond it, the oldest requests are dropped.
    pub queue_bytes: usize,
}

/// In samples or alerts, but for the last two.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub sent: u64,
    /// The receiver refused them for good.
    pub rejected: u64,
    /// The queue was full, or the clock had been set back.
    pub dropped: u64,
    pub retries: u64,
    pub queued_bytes: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Request {
    pub(super) body: Arc<[u8]>,
    pub(super) items: u64,
}

/// What the log calls a kind of request, and its headers.
pub(super) type Protocol = (&'static str, &'static [(&'static str, &'static str)]);

#[derive(Debug)]
struct Queue {
    url: Url,
    delivery: Delivery,
    requests: VecDeque<Request>,
    counts: Counts,
    is_sending: bool,
    is_failing: bool,
    is_closed: bool,
}

#[derive(Debug)]
struct Shared {
    protocol: Protocol,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Debug)]
pub(super) struct Outbox {
    shared: Arc<Shared>,
    /// When the receiver was last sent all that it should know, and how many items were lost by then.
    full_update: Option<(Instant, u64)>,
}

impl Outbox {
    /// One for each of `delivery`'s URLs. Those that are in `old` keep their queues.
    pub(super) fn all(protocol: Protocol, delivery: &Delivery, mut old: Vec<Self>) -> Vec<Self> {
        let outbox = |url: &Url| {
            let known = old.iter().position(|outbox| outbox.url().is_same_place(url));
            let Some(outbox) = known.map(|index| old.swap_remove(index)) else {
                return Self::start(protocol, url, delivery);
            };
            let mut queue = outbox.shared.lock();
            queue.url = url.clone();
            queue.delivery = delivery.clone();
            drop(queue);
            outbox
        };
        delivery.urls.iter().map(outbox).collect()
    }

    fn start(protocol: Protocol, url: &Url, delivery: &Delivery) -> Self {
        let queue = Mutex::new(Queue {
            url: url.clone(),
            delivery: delivery.clone(),
            requests: VecDeque::new(),
            counts: Counts::default(),
            is_sending: false,
            is_failing: false,
            is_closed: false,
        });
        let shared = Arc::new(Shared { protocol, queue, changed: Condvar::new() });
        let sender = Arc::clone(&shared);
        std::thread::spawn(move || sender.send_all());
        Self { shared, full_update: None }
    }

    pub(super) fn url(&self) -> Url {
        self.shared.lock().url.clone()
    }

    /// Each one's host and port, numbered where two have the same, and its counts.
    pub(super) fn counts(outboxes: &[Self]) -> Vec<(String, Counts)> {
        let mut all: Vec<(String, Counts)> = Vec::new();
        for outbox in outboxes {
            let queue = outbox.shared.lock();
            let mut name = queue.url.to_string();
            if all.iter().any(|(taken, _)| *taken == name) {
                name = format!("{name}#{}", all.len() + 1);
            }
            all.push((name, queue.counts));
        }
        all
    }

    pub(super) fn is_idle(&self) -> bool {
        let queue = self.shared.lock();
        queue.requests.is_empty() && !queue.is_sending
    }

    pub(super) fn mark_full_update(&mut self) {
        self.full_update = Some((Instant::now(), self.lost()));
    }

    pub(super) fn last_full_update(&self) -> Option<Instant> {
        self.full_update.map(|(time, _)| time)
    }

    /// Whether anything was rejected or dropped since the last full update.
    pub(super) fn has_lost_some(&self) -> bool {
        self.lost() > self.full_update.map_or(0, |(_, lost)| lost)
    }

    fn lost(&self) -> u64 {
        let counts = self.shared.lock().counts;
        counts.rejected + counts.dropped
    }

    pub(super) fn count_dropped(&self, items: u64) {
        self.shared.lock().counts.dropped += items;
    }

    pub(super) fn push(&self, request: Request) {
        let mut queue = self.shared.lock();
        queue.counts.queued_bytes += request.body.len();
        queue.requests.push_back(request);
        self.shared.trim(&mut queue);
        self.shared.changed.notify_all();
    }

    /// Waits until all is sent, but not for a receiver that is failing.
    pub(super) fn flush(&self, deadline: Instant) {
        let queue = self.shared.wait(self.shared.lock(), deadline, |queue| {
            queue.is_failing || (queue.requests.is_empty() && !queue.is_sending)
        });
        let unsent: u64 = queue.requests.iter().map(|request| request.items).sum();
        if unsent > 0 {
            log::warn!(to:% = queue.url, unsent; "{} was not completed before the stop", self.shared.protocol.0);
        }
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.shared.lock().is_closed = true;
        self.shared.changed.notify_all();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(
        &self,
        queue: MutexGuard<'a, Queue>,
        deadline: Instant,
        is_over: impl Fn(&Queue) -> bool,
    ) -> MutexGuard<'a, Queue> {
        let time = deadline.saturating_duration_since(Instant::now());
        let waited = self.changed.wait_timeout_while(queue, time, |queue| !is_over(queue));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn trim(&self, queue: &mut Queue) {
        let mut has_dropped = false;
        while queue.counts.queued_bytes > queue.delivery.queue_bytes
            && queue.requests.len() > 1
            && let Some(oldest) = queue.requests.pop_front()
        {
            queue.counts.queued_bytes -= oldest.body.len();
            queue.counts.dropped += oldest.items;
            has_dropped = true;
        }
        if has_dropped {
            log::warn!(to:% = queue.url; "the queue for {} is full, so its oldest requests are dropped", self.protocol.0);
        }
    }

    fn send_all(&self) {
        let ((what, headers), mut pause) = (self.protocol, FIRST_WAIT);
        let mut queue = self.lock();
        while !queue.is_closed {
            let Some(request) = queue.requests.pop_front() else {
                queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            queue.counts.queued_bytes -= request.body.len();
            queue.is_sending = true;
            let (to, delivery) = (queue.url.clone(), queue.delivery.clone());
            drop(queue);
            let answer = delivery.client.post(&to, headers, &delivery.headers, &request.body);

            queue = self.lock();
            let was_failing = queue.is_failing;
            queue.is_sending = false;
            queue.is_failing = matches!(answer, Answer::Failed { .. });
            self.changed.notify_all();
            match answer {
                Answer::Accepted if was_failing => log::info!(to:%; "{what} works again"),
                Answer::Accepted => {}
                Answer::Rejected(ref why) => {
                    log::error!(to:%, detail = why.as_str(); "{what} was refused, and is not sent again");
                }
                Answer::Failed { why, retry_after } => {
                    if !was_failing {
                        log::warn!(to:%, detail = why.as_str(); "{what} fails, and is retried");
                    }
                    queue.counts.retries += 1;
                    queue.counts.queued_bytes += request.body.len();
                    queue.requests.push_front(request);
                    self.trim(&mut queue);
                    let until = Instant::now() + pause.max(retry_after.unwrap_or_default());
                    queue = self.wait(queue, until, |queue| queue.is_closed);
                    pause = (2 * pause).min(LONGEST_WAIT);
                    continue;
                }
            }
            let counts = &mut queue.counts;
            *(if matches!(answer, Answer::Accepted) {
                &mut counts.sent
            } else {
                &mut counts.rejected
            }) += request.items;
            pause = FIRST_WAIT;
        }
    }
}
