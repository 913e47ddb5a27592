//! Samples stacks between MPI calls.
//!
//! A sample is a signal to the thread itself, whose handler walks the stack. Both [sources](source)
//! fire only while the thread runs, so no sleeping system call is interrupted. The signal is
//! SIGURG, which is ignored by default and which the application can still [use](signals).

pub mod blocked;
pub mod crash;
mod signal_stack;
pub mod signals;
mod source;
mod trial;

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use laggard_format::chunk::{self, Kind};
use laggard_format::event::Mode;
use laggard_format::meta::Note;
use laggard_format::sample::{Codec, MOST_FRAMES, SAMPLE_ROOM, Sample, State};
use laggard_format::settings::Sampling;

use crate::recorder::{self, Recorder, guarded, locked};
use crate::stack::{Frames, Registers, Stop, Unwinder, Walk};
use crate::thread::registry::{self, OUTSIDE, Shared};
use crate::{arch, clock};
pub use signal_stack::SignalStack;
use source::{FIRST_PERF_PERIOD, Fired, LATER_PERF_PERIOD, PerfEvent, Timer};

const SIGNAL: c_int = libc::SIGURG;
/// Room for the samples of one period of the writer.
const RING_BYTES: usize = 64 << 10;
/// A perf event takes one of the job's file descriptors, so only this many threads ever get one.
const MOST_PERF_EVENTS: u32 = 4;
/// For so long a thread's perf event keeps its first period.
const YOUTH: Duration = Duration::from_secs(5);
/// While only totals are kept, samples are thinned by half after each so many bytes.
const THINNING_BYTES: usize = 64 << 10;

/// What the signal handler works with.
struct Taker {
    unwinder: Unwinder,
    codec: Codec,
    frames: Frames,
    room: [u8; SAMPLE_ROOM],
    ring: rtrb::Producer<u8>,
    /// Microseconds that samples which were not kept stood for.
    owed: u32,
    thinned_bytes: usize,
}

/// The sampling of one thread.
pub struct Sampler {
    taker: UnsafeCell<Box<Taker>>,
    ring: Mutex<rtrb::Consumer<u8>>,
    sources: Mutex<(Option<PerfEvent>, Option<Timer>)>,
    /// The perf event samples the application's code, which leaves system calls to the timer.
    has_perf_event: bool,
    perf_period: AtomicU32,
    /// Since when the perf event has had its first period, until that is changed.
    young_since: Mutex<Option<Instant>>,
}

// SAFETY: only the thread's own signal handlers use the taker, and one does not return to another.
unsafe impl Sync for Sampler {}

/// Installs the handler, before any [`Sampler`] is made.
pub fn prepare(recorder: &Recorder) {
    crate::modules::refresh();
    if recorder.settings.sampling != Sampling::Off {
        signals::hold(SIGNAL, on_signal);
    }
}

impl Sampler {
    /// Starts sampling a thread, as finely as it can if the thread calls MPI.
    pub fn new(recorder: &Recorder, tid: u32, calls_mpi: bool) -> Sampler {
        static PERF_EVENTS: AtomicU32 = AtomicU32::new(0);
        let sampling = recorder.settings.sampling;
        // Before Linux 5.10 a CPU timer can fire in a system call that is about to sleep.
        let timer_is_safe = || recorder.machine.kernel_version() >= Some((5, 10));
        let wants_timer =
            sampling == Sampling::Timer || sampling == Sampling::Auto && timer_is_safe();
        let wants_perf = sampling == Sampling::Auto
            && (!wants_timer || calls_mpi && !recorder.settings.summary)
            && PERF_EVENTS.fetch_add(1, Relaxed) < MOST_PERF_EVENTS;
        // A thread that blocks the signal may be about to wait for any that is pending.
        let allowed = !(calls_mpi && signals::is_blocked(SIGNAL));
        let perf_event = (allowed && wants_perf).then(|| PerfEvent::open(tid)).flatten();
        let timer = (allowed && wants_timer).then(|| Timer::create(tid)).flatten();
        if calls_mpi && perf_event.is_none() && timer.is_none() {
            recorder.note(Note::NoSampling);
        }
        let (producer, consumer) = rtrb::RingBuffer::new(RING_BYTES);
        Sampler {
            taker: UnsafeCell::new(Box::new(Taker {
                unwinder: Unwinder::default(),
                codec: Codec::default(),
                frames: [0; MOST_FRAMES],
                room: [0; SAMPLE_ROOM],
                ring: producer,
                owed: 0,
                thinned_bytes: 0,
            })),
            ring: Mutex::new(consumer),
            has_perf_event: perf_event.is_some(),
            perf_period: AtomicU32::new(FIRST_PERF_PERIOD),
            young_since: Mutex::new(Some(Instant::now())),
            sources: Mutex::new((perf_event, timer)),
        }
    }

