//! Makes one rank's [`Process`] of its replayed calls, its samples and the rest of its file.

use std::collections::{BTreeMap, BTreeSet};

use laggard_format::Malformed;
use laggard_format::meta::Note;
use laggard_model::resources::Resources;
use laggard_model::{Ending, Process, Rank, Timeline};

use super::clocks::Scale;
use super::file::{RankFile, Streams};
use super::gaps::Painter;
use super::replay::Replay;
use super::samples::{Sampled, Samples};
use super::{Tables, dwelling, ending, locked, totals};
use crate::OverBudget;
use crate::scope::{Booked, weight_of};

/// One rank, with its times still in ticks.
pub(super) struct Replayed {
    pub process: Process,
    pub resources: Resources,
    pub clock: String,
    pub scale: Scale,
    pub notes: BTreeSet<Note>,
    pub damage: Option<String>,
    pub was_paused: bool,
    /// Operations on communicators whose members are not known.
    pub unplaced: u64,
}

/// Gives `None` for a rank that wrote no call. `size` is that of its file.
pub(super) fn load(
    mut file: RankFile,
    size: u64,
    tables: &Tables,
) -> Result<Option<Replayed>, OverBudget> {
    let Some(scale) = file.anchors.and_then(Scale::new) else { return Ok(None) };
    let threads = std::mem::take(&mut file.threads);
    let callers: Vec<&Streams> =
        threads.values().filter(|streams| !streams.events.is_empty()).collect();
    let mut replay = Replay::new(&mut file, &callers, tables, scale);
    let mut booked = Booked::default();
    let mut is_sound = replay.calls(|unread, weight| match tables.window {
        None => tables.budget.book(&mut booked, size.saturating_sub(unread), weight),
        Some(_) => Ok(()),
    })?;
    let (stuck_calls, posted) = replay.stuck_calls(&callers);
    replay.close_open_calls();
    let Some(main) = replay.strands.iter().position(|strand| strand.is_main) else {
        return Ok(None);
    };

    let mut samples = Samples::default();
    let mut decode = |streams: &Streams| {
        let mut list = Vec::new();
        is_sound &= samples.decode(streams, &mut replay.namer, scale, &mut list).is_ok();
        list
    };
    let mut sampled: Vec<Vec<Sampled>> = callers.iter().map(|streams| decode(streams)).collect();
    let mut work: Vec<_> =
        threads.values().filter(|streams| streams.is_open_mp).flat_map(decode).collect();
    work.retain(|sample| !sample.is_blocked() && !samples.stack(sample).is_in_open_mp());
    work.sort_by_key(|sample| sample.time);
    samples.charge_to_workers(&mut sampled[main], &work, scale);

    let Replay { mut namer, mut strands, sites, mut operations, was_paused, .. } = replay;
    let sites = sites.all;
    let last_sample = sampled[main].iter().max_by_key(|sample| sample.time);
    let last_sample = last_sample.map(|sample| (sample.time, samples.stack(sample).clone()));
    let (ending, end) =
        ending::describe(&file, scale, &mut namer, tables, (&strands, main), &sites, last_sample);
    let last_second_stack = match ending {
        Ending::Stopped { in_call: false, .. } => {
            let left = strands[main].lane.last.map_or(0, |(left, _)| left);
            dwelling::place(&sampled[main], left, &samples, scale)
        }
        _ => Vec::new(),
    };

    let first = strands[main].lane.timeline.times.first().copied().unwrap_or(0);
    let mpi_memory = std::mem::take(&mut file.mpi_memory).finish(
        &file.process,
        operations.unfreed_requests(&mut strands),
        (&mut namer, tables),
        |ticks| scale.nanos(scale.since_start(ticks) - first),
    );

    let tree = &mut *locked(&tables.tree);
    let mut painter =
        Painter { tree, samples: &mut samples, sites: &sites, distributions: Vec::new() };
    let totals_span = strands[main].totals_since.map(|since| since..end.max(since));
    let mut timelines = Vec::new();
    for (strand, sampled) in strands.iter_mut().zip(&sampled) {
        strand.lane.finish(if strand.is_main { end } else { 0 });
        let mut timeline = std::mem::take(&mut strand.lane.timeline);
        strand.lane.gaps.divide(&mut timeline, sampled, &mut painter);
        timelines.push(timeline);
    }
    operations.finish(&mut timelines, main);
    timelines.swap(0, main);
    timelines.retain(|timeline| !timeline.activities.is_empty());
    timelines.iter_mut().for_each(Timeline::shrink_to_fit);
    timelines.shrink_to_fit();

    let neighbours: BTreeMap<_, _> = operations.communicators.neighbours.into_iter().collect();
    let process = Process {
        rank: Rank(file.process.rank),
        threads: timelines,
        calls: totals::of_calls(tree, &sites, &file.totals),
        undetailed: totals_span
            .map(|span| totals::profile(tree, span, &file.totals, &sampled[main], &mut samples))
            .unwrap_or_default(),
        neighbours: neighbours.into_iter().collect(),
        ending,
        last_second_stack,
        stuck_calls,
        posted,
        wildcards: Some(operations.wildcards.into_iter().collect()),
        mpi_memory,
        ..Process::default()
    };
    tables.budget.book(&mut booked, size, weight_of(&process))?;
    file.resources.shrink_to_fit();
    Ok(Some(Replayed {
        process,
        resources: file.resources,
        clock: file.process.clock,
        scale,
        notes: file.notes,
        damage: file.damage.or((!is_sound).then(|| Malformed.to_string())),
        was_paused,
        unplaced: operations.unplaced,
    }))
}
