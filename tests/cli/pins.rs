//! Whole documents, as programs and people get them. Review a change with `cargo insta review`.

use super::*;

const FAULTS: [&str; 3] = [
    "kind = 'errors'; on = 'leaf001:2'; counter = 'rcv_errors'; per_second = 50",
    "kind = 'degrade'; on = 'leaf001:3'; width = 1",
    "kind = 'silent'; on = 'cn00004'; to = 'counters'",
];
/// Each is a pattern, and what stands for it. The clock of the day is the only thing that is not virtual.
const MOVING: [(&str, &str); 3] = [
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[time]"),
    (r#"("store_seconds": )[\d.e-]+"#, "$1[seconds]"),
    (
        r"(?m)^((?:process_|fabwatch_build_info|\w+_timestamp_seconds|\w+_last_execution).*?) \S+$",
        "$1 [value]",
    ),
];

fn pin(name: &str, text: &str) {
    insta::with_settings!({ filters => MOVING, omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, text);
    });
}

/// The first few of each list stand for it.
fn shortened(value: &mut Value) {
    match value {
        Value::Array(items) => {
            if items.len() > 8 {
                items.truncate(3);
            }
            for item in items {
                shortened(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                shortened(field);
            }
        }
        _ => {}
    }
}

fn desks() -> [(&'static str, Desk); 2] {
    ["ib", "opa"].map(|technology| {
        let desk = Desk::with_faults(&FAULTS);
        let scenario = fs::read_to_string(desk.0.path().join("s.toml")).unwrap();
        desk.write("s.toml", scenario.replace("ib:36", &format!("{technology}:4")));
        (technology, desk)
    })
}

#[test]
fn json_csv_and_tables_stay_as_they_are() {
    for (technology, desk) in desks() {
        for command in ["check", "sweep --count 2", "topology"] {
            let name = format!("{}-{technology}", command.split(' ').next().unwrap());
            let line = format!("{command} --sim s.toml");
            let mut document = desk.json(&line);
            shortened(&mut document);
            pin(&format!("{name}-json"), &format!("{document:#}"));
            for format in ["csv", "table"] {
                let out = desk.run(&format!("{line} --format {format}")).out;
                pin(&format!("{name}-{format}"), &Vec::from_iter(out.lines().take(20)).join("\n"));
            }
        }
    }
}

#[test]
fn each_family_of_metrics_stays_as_it_is() {
    for (technology, desk) in desks() {
        let line =
            "serve --sim s.toml --exporter.runonce --exporter.output m --exporter.lockfile l";
        assert_eq!(desk.run(line).status, 0);
        let text = fs::read_to_string(desk.0.path().join("m")).unwrap();
        let lines = Vec::from_iter(text.lines());
        let families = lines.chunk_by(|_, next| !next.starts_with("# HELP"));
        let starts = families.flat_map(|family| family.iter().copied().take(3));
        pin(&format!("metrics-{technology}"), &Vec::from_iter(starts).join("\n"));
    }
}
