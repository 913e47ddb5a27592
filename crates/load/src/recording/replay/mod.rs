//! Replays one rank's streams of calls into timelines and operations.
//!
//! One thread may complete a request that another made, so the threads are replayed side by side,
//! their calls in the order in which they were left.

mod builder;
mod resume;
mod stuck;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use laggard_format::Malformed;
use laggard_format::event::{Event, Mode, Pattern};
use laggard_format::meta::Awaited;
use laggard_model::{Label, PathId, Piece, Segment, Skipped, Timeline};

use self::builder::{CallSpan, TimelineBuilder};
use super::attribution::Between;
use super::call_chunks::{CallChunks, ChunkFile};
use super::call_stream::{CallDecoder, Decoded, SiteId, is_init, is_run_of_polls};
use super::communicators::Communicators;
use super::file::{RankFile, Streams};
use super::index::{Indexer, Jump};
use super::operations::{CallContext, Delivery, Operations, ThreadTimelines};
use super::scale::{TickScale, Ticks, bounded};
use super::shared::Shared;
use super::sites::Sites;
use super::stacks::Namer;
use crate::budget::Contents;
use crate::lock::locked;
use crate::window::EarlyOperations;

/// Segments are numbered in 32 bits, and one call adds up to five.
const MAX_SEGMENTS: usize = 1 << 30;
/// A receive that stays open for longer listens for a rare message, which is hardly waited for.
const MAX_CALLS_TO_RESOLVE: usize = 256;

/// How far one thread's stream has been read.
#[derive(Default)]
pub(super) struct ThreadCursor {
    /// The thread's key among the file's streams.
    pub key: u32,
    pub tid: u32,
    awaited: Option<Awaited>,
    chunks: CallChunks,
    decoder: CallDecoder,
    /// The leave of the innermost open call, which has been read and is applied next.
    next_leave: Option<Ticks>,
    /// The site of the call that the stream ends in.
    pub ends_inside: Option<SiteId>,
    pub is_main: bool,
    /// Whether the last of its calls are lost, and whether the present ones are.
    ends_in_loss: bool,
    is_in_loss: bool,
    /// Whether no call has reached the window yet. The time of a later one does not tell, since the
    /// receives that a pause leaves open have none.
    is_early: bool,
}

impl ThreadCursor {
    fn new(key: u32, streams: &mut Streams) -> Self {
        ThreadCursor {
            key,
            tid: streams.tid,
            awaited: streams.awaited.take(),
            chunks: CallChunks::new(take(&mut streams.calls)),
            ends_in_loss: streams.has_lost_calls,
            is_early: true,
            ..ThreadCursor::default()
        }
    }

    fn rewind(&mut self) {
        self.chunks.rewind();
        self.is_in_loss = false;
        self.decoder = CallDecoder::default();
        self.next_leave = None;
        self.is_early = true;
    }
}

impl ThreadTimelines for Vec<TimelineBuilder> {
    #[inline]
    fn of(&mut self, thread: u32) -> &mut Timeline {
        &mut self[thread as usize].timeline
    }
}

pub(super) struct Replay {
    pub shared: Arc<Shared>,
    pub scale: TickScale,
    /// The time that is wanted.
    pub window: Range<Ticks>,
    pub namer: Namer,
    file: ChunkFile,
    /// For each thread that made calls.
    pub cursors: Vec<ThreadCursor>,
    pub builders: Vec<TimelineBuilder>,
    pub sites: Sites,
    pub operations: Operations,
    /// What the handles mean before the first call.
    predefined: Communicators,
    /// The paths that have stood for time without detail.
    pub unrecorded: Vec<PathId>,
    has_begun: bool,
    jump: Option<Jump>,
    indexer: Option<Indexer>,
    /// How many stretches of calls are lost.
    pub losses: u32,
    /// What the only one of those held, where that has been [worked out](super::repair).
    pub lost_operations: Option<Vec<Skipped>>,
    /// Without that, later operations would be matched wrongly.
    ignores_operations: bool,
    pub was_paused: bool,
    /// Whether any stream could not be decoded to its end.
    pub is_damaged: bool,
    /// Why a chunk that was sound could not be read again.
    pub read_error: Option<String>,
}

