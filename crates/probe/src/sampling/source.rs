//! The two things that can signal a thread while it runs. Each can be stopped from any thread, and
//! in a signal handler.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU32, AtomicU64};

use laggard_format::meta::SampledRole;
use laggard_format::sample::State;
use laggard_probe_core::sample_rate::{self, FIRST_PERIOD_MICROSECONDS};
use laggard_probe_core::sys::{self, pointer};
use laggard_probe_core::{arch, clock};

use crate::signals::sample::SIGNAL;

/// The timer's period. The kernel looks at it only on its ticks, and counts the rest as overruns.
const TIMER_PERIOD_MICROSECONDS: u32 = 1000;
/// The number of a timer or descriptor that is not there.
const NONE: c_int = -1;
/// Stands for the calling thread's id in the number of a clock.
const CALLING_THREAD: u32 = 0;

/// Which source sent a signal.
#[derive(Clone, Copy)]
pub enum Fired {
    PerfEvent,
    /// With the microseconds that the sample stands for.
    Timer(u32),
}

impl Fired {
    /// `None` for a signal that is glibc's.
    pub fn by(info: &libc::siginfo_t) -> Option<Fired> {
        const POLL_IN: c_int = 1;
        const POLL_HUP: c_int = 6;
        /// Where a timer's overruns are among the ints of a `siginfo_t`.
        const OVERRUNS: usize = 5;
        match info.si_code {
            POLL_IN | POLL_HUP => Some(Fired::PerfEvent),
            libc::SI_TIMER => {
                // SAFETY: a `siginfo_t` is longer.
                let overruns =
                    unsafe { std::ptr::from_ref(info).cast::<u32>().add(OVERRUNS).read() };
                Some(Fired::Timer(
                    overruns.saturating_add(1).saturating_mul(TIMER_PERIOD_MICROSECONDS),
                ))
            }
            _ => None,
        }
    }
}

/// The CPU clocks of a thread.
#[derive(Clone, Copy)]
enum CpuClock {
    /// Its time in user mode and in the kernel. Most kernels count that in whole ticks.
    UserAndSystem = 0,
    /// Its time in user mode, likewise.
    User = 1,
    /// The exact time that the scheduler has given it.
    Scheduler = 2,
}

impl CpuClock {
    /// How Linux numbers the clock.
    fn of(self, tid: u32) -> libc::clockid_t {
        const PER_THREAD: c_int = 4;
        (!(tid as c_int) << 3) | PER_THREAD | self as c_int
    }
}

/// Nanoseconds of a thread's CPU time, by mode.
struct Modes {
    user: i64,
    system: i64,
}

/// A thread's [`Modes`] at the last reading.
#[derive(Default)]
struct ModeCounter {
    user: AtomicI64,
    system: AtomicI64,
}

impl ModeCounter {
    /// The time since the last reading.
    fn read(&self, tid: u32) -> Modes {
        let user = clock::read(CpuClock::User.of(tid));
        let system = clock::read(CpuClock::UserAndSystem.of(tid)) - user;
        Modes {
            user: user - self.user.swap(user, Relaxed),
            system: system - self.system.swap(system, Relaxed),
        }
    }
}

/// A timer on a thread's CPU clock. If it expires in the kernel, its signal comes as the thread
/// returns, and so at the instruction that led there.
pub struct Timer {
    id: AtomicI32,
    modes: ModeCounter,
}

