use std::process::ExitCode;

use anyhow::{Result, bail};
use fabwatch_mad::wire::ib::{self, DirectedPath};
use fabwatch_mad::wire::opa;
use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{Guid, Selector, Technology};
use fabwatch_sweep::{Attribute, Driver, Explorer, PortDetail, Query, Route};
use rustc_hash::FxHashMap;

use super::{print, select};
use crate::args::QueryArgs;
use crate::config::Settings;
use crate::exit::{Usage, note};
use crate::fabric;
use crate::views::results::{self, Subject};

/// A target that can be asked without a discovery, and its port if it names one.
type Address = (Route, Option<u8>);

pub fn run(args: &QueryArgs) -> Result<ExitCode> {
    let (settings, attribute) = (Settings::load(&args.fabric)?, args.attribute.0);
    fabric::attach(&settings, |fabric| {
        let technology = fabric.driver.technology()?;
        let mut addresses: Vec<Option<Address>> = args
            .targets
            .iter()
            .map(|target| address(target, attribute, technology))
            .collect::<Result<_, _>>()?;
        leave_lids_to_discovery(&fabric.driver, &mut addresses)?;
        let names: Vec<&String> = args
            .targets
            .iter()
            .zip(&addresses)
            .filter(|(_, address)| address.is_none())
            .map(|(target, _)| target)
            .collect();
        let mut asked = locate(
            &fabric.driver,
            attribute,
            &Vec::from_iter(addresses.iter().flatten().copied()),
            &fabric.names,
        )?;
        if !names.is_empty() {
            asked.extend(discover(&fabric.driver, attribute, &names, fabric.names)?);
        }
        let queries: Vec<Query> =
            asked.iter().filter_map(|(_, query)| query.clone().ok()).collect();
        let mut answers = fabwatch_sweep::query(&fabric.driver, attribute, &queries)?.into_iter();
        let rows: Vec<_> = asked
            .into_iter()
            .filter_map(|(subject, query)| {
                Some((subject, query.map_or_else(|why| Some(Err(why)), |_| answers.next())?))
            })
            .collect();

        print(|out| {
            results::write(
                out,
                args.format.unwrap_or(settings.format),
                &fabric.source,
                attribute.name(),
                &rows,
            )
        })?;
        match rows.iter().filter(|(_, answer)| answer.is_err()).count() {
            0 => {}
            failed if failed == rows.len() => bail!("no target gave its {}", attribute.name()),
            failed => note(format_args!("{failed} of {} failed", counted(rows.len(), "query"))),
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn address(
    target: &str,
    attribute: Attribute,
    technology: Technology,
) -> Result<Option<Address>, Usage> {
    let usage = |problem: &str| Usage(format!("cannot ask {:?}: {problem}", excerpt(target)));
    let (node, port) = target
        .rsplit_once([':', '/'])
        .map_or((target, None), |(node, port)| (node, Some(port.parse::<u8>())));
    let Ok(port) = port.transpose() else { return Ok(None) };
    if node == "0" || node.starts_with("0,") {
        let exits: Result<Vec<u8>, _> = node.split(',').skip(1).map(str::parse).collect();
        let path =
            exits.ok().and_then(|exits| DirectedPath::new(&exits).ok()).ok_or_else(|| {
                usage("a directed route is 0 and up to 63 port numbers, such as 0,1,19")
            })?;
        return if attribute.is_smp() {
            Ok(Some((Route::Directed(path), port)))
        } else {
            Err(usage("counters are not reached by directed route; give a LID, a GUID or a name"))
        };
    }
    let highest = match technology {
        Technology::InfiniBand => ib::MAX_UNICAST_LID.into(),
        Technology::OmniPath => opa::MAX_UNICAST_LID,
    };
    match Selector::parse_lid(node) {
        Some(lid) if !(1..=highest).contains(&lid.0) => {
            Err(usage(&format!("a LID is from 1 to {highest}")))
        }
        lid => Ok(lid.map(|lid| (Route::Lid(lid), port))),
    }
}

/// Only a discovery can say who has a LID on a fabric that drops LID-routed SMPs.
fn leave_lids_to_discovery(driver: &Driver, addresses: &mut [Option<Address>]) -> Result<()> {
    let lid_of = |address: &Option<Address>| match address {
        Some((Route::Lid(lid), _)) => Some(*lid),
        _ => None,
    };
    // The local port answers at its LID on any fabric, so two are tried if there are two.
    for lid in Vec::from_iter(addresses.iter().filter_map(lid_of).take(2)) {
        if fabwatch_sweep::drops_lid_routed_smps(driver, Some(lid))? {
            for address in addresses.iter_mut().filter(|address| lid_of(address).is_some()) {
                *address = None;
            }
            break;
        }
    }
    Ok(())
}

type Asked = Vec<(Subject, Result<Query, String>)>;

fn locate(
    driver: &Driver,
    attribute: Attribute,
    addresses: &[Address],
    names: &FxHashMap<Guid, String>,
) -> Result<Asked> {
    let mut asked = Vec::new();
    let places =
        fabwatch_sweep::locate(driver, &Vec::from_iter(addresses.iter().map(|(route, _)| *route)))?;
    for (&(route, port), place) in addresses.iter().zip(places) {
        let guid = place.as_ref().ok().map(|place| place.guid);
        let subject = Subject {
            guid,
            name: guid.and_then(|guid| names.get(&guid).cloned()),
            route: Some(route),
            port: if attribute.is_per_port() { port } else { None },
        };
        match place {
            Err(why) => asked.push((subject, Err(why))),
            Ok(_) if !attribute.is_per_port() => {
                asked.push((subject, Ok(Query { route: Some(route), port: 0 })))
            }
            Ok(place) => {
                let ports = port.map_or(place.ports, |port| port..=port);
                asked.extend(ports.map(|port| {
                    (
                        Subject { port: Some(port), ..subject.clone() },
                        Ok(Query { route: Some(route), port }),
                    )
                }));
            }
        }
    }
    Ok(asked)
}

fn discover(
    driver: &Driver,
    attribute: Attribute,
    targets: &[&String],
    names: FxHashMap<Guid, String>,
) -> Result<Asked> {
    let explorer = Explorer::discover(driver, PortDetail::OneEnd, names)?;
    let (topology, mut ports) =
        (explorer.topology(), select(explorer.topology(), targets.iter().copied())?);
    if !attribute.is_per_port() {
        ports.dedup_by_key(|port| topology.port(*port).node);
    }
    let addresses = fabwatch_sweep::Addresses::new(topology);
    let ask = |id| {
        // A directed route needs no subnet manager, and cannot reach the wrong node.
        let route = if attribute.is_smp() {
            explorer.path_to(id).map(Route::Directed)
        } else {
            addresses.of(topology.agent_of(id)).ok().map(Route::Lid)
        };
        let subject = Subject::of(topology, id);
        (
            Subject { port: if attribute.is_per_port() { subject.port } else { None }, ..subject },
            Ok(Query { route, port: topology.port(id).number }),
        )
    };
    Ok(ports.into_iter().map(ask).collect())
}
