//! What the probe does that can be tested without a job. It exports no symbol and knows no MPI.
//!
//! The modules build on one another in this order:
//!
//! 1. [`arch`] and [`sys`] reach the processor and the kernel.
//! 2. [`guard`] runs the probe's code so that the application cannot tell, and [`lock`] and
//!    [`allocator`] give that code what it must not share with the application.
//! 3. [`loader`] reads what the dynamic loader has loaded, and [`modules`] keeps a table of it.
//! 4. [`unwind`] walks stacks, and [`paths`] remembers the walks. [`python`] adds an interpreter's frames.
//! 5. [`files`], [`ledger`], [`polls`], [`profile`], [`stopwatch`] and [`team`] keep accounts.
//!    [`call_cost`], [`sample_rate`] and [`usual_lengths`] say when a closer look is worth its cost.
//! 6. [`condense`] turns the calls that a thread has stored into its stream in the file.

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little")),
    target_env = "gnu"
)))]
compile_error!("the probe runs only on Linux with glibc, on x86-64 or AArch64");

pub mod allocator;
pub mod arch;
pub mod call_cost;
pub mod clock;
pub mod condense;
pub mod files;
pub mod guard;
pub mod ledger;
pub mod loader;
pub mod lock;
pub mod modules;
pub mod paths;

pub mod polls;
pub mod profile;
pub mod python;
pub mod sample_rate;
pub mod stopwatch;
pub mod sys;
pub mod team;
pub mod unwind;
pub mod usual_lengths;

#[cfg(test)]
mod testing;
