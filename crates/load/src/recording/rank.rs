//! Makes one rank's [`Process`] of its replayed calls, its samples and the rest of its file.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use laggard_format::Malformed;
use laggard_format::meta::Note;
use laggard_format::team::Region;
use laggard_model::python::Exception;
use laggard_model::resources::Resources;
use laggard_model::{Ending, LastCalls, Process, Rank, Timeline};

use super::attribution::{Attribution, attribute};
use super::file::{RankFile, Streams};
use super::phases::{AFTER_FINALIZE, BEFORE_INIT, SampledPhase};
use super::replay::Replay;
use super::samples::{Sample, SampledStacks};
use super::scale::{TickScale, Ticks};
use super::shared::Shared;
use super::stacks::SharedTree;
use super::team::{self, RankContext, Workers};
use super::{ending, files, last_second, totals};
use crate::budget::{OverBudget, RankUsage, estimated_bytes};
use crate::lock::locked;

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
}

/// The samples of one rank.
struct RankSamples {
    stacks: SampledStacks,
    /// For each thread that made calls.
    by_thread: Vec<Vec<Sample>>,
}

/// Gives `None` for a rank that wrote no call. `size` is that of its file.
pub(super) fn load(
    mut file: RankFile,
    size: u64,
    shared: &Shared,
) -> Result<Option<LoadedRank>, OverBudget> {
    let Some(scale) = file.anchors.and_then(TickScale::new) else { return Ok(None) };
    let threads = take(&mut file.threads);
    let mut replay = Replay::new(&mut file, threads.values(), shared, scale);
    let mut usage = RankUsage::default();
    replay.replay_calls(|unread, bytes| match shared.window {
        None => shared.forecast.update(&mut usage, size.saturating_sub(unread), bytes),
        // What a window takes says nothing of the rest of the file.
        Some(_) => Ok(()),
    })?;
    let stuck_calls = replay.stuck_calls();
    let posted = replay.posted_receives(&stuck_calls);
    replay.close_open_calls();
    let Some(main) = replay.cursors.iter().position(|cursor| cursor.is_main) else {
        return Ok(None);
    };

    let (mut samples, workers) = decode_samples(&mut replay, &threads, &file.regions, main);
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
    let start = replay.builders[main].timeline.times.first().copied().unwrap_or(0);
    let mut mpi_memory = take(&mut file.mpi_memory).finish(
        &file.process,
        replay.operations.unfreed_requests(&mut replay.builders),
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

    let tree = &mut *locked(&shared.tree);
    let timelines = finish_timelines(&mut replay, main, end, &mut samples, tree);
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
    let undetailed = replay.cursors[main].totals_since.map(|since| {
        let span = since..end.max(since);
        totals::profile(tree, span, &file.totals, &samples.by_thread[main], &mut samples.stacks)
    });
    let neighbours: BTreeMap<_, _> =
        replay.operations.communicators.neighbours.into_iter().collect();
    let window = shared.window.as_ref().map(|window| scale.around(&window.times, shared.origin));
    let process = Process {
        rank: Rank(file.process.rank),
        program: Some(file.process.program),
        threads: timelines,
        team,
        calls,
        undetailed: undetailed.unwrap_or_default(),
        neighbours: neighbours.into_iter().collect(),
        startup: startup.ok().and_then(|phase| phase.divide(tree, BEFORE_INIT)),
        shutdown: shutdown.ok().and_then(|phase| phase.divide(tree, AFTER_FINALIZE)),
        ending,
        exception,
        last_second_stack,
        stuck_calls,
        posted,
        last_calls,
        wildcards: Some(replay.operations.wildcards.into_iter().collect()),
        mpi_memory,
        files: files::add_up(&file.file_counts, scale, window, file.process.world_size),
        transport: file.transport,
        foreign_launch: file.process.foreign_launch,
        ..Process::default()
    };
    shared.forecast.update(&mut usage, size, estimated_bytes(&process))?;
    file.resources.shrink_to_fit();
    Ok(Some(LoadedRank {
        process,
        resources: file.resources,
        clock: file.process.clock,
        scale,
        notes: file.notes,
        damage: file.damage.or(replay.is_damaged.then(|| Malformed.to_string())),
        was_paused: replay.was_paused,
        unsampled_threads: unsampled.map(|streams| streams.tid).collect(),
        uses_unknown_communicator: replay.operations.uses_unknown_communicator,
    }))
}

fn decode_samples(
    replay: &mut Replay,
    threads: &BTreeMap<u32, Streams>,
    regions: &[Region],
    main: usize,
) -> (RankSamples, Workers) {
    let mut stacks = SampledStacks::default();
    let mut decode = |streams: &Streams| {
        let mut samples = Vec::new();
        replay.is_damaged |=
            stacks.decode(streams, &mut replay.namer, replay.scale, &mut samples).is_err();
        samples
    };
    let mut by_thread: Vec<_> =
        replay.cursors.iter().map(|cursor| decode(cursor.streams)).collect();
    let of_main = replay.cursors[main].streams;
    let mut workers = Workers::decode(
        threads.values(),
        of_main,
        regions,
        &mut stacks,
        &mut replay.namer,
        replay.scale,
    );
    replay.is_damaged |= workers.is_damaged;
    for (cursor, builder) in replay.cursors.iter().zip(&replay.builders) {
        let start = builder.timeline.times.first().copied().unwrap_or(0);
        workers.set_timeline(cursor.streams.tid, start..builder.last_leave().max(start));
    }
    workers.restore_bodies(&mut by_thread[main], &mut stacks);
    workers.lend_stacks(&mut by_thread[main], &mut stacks);
    (RankSamples { stacks, by_thread }, workers)
}

/// The timelines with their samples and their messages, the main thread's first. That one lasts
/// until `end`.
fn finish_timelines(
    replay: &mut Replay,
    main: usize,
    end: Ticks,
    samples: &mut RankSamples,
    tree: &mut SharedTree,
) -> Vec<Timeline> {
    let mut timelines = Vec::new();
    for (thread, builder) in replay.builders.iter_mut().enumerate() {
        builder.finish(if replay.cursors[thread].is_main { end } else { 0 });
        let mut timeline = take(&mut builder.timeline);
        let attribution = Attribution::new(tree, &mut samples.stacks, &replay.sites);
        attribute(&mut timeline, &builder.cells, &samples.by_thread[thread], attribution);
        timelines.push(timeline);
    }
    replay.operations.finish(&mut timelines, main);
    timelines.swap(0, main);
    timelines.retain(|timeline| !timeline.activities.is_empty());
    timelines.iter_mut().for_each(Timeline::shrink_to_fit);
    timelines.shrink_to_fit();
    timelines
}
