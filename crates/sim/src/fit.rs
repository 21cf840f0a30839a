//! Whether a fault can happen on a technology. One that cannot is refused, not ignored.

use fabwatch_model::{Counter, LinkRate, Speed, Technology};
use fabwatch_wire::{ib, opa};

use crate::opa::record_of;
use crate::scenario::{Fault, Requests};

pub(crate) fn max_lid(technology: Technology) -> u32 {
    match technology {
        Technology::InfiniBand => ib::MAX_UNICAST_LID.into(),
        Technology::OmniPath => opa::MAX_UNICAST_LID,
    }
}

pub(crate) fn check(fault: &Fault, technology: Technology) -> Result<(), String> {
    let title = technology.title();
    if let Some((what, needed)) = needs(fault).filter(|(_, needed)| *needed != technology) {
        return Err(format!("{what} is for {} alone, and this fabric is {title}", needed.title()));
    }
    let widths: &[u8] =
        if technology == Technology::OmniPath { Speed::Opa25.widths() } else { &LinkRate::WIDTHS };
    match *fault {
        Fault::Errors { counter, code, .. } | Fault::Count { counter, code, .. } => {
            if !technology.counters().contains(counter) {
                return Err(format!("{title} has no counter `{}`", counter.name()));
            }
            code.map_or(Ok(()), |code| check_code(counter, code))
        }
        Fault::Degrade { width: Some(width), .. } if !widths.contains(&width) => {
            Err(format!("there is no width {width} on {title}; write one of {widths:?}"))
        }
        // InfiniBand's higher ones are for multicast, which is a fault worth planting.
        Fault::LidChange { lid } if lid > max_lid(technology).max(0xFFFF) => {
            Err(format!("{title}'s LIDs end at {}", max_lid(technology)))
        }
        _ => Ok(()),
    }
}

fn check_code(counter: Counter, code: u8) -> Result<(), String> {
    match record_of(counter) {
        Some((_, codes)) if codes.contains(&code) => Ok(()),
        Some((_, codes @ [_, ..])) => {
            Err(format!("`{}` has no code {code}; write one of {codes:?}", counter.name()))
        }
        _ => Err(format!("ErrorInfo has no code for `{}`; leave `code` out", counter.name())),
    }
}

/// The part of a fault that only one technology has.
fn needs(fault: &Fault) -> Option<(&'static str, Technology)> {
    use Technology::{InfiniBand, OmniPath};
    Some(match fault {
        Fault::Agent { .. } => ("`agent`", InfiniBand),
        Fault::BitErrors(_)
        | Fault::ChipTemperature { .. }
        | Fault::Fan { .. }
        | Fault::PowerSupply { .. }
        | Fault::Firmware { .. }
        | Fault::Pcie { .. }
        | Fault::Registers { .. }
        | Fault::BroadcastGroup { .. } => ("this kind of fault", InfiniBand),
        Fault::PortSettings(planted) if planted.needs_infiniband() => {
            ("`vls` or `violations_per_second`", InfiniBand)
        }
        Fault::Silent { to: Requests::ExtendedCounters } => ("`extended_counters`", InfiniBand),
        Fault::Silent { to: Requests::ErrorCounters | Requests::ErrorInfo } => {
            ("that `to`", OmniPath)
        }
        Fault::Degrade { speed: Some(speed), .. } => ("that speed", speed.technology()),
        Fault::Errors { code: Some(_), .. } | Fault::Count { code: Some(_), .. } => {
            ("`code`", OmniPath)
        }
        Fault::LinkDown { reason: Some(_) } | Fault::Flap { reason: Some(_) } => {
            ("`reason`", OmniPath)
        }
        _ => fault.for_omni_path().map(|_| ("this kind of fault", OmniPath))?,
    })
}
