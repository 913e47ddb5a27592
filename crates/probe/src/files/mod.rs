//! Counts the operations on files, from the process's start to its exit.
//!
//! What is counted are system calls, so that the figures are those that `strace` gives. The
//! application's come through the functions of [`interpose`](crate::interpose), those of stdio through
//! [`streams`], and [`mpi_io`] adds the calls that the application made of MPI.
//!
//! An open finds the file's row in the [table](laggard_probe_core::files) by its name, and
//! [`descriptors`] remembers it. All but [`journal`] is a hot path that may run in a signal handler:
//! it neither locks nor allocates, keeps `errno`, and holds nothing across the real call.

pub mod descriptors;
pub mod journal;
pub mod mpi_io;
pub mod streams;

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use laggard_format::files::{Operation, Stage};
use laggard_host::Machine;
use laggard_probe_core::files::{FileId, FileTable, Limits};
use laggard_probe_core::guard::is_uninterrupted;
use laggard_probe_core::stopwatch::Stopwatch;
use laggard_probe_core::{clock, sys};

use self::descriptors::Target;
use crate::clock::Clock;
use crate::inside_call::{self, Work};
use crate::position::Position;
use crate::recorder::Recorder;
use crate::{memory, state};

/// A call that takes less has not left the node.
const QUICK_MICROSECONDS: u64 = 10;
/// A transfer of this size is always timed, and a close after it may have to wait for the data.
const MIN_LARGE_BYTES: u64 = 2 << 10;

/// [`QUICK_MICROSECONDS`] in ticks, and 0 until their rate is known.
static QUICK_TICKS: AtomicU64 = AtomicU64::new(0);
static TABLE: FileTable = FileTable::new();
static IS_ON: AtomicBool = AtomicBool::new(false);
/// The process that counts.
static PID: AtomicU32 = AtomicU32::new(0);

/// What a thread is doing.
struct Own {
    is_in_init: Cell<bool>,
    is_in_mpi_io: Cell<bool>,
    /// It has called `vfork`, so this may be the child, which has its memory but other descriptors.
    may_be_child: Cell<bool>,
    /// The file and the first class of its last read or write.
    last_transfer: Cell<(FileId, Operation)>,
    transfers: Stopwatch,
    opens: Stopwatch,
    closes: Stopwatch,
    stats: Stopwatch,
}

laggard_probe_core::per_thread!(unsafe fn own() -> &Own = "laggard_files");

/// Begins to count, unless it has. The caller is shielded.
pub fn start(machine: &Machine) {
    if !IS_ON.load(Relaxed) {
        Clock::choose_ticks(machine);
        descriptors::forget_all();
        streams::divert();
        PID.store(std::process::id(), Relaxed);
        IS_ON.store(true, Relaxed);
    }
}

/// Runs as the recording starts. The caller is shielded.
pub fn end_startup(recorder: &Recorder) {
    recorder.post_with(|outbox| _ = journal::put(outbox, Stage::Startup));
    QUICK_TICKS.store(recorder.clock.ticks_in(QUICK_MICROSECONDS), Relaxed);
}

/// From now on calls are only passed on.
pub fn stop() {
    IS_ON.store(false, Relaxed);
}

/// Says whether the calling thread is in `MPI_Init`, where the files are the library's own.
pub fn set_in_init(is_in_init: bool) {
    own().is_in_init.set(is_in_init);
}

/// Runs before the application's `vfork`.
pub fn before_vfork() {
    own().may_be_child.set(true);
}

/// Whether what the calling thread does now is the application's doing, and counts.
#[inline(always)]
fn is_counted() -> bool {
    let is_applications = IS_ON.load(Relaxed) && !is_uninterrupted() && !own().is_in_init.get();
    is_applications && !(own().may_be_child.get() && is_child())
}

#[cold]
fn is_child() -> bool {
    let is_child = std::process::id() != PID.load(Relaxed);
    own().may_be_child.set(is_child);
    is_child
}

