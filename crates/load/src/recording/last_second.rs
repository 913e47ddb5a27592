//! Finds where a thread spent its last moments. Its last sample alone may be in any small function
//! that it passes through.

use std::collections::BTreeMap;

use laggard_model::{Frame, Nanos, SourceLine};

use super::samples::{Sample, SampledStacks};
use super::scale::{TickScale, Ticks};

/// The time before the last sample that counts. It has a few hundred samples.
const SPAN_NANOS: Nanos = 1_000_000_000;

/// Frames from the root down, and the weight of their samples.
type Weighted<'a> = (&'a [Frame], u64);

/// The longest path that holds most of a thread's last samples after the time `since`. A thread
/// that ends blocked is placed where it blocks, and one that ends running where it runs.
pub(super) fn stack(
    samples: &[Sample],
    since: Ticks,
    stacks: &SampledStacks,
    scale: TickScale,
) -> Vec<Frame> {
    let Some(last) = samples.iter().max_by_key(|sample| sample.time) else { return Vec::new() };
    let since = since.max(last.time.saturating_sub(scale.ticks(SPAN_NANOS)));
    let mut by_stack = BTreeMap::new();
    for sample in samples {
        if sample.time > since && sample.is_blocked() == last.is_blocked() {
            let (_, weight) =
                by_stack.entry(sample.stack).or_insert_with(|| (stacks.stack(sample).frames(), 0));
            *weight += u64::from(sample.weight);
        }
    }
    majority(by_stack.values().map(|(frames, weight)| (&frames[..], *weight)).collect())
}

/// Descends while one function has over half of all weight. Each is given its heaviest line.
fn majority(mut stacks: Vec<Weighted>) -> Vec<Frame> {
    let total: u64 = stacks.iter().map(|(_, weight)| weight).sum();
    let mut path = Vec::new();
    while let Some((function, weight)) = heaviest(&stacks, |frame| &frame.function)
        && weight > total / 2
    {
        stacks
            .retain(|(frames, _)| frames.first().is_some_and(|frame| frame.function == *function));
        let line = heaviest(&stacks, |frame| frame.source.as_ref().map(|at| (&at.file, at.line)));
        let source = line.and_then(|(line, _)| line);
        let source = source.map(|(file, line)| SourceLine { file: file.clone(), line });
        path.push(Frame { function: function.clone(), source });
        for (frames, _) in &mut stacks {
            *frames = &frames[1..];
        }
    }
    path
}

/// The key of the stacks' outermost frames that has the most weight, with that weight.
fn heaviest<'a, K: Ord>(stacks: &[Weighted<'a>], key: impl Fn(&'a Frame) -> K) -> Option<(K, u64)> {
    let mut sums = BTreeMap::new();
    for (frames, weight) in stacks {
        if let Some(frame) = frames.first() {
            *sums.entry(key(frame)).or_insert(0) += weight;
        }
    }
    sums.into_iter().max_by_key(|&(_, weight)| weight)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stacks are written as `function:line` from the root down.
    #[track_caller]
    fn check(stacks: &[(&str, u64)], expected: &str) {
        let frame = |text: &str| {
            let (function, line) = text.split_once(':').unwrap();
            let source = SourceLine { file: "a.c".into(), line: line.parse().unwrap() };
            Frame { function: function.into(), source: Some(source) }
        };
        let frames = |text: &str| text.split_whitespace().map(frame).collect::<Vec<_>>();
        let stacks: Vec<_> = stacks.iter().map(|(text, weight)| (frames(text), *weight)).collect();
        let stacks = stacks.iter().map(|(frames, weight)| (&frames[..], *weight)).collect();
        assert_eq!(majority(stacks), frames(expected));
    }

    #[test]
    fn a_function_that_is_only_passed_through_is_left_out() {
        check(
            &[("main:9 spin:4", 5), ("main:9 spin:5", 4), ("main:9 spin:3 now:1", 1)],
            "main:9 spin:4",
        );
    }

    #[test]
    fn a_loop_over_equal_parts_is_named_itself() {
        check(
            &[("main:9 step:4 a:1", 3), ("main:9 step:5 b:2", 4), ("main:9 step:6 c:3", 3)],
            "main:9 step:5",
        );
    }

    #[test]
    fn weight_decides_and_half_is_not_enough() {
        check(&[("main:1 a:2", 1), ("main:1 a:3", 1), ("main:2 b:4", 3)], "main:2 b:4");
        check(&[("a:1", 2), ("b:1", 2)], "");
        check(&[], "");
    }
}