impl Timer {
    /// A timer that is not started, or the error number.
    pub fn create(tid: u32) -> Result<Timer, c_int> {
        let clock = CpuClock::Scheduler.of(tid);
        let mut id = NONE;
        // SAFETY: the structures are plain data and outlive the call.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = SIGNAL;
            event.sigev_notify_thread_id = tid as c_int;
            sys::call(
                libc::SYS_timer_create,
                [clock as usize, pointer(&event), pointer(&raw mut id)],
            )?;
        }
        let timer = Timer { id: id.into(), modes: ModeCounter::default() };
        timer.modes.read(tid);
        Ok(timer)
    }

    /// Where the calling thread was as the timer expired. It is for the handler of each signal.
    ///
    /// The registers show a system call, but not a fault for certain. The kernel has just charged the
    /// tick to one of the two modes, though. A kernel that measures the modes exactly has charged
    /// both, and then the registers decide, or else the larger share.
    pub fn state_at(&self, context: &libc::ucontext_t) -> State {
        let Modes { user, system } = self.modes.read(CALLING_THREAD);
        if arch::is_after_system_call(context, sys::read_memory) {
            State::Kernel
        } else if system > 0 && arch::may_be_after_fault(context) {
            State::PageFault
        } else if system > user {
            State::Kernel
        } else {
            State::User
        }
    }

    pub fn start(&self) {
        let period =
            libc::timespec { tv_sec: 0, tv_nsec: i64::from(TIMER_PERIOD_MICROSECONDS) * 1000 };
        let setting = libc::itimerspec { it_interval: period, it_value: period };
        // SAFETY: the timer is ours, and the setting outlives the call.
        let _ = unsafe {
            sys::call(
                libc::SYS_timer_settime,
                [self.id.load(Relaxed) as usize, 0, pointer(&setting)],
            )
        };
    }

    pub fn stop(&self) {
        let id = self.id.swap(NONE, Relaxed);
        if id != NONE {
            // SAFETY: the timer is ours.
            let _ = unsafe { sys::call(libc::SYS_timer_delete, [id as usize]) };
        }
    }
}

/// A perf event on a thread's CPU time in user mode. It needs no ring, so no locked memory.
pub struct PerfEvent {
    is_taken: AtomicBool,
    descriptor: AtomicI32,
    id: AtomicU64,
    /// The microseconds between its present signals, and the mean that later batches are to have.
    period: AtomicU32,
    mean_period: AtomicU32,
    signals: AtomicU32,
    modes: ModeCounter,
}

/// A perf event takes one of the job's file descriptors. Where there is a timer, only this many threads
/// that call MPI get one. Where there is none, this many are kept for such threads…
const MPI_PERF_EVENTS: usize = 4;
/// …and the others may have the limit on descriptors over this: 128 under the usual limit.
const DESCRIPTORS_PER_PERF_EVENT: u64 = 8;
const MAX_PERF_EVENTS: usize = MPI_PERF_EVENTS + 512;

static PERF_EVENTS: [PerfEvent; MAX_PERF_EVENTS] = [const { PerfEvent::closed() }; MAX_PERF_EVENTS];

/// A thread's claim to a perf event.
#[derive(Clone, Copy)]
pub enum Priority {
    /// It has a timer too.
    Refinement,
    CallsMpi,
    OpenMp,
    /// It may well be a helper that never works.
    Other,
}

impl Priority {
    pub fn of(role: SampledRole, calls_mpi: bool, has_timer: bool) -> Priority {
        match role {
            _ if has_timer => Priority::Refinement,
            _ if calls_mpi => Priority::CallsMpi,
            SampledRole::Main => Priority::CallsMpi,
            SampledRole::OpenMp => Priority::OpenMp,
            SampledRole::Other => Priority::Other,
        }
    }

    /// The events that it may take.
    fn events(self) -> &'static [PerfEvent] {
        // Half of the queue of signals stays free, even if no event's were handled.
        let by_signals = limit(libc::RLIMIT_SIGPENDING) / u64::from(2 * MAX_UNHANDLED_SIGNALS);
        let by_descriptors = limit(libc::RLIMIT_NOFILE) / DESCRIPTORS_PER_PERF_EVENT;
        let shared =
            (by_signals.min(by_descriptors) as usize).min(MAX_PERF_EVENTS - MPI_PERF_EVENTS);
        match self {
            Priority::Refinement => &PERF_EVENTS[..MPI_PERF_EVENTS],
            Priority::CallsMpi => &PERF_EVENTS[..MPI_PERF_EVENTS + shared],
            Priority::OpenMp => &PERF_EVENTS[MPI_PERF_EVENTS..][..shared],
            Priority::Other => &PERF_EVENTS[MPI_PERF_EVENTS..][..shared / 2],
        }
    }
}

