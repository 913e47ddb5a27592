//! The background thread, which alone writes the rank's file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use laggard_format::chunk::{self, Kind};
use laggard_format::folder::{REASON_FILE, rank_file_name};
use laggard_format::meta::{Cause, End, Note, Total};
use laggard_format::sample::MOST_FRAMES;

use crate::entry::Function;
use crate::modules;
use crate::monitor::Observer;
use crate::recorder::{self, FAULTED, Recorder, guarded, say};
use crate::sampling::blocked::BlockedSampler;
use crate::thread::registry;

/// How often everything is written. A killed job loses no more than this.
const PERIOD: Duration = Duration::from_millis(600);
/// Waking is most of this thread's cost, so it does so more often only while the job is young.
const YOUNG_PERIOD: Duration = Duration::from_millis(200);
const YOUTH: Duration = Duration::from_secs(2);
/// While only totals are kept, a longer period keeps the file small.
const TOTALS_PERIOD: Duration = Duration::from_millis(800);
/// How long the end of a process waits for a file system that does not answer.
const END_PATIENCE: Duration = Duration::from_secs(20);
/// The same after a crash, where the writer may need a lock that the crashed thread holds.
const CRASH_PATIENCE: Duration = Duration::from_secs(2);

/// The end of the process, in a form that a signal handler can fill in.
struct Ending {
    claimed: AtomicBool,
    /// 0 until the rest is filled in.
    cause: AtomicU8,
    code: AtomicI32,
    depth: AtomicUsize,
    frames: [AtomicU64; MOST_FRAMES],
    written: AtomicBool,
}

static ENDING: Ending = Ending {
    claimed: AtomicBool::new(false),
    cause: AtomicU8::new(0),
    code: AtomicI32::new(0),
    depth: AtomicUsize::new(0),
    frames: [const { AtomicU64::new(0) }; MOST_FRAMES],
    written: AtomicBool::new(false),
};

impl Ending {
    fn get(&self) -> Option<End> {
        let cause = match self.cause.load(Acquire) {
            0 => return None,
            1 => Cause::Finalized,
            2 => Cause::Exit,
            3 => Cause::Abort(self.code.load(Relaxed)),
            _ => Cause::Signal(self.code.load(Relaxed)),
        };
        let frames = self.frames[..self.depth.load(Relaxed)].iter();
        Some(End { cause, frames: frames.map(|frame| frame.load(Relaxed)).collect() })
    }
}

/// Has the writer record this end, unless one came before, and waits for it. It is safe in a
/// signal handler.
pub fn finish(cause: Cause, frames: &[u64]) {
    let Some(recorder) = Recorder::get() else { return };
    let (number, code, patience) = match cause {
        Cause::Finalized => (1, 0, END_PATIENCE),
        Cause::Exit => (2, 0, END_PATIENCE),
        Cause::Abort(code) => (3, code, END_PATIENCE),
        Cause::Signal(signal) => (4, signal, CRASH_PATIENCE),
    };
    if !ENDING.claimed.swap(true, Relaxed) {
        ENDING.frames.iter().zip(frames).for_each(|(slot, &frame)| slot.store(frame, Relaxed));
        ENDING.depth.store(frames.len().min(MOST_FRAMES), Relaxed);
        ENDING.code.store(code, Relaxed);
        ENDING.cause.store(number, Release);
    }
    recorder.wake_writer();
    let since = Instant::now();
    while !ENDING.written.load(Acquire) && since.elapsed() < patience {
        std::thread::sleep(Duration::from_micros(200));
    }
    recorder::stop();
}

static IS_URGENT: AtomicBool = AtomicBool::new(false);

/// Has everything written now rather than at the end of the period.
pub fn hurry(recorder: &Recorder) {
    IS_URGENT.store(true, Release);
    recorder.wake_writer();
}

