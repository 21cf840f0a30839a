//! Where a command's fabric comes from: the live one, or what was stored of it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use fabwatch_formats::saved::{self, Contents};
use fabwatch_formats::{LineError, Recording};
use fabwatch_model::text::counted;
use fabwatch_model::{NodeId, Plan, Snapshot, Source, Span, SweepStats, Topology};
use fabwatch_sweep::{Explorer, PortDetail};

use crate::config::Settings;
use crate::exit::{Usage, note};
use crate::fabric;
use crate::past::HistoryAt;
use crate::views::Progress;

const WARNINGS_SHOWN: usize = 10;

#[derive(Debug, Clone, Copy)]
pub enum Input<'a> {
    /// The port or the simulator that the settings name.
    Live,
    File(&'a Path),
    /// One look at a fabric or two, files that add to them, and the time between if the user gave it.
    Files(&'a [PathBuf], Option<Span>),
    Past(HistoryAt<'a>),
}

/// A fabric that is not there to be asked.
#[derive(Debug)]
pub struct Stored {
    pub source: Source,
    /// Without counters its `readings` are empty, and after a single look its `earlier`.
    pub snapshot: Snapshot,
}

#[derive(Debug)]
pub struct Seen {
    pub source: Source,
    pub topology: Arc<Topology>,
    /// Those of the discovery, if there was one.
    pub stats: Option<SweepStats>,
}

impl<'a> Input<'a> {
    pub fn of_files(paths: &'a [PathBuf], gap: Option<Span>) -> Self {
        match paths {
            [] => Self::Live,
            _ => Self::Files(paths, gap),
        }
    }

    /// `None` for the live fabric.
    pub fn stored(self, settings: &Settings) -> Result<Option<Stored>> {
        let mut stored = match self {
            Self::Live => return Ok(None),
            Self::File(path) => Stored::new(path, None, read_fabric(path)?),
            Self::Files(paths, gap) => read_files(paths, gap)?,
            Self::Past(moment) => {
                let sweep = moment.sweep(Duration::ZERO)?;
                Stored { source: sweep.source, snapshot: sweep.snapshot }
            }
        };
        stored.apply_names(settings)?;
        Ok(Some(stored))
    }

    pub fn topology(self, settings: &Settings) -> Result<Seen> {
        if let Self::Past(moment) = self {
            let mut seen = moment.seen()?;
            return apply_names(&mut seen.topology, settings).map(|()| seen);
        } else if let Some(stored) = self.stored(settings)? {
            return Ok(stored.into());
        }
        fabric::attach(settings, |fabric| {
            let _progress = Progress::show(format_args!("Discovering {}", fabric.source));
            let explorer = Explorer::discover(&fabric.driver, PortDetail::OneEnd, fabric.names)?;
            Ok(Seen {
                source: fabric.source,
                topology: Arc::clone(explorer.topology()),
                stats: Some(fabric.driver.take_stats(fabric.driver.elapsed())),
            })
        })
    }
}

impl Stored {
    pub fn new(path: &Path, earlier: Option<&Path>, recording: Recording) -> Self {
        let source = Source::Recording {
            file: path.display().to_string(),
            earlier: earlier.map(|path| path.display().to_string()),
            is_simulated: recording.is_simulated,
        };
        Self { source, snapshot: recording.into_snapshot() }
    }

    pub fn apply_names(&mut self, settings: &Settings) -> Result<()> {
        apply_names(&mut self.snapshot.topology, settings)
    }
}

/// The node name map goes over the names that were stored.
pub fn apply_names(topology: &mut Arc<Topology>, settings: &Settings) -> Result<()> {
    let (names, topology) = (fabric::read_names(settings)?, Arc::make_mut(topology));
    let mut is_used = false;
    for id in (0..).map(NodeId).take(topology.node_slots()) {
        let name = topology.guids(topology.node(id)).find_map(|guid| names.get(&guid));
        if let Some(name) = name {
            topology.node_mut(id).mapped_name = Some(name.clone());
            is_used = true;
        }
    }
    if let Some(path) = &settings.node_name_map
        && !names.is_empty()
        && !is_used
    {
        note(format_args!("{}: none of its GUIDs is in this fabric", path.display()));
    }
    Ok(())
}

/// For a comparison, which would take all that a partial file lacks for gone.
pub fn expect_whole(source: impl Display, topology: &Topology) -> Result<()> {
    if topology.is_partial {
        bail!(
            "{source} lists only part of the fabric, so it cannot be compared; check it alone, or give the whole output of ibnetdiscover, iblinkinfo or `sweep --save`"
        );
    }
    Ok(())
}

impl From<Stored> for Seen {
    fn from(stored: Stored) -> Self {
        Self { source: stored.source, topology: stored.snapshot.topology, stats: None }
    }
}

/// Reads a file of any known format, and tells the user what was passed over in it.
pub fn read(path: &Path) -> Result<Contents> {
    crate::files::will_read(path)?;
    let contents = saved::open(path).with_context(|| path.display().to_string())?;
    match &contents {
        Contents::Fabric(Recording { warnings, .. }) | Contents::Plan(_, warnings) => {
            warn(path, warnings);
        }
        Contents::Tables(_) => {}
    }
    Ok(contents)
}

pub fn warn(path: &Path, warnings: &[LineError]) {
    let path = path.display();
    for warning in warnings.iter().take(WARNINGS_SHOWN) {
        note(format_args!("{path}: {warning}"));
    }
    if warnings.len() > WARNINGS_SHOWN {
        note(format_args!(
            "{path}: and {}",
            counted(warnings.len() - WARNINGS_SHOWN, "more such line")
        ));
    }
}

/// Standard input can be read only once.
pub fn expect_one_stdin<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<(), Usage> {
    match paths.into_iter().filter(|path| *path == Path::new("-")).count() {
        0 | 1 => Ok(()),
        _ => Err(Usage("only one file can be - for standard input; name the other".to_owned())),
    }
}

/// The record of a fabric asks for it to be as it was.
pub fn read_plan(path: &Path) -> Result<Plan> {
    Ok(match read(path)? {
        Contents::Fabric(recording) => Plan::of_topology(&recording.topology),
        Contents::Plan(plan, _) => plan,
        Contents::Tables(_) => return Err(lacks_links(path)),
    })
}

pub fn lacks_links(path: &Path) -> anyhow::Error {
    anyhow!(
        "{}: this has routes but no links; give it to `check --from` after a file of the fabric, such as opensm-subnet.lst, or give the directory of both",
        path.display()
    )
}

fn read_fabric(path: &Path) -> Result<Recording> {
    expect_fabric(path, read(path)?)
}

fn expect_fabric(path: &Path, contents: Contents) -> Result<Recording> {
    match contents {
        Contents::Fabric(recording) => Ok(recording),
        Contents::Tables(_) => Err(lacks_links(path)),
        Contents::Plan(..) => bail!(
            "{}: this is a plan, not a record of a fabric; give it to `fabwatch check --plan`",
            path.display()
        ),
    }
}

/// Tables and modules are added to the last look, wherever they stand among the files.
fn read_files(paths: &[PathBuf], gap: Option<Span>) -> Result<Stored> {
    expect_one_stdin(paths.iter().map(PathBuf::as_path))?;
    // OpenSM leaves its multicast dump empty on a fabric without groups.
    let has_no_groups = |path: &&PathBuf| {
        paths.len() > 1
            && path.extension().is_some_and(|it| it == "mcfdbs")
            && path.metadata().is_ok_and(|it| it.is_file() && it.len() == 0)
    };
    let mut files = Vec::new();
    for path in paths {
        let contents =
            if has_no_groups(&path) { Contents::Tables(Default::default()) } else { read(path)? };
        files.push((path.as_path(), contents));
    }
    let (mut additions, mut looks): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|(_, it)| it.is_addition());
    let (later, contents) = looks.pop().unwrap_or_else(|| additions.remove(0));
    let mut new = expect_fabric(later, contents)?;
    for (path, contents) in additions {
        new.add(contents)
            .map_err(|why| anyhow!("{}: {why} than {}", path.display(), later.display()))?;
    }
    match (looks.pop(), looks.is_empty()) {
        (None, _) => Ok(Stored::new(later, None, new)),
        (Some((earlier, old)), true) => {
            read_pair((earlier, expect_fabric(earlier, old)?), (later, new), gap)
        }
        (Some(_), false) => {
            Err(Usage("--from takes one look at a fabric, or two; leave the others out".to_owned())
                .into())
        }
    }
}

fn read_pair(
    (earlier, old): (&Path, Recording),
    (later, new): (&Path, Recording),
    gap: Option<Span>,
) -> Result<Stored> {
    expect_whole(earlier.display(), &old.topology)?;
    expect_whole(later.display(), &new.topology)?;
    let both = format!("{} and {}", earlier.display(), later.display());
    if old.topology.technology != new.topology.technology
        || old.topology.counterparts(&new.topology).iter().all(Option::is_none)
    {
        bail!("{both} have no node in common; give two files of one fabric");
    }
    let has_counters = !old.readings.is_empty() && !new.readings.is_empty();
    let gap = match (gap, old.time.zip(new.time)) {
        (Some(gap), _) => gap.0,
        (_, Some((old, new))) if new > old => new.duration_since(old).unsigned_abs(),
        (_, Some((old, new))) if new < old => {
            bail!("{both} are of {old} and {new}; give the earlier one first")
        }
        _ if has_counters => bail!(
            "{both} do not tell how far apart they were taken; give that time with --interval"
        ),
        _ => Duration::ZERO,
    };
    let stored = Stored::new(later, Some(earlier), new);
    Ok(Stored { snapshot: stored.snapshot.following(&old.into_snapshot(), gap), ..stored })
}
