//! The command line.

use std::path::PathBuf;
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use clap::{Args, Parser, Subcommand, ValueEnum};
use fabwatch_model::{Guid, Span};
use fabwatch_sweep::Attribute;
use serde::Deserialize;

use crate::commands::lookup;
use crate::past::{self, PastArgs};

const TARGETS: &str = "A TARGET is a node's name, GUID (0x…) or LID, with :PORT after it for one port; or `all`, `switches` or `hosts`.";

/// The flags that mean nothing beside a file.
pub const LIVE_FLAGS: [&str; 6] = ["device", "port", "port_guid", "sim", "replay", "capture"];

/// Finds the cable, port or job at fault in an InfiniBand or Omni-Path fabric.
#[derive(Debug, Parser)]
#[command(
    name = "fabwatch",
    version,
    max_term_width = 100,
    after_help = "Start with `fabwatch check`, or with no hardware, `fabwatch demo`."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Say what is wrong with the fabric, and what to do
    #[command(after_help = "Exit status: 0 healthy, 1 warning, 2 critical, 3 could not tell.")]
    Check(Box<CheckArgs>),
    /// Check a built-in, simulated fabric with a few faults
    Demo(DemoArgs),
    /// Print every port's counters and, from the second sweep on, their rates
    Sweep(SweepArgs),
    /// Watch the fabric live in the terminal
    Top(Box<crate::commands::top::TopArgs>),
    /// Sweep for ever, and serve metrics, findings and history
    Serve(Box<crate::commands::serve::ServeArgs>),
    /// Tell `serve` that a node or a link is gone, or slower, on purpose
    Retire(crate::commands::retire::RetireArgs),
    /// Set findings of `serve` aside for a time
    #[command(subcommand)]
    Silence(crate::commands::silence::SilenceCommand),
    /// List the hosts, each with its own verdict
    Hosts(lookup::HostsArgs),
    /// List the switches: model, firmware, links, temperature, fans and supplies
    #[command(after_help = TARGETS)]
    Switches(lookup::ListArgs),
    /// List the ports, empty ones too, with their peers and errors
    #[command(after_help = TARGETS)]
    Ports(lookup::PortsArgs),
    /// List the cables: part, serial, light, temperature and error rates
    #[command(after_help = TARGETS)]
    Cables(lookup::ListArgs),
    /// List the subnet managers, and whether they answer
    Managers(lookup::ManagersArgs),
    /// Print a switch's forwarding table
    Routes(lookup::RoutesArgs),
    /// Write all that a vendor asks about a cable, a host or a switch
    #[command(after_help = TARGETS)]
    Ticket(lookup::TicketArgs),
    /// Query what `serve --history` stored: series, the busiest and worst links, events
    #[command(after_help = TARGETS)]
    History(crate::commands::history::HistoryArgs),
    /// Print the nodes and links of the fabric, or of a file
    Topology(TopologyArgs),
    /// Show what changed from one file to another, or to the live fabric
    #[command(after_help = "Exit status: 0 the same, 1 different, 2 trouble.")]
    Diff(crate::commands::diff::DiffArgs),
    /// Follow the routes between two hosts, with each hop's load and health
    #[command(after_help = "Exit status: 0 if every route arrives, 1 if not.")]
    Path(crate::commands::path::PathArgs),
    /// Read one attribute from many nodes at once
    #[command(after_help = format!("{TARGETS} A directed route, such as 0,1,19, will do for the first seven attributes."))]
    Query(QueryArgs),
    /// Set error counters to zero, for every program that reads them
    #[command(after_help = TARGETS)]
    Clear(ClearArgs),
    /// Measure latency and bandwidth between hosts, and name what is slow
    #[command(after_help = crate::commands::probe::STATUSES)]
    Probe(Box<crate::commands::probe::ProbeArgs>),
    /// Say whether this host can manage the fabric, and if not, what to do
    Doctor(crate::commands::doctor::DoctorArgs),
    /// Use the simulator from other programs
    #[command(subcommand)]
    Sim(crate::commands::sim::SimCommand),
    /// Write man pages or shell completions
    #[command(subcommand)]
    Generate(crate::commands::generate::GenerateCommand),
}

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// How long to watch the counters [default: 2s]
    #[arg(long, value_name = "TIME")]
    pub interval: Option<Span>,
    /// List every finding and port in the table, not only the worst
    #[arg(long)]
    pub all: bool,
    /// How to print the result [default: table]
    #[arg(long)]
    pub format: Option<ReportFormat>,
}

