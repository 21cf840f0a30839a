//! Who answers at a LID. Counter replies do not say, and LIDs move.

use fabwatch_model::{PortId, Topology};

use crate::identity::Identity;
use crate::{Driver, Route, SweepError, TOPOLOGY_CHECKS};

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
        addressed().map(|(_, lid)| Identity::ask(topology.technology, Route::Lid(lid))),
    )?;
    let judge = |agent: PortId, info: Identity| {
        let node = topology.node_of(agent);
        let is_same = info.guid == node.guid
            && (node.is_switch() || info.local_port == topology.port(agent).number);
        if is_same { Ownership::Confirmed } else { Ownership::Lost }
    };
    let verdicts = addressed().zip(results).map(|((agent, _), done)| {
        let info = done.result.as_ref().ok().and_then(Identity::of);
        (agent, info.map_or(Ownership::Unanswered, |info| judge(agent, info)))
    });
    Ok(verdicts.collect())
}
