//! What the commands add to `laggard-breakdown`: joining a job, text, and runs for the counters.

pub mod counters;
pub mod job;
pub mod text;
