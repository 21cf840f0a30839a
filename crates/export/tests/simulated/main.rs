//! What is remembered from sweep to sweep, on the simulator in virtual time.

#[allow(dead_code)]
#[path = "../../../monitor/tests/simulated/bench.rs"]
mod bench;
mod totals;
