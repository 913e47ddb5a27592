//! What a thread does as it enters and leaves an MPI call. This is the hot path: with a short gap
//! and a known call path it takes no lock, makes no system call and does not allocate.

mod current;
mod nesting;
mod off_cpu;
mod open;
mod polls;
mod reduced;
pub mod registry;
mod stream;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::compiler_fence;

use laggard_format::Ticks;
use laggard_format::event::{Definition, Event, Mode};
use laggard_format::meta::{Cause, Role};
use laggard_format::sample::MOST_FRAMES;
use laggard_mpi::Mpi;

use crate::clock;
use crate::entry::{Frame, Function};
use crate::modules::UNLOADS;
use crate::recorder::{self, EPOCH, Recorder};
use crate::stack::paths::Paths;
use crate::stack::{Registers, Walk};
use off_cpu::OffCpu;
use polls::Polls;
use reduced::Reduced;
use registry::{IN_PROBE, OUTSIDE, Shared};
use stream::Stream;

/// A gap or call of this many microseconds may hide time off the CPU, and ends a run of polls. The
/// shortest sleep that Linux grants is a little longer.
const LONG_MICROSECONDS: u64 = 50;

/// A thread that has called MPI. Only that thread uses this, while its place is [`IN_PROBE`].
pub struct Thread {
    pub mpi: &'static Mpi,
    pub recorder: &'static Recorder,
    shared: Arc<Shared>,
    /// The [`EPOCH`] that `mode` and `paths` are right for.
    epoch: u32,
    unloads: u32,
    mode: Mode,
    long: u64,
    /// When the thread last left a call.
    left: Ticks,
    stream: Stream,
    paths: Paths,
    polls: Polls,
    off_cpu: OffCpu,
    reduced: Reduced,
    /// What the present call's operation sends.
    payload: u64,
    /// The places of the calls that the present one is nested in.
    outer: Vec<usize>,
}

/// A call between its enter and its leave.
pub struct Call {
    thread: *mut Thread,
    /// The thread's place while the library runs: the address of the call's frame, plus
    /// [`Call::UNWRITTEN`] for a poll.
    place: usize,
    site: u32,
    entered: Ticks,
}

impl Call {
    const UNWRITTEN: usize = 2;
}

