//! Works out how many operations a damaged stretch of a stream held, so that the later ones still match.
//!
//! In a job that finished, each channel had as many sends as receives, and all members of a communicator
//! made as many collectives. So what a rank lacks against the others was in its loss. That fails where it
//! has two losses or a partner has one too, or it made a communicator there. The rank's later calls are then
//! timed and counted, but not matched.

use std::collections::BTreeMap;

use laggard_model::{CommId, Envelope, Rank, Skipped};
use laggard_workers::Workers;
use rustc_hash::FxHashMap;

use super::long::{LongRank, RankSource};
use crate::lock::locked;

/// Has each damaged rank's second replay count what it lost, where that can be known. Gives those ranks.
/// `has_finished` says whether all of the job's did. `shared_ids` are the communicators' on all workers.
/// This is collective.
pub(super) fn count_losses(
    ranks: &[RankSource],
    has_finished: bool,
    shared_ids: Option<&[CommId]>,
    communicators: &[laggard_model::Communicator],
    workers: &Workers,
) -> Vec<Rank> {
    let losses = |own: &RankSource| locked(&own.state).replay.losses;
    let damaged: Vec<Rank> =
        ranks.iter().filter(|own| losses(own) > 0).map(|own| own.rank).collect();
    let damaged = workers.all_gather(damaged).concat();
    let shared = |comm: CommId| shared_ids.map_or(comm, |ids| ids[comm.index()]);
    let counts = ranks.iter().map(|own| locked(&own.state).counts.take());
    let counts: Option<Vec<Vec<Skipped>>> = counts.collect();
    if damaged.is_empty() || workers.any(!has_finished || counts.is_none()) {
        return Vec::new();
    }
    let counts = counts.unwrap_or_default();

    // What each damaged rank should have, by its sound partners.
    let mut due = FxHashMap::<(Rank, Skipped), u64>::default();
    for (own, counts) in ranks.iter().zip(&counts).filter(|(own, _)| !damaged.contains(&own.rank)) {
        let mut sums = FxHashMap::<Skipped, u64>::default();
        counts.iter().for_each(|more| {
            *sums.entry(more.with_count(0).with_comm(shared(more.comm()))).or_default() +=
                more.count()
        });
        for (key, count) in sums {
            let back = |envelope: Envelope| Envelope { peer: own.rank, ..envelope };
            let others = match key {
                Skipped::Sends(envelope, _) => {
                    vec![(envelope.peer, Skipped::Receives(back(envelope), 0))]
                }
                Skipped::Receives(envelope, _) => {
                    vec![(envelope.peer, Skipped::Sends(back(envelope), 0))]
                }
                Skipped::Collectives(comm, _) => {
                    let members = &communicators[comm.index()].members;
                    damaged
                        .iter()
                        .filter(|rank| members.contains(rank))
                        .map(|&rank| (rank, key))
                        .collect()
                }
            };
            due.extend(
                others
                    .into_iter()
                    .filter(|(rank, _)| damaged.contains(rank))
                    .map(|other| (other, count)),
            );
        }
    }
    let mut due_by_rank = BTreeMap::<Rank, FxHashMap<Skipped, u64>>::new();
    for ((rank, key), count) in workers.all_gather(Vec::from_iter(due)).into_iter().flatten() {
        due_by_rank.entry(rank).or_default().insert(key, count);
    }

    let mut repaired = Vec::new();
    for (own, counts) in ranks.iter().zip(&counts) {
        let state = &mut *locked(&own.state);
        let due = due_by_rank.remove(&own.rank).unwrap_or_default();
        let is_shared = |comm: CommId| communicators[shared(comm).index()].members.len() > 1;
        if let Some(lost) = lost_operations(state, counts, due, shared, is_shared) {
            state.replay.lost_operations = Some(lost);
            repaired.push(own.rank);
        }
    }
    repaired
}

/// With the rank's own ids of communicators. `None` unless it has one loss that accounts for all.
fn lost_operations(
    rank: &LongRank,
    counts: &[Skipped],
    mut due: FxHashMap<Skipped, u64>,
    shared: impl Fn(CommId) -> CommId,
    is_shared: impl Fn(CommId) -> bool,
) -> Option<Vec<Skipped>> {
    // A loss may also have held the start or the end of a pause.
    if rank.replay.losses != 1 || rank.replay.unrecorded.len() > 1 {
        return None;
    }
    for own in counts.iter().filter(|own| is_shared(own.comm())) {
        let left = due.get_mut(&own.with_count(0).with_comm(shared(own.comm())))?;
        *left = left.checked_sub(own.count())?;
    }
    let own_ids: FxHashMap<CommId, CommId> =
        rank.communicators.iter().map(|&own| (shared(own), own)).collect();
    let lost = due.into_iter().filter(|&(_, count)| count > 0);
    lost.map(|(key, count)| Some(key.with_count(count).with_comm(*own_ids.get(&key.comm())?)))
        .collect()
}
