//! `ibdiagnet2.db_csv`: nodes, ports, links, panel labels, managers, partitions and counters.

use fabwatch_model::{
    Ability, Configuration, FULL_MEMBER, Guid, Inspection, LinkRate, LinkState, Manager,
    ManagerState, PortId, PortSettings, Speed,
};
use rustc_hash::FxHashMap;

use super::sections::{Row, Section, Sections, marker};
use crate::foreign::assembly::{self, Assembly};
use crate::{LineError, Recording, lines};

const MASTER: u8 = 3;
const IS_MANAGER: u32 = 1 << 1;
const WIDTH_BITS: [(u32, u8); 5] = [(1, 1), (2, 4), (4, 8), (8, 12), (16, 2)];
/// A byte each of base, extended, vendor's and second extended speeds.
const SPEED_BITS: [(u32, Speed); 9] = [
    (1, Speed::Sdr),
    (2, Speed::Ddr),
    (4, Speed::Qdr),
    (1 << 16, Speed::Fdr10),
    (1 << 8, Speed::Fdr),
    (2 << 8, Speed::Edr),
    (4 << 8, Speed::Hdr),
    (8 << 8, Speed::Ndr),
    (1 << 24, Speed::Xdr),
];

pub(crate) fn is_start(line: &str) -> bool {
    let is_name = |name: &str| !name.bytes().any(|byte| byte.is_ascii_lowercase());
    line.starts_with("# INDEX_TABLE") || marker(line, "START_").is_some_and(is_name)
}

