//! Keeps account of the communication that goes by while calls are not written.
//!
//! Messages and collectives are matched by their order, so later ones can be paired only if the
//! number of those before is known. And a later call may complete a request, or be stuck on one. So
//! operations are counted by their channel, and the calls whose effect lasts are kept until it ends.
//! [`Unwritten::write`] then puts each kept call at its place among the counts.

use std::mem::take;
use std::ops::Range;

use laggard_format::event::{Event, WindowAction};
use laggard_format::{Handle, Ticks};
use rustc_hash::{FxHashMap, FxHashSet};

use super::output::Output;
use super::persistent::PersistentRequests;
use super::plan::{Channel, MustWrite, Planner, Step};

/// Ranks whose collectives differ come to a stop within a few more.
const RECENT_COLLECTIVES: usize = 16;
/// A completion of an unknown request may end one that the file has as open, and is written. After
/// this many, each handle gets only one more: the requests are then another thread's, or inactive.
const FREE_COMPLETIONS: u32 = 256;
/// Past this many steps the plans are forgotten, so that ever new arguments cannot fill the memory.
const MAX_STEPS: usize = 1 << 14;
/// Past this many channels or handles all is written and forgotten, for the same reason.
const MAX_NUMBERS: usize = 1 << 16;

/// A call that may yet be written.
#[derive(Clone, Copy, Default)]
struct Kept {
    /// Its [`Keepable`](super::plan::Keepable).
    call: u32,
    /// How many requests it stands for, as those of finished sends share a handle. With 0 it is none.
    uses: u32,
    /// How many operations of its channel were counted before it.
    index: u64,
    enter: Ticks,
    leave: Ticks,
}

/// What one thread has not written.
#[derive(Default)]
pub(super) struct Unwritten {
    planner: Planner<Kept>,
    persistent: FxHashMap<Handle, Kept>,
    /// By window and target.
    locks: FxHashMap<(Handle, i32), Kept>,
    /// Those that have been written, and whose ends therefore must be.
    written_locks: FxHashSet<(Handle, i32)>,
    recent_collectives: [Kept; RECENT_COLLECTIVES],
    collectives: usize,
    unknown_completions: u32,
    completed_handles: FxHashSet<u32>,
    /// Whether a receive went uncounted, since another thread completed it.
    pub has_lost_count: bool,
}

impl Unwritten {
    /// The steps of a call that has returned. They hold until [`Unwritten::tidy`] says otherwise.
    pub fn plan(
        &mut self,
        site: u32,
        events: &[Event],
        persistent: &PersistentRequests,
        is_shared: bool,
    ) -> Result<Range<usize>, MustWrite> {
        let first = self.planner.steps.len();
        self.planner.plan(site, events, persistent, is_shared)?;
        Ok(first..self.planner.steps.len())
    }

    /// Takes in a call. Adds to `ends` its events that end what the file has, and must be written.
    #[inline(always)]
    pub fn run(&mut self, steps: Range<usize>, enter: Ticks, leave: Ticks, ends: &mut Vec<Event>) {
        let kept = |call, index| Kept { call, uses: 1, index, enter, leave };
        for step in steps {
            match self.planner.steps[step] {
                Step::Count { channel } => _ = self.count(channel),
                Step::Collective { channel, call } => {
                    self.collectives = (self.collectives + 1) % RECENT_COLLECTIVES;
                    self.recent_collectives[self.collectives] = kept(call, self.count(channel));
                }
                Step::Open { request, channel, call } => {
                    let new = kept(call, self.count(channel));
                    let open = self.planner.requests.value(request);
                    let earlier = *open;
                    *open = Kept { uses: earlier.uses.saturating_add(1), ..new };
                    if earlier.uses > 0 {
                        self.has_lost_count |= self.wildcard(earlier).is_some();
                    }
                }
                Step::Close { request, event } => self.close(request, event, ends),
                rare => self.run_rare(rare, kept(0, 0), ends),
            }
        }
    }

    /// Counts an operation, and gives the number of those before it.
    #[inline(always)]
    fn count(&mut self, channel: u32) -> u64 {
        let count = self.planner.channels.value(channel);
        *count += 1;
        *count - 1
    }

    #[inline(always)]
    fn wildcard(&self, kept: Kept) -> Option<Handle> {
        self.planner.calls[kept.call as usize].wildcard
    }

    #[inline(always)]
    fn close(&mut self, request: u32, event: Event, ends: &mut Vec<Event>) {
        let open = self.planner.requests.value(request);
        let kept = *open;
        open.uses = kept.uses.saturating_sub(1);
        let is_plain = matches!(event, Event::Complete { .. });
        if !(is_plain && kept.uses > 0 && self.wildcard(kept).is_none()) {
            self.close_rare(request, kept, event, ends);
        }
    }

