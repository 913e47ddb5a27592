//! In an analysis by several processes, or in slices: the little of a rank's timelines that a diagnosis needs.
//! That is their start, their end, and the windows that are replayed.

use std::ops::Range;

use laggard_model::{KeptSegments, OperationList, Process, Segment, Timeline};
use serde::{Deserialize, Serialize};

use super::matches::{Matches, RunOperationId};
use super::teams::team_syncs;
use super::windows::{segments_in, starting_in};
use crate::span::Span;

/// For each of a thread's lists that matches refer to: the former indices of the operations that stay.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Excerpt {
    sends: Kept,
    receives: Kept,
    collectives: Kept,
    epochs: Kept,
}

#[derive(Default, Serialize, Deserialize)]
struct Kept {
    indices: Vec<u32>,
    /// How many operations of earlier excerpts come before them.
    earlier: u32,
}

/// Reduces a worker's ranks to what `matches` refers to. If there are matches, it gives an excerpt for
/// each thread.
pub(crate) fn excerpt(processes: &mut [Process], matches: Option<&Matches>) -> Vec<Excerpt> {
    let mut excerpts = Vec::new();
    let mut windows: &[Span] = &[];
    if let Some(matches) = matches {
        windows = &matches.windows;
        let threads = processes.iter().map(|process| process.threads.len()).sum();
        excerpts.resize_with(threads, Excerpt::default);
        for target in &matches.own_targets.receives {
            excerpts[target.thread as usize].receives.indices.push(target.index);
        }
        for target in &matches.own_targets.collectives {
            excerpts[target.thread as usize].collectives.indices.push(target.index);
        }
        for target in &matches.own_targets.epochs {
            excerpts[target.thread as usize].epochs.indices.push(target.index);
        }
    }
    let mut of_threads = excerpts.iter_mut();
    for process in processes {
        give_each_sync_a_team(process);
        process.team.iter_mut().for_each(|team| team.lanes = Vec::new());
        process.gpu_streams = Vec::new();
        for timeline in &mut process.threads {
            reduce(timeline, windows, of_threads.next().unwrap_or(&mut Excerpt::default()));
        }
    }
    excerpts
}

/// Team events belong together by their number, which dropping some would change. As a team of its own,
/// each fork or barrier is the first.
fn give_each_sync_a_team(process: &mut Process) {
    let syncs: Vec<_> = process.threads.iter().flat_map(team_syncs).map(|(_, sync)| sync).collect();
    let mut sorted = syncs.clone();
    sorted.sort_unstable();
    let events = process.threads.iter_mut().flat_map(|timeline| &mut timeline.team_events);
    for (event, sync) in events.zip(syncs) {
        event.team = sorted.partition_point(|&earlier| earlier < sync) as u32;
    }
}

fn reduce(timeline: &mut Timeline, windows: &[Span], excerpt: &mut Excerpt) {
    if timeline.activities.is_empty() {
        return;
    }
    let stretches: Vec<_> = windows.iter().map(|&window| segments_in(timeline, window)).collect();
    excerpt.complete(timeline, &stretches);

    // Each list is gone through in order, so the next index that stays is the first of those left.
    let mut sends = excerpt.sends.indices.iter().peekable();
    let mut receives = excerpt.receives.indices.iter().peekable();
    let mut collectives = excerpt.collectives.indices.iter().peekable();
    let mut epochs = excerpt.epochs.indices.iter().peekable();
    timeline.retain_operations(|list, index, start| match list {
        OperationList::Sends => sends.next_if_eq(&&index).is_some(),
        OperationList::Receives => receives.next_if_eq(&&index).is_some(),
        OperationList::Collectives => collectives.next_if_eq(&&index).is_some(),
        OperationList::Epochs => epochs.next_if_eq(&&index).is_some(),
        OperationList::Probes => true,
        // The first shows that the thread is in a team at all.
        OperationList::TeamEvents => index == 0 || is_in(&stretches, start),
        OperationList::Unordered | OperationList::Skipped => false,
    });
    let kept = needed_segments(timeline, &stretches);
    timeline.retain_segments(&kept);
    timeline.drop_unused_distributions();
    timeline.shrink_to_fit();
}

