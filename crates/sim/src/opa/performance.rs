//! The performance agent: which requests it accepts, and from whom it reads.

use fabwatch_model::{Counter, CounterSet, PortId};
use fabwatch_wire::opa::perf::{
    CLEAR_PORT_STATUS, ClassPortInfo, DATA_OFFSET, DataPortCounters, ErrorInfo, ErrorPortCounters,
    FAILED, PORT_COUNT_MISMATCH, PortBlock, PortStatus, Selection, Shape, TOO_LARGE,
};
use fabwatch_wire::opa::{MAX_MAD_LEN, PortMask, VERSION};
use fabwatch_wire::{Layout, MadHeader, Method, Status};

use super::counters::{BY_BIT, Fill, Reading};
use crate::counters::Time;
use crate::fabric::Fabric;
use crate::ib::REDIRECTED_QP;
use crate::network::Packet;

const TRAP: Method = Method(0x05);
const EXISTING_VLS: u32 = 0x80FF;
const HEAD_LEN: usize = DATA_OFFSET + Selection::LEN;

struct Agent<'a> {
    fabric: &'a mut Fabric,
    now: Time,
    entry: PortId,
    is_switch: bool,
    header: MadHeader,
    request: Selection,
}

pub(super) fn answer(
    fabric: &mut Fabric,
    now: Time,
    entry: PortId,
    packet: &mut Packet,
) -> Option<Status> {
    let (header, mad) = (packet.header().clone(), &mut packet.bytes);
    match header.method() {
        _ if header.class_version() != VERSION => return Some(Status::BAD_VERSION),
        Method::GET | Method::SET => {}
        TRAP => return None,
        _ => {
            mad.truncate(DATA_OFFSET);
            return Some(Status::BAD_METHOD);
        }
    }
    // What a short request leaves out is zero.
    mad.resize(HEAD_LEN, 0);
    let node = fabric.topology.port(entry).node;
    if fabric.behaviours[node.index()].redirects && packet.address.qp != REDIRECTED_QP {
        let lid = fabric.topology.lid_of(entry).map_or(0, |lid| lid.0);
        class_port_info(mad)?
            .set_redirect_lid(lid)
            .set_redirect_qp(REDIRECTED_QP)
            .set_redirect_qkey(0x8001_0000)
            .set_redirect_pkey(0xFFFF);
        return Some(Status::REDIRECT);
    }
    if (header.method(), header.attribute_id()) == (Method::GET, ClassPortInfo::ID) {
        class_port_info(mad)?;
        return Some(if header.modifier() == 0 { Status::OK } else { Status::BAD_VALUE });
    }
    let request = Selection::parse(&mad[DATA_OFFSET..]).ok()?.clone();
    let is_switch = fabric.topology.node(node).is_switch();
    let outcome = Agent { fabric, now, entry, is_switch, header, request }.serve(mad);
    Some(outcome.map_or_else(
        |refusal| {
            mad.truncate(DATA_OFFSET);
            refusal
        },
        |()| Status::OK,
    ))
}

fn class_port_info(mad: &mut Vec<u8>) -> Option<&mut ClassPortInfo> {
    mad.truncate(DATA_OFFSET);
    mad.resize(DATA_OFFSET + ClassPortInfo::LEN, 0);
    let info = ClassPortInfo::parse_mut(&mut mad[DATA_OFFSET..]).ok()?;
    Some(info.set_base_version(VERSION).set_class_version(VERSION).set_response_time(18))
}

