//! A small simulated fabric, and what the commands do with one.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::Policy;
use fabwatch_mad::{Config, Port, Transport};
use fabwatch_model::{Guid, LinkRate, NodeKind, Snapshot, Speed, Technology, Topology};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim};
use fabwatch_sweep::{Driver, SweepError};

use crate::outputs;

/// So that there is something to find, to follow up and to clear.
const FAULTS: &str = "
    clock = 'virtual'
    latency = '100us'
    fault = [
        { kind = 'errors', on = 's1:1', counter = 'rcv_errors', per_second = 50 },
        { kind = 'errors', on = 's2:3', counter = 'xmit_discards', per_second = 9 },
        { kind = 'count', on = 's2', counter = 'link_error_recoveries', add = 4000000000 },
        { kind = 'flow', on = 'h1', to = 'h3' },
        { kind = 'flow', on = 'h2', to = 'h3' },
        { kind = 'link_down', on = 's1:2', at = '2.5s' },
    ]";

/// Odd numbers mean Omni-Path.
pub fn technology(choice: u8) -> Technology {
    Technology::ALL[usize::from(choice % 2)]
}

/// Switches `s1` and `s2` with two cables between them, and hosts `h1` to `h3`.
pub fn topology(technology: Technology) -> Topology {
    let mut topology = Topology::default();
    topology.technology = technology;
    let [h1, h2, h3, s1, s2] = ["h1", "h2", "h3", "s1", "s2"].map(|name| {
        let (kind, ports) =
            if name.starts_with('s') { (NodeKind::Switch, 5) } else { (NodeKind::Host, 1) };
        let guid = Guid(0x1000 + 16 * topology.node_slots() as u64);
        let id = topology.add_node(guid, kind, ports).unwrap();
        let node = topology.node_mut(id);
        node.description = Some(name.into());
        node.vendor_id = 0x2C9;
        node.device_id = 0xCF08;
        node.clone()
    });
    let speed = if technology == Technology::OmniPath { Speed::Opa25 } else { Speed::Edr };
    for ends in [
        [(&s1, 1), (&s2, 1)],
        [(&s1, 2), (&s2, 2)],
        [(&h1, 1), (&s1, 3)],
        [(&h2, 1), (&s1, 4)],
        [(&h3, 1), (&s2, 3)],
    ] {
        let [a, b] = ends.map(|(node, number)| node.port(number).unwrap());
        topology.connect(a, b);
        topology.port_mut(a).rate = Some(LinkRate { width: 4, speed });
    }
    topology
}

pub fn simulator(technology: Technology) -> Sim {
    Sim::new(topology(technology), &Scenario::parse(FAULTS).unwrap()).unwrap()
}

pub fn driver(transport: impl Transport + 'static) -> Driver {
    Driver::new(Port::new(transport, Config::default()), Arc::default()).unwrap()
}

/// A sweep a second.
pub fn options() -> Options {
    Options {
        interval: Duration::from_secs(1),
        virtual_start: "2027-01-01T00:00:00Z".parse().ok(),
        ..Options::default()
    }
}

/// The second sweep, which has rates.
pub fn snapshot(technology: Technology) -> Snapshot {
    Monitor::start(driver(simulator(technology)), options()).unwrap().watch_once().unwrap()
}

/// What a plain `check` does, with registers, tables, partitions and managers.
pub fn audit(driver: Driver, options: Options) -> Result<(), SweepError> {
    let (snapshot, report) = Monitor::start(driver, options)?.assess_once(&Policy::default())?;
    outputs::print_report(&snapshot, &report);
    outputs::use_snapshot(&snapshot);
    outputs::save_and_open(&snapshot);
    Ok(())
}

/// What `path` does, and then two sweeps of `serve`.
pub fn watch(driver: Driver, options: Options) -> Result<(), SweepError> {
    let mut monitor = Monitor::start(driver, options)?;
    let agents = Vec::from_iter(monitor.topology().agents().take(8));
    let paths = agents.windows(2).map(|pair| (pair[0], pair[1])).collect();
    let (snapshot, report) = monitor.assess_once(&Policy { paths, ..Policy::default() })?;
    outputs::print_report(&snapshot, &report);
    monitor.next_snapshot()?;
    let last = monitor.next_snapshot()?;
    outputs::use_snapshot(&last);
    outputs::save_and_open(&last);
    Ok(())
}
