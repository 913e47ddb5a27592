//! The critical path as stretches of time.

use std::ops::Range;

use laggard_analysis::{WaitRecord, WaitRecords};
use laggard_model::Nanos;

/// The stretches of the critical path, each with its thread, in order of time. The first is open
/// towards the past.
pub(super) fn stretches(
    WaitRecords { waits, critical_path_end: end }: &WaitRecords,
) -> Vec<(u32, Range<Nanos>)> {
    let mut stretches = Vec::new();
    let mut next = end.map(|end| (end.thread, end.time, end.end_wait));
    while let Some((thread, to, end_wait)) = next.filter(|_| stretches.len() <= waits.len()) {
        let wait = waits[..end_wait as usize].last().filter(|wait| wait.thread == thread);
        let from = wait.map_or(Nanos::MIN, WaitRecord::end).min(to);
        stretches.push((thread, from..to));
        next = wait.map(|WaitRecord { cause, .. }| {
            (cause.thread, cause.arrival.min(from), cause.end_wait)
        });
    }
    stretches.reverse();
    stretches
}
