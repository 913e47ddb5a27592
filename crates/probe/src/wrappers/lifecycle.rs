//! The calls that start, pause and end recording.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use laggard_format::event::Pattern;
use laggard_format::meta::{Cause, Note};
use laggard_format::{Handle, Ticks};
use laggard_probe_core::clock;
use laggard_probe_core::guard::shielded;

use super::{Outcome, around, plain};
use crate::clock::Clock;
use crate::entry::Frame;
use crate::network::{governor, transport};
use crate::phases::Startup;
use crate::recorder::Recorder;
use crate::thread::{self, Claim, Thread};
use crate::{files, meetings, memory, session, state};

fn world(thread: &Thread) -> Handle {
    Handle(thread.mpi.abi.comm_world.0 as u64)
}

/// `MPI_Init` and `MPI_Init_thread`. The probe's own start counts as part of the call.
pub unsafe extern "C-unwind" fn init(frame: &mut Frame) -> c_int {
    // Another tool, or the library itself, passes the call on through the probe again.
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    let is_first = !HAS_BEGUN.swap(true, Relaxed);
    // The library may end the thread, and then nothing here must need dropping.
    let prepare = || prepare(frame).map(ManuallyDrop::new);
    let Some(prepared) = is_first.then(|| shielded(prepare)).flatten().flatten() else {
        // SAFETY: the arguments are the application's.
        return unsafe { frame.forward() };
    };
    files::set_in_init(true);
    // SAFETY: as above.
    let (code, _) = unsafe { memory::UnrecordedCall::forward(frame) };
    let left = clock::steady();
    files::set_in_init(false);
    if code == 0 {
        let frame = &*frame;
        shielded(move || begin(frame, ManuallyDrop::into_inner(prepared), left));
        shielded(governor::start);
    }
    code
}

/// What the probe knows as it passes `MPI_Init` on.
struct Prepared {
    clock: Clock,
    entered: Ticks,
    mappings: memory::EarlyMappings,
    startup: Startup,
}

fn prepare(frame: &Frame) -> Option<Prepared> {
    let mut startup = Startup::end();
    let clock = session::before_init(frame)?;
    let entered = clock::now();
    startup.note_first_event();
    Some(Prepared { clock, entered, mappings: memory::EarlyMappings::read(), startup })
}

/// The library's call was `left` at this reading of the steady clock.
fn begin(frame: &Frame, prepared: Prepared, left: u64) -> Option<()> {
    memory::find_what_was_missed(prepared.mappings, frame);
    let recorder: &Recorder = session::start(prepared.clock)?;
    meetings::start(left, recorder.has_one_clock);
    prepared.startup.record(recorder);
    let (mut claim, call) = Claim::enter_first(frame, prepared.entered)?;
    let world = world(&claim);
    claim.synchronises(world, Pattern::Init);
    claim.leave(&call, clock::now());
    if recorder.settings.summary {
        recorder.only_count(Note::Summary);
        thread::follow_mode();
    }
    // Should another rank end the job at once, this one is still known to have started.
    recorder.ask(&recorder.wants_turn);
    Some(())
}

/// `MPI_Finalize`.
pub unsafe extern "C-unwind" fn finalize(frame: &mut Frame) -> c_int {
    let mut is_outermost = false;
    let code = around::<false, _>(
        frame,
        |thread, _| {
            thread.synchronises(world(thread), Pattern::Finalize);
            shielded(memory::before_finalize);
            shielded(|| transport::turn(thread.recorder, true));
        },
        |_, _, _| Outcome::Done,
        |_, _, (), _| is_outermost = true,
    );
    governor::stop();
    if is_outermost {
        session::end_finalized();
    }
    code
}

/// `(comm, code)`. The library ends the process at once, so everything is written first.
pub unsafe extern "C-unwind" fn abort(frame: &mut Frame) -> c_int {
    // A tool after the probe passes the call on through it again, but the first end counts.
    session::end_early(Cause::Abort(frame.int(1)), Some(frame));
    // SAFETY: the arguments are the application's.
    unsafe { frame.forward() }
}

/// `(level, …)`: 0 pauses and 1 resumes, as the standard suggests.
pub unsafe extern "C-unwind" fn pcontrol(frame: &mut Frame) -> c_int {
    let level = frame.int(0);
    if level == 1 {
        state::resume();
    }
    // SAFETY: the arguments are the application's.
    let code = unsafe { plain(frame) };
    if level == 0 {
        state::pause();
        thread::follow_mode();
    }
    code
}

/// `MPI_Session_init`.
pub unsafe extern "C-unwind" fn session_init(frame: &mut Frame) -> c_int {
    shielded(session::note_mpi_session);
    // SAFETY: the arguments are the application's.
    unsafe { plain(frame) }
}
