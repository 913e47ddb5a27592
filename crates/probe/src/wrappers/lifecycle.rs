//! The calls that start, pause and end recording.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use laggard_format::Handle;
use laggard_format::event::Pattern;
use laggard_format::meta::{Cause, Note};
use laggard_format::network::Governing;
use laggard_format::settings::Settings;
use laggard_host::Machine;

use super::{Outcome, around, plain};
use crate::clock::{self, Clock};
use crate::entry::Frame;
use crate::recorder::{self, Recorder, guarded};
use crate::thread::Thread;
use crate::{interpose, memory, network, writer};

static USES_SESSIONS: AtomicBool = AtomicBool::new(false);

fn world(thread: &Thread) -> Handle {
    Handle(thread.mpi.abi.comm_world.0 as u64)
}

/// `MPI_Init` and `MPI_Init_thread`. The probe's own start counts as part of the call.
pub unsafe extern "C-unwind" fn init(frame: &mut Frame) -> c_int {
    // Another tool, or the library itself, passes the call on through the probe again.
    static BEGUN: AtomicBool = AtomicBool::new(false);
    let begun = guarded(|| {
        if BEGUN.swap(true, Relaxed) {
            return None;
        }
        interpose::absent::withdraw(true);
        crate::monitor::before_init(frame);
        network::sockets::watch();
        Some((Clock::start(&Machine::local()), clock::now()))
    });
    // SAFETY: the arguments are the application's.
    let code = unsafe {
        if let Some(Some(_)) = begun { memory::forward_init(frame) } else { frame.forward() }
    };
    if let (Some(Some((clock, entered))), 0) = (begun, code) {
        guarded(|| {
            let recorder = Recorder::start(Settings::from_environment()?, clock)?;
            if USES_SESSIONS.load(Relaxed) {
                recorder.note(Note::Sessions);
            }
            memory::after_init(recorder);
            let (thread, call) = Thread::enter_first(frame, entered)?;
            thread.synchronises(world(thread), Pattern::Init);
            thread.leave(&call, clock::now(), frame.function);
            if recorder.settings.summary {
                recorder.keep_only_totals(Note::Summary);
                Thread::follow_mode();
            }
            // Should another rank end the job at once, this one is still known to have started.
            writer::hurry(recorder);
            Some(())
        });
        guarded(network::governor::start);
    }
    code
}

/// `MPI_Finalize`.
pub unsafe extern "C-unwind" fn finalize(frame: &mut Frame) -> c_int {
    let mut outermost = false;
    let code = around::<false, _>(
        frame,
        |thread, _| {
            thread.synchronises(world(thread), Pattern::Finalize);
            memory::before_finalize();
        },
        |_, _, _| Outcome::Done,
        |_, _, (), _| outermost = true,
    );
    guarded(network::governor::stop);
    if outermost {
        guarded(|| recorder::end(Cause::Finalized));
    }
    code
}

/// `(comm, code)`. The library ends the process at once, so everything is written first.
pub unsafe extern "C-unwind" fn abort(frame: &mut Frame) -> c_int {
    guarded(|| {
        // A tool after the probe passes the call on through it again, but the first end counts.
        if let Some((thread, call)) = Thread::enter::<false>(frame) {
            thread.hand_over(&call);
        }
        recorder::end(Cause::Abort(frame.int(1)));
    });
    // SAFETY: the arguments are the application's.
    unsafe { frame.forward() }
}

/// `(level, …)`: 0 pauses and 1 resumes, as the standard suggests.
pub unsafe extern "C-unwind" fn pcontrol(frame: &mut Frame) -> c_int {
    let level = frame.int(0);
    if level == 1 {
        guarded(|| recorder::pause(false));
    }
    // SAFETY: the arguments are the application's.
    let code = unsafe { plain(frame) };
    if level == 0 {
        guarded(|| {
            recorder::pause(true);
            Thread::follow_mode();
        });
    }
    code
}

/// `MPI_Session_init`. Only what a program does in `MPI_COMM_WORLD`'s model is recorded.
pub unsafe extern "C-unwind" fn session_init(frame: &mut Frame) -> c_int {
    guarded(|| match Recorder::get() {
        Some(recorder) => recorder.note(Note::Sessions),
        None if USES_SESSIONS.swap(true, Relaxed) => {}
        None => {
            interpose::absent::withdraw(true);
            if Governing::from_environment().is_some() {
                recorder::say(
                    "the program uses MPI sessions, and governing starts only at MPI_Init",
                );
            }
            if let Some(settings) = Settings::from_environment() {
                let reason = "the program uses MPI sessions, and recording starts only at MPI_Init";
                writer::leave_reason(&settings.folder, reason);
            }
        }
    });
    // SAFETY: the arguments are the application's.
    unsafe { plain(frame) }
}