impl Thread {
    /// Begins a call, unless it is not to be recorded.
    #[inline(always)]
    pub fn enter<'a, const POLL: bool>(frame: &Frame) -> Option<(&'a mut Thread, Call)> {
        let mut pointer = current::get();
        // SAFETY: the pointer is this thread's own. If a signal has interrupted the probe, another
        // reference is in use, and this only reads to find that out.
        let is_usual = unsafe { pointer.as_ref() }.is_some_and(|thread| {
            thread.shared.place() == OUTSIDE && thread.epoch == EPOCH.load(Relaxed)
        });
        if !is_usual {
            pointer = Thread::admit(frame)?;
        }
        // SAFETY: the thread is not in the probe already.
        let thread = unsafe { Thread::claim(pointer) };
        let call = thread.begin::<POLL>(frame, clock::now());
        Some((thread, call))
    }

    /// Begins `MPI_Init`, after the event.
    pub fn enter_first<'a>(frame: &Frame, entered: Ticks) -> Option<(&'a mut Thread, Call)> {
        let pointer = Thread::attach(Role::Main)?;
        // SAFETY: the state was just made.
        let thread = unsafe { Thread::claim(pointer) };
        thread.left = entered;
        let call = thread.begin::<false>(frame, entered);
        Some((thread, call))
    }

    /// # Safety
    /// The pointer is the calling thread's, which is not in the probe.
    #[inline(always)]
    unsafe fn claim<'a>(pointer: *mut Thread) -> &'a mut Thread {
        // SAFETY: the caller's promise. A signal handler that calls MPI sees the place and keeps out.
        let thread = unsafe { &mut *pointer };
        thread.shared.set_place(IN_PROBE);
        compiler_fence(Acquire);
        thread
    }

    /// The calling thread's state, unless it has none or is in the probe.
    fn idle<'a>() -> Option<&'a mut Thread> {
        // SAFETY: the pointer is this thread's own.
        unsafe { current::get().as_mut() }.filter(|thread| thread.shared.place() != IN_PROBE)
    }

    /// Decides on a call that is the thread's first, follows a change of epoch, or may be nested.
    #[cold]
    fn admit(frame: &Frame) -> Option<*mut Thread> {
        recorder::mode()?;
        if current::get().is_null() {
            Thread::attach(Role::Other)?;
        }
        let thread = Thread::idle()?;
        if !thread.admit_nested(frame) {
            return None;
        }
        if thread.outer.is_empty() {
            thread.catch_up();
        }
        Some(thread)
    }

    fn attach(role: Role) -> Option<*mut Thread> {
        let recorder = Recorder::get()?;
        let shared = registry::join(role, true)?;
        let thread = Box::into_raw(Box::new(Thread {
            mpi: &recorder.mpi,
            recorder,
            epoch: 0,
            unloads: UNLOADS.load(Acquire),
            mode: Mode::Detail,
            long: clock::ticks_in(LONG_MICROSECONDS),
            left: clock::now(),
            stream: Stream::new(recorder, &shared),
            paths: Paths::default(),
            polls: Polls::default(),
            off_cpu: OffCpu::new(&recorder.machine, shared.tid),
            reduced: Reduced::default(),
            payload: 0,
            outer: Vec::new(),
            shared,
        }));
        current::set(thread);
        // SAFETY: it was just made.
        unsafe { &*thread }.shared.adopt(thread);
        Some(thread)
    }

    /// Does, between calls, all that a change of [`EPOCH`] can ask for. Nothing asks twice.
    fn catch_up(&mut self) {
        self.epoch = EPOCH.load(Acquire);
        let unloads = UNLOADS.load(Acquire);
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.settle();
            self.paths.forget();
        }
        if let Some(mode) = recorder::mode().filter(|&mode| mode != self.mode) {
            self.settle();
            self.mode = mode;
            self.stream.event(Event::Switch { time: clock::now(), mode });
            self.stream.publish();
        }
        crate::memory::variables::answer(self.recorder);
    }

    /// Makes the calling thread take on the recorder's mode now rather than at its next call.
    pub fn follow_mode() {
        if let Some(thread) = Thread::idle().filter(|thread| thread.shared.place() == OUTSIDE) {
            thread.catch_up();
        }
    }

    #[inline(always)]
    fn begin<const POLL: bool>(&mut self, frame: &Frame, entered: Ticks) -> Call {
        let is_long = entered.0.wrapping_sub(self.left.0) > self.long;
        if self.polls.is_open() && (!POLL || is_long) {
            self.write_polls();
        }
        if is_long {
            self.after_long_gap();
        }
        let mut site = 0;
        if self.mode != Mode::Totals {
            site = match self.paths.find(frame) {
                Some(site) => site,
                None => self.learn_site(frame),
            };
        }
        if !POLL && self.mode == Mode::Detail {
            self.stream.enter(site, entered);
        }
        let place = frame.address() + if POLL { Call::UNWRITTEN } else { 0 };
        Call { thread: self, place, site, entered }
    }

    #[cold]
    fn learn_site(&mut self, frame: &Frame) -> u32 {
        if self.paths.is_full() && self.outer.is_empty() {
            self.settle();
            self.paths.forget();
        }
        let (site, definition) = self.paths.learn(frame, &self.shared.stack);
        definition.inspect(|definition| self.stream.definition(definition));
        site
    }

    /// Adds to the present call.
    #[inline(always)]
    pub fn emit(&mut self, event: Event) {
        match event {
            Event::Send { .. }
            | Event::BufferedSend { .. }
            | Event::Receive { .. }
            | Event::Collective { .. } => self.payload = 0,
            Event::Sent { bytes } => self.payload = bytes,
            _ => {}
        }
        if self.mode == Mode::Detail {
            self.stream.event(event);
        } else {
            self.reduced.hold(event);
        }
    }

    /// Adds a record of any length to the present call.
    pub fn define(&mut self, definition: Definition) {
        match self.mode {
            Mode::Detail => self.stream.definition(&definition),
            _ => self.reduced.hold_definition(definition),
        }
    }

    /// Lets the library run. The writer can now see the call, should it never return.
    #[inline(always)]
    pub fn hand_over(&mut self, call: &Call) {
        self.stream.publish();
        self.shared.set_place(call.place);
    }

    /// Goes on with a call that the library has returned from.
    #[inline(always)]
    pub fn resume<'a>(call: &Call) -> Option<(&'a mut Thread, Ticks)> {
        let time = clock::now();
        // SAFETY: the state lives as long as its thread, which has just been in the library.
        let thread = unsafe { &mut *call.thread };
        if (thread.shared.place() != call.place || thread.epoch != EPOCH.load(Relaxed))
            && !thread.return_to(call)
        {
            return None;
        }
        // SAFETY: as above.
        Some((unsafe { Thread::claim(thread) }, time))
    }

    /// Ends a call.
    #[inline(always)]
    pub fn leave(&mut self, call: &Call, time: Ticks, function: &'static Function) {
        if self.mode == Mode::Detail {
            self.stream.event(Event::Leave { time });
        } else {
            self.leave_reduced(call, time, function);
        }
        self.stream.publish();
        self.depart(call, time);
    }

    #[inline(always)]
    fn depart(&mut self, call: &Call, time: Ticks) {
        if time.0.wrapping_sub(call.entered.0) > self.long {
            self.after_long_call();
        }
        self.left = time;
        let place = self.outer.pop().unwrap_or(OUTSIDE);
        self.shared.set_place(place);
    }

    /// Writes what the thread has been holding back.
    fn settle(&mut self) {
        self.write_polls();
        self.write_skipped();
        self.stream.publish();
    }

    /// Settles what can be at the end of the process, and gives the calling thread's stack.
    pub fn settle_all(cause: Cause) -> Vec<u64> {
        if cause == Cause::Finalized {
            // SAFETY: by the standard, no thread is in an MPI call during or after MPI_Finalize.
            registry::each_caller(|thread| unsafe { (*thread).settle() });
            return Vec::new();
        }
        let Some(thread) = Thread::idle() else { return Vec::new() };
        thread.settle();
        crate::modules::refresh();
        let mut frames = vec![0; MOST_FRAMES];
        let mut walk = Walk::new(Registers::here(), true, &thread.shared.stack);
        let (depth, _) = thread.paths.unwinder.collect(&mut walk, &mut frames, &mut |_| {});
        frames.truncate(depth);
        frames
    }

    /// Frees the calling thread's state, at its end.
    fn detach() {
        let pointer = current::get();
        current::set(std::ptr::null_mut());
        if !pointer.is_null() {
            // SAFETY: `attach` made it, and the registry no longer hands it out.
            unsafe { Box::from_raw(pointer) }.settle();
        }
    }
}
