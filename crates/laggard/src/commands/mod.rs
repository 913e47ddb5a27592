//! One module for each command, and those for the options that several share.

pub mod breakdown;
pub mod compare;
pub mod demo;
pub mod doctor;
pub mod export;
pub mod govern;
mod input;
pub mod jobs;
pub mod manual;
mod mpi;
mod part;
pub mod predict;
pub mod record;
pub mod report;
pub mod run;
pub mod schema;
pub mod sensitivity;
pub mod variables;
pub mod watch;
