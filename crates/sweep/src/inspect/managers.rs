//! Asks the subnet managers how they are, and the master's administrator what only it knows.

use std::collections::BTreeSet;

use fabwatch_mad::{Address, Binding, Failure, Request};
use fabwatch_model::{
    BroadcastGroup, FULL_MEMBER, Lid, Manager, ManagerState, PortId, PortSettings,
};
use fabwatch_wire::Class;
use fabwatch_wire::ib::sa::{McMemberRecord, PathRecord, RECORD_OFFSET, SaAttribute, SaMad};
use fabwatch_wire::ib::{ClassPortInfo, MAD_LEN, smp as ib};
use fabwatch_wire::opa::smp as opa;

use super::ib::attribute;
use super::{Asking, Inspector, PHASE};
use crate::{Addresses, SweepError};

/// A manager that is busy with a sweep may miss one request, so it gets this many.
const TRIES: usize = 3;
const MOST_MANAGERS: usize = 64;
const MOST_PARTITIONS: usize = 256;
const SA: Binding = Binding::new(Class::SA, SaMad::VERSION);

impl Inspector {
    /// Gives the ports that no longer say that a manager runs on them.
    pub fn read_managers(&mut self, asking: &Asking<'_>) -> Result<Vec<PortId>, SweepError> {
        let (topology, before) =
            (asking.topology, self.answers.managers.take().unwrap_or_default());
        let runs_one =
            |agent: &PortId| topology.port(*agent).runs_manager && !topology.node_of(*agent).silent;
        let mut agents = Vec::from_iter(topology.agents().filter(runs_one).take(MOST_MANAGERS));
        // Each plane of an adapter says the same.
        agents.dedup_by(|a, b| topology.share_an_address(*a, *b));
        let (mut managers, mut stopped) = (Vec::new(), Vec::new());
        for agent in agents {
            let known = before.iter().find(|it| it.agent == agent);
            let tries = |has_failed: fn(&Manager) -> bool| {
                if known.is_some_and(has_failed) { 1 } else { TRIES }
            };
            let mut manager = Manager { agent, state: None, priority: None, sa_answers: None };
            let mut runs = Some(true);
            for _ in 0..tries(|it| it.state.is_none()) {
                if let Some((priority, state)) = asking.manager_info(agent)? {
                    (manager.priority, manager.state) =
                        (Some(priority), ManagerState::from_code(state));
                    break;
                }
                runs = asking.settings(&[agent])?.remove(0).map(|(_, runs)| runs);
                if runs != Some(true) {
                    break;
                }
            }
            if manager.is_master() {
                for _ in 0..tries(|it| it.sa_answers == Some(false)) {
                    manager.sa_answers = asking.administrator_answers(agent)?;
                    if manager.sa_answers != Some(false) {
                        break;
                    }
                }
            }
            match runs {
                Some(true) => managers.push(manager),
                Some(false) => stopped.push(agent),
                None => {}
            }
        }
        if let [master] = Vec::from_iter(managers.iter().filter(|it| it.is_master()))[..] {
            let lid = topology.port(master.agent).lid;
            if std::mem::replace(&mut self.master_lid, lid)
                .is_some_and(|before| Some(before) != lid)
            {
                self.forget_manager_lids(asking);
            }
        }
        // A capture that lacks these answers says nothing of the managers.
        let is_unrecorded =
            asking.driver.is_replay() && managers.iter().all(|it| it.state.is_none());
        self.answers.managers = (!is_unrecorded).then_some(managers);
        Ok(stopped)
    }

    /// The LID of an administrator that answers.
    fn administrator(&self, asking: &Asking<'_>) -> Option<Lid> {
        let mut managers = self.answers.managers.iter().flatten();
        let master = managers.find(|it| it.sa_answers == Some(true) && asking.is_infiniband())?;
        asking.topology.port(master.agent).lid
    }

