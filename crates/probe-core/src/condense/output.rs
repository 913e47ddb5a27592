//! Encodes one thread's stream, and cuts it into chunks.

use laggard_format::Ticks;
use laggard_format::chunk::{self, Kind};
use laggard_format::event::{Codec, Definition, Event, MAX_EVENT_BYTES};

use super::raw;
use super::repeats::{self, Repeats};

/// A reader can begin about this often, and damage costs no more.
const RESTART_BYTES: u64 = 64 << 10;
/// After a restart calls must be remembered anew. Each such byte puts the next off by this many…
const RESTART_BYTES_PER_REMEMBERED: u64 = 16;
/// …up to this.
const MAX_RESTART_BYTES: u64 = 1 << 20;

/// One of the thread's sites. It is written only once a call needs it.
struct Site {
    unwritten: Option<Box<Definition>>,
    /// Its number in the file, where they are given out in order.
    number: Option<u32>,
}

pub(super) struct Output {
    thread: u32,
    codec: Codec,
    repeats: Repeats,
    sites: Vec<Site>,
    sites_written: u32,
    /// The chunk that is being filled.
    payload: Vec<u8>,
    chunks: Vec<u8>,
    /// The bytes of all earlier chunks.
    finished: u64,
    /// The size at the last restart, and at which the next is due.
    last_restart: u64,
    next_restart: u64,
}

impl Output {
    pub fn new(thread: u32) -> Output {
        Output {
            thread,
            codec: Codec::default(),
            repeats: Repeats::default(),
            sites: Vec::new(),
            sites_written: 0,
            payload: Vec::new(),
            chunks: Vec::new(),
            finished: 0,
            last_restart: 0,
            next_restart: RESTART_BYTES,
        }
    }

    /// All bytes so far.
    #[inline(always)]
    pub fn size(&self) -> u64 {
        self.finished + self.payload.len() as u64
    }

    /// The latest time in the stream. An earlier one is written as this.
    pub fn time(&self) -> Ticks {
        self.codec.time()
    }

    /// Notes what the thread's number `site` means from now on.
    pub fn define_site(&mut self, site: u32, definition: Box<Definition>) {
        match self.sites.get_mut(site as usize) {
            Some(former) => {
                former.unwritten = Some(definition);
                // The remembered calls have the site's former meaning.
                if site == 0 {
                    self.next_restart = 0;
                }
            }
            None => self.sites.push(Site { unwritten: Some(definition), number: None }),
        }
    }

    /// The file's number for one of the thread's sites, which is then defined.
    pub fn site(&mut self, site: u32) -> u32 {
        let own = &mut self.sites[site as usize];
        let number = *own.number.get_or_insert_with(|| {
            self.sites_written += 1;
            self.sites_written - 1
        });
        if let Some(mut definition) = own.unwritten.take() {
            if let Definition::Site { site, .. } = &mut *definition {
                *site = number;
            }
            self.definition(&definition);
        }
        number
    }

    fn append(&mut self, encode: impl FnOnce(&mut Codec, &mut [u8; MAX_EVENT_BYTES]) -> usize) {
        self.codec.end_repeats(&mut self.payload);
        let start = self.payload.len();
        self.payload.extend_from_slice(&[0; MAX_EVENT_BYTES]);
        let length = self.payload.last_chunk_mut().map_or(0, |room| encode(&mut self.codec, room));
        self.payload.truncate(start + length);
    }

    pub fn enter(&mut self, site: u32, time: Ticks) {
        let site = self.site(site);
        self.append(|codec, room| codec.put_enter(site, time, room));
    }

    pub fn event(&mut self, mut event: Event) {
        if let Event::Polls { site, .. } = &mut event {
            *site = self.site(*site);
        }
        self.append(|codec, room| codec.put_event(event, room));
    }

    pub fn definition(&mut self, definition: &Definition) {
        self.codec.end_repeats(&mut self.payload);
        self.payload.extend(self.codec.put_definition(definition));
    }

