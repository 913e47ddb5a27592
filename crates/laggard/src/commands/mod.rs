//! One module for each command.

pub mod demo;
pub mod record;
pub mod report;
pub mod run;
pub mod watch;
