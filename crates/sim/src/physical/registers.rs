//! NVIDIA's class 0x0A. Devices from EDR on have registers, and only a Get of one is answered.

use fabwatch_model::{PortId, Speed};
use fabwatch_wire::ib::vendor::*;
use fabwatch_wire::{Layout, MadHeader, Method, Status};

use super::errors::{CODEWORD_BITS, Counts};
use super::{RegisterOffer, TACHOMETERS, short, whole};
use crate::counters::Time;
use crate::fabric::Fabric;
use crate::scenario::Offer;

const NVIDIA: u32 = 0x2C9;
pub(super) const NO_SUCH_REGISTER: Status = Status(0x14);
const PPCNT: u32 = 0x5008;
const UPTIME_SECONDS: u64 = 30 * 86_400;
const PCIE_SPEED_BITS: [u16; 7] = [0, 1, 2, 4, 16, 32, 64];

/// Whether a real device would change anything for this MAD of the vendor's class.
pub(crate) fn is_harmful(mad: &[u8]) -> bool {
    let Some(header) = MadHeader::parse(mad).ok().filter(|it| it.class() == CLASS) else {
        return false;
    };
    let has =
        |byte: usize, bits: u8| mad.get(REGISTER_OFFSET + byte).is_some_and(|it| it & bits != 0);
    header.method() != Method::GET
        || match (header.attribute_id(), header.modifier()) {
            (GENERAL_INFO, _) => false,
            (ACCESS_REGISTER, PPCNT | 0x9051) => has(4, 0x80),
            (ACCESS_REGISTER, 0x900A) => has(8, 0xC0),
            // This page of PDDR has flags that a reading clears.
            (ACCESS_REGISTER, 0x5031) => mad.get(REGISTER_OFFSET + 7) == Some(&9),
            (attribute, _) => attribute != ACCESS_REGISTER,
        }
}

pub(super) fn view<L: Layout>(bytes: &mut [u8]) -> &mut L {
    L::parse_mut(bytes).expect("a MAD has room for every register")
}

impl Fabric {
    pub(crate) fn answer_vendor(&self, now: Time, entry: PortId, mad: &mut [u8]) -> Option<Status> {
        let (header, node) = (MadHeader::parse(mad).ok()?.clone(), self.topology.node_of(entry));
        if !self.admits_vendor_key(entry, u64::from_be_bytes(*mad[KEY_OFFSET..].first_chunk()?)) {
            return None;
        }
        if node.vendor_id != NVIDIA || node.is_aggregation_node() {
            return Some(Status::BAD_VERSION);
        }
        let is_old = self.behaviours[self.topology.port(entry).node.index()].offer == Offer::Narrow;
        let has_registers = !is_old
            && self.best_speed(entry) >= Speed::Edr
            && self.device(entry).offer != RegisterOffer::None;
        Some(match (header.method(), header.attribute_id()) {
            (Method::GET, GENERAL_INFO) => {
                let info = self.general_info(now, entry, view(&mut mad[DATA_OFFSET..]));
                info.set_capabilities(if has_registers { GeneralInfo::CAP_REGISTERS } else { 0 });
                Status::OK
            }
            (Method::GET, ACCESS_REGISTER) if has_registers => {
                let is_first_block = mad[DATA_OFFSET..][..2] == [0; 2];
                let register = &mut mad[REGISTER_OFFSET..];
                // The vendor's tools leave stray memory after the index.
                register[8..].fill(0);
                let result = self.register(now, entry, header.modifier(), register);
                if !is_first_block {
                    register.fill(0);
                }
                result.err().unwrap_or(Status::OK)
            }
            _ => self.answer_vendor_tool(entry, &header, &mut mad[DATA_OFFSET..]),
        })
    }

    pub(super) fn best_speed(&self, port: PortId) -> Speed {
        let linked = self
            .topology
            .node_of(port)
            .external_ports()
            .find(|it| self.topology.port(*it).peer.is_some());
        self.topology.port(linked.unwrap_or(port)).enabled.speeds().last().unwrap_or(Speed::Edr)
    }

