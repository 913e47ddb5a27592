//! The two things that can signal a thread while it runs.

use std::ffi::c_int;

use super::SIGNAL;

/// Microseconds of CPU time between the first perf samples. It is no round number, so that samples do
/// not keep step with a program that runs on a timer.
pub const FIRST_PERF_PERIOD: u32 = 2731;
/// And between those of a run that has plenty. In a virtual machine one can cost 40 µs.
pub const LATER_PERF_PERIOD: u32 = 5477;
/// The timer's period. The kernel looks at it only on its ticks, and counts the rest as overruns.
const TIMER_PERIOD: u32 = 1000;

/// Marks the probe's timers among the application's.
static TIMER_MARK: u8 = 0;

/// Which source sent a signal.
#[derive(Clone, Copy)]
pub enum Fired {
    PerfEvent,
    /// With the microseconds that the sample stands for.
    Timer(u32),
}

impl Fired {
    /// `None` for a signal that is the application's.
    pub fn by(info: &libc::siginfo_t) -> Option<Fired> {
        const POLL_IN: c_int = 1;
        /// A `siginfo_t` from a timer.
        #[repr(C)]
        struct TimerInfo {
            head: [c_int; 5],
            overruns: c_int,
            value: *const u8,
        }
        // SAFETY: a `siginfo_t` is longer and as aligned, and any bytes are valid for these fields.
        let timer = unsafe { &*(info as *const libc::siginfo_t).cast::<TimerInfo>() };
        match info.si_code {
            POLL_IN => Some(Fired::PerfEvent),
            libc::SI_TIMER if std::ptr::eq(timer.value, &TIMER_MARK) => {
                Some(Fired::Timer((timer.overruns as u32 + 1).saturating_mul(TIMER_PERIOD)))
            }
            _ => None,
        }
    }
}

/// A timer on a thread's CPU clock. It covers system calls, and fires on their return.
pub struct Timer(c_int);

impl Timer {
    pub fn create(tid: u32) -> Option<Timer> {
        // How Linux numbers the scheduler's clock of one thread.
        let clock = (!(tid as c_int) << 3) | 6;
        let period = libc::timespec { tv_sec: 0, tv_nsec: i64::from(TIMER_PERIOD) * 1000 };
        let setting = libc::itimerspec { it_interval: period, it_value: period };
        let mut id: c_int = 0;
        // The system calls are made directly, since old glibc keeps them in another library.
        // SAFETY: the structures are plain data and outlive the calls.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = SIGNAL;
            event.sigev_notify_thread_id = tid as c_int;
            event.sigev_value.sival_ptr = (&raw const TIMER_MARK).cast_mut().cast();
            if libc::syscall(libc::SYS_timer_create, clock, &event, &mut id) != 0 {
                return None;
            }
            let timer = Timer(id);
            (libc::syscall(libc::SYS_timer_settime, id, 0, &setting, 0usize) == 0).then_some(timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

/// A perf event on a thread's CPU time in user mode. It needs no ring, so no locked memory.
pub struct PerfEvent {
    descriptor: c_int,
    id: Option<u64>,
}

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
    pub fn open(tid: u32) -> Option<PerfEvent> {
        const SOFTWARE: u32 = 1;
        const TASK_CLOCK: u64 = 1;
        const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 1 << 5 | 1 << 6;
        const CLOSE_ON_EXEC: usize = 1 << 3;
        const F_SETSIG: c_int = 10;
        const F_SETOWN_EX: c_int = 15;
        const F_OWNER_TID: c_int = 0;
        let attributes = Attributes {
            kind: SOFTWARE,
            size: size_of::<Attributes>() as u32,
            config: TASK_CLOCK,
            sample_period: u64::from(FIRST_PERF_PERIOD) * 1000,
            flags: EXCLUDE_KERNEL_AND_HYPERVISOR,
            wakeup_events: 1,
            ..Attributes::default()
        };
        // SAFETY: the structures outlive the calls, and the descriptor is ours.
        unsafe {
            let opened =
                libc::syscall(libc::SYS_perf_event_open, &attributes, tid, -1, -1, CLOSE_ON_EXEC);
            let descriptor = c_int::try_from(opened).ok().filter(|&descriptor| descriptor >= 0)?;
            let event = PerfEvent { descriptor, id: id_of(descriptor) };
            // The signal is chosen before any can be sent, as the default one ends the process.
            let is_ready = libc::fcntl(descriptor, F_SETSIG, SIGNAL) == 0
                && libc::fcntl(descriptor, F_SETOWN_EX, &[F_OWNER_TID, tid as c_int]) == 0
                && libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC) == 0;
            is_ready.then_some(event)
        }
    }

    /// Whether the event now fires after so many microseconds.
    pub fn set_period(&self, microseconds: u32) -> bool {
        const PERF_EVENT_IOC_PERIOD: u64 = 0x4008_2404;
        let period = u64::from(microseconds) * 1000;
        // SAFETY: the descriptor is still ours, and the request reads one word.
        self.id.is_some()
            && id_of(self.descriptor) == self.id
            && unsafe { libc::ioctl(self.descriptor, PERF_EVENT_IOC_PERIOD, &period) } == 0
    }
}

fn id_of(descriptor: c_int) -> Option<u64> {
    const PERF_EVENT_IOC_ID: u64 = 0x8008_2407;
    let mut id = 0u64;
    // SAFETY: the request writes one word.
    (unsafe { libc::ioctl(descriptor, PERF_EVENT_IOC_ID, &mut id) } == 0).then_some(id)
}

impl Drop for PerfEvent {
    fn drop(&mut self) {
        // The program may have closed the descriptor, and opened a file of its own under it.
        if id_of(self.descriptor) == self.id {
            // SAFETY: it is still ours.
            unsafe { libc::close(self.descriptor) };
        }
    }
}
