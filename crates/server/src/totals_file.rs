//! `totals.json`: each port's last reading, from which the next run goes on.
//!
//! It is saved before a sweep is shown, so no total falls after a kill. It must also be of the
//! history's last sweep, or rises would be stored twice or never. So it is written under another
//! name before the history takes the sweep, and gets its own name afterwards.

use std::collections::BTreeMap;
use std::{fs, io};

use fabwatch_model::{
    Bank, Counter, CounterSet, Counters, Guid, LastReadings, Moment, Offset, PortKey, Reading,
};
use serde::{Deserialize, Serialize, Serializer};

use crate::Error;
use crate::state::StateDir;

const FILE: &str = "totals.json";
const PENDING_FILE: &str = "totals.json.pending";
const VERSION: u32 = 2;
/// A reading that is dated this much too late gives no rise.
const FAR_FUTURE_MICROS: i64 = i64::MAX / 2;

#[derive(Serialize, Deserialize)]
struct Contents<P> {
    /// The number that the history gives this sweep, if there is a history.
    sweep: Option<u64>,
    /// The ports' times count from this many microseconds since 1970.
    epoch_us: i64,
    /// What the bits of a [`Mask`] stand for.
    counters: Vec<String>,
    ports: P,
}

type Mask = u64;

/// Node GUID, port number, and InfiniBand's wide and narrow counters or Omni-Path's data and errors.
/// The file is written at every sweep, so what every port has goes without names.
#[derive(Serialize, Deserialize)]
struct StoredPort(Guid, u8, StoredBank, StoredBank, Extras);

/// Its time and spread in microseconds, the counters that it has, those above zero, and their values.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct StoredBank(i64, u32, Mask, Mask, Vec<u64>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Extras {
    #[serde(skip_serializing_if = "is_default")]
    details: StoredBank,
    /// Only on Omni-Path: the counters that are coarse, and when those were read.
    #[serde(skip_serializing_if = "is_default")]
    coarse: Option<(Mask, i64, u32)>,
    /// Our own clears: those sent, and those confirmed.
    #[serde(skip_serializing_if = "is_default")]
    clears: (Mask, Mask),
    #[serde(skip_serializing_if = "is_default")]
    offsets: Vec<(String, [StoredOffset; 2])>,
}

type StoredOffset = (u64, Option<u64>);

/// Version 1 has a list of these: node GUID, port, counter, total, and the counter's last value.
type Version1Total = (Guid, u8, String, u64, u64);

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `next_sweep` is the number that the history, if there is one, will give its next sweep.
pub(crate) fn load(state: &StateDir, next_sweep: Option<u64>) -> Result<LastReadings, Error> {
    let is_stored = |sweep: Option<u64>| sweep.zip(next_sweep).is_none_or(|(it, next)| it < next);
    let mut saved = state.read(PENDING_FILE, VERSION, parse)?;
    if saved.as_ref().is_some_and(|(sweep, _)| is_stored(*sweep)) {
        // If it fails, the next sweep's save fails too, and says why.
        let _ = commit(state);
    } else {
        let _ = fs::remove_file(state.path.join(PENDING_FILE));
        saved = state.read(FILE, VERSION, parse)?;
    }
    let (sweep, mut readings) = saved.unwrap_or_default();
    if sweep.zip(next_sweep).is_some_and(|(sweep, next)| sweep.saturating_add(1) < next) {
        // The history already has some of what has been counted since these readings.
        for (_, reading) in &mut readings {
            reading.shift_times(FAR_FUTURE_MICROS);
        }
    }
    Ok(LastReadings::new(readings))
}

/// The first half of a save. `sweep` is the number that the history is about to give the sweep.
pub(crate) fn prepare(
    state: &StateDir,
    readings: &LastReadings,
    sweep: Option<u64>,
) -> io::Result<()> {
    let counters = Counter::ALL.map(|counter| counter.name().to_owned()).to_vec();
    let epoch_us = readings.iter().next().map_or(0, |(.., epoch_us)| epoch_us);
    let contents = Contents { sweep, epoch_us, counters, ports: Ports { readings, epoch_us } };
    state.write(PENDING_FILE, VERSION, &contents)
}

