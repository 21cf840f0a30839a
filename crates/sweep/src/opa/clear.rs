//! Clears counters because the user said so.

use fabwatch_mad::{Completion, Request};
use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, Lid, PortId, Topology};
use fabwatch_wire::opa::PortMask;
use fabwatch_wire::opa::perf::{PerfRequest, PortStatus, Shape};

use super::decode::{self, data_counters, error_counters};
use super::error_info;
use crate::clear::PHASE;
use crate::{Answer, ClearScope, Driver, SweepError, Value};

/// Each port has its own Sets, and so its own verdict. It is read before and after, since an
/// acknowledgement does not show that anything was cleared.
pub(crate) fn clear(
    driver: &Driver,
    topology: &Topology,
    ports: &[(PortId, Lid)],
    scope: ClearScope,
) -> Result<Vec<Answer>, SweepError> {
    let all = CounterSet::OPA_DATA | CounterSet::OPA_ERRORS;
    let counters = if scope == ClearScope::Errors { all - CounterSet::HEALTHY } else { all };
    let mut answers = Vec::new();
    // A few at a time, so that little is counted between the two readings.
    for ports in ports.chunks(32) {
        let ask = |request: &dyn Fn(u8) -> PerfRequest| {
            let requests = ports
                .iter()
                .map(|(port, lid)| Request::opa_perf(*lid, request(topology.port(*port).number)));
            driver.exchange(PHASE, requests)
        };
        let only = |number| PortMask::from_iter([number]);
        let before = ask(&|number| PerfRequest::port_status(number, 0))?;
        let sets = ask(&|number| {
            PerfRequest::clear_counters(only(number), decode::counter_select(counters))
        })?;
        let after = ask(&|number| PerfRequest::port_status(number, 0))?;
        let records = ask(&|number| {
            PerfRequest::clear_error_info(only(number), error_info::record_select(counters))
        })?;
        answers.extend((0..ports.len()).map(|index| {
            sets[index].result.as_ref().map_err(ToString::to_string)?;
            let pairs = values(&before[index])?.into_iter().zip(values(&after[index])?);
            let mut counted = pairs
                .filter(|((counter, old), _)| counters.contains(*counter) && *old > 0)
                .peekable();
            if counted.peek().is_some() && counted.all(|((_, old), (_, new))| new >= old) {
                return Err("it acknowledged the clear, but kept its counts".to_owned());
            }
            let doubt = ("error_info", Value::Text("unconfirmed".to_owned()));
            Ok(Vec::from_iter(records[index].result.is_err().then_some(doubt)))
        }));
    }
    Ok(answers)
}

fn values(done: &Completion) -> Result<Vec<(Counter, u64)>, String> {
    let reply = done
        .result
        .as_ref()
        .map_err(|failure| format!("it could not be read to confirm: {failure}"))?;
    let block = Shape::<PortStatus>::new(1, 0).port(reply, 0).map_err(|error| error.to_string())?;
    Ok(data_counters!(block).into_iter().chain(error_counters!(block)).collect())
}
