//! Asks the switches' empty ports whether they hold a cable, and whether that has had a link.

use fabwatch_mad::Request;
use fabwatch_model::{LinkState, Measurements, PortId, Technology, UnlinkedCable};
use fabwatch_wire::ib::perf::PortCounters;
use fabwatch_wire::ib::smp::{PortInfo, Smp};
use fabwatch_wire::opa::perf::{PerfRequest, PortStatus, Shape};
use fabwatch_wire::opa::smp::{self, PortStateInfo};
use rustc_hash::FxHashMap;

use super::{Asking, ib};
use crate::{Addresses, SweepError};

/// Both technologies have this code for a port that was shut.
const PHYSICAL_DISABLED: u8 = 3;

/// An empty port costs one request, and one with a cable three more.
pub(super) fn cables(
    asking: &Asking<'_>,
    measured: &Measurements,
) -> Result<FxHashMap<PortId, UnlinkedCable>, SweepError> {
    let topology = asking.topology;
    let mut empty = Vec::new();
    for (_, node) in topology.nodes().filter(|(_, node)| node.is_switch() && !node.silent) {
        empty.extend(node.external_ports().filter(|id| {
            let port = topology.port(*id);
            port.state == Some(LinkState::Down) && port.far().is_none()
        }));
    }
    // Number by number, so that the requests in flight go to different switches.
    empty.sort_by_key(|port| topology.port(*port).number);
    let mut modules = Vec::new();
    empty.retain(|port| {
        let module = measured.get(*port).and_then(|measurement| measurement.module());
        let is_unknown = module.is_none();
        modules.extend(module.map(|module| (*port, module)));
        is_unknown
    });
    modules.extend(asking.modules(empty)?);
    if modules.is_empty() {
        return Ok(FxHashMap::default());
    }
    let ports = Vec::from_iter(modules.iter().map(|(port, _)| *port));
    let (drops, states) = (drops(asking, &ports)?, physical_states(asking, &ports)?);
    let mut cables = FxHashMap::default();
    for ((port, module), (drops, state)) in modules.into_iter().zip(drops.into_iter().zip(states)) {
        cables.insert(
            port,
            UnlinkedCable { module, drops, is_disabled: state == Some(PHYSICAL_DISABLED) },
        );
    }
    Ok(cables)
}

fn drops(asking: &Asking<'_>, ports: &[PortId]) -> Result<Vec<Option<u64>>, SweepError> {
    let topology = asking.topology;
    if topology.technology == Technology::InfiniBand {
        return ib::performance(asking, ports, |_, counters: &PortCounters| {
            u64::from(counters.link_downed())
        });
    }
    let addresses = Addresses::new(topology);
    let request = |port: &PortId| {
        let lid = addresses.of(topology.agent_of(*port)).ok()?;
        Some(Request::opa_perf(lid, PerfRequest::port_status(topology.port(*port).number, 0)))
    };
    asking.ask(ports, request, |_, reply| {
        Some(u64::from(Shape::<PortStatus>::new(1, 0).port(reply, 0).ok()?.link_downed()))
    })
}

fn physical_states(asking: &Asking<'_>, ports: &[PortId]) -> Result<Vec<Option<u8>>, SweepError> {
    let number = |port: &PortId| u32::from(asking.topology.port(*port).number);
    match asking.topology.technology {
        Technology::InfiniBand => asking.ask(
            ports,
            |port| Some(Request::ib_directed::<PortInfo>(&asking.path_to(*port)?, number(port))),
            |_, reply| Some(reply.parse::<Smp>().ok()?.attribute::<PortInfo>().physical_state()),
        ),
        Technology::OmniPath => asking.ask(
            ports,
            |port| {
                let modifier = smp::blocks(number(port), 1);
                Some(Request::opa_directed::<PortStateInfo>(&asking.path_to(*port)?, modifier))
            },
            |_, reply| Some(smp::attribute::<PortStateInfo>(reply, 0).ok()?.physical_state()),
        ),
    }
}
