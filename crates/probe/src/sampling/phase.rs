//! Samples one thread before `MPI_Init` or after `MPI_Finalize`, with no thread of the probe's.
//!
//! Time on the CPU is sampled by a [`Timer`]. Unlike a perf event it takes no descriptor, and `exec`
//! removes it together with any signal that it has sent.
//!
//! Nothing can look at the thread while it is blocked. So each sample also takes the time off the CPU
//! since the one before, which is the steady clock less the CPU clock, and places it:
//!
//! 1. As much as fits goes to the [call that may block](may_block) which the thread is in. Such a
//!    call takes a sample as it returns, if it did block.
//! 2. The rest goes to the callers that this sample has in common with the one before. It counts as
//!    blocked if the thread gave up its CPU anywhere else, and otherwise as preempted.

use std::cell::Cell;

use laggard_format::sample::{MAX_FRAMES, State};
use laggard_probe_core::arch::{self, Registers};
use laggard_probe_core::guard::{is_uninterrupted, shielded, shielded_in_handler};
use laggard_probe_core::lock::Lock;
use laggard_probe_core::profile::{Profile, StackId};
use laggard_probe_core::unwind::Walk;
use laggard_probe_core::{clock, python, sys};

use super::source::{Fired, Timer};

/// Minutes of samples in a large program have fewer distinct frames. They take about 1 MiB.
const MAX_DISTINCT_FRAMES: usize = 16 << 10;
/// A shorter call is not worth a sample. The shortest sleep that Linux grants is a little longer.
const MIN_BLOCKING_NANOSECONDS: i64 = 50_000;

static SAMPLER: Lock<Option<PhaseSampler>> = Lock::new(None);

/// What a thread knows of its own sampling.
struct Own {
    is_sampled: Cell<bool>,
    /// When it entered the call that may block which it is in, or 0.
    call_entered: Cell<i64>,
    /// What blocking in that call means.
    call_state: Cell<State>,
}

laggard_probe_core::per_thread!(unsafe fn own() -> &Own = "laggard_phase");

struct PhaseSampler {
    pid: u32,
    tid: u32,
    timer: Option<Timer>,
    profile: Profile,
    // At the last sample:
    stack: StackId,
    off_cpu: i64,
    yields: i64,
}

/// A function of the C library in which a thread may block.
#[derive(Clone, Copy)]
pub struct BlockingCall {
    pub address: usize,
    /// What blocking in it means.
    pub state: State,
    /// Most calls only copy a few bytes, so that even reading the precise clock would slow them down.
    pub is_buffered: bool,
}

/// Begins to sample the calling thread. The caller is shielded. `with_timer` needs the handler of
/// samples to be installed.
pub fn start(with_timer: bool) {
    let tid = sys::thread_id();
    let timer = with_timer.then(|| Timer::create(tid).ok()).flatten();
    timer.as_ref().inspect(|timer| timer.start());
    *SAMPLER.lock() = Some(PhaseSampler {
        pid: std::process::id(),
        tid,
        timer,
        profile: Profile::new(MAX_DISTINCT_FRAMES),
        stack: StackId::EMPTY,
        off_cpu: clock::off_cpu(),
        yields: sys::voluntary_switches(),
    });
    own().is_sampled.set(true);
}

/// Ends the sampling, on any thread, and gives the stream of samples. The caller is shielded.
pub fn finish() -> Vec<u8> {
    forget_thread();
    // A forked child has its parent's samples, and no timer.
    let is_own = |sampler: &PhaseSampler| sampler.pid == std::process::id();
    let sampler = SAMPLER.lock_unless_lost().and_then(|mut sampler| sampler.take());
    let Some(mut sampler) = sampler.filter(is_own) else { return Vec::new() };
    sampler.timer.as_ref().inspect(|timer| timer.stop());
    if sampler.tid == sys::thread_id() {
        sampler.sample(arch::registers_here(), None);
    }
    sampler.profile.encode()
}

