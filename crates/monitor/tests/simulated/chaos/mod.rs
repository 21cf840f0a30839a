//! Random faults on random fabrics, and what must hold whatever happens.

mod counts;
mod dice;
mod watcher;

use std::sync::Arc;

use fabwatch_mad::Port;
use fabwatch_model::{Counter, CounterSet, PortId, Snapshot, Technology, Topology};
use fabwatch_monitor::Monitor;
use fabwatch_sim::Sim;
use fabwatch_sweep::Driver;

use self::counts::Counts;
use self::dice::Dice;
use self::watcher::Watcher;
use crate::bench::{Bench, seeds};

const SWEEPS: u32 = 8;
/// Each port has a count of its own here, which nothing but a clear or a reboot changes.
const MARK: Counter = Counter::RcvRemotePhysicalErrors;

fn mark(port: PortId) -> u64 {
    u64::from(port.0) + 1
}

/// What the runs came to see. Without it, the invariants would hold of an empty fabric.
#[derive(Debug, Default)]
struct Tally {
    requests: u64,
    resends: u64,
    sets: u64,
    right_values: u64,
    rates: u64,
    exact_counts: u64,
}

/// One fault for each bit of the marks, since one for each port is slow to read.
fn plant_marks(truth: &Topology) -> impl Iterator<Item = String> {
    (0..=truth.port_slots().ilog2()).map(|bit| {
        let ports = truth.ports().filter(|(id, _)| mark(*id) >> bit & 1 != 0);
        let ports =
            ports.map(|(id, port)| format!("{}:{}", truth.node_of(id).label(), port.number));
        let on = Vec::from_iter(ports).join(",");
        format!("kind = 'count', on = '{on}', counter = '{}', add = {}", MARK.name(), 1 << bit)
    })
}

/// Holds snapshots to what the simulator knows.
struct Referee {
    /// The fabric before any fault.
    truth: Topology,
    sim: Arc<Sim>,
    counts: Counts,
}

impl Referee {
    fn check(&mut self, snapshot: &Snapshot, tally: &mut Tally) -> Result<(), String> {
        let seen = &snapshot.topology;
        for (id, port) in seen.ports() {
            let place = || format!("{} at {:?}", seen.port_label(id), snapshot.elapsed);
            let real = self.truth.nodes().find(|(_, real)| real.guid == seen.node_of(id).guid);
            let real = real.and_then(|(_, real)| real.port(port.number));
            let real = real.ok_or_else(|| format!("{} does not exist", place()))?;
            let sample = snapshot.sample(id);
            match sample.value(MARK) {
                None | Some(0) => {}
                Some(value) if value == mark(real) => tally.right_values += 1,
                Some(value) => return Err(format!("{} has {value} for {}", place(), mark(real))),
            }
            let counted = self.counts.check(&self.sim, (snapshot, id, &sample), real);
            counted.map_err(|breach| format!("{} {breach}", place()))?;
            // The cable may have changed since the port was read, but not what the port can do.
            let ability = self.truth.port(real).enabled;
            let links = [seen.link_rate(id), ability.best_with(ability)].into_iter().flatten();
            let link = links.map(|link| link.data_bytes_per_second() * (1.0 + 1e-9));
            let link = link.fold(f64::MAX, f64::min);
            for counter in sample.rated().iter() {
                let most = if CounterSet::DATA.contains(counter) { link } else { f64::MAX };
                let rate = sample.rate(counter).unwrap();
                if !(0.0..=most).contains(&rate) {
                    return Err(format!("{} has {counter:?} at {rate} of {most}", place()));
                }
                tally.rates += 1;
            }
        }
        Ok(())
    }
}

fn run(technology: Technology, seed: u64, tally: &mut Tally) -> Result<(), String> {
    let topology = dice::fabric(technology, seed);
    let truth = Bench::new(topology.clone(), "", &[]).sim.topology();
    let mut dice = Dice::new(&truth, seed);
    let (config, options, settings) = (dice.config(), dice.options(), dice.settings());
    let faults = dice.faults(SWEEPS * options.interval);
    let errors = counts::faults(&truth, SWEEPS * options.interval, options.interval, seed);
    let all = Vec::from_iter(plant_marks(&truth).chain(errors).chain(faults.clone()));
    let bench = Bench::new(topology, &settings, &Vec::from_iter(all.iter().map(String::as_str)));
    let counts = Counts::new(technology, &faults);
    let mut referee = Referee { truth, sim: Arc::clone(&bench.sim), counts };
    let watcher = Arc::new(Watcher::new(bench.sim, config.clone(), options.clear_at.is_some()));
    let driver = Driver::new(Port::new(Arc::clone(&watcher), config), bench.stop).unwrap();

    let watch = || {
        // The faults may keep the local port from answering.
        let Ok(mut monitor) = Monitor::start(driver, options) else { return Ok(()) };
        if seed % 2 == 1 {
            monitor.spare_narrow_counters();
        }
        let mut accounted = 0;
        for _ in 0..SWEEPS {
            referee.counts.note_truth(&referee.sim, &referee.truth);
            let snapshot = monitor.next_snapshot().map_err(|error| error.to_string())?;
            // A request is accounted when it ends, with all of its copies.
            accounted += snapshot.stats.mads_sent();
            let sent = watcher.seen().sent;
            if accounted != sent {
                return Err(format!("{sent} MADs left, and those that ended had {accounted}"));
            }
            tally.requests += snapshot.stats.mads_sent() - snapshot.stats.retries();
            tally.resends += snapshot.stats.retries();
            referee.check(&snapshot, tally)?;
        }
        Ok(())
    };
    let result = watch();
    let mut seen = watcher.seen();
    tally.sets += seen.sets;
    tally.exact_counts += referee.counts.exact;
    let result = seen.first_breach.take().map_or(result, Err);
    result.map_err(|breach| format!("seed {seed}: {breach}\n  {settings:?} {faults:#?}"))
}

fn holds_on(technology: Technology) {
    let mut tally = Tally::default();
    let breaches =
        Vec::from_iter(seeds(100).filter_map(|seed| run(technology, seed, &mut tally).err()));
    println!("{} seeds on {}: {tally:?}", seeds(100).end, technology.title());
    assert!(breaches.is_empty(), "{} seeds failed:\n{}", breaches.len(), breaches.join("\n"));
    assert!(tally.resends > 0 && tally.sets > 0 && tally.right_values > 0 && tally.rates > 0);
    assert!(tally.exact_counts > 0);
}

#[test]
fn any_infiniband_tangle_keeps_the_invariants_through_random_faults() {
    holds_on(Technology::InfiniBand);
}

#[test]
fn any_omni_path_tangle_keeps_the_invariants_through_random_faults() {
    holds_on(Technology::OmniPath);
}

#[test]
fn rare_coincidences_keep_the_invariants() {
    for (technology, seed, what) in [
        (Technology::InfiniBand, 1575, "only the details are newer"),
        (Technology::InfiniBand, 3390, "an ignored clear is answered with our own zeros"),
        (Technology::InfiniBand, 104, "agents lose their wide counters without a reboot"),
        (Technology::InfiniBand, 4768, "wide error counters stand at 0, and come back"),
        (Technology::InfiniBand, 2607, "wide counters appear at an agent that had none"),
        (Technology::InfiniBand, 2645, "wide error counters come back as the narrow are cleared"),
        (Technology::OmniPath, 3556, "a host is recabled while its old place is busy"),
        (Technology::OmniPath, 3971, "switches of two sizes exchange their LIDs for a moment"),
    ] {
        assert_eq!(run(technology, seed, &mut Tally::default()), Ok(()), "{what}");
    }
}