/// An event's signals are queued, and where the user's queue is full the kernel sends `SIGIO`
/// instead, which ends a process. So an event may send only this many that have not been handled…
const MAX_UNHANDLED_SIGNALS: u32 = 64;
/// …and there is none under a limit on queued signals that is anywhere near that.
const MIN_SIGNAL_QUEUE: u64 = 4096;

/// The first version of `perf_event_attr`, which every kernel takes.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_events: u32,
    breakpoint_type: u32,
    breakpoint_address: u64,
}

impl PerfEvent {
    const fn closed() -> PerfEvent {
        PerfEvent {
            is_taken: AtomicBool::new(false),
            descriptor: AtomicI32::new(NONE),
            id: AtomicU64::new(0),
            period: AtomicU32::new(FIRST_PERIOD_MICROSECONDS),
            mean_period: AtomicU32::new(FIRST_PERIOD_MICROSECONDS),
            signals: AtomicU32::new(0),
            modes: ModeCounter { user: AtomicI64::new(0), system: AtomicI64::new(0) },
        }
    }

    /// An event that is not started, or the error number.
    pub fn open(tid: u32, priority: Priority) -> Result<&'static PerfEvent, c_int> {
        const F_SETSIG: usize = 10;
        const F_SETOWN_EX: usize = 15;
        const F_OWNER_TID: u32 = 0;
        if limit(libc::RLIMIT_SIGPENDING) < MIN_SIGNAL_QUEUE {
            return Err(libc::EAGAIN);
        }
        let mut events = priority.events().iter();
        let event = events.find(|event| !event.is_taken.swap(true, Acquire)).ok_or(libc::EMFILE)?;
        let descriptor = open_descriptor(tid).inspect_err(|_| event.give_back())?;
        event.period.store(FIRST_PERIOD_MICROSECONDS, Relaxed);
        event.set_mean_period(FIRST_PERIOD_MICROSECONDS);
        event.signals.store(0, Relaxed);
        event.id.store(id_of(descriptor).unwrap_or(0), Relaxed);
        event.descriptor.store(descriptor, Relaxed);
        event.modes.read(tid);
        // SAFETY: the descriptor is ours, and the owner outlives its call.
        let control = |command, argument| unsafe {
            sys::call(libc::SYS_fcntl, [descriptor as usize, command, argument])
        };
        // The signal is chosen before any can be sent, as the default one ends the process.
        let prepared = control(F_SETSIG, SIGNAL as usize)
            .and_then(|_| control(F_SETOWN_EX, pointer(&[F_OWNER_TID, tid])))
            .and_then(|_| control(libc::F_SETFL as usize, libc::O_ASYNC as usize));
        prepared.map(|_| event).inspect_err(|_| event.give_back())
    }

    pub fn start(&self) {
        self.allow_signals(MAX_UNHANDLED_SIGNALS);
    }

    /// Counts a signal as handled, and gives the microseconds that it stands for.
    pub fn acknowledge(&self) -> u32 {
        const BATCH: u32 = MAX_UNHANDLED_SIGNALS / 2;
        let elapsed = self.period.load(Relaxed);
        let handled = self.signals.fetch_add(1, Relaxed).wrapping_add(1);
        if handled.is_multiple_of(BATCH) {
            self.set_period(sample_rate::varied(self.mean_period.load(Relaxed), handled / BATCH));
            self.allow_signals(BATCH);
        }
        elapsed
    }

    /// The microseconds that the calling thread has spent in the kernel, where this event does not
    /// fire, since this was last asked.
    pub fn missed(&self) -> u32 {
        (self.modes.read(CALLING_THREAD).system / 1000).clamp(0, u32::MAX.into()) as u32
    }

    fn allow_signals(&self, count: u32) {
        const PERF_EVENT_IOC_REFRESH: usize = 0x2402;
        self.control(PERF_EVENT_IOC_REFRESH, count as usize);
    }

    /// From its next batch of signals on, it fires after about this many microseconds.
    pub fn set_mean_period(&self, microseconds: u32) {
        self.mean_period.store(microseconds, Relaxed);
    }

    fn set_period(&self, microseconds: u32) {
        const PERF_EVENT_IOC_PERIOD: usize = 0x4008_2404;
        let nanoseconds = u64::from(microseconds) * 1000;
        if self.control(PERF_EVENT_IOC_PERIOD, pointer(&nanoseconds)) {
            self.period.store(microseconds, Relaxed);
        }
    }

    fn control(&self, request: usize, argument: usize) -> bool {
        let descriptor = self.descriptor.load(Relaxed);
        // SAFETY: the descriptor is still ours, and the argument is the request's.
        self.owns(descriptor)
            && unsafe { sys::call(libc::SYS_ioctl, [descriptor as usize, request, argument]) }
                .is_ok()
    }

    /// The program may have closed the descriptor, and opened a file of its own under it.
    fn owns(&self, descriptor: c_int) -> bool {
        descriptor != NONE && id_of(descriptor).unwrap_or(0) == self.id.load(Relaxed)
    }

    pub fn stop(&self) {
        let descriptor = self.descriptor.swap(NONE, Relaxed);
        if self.owns(descriptor) {
            // SAFETY: it is still ours.
            let _ = unsafe { sys::call(libc::SYS_close, [descriptor as usize]) };
        }
    }

    /// Stops it, and lets another thread have its place.
    pub fn give_back(&self) {
        self.stop();
        self.is_taken.store(false, Release);
    }

    /// Closes a forked child's copies, which would keep its parent's events firing.
    pub fn close_in_child() {
        PERF_EVENTS.iter().filter(|event| event.is_taken.load(Relaxed)).for_each(PerfEvent::stop);
    }
}

