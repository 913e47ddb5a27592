//! The analysis of simulated jobs, whose answers are known.

mod clocks;
mod detail;
mod findings;
mod job;
mod naive;
mod partial;
mod prediction;
mod properties;
mod resources;
mod scale;
mod sensitivity;
#[path = "../../../../tests/support/threads.rs"]
mod threads;
mod waits;
