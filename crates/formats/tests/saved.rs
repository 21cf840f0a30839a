//! Every reader, on small files with the quirks of real ones. `fabric.*` are one fabric.

use std::fs;

use fabwatch_formats::saved::{self, Contents, Format};
use fabwatch_formats::{Recording, Source, snapshot, text_file};
use fabwatch_model::{Counter, NodeKind, Plan, PortId, PortStatus, Selector, Technology, Topology};

const FILES: [(&str, Format); 10] = [
    ("fabric.db_csv", Format::IbdiagnetDump),
    ("fabric.lst", Format::LinkList),
    ("fabric.net", Format::Ibnetdiscover),
    ("fabric.ports", Format::IbnetdiscoverPorts),
    ("omni-path.xml", Format::OpaSnapshot),
    ("version-1-infiniband.snapshot", Format::Snapshot),
    ("version-1-omni-path.snapshot", Format::Snapshot),
    ("plan.csv", Format::Spreadsheet),
    ("plan.topo", Format::IbdmTopology),
    ("plan.xml", Format::OpaTopology),
];

fn file(name: &str) -> String {
    fs::read_to_string(format!("{}/tests/files/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn fabric(text: &str) -> Recording {
    let Contents::Fabric(recording) = saved::parse(text).unwrap() else { panic!("a plan") };
    recording
}

fn plan(text: &str) -> Plan {
    let Contents::Plan(plan, _) = saved::parse(text).unwrap() else { panic!("a fabric") };
    plan
}

fn port(topology: &Topology, target: &str) -> PortId {
    Selector::new(topology).select(target).unwrap()[0]
}

fn links(topology: &Topology) -> Vec<String> {
    let end = |id| {
        let lid = topology.lid_of(id).map_or(0, |lid| lid.0);
        format!("{}:{} LID {lid}", topology.node_of(id).label(), topology.port(id).number)
    };
    let rate = |id| topology.link_rate(id).map_or("?".to_owned(), |rate| rate.to_string());
    topology
        .sorted_links()
        .into_iter()
        .map(|(a, b)| format!("{} - {} {}", end(a), end(b), rate(a)))
        .collect()
}

fn cables(plan: &Plan) -> Vec<String> {
    let cables = plan.devices().cables.into_iter().map(|cable| cable.planned);
    cables
        .map(|cable| {
            format!("{} - {} {}", cable.ends[0], cable.ends[1], cable.rate).trim().to_owned()
        })
        .collect()
}

/// All that a file says but its line numbers, or else its first complaint.
fn meaning(text: &str) -> Result<String, String> {
    let (meaning, warnings) = match saved::parse(text).map_err(|error| error.to_string())? {
        Contents::Fabric(it) => {
            (format!("{:?} {:?} {:?}", it.topology, it.time, it.readings), it.warnings)
        }
        Contents::Plan(plan, warnings) => (format!("{:?}", cables(&plan)), warnings),
    };
    warnings.first().map_or(Ok(meaning), |warning| Err(warning.to_string()))
}

#[test]
fn each_format_is_known_by_its_content() {
    for (name, format) in FILES {
        assert_eq!(saved::recognise(&file(name)).unwrap().0, format, "{name}");
    }
    for (text, cause) in [
        (" \n", "line 1: the file is empty"),
        ("\nibnetdiscover: command not found\n", "line 2: neither \"ibnetdiscover: command"),
        ("{\"schema\":1,\"ports\":[]}\n", "sweep --save"),
        ("<Report><Nodes/></Report>\n", "no <LinkSummary>"),
    ] {
        assert!(meaning(text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn four_formats_of_one_fabric_give_the_same_links() {
    for name in ["fabric.db_csv", "fabric.lst", "fabric.net", "fabric.ports"] {
        let Recording { topology, warnings, .. } = fabric(&file(name));
        assert_eq!(
            links(&topology),
            [
                "leaf:3 LID 1 - gpu1 mlx5_0:1 LID 2 4xNDR",
                "leaf:4 LID 1 - it's \"odd\", {é} #2:2 LID 3 2xHDR"
            ],
            "{name}"
        );
        assert_eq!(
            (topology.port(port(&topology, "gpu1")).guid.0, warnings),
            (0xb1, Vec::new()),
            "{name}"
        );
        assert_eq!(topology.port(port(&topology, "leaf:5")).rate, None, "{name}");
        if ["fabric.db_csv", "fabric.net"].contains(&name) {
            let labels = ["leaf:3", "leaf:4", "gpu1"]
                .map(|target| topology.panel_label(port(&topology, target)));
            assert_eq!(
                labels.each_ref().map(Option::as_deref),
                [Some("1/2/1"), Some("1/2/2/1"), None]
            );
        }
    }
}

#[test]
fn a_dump_keeps_both_forms_of_a_counter_and_what_is_unknown() {
    let mut recording = fabric(&file("fabric.db_csv"));
    let modules = std::mem::take(&mut recording.modules);
    let snapshot = recording.into_snapshot();
    let topology = &*snapshot.topology;
    assert_eq!(snapshot.time.to_string(), "2025-01-02T03:00:00Z");
    assert_eq!(topology.port_label(topology.master().unwrap()), "leaf");
    let [switch, other, host, unread] =
        ["leaf:3", "leaf:4", "gpu1", "3"].map(|target| port(topology, target));
    let value = |port, counter| snapshot.sample(port).value(counter);
    assert_eq!(
        [
            Counter::XmitData,
            Counter::UnicastXmitPackets,
            Counter::InactiveDiscards,
            Counter::LoopingErrors
        ]
        .map(|counter| value(switch, counter)),
        [Some(299_195_507_523), Some(77), Some(9), None]
    );
    assert_eq!(
        (value(other, Counter::SymbolErrors), value(host, Counter::SymbolErrors)),
        (Some(0), Some(11_160))
    );
    assert_eq!(snapshot.sample(host).plausible_errors(Counter::RcvErrors), Some(65_535));
    assert_eq!(
        (snapshot.readings[switch.index()].tick, snapshot.status(unread)),
        (Some(7), PortStatus::Timeout)
    );
    assert_eq!(
        topology.port(other).enabled.best_with(topology.port(unread).enabled).unwrap().to_string(),
        "4xNDR"
    );
    assert_eq!(
        (modules.len(), modules[&host].to_string()),
        (1, "Acme, Inc. AC-400, serial S123".to_owned())
    );
}

#[test]
fn an_opareport_snapshot_gives_lanes_wide_lids_and_counters() {
    let snapshot = fabric(&file("omni-path.xml")).into_snapshot();
    let topology = &*snapshot.topology;
    assert_eq!(links(topology), ["edge1:7 LID 1 - r&d <1> hfi1_0:1 LID 65538 4x25G"]);
    let host = topology.master().unwrap();
    let sample = snapshot.sample(host);
    assert_eq!(
        (topology.technology, topology.port(host).lanes_lost(), sample.quality),
        (Technology::OmniPath, 1, Some(5))
    );
    assert_eq!(
        [
            Counter::XmitData,
            Counter::CongestionDiscards,
            Counter::RcvErrors,
            Counter::LinkErrorRecoveries,
            Counter::RcvData
        ]
        .map(|counter| sample.value(counter)),
        [Some(9_000_000_000), Some(4), Some(2000), Some(3), None]
    );
    assert_eq!(snapshot.time.to_string(), "2024-01-01T00:00:00Z");
}

#[test]
fn a_port_with_two_cables_keeps_both_and_an_excerpt_says_that_it_is_one() {
    let rows = "CA 7 1 0xb1 4x HDR - SW 1 81 0xa0 ( 'twin' - 'a ' )\nSW 2 79 0xa1 4x HDR - CA 8 1 0xb1 ( ' b' - 'twin' )\n";
    let Recording { topology, warnings, .. } = fabric(rows);
    assert_eq!(
        (topology.count(NodeKind::Host), topology.link_count(), topology.sorted_links().len()),
        (1, 2, 2)
    );
    assert!(warnings[0].to_string().starts_with("line 2: twin port 1 has two cables"));
    assert!(warnings[1].message.contains("truncated or an excerpt"));
}

#[test]
fn the_two_ports_of_an_adapter_are_one_node_and_an_old_list_has_switches() {
    let rows = "CA 7 1 0xb1 4x QDR - SW 1 1 0xa0 ( 'db' - 'a' )\nCA 8 2 0xb2 4x QDR - SW 1 2 0xa0 ( 'db' - 'a' )\n";
    assert_eq!(fabric(rows).topology.count(NodeKind::Host), 1);
    let all_adapters = fabric(&file("fabric.lst").replace("SW-SM", "CA")).topology;
    assert_eq!([NodeKind::Switch, NodeKind::Host].map(|kind| all_adapters.count(kind)), [1, 2]);
}

#[test]
fn plans_give_each_cable_once_with_its_line() {
    let sheet = plan(&file("plan.csv"));
    assert_eq!(
        cables(&sheet),
        [
            "LEAF Port 3 - gpu1 mlx5_0 400 Gb/s",
            "LEAF port 1/2/2/1 - it's \"odd\", {é} #2 port P2 100 Gb/s",
            "leaf Port 21 - core Blade 16_Port 2/20 200 Gb/s"
        ]
    );
    assert_eq!(Vec::from_iter(sheet.cables.iter().map(|cable| cable.line)), [4, 5, 6]);
    assert_eq!([NodeKind::Switch, NodeKind::Host].map(|kind| sheet.devices().count(kind)), [2, 2]);
    assert_eq!(
        cables(&plan(&file("plan.topo"))),
        ["leaf port P3 - gpu1 port U1/P1 4xNDR", "leaf port P21 - core port L1/P2"]
    );
    let xml = plan(&file("plan.xml"));
    assert_eq!(cables(&xml), ["r&d <1> hfi1_0 port 1 - edge1 port 7 100 Gb/s"]);
    assert_eq!((xml.cables[0].line, xml.cables[0].label.as_deref()), (5, Some("A17")));
}

#[test]
fn a_spreadsheet_may_have_any_separator_case_order_and_headings() {
    for sheet in [
        "Switch,Switch port,Host,Host port\nleaf,7,gpu,1\n",
        "sep=;\nRack 4;;;\n;;;\nSOURCE DEVICE;SOURCE PORT;DESTINATION DEVICE;DESTINATION PORT\nleaf;7;gpu;1\n;;;\n",
        "device\tport\tdevice\tport\nleaf\t7\tgpu\t1\n",
        "| From | From Port | To | To Port |\n|-|-|-|-|\n| leaf | 7 | gpu | 1 |\n",
        "port_b,name_a,name_b,port_a\n1,leaf,gpu,7\n",
        "Device,Device,Port,Port\nleaf,gpu,7,1\n",
        "Node1,Port1,Node2,Port2\nleaf,7,gpu,1\nNode1,Port1,Node2,Port2\n",
        "Source,,,Destination,,\nName,Name-2,Port,Name,Name-2,Port\nleaf,,7,gpu,gw,1\n",
        "\"Device\",\"Port\",\"Peer\",\"Peer port\",Notes\n\"leaf\",\"7\",\"gpu\",\"1\",\"two\nlines\"",
        "leaf,7,gpu,1\n",
        ";;1;;;;7;SW;leaf;1;FI;gpu\n",
    ] {
        assert_eq!(cables(&plan(sheet)), ["leaf port 7 - gpu port 1"], "{sheet}");
    }
    assert_eq!(
        cables(&plan("Host,HCA,Switch,Port\ngpu,mlx5_0,leaf,7\n")),
        ["gpu port mlx5_0 - leaf port 7"]
    );
    assert_eq!(cables(&plan("Switch,Port,Host\nleaf,7,gpu\n")), ["leaf port 7 - gpu"]);
}

#[test]
fn what_a_terminal_or_windows_does_to_a_file_changes_nothing() {
    let banner = "=~=~= PuTTY log 2025.01.02 =~=~=\nLast login: Thu Jan  2, from 10.0.0.1\n[root@ufm ~]# cat file\n[1]+  Done  sleep 1\nibwarn: [77] mad_rpc: _do_madrpc failed; dport (Lid 9)\n\x1b[?2004l\r";
    for (name, _) in FILES {
        let text = file(name);
        let utf16 = format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let damaged: [(&str, Vec<u8>); 8] = [
            ("Windows", format!("\u{FEFF}{}", text.replace('\n', "\r\n")).into()),
            ("UTF-16", utf16),
            ("session", format!("{banner}\n{text}[root@ufm ~]# ").into()),
            ("no last line end", text.trim_end().into()),
            ("tabs lost", text.replace('\t', "").into()),
            ("tabs as spaces", text.replace('\t', "\u{A0} ").into()),
            ("indented", text.replace('\n', "  \n  ").into()),
            ("doubled line ends", text.replace('\n', "\r\r\n").into()),
        ];
        for (damage, bytes) in damaged {
            let read = text_file::read_from(&bytes[..], 1).unwrap();
            assert_eq!(meaning(&read), Ok(meaning(&text).unwrap()), "{name}: {damage}");
        }
    }
}

/// A list with no end mark that is cut between two of its rows is a shorter list.
#[test]
fn a_file_cut_anywhere_is_reported_as_truncated() {
    for (name, format) in FILES {
        let (text, whole) = (file(name), meaning(&file(name)));
        let is_list =
            matches!(format, Format::LinkList | Format::Spreadsheet | Format::IbdmTopology);
        let step = if format == Format::Snapshot { 37 } else { 1 };
        let first_record = saved::recognise(&text).unwrap().1;
        let known_from = match format {
            Format::Spreadsheet => text.find(",R1,,").unwrap(),
            _ => first_record + text[first_record..].find('\n').unwrap(),
        };
        let mut unnoticed = Vec::new();
        for len in (known_from..text.len()).step_by(step).filter(|len| text.is_char_boundary(*len))
        {
            let is_between_rows = text[..len].ends_with('\n') || text[len..].starts_with('\n');
            let is_in_last_number =
                format == Format::IbdmTopology && text[len..].starts_with("1\n");
            match meaning(&text[..len]) {
                Err(message) if message.contains("truncated") => {}
                same if same == whole => {}
                _ if is_list && (is_between_rows || is_in_last_number) => {}
                // What is left is a whole row, with the values that it had.
                Ok(part)
                    if is_list
                        && whole.as_ref().unwrap().starts_with(part.trim_end_matches(']')) => {}
                _ => unnoticed.push(text[..len].lines().last().unwrap().to_owned()),
            }
        }
        assert_eq!(unnoticed, [""; 0], "{name}");
    }
}

#[test]
fn each_fault_names_its_line_and_its_cause() {
    for (name, from, to, complaint) in [
        (
            "fabric.db_csv",
            "299195507523",
            "2.99196E+11",
            "line 55: \"2.99196E+11\" cannot be a value of portxmitdataextended",
        ),
        (
            "fabric.db_csv",
            "3,23,0,0,",
            "3,23,0,",
            "line 55: this row of PM_INFO has 13 values for 14 columns",
        ),
        (
            "fabric.db_csv",
            "4,0x00000000000000c0,2",
            "4,0x00000000000000d0,2",
            "line 40: the file does not describe node",
        ),
        (
            "fabric.db_csv",
            "4,0x00000000000000c0,2",
            "3,0x00000000000000c0,2",
            "line 40: leaf port 3 (panel 1/2/1) already has another cable",
        ),
        ("fabric.db_csv", "END_LINKS\n", "", "line 42: END_LINKS is missing"),
        ("fabric.db_csv", "PortNum2", "Port2", "line 38: LINKS has no column PortNum2"),
        ("fabric.lst", " LID:0002 ", "\nLID:0002 ", "line 5: cannot read"),
        ("fabric.net", "lid 2 4xNDR", "lid 2\n4xNDR", "line 9: this cable's rate cannot be read"),
        ("fabric.ports", "( 'gpu1 mlx5_0'", "(\n'gpu1 mlx5_0'", "line 7: cannot read"),
        ("omni-path.xml", "<NumPorts>48", "<NumPorts>4", "line 23: there is no port 7"),
        ("omni-path.xml", ">2000<", ">lots<", "line 18: \"lots\" cannot be a value of <RcvErrors>"),
        ("omni-path.xml", "</PortStatus>", "", "line 21: the XML is broken"),
        (
            "version-1-infiniband.snapshot",
            "snapshot\":1",
            "snapshot\":2",
            "line 1: this snapshot is of version 2",
        ),
        (
            "version-1-infiniband.snapshot",
            "\"values\":[",
            "\"values\":[1,",
            "line 2: a port's values do not fit",
        ),
        (
            "plan.csv",
            "core,Blade 16_Port 2/20",
            ",",
            "line 6: this row has \"leaf\" but no other end",
        ),
        (
            "plan.csv",
            "Port 3,R1-U40,gpu1,gpu1 mlx5_0",
            "left,R1-U40,gpu1,right",
            "line 4: the cable from \"LEAF\" to \"gpu1\" has no port number",
        ),
        ("plan.csv", "Port 21", "\"Port 21", "line 6: a quote in this row is not closed"),
        ("plan.topo", "Gnu core L1/P2", "core L1/P2", "line 5: cannot read"),
        ("plan.xml", "<NodeDesc>edge1</NodeDesc>", "", "line 9: this <Port> names no node"),
    ] {
        let message = meaning(&file(name).replacen(from, to, 1)).unwrap_err();
        assert!(message.starts_with(complaint), "{name}, {to}: {message}");
    }
}

#[test]
fn a_file_damaged_at_random_gives_an_error_or_something_usable() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<char> = "[](){}<>\"'#=,;:/ \n\t0019xé-".chars().collect();
    for (name, format) in FILES {
        let original: Vec<char> = file(name).chars().collect();
        for _ in 0..if format == Format::Snapshot { 150 } else { 1000 } {
            let mut text = original.clone();
            for _ in 0..random.u8(1..4) {
                text[random.usize(..original.len())] = *random.choice(&noise).unwrap();
            }
            match saved::parse(&String::from_iter(text)) {
                Ok(Contents::Fabric(recording)) => {
                    let snapshot = recording.into_snapshot();
                    assert_eq!(
                        snapshot.topology.sorted_links().len(),
                        snapshot.topology.link_count()
                    );
                    fabwatch_health::check(&snapshot);
                }
                Ok(Contents::Plan(plan, _)) => {
                    if let Ok(topology) = plan.to_topology() {
                        assert_eq!(topology.link_count(), plan.devices().cables.len());
                    }
                }
                Err(error) => assert!(error.line >= 1),
            }
        }
    }
}

/// Users keep these. Never write the two files again: add others for a new version.
#[test]
fn snapshots_of_version_1_open_whole() {
    for (name, technology) in
        [("infiniband", Technology::InfiniBand), ("omni-path", Technology::OmniPath)]
    {
        let text = file(&format!("version-1-{name}.snapshot"));
        let snapshot = fabric(&text).into_snapshot();
        let topology = &*snapshot.topology;
        assert_eq!((topology.technology, topology.link_count()), (technology, 2));
        let sample = snapshot.sample(port(topology, "node0002"));
        assert_eq!(
            (sample.rise(Counter::RcvErrors), sample.rate(Counter::RcvErrors).map(f64::round)),
            (Some(500), Some(50.0))
        );

        // Nothing was dropped on the way in, if all of it comes out again.
        let mut written = Vec::new();
        snapshot::write(&mut written, &Source::File(String::new()), &snapshot).unwrap();
        let again = fabric(str::from_utf8(&written).unwrap());
        assert_eq!(
            (&again.topology, &again.readings, &again.earlier),
            (topology, &*snapshot.readings, &*snapshot.earlier)
        );
        assert!(text.lines().skip(1).eq(str::from_utf8(&written).unwrap().lines().skip(1)));

        // A later release's counters and fields are passed over.
        let newer = text
            .replace("\"xmit_discards\"", "\"a_new_counter\"")
            .replace("{\"port\":", "{\"new\":[1],\"port\":");
        let newer = fabric(&newer).into_snapshot().sample(port(topology, "node0002"));
        assert_eq!(
            (newer.value(Counter::XmitDiscards), newer.value(Counter::RcvErrors)),
            (None, sample.value(Counter::RcvErrors))
        );
    }
}

/// Each of these would take minutes, or gigabytes, in a reader that is quadratic.
#[test]
fn very_long_lines_cost_no_more_than_their_length() {
    let attributes = String::from_iter((0..200_000).map(|number| format!(" a{number}=''")));
    let xml = file("omni-path.xml").replacen("<Snapshot", &format!("<Snapshot{attributes}"), 1);
    assert_eq!(meaning(&xml), meaning(&file("omni-path.xml")));

    let notes = ",\",\"".repeat(300_000);
    assert_eq!(cables(&plan(&format!("Device,Port,Peer,Peer port\na,1,b,2{notes}\n"))).len(), 1);

    let (title, cells) = ("t".repeat(120_000), "c,".repeat(60_000));
    assert!(meaning(&format!("{title}\n{cells}\n")).unwrap_err().contains("known format"));

    let braces = format!("{{ CA {}}}\n", "}{".repeat(500_000));
    assert!(meaning(&braces).unwrap_err().starts_with("line 1: cannot read"));

    let set = format!("\"counter_sets\":[[{}\"x\"],", "\"x\",".repeat(256));
    let snapshot = file("version-1-infiniband.snapshot").replacen("\"counter_sets\":[", &set, 1);
    assert!(meaning(&snapshot).unwrap_err().starts_with("line 1: a set has over 256 counters"));
}

#[test]
fn a_snapshot_cannot_give_a_port_more_lanes_than_there_are() {
    let text = file("version-1-omni-path.snapshot");
    for lane in ["\"vl\":0", "\"vl\":16"] {
        let complaint = meaning(&text.replacen("\"vl\":15", lane, 1)).unwrap_err();
        assert!(complaint.contains("virtual lanes do not rise"), "{complaint}");
    }
}
