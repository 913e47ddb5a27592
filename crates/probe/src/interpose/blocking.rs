//! The C library's functions in which a thread commonly blocks, beside those of [`super::files`].
//!
//! During start-up and shutdown, each is [sampled](phase::may_block) as it returns. In between, the
//! [writer](crate::background) looks at blocked threads, and is told of sleeps so that it sees even a
//! single one. The other functions are then only jumped to.

use std::ffi::{c_char, c_int, c_uint, c_void};

use laggard_format::sample::State;
use libc::{FILE, fd_set, nfds_t, pid_t, pollfd, pthread_t, sem_t, timespec, timeval};

use crate::next::Next;
use crate::position::CallPosition;
use crate::recorder::Recorder;
use crate::sampling::phase::{self, BlockingCall};
use crate::state;
use crate::thread::registry::Followed;

/// Tells the writer that the calling thread will block. It is safe in a signal handler.
fn announce(nanoseconds: u64) {
    let thread = Followed::current()
        .filter(|thread| thread.calls_mpi() && thread.position.place() == CallPosition::OUTSIDE);
    if state::mode().is_some()
        && thread.is_some_and(|thread| thread.note_blocked(nanoseconds.min(1 << 32)))
    {
        Recorder::get().inspect(|recorder| recorder.bell.ring());
    }
}

/// How a thread waits in a function.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    /// For this many nanoseconds.
    Sleep(u64),
    /// For a file, in a system call.
    File,
    /// For a file, if its stream's buffer does not serve.
    Stream,
    /// For any of this many descriptors, and with none for a time.
    Descriptors(u64),
    /// For a lock or a thread.
    Lock,
    /// For another process.
    Child,
}

/// A length behind a pointer is not read, as the kernel answers a bad one with an error.
const UNKNOWN: u64 = u64::MAX;

impl Wait {
    #[inline(always)]
    pub fn around<T: Copy>(self, address: usize, forward: impl FnOnce() -> T) -> T {
        if let Wait::Sleep(nanoseconds) = self {
            announce(nanoseconds);
        }
        let state = match self {
            Wait::Sleep(_) | Wait::Descriptors(0) => State::Sleeping,
            Wait::File | Wait::Stream => State::InputOutput,
            Wait::Lock => State::Lock,
            Wait::Descriptors(_) | Wait::Child => State::Blocked,
        };
        let is_buffered = matches!(self, Wait::Stream);
        phase::may_block(BlockingCall { address, state, is_buffered }, forward)
    }
}

macro_rules! blocking {
    ($($name:ident $symbol:literal($($argument:ident: $type:ty),*) -> $result:ty = $wait:expr;)*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the C library has it, with this type.
                static NEXT: Next<unsafe extern "C-unwind" fn($($type),*) -> $result> = unsafe { Next::new($symbol) };
                let next = NEXT.get();
                // SAFETY: the arguments are the application's.
                $wait.around(next as usize, move || unsafe { next($($argument),*) })
            }
        )*
    };
}

blocking! {
    sleep c"sleep"(seconds: c_uint) -> c_uint = Wait::Sleep(u64::from(seconds) * 1_000_000_000);
    usleep c"usleep"(microseconds: c_uint) -> c_int = Wait::Sleep(u64::from(microseconds) * 1000);
    nanosleep c"nanosleep"(length: *const timespec, left: *mut timespec) -> c_int = Wait::Sleep(UNKNOWN);
    clock_nanosleep c"clock_nanosleep"(clock: c_int, flags: c_int, length: *const timespec, left: *mut timespec) -> c_int = Wait::Sleep(UNKNOWN);

    fclose c"fclose"(stream: *mut FILE) -> c_int = Wait::File;
    fflush c"fflush"(stream: *mut FILE) -> c_int = Wait::File;

    fread c"fread"(buffer: *mut c_void, size: usize, count: usize, stream: *mut FILE) -> usize = Wait::Stream;
    fwrite c"fwrite"(buffer: *const c_void, size: usize, count: usize, stream: *mut FILE) -> usize = Wait::Stream;
    fgets c"fgets"(line: *mut c_char, size: c_int, stream: *mut FILE) -> *mut c_char = Wait::Stream;
    getline c"getline"(line: *mut *mut c_char, size: *mut usize, stream: *mut FILE) -> isize = Wait::Stream;
    __getdelim c"__getdelim"(line: *mut *mut c_char, size: *mut usize, end: c_int, stream: *mut FILE) -> isize = Wait::Stream;

    // What `_FORTIFY_SOURCE` makes of those.
    __fread_chk c"__fread_chk"(buffer: *mut c_void, room: usize, size: usize, count: usize, stream: *mut FILE) -> usize = Wait::Stream;
    __fgets_chk c"__fgets_chk"(line: *mut c_char, room: usize, size: c_int, stream: *mut FILE) -> *mut c_char = Wait::Stream;

    poll c"poll"(files: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int = Wait::Descriptors(count);
    select c"select"(count: c_int, reading: *mut fd_set, writing: *mut fd_set, others: *mut fd_set, timeout: *mut timeval) -> c_int = Wait::Descriptors(count as u64);

    flock c"flock"(file: c_int, operation: c_int) -> c_int = Wait::Lock;
    sem_wait c"sem_wait"(semaphore: *mut sem_t) -> c_int = Wait::Lock;
    pthread_join c"pthread_join"(thread: pthread_t, result: *mut *mut c_void) -> c_int = Wait::Lock;

    system c"system"(command: *const c_char) -> c_int = Wait::Child;
    pclose c"pclose"(stream: *mut FILE) -> c_int = Wait::Child;
    wait c"wait"(status: *mut c_int) -> pid_t = Wait::Child;
    waitpid c"waitpid"(child: pid_t, status: *mut c_int, options: c_int) -> pid_t = Wait::Child;
}
