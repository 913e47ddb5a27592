//! The life of the probe in a process: loading, forking, the start of recording, failure, and the end.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use laggard_format::meta::{Cause, Note};
use laggard_format::network::Governing;
use laggard_format::settings::Settings;
use laggard_host::Machine;
use laggard_probe_core::guard::{self, Failure, shielded};
use laggard_probe_core::{arch, loader, lock};

use crate::background::ending::{self, LastStack};
use crate::background::{observer, writer};
use crate::clock::Clock;
use crate::entry::Frame;
use crate::message::{leave_reason, say};
use crate::network::{governor, sockets, transport};
use crate::recorder::Recorder;
use crate::sampling::{PerfEvent, phase};
use crate::signals::actions;
use crate::thread::{self, Claim, registry};
use crate::{absent, files, handlers, inside_call, launch, library, memory, phases, state};

/// The sanitizers that take the probe's code for the application's, each with a symbol of its own.
const SANITIZERS: [(&str, &std::ffi::CStr); 2] =
    [("ThreadSanitizer", c"__tsan_init"), ("MemorySanitizer", c"__msan_init")];

/// From the start of `MPI_Init` to the end of the recording, a failure is worth a line.
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
static IS_SANITIZED: AtomicBool = AtomicBool::new(false);
/// A forked child may have any lock as it was held by a thread that it lacks.
static IS_CHILD: AtomicBool = AtomicBool::new(false);
static USES_SESSIONS: AtomicBool = AtomicBool::new(false);

/// Runs as the probe is loaded, into any process of the job.
pub extern "C-unwind" fn at_load() {
    guard::on_failure(on_failure);
    shielded(|| {
        // The probe has its own copy of the standard library, so a Rust application keeps its hook.
        std::panic::set_hook(Box::new(on_panic));
        // SAFETY: the handlers neither lock nor allocate.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        IS_SANITIZED.store(sanitizer().is_some(), Relaxed);
        absent::withdraw();
        // A library's constructor may have called `MPI_Init` already.
        if !is_aside() && !IS_ACTIVE.load(Relaxed) && Recorder::get().is_none() {
            phases::begin_startup();
        }
    });
}

pub extern "C-unwind" fn at_exit() {
    phases::end_shutdown();
    end_early(Cause::Exit, None);
}

extern "C" fn before_fork() {
    loader::before_fork();
}

extern "C" fn in_parent() {
    loader::after_fork(false);
}

extern "C" fn in_child() {
    loader::after_fork(true);
    IS_CHILD.store(true, Relaxed);
    IS_ACTIVE.store(false, Relaxed);
    lock::set_impatient(true);
    state::stop();
    memory::stop();
    files::stop();
    PerfEvent::close_in_child();
    phase::forget_thread();
    actions::adopt_in_child();
}

fn sanitizer() -> Option<&'static str> {
    SANITIZERS
        .into_iter()
        .find(|(_, symbol)| library::symbol(symbol).is_some())
        .map(|(name, _)| name)
}

/// Whether the probe must do no more than pass calls on.
pub fn is_aside() -> bool {
    IS_SANITIZED.load(Relaxed) || IS_CHILD.load(Relaxed) || guard::failure().is_some()
}

/// It neither locks nor allocates, and never returns, so nothing is unwound.
fn on_panic(panic: &std::panic::PanicHookInfo) {
    if guard::failure().is_none() {
        say(format_args!("recording stops and the job goes on; please report this fault: {panic}"));
    }
    guard::abandon(Failure::Fault)
}

/// It neither locks nor allocates.
fn on_failure(why: Failure) {
    state::stop();
    memory::stop();
    files::stop();
    governor::ask_to_stop();
    Recorder::get().inspect(|recorder| recorder.bell.ring());
    if IS_ACTIVE.swap(false, Relaxed) {
        tell(why);
    }
}

fn tell(why: Failure) {
    let reason = match why {
        Failure::NoMemory => {
            "there is no memory left for the probe; raise `ulimit -v`, or use --summary"
        }
        Failure::NoThread => "the program needs the probe's thread for itself; raise `ulimit -u`",
        Failure::Interrupted => "a signal handler interrupted the probe and never returned to it",
        // The panic hook has said more.
        Failure::Fault => return,
    };
    match Recorder::get() {
        Some(recorder) => say(format_args!("rank {} goes on unrecorded: {reason}", recorder.rank)),
        None => say(format_args!("a rank runs unrecorded: {reason}")),
    }
}

/// Says why the probe will do nothing in this job.
fn step_aside(reason: &str) {
    memory::stop();
    files::stop();
    match Settings::from_environment() {
        Some(settings) => leave_reason(&settings.folder, reason),
        None if Governing::from_environment().is_some() => {
            say(format_args!("the job runs ungoverned: {reason}"))
        }
        None => {}
    }
}

