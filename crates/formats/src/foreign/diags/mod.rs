//! What `iblinkinfo` and `ibqueryerrors` print. They describe a link alike, and one paste may hold both.

mod errors;
mod link;
mod resolve;

use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{Guid, NodeKind, Topology};

use self::errors::PortErrors;
use self::link::{Link, Place};
use crate::foreign::port_list::{self, Listed};
use crate::{LineError, Recording, lines};

const SUMMARY: &str = "## Summary:";

/// The node that the lines below a heading are about.
#[derive(Debug, Clone, Copy)]
struct Heading<'a> {
    kind: NodeKind,
    /// Only a switch's is given.
    guid: Option<Guid>,
    name: &'a str,
}

#[derive(Default)]
struct Output<'a> {
    /// With their lines.
    links: Vec<(usize, Link<'a>)>,
    errors: Vec<PortErrors<'a>>,
    heading: Option<Heading<'a>>,
    /// The line of ibqueryerrors' summary, and the number of ports with errors that it gives.
    summary: Option<(usize, usize)>,
    is_of_ibqueryerrors: bool,
}

/// Whether only these tools print such a line.
pub(crate) fn is_start(line: &str) -> bool {
    let line = unquoted(line);
    link::is_link(line)
        || errors::is_row(line)
        || errors::heading(line).is_some()
        || (line.starts_with(SUMMARY) && line.contains("nodes checked"))
}

/// Without the marks of a reply to a mail.
fn unquoted(line: &str) -> &str {
    line.trim_start_matches(|c: char| c == '>' || c.is_whitespace())
}

pub(crate) fn parse(text: &str) -> Result<Recording, LineError> {
    let mut output = Output::default();
    for (number, line) in lines::numbered(text) {
        output.add(number, unquoted(line)).map_err(|message| LineError::new(number, message))?;
    }
    if output.links.is_empty() && output.errors.is_empty() && output.summary.is_none() {
        return Err(lines::truncated(lines::last(text), "it ends before the first port"));
    }
    let resolved = resolve::rows(&output.links, &output.errors)?;
    let mut listed = port_list::assemble(&resolved.rows)?;
    let gap = if output.is_of_ibqueryerrors {
        listed.topology.is_partial = true;
        output.missing_errors(lines::last(text))
    } else {
        let gap = missing_links(&listed, &resolved, lines::last(text));
        listed.topology.is_partial = gap.is_some();
        gap
    };
    let Listed { topology, mut warnings, .. } = listed;
    warnings.extend(gap);
    if let Some(line) = resolved.first_without_guid {
        let message = "the GUID of this link's far end is not in the file, so one is made up for it and for each like it; `iblinkinfo -l` gives them";
        warnings.push(LineError::new(line, message));
    }
    let readings = errors::readings(&topology, &output.errors)?;
    Ok(Recording { readings, warnings, ..Recording::new(topology) })
}

impl<'a> Output<'a> {
    fn add(&mut self, number: usize, line: &'a str) -> Result<(), String> {
        if link::is_link(line) {
            let link = self.link(line)?;
            self.links.push((number, link));
        } else if errors::is_row(line) {
            self.is_of_ibqueryerrors = true;
            self.errors.push(PortErrors::parse(number, line, self.heading)?);
        } else if errors::is_continuation(line)
            && let Some(port) = self.errors.last_mut()
        {
            port.add_counters(line)?;
        } else if let Some(heading) = errors::heading(line) {
            self.is_of_ibqueryerrors = true;
            self.heading = Some(heading);
        } else if let Some(heading) = link::heading(line) {
            self.heading = Some(heading);
        } else if line.starts_with("Data Counters for") {
            let cause = "`ibqueryerrors --counters` prints no errors, so there is nothing to judge";
            return Err(format!(
                "{cause}; give the output of `ibqueryerrors --report-port --data`"
            ));
        } else if let Some(count) = errors::ports_in_summary(line) {
            self.is_of_ibqueryerrors = true;
            self.summary = Some((number, count));
        }
        Ok(())
    }

    /// A link's line, with what the lines above it say of its near end.
    fn link(&self, line: &'a str) -> Result<Link<'a>, String> {
        let below_errors = line.strip_prefix("Link info:");
        let mut link = link::parse(below_errors.unwrap_or(line)).ok_or_else(|| {
            let cure = "a link looks like 10 3[  ] ==( 4X 25.78125 Gbps Active/ LinkUp)==> 3 1[  ] \"host\" ( ); if it was wrapped, join its halves";
            format!("cannot read {:?}: {cure}", excerpt(line))
        })?;
        let near = &mut link.near;
        if below_errors.is_some() {
            let port = self.errors.last().filter(|port| port.place.number == near.number);
            let port = port.ok_or("the line of this port's errors is missing above; restore it")?;
            *near = Place { lid: near.lid, ..port.place };
        } else if near.name.is_none() {
            // An adapter's line has its GUID and a switch's does not, so a lost heading shows.
            match (self.heading, near.guid) {
                (Some(heading), _) if heading.guid.is_some() != near.guid.is_some() => {
                    near.guid = near.guid.or(heading.guid);
                    near.name = Some(heading.name);
                    near.kind = Some(heading.kind);
                }
                (_, Some(_)) => near.kind = Some(NodeKind::Host),
                (_, None) => near.kind = Some(NodeKind::Switch),
            }
        }
        Ok(link)
    }

    /// What the user must know of ibqueryerrors' output as a whole.
    fn missing_errors(&self, last_line: usize) -> Option<LineError> {
        let listed = self.errors.iter().filter(|port| !port.is_sum).count();
        match self.summary {
            None => Some(LineError::new(
                last_line,
                "ibqueryerrors' summary is missing; the file is truncated or an excerpt, so more ports may have errors",
            )),
            Some((line, count)) if count > listed => Some(LineError::new(
                line,
                format!(
                    "only {listed} of these {count} ports are listed; the file is truncated or an excerpt"
                ),
            )),
            Some((line, _)) if listed == 0 => Some(LineError::new(
                line,
                "ibqueryerrors found no port with errors, and it lists no others, so there is nothing to judge",
            )),
            Some(_) => None,
        }
    }
}

/// What shows that iblinkinfo's output is not of the whole fabric.
fn missing_links(
    listed: &Listed,
    resolved: &resolve::Resolved<'_>,
    last_line: usize,
) -> Option<LineError> {
    let (line, how) = listed.one_sidedness().or_else(|| {
        let unlisted = switch_ports(&listed.topology).saturating_sub(resolved.switch_ports);
        if listed.topology.link_count() == 0 {
            Some((last_line, "no cable is listed".to_owned()))
        } else if unlisted > 0 {
            Some((last_line, format!("it lacks {} of its switches", counted(unlisted, "port"))))
        } else {
            None
        }
    })?;
    Some(port_list::excerpt_warning(line, &how))
}

fn switch_ports(topology: &Topology) -> usize {
    let switches = topology.nodes().filter(|(_, node)| node.is_switch());
    switches.map(|(_, node)| usize::from(node.port_count)).sum()
}
