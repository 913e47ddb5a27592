//! Removes from a run what was not chosen.

use std::collections::BTreeMap;
use std::ops::Range;

use laggard_model::{Ending, Nanos, Run, Segment, Timeline};

use super::choice::{Choice, Fate};

pub(super) fn apply(run: &mut Run, choices: Vec<Choice>, window: Range<Nanos>) {
    let is_timed = window != (Nanos::MIN..Nanos::MAX);
    let mut choices = choices.into_iter();
    for process in &mut run.processes {
        if matches!(process.ending, Ending::Stopped { time, .. } if time > window.end) {
            (process.ending, process.last_second_stack, process.stuck_calls, process.posted) =
                Default::default();
        }
        let mut totals = BTreeMap::new();
        for (timeline, choice) in process.threads.iter_mut().zip(&mut choices) {
            timeline.clip(choice.segments.clone(), &window);
            timeline.add_up_calls(&run.tree, choice.segments.clone(), &mut totals);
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
