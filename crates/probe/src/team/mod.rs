//! The controller: it gathers the agents, and has them test each other. It sends no test traffic.

mod connections;
mod dial;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use fabwatch_model::Guid;
use fabwatch_model::text::counted;
use rustc_hash::FxHashMap;
use via::SharedKey;

use self::connections::AgentConnections;
use crate::control::{self, Adapter, Observed, Order, Reply, Welcome};
use crate::{
    End, Error, Load, Measurement, Network, Outcome, Pair, Paths, Pattern, Rail, RouteMap, Step,
    TestPlan, Transport, Trial, VerbsPath, rails, rdma, survey,
};

/// As many as a subnet has LIDs.
const MAX_HOSTS: usize = 49_151;
/// Two million pairs, which take 45 minutes.
const MAX_HOSTS_FOR_ALL_PAIRS: usize = 2048;

#[derive(Debug, Clone)]
pub struct TeamOptions {
    /// Each host's name, and its agent as `host`, `host:port` or `[address]:port`.
    pub hosts: Vec<(String, String)>,
    /// Of the agents that are given none.
    pub port: u16,
    pub key: Option<SharedKey>,
    /// By default verbs if the hosts have RDMA ports, and otherwise TCP.
    pub transport: Option<Transport>,
    pub adapters: Vec<String>,
    pub path: VerbsPath,
    pub load: Load,
    pub plan: TestPlan,
    /// How long an agent that is not listening yet is waited for.
    pub start_time: Duration,
    pub stop: Arc<AtomicBool>,
}

impl TeamOptions {
    /// Says which flag is wrong.
    pub fn check(&self) -> Result<(), String> {
        self.load.check()?;
        if self.adapters.len() > 64
            || self.adapters.iter().any(|name| name.is_empty() || name.len() > 64)
        {
            return Err("--adapter takes up to 64 names, of 1 to 64 bytes each".to_owned());
        }
        if self.transport == Some(Transport::Shm) && !self.adapters.is_empty() {
            return Err("shared memory uses no adapter; leave out --adapter".to_owned());
        }
        if let Some(flag) = self.path.flag_for_verbs()
            && matches!(self.transport, Some(Transport::Tcp | Transport::Shm))
        {
            return Err(format!("{flag} belongs to --transport verbs"));
        }
        match self.hosts.len() {
        ..2 => Err(
            "a probe needs two hosts or more; to try it on one, use `fabwatch probe run --local`"
                .to_owned(),
        ),
        hosts if hosts > MAX_HOSTS => {
            Err(format!("a probe takes at most {MAX_HOSTS} hosts; split the list"))
        }
        hosts if hosts > MAX_HOSTS_FOR_ALL_PAIRS && self.plan.pattern == Pattern::All => {
            Err(format!(
                "--pattern all takes at most {MAX_HOSTS_FOR_ALL_PAIRS} hosts; use --pattern quick, with more --rounds"
            ))
        }
        _ => Ok(()),
    }
    }
}

#[derive(Debug)]
pub struct Team {
    options: TeamOptions,
    connections: AgentConnections,
    transport: Transport,
    why_tcp: Option<String>,
    welcomes: FxHashMap<usize, Welcome>,
    adapters: FxHashMap<usize, Vec<Adapter>>,
}

impl Team {
    /// It fails only if no agent at all can be used.
    pub fn gather(options: TeamOptions) -> Result<Self, Error> {
        options.check().map_err(Error::Setup)?;
        let mut connections = AgentConnections::call(&options)?;
        let hello = Order::Hello { version: control::VERSION };
        let welcomes = connections.ask_all(&hello, |reply| {
            if let Reply::Welcome(it) = reply { Some(it) } else { None }
        })?;
        let ports = Vec::from_iter(welcomes.values().map(|welcome| &welcome.rdma_ports[..]));
        let (transport, why_tcp) = match options.transport {
            Some(named) => (named, None),
            None => rdma::choose_transport(&ports, &options.adapters),
        };
        if let Some(flag) = options.path.flag_for_verbs()
            && transport != Transport::Verbs
            && !welcomes.is_empty()
        {
            return Err(Error::Setup(format!(
                "{flag} belongs to --transport verbs, and under half the hosts have such RDMA ports"
            )));
        }
        let VerbsPath { pkey, sl, traffic_class, .. } = options.path;
        let sets_path = pkey.is_some() || sl.is_some() || traffic_class.is_some();
        if let Some((host, _)) = welcomes.iter().find(|(_, welcome)| !welcome.takes_path)
            && sets_path
            && transport == Transport::Verbs
        {
            return Err(Error::Setup(format!(
                "the agent of {} is too old for --pkey, --sl and --traffic-class; upgrade it",
                options.hosts[*host].0
            )));
        }
        let open = Order::Open {
            transport,
            adapters: options.adapters.clone(),
            path: options.path,
            load: options.load,
        };
        let adapters = connections
            .ask_all(&open, |reply| if let Reply::Opened(it) = reply { Some(it) } else { None })?;
        if let Some((host, reason)) = connections.losses().next()
            && adapters.is_empty()
        {
            let (all, first) = (counted(options.hosts.len(), "host"), &options.hosts[host].0);
            return Err(Error::Setup(format!(
                "none of the {all} can be probed; {first}: {reason}"
            )));
        }
        Ok(Self { options, connections, transport, why_tcp, welcomes, adapters })
    }

