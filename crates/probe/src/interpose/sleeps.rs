//! The C library's sleeps, so that even a single one is [sampled](crate::background).

use std::ffi::{c_int, c_uint};

use libc::timespec;

use crate::next::Next;
use crate::position::Place;
use crate::recorder::Recorder;
use crate::state;
use crate::thread::registry::Followed;

/// Tells the writer that the calling thread will block. It is safe in a signal handler.
fn announce(nanoseconds: u64) {
    let thread = Followed::current()
        .filter(|thread| thread.calls_mpi() && thread.position.place() == Place::OUTSIDE);
    if state::mode().is_some()
        && thread.is_some_and(|thread| thread.note_blocked(nanoseconds.min(1 << 32)))
    {
        Recorder::get().inspect(|recorder| recorder.bell.ring());
    }
}

macro_rules! sleeps {
    ($($name:ident $symbol:literal($($argument:ident: $type:ty),*) -> $result:ty = $length:expr;)*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the C library has it, with this type.
                static NEXT: Next<unsafe extern "C-unwind" fn($($type),*) -> $result> = unsafe { Next::new($symbol) };
                announce($length);
                // SAFETY: the arguments are the application's.
                unsafe { NEXT.get()($($argument),*) }
            }
        )*
    };
}

/// A length behind a pointer is not read, as the kernel answers a bad one with an error.
const UNKNOWN: u64 = u64::MAX;

sleeps! {
    sleep c"sleep"(seconds: c_uint) -> c_uint = u64::from(seconds) * 1_000_000_000;
    usleep c"usleep"(microseconds: c_uint) -> c_int = u64::from(microseconds) * 1000;
    nanosleep c"nanosleep"(length: *const timespec, left: *mut timespec) -> c_int = UNKNOWN;
    clock_nanosleep c"clock_nanosleep"(clock: c_int, flags: c_int, length: *const timespec, left: *mut timespec) -> c_int = UNKNOWN;
}
