//! Zeroes counters on the user's word, once it is sure who has each LID.

use fabwatch_mad::Failure;
use fabwatch_model::{Lid, PortId, PortStatus, Technology};
use rustc_hash::FxHashMap;

use crate::{
    Addresses, Answer, Driver, Explorer, LID_CHECKS, Ownership, SweepError, ib, opa, verify_owners,
};

pub(crate) const PHASE: &str = "clear";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClearScope {
    /// The error counters in every form, with their details and records.
    Errors,
    /// Data, packets and wait too.
    Everything,
}

/// Zeroes the counters of `ports`, and says for each why not, if it did not.
pub fn clear(
    driver: &Driver,
    explorer: &Explorer,
    ports: &[PortId],
    scope: ClearScope,
) -> Result<Vec<Answer>, SweepError> {
    let topology = &**explorer.topology();
    let lids = verified_lids(driver, explorer, ports)?;
    let lid_of = |port: &PortId| lids[&topology.agent_of(*port)].clone();
    let addressed =
        Vec::from_iter(ports.iter().filter_map(|port| Some((*port, lid_of(port).ok()?))));
    let mut outcomes = match topology.technology {
        Technology::InfiniBand => ib::clear::clear(driver, topology, &addressed, scope)?,
        Technology::OmniPath => opa::clear::clear(driver, topology, &addressed, scope)?,
    }
    .into_iter();
    Ok(ports
        .iter()
        .filter_map(|port| lid_of(port).map_or_else(|why| Some(Err(why)), |_| outcomes.next()))
        .collect())
}

/// For the agent of each of `ports`, its LID or why it cannot be used.
fn verified_lids(
    driver: &Driver,
    explorer: &Explorer,
    ports: &[PortId],
) -> Result<FxHashMap<PortId, Result<Lid, String>>, SweepError> {
    let topology = &**explorer.topology();
    let addresses = Addresses::new(topology);
    let mut agents = Vec::from_iter(ports.iter().map(|port| topology.agent_of(*port)));
    agents.sort_unstable();
    agents.dedup();
    let why_not = |status| match status {
        PortStatus::DuplicateLid => "another port has the same LID".to_owned(),
        PortStatus::NoLid => "it has no LID".to_owned(),
        _ => "no Active link leads to it".to_owned(),
    };
    let mut lids = FxHashMap::from_iter(
        agents.iter().map(|agent| (*agent, addresses.of(*agent).map_err(why_not))),
    );
    agents.retain(|agent| lids[agent].is_ok());
    for (agent, ownership) in verify_owners(driver, explorer, LID_CHECKS, agents)? {
        match ownership {
            Ownership::Confirmed => None,
            Ownership::Lost => lids.insert(agent, Err("its LID has just moved".to_owned())),
            Ownership::Unanswered => lids.insert(agent, Err(Failure::Timeout.to_string())),
        };
    }
    Ok(lids)
}