    /// Surveys one rail after another, so that a host's adapters do not compete for its memory.
    pub fn probe(
        mut self,
        route_map: Option<&RouteMap<'_>>,
        progress: &dyn Fn(Option<&str>, Step),
    ) -> Result<Outcome, Error> {
        let (start, mut plan) = (Instant::now(), self.options.plan);
        let names = |host| {
            self.adapters
                .get(&host)
                .into_iter()
                .flatten()
                .map(|adapter| adapter.name.clone())
                .collect()
        };
        let layout = rails::assign(&Vec::from_iter((0..self.options.hosts.len()).map(names)));
        if let Pattern::Lasting(time) = &mut plan.pattern {
            *time /= u32::try_from(layout.len()).unwrap_or(1).max(1);
        }
        let mut rails = Vec::new();
        for (adapter, places) in layout {
            let mut rail = Rail { adapter, ..Rail::default() };
            let mut endpoints = Vec::new();
            for (host, place) in
                places.into_iter().enumerate().filter(|(host, _)| self.connections.has(*host))
            {
                match place {
                    Some(place) => endpoints.push(self.endpoint(host, place, &mut rail)),
                    None => rail.lacking.push(self.options.hosts[host].0.clone()),
                }
            }
            let mut network = RailNetwork {
                connections: &mut self.connections,
                endpoints,
                load: self.options.load,
            };
            let progress = |step| progress(rail.adapter.as_deref(), step);
            rail.results = survey(
                &mut network,
                rail.ends.len(),
                &plan,
                &Paths::new(route_map, &rail.ends),
                &progress,
            )?;
            rails.push(rail);
        }
        let hosts = Vec::from_iter(self.options.hosts.into_iter().map(|(name, _)| name));
        Ok(Outcome {
            transport: self.transport,
            why_tcp: self.why_tcp,
            load: self.options.load,
            plan: self.options.plan,
            unreachable: self
                .connections
                .losses()
                .map(|(host, reason)| (hosts[host].clone(), reason.to_owned()))
                .collect(),
            hosts,
            rails,
            elapsed: start.elapsed(),
        })
    }

    fn endpoint(&self, host: usize, place: usize, rail: &mut Rail) -> RailEndpoint {
        let (adapter, welcome) = (&self.adapters[&host][place], &self.welcomes[&host]);
        let name = self.options.hosts[host].0.clone();
        rail.ends.push(End {
            host: name.clone(),
            host_name: welcome.host_name.clone(),
            adapter: adapter.name.clone(),
            guid: adapter.guid.map(Guid),
        });
        let mut address = self.connections.address(host);
        // This host's own name often stands for loopback, where no other host can follow.
        let own = if address.ip().is_loopback() { welcome.address } else { None };
        address.set_ip(adapter.address.or(own).unwrap_or(address.ip()));
        address.set_port(adapter.port);
        RailEndpoint { host, name, adapter: place, address }
    }
}

/// A host's adapter on one rail.
struct RailEndpoint {
    host: usize,
    name: String,
    adapter: usize,
    address: SocketAddr,
}

struct RailNetwork<'a> {
    connections: &'a mut AgentConnections,
    endpoints: Vec<RailEndpoint>,
    load: Load,
}

impl Network for RailNetwork<'_> {
    fn measure(&mut self, pairs: &[Pair]) -> Result<Vec<Trial>, Error> {
        let orders = pairs.iter().map(|pair| {
            let ([caller, callee], token) =
                (pair.hosts().map(|end| &self.endpoints[end]), fastrand::u64(..));
            let order = |endpoint: &RailEndpoint, call| {
                (endpoint.host, Order::Test { adapter: endpoint.adapter, token, call })
            };
            [order(callee, None), order(caller, Some(callee.address))]
        });
        let mut replies = self.connections.ask_pairs(orders.collect(), self.load.limit())?;
        let trial = |pair: &Pair| {
            let endpoints = pair.hosts().map(|end| &self.endpoints[end]);
            match endpoints.map(|endpoint| replies.remove(&endpoint.host)) {
                [
                    Some(Reply::Tested(Observed { latency: Some(latency), received })),
                    Some(Reply::Tested(callee)),
                ] => Trial::Measured(Measurement { latency, flows: [callee.received, received] }),
                [Some(caller), Some(callee)] => {
                    let complaint = |(endpoint, reply): (&&RailEndpoint, Reply)| match reply {
                        Reply::Failed(reason) => Some(format!("{} says: {reason}", endpoint.name)),
                        _ => None,
                    };
                    Trial::Failed(
                        Vec::from_iter(
                            endpoints.iter().zip([caller, callee]).filter_map(complaint),
                        )
                        .join("; "),
                    )
                }
                replies => Trial::Lost(
                    pair.hosts()
                        .into_iter()
                        .zip(replies)
                        .filter(|(_, reply)| reply.is_none())
                        .map(|(end, _)| end)
                        .collect(),
                ),
            }
        };
        Ok(pairs.iter().map(trial).collect())
    }
}
