//! A port's counters exactly as its agent gave them.

use crate::bank::bank;
use crate::total::{Form, NARROW, Offset, Offsets, WIDE};
use crate::{Counter, CounterSet, LinkRate, Moment, OpaCounters, Recorded, Sample, Technology};

/// Some 64-bit error counters read just under 2^64. No link can have had this many errors.
pub(crate) const IMPLAUSIBLE_ERRORS: u64 = 1 << 56;

/// What became of a port in one sweep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PortStatus {
    Ok,
    Timeout,
    /// Its agent answered, but with an error.
    Refused,
    /// The local port refused to send its request.
    SendFailed,
    /// It had no link when the sweep began.
    #[default]
    NotLinked,
    NoLid,
    /// Its own link, or the local one, carries no data.
    NotActive,
    DuplicateLid,
    /// It answered, but perhaps another node now has its LID.
    Unverified,
    /// The settings leave its node out.
    Excluded,
    /// A plane of a multi-plane adapter whose agent answers only for another.
    OtherPlane,
}

impl PortStatus {
    pub const ALL: [Self; 11] = [
        Self::Ok,
        Self::Timeout,
        Self::Refused,
        Self::SendFailed,
        Self::NotLinked,
        Self::NoLid,
        Self::NotActive,
        Self::DuplicateLid,
        Self::Unverified,
        Self::Excluded,
        Self::OtherPlane,
    ];

