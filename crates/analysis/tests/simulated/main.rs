//! The analysis of simulated jobs, whose answers are known.

mod clocks;
#[path = "../../../../tests/support/detail_check.rs"]
mod detail_check;
#[path = "../../../../tests/support/job.rs"]
mod job;
mod many_ranks;
mod naive;
mod partial;
mod prediction;
mod properties;
mod remedies;
mod scale;
mod sensitivity;
mod slices;
#[path = "../../../../tests/support/threads.rs"]
mod threads;
mod waits;
