//! ibdm's topology file, which `ibdiagnet -t` reads: a system, and under it each of its cables.

use fabwatch_model::text::excerpt;
use fabwatch_model::{NodeKind, Plan, PlannedCable, PlannedEnd, PlannedRate, Technology};

use super::Parsed;
use crate::{LineError, lines};

/// How the types of switches begin. Any other type may be anything.
const SWITCH_TYPES: [&str; 8] = ["MTS", "MSX", "MSB", "MQM", "MCS", "SX", "SW", "IS"];

pub(crate) fn is_cable(line: &str) -> bool {
    line.contains("->") && cable(without_comment(line)).is_some()
}

pub(crate) fn parse(text: &str) -> Result<Parsed, LineError> {
    let mut plan = Plan { technology: Some(Technology::InfiniBand), ..Plan::default() };
    // The system's type, its name, and its line until it has a cable.
    let mut system: Option<(&str, &str, Option<usize>)> = None;
    let mut warnings = Vec::new();
    let unfinished = lines::unfinished(text);
    for (number, whole) in lines::numbered(text) {
        let (line, at_line) = (without_comment(whole), |message| LineError::new(number, message));
        let words: Vec<&str> = line.split_whitespace().take(3).collect();
        match words[..] {
            [] => {}
            [_, arrow, ..] if arrow.starts_with('-') && !line.starts_with("DR path") => {
                let (port, rate, [far_type, far_name, far_port]) =
                    cable(line).ok_or_else(|| {
                        let cure = "a cable looks like P1 -> MT23108 host1 P1";
                        at_line(format!("cannot read {:?}: {cure}", excerpt(line)))
                    })?;
                // `L1` and `P` are what a cut leaves of `L1/P2` and `P2`.
                if unfinished == Some(number)
                    && !far_port
                        .rsplit('/')
                        .next()
                        .is_some_and(|last| last.len() > 1 && last.starts_with('P'))
                {
                    return Err(lines::truncated(number, "it ends in the middle of this line"));
                }
                let (kind, name, bare) = system.as_mut().ok_or_else(|| {
                    at_line("this cable belongs to no system; put TYPE NAME above it".to_owned())
                })?;
                *bare = None;
                let ends = [end(kind, name, port), end(far_type, far_name, far_port)];
                let cable = PlannedCable { ends, rate, line: number, ..PlannedCable::default() };
                super::add(&mut plan, cable).map_err(at_line)?;
            }
            [kind, name] | [kind, name, _]
                if words.get(2).is_none_or(|third| third.starts_with("CFG:")) && is_type(kind) =>
            {
                system = Some((kind, name, Some(number)));
            }
            // Before the first cable it is a banner.
            _ if plan.cables.is_empty() || lines::is_prompt(whole) => {}
            [_] if unfinished == Some(number) => {
                return Err(lines::truncated(number, "it ends in the middle of this line"));
            }
            _ => {
                warnings.push(at_line(format!("{:?} is no system or cable", excerpt(line))));
                // The cables below may be those of a system whose line is damaged.
                if words.first().is_some_and(|word| is_type(word)) {
                    system = None;
                }
            }
        }
    }
    if let Some((.., Some(line))) = system
        && !text.ends_with('\n')
    {
        return Err(lines::truncated(line, "it ends before this system's cables"));
    }
    Ok(super::with_faulty_cells(plan, warnings))
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default()
}

fn is_type(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn end(system_type: &str, name: &str, port: &str) -> PlannedEnd {
    let kind = match system_type {
        _ if system_type.starts_with("HCA") => Some(NodeKind::Host),
        _ if SWITCH_TYPES.iter().any(|start| system_type.starts_with(start)) => {
            Some(NodeKind::Switch)
        }
        _ => None,
    };
    PlannedEnd { device: name.to_owned(), kind, port: port.to_owned(), ..PlannedEnd::default() }
}

/// `P1 -4x-25G-> TYPE NAME P7`, where the width and the lane's speed may be left out.
fn cable(line: &str) -> Option<(&str, PlannedRate, [&str; 3])> {
    let words: Vec<&str> = line.split_whitespace().take(6).collect();
    let [port, arrow, far_type, far_name, far_port] = words[..] else { return None };
    let mut rate = PlannedRate::default();
    for part in arrow.strip_suffix("->")?.split('-').filter(|part| !part.is_empty()) {
        match part.strip_suffix(['x', 'X']) {
            Some(width) => rate.width = Some(width.parse().ok()?),
            None => {
                rate.speed =
                    Some(crate::foreign::ibdiagnet::lane_speed(part.trim_end_matches('G'))?)
            }
        }
    }
    far_port.contains(|c: char| c.is_ascii_digit()).then_some((
        port,
        rate,
        [far_type, far_name, far_port],
    ))
}
