//! The course of a probe on one rail: the pattern's rounds, and then only what the suspects need.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::blame::{Blame, Part, Symptom};
use crate::cross_checks::CrossChecks;
use crate::results::Occasion;
use crate::schedule::pack;
use crate::{Direction, Error, Limits, Measurement, Pair, Paths, Pattern, Results};

/// A slow result stands after this many tries, if so many of them were alone on their links.
const TRIES: usize = 3;
const TRIES_ALONE: usize = 2;
/// Where routes are unknown, the pairs that are still slow are dealt into this many rounds at each
/// further try, so that fewer and fewer meet on a link.
const SPREADS: [usize; 5] = [8, 32, 128, 512, 512];
/// Bad results that stand, after which a culprit's others are not tried again.
const PROOFS: usize = 3;
const CROSS_CHECKS: usize = 2;
/// A lasting probe is judged by so many of its last rounds, since a host may slow down as it warms
/// up. A host that is left out gets another chance as often.
const RECENT_ROUNDS: usize = 16;

/// Something that runs tests.
pub trait Network {
    /// Runs these at once, and gives their outcomes in the same order.
    fn measure(&mut self, pairs: &[Pair]) -> Result<Vec<Trial>, Error>;

    fn now(&self) -> Instant {
        Instant::now()
    }
}

#[derive(Debug, Clone)]
pub enum Trial {
    Measured(Measurement),
    Failed(String),
    /// The agents of these hosts are gone, which says nothing of the path.
    Lost(Vec<usize>),
}

#[derive(Debug, Clone, Copy)]
pub struct TestPlan {
    pub pattern: Pattern,
    pub limits: Limits,
    /// The most pairs to test at once.
    pub parallel: usize,
}

/// What is about to be done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Round { number: usize, of: Option<usize> },
    Retest { pairs_left: usize },
}

