//! What the executable's crates call, and glibc 2.17 lacks.

/// glibc has it from 2.30 on. `laggard-breakdown` calls it.
#[unsafe(no_mangle)]
extern "C" fn gettid() -> libc::pid_t {
    // SAFETY: the call has no precondition.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}
