//! The condenser's work on calls that are not kept in detail.

use std::mem::take;
use std::ops::Range;

use laggard_format::Ticks;
use laggard_format::event::{Event, Mode, Pattern};

use super::persistent::PersistentRequests;
use super::plan::MustWrite;
use super::repeats::{self, Repeats};
use super::spin::Spin;
use super::{Condenser, Gap, OpenCall, Surroundings, raw, sent};

/// A loop that polls may take this long between two polls, as in the analysis.
const POLL_LOOP_NANOS: f64 = 2_000.0;

/// What counting a call comes to.
#[derive(Clone)]
struct Plan {
    site: u32,
    bytes: u64,
    /// `None` if it must be written.
    steps: Option<Range<usize>>,
}

/// The plans of the calls that repeat.
#[derive(Default)]
pub(super) struct Plans {
    repeats: Repeats,
    /// By slot.
    all: Vec<Plan>,
    /// If any starts a persistent request, the [changes](PersistentRequests::changes) that it has seen.
    persistent_changes: Option<u64>,
}

impl Condenser {
    /// Counts the calls at the front of `input` while they are whole and plain, and end before
    /// `next_start`. It does what [`Condenser::leave_counted`] would, without parsing those that repeat.
    #[inline(never)]
    pub(super) fn count_whole_calls(
        &mut self,
        input: &mut &[u8],
        next_start: Ticks,
        around: &Surroundings,
    ) {
        if self.gap != Gap::default() {
            return;
        }
        if self.plans.persistent_changes.is_some_and(|seen| seen != around.persistent.changes()) {
            self.plans = Plans::default();
        }
        let mut unread = *input;
        while let Some((enter, rest)) = raw::split_enter(unread) {
            let expected = self.plans.repeats.take_expected(rest);
            let Some((slot, length)) = expected.or_else(|| self.find_plan(rest, around)) else {
                break;
            };
            let (leave, rest) =
                raw::split_time(&rest[length..]).expect("records are published whole");
            let Plan { site, bytes, steps } = self.plans.all[slot].clone();
            let Some(steps) = steps.filter(|_| leave < next_start) else { break };
            self.count(site, 1, leave.0.saturating_sub(enter.0), bytes);
            self.unwritten.run(steps, enter, leave, &mut self.events);
            if !self.events.is_empty() {
                self.out.call(site, enter, &self.events, leave);
                self.events.clear();
            }
            self.left = leave;
            self.last_site = Some(site);
            unread = rest;
        }
        if unread.len() < input.len() {
            self.note_activity(self.left);
        }
        *input = unread;
    }

    /// The slot and the length of the pattern at the front of `input`, which gets a plan if it is new.
    #[inline(never)]
    fn find_plan(&mut self, input: &[u8], around: &Surroundings) -> Option<(usize, usize)> {
        let pattern = repeats::pattern_of(input)?;
        if let Some(slot) = self.plans.repeats.take_known(pattern) {
            return Some((slot, pattern.len()));
        }
        if self.unwritten.tidy(&mut self.out) || self.plans.repeats.is_full() {
            self.plans = Plans::default();
        }
        let (site, mut rest) = raw::split_site(pattern)?;
        self.events.extend(std::iter::from_fn(|| Event::load(&mut rest)));
        if let [Event::Start { .. }, ..] = self.events[..] {
            self.plans.persistent_changes.get_or_insert(around.persistent.changes());
        }
        let steps =
            self.unwritten.plan(site, &self.events, around.persistent, around.has_other_callers);
        let bytes = payload(&self.events, around.persistent);
        self.events.clear();
        self.plans.all.push(Plan { site, bytes, steps: steps.ok() });
        self.plans.repeats.add(pattern);
        Some((self.plans.all.len() - 1, pattern.len()))
    }

    fn note_activity(&mut self, time: Ticks) {
        self.active = self.active.max(time);
        self.is_shown = false;
        self.spin = None;
    }

