use fabwatch_model::{Lid, LinkState, PortId, PortStatus, Topology};

/// Says which agents can be asked by LID.
#[derive(Debug)]
pub struct Addresses<'a> {
    topology: &'a Topology,
    in_conflict: Vec<PortId>,
}

impl<'a> Addresses<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let mut in_conflict = topology.lid_conflicts().concat();
        in_conflict.sort_unstable();
        Self { topology, in_conflict }
    }

    pub fn of(&self, agent: PortId) -> Result<Lid, PortStatus> {
        let topology = self.topology;
        let is_inactive = |port: PortId| {
            topology.port(port).state.is_some_and(|state| state != LinkState::Active)
        };
        // A switch's port 0 is Active whatever its cables are, and older ones report no state there.
        let is_cut_off = |agent: PortId| topology.ports_of_agent(agent).all(is_inactive);
        let lid = topology.port(agent).lid.ok_or(PortStatus::NoLid)?;
        if is_cut_off(agent) || topology.origin.is_some_and(is_cut_off) {
            Err(PortStatus::NotActive)
        } else if self.in_conflict.binary_search(&agent).is_ok() {
            // A counter reply does not say who sent it.
            Err(PortStatus::DuplicateLid)
        } else {
            Ok(lid)
        }
    }
}
