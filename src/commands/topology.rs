use std::process::ExitCode;

use anyhow::Result;
use fabwatch_formats::{Source, csv, dot, ibnetdiscover, json};
use fabwatch_model::{NodeId, SweepStats, Topology};
use fabwatch_sweep::ib::{Explorer, PortDetail};

use super::print;
use crate::args::{TopologyArgs, TopologyFormat};
use crate::config::Settings;
use crate::exit::note;
use crate::fabric;
use crate::views::{self, Progress};

pub fn run(args: &TopologyArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let format = args.format.unwrap_or(settings.format.into());
    if let Some(path) = &args.file {
        let (mut topology, names) = (fabric::read_topology(path)?, fabric::read_names(&settings)?);
        for id in (0..).map(NodeId).take(topology.node_slots()) {
            let node = topology.node_mut(id);
            node.mapped_name = names.get(&node.guid).cloned();
        }
        return show(format, &Source::File(path.display().to_string()), &topology, None);
    }
    fabric::attach(&settings, |fabric| {
        let progress = Progress::show(format_args!("Discovering {}", fabric.source));
        let explorer = Explorer::discover(&fabric.driver, PortDetail::OneEnd, fabric.names)?;
        drop(progress);
        show(
            format,
            &fabric.source,
            explorer.topology(),
            Some(&fabric.driver.take_stats(fabric.driver.elapsed())),
        )
    })
}

fn show(
    format: TopologyFormat,
    source: &Source,
    topology: &Topology,
    stats: Option<&SweepStats>,
) -> Result<ExitCode> {
    print(|out| match format {
        TopologyFormat::Table => views::topology::write(out, source, topology),
        TopologyFormat::Json => json::write_topology(out, source, topology, stats),
        TopologyFormat::Csv => csv::write_topology(out, source, topology),
        TopologyFormat::Ibnetdiscover => ibnetdiscover::write(out, source, topology),
        TopologyFormat::Dot => dot::write(out, source, topology),
    })?;
    views::topology::gaps(topology).into_iter().for_each(note);
    Ok(ExitCode::SUCCESS)
}