    /// The innermost open call has returned.
    pub(super) fn leave_counted(&mut self, call: OpenCall, time: Ticks, around: &Surroundings) {
        let is_final =
            matches!(self.events[..], [Event::Collective { pattern: Pattern::Finalize, .. }]);
        // The end of the main part is worth a window. In a summary the end of the stream stands for it.
        if is_final && self.asked == Mode::Detail && !self.is_open_written {
            self.begin_window(time, around);
        }
        if self.mode == Mode::Detail {
            return;
        }
        let gap = take(&mut self.gap);
        self.stretch.probe_milliticks += gap.probe * 1000;
        if gap.is_sampled {
            self.write_sampled_gap(call, gap, around);
        }
        self.last_site = Some(call.site);
        if let [Event::Polls { .. }, ..] = self.events[call.first_event..] {
            return self.count_polls(call, time, gap, around);
        }
        self.note_activity(time);
        self.has_finalized |= is_final;
        let bytes = payload(&self.events[call.first_event..], around.persistent);
        self.count(call.site, 1, time.0.saturating_sub(call.enter.0), bytes);
        if self.is_open_written
            || self.mode == Mode::Totals
            || is_final && self.mode == Mode::Counted
        {
            return;
        }
        if self.unwritten.tidy(&mut self.out) {
            self.plans = Plans::default();
        }
        let is_shared = around.has_other_callers;
        let steps = match self.is_counting(around) {
            true => self.unwritten.plan(call.site, &self.events, around.persistent, is_shared),
            false => Err(MustWrite),
        };
        let Ok(steps) = steps else { return self.write_hidden_open() };
        self.events.clear();
        self.unwritten.run(steps, call.enter, time, &mut self.events);
        if !self.events.is_empty() {
            self.write_open();
        }
    }

    #[inline(always)]
    fn count(&mut self, site: u32, calls: u64, ticks: u64, bytes: u64) {
        if self.asked != Mode::Paused {
            let total = &mut self.totals[usize::from(self.functions[site as usize])];
            total.count += calls;
            total.ticks += ticks;
            total.bytes_sent += bytes;
            self.stretch.calls += calls;
            self.stretch.ticks += ticks;
            self.stretch.probe_milliticks += calls * self.call_cost;
        }
    }

    fn count_polls(&mut self, call: OpenCall, end: Ticks, gap: Gap, around: &Surroundings) {
        for index in call.first_event..self.events.len() {
            if let Event::Polls { site, count, ticks } = self.events[index] {
                self.count(site, count, ticks, 0);
            }
        }
        let ticks = |nanos: f64| (nanos * around.ticks_per_nanosecond) as u64;
        let off_cpu = self.spin.map_or(0, |_| ticks((gap.blocked + gap.preempted) as f64));
        let spin = self.spin.unwrap_or(Spin::new(call.site, call.enter));
        self.spin =
            spin.with(&self.events[call.first_event..], end, off_cpu, ticks(POLL_LOOP_NANOS));
        if self.spin.is_none() {
            self.active = end;
            self.is_shown = false;
        }
    }

    /// Windows alone would have too few samples to name the functions in their gaps.
    #[cold]
    fn write_sampled_gap(&mut self, call: OpenCall, gap: Gap, around: &Surroundings) {
        let is_between_windows = self.asked == Mode::Detail && self.mode == Mode::Counted;
        if let Some(before) = self.last_site.filter(|_| is_between_windows && !self.is_open_written)
        {
            let off_cpu = (gap.blocked + gap.preempted) as f64 * around.ticks_per_nanosecond;
            // A gap with a notable part off the CPU would be taken for a long one on it.
            if off_cpu * 8.0 < call.enter.0.saturating_sub(self.left.0) as f64 {
                let before = self.out.site(before);
                let after = self.out.site(call.site);
                self.out.event(Event::SampledGap {
                    before,
                    after,
                    start: self.left,
                    end: call.enter,
                });
            }
        }
    }
}

/// The payload that a call starts. That of a persistent request counts at each start.
#[inline(always)]
fn payload(events: &[Event], persistent: &PersistentRequests) -> u64 {
    match events {
        [.., Event::Persistent { .. } | Event::Failed {}] => 0,
        [Event::Start { .. }, ..] => {
            persistent.started_by(events).iter().map(|own| own.bytes).sum()
        }
        _ => sent(events),
    }
}
