//! Starts the probe's background threads.
//!
//! `std::thread` would call `dlsym`, and so clear the application's `dlerror`.

use std::ffi::{CStr, c_void};
use std::io;

use laggard_probe_core::guard::{Failure, failure, shielded};
use laggard_probe_core::loader;
use laggard_probe_core::sys::{self, SIGSETXID, Signals};

use crate::next::PTHREAD_CREATE;

/// The work runs on a stack of the probe's. This is for glibc, which lets a process's last thread
/// run its exit handlers.
const STACK_BYTES: u64 = 256 << 10;
const NAME: &CStr = c"laggard";

type Work = Box<dyn FnOnce() + Send>;

/// Runs `work` on a new thread that gets none of the application's signals. With `SIGXFSZ` blocked,
/// a limit on file size is also an error like any other. The caller is shielded.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    unsafe extern "C-unwind" fn run(work: *mut c_void) -> *mut c_void {
        Signals::ALL.without(SIGSETXID).set_mask();
        // SAFETY: the name is a C string, and `spawn` made the box for this thread.
        shielded(|| unsafe {
            libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
            Box::from_raw(work.cast::<Work>())();
        });
        // glibc gives a thread's stack back with `madvise`. UCX hooks that, and crashes if its hook
        // gets no memory. So the thread then ends without glibc, and its stack stays.
        if failure() == Some(Failure::NoMemory) {
            // SAFETY: the thread is detached, and holds no lock.
            let _ = unsafe { sys::call(libc::SYS_exit, [0]) };
        }
        std::ptr::null_mut()
    }
    let work = Box::into_raw(Box::new(Box::new(work) as Work));
    // SAFETY: the attributes are set up before they are used. Without a thread, the box is still ours.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        libc::pthread_attr_setstacksize(
            &mut attributes,
            (STACK_BYTES + thread_local_bytes()) as usize,
        );
        let code = PTHREAD_CREATE.get()(&mut 0, &attributes, run, work.cast());
        libc::pthread_attr_destroy(&mut attributes);
        if code != 0 {
            drop(Box::from_raw(work));
            return Err(io::Error::from_raw_os_error(code));
        }
    }
    Ok(())
}

/// glibc takes a thread's copy of the application's thread-local variables out of its stack, and
/// Fortran's `threadprivate` arrays can be many megabytes.
fn thread_local_bytes() -> u64 {
    let mut bytes = 0;
    loader::each(|module| {
        for segment in module.segments(libc::PT_TLS) {
            bytes += (segment.addresses.end - segment.addresses.start).next_multiple_of(64);
        }
    });
    bytes
}
