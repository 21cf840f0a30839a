//! Who has a LID. Counter replies do not say, and LIDs move.
//!
//! The best proof is an SMP to the LID, since it takes the way of a counter request. Some fabrics
//! deliver no such SMP, and there the agent is asked for its LID by directed route.

use std::time::Duration;

use fabwatch_mad::Mad;
use fabwatch_model::{Lid, PortId, Technology, Topology};
use fabwatch_wire::Class;
use fabwatch_wire::ib::DirectedPath;
use fabwatch_wire::ib::smp::{PortInfo, Smp};
use fabwatch_wire::opa;
use slab::Slab;

use crate::identity::{Identity, SmpGet, Submit};
use crate::{Driver, Explorer, Route, SweepError, ib};

/// After so many LID-routed SMPs in a row have gone unanswered, directed routes are used alone.
const LID_ROUTED_TRIES: u32 = 4;
/// How long that lasts, if the directed routes did reach those agents.
const DIRECTED_ONLY_FOR: Duration = Duration::from_secs(3600);
/// After so many directed SMPs in a row have gone unanswered, the fabric is taken to be out of reach.
const DIRECTED_TRIES: u32 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Confirmed,
    /// Another port has the LID, or the agent has another.
    Lost,
    Unanswered,
}

/// What has been learnt about the delivery of LID-routed SMPs.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LidRouting {
    /// Agents in a row that answered by directed route, but not at their LID.
    misses: u32,
    unused_until: Duration,
}

#[derive(Debug, Clone, Copy)]
struct Question {
    agent: PortId,
    is_directed: bool,
    follows_timeout: bool,
}

/// Asks whether each agent still has its LID, and takes the next agent only when it can be asked at
/// once. Agents without a LID are left out.
pub fn verify_owners(
    driver: &Driver,
    explorer: &Explorer,
    phase: &'static str,
    agents: impl IntoIterator<Item = PortId>,
) -> Result<Vec<(PortId, Ownership)>, SweepError> {
    let topology = &**explorer.topology();
    let mut agents = agents.into_iter().filter(|agent| topology.port(*agent).lid.is_some()).fuse();
    let mut routing = driver.lid_routing.get();
    let mut session = driver.port.session();
    let mut asked = Slab::new();
    let mut second_tries = Vec::new();
    let mut verdicts = Vec::new();
    let (mut lid_timeouts, mut directed_timeouts) = (0, 0);
    loop {
        let mut has_more = true;
        while has_more && session.has_room(Class::SMP) {
            let is_directed =
                lid_timeouts >= LID_ROUTED_TRIES || driver.elapsed() < routing.unused_until;
            let first_try = |agent| Question { agent, is_directed, follows_timeout: false };
            let Some(question) = second_tries.pop().or_else(|| agents.next().map(first_try)) else {
                has_more = false;
                continue;
            };
            match request(explorer, question) {
                Some(request) if directed_timeouts < DIRECTED_TRIES => {
                    request.submit(&mut session, asked.insert(question) as u64)?
                }
                _ => verdicts.push((question.agent, Ownership::Unanswered)),
            }
        }
        let done = if has_more { session.wait_unless_room(Class::SMP) } else { session.wait() };
        let done = match done {
            Some(done) => done,
            None if has_more => continue,
            None => break,
        };
        driver.account(phase, &done)?;
        let Some(question) = done.token.try_into().ok().and_then(|key| asked.try_remove(key))
        else {
            continue;
        };
        let verdict = done.result.ok().and_then(|reply| judge(topology, question, &reply));
        match verdict {
            None if question.is_directed => directed_timeouts += 1,
            None => {
                lid_timeouts += 1;
                second_tries.push(Question {
                    is_directed: true,
                    follows_timeout: true,
                    ..question
                });
                continue;
            }
            // The local port answers without the fabric's help.
            Some(_) if Some(question.agent) == topology.origin => {}
            Some(_) if !question.is_directed => {
                lid_timeouts = 0;
                directed_timeouts = 0;
                routing.misses = 0;
            }
            Some(ownership) => {
                directed_timeouts = 0;
                if question.follows_timeout && ownership == Ownership::Confirmed {
                    routing.misses += 1;
                }
            }
        }
        if routing.misses >= LID_ROUTED_TRIES {
            routing = LidRouting { misses: 0, unused_until: driver.elapsed() + DIRECTED_ONLY_FOR };
        }
        verdicts.push((question.agent, verdict.unwrap_or(Ownership::Unanswered)));
    }
    driver.lid_routing.set(routing);
    Ok(verdicts)
}

fn request(explorer: &Explorer, question: Question) -> Option<SmpGet> {
    let topology = explorer.topology();
    let port = topology.port(question.agent);
    Some(if question.is_directed {
        ask_for_lid(topology.technology, explorer.path_to(question.agent)?, port.number)
    } else {
        Identity::ask(topology.technology, Route::Lid(port.lid?))
    })
}

fn judge(topology: &Topology, question: Question, reply: &Mad) -> Option<Ownership> {
    let (node, port) = (topology.node_of(question.agent), topology.port(question.agent));
    let is_same = if question.is_directed {
        lid_in(topology.technology, reply) == port.lid
    } else {
        let info = Identity::of(reply)?;
        let is_same_port = |entry| topology.share_an_address(entry, question.agent);
        info.guid == node.guid
            && (node.is_switch() || node.port(info.local_port).is_some_and(is_same_port))
    };
    Some(if is_same { Ownership::Confirmed } else { Ownership::Lost })
}

fn ask_for_lid(technology: Technology, path: DirectedPath, port: u8) -> SmpGet {
    let route = Route::Directed(path);
    match technology {
        Technology::InfiniBand => SmpGet::ib::<PortInfo>(route, port.into()),
        Technology::OmniPath => {
            SmpGet::opa::<opa::smp::PortInfo>(route, opa::smp::blocks(port.into(), 1))
        }
    }
}

fn lid_in(technology: Technology, reply: &Mad) -> Option<Lid> {
    match technology {
        Technology::InfiniBand => {
            ib::decode::unicast(reply.parse::<Smp>().ok()?.attribute::<PortInfo>().lid())
        }
        Technology::OmniPath => {
            let info = opa::smp::attribute::<opa::smp::PortInfo>(reply, 0).ok()?;
            crate::opa::decode::unicast(info.lid())
        }
    }
}

/// Whether the fabric drops LID-routed SMPs: `lid`, if given, does not answer one, and neither does
/// the local port's neighbour, although it answers by directed route.
pub fn drops_lid_routed_smps(driver: &Driver, lid: Option<Lid>) -> Result<bool, SweepError> {
    let technology = driver.technology()?;
    let ask = |request: SmpGet| {
        Ok::<_, SweepError>(driver.exchange(crate::LID_CHECKS, [request])?.remove(0).result.ok())
    };
    let answers_at = |lid| ask(Identity::ask(technology, Route::Lid(lid))).map(|it| it.is_some());
    if let Some(lid) = lid
        && answers_at(lid)?
    {
        return Ok(false);
    }
    // A switch manages from its port 0, so its first cable stands in for a host's own.
    let exit = driver.local_identity()?.local_port.max(1);
    let Ok(path) = DirectedPath::new(&[exit]) else { return Ok(false) };
    match ask(ask_for_lid(technology, path, 0))?.and_then(|reply| lid_in(technology, &reply)) {
        Some(neighbour) => Ok(!answers_at(neighbour)?),
        None => Ok(false),
    }
}
