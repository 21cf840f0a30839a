//! Other programs' files.

pub(crate) mod assembly;
pub(crate) mod diags;
pub mod dot;
pub(crate) mod ibdiagnet;
pub mod ibnetdiscover;
pub mod key_files;
pub mod name_map;
pub(crate) mod opareport;
pub(crate) mod plan;
pub(crate) mod port_list;
pub mod sinfo;
pub mod slurm;
pub mod squeue;
pub(crate) mod tables;