/// Tells the user why the job is not recorded: now, and in the report. One rank speaks for all.
pub fn leave_reason(folder: &Path, reason: &str) {
    match File::create_new(folder.join(REASON_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return,
        file => drop(file.and_then(|mut file| file.write_all(reason.as_bytes()))),
    }
    say(reason);
}

/// The background thread's state.
pub struct Writer {
    recorder: &'static Recorder,
    file: File,
    identity: (u64, u64),
    batch: Vec<u8>,
    blocked: BlockedSampler,
    observer: Observer,
}

impl Writer {
    /// Creates the rank's file, never over another, and starts the thread.
    pub fn spawn(recorder: &'static Recorder) -> io::Result<std::thread::Thread> {
        let folder = &recorder.settings.folder;
        // On another node, a folder on a local disk is not there yet.
        std::fs::create_dir_all(folder)?;
        let file = (1..)
            .map(|turn| File::create_new(folder.join(rank_file_name(recorder.rank, turn))))
            .find(|file| !matches!(file, Err(e) if e.kind() == io::ErrorKind::AlreadyExists))
            .expect("the turns are endless")?;
        let (identity, blocked) = (identity(&file)?, BlockedSampler::default());
        let observer = Observer::new(&recorder.machine);
        let writer = Writer { recorder, file, identity, batch: Vec::new(), blocked, observer };
        let builder = std::thread::Builder::new().name("laggard".into()).stack_size(512 << 10);
        // The thread must get none of the application's signals. With SIGXFSZ blocked, a limit on
        // file size is also an error like any other.
        let thread = with_signals_blocked(|| builder.spawn(|| writer.run()))?;
        Ok(thread.thread().clone())
    }

    fn run(mut self) {
        if let Some(Err(error)) = guarded(|| self.write_until_end()) {
            let (rank, folder) = (self.recorder.rank, self.recorder.settings.folder.display());
            say(format_args!("rank {rank} goes on unrecorded: cannot write in {folder}: {error}"));
        }
        recorder::stop();
        registry::stop_sampling();
        if !self.owns_file() {
            std::mem::forget(self.file);
        }
        ENDING.written.store(true, Release);
    }

    fn write_until_end(&mut self) -> io::Result<()> {
        let started = Instant::now();
        let mut due = started;
        loop {
            let wait = due.saturating_duration_since(Instant::now());
            std::thread::park_timeout(wait.min(self.blocked.interval()));
            let (end, faulted) = (ENDING.get(), FAULTED.load(Relaxed));
            let is_due = IS_URGENT.swap(false, Acquire) || Instant::now() >= due;
            self.blocked.take_turn(self.recorder, is_due);
            if is_due || end.is_some() || faulted {
                self.collect(end.is_some());
                let is_detailed = recorder::mode() != Some(laggard_format::event::Mode::Totals);
                let period = if started.elapsed() < YOUTH { YOUNG_PERIOD } else { PERIOD };
                due = Instant::now() + if is_detailed { period } else { TOTALS_PERIOD };
            }
            if faulted {
                self.recorder.note(Note::Fault);
            } else if let Some(end) = &end {
                self.recorder.post(Kind::End, 0, &chunk::to_json(end));
            }
            self.write()?;
            if end.is_some() || faulted {
                return Ok(());
            }
        }
    }

    /// Queues all that the threads have, and last an anchor that is later than any of it.
    fn collect(&mut self, is_last: bool) {
        let recorder = self.recorder;
        if !FAULTED.load(Relaxed) {
            self.observer.turn(recorder, is_last);
            crate::memory::journal::turn(recorder, is_last);
        }
        registry::collect(recorder);
        if modules::is_stale() || is_last {
            modules::refresh();
        }
        let totals: Vec<Total> = Function::all().iter().filter_map(take_total).collect();
        if !totals.is_empty() {
            recorder.post(Kind::Totals, 0, &chunk::to_json(&totals));
        }
        recorder.post(Kind::Anchor, 0, &chunk::to_json(&recorder.clock.anchor()));
    }

    fn write(&mut self) -> io::Result<()> {
        self.batch.clear();
        self.recorder.take_outbox(&mut self.batch);
        if !self.batch.is_empty() && !self.owns_file() {
            return Err(io::Error::other("the program closed the recording's file"));
        }
        self.file.write_all(&self.batch)
    }

    /// A program that closes all descriptors may since have opened a file of its own under ours.
    fn owns_file(&self) -> bool {
        identity(&self.file).is_ok_and(|identity| identity == self.identity)
    }
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn take_total(function: &Function) -> Option<Total> {
    let totals = &function.totals;
    (totals.count.load(Relaxed) > 0).then(|| Total {
        function: function.name().to_owned(),
        count: totals.count.swap(0, Acquire),
        ticks: totals.ticks.swap(0, Relaxed),
        bytes_sent: totals.bytes_sent.swap(0, Relaxed),
    })
}

/// A thread that `work` starts gets none of the application's signals.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are plain data, and the mask is put back as it was.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}
