//! Makes one rank's [`Process`] of its replayed calls, its samples and the rest of its file.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use laggard_format::Malformed;
use laggard_format::meta::Note;
use laggard_format::team::Region;
use laggard_model::python::Exception;
use laggard_model::resources::Resources;
use laggard_model::{Ending, LastCalls, Piece, Process, Rank, Timeline};

use super::attribution::{Attribution, GapActivities, SampledGaps, attribute};
use super::file::{RankFile, Streams};
use super::index::Index;
use super::jobs::JobFile;
use super::long::LongRank;
use super::operations::Delivery;
use super::outline::Outline;
use super::phases::{AFTER_FINALIZE, BEFORE_INIT, SampledPhase};
use super::replay::Replay;
use super::samples::{Sample, SampledStacks};
use super::scale::{TickScale, Ticks};
use super::shared::Shared;
use super::team::{self, RankContext, Workers};
use super::{ending, files, last_second, totals};
use crate::budget::{OverBudget, RankUsage, estimated_bytes};
use crate::lock::locked;

/// The memory is checked after this many calls, which fill a few megabytes.
const CALLS_PER_MEMORY_CHECK: u64 = 1 << 16;

/// One rank, with its times still in ticks.
pub(super) struct LoadedRank {
    pub process: Process,
    pub resources: Resources,
    /// Names its counter. Ranks with the same name read the same one.
    pub clock: String,
    pub scale: TickScale,
    pub notes: BTreeSet<Note>,
    /// Why some of its file could not be read.
    pub damage: Option<String>,
    pub was_paused: bool,
    /// The ids of the threads that had no samples while others did.
    pub unsampled_threads: Vec<u32>,
    pub uses_unknown_communicator: bool,
    /// The way to its timelines, if `process` has only outlines.
    pub long: Option<Box<LongRank>>,
}

/// The samples of one rank.
struct RankSamples {
    stacks: SampledStacks,
    /// For each thread that made calls.
    by_thread: Vec<Vec<Sample>>,
}

/// What is kept of a rank's calls while they go by.
struct Survey {
    /// For each thread that made calls.
    gaps: Vec<SampledGaps>,
    /// Likewise, unless the timelines are held whole.
    outlines: Vec<Outline>,
    marks: Vec<Ticks>,
}

impl Survey {
    fn note(&mut self, pieces: &[Piece], replay: &Replay) {
        for (thread, piece) in pieces.iter().enumerate() {
            self.gaps[thread].note(piece, &replay.builders[thread].cells);
            if let Some(outline) = self.outlines.get_mut(thread) {
                outline.add(piece, &replay.unrecorded);
            }
        }
    }
}

/// Why a rank is left out.
pub(super) struct NoCalls {
    /// The fault, if its file has one.
    pub damage: Option<String>,
}

/// Reads a rank's file and the index beside it, as far as that is of use.
fn read_file(path: &Path, job_file: &JobFile, shared: &Shared) -> (RankFile, Option<Index>) {
    let process = || job_file.process.clone();
    let is_needed = shared.window.is_some() || shared.slice_size.is_some();
    let index = is_needed.then(|| Index::read(path, job_file.identity())).flatten();
    if shared.window.is_some()
        && index.is_some()
        && let Some(file) = RankFile::read_around_calls(path, process())
    {
        return (file, index);
    }
    let file = RankFile::read(path, process());
    let index = index.filter(|_| file.damage.is_none());
    (file, index)
}

