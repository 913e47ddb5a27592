//! Counts the system calls of stdio.
//!
//! glibc makes those by internal names, for which nothing can stand in, and programs reach a stream's
//! buffer in dozens of ways, some of them inline. But every stream of a file has a table of functions,
//! and only through that does it read, write, seek and close. So those four entries are diverted.
//! Formatting and buffering then cost nothing more, and a read is counted when it happens.
//!
//! An entry is changed only if it holds the very function that glibc exports under its name.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use laggard_format::files::Operation;
use laggard_probe_core::loader::{self, Dynamic, Loaded};
use laggard_probe_core::sys;
use libc::FILE;

use super::{TABLE, descriptors};

/// The tables of streams of bytes and of wide characters.
const TABLES: [&CStr; 2] = [c"_IO_file_jumps", c"_IO_wfile_jumps"];

/// More streams than this are rarely left open, and a damaged list must not be endless.
const MAX_UNFLUSHED_STREAMS: usize = 1024;

/// The words of glibc's public `struct _IO_FILE`, named as its fields.
mod field {
    pub const WRITE_BASE: usize = 4;
    pub const WRITE_PTR: usize = 5;
    pub const CHAIN: usize = 13;
    pub const FILENO: usize = 14;
}

unsafe extern "C" {
    /// The first of all open streams.
    static _IO_list_all: u64;
}

type Transfer = unsafe extern "C-unwind" fn(*mut FILE, *mut c_void, isize) -> isize;
type Seek = unsafe extern "C-unwind" fn(*mut FILE, i64, c_int) -> i64;
type Close = unsafe extern "C-unwind" fn(*mut FILE) -> c_int;

/// An entry of glibc's `struct _IO_jump_t`.
struct Entry {
    index: u64,
    name: &'static CStr,
    /// What it held.
    original: AtomicUsize,
}

static READ: Entry = Entry::new(14, c"_IO_file_read");
static WRITE: Entry = Entry::new(15, c"_IO_file_write");
static SEEK: Entry = Entry::new(16, c"_IO_file_seek");
static CLOSE: Entry = Entry::new(17, c"_IO_file_close");

impl Entry {
    const fn new(index: u64, name: &'static CStr) -> Entry {
        Entry { index, name, original: AtomicUsize::new(0) }
    }

    /// # Safety
    /// The entry has been diverted, and `F` is the type of its function.
    #[inline(always)]
    unsafe fn original<F>(&self) -> F {
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&self.original.load(Acquire)) }
    }

    /// # Safety
    /// `replacement` has the type of the entry's function, and passes its call on.
    unsafe fn divert(&self, glibc: &Loaded, symbols: &Dynamic, replacement: usize) {
        let Some(original) = symbols.definition(self.name) else { return };
        self.original.store(original, Release);
        for table in TABLES.into_iter().filter_map(|name| symbols.definition(name)) {
            let entry = table as u64 + 8 * self.index;
            // SAFETY: the table has had at least 21 entries since glibc 2.1, and the caller's promise.
            unsafe {
                if (entry as *const usize).read() == original {
                    glibc.write_word(entry, replacement as u64);
                }
            }
        }
    }
}

/// Diverts the entries, for good. The caller is shielded.
pub fn divert() {
    loader::find(|module| {
        let symbols = module.dynamic().filter(Dynamic::is_glibc)?;
        // SAFETY: each function below has its entry's type, and calls the original.
        unsafe {
            CLOSE.divert(module, &symbols, close as Close as usize);
            READ.divert(module, &symbols, read as Transfer as usize);
            WRITE.divert(module, &symbols, write as Transfer as usize);
            SEEK.divert(module, &symbols, seek as Seek as usize);
        }
        Some(())
    });
}

/// A stream's descriptor, or -1. Unlike `fileno`, it leaves `errno` alone.
///
/// # Safety
/// The stream is null or valid.
#[inline(always)]
pub unsafe fn descriptor_of(stream: *mut FILE) -> c_int {
    if stream.is_null() {
        return -1;
    }
    // SAFETY: the caller's promise.
    unsafe { stream.byte_add(8 * field::FILENO).cast::<c_int>().read() }
}

/// Counts the writes with which glibc will flush the open streams, once no exit handler is left. Other
/// threads may be closing them, so they are read through the kernel. The caller is shielded.
pub fn count_unflushed() -> Option<()> {
    // SAFETY: it is a word of glibc's, and whatever it holds is only read through the kernel.
    let mut stream = unsafe { (&raw const _IO_list_all).read_volatile() };
    for _ in 0..MAX_UNFLUSHED_STREAMS {
        let mut bytes = [0; 8 * (field::FILENO + 1)];
        sys::read_memory(stream, &mut bytes)?;
        let word = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
        let unflushed = word(field::WRITE_PTR).saturating_sub(word(field::WRITE_BASE));
        if unflushed > 0
            && let Some(file) = descriptors::regular_file(word(field::FILENO) as c_int)
        {
            TABLE.count(file, Operation::of_size(Operation::WRITES, unflushed), unflushed, 0);
        }
        stream = word(field::CHAIN);
    }
    Some(())
}

unsafe extern "C-unwind" fn read(stream: *mut FILE, buffer: *mut c_void, bytes: isize) -> isize {
    // SAFETY: the arguments are glibc's, which calls this through the diverted entry.
    unsafe {
        let forward = || READ.original::<Transfer>()(stream, buffer, bytes);
        super::transfer(
            Operation::READS,
            descriptor_of(stream),
            Some(bytes as usize),
            None,
            forward,
        )
    }
}

unsafe extern "C-unwind" fn write(stream: *mut FILE, buffer: *mut c_void, bytes: isize) -> isize {
    // SAFETY: as in `read`.
    unsafe {
        let forward = || WRITE.original::<Transfer>()(stream, buffer, bytes);
        super::transfer(
            Operation::WRITES,
            descriptor_of(stream),
            Some(bytes as usize),
            None,
            forward,
        )
    }
}

unsafe extern "C-unwind" fn seek(stream: *mut FILE, offset: i64, whence: c_int) -> i64 {
    // SAFETY: as in `read`.
    unsafe {
        super::seek(descriptor_of(stream), || SEEK.original::<Seek>()(stream, offset, whence))
    }
}

unsafe extern "C-unwind" fn close(stream: *mut FILE) -> c_int {
    // SAFETY: as in `read`.
    unsafe { super::close(descriptor_of(stream), || CLOSE.original::<Close>()(stream)) }
}
