//! Plans as people write them, against two hosts of two rails.

use serde_json::Value;

use crate::{Desk, column};

const WORKBOOK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/formats/tests/files/plan.xlsx");
const HEADINGS: &str = "Device,Port,Peer,Peer port";
const NVIDIA: &str = "Rack,U,Name,HCA/Port,Rack,U,Name,Port";
/// Each adapter, and the leaf and port that it is in.
const RAILS: [(&str, usize, u8); 4] = [
    ("gpu01 mlx5_0", 1, 1),
    ("gpu01 mlx5_1", 2, 1),
    ("gpu02 mlx5_0", 1, 2),
    ("gpu02 mlx5_1", 2, 2),
];

/// Has `fabric.net`: two Quantum-2 leaves under a spine, with these adapters.
fn desk(adapters: &[(&str, usize, u8)]) -> Desk {
    let switch = |number: usize, name: &str| {
        format!(
            "\ndevid=0xd2f2\nSwitch 64 \"S-{number:016x}\" # \"MF0;{name}:MQM9700/U1\" enhanced port 0 lid {number} lmc 0\n"
        )
    };
    let cable = |port: u8, kind: char, number: usize, far_port: u8| {
        format!("[{port}] \"{kind}-{number:016x}\"[{far_port}] # \"\" lid {number} 4xNDR\n")
    };
    let mut text = switch(3, "spine1") + &cable(1, 'S', 1, 33) + &cable(3, 'S', 2, 33);
    for (leaf, spine_port) in [(1, 1), (2, 3)] {
        text += &(switch(leaf, &format!("leaf{leaf}")) + &cable(33, 'S', 3, spine_port));
        for (number, (.., port)) in (16..).zip(adapters).filter(|(_, (_, at, _))| *at == leaf) {
            text += &cable(*port, 'H', number, 1);
        }
    }
    for (number, (name, leaf, port)) in (16..).zip(adapters) {
        text += &format!("\ndevid=0x1021\nCa 1 \"H-{number:016x}\" # \"{name}\"\n");
        text += &format!(
            "[1]({number:x}) \"S-{leaf:016x}\"[{port}] # lid {number} lmc 0 \"\" lid {leaf} 4xNDR\n"
        );
    }
    let desk = Desk::new();
    desk.write("fabric.net", text);
    desk
}

fn check(desk: &Desk, plan: &str) -> Value {
    desk.write("plan.csv", plan);
    desk.json("check --from fabric.net --plan plan.csv")
}

/// The kinds of the findings, and the number of cables in place.
fn outcome(report: &Value) -> (Vec<&str>, u64) {
    let kinds = column(&report["findings"], "kind").into_iter().filter_map(Value::as_str);
    (kinds.collect(), report["plan"]["cables_in_place"].as_u64().unwrap())
}

/// The plan of [`RAILS`], with `row` in its line 3 for the cable from leaf1 port 2 to gpu02.
fn with_row(row: &str) -> String {
    format!(
        "{HEADINGS},Speed\nleaf1,1,gpu01,mlx5_0\n{row}\nleaf2,1,gpu01,mlx5_1\nleaf2,2,gpu02,mlx5_1\n"
    )
}

fn nvidia(headings: &str, [first, second]: [u8; 2]) -> String {
    format!(
        "{headings}\nA1,3,gpu01,{first},B1,40,leaf1,1\nA1,3,gpu01,{second},B1,41,leaf2,1\n\
         A1,9,gpu02,{first},B1,40,leaf1,2\nA1,9,gpu02,{second},B1,41,leaf2,2\n"
    )
}

