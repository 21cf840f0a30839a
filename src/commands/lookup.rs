//! `hosts`, `switches`, `ports`, `cables`, `managers`, `routes` and `ticket`.

use fabwatch_view::Documents;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args, ValueEnum};
use fabwatch_health::Policy;
use fabwatch_model::{Check, FabricStatus, Snapshot, Span};
use fabwatch_monitor::Monitor;
use fabwatch_view::{Keep, Listed, Listing, Lookup, SweepView};

use super::{diagnosis, print};
use crate::args::{FabricArgs, Format, LIVE_FLAGS};
use crate::config::Settings;
use crate::input::{self, Input, Stored};
use crate::past::PastArgs;
use crate::remote::ConnectArgs;
use crate::{policy, views};

/// Where the fabric comes from.
#[derive(Debug, Args)]
#[command(group = ArgGroup::new("elsewhere").args(["connect", "history", "from"]).conflicts_with_all(LIVE_FLAGS))]
#[command(group = ArgGroup::new("moment").args(["at"]).conflicts_with_all(LIVE_FLAGS).conflicts_with_all(["connect", "from"]))]
pub struct SourceArgs {
    /// Take the fabric from a file that `check --from` takes; may be repeated
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    #[command(flatten)]
    past: PastArgs,
    #[command(flatten)]
    server: ConnectArgs,
    #[command(flatten)]
    fabric: FabricArgs,
}