    #[inline(never)]
    fn close_rare(&mut self, number: u32, kept: Kept, event: Event, ends: &mut Vec<Event>) {
        let was_persistent = match event {
            Event::Release { request } => self.persistent.remove(&request).is_some(),
            _ => false,
        };
        if kept.uses == 0 {
            self.unknown_completions = self.unknown_completions.saturating_add(1);
            let may_be_in_file = self.unknown_completions <= FREE_COMPLETIONS
                || matches!(event, Event::Release { .. })
                || self.completed_handles.insert(number);
            return ends.extend((may_be_in_file && !was_persistent).then_some(event));
        }
        match (event, self.wildcard(kept)) {
            (Event::Complete { peer, tag, .. }, Some(comm)) => {
                let channel = Channel::of(Event::Receive { comm, peer, tag });
                let channel = self.planner.channels.number(channel);
                self.count(channel);
            }
            (Event::Cancelled { .. }, None) => {
                let channel = self.planner.calls[kept.call as usize].channel;
                let count = self.planner.channels.value(channel);
                *count = count.saturating_sub(1);
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn run_rare(&mut self, step: Step, kept: Kept, ends: &mut Vec<Event>) {
        match step {
            Step::Persist { request, call } => {
                self.persistent.insert(request, Kept { call, ..kept });
            }
            Step::Lock { part, call } => _ = self.locks.insert(part, Kept { call, ..kept }),
            Step::Unlock { part: part @ (window, target) } => {
                self.locks.remove(&part);
                if self.written_locks.remove(&part) {
                    ends.push(Event::Access { window, target, action: WindowAction::Unlock });
                }
            }
            _ => {}
        }
    }

    /// Keeps the memory within bounds. Says whether that has cost the plans.
    pub fn tidy(&mut self, out: &mut Output) -> bool {
        let Planner { channels, requests, steps, .. } = &self.planner;
        if channels.all.len().max(requests.all.len()) >= MAX_NUMBERS {
            self.write(out, false);
            self.locks.clear();
            self.planner = Planner::default();
            return true;
        }
        let has_too_many = steps.len() >= MAX_STEPS;
        if has_too_many {
            self.forget_plans();
        }
        has_too_many
    }

    /// Only the calls that are kept stay.
    fn forget_plans(&mut self) {
        let Planner { requests, calls, steps, .. } = &mut self.planner;
        steps.clear();
        let before = take(calls);
        let open = requests.all.iter_mut().map(|(_, kept)| kept);
        let others = self.persistent.values_mut().chain(self.locks.values_mut());
        for kept in
            open.chain(others).chain(&mut self.recent_collectives).filter(|own| own.uses > 0)
        {
            calls.push(before[kept.call as usize]);
            kept.call = calls.len() as u32 - 1;
        }
    }

    /// Writes the counts and the kept calls. Only a hang needs the calls that are `for_hang`: the
    /// recent collectives, and the locks that are held.
    pub fn write(&mut self, out: &mut Output, for_hang: bool) {
        let open = self.planner.requests.all.iter_mut().map(|(_, kept)| take(kept));
        let mut kept: Vec<Kept> = open.filter(|own| own.uses > 0).collect();
        kept.extend(self.persistent.drain().map(|(_, kept)| kept));
        let recent = take(&mut self.recent_collectives);
        if for_hang {
            // The stream's time cannot go back, and a collective that seems late would move the clocks.
            kept.extend(recent.iter().filter(|own| own.uses > 0 && own.enter >= out.time()));
            self.written_locks.extend(self.locks.keys());
            kept.extend(self.locks.drain().map(|(_, kept)| kept));
        }
        self.unknown_completions = 0;
        self.completed_handles.clear();
        // A wildcard that is still open has taken none of the counted messages.
        kept.sort_by_key(|&own| (self.wildcard(own).is_some(), own.enter, own.index));
        let ordered = kept.partition_point(|&own| self.wildcard(own).is_none());
        let mut written = FxHashMap::<u32, u64>::default();
        for own in &kept[..ordered] {
            let call = self.planner.calls[own.call as usize];
            let (channel, count) = self.planner.channels.all[call.channel as usize];
            let written = written.entry(call.channel).or_default();
            // Operations before it may have been cancelled since.
            let index = own.index.min(count.saturating_sub(1)).max(*written);
            channel.skipped(index - *written).into_iter().for_each(|event| out.event(event));
            *written = index + 1;
            out.call(call.site, own.enter, &call.events(), own.leave);
        }
        for ((channel, count), number) in self.planner.channels.all.iter_mut().zip(0..) {
            let rest = take(count).saturating_sub(written.get(&number).copied().unwrap_or(0));
            channel.skipped(rest).into_iter().for_each(|event| out.event(event));
        }
        for own in &kept[ordered..] {
            let call = self.planner.calls[own.call as usize];
            out.call(call.site, own.enter, &call.events(), own.leave);
        }
    }

    /// Forgets the locks, as the reader does whenever the mode changes.
    pub fn forget_locks(&mut self) {
        self.locks.clear();
        self.written_locks.clear();
    }
}
