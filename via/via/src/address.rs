//! Addresses, and the name service.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};

use crate::{Error, ErrorKind, Result, limits};

/// One end of a connection: a host's NIC, and a discriminator that picks a program on that host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    host: SocketAddr,
    discriminator: Vec<u8>,
}

pub(crate) fn check_discriminator(bytes: &[u8]) -> Result<()> {
    let (length, most) = (bytes.len(), limits::DISCRIMINATOR);
    if length > most {
        return Err(Error::invalid(format!(
            "a discriminator of {length} bytes; the most is {most}"
        )));
    }
    Ok(())
}

impl Address {
    /// The discriminator is any bytes, up to [`limits::DISCRIMINATOR`] of them.
    pub fn new(mut host: SocketAddr, discriminator: impl AsRef<[u8]>) -> Result<Self> {
        check_discriminator(discriminator.as_ref())?;
        host.set_ip(host.ip().to_canonical());
        Ok(Self { host, discriminator: discriminator.as_ref().to_vec() })
    }

    /// The NIC's address.
    pub fn host(&self) -> SocketAddr {
        self.host
    }

    /// The discriminator.
    pub fn discriminator(&self) -> &[u8] {
        &self.discriminator
    }
}

/// The address that this host would use towards another. No packet is sent.
pub(crate) fn source_for(mut host: SocketAddr) -> Option<IpAddr> {
    let any: IpAddr = if host.is_ipv4() { [0_u8; 4].into() } else { [0_u8; 16].into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    host.set_port(host.port().max(1));
    socket.connect(host).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

pub(crate) fn is_this_host(host: SocketAddr) -> bool {
    host.ip().is_loopback() || host.ip().is_unspecified() || source_for(host) == Some(host.ip())
}

/// The address to advertise for a NIC that listens everywhere: the one that the host's name has,
/// or else the one on its default route.
pub(crate) fn advertised(everywhere: IpAddr) -> IpAddr {
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let named = (name.as_str(), 0).to_socket_addrs().into_iter().flatten();
    let usable = |host: &SocketAddr| {
        host.is_ipv4() == everywhere.is_ipv4() && !host.ip().is_loopback() && is_this_host(*host)
    };
    // The second of each pair is reserved for documentation, so only a default route leads to it.
    let (loopback, far): (IpAddr, IpAddr) = match everywhere {
        IpAddr::V4(_) => ([127, 0, 0, 1].into(), [203, 0, 113, 1].into()),
        IpAddr::V6(_) => {
            ([0, 0, 0, 0, 0, 0, 0, 1].into(), [0x2001, 0xdb8, 0, 0, 0, 0, 0, 1].into())
        }
    };
    let named = named.into_iter().find(usable).map(|host| host.ip());
    named.or_else(|| source_for((far, 1).into())).unwrap_or(loopback)
}

/// The addresses of `host`, `host:port` or `[address]:port`, with IPv4 first. A name of this host
/// gives the NIC's own address first.
pub(crate) fn resolve(name: &str, own: SocketAddr) -> Result<Vec<SocketAddr>> {
    let fail = |cause: &dyn std::fmt::Display| {
        let message = format!("cannot look up {name:?}: {cause}; give a host or host:port");
        Error::new(ErrorKind::NameService, message)
    };
    if let Ok(ip) = name.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
        return Ok(vec![(ip, own.port()).into()]);
    }
    if let Ok(host) = name.parse() {
        return Ok(vec![host]);
    }
    let found = if name.contains(':') {
        name.to_socket_addrs()
    } else {
        (name, own.port()).to_socket_addrs()
    };
    let mut hosts: Vec<_> = found.map_err(|cause| fail(&cause))?.collect();
    hosts.sort_by_key(SocketAddr::is_ipv6);
    hosts.dedup();
    if let Some(port) = hosts.iter().find(|host| is_this_host(**host)).map(SocketAddr::port) {
        let first = SocketAddr::new(own.ip(), port);
        hosts.retain(|host| *host != first);
        hosts.insert(0, first);
    }
    if hosts.is_empty() { Err(fail(&"it has no address")) } else { Ok(hosts) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_take_the_nics_port_unless_they_have_their_own() {
        let own = "127.0.0.9:7641".parse().unwrap();
        for (name, first) in [
            ("10.1.2.3", "10.1.2.3:7641"),
            ("10.1.2.3:9", "10.1.2.3:9"),
            ("fd00::7", "[fd00::7]:7641"),
            ("[fd00::7]", "[fd00::7]:7641"),
            ("[fd00::7]:9", "[fd00::7]:9"),
            ("localhost", "127.0.0.9:7641"),
            ("localhost:9", "127.0.0.9:9"),
        ] {
            assert_eq!(resolve(name, own).unwrap()[0].to_string(), first);
        }
        assert_eq!(resolve("localhost:http!", own).unwrap_err().kind(), ErrorKind::NameService);
    }
}