#[derive(Debug, Args)]
pub struct ListArgs {
    /// Only these [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// How to print the result [default: table]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Debug, Args)]
pub struct ManagersArgs {
    /// How to print the result [default: table]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Debug, Args)]
pub struct RoutesArgs {
    /// A switch's name, GUID (0x…) or LID
    switch: String,
    #[command(flatten)]
    rest: ManagersArgs,
}

#[derive(Debug, Args)]
pub struct PortsArgs {
    /// Only the ports without a link
    #[arg(long)]
    down: bool,
    /// Only those with an error counter above zero
    #[arg(long, conflicts_with = "down")]
    errors: bool,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum HostsFormat {
    Table,
    Json,
    Csv,
    Hostlist,
}

#[derive(Debug, Args)]
pub struct HostsArgs {
    /// Only these, as in 'gpu[001-064]' [default: all]
    #[arg(value_name = "LIST")]
    targets: Vec<String>,
    /// Only those with a fault of their own adapters or links, or a broken route to them
    #[arg(long)]
    unhealthy: bool,
    /// Only those that are known to have none
    #[arg(long, conflicts_with = "unhealthy")]
    healthy: bool,
    /// How to print the result; `scontrol` takes a hostlist [default: table]
    #[arg(long)]
    format: Option<HostsFormat>,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum TicketFormat {
    Text,
    Html,
    Json,
}

#[derive(Debug, Args)]
pub struct TicketArgs {
    /// A port, a host or a switch
    target: String,
    /// How to print it
    #[arg(long, default_value = "text")]
    format: TicketFormat,
    #[command(flatten)]
    source: SourceArgs,
}

pub fn list(what: Listed, args: &ListArgs) -> Result<ExitCode> {
    show(&Lookup { what, targets: args.targets.clone(), only: None }, args.format, &args.source)
}

pub fn managers(args: &ManagersArgs) -> Result<ExitCode> {
    show(
        &Lookup { what: Listed::Managers, targets: Vec::new(), only: None },
        args.format,
        &args.source,
    )
}

pub fn routes(RoutesArgs { switch, rest }: &RoutesArgs) -> Result<ExitCode> {
    show(
        &Lookup { what: Listed::Routes, targets: vec![switch.clone()], only: None },
        rest.format,
        &rest.source,
    )
}

pub fn ports(args: &PortsArgs) -> Result<ExitCode> {
    let only = args.down.then_some(Keep::Down).or(args.errors.then_some(Keep::Errors));
    show(
        &Lookup { what: Listed::Ports, targets: args.list.targets.clone(), only },
        args.list.format,
        &args.list.source,
    )
}

pub fn hosts(args: &HostsArgs) -> Result<ExitCode> {
    let only = args.unhealthy.then_some(Keep::Unhealthy).or(args.healthy.then_some(Keep::Healthy));
    let lookup = Lookup { what: Listed::Hosts, targets: args.targets.clone(), only };
    let format = match args.format {
        Some(HostsFormat::Hostlist) => {
            let listing = look_up(&lookup, &args.source, &Settings::load(&args.source.fabric)?)?;
            return print(|out| views::listing::write_host_list(out, &listing))
                .map(|()| ExitCode::SUCCESS);
        }
        Some(HostsFormat::Table) => Some(Format::Table),
        Some(HostsFormat::Json) => Some(Format::Json),
        Some(HostsFormat::Csv) => Some(Format::Csv),
        None => None,
    };
    show(&lookup, format, &args.source)
}

pub fn ticket(args: &TicketArgs) -> Result<ExitCode> {
    let lookup = Lookup { what: Listed::Ticket, targets: vec![args.target.clone()], only: None };
    let listing = look_up(&lookup, &args.source, &Settings::load(&args.source.fabric)?)?;
    print(|out| match args.format {
        TicketFormat::Text => views::ticket::write_text(out, &args.target, &listing),
        TicketFormat::Html => views::ticket::write_html(out, &args.target, &listing),
        TicketFormat::Json => views::listing::write(out, Format::Json, lookup.what, &listing),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn show(lookup: &Lookup, format: Option<Format>, source: &SourceArgs) -> Result<ExitCode> {
    let settings = Settings::load(&source.fabric)?;
    let listing = look_up(lookup, source, &settings)?;
    print(|out| {
        views::listing::write(out, format.unwrap_or(settings.format), lookup.what, &listing)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn look_up(lookup: &Lookup, source: &SourceArgs, settings: &Settings) -> Result<Listing> {
    if let Some(remote) = source.server.remote()? {
        return Ok(remote.look_up(None, lookup)?);
    }
    let policy =
        Policy { plan: policy::plan(None, settings)?, ..policy::without_files(settings, &[])? };
    let (source, snapshot, assessment) = if let Some(moment) = source.past.moment() {
        let mut sweep = moment.sweep(Duration::ZERO)?;
        input::apply_names(&mut sweep.snapshot.topology, settings)?;
        let assessment = moment.report(&sweep, Duration::ZERO, &policy, settings)?;
        if let (Some(problem), Listed::Hosts) = (&assessment.problem, lookup.what) {
            anyhow::bail!("no host can be judged, since {problem}; ask for another time with --at");
        }
        (sweep.source, sweep.snapshot, assessment)
    } else {
        let Stored { source, snapshot } =
            match Input::of_files(&source.from, None).stored(settings)? {
                Some(stored) => stored,
                None => read_live(lookup, &policy, settings)?,
            };
        let assessment = fabwatch_health::assess(&snapshot, &policy);
        (source, snapshot, assessment)
    };
    let status = FabricStatus::of(&assessment, &snapshot).into();
    Ok(SweepView::new(source, snapshot, status, Arc::new(policy)).look_up(lookup)?)
}

/// Reads no more than the listing shows. Only a verdict needs a watch.
fn read_live(lookup: &Lookup, policy: &Policy, settings: &Settings) -> Result<Stored> {
    let needs_watch = matches!(lookup.what, Listed::Hosts | Listed::Ticket);
    let read = |monitor: &mut Monitor| -> Result<Snapshot> {
        let only = |checks: &[Check]| Policy { checks: Some(checks.to_vec()), ..policy.clone() };
        if lookup.what == Listed::Hosts {
            return Ok(monitor.assess_once(policy)?.0);
        }
        let topology = Arc::clone(monitor.topology());
        let ports = lookup.ports(&topology)?;
        let mut snapshot =
            if needs_watch { monitor.watch_once()? } else { monitor.next_snapshot()? };
        match lookup.what {
            Listed::Routes => ports
                .first()
                .into_iter()
                .try_for_each(|port| monitor.read_table(topology.port(*port).node))?,
            Listed::Managers => monitor.read_managers(policy)?,
            Listed::Switches => monitor.read_ahead(&only(&[Check::Chassis]))?,
            Listed::Cables if lookup.targets.is_empty() => {
                monitor.read_ahead(&only(&[Check::Physical]))?
            }
            Listed::Cables | Listed::Ticket => monitor.measure_closely(&ports)?,
            Listed::Ports | Listed::Hosts => monitor.inspect_empty_ports(policy)?,
        }
        monitor.add_answers(&mut snapshot);
        Ok(snapshot)
    };
    let (source, snapshot) =
        diagnosis::watch(settings, (!needs_watch).then(Span::default), |monitor, _| read(monitor))?;
    Ok(Stored { source, snapshot })
}
