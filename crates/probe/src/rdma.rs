//! Which RDMA ports a probe takes, and whether it uses them when no transport is named.

use fabwatch_model::text::{counted, excerpt};
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use crate::adapters::is_wanted;
use crate::{Load, Transport};

/// Beside the buffers: a connection's own memory, and payloads that are pinned a second time.
const SPARE_LOCKED_MEMORY: u64 = 16 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Port {
    /// As in `mlx5_0:1`.
    pub name: String,
    pub guid: Option<u64>,
    pub is_active: bool,
    pub is_ethernet: bool,
    /// Of an SMI device or an NVLink bridge, and so tested only if it is named in full.
    #[serde(default)]
    pub is_auxiliary: bool,
}

pub(crate) fn ports() -> Vec<Port> {
    let describe = |port: via::RdmaPort| Port {
        name: port.to_string(),
        guid: port.guid,
        is_active: port.is_active,
        is_ethernet: port.is_ethernet,
        is_auxiliary: port.is_auxiliary,
    };
    via::RdmaPort::all().into_iter().map(describe).collect()
}

/// The ports that are meant, in any state. With no names, RoCE counts only on a host with no
/// InfiniBand, where it is not merely the management network, and only if it is in use.
fn meant<'a>(ports: &'a [Port], wanted: &[String]) -> Vec<&'a Port> {
    let has_infiniband = ports.iter().any(|port| !port.is_ethernet && !port.is_auxiliary);
    let is_meant = |port: &&Port| {
        let device = port.name.rsplit_once(':').map_or(&*port.name, |(device, _)| device);
        if port.is_auxiliary {
            wanted.iter().any(|name| name == device || *name == port.name)
        } else if wanted.is_empty() {
            !port.is_ethernet || (port.is_active && !has_infiniband)
        } else {
            is_wanted(wanted, device) || is_wanted(wanted, &port.name)
        }
    };
    ports.iter().filter(is_meant).collect()
}

pub(crate) fn to_test(ports: &[Port], wanted: &[String]) -> Result<Vec<Port>, String> {
    let names = |ports: Vec<&Port>| Vec::from_iter(ports.iter().map(|it| &*it.name)).join(", ");
    let (active, idle): (Vec<&Port>, _) =
        meant(ports, wanted).into_iter().partition(|port| port.is_active);
    if !active.is_empty() {
        Ok(active.into_iter().cloned().collect())
    } else if ports.is_empty() {
        Err("it has no RDMA adapter; load its driver, or give --transport tcp".to_owned())
    } else if idle.is_empty() && ports.iter().all(|port| port.is_auxiliary) {
        Err(format!(
            "its only RDMA ports are of SMI devices or an NVLink bridge: {}; load its adapter's driver, or give --transport tcp",
            names(ports.iter().collect())
        ))
    } else if idle.is_empty() && !wanted.is_empty() {
        let (wanted, all) = (wanted.join(" or "), names(ports.iter().collect()));
        Err(format!("it has no RDMA port {}, only {all}", excerpt(&wanted)))
    } else {
        let for_data = ports.iter().filter(|port| !port.is_auxiliary);
        let idle = names(if idle.is_empty() { for_data.collect() } else { idle });
        Err(format!(
            "its RDMA ports are not active: {idle}; check the cables and the subnet manager"
        ))
    }
}

/// Verbs if half the hosts are built for it, so that ports which are down are reported and not
/// passed over. Otherwise TCP, and why, unless interfaces were named.
pub(crate) fn choose_transport(
    hosts: &[&[Port]],
    wanted: &[String],
) -> (Transport, Option<String>) {
    let having = hosts.iter().filter(|ports| !meant(ports, wanted).is_empty()).count();
    let reason = match having {
        0 => "no host has an RDMA port".to_owned(),
        _ if 2 * having >= hosts.len() => return (Transport::Verbs, None),
        _ => format!("RDMA ports are on only {having} of {}", counted(hosts.len(), "host")),
    };
    (Transport::Tcp, wanted.is_empty().then(|| format!("The tests went over TCP, since {reason}.")))
}

