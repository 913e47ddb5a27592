//! The thread that governs a rank, whether or not that is recorded.

use std::sync::{Mutex, OnceLock};

use laggard_format::network::{Governed, Governing};
use laggard_governor::{Account, Governor};

use super::spacing::{self, SPACER};
use super::{fabric, sockets};
use crate::recorder::{guarded, locked, say};
use crate::writer::with_signals_blocked;

struct Running {
    pid: u32,
    sensitivity: f64,
    governor: Mutex<State>,
    account: Mutex<Account>,
}

enum State {
    Starting,
    Governing(Box<Governor<'static>>),
    Stopped,
}

static RUNNING: OnceLock<Running> = OnceLock::new();
static THREAD: OnceLock<std::thread::Thread> = OnceLock::new();

/// A forked child has a copy of the memory, perhaps with its locks taken, and no thread.
fn running() -> Option<&'static Running> {
    RUNNING.get().filter(|running| running.pid == std::process::id())
}

/// Begins governing, right after MPI was initialised, if the job asks for it.
pub fn start() {
    let Some(settings) = Governing::from_environment() else { return };
    if let Err(error) = spacing::prepare() {
        return say(format_args!("the job runs ungoverned: {error}"));
    }
    let running = RUNNING.get_or_init(|| Running {
        pid: std::process::id(),
        sensitivity: settings.sensitivity,
        governor: Mutex::new(State::Starting),
        account: Mutex::default(),
    });
    let (machine, paces) = (fabric(), settings.paces_sockets);
    let work = move || {
        guarded(|| govern(running, Governor::new(running.sensitivity, paces, machine, &SPACER)));
        stop();
    };
    let builder = std::thread::Builder::new().name("laggard".into()).stack_size(256 << 10);
    match with_signals_blocked(|| builder.spawn(work)) {
        Ok(thread) => THREAD.get_or_init(|| thread.thread().clone()).unpark(),
        Err(error) => say(format_args!("a rank runs ungoverned: cannot start a thread: {error}")),
    }
}

fn govern(running: &Running, governor: Governor<'static>) {
    match &mut *locked(&running.governor) {
        state @ State::Starting => *state = State::Governing(Box::new(governor)),
        _ => return,
    }
    let (mut cursor, mut is_spacing) = (0, false);
    loop {
        let new = sockets::since(&mut cursor);
        let mut state = locked(&running.governor);
        let State::Governing(governor) = &mut *state else { return };
        new.into_iter().for_each(|socket| governor.add(socket));
        let pause = governor.turn(spacing::now());
        *locked(&running.account) = governor.account();
        if !is_spacing && governor.needs_spacing() {
            is_spacing = true;
            spacing::begin();
        }
        drop(state);
        pause.map_or_else(std::thread::park, std::thread::park_timeout);
    }
}

/// Has the thread look for new sockets. It is safe in a signal handler.
pub fn wake() {
    THREAD.get().inspect(|thread| thread.unpark());
}

/// Lifts all limits, for good.
pub fn stop() {
    if let Some(running) = running() {
        *locked(&running.governor) = State::Stopped;
        wake();
    }
}

/// What the governor has done so far, if there is one.
pub fn account() -> Option<Governed> {
    let running = running()?;
    let (account, micros) = (*locked(&running.account), |seconds: f64| (seconds * 1e6) as u64);
    Some(Governed {
        sensitivity: running.sensitivity,
        limited: micros(account.limited),
        paced: micros(account.paced),
        spaced: SPACER.held() / 1000,
    })
}
