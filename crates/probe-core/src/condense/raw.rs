//! What the hot path appends to its buffer: records with fields of full width, which cost a store each.
//!
//! It never reaches a file. An [`Event`] has the form that [`Event::store`] gives it.

use laggard_format::Ticks;
use laggard_format::event::{CallRecord, Codec, Definition, Event, MAX_EVENT_BYTES};

/// Then come the time and the site. So all of a call that can repeat lies between its two times.
const ENTER_TAG: u8 = 255;
/// Then comes the definition, as a new [`Codec`] writes it.
const DEFINITION_TAG: u8 = 254;
const SAMPLED_TAG: u8 = 253;

/// The length of a time.
pub(super) const TIME_BYTES: usize = 8;
/// The length of a site's number.
pub(super) const SITE_BYTES: usize = 4;

/// One record of the buffer.
pub(super) enum Raw {
    Enter(u32, Ticks),
    Event(Event),
    Definition(Box<Definition>),
    /// A sample was taken in the present gap.
    Sampled,
}

/// Stores an enter, and gives its length.
#[inline(always)]
pub fn store_enter(site: u32, time: Ticks, out: &mut [u8; MAX_EVENT_BYTES]) -> usize {
    const SITE: usize = 1 + TIME_BYTES;
    out[0] = ENTER_TAG;
    out[1..SITE].copy_from_slice(&time.0.to_ne_bytes());
    out[SITE..SITE + SITE_BYTES].copy_from_slice(&site.to_ne_bytes());
    SITE + SITE_BYTES
}

/// Stores that a sample was taken in the present gap, and gives the length.
#[inline(always)]
pub fn store_sampled(out: &mut [u8; MAX_EVENT_BYTES]) -> usize {
    out[0] = SAMPLED_TAG;
    1
}

/// The record of a definition.
pub fn of_definition(definition: &Definition) -> Vec<u8> {
    [&[DEFINITION_TAG], &Codec::default().put_definition(definition)[..]].concat()
}

/// A time and what follows it.
#[inline(always)]
pub(super) fn split_time(input: &[u8]) -> Option<(Ticks, &[u8])> {
    let (time, rest) = input.split_first_chunk()?;
    Some((Ticks(u64::from_ne_bytes(*time)), rest))
}

/// If `input` begins with an enter, its time, and all from its site on.
#[inline(always)]
pub(super) fn split_enter(input: &[u8]) -> Option<(Ticks, &[u8])> {
    split_time(input.strip_prefix(&[ENTER_TAG])?)
}

/// A site and what follows it.
#[inline(always)]
pub(super) fn split_site(input: &[u8]) -> Option<(u32, &[u8])> {
    let (site, rest) = input.split_first_chunk()?;
    Some((u32::from_ne_bytes(*site), rest))
}

/// Takes the record at the front of `input`.
#[inline(always)]
pub(super) fn load(input: &mut &[u8]) -> Option<Raw> {
    match *input.first()? {
        ENTER_TAG => {
            let (time, rest) = split_enter(input)?;
            let (site, rest) = split_site(rest)?;
            *input = rest;
            Some(Raw::Enter(site, time))
        }
        DEFINITION_TAG => load_definition(input),
        SAMPLED_TAG => input.split_off_first().map(|_| Raw::Sampled),
        _ => Event::load(input).map(Raw::Event),
    }
}

#[inline(never)]
fn load_definition(input: &mut &[u8]) -> Option<Raw> {
    input.split_off_first();
    match Codec::default().get(input) {
        Ok(CallRecord::Definition(definition)) => Some(Raw::Definition(definition)),
        _ => None,
    }
}
