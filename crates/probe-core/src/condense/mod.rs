//! Turns what a thread's hot path has appended into its stream in the file.
//!
//! The hot path only stores [`raw`] records, the same ones whatever is kept. They come here in
//! batches: when the buffer is full, and at each turn of the writer. Each call then goes one of two ways.
//!
//! - **In detail** it is encoded, most often as a [repeat](repeats) of an earlier one.
//! - **Otherwise** it is added to the totals and to the [unwritten] communication: between the windows
//!   that the [`room`] allows, in a summary, and, without the totals, in a pause.
//!
//! Since this runs after the event, a window can begin at the gap or call that spans its start. And
//! since the writer runs it too, a thread that is stuck in a call can still be [shown](Condenser::show).
//! All of it may allocate, so the caller is guarded.

mod counting;
mod output;
mod persistent;
mod plan;
pub mod raw;
mod repeats;
pub mod room;
mod spin;
#[cfg(test)]
mod tests;
mod unwritten;

use std::mem::take;

use laggard_format::event::{Definition, Event, Mode};
use laggard_format::meta::Total;
use laggard_format::network::HELD;
use laggard_format::{Handle, Ticks};

use self::counting::Plans;
use self::output::Output;
use self::persistent::PersistentRequest;
pub use self::persistent::PersistentRequests;
use self::raw::Raw;
use self::room::Room;
use self::spin::Spin;
use self::unwritten::Unwritten;

/// A thread that has begun and ended no call for this long may be stuck.
const STALL_NANOS: f64 = 400e6;

/// What a batch depends on besides its thread.
pub struct Surroundings<'a> {
    /// What the size limit allows.
    pub room: Room,
    /// The process's.
    pub persistent: &'a PersistentRequests,
    /// Whether other threads call MPI too.
    pub has_other_callers: bool,
    /// The rate of the clock.
    pub ticks_per_nanosecond: f64,
}

/// A call that has been entered and not left.
#[derive(Clone, Copy)]
struct OpenCall {
    site: u32,
    enter: Ticks,
    /// Where its part of [`Condenser::events`] begins.
    first_event: usize,
}

/// What is known of the present gap while it is not written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Gap {
    blocked: u64,
    preempted: u64,
    probe: u64,
    is_sampled: bool,
}

/// The calls that have been counted since the stream last said so.
#[derive(Default)]
struct Stretch {
    calls: u64,
    ticks: u64,
    probe_milliticks: u64,
}

/// One thread's calls on their way to the file.
pub struct Condenser {
    out: Output,
    /// The mode that the thread has asked for, and the one that the stream is in.
    asked: Mode,
    mode: Mode,
    /// The outermost first.
    open: Vec<OpenCall>,
    /// Whether the open calls are in the stream, so that all of them must go there.
    is_open_written: bool,
    /// Those of all open calls.
    events: Vec<Event>,
    /// When the thread last left a call, and at which site if that call was only counted.
    left: Ticks,
    last_site: Option<u32>,
    /// When it last did anything but poll in vain, and whether it has been shown since.
    active: Ticks,
    is_shown: bool,
    has_finalized: bool,
    /// The size at which the present window is spent, and when it began or was last renewed.
    window_end: u64,
    window_start: Option<Ticks>,
    /// Between windows, the time up to which no start has been missed.
    examined: Ticks,
    gap: Gap,
    spin: Option<Spin>,
    unwritten: Unwritten,
    plans: Plans,
    stretch: Stretch,
    /// The last [`Event::CallCost`] of the thread, and of the stream.
    call_cost: u64,
    written_call_cost: u64,
    totals: Vec<Total>,
    /// For each site, its function's place in `totals`.
    functions: Vec<u16>,
}

impl Condenser {
    /// For the thread with this number in the file.
    pub fn new(thread: u32) -> Condenser {
        Condenser {
            out: Output::new(thread),
            asked: Mode::Detail,
            mode: Mode::Detail,
            open: Vec::new(),
            is_open_written: false,
            events: Vec::new(),
            left: Ticks(0),
            last_site: None,
            active: Ticks(0),
            is_shown: false,
            has_finalized: false,
            window_end: 0,
            window_start: None,
            examined: Ticks(0),
            gap: Gap::default(),
            spin: None,
            unwritten: Unwritten::default(),
            plans: Plans::default(),
            stretch: Stretch::default(),
            call_cost: 0,
            written_call_cost: 0,
            totals: Vec::new(),
            functions: Vec::new(),
        }
    }