/// `progress` gets the bytes of the file as they are done.
pub(super) fn load(
    path: &Path,
    job_file: &JobFile,
    shared: &Arc<Shared>,
    progress: &dyn Fn(u64),
) -> Result<Result<LoadedRank, NoCalls>, OverBudget> {
    let size = job_file.size;
    let (mut file, index) = read_file(path, job_file, shared);
    let Some(scale) = file.anchors.and_then(TickScale::new) else {
        return Ok(Err(NoCalls { damage: file.damage }));
    };
    let mut replay = Replay::new(path, &mut file, shared.clone(), scale);
    if shared.window.is_some() {
        index.into_iter().for_each(|index| replay.jump_by(index));
    } else if shared.slice_size.is_some() {
        let lacks_index = index.is_none() && file.damage.is_none();
        replay.count_operations(lacks_index.then(|| job_file.identity()));
    }
    let threads = take(&mut file.threads);
    let mut samples = decode_samples(&mut replay, &threads);
    let mut usage = RankUsage::default();
    let mut survey = replay_calls(&mut replay, &samples, size, &mut usage, progress)?;
    let stuck_calls = replay.stuck_calls();
    let posted = replay.posted_receives(&stuck_calls);
    replay.close_open_calls();
    let Some(main) = replay.main() else {
        return Ok(Err(NoCalls { damage: file.damage }));
    };

    let unfreed_requests = replay.operations.unfreed_requests(&mut replay.builders);
    let mut workers = decode_workers(&mut replay, &threads, &file.regions, main, &mut samples);
    let main_samples = &samples.by_thread[main];
    let (ending, end) =
        ending::find(file.end.as_ref(), &mut replay, main, main_samples, &samples.stacks);
    let last_second_stack = match ending {
        Ending::Stopped { in_call: false, .. } => {
            let since = replay.builders[main].last_leave();
            last_second::stack(main_samples, since, &samples.stacks, scale)
        }
        _ => Vec::new(),
    };
    let last_calls = match ending {
        Ending::Stopped { .. } => replay.last_calls(),
        Ending::Finished => LastCalls::default(),
    };

    let pieces = replay.finish(end);
    survey.note(&pieces, &replay);
    let mut timelines: Vec<Timeline> = match shared.slice_size {
        None => pieces.into_iter().map(|piece| piece.timeline).collect(),
        Some(_) => take(&mut survey.outlines).into_iter().map(Outline::finish).collect(),
    };
    let start = timelines[main].times.first().copied().unwrap_or(0);
    for ((cursor, builder), timeline) in replay.cursors.iter().zip(&replay.builders).zip(&timelines)
    {
        let start = timeline.times.first().copied().unwrap_or(0);
        workers.set_timeline(cursor.tid, start..builder.last_leave().max(start));
    }
    workers.restore_bodies(&mut samples.by_thread[main], &mut samples.stacks);
    workers.lend_stacks(&mut samples.by_thread[main], &mut samples.stacks);
    let mut mpi_memory = take(&mut file.mpi_memory).finish(
        &file.process,
        unfreed_requests,
        &mut replay.namer,
        &shared.tree,
        |time| scale.nanos(scale.since_start(time) - start),
    );
    if let Some(memory) = &mut mpi_memory {
        memory.launcher = file.resources.launcher();
        memory.provider = file.resources.provider();
    }

    let startup = SampledPhase::decode(&file.startup, &mut replay.namer, scale);
    let shutdown = SampledPhase::decode(&file.shutdown, &mut replay.namer, scale);
    replay.is_damaged |= startup.is_err() || shutdown.is_err();

    let exception = file.exception.map(|own| {
        let stack = replay.namer.stack(&own.frames, u64::MAX).frames();
        Box::new(Exception { class: own.class, message: own.message, stack })
    });
    file.notes.append(&mut replay.namer.notes);

    let activities = attribute_gaps(&replay, survey.gaps, &mut samples, &mut timelines);
    let order = order_of_threads(&timelines, main);
    let timelines: Vec<_> = order.iter().map(|&thread| take(&mut timelines[thread])).collect();

    let tree = &mut *locked(&shared.tree);
    let context = RankContext {
        timelines: &timelines,
        main_samples: &samples.by_thread[main],
        sites: &replay.sites,
        resources: &file.resources,
        window: replay.window.clone(),
        scale,
        lacks_threads: file.notes.contains(&Note::ManyThreads),
    };
    let team = team::build(workers, &context, &mut samples.stacks, tree);
    let is_sampled = !file.notes.contains(&Note::NoSampling);
    let unsampled = threads.values().filter(|streams| is_sampled && streams.is_unsampled);
    let calls = totals::of_calls(tree, &replay.sites, &file.totals);
    let undetailed = match replay.unrecorded.is_empty() {
        true => Vec::new(),
        false => totals::profile(
            tree,
            &timelines[0],
            &file.totals,
            replay.builders[main].cells.probe.while_counting,
            &samples.by_thread[main],
            &mut samples.stacks,
        ),
    };
    let neighbours: BTreeMap<_, _> =
        take(&mut replay.operations.communicators.neighbours).into_iter().collect();
    let window = shared.window.as_ref().map(|window| scale.around(&window.times, shared.origin));
    let process = Process {
        rank: Rank(file.process.rank),
        program: Some(file.process.program),
        threads: timelines,
        team,
        calls,
        undetailed,
        probe_in_calls: file.probe_in_calls.into_values().filter(|_| window.is_none()).sum(),
        neighbours: neighbours.into_iter().collect(),
        startup: startup.ok().and_then(|phase| phase.divide(tree, BEFORE_INIT)),
        shutdown: shutdown.ok().and_then(|phase| phase.divide(tree, AFTER_FINALIZE)),
        lacks_operations: replay.losses > 0,
        ending,
        exception,
        last_second_stack,
        stuck_calls,
        posted,
        last_calls,
        wildcards: Some(take(&mut replay.operations.wildcards).into_iter().collect()),
        mpi_memory,
        files: files::add_up(&file.file_counts, scale, window, file.process.world_size),
        transport: file.transport,
        foreign_launch: file.process.foreign_launch,
        ..Process::default()
    };
    shared.forecast.update(&mut usage, size, estimated_bytes(&process))?;
    file.resources.shrink_to_fit();
    Ok(Ok(LoadedRank {
        process,
        resources: file.resources,
        clock: file.process.clock,
        scale,
        notes: file.notes,
        damage: file
            .damage
            .or(replay.read_error.take())
            .or(replay.is_damaged.then(|| Malformed.to_string())),
        was_paused: replay.was_paused,
        unsampled_threads: unsampled.map(|streams| streams.tid).collect(),
        uses_unknown_communicator: replay.operations.uses_unknown_communicator,
        long: shared.slice_size.map(|_| {
            let counts = replay.take_counts();
            let communicators = take(&mut replay.operations.communicators.order);
            replay.rewind();
            Box::new(LongRank {
                replay,
                activities,
                order,
                end,
                marks: survey.marks,
                counts,
                communicators,
            })
        }),
    }))
}

