//! Folds a run of polls that find nothing into one call with counts.

use laggard_format::Ticks;
use laggard_format::event::{Event, Mode};

use super::{Call, Thread};
use crate::entry::Function;

/// A loop may poll at this many sites in turn and still be one run.
const MOST_SITES: usize = 16;
/// A run is written after this many long gaps' time, so that a killed job shows it.
const LONGEST_RUN: u64 = 4000;

#[derive(Clone, Copy, Default)]
struct Tally {
    site: u32,
    count: u64,
    ticks: u64,
}

/// The run of polls that is not written yet.
#[derive(Default)]
pub struct Polls {
    sites: usize,
    tallies: [Tally; MOST_SITES],
    first: Ticks,
    last: Ticks,
}

impl Polls {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.sites > 0
    }
}

impl Thread {
    /// Ends a poll that found nothing.
    #[inline]
    pub fn leave_poll(&mut self, call: &Call, time: Ticks, function: &'static Function) {
        match self.mode {
            Mode::Detail => self.fold(call, time),
            _ => self.leave_reduced(call, time, function),
        }
        self.depart(call, time);
    }

    #[inline]
    fn fold(&mut self, call: &Call, time: Ticks) {
        let polls = &mut self.polls;
        if !polls.is_open() {
            polls.first = call.entered;
        }
        let known = polls.tallies[..polls.sites].iter().position(|tally| tally.site == call.site);
        let index = known.unwrap_or_else(|| {
            polls.tallies[polls.sites] = Tally { site: call.site, count: 0, ticks: 0 };
            polls.sites += 1;
            polls.sites - 1
        });
        polls.tallies[index].count += 1;
        polls.tallies[index].ticks += time.0.saturating_sub(call.entered.0);
        polls.last = time;
        if polls.sites == MOST_SITES || time.0.wrapping_sub(polls.first.0) > LONGEST_RUN * self.long
        {
            self.write_polls();
        }
    }

    /// Begins the record of a poll that has found something.
    pub fn poll_succeeded(&mut self, call: &Call) {
        self.write_polls();
        if self.mode == Mode::Detail {
            self.stream.enter(call.site, call.entered);
        }
        self.emit(Event::Polled {});
    }

    #[inline(never)]
    pub(super) fn write_polls(&mut self) {
        let sites = std::mem::take(&mut self.polls.sites);
        let tallies = &self.polls.tallies[..sites];
        let Some(first) = tallies.first() else { return };
        self.stream.enter(first.site, self.polls.first);
        for &Tally { site, count, ticks } in tallies {
            self.stream.event(Event::Polls { site, count, ticks });
        }
        self.stream.event(Event::Leave { time: self.polls.last });
        self.stream.publish();
    }
}