#[test]
fn a_cell_that_cannot_be_read_or_matched_is_told_and_is_not_in_place() {
    let desk = desk(&RAILS);
    for (row, text, cause) in [
        ("leaf1,swp9,gpu02,mlx5_0", "swp9", "unknown_name"),
        ("leaf1,9-1,gpu02,mlx5_0", "9-1", "unknown_name"),
        ("leaf1,IB10,gpu02,mlx5_0", "IB10", "unknown_name"),
        ("leaf1,12/A,gpu02,mlx5_0", "12/A", "unknown_name"),
        ("leaf1,Eth1/2,gpu02,mlx5_0", "Eth1/2", "unknown_name"),
        ("leaf1,U1,gpu02,mlx5_0", "U1", "unknown_name"),
        ("leaf1,99,gpu02,mlx5_0", "99", "no_such_port"),
        ("leaf1,0,gpu02,mlx5_0", "0", "no_such_port"),
        ("leaf1,1/40/1,gpu02,mlx5_0", "1/40/1", "no_such_port"),
        ("leaf1,1/1/2002,gpu02,mlx5_0", "1/1/2002", "date"),
        ("leaf1,11-Jan,gpu02,mlx5_0", "11-Jan", "date"),
        ("leaf1,TBD,gpu02,mlx5_0", "TBD", "placeholder"),
        ("leaf1,#REF!,gpu02,mlx5_0", "#REF!", "formula"),
        ("leaf1,,gpu02,mlx5_0", "", "empty"),
        ("leaf1,2,gpu02,", "", "empty"),
        ("leaf1,2,-,mlx5_0", "", "empty"),
        ("leaf1,2,TBD,TBD", "TBD", "placeholder"),
        ("leaf1,2,gpu02,ib0", "ib0", "interface"),
        ("leaf1,2,gpu02,gpu02 ib0", "gpu02 ib0", "interface"),
        ("leaf1,2,gpu02,rail0", "rail0", "unknown_name"),
        ("leaf1,2,gpu02,mlx5_7", "mlx5_7", "no_such_port"),
        ("leaf1,2,gpu02,2", "2", "no_such_port"),
        ("leaf1,2,panel4,Front Port 7", "Front Port 7", "patch_panel"),
        ("leaf1,2,\"gpu02,gpu03\",\"mlx5_0,mlx5_0\"", "mlx5_0,mlx5_0", "several_ports"),
        ("leaf1,2,gpu02,mlx5_0,fast", "fast", "unknown_rate"),
    ] {
        let report = check(&desk, &with_row(row));
        assert_eq!(outcome(&report), (vec!["plan_unmatched"], 3), "{row}");
        let finding = &report["findings"][0];
        let cell = &finding["evidence"]["cells"][0];
        assert!(cell["line"] == 3 && cell["text"] == text && cell["cause"] == cause, "{cell}");
        assert!(finding["summary"].as_str().unwrap().contains(&format!("line 3 has {text:?}")));
        assert_eq!(report["status"], "warning");
    }
}

#[test]
fn what_can_be_read_of_a_row_is_still_judged() {
    let report = check(&desk(&RAILS), &with_row("leaf2,TBD,gpu02,mlx5_0"));
    assert_eq!(outcome(&report), (vec!["miscabled", "plan_unmatched"], 3));
    // An adapter without a link is not in the fabric, and that is no fault of the plan's.
    for plan in [with_row("leaf1,2,gpu02,mlx5_0"), nvidia(NVIDIA, [1, 2])] {
        let report = check(&desk(&[RAILS[0], RAILS[1], RAILS[3]]), &plan);
        assert_eq!(outcome(&report), (vec!["link_missing"], 3));
    }
    let moved = desk(&[RAILS[0], RAILS[1], ("gpu02 mlx5_1", 1, 2)]);
    let report = check(&moved, &with_row("leaf1,2,gpu02,mlx5_0"));
    assert_eq!(outcome(&report), (vec!["miscabled", "link_missing"], 2));
}