/// Runs, shielded, before the library's `MPI_Init`. `None` if the probe steps aside.
pub fn before_init(frame: &Frame) -> Option<Clock> {
    if let Some(why) = guard::failure() {
        tell(why);
        return None;
    }
    // A child that initialises MPI is a rank like any other.
    IS_CHILD.store(false, Relaxed);
    lock::set_impatient(false);
    IS_ACTIVE.store(true, Relaxed);
    absent::withdraw();
    if let Some(sanitizer) = sanitizer() {
        step_aside(&format!(
            "the program is built with {sanitizer}, beside which nothing can be recorded; build it without"
        ));
        return None;
    }
    observer::before_init(frame);
    sockets::watch();
    launch::read();
    let machine = Machine::local();
    if Settings::from_environment().is_some() {
        files::start(&machine);
    }
    memory::start();
    Some(Clock::start(&machine))
}

/// Runs, shielded, after the library's `MPI_Init` has succeeded. Gives the recorder if there is one.
pub fn start(clock: Clock) -> Option<&'static Recorder> {
    let mpi = library::confirm().inspect_err(|error| step_aside(&error.to_string())).ok()?;
    guard::failure().is_none().then_some(())?;
    let settings = Settings::from_environment();
    // SAFETY: MPI is initialised.
    let settings = settings.filter(|_| !unsafe { mpi.was_spawned() })?;
    let recorder = Recorder::create(mpi, settings, clock);
    recorder.post_with(|outbox| phases::put_new_modules(recorder, outbox));
    files::end_startup(recorder);
    inside_call::start(recorder.clock.ticks_in(inside_call::QUICK_MICROSECONDS));
    transport::start();
    state::start();
    if writer::start(recorder).is_none() {
        IS_ACTIVE.store(false, Relaxed);
        state::stop();
        return None;
    }
    recorder.refresh_modules();
    handlers::install(recorder);
    registry::announce_all(recorder);
    if USES_SESSIONS.load(Relaxed) {
        recorder.note(Note::Sessions);
    }
    memory::after_init(recorder);
    Some(recorder)
}

/// Runs, shielded, as the program opens an MPI session. Only `MPI_COMM_WORLD`'s model is recorded.
pub fn note_mpi_session() {
    if let Some(recorder) = Recorder::get() {
        recorder.note(Note::Sessions);
    } else if !USES_SESSIONS.swap(true, Relaxed) {
        phase::finish();
        absent::withdraw();
        if Governing::from_environment().is_some() {
            say(format_args!(
                "the program uses MPI sessions, and governing starts only at MPI_Init"
            ));
        }
        if let Some(settings) = Settings::from_environment() {
            leave_reason(
                &settings.folder,
                "the program uses MPI sessions, and recording starts only at MPI_Init",
            );
        }
    }
}

/// Stops recording so that the application can have the writer's thread. False if there is none.
pub fn give_up_thread() -> bool {
    let has_thread = Recorder::get().is_some() && ending::has_writer();
    if has_thread {
        guard::fail(Failure::NoThread);
    }
    has_thread
}

/// Records the end of `MPI_Finalize`, and waits until all is written.
pub fn end_finalized() {
    if let Some(recorder) = Recorder::get().filter(|_| state::mode().is_some()) {
        let finalized = phases::now();
        shielded(|| {
            // SAFETY: by the standard, no thread is in an MPI call during or after `MPI_Finalize`.
            unsafe { thread::settle_all() };
            ending::announce(recorder, Cause::Finalized, &[]);
        });
        ending::wait(Cause::Finalized);
        IS_ACTIVE.store(false, Relaxed);
        shielded(|| phases::begin_shutdown(recorder, finalized));
    }
    IS_ACTIVE.store(false, Relaxed);
}

/// Records an exit, or the call of `MPI_Abort` in `abort`, and waits until all is written.
///
/// This may run in a signal handler that has interrupted anything, so it neither locks nor allocates
/// unless the stack shows that it does not.
pub fn end_early(cause: Cause, abort: Option<&Frame>) {
    // The job is ending, so a failure now is no news.
    IS_ACTIVE.store(false, Relaxed);
    governor::stop();
    if let Some(recorder) = Recorder::get() {
        shielded(|| {
            if state::mode().is_none() {
                return;
            }
            let stack = LastStack::from(recorder, arch::registers_here());
            if !stack.may_be_in_handler() {
                settle_outside_handler(abort);
            } else if abort.is_some() {
                ending::HAS_UNRECORDED_ABORT.store(true, Relaxed);
            }
            ending::announce(recorder, cause, stack.frames());
        });
        ending::wait(cause);
        memory::stop();
    }
}

#[inline(never)]
fn settle_outside_handler(abort: Option<&Frame>) {
    if let Some((claim, call)) = abort.and_then(Claim::enter::<false>) {
        claim.hand_over(&call);
    }
    thread::settle();
}
