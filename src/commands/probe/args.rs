//! The flags of `probe`, and the settings that they make.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use fabwatch_model::{Span, host_list};
use fabwatch_probe::{
    Bandwidth, DEFAULT_PORT, Limits, Load, Pattern, TeamOptions, TestPlan, Transport, VerbsPath,
    key,
};

use crate::args::FabricArgs;
use crate::exit::Usage;

const QUICK_ROUNDS: usize = 3;

#[derive(Debug, Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct ProbeArgs {
    #[command(subcommand)]
    pub command: Option<ProbeCommand>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Subcommand)]
pub enum ProbeCommand {
    /// Have the hosts' agents test each other, and name what is slow
    #[command(after_help = super::STATUSES)]
    Run(Box<RunArgs>),
    /// Wait on this host for `probe run`
    Agent(AgentArgs),
    /// Make the key that agents and `probe run` share, unless there is one
    Key {
        /// Where to put it [default: ~/.config/fabwatch/probe.key]
        file: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
pub struct AgentArgs {
    /// Where to listen, as ADDRESS or ADDRESS:PORT [default: 0.0.0.0:7642 with a key, else loopback]
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    pub listen: Option<SocketAddr>,
    /// The key that controllers and peers must prove [default: ~/.config/fabwatch/probe.key]
    #[arg(long, value_name = "FILE", env = "FABWATCH_PROBE_KEY_FILE")]
    pub key_file: Option<PathBuf>,
    /// Refuse a probe whose --duration is longer
    #[arg(long, value_name = "TIME", default_value = "10s")]
    pub max_duration: Span,
    /// Refuse a probe that needs more for its buffers: 32 times its --size
    #[arg(long, value_name = "BYTES", default_value = "256M", value_parser = bytes)]
    pub max_memory: usize,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    /// The hosts whose agents to use, as in 'node[001-128]'; a name may end in :PORT
    #[arg(long, value_name = "LIST")]
    pub hosts: Option<String>,
    /// Instead, start N agents inside this process
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "2", conflicts_with = "hosts", value_parser = clap::value_parser!(u8).range(2..=64))]
    pub local: Option<u8>,
    /// Which pairs to test
    #[arg(long, default_value = "quick")]
    pattern: PatternName,
    /// The rounds of the quick screen [default: 3]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,
    /// How long to send in each direction [default: 500ms]
    #[arg(long, value_name = "TIME")]
    duration: Option<Span>,
    /// The longest message [default: 1M]
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    size: Option<usize>,
    /// The most pairs to test at once [default: all of a round; with --local, 1]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZeroUsize>,
    /// The rate to judge by, as in 180Gb/s [default: what the fastest tenth reach]
    #[arg(long, value_name = "RATE")]
    expect: Option<Bandwidth>,
    /// The share of that rate under which a result is slow [default: 0.7]
    #[arg(long, value_name = "FRACTION")]
    slow_below: Option<f64>,
    /// Send no MAD, although this host has a port on the fabric
    #[arg(long, conflicts_with_all = crate::args::LIVE_FLAGS)]
    pub no_fabric: bool,
    /// List every finding, host and pair in the table, not only the worst
    #[arg(long)]
    pub all: bool,
    /// How to print the result [default: table]
    #[arg(long)]
    pub format: Option<ProbeFormat>,
    #[command(flatten)]
    pub team: TeamArgs,
    #[command(flatten)]
    pub fabric: FabricArgs,
}

// For `check`.
#[derive(Debug, Default, Args)]
pub struct LoadArgs {
    /// While watching, load the fabric by `probe` among these hosts' agents, and add its findings
    #[arg(long, value_name = "LIST", conflicts_with = "from", help_heading = "Agents")]
    load: Option<String>,
    #[command(flatten)]
    team: TeamArgs,
}