#[inline(always)]
fn is_in_mpi() -> bool {
    Position::current().is_some_and(|position| position.place().is_in_call())
}

/// The same as [`is_counted`] for opens and stats, of which the library's count only in MPI-IO.
#[inline(always)]
fn is_name_counted() -> bool {
    is_counted() && (own().is_in_mpi_io.get() || !is_in_mpi() && !memory::UnrecordedCall::is_open())
}

/// Whether a call is timed by itself. The time of those within a call of MPI-IO is that call's.
#[inline(always)]
fn has_own_time() -> bool {
    !(own().is_in_mpi_io.get() && is_in_mpi())
}

/// Makes a call, and gives its ticks too.
#[inline(always)]
fn timed<T>(forward: impl FnOnce() -> T) -> (T, u64) {
    let began = has_own_time().then(clock::now);
    let result = forward();
    (result, began.map_or(0, |began| clock::now().0.saturating_sub(began.0)))
}

/// The same for a call that gets an estimate if it is one of very many quick ones.
#[inline(always)]
fn timed_or_estimated<T>(stopwatch: &Stopwatch, forward: impl FnOnce() -> T) -> (T, u64) {
    let has_own_time = has_own_time();
    let began = (has_own_time && stopwatch.wants_reading()).then(clock::now);
    let result = forward();
    if let Some(began) = began {
        stopwatch.add_reading(clock::now().0.saturating_sub(began.0), QUICK_TICKS.load(Relaxed));
    }
    (result, if has_own_time { stopwatch.last_reading() } else { 0 })
}

/// Counts a read or a write, as one of the `classes`. `asked` are its bytes, if they are an argument.
/// `forward` gives the bytes that were moved, or -1.
#[inline(always)]
pub fn transfer(
    classes: [Operation; 4],
    descriptor: c_int,
    asked: Option<usize>,
    offset: Option<i64>,
    forward: impl FnOnce() -> isize,
) -> isize {
    let Some(file) = is_counted().then(|| descriptors::regular_file(descriptor)).flatten() else {
        return forward();
    };
    // Only a run of small transfers of one kind on one file is sure to be alike.
    let run = (file, classes[0]);
    let is_small = asked.is_some_and(|asked| (asked as u64) < MIN_LARGE_BYTES);
    if own().last_transfer.replace(run) != run || !is_small {
        own().transfers.distrust();
    }
    let (result, ticks) = timed_or_estimated(&own().transfers, forward);
    let bytes = result.max(0) as u64;
    if bytes >= MIN_LARGE_BYTES {
        own().closes.distrust();
    }
    inside_call::timed(Work::Files, || {
        TABLE.count(file, Operation::of_size(classes, bytes), bytes, ticks);
        // A negative offset is an error, or stands for the present position.
        TABLE.advance(file, offset.and_then(|offset| u64::try_from(offset).ok()), bytes);
    });
    result
}

/// Notes a seek. `forward` gives the new position, or -1.
#[inline(always)]
pub fn seek(descriptor: c_int, forward: impl FnOnce() -> i64) -> i64 {
    let position = forward();
    if let Target::File(file) = descriptors::known(descriptor)
        && position >= 0
        && is_counted()
    {
        TABLE.advance(file, Some(position as u64), 0);
    }
    position
}

/// Counts a sync.
#[inline(always)]
pub fn sync(descriptor: c_int, forward: impl FnOnce() -> c_int) -> c_int {
    let Some(file) = is_counted().then(|| descriptors::regular_file(descriptor)).flatten() else {
        return forward();
    };
    let (result, ticks) = timed(forward);
    TABLE.count(file, Operation::Sync, 0, ticks);
    result
}

/// Counts a close.
#[inline(always)]
pub fn close(descriptor: c_int, forward: impl FnOnce() -> c_int) -> c_int {
    let target = descriptors::known(descriptor);
    // Once the call has been made, another thread may have the number.
    descriptors::forget(descriptor);
    let (Target::File(file), true) = (target, is_counted()) else { return forward() };
    let (result, ticks) = timed_or_estimated(&own().closes, forward);
    TABLE.count(file, Operation::Close, 0, ticks);
    result
}

