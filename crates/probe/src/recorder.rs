//! What all threads of a rank share while it is recorded, and the outbox through which their chunks
//! reach the writer.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use laggard_format::chunk::{self, Kind};
use laggard_format::event::Mode;
use laggard_format::meta::{Module, Note, Process};
use laggard_format::settings::Settings;
use laggard_host::{Launch, Machine};
use laggard_mpi::Mpi;
use laggard_probe_core::condense::room::{Filling, Room};
use laggard_probe_core::condense::{PersistentRequests, Surroundings};
use laggard_probe_core::guard::{is_uninterrupted, shielded};
use laggard_probe_core::lock::{Bell, Lock};
use laggard_probe_core::{clock, modules, python, sys};

use crate::clock::Clock;
use crate::{launch, state, thread};

/// This many bytes in the outbox are worth waking the writer for.
const BATCH_BYTES: usize = 1 << 20;
/// With this many bytes unwritten, a thread that brings more waits for the writer…
const MAX_BACKLOG_BYTES: usize = 4 << 20;
/// …but no longer than this. Then detail is given up rather than the job held.
const MAX_BACKLOG_WAIT_NANOSECONDS: u64 = 3_000_000_000;
/// How long a thread that waits for the writer sleeps between its looks.
pub const POLL_INTERVAL: Duration = Duration::from_micros(200);

static RECORDER: OnceLock<Recorder> = OnceLock::new();

/// A rank's recording in progress.
pub struct Recorder {
    pub mpi: &'static Mpi,
    pub settings: Settings,
    pub machine: Machine,
    pub clock: Clock,
    pub rank: u32,
    /// Wakes the writer.
    pub bell: Bell,
    /// Asks the writer to collect everything now rather than at the end of its period.
    pub wants_turn: WriterRequest,
    /// Asks the writer to collect the threads' samples.
    pub wants_samples: WriterRequest,
    /// How often the table of modules has been brought up to date.
    pub refreshes: AtomicU32,
    /// Whether all ranks are known to read the same steady clock.
    pub has_one_clock: bool,
    pid: u32,
    started: Instant,
    size_limit: u64,
    /// How many nanoseconds each byte of samples must last. It is 0 while there is ample room.
    nanos_per_sample_byte: AtomicU64,
    persistent: PersistentRequests,
    /// Whole chunks that the writer has not taken yet.
    outbox: Lock<Vec<u8>>,
    /// The length of the outbox, for those who do not hold it.
    backlog: AtomicUsize,
    /// All bytes that have passed through the outbox.
    size: AtomicU64,
    notes: Lock<Vec<Note>>,
}

/// Something that the writer is asked to do once.
#[derive(Default)]
pub struct WriterRequest(AtomicBool);

impl WriterRequest {
    /// Whether it has been asked for since the last time.
    pub fn take(&self) -> bool {
        self.0.swap(false, Acquire)
    }
}

/// Whether this is the child of a process that records. It has a copy of the memory, and no writer.
pub fn is_forked() -> bool {
    RECORDER.get().is_some() && Recorder::get().is_none()
}

/// What the user calls the program: its executable, or the script that this interprets.
fn program_name() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    let executable = path.file_name().unwrap_or_default().to_string_lossy();
    let command = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let command = String::from_utf8_lossy(&command);
    python::script_name(&executable, command.split('\0').skip(1)).unwrap_or(&executable).to_owned()
}

