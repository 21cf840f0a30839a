//! Reading and judging forwarding tables, beside `dump_fts` and `ibdmchk`.

use crate::ibsim::{FABWATCH, Ibsim};
use crate::measure::{Cost, cost};
use crate::{LARGE, Target, compare, mads_sent, memory, rounds};

const DUMPS: [&str; 3] = ["opensm-subnet.lst", "opensm.fdbs", "opensm.mcfdbs"];

pub fn run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut write = std::process::Command::new(FABWATCH);
    write.args(["topology", "--format", "ibnetdiscover", "--sim", &format!("ib:{LARGE}")]);
    assert!(write.stdout(file.reopen().unwrap()).status().unwrap().success());
    let fabric = Ibsim::with_manager(&["--keep-sm"], "-R ftree,no_fallback -D 0x43", file.path());
    fabric.keep_dumps();

    // It takes minutes, so it runs once. Debian's build crashes as it exits.
    let script = format!(
        "stdbuf -oL ibdmchk -s {} -f {} -m {} | grep 'no credit loops'",
        DUMPS[0], DUMPS[1], DUMPS[2]
    );
    let ibdmchk = cost(fabric.host_command("sh").args(["-c", &script]));
    let judging = rounds(|| {
        cost(
            fabric
                .host_command(FABWATCH)
                .args(["check", "--checks", "routes", "--from"])
                .args(DUMPS),
        )
    });
    let work = "judging routes and credit loops from OpenSM's dumps";
    compare(
        [work, "`ibdmchk`", "CPU"],
        " s",
        judging.iter().map(|it| (it.cpu, ibdmchk.cpu)),
        Target::TimesFaster(200.0),
    );
    memory(work, judging.iter().copied(), 64.0);

    let run = |line: &str| -> (Cost, f64) {
        let before = mads_sent(&fabric);
        let cost = cost(&mut fabric.command(&Vec::from_iter(line.split(' '))));
        (cost, (mads_sent(&fabric) - before) as f64)
    };
    let check = |more: &str| run(&format!("{FABWATCH} check{more}"));
    let results = Vec::from_iter((0..3).map(|_| {
        [
            check(" --checks routes --interval 0"),
            check(" --checks manager --interval 0"),
            run("dump_fts -n"),
            check(""),
            run("ibnetdiscover"),
            run("ibqueryerrors"),
        ]
    }));
    let work = "`check --checks routes`, with discovery";
    compare(
        [work, "`dump_fts -n`", "wall"],
        " s",
        results.iter().map(|it| (it[0].0.wall, it[2].0.wall)),
        Target::AtMost(1.0),
    );
    compare(
        [work, "`dump_fts -n`", "CPU"],
        " s",
        results.iter().map(|it| (it[0].0.cpu, it[2].0.cpu)),
        Target::AtMost(1.0),
    );
    let tree = fabwatch_sim::fat_tree(LARGE).unwrap();
    let blocks = (tree.census().switches * (tree.agents().count() / 64 + 1)) as f64;
    compare(
        ["its MADs beyond those of `--checks manager`", "the tables' blocks", "MADs"],
        "",
        results.iter().map(|it| (it[0].1 - it[1].1, blocks)),
        Target::AtMost(1.0),
    );
    let in_turn = |it: &[(Cost, f64); 6]| it[2].0.wall + it[4].0.wall + it[5].0.wall + ibdmchk.wall;
    let peers = "`ibnetdiscover`, `ibqueryerrors`, `dump_fts -n` and `ibdmchk`";
    compare(
        ["a whole `check`", peers, "wall"],
        " s",
        results.iter().map(|it| (it[3].0.wall, in_turn(it))),
        Target::TimesFaster(20.0),
    );
}