fn decode_samples(replay: &mut Replay, threads: &BTreeMap<u32, Streams>) -> RankSamples {
    let mut stacks = SampledStacks::default();
    let mut by_thread = Vec::new();
    for cursor in &replay.cursors {
        let mut samples = Vec::new();
        let streams = &threads[&cursor.key];
        replay.is_damaged |=
            stacks.decode(streams, &mut replay.namer, replay.scale, &mut samples).is_err();
        by_thread.push(samples);
    }
    RankSamples { stacks, by_thread }
}

/// Replays all calls that were left. Of a long run, it lets them go piece by piece.
fn replay_calls(
    replay: &mut Replay,
    samples: &RankSamples,
    size: u64,
    usage: &mut RankUsage,
    progress: &dyn Fn(u64),
) -> Result<Survey, OverBudget> {
    let shared = replay.shared.clone();
    let outlined = if shared.slice_size.is_some() { replay.cursors.len() } else { 0 };
    let mut survey = Survey {
        gaps: samples.by_thread.iter().map(|own| SampledGaps::new(own)).collect(),
        outlines: (0..outlined).map(|_| Outline::default()).collect(),
        marks: Vec::new(),
    };
    let stride = shared.slice_size.map_or(CALLS_PER_MEMORY_CHECK, |size| size.calls_per_mark);
    let mut done = 0;
    while replay.advance(Ticks::MAX, stride) {
        let read = size.saturating_sub(replay.unread_bytes());
        progress(read - done);
        done = read;
        if shared.slice_size.is_some() {
            survey.marks.extend(replay.reached());
            survey.note(&replay.cut(Delivery::Nothing), replay);
        } else {
            // What a window takes says nothing of the rest of the file.
            let known = if shared.window.is_some() { size } else { read };
            shared.forecast.update(usage, known, replay.estimated_bytes())?;
        }
    }
    progress(size - done);
    replay.close_file();
    Ok(survey)
}

fn decode_workers(
    replay: &mut Replay,
    threads: &BTreeMap<u32, Streams>,
    regions: &[Region],
    main: usize,
    samples: &mut RankSamples,
) -> Workers {
    let of_main = &threads[&replay.cursors[main].key];
    let workers = Workers::decode(
        threads.values(),
        of_main,
        regions,
        &mut samples.stacks,
        &mut replay.namer,
        replay.scale,
    );
    replay.is_damaged |= workers.is_damaged;
    workers
}

/// Replaces the cells in each thread's timeline with sample distributions.
fn attribute_gaps(
    replay: &Replay,
    gaps: Vec<SampledGaps>,
    samples: &mut RankSamples,
    timelines: &mut [Timeline],
) -> Vec<GapActivities> {
    let mut all = Vec::new();
    for ((thread, gaps), timeline) in gaps.into_iter().enumerate().zip(timelines) {
        // The ranks share the tree, so it is not held for what takes time for each call.
        let (activities, distributions) = {
            let tree = &mut *locked(&replay.shared.tree);
            let attribution = Attribution::new(tree, &mut samples.stacks, &replay.sites);
            attribute(gaps, &replay.builders[thread].cells, &samples.by_thread[thread], attribution)
        };
        activities.apply(timeline);
        timeline.distributions = distributions;
        timeline.shrink_to_fit();
        all.push(activities);
    }
    all
}

/// The threads that have any segment, the main one first.
fn order_of_threads(timelines: &[Timeline], main: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..timelines.len()).collect();
    order.swap(0, main);
    order.retain(|&thread| thread == main || !timelines[thread].activities.is_empty());
    order
}
