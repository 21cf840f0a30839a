//! The side that waits: the shared TCP port, listeners, and the requests that they give.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use super::channel::{Channel, WaitLimit};
use super::handshake::{self, Hello, Offer, Route, Verdict};
use super::{Services, new_event};
use crate::device::Established;
use crate::link::AnyLink;
use crate::link::shm::{self, ShmLink};
use crate::link::tcp;
use crate::lock::hold;
use crate::poller::Event;
use crate::{Address, Attributes, Config, Error, ErrorKind, Result, Transport, address};

/// How long a caller may take to prove the key and make its offer.
const GREETING_TIME: Duration = Duration::from_secs(5);
/// Callers being greeted at once. Beyond that, the slowest makes way after `CROWDED_TIME`.
const GREETINGS: usize = 64;
const CROWDED_TIME: Duration = Duration::from_millis(500);
/// Requests that may wait on one listener. More are told that there is no match.
const BACKLOG: usize = 1024;
/// How long a discriminator stays open after a wait, so that a server that loops misses nobody.
const GRACE: Duration = Duration::from_millis(50);

pub(super) fn stream_socket(family: AddressFamily) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(net::socket_with(family, SocketType::STREAM, flags, None)?)
}

pub(super) fn family_of(ip: IpAddr) -> AddressFamily {
    if ip.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 }
}

fn route_name(route: &Route) -> io::Result<SocketAddrUnix> {
    let digits: String = route[..24].iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!("via/1/{}/{digits}", rustix::process::geteuid().as_raw());
    Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}

/// An abstract socket has no permissions, so each end asks the kernel who the other is.
fn check_same_user(socket: &OwnedFd) -> io::Result<()> {
    if sockopt::socket_peercred(socket)?.uid != rustix::process::geteuid() {
        return Err(io::Error::other("another user holds the local socket of this discriminator"));
    }
    Ok(())
}

/// Connects to this user's listener on this host. With none it is `ConnectionRefused`.
pub(super) fn connect_locally(route: &Route) -> io::Result<OwnedFd> {
    let socket = stream_socket(AddressFamily::UNIX)?;
    match net::connect(&socket, &route_name(route)?) {
        Err(Errno::AGAIN) => Err(io::ErrorKind::ConnectionRefused.into()),
        Err(errno) => Err(errno.into()),
        Ok(()) => check_same_user(&socket).map(|()| socket),
    }
}

/// Listens on the TCP port, and returns its number.
pub(super) fn bind_tcp_port(config: &Config) -> Result<(OwnedFd, u16)> {
    let address = SocketAddr::new(config.listen, config.port);
    let bind = || -> io::Result<_> {
        let socket = stream_socket(family_of(address.ip()))?;
        sockopt::set_socket_reuseaddr(&socket, config.port != 0)?;
        sockopt::set_socket_reuseport(&socket, config.port != 0)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, false)?;
        }
        net::bind(&socket, &address)?;
        net::listen(&socket, 4096)?;
        let port = SocketAddr::try_from(net::getsockname(&socket)?)?.port();
        Ok((socket, port))
    };
    bind().map_err(|cause| {
        Error::resource(format!("cannot listen on {address}: {cause}; set another address or port"))
    })
}

pub(super) fn client_route(config: &Config, port: u16, discriminator: &[u8]) -> Route {
    handshake::route(config, &[b"client", &port.to_be_bytes(), discriminator])
}

impl Services {
    /// Accepts on a socket until `cancel` is set, and greets each caller on a thread of its own,
    /// so that a slow one holds up nobody.
    fn accept_on(
        self: &Arc<Self>,
        socket: OwnedFd,
        cancel: &Arc<Event>,
        greet: impl Fn(Channel) -> io::Result<()> + Clone + Send + 'static,
    ) -> Result<()> {
        let (services, wait_limit) = (self.clone(), self.wait_limit(None, cancel));
        self.spawn("via-accept", move || {
            let mut greetings = VecDeque::new();
            while wait_limit.wait(Some((socket.as_fd(), PollFlags::IN))).is_ok() {
                greetings.retain(|(evict, _)| Arc::strong_count(evict) > 1);
                if greetings.len() >= GREETINGS {
                    let overdue =
                        |(_, start): &mut (Arc<Event>, Instant)| start.elapsed() > CROWDED_TIME;
                    greetings.pop_front_if(overdue).inspect(|(evict, _)| evict.set());
                }
                let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
                let evict = if greetings.len() < GREETINGS { new_event().ok() } else { None };
                let caller = evict.and_then(|e| Some((net::accept_with(&socket, flags).ok()?, e)));
                let Some((caller, evict)) = caller else {
                    let _ = wait_limit.pause(Duration::from_millis(1));
                    continue;
                };
                let deadline = Some(Instant::now() + GREETING_TIME);
                let channel = Channel::new(caller, services.wait_limit(deadline, &evict));
                let greet = greet.clone();
                // Either failure closes the socket, which is all the answer that is due.
                let _ = services.spawn("via-greet", move || drop(greet(channel)));
                greetings.push_back((evict, Instant::now()));
            }
            // A forked child's copy of the socket would otherwise go on taking callers.
            let _ = net::shutdown(&socket, net::Shutdown::Both);
        })
    }