    pub(super) fn general_info<'a>(
        &self,
        now: Time,
        entry: PortId,
        info: &'a mut GeneralInfo,
    ) -> &'a mut GeneralInfo {
        let (node, device) = (self.topology.node_of(entry), self.device(entry));
        let usual = if node.is_switch() { [31, 2012, 1068] } else { [28, 40, 1000] };
        let [major, minor, build] = device.firmware.map_or(usual, |version| version.0);
        let uptime = device
            .booted_at
            .map_or(UPTIME_SECONDS + now / 1_000_000_000, |at| (now - at) / 1_000_000_000);
        info.set_device_id(node.device_id)
            .set_chip_id(self.chip_id(entry))
            .set_port_count(node.port_count.into())
            .set_technology(4)
            .set_uptime(uptime.try_into().unwrap_or(u32::MAX))
            .set_firmware_major(major)
            .set_firmware_minor(minor)
            .set_firmware_build(build)
            .set_psid(format!("SIM_{:09}", node.device_id).as_bytes())
    }

    /// The port that the first word of a register names.
    pub(super) fn indexed_port(
        &self,
        entry: PortId,
        register: &[u8],
        plane: u8,
    ) -> Result<PortId, Status> {
        let (node, number) = (self.topology.node_of(entry), register[1]);
        let number = match self.device(entry).offer {
            _ if plane > 0 && !node.is_switch() => Some(plane),
            RegisterOffer::OwnNumbers => node.port_count.checked_sub(number).map(|it| it + 1),
            RegisterOffer::UnknownNumbers => number.checked_sub(1),
            _ => Some(number),
        };
        number.filter(|it| *it > 0).and_then(|it| node.port(it)).ok_or(Status::BAD_VALUE)
    }

    fn register(
        &self,
        now: Time,
        entry: PortId,
        id: u32,
        register: &mut [u8],
    ) -> Result<(), Status> {
        let offer = self.device(entry).offer;
        match id {
            PPCNT => {
                let port = self.indexed_port(entry, register, register[6] & 0xF)?;
                count(register[3] & 0x3F, &self.error_counts(now, port), &mut register[8..]);
            }
            0x5031 => {
                let port = self.indexed_port(entry, register, register[2] & 0xF)?;
                let (in_microwatts, page) = (register[4] >> 5 & 3 == 1, register[7]);
                self.diagnose(now, port, (page, in_microwatts), &mut register[8..]);
            }
            0x503E => {
                self.indexed_port(entry, register, register[3] >> 4)?;
                let bins: &mut HistogramBins = view(register);
                bins.set_code(1).set_count(16).set_most_correctable(15);
                bins.set_ranges(std::array::from_fn(|bin| {
                    u32::try_from(bin << 16 | bin).unwrap_or(0)
                }));
            }
            0x500A if offer != RegisterOffer::UnknownNumbers => {
                let port = self.topology.port(self.indexed_port(entry, register, 0)?);
                // mlxlink would take a 65th port for a sign that all are split.
                if port.peer.is_some_and(|it| self.topology.node_of(it).is_aggregation_node()) {
                    return Err(Status::BAD_VALUE);
                }
                view::<PortMapping>(register).set_ib_port(port.number.into());
            }
            0x9000.. if offer == RegisterOffer::NoChassis => return Err(NO_SUCH_REGISTER),
            0x9050 if !self.topology.node_of(entry).is_switch() => {
                self.describe_pcie(entry, register)?
            }
            0x9001 | 0x9003 | 0x9007 | 0x900A | 0x900D | 0x9021
                if self.topology.node_of(entry).is_switch() =>
            {
                self.describe_chassis(self.topology.agent_of(entry), id, register);
            }
            _ => self.register_for_vendor_tool(now, entry, id, register)?,
        }
        Ok(())
    }

    /// The bits of the width and of the speed.
    pub(super) fn rate_bits(&self, port: PortId) -> (u16, u16) {
        let Some(rate) = self.topology.port(port).rate else { return (0, 0) };
        let speed = Speed::INFINIBAND.iter().position(|it| *it == rate.speed).unwrap_or(0);
        (rate.width.into(), 1 << speed)
    }

    fn diagnose(
        &self,
        now: Time,
        port: PortId,
        (page, in_microwatts): (u8, bool),
        bytes: &mut [u8],
    ) {
        let rate = self.topology.port(port).rate;
        match page {
            0 => {
                let state = if rate.is_some() { LinkStatus::ACTIVE } else { LinkStatus::POLLING };
                let (width, speed) = self.rate_bits(port);
                let fec = if self.best_speed(port) >= Speed::Hdr { 12 } else { 2 };
                view::<LinkStatus>(bytes)
                    .set_protocol(1)
                    .set_state(state)
                    .set_width(width)
                    .set_speed(speed)
                    .set_fec(fec);
            }
            1 => {
                let counts = self.error_counts(now, port);
                let (opcode, message) = match rate {
                    None if self.topology.port(port).peer.is_none() => (1024, "Cable is unplugged"),
                    None => (57, "Signal not detected"),
                    Some(_) if counts.effective > 1e-11 * counts.bits => {
                        (15, "Bad signal integrity")
                    }
                    Some(_) => (0, "No issue was observed"),
                };
                view::<Diagnosis>(bytes).set_opcode(opcode).set_message(message.as_bytes());
            }
            3 => self.describe_module(port, in_microwatts, view(bytes)),
            6 => {
                let [local, remote] =
                    self.physical.last_down.get(&port).copied().unwrap_or_default();
                let blame =
                    [0, 1, 2][usize::from(local != remote) * (1 + usize::from(remote < local))];
                view::<LastDown>(bytes)
                    .set_blame(blame)
                    .set_local_reason(local)
                    .set_remote_reason(remote);
            }
            _ => {}
        }
    }

    fn describe_pcie(&self, entry: PortId, register: &mut [u8]) -> Result<(), Status> {
        if register[..4] != [0; 4] {
            return Err(Status::BAD_VALUE);
        }
        let device = self.device(entry);
        let best = match self.best_speed(entry) {
            Speed::Xdr => 6,
            Speed::Ndr => 5,
            Speed::Hdr => 4,
            _ => 3,
        };
        let [best, active] = [best, device.pcie_generation.unwrap_or(best)]
            .map(|it| PCIE_SPEED_BITS[usize::from(it)]);
        let link: &mut Pcie = view(register);
        link.set_lanes_enabled(16).set_speed_enabled(best).set_peer_speed(best).set_address(0x1A00);
        link.set_lanes(device.pcie_lanes.unwrap_or(16)).set_speed(active);
        Ok(())
    }

    fn describe_chassis(&self, agent: PortId, id: u32, register: &mut [u8]) {
        let device = self.device(agent);
        match id {
            0x9001 => _ = view::<Fans>(register).set_tachometers((2 << TACHOMETERS) - 1),
            0x9003 => {
                let fan = register[0] & 0xF;
                let rpm = if device.fans >> fan & 1 != 0 {
                    0.0
                } else {
                    6000.0 + 1500.0 * self.draw(agent, 30 + fan)
                };
                view::<FanSpeed>(register).set_rpm(short(rpm));
            }
            0x9007 => _ = view::<FanAlarms>(register).set_too_slow(device.fans).set_too_fast(0),
            0x900A => {
                let eighths = short(
                    8.0 * device.celsius.unwrap_or((44.0 + 18.0 * self.draw(agent, 29)).round()),
                );
                view::<Temperature>(register)
                    .set_current(eighths)
                    .set_highest(eighths)
                    .set_warning(8 * 105)
                    .set_warning_ends(8 * 95);
            }
            0x900D => {
                for (index, bytes) in (0..2).zip(register.chunks_mut(Supply::LEN)) {
                    let works = device.supplies >> index & 1 == 0;
                    let watts =
                        if works { 200.0 + 60.0 * self.draw(agent, 50 + index) } else { 0.0 };
                    let supply = view::<Supply>(bytes)
                        .set_presence(Supply::PRESENT)
                        .set_fan(Supply::FAN_GOOD);
                    supply.set_power(works.into()).set_has_watts(1).set_watts(short(watts).into());
                }
            }
            _ => {
                let serial = format!("SIMSW{:06}", self.topology.port(agent).node.0);
                view::<SystemInfo>(register)
                    .set_serial(serial.as_bytes())
                    .set_part(b"SIM-SWITCH")
                    .set_product(b"Simulated switch");
            }
        }
    }
}

