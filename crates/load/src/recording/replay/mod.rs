//! Replays one rank's streams of calls into timelines and operations.
//!
//! One thread may complete a request that another made, so the threads are replayed side by side,
//! their calls in the order in which they were left.

mod builder;
mod stuck;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use laggard_format::Malformed;
use laggard_format::event::{Event, Mode};
use laggard_model::{Label, Segment, Timeline};

use self::builder::{CallSpan, TimelineBuilder};
use super::call_stream::{CallDecoder, Decoded, SiteId, is_init, is_run_of_polls};
use super::communicators::Communicators;
use super::file::{RankFile, Streams};
use super::operations::{CallContext, Operations, ThreadTimelines};
use super::scale::{TickScale, Ticks, bounded};
use super::shared::Shared;
use super::sites::Sites;
use super::stacks::Namer;
use crate::budget::{Contents, OverBudget};
use crate::lock::locked;

/// Segments are numbered in 32 bits, and one call adds up to five.
const MAX_SEGMENTS: usize = 1 << 30;
/// The memory is checked after this many calls, which fill a few megabytes.
const CALLS_PER_MEMORY_CHECK: usize = 1 << 16;

/// How far one thread's stream has been read.
pub(super) struct ThreadCursor<'a> {
    pub streams: &'a Streams,
    unread: &'a [u8],
    decoder: CallDecoder,
    /// The site of the call that the stream ends in.
    pub ends_inside: Option<SiteId>,
    /// Since when only totals were kept.
    pub totals_since: Option<Ticks>,
    pub is_main: bool,
    /// Whether no call has reached the window yet. The time of a later one does not tell, since the
    /// receives that a pause leaves open have none.
    is_early: bool,
}

impl<'a> ThreadCursor<'a> {
    fn new(streams: &'a Streams) -> Self {
        ThreadCursor {
            streams,
            unread: &streams.events,
            decoder: CallDecoder::default(),
            ends_inside: None,
            totals_since: None,
            is_main: false,
            is_early: true,
        }
    }
}

impl ThreadTimelines for Vec<TimelineBuilder> {
    #[inline]
    fn of(&mut self, thread: u32) -> &mut Timeline {
        &mut self[thread as usize].timeline
    }
}

pub(super) struct Replay<'a> {
    pub shared: &'a Shared,
    pub scale: TickScale,
    /// The time that is wanted.
    pub window: Range<Ticks>,
    pub namer: Namer<'a>,
    /// For each thread that made calls.
    pub cursors: Vec<ThreadCursor<'a>>,
    pub builders: Vec<TimelineBuilder>,
    pub sites: Sites,
    pub operations: Operations<'a>,
    pub was_paused: bool,
    /// Whether any stream could not be read to its end.
    pub is_damaged: bool,
}

impl<'a> Replay<'a> {
    pub fn new(
        file: &mut RankFile,
        threads: impl Iterator<Item = &'a Streams>,
        shared: &'a Shared,
        scale: TickScale,
    ) -> Self {
        let callers = threads.filter(|streams| !streams.events.is_empty());
        let cursors: Vec<_> = callers.map(ThreadCursor::new).collect();
        let communicators = Communicators::new(&shared.communicators, &file.process);
        Replay {
            shared,
            scale,
            window: match &shared.window {
                Some(window) => scale.around(&window.times, shared.origin),
                None => Ticks::MIN..Ticks::MAX,
            },
            namer: Namer::new(
                &shared.symbols,
                std::mem::take(&mut file.modules),
                std::mem::take(&mut file.python),
            ),
            builders: cursors.iter().map(|_| TimelineBuilder::new(scale)).collect(),
            cursors,
            sites: Sites::default(),
            operations: Operations::new(communicators, file.process.world_size),
            was_paused: false,
            is_damaged: false,
        }
    }

    /// Replays all calls that were left. Now and then `check_memory` is told how many bytes are
    /// still to be read, and how many the rank takes so far.
    pub fn replay_calls(
        &mut self,
        mut check_memory: impl FnMut(u64, u64) -> Result<(), OverBudget>,
    ) -> Result<(), OverBudget> {
        let mut queue = BinaryHeap::new();
        for thread in 0..self.cursors.len() {
            queue.extend(self.next_leave(thread).map(|leave| Reverse((leave, thread))));
        }
        let mut calls = 0;
        while let Some(Reverse((mut leave, thread))) = queue.pop() {
            let next_of_others = queue.peek().map_or(Ticks::MAX, |&Reverse((leave, _))| leave);
            loop {
                self.close_call(thread, leave, true);
                calls += 1;
                if calls % CALLS_PER_MEMORY_CHECK == 0 {
                    let unread = self.cursors.iter().map(|cursor| cursor.unread.len() as u64).sum();
                    check_memory(unread, self.estimated_bytes())?;
                }
                let Some(next) = self.next_leave(thread) else { break };
                leave = next;
                if leave > next_of_others {
                    queue.push(Reverse((leave, thread)));
                    break;
                }
            }
        }
        Ok(())
    }

    fn estimated_bytes(&self) -> u64 {
        let threads = self.builders.iter().map(|builder| Contents::of(&builder.timeline));
        let messages = Contents { messages: self.operations.messages(), ..Contents::default() };
        threads.chain([messages]).map(Contents::estimated_bytes).sum()
    }

    /// Ends the calls that were never left at the last sign of life.
    pub fn close_open_calls(&mut self) {
        for thread in 0..self.cursors.len() {
            let cursor = &mut self.cursors[thread];
            cursor.ends_inside = cursor.decoder.open_calls().last().map(|call| call.site);
            while let Some(call) = self.cursors[thread].decoder.open_calls().last() {
                let leave = self.scale.since_start(call.enter).max(self.scale.last_seen());
                self.close_call(thread, leave, false);
            }
        }
    }

