//! The adapters of an agent's host, each opened for one transport and no other.

use std::net::IpAddr;
use std::time::Duration;

use fabwatch_model::text::excerpt;
use via::{Config, Nic};

use crate::control::Adapter;
use crate::{AgentOptions, Load, Transport, VerbsPath, rdma};

pub(crate) const MAX_ADAPTERS: usize = 64;

pub(crate) fn open(
    agent: &AgentOptions,
    transport: Transport,
    wanted: &[String],
    path: VerbsPath,
    load: &Load,
) -> Result<Vec<(Adapter, Nic)>, String> {
    let mut config = agent.config();
    config.transport = Some(transport.of_provider());
    // Longer than the test waits, whose own message says more.
    config.peer_timeout = load.timeout + Duration::from_secs(2);
    // Every message has a receive waiting, so none need ask first.
    config.eager_limit = load.size;
    let any = Adapter { name: None, address: None, port: 0, guid: None };
    let choices = match transport {
        Transport::Tcp if !wanted.is_empty() => {
            let open = |(name, address): (String, IpAddr)| {
                let mut config = config.clone();
                config.listen = address;
                let link = std::fs::read_to_string(format!("/sys/class/net/{name}/address"));
                let guid = link.ok().and_then(|link| port_guid(&link));
                (Adapter { name: Some(name), address: Some(address), guid, ..any }, config)
            };
            interfaces(wanted, agent.is_on_loopback())?.into_iter().map(open).collect()
        }
        Transport::Verbs => {
            let ports = rdma::to_test(&rdma::ports(), wanted)?;
            rdma::allow_pinning(load)?;
            let open = |rdma::Port { name, guid, .. }| {
                let mut config = config.clone();
                config.adapter = Some(name.clone());
                path.apply(&mut config);
                (Adapter { name: Some(name), guid, ..any }, config)
            };
            ports.into_iter().map(open).collect()
        }
        Transport::Tcp | Transport::Shm => vec![(any, config)],
    };
    if choices.len() > MAX_ADAPTERS {
        return Err(format!(
            "it has over {MAX_ADAPTERS} such adapters; choose some with --adapter"
        ));
    }
    let open = |(adapter, config): (Adapter, Config)| {
        let nic = Nic::open(config).map_err(|error| error.to_string())?;
        Ok((Adapter { port: nic.address().port(), ..adapter }, nic))
    };
    choices.into_iter().map(open).collect()
}

/// Each matching interface that is up, with one address: IPv4 if it has one.
fn interfaces(wanted: &[String], only_loopback: bool) -> Result<Vec<(String, IpAddr)>, String> {
    let mut found =
        if_addrs::get_if_addrs().map_err(|cause| format!("cannot list its interfaces: {cause}"))?;
    found.retain(|interface| {
        let is_usable = interface.is_loopback() || (interface.is_oper_up() && !only_loopback);
        is_usable && is_wanted(wanted, &interface.name)
    });
    found.sort_by_key(|interface| (natural_order(&interface.name), interface.ip().is_ipv6()));
    found.dedup_by(|a, b| a.name == b.name);
    if found.is_empty() {
        let why = if only_loopback {
            "on loopback, where the agent listens"
        } else {
            "up, with an address"
        };
        return Err(format!("it has no interface {} that is {why}", excerpt(&wanted.join(" or "))));
    }
    Ok(found.into_iter().map(|interface| (interface.name.clone(), interface.ip())).collect())
}

pub(crate) fn is_wanted(wanted: &[String], name: &str) -> bool {
    wanted.iter().any(|wanted| {
        wanted.strip_suffix('*').map_or(name == wanted, |start| name.starts_with(start))
    })
}

/// An IPoIB interface's link address is a queue pair's number and the port's GID (RFC 4391).
fn port_guid(link_address: &str) -> Option<u64> {
    let bytes = Vec::from_iter(link_address.trim().split(':'));
    u64::from_str_radix(&bytes.get(12..).filter(|guid| guid.len() == 8)?.concat(), 16).ok()
}

/// Puts `ib2` before `ib10`.
fn natural_order(name: &str) -> (usize, String) {
    (name.len(), name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ipoib_interface_tells_its_port() {
        let ipoib = "00:00:10:29:fe:80:00:00:00:00:00:00:b8:59:9f:03:00:d4:ab:12\n";
        assert_eq!(port_guid(ipoib), Some(0xb859_9f03_00d4_ab12));
        assert_eq!([port_guid("b8:59:9f:d4:ab:12\n"), port_guid("")], [None; 2]);
    }
}
