//! What a thread does as it enters and leaves an MPI call. This is the hot path.
//!
//! With a known call path and no long gap it makes no system call. It never locks, allocates or
//! panics but within a [guard](laggard_probe_core::guard), and owns nothing with a destructor.

mod caller;
mod lifetime;
mod nesting;
mod off_cpu;
mod polls;
mod reduced;
pub mod registry;
mod scratch;
mod sites;
mod stream;
pub mod team;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use laggard_format::Ticks;
use laggard_format::event::{Definition, Event, Mode};
use laggard_mpi::Mpi;
use laggard_probe_core::paths::Paths;
use laggard_probe_core::polls::Polls;
use laggard_probe_core::python::PythonPaths;
use laggard_probe_core::{clock, modules};

pub use self::caller::{Claim, follow_mode, settle, settle_all};
pub use self::lifetime::follow;
use self::off_cpu::OffCpu;
use self::reduced::Reduced;
use self::registry::Followed;
pub use self::scratch::Scratch;
use self::stream::Stream;
use crate::entry::{Frame, Function};
use crate::position::CallPosition;
use crate::recorder::Recorder;
use crate::{memory, state};

/// A gap or call of this many microseconds may hide time off the CPU, and ends a run of polls. The
/// shortest sleep that Linux grants is a little longer.
const LONG_MICROSECONDS: u64 = 50;

/// How many threads have ever called MPI.
static CALLERS: AtomicU32 = AtomicU32::new(0);

/// The state of a thread that has called MPI. It is reached through a [`Claim`].
pub struct Thread {
    pub mpi: &'static Mpi,
    pub recorder: &'static Recorder,
    followed: Arc<Followed>,
    /// The number of unloads that `paths` are right for.
    unloads: u32,
    mode: Mode,
    /// [`LONG_MICROSECONDS`] in ticks.
    long: u64,
    /// When the thread last left a call.
    left: Ticks,
    stream: Stream,
    paths: Paths,
    /// Knows those of its sites that have Python frames.
    python_paths: Option<Box<PythonPaths>>,
    polls: Polls,
    off_cpu: OffCpu,
    reduced: Reduced,
    /// What the present call's operation sends.
    payload: u64,
    /// The places of the calls that the present one is nested in.
    outer: Vec<CallPosition>,
    /// One for each depth of nesting.
    scratches: Vec<Scratch>,
}

/// A call between its enter and its leave.
#[derive(Clone, Copy)]
pub struct Call {
    /// The thread's place while the library runs.
    place: CallPosition,
    site: u32,
    entered: Ticks,
}

/// Has the compiler lay the branch that calls it out of the usual way.
#[cold]
#[inline(always)]
fn unlikely() {}

impl Thread {
    fn new(recorder: &'static Recorder, followed: Arc<Followed>) -> Thread {
        CALLERS.fetch_add(1, Relaxed);
        Thread {
            mpi: recorder.mpi,
            recorder,
            unloads: modules::unloads(),
            mode: Mode::Detail,
            long: recorder.clock.ticks_in(LONG_MICROSECONDS),
            left: clock::now(),
            stream: Stream::new(recorder, &followed),
            paths: Paths::default(),
            python_paths: None,
            polls: Polls::default(),
            off_cpu: OffCpu::new(&recorder.machine, followed.tid),
            reduced: Reduced::default(),
            payload: 0,
            outer: Vec::new(),
            scratches: Vec::new(),
            followed,
        }
    }

    /// Does, between calls, all that a new epoch can ask for. The caller is shielded.
    fn catch_up(&mut self) {
        let unloads = modules::unloads();
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.settle();
            self.paths.forget();
        }
        if let Some(mode) = state::mode().filter(|&mode| mode != self.mode) {
            self.settle();
            self.mode = mode;
            self.stream.event(Event::Switch { time: clock::now(), mode });
            self.stream.publish();
        }
        memory::variables::answer(self.recorder);
    }

    /// `None` if the probe has failed.
    #[inline(always)]
    fn begin<const POLL: bool>(&mut self, frame: &Frame, entered: Ticks) -> Option<Call> {
        let is_long = entered.0.wrapping_sub(self.left.0) > self.long;
        if self.polls.is_open() && (!POLL || is_long) {
            self.write_polls();
        }
        if is_long {
            self.after_long_gap();
        }
        let mut site = 0;
        if self.mode != Mode::Totals {
            // SAFETY: this thread's cache learns only of its own calls.
            site = match unsafe { self.paths.find(&frame.entered()) } {
                Some(site) => site,
                None => self.other_site(frame)?,
            };
            self.followed.position.set_site(self.paths.generation(), site);
        }
        if !POLL && self.mode == Mode::Detail {
            self.stream.enter(site, entered);
        }
        Some(Call { place: CallPosition::in_call(frame.address(), POLL), site, entered })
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
            return self.stream.event(event);
        }
        unlikely();
        match self.mode {
            Mode::Paused => self.reduced.hold(event),
            _ => self.reduced.count_payload(event),
        }
    }

    /// Adds a record of any length to the present call. The caller is guarded.
    pub fn define(&mut self, definition: Definition) {
        match self.mode {
            Mode::Detail => self.stream.definition(&definition),
            Mode::Totals | Mode::Counted => {}
            Mode::Paused => self.reduced.hold_definition(definition),
        }
    }

    /// Ends a call, and gives the thread's next place.
    #[inline(always)]
    fn leave(&mut self, call: &Call, time: Ticks, function: &'static Function) -> CallPosition {
        if self.mode == Mode::Detail {
            self.stream.event(Event::Leave { time });
        } else {
            unlikely();
            self.leave_reduced(call, time, function);
        }
        self.stream.publish();
        self.depart(call, time)
    }

    #[inline(always)]
    fn depart(&mut self, call: &Call, time: Ticks) -> CallPosition {
        if time.0.wrapping_sub(call.entered.0) > self.long {
            self.after_long_call();
        }
        self.left = time;
        self.enclosing_place()
    }

    /// The place that the thread has once its innermost call is over.
    #[inline(always)]
    fn enclosing_place(&mut self) -> CallPosition {
        self.outer
            .pop()
            .inspect(|_| self.followed.position.forget_site())
            .unwrap_or(CallPosition::OUTSIDE)
    }

    /// Writes what the thread has been holding back. The caller is guarded.
    fn settle(&mut self) {
        self.write_polls();
        self.write_skipped();
        self.stream.publish();
    }
}