/// A file's name as the application gave it.
#[derive(Clone, Copy)]
pub struct Name {
    /// The descriptor of the folder that it is relative to, or `AT_FDCWD`.
    pub folder: c_int,
    pub text: *const c_char,
}

impl Name {
    /// A name in the working directory.
    #[inline(always)]
    pub fn here(text: *const c_char) -> Name {
        Name { folder: libc::AT_FDCWD, text }
    }
}

/// Counts an open. `descriptor_of` gives the descriptor in a result, or -1.
///
/// # Safety
/// `forward` passes the name to the kernel.
#[inline(always)]
pub unsafe fn open<T: Copy>(
    name: Name,
    is_for_writing: bool,
    descriptor_of: impl FnOnce(T) -> c_int,
    forward: impl FnOnce() -> T,
) -> T {
    if !is_name_counted() {
        let result = forward();
        descriptors::forget(descriptor_of(result));
        return result;
    }
    let (result, ticks) = timed_or_estimated(&own().opens, forward);
    let descriptor = descriptor_of(result);
    // SAFETY: the caller's promise.
    let target = unsafe { count_by_name(name, Operation::Open, is_for_writing, descriptor, ticks) };
    descriptors::remember(descriptor, target);
    result
}

/// Counts a look at a file. `forward` gives 0 or -1.
///
/// # Safety
/// `forward` passes the name to the kernel.
#[inline(always)]
pub unsafe fn stat(name: Name, forward: impl FnOnce() -> c_int) -> c_int {
    if !is_name_counted() {
        return forward();
    }
    let (result, ticks) = timed_or_estimated(&own().stats, forward);
    // SAFETY: the caller's promise.
    unsafe { count_by_name(name, Operation::Stat, false, result, ticks) };
    result
}

/// # Safety
/// The kernel was just given the name, and answered with `result` and `errno`.
#[inline(always)]
unsafe fn count_by_name(
    name: Name,
    operation: Operation,
    is_for_writing: bool,
    result: c_int,
    ticks: u64,
) -> Target {
    // SAFETY: every thread has an `errno`.
    let error = (result < 0).then(|| unsafe { *libc::__errno_location() });
    let is_missing = matches!(error, Some(libc::ENOENT | libc::ENOTDIR));
    // Any other error may have come before the kernel found the pointer to be good.
    let was_read = is_missing || matches!(error, None | Some(libc::EACCES | libc::EEXIST));
    if !was_read || name.text.is_null() {
        return Target::Unknown;
    }
    // SAFETY: the kernel has read it to its end.
    let text = unsafe { sys::c_string(name.text) };
    let target = find(name.folder, text, limits(is_for_writing));
    if let Target::File(file) = target {
        TABLE.count(file, operation, 0, ticks);
        if is_missing {
            TABLE.count(file, Operation::Missing, 0, 0);
        }
    }
    target
}

#[inline(always)]
fn limits(is_for_writing: bool) -> Limits {
    match is_for_writing {
        true => Limits::WRITING,
        false if state::mode().is_some() => Limits::READING,
        false => Limits::STARTUP,
    }
}

/// What a name leads to, in the folder with this descriptor.
#[inline(always)]
fn find(folder: c_int, name: &[u8], limits: Limits) -> Target {
    let in_folder = |folder: Option<FileId>| Target::File(TABLE.find(folder, name, limits));
    match name {
        // It is about the descriptor itself.
        [] => Target::Unknown,
        [b'/', ..] => descriptors::special(name).unwrap_or_else(|| in_folder(None)),
        _ => match descriptors::folder(folder) {
            Target::File(folder) => in_folder(Some(folder)),
            Target::Unknown | Target::Ignored => Target::Unknown,
        },
    }
}