    /// Reads a thread's stream up to the next leave of a call, and gives its time.
    #[inline]
    fn next_leave(&mut self, thread: usize) -> Option<Ticks> {
        self.read_to_leave(thread).unwrap_or_else(|Malformed| {
            self.is_damaged = true;
            None
        })
    }

    #[inline]
    fn read_to_leave(&mut self, thread: usize) -> Result<Option<Ticks>, Malformed> {
        loop {
            let cursor = &mut self.cursors[thread];
            let define_site = |site| self.sites.intern(site, &mut self.namer, &self.shared.tree);
            match cursor.decoder.next(&mut cursor.unread, define_site)? {
                None => return Ok(None),
                Some(Decoded::Left(time)) => return Ok(Some(self.scale.since_start(time))),
                Some(Decoded::BetweenCalls(event)) => self.between_calls(thread, event),
                Some(Decoded::Entered(call)) => {
                    let builder = &mut self.builders[thread];
                    if builder.timeline.activities.len() >= MAX_SEGMENTS {
                        cursor.decoder.close_call();
                        return Err(Malformed);
                    }
                    // The first call is read in any case, since it tells the main thread.
                    let enter = self.scale.since_start(call.enter);
                    if enter > self.window.end
                        && cursor.decoder.open_calls().len() == 1
                        && builder.last_call.is_some()
                    {
                        builder.stop_before(enter, call.site);
                        cursor.decoder.close_call();
                        cursor.unread = &[];
                        return Ok(None);
                    }
                }
            }
        }
    }

    fn between_calls(&mut self, thread: usize, event: Event) {
        let builder = &mut self.builders[thread];
        match event {
            Event::OffCpu { blocked, preempted } => {
                builder.set_off_cpu(bounded(blocked), bounded(preempted));
            }
            Event::Switch { time, mode } => {
                let time = self.scale.since_start(time.0);
                let label = match mode {
                    Mode::Detail => None,
                    Mode::Paused => Some(Label::Paused),
                    Mode::Totals | Mode::Counted => Some(Label::OnlyTotals),
                };
                let hidden = label.map(|label| locked(&self.shared.tree).labelled(None, label));
                builder.switch(time, hidden);
                self.operations.forget_windows();
                self.cursors[thread].totals_since =
                    matches!(mode, Mode::Totals | Mode::Counted).then_some(time);
                self.was_paused |= mode == Mode::Paused;
            }
            _ => {
                let skipped = self.operations.skipped(event);
                if let Some((skipped, segment)) = skipped.zip(builder.hidden_segment()) {
                    let is_early = builder.timeline.enter(segment) < self.window.start;
                    let segment = if is_early { Segment(0) } else { segment };
                    builder.timeline.skipped.push((segment, skipped));
                }
            }
        }
    }

    /// Applies a thread's innermost open call.
    #[inline]
    fn close_call(&mut self, thread: usize, leave: Ticks, has_returned: bool) {
        let cursor = &mut self.cursors[thread];
        let Some(&call) = cursor.decoder.open_calls().last() else { return };
        let enter = self.scale.since_start(call.enter);
        let span = CallSpan { site: call.site, path: self.sites[call.site].path, enter, leave };
        cursor.is_early &= leave < self.window.start;
        if is_run_of_polls(cursor.decoder.events()) {
            self.add_polls(thread, span);
        } else {
            self.add_call(thread, span, has_returned);
        }
        let cursor = &mut self.cursors[thread];
        cursor.decoder.close_call();
        if cursor.is_early {
            self.builders[thread].forget();
        }
    }

    fn add_polls(&mut self, thread: usize, span: CallSpan) {
        let mut polls = 0u64;
        let mut inside = 0;
        for event in self.cursors[thread].decoder.events() {
            if let &Event::Polls { site, count, ticks } = event {
                let ticks = bounded(ticks).min(span.leave - span.enter - inside);
                self.sites[SiteId(site)].add(count, ticks, 0);
                polls = polls.saturating_add(count);
                inside += ticks;
            }
        }
        self.builders[thread].add_polls(span, polls, inside);
    }

    #[inline]
    fn add_call(&mut self, thread: usize, mut span: CallSpan, has_returned: bool) {
        let cursor = &mut self.cursors[thread];
        let builder = &mut self.builders[thread];
        let events = cursor.decoder.events();
        cursor.is_main |= is_init(events);
        let is_counted = !builder.is_hidden();
        let is_poll = matches!(events, [Event::Polled {}, ..]);
        if is_poll && builder.ends_sleep_in_spin(span.enter) {
            span.path = locked(&self.shared.tree).after_sleep(span.path);
        }
        let (segment, blocks) = builder.add_call(span, is_poll);
        let call = CallContext {
            thread: thread as u32,
            segment: if cursor.is_early { Segment(0) } else { segment },
            site: span.site,
            blocks,
            enter: span.enter,
            leave: span.leave,
            is_early: cursor.is_early,
        };
        let mut bytes_sent = 0;
        if !matches!(events, [.., Event::Failed {}]) {
            for definition in cursor.decoder.definitions() {
                self.operations.define(definition, call, &mut self.builders);
            }
            bytes_sent = self.operations.apply(events, call, has_returned, &mut self.builders);
        }
        if is_counted {
            self.sites[span.site].add(1, span.leave - span.enter, bytes_sent);
        }
    }
}
