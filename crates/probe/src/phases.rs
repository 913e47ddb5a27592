//! Measures a rank's start-up, before `MPI_Init`, and its shutdown, after `MPI_Finalize`.
//!
//! Their lengths need only clocks. What ran in them is [sampled](phase) into memory. The start-up's
//! samples wait there for the rank's file, and the shutdown's are appended to it as the process exits.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use laggard_format::chunk::{self, Kind};
use laggard_format::files::Stage;
use laggard_format::meta::{Module, Phase};
use laggard_format::settings::{Sampling, Settings};
use laggard_host::{Launch, Machine};
use laggard_probe_core::guard::{self, shielded};
use laggard_probe_core::lock::Lock;
use laggard_probe_core::{arch, clock, modules, python};

use crate::background::ending::LastStack;
use crate::background::file::ClosedFile;
use crate::clock::Clock;
use crate::recorder::Recorder;
use crate::sampling::phase;
use crate::signals::{actions, alternate};
use crate::{files, handlers, library};

/// A program has one of these if it is linked with MPI, or is an interpreter that may load it.
const SIGNS_OF_MPI: [&CStr; 2] = [c"PMPI_Init", c"Py_Initialize"];
/// Go's runtime, as it starts, would take the probe's signal stack for one that it may use.
const SIGN_OF_GO: &CStr = c"_cgo_topofstack";

unsafe extern "C" {
    /// Unlike `atexit`, it need not tie the function to a library, with whose destructors it would run.
    fn __cxa_atexit(
        run: extern "C-unwind" fn(*mut c_void),
        with: *mut c_void,
        library: *mut c_void,
    ) -> c_int;
}

/// When the probe was loaded, and into which process.
struct Load {
    pid: u32,
    time: u64,
}

/// The times at which `MPI_Finalize` returned to the probe, and then to the program.
struct Finalized {
    to_probe: u64,
    to_program: u64,
}

static LOAD: OnceLock<Load> = OnceLock::new();
static FINALIZED: OnceLock<Finalized> = OnceLock::new();
/// The modules that were found while there was no writer to record them.
static NEW_MODULES: Lock<Vec<Module>> = Lock::new(Vec::new());

laggard_probe_core::per_thread! {
    /// The library that the thread last looked a symbol up in.
    unsafe fn last_library() -> &Cell<*mut c_void> = "laggard_last_library"
}

/// Nanoseconds on the clock by which the kernel gives a process's start.
pub fn now() -> u64 {
    clock::read(libc::CLOCK_BOOTTIME) as u64
}

/// Runs, shielded, as the probe is loaded. Only a process that is likely to become a rank is sampled:
/// the launcher's variables alone also reach shells, daemons and the children of ranks.
pub fn begin_startup() {
    let has = |symbol: &CStr| library::symbol(symbol).is_some();
    if Launch::current_rank().is_some()
        && let Some(settings) = Settings::from_environment()
        && SIGNS_OF_MPI.into_iter().any(has)
    {
        let machine = Machine::local();
        Clock::choose_ticks(&machine);
        files::start(&machine);
        // SAFETY: the probe is never unloaded, and the function takes no notice of its argument.
        unsafe { __cxa_atexit(after_destructors, std::ptr::null_mut(), std::ptr::null_mut()) };
        if settings.sampling != Sampling::Off && !has(SIGN_OF_GO) {
            refresh_modules();
            actions::begin_relaying();
            if alternate::install().is_some() {
                start_sampling(settings.sampling, &machine);
            }
        }
    }
    LOAD.get_or_init(|| Load { pid: std::process::id(), time: now() });
}

fn start_sampling(sampling: Sampling, machine: &Machine) {
    let wants_timer = sampling == Sampling::Timer || machine.has_safe_cpu_timers();
    phase::start(wants_timer && handlers::take_samples());
}

/// A start-up that is over, and waits to be recorded.
pub struct Startup {
    ended: u64,
    first_event: u64,
    samples: Vec<u8>,
}

impl Startup {
    /// Runs, shielded, as the program calls `MPI_Init`.
    pub fn end() -> Startup {
        let ended = now();
        Startup { ended, first_event: ended, samples: phase::finish() }
    }

    /// The probe is ready, and the recorded `MPI_Init` begins.
    pub fn note_first_event(&mut self) {
        self.first_event = now();
    }