    /// Writes a whole call.
    pub fn call(&mut self, site: u32, enter: Ticks, events: &[Event], leave: Ticks) {
        self.enter(site, enter);
        events.iter().for_each(|&event| self.event(event));
        self.event(Event::Leave { time: leave });
    }

    /// Writes the calls at the front of `input` while they are whole and plain, and the
    /// [size](Self::size) is under `limit`. No call may be open. Gives when the last one was left.
    #[inline(never)]
    pub fn whole_calls(&mut self, input: &mut &[u8], limit: u64) -> Option<Ticks> {
        let before = input.len();
        while self.size() < limit
            && let Some((enter, rest)) = raw::split_enter(input)
            && let Some(pattern) = repeats::pattern_of(rest)
        {
            self.restart_if_due();
            let (leave, rest) = raw::split_time(&rest[pattern.len()..])?;
            match self.repeats.take_known(pattern) {
                Some(slot) => self.codec.repeats(&mut self.payload).put(slot, enter, leave),
                None => self.remember(pattern, enter, leave),
            }
            *input = self.expected_calls(rest, limit.min(self.next_restart));
        }
        (input.len() < before).then(|| self.time())
    }

    /// Writes calls while each is the one that is expected, and gives the rest of `input`. Most
    /// calls of most programs take only this loop.
    #[inline(never)]
    fn expected_calls<'a>(&mut self, mut input: &'a [u8], limit: u64) -> &'a [u8] {
        let room = limit.saturating_sub(self.finished);
        let mut writer = self.codec.repeats(&mut self.payload);
        let mut expected = self.repeats.expected();
        while (writer.length() as u64) < room
            && let Some((enter, rest)) = raw::split_enter(input)
            && let Some((slot, length)) = expected.take(rest)
            && let Some((leave, rest)) = rest.get(length..).and_then(raw::split_time)
        {
            writer.put(slot, enter, leave);
            input = rest;
        }
        self.repeats.last = expected.last;
        input
    }

    #[inline(never)]
    fn remember(&mut self, pattern: &[u8], enter: Ticks, leave: Ticks) {
        let (site, mut events) = raw::split_site(pattern).expect("a pattern begins with its site");
        self.site(site);
        let before = self.size();
        self.codec.end_repeats(&mut self.payload);
        self.codec.put_remember(&mut self.payload);
        self.enter(site, enter);
        // The pattern ends within the leave, which therefore does not load.
        while let Some(event) = Event::load(&mut events) {
            self.event(event);
        }
        self.event(Event::Leave { time: leave });
        self.repeats.add(pattern);
        let later = self.next_restart + (self.size() - before) * RESTART_BYTES_PER_REMEMBERED;
        let latest = if self.repeats.is_full() { 0 } else { self.last_restart + MAX_RESTART_BYTES };
        self.next_restart = later.min(latest);
    }

    /// Begins a chunk that needs no earlier one, if that is due. No call may be open, and a record must follow.
    pub fn restart_if_due(&mut self) {
        if self.size() >= self.next_restart {
            self.restart();
        }
    }

    #[cold]
    fn restart(&mut self) {
        self.end_chunk();
        self.codec.put_restart(&mut self.payload);
        self.repeats.clear();
        self.last_restart = self.size();
        self.next_restart = self.size() + RESTART_BYTES;
    }

    fn end_chunk(&mut self) {
        if !self.payload.is_empty() {
            self.codec.end_repeats(&mut self.payload);
            let before = self.chunks.len();
            chunk::put(&mut self.chunks, Kind::Events, self.thread, &self.payload);
            self.finished += (self.chunks.len() - before) as u64;
            self.payload.clear();
        }
    }

    /// All that has been written since the caller last emptied this.
    pub fn chunks(&mut self) -> &mut Vec<u8> {
        self.end_chunk();
        &mut self.chunks
    }
}