    /// Takes in whole [`raw`] records. The last call need not have ended.
    pub fn add(&mut self, mut input: &[u8], around: &Surroundings) {
        let mut next_start = self.next_start(around);
        loop {
            if self.mode == Mode::Detail && self.open.is_empty() {
                let limit = self.detail_limit(around);
                self.left = self.out.whole_calls(&mut input, limit).unwrap_or(self.left);
            } else if self.is_counting(around) && self.open.is_empty() {
                self.count_whole_calls(&mut input, next_start, around);
            }
            match raw::load(&mut input) {
                None => break,
                Some(Raw::Enter(site, time)) => {
                    if self.mode == Mode::Detail && self.open.is_empty() {
                        self.end_window_if_spent(time, around);
                        next_start = self.next_start(around);
                    }
                    self.enter(site, time);
                }
                Some(Raw::Event(Event::Leave { time })) => {
                    if time >= next_start && self.mode != Mode::Detail && !self.is_open_written {
                        self.begin_window(time, around);
                    }
                    self.leave(time, around);
                }
                Some(Raw::Event(Event::Switch { time, mode })) => {
                    self.asked = mode;
                    self.switch(time, mode, around);
                    next_start = self.next_start(around);
                }
                Some(Raw::Event(event)) => self.event(event, around),
                Some(Raw::Definition(definition)) => self.define(definition),
                Some(Raw::Sampled) => self.gap.is_sampled = self.mode != Mode::Detail,
            }
        }
        if self.left < next_start {
            self.examined = self.examined.max(self.left);
        }
        if around.room == Room::None && self.open.is_empty() {
            self.switch(self.left, Mode::Totals, around);
        }
    }

    /// Writes what explains a hang, if the thread has stood still until `now`. If this `is_last`, at
    /// least the counts are written, since another rank may yet hang.
    pub fn show(&mut self, now: Ticks, is_last: bool, around: &Surroundings) {
        let stall = (STALL_NANOS * around.ticks_per_nanosecond) as u64;
        let is_stalled = now.0.saturating_sub(self.active.0) >= stall;
        if self.mode == Mode::Detail || self.is_open_written || !(is_stalled || is_last) {
            return;
        }
        if self.mode == Mode::Totals {
            return self.write_stretch();
        }
        if !self.is_shown || is_last {
            self.is_shown = true;
            self.write_unwritten(!self.has_finalized);
        }
        if !self.open.is_empty() {
            if now >= self.next_start(around) {
                self.begin_window(now, around);
            }
            self.write_open();
        } else if let Some(Spin { site, start, end, polls, .. }) = self.spin {
            self.out.call(site, start, &[Event::Polls { site, count: polls, ticks: 0 }], end);
        }
    }

    /// The chunks that are ready. The caller takes them out.
    pub fn chunks(&mut self) -> &mut Vec<u8> {
        self.out.chunks()
    }

    /// Takes the totals of the calls that were only counted.
    pub fn take_totals(&mut self) -> Vec<Total> {
        let counted = self.totals.iter_mut().filter(|own| own.count > 0 && own.function != HELD);
        let take = |own: &mut Total| Total {
            function: own.function.clone(),
            count: take(&mut own.count),
            ticks: take(&mut own.ticks),
            bytes_sent: take(&mut own.bytes_sent),
        };
        counted.map(take).collect()
    }

    /// Whether a message could not be counted, so that later ones may be paired wrongly.
    pub fn has_lost_count(&self) -> bool {
        self.unwritten.has_lost_count
    }

    /// Whether calls are counted by their plans. A pause has no size to keep to, so there those of
    /// several threads are written, and requests can pass from one to another.
    fn is_counting(&self, around: &Surroundings) -> bool {
        self.mode == Mode::Counted || self.mode == Mode::Paused && !around.has_other_callers
    }

    /// The size up to which calls are written in detail without another thought.
    fn detail_limit(&self, around: &Surroundings) -> u64 {
        if around.room == Room::All { u64::MAX } else { self.window_end }
    }

    /// When the next window starts, if the thread is waiting for one.
    fn next_start(&self, around: &Surroundings) -> Ticks {
        match (around.room, self.asked, self.mode) {
            (Room::Windows(windows), Mode::Detail, Mode::Counted) => {
                windows.start_after(self.examined)
            }
            _ => Ticks(u64::MAX),
        }
    }

    /// A call is about to be entered at `time`.
    fn end_window_if_spent(&mut self, time: Ticks, around: &Surroundings) {
        match around.room {
            Room::All => {}
            Room::None => self.switch(time, Mode::Totals, around),
            Room::Windows(_) if self.out.size() < self.window_end => {}
            Room::Windows(windows) => {
                if self.window_start.is_none_or(|start| windows.start_after(start) <= time) {
                    self.window_start = Some(time);
                    self.window_end = self.out.size() + windows.bytes;
                } else {
                    self.switch(time, Mode::Counted, around);
                }
            }
        }
    }

    /// A start has passed by `time`. The window takes in the open call, and the gap before it.
    #[cold]
    fn begin_window(&mut self, time: Ticks, around: &Surroundings) {
        let Room::Windows(windows) = around.room else { return };
        let Gap { blocked, preempted, probe, .. } = take(&mut self.gap);
        self.switch(self.left, Mode::Detail, around);
        self.window_start = Some(time);
        self.window_end = self.out.size() + windows.bytes;
        if blocked + preempted > 0 {
            self.out.event(Event::OffCpu { blocked, preempted });
        }
        if probe > 0 {
            self.out.event(Event::ProbeTime { ticks: probe });
        }
        self.write_open();
    }