/// Whether the calling thread is sampled here. It is safe in a signal handler.
#[inline(always)]
pub fn is_sampled() -> bool {
    own().is_sampled.get()
}

/// Has the calling thread take no more samples. It is safe in a signal handler.
pub fn forget_thread() {
    own().is_sampled.set(false);
    own().call_entered.set(0);
}

/// Runs `work` on the calling thread's sampler, unless another thread is ending it or has.
fn with_own_sampler(work: impl FnOnce(&mut PhaseSampler)) {
    match SAMPLER.try_lock().as_deref_mut() {
        // A child of `vfork` has its parent's variables.
        Some(Some(sampler)) if sampler.tid == sys::thread_id() => work(sampler),
        Some(None) => forget_thread(),
        _ => {}
    }
}

/// Takes a sample. The caller is the handler of samples, on a thread that [is sampled](is_sampled).
pub fn on_signal(fired: Fired, context: &libc::ucontext_t) {
    let Fired::Timer(microseconds) = fired else { return };
    if is_uninterrupted() {
        return;
    }
    shielded_in_handler(|| {
        with_own_sampler(|sampler| {
            let Some(state) = sampler.timer.as_ref().map(|timer| timer.state_at(context)) else {
                return;
            };
            sampler.sample(Registers::interrupted(context), None);
            sampler.profile.add(sampler.stack, state, u64::from(microseconds) * 1000, clock::now());
        });
    });
}

/// Makes a call of the application's, and samples it if it blocks. It is safe in a signal handler.
#[inline(always)]
pub fn may_block<T: Copy>(call: BlockingCall, forward: impl FnOnce() -> T) -> T {
    if is_sampled() && !is_uninterrupted() { watch(call, forward) } else { forward() }
}

#[inline(never)]
fn watch<T: Copy>(call: BlockingCall, forward: impl FnOnce() -> T) -> T {
    let source =
        if call.is_buffered { libc::CLOCK_MONOTONIC_COARSE } else { libc::CLOCK_MONOTONIC };
    let entered = clock::read(source);
    own().call_state.set(call.state);
    own().call_entered.set(entered);
    let result = forward();
    if clock::read(source) - entered >= MIN_BLOCKING_NANOSECONDS {
        after_long_call(call);
    }
    own().call_entered.set(0);
    result
}

#[inline(never)]
fn after_long_call(call: BlockingCall) {
    shielded(|| {
        with_own_sampler(|sampler| {
            if sys::voluntary_switches() != sampler.yields {
                sampler.sample(arch::registers_here(), Some(call.address as u64));
            }
        });
    });
}

impl PhaseSampler {
    /// Walks the stack, on top of which a function has just `returned`, and places the time off the CPU.
    fn sample(&mut self, registers: Registers, returned: Option<u64>) {
        let now = clock::now();
        let mut frames = [returned.unwrap_or(0); MAX_FRAMES];
        let known = usize::from(returned.is_some());
        let walked = python::collect_any(Walk::from_instruction(registers), &mut frames[known..]);
        let stack = self.profile.stack(&frames[..known + walked.depth], walked.is_whole(), now);
        let previous = std::mem::replace(&mut self.stack, stack);

        let off_cpu = (clock::off_cpu() - self.off_cpu).max(0);
        let mut yields = sys::voluntary_switches() - self.yields;
        self.off_cpu += off_cpu;
        self.yields += yields;

        let mut in_call = 0;
        if own().call_entered.get() != 0 && yields > 0 {
            let length = clock::steady() as i64 - own().call_entered.get();
            in_call = off_cpu.min(length).max(0);
            yields -= 1;
            self.profile.add(stack, own().call_state.get(), in_call as u64, now);
        }
        let state = if yields > 0 { State::Blocked } else { State::Preempted };
        let callers = self.profile.common_callers(previous, stack);
        self.profile.add(callers, state, (off_cpu - in_call) as u64, now);
    }
}
