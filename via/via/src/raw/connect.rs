//! Taking a VI from idle, through pending, to connected.

use std::sync::Arc;
use std::time::Duration;

use super::{Key, LINGER_POLL, Listener, RawNic, Request};
use crate::device::Established;
use crate::poller::Event;
use crate::protocol::packet::Endpoint;
use crate::setup::{Offer, Services, WaitLimit, deadline_after, new_event};
use crate::{Address, Attributes, Error, Result, State};

/// One try at connecting a VI, which is pending meanwhile.
#[derive(Clone)]
struct Attempt {
    nic: RawNic,
    vi: Key,
    cancel: Arc<Event>,
    services: Arc<Services>,
    offer: Offer,
    wait_limit: WaitLimit,
}

enum Role<'a> {
    Client,
    Server(&'a Request),
    Peer,
}

impl Attempt {
    fn end(&self, outcome: Result<Established>) -> Result<Attributes> {
        self.nic.with_plainly(|device| device.end_attempt(self.vi, &self.cancel, outcome))?
    }
}

impl RawNic {
    fn begin(
        self,
        vi: Key,
        role: Role<'_>,
        address: Address,
        timeout: Option<Duration>,
    ) -> Result<Attempt> {
        if timeout == Some(Duration::ZERO) {
            return Err(Error::invalid("a connection cannot be made in no time; give a timeout"));
        }
        let cancel = new_event()?;
        self.with(|device| {
            let status = device.status(vi)?;
            if let (Role::Server(request), State::Idle) = (&role, status.state) {
                status.attributes.agree(&request.attributes())?;
            }
            device.begin_attempt(vi, &cancel, matches!(role, Role::Peer))?;
            let services = device.services.clone();
            let endpoint = Endpoint::new(services.number, vi);
            let offer = Offer { endpoint, attributes: status.attributes, address };
            let wait_limit = services.wait_limit(deadline_after(timeout), &cancel);
            Ok(Attempt { nic: self, vi, cancel, services, offer, wait_limit })
        })
    }

    /// Opens a discriminator for requests.
    pub fn listen(self, discriminator: &[u8]) -> Result<Arc<Listener>> {
        self.services()?.listen(discriminator)
    }

    /// Connects a VI to a request. The request is left in place if the VI does not suit it.
    pub fn accept(self, vi: Key, request: &mut Option<Request>) -> Result<()> {
        let role = Role::Server(request.as_ref().ok_or_else(Error::stale)?);
        let attempt = self.begin(vi, role, Address::new(self.address()?, [])?, None)?;
        let request = request.take().ok_or_else(Error::stale);
        attempt
            .end(
                request.and_then(|it| {
                    it.accept(&attempt.services, &attempt.offer, &attempt.wait_limit)
                }),
            )
            .map(drop)
    }

    /// Asks a server once, and returns the settings of its VI.
    pub fn request(
        self,
        vi: Key,
        own: Address,
        server: &Address,
        timeout: Option<Duration>,
    ) -> Result<Attributes> {
        let attempt = self.begin(vi, Role::Client, own, timeout)?;
        attempt.end(attempt.services.request(&attempt.offer, server, &attempt.wait_limit))
    }

    /// Starts a peer request, which goes on in the background.
    pub fn pair(
        self,
        vi: Key,
        own: Address,
        peer: Address,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let attempt = self.begin(vi, Role::Peer, own, timeout)?;
        let own = attempt.clone();
        // The outcome is kept in the VI.
        let pair = move || drop(own.end(own.services.pair(&own.offer, &peer, &own.wait_limit)));
        attempt.services.spawn("via-pair", pair).or_else(|error| attempt.end(Err(error)).map(drop))
    }

    /// The outcome of a peer request, if it has one yet.
    pub fn pairing(self, vi: Key) -> Result<Option<Attributes>> {
        self.with(|device| device.pairing(vi))
    }

    /// Flushes a VI's queues and makes it idle. Then waits until the peer's host has the sends that
    /// completed at Reliable Delivery, so that the caller may exit.
    pub fn disconnect(self, vi: Key) -> Result<()> {
        self.with(|device| device.disconnect(vi))?;
        while !self.with_plainly(|device| device.has_delivered(vi))?? {
            std::thread::sleep(LINGER_POLL);
        }
        Ok(())
    }
}