/// A rate as the firmware rounds it: its coefficient and its magnitude.
fn coarse(errors: u64, bits: f64) -> (u8, u8) {
    if errors == 0 {
        return (15, 255);
    }
    let text = format!("{:.0e}", errors as f64 / bits);
    let (coefficient, magnitude) = text.split_once("e-").unwrap_or_default();
    (coefficient.parse().unwrap_or(1), magnitude.parse().unwrap_or(0))
}

fn count(group: u8, counts: &Counts, page: &mut [u8]) {
    match group {
        0x16 => {
            let (effective, symbol) = (whole(counts.effective), whole(counts.symbol()));
            let [raw_rate, effective_rate, symbol_rate] =
                [counts.raw(), effective, symbol].map(|it| coarse(it, counts.bits));
            view::<BitErrors>(page)
                .set_milliseconds(whole(counts.seconds * 1e3))
                .set_received_bits(whole(counts.bits))
                .set_corrected_bits(counts.raw())
                .set_lane_errors(std::array::from_fn(|lane| {
                    counts.lanes.get(lane).copied().map_or(0, whole)
                }))
                .set_effective_errors(effective)
                .set_symbol_errors(symbol)
                .set_raw_coefficient(raw_rate.0)
                .set_raw_magnitude(raw_rate.1)
                .set_effective_coefficient(effective_rate.0)
                .set_effective_magnitude(effective_rate.1)
                .set_symbol_coefficient(symbol_rate.0)
                .set_symbol_magnitude(symbol_rate.1);
        }
        0x22 => {
            let (codewords, again) =
                (whole(counts.bits / CODEWORD_BITS), whole(counts.effective / 16.0));
            view::<Retransmissions>(page)
                .set_received(codewords)
                .set_sent(codewords)
                .set_rejected(again)
                .set_sent_again(again);
        }
        0x23 => _ = view::<Histogram>(page).set_bins(counts.bins.map(whole)),
        _ => {}
    }
}