    pub fn record(self, recorder: &Recorder) {
        let started = recorder.machine.process(None).started();
        // A forked child loads nothing, and a library's constructor may run before the probe's.
        let loaded = LOAD.get().filter(|load| load.pid == std::process::id()).map(|load| load.time);
        let Some(began) = loaded.or(started) else { return };
        let lengths = Phase {
            loading: began.saturating_sub(started.unwrap_or(began)),
            program: self.ended.saturating_sub(began),
            probe: self.first_event.saturating_sub(self.ended),
        };
        recorder.post_with(|outbox| {
            chunk::put(outbox, Kind::StartupSamples, 0, &self.samples);
            chunk::put(outbox, Kind::Startup, 0, &chunk::to_json(&lengths));
        });
    }
}

/// Runs, shielded, once the rank's file is complete. `MPI_Finalize` returned at `finalized`.
pub fn begin_shutdown(recorder: &Recorder, finalized: u64) {
    if ClosedFile::get().is_none() {
        return;
    }
    if recorder.settings.sampling != Sampling::Off {
        start_sampling(recorder.settings.sampling, &recorder.machine);
    }
    FINALIZED.get_or_init(|| Finalized { to_probe: finalized, to_program: now() });
}

/// Runs as the process exits. If that is from a signal handler, the shutdown is not recorded, since
/// that locks and allocates.
#[inline(never)]
pub fn end_shutdown() {
    if let Some(finalized) = FINALIZED.get().filter(|_| guard::failure().is_none())
        && let Some(recorder) = Recorder::get()
    {
        shielded(|| {
            if !LastStack::walk(arch::registers_here()).may_be_in_handler() {
                record_shutdown_outside_handler(recorder, finalized);
            }
        });
    }
}

#[inline(never)]
fn record_shutdown_outside_handler(recorder: &Recorder, finalized: &Finalized) {
    let lengths = Phase {
        loading: 0,
        program: now().saturating_sub(finalized.to_program),
        probe: finalized.to_program.saturating_sub(finalized.to_probe),
    };
    let samples = phase::finish();
    if modules::is_stale() {
        refresh_modules();
    }
    let mut chunks = Vec::new();
    put_new_modules(recorder, &mut chunks);
    files::journal::put(&mut chunks, Stage::Shutdown);
    python::put_news(&mut chunks);
    chunk::put(&mut chunks, Kind::ShutdownSamples, 0, &samples);
    chunk::put(&mut chunks, Kind::Shutdown, 0, &chunk::to_json(&lengths));
    // The job is over and its recording whole, so a failure is not worth a line.
    let _ = ClosedFile::get().map(|file| file.append(&chunks));
}

/// The last of the exit handlers, since it was the first to be registered. By now Fortran's runtime has
/// closed its files, and only stdio has yet to flush.
extern "C-unwind" fn after_destructors(_: *mut c_void) {
    if FINALIZED.get().is_some() && guard::failure().is_none() && Recorder::get().is_some() {
        shielded(|| {
            if !LastStack::walk(arch::registers_here()).may_be_in_handler() {
                record_last_writes_outside_handler();
            }
        });
    }
}

#[inline(never)]
fn record_last_writes_outside_handler() {
    files::streams::count_unflushed();
    let mut chunks = Vec::new();
    if files::journal::put(&mut chunks, Stage::Shutdown) > 0 {
        let _ = ClosedFile::get().map(|file| file.append(&chunks));
    }
}

/// Adds the chunks of the modules that were found without a writer. The caller is shielded.
pub fn put_new_modules(recorder: &Recorder, chunks: &mut Vec<u8>) {
    for module in std::mem::take(&mut *NEW_MODULES.lock()) {
        chunk::put(chunks, Kind::Module, 0, &chunk::to_json(&recorder.located(module)));
    }
}

/// Brings the table of modules up to date. The caller is shielded.
fn refresh_modules() {
    let new = modules::refresh();
    if !new.is_empty() {
        python::detect();
    }
    NEW_MODULES.lock().extend(new);
}

/// Runs in the application's `dlsym`. That follows nearly every `dlopen`, which the probe cannot
/// stand in for, and a handler cannot look for new modules.
pub fn before_lookup_in(library: *mut c_void) {
    if phase::is_sampled() && (last_library().replace(library) != library || modules::is_stale()) {
        shielded(refresh_modules);
    }
}

/// Runs before and after the application's `dlclose`.
pub fn around_unload() {
    if phase::is_sampled() {
        last_library().set(std::ptr::null_mut());
        shielded(refresh_modules);
    }
}
