//! Calls while recording is paused or keeps only totals.
//!
//! Messages and collectives are matched by their order, so a pause must count what goes by. It does
//! so for the frequent kinds of call, and writes the others as usual for the reader to hide.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};

use laggard_format::event::{Definition, Event, Mode, Pattern, Record};
use laggard_format::{Handle, Ticks};
use rustc_hash::FxHashMap;

use super::{Call, Thread, registry};
use crate::entry::Function;
use crate::recorder::locked;

/// The payload of each persistent request, for the totals of the calls that start it.
static PAYLOADS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

/// What is counted in a pause.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Channel {
    Sends(Handle, i32, i32),
    Receives(Handle, i32, i32),
    Collectives(Handle),
}

/// A receive that was posted in the pause and is not complete.
struct Posted {
    order: u64,
    site: u32,
    receive: Event,
}

/// A thread's state for calls that are not simply written.
#[derive(Default)]
pub struct Reduced {
    /// The records of the open calls, and where each nested call's begin.
    held: Vec<Record>,
    nested: Vec<usize>,
    counts: FxHashMap<Channel, u64>,
    receives: FxHashMap<Handle, Posted>,
    receives_posted: u64,
    /// How many sends of the pause are open under each handle.
    sends: FxHashMap<Handle, u64>,
}

impl Reduced {
    /// Inlined, so that an event need not be laid out in memory on the way past this.
    #[inline(always)]
    pub fn hold(&mut self, event: Event) {
        self.held.push(Record::Event(event));
    }

    pub fn hold_definition(&mut self, definition: Definition) {
        self.held.push(Record::Definition(definition.into()));
    }

    /// A call begins inside another.
    pub fn nest(&mut self) {
        if !self.held.is_empty() || !self.nested.is_empty() {
            self.nested.push(self.held.len());
        }
    }

    /// Drops the innermost call's records.
    pub fn discard(&mut self) {
        self.held.truncate(self.nested.pop().unwrap_or(0));
    }

    fn innermost(&self) -> &[Record] {
        &self.held[self.nested.last().copied().unwrap_or(0)..]
    }

    fn count(&mut self, channel: Channel) {
        *self.counts.entry(channel).or_default() += 1;
    }

    /// Counts what it can of a call, and leaves in `events` what must be written.
    fn absorb(&mut self, site: u32, events: &mut Vec<Event>) {
        use Event::*;
        if matches!(events[..], [.., Persistent { .. }]) {
            return;
        }
        events.retain(|event| !matches!(event, Sent { .. } | Received { .. } | Polled {}));
        match events[..] {
            [.., Failed {}] | [Probe { .. }, Status { .. }] => {}
            [Send { comm, peer, tag } | BufferedSend { comm, peer, tag }] => {
                self.count(Channel::Sends(comm, peer, tag));
            }
            [Send { comm, peer, tag } | BufferedSend { comm, peer, tag }, Request { request }] => {
                self.count(Channel::Sends(comm, peer, tag));
                *self.sends.entry(request).or_default() += 1;
            }
            [Receive { comm, .. }, Status { peer, tag, .. }]
            | [Probe { comm, .. }, Status { peer, tag, .. }, Matched { .. }] => {
                self.count(Channel::Receives(comm, peer, tag));
            }
            [Send { comm, peer: to, tag: sent }, Receive { .. }, Status { peer, tag, .. }] => {
                self.count(Channel::Sends(comm, to, sent));
                self.count(Channel::Receives(comm, peer, tag));
            }
            [receive @ Receive { peer, .. }, Request { request }] => {
                self.receives_posted += 1;
                if peer == laggard_format::event::NO_RANK {
                    // Such requests share one handle, as finished sends do.
                    *self.sends.entry(request).or_default() += 1;
                } else {
                    self.receives
                        .insert(request, Posted { order: self.receives_posted, site, receive });
                }
            }
            [Collective { comm, pattern, .. }] if pattern != Pattern::Finalize => {
                self.count(Channel::Collectives(comm));
            }
            _ => return events.retain(|&event| !self.absorb_completion(event)),
        }
        events.clear();
    }