#[test]
fn every_spelling_of_a_port_that_names_one_is_in_place() {
    let desk = desk(&RAILS);
    for row in [
        "leaf1,1/1/2,gpu02,mlx5_0/1",
        "leaf1,sw1p2,gpu02,gpu02 mlx5_0",
        "leaf1,leaf1:2,gpu02.example.org,Slot3 (mlx5_0)",
        "leaf1,U1/P2,gpu02 mlx5_0,1",
        "leaf1,\"2,00\",gpu02,HCA 1,NDR 400G",
        "leaf1,=\"1/1/2\",gpu02,mlx5_0",
        "leaf1,２,gpu02,mlx5_0,4.00E+05",
        ",2,gpu02,mlx5_0",
    ] {
        assert_eq!(outcome(&check(&desk, &with_row(row))), (vec![], 4), "{row}");
    }
    let no_column =
        "Switch,Port,Host\nleaf1,1,gpu01\nleaf1,2,gpu02\nleaf2,1,gpu01\nleaf2,2,gpu02\n";
    assert_eq!(outcome(&check(&desk, no_column)), (vec![], 4));
}

#[test]
fn a_number_under_hca_port_counts_the_adapters() {
    let renamed = |[first, second]: [&str; 2]| {
        let names = RAILS.map(|(name, ..)| name.replace("mlx5_1", second).replace("mlx5_0", first));
        desk(&[0, 1, 2, 3].map(|at| (&*names[at], RAILS[at].1, RAILS[at].2)))
    };
    for (names, numbers) in [
        (["mlx5_0", "mlx5_1"], [1, 2]),
        (["mlx5_0", "mlx5_1"], [0, 1]),
        (["HCA-1", "HCA-2"], [1, 2]),
        (["mlx5_0", "mlx5_3"], [1, 2]),
        (["mlx5_0", "mlx5_3"], [1, 4]),
    ] {
        let desk = renamed(names);
        assert_eq!(outcome(&check(&desk, &nvidia(NVIDIA, numbers))), (vec![], 4), "{names:?}");
        assert!(desk.run("topology plan.csv").out.contains("2 switches, 2 hosts, 4 links"));
        let rewritten = desk.run("topology plan.csv --format csv").out;
        assert_eq!(outcome(&check(&desk, &rewritten)), (vec![], 4), "{rewritten}");
        let crossed = nvidia(NVIDIA, [numbers[1], numbers[0]]);
        assert_eq!(outcome(&check(&desk, &crossed)), (vec!["miscabled"; 2], 0), "{names:?}");
    }
    let unnumbered = check(&renamed(["ibp24s0", "ibp64s0"]), &nvidia(NVIDIA, [1, 2]));
    assert_eq!(outcome(&unnumbered), (vec!["plan_unmatched"], 0));

    let desk = desk(&RAILS);
    for headings in [
        "Rack,U,Name,HCA/Port,Rack,Name,Name,Port",
        "Source,,,,Destination,,,\nRack,U,Name,HCA/Port,Rack,U,Name,Port",
        "SRC_RACK,SRC_U,SRC_NAME,SRC_HCA_PORT,DST_RACK,DST_U,DST_NAME,DST_PORT",
        "Rack,U,Host,HCA,Rack,U,Switch,Port",
    ] {
        assert_eq!(outcome(&check(&desk, &nvidia(headings, [1, 2]))), (vec![], 4), "{headings}");
    }
    desk.write("twin.csv", nvidia(NVIDIA, [1, 2]) + "B1,40,leaf1,3,B1,41,leaf2,3\n");
    assert_eq!(outcome(&desk.json("check --sim twin.csv --plan twin.csv --interval 10ms")).1, 5);
}