    fn switch(&mut self, time: Ticks, wanted: Mode, around: &Surroundings) {
        let mode = if around.room == Room::None { Mode::Totals } else { wanted };
        if mode == self.mode {
            return;
        }
        if self.mode != Mode::Detail {
            self.write_unwritten(false);
        }
        self.unwritten.forget_locks();
        self.out.event(Event::Switch { time, mode });
        self.mode = mode;
        self.examined = time;
        self.active = time;
        self.gap = Gap::default();
        self.last_site = None;
        self.spin = None;
        self.write_call_cost();
    }

    fn write_call_cost(&mut self) {
        if self.mode == Mode::Detail && self.written_call_cost != self.call_cost {
            self.written_call_cost = self.call_cost;
            self.out.event(Event::CallCost { milliticks: self.call_cost });
        }
    }

    fn write_unwritten(&mut self, for_hang: bool) {
        self.unwritten.write(&mut self.out, for_hang);
        self.write_stretch();
    }

    fn write_stretch(&mut self) {
        let Stretch { calls, ticks, probe_milliticks } = take(&mut self.stretch);
        if calls > 0 {
            self.out.event(Event::Counted { calls, ticks, probe: probe_milliticks / 1000 });
        }
    }

    #[inline(always)]
    fn enter(&mut self, site: u32, enter: Ticks) {
        if self.mode == Mode::Detail && self.open.is_empty() {
            self.out.restart_if_due();
            self.is_open_written = true;
        } else if !self.open.is_empty() {
            // Calls from callbacks are rare enough to be written.
            self.write_hidden_open();
        }
        self.open.push(OpenCall { site, enter, first_event: self.events.len() });
        if self.is_open_written {
            self.out.enter(site, enter);
        }
    }

    /// Writes the open call although calls are not written in detail.
    #[cold]
    fn write_hidden_open(&mut self) {
        if !self.is_open_written && self.mode != Mode::Totals {
            // What was counted came before it, and it may give a handle a new meaning.
            self.unwritten.write(&mut self.out, false);
            self.write_open();
        }
    }

    /// Writes the open call as far as it has come.
    fn write_open(&mut self) {
        if let (false, [call]) = (self.is_open_written, &self.open[..]) {
            self.is_open_written = true;
            self.out.enter(call.site, call.enter);
            self.events.iter().for_each(|&event| self.out.event(event));
        }
    }

    #[inline(always)]
    fn event(&mut self, event: Event, around: &Surroundings) {
        match event {
            Event::CallCost { milliticks } => {
                self.call_cost = milliticks;
                if self.open.is_empty() {
                    self.write_call_cost();
                }
            }
            Event::ProbeTime { .. } | Event::OffCpu { .. } if self.mode == Mode::Detail => {
                // Within a call the reader would take it for a part of that.
                if self.open.is_empty() {
                    self.out.event(event);
                }
            }
            Event::ProbeTime { ticks } => self.gap.probe += ticks,
            Event::OffCpu { blocked, preempted } => {
                self.gap = Gap { blocked, preempted, ..self.gap }
            }
            _ => {
                if let Event::Persistent { request, partitioned } = event {
                    around.persistent.add(self.persistent_request(request, partitioned));
                }
                self.events.push(event);
                if self.is_open_written {
                    self.out.event(event);
                }
            }
        }
    }

    /// What the innermost call's events ask for.
    fn persistent_request(&self, request: Handle, is_partitioned: bool) -> PersistentRequest {
        let events = &self.events[self.open.last().map_or(0, |call| call.first_event)..];
        PersistentRequest {
            request,
            operation: events.first().copied(),
            bytes: sent(events),
            is_partitioned,
        }
    }

    #[inline(never)]
    fn define(&mut self, definition: Box<Definition>) {
        let Definition::Site { site, ref function, .. } = *definition else {
            self.write_hidden_open();
            if self.is_open_written {
                self.out.definition(&definition);
            }
            return;
        };
        // The thread gives out its numbers anew, so nothing may refer to the old ones.
        if site == 0 {
            self.plans = Plans::default();
            self.unwritten.write(&mut self.out, false);
            self.unwritten.forget_locks();
            self.last_site = None;
            self.spin = None;
        }
        let known = self.totals.iter().position(|total| total.function == *function);
        let index = known.unwrap_or_else(|| {
            self.totals.push(Total {
                function: function.clone(),
                count: 0,
                ticks: 0,
                bytes_sent: 0,
            });
            self.totals.len() - 1
        });
        self.functions.resize(self.functions.len().max(site as usize + 1), 0);
        self.functions[site as usize] = index as u16;
        self.out.define_site(site, definition);
    }

    #[inline(always)]
    fn leave(&mut self, time: Ticks, around: &Surroundings) {
        let Some(&call) = self.open.last() else { return };
        if self.mode != Mode::Detail {
            self.leave_counted(call, time, around);
        }
        if self.is_open_written {
            self.out.event(Event::Leave { time });
        }
        self.events.truncate(call.first_event);
        self.open.pop();
        self.is_open_written &= !self.open.is_empty();
        self.left = self.left.max(time);
    }
}

/// The payload that a call's own events give.
#[inline(always)]
fn sent(events: &[Event]) -> u64 {
    events.iter().map(|event| if let Event::Sent { bytes } = event { *bytes } else { 0 }).sum()
}
