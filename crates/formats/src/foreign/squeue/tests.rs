use super::columns::DEFAULT_HEADER;
use super::*;

fn read(text: &str) -> Vec<String> {
    let line = |job: Job| {
        format!(
            "{} {:?} {:?} {}",
            job.label.id,
            job.label.name.as_deref().unwrap_or_default(),
            job.label.user.as_deref().unwrap_or_default(),
            job.hosts().join("+")
        )
    };
    parse(text).unwrap().into_iter().map(line).collect()
}

const ROWS: &str = "\
  4711       gpu big run    alice  R 1-02:03:04      3 gpu[01-02],gpu07
4712_[1-9]   gpu    sweep      bob PD       0:00      1 (ReqNodeNotAvail, Reserved for maintenance)
  4712_0     gpu    sweep      bob  R       0:10      1 gpu03
";

#[test]
fn each_of_slurms_layouts_gives_the_same_jobs() {
    for text in [
            format!("  {DEFAULT_HEADER}\n{ROWS}"),
            format!("$ squeue -M all\nCLUSTER: north\nTue Mar  4 10:00:00 2025\n{DEFAULT_HEADER}\n{ROWS}$\n"),
            ROWS.to_owned(),
            "JOBID|NAME|USER|NODELIST\n4711|big run|alice|gpu[01-02,07]\n4713|x|bob|\n4712_0|sweep|bob|gpu03\n".to_owned(),
            "User|NodeList|JobName|JobID\nalice|gpu[01-02,07]|big run|4711\n|gpu01|batch|4711.batch\nbob|gpu03|sweep|4712_0\n".to_owned(),
        ] {
            assert_eq!(read(&text), [r#"4711 "big run" "alice" gpu01+gpu02+gpu07"#, r#"4712_0 "sweep" "bob" gpu03"#], "{text}");
        }
    assert_eq!(read("7 n[1-2]\n8\n"), [r#"7 "" "" n1+n2"#]);
    assert_eq!(read("JOBID NODELIST\n8\n7 n1\n"), [r#"7 "" "" n1"#]);
    assert!(read("").is_empty() && read(DEFAULT_HEADER).is_empty());
}

#[test]
fn a_host_that_is_repeated_counts_each_time() {
    let (cells, separator) = (vec!["7", "n[1,1,1,1]"], &Separator::Spaces);
    let row = Row { columns: Columns::guess(&cells).unwrap(), separator, cells };
    let mut written = 1_999_994;
    assert_eq!(row.job(&TimeZone::UTC, &mut written).unwrap().unwrap().0.hosts(), ["n1"]);
    let error = row.job(&TimeZone::UTC, &mut written).unwrap_err();
    assert!(error.contains("more than 2000000 hosts"), "{error}");
}

#[test]
fn what_cannot_be_read_is_refused_with_its_line() {
    for (text, line, cause) in [
        ("JOBID NODELIST\n7 gpu[001-0", 2, "never closed"),
        ("JobID NodeList\n----- --------\n7 gpu001,gp+", 3, "cut short"),
        ("JOBID NAME USER ST NODELIST\n7 n1", 2, "2 columns where 5"),
        ("JOBID STATE NODELIST\n7 ALIVE n1", 2, "\"ALIVE\" is no state"),
        ("JobID|End|NodeList\n7|Ystday 12:00|n1", 2, "SLURM_TIME_FORMAT"),
        ("JobID|NodeList\n7.0|n1", 2, "steps but no job"),
        ("JOBID USER\n7 alice", 1, "no columns of job ids and host lists"),
        ("\nsomething else", 2, "no columns of job ids"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.line == line && error.message.contains(cause), "{text}: {error}");
    }
}

const SACCT: &str = "\
JobID|JobName|User|State|Start|End|NodeList
1|old|ann|COMPLETED|2026-01-02T01:00:00|2026-01-02T02:00:00|n1
1.batch|batch||COMPLETED|2026-01-02T01:00:00|2026-01-02T02:00:00|n1
2_7|gone|bob|CANCELLED by 1001|2026-01-02T01:30:00|2026-01-02T03:00:00|n2
2_[8-9]|gone|bob|CANCELLED by 1001|None|2026-01-02T03:00:00|None assigned
3+0|now|cy|RUNNING|2026-01-02T02:00:00|Unknown|n[1,3]
4|later|cy|PENDING|Unknown|Unknown|None assigned
";

/// In a zone that is an hour ahead of UTC.
fn listing(text: &str) -> Listing {
    Listing(parse_in(text, &TimeZone::fixed(jiff::tz::offset(1))).unwrap())
}

fn at(clock: &str) -> Timestamp {
    format!("2026-01-02T{clock}+01:00").parse().unwrap()
}

fn ids(jobs: Vec<Job>) -> String {
    Vec::from_iter(jobs.iter().map(|job| job.label.id.as_str())).join(" ")
}

#[test]
fn a_job_runs_from_its_start_to_its_end_in_each_of_sacct_s_forms() {
    let padded = |row: &str| {
        let cell = |text: &str| format!("{text:>19} ");
        String::from_iter(row.split('|').map(cell)) + "\n"
    };
    let (header, rows) = SACCT.split_once('\n').unwrap();
    let dashes = padded(&["-".repeat(19).as_str(); 7].join("|"));
    let aligned = padded(header) + &dashes + &String::from_iter(rows.lines().map(padded));
    for text in [
        SACCT.to_owned(),
        format!("$ sacct -nP -o User,JobID,NodeList\n{rows}"),
        SACCT.replace('\n', "|\n"),
        rows.replace('\n', "|\n"),
        SACCT.replace('|', ","),
        SACCT.replace('|', ";"),
        SACCT.replace('|', " "),
        SACCT.replace(":00|", ":00+0100|"),
        aligned.replace("CANCELLED by 1001", "       CANCELLED+"),
        aligned,
    ] {
        let listing = listing(&text);
        assert_eq!(ids(listing.running_now()), "3+0", "{text}");
        let then = ["00:59:59", "01:00:00", "01:59:59", "02:00:00", "03:00:00"]
            .map(|clock| ids(listing.running_at(at(clock), None).0));
        assert_eq!(then, ["", "1", "1 2_7", "2_7 3+0", "3+0"], "{text}");
    }
}

#[test]
fn only_a_job_in_a_running_state_runs_now() {
    let short = "1 gpu a ann R 0:10 1 n1\n2 gpu b ann CG 5:10 1 n2\n3 gpu c ann S 5:10 1 n3\n";
    let long = "1 gpu a ann RUNNING 0:10 1:00:00 1 n1\n2 gpu b ann COMPLETI 5:10 UNLIMITED 1 n2\n";
    for text in [short, long] {
        assert_eq!(read(text), [r#"1 "a" "ann" n1"#]);
    }
    let no_state = "JobID|End|NodeList\n1|Unknown|n1\n2|2020-01-01T00:00:00|n2\n3|1577836800|n3\n";
    assert_eq!(ids(parse(no_state).unwrap()), "1");
    let overdue = "JOBID ST END_TIME NODELIST\n1 R 2020-01-01T00:00:00 n1\n";
    assert_eq!(ids(parse(overdue).unwrap()), "1");
}

#[test]
fn the_elapsed_time_stands_for_a_missing_start_and_a_lack_of_times_is_told() {
    let queue = listing("1 gpu a ann R 10:00 1 n1\n2 gpu b ann R 1-00:00:00 1 n2\n");
    assert_eq!(ids(queue.running_at(at("02:00:00"), Some(at("03:00:00"))).0), "2");

    let ends = listing(
        "JobID|State|End|Elapsed|NodeList\n1|FAILED|2026-01-02T03:00:00|02:00:00|n1\n\
         2|FAILED|2026-01-02T03:00:00||n2\n",
    );
    let (jobs, note) = ends.running_at(at("02:00:00"), None);
    assert_eq!(ids(jobs), "1");
    assert!(note.unwrap().starts_with("The list does not say when 1 finished job ran"));
}
