//! One finding for each root of congestion, with the ports that wait because of it.

mod destinations;
mod roots;

use fabwatch_model::text::{counted, grouped, percent};
use fabwatch_model::{
    CongestionCause, Counter, Finding, FindingKind, Observation, PortId, RouteEnd, Sample,
    Severity, Snapshot, Subject, host_list,
};
use rustc_hash::FxHashMap;

use self::roots::{Root, Sign, Walk};
use crate::Context;

/// Trees overlap. After this many victims, a root gets only its nearest and those that no other has,
/// so that the work stays linear.
const VICTIMS_COUNTED: usize = 20_000;
/// A link that is stalled this much and used this little has stopped.
const STOPPED: Load = Load { used: 0.01, stalled: 0.9 };
/// No known tick stands for more bytes on a lane.
const LONGEST_TICK: f64 = 32.0;

/// Shares of a port's time; 0 where they are unknown.
#[derive(Debug, Clone, Copy, Default)]
struct Load {
    used: f64,
    stalled: f64,
}

#[derive(Debug)]
pub(crate) struct Loads {
    by_port: Vec<Load>,
    has_stall: bool,
    /// The ports that may be stalled for all we know, with their ticks a second if those are known.
    unscaled: Vec<(PortId, Option<f64>)>,
}

impl Loads {
    pub(crate) fn new(snapshot: &Snapshot) -> Self {
        let by_port = vec![Load::default(); snapshot.topology.port_slots()];
        Self { by_port, has_stall: false, unscaled: Vec::new() }
    }

    pub(crate) fn add(&mut self, context: &Context<'_>, port: PortId, sample: &Sample) {
        let (used, stalled) =
            (context.snapshot.used(port, sample), context.snapshot.stalled(port, sample));
        let load = &mut self.by_port[port.index()];
        *load = Load { used: used.unwrap_or(load.used), stalled: stalled.unwrap_or(0.0) };
        // What arrives here tells how busy a far end is that was cleared, or could not be read.
        if let Some(far) =
            context.topology().port(port).peer.filter(|far| self.by_port[far.index()].used == 0.0)
            && let Some((bytes, rate)) =
                sample.rate(Counter::RcvData).zip(context.topology().xmit_rate(far))
        {
            self.by_port[far.index()].used = (bytes / rate.data_bytes_per_second()).min(1.0);
        }
        self.has_stall |= stalled >= Some(context.limits.stalled);
        if stalled.is_none() && sample.seconds(Counter::XmitWait).is_some() {
            let ticks = sample.rate(Counter::XmitWait);
            let could_matter =
                ticks.zip(context.topology().xmit_rate(port)).is_some_and(|(ticks, rate)| {
                    let most_bytes = ticks * LONGEST_TICK * f64::from(rate.width);
                    most_bytes >= context.limits.stalled * rate.data_bytes_per_second()
                });
            if could_matter || sample.saturated.contains(Counter::XmitWait) {
                self.unscaled.push((port, ticks));
            }
        }
    }

    /// Says where congestion could not be judged.
    pub(crate) fn note(&self, snapshot: &Snapshot) -> Option<String> {
        let (port, ticks) =
            self.unscaled.iter().max_by_key(|(_, ticks)| ticks.map(f64::to_bits))?;
        let ports = counted(self.unscaled.len(), "port");
        Some(match ticks {
            Some(ticks) => format!(
                "Congestion was not judged on {ports}, whose wait cannot be scaled to time. The most was {ticks:.0} ticks a second, at {}.",
                snapshot.topology.port_label(*port)
            ),
            None => format!(
                "Congestion was not judged on {ports}, whose wait counters are stuck at their maximum."
            ),
        })
    }