pub(crate) fn parse(text: &str) -> Result<Recording, LineError> {
    let sections = Sections::split(text)?;
    if let Some(name) = ["NODES", "PORTS", "LINKS"].into_iter().find(|name| !sections.has(name)) {
        return Err(lines::truncated(lines::last(text), format_args!("it has no table {name}")));
    }
    let mut dump = Dump::default();
    type Reader = fn(&mut Dump, &Section<'_>) -> Result<(), LineError>;
    let readers: [(&str, Reader); 8] = [
        ("NODES", Dump::nodes),
        ("PORTS", Dump::ports),
        ("SWITCHES", Dump::switches),
        ("LINKS", Dump::links),
        ("PORT_HIERARCHY_INFO", Dump::labels),
        ("SM_INFO", Dump::managers),
        ("PORTS", Dump::settings),
        ("PKEY", Dump::partitions),
    ];
    for (name, read) in readers {
        sections.get(name).map_or(Ok(()), |section| read(&mut dump, section))?;
    }
    if dump.assembly.topology.node_slots() == 0 {
        let message = "the table NODES is empty: ibdiagnet found no fabric; read its log";
        return Err(LineError::new(lines::last(text), message));
    }
    let mut readings = match sections.get("PM_INFO") {
        Some(section) => super::counters::read(&dump.assembly, section)?,
        None => Vec::new(),
    };
    if let Some(section) = sections.get("PM_PORT_SAMPLES_CONTROL") {
        super::counters::read_ticks(&dump.assembly, section, &mut readings)?;
    }
    let mut time = super::time_in_heading(text);
    if let Some(run) = sections.get("RUN_INFO")
        && let Some(date) = run.find(&["Date"])
    {
        // Its arguments may hold anything, and must not cost the rest of the file.
        let _ = run.each(|row| {
            time = super::timestamp(row.text(date)).or(time);
            Ok(())
        });
    }
    let measurements = super::gauges::read(
        &dump.assembly,
        &sections,
        time.unwrap_or_default(),
        &mut dump.warnings,
    );
    let (configuration, managers) = (dump.configuration.into(), dump.managers);
    Ok(Recording {
        time,
        readings,
        inspection: Inspection { measurements, configuration, managers, ..Inspection::default() },
        warnings: dump.warnings,
        ..Recording::new(dump.assembly.topology)
    })
}

pub(super) fn port(
    assembly: &Assembly,
    row: &Row<'_, '_>,
    [guid, number]: [usize; 2],
) -> Result<PortId, String> {
    assembly.port(row.guid(guid)?, row.number(number)?)
}

fn set_in<T: Copy>(bits: &[(u32, T)], mask: Option<u32>) -> impl Iterator<Item = T> {
    bits.iter().filter(move |(bit, _)| mask.unwrap_or(0) & bit != 0).map(|(_, value)| *value)
}

#[derive(Default)]
struct Dump {
    assembly: Assembly,
    configuration: Configuration,
    managers: Option<Vec<Manager>>,
    warnings: Vec<LineError>,
}

impl Dump {
    fn nodes(&mut self, table: &Section<'_>) -> Result<(), LineError> {
        let [description, ports, kind, guid] =
            ["NodeDesc", "NumPorts", "NodeType", "NodeGUID"].map(|name| table.column(&[name]));
        let (description, ports, kind, guid) = (description?, ports?, kind?, guid?);
        let [system, device, vendor, local] =
            ["SystemImageGUID", "DeviceID", "VendorID", "LocalPortNum"]
                .map(|name| table.find(&[name]));
        table.each(|row| {
            let guid = row.guid(guid)?;
            if self.assembly.find(guid).is_some() {
                let message = format!("{guid} was described before, so this row is ignored");
                self.warnings.push(LineError::new(row.line, message));
                return Ok(());
            }
            let kind = assembly::node_kind(row.number(kind)?)?;
            let id = self.assembly.add(guid, kind, row.number(ports)?)?;
            let topology = &mut self.assembly.topology;
            let node = topology.node_mut(id);
            node.description = Some(row.text(description).to_owned());
            node.system_guid = Guid(row.optional(system)?.unwrap_or(0));
            node.device_id = row.optional(device)?.unwrap_or(0);
            node.vendor_id = row.optional(vendor)?.unwrap_or(0);
            // The discovery began at the first node.
            if id.index() == 0 {
                let entered_by = row.optional(local)?.and_then(|number| node.port(number));
                topology.origin = node.port(0).or(entered_by);
            }
            Ok(())
        })
    }

    fn ports(&mut self, table: &Section<'_>) -> Result<(), LineError> {
        let columns = table.port_columns()?;
        let [guid, lid, lmc, manager, state, width, speed, widths, speeds, abilities] = [
            "PortGUID",
            "LID",
            "LMC",
            "MSMLID",
            "PortState",
            "LinkWidthActv",
            "LinkSpeedActv",
            "LinkWidthEn",
            "LinkSpeedEn",
            "CapMsk",
        ]
        .map(|name| table.find(&[name]));
        table.each(|row| {
            let id = port(&self.assembly, row, columns)?;
            let topology = &mut self.assembly.topology;
            if topology.origin == Some(id) {
                topology.manager_lid = row.optional(manager)?.and_then(assembly::infiniband_lid);
            }
            let is_agent = topology.agent_of(id) == id;
            let port = topology.port_mut(id);
            if is_agent {
                port.guid = Guid(row.optional(guid)?.unwrap_or(0));
                port.lid = row.optional(lid)?.and_then(assembly::infiniband_lid);
                port.runs_manager =
                    row.optional::<u32>(abilities)?.is_some_and(|mask| mask & IS_MANAGER != 0);
                port.lmc = row.optional(lmc)?.filter(|lmc| *lmc < 8).unwrap_or(0);
            }
            port.state = row.optional(state)?.and_then(assembly::link_state);
            if port.number == 0 {
                return Ok(());
            }
            port.enabled = Ability::new(
                set_in(&WIDTH_BITS, row.optional(widths)?),
                set_in(&SPEED_BITS, row.optional(speeds)?),
            );
            if port.state != Some(LinkState::Down) {
                let width = set_in(&WIDTH_BITS, row.optional(width)?).max();
                let speed = set_in(&SPEED_BITS, row.optional(speed)?).max();
                port.rate = width.zip(speed).map(|(width, speed)| LinkRate { width, speed });
                // Until LINKS says who is there.
                port.far_end_silent = port.state.is_some() && !is_agent;
            }
            Ok(())
        })
    }

    fn switches(&mut self, table: &Section<'_>) -> Result<(), LineError> {
        let (guid, enhanced) = (table.column(&["NodeGUID"])?, table.find(&["ENP0"]));
        table.each(|row| {
            if let Some(id) = self.assembly.find(row.guid(guid)?) {
                self.assembly.topology.node_mut(id).enhanced_port0 =
                    row.optional(enhanced)? == Some(1_u8);
            }
            Ok(())
        })
    }

    fn links(&mut self, table: &Section<'_>) -> Result<(), LineError> {
        let near = [table.column(&["NodeGuid1"])?, table.column(&["PortNum1"])?];
        let far = [table.column(&["NodeGuid2"])?, table.column(&["PortNum2"])?];
        table.each(|row| {
            let (a, b) = (port(&self.assembly, row, near)?, port(&self.assembly, row, far)?);
            assembly::join(&mut self.assembly.topology, a, b)
        })
    }

    fn labels(&mut self, table: &Section<'_>) -> Result<(), LineError> {
        let (columns, Some(label)) = (table.port_columns()?, table.find(&["Label"])) else {
            return Ok(());
        };
        table.each(|row| {
            // An adapter's label is its PCI address, which is printed nowhere.
            if let Ok(id) = port(&self.assembly, row, columns)
                && self.assembly.topology.node_of(id).is_switch()
                && row.text(label) != "N/A"
            {
                self.assembly.topology.set_panel_label(id, row.text(label));
            }
            Ok(())
        })
    }

    fn settings(&mut self, table: &Section<'_>) -> Result<(), LineError> {
        let columns = table.port_columns()?;
        let codes = ["NMTU", "MTUCap", "OpVLs", "HoQLife", "PartEnfInb", "PartEnfOutb"]
            .map(|name| table.find(&[name]));
        let violations =
            ["MKeyViolations", "PKeyViolations", "QKeyViolations"].map(|name| table.find(&[name]));
        let [manager, prefix] = ["MSMLID", "GIDPrfx"].map(|name| table.find(&[name]));
        table.each(|row| {
            let id = port(&self.assembly, row, columns)?;
            let [mtu, cap, lanes, life, inbound, outbound] =
                codes.map(|it| row.optional::<u8>(it).ok().flatten().unwrap_or(0));
            let mut settings = PortSettings {
                mtu: PortSettings::mtu_of_code(mtu),
                mtu_cap: PortSettings::mtu_of_code(cap),
                data_lanes: PortSettings::lanes_of_code(lanes),
                head_of_queue_life: life,
                enforces_partitions: inbound != 0 || outbound != 0,
                ..PortSettings::default()
            };
            if self.assembly.topology.agent_of(id) == id {
                settings.manager_lid = row.optional(manager)?.unwrap_or(0);
                settings.prefix = row.optional(prefix)?.unwrap_or(0);
                settings.violations =
                    violations.map(|it| row.optional(it).ok().flatten().unwrap_or(0));
            }
            self.configuration.set_settings(id, settings);
            Ok(())
        })
    }

    fn partitions(&mut self, table: &Section<'_>) -> Result<(), LineError> {
        let columns = [table.column(&["NodeGUID"])?, table.column(&["LocalPortNum", "PortNum"])?];
        let (key, membership) = (table.column(&["PKey"])?, table.column(&["Membership"])?);
        let mut keys: FxHashMap<PortId, Vec<u16>> = FxHashMap::default();
        table.each(|row| {
            let full = if row.number::<u8>(membership)? == 0 { 0 } else { FULL_MEMBER };
            keys.entry(port(&self.assembly, row, columns)?)
                .or_default()
                .push(row.number::<u16>(key)? | full);
            Ok(())
        })?;
        keys.into_iter().for_each(|(port, keys)| self.configuration.set_keys(port, keys));
        Ok(())
    }

    /// The table holds the SM_Key, which is never read.
    fn managers(&mut self, table: &Section<'_>) -> Result<(), LineError> {
        let (columns, state) = (table.port_columns()?, table.find(&["SmState"]));
        let priority = table.find(&["Priority"]);
        table.each(|row| {
            let id = port(&self.assembly, row, columns)?;
            let topology = &mut self.assembly.topology;
            let (agent, code) = (topology.agent_of(id), row.optional(state)?);
            if let Some(state) = code.and_then(ManagerState::from_code) {
                let manager = Manager {
                    agent,
                    state: Some(state),
                    priority: row.optional(priority)?,
                    sa_answers: None,
                };
                self.managers.get_or_insert_default().push(manager);
            }
            let agent = topology.port_mut(agent);
            agent.runs_manager = true;
            if code == Some(MASTER) {
                topology.manager_lid = agent.lid;
            }
            Ok(())
        })
    }
}