fn limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limit has room.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit.rlim_cur
}

fn open_descriptor(tid: u32) -> Result<c_int, c_int> {
    const SOFTWARE: u32 = 1;
    const TASK_CLOCK: u64 = 1;
    const DISABLED: u64 = 1;
    const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 1 << 5 | 1 << 6;
    /// From Linux 5.13 on.
    const REMOVE_ON_EXEC: u64 = 1 << 36;
    const CLOSE_ON_EXEC: usize = 1 << 3;
    /// Any CPU, and no group.
    const ANY: usize = usize::MAX;
    let open = |flags| {
        let attributes = Attributes {
            kind: SOFTWARE,
            size: size_of::<Attributes>() as u32,
            config: TASK_CLOCK,
            sample_period: u64::from(FIRST_PERIOD_MICROSECONDS) * 1000,
            flags: DISABLED | EXCLUDE_KERNEL_AND_HYPERVISOR | flags,
            wakeup_events: 1,
            ..Attributes::default()
        };
        // SAFETY: the attributes outlive the call.
        unsafe {
            sys::call(
                libc::SYS_perf_event_open,
                [pointer(&attributes), tid as usize, ANY, ANY, CLOSE_ON_EXEC],
            )
        }
    };
    open(REMOVE_ON_EXEC).or_else(|_| open(0)).map(|descriptor| descriptor as c_int)
}

/// Linux tells it from 3.12 on.
fn id_of(descriptor: c_int) -> Option<u64> {
    const PERF_EVENT_IOC_ID: usize = 0x8008_2407;
    let mut id = 0u64;
    // SAFETY: the request writes one word.
    unsafe {
        sys::call(libc::SYS_ioctl, [descriptor as usize, PERF_EVENT_IOC_ID, pointer(&raw mut id)])
    }
    .ok()?;
    Some(id)
}