    /// Takes the discards of congested ports out of `discards`, since they have the same cause.
    pub(crate) fn findings(
        &self,
        context: &Context<'_>,
        discards: &mut FxHashMap<PortId, u64>,
    ) -> Vec<Finding> {
        if !self.has_stall {
            return Vec::new();
        }
        let walk = Walk::new(context, &self.by_port);
        let mut budget = VICTIMS_COUNTED;
        let [mut is_in_tree, mut is_in_any] = [(); 2].map(|()| vec![false; self.by_port.len()]);
        let stalled = |port: &PortId| self.by_port[port.index()].stalled;
        let finding = |root: Root| {
            let is_whole = budget > 0;
            let mut victims = walk.spread(root.port, &mut is_in_any);
            if is_whole {
                victims = walk.spread(root.port, &mut is_in_tree);
                for port in victims.iter().chain([&root.port]) {
                    is_in_tree[port.index()] = false;
                }
                budget = budget.saturating_sub(victims.len());
            } else {
                victims.extend(walk.nearest(root.port));
            }
            victims.retain(|port| stalled(port) >= context.limits.stalled);
            victims.sort_unstable_by(|a, b| stalled(b).total_cmp(&stalled(a)).then(a.cmp(b)));
            victims.dedup();
            if victims.is_empty() && stalled(&root.port) < context.limits.stalled {
                return None;
            }
            let lost = victims.iter().chain([&root.port]).filter_map(|port| discards.remove(port));
            let discarded = lost.fold(0, u64::saturating_add);
            Tree { context, loads: &self.by_port, walk: &walk, root, victims, is_whole, discarded }
                .finding()
        };
        destinations::merge(
            context.topology(),
            walk.roots().into_iter().filter_map(finding).collect(),
        )
    }
}

struct Tree<'a> {
    context: &'a Context<'a>,
    loads: &'a [Load],
    walk: &'a Walk<'a>,
    root: Root,
    victims: Vec<PortId>,
    /// False if only the nearest victims were sought.
    is_whole: bool,
    discarded: u64,
}

