//! Scenarios, read and then run on a fabric of each technology.
#![no_main]

use fabwatch_fuzz::{accepted, examples, fabric};
use fabwatch_model::Technology;
use fabwatch_sim::{Clock, Scenario, Sim};

fn run(input: &[u8]) {
    let Some(mut scenario) = accepted(Scenario::parse(&String::from_utf8_lossy(input))) else {
        return;
    };
    scenario.clock = Clock::Virtual;
    for topology in Technology::ALL.map(fabric::topology) {
        if let Some(sim) = accepted(Sim::new(topology, &scenario)) {
            accepted(fabric::watch(fabric::driver(sim), fabric::options()));
        }
    }
}

const FAULTS: [&str; 32] = [
    "'loss', probability = 0.2",
    "'duplicate', probability = 0.5",
    "'reorder', probability = 0.5",
    "'truncate', probability = 0.2",
    "'wrong_reply', probability = 0.2",
    "'busy', probability = 0.5",
    "'redirect'",
    "'silent', to = 'counters'",
    "'slow', latency = '30ms'",
    "'agent', counters = 'narrow'",
    "'describe', text = 'x'",
    "'errors', counter = 'rcv_errors', per_second = 1e12, code = 2",
    "'count', counter = 'xmit_data', add = 9223372036854775807",
    "'foreign_clear', wide = true",
    "'clears', outcome = 'lost'",
    "'link_down', reason = 35",
    "'flap', every = '300ms'",
    "'reboot'",
    "'degrade', width = 1, speed = 'SDR'",
    "'not_active'",
    "'flow', to = 'hosts', load = 0.9",
    "'slow_receiver', load = 0.1",
    "'adaptive_routing'",
    "'plug', to = 's1:5'",
    "'lid_change', lid = 2",
    "'duplicate_guid', of = 's1'",
    "'no_manager', never_configured = true",
    "'lost_lanes', xmit = 1, rcv = 3",
    "'link_quality', quality = 2, step = '1s'",
    "'data_vls', vls = [0, 7]",
    "'spoil', even_alone = true",
    "'not_allowed'",
];

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = examples("docs/simulator.md", "toml");
    seeds.push("seed = 1\nload = 1\nm_key = 7\ndata_vls = 8\nfirst_lid = 65533\n".to_owned());
    for fault in FAULTS {
        seeds.extend(["'s2:1', at = 0.5, for = 0.2", "'h3'", "'all', share = 0.5"].map(|on| {
            format!("latency = '1ms'\nfault = [\n{{ kind = {fault}, on = {on} }},\n]\n")
        }));
    }
    seeds.into_iter().map(String::into_bytes).collect()
}

libfuzzer_sys::fuzz_target!(init: fabwatch_fuzz::plant(seeds), |input: &[u8]| run(input));