    /// Passes each TCP caller to the listener that it names, in whichever process that is.
    pub(super) fn serve_tcp_port(self: &Arc<Self>, tcp_port: OwnedFd) -> Result<()> {
        let config = self.config.clone();
        self.accept_on(tcp_port, &self.stop, move |mut caller| {
            let hello = Hello::receive(&mut caller)?;
            if let Ok(listener) = connect_locally(&hello.route()) {
                let listener = Channel::new(listener, caller.wait_limit.clone());
                return listener.send(&hello.0, Some(caller.socket.as_fd()));
            }
            hello.challenge(&mut caller, &config)?;
            Offer::receive(&mut caller)?;
            caller.send(&[Verdict::NoMatch as u8], None)
        })
    }

    fn open_tcp_port(self: &Arc<Self>) -> Result<()> {
        let mut is_open = hold(&self.tcp_port_is_open);
        if *is_open || !self.config.allows(Transport::Tcp) {
            return Ok(());
        }
        match bind_tcp_port(&self.config) {
            Ok((tcp_port, _)) => self.serve_tcp_port(tcp_port)?,
            // Another user has the port. Callers on this host come by shared memory anyway.
            Err(_) if self.config.transport.is_none() && self.config.listen.is_loopback() => {
                return Ok(());
            }
            Err(error) => return Err(error),
        }
        *is_open = true;
        Ok(())
    }

    /// The listener for a discriminator. The threads of a program share one.
    pub fn listen(self: &Arc<Self>, discriminator: &[u8]) -> Result<Arc<Listener>> {
        address::check_discriminator(discriminator)?;
        let route = client_route(&self.config, self.address.port(), discriminator);
        // The last holder may have it for its grace period still.
        let wait_limit = self.wait_limit(Some(Instant::now() + 20 * GRACE), &self.stop);
        loop {
            let mut listeners = hold(&self.listeners);
            listeners.retain(|_, listener| listener.strong_count() > 0);
            if let Some(listener) = listeners.get(&route).and_then(std::sync::Weak::upgrade) {
                return Ok(listener);
            }
            if let Some(listener) = self.try_listen(&route)?.map(Arc::new) {
                listeners.insert(route, Arc::downgrade(&listener));
                return Ok(listener);
            }
            drop(listeners);
            wait_limit.pause(Duration::from_millis(1)).map_err(|_| {
                Error::resource("another NIC handle waits on this discriminator; choose another")
            })?;
        }
    }

    /// `None` if the route is taken.
    pub(super) fn try_listen(self: &Arc<Self>, route: &Route) -> Result<Option<Listener>> {
        self.open_tcp_port()?;
        let bind = || -> io::Result<_> {
            let socket = stream_socket(AddressFamily::UNIX)?;
            net::bind(&socket, &route_name(route)?)?;
            net::listen(&socket, 4096)?;
            Ok(socket)
        };
        let socket = match bind() {
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => return Ok(None),
            bound => bound.map_err(|cause| Error::system("open a local socket", cause))?,
        };
        let inbox = Arc::new(Inbox { requests: Mutex::default(), nonempty: new_event()? });
        let closed = new_event()?;
        let (config, weak) = (self.config.clone(), Arc::downgrade(&inbox));
        self.accept_on(socket, &closed, move |caller| {
            let request = Request::greet(caller, &config)?;
            weak.upgrade().inspect(|inbox| inbox.push(request));
            Ok(())
        })?;
        Ok(Some(Listener { services: self.clone(), inbox, closed, kept_until: Mutex::default() }))
    }
}

#[derive(Debug)]
struct Inbox {
    requests: Mutex<VecDeque<Request>>,
    nonempty: Arc<Event>,
}

impl Inbox {
    fn push(&self, request: Request) {
        let mut requests = hold(&self.requests);
        if requests.len() < BACKLOG {
            requests.push_back(request);
            self.nonempty.set();
        }
    }

    /// The oldest request whose caller is still there.
    fn pop(&self) -> Option<Request> {
        let mut requests = hold(&self.requests);
        let request = std::iter::from_fn(|| requests.pop_front()).find(Request::is_alive);
        if requests.is_empty() {
            self.nonempty.clear();
        }
        request
    }
}

/// A discriminator that is open for requests.
#[derive(Debug)]
pub struct Listener {
    services: Arc<Services>,
    inbox: Arc<Inbox>,
    closed: Arc<Event>,
    kept_until: Mutex<Option<Instant>>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.set();
    }
}

