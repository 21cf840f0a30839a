//! The grammar of one line.

use fabwatch_model::text::excerpt;
use fabwatch_model::{Guid, Lid, LinkRate, NodeKind};

const MAX_UNICAST_LID: u32 = 0xBFFF;

#[derive(Debug)]
pub(super) enum Line<'a> {
    /// `devid=0x1017`, and the like, about the node that follows.
    Property(Property, u64),
    Node(NodeLine<'a>),
    Port(PortLine<'a>),
    /// The node and port GUIDs of the host that made the file.
    Origin(Guid, Guid),
    /// A row of `ibnetdiscover --ports`.
    PortsReport,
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
    pub(super) guid: Option<Guid>,
    pub(super) far_id: &'a str,
    pub(super) far_number: u8,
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

    /// `None` also for the `???` of a speed that ibnetdiscover did not know.
    pub(super) fn rate(&self) -> Option<LinkRate> {
        self.after.split_whitespace().find_map(|word| word.parse().ok())
    }
}

/// The LID and LMC in `lid 7 lmc 0`.
pub(super) fn address(text: &str) -> (Option<Lid>, u8) {
    let after = |key| text.split_whitespace().skip_while(|word| *word != key).nth(1);
    let lid = after("lid")
        .and_then(|lid| lid.parse().ok())
        .filter(|lid| (1..=MAX_UNICAST_LID).contains(lid));
    (
        lid.map(Lid),
        after("lmc").and_then(|lmc| lmc.parse().ok()).filter(|lmc| *lmc < 8).unwrap_or(0),
    )
}

pub(super) fn parse(line: &str) -> Result<Line<'_>, String> {
    let line = line.trim();
    if let Some(comment) = line.strip_prefix('#') {
        return Ok(origin(comment).unwrap_or(Line::Other));
    }
    if line.strip_prefix('[').is_some_and(|rest| {
        rest.split_once(']')
            .is_none_or(|(inside, _)| inside.trim().bytes().all(|byte| byte.is_ascii_digit()))
    }) {
        let cure = "a port's line looks like [1] \"S-0002c9030004e938\"[7]";
        return port(line).map(Line::Port).ok_or_else(|| {
            format!("cannot read {:?}: {cure}; the file may be cut short", excerpt(line))
        });
    }
    let (word, rest) =
        line.split_at(line.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(line.len()));
    let starts_with_number = rest.trim_start().starts_with(|c: char| c.is_ascii_digit())
        && rest.starts_with(char::is_whitespace);
    let kind = match word {
        "vendid" => return property(Property::Vendor, rest),
        "devid" => return property(Property::Device, rest),
        "sysimgguid" => return property(Property::SystemGuid, rest),
        "switchguid" | "caguid" | "hcaguid" | "rtguid" => {
            return property(Property::NodeGuid, rest);
        }
        _ if !starts_with_number => return Ok(Line::Other),
        "SW" | "CA" | "RT" => return Ok(Line::PortsReport),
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
        format!("{:?} is not a hex number such as 0x2c9; the file may be cut short", excerpt(value))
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

/// `[3][ext 1](guid) "far"[7][ext 2](guid) # …`, of which only the first number and the id must be there.
fn port(line: &str) -> Option<PortLine<'_>> {
    let (near, rest) = line.split_once('"')?;
    let (far_id, rest) = rest.split_once('"')?;
    let number =
        |text: &str| text.trim_start().strip_prefix('[')?.split_once(']')?.0.trim().parse().ok();
    let guid = near.split_once('(').and_then(|(_, rest)| rest.split_once(')')?.0.parse().ok());
    let far_number = if rest.trim_start().starts_with('[') { number(rest)? } else { 1 };
    Some(PortLine {
        number: number(near)?,
        guid,
        far_id,
        far_number,
        comment: Comment::parse(rest),
    })
}
