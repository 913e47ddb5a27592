//! Replays one rank's streams of calls, its threads side by side in order of time.

mod stalls;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use laggard_format::Malformed;
use laggard_format::event::{Codec, Definition, Event, Mode, Pattern, Record};
use laggard_model::{RegionKind, Segment, Timeline};

use super::clocks::{LONGEST, Scale};
use super::communicators::Communicators;
use super::file::{RankFile, Streams};
use super::lane::{Lane, SiteId, Span};
use super::operations::{At, Operations, Timelines};
use super::sites::Sites;
use super::stacks::Namer;
use super::{Tables, locked};
use crate::OverBudget;
use crate::scope::Contents;

/// The deepest that callbacks nest MPI calls.
const MOST_NESTED: usize = 256;
/// The most segments of one thread.
const MOST_SEGMENTS: usize = 1 << 30;
/// The calls between two looks at the memory that is needed.
const CALLS_A_LOOK: usize = 1 << 16;

/// A call that has not been left. Its records begin at these places in the thread's lists.
#[derive(Clone, Copy)]
struct Open {
    site: SiteId,
    enter: i64,
    events: usize,
    definitions: usize,
}

/// One thread's stream, as far as it has been read.
pub(super) struct Strand<'a> {
    input: &'a [u8],
    codec: Codec,
    /// What the stream's own site numbers mean now.
    sites: Vec<SiteId>,
    open: Vec<Open>,
    events: Vec<Event>,
    definitions: Vec<Definition>,
    pub lane: Lane,
    /// The site of the call that the stream ends in.
    pub blocked_at: Option<SiteId>,
    /// Since when only totals were kept.
    pub totals_since: Option<i64>,
    pub is_main: bool,
    /// Whether no call has reached the window yet. The time of a later one does not tell, since the
    /// receives that a pause leaves open have none.
    is_early: bool,
}

impl Timelines for Vec<Strand<'_>> {
    fn of(&mut self, thread: u32) -> &mut Timeline {
        &mut self[thread as usize].lane.timeline
    }
}

pub(super) struct Replay<'a> {
    tables: &'a Tables,
    scale: Scale,
    pub namer: Namer<'a>,
    pub strands: Vec<Strand<'a>>,
    pub sites: Sites,
    pub operations: Operations<'a>,
    pub was_paused: bool,
    /// The ticks that are wanted.
    window: Range<i64>,
}

impl<'a> Strand<'a> {
    fn new(input: &'a [u8], scale: Scale) -> Self {
        Strand {
            input,
            codec: Codec::default(),
            sites: Vec::new(),
            open: Vec::new(),
            events: Vec::new(),
            definitions: Vec::new(),
            lane: Lane::new(scale),
            blocked_at: None,
            totals_since: None,
            is_main: false,
            is_early: true,
        }
    }

    fn site(&self, number: u32) -> Result<SiteId, Malformed> {
        self.sites.get(number as usize).copied().ok_or(Malformed)
    }
}

