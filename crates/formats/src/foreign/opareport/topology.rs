//! `topology.xml`: the cables that an Omni-Path fabric should have.

use fabwatch_model::{Guid, Plan, PlannedCable, PlannedEnd, PortColumn, Technology};

use super::walk;
use crate::foreign::plan::{self, Parsed};
use crate::{LineError, lines};

pub(crate) fn parse(text: &str, start: usize) -> Result<Parsed, LineError> {
    let mut plan = Plan { technology: Some(Technology::OmniPath), ..Plan::default() };
    let (mut cable, mut end) = (PlannedCable::default(), PlannedEnd::default());
    let mut ends = 0;
    walk(text, start, |element| {
        let ["LinkSummary" | "ExternalLinkSummary", "Link", inner @ ..] = element.path else {
            return Ok(());
        };
        let value = element.text.trim();
        match inner {
            [_, ..] if value.is_empty() && inner != ["Port"] => {}
            ["Rate"] => plan::set_rate(&mut cable, value, ""),
            ["Cable", "CableLabel"] => cable.label = Some(value.to_owned()),
            ["Port", "NodeGUID"] => end.guid = Some(Guid(element.number()?)),
            ["Port", "PortGUID"] => end.guid = end.guid.or(Some(Guid(element.number()?))),
            ["Port", "NodeDesc"] => value.clone_into(&mut end.device),
            ["Port", "PortNum"] => end.port = element.number::<u8>()?.to_string(),
            ["Port", "NodeType"] => end.kind = plan::kind(value),
            ["Port"] if end.guid.is_none() && end.device.is_empty() => {
                return Err("this <Port> names no node; add <NodeDesc> or <NodeGUID>".to_owned());
            }
            ["Port"] => {
                if end.port.is_empty() {
                    end.column = PortColumn::Absent;
                }
                cable.ends[ends % 2] = std::mem::take(&mut end);
                ends += 1;
            }
            [] if std::mem::take(&mut ends) != 2 => {
                return Err("a <Link> has two <Port> elements; correct this one".to_owned());
            }
            [] => {
                let cable = PlannedCable { line: element.line, ..std::mem::take(&mut cable) };
                plan::add(&mut plan, cable)?;
            }
            _ => {}
        }
        Ok(())
    })?;
    if plan.cables.is_empty() {
        let message = "this XML has no <LinkSummary> with links; make it with `opareport -o topology` or `opareport -s -o snapshot`";
        return Err(LineError::new(lines::at(text, start), message));
    }
    Ok(plan::with_faulty_cells(plan, Vec::new()))
}
