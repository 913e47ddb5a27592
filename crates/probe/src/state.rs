//! How calls are kept at this moment. All of it is safe in a signal handler.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

use laggard_format::event::Mode;

/// The size limit is no part of the mode: each batch of calls is [condensed](laggard_probe_core::condense)
/// to the room that is left.
const MODES: [Mode; 3] = [Mode::Detail, Mode::Paused, Mode::Counted];
const OFF: u8 = u8::MAX;
static MODE: AtomicU8 = AtomicU8::new(OFF);
static EPOCH: AtomicU32 = AtomicU32::new(1);

/// How calls are kept now; `None` while nothing is recorded.
pub fn mode() -> Option<Mode> {
    let number = MODE.load(Acquire);
    MODES.into_iter().find(|&mode| mode as u8 == number)
}

/// A number that changes whenever threads must leave the hot path: to look at the mode again, to
/// forget the call paths that they know, or to read the library's variables. It is never 0 at first.
#[inline(always)]
pub fn epoch() -> u32 {
    EPOCH.load(Acquire)
}

pub fn begin_new_epoch() {
    EPOCH.fetch_add(1, Release);
}

/// Says whether the mode was one of `from`.
fn change_mode(from: &[Mode], to: u8) -> bool {
    let allowed = |mode| from.iter().any(|&from| from as u8 == mode).then_some(to);
    let changed = MODE.fetch_update(Release, Relaxed, allowed).is_ok();
    if changed {
        begin_new_epoch();
    }
    changed
}

pub fn start() {
    MODE.store(Mode::Detail as u8, Release);
}

pub fn pause() {
    change_mode(&[Mode::Detail], Mode::Paused as u8);
}

pub fn resume() {
    change_mode(&[Mode::Paused], Mode::Detail as u8);
}

/// Gives up detail for the rest of the run, and says whether there was any.
pub fn only_count() -> bool {
    change_mode(&[Mode::Detail, Mode::Paused], Mode::Counted as u8)
}

/// Stops recording for good.
pub fn stop() {
    change_mode(&MODES, OFF);
}