impl Agent<'_> {
    fn serve(&mut self, mad: &mut Vec<u8>) -> Result<(), Status> {
        match (self.header.method(), self.header.attribute_id()) {
            (Method::GET, PortStatus::ID) => self.port_status(mad),
            (Method::GET, DataPortCounters::ID) => {
                self.read::<DataPortCounters>(self.ports()?, mad)
            }
            (Method::GET, ErrorPortCounters::ID) => {
                self.read::<ErrorPortCounters>(self.ports()?, mad)
            }
            (Method::GET, ErrorInfo::ID) => {
                let ports = self.ports()?;
                let shape = make_room::<ErrorInfo>(ports, 0, mad)?;
                for (index, port) in self.ids(ports).enumerate() {
                    let block = shape.port_mut(mad, index).map_err(|_| FAILED)?;
                    self.fabric.describe_errors(self.now, port, block);
                }
                Ok(())
            }
            (Method::SET, ErrorInfo::ID) => {
                for port in Vec::from_iter(self.ids(self.ports()?)) {
                    self.fabric.clear_records(self.now, port, self.request.select());
                }
                mad.resize(if self.is_switch { HEAD_LEN } else { HEAD_LEN + ErrorInfo::LEN }, 0);
                Ok(())
            }
            (Method::SET, CLEAR_PORT_STATUS) => self.clear(),
            _ => Err(Status::UNSUPPORTED),
        }
    }

    fn port_status(&mut self, mad: &mut Vec<u8>) -> Result<(), Status> {
        let (asked, vls) = (mad[DATA_OFFSET], super::get(&mad[DATA_OFFSET..], (32, 32)));
        if vls.count_ones() > 16 {
            return Err(TOO_LARGE);
        }
        let number = if asked == 0 && !self.is_switch { self.own_number() } else { asked };
        let ports = PortMask::from_iter([number]);
        if self.port_count() != 1 || !(self.is_switch || number == self.own_number()) {
            return Err(Status::BAD_VALUE);
        }
        self.request.set_select(vls);
        self.read::<PortStatus>(self.check(ports)?, mad)
    }

    fn read<A: Fill>(&self, ports: PortMask, mad: &mut Vec<u8>) -> Result<(), Status> {
        let vls = self.request.select();
        if vls & !EXISTING_VLS != 0 {
            return Err(Status::BAD_VALUE);
        }
        let shape = make_room::<A>(ports, vls, mad)?;
        for (index, port) in self.ids(ports).enumerate() {
            let reading = Reading::new(self.fabric, self.now, port);
            shape.port_mut(mad, index).map_err(|_| FAILED)?.fill(&reading, &self.request);
            for (place, vl) in (0..16).filter(|vl| vls >> vl & 1 != 0).enumerate() {
                A::fill_vl(shape.vl_mut(mad, index, place).map_err(|_| FAILED)?, &reading, vl);
            }
        }
        Ok(())
    }

    fn clear(&mut self) -> Result<(), Status> {
        let select = self.request.select();
        let by_bit = BY_BIT.into_iter().enumerate();
        let counters: CounterSet = by_bit
            .filter(|(bit, _)| select << bit >> 31 != 0)
            .map(|(_, counter)| counter)
            .collect();
        // hfi1 tests the wrong bit, and so never clears the discards of its lanes.
        let of_lanes =
            if self.is_switch { counters } else { counters - Counter::XmitDiscards.into() };
        for port in Vec::from_iter(self.ids(self.ports()?)) {
            self.fabric.counters[port.index()].zero(self.now, counters, of_lanes);
        }
        Ok(())
    }

    /// The ports that the request's mask names.
    fn ports(&self) -> Result<PortMask, Status> {
        let (asked, attribute) = (self.request.ports(), self.header.attribute_id());
        if self.is_switch {
            let expected = if attribute == CLEAR_PORT_STATUS { 1 } else { asked.len() };
            return if self.port_count() == expected {
                self.check(asked)
            } else {
                Err(PORT_COUNT_MISMATCH)
            };
        }
        // An adapter looks at the last word alone, and for data counters at its lowest bit alone.
        let mut seen = asked.iter().take_while(|port| *port < 64);
        let is_own = seen.next() == Some(self.own_number())
            && (attribute == DataPortCounters::ID || seen.next().is_none());
        if !is_own || self.port_count() != 1 {
            return Err(Status::BAD_VALUE);
        }
        self.check(PortMask::from_iter([self.own_number()]))
    }

    fn check(&self, ports: PortMask) -> Result<PortMask, Status> {
        let spoils = |port| {
            self.fabric.opa.spoilers.get(&port).is_some_and(|alone| *alone || ports.len() > 1)
        };
        if ports.is_empty() || self.ids(ports).count() != ports.len() {
            Err(Status::BAD_VALUE)
        } else if self.ids(ports).any(spoils) {
            Err(FAILED)
        } else {
            Ok(ports)
        }
    }

    fn ids(&self, ports: PortMask) -> impl Iterator<Item = PortId> {
        let node = self.fabric.topology.node_of(self.entry);
        ports.iter().filter_map(|number| node.port(number))
    }

    fn port_count(&self) -> usize {
        (self.header.modifier() >> 24) as usize
    }

    fn own_number(&self) -> u8 {
        self.fabric.topology.port(self.entry).number
    }
}

/// Keeps the head of the request, and gives the reply its length, in zeros.
fn make_room<A: PortBlock>(
    ports: PortMask,
    vls: u32,
    mad: &mut Vec<u8>,
) -> Result<Shape<A>, Status> {
    let shape = Shape::<A>::new(ports.len(), vls);
    if shape.reply_len() > MAX_MAD_LEN {
        return Err(TOO_LARGE);
    }
    mad.truncate(DATA_OFFSET + A::HEAD_LEN);
    mad.resize(shape.reply_len(), 0);
    Ok(shape)
}
