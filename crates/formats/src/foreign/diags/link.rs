//! The grammar of a link's line, and of iblinkinfo's headings.

use fabwatch_model::{Guid, LinkRate, LinkState, NodeKind, Speed};

use super::Heading;

/// A lane's gigabits on the wire.
const SPEEDS: [(f64, Speed); 8] = [
    (2.5, Speed::Sdr),
    (5.0, Speed::Ddr),
    (10.0, Speed::Qdr),
    (14.0625, Speed::Fdr),
    (25.78125, Speed::Edr),
    (53.125, Speed::Hdr),
    (106.25, Speed::Ndr),
    (212.5, Speed::Xdr),
];

/// One end of a link, with as much as the line says of it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Place<'a> {
    pub(super) kind: Option<NodeKind>,
    /// Of a switch, or of an adapter's port.
    pub(super) guid: Option<Guid>,
    pub(super) name: Option<&'a str>,
    /// 0 if it has none.
    pub(super) lid: u32,
    pub(super) number: u8,
    /// The number on a chassis' panel.
    pub(super) panel: Option<&'a str>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Link<'a> {
    pub(super) near: Place<'a>,
    pub(super) far: Option<Place<'a>>,
    pub(super) state: LinkState,
    pub(super) rate: Option<LinkRate>,
    /// The best that both ends support.
    pub(super) best: Option<LinkRate>,
}

pub(super) fn is_link(line: &str) -> bool {
    line.split_once("==(").is_some_and(|(near, _)| near.trim_end().ends_with(']'))
}

/// `Switch: 0x2c9 leaf:`, which had no first colon before 2011, `CA: host:` or `Router: gateway:`.
pub(super) fn heading(line: &str) -> Option<Heading<'_>> {
    let (word, rest) = line.strip_suffix(':')?.split_once(char::is_whitespace)?;
    let rest = rest.trim();
    match word {
        "Switch:" | "Switch" => {
            let (guid, name) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            Some(Heading { kind: NodeKind::Switch, guid: Some(hex_guid(guid)?), name: name.trim() })
        }
        "CA:" => Some(Heading { kind: NodeKind::Host, guid: None, name: rest }),
        "Router:" => Some(Heading { kind: NodeKind::Router, guid: None, name: rest }),
        _ => None,
    }
}

pub(super) fn hex_guid(word: &str) -> Option<Guid> {
    word.strip_prefix("0x")?;
    word.parse().ok()
}

/// `[GUID] ["name"] LID PORT[panel] ==(4X 10.0 Gbps Active/LinkUp)==> [GUID] LID PORT[panel] "name" (remark)`.
pub(super) fn parse(line: &str) -> Option<Link<'_>> {
    let (near, rest) = line.split_once("==(")?;
    let (status, rest) = rest.split_once("==>")?;
    let near = match near.split_once('"') {
        Some((guid, rest)) => {
            let (name, rest) = rest.rsplit_once('"')?;
            Place { guid: Some(hex_guid(guid.trim())?), name: Some(name.trim()), ..address(rest)? }
        }
        None => address(near)?,
    };
    let (status, _) = status.split_once('/')?;
    let words: Vec<&str> = status.split_whitespace().collect();
    let state = match *words.last()? {
        "Active" => LinkState::Active,
        "Armed" => LinkState::Armed,
        "Initialize" | "Init" => LinkState::Initialize,
        "Down" => LinkState::Down,
        _ => return None,
    };
    let mut link = Link { near, far: None, state, rate: None, best: None };
    // Old releases print what a port that is down has left over from its last link.
    if state == LinkState::Down {
        return Some(link);
    }
    if let [lanes, gigabits @ ..] = &words[..]
        && let (Some(width), Some(speed)) = (width(lanes), speed(gigabits))
    {
        link.rate = Some(LinkRate { width, speed });
    }
    let (far, rest) = rest.split_once('"')?;
    let (name, remark) = rest.rsplit_once('"')?;
    // Nothing answered behind the port.
    if !far.contains(|c: char| c.is_ascii_digit()) {
        return Some(link);
    }
    link.far = Some(Place { name: Some(name.trim()), ..address(far)? });
    if !remark.trim().is_empty() {
        let (remark, _) = remark.trim_start().strip_prefix('(')?.rsplit_once(')')?;
        link.best = link.rate.and_then(|rate| best_rate(rate, remark));
    }
    Some(link)
}

/// `[GUID] LID PORT[panel]`.
fn address(text: &str) -> Option<Place<'_>> {
    let (numbers, panel) = text.trim_end().strip_suffix(']')?.split_once('[')?;
    let (guid, lid, number) = match numbers.split_whitespace().collect::<Vec<_>>()[..] {
        [lid, number] => (None, lid, number),
        [guid, lid, number] => (Some(hex_guid(guid)?), lid, number),
        _ => return None,
    };
    Some(Place {
        guid,
        lid: lid.parse().ok()?,
        number: number.parse().ok()?,
        panel: Some(panel.trim()).filter(|panel| !panel.is_empty()),
        ..Place::default()
    })
}

fn width(word: &str) -> Option<u8> {
    let width = word.strip_suffix(['X', 'x'])?.parse().ok()?;
    LinkRate::WIDTHS.contains(&width).then_some(width)
}

/// From `25.78125 Gbps` or `10.0 Gbps (FDR10)`. Some releases round the number.
fn speed(words: &[&str]) -> Option<Speed> {
    if words.contains(&"(FDR10)") {
        return Some(Speed::Fdr10);
    }
    let gigabits: f64 = words.first()?.parse().ok()?;
    let (_, speed) = SPEEDS.iter().find(|(known, _)| (gigabits / known - 1.0).abs() < 0.07)?;
    Some(*speed)
}

/// From `Could be 4X Could be 53.125 Gbps`. Without a remark, the link is at its best.
fn best_rate(rate: LinkRate, remark: &str) -> Option<LinkRate> {
    let mut best = rate;
    for claim in remark.split("Could be").skip(1) {
        let words: Vec<&str> = claim.split_whitespace().collect();
        match width(words.first()?) {
            // Ports that claim more than a cable's four lanes, as all of ibsim's do, list every
            // rate that their chip knows.
            Some(5..) => return None,
            Some(width) => best.width = width,
            None => best.speed = speed(&words)?,
        }
    }
    Some(best)
}