#[derive(Debug, Args)]
pub struct DemoArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    /// Serve the page for a fabric with traffic and jobs, until Ctrl-C
    #[arg(long, conflicts_with_all = ["all", "format"])]
    pub web: bool,
    /// Where to serve it [default: 127.0.0.1:9315]
    #[arg(long, value_name = "ADDRESS", requires = "web")]
    pub listen: Option<fabwatch_server::Listen>,
}

#[derive(Debug, Args)]
#[command(group = past::excluding(LIVE_FLAGS.into_iter().chain(["from", "load", "connect"])))]
#[command(group = clap::ArgGroup::new("server").arg("connect").conflicts_with_all(LIVE_FLAGS).conflicts_with_all(["from", "load", "interval", "plan", "accept", "checks", "jobs", "limit"]))]
pub struct CheckArgs {
    /// Judge a snapshot or another tool's dump; with a LATER one, by rates. Files of tables or modules may follow
    #[arg(long, num_args = 1..=8, value_names = ["FILE", "LATER"], conflicts_with_all = LIVE_FLAGS)]
    pub from: Vec<PathBuf>,
    #[command(flatten)]
    pub past: PastArgs,
    #[command(flatten)]
    pub period: crate::commands::timeline::PeriodArgs,
    #[command(flatten)]
    pub server: crate::remote::ConnectArgs,
    /// Print one line. With --hosts, judge only those hosts' own adapters and links
    #[arg(long, conflicts_with_all = ["format", "all", "accept"])]
    pub brief: bool,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    pub request: crate::commands::check::CheckRequest,
    #[command(flatten)]
    pub load: crate::commands::probe::LoadArgs,
    #[command(flatten)]
    pub fabric: FabricArgs,
}

#[derive(Debug, Args)]
pub struct SweepArgs {
    /// How many sweeps to make; 0 goes on until Ctrl-C [default: 1]
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// From the start of one sweep to the start of the next [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub interval: Option<Span>,
    /// On InfiniBand, also read receive errors and discards by cause, which doubles the MADs
    #[arg(long)]
    pub details: bool,
    /// Clear each error counter that reaches this share of its maximum, such as 0.75
    #[arg(long, value_name = "FRACTION")]
    pub clear_at: Option<f64>,
    /// Name at most so many ports a sweep that failed, or that someone cleared [default: 10]
    #[arg(long, value_name = "N")]
    pub log_failures: Option<usize>,
    /// Also write the latest sweep to a snapshot, gzipped if FILE ends in .gz
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// How to print the result [default: table]
    #[arg(long)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub ranking: crate::commands::ranking::RankingArgs,
    #[command(flatten)]
    pub fabric: FabricArgs,
}

#[derive(Debug, Args)]
#[command(group = past::excluding(LIVE_FLAGS.into_iter().chain(["file"])))]
pub struct TopologyArgs {
    /// A snapshot, a plan, or the output of ibnetdiscover, ibdiagnet or opareport; - is standard input
    #[arg(conflicts_with_all = LIVE_FLAGS)]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub past: PastArgs,
    /// How to print the result [default: table]
    #[arg(long)]
    pub format: Option<TopologyFormat>,
    #[command(flatten)]
    pub fabric: FabricArgs,
}

#[derive(Debug, Args)]
pub struct QueryArgs {
    /// What to read
    #[arg(ignore_case = true)]
    pub attribute: AttributeName,
    /// Whom to ask
    #[arg(required = true, value_name = "TARGET")]
    pub targets: Vec<String>,
    /// How to print the result [default: table]
    #[arg(long)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub fabric: FabricArgs,
}

#[derive(Debug, Args)]
pub struct ClearArgs {
    /// Whose counters to clear
    #[arg(required = true, value_name = "TARGET")]
    pub targets: Vec<String>,
    /// Also clear the data, packet and wait counters
    #[arg(long)]
    pub traffic: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// How to print the result [default: table]
    #[arg(long)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub fabric: FabricArgs,
}