    /// Those of the partitions that have been read.
    pub fn read_broadcast_groups(&mut self, asking: &Asking<'_>) -> Result<(), SweepError> {
        let Some(lid) = self.administrator(asking) else { return Ok(()) };
        let keys = self.answers.configuration.keys.values().flat_map(|keys| keys.iter());
        let partitions = BTreeSet::from_iter(keys.map(|key| key | FULL_MEMBER));
        let partitions = Vec::from_iter(partitions.into_iter().take(MOST_PARTITIONS));
        let request = |key: &u16| {
            Some(sa_request(lid, &McMemberRecord::broadcast(*key), McMemberRecord::BY_GID))
        };
        let groups = asking.ask(&partitions, request, |partition, reply| {
            let group: McMemberRecord = record(reply)?;
            let gbps = *McMemberRecord::GBPS.get(usize::from(group.rate()).checked_sub(2)?)?;
            Some(BroadcastGroup {
                partition: *partition,
                mtu: PortSettings::mtu_of_code(group.mtu()),
                gbps,
            })
        })?;
        let groups = Vec::from_iter(groups.into_iter().flatten());
        if groups != self.answers.configuration.broadcast_groups {
            self.configuration_mut().broadcast_groups = groups;
        }
        Ok(())
    }

    /// Whether the administrator gave any.
    pub fn read_service_levels(
        &mut self,
        asking: &Asking<'_>,
        paths: &[(PortId, Lid)],
    ) -> Result<bool, SweepError> {
        let Some(lid) = self.administrator(asking) else { return Ok(false) };
        let request = |(from, to): &(PortId, Lid)| {
            let (mut path, from) = (PathRecord::default(), asking.topology.port(*from).lid?);
            path.set_source_lid(from.0.try_into().ok()?).set_destination_lid(to.0.try_into().ok()?);
            Some(sa_request(lid, &path, PathRecord::BY_LIDS))
        };
        let levels =
            asking.ask(paths, request, |_, reply| Some(record::<PathRecord>(reply)?.sl()))?;
        for (path, level) in paths.iter().zip(&levels) {
            if let Some(level) =
                level.filter(|it| self.answers.routes.service_levels.get(path) != Some(it))
            {
                self.routes_mut().service_levels.insert(*path, level);
            }
        }
        Ok(levels.iter().any(Option::is_some))
    }
}

fn sa_request<A: SaAttribute>(to: Lid, pattern: &A, mask: u64) -> Request<SaMad> {
    Request::new(Address::general(to), SaMad::get(pattern, mask)).expect_len(RECORD_OFFSET)
}

/// A reply may end with its record.
fn record<A: SaAttribute>(reply: &[u8]) -> Option<A> {
    A::parse(reply.get(RECORD_OFFSET..reply.len().min(MAD_LEN))?).ok().cloned()
}

impl Asking<'_> {
    /// Its priority and its state.
    fn manager_info(&self, agent: PortId) -> Result<Option<(u8, u8)>, SweepError> {
        let mut answers = if self.is_infiniband() {
            let request =
                |it: &PortId| Some(Request::ib_directed::<ib::SmInfo>(&self.path_to(*it)?, 0));
            self.ask(&[agent], request, |_, reply| {
                attribute::<ib::SmInfo>(reply).map(|it| (it.priority(), it.state()))
            })?
        } else {
            let request =
                |it: &PortId| Some(Request::opa_directed::<opa::SmInfo>(&self.path_to(*it)?, 0));
            self.ask(&[agent], request, |_, reply| {
                opa::attribute::<opa::SmInfo>(reply, 0).ok().map(|it| (it.priority(), it.state()))
            })?
        };
        Ok(answers.remove(0))
    }

    /// `None` if it cannot be asked from here. Omni-Path's takes InfiniBand's form too.
    fn administrator_answers(&self, agent: PortId) -> Result<Option<bool>, SweepError> {
        let Some(lid) =
            Addresses::new(self.topology).of(agent).ok().filter(|_| self.driver.may_speak(SA))
        else {
            return Ok(None);
        };
        let done =
            self.driver.exchange(PHASE, [sa_request(lid, &ClassPortInfo::default(), 0)])?.remove(0);
        Ok(match done.result {
            Ok(_) | Err(Failure::Status(_)) => Some(true),
            Err(Failure::Timeout) if !self.driver.is_replay() => Some(false),
            Err(_) => None,
        })
    }
}
