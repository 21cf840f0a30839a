//! Asks the fabric a little of everything that fabwatch uses.

use fabwatch_model::text::counted;
use fabwatch_model::{LinkState, NodeKind, PortId, Technology, Topology};
use fabwatch_sweep::{
    Addresses, Attribute, Driver, Explorer, PortDetail, Query, Route, SweepError, Value,
    drops_lid_routed_smps, query,
};

use crate::{Check, Outcome};

const FULL_MEMBER: u16 = 0x8000;
const MANAGEMENT_PARTITION: u16 = 0x7FFF;

/// `pkey` is the partition key that counter requests carry, if the port has a table of them.
/// Fails only when it is interrupted.
pub fn examine_fabric(driver: &Driver, pkey: Option<u16>) -> Result<Vec<Check>, SweepError> {
    let mut checks = Vec::new();
    match examine(driver, pkey, &mut checks) {
        Ok(()) => {}
        Err(SweepError::Interrupted) => return Err(SweepError::Interrupted),
        Err(error @ SweepError::NotAllowedToManage) => {
            checks.push(Check::failed("partition", error))
        }
        Err(error @ SweepError::LocalPortSilent(_)) => checks.push(Check::failed("m_key", error)),
        Err(error) => checks.push(Check::failed("port", error)),
    }
    Ok(checks)
}

fn examine(driver: &Driver, pkey: Option<u16>, checks: &mut Vec<Check>) -> Result<(), SweepError> {
    let explorer = Explorer::discover(driver, PortDetail::OneEnd, <_>::default())?;
    let topology = &**explorer.topology();
    let Some(origin) = topology.origin else { return Ok(()) };
    checks.extend([link(topology, origin), manager(topology)]);
    checks.extend(pkey.map(partition));
    checks.extend([m_key(driver, &explorer, origin)?, discovery(topology)]);
    checks.extend(lid_routed_smps(driver, topology, origin)?);

    // The nearest that can be read by LID, and another host than ours if there is one.
    let addresses = Addresses::new(topology);
    for kind in [NodeKind::Switch, NodeKind::Host] {
        let ports = topology
            .ports()
            .filter(|(id, port)| port.peer.is_some() && topology.node_of(*id).kind == kind);
        let unfit = |id: &PortId| {
            (
                addresses.of(topology.agent_of(*id)).is_err(),
                topology.node_of(*id).silent,
                *id == origin,
            )
        };
        let Some(port) = ports.map(|(id, _)| id).min_by_key(unfit) else { continue };
        for (attribute, _) in Attribute::NAMES {
            let route = if attribute.is_smp() {
                explorer.path_to(port).map(Route::Directed)
            } else {
                addresses.of(topology.agent_of(port)).ok().map(Route::Lid)
            };
            checks.extend(try_attribute(driver, topology, port, attribute, route)?);
        }
        if topology.technology == Technology::InfiniBand
            && addresses.of(topology.agent_of(port)).is_ok()
        {
            checks.extend(crate::registers::try_registers(driver, topology, port)?);
        }
    }
    Ok(())
}

fn link(topology: &Topology, origin: PortId) -> Check {
    let rate = topology.usable_rate(origin).map(|rate| format!(" at {rate}")).unwrap_or_default();
    let technology = topology.technology.title();
    match topology.port(origin).state {
        Some(LinkState::Active) => {
            Check::new("link", Outcome::Ok, format!("{technology}, Active{rate}"))
        }
        Some(LinkState::Initialize | LinkState::Armed) => Check::new(
            "link",
            Outcome::Failed,
            format!("{technology}, up{rate} but not Active, so no counter can be read"),
        )
        .advise("start a subnet manager, or read its log to see why it leaves this port out"),
        Some(LinkState::Down) => Check::new("link", Outcome::Failed, "it is down")
            .advise("check the cable and the switch port"),
        None => Check::new("link", Outcome::Failed, "the port does not give its state")
            .advise("if the subnet is protected by an M_Key, give it with --m-key"),
    }
}

fn manager(topology: &Topology) -> Check {
    let managers =
        Vec::from_iter(topology.agents().filter(|agent| topology.port(*agent).runs_manager));
    let master = managers.iter().find(|agent| {
        topology.manager_lid.is_some() && topology.port(**agent).lid == topology.manager_lid
    });
    match (master, topology.manager_lid) {
        (Some(master), Some(lid)) => {
            let standby = counted(managers.len() - 1, "standby");
            Check::new("manager", Outcome::Ok, format!("on {} at LID {lid}, with {standby}", topology.label(topology.node_of(*master))))
        }
        (_, Some(lid)) => Check::new("manager", Outcome::Warning, format!("this port was configured from LID {lid}, where none was found"))
            .advise("see whether the subnet manager has stopped; the fabric works until something in it changes"),
        (_, None) => Check::new("manager", Outcome::Failed, "none has configured this port")
            .advise("start one: opensm for InfiniBand, opafm for Omni-Path, or a switch's own"),
    }
}

fn partition(pkey: u16) -> Check {
    let advice = "have the subnet manager make this host a full member of the default partition";
    let (outcome, detail) =
        match (pkey & FULL_MEMBER != 0, pkey & !FULL_MEMBER == MANAGEMENT_PARTITION) {
            (true, true) => {
                return Check::new(
                    "partition",
                    Outcome::Ok,
                    "a full member of the default partition (0xffff)",
                );
            }
            (true, false) => {
                (Outcome::Warning, "so only the members of that partition give their counters")
            }
            (false, _) => (
                Outcome::Warning,
                "a limited member's, so other limited members do not give their counters",
            ),
        };
    Check::new("partition", outcome, format!("its key is {pkey:#06x}, {detail}")).advise(advice)
}

