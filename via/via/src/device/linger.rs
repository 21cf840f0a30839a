//! Links that stay open after their connection has ended, until the peer has what was sent.

use std::time::{Duration, Instant};

use super::Device;
use crate::protocol::EndedLink;
use crate::slab::Key;
use crate::{Error, ErrorKind, Result};

/// How long a link that owes no completed send waits for the peer to close its end.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Lingering {
    vi: Key,
    link: EndedLink,
    peer_timeout: Duration,
    undelivered: usize,
    /// When `undelivered` last changed.
    progress_at: Instant,
}

impl Lingering {
    fn new(vi: Key, link: EndedLink, peer_timeout: Duration) -> Self {
        Self { vi, link, peer_timeout, undelivered: 0, progress_at: Instant::now() }
    }

    /// `None` while the link must stay open, and then whether every completed send has arrived.
    pub fn advance(&mut self, now: Instant) -> Option<Result<()>> {
        let is_closed = self.link.advance();
        let undelivered = self.link.undelivered();
        if undelivered != self.undelivered {
            self.undelivered = undelivered;
            self.progress_at = now;
        }
        let limit = if undelivered == 0 { LINGER } else { self.peer_timeout };
        if !is_closed && now < self.progress_at + limit {
            return None;
        }
        if undelivered == 0 {
            return Some(Ok(()));
        }
        let message = format!(
            "the peer's host did not take the last {undelivered} bytes, so sends that completed \
             may be lost; check the peer and the network, or raise the peer timeout"
        );
        Some(Err(Error::new(ErrorKind::Unreachable, message)))
    }
}

impl Device {
    /// Drops the links that are finished, and keeps a failure for the VI's `disconnect` to return.
    pub(super) fn advance_lingering(&mut self, now: Instant) {
        self.lingering.retain_mut(|link| {
            let Some(outcome) = link.advance(now) else { return true };
            if let (Err(error), Some(slot)) = (outcome, self.vis.get_mut(link.vi)) {
                slot.delivery_error = Some(error);
            }
            false
        });
    }

    /// Whether the peer's host has every send that completed before the VI was disconnected.
    pub fn has_delivered(&mut self, vi: Key) -> Result<bool> {
        let owes = |link: &Lingering| link.vi == vi && link.undelivered > 0;
        if self.lingering.iter().any(owes) {
            self.advance_lingering(Instant::now());
        }
        match self.vis.get_mut(vi).and_then(|slot| slot.delivery_error.take()) {
            Some(error) => Err(error),
            None => Ok(!self.lingering.iter().any(owes)),
        }
    }

    pub(super) fn linger(&mut self, vi: Key, link: EndedLink) {
        let mut link = Lingering::new(vi, link, self.services.config.peer_timeout);
        match (link.advance(Instant::now()), self.vis.get_mut(vi)) {
            (None, _) => self.lingering.push(link),
            (Some(outcome), Some(slot)) => slot.delivery_error = outcome.err(),
            (Some(_), None) => {}
        }
    }
}
