//! One module for each command, and those for the options that several share.

pub mod demo;
pub mod predict;
pub mod export;
mod input;
mod part;
pub mod record;
pub mod report;
pub mod run;
pub mod sensitivity;
pub mod watch;
