//! Samples a running thread's stack between its MPI calls.
//!
//! A sample is a [signal](crate::signals::sample) to the thread itself, whose handler walks the
//! stack. Both [sources](source) fire only while the thread runs, so no sleeping system call is
//! interrupted.
//!
//! The samples must weigh all of the thread's CPU time, or a function's time in the kernel would be
//! spread over its neighbours. A perf event covers only user mode, so beside it the timer's samples
//! count where the thread [was in the kernel](Timer::state_at). Where there is no timer, only
//! the amount of that time is known, and it gets samples without a stack.

pub mod phase;
mod source;
mod trial;

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use laggard_format::chunk::{self, Kind};
use laggard_format::event::Mode;
use laggard_format::meta::{Note, SampledRole};
use laggard_format::sample::{
    Codec, MAX_FRAMES, MAX_SAMPLE_BYTES, Sample, State, max_sample_bytes,
};
use laggard_format::settings::Sampling;
use laggard_format::team::Moment;
use laggard_probe_core::arch::Registers;
use laggard_probe_core::guard::shielded_in_handler;
use laggard_probe_core::lock::Lock;
use laggard_probe_core::unwind::{OwnStack, Walk};
use laggard_probe_core::{clock, python, sample_rate};

pub use self::source::{Fired, PerfEvent};
use self::source::{Priority, Timer};
use crate::position::{CallPosition, Position};
use crate::recorder::Recorder;
use crate::{signals, state, thread};

/// Room for the samples that the writer has not taken. It is woken once half is used, so this only
/// sets how often: rarely for the main thread, and for the others as their memory allows.
const MAIN_RING_BYTES: usize = 32 << 10;
const OTHER_RING_BYTES: usize = 4 << 10;
/// The mean time of a walk is over about this many.
const WALKS_IN_MEAN: u32 = 32;
/// While only totals are kept, a sample stands for at least this many microseconds…
const MIN_THINNED_WEIGHT: u32 = 4000;
/// …and for twice as many each time that this many bytes are written, up to ten doublings.
const THINNING_BYTES: usize = 64 << 10;

/// Between windows a sample also takes about this much in the stream of calls, to say what gap it is in.
const GAP_BYTES: usize = 10;

/// What the signal handler works with.
struct Encoder {
    codec: Codec,
    ring: rtrb::Producer<u8>,
    /// Microseconds that samples which were not kept stood for.
    owed: u32,
    thinned_bytes: usize,
    last_length: usize,
}

/// The sampling of one thread.
pub struct Sampler {
    recorder: &'static Recorder,
    encoder: UnsafeCell<Encoder>,
    ring: Lock<rtrb::Consumer<u8>>,
    /// It samples the application's code, which leaves the kernel to the timer.
    perf_event: Option<&'static PerfEvent>,
    timer: Option<Timer>,
    started: Instant,
    /// How long a walk has lately taken.
    walk_nanos: AtomicU32,
    has_fired: AtomicBool,
}

// SAFETY: only the thread's own handler uses the encoder, with its signal blocked.
unsafe impl Sync for Sampler {}

impl Sampler {
    /// Prepares to sample a thread, as finely as it can if the thread calls MPI.
    pub fn new(
        recorder: &'static Recorder,
        tid: u32,
        role: SampledRole,
        calls_mpi: bool,
    ) -> Sampler {
        let sampling =
            if signals::sample::is_held() { recorder.settings.sampling } else { Sampling::Off };
        let wants_timer = sampling == Sampling::Timer
            || sampling == Sampling::Auto && recorder.machine.has_safe_cpu_timers();
        let wants_perf =
            sampling == Sampling::Auto && (!wants_timer || calls_mpi && !recorder.settings.summary);
        let priority = Priority::of(role, calls_mpi, wants_timer);
        let perf_event = wants_perf.then(|| PerfEvent::open(tid, priority).ok()).flatten();
        let timer = wants_timer.then(|| Timer::create(tid).ok()).flatten();
        if calls_mpi && perf_event.is_none() && timer.is_none() {
            recorder.note(Note::NoSampling);
        }
        let (producer, consumer) = rtrb::RingBuffer::new(if role == SampledRole::Main {
            MAIN_RING_BYTES
        } else {
            OTHER_RING_BYTES
        });
        Sampler {
            recorder,
            encoder: UnsafeCell::new(Encoder {
                codec: Codec::default(),
                ring: producer,
                owed: 0,
                thinned_bytes: 0,
                last_length: 0,
            }),
            ring: Lock::new(consumer),
            perf_event,
            timer,
            started: Instant::now(),
            walk_nanos: AtomicU32::new(0),
            has_fired: AtomicBool::new(false),
        }
    }

    pub fn has_source(&self) -> bool {
        self.perf_event.is_some() || self.timer.is_some()
    }

    /// It comes once the thread's handler can find this sampler.
    pub fn start(&self) {
        self.perf_event.inspect(|event| event.start());
        self.timer.as_ref().inspect(|timer| timer.start());
    }

    /// It is safe in a signal handler.
    pub fn stop(&self) {
        self.perf_event.inspect(|event| event.stop());
        self.timer.as_ref().inspect(|timer| timer.stop());
    }

    /// Moves the samples so far to the outbox.
    pub fn pass_on(&self, thread: u32, outbox: &mut Vec<u8>) {
        let mut ring = self.ring.lock();
        let length = ring.slots();
        if let Some(bytes) = ring.read_chunk(length).ok().filter(|_| length > 0) {
            chunk::put(outbox, Kind::Samples, thread, &bytes.into_iter().collect::<Vec<u8>>());
        }
    }

