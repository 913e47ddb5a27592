//! The background thread's loop.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use laggard_format::chunk::{self, Kind};
use laggard_format::event::Mode;
use laggard_format::meta::{Cause, End, Total};
use laggard_probe_core::guard::{self, guarded};
use laggard_probe_core::{modules, python};

use super::blocked::BlockedSampler;
use super::ending::{self, HAS_WRITER};
use super::failure_notes::FailureNotes;
use super::file::RankFile;
use super::observer::Observer;
use crate::message::say;
use crate::network::{governor, transport};
use crate::recorder::Recorder;
use crate::spawn::spawn;
use crate::thread::registry;
use crate::{files, memory, state};

/// How often everything is written. A killed job loses no more than this.
const PERIOD: Duration = Duration::from_millis(600);
/// Waking is most of this thread's cost, so it does so more often only at first.
const WARM_UP_PERIOD: Duration = Duration::from_millis(200);
const WARM_UP: Duration = Duration::from_secs(2);
/// While only totals are kept, a longer period keeps the file small.
const TOTALS_PERIOD: Duration = Duration::from_millis(800);
/// Under the size limit turns get rarer, but a run is never older than twice its last turn plus this.
const MAX_PERIOD: Duration = Duration::from_secs(2);
/// About what the anchor and the totals of a turn take.
const TURN_BYTES: u64 = 500;
/// Turns have one of this many shares of the room.
const ALL_SHARES: u64 = 4;

/// The background thread's state.
struct Writer {
    recorder: &'static Recorder,
    file: RankFile,
    batch: Vec<u8>,
    blocked: BlockedSampler,
    observer: Observer,
    failure_notes: FailureNotes,
}

/// Creates the rank's file and starts the thread, or says why not.
pub fn start(recorder: &'static Recorder) -> Option<()> {
    let rank = recorder.rank;
    let folder = &recorder.settings.folder;
    let file = RankFile::create(folder, rank)
        .inspect_err(|error| {
            say(format_args!(
                "rank {rank} runs unrecorded: cannot write in {}: {error}",
                folder.display()
            ))
        })
        .ok()?;
    let path = file.path.clone();
    let observer = Observer::new(&recorder.machine);
    let writer = Writer {
        recorder,
        file,
        batch: Vec::new(),
        blocked: BlockedSampler::default(),
        observer,
        failure_notes: FailureNotes::new(),
    };
    HAS_WRITER.store(true, Release);
    let started = spawn(|| writer.run()).inspect_err(|error| {
        HAS_WRITER.store(false, Release);
        drop(std::fs::remove_file(path));
        say(format_args!("rank {rank} runs unrecorded: cannot start a thread: {error}; raise `ulimit -u` or `ulimit -v`"));
    });
    started.ok()
}

impl Writer {
    fn run(mut self) {
        let outcome = guarded(|| self.write_until_end());
        let is_complete = matches!(outcome, Some(Ok(()))) && guard::failure().is_none();
        if let Some(Err(error)) = outcome {
            let rank = self.recorder.rank;
            let folder = self.recorder.settings.folder.display();
            guarded(|| {
                say(format_args!(
                    "rank {rank} goes on unrecorded: cannot write in {folder}: {error}"
                ))
            });
        } else if let Some(failure) = guard::failure() {
            // Each step may fail in turn, and the next is still worth trying.
            guarded(|| self.write());
            guarded(|| self.collect_calls(true));
            guarded(|| self.write());
            guarded(|| self.file.append(self.failure_notes.about(failure)));
        }
        state::stop();
        guarded(registry::stop_sampling);
        guarded(|| if is_complete { self.file.close_complete() } else { drop(self.file) });
        HAS_WRITER.store(false, Release);
    }

