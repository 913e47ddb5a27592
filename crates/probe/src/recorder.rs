//! The state that all threads of a rank share, from `MPI_Init` to the end.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use laggard_format::chunk::{self, Kind};
use laggard_format::event::Mode;
use laggard_format::meta::{Cause, Note, Process};
use laggard_format::settings::Settings;
use laggard_host::{Launch, Machine};
use laggard_mpi::Mpi;

use crate::clock::Clock;
use crate::interpose::next;
use crate::sampling::{self, crash};
use crate::thread::{self, Thread};
use crate::writer::{self, Writer};

/// Chunks of this many bytes are worth waking the writer for.
const BATCH: usize = 1 << 20;
/// With this many bytes unwritten, a thread that brings more waits for the writer…
const BACKLOG: usize = 4 << 20;
/// …but no longer than this. Then detail is given up rather than the job held.
const PATIENCE: Duration = Duration::from_secs(3);

const OFF: u8 = u8::MAX;
static MODE: AtomicU8 = AtomicU8::new(OFF);
static RECORDER: OnceLock<Recorder> = OnceLock::new();

/// Changes whenever threads must look at the mode again, or forget the call paths that they know.
pub static EPOCH: AtomicU32 = AtomicU32::new(1);

/// A rank's recording in progress.
pub struct Recorder {
    pub mpi: Mpi,
    pub settings: Settings,
    pub machine: Machine,
    pub clock: Clock,
    pub rank: u32,
    pid: u32,
    size_limit: u64,
    /// Whole chunks that the writer has not taken yet.
    outbox: Mutex<Vec<u8>>,
    /// All bytes that have passed through the outbox.
    size: AtomicU64,
    notes: Mutex<Vec<Note>>,
    writer: OnceLock<std::thread::Thread>,
}

/// How calls are kept now; `None` while nothing is recorded.
pub fn mode() -> Option<Mode> {
    [Mode::Detail, Mode::Paused, Mode::Totals].get(usize::from(MODE.load(Acquire))).copied()
}

/// The library, once recording has begun.
pub fn mpi() -> Option<&'static Mpi> {
    RECORDER.get().map(|recorder| &recorder.mpi)
}

fn change_mode(from: &[Mode], to: u8) -> bool {
    let allowed = |mode| from.iter().any(|&from| from as u8 == mode).then_some(to);
    let changed = MODE.fetch_update(Release, Relaxed, allowed).is_ok();
    if changed {
        EPOCH.fetch_add(1, Release);
    }
    changed
}

/// Pauses or resumes detailed recording.
pub fn pause(paused: bool) {
    match paused {
        true => change_mode(&[Mode::Detail], Mode::Paused as u8),
        false => change_mode(&[Mode::Paused], Mode::Detail as u8),
    };
}

/// Stops recording for good, and says whether it was on.
pub fn stop() -> bool {
    change_mode(&[Mode::Detail, Mode::Paused, Mode::Totals], OFF)
}

/// Whether this is the forked child of a process that records.
pub fn is_forked() -> bool {
    RECORDER.get().is_some() && Recorder::get().is_none()
}

/// Records the end of the process and waits until all is written.
pub fn end(cause: Cause) {
    if Recorder::get().is_some() && mode().is_some() {
        let frames = Thread::settle_all(cause);
        writer::finish(cause, &frames);
    }
}

/// Runs the probe's own code. A panic in it ends the recording and not the job.
#[inline(always)]
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Runs `work` where the application may look at `errno` afterwards.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: every thread has an `errno`, which lives as long as it does.
    unsafe {
        let errno = libc::__errno_location();
        let (before, result) = (*errno, work());
        *errno = before;
        result
    }
}

/// Whether the probe has panicked.
pub static FAULTED: AtomicBool = AtomicBool::new(false);

/// Answers a panic. It takes no lock, since the panicking thread may hold any.
pub fn fault(panic: &dyn Display) {
    if !FAULTED.swap(true, Relaxed) {
        stop();
        let text = panic.to_string().replace('\n', " ");
        say(format_args!("recording stops and the job goes on; please report this fault: {text}"));
    }
}

