//! A switch's heat, fans and supplies, an adapter's PCIe link, and the firmware of both.

use std::collections::BTreeMap;

use fabwatch_model::text::counted;
use fabwatch_model::{
    Finding, FindingKind, Gauge, Item, Measurement, Observation, PortId, Severity, Subject,
    Switches, Topology,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Context;

/// Where NVIDIA's switches warn, for a file that does not say.
const USUAL_CHIP_LIMIT: f64 = 105.0;
const MODELS_NAMED: usize = 3;

/// One agent of each node that was measured.
fn devices<'a>(context: &Context<'a>) -> Vec<(PortId, &'a Measurement)> {
    let (topology, snapshot) = (context.topology(), context.snapshot);
    let of_node = |node: &fabwatch_model::Node| {
        let mut agents = node.ports().take(if node.is_switch() { 1 } else { usize::MAX });
        agents.find_map(|agent| Some((agent, snapshot.measurement(agent)?)))
    };
    topology.nodes().filter_map(|(_, node)| of_node(node)).collect()
}

pub(crate) fn findings(context: &Context<'_>) -> Vec<Finding> {
    let topology = context.topology();
    let (switches, adapters): (Vec<_>, Vec<_>) =
        devices(context).into_iter().partition(|(it, _)| topology.node_of(*it).is_switch());
    let mut findings = narrow_slots(topology, &adapters);
    let of_chip = |(agent, measured): (PortId, &Measurement)| {
        let rules = [overheating, failed_fans, failed_supplies];
        Vec::from_iter(rules.into_iter().filter_map(|rule| rule(topology, agent, measured)))
    };
    let mut of_chips = Vec::from_iter(switches.into_iter().flat_map(of_chip));
    if of_chips.len() > 1 {
        // The chips of one switch each tell of the fans and supplies that they share.
        let (switches, mut told) = (Switches::new(topology), FxHashSet::default());
        of_chips.sort_by_key(|finding| topology.key_of(finding.ports[0]));
        of_chips.retain(|finding| {
            let switch = switches.of(topology.port(finding.ports[0]).node).map(|it| it.chips[0]);
            finding.kind == FindingKind::Overheating || told.insert((switch, finding.kind))
        });
    }
    findings.extend(of_chips);
    findings
}

pub(crate) fn reading(
    gauge: Gauge,
    indexes: Vec<u8>,
    value: f64,
    limit: Option<f64>,
) -> Observation {
    Observation::Gauge {
        gauge: gauge.name().to_owned(),
        indexes,
        value,
        limit,
        reaches_limit_in_seconds: None,
    }
}

/// `fan 2`, or `lanes 0, 1, 3`.
pub(crate) fn numbered(singular: &str, plural: &str, indexes: &[u8]) -> String {
    let numbers = Vec::from_iter(indexes.iter().map(u8::to_string)).join(", ");
    format!("{} {numbers}", if indexes.len() == 1 { singular } else { plural })
}

fn finding(
    topology: &Topology,
    agent: PortId,
    (kind, severity): (FindingKind, Severity),
    [problem, advice]: [&str; 2],
    observed: Observation,
) -> Finding {
    Finding {
        ports: vec![agent],
        summary: format!("{} {problem}.", topology.label(topology.node_of(agent))),
        advice: advice.to_owned(),
        evidence: observed.into(),
        ..Finding::new(kind, severity, Subject::at(topology, agent))
    }
}

fn overheating(topology: &Topology, agent: PortId, measured: &Measurement) -> Option<Finding> {
    let limit = measured.get(Gauge::ChipTemperatureLimit).unwrap_or(USUAL_CHIP_LIMIT);
    let celsius = measured.get(Gauge::ChipTemperature).filter(|it| *it >= limit)?;
    let texts = [
        &format!("has its chip at {celsius:.0} °C, and warns from {limit:.0} °C on"),
        "It will shut itself down if it gets hotter. Check its fans, the air that it draws, and the blanks in its empty cages.",
    ];
    let observed = reading(Gauge::ChipTemperature, Vec::new(), celsius, Some(limit));
    Some(Finding {
        weight: celsius,
        ..finding(topology, agent, (FindingKind::Overheating, Severity::Critical), texts, observed)
    })
}

fn zeros(measured: &Measurement, gauge: Gauge) -> Vec<u8> {
    measured.all(gauge).iter().filter(|it| it.value == 0.0).map(|it| it.index).collect()
}

fn failed_fans(topology: &Topology, agent: PortId, measured: &Measurement) -> Option<Finding> {
    let failed =
        zeros(measured, if measured.has(Gauge::FanOk) { Gauge::FanOk } else { Gauge::FanSpeed });
    let rpm = measured.get_at(Gauge::FanSpeed, *failed.first()?).unwrap_or(0.0);
    let problem = format!("has {} too slow, at {rpm:.0} rpm", numbered("fan", "fans", &failed));
    let texts = [&problem, "Replace the fan unit, which can be done while the switch runs."];
    let severity = if 2 * failed.len() >= measured.all(Gauge::FanSpeed).len() {
        Severity::Critical
    } else {
        Severity::Warning
    };
    Some(finding(
        topology,
        agent,
        (FindingKind::FanFailed, severity),
        texts,
        reading(Gauge::FanSpeed, failed, rpm, None),
    ))
}

