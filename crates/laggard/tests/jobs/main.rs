//! The command line on real MPI jobs. The programs that they run are in `tests/programs`.

mod abi;
mod breakdown;
mod browser;
mod causes;
mod compare;
mod compatibility;
mod counts;
mod distributed;
mod doctor;
mod endings;
mod exam;
mod export;
mod governor;
mod hangs;
mod harm;
mod harness;
mod hosts;
mod input;
mod install;
mod machines;
mod manual;
mod many_ranks;
mod memory;
mod names;
mod page;
mod phases;
mod predict;
mod report;
mod resources;
mod schema;
mod steal;
mod testbed;
#[path = "../../../../tests/support/threads.rs"]
mod threads;
mod waits;
