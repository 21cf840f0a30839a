//! Captures and bundles, opened and replayed.
#![no_main]

use std::fs::{self, File};
use std::sync::Arc;

use fabwatch_doctor::Replay;
use fabwatch_doctor::bundle::{self, Manifest};
use fabwatch_fuzz::{accepted, fabric};
use fabwatch_mad::{Address, Capture};
use fabwatch_model::Technology;
use fabwatch_monitor::Monitor;

fn run(input: &[u8]) -> Option<()> {
    let (_, capture) = accepted(bundle::read(input))?;
    let replay = Arc::new(accepted(Replay::new(capture))?);
    let mut driver = fabric::driver(Arc::clone(&replay));
    driver.date_replies_by(move |reply| replay.moment_of(reply));
    accepted(fabric::watch(driver, fabric::options()))
}

fn seeds() -> Vec<Vec<u8>> {
    let directory = tempfile::tempdir().unwrap();
    let [pcap, packed] = ["pcap", "bundle"].map(|name| directory.path().join(name));
    let mut seeds = Vec::new();
    for technology in Technology::ALL {
        let sim = fabric::simulator(technology);
        let local = Address::general(sim.local_lid());
        let capture = Arc::new(Capture::create(sim, local, &pcap).unwrap());
        let driver = fabric::driver(Arc::clone(&capture));
        Monitor::start(driver, fabric::options()).unwrap().watch_once().unwrap();
        capture.finish().unwrap();
        bundle::write(&packed, &Manifest::new(true, false), &[], File::open(&pcap).ok()).unwrap();
        // A change to gzipped data fails its checksum, so the archive is also given bare.
        let mut archive = Vec::new();
        let mut unpacker = flate2::read::GzDecoder::new(File::open(&packed).unwrap());
        std::io::copy(&mut unpacker, &mut archive).unwrap();
        seeds.extend([fs::read(&pcap).unwrap(), fs::read(&packed).unwrap(), archive]);
    }
    seeds
}

libfuzzer_sys::fuzz_target!(init: fabwatch_fuzz::plant(seeds), |input: &[u8]| {
    run(input);
});
