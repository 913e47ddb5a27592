//! The bytes of a stream of calls.
//!
//! A record is a tag and its fields. Four more tags save bytes, and [`Codec::get`] hides them:
//!
//! | Tag | Meaning |
//! |---|---|
//! | [`REMEMBER_TAG`] | The next call, with its site and all its events, takes the next free slot. |
//! | [`REPEATS_TAG`] | Calls follow, each as its slot plus one, its enter and its leave. A zero ends them. |
//! | [`NEXT_SITE_TAG`] | A site, told by how it differs from the one defined before. |
//! | [`RESTART_TAG`] | All that earlier records left behind is forgotten, so a reader can begin here. |

use std::ops::Range;

use crate::event::{CallRecord, Definition, Event, MAX_EVENT_BYTES};
use crate::sample::MAX_FRAMES;
use crate::wire::{self, Field, FixedSink, Sink, StreamState};
use crate::{Malformed, Ticks};

/// Where it is the first byte of a chunk, the chunk can be decoded by a new [`Codec`].
pub const RESTART_TAG: u8 = 37;
const REMEMBER_TAG: u8 = 38;
const REPEATS_TAG: u8 = 39;
const FIRST_DEFINITION_TAG: u64 = 40;
const NEXT_SITE_TAG: u8 = 47;
/// Tags from here on are enters, and the site's number is the tag less this.
const FIRST_ENTER_TAG: u64 = 48;

/// The most calls that are remembered between two restarts. Two bytes name a slot.
pub const MAX_REMEMBERED_CALLS: usize = (1 << 14) - 1;

/// A whole call that is like an earlier one but for its times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repeat<'a> {
    /// Equal for equal calls, until the next restart.
    pub slot: usize,
    /// Its site.
    pub site: u32,
    /// When it was entered.
    pub enter: Ticks,
    /// When it was left.
    pub leave: Ticks,
    /// All its events but the leave.
    pub events: &'a [Event],
}

#[derive(Clone, Debug)]
struct Remembered {
    site: u32,
    /// In [`Codec::events`].
    events: Range<usize>,
}

/// What the next bytes are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Expected {
    #[default]
    Record,
    /// A record of the call that is being remembered.
    RememberedRecord,
    /// The slot of a repeated call.
    Slot,
    /// The leave of a repeated call, once these of its events have been given out.
    RepeatedLeave(Range<usize>),
}

/// The site that was defined last.
#[derive(Clone, Debug, Default)]
struct LastSite {
    function: String,
    /// The outermost first. Past `depth` they are those of earlier sites, or zeroes.
    frames: Vec<u64>,
    depth: usize,
}

/// One end of a stream: it encodes or decodes the records in order.
#[derive(Clone, Debug, Default)]
pub struct Codec {
    state: StreamState,
    expected: Expected,
    last_site: LastSite,
    /// Only a reader fills these two.
    remembered: Vec<Remembered>,
    events: Vec<Event>,
}

impl Codec {
    /// Encodes an enter and returns its length.
    #[inline(always)]
    pub fn put_enter(
        &mut self,
        site: u32,
        time: Ticks,
        bytes: &mut [u8; MAX_EVENT_BYTES],
    ) -> usize {
        let mut out = FixedSink { bytes, length: 0 };
        out.varint(FIRST_ENTER_TAG + u64::from(site));
        time.put(&mut self.state, &mut out);
        out.length
    }

    /// Encodes an event and returns its length.
    #[inline(always)]
    pub fn put_event(&mut self, event: Event, bytes: &mut [u8; MAX_EVENT_BYTES]) -> usize {
        let mut out = FixedSink { bytes, length: 0 };
        event.put(&mut self.state, &mut out);
        out.length
    }

    /// Encodes a definition.
    pub fn put_definition(&mut self, definition: &Definition) -> Vec<u8> {
        let mut out = Vec::new();
        match definition {
            Definition::Site { site, function, frames, whole } if frames.len() <= MAX_FRAMES => {
                out.byte(NEXT_SITE_TAG);
                out.varint(u64::from(*site) << 1 | u64::from(*whole));
                self.last_site.put(function, frames, &mut self.state, &mut out);
            }
            _ => definition.put(&mut self.state, &mut out),
        }
        out
    }

    /// Begins afresh. No call may be open, and a record must follow.
    pub fn put_restart(&mut self, out: &mut Vec<u8>) {
        *self = Codec::default();
        out.byte(RESTART_TAG);
    }

    /// Has the reader remember the call that follows, which must consist of events only.
    pub fn put_remember(&mut self, out: &mut Vec<u8>) {
        out.byte(REMEMBER_TAG);
    }

