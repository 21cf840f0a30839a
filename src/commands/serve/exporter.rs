//! The command line of infiniband_exporter and of its fork.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde::Deserialize;

const HEADING: &str = "As in infiniband_exporter";

/// Each is a pair of flags, `--collector.NAME` and `--no-collector.NAME`.
const COLLECTORS: [(&str, &str); 8] = [
    ("switch", "Export the switches' ports; each of these is turned off as --no-collector.…"),
    ("switch.base-metrics", "With their usual series"),
    ("switch.rcv-err-details", "With their receive errors by cause"),
    ("switch.port-state", "With the fork's infiniband_switch_port_state"),
    ("hca", "Export the adapters' ports"),
    ("hca.base-metrics", "With their usual series"),
    ("hca.rcv-err-details", "With their receive errors by cause"),
    ("ibswinfo", "Export the switches' fans, power, temperature, uptime and hardware"),
];

/// They are about programs that fabwatch does not run.
const IDLE_VALUES: [&str; 12] = [
    "ibnetdiscover.path",
    "ibnetdiscover.timeout",
    "ibnetdiscover.cache-ttl",
    "perfquery.path",
    "perfquery.timeout",
    "perfquery.max-concurrent",
    "perfquery.retries",
    "perfquery.retry-delay",
    "ibswinfo.path",
    "ibswinfo.timeout",
    "ibswinfo.max-concurrent",
    "ibswinfo.static-cache-ttl",
];

/// `--NAME`, `--NAME=false` and `--no-NAME`, of which the last one given counts.
fn switch(name: &str) -> [Arg; 2] {
    let (on, off) = (name.to_owned(), format!("no-{name}"));
    let flag =
        |id: &String| Arg::new(id).long(id).overrides_with_all([&on, &off]).help_heading(HEADING);
    let values = flag(&on).num_args(0..=1).require_equals(true).default_missing_value("true");
    [
        values
            .value_parser(clap::value_parser!(bool))
            .value_name("BOOL")
            .hide_possible_values(true),
        flag(&off).action(ArgAction::SetTrue).hide(true),
    ]
}

fn position(matches: &ArgMatches, name: &str) -> Option<bool> {
    let is_off = matches.get_flag(&format!("no-{name}"));
    matches.get_one(name).copied().or(is_off.then_some(false))
}

/// The collectors that were turned on or off.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, bool>")]
pub struct Collectors(BTreeMap<String, bool>);

impl Collectors {
    pub fn get(&self, name: &str) -> Option<bool> {
        self.0.get(name).copied()
    }

    pub fn over(self, mut file: Self) -> Self {
        file.0.extend(self.0);
        file
    }
}

impl TryFrom<BTreeMap<String, bool>> for Collectors {
    type Error = String;

    fn try_from(map: BTreeMap<String, bool>) -> Result<Self, String> {
        let names = COLLECTORS.map(|(name, _)| name);
        match map.keys().find(|key| !names.contains(&key.as_str())) {
            Some(key) => Err(format!("unknown collector {key:?}, expected one of {names:?}")),
            None => Ok(Self(map)),
        }
    }
}

impl Args for Collectors {
    fn augment_args(command: Command) -> Command {
        COLLECTORS.into_iter().fold(command, |command, (name, help)| {
            let [on, off] = switch(&format!("collector.{name}"));
            command.args([on.help(help), off])
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Collectors {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given =
            |name: &str| Some((name.to_owned(), position(matches, &format!("collector.{name}"))?));
        Ok(Self(COLLECTORS.into_iter().filter_map(|(name, _)| given(name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

/// The flags that have no key in the configuration.
#[derive(Debug)]
pub struct ExporterArgs {
    pub run_once: bool,
    pub output: Option<PathBuf>,
    pub lock_file: PathBuf,
    pub node_name_map: Option<PathBuf>,
    /// Those that were given, and have no effect.
    pub idle: Vec<&'static str>,
}

impl Args for ExporterArgs {
    fn augment_args(command: Command) -> Command {
        let value = |name: &'static str| Arg::new(name).long(name).help_heading(HEADING);
        let file = |name, help| value(name).value_name("FILE").help(help);
        let [once, not_once] = switch("exporter.runonce");
        command
            .args([once.help("Sweep once, write the metrics to a file, and stop"), not_once])
            .arg(file("exporter.output", "That file"))
            .arg(
                file("exporter.lockfile", "Locked meanwhile")
                    .default_value("/tmp/infiniband_exporter.lock"),
            )
            .arg(file("ibnetdiscover.node-name-map", "The same as --node-name-map"))
            .args(IDLE_VALUES.map(|name| value(name).hide(true)))
            .args(switch("sudo").map(|flag| flag.hide(true)))
            .arg(value("no-web.disable-exporter-metrics").action(ArgAction::SetTrue).hide(true))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ExporterArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        // That program takes an empty path for none.
        let path =
            |name| matches.get_one::<String>(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let idle = IDLE_VALUES.into_iter().filter(|name| matches.contains_id(name));
        Ok(Self {
            run_once: position(matches, "exporter.runonce").unwrap_or(false),
            output: path("exporter.output"),
            lock_file: path("exporter.lockfile").unwrap_or_default(),
            node_name_map: path("ibnetdiscover.node-name-map"),
            idle: idle.chain(position(matches, "sudo").filter(|on| *on).map(|_| "sudo")).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
