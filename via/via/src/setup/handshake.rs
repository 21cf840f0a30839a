//! What two sides say before a socket becomes a link. Every message has a fixed size.
//!
//! ```text
//! ─▶ hello      "FWVI", version, route, nonce
//! ◀─ challenge  "FWVI", version, nonce
//! ─▶ proof      HMAC-SHA-256 of "dialler", the hello and the nonce
//! ◀─ proof      the same of "listener", or zeros if the dialler's was wrong
//! ─▶ offer      the dialler's VI, attributes and address
//! ◀─ verdict    and, unless it is a refusal, the listener's offer; with the shared memory, if any
//! ─▶ confirm    one byte
//! ```
//!
//! With no key the same steps are made with an empty one. For verbs, `rdma` has further steps.

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::channel::Channel;
use crate::protocol::packet::Endpoint;
use crate::{Access, Address, Attributes, Config, Reliability, limits};

const MAGIC: [u8; 5] = *b"FWVI\x01";
const HELLO_SIZE: usize = MAGIC.len() + 32 + 32;
const OFFER_SIZE: usize = 8 + 2 + 4 + 8 + 16 + 2 + 1 + limits::DISCRIMINATOR;

/// Names a listener to those who hold its key, and says nothing to others.
pub(super) type Route = [u8; 32];

fn mac(config: &Config, parts: &[&[u8]]) -> Hmac<Sha256> {
    let key = config.key.as_ref().map_or(&[][..], |key| &key.0);
    let mut mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    for part in parts {
        Mac::update(&mut mac, &(part.len() as u64).to_be_bytes());
        Mac::update(&mut mac, part);
    }
    mac
}

pub(super) fn route(config: &Config, parts: &[&[u8]]) -> Route {
    // A side that uses verbs meets only others that do.
    let kind: &[&[u8]] = if config.uses_verbs() { &[b"verbs"] } else { &[] };
    mac(config, &[kind, parts].concat()).finalize().into_bytes().into()
}

fn nonce() -> io::Result<[u8; 32]> {
    let mut nonce = [0; 32];
    getrandom::fill(&mut nonce).map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(nonce)
}

fn foreign() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it does not speak version 1 of this protocol")
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hello(pub [u8; HELLO_SIZE]);

impl Hello {
    pub fn receive(channel: &mut Channel) -> io::Result<Self> {
        let hello = channel.receive()?;
        if hello.starts_with(&MAGIC) {
            return Ok(Self(hello));
        }
        // So that a later version can tell which one it has met.
        channel.send(&[&MAGIC[..], &[0; 32]].concat(), None)?;
        Err(foreign())
    }

    pub fn route(&self) -> Route {
        std::array::from_fn(|at| self.0[MAGIC.len() + at])
    }

    /// The listener's half of the proofs. A wrong key is `PermissionDenied`.
    pub fn challenge(&self, channel: &mut Channel, config: &Config) -> io::Result<()> {
        let nonce = nonce()?;
        channel.send(&[&MAGIC[..], &nonce].concat(), None)?;
        let proof: [u8; 32] = channel.receive()?;
        if mac(config, &[b"dialler", &self.0, &nonce]).verify_slice(&proof).is_err() {
            channel.send(&[0; 32], None)?;
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        channel.send(&mac(config, &[b"listener", &self.0, &nonce]).finalize().into_bytes(), None)
    }
}

/// The dialler's hello and its half of the proofs. A wrong key is `PermissionDenied`.
pub(super) fn introduce(channel: &mut Channel, config: &Config, route: &Route) -> io::Result<()> {
    let hello = [&MAGIC[..], route, &nonce()?].concat();
    channel.send(&hello, None)?;
    if channel.receive()? != MAGIC {
        return Err(foreign());
    }
    let nonce: [u8; 32] = channel.receive()?;
    channel.send(&mac(config, &[b"dialler", &hello, &nonce]).finalize().into_bytes(), None)?;
    let proof: [u8; 32] = channel.receive()?;
    let expected = mac(config, &[b"listener", &hello, &nonce]);
    expected.verify_slice(&proof).map_err(|_| io::ErrorKind::PermissionDenied.into())
}

/// One side's description of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Offer {
    pub endpoint: Endpoint,
    pub attributes: Attributes,
    pub address: Address,
}

impl Offer {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let Attributes { reliability, max_transfer, quality_of_service, access } = self.attributes;
        let (host, discriminator) = (self.address.host(), self.address.discriminator());
        let ip = match host.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        let parts: [&[u8]; 8] = [
            &self.endpoint.0.to_be_bytes(),
            &[reliability as u8, u8::from(access.write) | u8::from(access.read) << 1],
            &u32::try_from(max_transfer).unwrap_or(u32::MAX).to_be_bytes(),
            &quality_of_service.to_be_bytes(),
            &ip.octets(),
            &host.port().to_be_bytes(),
            &[u8::try_from(discriminator.len()).unwrap_or(u8::MAX)],
            discriminator,
        ];
        let mut bytes = parts.concat();
        bytes.resize(OFFER_SIZE, 0);
        bytes
    }

    pub(crate) fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
            bytes.split_off(..N)?.try_into().ok()
        }
        let endpoint = Endpoint(u64::from_be_bytes(take(&mut bytes)?));
        let [level, access] = take(&mut bytes)?;
        let attributes = Attributes {
            reliability: Reliability::from_bit(level)?,
            max_transfer: u32::from_be_bytes(take(&mut bytes)?) as usize,
            quality_of_service: u64::from_be_bytes(take(&mut bytes)?),
            access: Access { write: access & 1 != 0, read: access & 2 != 0 },
        };
        let ip = Ipv6Addr::from(take::<16>(&mut bytes)?);
        let host = SocketAddr::from((ip, u16::from_be_bytes(take(&mut bytes)?)));
        let [length] = take(&mut bytes)?;
        let address = Address::new(host, bytes.get(..length.into())?).ok()?;
        Some(Self { endpoint, attributes, address })
    }

    pub(super) fn receive(channel: &mut Channel) -> io::Result<Self> {
        Self::from_bytes(&channel.receive::<OFFER_SIZE>()?).ok_or_else(foreign)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Accept = 1,
    /// Between peers: the attributes differ. The offer follows, so that both can say how.
    Mismatch,
    Reject,
    NoMatch,
}

impl Verdict {
    pub fn receive(channel: &mut Channel) -> io::Result<Self> {
        let [code] = channel.receive()?;
        let known = [Self::Accept, Self::Mismatch, Self::Reject, Self::NoMatch];
        known.into_iter().find(|verdict| *verdict as u8 == code).ok_or_else(foreign)
    }
}
