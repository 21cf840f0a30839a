//! Whose folder it is, and what becomes of the lock.

use std::fs;

use fabwatch_history::{Error, Query, Retention, Writer};
use fabwatch_model::{Event, EventKind, Guid, NodeId, Source, Topology};
use fabwatch_sim::{fat_tree, opa_fat_tree};

use crate::{Store, at, monitor, source};

#[test]
fn a_folder_with_anything_else_in_it_is_refused_and_left_alone() {
    for name in ["format", "lock", "notes.txt", "findings.json", "samples/a.csv", ".hidden"] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "mine").unwrap();
        let opened = Writer::open(folder.path(), Retention::default());
        assert!(matches!(opened, Err(Error::Occupied { .. })), "{name}");
        assert_eq!(fs::read(path).unwrap(), b"mine");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
    let mount = tempfile::tempdir().unwrap();
    fs::create_dir(mount.path().join("lost+found")).unwrap();
    Writer::open(mount.path(), Retention::default()).unwrap();
}

#[test]
fn a_fabric_is_known_by_its_switches_or_by_its_hosts() {
    let mut store = Store::new();
    store.record(&mut monitor(8, &[]), 1);
    let identity = store.writer().identity().unwrap();
    let replacing = |switches: bool, hosts: bool| -> Topology {
        let mut topology = fat_tree(8).unwrap();
        for id in (0..).map(NodeId).take(topology.node_slots()) {
            if if topology.node(id).is_switch() { switches } else { hosts } {
                topology.node_mut(id).guid = Guid(1000 + u64::from(id.0));
                for port in topology.node(id).ports() {
                    topology.port_mut(port).guid = Guid(5000 + u64::from(port.0));
                }
            }
        }
        topology
    };
    for same in [fat_tree(64).unwrap(), replacing(true, false), replacing(false, true)] {
        identity.expect(&source(), &same).unwrap();
    }
    for other in [replacing(true, true), opa_fat_tree(8).unwrap()] {
        assert!(matches!(identity.expect(&source(), &other), Err(Error::OtherFabric { .. })));
    }
    let real = Source::Port { device: "mlx5_0".to_owned(), port: 1, is_simulated: false };
    identity.expect(&real, &fat_tree(8).unwrap()).unwrap_err();
}

#[test]
fn a_removed_folder_is_locked_again_unless_another_writer_was_first() {
    let (mut store, mut monitor) = (Store::new(), monitor(4, &[]));
    store.record(&mut monitor, 3);
    fs::remove_dir_all(store.path()).unwrap();
    store.printed.clear();
    store.record(&mut monitor, 2);
    assert!(matches!(&store.writer().take_notices()[..], [it] if it.contains("is lost")));
    assert!(matches!(Writer::open(store.path(), Retention::default()), Err(Error::Locked(_))));
    store.assert_replays_exactly();

    fs::remove_dir_all(store.path()).unwrap();
    let _second = Writer::open(store.path(), Retention::default()).unwrap();
    let stored = store.writer().append(&source(), &monitor.next_snapshot().unwrap(), &[]);
    assert!(matches!(stored, Err(Error::Locked(_))) && store.files("samples").is_empty());
}

#[test]
fn every_event_of_a_sweep_is_stored() {
    let mut store = Store::new();
    let (finding, severity, ports, summary) = Default::default();
    let event = Event { time: at(0), kind: EventKind::LinkUp, finding, severity, ports, summary };
    let snapshot = monitor(2, &[]).next_snapshot().unwrap();
    store.writer().append(&source(), &snapshot, &vec![event; 60_000]).unwrap();
    assert_eq!(store.open().events(&Query::default(), usize::MAX).unwrap().len(), 60_000);
}