impl Replay {
    /// It takes the streams of calls, and what names their addresses, out of `file`.
    pub fn new(path: &Path, file: &mut RankFile, shared: Arc<Shared>, scale: TickScale) -> Self {
        let callers = file.threads.iter_mut().filter(|(_, streams)| streams.has_calls);
        let cursors: Vec<_> =
            callers.map(|(&key, streams)| ThreadCursor::new(key, streams)).collect();
        let predefined = Communicators::new(shared.communicators.clone(), &file.process);
        Replay {
            scale,
            window: match &shared.window {
                Some(window) => scale.around(&window.times, shared.origin),
                None => Ticks::MIN..Ticks::MAX,
            },
            namer: Namer::new(
                shared.symbols.clone(),
                take(&mut file.modules),
                take(&mut file.python),
            ),
            file: ChunkFile::new(path),
            builders: cursors.iter().map(|_| TimelineBuilder::new(scale)).collect(),
            cursors,
            sites: Sites::default(),
            operations: Operations::new(predefined.clone()),
            predefined,
            unrecorded: Vec::new(),
            has_begun: false,
            jump: None,
            indexer: None,
            losses: 0,
            lost_operations: None,
            ignores_operations: false,
            was_paused: false,
            is_damaged: false,
            read_error: None,
            shared,
        }
    }

    /// Goes back to the start. Sites, cells and communicators keep their numbers.
    pub fn rewind(&mut self) {
        self.cursors.iter_mut().for_each(ThreadCursor::rewind);
        self.builders.iter_mut().for_each(TimelineBuilder::rewind);
        self.operations = Operations::new(self.predefined.clone());
        self.has_begun = false;
        self.ignores_operations = false;
        self.read_error = None;
        self.close_file();
    }

    /// Ends the [counting](Self::count_operations), and saves the index of a sound file. Gives all
    /// operations, in no order.
    pub fn take_counts(&mut self) -> Option<Vec<Skipped>> {
        let indexer = self.indexer.take();
        let blocks = take(&mut self.operations.counts).into_blocks()?;
        if let Some(indexer) = indexer.filter(|_| self.losses == 0 && !self.is_damaged) {
            indexer.finish(self.file.path(), &blocks, &self.operations.communicators.order);
        }
        Some(sum_up(blocks))
    }

    pub fn close_file(&mut self) {
        self.file.close();
    }

    /// Replays the calls that were entered by `until`, but no more than so many. Says whether there are
    /// any more.
    ///
    /// A call that is left only after `until` can go ahead of other threads' later calls: it was given
    /// none of their requests.
    pub fn advance(&mut self, until: Ticks, mut calls: u64) -> bool {
        if !std::mem::replace(&mut self.has_begun, true) {
            (0..self.cursors.len()).for_each(|thread| self.read_next_call(thread));
        }
        let due = (0..self.cursors.len())
            .filter_map(|thread| Some(Reverse((self.due_leave(thread, until)?, thread))));
        let mut queue: BinaryHeap<_> = due.collect();
        while calls > 0
            && let Some(Reverse((mut leave, thread))) = queue.pop()
        {
            let next_of_others = queue.peek().map_or(Ticks::MAX, |&Reverse((leave, _))| leave);
            while calls > 0 {
                self.close_call(thread, leave, true);
                calls -= 1;
                self.read_next_call(thread);
                let Some(next) = self.due_leave(thread, until) else { break };
                leave = next;
                if leave > next_of_others {
                    queue.push(Reverse((leave, thread)));
                    break;
                }
            }
        }
        self.cursors.iter().any(|cursor| cursor.next_leave.is_some())
    }

