//! Tries the vendor's registers on one switch and one adapter.

use std::time::Duration;

use fabwatch_model::{Gauge, Item, Measurement, Measurements, PortId};
use fabwatch_sweep::{Depth, Driver, Numbering, RegisterReader, Survey, SweepError};

use crate::{Check, Outcome};

/// Each register, and whether a measurement shows that it answered.
type Sign = (&'static str, fn(&Measurement) -> bool);
const OF_A_PORT: [Sign; 5] = [
    ("PDDR status", |it| it.text(Item::Fec).is_some()),
    ("PDDR module", |it| it.module().is_some()),
    ("PPCNT errors", |it| it.has(Gauge::RawBer)),
    ("PPCNT retransmissions", |it| it.has(Gauge::Retransmitted)),
    ("PPCNT histogram", |it| it.has(Gauge::FecWorstBin)),
];
const OF_A_SWITCH: [Sign; 5] = [
    ("GeneralInfo", |it| it.text(Item::Firmware).is_some()),
    ("MTMP", |it| it.has(Gauge::ChipTemperature)),
    ("MSGI", |it| it.text(Item::Serial).is_some()),
    ("MFSM", |it| it.has(Gauge::FanSpeed)),
    ("MSPS", |it| it.has(Gauge::SupplyOk)),
];
const OF_AN_ADAPTER: [Sign; 2] = [OF_A_SWITCH[0], ("MPEIN", |it| it.has(Gauge::PcieLanes))];

pub(crate) fn try_registers(
    driver: &Driver,
    topology: &fabwatch_model::Topology,
    port: PortId,
) -> Result<Vec<Check>, SweepError> {
    let (agent, node, mut reader) =
        (topology.agent_of(port), topology.node_of(port), RegisterReader::default());
    let mut ports = vec![(agent, Depth::Everything), (port, Depth::Everything)];
    ports.dedup();
    let (began, epoch) = (driver.elapsed(), Default::default());
    let survey = Survey {
        topology,
        ports: &ports,
        wants_ports: true,
        wants_chassis: true,
        began,
        deadline: Duration::MAX,
        epoch,
    };
    let mut measured = Measurement::default();
    reader.read(driver, &survey, &Measurements::default(), |_, part| measured.update(&part))?;
    let (kind, place) = (node.kind.name(), topology.port_label(port));
    if measured.text(Item::Firmware).is_none() {
        let detail =
            format!("{place} has no registers that we know, so its physical layer is not checked");
        return Ok(vec![Check::new(format!("{kind} registers"), Outcome::Absent, detail)]);
    }
    let own: &[Sign] = if node.is_switch() { &OF_A_SWITCH } else { &OF_AN_ADAPTER };
    let check = |(name, has_answered): &Sign| match has_answered(&measured) {
        true => Check::new(format!("{kind} {name}"), Outcome::Ok, place.clone()),
        false => Check::new(
            format!("{kind} {name}"),
            Outcome::Absent,
            format!("{place}: it gave nothing"),
        ),
    };
    let mut checks = Vec::from_iter(own.iter().chain(&OF_A_PORT).map(check));
    let (outcome, detail) = match reader.numbering(topology, topology.port(port).node) {
        Some(Numbering::InfiniBand) => {
            (Outcome::Ok, "its registers take InfiniBand's port numbers")
        }
        Some(Numbering::Local) => (Outcome::Ok, "its chip's port numbers are InfiniBand's"),
        Some(Numbering::Mapped) => {
            (Outcome::Ok, "its chip has port numbers of its own, and a map of them")
        }
        Some(Numbering::Unusable) | None => {
            (Outcome::Absent, "no way of numbering gave the ports that we know, so none is read")
        }
    };
    checks.push(Check::new(format!("{kind} port numbers"), outcome, detail));
    Ok(checks)
}