    /// A writer of repeated calls.
    #[inline(always)]
    pub fn repeats<'a>(&'a mut self, out: &'a mut Vec<u8>) -> RepeatWriter<'a> {
        RepeatWriter { codec: self, out }
    }

    /// The stream's latest time.
    pub fn time(&self) -> Ticks {
        self.state.time()
    }

    /// It must come between a repeated call and any other record, or the end of a chunk.
    #[inline]
    pub fn end_repeats(&mut self, out: &mut Vec<u8>) {
        if matches!(self.expected, Expected::Slot) {
            self.expected = Expected::Record;
            out.byte(0);
        }
    }

    /// Decodes the record at the front of `input` and moves past it.
    #[inline]
    pub fn get(&mut self, input: &mut &[u8]) -> Result<CallRecord, Malformed> {
        match &mut self.expected {
            Expected::Record => self.get_record(input),
            Expected::RememberedRecord => self.get_remembered(input),
            Expected::Slot => {
                let Remembered { site, events } = self.get_slot(input)?.1;
                self.expected = Expected::RepeatedLeave(events);
                Ok(CallRecord::Enter(site, Ticks::get(&mut self.state, input)?))
            }
            Expected::RepeatedLeave(events) => Ok(CallRecord::Event(match events.next() {
                Some(index) => self.events[index],
                None => Event::Leave { time: self.get_repeated_leave(input)? },
            })),
        }
    }

    /// Decodes the next call at once if it is a repeated one, which is quicker than [`Codec::get`].
    #[inline]
    pub fn get_repeat(&mut self, input: &mut &[u8]) -> Result<Option<Repeat<'_>>, Malformed> {
        match (&self.expected, *input) {
            (Expected::Slot, _) => {}
            (Expected::Record, [REPEATS_TAG, rest @ ..]) => *input = rest,
            _ => return Ok(None),
        }
        let (slot, Remembered { site, events }) = self.get_slot(input)?;
        let enter = Ticks::get(&mut self.state, input)?;
        let leave = self.get_repeated_leave(input)?;
        Ok(Some(Repeat { slot, site, enter, leave, events: &self.events[events] }))
    }

    /// The time of the enter at the front of `input`, which follows a definition, if there is one.
    pub fn peek_enter(&self, input: &[u8]) -> Option<Ticks> {
        let mut input = input.strip_prefix(&[REMEMBER_TAG]).unwrap_or(input);
        wire::varint(&mut input).ok().filter(|&tag| tag >= FIRST_ENTER_TAG)?;
        self.state.time().0.checked_add(wire::varint(&mut input).ok()?).map(Ticks)
    }

    #[inline]
    fn get_record(&mut self, input: &mut &[u8]) -> Result<CallRecord, Malformed> {
        let context = &mut self.state;
        Ok(match wire::varint(input)? {
            tag @ FIRST_ENTER_TAG.. => {
                let site = u32::try_from(tag - FIRST_ENTER_TAG).map_err(|_| Malformed)?;
                CallRecord::Enter(site, Ticks::get(context, input)?)
            }
            tag if tag < RESTART_TAG.into() => CallRecord::Event(Event::get(tag, context, input)?),
            tag => self.get_other(tag, input)?,
        })
    }

    #[inline(never)]
    fn get_other(&mut self, tag: u64, input: &mut &[u8]) -> Result<CallRecord, Malformed> {
        let next = input.first().copied().ok_or(Malformed)?;
        let definition = match tag as u8 {
            // With this condition no input can make the recursion deep.
            RESTART_TAG if next != RESTART_TAG && next != RESTART_TAG | 0x80 => {
                *self = Codec::default();
                return self.get(input);
            }
            REMEMBER_TAG if self.remembered.len() < MAX_REMEMBERED_CALLS => {
                let site = wire::varint(input)?.checked_sub(FIRST_ENTER_TAG).ok_or(Malformed)?;
                let site = u32::try_from(site).map_err(|_| Malformed)?;
                let first = self.events.len();
                self.remembered.push(Remembered { site, events: first..first });
                self.expected = Expected::RememberedRecord;
                return Ok(CallRecord::Enter(site, Ticks::get(&mut self.state, input)?));
            }
            REPEATS_TAG => {
                self.expected = Expected::Slot;
                return self.get(input);
            }
            NEXT_SITE_TAG => {
                let number = wire::varint(input)?;
                let site = u32::try_from(number >> 1).map_err(|_| Malformed)?;
                let (function, frames) = self.last_site.get(&mut self.state, input)?;
                Definition::Site { site, function, frames, whole: number & 1 == 1 }
            }
            _ if tag >= FIRST_DEFINITION_TAG => Definition::get(tag, &mut self.state, input)?,
            _ => return Err(Malformed),
        };
        Ok(CallRecord::Definition(Box::new(definition)))
    }

    fn get_remembered(&mut self, input: &mut &[u8]) -> Result<CallRecord, Malformed> {
        let event = Event::get(wire::varint(input)?, &mut self.state, input)?;
        if let Event::Leave { .. } = event {
            self.expected = Expected::Record;
        } else if let Some(call) = self.remembered.last_mut() {
            self.events.push(event);
            call.events.end += 1;
        }
        Ok(CallRecord::Event(event))
    }

    #[inline(always)]
    fn get_slot(&self, input: &mut &[u8]) -> Result<(usize, Remembered), Malformed> {
        let slot = (wire::varint(input)? as usize).wrapping_sub(1);
        Ok((slot, self.remembered.get(slot).ok_or(Malformed)?.clone()))
    }

    #[inline(always)]
    fn get_repeated_leave(&mut self, input: &mut &[u8]) -> Result<Ticks, Malformed> {
        let leave = Ticks::get(&mut self.state, input)?;
        self.expected = Expected::Slot;
        if let [0, rest @ ..] = *input {
            *input = rest;
            self.expected = Expected::Record;
        }
        Ok(leave)
    }
}

