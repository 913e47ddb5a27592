//! System calls, made so that the application cannot tell.
//!
//! None of these changes `errno`, is a cancellation point, locks, allocates, or passes through a
//! function that the probe or another tool stands in for. So all are safe in a signal handler.

use std::ffi::{c_char, c_int, c_long};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Runs `work`, and gives `errno` back the value that it had.
#[inline(always)]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: every thread has an `errno`, which lives as long as it does.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        let result = work();
        *errno = before;
        result
    }
}

/// The bytes of a C string. Right after a system call, calling `strlen` for this takes twice as long.
///
/// # Safety
/// It is a C string that lives for `'a`.
#[inline(always)]
pub unsafe fn c_string<'a>(text: *const c_char) -> &'a [u8] {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let start = text.expose_provenance();
    let mut address = start & !7;
    // The bytes before the string must not pass for its end.
    let mut before = (1u64 << (8 * (start - address))) - 1;
    loop {
        // SAFETY: an aligned word lies within one page, and a byte of this one is the string's.
        let word = unsafe { (address as *const u64).read_volatile() } | before;
        let zeroes = word.wrapping_sub(EACH_BYTE) & !word & (EACH_BYTE << 7);
        if zeroes != 0 {
            let end = address + zeroes.trailing_zeros() as usize / 8;
            // SAFETY: those are the string's bytes.
            return unsafe { std::slice::from_raw_parts(text.cast(), end - start) };
        }
        address += 8;
        before = 0;
    }
}

/// Makes a system call, and gives its result or its error number.
///
/// # Safety
/// The arguments are good for that call.
#[inline]
pub unsafe fn call<const N: usize>(number: c_long, arguments: [usize; N]) -> Result<usize, c_int> {
    let word = |index: usize| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: the caller's promise.
    keeping_errno(|| unsafe {
        match libc::syscall(number, word(0), word(1), word(2), word(3), word(4), word(5)) {
            -1 => Err(*libc::__errno_location()),
            result => Ok(result as usize),
        }
    })
}

/// A pointer as an argument of [`call`].
#[inline(always)]
pub fn pointer<T>(value: *const T) -> usize {
    value.expose_provenance()
}

/// The kernel's id for the calling thread.
pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { call(libc::SYS_gettid, []) }.unwrap_or(0) as u32
}

/// How often the calling thread has given up its CPU of its own accord.
pub fn voluntary_switches() -> i64 {
    // SAFETY: the structure is plain data that the call fills.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        let _ = call(libc::SYS_getrusage, [libc::RUSAGE_THREAD as usize, pointer(&raw mut usage)]);
        usage.ru_nvcsw
    }
}

fn timespec(time: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: time.as_secs().min(1 << 30) as i64,
        tv_nsec: time.subsec_nanos().into(),
    }
}

/// Sleeps for `time`, or until a signal is handled.
pub fn nap(time: Duration) {
    // SAFETY: the length outlives the call.
    let _ = unsafe { call(libc::SYS_nanosleep, [pointer(&timespec(time))]) };
}

/// Sleeps for at most `time`, unless `word` differs from `expected`.
pub fn futex_wait(word: &AtomicU32, expected: u32, time: Duration) {
    const WAIT: usize = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    let time = timespec(time);
    // SAFETY: the word and the length outlive the call.
    let _ =
        unsafe { call(libc::SYS_futex, [pointer(word), WAIT, expected as usize, pointer(&time)]) };
}

/// Wakes one thread that sleeps on `word`.
pub fn futex_wake(word: &AtomicU32) {
    const WAKE: usize = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the word outlives the call.
    let _ = unsafe { call(libc::SYS_futex, [pointer(word), WAKE, 1]) };
}

/// Zeroed memory, of which only the pages that are written count.
pub fn map(bytes: usize) -> Option<NonNull<u8>> {
    const ACCESS: usize = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    const FLAGS: usize = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE) as usize;
    // SAFETY: the memory is new, and the advice is about it alone.
    unsafe {
        let address = call(libc::SYS_mmap, [0, bytes, ACCESS, FLAGS, usize::MAX, 0]).ok()?;
        // Otherwise one written byte could take a whole huge page.
        let _ = call(libc::SYS_madvise, [address, bytes, libc::MADV_NOHUGEPAGE as usize]);
        NonNull::new(std::ptr::with_exposed_provenance_mut(address))
    }
}

/// Gives memory back, and says whether that worked.
///
/// # Safety
/// It came from [`map`], and is not used again.
pub unsafe fn unmap(address: usize, bytes: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { call(libc::SYS_munmap, [address, bytes]) }.is_ok()
}

/// Sets the access to pages, and says whether that worked.
///
/// # Safety
/// Nothing needs an access that they lose.
pub unsafe fn protect(address: usize, bytes: usize, access: c_int) -> bool {
    // SAFETY: the caller's promise.
    unsafe { call(libc::SYS_mprotect, [address, bytes, access as usize]) }.is_ok()
}

/// Copies this process's memory through the kernel, which answers a bad address with an error
/// where a load would fault. `None` unless all of it could be read.
pub fn read_memory(address: u64, buffer: &mut [u8]) -> Option<()> {
    let length = buffer.len();
    let into = buffer.as_mut_ptr().expose_provenance();
    let local = [into, length];
    let remote = [address as usize, length];
    // The process's first thread may have ended, so the calling one is named.
    let arguments = [thread_id() as usize, pointer(&local), 1, pointer(&remote), 1, 0];
    // SAFETY: only the buffer is written.
    let copied = match unsafe { call(libc::SYS_process_vm_readv, arguments) } {
        // Some containers and emulators refuse that call.
        Err(libc::ENOSYS | libc::EPERM) => read_memory_file(address, buffer),
        result => result,
    };
    (copied == Ok(length)).then_some(())
}

