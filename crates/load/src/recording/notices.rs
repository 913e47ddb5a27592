//! Finds what a recording lacks. All of it is collective, and only the first worker gets notices.

use std::collections::BTreeMap;

use laggard_format::meta::Note;
use laggard_model::mpi_memory::Blind;
use laggard_model::{Ending, Notice, Process, RecordingProblem, TeamBasis};
use laggard_workers::Workers;

use super::rank::LoadedRank;

/// In the order of their notices.
const NOTES: &[Note] = &[
    Note::Summary,
    Note::SizeLimit,
    Note::NoRoom,
    Note::Uncounted,
    Note::SlowDisk,
    Note::Fault,
    Note::Exhausted,
    Note::Interrupted,
    Note::NoSampling,
    Note::ManyThreads,
    Note::Sessions,
    Note::OtherWorlds,
    Note::UnknownPython,
    Note::TooMuchPython,
    Note::Unknown,
];
/// A notice names no more threads.
const MAX_NAMED_THREADS: usize = 4;
const BLIND_SPOTS: [Blind; 5] =
    [Blind::Heap, Blind::Mappings, Blind::Overflow, Blind::New, Blind::Unknown];

/// The notice of a problem that this worker finds on these ranks, if any worker finds it.
fn notice(
    problem: RecordingProblem,
    ranks: impl Iterator<Item = u32>,
    workers: &Workers,
) -> Option<Notice> {
    let ranks = workers.gather(ranks.collect());
    (!ranks.is_empty()).then_some(Notice::Recording { problem, ranks })
}

pub(super) fn about_ranks(ranks: &[LoadedRank], workers: &Workers) -> Vec<Notice> {
    let mut notices = Vec::new();
    let mut add = |problem, has_it: &dyn Fn(&LoadedRank) -> bool| {
        let affected = ranks.iter().filter(|rank| has_it(rank)).map(|rank| rank.process.rank.0);
        notices.extend(notice(problem, affected, workers));
    };
    add(RecordingProblem::Incomplete, &|rank| rank.process.ending != Ending::Finished);
    let faults = workers.all_gather(ranks.iter().find_map(|rank| rank.damage.clone()));
    if let Some(fault) = faults.into_iter().flatten().next() {
        add(RecordingProblem::Damaged { fault }, &|rank| rank.damage.is_some());
    }
    for &note in NOTES {
        add(RecordingProblem::Noted(note), &|rank| rank.notes.contains(&note));
    }
    add(RecordingProblem::ThreadsFromSamples, &|rank| {
        rank.process.team.as_ref().is_some_and(|team| team.basis == TeamBasis::SampledOpenMp)
    });
    let count = ranks.iter().map(|rank| rank.unsampled_threads.len()).sum::<usize>();
    let first = ranks.iter().map(|rank| &rank.unsampled_threads).find(|tids| !tids.is_empty());
    let first = first.map(|tids| tids[..tids.len().min(MAX_NAMED_THREADS)].to_vec());
    let unsampled = workers.all_gather((count, first));
    if let Some(tids) = unsampled.iter().find_map(|(_, tids)| tids.clone()) {
        let count = unsampled.iter().map(|(count, _)| count).sum();
        add(RecordingProblem::UnsampledThreads { count, tids }, &|rank| {
            !rank.unsampled_threads.is_empty()
        });
    }
    add(RecordingProblem::Paused, &|rank| rank.was_paused);
    add(RecordingProblem::UnknownCommunicator, &|rank| {
        let is_explained =
            rank.notes.contains(&Note::Sessions) || rank.notes.contains(&Note::OtherWorlds);
        rank.uses_unknown_communicator && !is_explained
    });
    notices
}

/// Of the ranks that are not in the run. `damaged` has those of this worker that left a file with a fault.
pub(super) fn about_missing_ranks(
    ranks: &[LoadedRank],
    damaged: Vec<(u32, String)>,
    world_size: u32,
    workers: &Workers,
) -> Vec<Notice> {
    let present = workers.gather(ranks.iter().map(|rank| rank.process.rank.0).collect());
    let faults: BTreeMap<u32, String> = workers.gather(damaged).into_iter().collect();
    if !workers.is_first() {
        return Vec::new();
    }
    let mut present = present.into_iter().peekable();
    let absent = (0..world_size).filter(|rank| present.next_if_eq(rank).is_none());
    let (unreadable, missing): (Vec<u32>, Vec<u32>) =
        absent.partition(|rank| faults.contains_key(rank));
    let mut notices = Vec::new();
    if let Some(first) = unreadable.first() {
        let problem = RecordingProblem::Unreadable { fault: faults[first].clone() };
        notices.push(Notice::Recording { problem, ranks: unreadable });
    }
    if !missing.is_empty() {
        notices.push(Notice::Recording { problem: RecordingProblem::Missing, ranks: missing });
    }
    notices
}

pub(super) fn about_lost_operations(processes: &[Process], workers: &Workers) -> Option<Notice> {
    let ranks =
        processes.iter().filter(|process| process.lacks_operations).map(|process| process.rank.0);
    notice(RecordingProblem::UnmatchedAfterDamage, ranks, workers)
}

/// Says where the accounting of MPI's memory could not see.
pub(super) fn about_mpi_memory(processes: &[Process], workers: &Workers) -> Vec<Notice> {
    let mut notices = Vec::new();
    for blind in BLIND_SPOTS {
        let affected = processes.iter().filter(|process| {
            process.mpi_memory.as_ref().is_some_and(|memory| memory.blind.contains(&blind))
        });
        let ranks = affected.map(|process| process.rank.0);
        notices.extend(notice(RecordingProblem::MemoryUnseen(blind), ranks, workers));
    }
    notices
}
