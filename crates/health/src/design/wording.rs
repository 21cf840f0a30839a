//! The findings about a design, as somebody at the rack needs them.

use fabwatch_model::text::counted;
use fabwatch_model::{
    DesignEvidence, DesignPart, EmptyPortEvidence, Finding, FindingKind, Inspection,
    MisplacedCable, NodeId, Observation, PortId, Severity, Snapshot, Subject, Switches, Topology,
    host_list,
};

use super::moves::{Miscabling, Move};
use super::racks::{Place, ShortHost};
use super::switches::MissingSwitch;
use super::uplinks::{MissingTrunk, Shortfall};
use super::wiring::Neighbour;

/// A summary names this many of a kind. The evidence has them all.
const SHOWN: usize = 4;
const RESEAT: &str = "Plug in what is missing. Where a cable is there, reseat it and see that neither port is disabled; then replace it.";

pub(super) struct Wording<'a> {
    topology: &'a Topology,
    inspection: &'a Inspection,
    boxes: std::cell::OnceCell<Switches>,
}

impl<'a> Wording<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        let boxes = std::cell::OnceCell::new();
        Self { topology: &snapshot.topology, inspection: &snapshot.inspection, boxes }
    }

    pub(super) fn missing_uplinks(&self, shortfall: &Shortfall) -> Finding {
        let near = shortfall.trunks.iter().flat_map(|trunk| &trunk.ports);
        let far = shortfall.trunks.iter().flat_map(|trunk| &trunk.far_ports);
        let ports = Vec::from_iter(near.clone().chain(far).copied());
        let trunks = shortfall.trunks.iter().map(|trunk| self.trunk(trunk));
        let summary = format!(
            "{} Missing: {}.{}",
            self.uplink_count(shortfall),
            some_of(trunks.collect(), 2 * SHOWN, "; "),
            self.state(&Vec::from_iter(near.copied()))
        );
        let subject = Subject::Switch { guid: self.topology.node(shortfall.switch).guid };
        Finding {
            weight: shortfall.missing() as f64,
            summary,
            advice: RESEAT.to_owned(),
            ..self.finding(
                FindingKind::LinkMissing,
                subject,
                ports,
                self.uplink_evidence(shortfall),
            )
        }
    }

    pub(super) fn fewer_uplinks(&self, shortfall: &Shortfall) -> Finding {
        let subject = Subject::Switch { guid: self.topology.node(shortfall.switch).guid };
        let ports = shortfall.trunks.iter().flat_map(|trunk| &trunk.ports).copied().collect();
        Finding {
            summary: format!("{} That is taken to be meant.", self.uplink_count(shortfall)),
            advice: "If it is not, plug in the missing cables.".to_owned(),
            ..self.finding(
                FindingKind::FewerUplinks,
                subject,
                ports,
                self.uplink_evidence(shortfall),
            )
        }
    }

    fn uplink_count(&self, shortfall: &Shortfall) -> String {
        let (name, usual) = (self.label(shortfall.switch), shortfall.links + shortfall.missing());
        format!("{name} has {}, where its peers have {usual}.", counted(shortfall.links, "uplink"))
    }

    fn uplink_evidence(&self, shortfall: &Shortfall) -> DesignEvidence {
        let above = shortfall.trunks.iter().filter_map(|trunk| Some(trunk.to?.node()));
        DesignEvidence {
            links: Some(shortfall.links),
            usual_links: Some(shortfall.links + shortfall.missing()),
            far_switches: above.map(|id| self.topology.node(id).guid).collect(),
            ..DesignEvidence::by_peers(DesignPart::Uplink)
        }
    }

    /// `ports 39, 40 to spine4 ports 9, 10`.
    fn trunk(&self, trunk: &MissingTrunk) -> String {
        let near = match trunk.ports.len() {
            known if known == trunk.count => self.numbers(&trunk.ports),
            _ => counted(trunk.count, "link"),
        };
        match trunk.to {
            _ if !trunk.far_ports.is_empty() => {
                format!("{near} to {}", self.places(&trunk.far_ports))
            }
            Some(Neighbour::Chip(id)) => format!("{near} to {}", self.label(id)),
            Some(Neighbour::Enclosure(id)) => {
                let switch = self.boxes.get_or_init(|| Switches::new(self.topology)).of(id);
                format!("{near} to {}", switch.map_or(self.label(id), |it| it.name.clone()))
            }
            None => near,
        }
    }

    pub(super) fn missing_switch(&self, missing: &MissingSwitch<'_>) -> Finding {
        let (part, one, several) = match missing.tier {
            0 => (DesignPart::Leaf, "leaf", "leaves"),
            1 => (DesignPart::Spine, "spine", "spines"),
            _ => (DesignPart::Spine, "core switch", "core switches"),
        };
        let mut summary = match missing.count {
            1 => format!("A {one} is missing"),
            count => format!("{count} {several} are missing"),
        };
        if !missing.names.is_empty() {
            summary += &format!(", probably {}", missing.names.join(" and "));
        }
        summary += ".";
        let mut evidence = DesignEvidence::by_peers(part);
        for rack in &missing.racks {
            let rails = match &rack.rails[..] {
                [] => "a rail".to_owned(),
                rails => format!("the rail {}", rails.join(" and ")),
            };
            summary += &format!(
                " {} lack {rails}, and have {} instead of {}: {}, on {}.",
                counted(rack.hosts.len(), "host"),
                counted(rack.links, "link"),
                rack.usual_links,
                host_list::compress(rack.hosts.iter().map(String::as_str)),
                some_of(sorted(rack.leaves.iter().map(|id| self.label(*id))), SHOWN, ", ")
            );
            evidence.hosts.extend(rack.hosts.iter().cloned());
            evidence.rails.extend(rack.rails.iter().cloned());
            evidence.links = Some(rack.links);
            evidence.usual_links = Some(rack.usual_links);
        }
        evidence.hosts.sort_unstable();
        if !missing.ports.is_empty() {
            summary += &format!(
                " {} at {}.{}",
                if missing.count == 1 { "Its place is" } else { "Their places are" },
                self.places(&missing.ports),
                self.state(&missing.ports)
            );
        }
        let subject = match missing.ports.first() {
            Some(port) => Subject::Cable(self.topology.key_of(*port)),
            None => Subject::Host {
                name: host_list::compress(evidence.hosts.iter().map(String::as_str)),
            },
        };
        Finding {
            weight: (missing.ports.len() + evidence.hosts.len()) as f64,
            summary,
            advice: "Check that switch's power, and that its cables are in.".to_owned(),
            ..self.finding(FindingKind::SwitchMissing, subject, missing.ports.clone(), evidence)
        }
    }

    /// `hosts` all lack links to the same leaves.
    pub(super) fn missing_adapters(&self, hosts: &[ShortHost]) -> Finding {
        let first = &hosts[0];
        let list = host_list::compress(hosts.iter().map(|host| host.name.as_str()));
        let ports =
            Vec::from_iter(hosts.iter().flat_map(|host| &host.places).filter_map(|it| it.port));
        let place = |place: &Place| {
            let at = match (place.port, hosts.len()) {
                (Some(port), 1) => self.topology.port_label(port),
                _ => self.label(place.leaf),
            };
            format!("{}, which belongs in {at}", place.rail.as_deref().unwrap_or("an adapter"))
        };
        let (lack, have) =
            if hosts.len() == 1 { ("lacks", "It has") } else { ("lack", "Each has") };
        let usual_links = first.links + first.places.len();
        let summary = format!(
            "{list} {lack} {}. {have} {}, where its like have {usual_links}.{}",
            some_of(first.places.iter().map(place).collect(), 2 * SHOWN, "; "),
            counted(first.links, "link"),
            self.state(&ports)
        );
        let evidence = DesignEvidence {
            hosts: sorted(hosts.iter().map(|host| host.name.clone())),
            rails: first.places.iter().filter_map(|place| place.rail.clone()).collect(),
            links: Some(first.links),
            usual_links: Some(usual_links),
            far_switches: first.places.iter().map(|it| self.topology.node(it.leaf).guid).collect(),
            ..DesignEvidence::by_peers(DesignPart::Adapter)
        };
        Finding {
            weight: (hosts.len() * first.places.len()) as f64,
            summary,
            advice: "Run `ibstat` there, or `opainfo`. If the adapter is listed, reseat its cable and then replace it; if not, check the card.".to_owned(),
            ..self.finding(FindingKind::LinkMissing, Subject::Host { name: list }, ports, evidence)
        }
    }

    pub(super) fn miscabled(&self, miscabling: &Miscabling) -> Finding {
        let topology = self.topology;
        let mut moves = match miscabling {
            Miscabling::Swap(pair) => pair.to_vec(),
            Miscabling::Moves(moves) => moves.clone(),
        };
        moves.sort_by_key(|step| topology.key_of(step.from));
        let stays = Vec::from_iter(moves.iter().map(|step| step.stays));
        let from = Vec::from_iter(moves.iter().map(|step| step.from));
        let told = moves.iter().map(|step| {
            let [stays, from] = [step.stays, step.from].map(|port| topology.port_label(port));
            format!("{stays} leads to {from}, where its like lead to {}", self.label(step.to))
        });
        let told = Vec::from_iter(told).join("; ");
        let (summary, advice) = match miscabling {
            Miscabling::Swap(_) => (
                format!("Two cables are in each other's place: {told}."),
                format!(
                    "Swap the cables in {} and {}.",
                    topology.port_label(from[0]),
                    topology.port_label(from[1])
                ),
            ),
            Miscabling::Moves(_) => {
                let step = |step: &Move| {
                    format!("from {} to {}", topology.port_label(step.from), self.label(step.to))
                };
                let steps = Vec::from_iter(moves.iter().map(step)).join(", and the one ");
                (format!("{told}."), format!("Move the cable {steps}."))
            }
        };
        let nodes = || stays.iter().map(|port| topology.node_of(*port));
        let is_uplink = nodes().all(|node| node.is_switch());
        let misplaced = |step: &Move| MisplacedCable {
            stays: topology.key_of(step.stays),
            from: topology.key_of(step.from),
            to_switch: topology.node(step.to).guid,
        };
        let evidence = DesignEvidence {
            hosts: sorted(nodes().filter_map(|node| Some(node.host_name()?.to_owned()))),
            rails: sorted(
                nodes()
                    .filter(|node| node.is_adapter())
                    .filter_map(|node| Some(node.rail()?.to_owned())),
            ),
            moves: moves.iter().map(misplaced).collect(),
            ..DesignEvidence::by_peers(if is_uplink {
                DesignPart::Uplink
            } else {
                DesignPart::Adapter
            })
        };
        let subject = Subject::Cable(topology.key_of(from[0]));
        Finding {
            summary,
            advice,
            ..self.finding(FindingKind::Miscabled, subject, [from, stays].concat(), evidence)
        }
    }

    pub(super) fn dead_link(&self, ends: [PortId; 2]) -> Finding {
        let [a, b] = ends.map(|port| self.topology.port_label(port));
        let evidence = DesignEvidence {
            far_switches: vec![self.topology.node_of(ends[1]).guid],
            ..DesignEvidence::by_peers(DesignPart::Link)
        };
        let subject = Subject::Cable(self.topology.key_of(ends[0]));
        Finding {
            summary: format!("The link between {a} and {b} is down.{}", self.state(&ends)),
            advice: "Reseat the cable and see that neither port is disabled; then replace it."
                .to_owned(),
            ..self.finding(FindingKind::LinkMissing, subject, ends.into(), evidence)
        }
    }

    /// `ports` are of one switch.
    pub(super) fn dead_ports(&self, ports: Vec<PortId>) -> Finding {
        let subject = Subject::Cable(self.topology.key_of(ports[0]));
        let evidence = DesignEvidence::by_peers(DesignPart::Link);
        Finding {
            weight: ports.len() as f64,
            summary: format!("There is no link at {}.{}", self.places(&ports), self.state(&ports)),
            advice: "See that what is at the other end has power; then reseat the cable. Unplug one that is no longer needed.".to_owned(),
            ..self.finding(FindingKind::LinkMissing, subject, ports, evidence)
        }
    }

    pub(super) fn dead_host_ports(&self, mut ports: Vec<PortId>, hosts: usize) -> Finding {
        ports
            .sort_by_key(|port| (self.topology.node_of(*port).name(), self.topology.key_of(*port)));
        let (subject, who) = match hosts {
            1 => (Subject::Cable(self.topology.key_of(ports[0])), "A host is".to_owned()),
            _ => (Subject::Fabric, format!("About {} are", counted(hosts, "host"))),
        };
        let evidence = DesignEvidence::by_peers(DesignPart::Host);
        Finding {
            weight: ports.len() as f64,
            summary: format!("{who} missing from {}.{}", self.places(&ports), self.state(&ports)),
            advice: "See that the host has power; then reseat its cable. Unplug the cable of one that has gone for good.".to_owned(),
            ..self.finding(FindingKind::HostMissing, subject, ports, evidence)
        }
    }

    pub(super) fn spare_cables(&self, ports: Vec<PortId>) -> Finding {
        let evidence = DesignEvidence::by_peers(DesignPart::Link);
        Finding {
            summary: format!(
                "A cable is in {} without a link or a counted drop: {}.",
                counted(ports.len(), "port"),
                self.places(&ports)
            ),
            advice: "They may be spares. If not, see that their other ends are plugged in and have power.".to_owned(),
            ..self.finding(FindingKind::SpareCables, Subject::Fabric, ports, evidence)
        }
    }

    /// Peers can be wrong, so it is never more than a warning.
    fn finding(
        &self,
        kind: FindingKind,
        subject: Subject,
        ports: Vec<PortId>,
        mut evidence: DesignEvidence,
    ) -> Finding {
        for port in ports.iter().filter(|port| !self.topology.port(**port).is_linked()) {
            let (key, cable) =
                (self.topology.key_of(*port), self.inspection.unlinked_cables.get(port));
            evidence.empty_ports.push(EmptyPortEvidence {
                guid: key.guid,
                port: key.port,
                module: cable.map(|cable| cable.module.clone()),
                drops: cable.and_then(|cable| cable.drops),
                is_disabled: cable.map(|cable| cable.is_disabled),
                down_reason: self.down_reason(*port).map(str::to_owned),
            });
        }
        let evidence = Observation::Design(Box::new(evidence)).into();
        Finding { ports, evidence, ..Finding::new(kind, Severity::Warning, subject) }
    }

    fn down_reason(&self, port: PortId) -> Option<&'static str> {
        self.topology.port(port).down_reason.filter(|it| it.names_a_cause()).map(|it| it.words())
    }

    /// What the empty ports show of themselves, as sentences that each begin with a space.
    fn state(&self, ports: &[PortId]) -> String {
        let cables = Vec::from_iter(
            ports.iter().filter_map(|port| self.inspection.unlinked_cables.get(port)),
        );
        let some = |count: usize, [one, many]: [&str; 2]| match (count, ports.len()) {
            (0, _) => String::new(),
            (1, 1) => format!(" The port {one}."),
            (1, _) => format!(" One of the ports {one}."),
            (count, all) if count == all => format!(" The ports {many}."),
            (count, _) => format!(" {count} of the ports {many}."),
        };
        let dropped = cables.iter().filter(|cable| cable.drops > Some(0)).count();
        let disabled = cables.iter().filter(|cable| cable.is_disabled).count();
        let mut text =
            some(dropped, ["holds a cable and has had a link", "hold cables and have had a link"]);
        text += &some(cables.len() - dropped, ["holds a cable", "hold cables"]);
        text += &some(disabled, ["is disabled", "are disabled"]);
        if let Some((port, reason)) =
            ports.iter().find_map(|port| Some((*port, self.down_reason(*port)?)))
        {
            text += &format!(" {} went down because of {reason}.", self.topology.port_label(port));
        }
        text
    }

    fn label(&self, id: NodeId) -> String {
        self.topology.label(self.topology.node(id))
    }

    /// `leaf1 ports 3, 4; leaf2 port 3`, for ports that are in the order of their switches.
    fn places(&self, ports: &[PortId]) -> String {
        let node = |port: &PortId| self.topology.port(*port).node;
        let place = |ports: &[PortId]| match ports {
            [port] => self.topology.port_label(*port),
            _ => format!("{} {}", self.label(node(&ports[0])), self.numbers(ports)),
        };
        some_of(ports.chunk_by(|a, b| node(a) == node(b)).map(place).collect(), SHOWN, "; ")
    }

    /// `ports 3, 4, 7-12`.
    fn numbers(&self, ports: &[PortId]) -> String {
        let numbers = sorted(ports.iter().map(|port| self.topology.port(*port).number));
        let run = |run: &[u8]| match run {
            [first, _, .., last] => format!("{first}-{last}"),
            _ => Vec::from_iter(run.iter().map(u8::to_string)).join(", "),
        };
        let runs = Vec::from_iter(numbers.chunk_by(|a, b| b - a == 1).map(run));
        format!("port{} {}", if numbers.len() == 1 { "" } else { "s" }, runs.join(", "))
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.dedup();
    items
}

fn some_of(items: Vec<String>, most: usize, separator: &str) -> String {
    match items.len().saturating_sub(most) {
        0 | 1 => items.join(separator),
        more => format!("{}{separator}and {more} more", items[..most].join(separator)),
    }
}
