//! Writes runs of polls.

use laggard_format::Ticks;
use laggard_format::event::Event;
use laggard_probe_core::polls::{Polls, Tally};

use super::{Call, Thread};
use crate::position::CallPosition;

/// A run is written after this many long gaps' time, which is 0.2 s, so that a killed job shows it.
const MAX_RUN_IN_LONG_GAPS: u64 = 4000;

impl Thread {
    /// Ends a poll that found nothing, and gives the thread's next place.
    #[inline]
    pub(super) fn leave_poll(&mut self, call: &Call, time: Ticks) -> CallPosition {
        self.polls.add(call.site, call.entered, time);
        if self.polls.is_full()
            || time.0.wrapping_sub(self.polls.first.0) > MAX_RUN_IN_LONG_GAPS * self.long
        {
            self.write_polls();
        }
        self.depart(call, time)
    }

    /// Begins the record of a poll that has found something.
    pub fn poll_succeeded(&mut self, call: &Call) {
        self.write_polls();
        self.stream.enter(call.site, call.entered);
        self.emit(Event::Polled {});
    }

    #[inline(never)]
    pub(super) fn write_polls(&mut self) {
        let Polls { first: entered, last: left, .. } = self.polls;
        let tallies = self.polls.take();
        let Some(first) = tallies.first() else { return };
        self.stream.enter(first.site, entered);
        for &Tally { site, count, ticks } in tallies {
            self.stream.event(Event::Polls { site, count, ticks });
        }
        self.stream.event(Event::Leave { time: left });
        self.stream.publish();
    }
}
