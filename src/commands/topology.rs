use std::process::ExitCode;

use anyhow::Result;
use fabwatch_formats::{csv, dot, ibnetdiscover, json};

use super::print;
use crate::args::{TopologyArgs, TopologyFormat};
use crate::config::Settings;
use crate::exit::note;
use crate::input::{Input, Seen};
use crate::views;

pub fn run(args: &TopologyArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let format = args.format.unwrap_or(settings.format.into());
    let input = args.file.as_deref().map_or(Input::Live, Input::File);
    let Seen { source, topology, stats } = &input.topology(&settings)?;
    let stats = stats.as_ref();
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
