//! What the commands add to `laggard-breakdown`: joining a job, and runs for the counters.

pub mod counters;
pub mod job;
