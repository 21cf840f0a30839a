//! How a handshake goes on when it is to end in a verbs link. Both sides do the same.
//!
//! ```text
//! ◀▶ address the queue pair's address, or zeros if it could not be made
//! ◀▶ ready   one byte, once it can receive
//! ◀▶         an empty message between the adapters
//! ◀▶ ready   one byte, once that has been acknowledged
//! ```

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::PollFlags;

use super::channel::Channel;
use crate::link::AnyLink;
use crate::link::verbs::{Adapter, QueuePairAddress, VerbsLink};
use crate::{Error, ErrorKind, Result};

pub(super) fn join(
    mut channel: Channel,
    adapter: &Arc<Adapter>,
    timeout: Duration,
) -> Result<AnyLink> {
    let socket = channel.socket.try_clone().map_err(|cause| Error::system("copy a socket", cause));
    let mut link = socket
        .and_then(|socket| VerbsLink::new(adapter, socket))
        .inspect_err(|_| drop(channel.send(&[0; QueuePairAddress::SIZE], None)))?;
    let mut reason = "it cannot use its own adapter, and its own error says why";
    let mut converse = || -> io::Result<()> {
        channel.send(&link.address().to_bytes(), None)?;
        let peer =
            QueuePairAddress::from_bytes(channel.receive()?).ok_or(io::ErrorKind::InvalidData)?;
        if peer.is_ethernet != link.address().is_ethernet {
            reason = "one port is RoCE and the other is not; choose like adapters";
            return Err(io::ErrorKind::InvalidData.into());
        }
        reason = "its adapter does not answer; check that both ports are on one fabric and \
                  partition, and for RoCE that their GIDs can reach each other";
        link.connect(&peer, timeout)?;
        meet(&mut channel)?;
        link.greet();
        while !link.has_greeted().map_err(|_| io::ErrorKind::HostUnreachable)? {
            channel.wait_limit.wait(Some((link.signal(), PollFlags::IN)))?;
        }
        meet(&mut channel)
    };
    let Err(cause) = converse() else { return Ok(AnyLink::Other(Box::new(link))) };
    let kind = match cause.kind() {
        io::ErrorKind::TimedOut => ErrorKind::Timeout,
        _ => ErrorKind::Unreachable,
    };
    Err(Error::new(kind, format!("cannot reach the peer from {}: {reason}", adapter.port)))
}

fn meet(channel: &mut Channel) -> io::Result<()> {
    channel.send(&[1], None)?;
    channel.receive::<1>().map(drop)
}
