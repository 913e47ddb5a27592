//! One module for each command.

pub mod demo;
pub mod predict;
pub mod record;
pub mod report;
pub mod run;
pub mod sensitivity;
pub mod watch;
