//! Which columns of a spreadsheet describe a cable.

use crate::lines::squashed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Device,
    Guid,
    Port,
    /// An adapter's name within its host.
    Adapter,
    /// A chip's name within its chassis.
    Chip,
    Kind,
}

const ROLES: [(Role, &[&str]); 6] = [
    (
        Role::Port,
        &[
            "port",
            "portnum",
            "portnumber",
            "portno",
            "portname",
            "portlabel",
            "ibport",
            "interface",
            "deviceport",
            "nodeport",
            "switchport",
            "termination",
            "hcaorport",
        ],
    ),
    (Role::Guid, &["guid", "nodeguid", "portguid"]),
    (Role::Adapter, &["hca", "adapter", "nic", "hfi"]),
    (Role::Chip, &["name2"]),
    (Role::Kind, &["type", "nodetype", "devicetype", "kind"]),
    (
        Role::Device,
        &[
            "",
            "name",
            "device",
            "devicename",
            "dev",
            "node",
            "nodename",
            "nodedesc",
            "nodedescription",
            "host",
            "hostname",
            "switch",
            "switchname",
            "system",
            "systemname",
        ],
    ),
];

/// The words that tell one end from the other. Each group means one end.
const SIDES: [&[&str]; 8] = [
    &[
        "start", "source", "src", "from", "local", "near", "a", "1", "left", "aend", "aside",
        "enda", "sidea",
    ],
    &[
        "end",
        "destination",
        "dest",
        "dst",
        "to",
        "remote",
        "far",
        "peer",
        "neighbor",
        "neighbour",
        "target",
        "b",
        "z",
        "2",
        "right",
        "bend",
        "zend",
        "bside",
        "zside",
        "endb",
        "sideb",
        "expected",
    ],
    &["switch", "sw"],
    &["host", "server", "node", "hca"],
    &["leaf"],
    &["spine"],
    &["core"],
    &[""],
];
const MAX_HEADING_BYTES: usize = 32;
const HOST_SIDE: usize = 3;
const NO_SIDE: usize = SIDES.len() - 1;

/// For each end, the column of each [`Role`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Columns {
    ends: [[Option<usize>; ROLES.len()]; 2],
    /// For each end, whether its heading says that it is a switch.
    pub(super) is_switch: [bool; 2],
    /// For each end, whether its ports are headed `HCA/Port`.
    pub(super) counts_adapters: [bool; 2],
    /// What the cable carries or is made of, and whether it is in service.
    pub(super) descriptions: Vec<usize>,
    pub(super) rate: Option<usize>,
    pub(super) width: Option<usize>,
    pub(super) label: Option<usize>,
}

#[derive(Debug, Clone, Copy)]
struct Heading {
    column: usize,
    role: Role,
    side: usize,
}

/// A heading in the spelling that [`Columns`] compares.
pub(super) fn heading_key(cell: &str) -> String {
    // NVIDIA's `HCA/Port` and `SRC_HCA_PORT` hold an adapter or a port, and `HCA port` a port.
    let key = squashed(cell);
    if cell.contains(['/', '_']) { key.replace("hcaport", "hcaorport") } else { key }
}

fn heading(column: usize, text: &str) -> Option<Heading> {
    let text = text.strip_prefix("fields").unwrap_or(text);
    if text.is_empty()
        || text.len() > MAX_HEADING_BYTES
        || text.bytes().all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    // A bare `Name-2` is not the name of end 2.
    let sides = || SIDES.iter().enumerate().filter(|(side, _)| text != "name2" || *side == NO_SIDE);
    sides().find_map(|(side, words)| {
        let rests = || {
            words
                .iter()
                .flat_map(|word| [text.strip_prefix(word), text.strip_suffix(word)])
                .flatten()
        };
        let (role, _) =
            ROLES.iter().find(|(_, names)| rests().any(|rest| names.contains(&rest)))?;
        Some(Heading { column, role: *role, side })
    })
}

