//! Hosts, ports, switches and cables, and the commands of a day's work.

use super::*;

const LOST_ADAPTER: &str = "kind = 'link_down'; on = 'gpu0005 mlx5_3'";

#[test]
fn a_host_is_unhealthy_only_for_its_own_faults() {
    let desk = Desk::with_fabric(
        "rail:32",
        &[
            LOST_ADAPTER,
            "kind = 'degrade'; on = 'leaf001:7'; width = 2",
            "kind = 'link_down'; on = 'leaf002:40'",
            "kind = 'fan'; on = 'leaf003'; index = 1",
            "kind = 'flow'; on = 'gpu00[10-17]'; to = 'gpu0020'",
        ],
    );
    let list = |which: &str| desk.run(&format!("hosts --sim s.toml {which} --format hostlist")).out;
    assert_eq!(list("--unhealthy"), "gpu[0005,0007]\n");
    assert_eq!(list("--healthy"), "gpu[0001-0004,0006,0008-0032]\n");
    let brief = desk.run("check --sim s.toml --hosts gpu0005 --brief");
    assert_eq!((brief.status, &*brief.out), (1, "WARNING gpu0005: 7 of 8 links; mlx5_3 missing\n"));
    assert_eq!(desk.run("check --sim s.toml --hosts gpu0020 --brief").status, 0);
    assert_eq!(desk.run("check --sim s.toml --hosts gpu000 --brief").status, 3);
}

#[test]
fn a_panel_label_names_the_same_port_as_its_number() {
    let desk = Desk::with_fabric("rail:8", &[]);
    for command in ["ports", "cables"] {
        let [by_label, by_number] =
            ["1/2/1", "3"].map(|port| desk.run(&format!("{command} --sim s.toml leaf001:{port}")));
        assert!(by_label.out.contains("gpu0003 mlx5_0"), "{by_label:?}");
        assert_eq!(by_label.out, by_number.out);
    }
}

#[test]
fn ports_lists_those_with_errors_or_without_a_link() {
    let desk = Desk::with_fabric(
        "rail:32",
        &[LOST_ADAPTER, "kind = 'count'; on = 'leaf001:9'; counter = 'symbol_errors'; add = 77"],
    );
    let rows = |flag: &str| desk.run(&format!("ports --sim s.toml {flag}")).out;
    assert!(
        rows("--down").contains("leaf004:5 ") && !rows("--down").contains("leaf001:9"),
        "{}",
        rows("--down")
    );
    assert!(
        rows("--errors").contains("77") && !rows("--errors").contains("leaf001:8"),
        "{}",
        rows("--errors")
    );
}

#[test]
fn a_ticket_has_the_finding_and_both_ends_and_keeps_names_as_text() {
    let desk = Desk::with_fabric(
        "rail:8",
        &[
            "kind = 'bit_errors'; on = 'leaf001:3'; raw = 2e-4",
            "kind = 'describe'; on = 'gpu0003 mlx5_0'; text = '<script>x'",
        ],
    );
    let text = desk.run("ticket --sim s.toml leaf001:3").out;
    for words in ["link_marginal", "2.0e-4", "SIM0000016", "31.2012.1068", "28.40.1000"] {
        assert!(text.contains(words), "no {words} in {text}");
    }
    let html = desk.run("ticket --sim s.toml leaf001:3 --format html").out;
    assert!(html.contains("&lt;script&gt;x") && !html.contains("<script>x"), "{html}");
}

#[test]
fn a_path_pairs_rails_by_name_and_says_which_is_missing() {
    let report =
        Desk::with_fabric("rail:8", &[LOST_ADAPTER]).json("path --sim s.toml gpu0004 gpu0005");
    let paths = report["routes"].as_array().unwrap();
    assert_eq!(paths.len(), 14);
    assert!(paths.iter().all(|path| path["hops"].as_array().unwrap().len() == 2), "{report:#}");
    assert!(report["notes"].to_string().contains("gpu0005 has no link on mlx5_3"));
}

#[test]
fn diff_tells_a_lost_leaf_in_a_line_and_its_json_keeps_every_change() {
    let desk = Desk::with_fabric("ib:54", &["kind = 'link_down'; on = 'leaf002'"]);
    desk.write("before", desk.run("topology --sim ib:54 --format ibnetdiscover").out);
    let table = desk.run("diff before --sim s.toml").out;
    assert!(
        table.starts_with("1 change ")
            && table.ends_with("has gone, with 36 links and 18 adapters of cn[00019-00036].\n"),
        "{table}"
    );
    assert_eq!(
        column(&desk.json("diff before --sim s.toml")["changes"], "kind").len(),
        1 + 18 + 36
    );
}
