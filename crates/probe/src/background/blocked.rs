//! Samples threads that are blocked between MPI calls, from the writer's thread and with no signal.
//!
//! How long they are blocked is [measured](crate::thread) exactly; these samples only say where. So
//! they are frequent only while a thread is known to block, and get rarer as they find nothing new.

use std::hash::BuildHasher;
use std::time::Duration;

use laggard_format::chunk::Kind;
use laggard_format::event::Mode;
use laggard_format::sample::{Codec, MAX_FRAMES, MAX_SAMPLE_BYTES, Sample, State};
use laggard_format::settings::Sampling;
use laggard_format::team::TeamState;
use laggard_probe_core::arch::{self, Registers};
use laggard_probe_core::team::Status;
use laggard_probe_core::unwind::{AnyStack, Walk};
use laggard_probe_core::{clock, python};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::position::CallPosition;
use crate::recorder::Recorder;
use crate::state;
use crate::thread::registry::{self, Followed};

/// It is no round number, so that samples do not keep step with a program's sleeps.
const SHORTEST_INTERVAL: Duration = Duration::from_micros(3100);
/// The interval grows by its shortest length for each this many points of routine…
const ROUTINE_PER_STEP: u32 = 200;
/// …of which a turn has one, and a turn that finds known stacks this many. Their shares of the time still
/// need samples.
const ROUTINE_OF_KNOWN_STACKS: u32 = 32;
/// After this many samples of one stack in a row there are no shares, and each turn makes a whole step.
const MIN_REPEATS_IN_ONE_PLACE: u32 = 16;
/// A turn takes about 100 µs, most of it to wake.
const LONGEST_INTERVAL: Duration = Duration::from_micros(313_000);
const MAX_ROUTINE: u32 =
    ROUTINE_PER_STEP * (LONGEST_INTERVAL.as_micros() / SHORTEST_INTERVAL.as_micros()) as u32;
/// What a sample stands for that is taken at the writer's turn, while no thread is watched.
const IDLE_WEIGHT: Duration = Duration::from_millis(200);
/// Past this many stacks none counts as new.
const MAX_KNOWN_STACKS: usize = 1 << 10;
/// The most threads that call MPI looked at in one turn, and the most workers.
const MAX_THREADS: usize = 8;

/// With the header of its chunk.
const USUAL_SAMPLE_BYTES: usize = 32;

#[derive(Default)]
pub struct BlockedSampler {
    codecs: FxHashMap<u32, Codec>,
    /// Whether some thread blocked in this period of the writer, and in the one before.
    is_blocking: bool,
    was_blocking: bool,
    /// See [`ROUTINE_PER_STEP`]. A new stack halves it.
    routine: u32,
    /// Their hashes.
    known_stacks: FxHashSet<u64>,
    /// Whether this turn has found a known one.
    has_found_known: bool,
    /// The last stack, and how often in a row it has been found again.
    last_stack: u64,
    repeats: u32,
    /// All turns.
    rounds: u32,
    /// What the size limit demands.
    least_interval: Duration,
}

impl BlockedSampler {
    /// How soon the next turn should be.
    pub fn interval(&self) -> Duration {
        match self.is_blocking || self.was_blocking {
            true => (SHORTEST_INTERVAL * (1 + self.routine / ROUTINE_PER_STEP))
                .min(LONGEST_INTERVAL)
                .max(self.least_interval),
            false => Duration::MAX,
        }
    }

