//! The firmware's codes, in words: the error correction, what is wrong, and why a link went down.

use fabwatch_model::{BLAME_LOCAL, BLAME_REMOTE, Fec, FecCode, Item, Measurement, Port};
use fabwatch_wire::ib::vendor::{Diagnosis, LastDown, LinkStatus};

use super::Texts;

const NO_INFORMATION: u16 = 1023;

pub(super) fn store_fec(
    port: &Port,
    status: &LinkStatus,
    into: &mut Measurement,
    texts: &mut Texts,
) {
    let (code, retransmits) = match status.fec() {
        _ if !port.is_linked() => return,
        0 => (FecCode::None, false),
        1 => (FecCode::Firecode, false),
        2 => (FecCode::Rs528, false),
        3 => (FecCode::Rs271, false),
        4 | 6 | 7 => (FecCode::Rs544, false),
        9 | 10 => (FecCode::Rs272, false),
        5 | 8 | 11 | 12 | 16..=18 => (FecCode::Rs544, true),
        13 => (FecCode::Rs271, true),
        14 | 15 => (FecCode::Rs272, true),
        _ => return,
    };
    into.set_text(Item::Fec, texts.shared(Fec { code, retransmits }.name().as_bytes()));
}

pub(super) fn store_diagnosis(diagnosis: &Diagnosis, into: &mut Measurement, texts: &mut Texts) {
    if ![0, NO_INFORMATION].contains(&diagnosis.opcode()) {
        let message = String::from_utf8_lossy(diagnosis.message());
        let text = format!("{} (opcode {})", message.trim_end_matches('.'), diagnosis.opcode());
        into.set_text(Item::Diagnosis, texts.shared(text.trim().as_bytes()));
    }
}

pub(super) fn store_last_down(last: &LastDown, into: &mut Measurement, texts: &mut Texts) {
    let reasons = [last.local_reason(), last.remote_reason()];
    let in_order = if last.blame() == 2 { [reasons[1], reasons[0]] } else { reasons };
    let Some(reason) = in_order.into_iter().find(|code| *code > 1) else { return };
    let words = words(reason).map_or_else(|| format!("reason {reason}"), str::to_owned);
    into.set_text(Item::DownReason, texts.shared(words.as_bytes()));
    if let Some(blame) = ["", BLAME_LOCAL, BLAME_REMOTE].get(usize::from(last.blame())) {
        into.set_text(Item::DownBlame, texts.shared(blame.as_bytes()));
    }
}

/// They complete "it went down because of".
fn words(reason: u8) -> Option<&'static str> {
    Some(match reason {
        2 | 28..=30 | 47 => "too many bit errors",
        3..=6 => "a loss of lock on the signal",
        9 | 13 => "too many damaged packets",
        10 => "a retransmission that timed out",
        11 => "a missed heartbeat",
        12 | 31 => "a lack of credits",
        14 => "a buffer overrun",
        15..=18 | 22 => "a management command",
        20 => "a fault at the other end",
        21 => "the other end's retraining",
        23 => "a cable that was unplugged",
        24 => "a module that could not be read",
        25 => "a module that was too hot",
        26 | 27 => "a module that drew too much power",
        32..=37 => "the other end's shutdown or reset",
        38 => "a reset",
        43 => "too many recoveries",
        _ => return None,
    })
}
