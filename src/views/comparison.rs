//! What changed, and what was planned.

use std::io::{self, Write};

use fabwatch_model::text::{counted, printable};
use fabwatch_model::{Census, Difference, NodeKind, Plan, Source};

use super::style::{pad, widest};

pub fn write_diff(
    out: &mut impl Write,
    [old, new]: [&Source; 2],
    differences: &[Difference],
) -> io::Result<()> {
    if differences.is_empty() {
        return writeln!(out, "No change from {old} to {new}");
    }
    let differences = Vec::from_iter(differences.iter().filter(|it| !it.is_implied));
    writeln!(out, "{} from {old} to {new}\n", counted(differences.len(), "change"))?;
    let width = differences.iter().map(|change| change.kind.name().len()).max().unwrap_or(0);
    differences.iter().try_for_each(|change| {
        writeln!(out, "{:<width$}  {}", change.kind.name(), printable(&change.summary))
    })
}

/// A row for each cable.
pub fn write_plan(out: &mut impl Write, source: &Source, plan: &Plan) -> io::Result<()> {
    let plan = plan.devices();
    let hosts = plan.count(NodeKind::Host);
    let census = Census {
        switches: plan.count(NodeKind::Switch),
        hosts,
        adapters: hosts,
        routers: plan.count(NodeKind::Router),
        links: plan.cables.len(),
    };
    writeln!(out, "Plan in {source}: {census}\n")?;
    let rows: Vec<[String; 4]> = plan
        .cables
        .iter()
        .map(|cable| {
            let [a, b] =
                cable.planned.ends.each_ref().map(|end| printable(&end.to_string()).into_owned());
            let rate = Some(cable.planned.rate.to_string()).filter(|rate| !rate.is_empty());
            [cable.planned.line.to_string(), a, super::or_dash(rate), b]
        })
        .collect();
    let width = widest("PORT", rows.iter().map(|row| &row[1]));
    [["LINE", "PORT", "RATE", "PEER"].map(str::to_owned)].iter().chain(&rows).try_for_each(
        |[line, near, rate, far]| {
            writeln!(out, "{line:>6}  {}  {rate:<8}  {far}", pad(near, width))
        },
    )
}