/// From protection level 2 on, a port drops a Get that has the wrong key.
fn m_key(driver: &Driver, explorer: &Explorer, origin: PortId) -> Result<Check, SweepError> {
    let topology = explorer.topology();
    let was_given = driver.port.config().m_key.is_some();
    if topology.port(origin).far_end_silent {
        let advice = if was_given {
            "check the key against the subnet manager's configuration; if it is right, the neighbour has hung"
        } else {
            "if the subnet manager sets an M_Key, give it in FABWATCH_M_KEY; if not, the neighbour has hung"
        };
        return Ok(Check::new(
            "m_key",
            Outcome::Failed,
            "the link is up, but the neighbour ignores SMPs",
        )
        .advise(advice));
    }
    let asked = Query {
        route: explorer.path_to(origin).map(Route::Directed),
        port: topology.port(origin).number,
    };
    let fields = query(driver, Attribute::PortInfo, &[asked])?.remove(0).unwrap_or_default();
    let is_protected = fields
        .iter()
        .any(|field| matches!(field, ("m_key_protection", Value::Number(2..) | Value::Mask(2..))));
    let detail = match (was_given, is_protected) {
        (true, true) => "the one given is accepted",
        (true, false) => "SMPs with the one given are answered",
        (false, _) => "none is needed to read",
    };
    Ok(Check::new("m_key", Outcome::Ok, detail))
}

fn discovery(topology: &Topology) -> Check {
    let found = topology.census().to_string();
    match topology.silent_links().len() {
        0 => Check::new("discovery", Outcome::Ok, found),
        silent => Check::new(
            "discovery",
            Outcome::Warning,
            format!("{found}; nothing answers behind {}", counted(silent, "linked port")),
        )
        .advise("run `fabwatch check`, which names them"),
    }
}

/// `None` where nothing can be reached by LID for a reason that another check gives.
fn lid_routed_smps(
    driver: &Driver,
    topology: &Topology,
    origin: PortId,
) -> Result<Option<Check>, SweepError> {
    if Addresses::new(topology).of(origin).is_err() || topology.port(origin).far_end_silent {
        return Ok(None);
    }
    let (outcome, detail) = if drops_lid_routed_smps(driver, None)? {
        (
            Outcome::Warning,
            "the fabric delivers no LID-routed SMP, so directed routes are used instead",
        )
    } else {
        (Outcome::Ok, "LID-routed SMPs are delivered")
    };
    let check = Check::new("smp_routing", outcome, detail);
    Ok(Some(if outcome == Outcome::Ok {
        check
    } else {
        check.advise("nothing, for fabwatch; give other tools, such as smpquery, a directed route")
    }))
}

/// What is lost without an attribute that a device need not have; `None` if it must.
fn loss_without(attribute: Attribute) -> Option<&'static str> {
    Some(match attribute {
        Attribute::MlnxExtPortInfo => "FDR10 links, if it has any, are shown as QDR",
        Attribute::PortStateInfo => "its ports are checked seven at a time",
        Attribute::CableInfo => "findings cannot say what this cable is",
        Attribute::ClassPortInfo => "only its basic counters are read",
        Attribute::PortCountersExtended => "its data counters fill up within seconds",
        Attribute::PortRcvErrorDetails => "its receive errors are not split by cause",
        Attribute::PortXmitDiscardDetails => "its discards are not split by cause",
        Attribute::PortVlXmitWait => "its waits are not split by virtual lane",
        Attribute::PortSamplesControl => "its waits are given in ticks, not as a share of the time",
        Attribute::PortExtendedSpeedsCounters => {
            "findings cannot say what error correction repairs"
        }
        Attribute::ErrorInfo => "its errors are not described",
        _ => return None,
    })
}

/// `None` if such a node has no such attribute.
fn try_attribute(
    driver: &Driver,
    topology: &Topology,
    port: PortId,
    attribute: Attribute,
    route: Option<Route>,
) -> Result<Option<Check>, SweepError> {
    let node = topology.node_of(port);
    if attribute == Attribute::SwitchInfo && !node.is_switch() {
        return Ok(None);
    }
    let answer =
        match query(driver, attribute, &[Query { route, port: topology.port(port).number }]) {
            Err(SweepError::ForeignAttribute { .. }) => return Ok(None),
            answers => answers?.remove(0),
        };
    let (name, place) =
        (format!("{} {}", node.kind.name(), attribute.name()), topology.port_label(port));
    let loss = if route.is_some() { loss_without(attribute) } else { None };
    Ok(Some(match (answer, loss) {
        (Ok(_), _) => Check::new(name, Outcome::Ok, place),
        (Err(why), Some(loss)) => Check::new(name, Outcome::Absent, format!("{place}: {why}, so {loss}")),
        (Err(why), None) if route.is_none() => Check::failed(&name, format!("{place}: {why}")),
        (Err(why), None) => Check::new(name, Outcome::Failed, format!("{place}: {why}")).advise(match topology.technology {
            _ if attribute.is_smp() => "check the M_Key, and that node's firmware",
            Technology::InfiniBand => "check that both ports share a partition, and try the manager's service level with --sl",
            Technology::OmniPath => "try the performance manager's service level with --sl",
        }),
    }))
}