impl Recorder {
    /// The recorder of this process. It is safe in a signal handler.
    pub fn get() -> Option<&'static Recorder> {
        RECORDER.get().filter(|recorder| recorder.pid == std::process::id())
    }

    /// Makes the recorder, right after MPI was initialised.
    pub fn create(mpi: &'static Mpi, settings: Settings, mut clock: Clock) -> &'static Recorder {
        let world = mpi.abi.comm_world;
        // SAFETY: MPI is initialised.
        let rank = unsafe { mpi.rank(world) } as u32;
        // SAFETY: as above.
        let world_size = unsafe { mpi.size(world) } as u32;
        let machine = Machine::local();
        clock.calibrate(rank);
        let process = Process {
            rank,
            world_size,
            job: Launch::current().job.unwrap_or_default(),
            program: program_name(),
            host: machine.name().unwrap_or_default(),
            pid: std::process::id(),
            mpi_library: mpi.version.clone(),
            clock: clock.identity.clone(),
            world: world.0 as u64,
            alone: mpi.abi.comm_self.0 as u64,
            foreign_launch: launch::foreign(world_size),
        };
        let recorder = Recorder {
            size_limit: settings.size_limit(world_size),
            has_one_clock: Launch::is_on_one_host(world_size) && !clock.is_simulated(),
            started: Instant::now(),
            nanos_per_sample_byte: AtomicU64::new(0),
            persistent: PersistentRequests::default(),
            pid: process.pid,
            bell: Bell::new(),
            wants_turn: WriterRequest::default(),
            wants_samples: WriterRequest::default(),
            refreshes: AtomicU32::new(0),
            outbox: Lock::new(chunk::file_header()),
            backlog: AtomicUsize::new(0),
            size: AtomicU64::new(0),
            notes: Lock::default(),
            mpi,
            settings,
            machine,
            clock,
            rank,
        };
        let recorder = RECORDER.get_or_init(|| recorder);
        recorder.post(Kind::Process, 0, &chunk::to_json(&process));
        recorder.post(Kind::Anchor, 0, &chunk::to_json(&recorder.clock.first));
        recorder
    }

    /// Wakes the writer for a request. It is safe in a signal handler.
    pub fn ask(&self, request: &WriterRequest) {
        request.0.store(true, Release);
        self.bell.ring();
    }

    /// Queues a chunk for the writer.
    pub fn post(&self, kind: Kind, thread: u32, payload: &[u8]) {
        self.post_with(|outbox| chunk::put(outbox, kind, thread, payload));
    }

    /// Lets `append` add chunks to the outbox, with no other thread in between.
    pub fn post_with(&self, append: impl FnOnce(&mut Vec<u8>)) {
        let mut outbox = self.outbox.lock();
        let before = outbox.len();
        append(&mut outbox);
        let waiting = outbox.len();
        self.backlog.store(waiting, Relaxed);
        drop(outbox);
        self.size.fetch_add((waiting - before) as u64, Relaxed);
        if waiting >= BATCH_BYTES {
            self.bell.ring();
        }
    }

    /// How full the file is.
    pub fn filling(&self) -> Filling {
        Filling {
            size: self.size.load(Relaxed),
            limit: self.size_limit,
            age: self.started.elapsed(),
        }
    }

    /// What a batch of calls is condensed under now. The caller is shielded, and does not hold the outbox.
    pub fn surroundings(&self) -> Surroundings<'_> {
        let room = self.filling().room(thread::callers(), || self.clock.moment());
        match room {
            Room::Windows(_) if state::mode() != Some(Mode::Counted) => self.note(Note::SizeLimit),
            Room::None => self.note(Note::NoRoom),
            _ => {}
        }
        Surroundings {
            room,
            persistent: &self.persistent,
            has_other_callers: thread::callers() > 1,
            ticks_per_nanosecond: self.clock.ticks_per_nanosecond(),
        }
    }

    /// Thins the samples of this many threads to the room that is left.
    pub fn pace_samples(&self, threads: usize) {
        let nanos = self.filling().nanos_per_byte().saturating_mul(threads as u64);
        self.nanos_per_sample_byte.store(nanos, Relaxed);
    }

    /// The least time that a sample of this length must stand for. It is safe in a signal handler.
    pub fn least_sample_nanos(&self, bytes: usize) -> u64 {
        self.nanos_per_sample_byte.load(Relaxed).saturating_mul(bytes as u64)
    }

    /// Holds an application thread while the writer is far behind, unless that would hold its
    /// signals too.
    pub fn wait_for_writer(&self) {
        let is_behind =
            || self.backlog.load(Relaxed) > MAX_BACKLOG_BYTES && state::mode().is_some();
        if !is_behind() || is_uninterrupted() {
            return;
        }
        let since = clock::steady();
        while is_behind() {
            if clock::steady() - since > MAX_BACKLOG_WAIT_NANOSECONDS {
                shielded(|| self.only_count(Note::SlowDisk));
                return;
            }
            sys::nap(POLL_INTERVAL);
        }
    }

    /// Swaps the outbox for `empty`.
    pub fn take_outbox(&self, empty: &mut Vec<u8>) {
        let mut outbox = self.outbox.lock();
        std::mem::swap(&mut *outbox, empty);
        self.backlog.store(0, Relaxed);
    }

    /// Gives up detail for the rest of the run.
    pub fn only_count(&self, why: Note) {
        if state::only_count() {
            self.note(why);
        }
    }

    /// Tells the report, once, of something that was not recorded.
    pub fn note(&self, note: Note) {
        let mut notes = self.notes.lock();
        if !notes.contains(&note) {
            notes.push(note);
            drop(notes);
            self.post(Kind::Note, 0, &chunk::to_json(&note));
        }
    }

    /// Brings the table of modules up to date, and records those that are new.
    pub fn refresh_modules(&self) {
        shielded(|| {
            let unloads = modules::unloads();
            let new = modules::refresh();
            if !new.is_empty() {
                python::detect();
            }
            for module in new {
                self.post(Kind::Module, 0, &chunk::to_json(&self.located(module)));
            }
            if modules::unloads() != unloads {
                state::begin_new_epoch();
            }
            self.refreshes.fetch_add(1, Release);
        });
    }

    /// The module with a path that holds from any working directory.
    pub fn located(&self, mut module: Module) -> Module {
        if !module.path.starts_with('/') {
            let file = self.machine.mapped_file(module.start);
            module.path = file.filter(|file| file.starts_with('/')).unwrap_or(module.path);
        }
        if module.build_id.is_empty() {
            module.stamp = std::fs::metadata(&module.path)
                .map_or(String::new(), |file| Module::stamp_of(&file));
        }
        module
    }
}
