//! Windows of time that stand for a long run, and what lies in them.

use std::ops::Range;

use laggard_model::{Nanos, Segment, Timeline};

use crate::span::Span;

/// More windows would each be shorter, and tell no more of how the run changes.
const MAX_WINDOWS: usize = 16;
/// In a window with fewer segments of each thread, the edges would weigh too much.
const MIN_WINDOW_SEGMENTS: usize = 400;
/// Multiples of this, modulo 1, never repeat and spread evenly.
const GOLDEN_RATIO_FRACTION: f64 = 0.618_034;

/// Evenly spread windows of `span` that hold about `wanted` of the `segments` of these `threads`.
/// `None` if they would be too short.
pub fn spread_windows(
    span: Span,
    threads: usize,
    segments: usize,
    wanted: usize,
) -> Option<Vec<Span>> {
    if wanted * 2 >= segments {
        return Some(vec![Span::ALWAYS]);
    }
    let count = (wanted / threads.max(1) / MIN_WINDOW_SEGMENTS).min(MAX_WINDOWS);
    let period = span.length() as f64 / count as f64;
    let length = period * wanted as f64 / segments as f64;
    let windows = (0..count).map(|number| {
        // The place in the period varies, so that the windows do not fall into step with the program.
        let offset = (0.5 + number as f64 * GOLDEN_RATIO_FRACTION).fract() * (period - length);
        let start = span.start + (number as f64 * period + offset) as Nanos;
        Span { start, end: start + length as Nanos }
    });
    (count > 0).then(|| windows.collect())
}

/// The segments from the one in which a window starts up to the one in which it ends, without that.
/// So each segment that is replayed is whole, and windows that touch share none.
pub fn segments_in(timeline: &Timeline, window: Span) -> Range<u32> {
    let segment_at =
        |time| timeline.times.partition_point(|&enter| enter <= time).saturating_sub(1) as u32;
    segment_at(window.start)..segment_at(window.end)
}

/// The operations of a list, which is in the order of their start, that start in these segments.
pub fn starting_in<T>(
    list: &[T],
    start: impl Fn(&T) -> Segment,
    segments: &Range<u32>,
) -> Range<usize> {
    let first = list.partition_point(|item| start(item).0 < segments.start);
    let end = list.partition_point(|item| start(item).0 < segments.end);
    first..end.max(first)
}
