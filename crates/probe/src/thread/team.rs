//! The calling thread's part in OpenMP's teams.

use std::cell::Cell;

use laggard_format::chunk::{self, Kind};
use laggard_format::event::Mode;
use laggard_format::sample::MAX_FRAMES;
use laggard_format::team::Region;
use laggard_probe_core::arch::{self, Registers};
use laggard_probe_core::guard::shielded;
use laggard_probe_core::team::{self, Body, BodyKind, Member, Pace, Timing};
use laggard_probe_core::unwind::Walk;
use laggard_probe_core::{clock, python};

use super::registry::Followed;
use crate::recorder::Recorder;
use crate::state;

struct Membership {
    member: Cell<*const Member>,
    /// It is tried only once, since a failure would otherwise cost system calls at every region.
    was_tried: Cell<bool>,
}

laggard_probe_core::per_thread!(unsafe fn own() -> &Membership = "laggard_member");

/// The calling thread's account, if it has been in a region. It must not be kept past the present call.
#[inline(always)]
pub fn member() -> Option<&'static Member> {
    // SAFETY: it is freed only once the thread has left all its calls.
    unsafe { own().member.get().as_ref() }
}

/// The same, and a followed thread gets one if it has none.
#[inline(always)]
pub fn enrolled() -> Option<&'static Member> {
    member().or_else(enrol)
}

#[cold]
fn enrol() -> Option<&'static Member> {
    let followed = Followed::current()?;
    if own().was_tried.replace(true) {
        return None;
    }
    shielded(|| {
        let ticks_per_millisecond = Recorder::get()?.clock.ticks_in(1000);
        let member = Member::new(Pace { ticks_per_millisecond, post, least_microseconds })?;
        followed.team_status.get_or_init(|| member.status());
        own().member.set(Box::into_raw(Box::new(member)));
        Some(())
    });
    member()
}

fn least_microseconds(bytes: u64) -> u64 {
    Recorder::get().map_or(0, |recorder| recorder.least_sample_nanos(bytes as usize) / 1000)
}

fn post(slices: &[u8]) {
    let recorder = Recorder::get().filter(|_| is_recording());
    if let Some((recorder, followed)) = recorder.zip(Followed::current()) {
        recorder.post(Kind::TeamSlices, followed.position.id, slices);
    }
}

/// Writes what is left of the thread's account and frees it, as the thread ends. The caller is shielded.
pub(super) fn leave() {
    member().inspect(|member| member.settle());
    let member = own().member.replace(std::ptr::null());
    if !member.is_null() {
        // SAFETY: `enrol` made it, and no call of the thread is open.
        drop(unsafe { Box::from_raw(member.cast_mut()) });
    }
}

/// Regions are followed through a pause too, since one may begin in it and end after it.
#[inline(always)]
fn is_recording() -> bool {
    matches!(state::mode(), Some(Mode::Detail | Mode::Paused))
}

/// Notes that the calling thread opens the region at an address, and gives the region's number.
/// `None` if it is not recorded, and then its join must not be either.
#[inline(always)]
pub fn fork(address: usize) -> Option<(&'static Member, u16)> {
    let member = is_recording().then(enrolled)??;
    let id = number(address, BodyKind::Region)?;
    let id = match member.plan(id) {
        Timing::Timed => id,
        Timing::Thinned => number(address, BodyKind::ThinnedRegion).unwrap_or(id),
        Timing::Skipped => return None,
    };
    member.fork(id);
    Some((member, id))
}

#[inline(always)]
fn number(address: usize, kind: BodyKind) -> Option<u16> {
    let region = team::register(Body { address, kind })?;
    if region.is_new {
        define(region.id);
    }
    Some(region.id)
}

#[cold]
#[inline(never)]
fn define(id: u16) {
    let registers = arch::registers_here();
    shielded(|| post_definition(id, registers));
}

fn post_definition(id: u16, registers: Registers) -> Option<()> {
    let recorder = Recorder::get()?;
    // The region may be the first code to run of a library that has just been loaded.
    recorder.refresh_modules();
    let mut frames = [0; MAX_FRAMES];
    let walked = python::collect_any(Walk::from_instruction(registers), &mut frames);
    let Body { address, kind } = team::body(id);
    let is_thinned = kind == BodyKind::ThinnedRegion;
    let region = Region {
        id,
        address: address as u64,
        is_thinned,
        ticks: clock::now().0,
        frames: frames[..walked.depth].to_vec(),
    };
    recorder.post(Kind::Region, 0, &chunk::to_json(&region));
    Some(())
}