/// Encodes calls that are like remembered ones.
pub struct RepeatWriter<'a> {
    codec: &'a mut Codec,
    out: &'a mut Vec<u8>,
}

impl RepeatWriter<'_> {
    /// The length of what it writes to.
    #[inline(always)]
    pub fn length(&self) -> usize {
        self.out.len()
    }

    /// Encodes a call like the one that was remembered in `slot`.
    #[inline(always)]
    pub fn put(&mut self, slot: usize, enter: Ticks, leave: Ticks) {
        let numbers =
            [slot as u64 + 1, self.codec.state.step_to(enter), self.codec.state.step_to(leave)];
        let is_short = numbers[0] | numbers[1] | numbers[2] < 0x80;
        if is_short && matches!(self.codec.expected, Expected::Slot) {
            self.out.extend_from_slice(&numbers.map(|number| number as u8));
        } else {
            self.put_long(numbers);
        }
    }

    #[inline(never)]
    fn put_long(&mut self, numbers: [u64; 3]) {
        if !matches!(self.codec.expected, Expected::Slot) {
            self.codec.expected = Expected::Slot;
            self.out.byte(REPEATS_TAG);
        }
        numbers.into_iter().for_each(|number| self.out.varint(number));
    }
}

impl LastSite {
    /// The function, or no text for the same one; the number of outer frames that are kept, and of
    /// new ones; and each of those as the change to the frame that was last at its depth.
    fn put(&mut self, function: &str, frames: &[u64], state: &mut StreamState, out: &mut Vec<u8>) {
        let news = if function == self.function { "" } else { function };
        news.to_owned().put(state, out);
        function.clone_into(&mut self.function);
        let outside_in = frames.iter().rev();
        let before = &self.frames[..self.depth];
        let kept = outside_in.clone().zip(before).take_while(|(a, b)| a == b).count();
        out.varint(kept as u64);
        out.varint((frames.len() - kept) as u64);
        self.set_depth(frames.len());
        for (known, &frame) in self.frames.iter_mut().zip(outside_in).skip(kept) {
            out.varint(wire::zigzag(frame.wrapping_sub(*known) as i64));
            *known = frame;
        }
    }

    fn get(
        &mut self,
        state: &mut StreamState,
        input: &mut &[u8],
    ) -> Result<(String, Vec<u64>), Malformed> {
        let function = String::get(state, input)?;
        if !function.is_empty() {
            self.function = function;
        }
        let kept = u32::get(state, input)? as usize;
        let added = u32::get(state, input)? as usize;
        if kept > self.depth || kept + added > MAX_FRAMES {
            return Err(Malformed);
        }
        self.set_depth(kept + added);
        for known in &mut self.frames[kept..self.depth] {
            *known = known.wrapping_add_signed(wire::unzigzag(wire::varint(input)?));
        }
        Ok((self.function.clone(), self.frames[..self.depth].iter().rev().copied().collect()))
    }

    fn set_depth(&mut self, depth: usize) {
        self.depth = depth;
        self.frames.resize(self.frames.len().max(depth), 0);
    }
}
