//! The library that is preloaded into every process of a job.
//!
//! It writes nothing until `MPI_Init` returns. From then on [`wrappers`] write each call to the
//! calling [`thread`]'s stream, [`sampling`] looks at the stacks in between, and a [`background`]
//! thread appends both to the rank's file. [`memory`] accounts for what the library allocates, from
//! the start of `MPI_Init`, and [`phases`] measures the time before that and after `MPI_Finalize`.
//! Whatever fails, the probe says so once, stops, and lets the job go on.
//!
//! Read [`laggard_probe_core::guard`] before you change anything: it says what code may do where.
//! The modules are listed from the bottom up, and each imports only those before it.

// The process, the loader and the library
mod message;
mod next;
mod position;
mod state;

mod clock;
mod launch;
mod library;
mod spawn;

// The exported MPI symbols
mod entry;

mod absent;
mod shapes;

// What is recorded
mod recorder;
mod signals;

mod meetings;
mod memory;
mod sampling;

mod thread;

mod files;
mod network;

// The recording's life
mod background;

mod handlers;

mod phases;

mod session;

// What the application calls
mod openmp;

mod inside_call;
mod interpose;
mod wrappers;

mod table;

#[global_allocator]
static HEAP: laggard_probe_core::allocator::Heap = laggard_probe_core::allocator::Heap::new();

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C-unwind" fn() = at_load;

extern "C-unwind" fn at_load() {
    session::at_load();
    if !session::is_aside() {
        laggard_probe_core::guard::shielded(openmp::redirect::at_load);
    }
}

/// Runs after the application's `atexit` handlers, which may still call `MPI_Finalize`.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C-unwind" fn() = session::at_exit;