/// Buffers that cannot be pinned are copied, and the probe would measure the processor.
pub(crate) fn allow_pinning(load: &Load) -> Result<(), String> {
    let (needed, limit) =
        (load.memory() as u64 + SPARE_LOCKED_MEMORY, getrlimit(Resource::Memlock));
    if geteuid().is_root() || limit.current.is_none_or(|current| current >= needed) {
        return Ok(());
    }
    setrlimit(Resource::Memlock, Rlimit { current: Some(needed), ..limit }).map_err(|_| {
        format!(
            "its agent must lock {} MiB of memory; raise the limit that `ulimit -Hl` shows there, or lower --size",
            needed.div_ceil(1 << 20)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `e` marks Ethernet, `+` an auxiliary port and `-` a port that is down.
    fn host(ports: &str) -> Vec<Port> {
        let port = |word: &str| Port {
            name: word.trim_start_matches(['-', 'e', '+']).to_owned(),
            guid: None,
            is_active: !word.contains('-'),
            is_ethernet: word.contains('e'),
            is_auxiliary: word.contains('+'),
        };
        ports.split_whitespace().map(port).collect()
    }

    fn names(wanted: &str) -> Vec<String> {
        wanted.split_whitespace().map(str::to_owned).collect()
    }

    #[test]
    fn active_infiniband_ports_are_tested_and_roce_only_alone_or_by_name() {
        for (ports, wanted, expected) in [
            ("a:1 -a:2 b:1 ec:1", "", "a:1 b:1"),
            ("ea:1 -eb:1", "", "a:1"),
            ("a:1 a:2 b:1 b:2 ec:1 d0:1", "a b:2 c d*", "a:1 a:2 b:2 c:1 d0:1"),
            ("+m0:1 m1:1 +s:1 +s:2", "", "m1:1"),
            ("+m0:1 m1:1 +s:1 +s:2", "m* s:2", "m1:1 s:2"),
            ("+m0:1 eb:1", "", "b:1"),
            ("+m0:1", "m0", "m0:1"),
            ("+m0:1", "", "NVLink bridge: m0:1;"),
            ("-a:1 eb:1", "", "not active: a:1;"),
            ("-ea:1", "", "not active: a:1;"),
            ("a:1", "ib0", "no RDMA port"),
            ("", "", "--transport tcp"),
        ] {
            match to_test(&host(ports), &names(wanted)) {
                Ok(found) => {
                    assert!(found.iter().map(|it| &it.name).eq(&names(expected)), "{found:?}")
                }
                Err(error) => {
                    assert!(error.contains(expected) && error.starts_with("it"), "{error}")
                }
            }
        }
    }

    #[test]
    fn verbs_are_the_default_where_half_the_hosts_have_ports_even_dead_ones() {
        let choose = |hosts: &[&str], wanted| {
            let hosts = Vec::from_iter(hosts.iter().map(|ports| host(ports)));
            choose_transport(&Vec::from_iter(hosts.iter().map(Vec::as_slice)), &names(wanted))
        };
        assert_eq!(choose(&["-a:1", "-a:1", "", ""], ""), (Transport::Verbs, None));
        assert_eq!(choose(&["a:1", "a:1"], "a"), (Transport::Verbs, None));
        assert_eq!(choose(&["a:1", "a:1"], "ib0"), (Transport::Tcp, None));
        assert_eq!(choose(&["+a:1", "+a:1"], "").0, Transport::Tcp);
        let why = "The tests went over TCP, since RDMA ports are on only 1 of 3 hosts.";
        assert_eq!(choose(&["a:1", "-ea:1", ""], ""), (Transport::Tcp, Some(why.to_owned())));
    }
}
