//! `generate`: man pages and shell completions, from the definitions that `--help` shows.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory, Subcommand, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;

use super::print;
use super::serve::ExporterCli;
use crate::args::Cli;

#[derive(Debug, Subcommand)]
pub enum GenerateCommand {
    /// Write a man page for each command
    #[command(after_help = "Example: fabwatch generate man ~/.local/share/man/man1")]
    Man {
        /// Where to write them; it is created if missing, and older pages in it are replaced
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        directory: PathBuf,
    },
    /// Print a script that completes commands and flags
    #[command(after_help = "Example: source <(fabwatch generate completions bash)")]
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
}

pub fn run(command: &GenerateCommand) -> Result<ExitCode> {
    match command {
        GenerateCommand::Man { directory } => write_manual(directory)?,
        GenerateCommand::Completions { shell } => {
            // clap_complete panics if a write fails, so it gets a buffer and not a pipe.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "fabwatch", &mut script);
            print(|out| out.write_all(&script))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn write_manual(directory: &Path) -> Result<()> {
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot create the directory {}", directory.display()))?;
    for program in [Cli::command(), ExporterCli::command()] {
        let mut program = program.disable_help_subcommand(true);
        // This gives each subcommand its full name.
        program.build();
        write_pages(&program, directory)?;
    }
    Ok(())
}

fn write_pages(command: &Command, directory: &Path) -> Result<()> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    let path = directory.join(format!("{name}.1"));
    fs::write(&path, page(command, name)?)
        .with_context(|| format!("cannot write {}", path.display()))?;
    command
        .get_subcommands()
        .filter(|subcommand| !subcommand.is_hide_set())
        .try_for_each(|subcommand| write_pages(subcommand, directory))
}

fn page(command: &Command, name: &str) -> Result<String> {
    // Left to itself, clap_mangen lists dozens of flags in the synopsis, without their values.
    let usage = command.clone().render_usage().to_string();
    let usage = usage.trim_start_matches("Usage: ").to_owned();
    let mut roff = Vec::new();
    Man::new(command.clone().override_usage(usage))
        .title(name.to_uppercase())
        // An empty argument would be dropped, and the later ones would take its place.
        .date("\"\"")
        .source(concat!("fabwatch ", env!("CARGO_PKG_VERSION")))
        .manual("fabwatch manual")
        .render(&mut roff)?;
    let mut page = ascii(&String::from_utf8(roff)?).replace("\n.SH EXTRA\n", "\n.SH NOTES\n");
    if name != "fabwatch" {
        page.push_str(".SH \"SEE ALSO\"\n.BR fabwatch (1)\n");
    }
    Ok(page)
}

/// groff reads its input as Latin-1 unless a preprocessor is run.
fn ascii(roff: &str) -> String {
    let escape = |c: char| match c.is_ascii() {
        true => c.to_string(),
        false => format!("\\[u{:04X}]", u32::from(c)),
    };
    roff.chars().map(escape).collect()
}
