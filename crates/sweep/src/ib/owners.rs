//! Who answers at a LID. Counter replies do not say, and LIDs move.

use fabwatch_mad::Request;
use fabwatch_model::{PortId, Topology};
use fabwatch_wire::ib::smp::{NodeInfo, Smp};

use super::TOPOLOGY_CHECKS;
use crate::{Driver, SweepError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Confirmed,
    /// Another port has the LID.
    Lost,
    Unanswered,
}

/// Asks at the LID of each agent who is there. Agents without a LID are left out.
pub fn verify_owners(
    driver: &Driver,
    topology: &Topology,
    agents: &[PortId],
) -> Result<Vec<(PortId, Ownership)>, SweepError> {
    let addressed = || agents.iter().filter_map(|agent| Some((*agent, topology.port(*agent).lid?)));
    let results = driver.exchange(
        TOPOLOGY_CHECKS,
        addressed().map(|(_, lid)| Request::ib_smp(lid, Smp::get::<NodeInfo>(0))),
    )?;
    let judge = |agent: PortId, info: &NodeInfo| {
        let node = topology.node_of(agent);
        let is_same = info.node_guid() == node.guid.0
            && (node.is_switch() || info.local_port() == topology.port(agent).number);
        if is_same { Ownership::Confirmed } else { Ownership::Lost }
    };
    let verdicts = addressed().zip(results).map(|((agent, _), done)| {
        let smp = done.result.as_ref().ok().and_then(|reply| reply.parse::<Smp>().ok());
        (agent, smp.map_or(Ownership::Unanswered, |smp| judge(agent, smp.attribute())))
    });
    Ok(verdicts.collect())
}
