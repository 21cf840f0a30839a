//! New pairs that will show whether a suspect is at fault: they cross it, and as little else in
//! doubt as can be.

use crate::blame::{Blame, Part};
use crate::{Direction, Pair, Paths, Results};

const PER_SUSPECT: usize = 2;
/// Enough that some route to one of them takes any given uplink of a switch.
const STRANGERS: usize = 128;
const NEIGHBOURS: usize = 4;

pub(crate) struct CrossChecks<'a> {
    pub blame: &'a Blame,
    pub results: &'a Results,
    pub paths: &'a Paths<'a>,
    pub is_available: &'a [bool],
}

impl CrossChecks<'_> {
    pub fn of(&self, suspect: Part, random: &mut fastrand::Rng) -> Vec<Pair> {
        let bad = &self.blame.suspects[&suspect];
        let mut candidates = self.candidates(bad[random.usize(..bad.len())], random);
        candidates.retain(|direction| {
            let hosts = direction.pair().hosts();
            direction.from != direction.to
                && hosts.iter().all(|host| self.is_available[*host])
                && suspect.host().is_none_or(|host| hosts.contains(&host))
                && !self.results.pairs.contains_key(&direction.pair())
        });
        self.paths.prepare(candidates.iter().copied());
        let rank = |direction: Direction| {
            let parts = self.blame.symptom.parts(direction, self.paths);
            let doubts = || {
                parts
                    .iter()
                    .filter(|part| **part != suspect && self.blame.suspects.contains_key(part))
            };
            let is_useful = parts.contains(&suspect) && doubts().all(|part| part.host().is_none());
            is_useful.then(|| ((doubts().count(), parts.len()), direction.pair()))
        };
        let mut ranked = Vec::from_iter(candidates.into_iter().filter_map(rank));
        ranked.sort_by_key(|(rank, _)| *rank);
        let mut chosen = Vec::new();
        for (_, pair) in ranked {
            if chosen.len() < PER_SUSPECT && !chosen.contains(&pair) {
                chosen.push(pair);
            }
        }
        chosen
    }

    /// Routes go by destination. So a sender's neighbour takes its whole route, another receiver
    /// may share the route's start, and another sender its end.
    fn candidates(&self, bad: Direction, random: &mut fastrand::Rng) -> Vec<Direction> {
        let hosts = self.is_available.len();
        let [senders, receivers] = [bad.from, bad.to].map(|host| {
            let neighbours = self
                .paths
                .neighbours(host, hosts)
                .into_iter()
                .filter(|other| self.is_available[*other]);
            Vec::from_iter([host].into_iter().chain(neighbours.take(NEIGHBOURS)))
        });
        let mut strangers = random.choose_multiple(0..hosts, STRANGERS);
        random.shuffle(&mut strangers);
        let few = |hosts: &[usize]| hosts.len().min(2);
        let groups: [(&[usize], &[usize]); 5] = [
            (&[bad.from], &senders),
            (&receivers, &[bad.to]),
            (&senders, &receivers),
            (&senders[..few(&senders)], &strangers),
            (&strangers, &receivers[..few(&receivers)]),
        ];
        let between = |(from, to): (&[usize], &[usize])| {
            Vec::from_iter(
                from.iter().flat_map(|from| to.iter().map(|to| Direction { from: *from, to: *to })),
            )
        };
        groups.into_iter().flat_map(between).collect()
    }
}
