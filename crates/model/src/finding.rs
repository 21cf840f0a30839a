//! What is wrong with a fabric.

use serde::{Deserialize, Serialize};

use crate::{Check, Evidence, Guid, Observation, PortId, PortKey, Topology, Verdict, host_list};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Warning,
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        Verdict::from(self).name()
    }
}

macro_rules! finding_kinds {
    ($($variant:ident $name:literal,)*) => {
        /// In the order in which findings of one severity are listed. Stored by name.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum FindingKind {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl FindingKind {
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

finding_kinds! {
    FabricPartitioned "fabric_partitioned",
    NoSubnetManager "no_subnet_manager",
    DuplicateManager "duplicate_manager",
    ManagerUnresponsive "manager_unresponsive",
    DuplicateGuid "duplicate_guid",
    DuplicateLid "duplicate_lid",
    LidMissing "lid_missing",
    RouteBroken "route_broken",
    CreditLoop "credit_loop",
    MulticastLoop "multicast_loop",
    PartitionMismatch "partition_mismatch",
    PlanContradiction "plan_contradiction",
    PlanUnmatched "plan_unmatched",
    SwitchMissing "switch_missing",
    Miscabled "miscabled",
    LinkMissing "link_missing",
    PlaneDown "plane_down",
    BadCable "bad_cable",
    LinkFlapping "link_flapping",
    LinkNotActive "link_not_active",
    LinkMarginal "link_marginal",
    ModuleAlarm "module_alarm",
    Overheating "overheating",
    FanFailed "fan_failed",
    PowerSupplyFailed "power_supply_failed",
    ManagementLoss "management_loss",
    NodeSilent "node_silent",
    NodeRebooted "node_rebooted",
    LinkDegraded "link_degraded",
    PcieDegraded "pcie_degraded",
    LinkMisconfigured "link_misconfigured",
    WrongManager "wrong_manager",
    BroadcastUnjoinable "broadcast_unjoinable",
    KeyViolations "key_violations",
    LinkUnexpected "link_unexpected",
    HostMissing "host_missing",
    Congestion "congestion",
    Discards "discards",
    PacketsRejected "packets_rejected",
    CounterSaturated "counter_saturated",
    SweepsLate "sweeps_late",
    CorruptData "corrupt_data",
    Unreachable "unreachable",
    SlowHost "slow_host",
    SlowLink "slow_link",
    SlowPair "slow_pair",
    NoStandbyManager "no_standby_manager",
    SharedName "shared_name",
    FewerUplinks "fewer_uplinks",
    SpareCables "spare_cables",
    FirmwareMixed "firmware_mixed",
    UnbalancedRoutes "unbalanced_routes",
    Detours "detours",
}

impl FindingKind {
    /// The check that alone finds it, unless that is of the counters or the design.
    pub fn check(self) -> Option<Check> {
        use FindingKind::*;
        Some(match self {
            LinkMarginal | ModuleAlarm => Check::Physical,
            Overheating | FanFailed | PowerSupplyFailed | PcieDegraded | FirmwareMixed => {
                Check::Chassis
            }
            RouteBroken | CreditLoop | MulticastLoop | UnbalancedRoutes | Detours => Check::Routes,
            PartitionMismatch | LinkMisconfigured | BroadcastUnjoinable | KeyViolations => {
                Check::Partitions
            }
            NoSubnetManager | NoStandbyManager | DuplicateManager | ManagerUnresponsive
            | WrongManager => Check::Manager,
            _ => return None,
        })
    }
}

/// What a finding is about. It stays the same from one sweep to the next.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Subject {
    Fabric,
    /// One host, or a host list.
    Host {
        name: String,
    },
    Switch {
        guid: Guid,
    },
    /// By its switch end, whichever end shows the fault.
    Cable(PortKey),
    /// One direction of a link, by the port that sends.
    Port(PortKey),
    /// A device or a cable that only a plan knows.
    Planned {
        name: String,
    },
}

impl Subject {
    /// The cable at `port`, or for port 0 its switch.
    pub fn at(topology: &Topology, port: PortId) -> Self {
        match topology.key_of(topology.switch_end(port)) {
            PortKey { guid, port: 0 } => Self::Switch { guid },
            key => Self::Cable(key),
        }
    }

    /// The port that it goes by, if it is in the fabric.
    pub fn key(&self) -> Option<PortKey> {
        match *self {
            Self::Switch { guid } => Some(PortKey { guid, port: 0 }),
            Self::Cable(key) | Self::Port(key) => Some(key),
            Self::Fabric | Self::Host { .. } | Self::Planned { .. } => None,
        }
    }

    /// The id of the finding of `kind` here. Old errors on a cable are apart from those that grow.
    pub fn id(&self, kind: FindingKind, is_lifetime_total: bool) -> String {
        let (kind, total) = (kind.name(), if is_lifetime_total { ":total" } else { "" });
        match self {
            Self::Fabric => kind.to_owned(),
            Self::Host { name } => format!("{kind}:host:{name}"),
            Self::Switch { guid } => format!("{kind}:{guid}:0{total}"),
            Self::Cable(key) | Self::Port(key) => format!("{kind}:{key}{total}"),
            Self::Planned { name } => format!("{kind}:plan:{name}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub kind: FindingKind,
    pub severity: Severity,
    pub subject: Subject,
    /// Ranks findings of one kind and severity: the higher, the worse.
    pub weight: f64,
    /// For a cable both ends, the one that shows the fault first.
    pub ports: Vec<PortId>,
    /// For congestion, the ports that wait because of it, the worst first.
    pub victims: Vec<PortId>,
    /// It holds names, and so is untrusted.
    pub summary: String,
    pub advice: String,
    pub evidence: Evidence,
}

impl Finding {
    /// One with nothing said yet, to fill the fields that a rule leaves out.
    pub fn new(kind: FindingKind, severity: Severity, subject: Subject) -> Self {
        Self {
            kind,
            severity,
            subject,
            weight: 1.0,
            ports: Vec::new(),
            victims: Vec::new(),
            summary: String::new(),
            advice: String::new(),
            evidence: Evidence::default(),
        }
    }

    pub fn id(&self) -> String {
        self.subject.id(self.kind, self.evidence.observed.is_lifetime_total())
    }

    /// Every host that it names, in order: those on its links, and those on a switch that has gone.
    pub fn hosts(&self, topology: &Topology) -> Vec<String> {
        match &self.evidence.observed {
            Observation::Probe(probe) => return probe.hosts.clone(),
            Observation::Design(design) => return design.hosts.clone(),
            Observation::Unroutable(it) => return it.hosts.clone(),
            Observation::NoSharedPartition { hosts, .. } => return hosts.clone(),
            Observation::Loop { .. } => return Vec::new(),
            Observation::MissingCables { hosts, .. } | Observation::LostPlanes { hosts, .. }
                if !hosts.is_empty() =>
            {
                return hosts.clone();
            }
            Observation::FewLinks { hosts, .. } | Observation::OutOfSight { hosts, .. } => {
                return host_list::expand(hosts).unwrap_or_default();
            }
            _ => {}
        }
        let mut ports = self.ports.clone();
        for port in &self.ports {
            let node = topology.node_of(*port);
            if topology.port(*port).number == 0 && !node.present {
                ports.extend(node.external_ports());
            }
        }
        let ends = ports.iter().flat_map(|port| [Some(*port), topology.port(*port).far()]);
        let hosts = ends.flatten().filter_map(|end| topology.node_of(end).host_name());
        let mut hosts = Vec::from_iter(hosts.map(str::to_owned));
        hosts.sort_unstable();
        hosts.dedup();
        hosts
    }
}
