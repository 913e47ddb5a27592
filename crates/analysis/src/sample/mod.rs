//! What a replay needs of the matching, for as much of a run as is cheap to replay.
//!
//! The matching is freed early in the passes, so this is taken from it there.

mod excerpt;
mod matches;

use laggard_model::Nanos;

pub(crate) use self::excerpt::{Excerpt, excerpt};
pub use self::matches::{ALWAYS, Matches, Member, Pair, Place, segments_in, starting_in};
use crate::matching::Matching;
use crate::partition::Partition;
use crate::usage::{self, Span};

/// A run of so many segments is replayed whole.
const WHOLE: usize = 150_000;
/// Of a longer one, so many segments are, or one in so many.
const SAMPLED: usize = 40_000;
const ONE_IN: usize = 128;
const MOST_WINDOWS: usize = 16;
/// In a window with fewer segments of each thread, the edges would weigh too much.
const SHORTEST_WINDOW: usize = 400;

/// Evenly spread windows that hold about `wanted` of the segments, if they would be long enough.
pub fn windows(span: Span, threads: usize, segments: usize, wanted: usize) -> Option<Vec<Span>> {
    if wanted * 2 >= segments {
        return Some(vec![ALWAYS]);
    }
    let count = (wanted / threads.max(1) / SHORTEST_WINDOW).min(MOST_WINDOWS);
    let period = span.length() as f64 / count as f64;
    let length = period * wanted as f64 / segments as f64;
    let window = |number: usize| {
        // Golden steps keep the windows from falling into step with the program.
        let offset = (0.5 + number as f64 * 0.618_034).fract() * (period - length);
        let start = span.start + (number as f64 * period + offset) as Nanos;
        Span { start, end: start + length as Nanos }
    };
    (count > 0).then(|| (0..count).map(window).collect())
}

/// The matches in as much of the run as is cheap to replay. Every worker must call this.
pub(crate) fn take(partition: &Partition, matching: &Matching) -> Option<Matches> {
    let workers = partition.workers;
    let own = partition.threads().map(|thread| partition.timeline(thread).times.len() as u64).sum();
    let [segments, threads] =
        [own, partition.threads().len() as u64].map(|own| workers.sum(own) as usize);
    let wanted = if segments <= WHOLE { segments } else { SAMPLED.max(segments / ONE_IN) };
    let windows = windows(usage::spans(partition).1, threads, segments, wanted)?;
    Some(Matches::gather(partition, matching, windows))
}
