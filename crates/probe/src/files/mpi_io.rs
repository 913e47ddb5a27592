//! Counts the calls of MPI-IO for the files that their handles stand for.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU16, AtomicU64};

use laggard_format::files::Operation;
use laggard_format::{Handle, Ticks};
use laggard_probe_core::clock;
use laggard_probe_core::files::{FileId, Limits};

use super::descriptors::Target;
use super::{TABLE, own};

/// Calls on further files that are open at the same time count as those on other files.
const MAX_OPEN_FILES: usize = 256;
/// ROMIO takes these before a name, with a colon, for the type of the file system.
const FILE_SYSTEMS: [&[u8]; 10] =
    [b"ufs", b"nfs", b"lustre", b"gpfs", b"panfs", b"pvfs2", b"xfs", b"daos", b"ime", b"quobyte"];

struct OpenFile {
    /// 0 if the slot is free.
    handle: AtomicU64,
    file: AtomicU16,
}

static OPEN_FILES: [OpenFile; MAX_OPEN_FILES] =
    [const { OpenFile { handle: AtomicU64::new(0), file: AtomicU16::new(0) } }; _];

/// A call of MPI-IO that has begun.
#[derive(Clone, Copy)]
pub struct Call {
    began: Ticks,
}

impl Call {
    /// Makes a call. The system calls within it are counted, and not timed.
    #[inline(always)]
    pub fn around<T>(make: impl FnOnce(Call) -> T) -> T {
        let was_in_mpi_io = own().is_in_mpi_io.replace(true);
        let result = make(Call { began: clock::now() });
        own().is_in_mpi_io.set(was_in_mpi_io);
        result
    }

    /// Counts it, now that it has succeeded.
    #[inline(always)]
    pub fn count(self, file: FileId, operation: Operation, bytes: u64) {
        TABLE.count(file, operation, bytes, clock::now().0.saturating_sub(self.began.0));
    }
}

/// The file that a handle stands for.
#[inline(always)]
pub fn file_of(handle: Handle) -> FileId {
    slot_of(handle).map_or(FileId::OTHER, |slot| FileId(slot.file.load(Relaxed)))
}

#[inline(always)]
fn slot_of(handle: Handle) -> Option<&'static OpenFile> {
    OPEN_FILES.iter().find(|slot| slot.handle.load(Acquire) == handle.0)
}

/// The file with a name that the library has accepted.
///
/// # Safety
/// The name is a C string.
pub unsafe fn named(name: *const c_char) -> FileId {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let without_type =
        FILE_SYSTEMS.iter().find_map(|&prefix| name.strip_prefix(prefix)?.strip_prefix(b":"));
    match super::find(libc::AT_FDCWD, without_type.unwrap_or(name), Limits::WRITING) {
        Target::File(file) => file,
        Target::Unknown | Target::Ignored => FileId::OTHER,
    }
}

/// Notes a new handle.
pub fn remember(handle: Handle, file: FileId) {
    let take =
        |slot: &&OpenFile| slot.handle.compare_exchange(0, handle.0, Acquire, Relaxed).is_ok();
    OPEN_FILES.iter().find(take).inspect(|slot| slot.file.store(file.0, Relaxed));
}

/// Notes that a handle is about to be closed, and gives its file.
pub fn forget(handle: Handle) -> FileId {
    let file = file_of(handle);
    slot_of(handle).inspect(|slot| slot.handle.store(0, Release));
    file
}