    /// Moves the samples so far to the outbox.
    pub fn pass_on(&self, thread: u32, outbox: &mut Vec<u8>) {
        let mut ring = locked(&self.ring);
        let length = ring.slots();
        if let Some(bytes) = ring.read_chunk(length).ok().filter(|_| length > 0) {
            chunk::put(outbox, Kind::Samples, thread, &bytes.into_iter().collect::<Vec<u8>>());
        }
    }

    /// Samples less often once the thread is no longer young.
    pub fn age(&self) {
        if locked(&self.young_since).take_if(|since| since.elapsed() > YOUTH).is_some()
            && let (Some(event), _) = &*locked(&self.sources)
            && event.set_period(LATER_PERF_PERIOD)
        {
            self.perf_period.store(LATER_PERF_PERIOD, Relaxed);
        }
    }

    pub fn stop(&self) {
        *locked(&self.sources) = (None, None);
    }

    /// # Safety
    /// The caller is a signal handler on the sampled thread.
    #[allow(clippy::mut_from_ref, reason = "that is the caller's promise")]
    unsafe fn taker(&self) -> &mut Taker {
        // SAFETY: the sampling signal is blocked while any of the probe's handlers runs.
        unsafe { &mut *self.taker.get() }
    }
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler that was installed with SA_SIGINFO.
    let (details, interrupted) = unsafe { (&*info, &*context.cast::<libc::ucontext_t>()) };
    match Fired::by(details) {
        Some(fired) => {
            if let Some(thread) = registry::current().filter(|thread| thread.place() == OUTSIDE) {
                let mut work = || _ = guarded(|| take_sample(thread, fired, interrupted));
                // SAFETY: this is a handler of the probe, on that thread.
                unsafe { thread.signal_stack.run(&mut work) };
            }
        }
        // SAFETY: these are the kernel's arguments.
        None => unsafe { signals::pass_to_application(signal, info, context) },
    }
}

fn take_sample(thread: &Shared, fired: Fired, context: &libc::ucontext_t) -> Option<()> {
    let mode = recorder::mode().filter(|&mode| mode != Mode::Paused)?;
    let sampler = thread.sampler.get()?;
    let registers = Registers::interrupted(context);
    let (state, weight) = match fired {
        Fired::PerfEvent => (State::User, sampler.perf_period.load(Relaxed)),
        Fired::Timer(weight) if arch::is_after_system_call(context) => (State::Kernel, weight),
        Fired::Timer(_) if sampler.has_perf_event => return None,
        Fired::Timer(weight) => (State::User, weight),
    };
    // SAFETY: this is the thread's handler.
    let taker = unsafe { sampler.taker() };
    taker.owed = taker.owed.saturating_add(weight);
    let least = match mode {
        Mode::Totals => 4000 << (taker.thinned_bytes / THINNING_BYTES).min(10),
        _ => 0,
    };
    if taker.owed < least || taker.ring.slots() < SAMPLE_ROOM {
        return None;
    }
    let mut walk = Walk::new(registers, true, &thread.stack);
    let (depth, stop) = taker.unwinder.collect(&mut walk, &mut taker.frames, &mut |_| {});
    let (frames, weight) = (&taker.frames[..depth], std::mem::take(&mut taker.owed));
    let sample = Sample { time: clock::now(), state, weight, whole: stop == Stop::Root, frames };
    let length = taker.codec.put(sample, &mut taker.room);
    taker.ring.write_chunk_uninit(length).ok()?.fill_from_iter(taker.room.iter().copied());
    if mode == Mode::Totals {
        taker.thinned_bytes += length;
    }
    Some(())
}
