//! Calls while recording is paused or keeps only totals.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, Release};

use laggard_format::event::{CallRecord, Definition, Event, Mode};
use laggard_format::{Handle, Ticks};
use laggard_probe_core::guard::guarded;
use laggard_probe_core::lock::Lock;
use laggard_probe_core::pause::{Posted, Skipped};

use super::{CALLERS, Call, Thread};
use crate::entry::Function;

/// The payload of each persistent request, for the totals of the calls that start it.
static PAYLOADS: Lock<BTreeMap<u64, u64>> = Lock::new(BTreeMap::new());

/// A thread's state for calls that are not simply written.
#[derive(Default)]
pub struct Reduced {
    /// With only totals: the payload of the present call. It is known only once the library has
    /// returned, so nested calls do not mix.
    bytes_sent: u64,
    /// An event on its way to `held`.
    latest: Option<Event>,
    /// In a pause: the records of the open calls, and where each nested call's begin.
    held: Vec<CallRecord>,
    nested: Vec<usize>,
    skipped: Skipped,
    /// The events of the call that is being counted. It is kept for its memory.
    events: Vec<Event>,
}

impl Reduced {
    /// Inlined, so that an event need not be laid out in memory on the way past this.
    #[inline(always)]
    pub fn count_payload(&mut self, event: Event) {
        match event {
            Event::Sent { bytes } => self.bytes_sent += bytes,
            Event::Persistent { .. } => self.bytes_sent = 0,
            Event::Start { request } => self.bytes_sent += payload_of(request),
            _ => {}
        }
    }

    /// The event goes through a field for the same reason. As an argument it costs every call 3 ns.
    #[inline(always)]
    pub fn hold(&mut self, event: Event) {
        self.latest = Some(event);
        self.hold_latest();
    }

    #[cold]
    #[inline(never)]
    fn hold_latest(&mut self) {
        guarded(|| self.held.extend(self.latest.take().map(CallRecord::Event)));
    }

    pub fn hold_definition(&mut self, definition: Definition) {
        self.held.push(CallRecord::Definition(definition.into()));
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

    /// Counts what it can of the innermost call, and leaves of its records those that must be written.
    fn absorb(&mut self, first: usize, site: u32) {
        self.events.clear();
        for record in &self.held[first..] {
            let CallRecord::Event(event) = record else { return };
            self.events.push(*event);
        }
        self.skipped.absorb(site, &mut self.events);
        self.held.truncate(first);
        self.held.extend(self.events.iter().copied().map(CallRecord::Event));
    }
}

#[inline(never)]
fn payload_of(request: Handle) -> u64 {
    guarded(|| PAYLOADS.lock().get(&request.0).copied()).flatten().unwrap_or(0)
}

impl Thread {
    /// Records a new persistent request, and notes its payload in case detail stops.
    #[inline(never)]
    pub fn persistent(&mut self, request: Handle, partitioned: bool) {
        let payload = std::mem::take(&mut self.payload);
        guarded(|| PAYLOADS.lock().insert(request.0, payload));
        self.emit(Event::Persistent { request, partitioned });
    }

    #[inline(never)]
    pub(super) fn leave_reduced(&mut self, call: &Call, time: Ticks, function: &'static Function) {
        if self.mode == Mode::Paused {
            guarded(|| self.leave_paused(call, time));
            return;
        }
        let bytes = std::mem::take(&mut self.reduced.bytes_sent);
        if bytes > 0 {
            function.totals.bytes_sent.fetch_add(bytes, Relaxed);
        }
        function.totals.ticks.fetch_add(time.0.saturating_sub(call.entered.0), Relaxed);
        function.totals.count.fetch_add(1, Release);
    }

    fn leave_paused(&mut self, call: &Call, time: Ticks) {
        let first = self.reduced.nested.last().copied().unwrap_or(0);
        // With several callers, another thread could complete a request of this one.
        if CALLERS.load(Relaxed) == 1 {
            self.reduced.absorb(first, call.site);
        }
        if self.reduced.held.len() > first {
            // What was counted came before this call, which may also give a handle a new meaning.
            self.write_skipped();
            self.stream.enter(call.site, call.entered);
            for record in &self.reduced.held[first..] {
                match record {
                    CallRecord::Event(event) => self.stream.event(*event),
                    CallRecord::Definition(definition) => self.stream.definition(definition),
                    CallRecord::Enter(..) => {}
                }
            }
            self.stream.event(Event::Leave { time });
        }
        self.reduced.discard();
    }

    /// Writes what the pause has counted, and the receives that it has left open.
    pub(super) fn write_skipped(&mut self) {
        self.reduced.skipped.take_counts().for_each(|event| self.stream.event(event));
        for Posted { site, receive, request, .. } in self.reduced.skipped.take_open_receives() {
            self.stream.enter(site, Ticks(0));
            for event in [receive, Event::Request { request }, Event::Leave { time: Ticks(0) }] {
                self.stream.event(event);
            }
        }
    }
}
