//! Which agents a sweep leaves out because they have not been answering.
//!
//! A limited member of a partition gets no answer from the other limited members, and each of its
//! requests counts as a P_Key violation at its node. Subnet managers set the membership of all
//! switches or all hosts at once, so while either kind is wholly silent, only a few of it are asked.

use std::time::Duration;

use fabwatch_model::{PortId, PortStatus, Reading, Topology};
use rustc_hash::FxHashMap;

use crate::backoff::Backoff;
use crate::reader::Target;

/// So many agents are asked in place of their whole group.
const SAMPLE_SIZE: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Group {
    Switches,
    Hosts,
}

impl Group {
    pub(crate) const ALL: [Self; 2] = [Self::Switches, Self::Hosts];

    /// The local port and the subnet manager's, which is a full member, belong to no group.
    fn of(topology: &Topology, agent: PortId) -> Option<Self> {
        if Some(agent) == topology.origin || topology.port(agent).runs_manager {
            None
        } else if topology.node_of(agent).is_switch() {
            Some(Self::Switches)
        } else {
            Some(Self::Hosts)
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct SilentAgents {
    agents: FxHashMap<PortId, Backoff>,
    /// By group, while none of it answers.
    groups: [Option<Backoff>; 2],
    /// Moves each sample on to other agents.
    samples_taken: usize,
}

impl SilentAgents {
    /// For when there is a sign that `agent` may answer again.
    pub(crate) fn retry(&mut self, agent: PortId) {
        self.agents.remove(&agent);
        for backoff in self.groups.iter_mut().flatten() {
            backoff.make_due();
        }
    }

    /// A few agents from all over `group`; none if it is so small that all may as well be asked.
    pub(crate) fn sample(
        &self,
        topology: &Topology,
        targets: &[Target],
        group: Group,
    ) -> Vec<Target> {
        let mut members = Vec::from_iter(members(topology, targets, group));
        if members.len() <= SAMPLE_SIZE {
            return Vec::new();
        }
        let answers_smps = |target: &Target| !topology.node_of(target.agent).silent;
        if members.iter().any(answers_smps) {
            members.retain(answers_smps);
        }
        let size = SAMPLE_SIZE.min(members.len());
        let place = |index| (index * members.len() / size + self.samples_taken) % members.len();
        (0..size).map(|index| members[place(index)]).collect()
    }

    /// Leaves `group` out of the sweep that begins `now`, since a sample has just been silent.
    pub(crate) fn note_silent_group(&mut self, group: Group, now: Duration) {
        self.groups[group as usize] = Some(Backoff::new(now + Duration::from_nanos(1)));
        self.samples_taken += 1;
    }

    /// Divides `targets` into those to ask `now` and the rest. `is_thorough` spares no single agent.
    pub(crate) fn choose(
        &mut self,
        topology: &Topology,
        targets: &[Target],
        now: Duration,
        is_thorough: bool,
    ) -> (Vec<Target>, Vec<Target>) {
        let mut sampled = Vec::new();
        for group in Group::ALL {
            let Some(mut backoff) = self.groups[group as usize] else { continue };
            let sample = self.sample(topology, targets, group);
            if backoff.is_due(now) {
                backoff.note_try(now);
                sampled.extend(sample.iter().map(|target| target.agent));
            }
            self.groups[group as usize] = if sample.is_empty() { None } else { Some(backoff) };
        }
        self.samples_taken += usize::from(!sampled.is_empty());
        targets.iter().partition(|target| {
            if self.is_in_silent_group(topology, target.agent) {
                sampled.contains(&target.agent)
            } else {
                is_thorough || self.agents.get(&target.agent).is_none_or(|wait| wait.is_due(now))
            }
        })
    }

    /// Takes out of `unasked` the agents of each silent group whose sample has now answered.
    pub(crate) fn take_returned(
        &mut self,
        topology: &Topology,
        asked: &[Target],
        unasked: &mut Vec<Target>,
        readings: &[Reading],
    ) -> Vec<Target> {
        let mut returned = Vec::new();
        for group in Group::ALL {
            if self.groups[group as usize].is_some()
                && !members(topology, asked, group).all(|it| is_silent(topology, it, readings))
            {
                self.groups[group as usize] = None;
                let is_member = |it: &mut Target| Group::of(topology, it.agent) == Some(group);
                returned.extend(unasked.extract_if(.., is_member));
            }
        }
        returned
    }

    /// Learns from the sweep that began at `now`, in which `asked` of all `targets` were asked.
    pub(crate) fn note_sweep(
        &mut self,
        topology: &Topology,
        (targets, asked): (&[Target], &[Target]),
        readings: &[Reading],
        now: Duration,
    ) {
        for group in Group::ALL {
            let members = || members(topology, targets, group);
            if members().all(|target| is_silent(topology, target, readings))
                && members().count() > SAMPLE_SIZE
            {
                self.groups[group as usize].get_or_insert(Backoff::new(now));
                for target in members() {
                    self.agents.remove(&target.agent);
                }
            }
        }
        for &target in asked {
            if !is_silent(topology, target, readings) {
                self.agents.remove(&target.agent);
            } else if !self.is_in_silent_group(topology, target.agent) {
                self.agents.entry(target.agent).or_insert(Backoff::new(now)).note_try(now);
            }
        }
    }

    fn is_in_silent_group(&self, topology: &Topology, agent: PortId) -> bool {
        Group::of(topology, agent).is_some_and(|group| self.groups[group as usize].is_some())
    }
}

fn members(topology: &Topology, targets: &[Target], group: Group) -> impl Iterator<Item = Target> {
    targets.iter().copied().filter(move |target| Group::of(topology, target.agent) == Some(group))
}

/// An Omni-Path switch is not asked about its inactive ports.
fn is_silent(topology: &Topology, target: Target, readings: &[Reading]) -> bool {
    topology.ports_read_at(target.agent).all(|port| {
        matches!(readings[port.index()].status, PortStatus::Timeout | PortStatus::NotActive)
    })
}
