use std::io::{self, BufRead, Read, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use fabwatch_model::text::{counted, printable};
use fabwatch_model::{PortId, Selector, Topology};
use fabwatch_sweep::{ClearScope, Explorer, PortDetail};

use super::{print, select};
use crate::args::ClearArgs;
use crate::config::Settings;
use crate::exit::Usage;
use crate::fabric;
use crate::views::results::{self, Subject};

pub fn run(args: &ClearArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let (scope, what) = if args.traffic {
        (ClearScope::Everything, "all counters")
    } else {
        (ClearScope::Errors, "the error counters")
    };
    fabric::attach(&settings, |fabric| {
        let explorer = Explorer::discover(&fabric.driver, PortDetail::OneEnd, fabric.names)?;
        let topology = explorer.topology();
        let ports = select(topology, &args.targets)?;
        let selector = Selector::new(topology);
        for target in &args.targets {
            selector.expect_unique_names(target).context("nothing was cleared")?;
        }
        refuse_port_as_lid(topology, &args.targets, &ports)?;
        let place = match ports[..] {
            [] => bail!("the targets have no linked port, so there is nothing to clear"),
            [port] => printable(&topology.port_label(port)).into_owned(),
            _ => counted(ports.len(), "port"),
        };
        if !args.yes {
            fabric.driver.port.drain();
            let question = format!(
                "Clear {what} of {place} in {}? Every other tool loses them too. [y/N] ",
                fabric.source
            );
            if !fabric.interrupt.while_idle(|| confirm(&question))? {
                bail!("nothing was cleared; answer y, or give --yes");
            }
        }
        let outcomes = fabwatch_sweep::clear(&fabric.driver, &explorer, &ports, scope)?;
        let failed = outcomes.iter().filter(|outcome| outcome.is_err()).count();
        let rows: Vec<_> = ports
            .iter()
            .zip(outcomes)
            .map(|(port, outcome)| (Subject::of(topology, *port), outcome))
            .collect();
        print(|out| {
            results::write_cleared(
                out,
                args.format.unwrap_or(settings.format),
                &fabric.source,
                what,
                &rows,
            )
        })?;
        if failed > 0 {
            bail!(
                "{failed} of {} did not confirm; run `fabwatch check` to see why",
                counted(ports.len(), "port")
            );
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// To `perfquery`, `651 7` is one port. Here it would be a whole switch, and whoever has LID 7.
fn refuse_port_as_lid(
    topology: &Topology,
    targets: &[String],
    ports: &[PortId],
) -> Result<(), Usage> {
    let ([node, number], Some(first)) = (targets, ports.first()) else { return Ok(()) };
    let switch = topology.node_of(*first);
    let is_port = number.parse().is_ok_and(|number| switch.port(number).is_some());
    if !is_port || !switch.is_switch() || node.contains([':', '/', ',']) {
        return Ok(());
    }
    Err(Usage(format!(
        "nothing was cleared; for one port write {node}:{number}, and for that switch and LID {number} write {node},{number}"
    )))
}

fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question}")?;
    let mut answer = Vec::new();
    io::stdin().lock().take(64).read_until(b'\n', &mut answer)?;
    if !answer.ends_with(b"\n") {
        writeln!(io::stderr())?;
    }
    Ok(matches!(&*answer.trim_ascii().to_ascii_lowercase(), b"y" | b"yes"))
}
