//! What a thread does as it enters and leaves an MPI call. This is the hot path.
//!
//! With a known call path and no long gap it makes no system call. It never locks, allocates or
//! panics but within a [guard](laggard_probe_core::guard), and owns nothing with a destructor.
//!
//! It stores the same records whatever is kept of them, and leaves the rest to the
//! [condenser](laggard_probe_core::condense). A call's time is that of the library alone, so the
//! probe's work falls in the gaps. Records then tell how much of those it took.

mod caller;
mod lifetime;
mod nesting;
mod off_cpu;
mod polls;
pub mod registry;
mod scratch;
mod sites;
mod stream;
pub mod team;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use laggard_format::event::{Definition, Event, Mode};
use laggard_format::{Handle, Ticks};
use laggard_mpi::Mpi;
use laggard_probe_core::call_cost::CallCost;
use laggard_probe_core::paths::Paths;
use laggard_probe_core::polls::Polls;
use laggard_probe_core::python::PythonPaths;
use laggard_probe_core::{clock, modules};

pub use self::caller::{Claim, follow_mode, note_sample, settle, settle_all, site_of};
pub use self::lifetime::follow;
use self::off_cpu::OffCpu;
use self::registry::Followed;
pub use self::scratch::Scratch;
use self::sites::Lookup;
use self::stream::Stream;
use crate::entry::Frame;
use crate::position::CallPosition;
use crate::recorder::Recorder;
use crate::{memory, state};

/// A gap or call of this many microseconds may hide time off the CPU, and ends a run of polls. The
/// shortest sleep that Linux grants is a little longer.
const LONG_MICROSECONDS: u64 = 50;

/// How many threads have ever called MPI.
static CALLERS: AtomicU32 = AtomicU32::new(0);

/// How many threads have ever called MPI.
pub fn callers() -> u32 {
    CALLERS.load(Relaxed)
}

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
    /// What the probe takes after it has read a call's time of entry. That time is moved on by it.
    entry_ticks: u64,
    cost: CallCost,
    /// If the present call is timed, the ticks that the probe took to enter it.
    timed: Option<u64>,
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
            off_cpu: OffCpu::new(recorder, followed.tid),
            entry_ticks: 0,
            cost: CallCost::new(recorder.clock.ticks_in(1000)),
            timed: None,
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

    /// `None` if the probe has failed. A call that is over already says when it was `entered`.
    #[inline(always)]
    fn begin<const POLL: bool>(&mut self, frame: &Frame, entered: Option<Ticks>) -> Option<Call> {
        let began = entered.unwrap_or_else(clock::now);
        let (site, lookup) = self.find_site(frame)?;
        let mut entered =
            if lookup == Lookup::Quick { began } else { entered.unwrap_or_else(clock::now) };
        if self.cost.wants_reading() && lookup != Lookup::Learnt {
            self.time_entry(began, entered);
        }
        let is_long = entered.0.wrapping_sub(self.left.0) > self.long;
        let ends_polls = self.polls.is_open() && (!POLL || is_long);
        if ends_polls {
            self.write_polls();
        }
        if is_long {
            entered = self.after_long_gap(site, entered, ends_polls);
        }
        entered.0 += self.entry_ticks;
        if !POLL {
            self.stream.enter(site, entered);
        }
        Some(Call { place: CallPosition::in_call(frame.address(), POLL), site, entered })
    }

    /// Begins to time the probe's work on a call. It `began` before the call's time of entry was read.
    #[cold]
    #[inline(never)]
    fn time_entry(&mut self, began: Ticks, entered: Ticks) {
        let now = clock::now().0;
        self.entry_ticks = self.cost.add_entry(now.saturating_sub(entered.0));
        self.timed = Some(now.saturating_sub(began.0));
        self.stream.ask_for_work();
    }

    /// Adds to the present call.
    #[inline(always)]
    pub fn emit(&mut self, event: Event) {
        self.stream.event(event);
    }

    /// Adds a record of any length to the present call. The caller is guarded.
    pub fn define(&mut self, definition: Definition) {
        self.stream.definition(&definition);
    }

    /// Records a new persistent request.
    #[inline(never)]
    pub fn persistent(&mut self, request: Handle, partitioned: bool) {
        self.emit(Event::Persistent { request, partitioned });
        // Another thread may start it, and its condenser must then know of it.
        if callers() > 1 {
            self.stream.spill(&[]);
        }
    }

    /// Ends a call, and gives the thread's next place.
    #[inline(always)]
    fn leave(&mut self, call: &Call, time: Ticks) -> CallPosition {
        self.stream.event(Event::Leave { time });
        self.stream.publish();
        self.depart(call, time)
    }

    #[inline(always)]
    fn depart(&mut self, call: &Call, time: Ticks) -> CallPosition {
        self.left = time;
        if self.stream.has_work() {
            self.work_between_calls();
        }
        let length = time.0.saturating_sub(call.entered.0);
        if length > self.long {
            self.after_long_call(call.site, length);
        }
        self.enclosing_place()
    }

    #[cold]
    #[inline(never)]
    fn work_between_calls(&mut self) {
        if let Some(before) = self.timed.take() {
            let after = clock::now().0.saturating_sub(self.left.0);
            if let Some(milliticks) = self.cost.add_reading(before + after) {
                self.stream.event(Event::CallCost { milliticks });
            }
        }
        self.stream.tidy();
    }

    /// Records that the probe has been at work in the present gap since `began`, and gives the time.
    fn book_own_time(&mut self, began: Ticks) -> Ticks {
        let now = clock::now();
        self.stream.event(Event::ProbeTime { ticks: now.0.saturating_sub(began.0) });
        now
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
        self.stream.publish();
    }
}
