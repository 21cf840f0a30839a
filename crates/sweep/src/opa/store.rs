//! Turns a reply into readings.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, ErrorRecord, Moment, OpaCounters, PortId, VlCounters};
use fabwatch_wire::opa::perf::{
    DataPortCounters, ErrorInfo, ErrorPortCounters, PortBlock, PortStatus, Shape,
};

use super::counters::Sweep;
use super::decode::{data_counters, error_counters, vl_data};
use super::error_info;
use super::job::{Stage, Step};

impl Sweep<'_> {
    /// The engine has checked the reply's length, masks and port numbers, so no block is missing.
    pub(super) fn store_reply(
        &mut self,
        node: usize,
        step: &Step,
        reply: &[u8],
        at: Moment,
    ) -> Option<()> {
        match step.stage {
            Stage::Data if step.is_switch => self.store_data(node, step, reply, at)?,
            Stage::Data => self.store_status(node, step, reply, at)?,
            Stage::Errors => self.store_errors(node, step, reply, at)?,
            Stage::Records => self.store_records(node, step, reply)?,
            // Some agents acknowledge a clear and keep the count, so only a reading confirms it.
            Stage::Clear => {}
            Stage::Confirm => self.store_confirmation(node, step, reply)?,
            Stage::ClearRecords => {
                // An agent that only pretended to clear its counters is not believed in this either.
                for number in step.ports.iter() {
                    if !self.readings[self.id(node, number).index()].has_failed_clear() {
                        self.jobs[node].remembered.records_cleared.insert(number);
                    }
                }
            }
            Stage::ClassPortInfo => {}
        }
        Some(())
    }

    fn store_status(&mut self, node: usize, step: &Step, reply: &[u8], at: Moment) -> Option<()> {
        let shape = shape_of::<PortStatus>(step);
        let (id, block) = (self.jobs[node].agent, shape.port(reply, 0).ok()?);
        let vls = places(step.vls, self.vls(id)).filter_map(|(place, number)| {
            let vl = shape.vl(reply, 0, place).ok()?;
            Some(VlCounters { number, data: vl_data!(vl), xmit_discards: Some(vl.xmit_discards()) })
        });
        let port = self.store_port(id, at, &data_counters!(block), block.link_quality(), vls);
        store_read_errors(port, at, &error_counters!(block));
        Some(())
    }

    fn store_data(&mut self, node: usize, step: &Step, reply: &[u8], at: Moment) -> Option<()> {
        let shape = shape_of::<DataPortCounters>(step);
        let coarse = self.options.omni_path.coarse();
        for (index, number) in step.ports.iter().enumerate() {
            let (id, block) = (self.id(node, number), shape.port(reply, index).ok()?);
            let vls = places(step.vls, self.vls(id)).filter_map(|(place, number)| {
                let vl = shape.vl(reply, index, place).ok()?;
                Some(VlCounters { number, data: vl_data!(vl), xmit_discards: None })
            });
            // The agent's own last summary is the measure: how it adds the terms is its business.
            let same = self.earlier(id).filter(|earlier| {
                earlier.summary == Some(block.error_summary()) && self.trusts_summary(node, id)
            });
            let port = self.store_port(id, at, &data_counters!(block), block.link_quality(), vls);
            match same.filter(|earlier| is_undisturbed(earlier, port)) {
                Some(earlier) => {
                    port.keep_errors_of(earlier);
                    port.errors.at = at;
                    port.errors.is_fresh = true;
                    port.coarse = coarse;
                }
                None => self.jobs[node].summaries.push((number, block.error_summary())),
            }
        }
        Some(())
    }

    #[inline]
    fn store_port(
        &mut self,
        id: PortId,
        at: Moment,
        data: &[(Counter, u64)],
        quality: u8,
        vls: impl Iterator<Item = VlCounters>,
    ) -> &mut OpaCounters {
        let count = self.vls(id).count_ones() as usize;
        let reading = &mut self.readings[id.index()];
        reading.status = fabwatch_model::PortStatus::Ok;
        let port = reading.omni_path_mut();
        port.data.store(at, CounterSet::OPA_DATA, data);
        port.quality = (quality <= 5).then_some(quality);
        port.vls.reserve_exact(count);
        port.vls.extend(vls);
        port
    }

    fn store_errors(&mut self, node: usize, step: &Step, reply: &[u8], at: Moment) -> Option<()> {
        let shape = shape_of::<ErrorPortCounters>(step);
        for (index, number) in step.ports.iter().enumerate() {
            let (id, block) = (self.id(node, number), shape.port(reply, index).ok()?);
            let places = places(step.vls, self.vls(id));
            let port = self.readings[id.index()].omni_path_mut();
            store_read_errors(port, at, &error_counters!(block));
            port.summary = self.jobs[node]
                .summaries
                .iter()
                .find(|(of, _)| *of == number)
                .map(|(_, summary)| *summary);
            for (vl, (place, _)) in port.vls.iter_mut().zip(places) {
                vl.xmit_discards = shape.vl(reply, index, place).ok().map(|vl| vl.xmit_discards());
            }
        }
        Some(())
    }

    fn store_confirmation(&mut self, node: usize, step: &Step, reply: &[u8]) -> Option<()> {
        let block = shape_of::<PortStatus>(step).port(reply, 0).ok()?;
        let reading = &mut self.readings[self.id(node, step.ports.iter().next()?).index()];
        let (before, after) =
            (reading.omni_path()?, data_counters!(block).into_iter().chain(error_counters!(block)));
        let fallen = after.filter(|(counter, value)| Some(*value) < before.get(*counter));
        reading.clear_confirmed = reading.clear_sent & fallen.map(|(counter, _)| counter).collect();
        Some(())
    }

    fn store_records(&mut self, node: usize, step: &Step, reply: &[u8]) -> Option<()> {
        let shape = shape_of::<ErrorInfo>(step);
        for (index, number) in step.ports.iter().enumerate() {
            let id = self.id(node, number);
            let known = self.earlier(id).and_then(|earlier| earlier.records.as_deref());
            let remembered = &mut self.jobs[node].remembered;
            let known =
                if remembered.records_cleared.contains(number) { Some(&[][..]) } else { known };
            // A record keeps its first event, so only one that was not there before has an age.
            let dated = |record: ErrorRecord| {
                let is_old = |old: &ErrorRecord| {
                    (old.counter, &old.cause) == (record.counter, &record.cause)
                };
                ErrorRecord {
                    is_new: known.is_some_and(|known| !known.iter().any(is_old)),
                    ..record
                }
            };
            let records = error_info::records(shape.port(reply, index).ok()?).map(dated).collect();
            self.readings[id.index()].omni_path_mut().records = Some(records);
            remembered.records_owed.remove(number);
            remembered.records_cleared.remove(number);
        }
        Some(())
    }
}

fn shape_of<A: PortBlock>(step: &Step) -> Shape<A> {
    Shape::new(step.ports.len(), step.vls)
}

/// The place among the `asked` lanes, and the number, of each of the `wanted`.
fn places(asked: u32, wanted: u16) -> impl Iterator<Item = (usize, u8)> {
    (0..16)
        .filter(move |vl| asked >> vl & 1 != 0)
        .enumerate()
        .filter(move |(_, vl)| wanted >> vl & 1 != 0)
}

#[inline]
fn store_read_errors(port: &mut OpaCounters, at: Moment, errors: &[(Counter, u64)]) {
    port.errors.store(at, CounterSet::OPA_ERRORS, errors);
    port.errors_read_at = at;
}

/// A link that bounces, or a switch that reboots, can leave the sum of the errors as it was.
fn is_undisturbed(earlier: &OpaCounters, now: &OpaCounters) -> bool {
    earlier.quality == now.quality
        && earlier.vls.iter().map(|vl| vl.number).eq(now.vls.iter().map(|vl| vl.number))
        && CounterSet::DATA.iter().all(|counter| earlier.data.get(counter) <= now.data.get(counter))
}
