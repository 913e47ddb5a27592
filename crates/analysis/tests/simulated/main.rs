//! The analysis of simulated jobs, whose answers are known.

mod clocks;
mod detail;
mod findings;
mod job;
mod naive;
mod partial;
mod properties;
mod resources;
mod scale;
mod waits;