#[test]
fn the_exports_of_netbox_and_nvidias_links_are_plans() {
    let desk = desk(&[RAILS[0], RAILS[2]]);
    for plan in [
        "ID,Device A,Termination A,Device B,Termination B\n1,leaf1,1,gpu01,mlx5_0\n2,leaf1,2,gpu02,mlx5_0\n",
        "ID,Label,Side A,Termination A,Side B,Termination B,Status,Type\n\
         1,,leaf1,1,gpu01,mlx5_0,Connected,Direct Attach Copper (Passive)\n\
         2,,leaf1,PSU1,pdu3,Outlet 4,Connected,Power\n\
         3,,leaf1,mgmt0,tor1,swp7,Connected,CAT6\n\
         4,,leaf1,9,gpu09,mlx5_0,Decommissioning,\n\
         5,,gpu02,mlx5_0,leaf1,2,Planned,\n",
        "ID,Termination A,Termination B,Device A,Device B,Rack A,Rack B,Site A,Site B\n\
         1,1,mlx5_0,leaf1,gpu01,B1,A1,x,x\n2,2,mlx5_0,leaf1,gpu02,B1,A1,x,x\n",
        "side_a_device,side_a_type,side_a_name,side_b_device,side_b_type,side_b_name,type\n\
         leaf1,dcim.interface,1,gpu01,dcim.interface,mlx5_0,aoc\n\
         leaf1,dcim.consoleport,con0,ts1,dcim.consoleserverport,7,\n\
         leaf1,dcim.interface,2,gpu02,dcim.interface,mlx5_0,aoc\n",
        "A-Node,A-Port,Z-Node,Z-Port,Protocol\ngpu01,mlx5_0,leaf1,sw1p1,ib\n\
         gpu01,eth0,tor1,swp1s0,ethernet\ngpu02,mlx5_0,leaf1,sw1p2,ib\n",
        "Switch,Port,Host,HCA\nleaf1,1,gpu01,mlx5_0\n\nHost,HCA,Switch,Port\ngpu02,mlx5_0,leaf1,2\n",
        "Device,Port,Peer,Peer port\nleaf2,9,,\nleaf1,8,spare,\n,1,gpu01,mlx5_0\n,2,gpu02,mlx5_0\n",
    ] {
        assert_eq!(outcome(&check(&desk, plan)), (vec![], 2), "{plan}");
        assert!(desk.run("topology plan.csv").out.contains("1 switch, 2 hosts, 2 links"), "{plan}");
    }
    desk.write(
        "old.csv",
        "termination_a_type,termination_a_id,termination_b_type,termination_b_id\n",
    );
    assert!(desk.run("topology old.csv").err.contains("NetBox's ids and no names"));
}

#[test]
fn a_workbook_gives_the_cables_of_its_sheets() {
    let desk = desk(&RAILS);
    let report = desk.json(&format!("check --from fabric.net --plan {WORKBOOK}"));
    assert_eq!(
        (outcome(&report), &report["plan"]["cables"]),
        ((vec!["plan_unmatched"], 5), &Value::from(6))
    );
    let summary = report["findings"][0]["summary"].as_str().unwrap();
    assert!(
        summary.contains("date: line 9 of the sheet \"Compute\" has \"2002-01-01\""),
        "{summary}"
    );

    let listed = desk.json(&format!("topology {WORKBOOK}"));
    assert_eq!(column(&listed["links"], "line"), [5, 6, 8, 9, 2, 3]);
    assert!(listed["links"][1]["speed"] == "NDR" && listed["links"][2]["speed"].is_null());
    let warnings = desk.run(&format!("topology {WORKBOOK}")).err;
    for sheet in ["Legend", "OOB", "Old"] {
        assert!(warnings.contains(&format!("the sheet {sheet:?} is passed over")), "{warnings}");
    }
}

#[test]
fn a_socket_of_a_director_is_checked_to_its_board_and_no_further() {
    let desk = Desk::with_faults(&[
        "kind = 'describe'; on = 'leaf001'; text = 'MF0;core:MCS8500/L01/U1'",
        "kind = 'describe'; on = 'leaf002'; text = 'MF0;core:MCS8500/L02/U1'",
    ]);
    for (port, kind, in_place) in [
        ("L1/U1/P1", None, 1),
        ("L1/P1", Some("plan_unmatched"), 0),
        ("1", Some("plan_unmatched"), 0),
        ("L2/P1", Some("miscabled"), 0),
    ] {
        desk.write("plan.csv", format!("{HEADINGS}\ncore,{port},cn00001,1\n"));
        let report = desk.json("check --sim s.toml --plan plan.csv");
        let (kinds, count) = outcome(&report);
        let first = kinds.into_iter().find(|kind| *kind != "link_unexpected");
        assert_eq!((first, count), (kind, in_place), "{port}");
    }
}
