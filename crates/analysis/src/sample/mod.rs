//! What a replay needs of the matching, for as much of a run as is cheap to replay.
//!
//! The matching is freed early in the passes, so this is taken from it there.

mod excerpt;
mod matches;
mod teams;
mod windows;

pub(crate) use self::excerpt::{Excerpt, excerpt};
pub use self::matches::{CollectiveMember, MatchedPair, Matches, Obstruction, RunOperationId};
pub use self::teams::{TeamSync, team_syncs};
pub use self::windows::{segments_in, spread_windows, starting_in};
use crate::matching::Matching;
use crate::partition::Partition;
use crate::span::Span;
use crate::waits::Waits;

/// A run of up to this many segments is replayed whole, which takes some tens of milliseconds.
const MAX_WHOLE_SEGMENTS: usize = 150_000;
/// Of a longer one, at least this many segments are, and at least one in the second number. So the
/// replay stays a small part of the analysis.
const MIN_SAMPLED_SEGMENTS: usize = 40_000;
const SEGMENTS_PER_SAMPLED: usize = 128;

/// The matches in as much of the run's `main` part as is cheap to replay. All workers must call this
/// together.
pub(crate) fn take(
    partition: &Partition,
    matching: &Matching,
    waits: &Waits,
    main: Span,
) -> Option<Matches> {
    let workers = partition.workers;
    let own_segments =
        partition.threads().map(|thread| partition.timeline(thread).times.len() as u64);
    let segments = workers.sum(own_segments.sum()) as usize;
    let threads = workers.sum(partition.threads().len() as u64) as usize;
    let wanted = segments_to_replay(segments);
    let windows = spread_windows(main, threads, segments, wanted)?;
    Some(Matches::gather(partition, matching, waits, windows))
}

/// How many of a run's segments are.
pub(crate) fn segments_to_replay(segments: usize) -> usize {
    match segments {
        ..=MAX_WHOLE_SEGMENTS => segments,
        _ => MIN_SAMPLED_SEGMENTS.max(segments / SEGMENTS_PER_SAMPLED),
    }
}