impl Listener {
    /// The next request. `None` waits for ever.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<Request> {
        self.next(&self.services.wait_limit(super::deadline_after(timeout), &self.closed))
    }

    pub(super) fn next(&self, wait_limit: &WaitLimit) -> Result<Request> {
        loop {
            if let Some(request) = self.inbox.pop() {
                return Ok(request);
            }
            let nonempty = (self.inbox.nonempty.as_fd(), PollFlags::IN);
            wait_limit.wait(Some(nonempty)).map_err(|cause| match cause.kind() {
                io::ErrorKind::TimedOut => {
                    Error::new(ErrorKind::Timeout, "no request came in time")
                }
                _ => Error::invalid("the wait was cancelled: its NIC or VI is closed"),
            })?;
        }
    }

    /// Lets go of the listener a moment from now.
    pub fn release_soon(self: Arc<Self>) {
        if hold(&self.kept_until).replace(Instant::now() + GRACE).is_some() {
            return;
        }
        let services = self.services.clone();
        let keep = move || {
            loop {
                let mut kept_until = hold(&self.kept_until);
                if kept_until.take_if(|until| *until <= Instant::now()).is_some() {
                    return;
                }
                let wait_limit = self.services.wait_limit(*kept_until, &self.closed);
                drop(kept_until);
                if wait_limit.wait(None).is_err_and(|cause| cause.kind() != io::ErrorKind::TimedOut)
                {
                    return;
                }
            }
        };
        // Without the thread the listener closes at once, and callers try again.
        let _ = services.spawn("via-grace", keep);
    }
}

/// A caller that has proved the key and made its offer. Dropped, it is told there is no match.
#[derive(Debug)]
pub struct Request {
    channel: Channel,
    transport: Transport,
    uses_verbs: bool,
    offer: Offer,
}

impl Request {
    fn greet(mut channel: Channel, config: &Config) -> io::Result<Self> {
        check_same_user(&channel.socket)?;
        let hello = Hello::receive(&mut channel)?;
        let mut transport = Transport::SharedMemory;
        let mut seen_from = None;
        if let Some(socket) = channel.passed.take() {
            // The process that passed it on may listen more widely than this one.
            let reached = SocketAddr::try_from(net::getsockname(&socket)?)?.ip().to_canonical();
            if !config.listen.is_unspecified() && config.listen.to_canonical() != reached {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            tcp::tune(socket.as_fd(), config.peer_timeout)?;
            seen_from = net::getpeername(&socket)?.map(SocketAddr::try_from).transpose()?;
            channel.socket = socket;
            transport = Transport::Tcp;
        }
        if !config.allows(transport) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        hello.challenge(&mut channel, config)?;
        let mut offer = Offer::receive(&mut channel)?;
        if let Some(mut host) = seen_from.filter(|host| !host.ip().to_canonical().is_loopback()) {
            host.set_port(offer.address.host().port());
            offer.address =
                Address::new(host, offer.address.discriminator()).map_err(io::Error::other)?;
        }
        channel.wait_limit.cancels.clear();
        Ok(Self { channel, transport, uses_verbs: config.uses_verbs(), offer })
    }

    fn is_alive(&self) -> bool {
        let flags = net::RecvFlags::DONTWAIT | net::RecvFlags::PEEK;
        net::recv(&self.channel.socket, &mut [0], flags) == Err(Errno::AGAIN)
    }

    /// The caller's address.
    pub fn address(&self) -> &Address {
        &self.offer.address
    }

    /// The settings of the caller's VI.
    pub fn attributes(&self) -> Attributes {
        self.offer.attributes
    }

    /// Tells the caller no.
    pub fn reject(self) {
        // A caller that has left needs no telling.
        let _ = self.channel.send(&[Verdict::Reject as u8], None);
    }

    pub(super) fn mismatch(self, own: &Offer) {
        let _ =
            self.channel.send(&[&[Verdict::Mismatch as u8], &own.to_bytes()[..]].concat(), None);
    }

    pub(crate) fn accept(
        self,
        services: &Services,
        own: &Offer,
        wait_limit: &WaitLimit,
    ) -> Result<Established> {
        let Self { mut channel, transport, uses_verbs, offer } = self;
        if uses_verbs != services.config.uses_verbs() {
            return Err(Error::invalid("the request came to a NIC handle of another transport"));
        }
        channel.wait_limit = wait_limit.at_most(GREETING_TIME);
        let file = (transport == Transport::SharedMemory).then(shm::create_file).transpose();
        let file = file.map_err(|cause| Error::system("make shared memory", cause))?;
        let answer = [&[Verdict::Accept as u8], &own.to_bytes()[..]].concat();
        let sent = channel.send(&answer, file.as_ref().map(AsFd::as_fd));
        sent.and_then(|()| channel.receive::<1>()).map_err(|cause| {
            let message =
                format!("{} gave up before it was accepted: {cause}", offer.address.host());
            Error::new(ErrorKind::Timeout, message)
        })?;
        let link = match file {
            Some(file) => AnyLink::Shm(
                ShmLink::new(file.as_fd(), channel.socket, true)
                    .map_err(|cause| Error::system("map shared memory", cause))?,
            ),
            None => services.link_beyond(channel)?,
        };
        Ok(Established { link, peer: offer.endpoint, attributes: offer.attributes })
    }
}
