//! The buffer between a thread that records calls and the [condenser](laggard_probe_core::condense).

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use laggard_format::Ticks;
use laggard_format::chunk::{self, Kind};
use laggard_format::event::{Definition, Event, MAX_EVENT_BYTES};
use laggard_format::meta::Note;
use laggard_probe_core::clock;
use laggard_probe_core::condense::{Condenser, Surroundings, raw};
use laggard_probe_core::guard::shielded;
use laggard_probe_core::lock::Lock;

use super::registry::Followed;
use crate::recorder::Recorder;

/// Emptying a buffer takes two system calls. The main thread makes most calls, and with room for
/// 400 of them each pays a nanosecond for that. More would not stay in the processor's first cache.
const MAIN_CAPACITY: usize = 20 << 10;
/// Other threads may be many, and are to stay small.
const OTHER_CAPACITY: usize = 6 << 10;
/// With less room than this the buffer is emptied between two calls, so that it seldom must be in one.
const ROOM_FOR_A_CALL: usize = 512;

/// Records that one thread appends, and that anyone who holds the reader may pass on.
pub struct Buffer {
    /// The stream's capacity, and room for one record more.
    bytes: Box<[UnsafeCell<u8>]>,
    /// The end of the whole records. The thread writes only from here on.
    published: AtomicUsize,
    reader: Lock<Reader>,
    /// Records have been lost, so no later one could be read.
    is_broken: AtomicBool,
}

/// The other end of a [`Buffer`].
struct Reader {
    /// The end of what has been condensed.
    taken: usize,
    /// Whether any record has been since the writer last asked.
    has_news: bool,
    condenser: Condenser,
}

// SAFETY: others read only below `published`, and it goes back only while the reader is held.
unsafe impl Sync for Buffer {}

impl Buffer {
    fn new(capacity: usize, thread: u32) -> Arc<Buffer> {
        let reader = Reader { taken: 0, has_news: false, condenser: Condenser::new(thread) };
        Arc::new(Buffer {
            bytes: (0..capacity + MAX_EVENT_BYTES).map(|_| UnsafeCell::new(0)).collect(),
            published: AtomicUsize::new(0),
            reader: Lock::new(reader),
            is_broken: AtomicBool::new(false),
        })
    }

    fn start(&self) -> *mut u8 {
        UnsafeCell::raw_get(self.bytes.as_ptr())
    }

    /// Condenses what is published, and then `more`.
    fn condense(&self, reader: &mut Reader, more: &[u8], around: &Surroundings) {
        let end = self.published.load(Acquire);
        let start = std::mem::replace(&mut reader.taken, end);
        reader.has_news |= end > start;
        if !self.is_broken.load(Relaxed) {
            // SAFETY: the range is within the buffer, and is not written while the reader is held.
            let bytes = unsafe { std::slice::from_raw_parts(self.start().add(start), end - start) };
            reader.condenser.add(bytes, around);
            reader.condenser.add(more, around);
        }
    }

    /// Moves all that is published to the outbox, with the totals and what explains a hang. Says
    /// whether the thread has recorded anything since the last time.
    pub fn pass_on(&self, recorder: &Recorder, is_last: bool) -> bool {
        let reader = &mut *self.reader.lock();
        let now = clock::now();
        let around = recorder.surroundings();
        self.condense(reader, &[], &around);
        reader.condenser.show(now, is_last, &around);
        recorder.post_with(|outbox| outbox.append(reader.condenser.chunks()));
        let totals = reader.condenser.take_totals();
        if !totals.is_empty() {
            recorder.post(Kind::Totals, 0, &chunk::to_json(&totals));
        }
        if reader.condenser.has_lost_count() {
            recorder.note(Note::Uncounted);
        }
        std::mem::take(&mut reader.has_news)
    }
}

/// The recording thread's end of a [`Buffer`].
pub struct Stream {
    /// The buffer's first byte, kept here to save the hot path a load.
    start: *mut u8,
    /// Where the next record goes. Between records it is at most `capacity`.
    position: usize,
    capacity: usize,
    /// Past this position the thread has work to do once it has left a call.
    work_at: usize,
    /// Ticks that the probe has taken, and that no record tells of yet.
    spent: u64,
    buffer: Arc<Buffer>,
    recorder: &'static Recorder,
}

