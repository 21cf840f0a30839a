//! The vendor's own tools on our simulator, and real readings of the physical layer.

use super::*;

const SCENARIO: &str = "fabric = 'rail:32'\nfault = [
    { kind = 'bit_errors', on = 'leaf001:3', raw = 2e-4, effective = 1e-9 },
    { kind = 'module', on = 'leaf001:3', temperature = 71, rx_dbm = -5 },
    { kind = 'chip_temperature', on = 'leaf001', celsius = 91 },
    { kind = 'firmware', on = 'leaf001', version = '31.2010.4010' },
    { kind = 'pcie', on = 'gpu0002 mlx5_0', lanes = 8, generation = 4 },
]";

/// The first word after `label` and its `:` or `|`, without colours.
fn printed(text: &str, label: &str) -> String {
    let line = text.lines().find_map(|line| line.trim_start_matches("\x1b[0m").strip_prefix(label));
    let value =
        line.unwrap_or_else(|| panic!("no {label} in {text}")).trim_start_matches([' ', ':', '|']);
    value.rsplit("\x1b[32m").next().unwrap().split([' ', ',']).next().unwrap().to_owned()
}

/// The vendor's tools insist on root. The fabric is the same each time.
fn run(line: &str) -> String {
    let scenario = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
    std::fs::write(&scenario, SCENARIO).unwrap();
    let is_root = std::os::unix::fs::MetadataExt::uid(&scenario.path().metadata().unwrap()) == 0;
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["timeout", "120", FABWATCH, "sim", "run"]).arg(scenario.path()).arg("--");
    let output = command.args(line.split(' ')).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs tools/with-mstflint"]
fn mstlink_and_mstreg_print_what_was_planted_and_so_do_we() {
    let tools = std::env::var("MSTFLINT_DIR").expect("run this under tools/with-mstflint");
    let link = run(&format!("{tools}/bin/mstlink -d lid-257 -p 2/1 -c -m"));
    let ours = run(&format!("{FABWATCH} ticket leaf001:3"));
    let number = |label: &str| printed(&link, label).parse::<f64>().unwrap();
    assert_eq!(
        (number("Raw Physical BER"), number("Effective Physical BER")),
        (2e-4, 1e-9),
        "{link}"
    );
    assert_eq!((number("Temperature [C]"), number("Rx Power Current [dBm]").round()), (71.0, -5.0));
    assert_eq!(printed(&link, "Firmware Version"), "31.2010.4010");
    for words in [
        "2.0e-4",
        "1.0e-9",
        "71 °C",
        "-5.0, -5.0",
        "31.2010.4010",
        "91 °C",
        &printed(&link, "Vendor Serial Number"),
    ] {
        assert!(ours.contains(words), "no {words} in {ours}");
    }

    let sensor = run(&format!(
        "{tools}/bin/mstreg -d lid-257 --reg_name MTMP --get --indexes sensor_index=0,slot_index=0,asic_index=0,ig=0,i=0"
    ));
    assert_eq!(printed(&sensor, "temperature "), format!("{:#010x}", 91 * 8));
    let slot = run(&format!("{tools}/bin/mstlink -d lid-9 --port_type PCIE"));
    assert!(slot.contains("8X") && slot.contains("Gen 4"), "{slot}");
    assert!(run(&format!("{FABWATCH} hosts gpu0002")).contains("PCIe degraded"));
}

#[test]
#[ignore = "needs real fabrics' files"]
fn real_modules_and_firmware_get_their_verdicts() {
    let check = |name: &str| {
        let output = Command::new(FABWATCH)
            .args(["check", "--format", "json", "--from"])
            .arg(real_file(name))
            .output();
        serde_json::from_slice::<Value>(&output.unwrap().stdout).unwrap()
    };
    let modules = check("ibdiagnet2-ndr.cables.gz");
    let findings = modules["findings"].as_array().unwrap();
    assert_eq!(findings.len(), 4, "{modules:#}");
    for finding in findings {
        assert!(
            finding["summary"].as_str().unwrap().contains("receives no light")
                && finding["ports"][0]["port"] == 32,
            "{finding:#}"
        );
    }
    let dump = check("ibdiagnet2-ndr.db_csv.gz");
    assert!(dump["advisories"].to_string().contains("7 with 31.2012.1024 and 1 with 31.2012.1068"));
    assert!(!dump["findings"].to_string().contains("overheating"));
}
