//! `libvipl`: the 41 functions of `include/vipl.h`, on the provider in `fabwatch-via`.
//!
//! This crate has no Rust API. Every function expects of its caller what the header says: a
//! pointer is null or valid for its type, and registered memory stays mapped.
#![allow(unsafe_code, non_snake_case)]

mod boundary;
mod connect;
mod handle;
mod layout;
mod memory;
mod names;
mod nic;
mod queues;
mod vi;
