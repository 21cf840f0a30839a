//! What Omni-Path adds to an address: a management partition, and LIDs of more than 16 bits.

use std::io;

use fabwatch_wire::ib::MAX_UNICAST_LID;
use fabwatch_wire::opa::LIMITED_MANAGEMENT_KEY;
use fabwatch_wire::{Class, Lid, MadHeader};

use super::spec::{Spec, not_a_member};
use crate::request::route;
use crate::{Address, GlobalRoute};

/// A GID that stands for a LID has this after the subnet's prefix, and then the LID.
const LID_GID_MARK: [u8; 4] = [0x00, 0x06, 0x6A, 0x00];

/// SMPs have a partition too. A request that names full membership is not sent without it: its
/// target would drop it in silence, and count a violation.
pub(super) fn pkey_index(
    spec: &Spec,
    to: &Address,
    header: &MadHeader,
    mad: &[u8],
) -> io::Result<u16> {
    let Some(wanted) = to.pkey else {
        // The local port takes either key, and while its link is down it has only the limited one.
        let is_local = route(header, mad).is_some_and(|path| path.exits().is_empty());
        let limited = is_local.then(|| spec.index_of(LIMITED_MANAGEMENT_KEY)).flatten();
        return Ok(limited.unwrap_or(spec.pkey_index));
    };
    let fallback = if header.method().is_response() { wanted ^ 0x8000 } else { wanted | 0x8000 };
    spec.index_of(wanted).or(spec.index_of(fallback)).ok_or_else(|| not_a_member(wanted))
}

/// The kernel's header has 16 bits for a LID. If either end's needs more, it travels as a GID.
pub(super) fn reachable(spec: &Spec, to: &Address, class: Class) -> Address {
    let is_long = |lid: Lid| lid.0 > MAX_UNICAST_LID.into();
    let is_directed = class == Class::SMP_DIRECTED && to.lid == Lid::PERMISSIVE;
    if is_directed || to.global.is_some() || !(is_long(to.lid) || is_long(spec.lid)) {
        return *to;
    }
    let mut gid = [0; 16];
    gid[..8].copy_from_slice(&spec.subnet_prefix.to_be_bytes());
    gid[8..12].copy_from_slice(&LID_GID_MARK);
    gid[12..].copy_from_slice(&to.lid.0.to_be_bytes());
    Address { lid: Lid(to.lid.0 & 0xFFFF), global: Some(GlobalRoute::new(gid, 0)), ..*to }
}

/// The reverse of [`reachable`], for the source of a datagram.
pub(super) fn with_whole_lid(source: Address) -> Address {
    match source.global.map(|global| global.gid) {
        Some(gid @ [.., a, b, c, d]) if gid[8..12] == LID_GID_MARK && a == 0 => {
            Address { lid: Lid(u32::from_be_bytes([a, b, c, d])), global: None, ..source }
        }
        _ => source,
    }
}

#[cfg(test)]
mod tests {
    use fabwatch_wire::opa::perf::PerfRequest;

    use super::*;

    fn spec(lid: u32, pkeys: &[u16]) -> Spec {
        Spec {
            path: "umad0".into(),
            directory: "1".into(),
            pkeys: pkeys.to_vec(),
            pkey_index: 1,
            is_index_fixed: false,
            sl: 0,
            follows_manager_sl: false,
            seems_omni_path: true,
            lid: Lid(lid),
            subnet_prefix: 0xFE80 << 48,
        }
    }

    #[test]
    fn a_long_lid_at_either_end_travels_as_a_gid() {
        let far = Address::general(Lid(0x12_3456));
        let sent = reachable(&spec(1, &[]), &far, Class::PERF);
        let gid = u128::from_be_bytes(sent.global.unwrap().gid);
        assert_eq!((sent.lid, gid), (Lid(0x3456), 0xFE80_0000_0000_0000_0006_6A00_0012_3456));
        assert_eq!(with_whole_lid(sent), far);

        let near = Address::general(Lid(0xBFFF));
        assert_eq!(reachable(&spec(1, &[]), &near, Class::PERF), near);
        assert!(reachable(&spec(0xC000, &[]), &near, Class::PERF).global.is_some());

        let permissive = Address::smp(Lid::PERMISSIVE);
        assert_eq!(reachable(&spec(0xC000, &[]), &permissive, Class::SMP_DIRECTED), permissive);
        assert!(reachable(&spec(1, &[]), &permissive, Class::SMP).global.is_some());
    }

    #[test]
    fn a_request_for_full_members_is_not_sent_by_a_limited_one() {
        let request = PerfRequest::class_port_info();
        let to = Address { pkey: Some(0xFFFF), ..Address::general(Lid(2)) };
        let index = |pkeys| pkey_index(&spec(1, pkeys), &to, request.header(), request.as_ref());
        assert_eq!(index(&[0x8001, 0x7FFF, 0xFFFF]).unwrap(), 2);
        assert_eq!(index(&[0x8001, 0x7FFF]).unwrap_err().kind(), io::ErrorKind::PermissionDenied);
    }
}
