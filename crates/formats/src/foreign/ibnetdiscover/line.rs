//! The grammar of one line.

use fabwatch_model::text::excerpt;
use fabwatch_model::{Guid, Lid, LinkRate, NodeKind};

use crate::foreign::assembly::infiniband_lid;

#[derive(Debug)]
pub(super) enum Line<'a> {
    /// `devid=0x1017`, and the like, about the node that follows.
    Property(Property, u64),
    Node(NodeLine<'a>),
    Port(PortLine<'a>),
    /// The node and port GUIDs of the host that made the file.
    Origin(Guid, Guid),
    /// The heading that only `--grouping` prints.
    NonChassisNodes,
    /// Comments, headings, and warnings that were captured with the output.
    Other,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Property {
    Vendor,
    Device,
    SystemGuid,
    NodeGuid,
}

#[derive(Debug)]
pub(super) struct NodeLine<'a> {
    pub(super) kind: NodeKind,
    pub(super) port_count: u8,
    pub(super) id: &'a str,
    pub(super) comment: Comment<'a>,
}

#[derive(Debug)]
pub(super) struct PortLine<'a> {
    pub(super) number: u8,
    /// What is in brackets or parentheses after the number: a panel label, an adapter's GUID, or both.
    pub(super) first_note: Option<&'a str>,
    pub(super) last_note: Option<&'a str>,
    pub(super) far_id: &'a str,
    pub(super) far_number: u8,
    /// Of an adapter's or a router's port.
    pub(super) far_guid: Option<Guid>,
    pub(super) comment: Comment<'a>,
}

/// What follows `#`. A description may itself hold quotes, so it runs to the last one.
#[derive(Debug, Default)]
pub(super) struct Comment<'a> {
    pub(super) before: &'a str,
    pub(super) description: Option<&'a str>,
    pub(super) after: &'a str,
}

impl<'a> Comment<'a> {
    fn parse(rest: &'a str) -> Self {
        let text = rest.split_once('#').map_or("", |(_, comment)| comment);
        match text.split_once('"').and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?)))
        {
            Some((before, (description, after))) => {
                Self { before, description: Some(description), after }
            }
            None => Self { after: text, ..Self::default() },
        }
    }

    /// Whether it has a description's opening quote but not its closing one.
    pub(super) fn is_broken(&self) -> bool {
        self.description.is_none() && self.after.contains('"')
    }

    /// Whether it has a rate, or says that it does not know it.
    pub(super) fn is_complete(&self) -> bool {
        self.rate().is_some() || self.after.contains("???")
    }

    /// `None` also for the `???` of a speed that ibnetdiscover did not know.
    pub(super) fn rate(&self) -> Option<LinkRate> {
        self.after.split_whitespace().find_map(|word| word.parse().ok())
    }
}

/// The LID and LMC in `lid 7 lmc 0`.
pub(super) fn address(text: &str) -> (Option<Lid>, u8) {
    let after = |key| text.split_whitespace().skip_while(|word| *word != key).nth(1);
    let lid = after("lid").and_then(|lid| lid.parse().ok());
    (
        lid.and_then(infiniband_lid),
        after("lmc").and_then(|lmc| lmc.parse().ok()).filter(|lmc| *lmc < 8).unwrap_or(0),
    )
}

/// Whether only this format has such a line.
pub(crate) fn is_start(line: &str) -> bool {
    match parse(line) {
        Ok(Line::Node(node)) => !node.id.starts_with(','),
        Ok(Line::Property(..) | Line::Origin(..)) => true,
        _ => false,
    }
}

