//! The hosts that are out of service on purpose, from what Slurm's `sinfo` prints.

use fabwatch_model::{Hosts, host_list};
use rustc_hash::FxHashMap;

use crate::LineError;

pub const LIMIT_MIB: u64 = 64;
const CURE: &str = "write the file with `sinfo -N -o '%N %T'`";

/// Each state in its long and short forms, and what we call it if somebody chose it. A host that is
/// draining still runs jobs, and one that is down may have failed.
const STATES: [(&[&str], Option<&str>); 5] = [
    (&["drained", "drain"], Some("drained")),
    (&["maint", "maintenance"], Some("in maintenance")),
    (&["powered_down", "powering_down", "powering_up", "pow_dn", "pow_up"], Some("powered down")),
    (&["reboot", "reboot_issued", "boot", "future", "futr"], Some("out of service")),
    (
        &[
            "allocated",
            "alloc",
            "blocked",
            "block",
            "completing",
            "comp",
            "down",
            "draining",
            "drng",
            "fail",
            "failing",
            "failg",
            "idle",
            "inval",
            "mixed",
            "mix",
            "npc",
            "perfctrs",
            "planned",
            "plnd",
            "power_down",
            "reboot_requested",
            "reserved",
            "resv",
            "unknown",
            "unk",
        ],
        None,
    ),
];
/// The marks that follow a state.
const MARKS: [char; 9] = ['*', '~', '#', '!', '%', '$', '@', '^', '-'];

/// `None` if it is no state, and `Some(None)` for a host that is meant to be in service.
fn purpose_of(cell: &str) -> Option<Option<&'static str>> {
    let cell = cell.to_ascii_lowercase();
    let known = |word: &str| STATES.iter().find(|(names, _)| names.contains(&word));
    let mut words = cell.trim_end_matches(MARKS).split('+');
    let (base, mut purpose) = known(words.next()?).map(|(names, purpose)| (names[0], *purpose))?;
    // `StateComplete` gives flags, and has DRAIN also for a host whose jobs still run.
    let is_busy = base == "allocated" && !(cell.starts_with("idle") || cell.starts_with("down"));
    if !is_busy {
        purpose = purpose.or(words.find_map(|flag| known(flag)?.1));
    }
    let marks = &cell[cell.trim_end_matches(MARKS).len()..];
    if marks.contains(['~', '#', '%']) {
        purpose = purpose.or(Some("powered down"));
    } else if marks.contains('^') {
        purpose = purpose.or(Some("out of service"));
    }
    Some(purpose)
}

/// The state of each host that is out of service on purpose, by [`Hosts::key`].
pub fn parse(text: &str) -> Result<FxHashMap<String, &'static str>, LineError> {
    let (mut idle, mut written) = (FxHashMap::default(), 0);
    let (mut header, mut has_row, mut first_line) = (None::<Vec<String>>, false, None);
    for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        first_line.get_or_insert(line);
        let cells = split(text);
        let upper = Vec::from_iter(cells.iter().map(|cell| cell.to_ascii_uppercase()));
        if upper.iter().any(|cell| is_hosts_heading(cell)) {
            header = Some(upper);
            continue;
        }
        let Some((list, purpose)) = row(&cells, header.as_deref()) else { continue };
        has_row = true;
        let error = |message| LineError { line, message };
        let Some(purpose) = purpose.filter(|_| !matches!(list, "" | "n/a")) else { continue };
        written += host_list::count(list).map_err(|why| error(format!("{why}; {CURE}")))?;
        if written > host_list::MAX_IN_FILE {
            return Err(error(format!("it names more than {} hosts", host_list::MAX_IN_FILE)));
        }
        host_list::visit(list, |host| _ = idle.insert(Hosts::key(host), purpose));
    }
    let has_states = header.is_some_and(|header| header.iter().any(|it| is_state_heading(it)));
    match first_line {
        Some(line) if !has_row && !has_states => Err(LineError {
            line,
            message: format!("it has no columns of hosts and their states; {CURE}"),
        }),
        _ => Ok(idle),
    }
}

fn split(line: &str) -> Vec<&str> {
    match line.contains('|') {
        true => line.split('|').map(str::trim).collect(),
        false => line.split_whitespace().collect(),
    }
}

fn is_hosts_heading(cell: &str) -> bool {
    matches!(cell, "NODELIST" | "HOSTNAMES")
}

fn is_state_heading(cell: &str) -> bool {
    matches!(cell, "STATE" | "STATECOMPLETE")
}

/// A row's host list, and the purpose of its state.
fn row<'a>(
    cells: &[&'a str],
    header: Option<&[String]>,
) -> Option<(&'a str, Option<&'static str>)> {
    let Some(header) = header else {
        // By partition the hosts follow their state, and by node they come first.
        let state = cells.iter().rposition(|cell| purpose_of(cell).is_some())?;
        let is_by_partition = state == 4 && matches!(cells[1], "up" | "down" | "drain" | "inact");
        let list = match is_by_partition || state == 0 {
            true => cells.get(state + 1).copied().unwrap_or_default(),
            false => cells[0],
        };
        return Some((list, purpose_of(cells[state])?));
    };
    // A reason may hold spaces, so what follows it is counted from the end.
    let reason = header.iter().position(|heading| heading == "REASON").unwrap_or(usize::MAX);
    let cell = |is_wanted: fn(&str) -> bool| {
        let column = header.iter().position(|heading| is_wanted(heading))?;
        let shift = if column > reason { cells.len().saturating_sub(header.len()) } else { 0 };
        cells.get(column + shift).copied()
    };
    Some((cell(is_hosts_heading).unwrap_or_default(), purpose_of(cell(is_state_heading)?)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_slurms_layouts_gives_the_hosts_that_are_out_on_purpose() {
        let by_partition = "gpu* up infinite 2 drain n[1-2]\ngpu* up infinite 1 idle~ n3\n\
            gpu* up infinite 1 down* n4\ngpu* up infinite 1 drng n5\nold drain infinite 1 mix n6\n\
            none up infinite 0 n/a\n";
        for text in [
            format!("PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\n{by_partition}"),
            by_partition.to_owned(),
            "Thu Mar 04 10:00:00 2027\nNODELIST NODES PARTITION STATE\nn1 1 a drained\nn2 1 a drained*\nN3 1 a idle%\nn4 1 a down\n".to_owned(),
            "n[1-2] IDLE+DRAIN\nn3 IDLE+CLOUD+POWERED_DOWN\nn5 MIXED+DRAIN\nn4 DOWN+NOT_RESPONDING\n".to_owned(),
            "drained|n[1-2]\nidle~|n3\nallocated|n4\n".to_owned(),
            "REASON USER TIMESTAMP STATE NODELIST\nnew cable due root 2027-03-01T10:00:00 drain n[1-3]\nNot responding slurm 2027-03-01T10:00:00 down* n4\n".to_owned(),
        ] {
            let mut hosts = Vec::from_iter(parse(&text).unwrap().into_keys());
            hosts.sort();
            assert_eq!(hosts, ["n1", "n2", "n3"], "{text}");
        }
        assert!(parse("").unwrap().is_empty() && parse("NODELIST STATE\n").unwrap().is_empty());
    }

    #[test]
    fn what_cannot_be_read_is_refused_with_its_line() {
        for (text, line, cause) in [
            ("n1 idle\nn[2- drained\n", 2, "never closed"),
            ("\nJOBID NODELIST\n7 n1\n", 2, "no columns of hosts and their states"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.line == line && error.message.contains(cause), "{text}: {error}");
        }
    }
}
