//! Error rates, modules and chassis.

use super::*;

fn check(faults: &[&str]) -> Value {
    Desk::with_fabric("rail:8", faults).json("check --sim s.toml")
}

#[test]
fn a_fabric_with_no_planted_fault_has_no_finding_on_any_seed() {
    for (seed, fabric) in ["rail:32", "ib:144", "xdr:8", "opa:72", "rail:8"].iter().enumerate() {
        let desk = Desk::new();
        desk.write("s.toml", format!("fabric = '{fabric}'\nclock = 'virtual'\nseed = {seed}"));
        let report = desk.json("check --sim s.toml");
        assert_eq!(
            (&report["findings"], &report["status"]),
            (&json!([]), &json!("ok")),
            "{fabric}"
        );
    }
}

#[test]
fn each_fault_gives_its_one_finding_from_the_fabric_and_from_its_snapshot() {
    for (fault, kind, words) in [
        (
            "kind = 'bit_errors'; on = 'leaf001:3'; raw = 8e-5; effective = 0",
            "link_marginal",
            "leaf001 port 3 (panel 1/2/1) has bit errors before correction at a rate of 8.0e-5",
        ),
        (
            "kind = 'bit_errors'; on = 'gpu0003 mlx5_0'; effective = 1e-9",
            "link_marginal",
            "gpu0003 mlx5_0 port 1 has bit errors after correction at a rate of 1.0e-9",
        ),
        (
            "kind = 'bit_errors'; on = 'leaf001:3'; raw = 1e-6; lane = 2",
            "link_marginal",
            "Lane 2 is far worse",
        ),
        (
            "kind = 'module'; on = 'leaf002:5'; temperature = 81",
            "module_alarm",
            "81 °C, above its alarm at 80 °C",
        ),
        (
            "kind = 'module'; on = 'leaf002:5'; rx_dbm = -9; lane = 1",
            "module_alarm",
            "receives -9.0 dBm on lane 1",
        ),
        ("kind = 'chip_temperature'; on = 'leaf003'; celsius = 112", "overheating", "112 °C"),
        ("kind = 'fan'; on = 'leaf003'; index = 2", "fan_failed", "fan 2"),
        ("kind = 'power_supply'; on = 'leaf003'; index = 1", "power_supply_failed", "supply 1"),
        ("kind = 'pcie'; on = 'gpu0007 mlx5_1'; lanes = 8", "pcie_degraded", "Gen5 x8"),
    ] {
        let desk = Desk::with_fabric("rail:8", &[fault]);
        only_finding(&desk.json("check --sim s.toml"), kind, words);
        assert_eq!(desk.run("sweep --sim s.toml --save saved.gz").status, 0);
        only_finding(&desk.json("check --from saved.gz"), kind, words);
        assert_eq!(desk.json("check --sim s.toml --checks counters")["status"], "ok");
    }
}

#[test]
fn a_rate_is_not_judged_on_a_few_errors_and_old_firmware_is_only_an_advisory() {
    let report = check(&[
        "kind = 'bit_errors'; on = 'leaf001:3'; effective = 5e-14",
        "kind = 'firmware'; on = 'leaf002'; version = '31.2010.1000'",
    ]);
    assert_eq!(report["status"], "ok");
    assert!(column(&report["advisories"], "kind").contains(&&json!("firmware_mixed")));
}

#[test]
fn a_cable_with_errors_and_a_hot_module_keeps_one_finding() {
    let report = check(&[
        "kind = 'errors'; on = 'leaf001:3'; counter = 'symbol_errors'; per_second = 50",
        "kind = 'bit_errors'; on = 'leaf001:3'; raw = 2e-4; lane = 1",
        "kind = 'module'; on = 'gpu0003 mlx5_0'; temperature = 85",
    ]);
    only_finding(&report, "bad_cable", "85 °C");
}

#[test]
fn a_switch_that_numbers_its_ports_otherwise_never_gives_another_ports_values() {
    let fault = "kind = 'bit_errors'; on = 'leaf001:3'; raw = 2e-4";
    let mapped = check(&[fault, "kind = 'registers'; on = 'switches'; offer = 'own_numbers'"]);
    only_finding(&mapped, "link_marginal", "leaf001 port 3 ");
    assert_eq!(checked(&mapped, "physical"), "checked");

    let unknown = check(&[fault, "kind = 'registers'; on = 'switches'; offer = 'unknown_numbers'"]);
    assert_eq!(
        (&unknown["findings"], checked(&unknown, "physical")),
        (&json!([]), &json!("partly"))
    );
}

#[test]
fn a_device_without_registers_makes_the_check_partial_and_is_not_accused() {
    for (fault, name) in [
        ("kind = 'registers'; on = 'leaf002'; offer = 'none'", "physical"),
        ("kind = 'registers'; on = 'leaf002'; offer = 'no_chassis'", "chassis"),
        ("kind = 'silent'; on = 'leaf002'; to = 'registers'", "physical"),
    ] {
        let report = check(&[fault]);
        assert_eq!(
            (&report["findings"], checked(&report, name)),
            (&json!([]), &json!("partly")),
            "{fault}"
        );
    }
}

#[test]
fn a_bundle_replays_the_registers() {
    let desk = Desk::with_fabric("rail:8", &["kind = 'fan'; on = 'leaf001'; index = 2"]);
    desk.run("doctor --sim s.toml --bundle b.tar.gz");
    let [live, replayed] =
        ["--sim s.toml", "--replay b.tar.gz"].map(|it| desk.json(&format!("doctor {it}")));
    let statuses = |report: &Value| {
        let checks = report["checks"].as_array().unwrap().iter();
        let registers = checks.filter(|it| it["name"].as_str().unwrap().contains(" P"));
        Vec::from_iter(registers.map(|it| it["status"].clone()))
    };
    assert!(statuses(&live).len() > 1, "{live:#}");
    assert_eq!(statuses(&live), statuses(&replayed));
}

#[test]
fn the_chips_of_one_switch_share_one_finding_for_a_fan() {
    let desk = Desk::with_fabric("xdr:16", &["kind = 'fan'; on = 'switches'; index = 1"]);
    let switches = desk.json("switches --sim s.toml")["switches"].as_array().unwrap().len();
    assert_eq!(desk.json("check --sim s.toml")["findings"].as_array().unwrap().len(), switches);
}

#[test]
fn a_hot_module_is_found_at_its_own_host_whenever_two_lids_change_places() {
    for millis in (0..100).step_by(8) {
        let desk = Desk::new();
        desk.write(
            "s.toml",
            format!(
                "fabric = 'ib:40'\nclock = 'virtual'\nlatency = '200us'\nload = 0.2\nfault = [
                {{ kind = 'module', on = 'cn00005', temperature = 95 }},
                {{ kind = 'lid_change', on = 'cn00005', lid = 9, at = '{millis}ms' }},
                {{ kind = 'lid_change', on = 'cn00009', lid = 5, at = '{millis}ms' }}]"
            ),
        );
        let report = desk.json("check --sim s.toml");
        let summaries = column(&report["findings"], "summary");
        let is_right = summaries.len() == 1 && summaries[0].as_str().unwrap().contains("cn00005");
        assert!(is_right, "at {millis} ms: {summaries:#?}");
    }
}
