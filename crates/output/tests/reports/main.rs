//! What the user is told of simulated jobs: the rules with their wording, the text and the page.

mod budget;
mod causes;
mod detail;
#[path = "../../../../tests/support/detail_check.rs"]
mod detail_check;
mod files;
mod findings;
mod gpu_devices;
#[path = "../../../../tests/support/job.rs"]
mod job;
mod obstructions;
mod render;
mod resources;
#[path = "../../../../tests/support/threads.rs"]
mod threads;
