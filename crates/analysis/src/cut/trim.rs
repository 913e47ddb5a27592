//! Removes from a run what was not chosen.

use std::collections::BTreeMap;
use std::ops::Range;

use laggard_model::{
    CallTotal, CallTree, Ending, Nanos, RegionId, RegionKind, Run, Segment, Timeline,
};

use super::choice::{Choice, Fate};

pub(super) fn apply(run: &mut Run, choices: Vec<Choice>, window: Range<Nanos>) {
    let is_timed = window != (Nanos::MIN..Nanos::MAX);
    let mut choices = choices.into_iter();
    for process in &mut run.processes {
        if matches!(process.ending, Ending::Stopped { time, .. } if time > window.end) {
            (process.ending, process.stalls, process.posted) = Default::default();
        }
        let mut totals = BTreeMap::new();
        for (timeline, choice) in process.threads.iter_mut().zip(&mut choices) {
            clip(timeline, &choice, &window);
            add_up_calls(&run.tree, timeline, &choice, &mut totals);
            trim(timeline, &choice);
        }
        process.threads.retain(|timeline| !timeline.activities.is_empty());
        if is_timed {
            // Totals have no times, so those of a window come from the calls that it shows.
            (process.calls, process.undetailed) = (totals.into_values().collect(), Vec::new());
            process.mpi_memory = None;
        }
    }
    run.resources.retain(|_| !is_timed || run.processes.is_empty());
    run.processes.retain(|process| !process.threads.is_empty());
}

/// Shortens the segments that reach across an edge of the window.
fn clip(timeline: &mut Timeline, choice: &Choice, window: &Range<Nanos>) {
    let Range { start, end } = choice.segments;
    if start == end {
        return;
    }
    let head = window.start.saturating_sub(timeline.times[start as usize]).max(0);
    let tail = timeline.times[end as usize].saturating_sub(window.end).max(0);
    timeline.times[start as usize] += head;
    timeline.times[end as usize] -= tail;
    let (first, last) = (Segment(start), Segment(end - 1));
    for collective in &mut timeline.collectives {
        if collective.start == first {
            collective.begin_after = (collective.begin_after - head).max(0);
        }
        if collective.completion == last {
            collective.end_before = (collective.end_before - tail).max(0);
        }
    }
    timeline.sends.iter_mut().filter(|m| m.start == first).for_each(|send| send.inset = 0);
    timeline.receives.iter_mut().filter(|m| m.completion == last).for_each(|m| m.inset = 0);
}

fn add_up_calls(
    tree: &CallTree,
    timeline: &Timeline,
    choice: &Choice,
    totals: &mut BTreeMap<RegionId, CallTotal>,
) {
    let mut add = |segment: Segment, count, time, bytes: u64| {
        let path = timeline.activities[segment.index()].path().ok();
        if let Some(path) = path.filter(|&path| tree.kind(path) == RegionKind::Mpi) {
            let function = tree.region_of(path);
            let none = CallTotal { function, count: 0, time: 0, bytes_sent: 0 };
            let total = totals.entry(function).or_insert(none);
            (total.count, total.time) = (total.count + count, total.time + time);
            total.bytes_sent = total.bytes_sent.saturating_add(bytes);
        }
    };
    for segment in choice.segments.clone().map(Segment) {
        add(segment, 1, timeline.leave(segment) - timeline.enter(segment), 0);
    }
    let sends = timeline.sends.iter().map(|send| (send.start, send.bytes));
    let collectives = timeline.collectives.iter().map(|c| (c.start, c.bytes_sent));
    for (start, bytes) in sends.chain(collectives).filter(|op| choice.segments.contains(&op.0.0)) {
        add(start, 0, 0, bytes);
    }
}

fn trim(timeline: &mut Timeline, choice: &Choice) {
    fn keep<T, const N: usize>(
        list: &mut Vec<T>,
        fates: &[Fate],
        first: u32,
        segments: fn(&mut T) -> [&mut Segment; N],
    ) {
        let mut fates = fates.iter();
        list.retain(|_| fates.next() == Some(&Fate::Kept));
        for segment in list.iter_mut().flat_map(segments).filter(|at| **at != Segment::NONE) {
            segment.0 -= first;
        }
    }
    let Range { start: first, end } = choice.segments;
    if first == end {
        return *timeline = Timeline::default();
    }
    let kept: Vec<u32> =
        choice.receives.iter().zip(0..).filter(|r| *r.0 == Fate::Kept).map(|r| r.1).collect();
    timeline.probes.retain_mut(|probe| match kept.binary_search(&probe.receive) {
        Ok(place) if choice.segments.contains(&probe.segment.0) => {
            (probe.segment.0, probe.receive) = (probe.segment.0 - first, place as u32);
            true
        }
        _ => false,
    });
    keep(&mut timeline.sends, &choice.sends, first, |m| [&mut m.start, &mut m.completion]);
    keep(&mut timeline.receives, &choice.receives, first, |m| [&mut m.start, &mut m.completion]);
    keep(&mut timeline.collectives, &choice.collectives, first, |c| {
        [&mut c.start, &mut c.completion]
    });
    keep(&mut timeline.epochs, &choice.epochs, first, |epoch| [&mut epoch.open, &mut epoch.close]);
    keep(&mut timeline.team_events, &choice.team_events, first, |event| [&mut event.segment]);
    timeline.skipped.clear();
    timeline.times.truncate(end as usize + 1);
    timeline.times.drain(..first as usize);
    timeline.activities.truncate(end as usize);
    timeline.activities.drain(..first as usize);
}
