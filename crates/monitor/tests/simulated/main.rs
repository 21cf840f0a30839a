//! Discovery, sweeps and findings against the simulator, in virtual time.

mod bench;
mod chaos;
mod discovery;
mod findings;
mod lids;
mod management;
mod omni_path;
mod physical;
mod routes;
mod sweeps;
mod timing;
mod tracker;
mod upkeep;