pub(crate) fn commit(state: &StateDir) -> io::Result<()> {
    fs::rename(state.path.join(PENDING_FILE), state.path.join(FILE))
}

/// Written one by one, so that a large fabric needs no copy.
struct Ports<'a> {
    readings: &'a LastReadings,
    epoch_us: i64,
}

impl Serialize for Ports<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.readings.iter().map(|(key, reading, epoch_us)| {
            StoredPort::new(key, reading, epoch_us.saturating_sub(self.epoch_us))
        }))
    }
}

impl StoredPort {
    fn new(key: PortKey, reading: &Reading, shift_us: i64) -> Self {
        let offset = |(counter, forms): (Counter, [Offset; 2])| {
            (counter.name().to_owned(), forms.map(|offset| (offset.added, offset.base)))
        };
        let mut extras = Extras {
            clears: (reading.clear_sent.bits(), reading.clear_confirmed.bits()),
            offsets: reading.offsets.iter().map(offset).collect(),
            ..Extras::default()
        };
        let (first, second) = match &reading.counters {
            Counters::InfiniBand(ib) => {
                // Narrow traffic counters count only where there are no wide ones.
                let unused = (ib.wide.has & CounterSet::TRAFFIC) - reading.offsets.counters();
                extras.details = StoredBank::new(&ib.details, ib.details.has, shift_us);
                let narrow = StoredBank::new(&ib.narrow, ib.narrow.has - unused, shift_us);
                (StoredBank::new(&ib.wide, ib.wide.has, shift_us), narrow)
            }
            Counters::OmniPath(opa) => {
                let read_at = opa.errors_read_at;
                let micros = read_at.signed_micros().saturating_add(shift_us);
                extras.coarse = Some((opa.coarse.bits(), micros, read_at.spread_micros()));
                let errors = StoredBank::new(&opa.errors, opa.errors.has, shift_us);
                (StoredBank::new(&opa.data, opa.data.has, shift_us), errors)
            }
        };
        Self(key.guid, key.port, first, second, extras)
    }

    fn into_reading(self, counters: &[Option<Counter>]) -> (PortKey, Reading) {
        let Self(guid, port, first, second, extras) = self;
        let set = |mask| members(mask, counters).flatten().collect();
        let offset = |(name, forms): (String, [StoredOffset; 2])| {
            Some((Counter::from_name(&name)?, forms.map(|(added, base)| Offset { added, base })))
        };
        let mut reading = Reading {
            clear_sent: set(extras.clears.0),
            clear_confirmed: set(extras.clears.1),
            offsets: extras.offsets.into_iter().filter_map(offset).collect(),
            ..Reading::default()
        };
        if let Some((coarse, micros, spread)) = extras.coarse {
            let opa = reading.omni_path_mut();
            opa.data = first.into_bank(counters);
            opa.errors = second.into_bank(counters);
            opa.coarse = set(coarse);
            opa.errors_read_at = Moment::signed(micros, spread);
        } else {
            let ib = reading.infiniband_mut();
            ib.wide = first.into_bank(counters);
            ib.narrow = second.into_bank(counters);
            ib.details = extras.details.into_bank(counters);
        }
        (PortKey { guid, port }, reading)
    }
}

impl StoredBank {
    fn new<T: Copy + Into<u64>, const SET: u64, const N: usize>(
        bank: &Bank<T, SET, N>,
        has: CounterSet,
        shift_us: i64,
    ) -> Self {
        if has.is_empty() {
            return Self::default();
        }
        let nonzero = bank.nonzero() & has;
        let values = nonzero.iter().filter_map(|counter| bank.get(counter)).collect();
        let micros = bank.at.signed_micros().saturating_add(shift_us);
        Self(micros, bank.at.spread_micros(), has.bits(), nonzero.bits(), values)
    }