    fn write_until_end(&mut self) -> io::Result<()> {
        let started = Instant::now();
        let mut due = started;
        loop {
            let wait = due.saturating_duration_since(Instant::now());
            self.recorder.bell.wait(wait.min(self.blocked.interval()));
            if guard::failure().is_some() {
                return Ok(());
            }
            if let Some(end) = ending::announced() {
                return self.write_end(&end);
            }
            if modules::is_stale() {
                self.recorder.refresh_modules();
            }
            let is_due = self.recorder.wants_turn.take() || Instant::now() >= due;
            self.blocked.take_turn(self.recorder, is_due);
            if is_due {
                if self.is_alone() {
                    return self.write_end(&End { cause: Cause::Exit, frames: Vec::new() });
                }
                let bytes = self.collect_all(false);
                due = Instant::now() + period(started).max(self.time_to_afford(bytes));
            } else if self.recorder.wants_samples.take() {
                registry::collect_samples(self.recorder);
            }
            self.write()?;
        }
    }

    /// How long a turn that wrote these bytes must last under the size limit.
    fn time_to_afford(&self, bytes: u64) -> Duration {
        let nanos = self.recorder.filling().nanos_per_byte().saturating_mul(bytes);
        let mut callers = 0;
        let mut quiet = 0;
        registry::each(|thread| {
            callers += u64::from(thread.calls_mpi());
            quiet += u64::from(thread.is_quiet());
        });
        // A rank that stands still leaves the room of calls and samples, and may be in a hang.
        let shares = if quiet == callers { ALL_SHARES } else { 1 };
        Duration::from_nanos(nanos / shares).min(MAX_PERIOD.max(self.recorder.filling().age))
    }

    /// Whether the application's threads have all ended, by `pthread_exit`. Only the probe's would
    /// then keep the process alive.
    fn is_alone(&self) -> bool {
        let process = self.recorder.machine.process(None);
        // The process's first thread is listed until the last has ended, though with no memory.
        let own = 2 + usize::from(governor::has_thread());
        let is_alone = registry::is_empty()
            && process.resident() == Some(0)
            && (1..=own).contains(&process.threads().len());
        if is_alone {
            governor::ask_to_stop();
        }
        is_alone
    }

    fn write_end(&mut self, end: &End) -> io::Result<()> {
        if end.cause == Cause::Finalized {
            self.collect_all(true);
            self.recorder.post(Kind::End, 0, &chunk::to_json(end));
            return self.write();
        }
        // The calls come first. The rest may need a lock that the ending thread will never release.
        self.collect_calls(true);
        self.recorder.post(Kind::End, 0, &chunk::to_json(end));
        self.write()?;
        self.collect_all(true);
        self.write()
    }

    /// Gives the bytes that it has queued beside calls and samples.
    fn collect_all(&mut self, is_last: bool) -> u64 {
        let before = self.recorder.filling().size;
        self.observer.turn(self.recorder, is_last);
        memory::journal::turn(self.recorder, is_last);
        files::journal::turn(self.recorder, is_last);
        transport::turn(self.recorder, is_last);
        if is_last {
            self.recorder.refresh_modules();
        }
        // Calls that come meanwhile are counted too, which errs on the safe side.
        let readings = self.recorder.filling().size - before;
        self.collect_calls(is_last);
        self.recorder.pace_samples(registry::count_running());
        readings + TURN_BYTES
    }

    /// Queues all that the threads have, and last an anchor that is later than any of it.
    fn collect_calls(&self, is_last: bool) {
        let recorder = self.recorder;
        registry::collect(recorder, is_last);
        if ending::HAS_UNRECORDED_ABORT.swap(false, Relaxed) {
            let abort = Total { function: "MPI_Abort".into(), count: 1, ticks: 0, bytes_sent: 0 };
            recorder.post(Kind::Totals, 0, &chunk::to_json(&[abort]));
        }
        recorder.post(Kind::Anchor, 0, &chunk::to_json(&recorder.clock.anchor()));
    }

    fn write(&mut self) -> io::Result<()> {
        if python::has_news() && guard::failure().is_none() {
            self.recorder.post_with(python::put_news);
        }
        self.batch.clear();
        self.recorder.take_outbox(&mut self.batch);
        self.file.append(&self.batch)
    }
}

fn period(started: Instant) -> Duration {
    match state::mode() {
        Some(Mode::Counted) => TOTALS_PERIOD,
        _ if started.elapsed() < WARM_UP => WARM_UP_PERIOD,
        _ => PERIOD,
    }
}
