//! Clears counters because the user said so.

use fabwatch_mad::Request;
use fabwatch_model::{CounterSet, Lid, PortId, Topology};
use fabwatch_wire::opa::PortMask;
use fabwatch_wire::opa::perf::PerfRequest;

use super::{decode, error_info};
use crate::clear::PHASE;
use crate::{Answer, ClearScope, Driver, SweepError, Value};

/// Each port has its own Set, and so its own verdict.
pub(crate) fn clear(
    driver: &Driver,
    topology: &Topology,
    ports: &[(PortId, Lid)],
    scope: ClearScope,
) -> Result<Vec<Answer>, SweepError> {
    let all = CounterSet::OPA_DATA | CounterSet::OPA_ERRORS;
    let counters = if scope == ClearScope::Errors { all - CounterSet::HEALTHY } else { all };
    let sets = ports.iter().flat_map(|(port, lid)| {
        let mask = PortMask::from_iter([topology.port(*port).number]);
        [
            PerfRequest::clear_counters(mask, decode::counter_select(counters)),
            PerfRequest::clear_error_info(mask, error_info::record_select(counters)),
        ]
        .map(|set| Request::opa_perf(*lid, set))
    });
    let results = driver.exchange(PHASE, sets)?;
    let outcome = |[counters, records]: &[fabwatch_mad::Completion; 2]| {
        counters.result.as_ref().map_err(ToString::to_string)?;
        let doubt = ("error_info", Value::Text("unconfirmed".to_owned()));
        Ok(Vec::from_iter(records.result.is_err().then_some(doubt)))
    };
    Ok(results.as_chunks().0.iter().map(outcome).collect())
}
