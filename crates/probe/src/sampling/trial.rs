//! Lets `laggard doctor` try the sources of samples with the code that a job would run.

use std::ffi::c_int;

use laggard_probe_core::sys;

use super::source::{PerfEvent, Priority, Timer};

/// Makes and drops a perf event, or else a CPU timer, for this thread. Gives 0 or the error number.
#[unsafe(no_mangle)]
extern "C-unwind" fn laggard_try_sampling(with_perf_event: bool) -> c_int {
    let tried = match with_perf_event {
        true => PerfEvent::open(sys::thread_id(), Priority::CallsMpi).map(PerfEvent::give_back),
        false => Timer::create(sys::thread_id()).map(|timer| timer.stop()),
    };
    tried.err().unwrap_or(0)
}