impl Columns {
    pub(super) fn get(&self, end: usize, role: Role) -> Option<usize> {
        self.ends[end][role as usize]
    }

    /// The rightmost column that a cable needs.
    pub(super) fn last(&self) -> usize {
        let needed = |end| [Role::Device, Role::Port].map(|role| self.get(end, role));
        [needed(0), needed(1)].into_iter().flatten().flatten().max().unwrap_or(0)
    }

    /// From a row of headings and the row above it, each cell as its [`heading_key`].
    pub(super) fn of_headings(above: &[String], cells: &[String]) -> Option<Self> {
        let joined = joined(above, cells);
        let mut columns = Self::of_ends(&joined).or_else(|| Self::of_ends(cells))?;
        // A heading that was merged over both rows is saved in the upper one.
        let own = |column: usize| match &*cells[column] {
            "" => above.get(column).map_or("", String::as_str),
            text => text,
        };
        let all = |names: &[&str]| -> Vec<usize> {
            (0..cells.len()).filter(|at| names.contains(&own(*at))).take(4).collect()
        };
        let find = |names: &[&str]| all(names).first().copied();
        // Our own CSV has both, and on Omni-Path its speed is one lane's.
        columns.rate = find(&["gbps"]).or(find(&["speed", "rate", "linkspeed", "linkrate"]));
        columns.width = find(&["width", "linkwidth"]);
        columns.label = find(&["label", "cablelabel", "cableid", "cable", "cablename"]);
        columns.descriptions = all(&["protocol", "type", "cabletype", "status"]);
        Some(columns)
    }

    fn of_ends(cells: &[String]) -> Option<Self> {
        let mut headings: Vec<Heading> =
            (0..).zip(cells).filter_map(|(column, text)| heading(column, text)).collect();
        // Beside a host, `HCA` is its adapter; alone, it is the device.
        let has_host = headings
            .iter()
            .any(|h| h.role == Role::Device && cells[h.column] != "hca" && h.side == HOST_SIDE);
        for heading in headings.iter_mut().filter(|h| has_host && cells[h.column] == "hca") {
            heading.role = Role::Adapter;
        }
        resolve_names(&mut headings, cells);
        let anchors =
            [Role::Device, Role::Guid].into_iter().find_map(|role| two_ends(&headings, role))?;
        let mut columns = Self::default();
        for (end, anchor) in anchors.iter().enumerate() {
            columns.ends[end][anchor.role as usize] = Some(anchor.column);
            columns.is_switch[end] =
                ["switch", "leaf", "spine"].iter().any(|word| cells[anchor.column].contains(word));
        }
        let side_of = |heading: &Heading| {
            if anchors[0].side == anchors[1].side {
                return None;
            }
            anchors.iter().position(|anchor| anchor.side == heading.side)
        };
        // Those that say whose they are come first. The others go with the device before them.
        headings.sort_by_key(|heading| side_of(heading).is_none());
        for heading in headings.iter().filter(|heading| heading.role != anchors[0].role) {
            let before = usize::from(heading.column > anchors[1].column);
            let choices = side_of(heading).map_or([before, 1 - before], |end| [end; 2]);
            let role = heading.role as usize;
            if let Some(end) = choices.into_iter().find(|end| columns.ends[*end][role].is_none()) {
                columns.ends[end][role] = Some(heading.column);
            }
        }
        // In `Device, Device, Port, Port` the order tells.
        if let [Some(a), Some(b)] = [0, 1].map(|end| columns.get(end, Role::Port))
            && a > b
            && headings.iter().all(|h| h.role != Role::Port || side_of(h).is_none())
        {
            columns.ends[0][Role::Port as usize] = Some(b);
            columns.ends[1][Role::Port as usize] = Some(a);
        }
        columns.counts_adapters = [0, 1].map(|end| {
            columns.get(end, Role::Port).is_some_and(|column| cells[column].contains("hcaorport"))
        });
        (0..2).any(|end| columns.get(end, Role::Port).is_some()).then_some(columns)
    }