    /// Looks at the threads that may be blocked. With `new_period`, a period of the writer ends.
    pub fn take_turn(&mut self, recorder: &Recorder, new_period: bool) {
        if recorder.settings.sampling == Sampling::Off || state::mode() != Some(Mode::Detail) {
            self.is_blocking = false;
            self.was_blocking = false;
            return;
        }
        self.least_interval = Duration::from_nanos(recorder.least_sample_nanos(USUAL_SAMPLE_BYTES));
        let is_watching = self.is_blocking || self.was_blocking;
        let mut looked_at = 0;
        let mut live = Vec::new();
        let interval = self.interval().min(LONGEST_INTERVAL.max(self.least_interval));
        let interval = if is_watching { interval } else { IDLE_WEIGHT };
        // OpenMP's workers take turns at being looked at.
        let stride = Status::most_taken().div_ceil(MAX_THREADS).max(1) as u32;
        self.rounds += 1;
        registry::each(|thread| {
            live.push(thread.position.id);
            self.is_blocking |= thread.blocks(new_period);
            let is_suspect = is_watching && thread.calls_mpi() || new_period && thread.is_quiet();
            if is_suspect
                && thread.position.place() == CallPosition::OUTSIDE
                && looked_at < MAX_THREADS
            {
                looked_at += 1;
                self.sample(recorder, thread, interval);
            } else if !thread.calls_mpi()
                && thread.team_status.get().and_then(|own| own.state()) == Some(TeamState::Working)
                && (thread.position.id + self.rounds).is_multiple_of(stride)
            {
                // Nothing else tells that a worker blocks, so the first look only starts the watch.
                self.is_blocking |= match is_watching {
                    true => self.sample(recorder, thread, interval * stride).is_some(),
                    false => recorder.machine.blocked_in(thread.tid).is_some(),
                };
            }
        });
        let points = match std::mem::take(&mut self.has_found_known) {
            true if self.repeats >= MIN_REPEATS_IN_ONE_PLACE => ROUTINE_PER_STEP,
            true => ROUTINE_OF_KNOWN_STACKS,
            false => 1,
        };
        self.routine = (self.routine + points * u32::from(is_watching)).min(MAX_ROUTINE);
        if new_period {
            self.was_blocking = std::mem::take(&mut self.is_blocking);
            self.codecs.retain(|id, _| live.contains(id));
        }
    }

    /// The sample stands for this much `time`.
    fn sample(&mut self, recorder: &Recorder, thread: &Followed, time: Duration) -> Option<()> {
        let weight = u32::try_from(time.as_micros()).unwrap_or(u32::MAX);
        let time = clock::now();
        let moment = thread.moment();
        let blocked = recorder.machine.blocked_in(thread.tid)?;
        let registers = Registers {
            instruction: blocked.instruction,
            stack: blocked.stack_pointer,
            frame: None,
            link: None,
        };
        let mut frames = [0; MAX_FRAMES];
        let mut walk = Walk::from_instruction(registers);
        let mut stack = AnyStack::default();
        let walked =
            python::collect_blocked(&thread.position.python, walk, &mut stack, &mut frames)
                .unwrap_or_else(|| walk.collect_blocked(&mut stack, &mut frames));
        // Had the thread moved on meanwhile, the walk would have read a changing stack.
        if thread.position.place() != CallPosition::OUTSIDE
            || recorder.machine.blocked_in(thread.tid) != Some(blocked)
        {
            return None;
        }
        let stack = FxBuildHasher.hash_one(&frames[..walked.depth]);
        let is_repeat = std::mem::replace(&mut self.last_stack, stack) == stack;
        self.repeats = if is_repeat { self.repeats.saturating_add(1) } else { 0 };
        if self.known_stacks.len() < MAX_KNOWN_STACKS && self.known_stacks.insert(stack) {
            self.routine /= 2;
        } else {
            self.has_found_known = true;
        }
        let state = state_of(blocked.system_call);
        let sample = Sample {
            time,
            state,
            weight,
            whole: walked.is_whole(),
            frames: &frames[..walked.depth],
            moment,
        };
        let mut buffer = [0; MAX_SAMPLE_BYTES];
        let length = self.codecs.entry(thread.position.id).or_default().put(sample, &mut buffer);
        recorder.post(Kind::BlockedSamples, thread.position.id, &buffer[..length]);
        Some(())
    }
}

#[allow(non_upper_case_globals, reason = "the names are the C library's")]
fn state_of(system_call: i64) -> State {
    use libc::*;
    match system_call {
        SYS_nanosleep | SYS_clock_nanosleep => State::Sleeping,
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write | SYS_writev
        | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_openat | SYS_close | SYS_fsync
        | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_sync_file_range | SYS_msync
        | SYS_ftruncate | SYS_fallocate | SYS_fstat | SYS_newfstatat | SYS_statx | SYS_unlinkat
        | SYS_renameat | SYS_mkdirat | SYS_getdents64 | SYS_sendto | SYS_sendmsg | SYS_recvfrom
        | SYS_recvmsg | SYS_io_getevents => State::InputOutput,
        _ if arch::OLD_FILE_CALLS.contains(&system_call) => State::InputOutput,
        _ if arch::OLD_SLEEP_CALLS.contains(&system_call) => State::Sleeping,
        SYS_futex | SYS_flock | SYS_semop | SYS_semtimedop => State::Lock,
        _ => State::Blocked,
    }
}
