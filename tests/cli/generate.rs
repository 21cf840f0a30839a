use std::fs;
use std::process::Command;

use crate::Desk;

/// The first word of each entry under "Commands:".
fn subcommands(help: &str) -> Vec<&str> {
    let list = help.split("Commands:\n").nth(1).unwrap_or("").split("\n\n").next().unwrap();
    let entries = list.lines().filter(|line| !line.starts_with("   "));
    entries.filter_map(|line| line.split_whitespace().next()).filter(|&it| it != "help").collect()
}

#[test]
fn every_command_has_a_man_page_with_every_flag_of_its_help() {
    let desk = Desk::new();
    let mut generate = desk.command("generate man new/man1");
    assert!(generate.env("FABWATCH_M_KEY", "0x5ec2e7").status().unwrap().success());
    let directory = desk.0.path().join("new/man1");
    let read = |name: &str| fs::read_to_string(directory.join(format!("{name}.1"))).unwrap();

    let (mut waiting, mut seen) = (vec![String::new()], 0);
    while let Some(command) = waiting.pop() {
        let help = desk.run(&format!("{command} --help")).out;
        let page = read(&format!("fabwatch{}", command.replace(' ', "-"))).replace("\\-", "-");
        assert!(page.contains(&format!("SYNOPSIS\n\\fBfabwatch{command}\\fR")), "{page}");
        assert!(page.is_ascii() && !page.contains("5ec2e7"), "{page}");
        for flag in help.split([' ', '\n']).filter(|word| word.starts_with("--")) {
            let flag = flag.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next().unwrap();
            assert!(page.contains(flag), "{command} lacks {flag}");
        }
        waiting.extend(subcommands(&help).iter().map(|name| format!("{command} {name}")));
        seen += 1;
    }
    assert!(read("fabwatch-check").contains(".SH NOTES\nExit status: 0 healthy"));
    assert!(read("infiniband_exporter").contains("collector.hca"));
    assert_eq!(fs::read_dir(&directory).unwrap().count(), seen + 1);
}

#[test]
fn a_directory_that_cannot_be_made_is_named() {
    let desk = Desk::new();
    desk.write("file", "");
    let run = desk.run("generate man file/man1");
    assert_eq!(run.status, 1);
    assert!(run.err.contains("cannot create the directory file/man1"), "{run:?}");
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let desk = Desk::new();
    desk.write("script", desk.run("generate completions bash").out);
    let complete = |line: &str| {
        let ask = format!(
            "source ./script; COMP_WORDS=(fabwatch {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _fabwatch fabwatch \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo ${{COMPREPLY[*]}}"
        );
        let output = Command::new("bash").args(["-c", &ask]).current_dir(desk.0.path()).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(complete("doc"), "doctor\n");
    assert_eq!(complete("sim run --unc"), "--unconfigured\n");
    assert_eq!(complete("topology --format sl"), "slurm\n");
}

#[test]
fn completions_end_quietly_at_a_closed_pipe() {
    let desk = Desk::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = desk.command("generate completions zsh").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}