    pub fn from_reason(reason: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.reason() == Some(reason))
    }

    /// Whether there was nothing to read, so that its lack of counters is no failure.
    pub fn is_left_out(self) -> bool {
        matches!(self, Self::NotLinked | Self::Excluded | Self::OtherPlane)
    }

    pub fn is_no_response(self) -> bool {
        matches!(self, Self::Timeout | Self::Refused)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            _ if self.is_no_response() => "no_response",
            _ => "skipped",
        }
    }

    pub fn reason(self) -> Option<&'static str> {
        Some(match self {
            Self::Ok => return None,
            Self::Timeout => "timeout",
            Self::Refused => "refused",
            Self::SendFailed => "send_failed",
            Self::NotLinked => "not_linked",
            Self::NoLid => "no_lid",
            Self::NotActive => "not_active",
            Self::DuplicateLid => "duplicate_lid",
            Self::Unverified => "lid_unverified",
            Self::Excluded => "excluded",
            Self::OtherPlane => "other_plane",
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct IbCounters {
    pub wide: bank!(u64, CounterSet::MAIN),
    pub narrow: bank!(u32, CounterSet::MAIN),
    pub details: bank!(u16, CounterSet::DETAILS),
}

impl IbCounters {
    pub(crate) fn nonzero(&self) -> CounterSet {
        self.wide.nonzero() | self.narrow.nonzero() | self.details.nonzero()
    }

    /// A quick look. If false, all counters are zero but those of traffic.
    #[inline]
    pub fn may_have_errors(&self) -> bool {
        const TRAFFIC: usize = CounterSet::TRAFFIC.len();
        self.wide.values()[TRAFFIC..].iter().fold(0, |any, it| any | it) != 0
            || self.narrow.values()[TRAFFIC..].iter().fold(0, |any, it| any | it) != 0
            || self.details.values().iter().fold(0, |any, it| any | it) != 0
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Counters {
    InfiniBand(IbCounters),
    OmniPath(OpaCounters),
}

/// No counters at all, which suits a port of either technology that has not been read.
impl Default for Counters {
    fn default() -> Self {
        Self::InfiniBand(IbCounters::default())
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    pub status: PortStatus,
    pub counters: Counters,
    /// Offered by the agent, but their request failed.
    pub unread: CounterSet,
    /// Counters that we asked to have zeroed after they were read, and those confirmed. On
    /// InfiniBand they are the narrow forms.
    pub clear_sent: CounterSet,
    pub clear_confirmed: CounterSet,
    /// PortSamplesControl's Tick, which scales `xmit_wait` on InfiniBand.
    pub tick: Option<u8>,
    /// What turns its values into totals.
    pub offsets: Offsets,
    /// In a sweep from the history, its sample as it was then. That counts in place of a new one.
    pub recorded: Option<Box<Recorded>>,
}

static NO_COUNTERS: std::sync::LazyLock<IbCounters> = std::sync::LazyLock::new(IbCounters::default);

impl Reading {
    pub fn technology(&self) -> Technology {
        match self.counters {
            Counters::InfiniBand(_) => Technology::InfiniBand,
            Counters::OmniPath(_) => Technology::OmniPath,
        }
    }

    /// Empty on Omni-Path.
    #[inline]
    pub fn infiniband(&self) -> &IbCounters {
        match &self.counters {
            Counters::InfiniBand(counters) => counters,
            Counters::OmniPath(_) => &NO_COUNTERS,
        }
    }

    /// Makes it InfiniBand's first, if it is not.
    #[inline]
    pub fn infiniband_mut(&mut self) -> &mut IbCounters {
        if self.technology() != Technology::InfiniBand {
            self.counters = Counters::default();
        }
        let Counters::InfiniBand(counters) = &mut self.counters else { unreachable!() };
        counters
    }

    #[inline]
    pub fn omni_path(&self) -> Option<&OpaCounters> {
        match &self.counters {
            Counters::InfiniBand(_) => None,
            Counters::OmniPath(counters) => Some(counters),
        }
    }

    /// Makes it Omni-Path's first, if it is not.
    #[inline]
    pub fn omni_path_mut(&mut self) -> &mut OpaCounters {
        if self.technology() != Technology::OmniPath {
            self.counters = Counters::OmniPath(OpaCounters::default());
        }
        let Counters::OmniPath(counters) = &mut self.counters else { unreachable!() };
        counters
    }

    /// Empties it, and keeps the memory of its virtual lanes for the next sweep.
    #[inline]
    pub fn reset(&mut self) {
        let counters = match &mut self.counters {
            Counters::InfiniBand(_) => Counters::default(),
            Counters::OmniPath(port) => {
                port.vls.clear();
                Counters::OmniPath(OpaCounters {
                    vls: std::mem::take(&mut port.vls),
                    ..OpaCounters::default()
                })
            }
        };
        *self = Self { counters, ..Self::default() };
    }

    pub fn is_read(&self) -> bool {
        self.status == PortStatus::Ok
    }

    /// Whether its error counters are from this sweep.
    pub fn has_fresh_errors(&self) -> bool {
        self.omni_path().map_or(self.infiniband().narrow.is_fresh, |port| port.errors.is_fresh)
    }

    /// Whether a clear that was sent in this sweep went unconfirmed.
    pub fn has_failed_clear(&self) -> bool {
        !((self.clear_sent - self.clear_confirmed) & self.clearable()).is_empty()
    }

    /// Whether a later reading has anything to go on from.
    pub fn has_counts(&self) -> bool {
        let has = match &self.counters {
            Counters::InfiniBand(ib) => ib.wide.has | ib.narrow.has,
            Counters::OmniPath(opa) => opa.data.has | opa.errors.has,
        };
        !(has | self.offsets.counters()).is_empty()
    }

    /// When its counters were last read, in this sweep or before.
    pub fn last_read(&self) -> Moment {
        match &self.counters {
            Counters::OmniPath(opa) => opa.data.at,
            Counters::InfiniBand(IbCounters { wide, narrow, .. }) => {
                let is_wide = wide.is_fresh || !(narrow.is_fresh || wide.has.is_empty());
                if is_wide { wide.at } else { narrow.at }
            }
        }
    }

    /// What `counter` would read had nobody zeroed it since it was first read, at least.
    #[inline]
    pub fn total(&self, counter: Counter) -> u64 {
        let (forms, offsets) = (self.forms(counter), self.offsets.of(counter));
        offsets[WIDE].bound(forms[WIDE]).max(offsets[NARROW].bound(forms[NARROW]))
    }

    /// Makes its totals go on from those of `before`, the port's last reading. It is needed only
    /// where their sample [has new offsets](Sample::has_new_offsets).
    pub fn continue_totals(&mut self, before: &Self, link: Option<LinkRate>) {
        let new = Sample::between(before, self, link).new_offsets;
        self.offsets = new.into_iter().chain(before.offsets.iter()).collect();
    }

    /// The wide and the narrow form of a counter, without a value where it must not be counted.
    #[inline]
    pub(crate) fn forms(&self, counter: Counter) -> [Form; 2] {
        let was_zeroed = self.clear_confirmed.contains(counter);
        let ib = match &self.counters {
            Counters::OmniPath(opa) => return [opa.form(counter, was_zeroed), Form::default()],
            Counters::InfiniBand(ib) => ib,
        };
        if CounterSet::DETAILS.contains(counter) {
            return [Form::default(), ib.details.form(counter)];
        }
        let (mut wide, mut narrow) = (ib.wide.form(counter), ib.narrow.form(counter));
        let is_unread = self.is_read() && self.unread.contains(counter);
        if CounterSet::TRAFFIC.contains(counter) {
            // A narrow traffic counter fills in seconds, so it counts only for want of a wide one.
            let is_needed = match wide.value {
                None => true,
                Some(_) if wide.is_fresh => false,
                Some(_) => narrow.is_fresh || self.offsets.of(counter)[NARROW] != Offset::default(),
            };
            if is_unread || !is_needed {
                narrow.uncounted = narrow.value.take();
            }
        } else if wide.value >= Some(IMPLAUSIBLE_ERRORS) || (is_unread && !narrow.is_fresh) {
            // Without its narrow form an error counter is unknown, so its rise must wait.
            wide.value = None;
        }
        narrow.is_saturated = narrow.value == Some(counter.narrow_max());
        narrow.was_zeroed = was_zeroed;
        [wide, narrow]
    }

    /// Moves its times to a clock that reads `micros` more.
    pub fn shift_times(&mut self, micros: i64) {
        let moments = match &mut self.counters {
            Counters::InfiniBand(ib) => [&mut ib.wide.at, &mut ib.narrow.at, &mut ib.details.at],
            Counters::OmniPath(opa) => {
                [&mut opa.data.at, &mut opa.errors.at, &mut opa.errors_read_at]
            }
        };
        for moment in moments {
            *moment = moment.shifted(micros);
        }
    }

    /// Keeps what `older` knew of the banks that were not read, so that no rise is lost in a gap.
    #[inline]
    pub fn fill_gaps_from(&mut self, older: &Self) {
        self.offsets.clone_from(&older.offsets);
        if !self.is_read() && self.infiniband().details.is_fresh {
            // Details alone make no sample, so their rises must wait.
            self.infiniband_mut().details = Default::default();
        }
        let fresh = self.clearable();
        self.clear_sent |= older.clear_sent - fresh;
        self.clear_confirmed |= older.clear_confirmed - fresh;
        match (&older.counters, self.technology()) {
            (Counters::OmniPath(older), _) => self.omni_path_mut().fill_gaps_from(older),
            (Counters::InfiniBand(older), Technology::InfiniBand) => {
                // Wide counters that are neither read nor missed are no longer offered.
                let keeps_wide = !self.is_read() || !(self.unread & older.wide.has).is_empty();
                let counters = self.infiniband_mut();
                if keeps_wide {
                    counters.wide.fill_from(&older.wide);
                }
                counters.narrow.fill_from(&older.narrow);
                counters.details.fill_from(&older.details);
            }
            (Counters::InfiniBand(_), Technology::OmniPath) => {}
        }
    }

    /// The counters of this sweep that a clear of ours can have been for.
    fn clearable(&self) -> CounterSet {
        match &self.counters {
            Counters::InfiniBand(counters) => counters.narrow.fresh(),
            Counters::OmniPath(counters) => counters.data.fresh() | counters.errors.fresh(),
        }
    }
}
