//! The library that is preloaded into every process of a job.
//!
//! It does nothing until `MPI_Init` returns. From then on [`wrappers`] write each call to the
//! calling [`thread`]'s stream, [`sampling`] looks at the stacks in between, and the [`writer`]
//! thread appends both to the rank's file. Whatever fails, the probe says so once, stops, and lets
//! the job go on. [`memory`] accounts for what the library allocates, from the start of `MPI_Init`.

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little")),
    target_env = "gnu"
)))]
compile_error!("the probe runs only on Linux with glibc, on x86-64 or AArch64");

mod arch;
mod clock;
mod entry;
mod interpose;
mod memory;
mod modules;
mod monitor;
mod network;
mod recorder;
mod sampling;
mod stack;
mod table;
mod thread;
mod wrappers;
mod writer;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        // The probe has its own copy of the standard library, so a Rust application keeps its hook.
        std::panic::set_hook(Box::new(|panic| recorder::fault(panic)));
        recorder::guarded(interpose::prepare);
    }
    at_load
};

/// Runs after the application's `atexit` handlers, which may still call `MPI_Finalize`.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        recorder::guarded(network::governor::stop);
        recorder::guarded(|| recorder::end(laggard_format::meta::Cause::Exit));
    }
    at_exit
};
