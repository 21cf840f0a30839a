//! The side that calls, and peers, of which one calls and one waits.

use std::cmp::Ordering;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, sockopt};

use super::Services;
use super::channel::{Channel, WaitLimit};
use super::handshake::{self, Offer, Route, Verdict};
use super::listen::{client_route, connect_locally, family_of, stream_socket};
use crate::address::{is_this_host, source_for};
use crate::device::Established;
use crate::link::AnyLink;
use crate::link::shm::ShmLink;
use crate::link::tcp;
use crate::{Address, Error, ErrorKind, Result, Transport};

const LONGEST_PAUSE: Duration = Duration::from_millis(50);

fn explain(cause: &io::Error, host: SocketAddr) -> Error {
    use io::ErrorKind as Io;
    let out_of_resources = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOBUFS];
    let (kind, advice) = match cause.kind() {
        // A listener that closes just as it is called hangs up instead of answering.
        Io::ConnectionRefused | Io::ConnectionReset | Io::UnexpectedEof | Io::BrokenPipe => (
            ErrorKind::NoMatch,
            "nobody waits on that discriminator with this key and transport; try again".into(),
        ),
        Io::TimedOut => (ErrorKind::Timeout, "it did not answer in time".into()),
        Io::PermissionDenied if cause.raw_os_error().is_none() => {
            (ErrorKind::WrongKey, "the keys differ; give both sides the same key file".into())
        }
        _ if Errno::from_io_error(cause).is_some_and(|errno| out_of_resources.contains(&errno)) => {
            return Error::system("connect", cause);
        }
        _ => (ErrorKind::Unreachable, format!("{cause}; check the address and the port")),
    };
    let advice: String = advice;
    Error::new(kind, format!("cannot connect to {host}: {advice}"))
}

impl Services {
    fn connect_tcp(&self, host: SocketAddr, wait_limit: &WaitLimit) -> io::Result<OwnedFd> {
        let socket = stream_socket(family_of(host.ip()))?;
        let own = self.config.listen;
        if !own.is_loopback() && !own.is_unspecified() && own.is_ipv4() == host.is_ipv4() {
            net::bind(&socket, &SocketAddr::new(own, 0))?;
        }
        tcp::tune(socket.as_fd(), self.config.peer_timeout)?;
        if let Err(errno) = net::connect(&socket, &host) {
            if errno != Errno::INPROGRESS {
                return Err(errno.into());
            }
            wait_limit.wait(Some((socket.as_fd(), PollFlags::OUT)))?;
            sockopt::socket_error(&socket)??;
        }
        // Calling a closed port of this host again and again can meet the caller's own socket.
        if Some(net::getsockname(&socket)?) == net::getpeername(&socket)? {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        Ok(socket)
    }

    fn call(
        &self,
        own: &Offer,
        to: SocketAddr,
        route: &Route,
        with: &WaitLimit,
    ) -> Result<Established> {
        let shares_memory = self.config.allows(Transport::SharedMemory) && is_this_host(to);
        if !shares_memory && !self.config.allows(Transport::Tcp) {
            let message = format!("{to} is another host, and only shared memory is allowed");
            return Err(Error::new(ErrorKind::Unreachable, message));
        }
        let converse = || -> io::Result<Result<Established>> {
            let socket =
                if shares_memory { connect_locally(route) } else { self.connect_tcp(to, with) };
            let mut channel = Channel::new(socket?, with.clone());
            handshake::introduce(&mut channel, &self.config, route)?;
            channel.send(&own.to_bytes(), None)?;
            let peer = match Verdict::receive(&mut channel)? {
                Verdict::NoMatch => return Err(io::ErrorKind::ConnectionRefused.into()),
                Verdict::Reject => {
                    return Ok(Err(Error::new(ErrorKind::Rejected, format!("{to} said no"))));
                }
                Verdict::Accept | Verdict::Mismatch => Offer::receive(&mut channel)?,
            };
            if let Err(mismatch) = own.attributes.agree(&peer.attributes) {
                return Ok(Err(mismatch));
            }
            channel.send(&[1], None)?;
            let link = if shares_memory {
                let file = channel.passed.ok_or(Errno::MFILE)?;
                Ok(AnyLink::Shm(ShmLink::new(file.as_fd(), channel.socket, false)?))
            } else {
                self.link_beyond(channel)
            };
            Ok(link.map(|link| Established {
                link,
                peer: peer.endpoint,
                attributes: peer.attributes,
            }))
        };
        converse().map_err(|cause| explain(&cause, to))?
    }

    /// One request to a server.
    pub fn request(
        &self,
        own: &Offer,
        server: &Address,
        wait_limit: &WaitLimit,
    ) -> Result<Established> {
        let route = client_route(&self.config, server.host().port(), server.discriminator());
        self.call(own, server.host(), &route, wait_limit)
    }

    /// Meets the peer that makes the opposite request: the lower address waits, the higher calls.
    pub fn pair(
        self: &Arc<Self>,
        own: &Offer,
        peer: &Address,
        with: &WaitLimit,
    ) -> Result<Established> {
        // A host has many addresses, and the two sides must sort theirs alike.
        let far = Some(peer.host()).filter(|host| !is_this_host(*host));
        let own_ip = far.and_then(|far| match own.address.host().ip() {
            ip if ip.is_loopback() || ip.is_ipv4() != far.is_ipv4() => source_for(far),
            ip => Some(ip),
        });
        let mine = (own_ip, self.address.port(), own.address.discriminator());
        let theirs = (far.map(|far| far.ip()), peer.host().port(), peer.discriminator());
        let (waiter, caller) = (mine.min(theirs), mine.max(theirs));
        let ends = format!("{} {:?} {}", waiter.1, caller.0.map(|ip| ip.to_string()), caller.1);
        let route = handshake::route(&self.config, &[b"peer", ends.as_bytes(), waiter.2, caller.2]);

        let mut pause = Duration::from_micros(200);
        loop {
            // With equal addresses, whichever comes first waits.
            let listener = if mine <= theirs { self.try_listen(&route)? } else { None };
            let outcome = match (listener, mine.cmp(&theirs)) {
                (Some(listener), _) => listener.next(with).and_then(|request| {
                    if let Err(mismatch) = own.attributes.agree(&request.attributes()) {
                        request.mismatch(own);
                        return Err(mismatch);
                    }
                    request.accept(self, own, with)
                }),
                (None, Ordering::Less) => Err(Error::new(ErrorKind::NoMatch, "the route is taken")),
                (None, _) => self.call(own, peer.host(), &route, with),
            };
            match outcome {
                Err(error) if matches!(error.kind(), ErrorKind::NoMatch | ErrorKind::Timeout) => {}
                outcome => return outcome,
            }
            with.pause(pause).map_err(|_| {
                let message = format!("{} made no matching peer request in time", peer.host());
                Error::new(ErrorKind::Timeout, message)
            })?;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}