    /// Whether the thread has run long enough for a sample since this was last asked.
    pub fn has_fired(&self) -> bool {
        self.has_fired.swap(false, Relaxed)
    }

    /// Keeps the perf event to the [rate](sample_rate) that suits the thread now.
    pub fn adapt_rate(&self) {
        let period = sample_rate::period(self.started.elapsed(), self.walk_nanos.load(Relaxed));
        self.perf_event.inspect(|event| event.set_mean_period(period));
    }

    /// A slow walk may have been the first in its code, or interrupted, so it counts only in part.
    fn note_walk(&self, ticks: u64) {
        let mean = self.walk_nanos.load(Relaxed);
        let nanos = self.recorder.clock.nanos_in(ticks).min(2 * u64::from(mean) + 10_000) as u32;
        self.walk_nanos
            .store((mean - mean / WALKS_IN_MEAN).saturating_add(nanos / WALKS_IN_MEAN), Relaxed);
    }

    /// Takes a sample if the thread runs the application.
    ///
    /// # Safety
    /// The caller is the handler of samples, on the sampled thread.
    pub unsafe fn on_signal(
        &self,
        fired: Fired,
        position: &Position,
        moment: Option<Moment>,
        context: &libc::ucontext_t,
    ) {
        let Some(mode) = state::mode() else { return self.stop() };
        let began = clock::now();
        self.has_fired.store(true, Relaxed);
        let (state, weight) = match fired {
            Fired::PerfEvent => (State::User, self.perf_event.map_or(0, PerfEvent::acknowledge)),
            Fired::Timer(weight) => {
                match self.timer.as_ref().map(|timer| timer.state_at(context)) {
                    Some(State::User) if self.perf_event.is_some() => return,
                    Some(state) => (state, weight),
                    None => return,
                }
            }
        };
        let missed = self.perf_event.filter(|_| self.timer.is_none()).map_or(0, PerfEvent::missed);
        if mode == Mode::Paused
            || position.place() != CallPosition::OUTSIDE
            || laggard_probe_core::guard::is_uninterrupted()
        {
            return;
        }
        // SAFETY: the caller's promise.
        let encoder = unsafe { &mut *self.encoder.get() };
        encoder.owed = encoder.owed.saturating_add(weight);
        let is_too_soon = mode == Mode::Counted
            && encoder.owed
                < MIN_THINNED_WEIGHT << (encoder.thinned_bytes / THINNING_BYTES).min(10);
        let least_nanos = self.recorder.least_sample_nanos(encoder.last_length + GAP_BYTES);
        // A timer cannot be slowed down without losing its view of the kernel's ticks.
        let is_too_dear = self.perf_event.is_none()
            && encoder.owed < sample_rate::affordable_period(self.walk_nanos.load(Relaxed));
        if is_too_soon
            || is_too_dear
            || u64::from(encoder.owed) < (least_nanos / 1000).min(u32::MAX.into())
        {
            return;
        }
        let written = shielded_in_handler(|| {
            if missed > 0 && mode == Mode::Detail {
                encoder.put_unplaced_kernel_time(missed, moment);
            }
            encoder.put(state, moment, Registers::interrupted(context), position)
        })
        .flatten();
        encoder.last_length = written.unwrap_or(0);
        let ticks = clock::now().0.saturating_sub(began.0);
        thread::note_sample(ticks);
        self.note_walk(ticks);
        if mode == Mode::Counted {
            encoder.thinned_bytes += written.unwrap_or(0);
        }
        if written.is_none() || encoder.ring.slots() < encoder.ring.buffer().capacity() / 2 {
            self.recorder.ask(&self.recorder.wants_samples);
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.perf_event.inspect(|event| event.give_back());
    }
}

impl Encoder {
    /// Walks the stack and writes the sample. Gives its length, or `None` if the ring has no room.
    fn put(
        &mut self,
        state: State,
        moment: Option<Moment>,
        registers: Registers,
        position: &Position,
    ) -> Option<usize> {
        let mut frames = [0; MAX_FRAMES];
        let mut stack = OwnStack::interrupted_at(registers.stack, &position.stack);
        let mut walk = Walk::from_instruction(registers);
        let walked = python::collect_running(&position.python, walk, &mut stack, &mut frames)
            .unwrap_or_else(|| walk.collect(&mut stack, &mut frames, &mut |_| {}));
        let frames = &frames[..walked.depth];
        let whole = walked.is_whole();
        let length = self.write(Sample {
            time: clock::now(),
            state,
            weight: self.owed,
            whole,
            frames,
            moment,
        })?;
        self.owed = 0;
        Some(length)
    }

    /// The loader gives a sample without frames to the function that holds the calls around it.
    fn put_unplaced_kernel_time(&mut self, weight: u32, moment: Option<Moment>) {
        let time = clock::now();
        self.write(Sample {
            time,
            state: State::Kernel,
            weight,
            whole: false,
            frames: &[],
            moment,
        });
    }

    fn write(&mut self, sample: Sample) -> Option<usize> {
        if self.ring.slots() < max_sample_bytes(sample.frames.len()) {
            return None;
        }
        let mut buffer = [0; MAX_SAMPLE_BYTES];
        let length = self.codec.put(sample, &mut buffer);
        Some(self.ring.write_chunk_uninit(length).ok()?.fill_from_iter(buffer))
    }
}