/// Copies a block from each address in one system call, and gives how many of the first it could.
pub fn read_blocks<const BYTES: usize>(
    addresses: &[u64],
    blocks: &mut [MaybeUninit<[u8; BYTES]>],
) -> usize {
    const MAX_BLOCKS: usize = 64;
    let count = addresses.len().min(blocks.len()).min(MAX_BLOCKS);
    if count == 0 {
        return 0;
    }
    let local = [blocks.as_mut_ptr().expose_provenance(), count * BYTES];
    let mut remote = [[0, BYTES]; MAX_BLOCKS];
    for ([start, _], &address) in remote.iter_mut().zip(addresses) {
        *start = address as usize;
    }
    let arguments = [thread_id() as usize, pointer(&local), 1, pointer(&remote), count, 0];
    // SAFETY: only the blocks are written.
    unsafe { call(libc::SYS_process_vm_readv, arguments) }.unwrap_or(0) / BYTES
}

fn read_memory_file(address: u64, buffer: &mut [u8]) -> Result<usize, c_int> {
    const FLAGS: usize = (libc::O_RDONLY | libc::O_CLOEXEC) as usize;
    let path = pointer(c"/proc/self/mem".as_ptr());
    let into = buffer.as_mut_ptr().expose_provenance();
    // SAFETY: only the buffer is written, and the descriptor is the one just opened.
    unsafe {
        let file = call(libc::SYS_openat, [libc::AT_FDCWD as usize, path, FLAGS])?;
        let copied = call(libc::SYS_pread64, [file, into, buffer.len(), address as usize]);
        let _ = call(libc::SYS_close, [file]);
        copied
    }
}

/// Whether the word at an address can be read now. It is much cheaper than [`read_memory`].
pub fn is_readable(address: u64) -> bool {
    /// The kernel reads the new mask before it finds that there is no such way to change one.
    const NO_SUCH_CHANGE: usize = 99;
    // SAFETY: the call fails either way, and so changes nothing.
    let result =
        unsafe { call(libc::SYS_rt_sigprocmask, [NO_SUCH_CHANGE, address as usize, 0, 8]) };
    result == Err(libc::EINVAL)
}

/// A set of signals as the kernel has it. Unlike the C library's, it can hold that library's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Signals(pub u64);

/// The signal by which glibc has every thread change its user id. No function of glibc lets an
/// application block it, wait for it or handle it.
pub const SIGSETXID: c_int = 33;

impl Signals {
    /// Every signal.
    pub const ALL: Signals = Signals(u64::MAX);

    /// The set of one signal.
    pub const fn of(signal: c_int) -> Signals {
        Signals(1u64.wrapping_shl(signal.wrapping_sub(1) as u32))
    }

    /// The same set with one more signal.
    pub const fn with(self, signal: c_int) -> Signals {
        Signals(self.0 | Signals::of(signal).0)
    }

    /// The same set less one signal.
    pub const fn without(self, signal: c_int) -> Signals {
        Signals(self.0 & !Signals::of(signal).0)
    }

    /// Whether a signal is in the set.
    pub const fn has(self, signal: c_int) -> bool {
        self.0 & Signals::of(signal).0 != 0
    }

    /// Blocks these on the calling thread as well, and gives the mask as it was.
    pub fn block(self) -> Signals {
        self.change_mask(libc::SIG_BLOCK)
    }

    /// Makes these the calling thread's mask.
    pub fn set_mask(self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    #[inline]
    fn change_mask(self, how: c_int) -> Signals {
        let mut before = Signals(0);
        let arguments = [how as usize, pointer(&self), pointer(&raw mut before), 8];
        // SAFETY: both sets outlive the call.
        let _ = unsafe { call(libc::SYS_rt_sigprocmask, arguments) };
        before
    }

    /// The signals that are blocked and wait for the calling thread.
    pub fn pending() -> Signals {
        let mut pending = Signals(0);
        // SAFETY: the set outlives the call.
        let _ = unsafe { call(libc::SYS_rt_sigpending, [pointer(&raw mut pending), 8]) };
        pending
    }

    /// Takes one of these signals if it is pending, so that it is never delivered.
    pub fn discard_one(self) {
        let at_once = timespec(Duration::ZERO);
        // SAFETY: the set and the length outlive the call.
        let _ =
            unsafe { call(libc::SYS_rt_sigtimedwait, [pointer(&self), 0, pointer(&at_once), 8]) };
    }
}

#[test]
fn a_bad_address_is_an_error_in_each_way_to_read() {
    let page = crate::arch::page();
    let start = map(2 * page).unwrap().as_ptr().expose_provenance();
    // SAFETY: the second page is this test's own, and is not used.
    assert!(unsafe { protect(start + page, page, libc::PROT_NONE) });
    let last_word = (start + page - 8) as u64;
    assert!(is_readable(last_word) && !is_readable(last_word + 8));
    assert_eq!(read_memory(last_word, &mut [1; 8]), Some(()));
    assert_eq!(read_memory(last_word, &mut [1; 9]), None);

    let mut copy = [0; 4];
    assert_eq!(read_memory_file(pointer(b"word") as u64, &mut copy), Ok(4));
    assert_eq!(&copy, b"word");
    assert!(read_memory_file(8, &mut copy).is_err());
}

#[test]
fn a_c_string_of_any_length_and_alignment_is_found() {
    for start in 0..16 {
        for length in 0..20 {
            let mut memory = [0u8; 64];
            memory[start..start + length].fill(if length % 2 == 0 { 0x80 } else { 1 });
            // SAFETY: a zero follows it.
            assert_eq!(unsafe { c_string(memory[start..].as_ptr().cast()) }.len(), length);
        }
    }
}