impl Stream {
    pub fn new(recorder: &'static Recorder, followed: &Followed) -> Stream {
        let is_main = followed.tid == std::process::id();
        let capacity = if is_main { MAIN_CAPACITY } else { OTHER_CAPACITY };
        let buffer = followed.calls.get_or_init(|| Buffer::new(capacity, followed.position.id));
        let capacity = buffer.bytes.len() - MAX_EVENT_BYTES;
        Stream {
            start: buffer.start(),
            position: 0,
            capacity,
            work_at: capacity - ROOM_FOR_A_CALL,
            spent: 0,
            buffer: buffer.clone(),
            recorder,
        }
    }

    /// Stores a record, which may take the position past the capacity.
    #[inline(always)]
    fn store(&mut self, store: impl FnOnce(&mut [u8; MAX_EVENT_BYTES]) -> usize) {
        let start = self.position;
        // SAFETY: the buffer has this room past `capacity`, and no one reads past `published`.
        self.position = start + store(unsafe { &mut *self.start.add(start).cast() });
    }

    #[inline(always)]
    fn append(&mut self, store: impl FnOnce(&mut [u8; MAX_EVENT_BYTES]) -> usize) {
        self.store(store);
        if self.position > self.capacity {
            self.spill(&[]);
        }
    }

    #[inline(always)]
    pub fn enter(&mut self, site: u32, time: Ticks) {
        self.append(
            #[inline(always)]
            |room| raw::store_enter(site, time, room),
        );
    }

    #[inline(always)]
    pub fn event(&mut self, event: Event) {
        self.append(
            #[inline(always)]
            |room| event.store(room),
        );
    }

    /// Notes a sample in the present gap that took these `ticks`, if there is room. It is safe in a
    /// signal handler.
    #[inline(always)]
    pub fn sampled(&mut self, ticks: u64) {
        if self.position + MAX_EVENT_BYTES <= self.capacity {
            self.store(raw::store_sampled);
            self.store(|room| Event::ProbeTime { ticks }.store(room));
        }
    }

    /// The caller is guarded.
    pub fn definition(&mut self, definition: &Definition) {
        let bytes = raw::of_definition(definition);
        if self.position + bytes.len() > self.capacity {
            return self.spill(&bytes);
        }
        // SAFETY: they fit, and no one reads past `published`.
        unsafe {
            let place = self.start.add(self.position);
            place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        self.position += bytes.len();
    }

    /// Lets the writer see all records so far.
    #[inline(always)]
    pub fn publish(&self) {
        self.buffer.published.store(self.position, Release);
    }

    /// Whether [`Stream::tidy`] is due.
    #[inline(always)]
    pub fn has_work(&self) -> bool {
        self.position >= self.work_at
    }

    /// Makes it due.
    #[inline(always)]
    pub fn ask_for_work(&mut self) {
        self.work_at = 0;
    }

    /// Makes room for the next call, and records the probe's own time.
    pub fn tidy(&mut self) {
        if self.position >= self.capacity - ROOM_FOR_A_CALL {
            self.spill(&[]);
        }
        self.work_at = self.capacity - ROOM_FOR_A_CALL;
        if self.spent > 0 {
            let ticks = std::mem::take(&mut self.spent);
            self.event(Event::ProbeTime { ticks });
        }
    }

    /// Empties the buffer into the outbox, followed by `more`.
    #[cold]
    pub fn spill(&mut self, more: &[u8]) {
        let began = clock::now();
        self.publish();
        self.position = 0;
        let passed_on = shielded(|| {
            let reader = &mut *self.buffer.reader.lock();
            self.buffer.condense(reader, more, &self.recorder.surroundings());
            reader.taken = 0;
            self.publish();
            self.recorder.post_with(|outbox| outbox.append(reader.condenser.chunks()));
        });
        self.buffer.is_broken.fetch_or(passed_on.is_none(), Relaxed);
        self.recorder.wait_for_writer();
        self.spent += clock::now().0.saturating_sub(began.0);
        self.ask_for_work();
    }
}