impl<'a> Replay<'a> {
    /// `callers` are the file's threads that made calls.
    pub fn new(
        file: &mut RankFile,
        callers: &[&'a Streams],
        tables: &'a Tables,
        scale: Scale,
    ) -> Self {
        let window =
            tables.window.as_ref().map(|window| scale.around(&window.times, tables.origin));
        let communicators = Communicators::new(tables, &file.process);
        Replay {
            tables,
            scale,
            namer: Namer::new(tables, std::mem::take(&mut file.modules)),
            strands: callers.iter().map(|streams| Strand::new(&streams.events, scale)).collect(),
            sites: Sites::default(),
            operations: Operations::new(communicators, file.process.world_size),
            was_paused: false,
            window: window.unwrap_or(i64::MIN..i64::MAX),
        }
    }

    /// Replays all calls in the order of their leaves, and says whether all records were sound.
    /// Now and then `book` is told the bytes that are left to read, and the weight so far.
    pub fn calls(
        &mut self,
        mut book: impl FnMut(u64, u64) -> Result<(), OverBudget>,
    ) -> Result<bool, OverBudget> {
        let (mut is_sound, mut count) = (true, 0);
        let mut next_leave = |replay: &mut Self, thread: usize| {
            replay.read_to_leave(thread).inspect_err(|_| is_sound = false).ok().flatten()
        };
        let first_leaves = (0..self.strands.len())
            .filter_map(|thread| Some(Reverse((next_leave(self, thread)?, thread))));
        let mut queue: BinaryHeap<_> = first_leaves.collect();
        while let Some(Reverse((mut leave, thread))) = queue.pop() {
            let others = queue.peek().map_or(i64::MAX, |next| next.0.0);
            loop {
                self.close_call(thread, leave, true);
                count += 1;
                if count % CALLS_A_LOOK == 0 {
                    let unread = self.strands.iter().map(|strand| strand.input.len() as u64).sum();
                    book(unread, self.weight())?;
                }
                let Some(next) = next_leave(self, thread) else { break };
                leave = next;
                if leave > others {
                    queue.push(Reverse((leave, thread)));
                    break;
                }
            }
        }
        Ok(is_sound)
    }

    fn weight(&self) -> u64 {
        let threads = self.strands.iter().map(|strand| Contents::of(&strand.lane.timeline));
        let messages = Contents { messages: self.operations.messages(), ..Contents::default() };
        threads.chain([messages]).map(Contents::weight).sum()
    }

    pub fn close_open_calls(&mut self) {
        for thread in 0..self.strands.len() {
            self.strands[thread].blocked_at =
                self.strands[thread].open.last().map(|open| open.site);
            while let Some(open) = self.strands[thread].open.last() {
                self.close_call(thread, open.enter.max(self.scale.last_seen()), false);
            }
        }
    }

    /// Reads a thread's stream up to the next leave of a call, and gives its time.
    #[inline]
    fn read_to_leave(&mut self, thread: usize) -> Result<Option<i64>, Malformed> {
        loop {
            let strand = &mut self.strands[thread];
            if strand.input.is_empty() {
                return Ok(None);
            }
            match strand.codec.get(&mut strand.input)? {
                Record::Enter(number, time) => {
                    if strand.open.len() >= MOST_NESTED
                        || strand.lane.timeline.activities.len() >= MOST_SEGMENTS
                    {
                        return Err(Malformed);
                    }
                    let (events, definitions) = (strand.events.len(), strand.definitions.len());
                    let (site, enter) = (strand.site(number)?, self.scale.since_start(time.0));
                    // The first call is read in any case, since it tells the main thread.
                    if enter > self.window.end
                        && strand.open.is_empty()
                        && strand.lane.last.is_some()
                    {
                        // The time up to this call is still wanted.
                        if !strand.lane.is_hidden() {
                            strand.lane.close_gap(enter, site);
                        }
                        strand.lane.last = Some((enter, site));
                        strand.input = &[];
                        return Ok(None);
                    }
                    strand.open.push(Open { site, enter, events, definitions });
                }
                Record::Event(Event::Leave { .. }) if strand.open.is_empty() => {
                    return Err(Malformed);
                }
                Record::Event(Event::Leave { time }) => {
                    return Ok(Some(self.scale.since_start(time.0)));
                }
                Record::Event(Event::Polls { site, count, ticks }) if !strand.open.is_empty() => {
                    strand.events.push(Event::Polls { site: strand.site(site)?.0, count, ticks });
                }
                Record::Event(event) if strand.open.is_empty() => self.between_calls(thread, event),
                Record::Event(event) => strand.events.push(event),
                Record::Definition(definition) => match *definition {
                    Definition::Site { site, function, frames, whole } => {
                        self.define_site(thread, site as usize, (function, frames), whole)?;
                    }
                    other => strand.definitions.push(other),
                },
            }
        }
    }

    fn between_calls(&mut self, thread: usize, event: Event) {
        let strand = &mut self.strands[thread];
        match event {
            Event::OffCpu { blocked, preempted } => strand.lane.set_off_cpu(blocked, preempted),
            Event::Switch { time, mode } => {
                let time = self.scale.since_start(time.0);
                let name =
                    if mode == Mode::Paused { "[recording paused]" } else { "[only totals]" };
                let hidden = || locked(&self.tables.tree).child(None, name, RegionKind::Unrecorded);
                strand.lane.switch(time, (mode != Mode::Detail).then(hidden));
                strand.totals_since = (mode == Mode::Totals).then_some(time);
                self.was_paused |= mode == Mode::Paused;
            }
            _ => {
                if let Some((skipped, segment)) =
                    self.operations.skipped(event).zip(strand.lane.mark())
                {
                    let is_early = strand.lane.timeline.enter(segment) < self.window.start;
                    let segment = if is_early { Segment(0) } else { segment };
                    strand.lane.timeline.skipped.push((segment, skipped));
                }
            }
        }
    }

    fn define_site(
        &mut self,
        thread: usize,
        number: usize,
        (function, frames): (String, Vec<u64>),
        whole: bool,
    ) -> Result<(), Malformed> {
        let strand = &mut self.strands[thread];
        // The definition comes before its call's time, which is the first after any new module's.
        let mut ahead = (strand.codec.clone(), strand.input);
        let ticks = match ahead.0.get(&mut ahead.1) {
            Ok(Record::Enter(_, time)) => time.0,
            _ => u64::MAX,
        };
        if number > strand.sites.len() || frames.len() > laggard_format::sample::MOST_FRAMES {
            return Err(Malformed);
        }
        let id = self.sites.id((function, frames), whole, ticks, &mut self.namer, self.tables);
        strand.sites.resize(strand.sites.len().max(number + 1), id);
        strand.sites[number] = id;
        Ok(())
    }

    /// Applies a thread's innermost open call.
    #[inline]
    fn close_call(&mut self, thread: usize, leave: i64, returned: bool) {
        let strand = &mut self.strands[thread];
        let Some(Open { site, enter, events: first, definitions }) = strand.open.pop() else {
            return;
        };
        let mut events = std::mem::take(&mut strand.events);
        let own = &events[first..];
        let span = Span { site, path: self.sites.all[site.0 as usize].path, enter, leave };
        strand.is_early &= leave < self.window.start;
        let (is_counted, is_early) = (!strand.lane.is_hidden(), strand.is_early);
        if let [Event::Polls { .. }, ..] = own {
            let (mut polls, mut inside) = (0u64, 0);
            for event in own {
                if let &Event::Polls { site, count, ticks } = event {
                    let ticks = (ticks.min(LONGEST as u64) as i64).min(leave - enter - inside);
                    self.sites.all[site as usize].add(count, ticks, 0);
                    (polls, inside) = (polls.saturating_add(count), inside + ticks);
                }
            }
            strand.lane.polls(span, polls, inside);
        } else {
            strand.is_main |= matches!(own, [Event::Collective { pattern: Pattern::Init, .. }]);
            let (segment, blocks) = strand.lane.call(span, own.first() == Some(&Event::Polled {}));
            let segment = if is_early { Segment(0) } else { segment };
            let at = At { thread: thread as u32, segment, blocks, enter, leave, is_early };
            let (mut sent, definitions) = (0, strand.definitions.split_off(definitions));
            if own.last() != Some(&Event::Failed {}) {
                for definition in definitions {
                    self.operations.define(definition, at, &mut self.strands);
                }
                sent = self.operations.apply(own, at, returned, &mut self.strands);
            }
            if is_counted {
                self.sites.all[site.0 as usize].add(1, leave - enter, sent);
            }
        }
        events.truncate(first);
        self.strands[thread].events = events;
        if is_early {
            self.strands[thread].lane.forget();
        }
    }
}