    fn into_bank<T: Copy + Default + Into<u64> + TryFrom<u64>, const SET: u64, const N: usize>(
        self,
        counters: &[Option<Counter>],
    ) -> Bank<T, SET, N> {
        let Self(micros, spread, has, nonzero, values) = self;
        if has == 0 {
            return Bank::default();
        }
        let values = members(nonzero, counters).zip(values);
        let values = values.filter_map(|(counter, value)| Some((counter?, value.try_into().ok()?)));
        let mut bank = Bank::default();
        let has = members(has, counters).flatten().collect();
        bank.store(Moment::signed(micros, spread), has, &Vec::from_iter(values));
        bank
    }
}

/// `None` for a counter of a later release.
fn members(mask: Mask, counters: &[Option<Counter>]) -> impl Iterator<Item = Option<Counter>> {
    let bits = (0..Mask::BITS).zip(counters);
    bits.filter(move |(bit, _)| mask >> bit & 1 != 0).map(|(_, counter)| *counter)
}

type Saved = (Option<u64>, Vec<(PortKey, Reading)>);

fn parse(version: u32, json: &[u8]) -> serde_json::Result<Saved> {
    if version == 1 {
        return Ok((None, readings_of_version_1(StateDir::parse(json)?)));
    }
    let contents: Contents<Vec<StoredPort>> = StateDir::parse(json)?;
    let counters = Vec::from_iter(contents.counters.iter().map(|name| Counter::from_name(name)));
    let mut readings = Vec::with_capacity(contents.ports.len());
    for port in contents.ports {
        let (key, mut reading) = port.into_reading(&counters);
        reading.shift_times(contents.epoch_us);
        readings.push((key, reading));
    }
    Ok((contents.sweep, readings))
}

/// Its totals go on. It has no times, so what was counted meanwhile is no rise.
fn readings_of_version_1(totals: Vec<Version1Total>) -> Vec<(PortKey, Reading)> {
    let mut ports: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (guid, port, name, total, value) in totals {
        let Some(counter) = Counter::from_name(&name) else { continue };
        let offset = Offset { added: total.wrapping_sub(value), base: Some(value) };
        let narrow = if value <= counter.narrow_max() { offset } else { Offset::default() };
        ports.entry(PortKey { guid, port }).or_default().push((counter, [offset, narrow]));
    }
    let reading =
        |offsets: Vec<_>| Reading { offsets: offsets.into_iter().collect(), ..Reading::default() };
    ports.into_iter().map(|(key, offsets)| (key, reading(offsets))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use fabwatch_model::Counter::SymbolErrors;

    fn with_errors(count: u32) -> LastReadings {
        let mut reading = Reading::default();
        let narrow = &mut reading.infiniband_mut().narrow;
        narrow.store(Moment::new(7, 1), SymbolErrors.into(), &[(SymbolErrors, count)]);
        LastReadings::new([(PortKey { guid: Guid(1), port: 2 }, reading)])
    }

    /// The count and the time that a run finds after a kill in the middle of saving sweep 5.
    fn after_a_kill(next_sweep: u64) -> (u64, i64) {
        let directory = tempfile::tempdir().unwrap();
        let state = StateDir::open(directory.path()).unwrap();
        prepare(&state, &with_errors(40), Some(4)).unwrap();
        commit(&state).unwrap();
        prepare(&state, &with_errors(50), Some(5)).unwrap();
        let loaded = load(&state, Some(next_sweep)).unwrap();
        let (_, reading, _) = loaded.iter().next().unwrap();
        (reading.total(SymbolErrors), reading.last_read().signed_micros())
    }

    #[test]
    fn a_run_goes_on_from_the_last_sweep_that_the_history_has() {
        assert_eq!([after_a_kill(5), after_a_kill(6)], [(40, 7), (50, 7)]);
    }

    #[test]
    fn readings_that_the_history_has_passed_keep_their_totals_and_give_no_rise() {
        assert_eq!(after_a_kill(9), (50, FAR_FUTURE_MICROS + 7));
    }
}