fn failed_supplies(topology: &Topology, agent: PortId, measured: &Measurement) -> Option<Finding> {
    let (gauge, failed) = [Gauge::SupplyOk, Gauge::SupplyFanOk]
        .map(|it| (it, zeros(measured, it)))
        .into_iter()
        .find(|(_, it)| !it.is_empty())?;
    let supplies = numbered("power supply", "power supplies", &failed);
    let problem = if gauge == Gauge::SupplyOk {
        format!("gets no power from {supplies}")
    } else {
        format!("has a fan that has stopped in {supplies}")
    };
    let texts = [
        &problem,
        "The switch has no reserve meanwhile. Check that supply's cord and outlet, and then replace it.",
    ];
    Some(finding(
        topology,
        agent,
        (FindingKind::PowerSupplyFailed, Severity::Warning),
        texts,
        reading(gauge, failed, 0.0, None),
    ))
}

/// An adapter does not say how wide its slot is, so a width that most of its model have is the slots' own.
fn narrow_slots(topology: &Topology, adapters: &[(PortId, &Measurement)]) -> Vec<Finding> {
    let raw = |measured: &Measurement, gauge| measured.all(gauge).first().map(|it| it.value);
    let class = |(agent, measured): &(PortId, &Measurement)| {
        Some((topology.node_of(*agent).device_id, raw(measured, Gauge::PcieLanes)?.to_bits()))
    };
    let (mut of_model, mut of_width) =
        (FxHashMap::<u16, usize>::default(), FxHashMap::<_, usize>::default());
    for class in adapters.iter().filter_map(class) {
        *of_model.entry(class.0).or_default() += 1;
        *of_width.entry(class).or_default() += 1;
    }
    let judge = |adapter: &(PortId, &Measurement)| {
        let (class, (agent, measured)) = (class(adapter)?, *adapter);
        let is_usual = of_width[&class] > 1 && 2 * of_width[&class] > of_model[&class.0];
        let pairs = [
            (Gauge::PcieLanes, Gauge::PcieBestLanes),
            (Gauge::PcieGeneration, Gauge::PcieBestGeneration),
        ];
        let (gauge, best) = pairs
            .into_iter()
            .skip(is_usual.into())
            .find(|(now, best)| raw(measured, *now) < raw(measured, *best))?;
        let [now, could] = [
            [Gauge::PcieGeneration, Gauge::PcieLanes],
            [Gauge::PcieBestGeneration, Gauge::PcieBestLanes],
        ]
        .map(|it| it.map(|gauge| measured.get(gauge)));
        let words = |[generation, lanes]: [Option<f64>; 2]| {
            Some(format!("Gen{} x{}", generation.or(now[0])?, lanes.or(now[1])?))
        };
        let problem =
            format!("runs its PCIe link at {}, and can do {}", words(now)?, words(could)?);
        let texts = [
            &problem,
            "The cable is not to blame. Restart the host; if the link stays so, reseat the card or its riser, and check the slot's setting in the BIOS.",
        ];
        let observed = reading(gauge, Vec::new(), measured.get(gauge)?, measured.get(best));
        Some(finding(
            topology,
            agent,
            (FindingKind::PcieDegraded, Severity::Warning),
            texts,
            observed,
        ))
    };
    adapters.iter().filter_map(judge).collect()
}

/// Devices with one PSID take the same firmware.
pub(crate) fn mixed_firmware(context: &Context<'_>) -> Option<Finding> {
    let mut by_psid: BTreeMap<&str, BTreeMap<&str, Vec<PortId>>> = BTreeMap::new();
    let mut warned = Vec::new();
    for (agent, measured) in devices(context) {
        match measured.text(Item::Psid).zip(measured.text(Item::Firmware)) {
            Some((psid, version)) => {
                by_psid.entry(psid).or_default().entry(version).or_default().push(agent)
            }
            None => warned.extend(measured.text(Item::FirmwareWarning).map(|_| agent)),
        }
    }
    by_psid.retain(|_, versions| versions.len() > 1);
    let (mut older, mut models) = (warned, Vec::new());
    for (psid, versions) in &by_psid {
        let numbers = |version: &&&str| {
            Vec::from_iter(version.split('.').map(|part| part.parse::<u32>().ok()))
        };
        let newest = versions.keys().max_by_key(numbers)?;
        older.extend(
            versions
                .iter()
                .filter(|(version, _)| *version != newest)
                .flat_map(|(_, agents)| agents),
        );
        let counts = Vec::from_iter(
            versions.iter().map(|(version, agents)| format!("{} with {version}", agents.len())),
        );
        models.push(format!(" The model {psid} has {}.", counts.join(" and ")));
    }
    let first = context.topology().label(context.topology().node_of(*older.first()?));
    models.truncate(MODELS_NAMED);
    let count = |versions: &BTreeMap<&str, Vec<PortId>>| {
        versions.iter().map(|(version, agents)| ((*version).to_owned(), agents.len())).collect()
    };
    Some(Finding {
        summary: format!(
            "Firmware is older than on others of the same model on {}, such as {first}.{}",
            counted(older.len(), "device"),
            models.concat()
        ),
        advice: "Bring them to one version at the next maintenance.".to_owned(),
        ports: older,
        evidence: Observation::Firmware {
            versions: by_psid.iter().map(|(psid, it)| ((*psid).to_owned(), count(it))).collect(),
        }
        .into(),
        ..Finding::new(FindingKind::FirmwareMixed, Severity::Warning, Subject::Fabric)
    })
}