pub(super) fn parse(line: &str) -> Result<Line<'_>, String> {
    let line = line.trim();
    if let Some(comment) = line.strip_prefix('#') {
        return Ok(origin(comment).unwrap_or(Line::Other));
    }
    if line == "Non-Chassis Nodes" {
        return Ok(Line::NonChassisNodes);
    }
    // A shell's `[1]+ Done` and a prompt's `[root@host ~]#` are no ports.
    if line.strip_prefix('[').is_some_and(|rest| {
        let (inside, after) = rest.split_once(']').unwrap_or((rest, ""));
        inside.trim().bytes().all(|byte| byte.is_ascii_digit()) && !after.starts_with(['+', '-'])
    }) {
        let cure = "a port's line looks like [1] \"S-0002c9030004e938\"[7]";
        return port(line)
            .map(Line::Port)
            .ok_or_else(|| format!("cannot read {:?}: {cure}", excerpt(line)));
    }
    let (word, rest) =
        line.split_at(line.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(line.len()));
    // A terminal may have swallowed the tab, but then the id must follow: `Switch1` is a name.
    let after_number = rest.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
    let starts_with_number = after_number.len() < rest.trim_start().len()
        && (rest.starts_with(char::is_whitespace) || after_number.trim_start().starts_with('"'));
    let is_property = rest.trim_start().starts_with('=') || rest.is_empty();
    let kind = match word {
        "vendid" if is_property => return property(Property::Vendor, rest),
        "devid" if is_property => return property(Property::Device, rest),
        "sysimgguid" if is_property => return property(Property::SystemGuid, rest),
        "switchguid" | "caguid" | "hcaguid" | "rtguid" if is_property => {
            return property(Property::NodeGuid, rest);
        }
        _ if !starts_with_number => return Ok(Line::Other),

        "Switch" => NodeKind::Switch,
        "Ca" | "Hca" => NodeKind::Host,
        "Rt" => NodeKind::Router,
        _ => return Ok(Line::Other),
    };
    let cure = "a node's line looks like Switch 36 \"S-0002c9030004e938\", with 1 to 255 ports";
    node(kind, rest)
        .map(Line::Node)
        .ok_or_else(|| format!("cannot read {:?}: {cure}", excerpt(line)))
}

fn origin(comment: &str) -> Option<Line<'_>> {
    match comment.split_whitespace().take(6).collect::<Vec<_>>()[..] {
        ["Initiated", "from", "node", node, "port", port] => {
            Some(Line::Origin(node.parse().ok()?, port.parse().ok()?))
        }
        _ => None,
    }
}

fn property(property: Property, rest: &str) -> Result<Line<'_>, String> {
    let value = rest.trim_start().strip_prefix('=').unwrap_or(rest).trim_start();
    let value =
        value.split(|c: char| c.is_whitespace() || c == '(' || c == '#').next().unwrap_or_default();
    let number = value.parse::<Guid>().map_err(|_| {
        format!("{:?} is not a hex number such as 0x2c9; correct it", excerpt(value))
    })?;
    Ok(Line::Property(property, number.0))
}

fn node(kind: NodeKind, rest: &str) -> Option<NodeLine<'_>> {
    let (count, rest) = rest.split_once('"')?;
    let (id, rest) = rest.split_once('"')?;
    Some(NodeLine {
        kind,
        port_count: count.trim().parse().ok().filter(|count| *count > 0)?,
        id,
        comment: Comment::parse(rest),
    })
}

/// `[3][ext 1](label)(guid) "far"[7][ext 2](guid) # …`, of which only the first number and the id must be there.
fn port(line: &str) -> Option<PortLine<'_>> {
    let (near, rest) = line.split_once('"')?;
    let (far_id, rest) = rest.split_once('"')?;
    let number =
        |text: &str| text.trim_start().strip_prefix('[')?.split_once(']')?.0.trim().parse().ok();
    let mut notes = near
        .split(['[', '('])
        .skip(2)
        .filter_map(|note| Some(note.split_once([']', ')'])?.0.trim_start_matches("ext ").trim()));
    let first_note = notes.next();
    let far_number = if rest.trim_start().starts_with('[') { number(rest)? } else { 1 };
    let far_note = rest.split('#').next().and_then(|far| far.rsplit_once('(')?.1.split_once(')'));
    Some(PortLine {
        number: number(near)?,
        first_note,
        last_note: notes.last().or(first_note),
        far_id,
        far_number,
        far_guid: far_note.and_then(|(guid, _)| guid.parse().ok()),
        comment: Comment::parse(rest),
    })
}
