//! Fits a switch's ports into as few requests as their virtual lanes allow.

use std::cmp::Reverse;

use fabwatch_wire::opa::PortMask;

/// Ports with their masks of virtual lanes, in the order in which they are packed.
#[derive(Debug, Default)]
pub(super) struct Packer(Vec<(u8, u16)>);

impl Packer {
    pub(super) fn new(ports: impl Iterator<Item = (u8, u16)>) -> Self {
        let mut ports = Vec::from_iter(ports);
        ports.sort_by_key(|(_, vls)| (Reverse(vls.count_ones()), *vls));
        Self(ports)
    }

    pub(super) fn ports(&self) -> PortMask {
        self.0.iter().map(|(port, _)| *port).collect()
    }

    /// Takes one request's ports out of `left`, and returns them with its lanes. The first port
    /// fixes those, and a later one joins if it has no others. `room` is how many ports fit.
    pub(super) fn take(
        &self,
        left: &mut PortMask,
        room: impl Fn(u32) -> usize,
    ) -> Option<(PortMask, u32)> {
        let waiting = *left;
        let mut candidates = self.0.iter().filter(|(port, _)| waiting.contains(*port)).peekable();
        let widest = candidates.peek()?.1;
        let joining = candidates.filter(|(_, vls)| vls & !widest == 0).take(room(widest.into()));
        let ports = joining.map(|(port, _)| *port).inspect(|port| left.remove(*port)).collect();
        Some((ports, widest.into()))
    }
}

#[cfg(test)]
mod tests {
    use fabwatch_wire::opa::perf::{DataPortCounters, Shape};

    use super::*;

    fn requests(ports: impl IntoIterator<Item = (u8, u16)>) -> Vec<(Vec<u8>, u32)> {
        let packer = Packer::new(ports.into_iter());
        let mut left = packer.ports();
        let next = || packer.take(&mut left, Shape::<DataPortCounters>::max_ports);
        std::iter::from_fn(next).map(|(ports, vls)| (ports.iter().collect(), vls)).collect()
    }

    #[test]
    fn ports_are_sorted_and_merged_by_their_lanes_as_opa_fm_does() {
        let ports = [
            (0, 0x8000),
            (1, 0x8001),
            (2, 0x8001),
            (3, 0x8007),
            (4, 0x8002),
            (5, 0x8010),
            (7, 0x8001),
            (8, 0x8001),
        ];
        assert_eq!(
            requests(ports),
            [
                (vec![1, 2, 3], 0x8007),
                (vec![0, 7, 8], 0x8001),
                (vec![4], 0x8002),
                (vec![5], 0x8010)
            ]
        );
    }

    #[test]
    fn a_full_switch_takes_as_many_requests_as_opa_fm_sends() {
        let counts = [0, 0x8000, 0x8001, 0x8003, 0x800F, 0x80FF]
            .map(|vls| requests((0..49).map(|port| (port, vls))).len());
        assert_eq!(counts, [4, 7, 10, 13, 17, 49]);
    }
}
