//! When polls are one spin.
//!
//! A *spin* is a run of polls that found nothing, such as `MPI_Test` in a loop, with no work between
//! them. It counts as one call that waits. Polls between pieces of work do not wait.

use crate::Nanos;

/// The most CPU time between two polls that is only the loop around them.
pub const MAX_LOOP_NANOS: Nanos = 2_000;
/// The same where the thread also left its CPU. In a virtual machine, going to sleep and waking up
/// takes 25 to 50 µs of CPU time in the median, and about 120 µs once in a hundred times.
const MAX_WAKE_UP_NANOS: Nanos = 200_000;
/// One longer sleep after a poll or two is more likely the program's own business than a way to wait.
const MAX_SLEEP_NANOS: Nanos = 20_000_000;
/// An interrupt looks like work, but is small beside a long spin: at most its length over this.
const SPIN_TO_INTERRUPT_RATIO: Nanos = 10;

/// How a thread spent the time between a spin and its next poll.
#[derive(Clone, Copy, Debug, Default)]
pub struct PollGap {
    /// On its CPU.
    pub busy: Nanos,
    /// Off its CPU of its own accord.
    pub blocked: Nanos,
    /// Off its CPU because something else had it.
    pub preempted: Nanos,
}

impl PollGap {
    /// Whether the next poll belongs to the spin.
    ///
    /// `spun` is how long the spin has lasted, if it has surely been one. A poll or two that took
    /// long because the thread lost its CPU are not.
    #[inline]
    pub fn continues_spin(self, spun: Option<Nanos>) -> bool {
        let left_cpu = self.blocked + self.preempted > 0;
        let overhead = if left_cpu { MAX_WAKE_UP_NANOS } else { MAX_LOOP_NANOS };
        match spun {
            Some(spun) => self.busy <= overhead.max(spun / SPIN_TO_INTERRUPT_RATIO),
            None => self.busy <= overhead && self.blocked <= MAX_SLEEP_NANOS,
        }
    }
}

#[test]
fn a_slow_wake_up_does_not_end_a_spin_but_work_does() {
    let continues =
        |busy, blocked, spun| PollGap { busy, blocked, preempted: 0 }.continues_spin(spun);
    assert!(continues(120_000, 500_000, None));
    assert!(!continues(120_000, 0, None));
    assert!(continues(120_000, 0, Some(5_000_000)));
    assert!(!continues(1_000_000, 500_000, Some(5_000_000)));
    assert!(!continues(0, 50_000_000, None));
}