/// Writes one line to standard error, in one piece so that ranks' lines do not mix.
pub fn say(message: impl Display) {
    use std::io::Write;
    let text = format!("laggard: {message}").replace(char::is_control, "?") + "\n";
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Locks a mutex. After a panic recording has stopped, so half-changed data does no harm.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Recorder {
    /// The recorder of this process. A forked child has none, though it has a copy of the memory.
    pub fn get() -> Option<&'static Recorder> {
        RECORDER.get().filter(|recorder| recorder.pid == std::process::id())
    }

    /// Begins recording, right after MPI was initialised, or says why not.
    pub fn start(settings: Settings, mut clock: Clock) -> Option<&'static Recorder> {
        // SAFETY: the symbols are those that the application is bound to, and it is using them.
        let mpi = unsafe { Mpi::detect(next::mpi_symbol) }
            .map_err(|error| writer::leave_reason(&settings.folder, &error.to_string()))
            .ok()?;
        let world = mpi.abi.comm_world;
        // SAFETY: MPI is initialised.
        let (rank, size, spawned) =
            unsafe { (mpi.rank(world), mpi.size(world), mpi.was_spawned()) };
        if spawned {
            return None;
        }
        let (rank, world_size, machine) = (rank as u32, size as u32, Machine::local());
        clock.calibrate(rank);
        let program = std::env::current_exe().unwrap_or_default();
        let process = Process {
            rank,
            world_size,
            job: Launch::current().job.unwrap_or_default(),
            program: program.file_name().unwrap_or_default().to_string_lossy().into(),
            host: machine.name().unwrap_or_default(),
            pid: std::process::id(),
            mpi_library: mpi.version.clone(),
            clock: clock.identity.clone(),
            world: world.0 as u64,
            alone: mpi.abi.comm_self.0 as u64,
        };
        let recorder = RECORDER.get_or_init(|| Recorder {
            size_limit: settings.size_limit(world_size),
            pid: process.pid,
            outbox: Mutex::new(chunk::file_header()),
            size: AtomicU64::new(0),
            notes: Mutex::default(),
            writer: OnceLock::new(),
            mpi,
            settings,
            machine,
            clock,
            rank,
        });
        recorder.post(Kind::Process, 0, &chunk::to_json(&process));
        recorder.post(Kind::Anchor, 0, &chunk::to_json(&recorder.clock.first));
        let writer = Writer::spawn(recorder)
            .map_err(|error| {
                let folder = recorder.settings.folder.display();
                say(format_args!("rank {rank} runs unrecorded: cannot write in {folder}: {error}"));
            })
            .ok()?;
        recorder.writer.get_or_init(|| writer);

        extern "C" fn in_forked_child() {
            stop();
        }
        // SAFETY: the handler only stores to atomics.
        unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
        MODE.store(Mode::Detail as u8, Release);
        sampling::prepare(recorder);
        crash::watch();
        thread::registry::announce_all(recorder);
        Some(recorder)
    }

    /// Queues a chunk for the writer.
    pub fn post(&self, kind: Kind, thread: u32, payload: &[u8]) {
        self.post_with(|outbox| chunk::put(outbox, kind, thread, payload));
    }

    /// Lets `append` add chunks to the outbox, with no other thread in between.
    pub fn post_with(&self, append: impl FnOnce(&mut Vec<u8>)) {
        let mut outbox = locked(&self.outbox);
        let before = outbox.len();
        append(&mut outbox);
        let (added, waiting) = ((outbox.len() - before) as u64, outbox.len());
        drop(outbox);
        if self.size.fetch_add(added, Relaxed) + added > self.size_limit {
            self.keep_only_totals(Note::SizeLimit);
        }
        if waiting >= BATCH {
            self.wake_writer();
        }
    }

    /// Holds an application thread while the writer is far behind.
    pub fn wait_for_writer(&self) {
        let since = Instant::now();
        while locked(&self.outbox).len() > BACKLOG && mode().is_some() {
            if since.elapsed() > PATIENCE {
                return self.keep_only_totals(Note::SlowDisk);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Swaps the outbox for `empty`.
    pub fn take_outbox(&self, empty: &mut Vec<u8>) {
        std::mem::swap(&mut *locked(&self.outbox), empty);
    }

    /// Makes the writer take a turn now. It is safe in a signal handler.
    pub fn wake_writer(&self) {
        self.writer.get().inspect(|writer| writer.unpark());
    }

    /// Gives up detail for the rest of the run.
    pub fn keep_only_totals(&self, why: Note) {
        if change_mode(&[Mode::Detail, Mode::Paused], Mode::Totals as u8) {
            self.note(why);
        }
    }

    /// Tells the report, once, of something that was not recorded.
    pub fn note(&self, note: Note) {
        let mut notes = locked(&self.notes);
        if !notes.contains(&note) {
            notes.push(note);
            drop(notes);
            self.post(Kind::Note, 0, &chunk::to_json(&note));
        }
    }
}