    /// For a first row that is already a cable: `device, port, device, port`, or one of the two
    /// layouts that Omni-Path's tools make a `topology.xml` from.
    pub(super) fn of_cable(cells: &[&str]) -> Option<Self> {
        let is_kind =
            |at: usize| ["SW", "FI"].contains(&squashed(cells[at]).to_uppercase().as_str());
        let is_port = |at: usize| {
            let digits = squashed(cells[at]);
            let digits = digits.trim_start_matches("port").trim_start_matches('p');
            (1..=5).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
        };
        let is_name = |at: usize| cells[at].contains(char::is_alphabetic);
        let end = |device, guid, port, kind| [Some(device), guid, Some(port), None, None, kind];
        let (ends, rate, label) = match cells.len() {
            12 if is_kind(7) && is_kind(10) => {
                ([end(8, None, 6, Some(7)), end(11, None, 9, Some(10))], Some(0), Some(4))
            }
            19.. if is_kind(11) && is_kind(17) => {
                ([end(9, Some(7), 8, Some(11)), end(15, Some(13), 14, Some(17))], Some(0), Some(5))
            }
            4 if is_name(0) && is_port(1) && is_name(2) && is_port(3) => {
                ([end(0, None, 1, None), end(2, None, 3, None)], None, None)
            }
            _ => return None,
        };
        Some(Self { ends, rate, label, ..Self::default() })
    }
}

/// Headings with their groups from a row such as `Source,,,Destination,,`, whose cells were merged.
fn joined(above: &[String], cells: &[String]) -> Vec<String> {
    let mut group = "";
    let joined = cells.iter().enumerate().map(|(column, cell)| {
        group = above.get(column).filter(|text| !text.is_empty()).map_or(group, String::as_str);
        // The group is copied for each cell under it.
        group = &group[..group.floor_char_boundary(2 * MAX_HEADING_BYTES)];
        if cell.is_empty() { String::new() } else { format!("{group}{cell}") }
    });
    joined.collect()
}

/// Settles what `Name` heads where an end has another column for its device.
fn resolve_names(headings: &mut Vec<Heading>, cells: &[String]) {
    // In NetBox's `side_a_device,side_a_name` the name is the port's.
    let has_port = headings.iter().any(|heading| heading.role == Role::Port);
    for side in 0..2 {
        let devices = headings.iter().filter(|h| h.side == side && h.role == Role::Device).count();
        if devices == 2 && !has_port {
            let is_name = |h: &&mut Heading| {
                h.side == side && h.role == Role::Device && cells[h.column].contains("name")
            };
            if let Some(name) = headings.iter_mut().rfind(is_name) {
                name.role = Role::Port;
            }
        }
    }
    // NVIDIA's sample is headed `Rack,U,Name,HCA/Port,Rack,Name,Name,Port`: one `Name` is a height.
    let devices: Vec<usize> =
        headings.iter().filter(|h| h.role == Role::Device).map(|h| h.column).collect();
    if let [_, height, name] = devices[..]
        && height + 1 == name
        && cells[height] == cells[name]
    {
        headings.retain(|heading| heading.column != height);
    }
}

/// The first two columns of `role` that are for different ends, or else the first two.
fn two_ends(headings: &[Heading], role: Role) -> Option<[Heading; 2]> {
    let all: Vec<Heading> = headings.iter().copied().filter(|h| h.role == role).collect();
    let of_side = |side| all.iter().find(|heading| heading.side == side).copied();
    let first = *all.first()?;
    let other = all.iter().find(|heading| heading.side != first.side).or(all.get(1)).copied();
    let mut ends: [Heading; 2] = of_side(0).zip(of_side(1)).or(Some(first).zip(other))?.into();
    ends.sort_by_key(|heading| heading.column);
    Some(ends)
}
