//! The points that a message passes, and the clock that is read at two of them at a time.

use std::cell::Cell;
use std::time::{Duration, Instant};

use laggard_statistics::interquartile_mean;

/// In the order in which a message passes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Send,
    UcpIn,
    UctIn,
    WriteIn,
    WriteOut,
    UctOut,
    UcpOut,
    Sent,
    /// The start of the `MPI_Test` that found the message.
    Test,
    /// The start of the call of UCP's progress that found it.
    PollIn,
    /// The start of the first system call that gave data, and the end of the last.
    ReadIn,
    ReadOut,
    /// One of Open MPI's own transports hands the message over.
    Match,
    /// UCT hands the message to UCP.
    HandlerIn,
    HandlerOut,
    PollOut,
    Received,
}

const MARK_COUNT: usize = Mark::Received as usize + 1;

/// A set of marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(pub u32);

impl Marks {
    pub const NONE: Marks = Marks(0);
    pub const ALL: Marks = Marks((1 << MARK_COUNT) - 1);
    pub const SENDING: Marks = Marks((2 << Mark::Sent as u32) - 1);
    pub const RECEIVING: Marks = Marks(Marks::ALL.0 & !Marks::SENDING.0);

    pub fn of(marks: &[Mark]) -> Marks {
        Marks(marks.iter().fold(0, |set, &mark| set | 1 << mark as u32))
    }

    #[inline(always)]
    pub fn has(self, mark: Mark) -> bool {
        self.0 & 1 << mark as u32 != 0
    }

    #[inline(always)]
    pub fn and(self, other: Marks) -> Marks {
        Marks(self.0 & other.0)
    }
}

/// The cycle counter at each mark, or zero where it was not passed.
pub type Stamps = [u64; MARK_COUNT];

// The library's own threads pass through the same hooks, and find nothing armed.
thread_local! {
    static ARMED: Cell<Marks> = const { Cell::new(Marks::NONE) };
    static STAMPS: [Cell<u64>; MARK_COUNT] = const { [const { Cell::new(0) }; MARK_COUNT] };
}

/// The cycle counter, read after all that comes before. A fence behind it too would make the
/// stretch that follows longer than it is without a timer.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn now() -> u64 {
    use std::arch::x86_64::{_mm_lfence, _rdtsc};
    // SAFETY: every x86-64 processor has these instructions.
    unsafe {
        _mm_lfence();
        _rdtsc()
    }
}

/// The generic timer. Where it is coarse, the means of many readings are not.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub fn now() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read it.
    unsafe {
        std::arch::asm!("isb", "mrs {}, cntvct_el0", "isb", out(reg) ticks, options(nostack))
    };
    ticks
}

/// Chooses the marks at which this thread reads the clock.
#[inline(always)]
pub fn arm(marks: Marks) {
    ARMED.set(marks);
}

#[inline(always)]
pub fn is_armed(mark: Mark) -> bool {
    ARMED.get().has(mark)
}

#[inline(always)]
pub fn stamp(mark: Mark) -> u64 {
    STAMPS.with(|stamps| stamps[mark as usize].get())
}

#[inline(always)]
pub fn set(mark: Mark, ticks: u64) {
    STAMPS.with(|stamps| stamps[mark as usize].set(ticks));
}

/// Says that a message is at this mark, which is stamped if it is armed.
#[inline(always)]
pub fn pass(mark: Mark) {
    if is_armed(mark) {
        set(mark, now());
    }
}

pub fn take_all() -> Stamps {
    STAMPS.with(|stamps| std::array::from_fn(|mark| stamps[mark].take()))
}

/// The mean time from one mark to another, over the messages that passed both in that order.
pub struct MarkTimer {
    from: Mark,
    to: Mark,
    ticks: u64,
    count: u64,
}

impl MarkTimer {
    pub fn new(from: Mark, to: Mark) -> MarkTimer {
        take_all();
        MarkTimer { from, to, ticks: 0, count: 0 }
    }

    /// Counts the message that has just gone by.
    #[inline(always)]
    pub fn collect(&mut self) {
        let from = stamp(self.from);
        let to = stamp(self.to);
        if from != 0 && to >= from {
            self.ticks += to - from;
            self.count += 1;
        }
        set(self.from, 0);
        set(self.to, 0);
    }

    pub fn mean_ticks(&self) -> Option<f64> {
        (self.count > 0).then(|| self.ticks as f64 / self.count as f64)
    }
}

/// The cost of the timer: what two marks with nothing between them measure.
pub fn timer_ticks() -> f64 {
    arm(std::hint::black_box(Marks::of(&[Mark::Send, Mark::Sent])));
    let trial = |_| {
        let mut interval = MarkTimer::new(Mark::Send, Mark::Sent);
        for _ in 0..64 {
            pass(Mark::Send);
            pass(Mark::Sent);
            interval.collect();
        }
        interval.mean_ticks().unwrap_or(0.0)
    };
    let trials: [f64; 8] = std::array::from_fn(trial);
    arm(Marks::NONE);
    interquartile_mean(&trials)
}

/// The cycle counter and the system's clock at one moment: of several tries, the least disturbed.
fn read_both_clocks() -> (u64, Instant) {
    let tries = (0..9).map(|_| (now(), Instant::now(), now()));
    let quickest = tries.min_by_key(|(before, _, after)| after.wrapping_sub(*before));
    let (ticks, instant, _) = quickest.expect("there are nine");
    (ticks, instant)
}

/// The length of a tick on this host.
pub fn tick_ns() -> f64 {
    /// The clocks are read some tens of nanoseconds apart, which is nothing beside this.
    const CALIBRATION: Duration = Duration::from_millis(5);
    let (first, start) = read_both_clocks();
    while start.elapsed() < CALIBRATION {}
    let (last, end) = read_both_clocks();
    (end - start).as_nanos() as f64 / last.wrapping_sub(first) as f64
}
