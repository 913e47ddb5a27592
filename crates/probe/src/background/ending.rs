//! Hands the end of the process to the writer, and waits until it is written.
//!
//! The end may come in a signal handler that has interrupted anything: `malloc`, the loader, or the
//! probe. So nothing here locks or allocates, and the writer may be stuck behind a lock that this very
//! thread holds.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64, AtomicUsize};

use laggard_format::meta::{Cause, End};
use laggard_format::sample::MAX_FRAMES;
use laggard_probe_core::arch::Registers;
use laggard_probe_core::unwind::{AnyStack, Frames, Walk};
use laggard_probe_core::{clock, lock, modules, python, sys};

use crate::recorder::{POLL_INTERVAL, Recorder};
use crate::state;

const MILLISECOND: u64 = 1_000_000;
/// How long an end waits for a file system that does not answer.
const MAX_WAIT_NANOSECONDS: u64 = 20_000 * MILLISECOND;
/// The same after a crash, when the other ranks are waiting to be told.
const MAX_CRASH_WAIT_NANOSECONDS: u64 = 2_000 * MILLISECOND;
/// How long an early end waits for the writer's other work, which usually takes a few milliseconds.
const MAX_STALL_NANOSECONDS: u64 = 500 * MILLISECOND;
/// How long it waits for the writer to look up the modules of its stack.
const MAX_REFRESH_NANOSECONDS: u64 = 50 * MILLISECOND;

const NO_CAUSE: u8 = 0;
const FINALIZED: u8 = 1;
const EXIT: u8 = 2;
const ABORT: u8 = 3;
const SIGNAL: u8 = 4;

static IS_CLAIMED: AtomicBool = AtomicBool::new(false);
/// It is stored once the code and the frames are.
static CAUSE: AtomicU8 = AtomicU8::new(NO_CAUSE);
static CODE: AtomicI32 = AtomicI32::new(0);
static DEPTH: AtomicUsize = AtomicUsize::new(0);
static FRAMES: [AtomicU64; MAX_FRAMES] = [const { AtomicU64::new(0) }; MAX_FRAMES];

/// `MPI_Abort` was called from a signal handler, where the call could not be recorded.
pub static HAS_UNRECORDED_ABORT: AtomicBool = AtomicBool::new(false);
/// The writer is waiting for the file system.
pub(super) static IS_WRITING: AtomicBool = AtomicBool::new(false);
/// The writer's thread has been started, and has not ended.
pub(super) static HAS_WRITER: AtomicBool = AtomicBool::new(false);

/// The stack on which the process ends.
pub struct LastStack {
    frames: Frames,
    depth: usize,
    /// Whether the native frames reach the thread's first.
    is_whole: bool,
    has_handler: bool,
}

impl LastStack {
    /// Walks the calling thread's stack. The caller is shielded.
    pub fn from(recorder: &Recorder, registers: Registers) -> LastStack {
        let first = LastStack::walk(registers);
        if first.is_whole || !modules::is_stale() {
            return first;
        }
        let refreshes = recorder.refreshes.load(Acquire);
        let since = clock::steady();
        recorder.bell.ring();
        while recorder.refreshes.load(Acquire) == refreshes
            && clock::steady() - since < MAX_REFRESH_NANOSECONDS
        {
            sys::nap(POLL_INTERVAL);
        }
        LastStack::walk(registers)
    }

    /// The same with the modules that are known now.
    pub fn walk(registers: Registers) -> LastStack {
        let mut frames = [0; MAX_FRAMES];
        let mut stack = AnyStack::default();
        let start = Walk::from_instruction(registers);
        let mut walk = start;
        let native = walk.collect(&mut stack, &mut frames, &mut |_| {});
        let depth = python::collect(start, &mut stack, &mut frames).unwrap_or(native).depth;
        LastStack { frames, depth, is_whole: native.is_whole(), has_handler: walk.has_left_handler }
    }

    /// Innermost first.
    pub fn frames(&self) -> &[u64] {
        &self.frames[..self.depth]
    }

    /// Whether the thread is in a signal handler, or that cannot be ruled out.
    pub fn may_be_in_handler(&self) -> bool {
        self.has_handler || !self.is_whole
    }
}

/// Has the writer record this end, unless one came before.
pub fn announce(recorder: &Recorder, cause: Cause, frames: &[u64]) {
    if IS_CLAIMED.swap(true, Relaxed) {
        return;
    }
    let (number, code) = match cause {
        Cause::Finalized => (FINALIZED, 0),
        Cause::Exit => (EXIT, 0),
        Cause::Abort(code) => (ABORT, code),
        Cause::Signal(signal) => (SIGNAL, signal),
    };
    lock::set_impatient(cause != Cause::Finalized);
    FRAMES.iter().zip(frames).for_each(|(slot, &frame)| slot.store(frame, Relaxed));
    DEPTH.store(frames.len(), Relaxed);
    CODE.store(code, Relaxed);
    CAUSE.store(number, Release);
    recorder.bell.ring();
}

/// Waits for the writer to end, as long as suits the cause, and stops recording.
pub fn wait(cause: Cause) {
    let (max_wait, max_stall) = match cause {
        Cause::Finalized => (MAX_WAIT_NANOSECONDS, MAX_WAIT_NANOSECONDS),
        Cause::Exit | Cause::Abort(_) => (MAX_WAIT_NANOSECONDS, MAX_STALL_NANOSECONDS),
        Cause::Signal(_) => (MAX_CRASH_WAIT_NANOSECONDS, MAX_STALL_NANOSECONDS),
    };
    let since = clock::steady();
    let mut last_progress = since;
    while has_writer() {
        let now = clock::steady();
        if IS_WRITING.load(Relaxed) {
            last_progress = now;
        }
        if now - since > max_wait || now - last_progress > max_stall {
            break;
        }
        sys::nap(POLL_INTERVAL);
    }
    state::stop();
}

pub fn has_writer() -> bool {
    HAS_WRITER.load(Acquire)
}

/// The end, once it has been announced.
pub(super) fn announced() -> Option<End> {
    let cause = match CAUSE.load(Acquire) {
        NO_CAUSE => return None,
        FINALIZED => Cause::Finalized,
        EXIT => Cause::Exit,
        ABORT => Cause::Abort(CODE.load(Relaxed)),
        _ => Cause::Signal(CODE.load(Relaxed)),
    };
    let frames = FRAMES.iter().take(DEPTH.load(Relaxed));
    Some(End { cause, frames: frames.map(|frame| frame.load(Relaxed)).collect() })
}
