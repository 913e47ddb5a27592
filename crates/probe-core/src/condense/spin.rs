//! Tells whether a thread whose calls are only counted does nothing but poll in vain.

use laggard_format::Ticks;
use laggard_format::event::Event;

/// Polls that found nothing, with no other call between them.
#[derive(Clone, Copy)]
pub(super) struct Spin {
    pub site: u32,
    pub start: Ticks,
    pub end: Ticks,
    pub polls: u64,
    /// The time in the polls, in the loop around them, and off the CPU.
    idle: u64,
}

impl Spin {
    /// A spin that is yet to get its first run of polls.
    pub fn new(site: u32, start: Ticks) -> Spin {
        Spin { site, start, end: start, polls: 0, idle: 0 }
    }

    /// Adds a run of polls, before which the thread was `off_cpu`. A loop may take `loop_ticks` for
    /// each poll. Gives `None` if most of the time was work after all.
    pub fn with(
        mut self,
        run: &[Event],
        end: Ticks,
        off_cpu: u64,
        loop_ticks: u64,
    ) -> Option<Spin> {
        self.end = end;
        self.idle += off_cpu;
        for event in run {
            if let &Event::Polls { count, ticks, .. } = event {
                self.polls += count;
                self.idle += ticks + count * loop_ticks;
            }
        }
        (2 * self.idle >= end.0.saturating_sub(self.start.0)).then_some(self)
    }
}
