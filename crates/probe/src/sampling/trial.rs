//! Lets `laggard doctor` try the sources of samples with the code that a job would run.

use std::ffi::c_int;

use super::source::{PerfEvent, Timer};

/// Starts and stops a perf event, or else a CPU timer, on this thread. Gives 0 or the error number.
#[unsafe(no_mangle)]
extern "C" fn laggard_try_sampling(with_perf_event: bool) -> c_int {
    // SAFETY: the call has no precondition.
    let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    let works = match with_perf_event {
        true => PerfEvent::open(tid).is_some(),
        false => Timer::create(tid).is_some(),
    };
    if works { 0 } else { std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL) }
}