    /// Replays some more calls, until the receives from any source that are new have found their senders.
    /// A send may have waited for such a receive. Says whether there are any more calls.
    pub fn resolve_wildcards(&mut self) -> bool {
        let is_new =
            |thread: u32, start: Segment| start.0 >= self.builders[thread as usize].stand_ins;
        let mut slots = self.operations.unresolved_receives(is_new);
        for _ in 0..MAX_CALLS_TO_RESOLVE {
            while slots.pop_if(|&mut slot| self.operations.is_resolved(slot)).is_some() {}
            if slots.is_empty() {
                break;
            }
            if !self.advance(Ticks::MAX, 1) {
                return false;
            }
        }
        true
    }

    /// The leave of a thread's next call, if that was entered by `until`.
    #[inline]
    fn due_leave(&self, thread: usize, until: Ticks) -> Option<Ticks> {
        let cursor = &self.cursors[thread];
        let enter = self.scale.since_start(cursor.decoder.open_calls().first()?.enter);
        cursor.next_leave.filter(|_| enter <= until)
    }

    /// The end of the last call so far, once the window has been reached.
    pub fn reached(&self) -> Option<Ticks> {
        let threads = self.cursors.iter().zip(&self.builders);
        threads
            .filter(|(cursor, _)| !cursor.is_early)
            .map(|(_, builder)| builder.last_leave())
            .max()
    }

    /// The thread that called `MPI_Init`.
    pub fn main(&self) -> Option<usize> {
        self.cursors.iter().position(|cursor| cursor.is_main)
    }

    /// Hands over all that has been replayed since the last cut, with cells for sample distributions.
    pub fn cut(&mut self, delivery: Delivery) -> Vec<Piece> {
        // What comes before the window is folded into the first segment, which must stay in its place.
        if self.reached().is_none() {
            return vec![Piece::default(); self.builders.len()];
        }
        for cursor in
            self.cursors.iter_mut().filter(|cursor| cursor.next_leave >= Some(self.window.start))
        {
            cursor.is_early = false;
        }
        let timelines = self.builders.iter_mut().map(TimelineBuilder::take_so_far).collect();
        let (mut pieces, next) = self.operations.cut(timelines, self.main().unwrap_or(0), delivery);
        for ((piece, builder), next) in pieces.iter_mut().zip(&mut self.builders).zip(next) {
            piece.stand_ins = builder.stand_ins;
            builder.go_on(next);
        }
        pieces
    }

    /// The same at the end, when all calls are closed. The main thread lasts until `end`.
    pub fn finish(&mut self, end: Ticks) -> Vec<Piece> {
        let main = self.main().unwrap_or(0);
        let mut timelines = Vec::new();
        for (thread, builder) in self.builders.iter_mut().enumerate() {
            builder.finish(if thread == main { end } else { 0 });
            timelines.push(take(&mut builder.timeline));
        }
        self.operations.finish(&mut timelines, main);
        let threads = timelines.into_iter().zip(&self.builders);
        threads
            .map(|(timeline, builder)| Piece {
                timeline,
                stand_ins: builder.stand_ins,
                open: Vec::new(),
            })
            .collect()
    }

    /// The bytes of calls that are still to be read.
    pub fn unread_bytes(&self) -> u64 {
        self.cursors.iter().map(|cursor| cursor.chunks.unread_bytes()).sum()
    }

    /// The memory that the calls since the last cut take, with their analysis.
    pub fn estimated_bytes(&self) -> u64 {
        let threads = self.builders.iter().map(|builder| Contents::of(&builder.timeline));
        let messages = Contents { messages: self.operations.messages(), ..Contents::default() };
        threads.chain([messages]).map(Contents::estimated_bytes).sum()
    }

    /// Ends the calls that were never left at the last sign of life.
    pub fn close_open_calls(&mut self) {
        for thread in 0..self.cursors.len() {
            let cursor = &mut self.cursors[thread];
            cursor.ends_inside = cursor.decoder.open_calls().last().map(|call| call.site);
            // No total has a call that was never left, so it is hidden no longer.
            if let Some(call) =
                cursor.decoder.open_calls().first().filter(|_| self.builders[thread].is_hidden())
            {
                self.builders[thread].switch(self.scale.since_start(call.enter), None);
            }
            while let Some(call) = self.cursors[thread].decoder.open_calls().last() {
                let leave = self.scale.since_start(call.enter).max(self.scale.last_seen());
                self.close_call(thread, leave, false);
            }
        }
    }