    fn absorb_completion(&mut self, event: Event) -> bool {
        let (Event::Complete { request, .. }
        | Event::Cancelled { request }
        | Event::Release { request }) = event
        else {
            return false;
        };
        if let Some(Posted { receive: Event::Receive { comm, peer, tag }, .. }) =
            self.receives.remove(&request)
        {
            match event {
                Event::Complete { peer, tag, .. } => self.count(Channel::Receives(comm, peer, tag)),
                Event::Release { .. } => self.count(Channel::Receives(comm, peer, tag)),
                _ => {}
            }
            return true;
        }
        let Some(open) = self.sends.get_mut(&request) else { return false };
        *open -= 1;
        if *open == 0 {
            self.sends.remove(&request);
        }
        true
    }
}

impl Thread {
    /// Records a new persistent request, and notes its payload in case detail stops.
    #[inline(never)]
    pub fn persistent(&mut self, request: Handle, partitioned: bool) {
        locked(&PAYLOADS).insert(request.0, std::mem::take(&mut self.payload));
        self.emit(Event::Persistent { request, partitioned });
    }

    #[inline(never)]
    pub(super) fn leave_reduced(&mut self, call: &Call, time: Ticks, function: &'static Function) {
        match self.mode {
            Mode::Paused => self.leave_paused(call, time),
            _ => self.add_to_totals(time.0.saturating_sub(call.entered.0), function),
        }
        self.reduced.discard();
    }

    fn add_to_totals(&self, ticks: u64, function: &Function) {
        let bytes = self.reduced.innermost().iter().fold(0, |sum, record| match record {
            Record::Event(Event::Sent { bytes }) => sum + bytes,
            Record::Event(Event::Persistent { .. }) => 0,
            Record::Event(Event::Start { request }) => {
                sum + locked(&PAYLOADS).get(&request.0).copied().unwrap_or(0)
            }
            _ => sum,
        });
        if bytes > 0 {
            function.totals.bytes_sent.fetch_add(bytes, Relaxed);
        }
        function.totals.ticks.fetch_add(ticks, Relaxed);
        function.totals.count.fetch_add(1, Release);
    }

    fn leave_paused(&mut self, call: &Call, time: Ticks) {
        let mut records = self.reduced.innermost().to_vec();
        let event =
            |record: &Record| if let Record::Event(event) = record { Some(*event) } else { None };
        let events: Option<Vec<Event>> = records.iter().map(event).collect();
        // With several callers, another thread could complete a request of this one.
        if let Some(mut events) = events.filter(|_| !registry::has_several_callers()) {
            self.reduced.absorb(call.site, &mut events);
            records = events.into_iter().map(Record::Event).collect();
        }
        if records.is_empty() {
            return;
        }
        // What was counted came before this call, which may also give a handle a new meaning.
        self.write_skipped();
        self.stream.enter(call.site, call.entered);
        for record in &records {
            match record {
                Record::Event(event) => self.stream.event(*event),
                Record::Definition(definition) => self.stream.definition(definition),
                Record::Enter(..) => {}
            }
        }
        self.stream.event(Event::Leave { time });
    }

    /// Writes what the pause has counted, and the receives that it has left open.
    pub(super) fn write_skipped(&mut self) {
        for (channel, count) in self.reduced.counts.drain() {
            self.stream.event(match channel {
                Channel::Sends(comm, peer, tag) => Event::SkippedSends { comm, peer, tag, count },
                Channel::Receives(comm, peer, tag) => {
                    Event::SkippedReceives { comm, peer, tag, count }
                }
                Channel::Collectives(comm) => Event::SkippedCollectives { comm, count },
            });
        }
        self.reduced.sends.clear();
        let mut receives: Vec<_> = self.reduced.receives.drain().collect();
        receives.sort_by_key(|(_, posted)| posted.order);
        for (request, Posted { site, receive, .. }) in receives {
            self.stream.enter(site, Ticks(0));
            for event in [receive, Event::Request { request }, Event::Leave { time: Ticks(0) }] {
                self.stream.event(event);
            }
        }
    }
}