// Its `Debug` shows nothing, since it holds the M_Key.
#[derive(Clone, Default, Args)]
#[command(next_help_heading = "Fabric")]
pub struct FabricArgs {
    /// The adapter to use [default: the first with an active InfiniBand or Omni-Path port]
    #[arg(short = 'C', long, value_name = "NAME")]
    pub device: Option<String>,
    /// The adapter's port
    #[arg(short = 'P', long, value_name = "N")]
    pub port: Option<u8>,
    /// The local port with this GUID
    #[arg(long, value_name = "GUID")]
    pub port_guid: Option<Guid>,
    /// Simulate a fabric: ib:HOSTS, opa:HOSTS, rail:HOSTS, xdr:HOSTS, a file of a fabric or a plan, or a scenario.toml
    #[arg(long, value_name = "SPEC", conflicts_with_all = ["device", "port", "port_guid"])]
    pub sim: Option<String>,
    /// Answer from a capture, or from a bundle of `doctor`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["device", "port", "port_guid", "sim"])]
    pub replay: Option<PathBuf>,
    /// Names for GUIDs, in infiniband-diags' format
    #[arg(long, value_name = "FILE")]
    pub node_name_map: Option<PathBuf>,
    /// Read settings from a TOML file; flags win
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Record every MAD in a pcap file, with keys zeroed
    #[arg(long, value_name = "FILE")]
    pub capture: Option<PathBuf>,
    /// The subnet's management key; other users can see a flag, but not the variable
    #[arg(long, value_name = "KEY", env = "FABWATCH_M_KEY", hide_env_values = true)]
    pub m_key: Option<String>,
    /// For a key on each port: the manager's directory with guid2mkey, neighbors and guid2vskey
    #[arg(long, value_name = "DIR")]
    pub key_dir: Option<PathBuf>,
    /// The service level of counter requests, and of a probe over verbs [default: 0; for counters on Omni-Path, the manager's]
    #[arg(long, value_name = "N")]
    pub sl: Option<u8>,
    /// The index of their partition key [default: that of 0xffff]
    #[arg(long, value_name = "N")]
    pub pkey_index: Option<u16>,

    /// Counter requests in flight [default: 128]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub window: Option<u32>,
    /// Counter requests in flight to one node [default: 2]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub node_window: Option<u32>,
    /// Discovery requests (SMPs) in flight [default: 4]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub smp_window: Option<u32>,
    /// The most MADs to send in a second [default: no limit]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub max_rate: Option<u32>,
    /// When to give a counter request up [default: 750ms]
    #[arg(long, value_name = "TIME", help_heading = "Load")]
    pub timeout: Option<Span>,
    /// The least wait before it is sent again [default: 35ms]
    #[arg(long, value_name = "TIME", help_heading = "Load")]
    pub resend_after: Option<Span>,
    /// Instead, send it this many times, evenly over --timeout
    #[arg(long, value_name = "N", help_heading = "Load", conflicts_with = "resend_after")]
    pub attempts: Option<u32>,
    /// When to give an SMP up [default: 800ms]
    #[arg(long, value_name = "TIME", help_heading = "Load")]
    pub smp_timeout: Option<Span>,
    /// The least wait before it is sent again, once SMPs are seen to get lost [default: 10ms]
    #[arg(long, value_name = "TIME", help_heading = "Load")]
    pub smp_resend_after: Option<Span>,
    #[command(flatten)]
    pub scope: crate::scope::ScopeArgs,
}

impl std::fmt::Debug for FabricArgs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FabricArgs").finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ReportFormat {
    Table,
    Json,
    Csv,
    Html,
}

impl From<Format> for ReportFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Table => Self::Table,
            Format::Json => Self::Json,
            Format::Csv => Self::Csv,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum TopologyFormat {
    Table,
    Json,
    Csv,
    Ibnetdiscover,
    Dot,
    Slurm,
}

impl From<Format> for TopologyFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Table => Self::Table,
            Format::Json => Self::Json,
            Format::Csv => Self::Csv,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct AttributeName(pub Attribute);

impl ValueEnum for AttributeName {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<AttributeName>> = LazyLock::new(|| {
            Attribute::NAMES.map(|(attribute, _)| AttributeName(attribute)).to_vec()
        });
        &ALL
    }

    /// The specification's and smpquery's spellings work too.
    fn to_possible_value(&self) -> Option<PossibleValue> {
        let name = self.0.name();
        let short = (self.0 == Attribute::NodeDescription).then(|| "nodedesc".to_owned());
        Some(
            PossibleValue::new(name)
                .aliases([name.replace('-', ""), name.replace('-', "_")].into_iter().chain(short)),
        )
    }
}
