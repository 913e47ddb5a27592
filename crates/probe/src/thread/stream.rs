//! The buffer between a thread that records calls and the writer.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use laggard_format::Ticks;
use laggard_format::chunk::{self, Kind};
use laggard_format::event::{Codec, Definition, Event, MAX_EVENT_BYTES};
use laggard_probe_core::guard::shielded;

use super::registry::Followed;
use crate::recorder::Recorder;

/// Emptying a buffer takes two system calls. The main thread makes most calls, and with room for
/// 6,000 of them each pays half a nanosecond for that.
const MAIN_CAPACITY: usize = 64 << 10;
/// Other threads may be many, and are to stay small.
const OTHER_CAPACITY: usize = 8 << 10;

/// Bytes that one thread appends to, and that anyone who holds the outbox may pass on.
pub struct Buffer {
    /// The stream's capacity, and room for one event more.
    bytes: Box<[UnsafeCell<u8>]>,
    /// The end of the whole records. The thread writes only from here on.
    published: AtomicUsize,
    /// The end of what is in the outbox already. It changes only while the outbox is held.
    taken: AtomicUsize,
    /// Records have been lost, so no later one could be read.
    is_broken: AtomicBool,
}

// SAFETY: others read only below `published`, and it goes back only while the outbox is held.
unsafe impl Sync for Buffer {}

impl Buffer {
    fn new(capacity: usize) -> Arc<Buffer> {
        Arc::new(Buffer {
            bytes: (0..capacity + MAX_EVENT_BYTES).map(|_| UnsafeCell::new(0)).collect(),
            published: AtomicUsize::new(0),
            taken: AtomicUsize::new(0),
            is_broken: AtomicBool::new(false),
        })
    }

    fn start(&self) -> *mut u8 {
        UnsafeCell::raw_get(self.bytes.as_ptr())
    }

    /// Moves what is published to the outbox, and says whether there was any.
    pub fn pass_on(&self, thread: u32, outbox: &mut Vec<u8>) -> bool {
        let end = self.published.load(Acquire);
        let start = self.taken.swap(end, Relaxed);
        if end > start && !self.is_broken.load(Relaxed) {
            // SAFETY: the range is within the buffer, and is not written while the outbox is held.
            let bytes = unsafe { std::slice::from_raw_parts(self.start().add(start), end - start) };
            chunk::put(outbox, Kind::Events, thread, bytes);
        }
        end > start
    }
}

/// The recording thread's end of a [`Buffer`].
pub struct Stream {
    buffer: Arc<Buffer>,
    /// The buffer's first byte, kept here to save the hot path a load.
    start: *mut u8,
    capacity: usize,
    /// Where the next record goes. Between records it is at most `capacity`.
    position: usize,
    codec: Codec,
    recorder: &'static Recorder,
    thread: u32,
}

impl Stream {
    pub fn new(recorder: &'static Recorder, followed: &Followed) -> Stream {
        let is_main = followed.tid == std::process::id();
        let buffer = Buffer::new(if is_main { MAIN_CAPACITY } else { OTHER_CAPACITY });
        let buffer = followed.calls.get_or_init(|| buffer).clone();
        Stream {
            start: buffer.start(),
            capacity: buffer.bytes.len() - MAX_EVENT_BYTES,
            buffer,
            position: 0,
            codec: Codec::default(),
            recorder,
            thread: followed.position.id,
        }
    }

    #[inline(always)]
    fn append(&mut self, encode: impl FnOnce(&mut Codec, &mut [u8; MAX_EVENT_BYTES]) -> usize) {
        let start = self.position;
        // SAFETY: the buffer has this room past `capacity`, and no one reads past `published`.
        let room = unsafe { &mut *self.start.add(start).cast() };
        self.position = start + encode(&mut self.codec, room);
        if self.position > self.capacity {
            self.spill(&[]);
        }
    }

    #[inline(always)]
    pub fn enter(&mut self, site: u32, time: Ticks) {
        self.append(
            #[inline(always)]
            |codec, room| codec.put_enter(site, time, room),
        );
    }

    #[inline(always)]
    pub fn event(&mut self, event: Event) {
        self.append(
            #[inline(always)]
            |codec, room| codec.put_event(event, room),
        );
    }

    /// The caller is guarded.
    pub fn definition(&mut self, definition: &Definition) {
        let bytes = self.codec.put_definition(definition);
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

    /// Empties the buffer into the outbox, followed by `more`.
    #[cold]
    fn spill(&mut self, more: &[u8]) {
        self.publish();
        self.position = 0;
        let passed_on = shielded(|| {
            self.recorder.post_with(|outbox| {
                self.buffer.pass_on(self.thread, outbox);
                self.buffer.taken.store(0, Relaxed);
                self.publish();
                if !more.is_empty() {
                    chunk::put(outbox, Kind::Events, self.thread, more);
                }
            });
        });
        self.buffer.is_broken.fetch_or(passed_on.is_none(), Relaxed);
        self.recorder.wait_for_writer();
    }
}