/// The cause, what happens, and what to do.
type Account = (CongestionCause, String, &'static str);

impl Tree<'_> {
    fn finding(self) -> Option<Finding> {
        let (topology, port) = (self.context.topology(), self.root.port);
        let mut ports = vec![port, topology.port(port).peer?];
        let ((cause, problem, advice), destination) = self.account(ports[1]);
        ports.extend(
            destination
                .filter(|exit| *exit != port)
                .into_iter()
                .flat_map(|exit| [exit].into_iter().chain(topology.port(exit).peer)),
        );

        let Load { used, stalled } = self.loads[port.index()];
        let worst = self.victims.first().map(|port| self.loads[port.index()].stalled);
        let hosts = self.victims.iter().filter_map(|port| topology.node_of(*port).host_name());
        let hosts = host_list::compress(hosts);
        let victims = worst.map(|worst| {
            format!(
                " It holds up {}{}, for up to {} of the time.",
                if self.is_whole { "" } else { "at least " },
                counted(self.victims.len(), "other port"),
                percent(worst)
            )
        });
        let lost = (self.discarded > 0)
            .then(|| format!(" Packets were lost: {}.", grouped(self.discarded)));
        let is_bursty = self.victims.iter().chain([&port]).any(|port| self.walk.idles(*port));
        let has_stopped = used <= STOPPED.used && stalled >= STOPPED.stalled;
        Some(Finding {
            kind: FindingKind::Congestion,
            subject: Subject::Port(topology.key_of(port)),
            severity: if has_stopped || lost.is_some() {
                Severity::Critical
            } else {
                Severity::Warning
            },
            weight: self.victims.iter().map(|port| self.loads[port.index()].stalled).sum::<f64>()
                + stalled,
            ports,
            summary: [Some(problem), victims, lost].into_iter().flatten().collect(),
            advice: advice.to_owned(),
            evidence: Observation::Congestion {
                cause,
                is_certain: matches!(
                    self.root.sign,
                    Sign::WaitsForHost | Sign::Full | Sign::FullInBursts
                ),
                is_bursty,
                used,
                stalled,
                victims: self.victims.len(),
                victims_is_lower_bound: !self.is_whole,
                worst_stalled: worst,
                waiting_hosts: (!hosts.is_empty()).then_some(hosts),
                discards: self.discarded,
            }
            .into(),
            victims: self.victims,
        })
    }

    /// Also the port to the host that the traffic is for, if it is for one.
    fn account(&self, far: PortId) -> (Account, Option<PortId>) {
        let (topology, port) = (self.context.topology(), self.root.port);
        let (sender, receiver) = (topology.port_label(port), topology.port_label(far));
        let Load { used, stalled } = self.loads[port.index()];
        let (used, stalled) = (percent(used), percent(stalled));
        let link = format!("the link from {sender} to {receiver}");
        let state = match self.root.sign {
            Sign::FullInBursts => format!("is full in bursts ({used} used on average)"),
            Sign::Busiest => format!("is probably full in bursts ({used} used on average)"),
            _ => format!("is full ({used} used)"),
        };
        let is_degraded = self.context.expectations.shortfall(port).is_some()
            || topology.xmit_rate(port) != topology.link_rate(port);
        let account = match self.root.sign {
            Sign::WaitsForHost => (
                CongestionCause::SlowReceiver,
                format!(
                    "{receiver} takes data in too slowly: {sender} waits for it {stalled} of the time, with the link {used} used."
                ),
                "The host is the cause, not the fabric. Check its adapter's PCIe width and speed with `lspci -vv`, its memory bandwidth, and whether its job has hung.",
            ),
            Sign::DeadEnd => (
                CongestionCause::Unknown,
                format!(
                    "{sender} waits {stalled} of the time for {receiver}, but nothing in that switch is full or stalled, so the root was not found."
                ),
                "Averages hide bursts: look again with a short interval, such as `--interval 200ms`.",
            ),
            Sign::Cycle => (
                CongestionCause::CreditLoop,
                format!(
                    "Links wait for each other in a circle, among them {link} ({stalled} stalled, {used} used)."
                ),
                "If nothing moves, the routing has a credit loop: give the subnet manager a routing engine that is free of deadlock on this topology.",
            ),
            _ if is_degraded => (
                CongestionCause::DegradedLink,
                format!("Traffic is squeezed by a degraded link: {link} {state}."),
                "Repair that link. Until then, disable it if there is another way round.",
            ),
            _ => match self.destination(far) {
                Some(exit) => {
                    let host = topology.port(exit).peer.map(|host| topology.port_label(host));
                    let problem = format!(
                        "Senders offer {} more than it can get: {link} {state}.",
                        host.unwrap_or_default()
                    );
                    let advice = "No hardware is at fault. Find what on that host draws the traffic, and spread it over more hosts or adapters, or turn on congestion control.";
                    return ((CongestionCause::Incast, problem, advice), Some(exit));
                }
                None => (
                    CongestionCause::CrowdedUplink,
                    format!("Too many routes share one link: {link} {state}."),
                    "See whether links beside it are down, and have the subnet manager balance the routes, or turn on adaptive routing. Placing a job under fewer switches also helps.",
                ),
            },
        };
        (account, None)
    }

    /// The forwarding tables overrule the loads, unless routing is adaptive.
    fn destination(&self, far: PortId) -> Option<PortId> {
        let (topology, port) = (self.context.topology(), self.root.port);
        if !topology.node_of(far).is_switch() {
            return Some(port);
        }
        let is_routed_here = |exit: PortId| {
            let (from, to) = (topology.agent_of(port), topology.port(exit).peer?);
            let route = self.context.inspection.routes.follow(topology, from, to);
            (route.end == RouteEnd::Arrived && !route.is_adaptive)
                .then(|| route.hops.first() == Some(&port))
        };
        let only_host = || {
            let mut exits = self.walk.last_exits(port)?;
            exits.retain(|exit| {
                let is_host = |peer| !topology.node_of(peer).is_aggregation_node();
                topology.port(*exit).peer.is_some_and(is_host)
                    && is_routed_here(*exit) != Some(false)
            });
            exits.pop().filter(|exit| exits.is_empty() && is_routed_here(*exit).is_some())
        };
        let by_load =
            self.walk.full_way_to_host(port).filter(|exit| is_routed_here(*exit) != Some(false));
        by_load.or_else(only_host)
    }
}
