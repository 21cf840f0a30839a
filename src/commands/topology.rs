use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use fabwatch_formats::saved::Contents;
use fabwatch_formats::{comparison, csv, dot, ibnetdiscover, json, slurm};
use fabwatch_model::{Plan, Source};

use super::print;
use crate::args::{TopologyArgs, TopologyFormat};
use crate::config::Settings;
use crate::exit::note;
use crate::input::{self, Input, Seen, Stored};
use crate::views;

pub fn run(args: &TopologyArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let format = args.format.unwrap_or(settings.format.into());
    let Seen { source, topology, stats } = &match &args.file {
        None => args.past.moment().map_or(Input::Live, Input::Past).topology(&settings)?,
        Some(path) => match input::read(path)? {
            Contents::Plan(plan, _) => return show_plan(format, path, &plan),
            Contents::Tables(_) => return Err(input::lacks_links(path)),
            Contents::Fabric(recording) => {
                let mut stored = Stored::new(path, None, recording);
                stored.apply_names(&settings)?;
                Seen::from(stored)
            }
        },
    };
    let stats = stats.as_ref();
    print(|out| match format {
        TopologyFormat::Table => views::topology::write(out, source, topology),
        TopologyFormat::Json => json::write_topology(out, source, topology, stats),
        TopologyFormat::Csv => csv::write_topology(out, source, topology),
        TopologyFormat::Ibnetdiscover => ibnetdiscover::write(out, source, topology),
        TopologyFormat::Dot => dot::write(out, source, topology),
        TopologyFormat::Slurm => slurm::write(out, source, topology),
    })?;
    if format == TopologyFormat::Slurm {
        slurm::gap(topology).into_iter().for_each(note);
    }
    views::topology::gaps(topology).into_iter().for_each(note);
    Ok(ExitCode::SUCCESS)
}

fn show_plan(format: TopologyFormat, path: &Path, plan: &Plan) -> Result<ExitCode> {
    let source = &Source::File(path.display().to_string());
    let contradiction = fabwatch_health::plan_contradiction(plan);
    match format {
        TopologyFormat::Table => print(|out| views::comparison::write_plan(out, source, plan))?,
        TopologyFormat::Json => {
            print(|out| comparison::write_plan_json(out, source, plan, contradiction.as_ref()))?
        }
        TopologyFormat::Csv => print(|out| comparison::write_plan_csv(out, source, plan))?,
        _ => bail!(
            "{0}: a plan prints as a table, JSON or CSV; for the other formats, build it with --sim {0}",
            path.display()
        ),
    }
    for finding in contradiction.iter() {
        note(format_args!("{}: {}", path.display(), finding.summary));
    }
    Ok(ExitCode::SUCCESS)
}