fn is_in(stretches: &[Range<u32>], segment: Segment) -> bool {
    stretches.iter().any(|stretch| stretch.contains(&segment.0))
}

impl Excerpt {
    /// Notes that it is appended to these earlier ones.
    pub(crate) fn follow(&mut self, earlier: &Timeline) {
        self.sends.earlier = earlier.sends.len() as u32;
        self.receives.earlier = earlier.receives.len() as u32;
        self.collectives.earlier = earlier.collectives.len() as u32;
        self.epochs.earlier = earlier.epochs.len() as u32;
    }

    /// Adds the operations that start in the stretches, the receives that are probed for there, and
    /// `MPI_Init` and `MPI_Finalize`.
    fn complete(&mut self, timeline: &Timeline, stretches: &[Range<u32>]) {
        let probes = timeline.probes.iter().filter(|probe| is_in(stretches, probe.segment));
        self.receives.indices.extend(probes.map(|probe| probe.receive));
        let lifetime = timeline.collectives.iter().zip(0..).filter(|(one, _)| one.op.is_lifetime());
        self.collectives.indices.extend(lifetime.map(|(_, index)| index));
        add_starting_in(&mut self.sends.indices, &timeline.sends, |one| one.start, stretches);
        add_starting_in(&mut self.receives.indices, &timeline.receives, |one| one.start, stretches);
        add_starting_in(
            &mut self.collectives.indices,
            &timeline.collectives,
            |one| one.start,
            stretches,
        );
        add_starting_in(&mut self.epochs.indices, &timeline.epochs, |one| one.open, stretches);
    }
}

/// Leaves `indices` sorted, and each in it once.
fn add_starting_in<T>(
    indices: &mut Vec<u32>,
    list: &[T],
    start: impl Fn(&T) -> Segment,
    stretches: &[Range<u32>],
) {
    let within = stretches.iter().flat_map(|segments| starting_in(list, &start, segments));
    indices.extend(within.map(|index| index as u32));
    indices.sort_unstable();
    indices.dedup();
}

/// The first segment, the last, those of the stretches, and those that operations refer to.
fn needed_segments(timeline: &mut Timeline, stretches: &[Range<u32>]) -> KeptSegments {
    let count = timeline.activities.len() as u32;
    let mut needed = vec![0, count - 1];
    needed.extend(stretches.iter().flat_map(|stretch| stretch.start..=stretch.end));
    timeline.for_each_segment(|segment| needed.push(segment.0));
    needed.retain(|&segment| segment < count);
    needed.sort_unstable();

    let mut ranges: Vec<Range<u32>> = Vec::new();
    for segment in needed {
        // The one after it stays too, so that it keeps its length. That one covers all up to the next.
        let end = (segment + 2).min(count);
        match ranges.last_mut() {
            Some(last) if segment <= last.end => last.end = end,
            _ => ranges.push(segment..end),
        }
    }
    KeptSegments::new(ranges)
}

impl Matches {
    /// Makes them refer to the excerpts, of which each thread of the run has one.
    pub(crate) fn refer_to(&mut self, excerpts: &[Excerpt]) {
        let renumber = |id: &mut RunOperationId, list: fn(&Excerpt) -> &Kept| {
            let kept = list(&excerpts[id.thread as usize]);
            id.index =
                kept.earlier + kept.indices.partition_point(|&former| former < id.index) as u32;
        };
        for pair in &mut self.messages {
            renumber(&mut pair.source, |excerpt| &excerpt.sends);
            renumber(&mut pair.target, |excerpt| &excerpt.receives);
        }
        for pair in &mut self.neighbours {
            renumber(&mut pair.source, |excerpt| &excerpt.collectives);
            renumber(&mut pair.target, |excerpt| &excerpt.collectives);
        }
        for pair in &mut self.epochs {
            renumber(&mut pair.source, |excerpt| &excerpt.epochs);
            renumber(&mut pair.target, |excerpt| &excerpt.epochs);
        }
        for member in &mut self.members {
            renumber(&mut member.id, |excerpt| &excerpt.collectives);
        }
    }
}
