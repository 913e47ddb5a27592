//! The thread that governs a rank, whether or not that is recorded.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use laggard_format::network::{Governed, Governing};
use laggard_governor::{Account, Governor};
use laggard_probe_core::guard::guarded;
use laggard_probe_core::lock::Lock;
use laggard_probe_core::{clock, sys};

use super::spacing::{self, SPACER};
use super::{BELL, fabric, sockets};
use crate::library;
use crate::message::say;
use crate::recorder::POLL_INTERVAL;
use crate::spawn::spawn;

/// How long the end of the process waits for the limits to be lifted, which takes microseconds.
const MAX_STOP_NANOSECONDS: u64 = 200_000_000;

struct Running {
    pid: u32,
    sensitivity: f64,
    account: Lock<Account>,
}

static RUNNING: OnceLock<Running> = OnceLock::new();
static HAS_THREAD: AtomicBool = AtomicBool::new(false);
static MUST_STOP: AtomicBool = AtomicBool::new(false);

/// A forked child has a copy of the memory, perhaps with its locks taken, and no thread.
fn running() -> Option<&'static Running> {
    RUNNING.get().filter(|running| running.pid == std::process::id())
}

/// Begins governing, right after MPI was initialised, if the job asks for it. The caller is shielded.
pub fn start() {
    let Some(settings) = Governing::from_environment().filter(|_| library::mpi().is_some()) else {
        return;
    };
    spacing::prepare();
    let running = RUNNING.get_or_init(|| Running {
        pid: std::process::id(),
        sensitivity: settings.sensitivity,
        account: Lock::default(),
    });
    let machine = fabric();
    let work = move || {
        guarded(|| {
            let mut governor =
                Governor::new(running.sensitivity, settings.paces_sockets, machine, &SPACER);
            // Dropping it lifts the limits, and must happen also if its work is abandoned.
            guarded(|| govern(running, &mut governor));
        });
        HAS_THREAD.store(false, Release);
    };
    HAS_THREAD.store(true, Release);
    if let Err(error) = spawn(work) {
        HAS_THREAD.store(false, Release);
        say(format_args!("a rank runs ungoverned: cannot start a thread: {error}"));
    }
}

fn govern(running: &Running, governor: &mut Governor) {
    let mut cursor = 0;
    let mut is_spacing = false;
    while !MUST_STOP.load(Acquire) {
        sockets::since(&mut cursor).into_iter().for_each(|socket| governor.add(socket));
        let pause = governor.turn(clock::steady());
        *running.account.lock() = governor.account();
        if !is_spacing && governor.needs_spacing() {
            is_spacing = true;
            spacing::begin();
        }
        BELL.wait(pause.unwrap_or(Duration::MAX));
    }
}

pub fn has_thread() -> bool {
    HAS_THREAD.load(Acquire) && running().is_some()
}

/// Has the thread lift all limits, for good, and end. It is safe in a signal handler.
pub fn ask_to_stop() {
    MUST_STOP.store(true, Release);
    BELL.ring();
}

/// Like [`ask_to_stop`], and waits for that.
pub fn stop() {
    if has_thread() {
        ask_to_stop();
        let since = clock::steady();
        while has_thread() && clock::steady() - since < MAX_STOP_NANOSECONDS {
            sys::nap(POLL_INTERVAL);
        }
    }
}

/// What the governor has done so far, if there is one.
pub fn account() -> Option<Governed> {
    let running = running()?;
    let account = *running.account.lock();
    let microseconds = |seconds: f64| (seconds * 1e6) as u64;
    Some(Governed {
        sensitivity: running.sensitivity,
        limited: microseconds(account.limited),
        paced: microseconds(account.paced),
        spaced: SPACER.held() / 1000,
    })
}
