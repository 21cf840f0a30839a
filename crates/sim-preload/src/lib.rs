//! Internal to fabwatch: the `LD_PRELOAD` library that connects a program to a simulated fabric.
//!
//! It is written in C, so that a build script can make it and the binary can carry it: `cargo
//! install` installs nothing else. `c/preload.h` describes what it says to the simulator.
#![no_std]

/// The shared object.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// The variable that tells the library where the simulator's directory is.
pub const DIRECTORY_VARIABLE: &str = "FABWATCH_SIM_DIR";