    /// Reads a thread's stream up to the next leave of a call.
    #[inline]
    fn read_next_call(&mut self, thread: usize) {
        let ThreadCursor { chunks, decoder, next_leave, .. } = &mut self.cursors[thread];
        // Past the window, the next enter ends the replay.
        let is_in_time = self.builders[thread].last_leave() < self.window.end;
        let repeat =
            chunks.decode(|input| if is_in_time { decoder.next_repeat(input) } else { Ok(None) });
        if let Ok(Some(leave)) = repeat {
            *next_leave = Some(self.scale.since_start(leave));
            return;
        }
        self.cursors[thread].next_leave =
            repeat.and_then(|_| self.read_to_leave(thread)).unwrap_or_else(|Malformed| {
                self.is_damaged = true;
                None
            });
    }

    #[inline(never)]
    fn read_to_leave(&mut self, thread: usize) -> Result<Option<Ticks>, Malformed> {
        loop {
            let cursor = &mut self.cursors[thread];
            let define_site = |site| self.sites.intern(site, &mut self.namer, &self.shared.tree);
            match cursor.chunks.decode(|input| cursor.decoder.next(input, define_site))? {
                None => {
                    if !self.read_next_chunk(thread) {
                        return Ok(None);
                    }
                }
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
                    if take(&mut cursor.is_in_loss) {
                        builder.switch(enter, None);
                    }
                    if enter > self.window.end
                        && cursor.decoder.open_calls().len() == 1
                        && builder.last_call.is_some()
                    {
                        builder.stop_before(enter, call.site);
                        cursor.decoder.close_call();
                        return Ok(None);
                    }
                }
            }
        }
    }

    fn between_calls(&mut self, thread: usize, event: Event) {
        let builder = &mut self.builders[thread];
        builder.cells.probe.note(event);
        match event {
            Event::Counted { .. } => builder.hidden_spin = None,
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
                self.unrecorded.extend(hidden.filter(|path| !self.unrecorded.contains(path)));
                builder.switch(time, hidden);
                self.cursors[thread].is_in_loss = false;
                self.operations.forget_windows();
                self.was_paused |= mode == Mode::Paused;
            }
            Event::SampledGap { before, after, start, end } => {
                let between = Between { before: SiteId(before), after: SiteId(after) };
                builder.cells.add_counted(
                    between,
                    self.scale.since_start(start.0)..self.scale.since_start(end.0),
                );
            }
            _ => {
                let skipped = self.operations.skipped(event).filter(|_| !self.ignores_operations);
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
        // The totals have those that are hidden.
        let is_counted = !self.builders[thread].is_hidden();
        for event in self.cursors[thread].decoder.events().iter().filter(|_| is_counted) {
            if let &Event::Polls { site, count, ticks } = event {
                let ticks = bounded(ticks).min(span.leave - span.enter - inside);
                if !self.cursors[thread].is_early {
                    self.sites[SiteId(site)].add(count, ticks, 0);
                }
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
        let is_counted = !builder.is_hidden() && !cursor.is_early;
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
        if self.ignores_operations
            && !matches!(events, [Event::Collective { pattern: Pattern::Finalize, .. }])
        {
            bytes_sent = events
                .iter()
                .map(|own| if let &Event::Sent { bytes } = own { bytes } else { 0 })
                .fold(0, u64::saturating_add);
        } else if !matches!(events, [.., Event::Failed {}]) {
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

fn sum_up(blocks: Vec<Vec<Skipped>>) -> Vec<Skipped> {
    let mut sums = EarlyOperations::default();
    blocks.into_iter().flatten().for_each(|own| sums.add_all(own));
    sums.into_counts().collect()
}
