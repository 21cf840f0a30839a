//! The manual's examples work, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Desk;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A site's own paths and names, and ours that stand in for them.
const STAND_INS: [(&str, &str); 7] = [
    ("/var/lib/fabwatch", "DIR"),
    ("/var/tmp/ibdiagnet2", "."),
    ("gpu[001-064]", "cn[00001-00064]"),
    ("leaf3:", "leaf003:"),
    ("cn00017 --since", "cn00002 --since"),
    ("2026-01-02 03:00", "2026-12-24T00:02:00Z"),
    ("2026-12-24 06:00", "2026-12-24T00:02:00Z"),
];
const SITE: &str = r#"
    squeue() { if [ "$1" = -h ]; then echo 'cn[00001-00004]'; else echo '4711 cn[00001-00004]'; fi; }
    ssh() { "$FABWATCH" topology --sim s.toml --format ibnetdiscover; }
    srun() { "$@"; }
    fabwatch() { "$FABWATCH" "$@" $MORE; }
"#;

fn pages() -> Vec<(PathBuf, String)> {
    let files = |directory| fs::read_dir(Path::new(ROOT).join(directory)).unwrap();
    let paths = files("").chain(files("docs")).map(|entry| entry.unwrap().path());
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Each line of a shell block that runs fabwatch.
fn examples(page: &str) -> Vec<String> {
    let text = String::from_iter(blocks(page, "sh").chain(blocks(page, "console")));
    let text = text.replace("\\\n", " ");
    let lines = text.lines().map(|line| line.trim_start_matches("$ ").split(" # ").next().unwrap());
    let runs_fabwatch = |line: &&str| {
        line.starts_with("fabwatch ") || line.contains("| fabwatch ") || line.starts_with("srun ")
    };
    lines.filter(runs_fabwatch).map(|line| line.trim().to_owned()).collect()
}

/// The files that the examples name.
fn site() -> Desk {
    let desk = Desk::new();
    desk.write("s.toml", "fabric = 'ib:108'\nclock = 'virtual'");
    desk.write("ibdiagnet2.db_csv", include_str!("../../crates/formats/tests/files/fabric.db_csv"));
    desk.write("jobs.txt", "JOBID NODELIST\n4711 cn[00001-00004]\n");
    desk.write("cabling.csv", desk.run("topology --sim s.toml --format csv").out);
    for (file, count) in [("monday.gz", 1), ("tuesday.gz", 3)] {
        assert_eq!(
            desk.run(&format!("sweep --sim s.toml --count {count} --save {file}")).status,
            0
        );
    }
    let history = format!("{ROOT}/crates/history/tests/format-1/history");
    std::os::unix::fs::symlink(history, desk.0.path().join("DIR")).unwrap();
    desk
}

/// What makes `line` run here. One that never ends, or needs other hosts, has only its flags read.
fn completion(line: &str) -> &'static str {
    let has_any = |words: &[&str]| words.iter().any(|word| line.contains(word));
    if has_any(&[
        "fabwatch top ",
        "fabwatch probe",
        "--count 0",
        "--web",
        "--load",
        " -C ",
        " retire ",
        " silence ",
        "--connect",
        "--since \"12h",
    ]) || line.ends_with("fabwatch top")
    {
        "--help"
    } else if has_any(&["serve --history DIR"]) {
        "--check-config --sim s.toml"
    } else if has_any(&["fabwatch serve"]) {
        "--check-config"
    } else if has_any(&[
        "--sim",
        "--from",
        "--history",
        "--replay",
        "topology -",
        "demo",
        "generate",
    ]) {
        ""
    } else if has_any(&["--virtual-fabric"]) {
        "--sim opa:4 --interval 10ms"
    } else if has_any(&["fabwatch clear"]) {
        "--sim s.toml --yes"
    } else {
        "--sim s.toml"
    }
}

#[test]
fn every_example_command_works() {
    let (desk, mut count, mut failed) = (site(), 0, Vec::new());
    for (path, page) in pages() {
        for line in examples(&page) {
            let mut line = STAND_INS.iter().fold(line, |line, (its, ours)| line.replace(its, ours));
            if let Some((ours, _)) = line.split_once(" -- ") {
                line = format!("{} -- true #", ours.replace("faults.toml", "s.toml"));
            }
            let more = if line.contains("sim run") { "" } else { completion(&line) };
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("{SITE}{line}")]).current_dir(desk.0.path());
            shell.env("FABWATCH", env!("CARGO_BIN_EXE_fabwatch")).env("MORE", more);
            let output = shell.env("HOME", desk.0.path()).stdin(Stdio::null()).output().unwrap();
            // `check` and `diff` give their verdicts as statuses.
            let worst = [("check", 2), ("diff", 1)].into_iter().find(|(it, _)| line.contains(it));
            if output.status.code().is_none_or(|code| code > worst.map_or(0, |(_, it)| it)) {
                let error = String::from_utf8_lossy(&output.stderr);
                failed.push(format!(
                    "{}: {line} {more}: {}: {error}",
                    path.display(),
                    output.status
                ));
            }
            count += 1;
        }
    }
    assert!(count > 40 && failed.is_empty(), "of {count}: {failed:#?}");
}

#[test]
fn every_example_of_settings_or_of_a_scenario_loads() {
    let (desk, mut count) = (Desk::new(), 0);
    for (path, page) in pages() {
        for block in blocks(&page, "toml") {
            desk.write("e.toml", block);
            let run = match block.contains("fabric = ") || block.contains("[[fault]]") {
                true => {
                    let fabric =
                        if block.contains("fabric = ") { "" } else { "fabric = 'ib:648'\n" };
                    desk.write("e.toml", format!("{fabric}{block}"));
                    desk.run("topology --sim e.toml")
                }
                false => desk.run("serve --check-config --config e.toml --sim ib:2"),
            };
            assert_eq!(run.status, 0, "{}: {block}: {}", path.display(), run.err);
            count += 1;
        }
    }
    assert!(count > 5, "{count}");
}

fn has_heading(page: &str, anchor: &str) -> bool {
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    page.lines().filter(|line| line.starts_with('#')).any(|heading| anchor_of(heading) == anchor)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let prose = String::from_iter(page.split("```").step_by(2));
        let targets = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let is_there = |file| fs::read_to_string(file).is_ok_and(|it| has_heading(&it, anchor));
            if !(file.exists() && anchor.is_empty() || is_there(&file)) {
                broken.push(format!("{}: {target}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