// How the agents are reached, and what they use.

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Agents")]
pub struct TeamArgs {
    /// The agents' key [default: ~/.config/fabwatch/probe.key]
    #[arg(long, value_name = "FILE", env = "FABWATCH_PROBE_KEY_FILE")]
    pub key_file: Option<PathBuf>,
    /// The agents' port [default: 7642; under srun, one for the job step]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub agent_port: Option<u16>,
    /// What carries the tests [default: verbs if half the hosts have RDMA ports, else tcp]
    #[arg(long)]
    transport: Option<TransportName>,
    /// Test these RDMA ports (mlx5_0,mlx5_1:1) or, over TCP, interfaces (ib0); a last * is any ending
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    adapter: Vec<String>,
    /// Over verbs, the GID that every port sends from [default: for RoCE, v2 and IPv4 first]
    #[arg(long, value_name = "N")]
    gid_index: Option<u8>,
    /// Over verbs, the partition, as in 0x8001 [default: the first with full membership]
    #[arg(long, value_name = "KEY", value_parser = VerbsPath::parse_pkey)]
    pkey: Option<u16>,
    /// Over verbs, the traffic class; on RoCE, the IP type of service
    #[arg(long, value_name = "N")]
    traffic_class: Option<u8>,
    /// How long a silent host is waited for [default: 5s]
    #[arg(long, value_name = "TIME")]
    pair_timeout: Option<Span>,
    /// How agents wait for a message; only spinning gives a true latency [default: spin]
    #[arg(long)]
    wait: Option<Wait>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum PatternName {
    /// A few rounds with random partners, and then only the suspects
    Quick,
    /// Just two hosts
    Pair,
    /// Each host with the next
    Ring,
    /// Every pair, in N-1 rounds
    All,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum TransportName {
    Verbs,
    Tcp,
    Shm,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Wait {
    Spin,
    Sleep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ProbeFormat {
    Table,
    Json,
    Csv,
    Metrics,
    Html,
}

impl TeamArgs {
    /// For `hosts`, with everything else at its default.
    pub fn options(
        &self,
        hosts: Vec<String>,
        pattern: Pattern,
        fabric: &FabricArgs,
    ) -> TeamOptions {
        let mut load = Load { spins: self.wait != Some(Wait::Sleep), ..Load::default() };
        load.timeout = self.pair_timeout.map_or(load.timeout, |timeout| timeout.0);
        TeamOptions {
            hosts: hosts.into_iter().map(|host| (host.clone(), host)).collect(),
            port: self.agent_port.unwrap_or(DEFAULT_PORT),
            key: None,
            transport: self.transport.map(|name| match name {
                TransportName::Verbs => Transport::Verbs,
                TransportName::Tcp => Transport::Tcp,
                TransportName::Shm => Transport::Shm,
            }),
            adapters: self.adapter.clone(),
            path: VerbsPath {
                gid_index: self.gid_index,
                pkey: self.pkey,
                sl: fabric.sl,
                traffic_class: self.traffic_class,
            },
            load,
            plan: TestPlan { pattern, limits: Limits::new(&load), parallel: usize::MAX },
            start_time: Duration::ZERO,
            stop: Default::default(),
        }
    }

    pub fn key(&self) -> Result<Option<key::SharedKey>> {
        Ok(key::read(self.key_file.as_deref())?)
    }
}

impl LoadArgs {
    pub fn options(&self, fabric: &FabricArgs) -> Result<Option<TeamOptions>> {
        let Some(list) = &self.load else { return Ok(None) };
        let options = self.team.options(expand(list)?, Pattern::Lasting(Duration::ZERO), fabric);
        options.check().map_err(Usage)?;
        Ok(Some(TeamOptions { key: self.team.key()?, ..options }))
    }
}

pub fn expand(list: &str) -> Result<Vec<String>, Usage> {
    host_list::expand(list).map_err(|error| Usage(error.to_string()))
}

impl RunArgs {
    /// All but the key.
    pub fn options(&self, hosts: Vec<String>) -> Result<TeamOptions, Usage> {
        let usage = |problem: &str| Err(Usage(problem.to_owned()));
        let pattern = match self.pattern {
            PatternName::Quick => {
                Pattern::Quick(self.rounds.map_or(QUICK_ROUNDS, NonZeroUsize::get))
            }
            _ if self.rounds.is_some() => return usage("--rounds belongs to --pattern quick"),
            PatternName::Pair if hosts.len() != 2 => {
                return usage("--pattern pair takes exactly two hosts");
            }
            PatternName::Ring => Pattern::Ring,
            PatternName::Pair | PatternName::All => Pattern::All,
        };
        if self.slow_below.is_some_and(|share| !(share > 0.0 && share <= 1.0)) {
            return usage("--slow-below is a fraction above 0 and up to 1, such as 0.8");
        }
        let mut options = self.team.options(hosts, pattern, &self.fabric);
        let (load, plan) = (&mut options.load, &mut options.plan);
        load.duration = self.duration.map_or(load.duration, |duration| duration.0);
        load.size = self.size.unwrap_or(load.size);
        plan.limits.expected = self.expect;
        plan.limits.slow_below = self.slow_below.unwrap_or(plan.limits.slow_below);
        if self.local.is_some() {
            // Two sides that spin on one processor would measure its time slice.
            let has_two_processors =
                std::thread::available_parallelism().is_ok_and(|count| count.get() > 1);
            load.spins &= has_two_processors || self.team.wait.is_some();
            plan.parallel = 1;
            plan.limits.compares = false;
        }
        plan.parallel = self.parallel.map_or(plan.parallel, NonZeroUsize::get);
        options.check().map_err(Usage)?;
        Ok(options)
    }
}

fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let alone = text.trim_matches(['[', ']']).parse().map(|ip: IpAddr| (ip, DEFAULT_PORT).into());
    text.parse()
        .or(alone)
        .map_err(|_| "write an address, such as 0.0.0.0, 10.1.0.7:7642 or [::]:7642".to_owned())
}

fn bytes(text: &str) -> Result<usize, String> {
    let bytes = fabwatch_model::parse_size(text).and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or_else(|| {
        "write a whole number of bytes, or one with K, M or G, which are powers of 1,024".to_owned()
    })
}
