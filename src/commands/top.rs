//! `top`: where its documents come from, and what the terminal can show.

use crate::remote::ConnectArgs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use fabwatch_health::HoldTimes;
use fabwatch_health::scores::SortKey;
use fabwatch_model::{Span, When};
use fabwatch_monitor::{LivePolicy, Monitor, Options};
use fabwatch_top::{App, Look};
use fabwatch_view::{Documents, LinkQuery, SweepCache, SweepView};

use super::ranking::sort_keys;
use crate::args::{FabricArgs, LIVE_FLAGS};
use crate::config::Settings;
use crate::exit::Usage;
use crate::fabric;
use crate::input::{Input, Stored};
use crate::policy::{self, LivePolicyArgs};
use crate::views::Progress;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(2);
const LEAST_INTERVAL: Duration = Duration::from_millis(100);
/// How often our own sweeps are looked for.
const OWN_PERIOD: Duration = Duration::from_millis(100);

#[derive(Debug, Args)]
#[command(group = clap::ArgGroup::new("elsewhere").args(["connect", "history", "from"]).conflicts_with_all(LIVE_FLAGS))]
#[command(group = clap::ArgGroup::new("server").arg("connect").conflicts_with_all(["limit", "plan", "jobs", "nodes", "checks"]))]
pub struct TopArgs {
    #[command(flatten)]
    server: ConnectArgs,
    /// Look through what `serve --history` stored
    #[arg(long, value_name = "DIR", conflicts_with = "node_name_map")]
    history: Option<PathBuf>,
    /// Look at a file that `check --from` takes; with a LATER one, at the rates between them
    #[arg(long, num_args = 1..=2, value_names = ["FILE", "LATER"], action = clap::ArgAction::Set)]
    from: Vec<PathBuf>,
    /// Begin paused at this time, such as 03:15 or '8h ago'
    #[arg(long, value_name = "TIME", requires = "elsewhere", conflicts_with = "from")]
    at: Option<When>,
    /// How often to sweep, or to ask for news [default: 2s]
    #[arg(long, value_name = "TIME")]
    interval: Option<Span>,
    /// Begin at the links, sorted by this figure
    #[arg(long, value_name = "KEY", ignore_case = true, value_parser = sort_keys())]
    sort: Option<SortKey>,
    /// Begin at the links of a group, a node or a host list
    #[arg(long, value_name = "GROUP")]
    group: Option<String>,
    /// Begin at the links of a virtual fabric, or of one lane such as vl15
    #[arg(long, value_name = "NAME")]
    virtual_fabric: Option<String>,
    /// Use no colour, as when NO_COLOR is set
    #[arg(long)]
    no_color: bool,
    /// Draw with ASCII characters alone
    #[arg(long)]
    ascii: bool,
    #[command(flatten)]
    policy: LivePolicyArgs,
    #[command(flatten)]
    fabric: FabricArgs,
}

pub fn run(args: &TopArgs) -> Result<ExitCode> {
    let term = std::env::var("TERM").unwrap_or_default();
    if !io::stdout().is_terminal() || term == "dumb" {
        let problem = "top needs a terminal (over ssh, give it -t); `fabwatch sweep --sort utilization` prints a list";
        return Err(Usage(problem.to_owned()).into());
    }
    let settings = Settings::load(&args.fabric)?;
    let policy = policy::load_live(&args.policy, &settings, HoldTimes::default(), None)?;
    let look = Look {
        has_colour: !args.no_color && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()),
        is_ascii: args.ascii || term == "linux" || term.starts_with("vt"),
        zone: jiff::tz::TimeZone::system(),
    };
    let query = LinkQuery {
        sort: args.sort.unwrap_or_default(),
        group: args.group.clone(),
        virtual_fabric: args.virtual_fabric.clone(),
        ..LinkQuery::default()
    };
    let links = (args.sort.is_some() || query != LinkQuery::default()).then(|| query.clone());
    let at = args.at.map(|when| when.0);
    let app = App::new(at, links, args.history.is_some() || !args.from.is_empty());
    let show = |documents: Arc<dyn Documents>, period| {
        fabwatch_top::run(app, documents, period, &look).context("cannot use the terminal")
    };
    let period = args.interval.map_or(DEFAULT_INTERVAL, |span| span.0).max(LEAST_INTERVAL);

    let cache = Arc::new(SweepCache::default());
    if let Some(remote) = args.server.remote()? {
        let progress = Progress::show(format_args!("Connecting to {}", remote.url));
        remote.greet()?;
        drop(progress);
        show(Arc::new(remote), period)?;
    } else if args.history.is_some() {
        cache.set_history(args.history.clone(), policy.fixed());
        cache.links(at, &query, 0, 0)?;
        show(cache, period)?;
    } else if let Some(Stored { source, snapshot }) =
        Input::of_files(&args.from, args.interval).stored(&settings)?
    {
        policy.fixed().validate(&snapshot.topology)?;
        cache.push(SweepView::assessed(source, snapshot, policy.current()));
        show(cache, period)?;
    } else {
        let interval = args.interval.or(settings.interval).map_or(DEFAULT_INTERVAL, |span| span.0);
        sweep(&settings, interval, (&cache, &policy), &query, || show(cache.clone(), OWN_PERIOD))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Sweeps on another thread for as long as `show` runs.
fn sweep(
    settings: &Settings,
    interval: Duration,
    (cache, policy): (&SweepCache, &LivePolicy),
    query: &LinkQuery,
    show: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if interval < LEAST_INTERVAL {
        let problem = "--interval (`interval` in a configuration) must be 100ms or more for `top`";
        return Err(Usage(problem.to_owned()).into());
    }
    fabric::attach(settings, |fabric| {
        let (source, stop) = (&fabric.source, &*fabric.interrupt.stop);
        let pace = if fabric.virtual_start.is_some() { interval } else { Duration::ZERO };
        let options = Options { details: settings.details, ..fabric.options(settings, interval) };
        let progress = Progress::show(format_args!("Discovering {source}"));
        let monitor = Monitor::start(fabric.driver, options)?;
        drop(progress);
        policy.fixed().validate(monitor.topology())?;
        SweepView::validate(query, monitor.topology(), policy.fixed())
            .map_err(|why| Usage(why.to_string()))?;
        std::thread::scope(|scope| {
            scope.spawn(|| fabwatch_top::sweep(monitor, source, (cache, policy), pace, stop));
            let shown = show();
            stop.store(true, Ordering::SeqCst);
            shown
        })
    })
}