pub fn survey(
    network: &mut dyn Network,
    hosts: usize,
    plan: &TestPlan,
    paths: &Paths<'_>,
    progress: &dyn Fn(Step),
) -> Result<Results, Error> {
    let mut survey = Survey {
        network,
        plan,
        paths,
        progress,
        results: Results::default(),
        is_available: vec![true; hosts],
        tallies: vec![HostTally::default(); hosts],
        cross_checks_done: FxHashMap::default(),
        random: fastrand::Rng::with_seed(1),
    };
    survey.screen()?;
    loop {
        let blames =
            Symptom::ALL.map(|symptom| Blame::new(symptom, &survey.results, &plan.limits, paths));
        let mut wanted = survey.doubtful(&blames);
        if wanted.is_empty() {
            wanted = survey.cross_checks(&blames);
            wanted.extend(survey.left_out());
        }
        if wanted.is_empty() {
            return Ok(survey.results);
        }
        survey.retest(&wanted)?;
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct HostTally {
    successes: usize,
    failures_in_a_row: usize,
}

struct Survey<'a> {
    network: &'a mut dyn Network,
    plan: &'a TestPlan,
    paths: &'a Paths<'a>,
    progress: &'a dyn Fn(Step),
    results: Results,
    is_available: Vec<bool>,
    tallies: Vec<HostTally>,
    cross_checks_done: FxHashMap<(Symptom, Part), usize>,
    random: fastrand::Rng,
}

impl Survey<'_> {
    fn screen(&mut self) -> Result<(), Error> {
        let (pattern, hosts, start) = (self.plan.pattern, self.tallies.len(), self.network.now());
        let lasts = if let Pattern::Lasting(time) = pattern { Some(time) } else { None };
        for (number, mut round) in (1..).zip(pattern.rounds(hosts)) {
            // Each test of a host that is cut off holds its round up for a timeout.
            let is_worth_testing = |host: usize| {
                let has_another_chance = lasts.is_some() && number % RECENT_ROUNDS == 0;
                self.is_available[host]
                    && (self.tallies[host].failures_in_a_row < PROOFS || has_another_chance)
            };
            if (0..hosts).filter(|host| is_worth_testing(*host)).count() < 2
                || (number > 1 && lasts.is_some_and(|lasts| self.network.now() - start >= lasts))
            {
                break;
            }
            round.retain(|pair| pair.hosts().into_iter().all(is_worth_testing));
            (self.progress)(Step::Round { number, of: pattern.round_count(hosts) });
            self.run(&round, Occasion::Round(number), false)?;
            if lasts.is_some() {
                self.results.forget_before((number + 1).saturating_sub(RECENT_ROUNDS));
            }
        }
        Ok(())
    }

    fn run(&mut self, round: &[Pair], occasion: Occasion, are_apart: bool) -> Result<(), Error> {
        for pairs in round.chunks(self.plan.parallel.max(1)) {
            let pairs = Vec::from_iter(pairs.iter().copied().filter(|pair| self.can_test(*pair)));
            if pairs.is_empty() {
                continue;
            }
            self.results.rounds += 1;
            for (pair, trial) in pairs.iter().zip(self.network.measure(&pairs)?) {
                let outcome = match trial {
                    Trial::Measured(measurement) => Ok(measurement),
                    Trial::Failed(reason) => Err(reason),
                    Trial::Lost(hosts) => {
                        for host in hosts {
                            self.is_available[host] = false;
                        }
                        continue;
                    }
                };
                for host in pair.hosts() {
                    let HostTally { successes, failures_in_a_row } = &mut self.tallies[host];
                    *successes += usize::from(outcome.is_ok());
                    *failures_in_a_row = if outcome.is_ok() { 0 } else { *failures_in_a_row + 1 };
                }
                self.results.record(*pair, outcome, occasion, are_apart || pairs.len() == 1);
            }
        }
        Ok(())
    }

    fn can_test(&self, pair: Pair) -> bool {
        pair.hosts().iter().all(|host| self.is_available[*host])
    }

    fn tries(&self, pair: Pair) -> usize {
        self.results.pairs.get(&pair).map_or(0, |tested| tested.recent_tries)
    }

    /// The bad results that may be chance, or another test's doing.
    fn doubtful(&self, blames: &[Blame]) -> BTreeSet<Pair> {
        let mut wanted = BTreeSet::new();
        for blame in blames {
            let stands = |pair: &Pair| {
                let tested = &self.results.pairs[pair];
                match blame.symptom {
                    Symptom::Failure => tested.failures_in_a_row >= 2,
                    _ => {
                        tested.recent_tries > SPREADS.len()
                            || (tested.recent_tries >= TRIES && tested.tries_alone >= TRIES_ALONE)
                    }
                }
            };
            let pairs = |directions: &[Direction]| {
                Vec::from_iter(directions.iter().map(|direction| direction.pair()))
            };
            wanted.extend(pairs(&blame.unexplained).into_iter().filter(|pair| !stands(pair)));
            for culprit in &blame.culprits {
                let mut proofs = pairs(&culprit.directions);
                if blame.symptom == Symptom::Failure && proofs.len() >= PROOFS {
                    continue;
                }
                // Chance does not slow three partners three times each, alone or not.
                let is_plain = proofs.len() >= PROOFS;
                let stands = |pair: &Pair| stands(pair) || (is_plain && self.tries(*pair) >= TRIES);
                proofs.retain(|pair| stands(pair) || self.can_test(*pair));
                proofs.sort_by_key(|pair| (!stands(pair), std::cmp::Reverse(self.tries(*pair))));
                wanted.extend(proofs.into_iter().take(PROOFS).filter(|pair| !stands(pair)));
            }
        }
        wanted.retain(|pair| self.can_test(*pair));
        wanted
    }

    fn cross_checks(&mut self, blames: &[Blame]) -> BTreeSet<Pair> {
        let mut wanted = BTreeSet::new();
        for blame in blames {
            let cross_checks = CrossChecks {
                blame,
                results: &self.results,
                paths: self.paths,
                is_available: &self.is_available,
            };
            let proven = blame
                .culprits
                .iter()
                .filter(|culprit| culprit.directions.len() >= PROOFS && culprit.alike.is_empty());
            let proven = BTreeSet::from_iter(proven.map(|culprit| culprit.part));
            for suspect in blame.suspects.keys() {
                // Even a proven host is cross-checked once, with its neighbours: all its other tests may
                // have shared a link. But that is not worth more timeouts.
                let due = if proven.contains(suspect) {
                    usize::from(blame.symptom != Symptom::Failure)
                } else {
                    CROSS_CHECKS
                };
                let held = self.cross_checks_done.entry((blame.symptom, *suspect)).or_default();
                if *held < due {
                    *held += 1;
                    wanted.extend(cross_checks.of(*suspect, &mut self.random));
                }
            }
        }
        wanted
    }

    /// A partner for each host whose own were all lost or passed over.
    fn left_out(&self) -> Vec<Pair> {
        let available = || (0..self.tallies.len()).filter(|host| self.is_available[*host]);
        let is_untested = |host: &usize| {
            self.tallies[*host].successes + self.tallies[*host].failures_in_a_row == 0
        };
        let sound = Vec::from_iter(available().filter(|host| self.tallies[*host].successes > 0));
        let partner = |(number, host): (usize, usize)| {
            let other = sound.get(number % sound.len().max(1)).copied();
            Some(Pair::new(host, other.or_else(|| available().find(|other| *other != host))?))
        };
        available().filter(is_untested).enumerate().filter_map(partner).collect()
    }

    fn retest(&mut self, wanted: &BTreeSet<Pair>) -> Result<(), Error> {
        self.paths.prepare(wanted.iter().flat_map(|pair| pair.directions()));
        let paths = self.paths;
        let needs = |pair: Pair| {
            let links = pair
                .directions()
                .into_iter()
                .filter_map(|direction| paths.trunks(direction))
                .flatten();
            Vec::from_iter(links.map(Part::Link).chain(pair.hosts().map(Part::Host)))
        };
        // By the least number of rounds, where none means that the routes keep them apart.
        let mut groups: BTreeMap<Option<usize>, Vec<Pair>> = BTreeMap::new();
        for pair in wanted {
            let is_routed =
                pair.directions().into_iter().all(|direction| paths.trunks(direction).is_some());
            let spread = match self.results.best(*pair) {
                _ if is_routed => None,
                Some(_) => Some(SPREADS[(self.tries(*pair) - 1).min(SPREADS.len() - 1)]),
                None => Some(1),
            };
            groups.entry(spread).or_default().push(*pair);
        }
        let mut pairs_left = wanted.len();
        for (spread, mut pairs) in groups {
            // Or those that met last time would meet again.
            self.random.shuffle(&mut pairs);
            for round in pack(&pairs, spread.unwrap_or(1), needs) {
                (self.progress)(Step::Retest { pairs_left });
                pairs_left -= round.len();
                self.run(&round, Occasion::Retest, spread.is_none())?;
            }
        }
        Ok(())
    }
}
