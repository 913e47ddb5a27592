//! Removes from a run what was not chosen.

use std::ops::Range;

use laggard_model::{KeptSegments, Nanos, OperationList, Run, Timeline};

use super::choice::{Choice, Fate};

/// `choices` has one for each thread of the run.
pub(super) fn apply(run: &mut Run, choices: Vec<Choice>, window: Range<Nanos>) {
    let is_timed = window != (Nanos::MIN..Nanos::MAX);
    let mut choices = choices.into_iter();
    for process in &mut run.processes {
        process.forget_stop_after(window.end);
        process.clip_gpu_streams(&window);
        let choices: Vec<Choice> = choices.by_ref().take(process.threads.len()).collect();
        for (timeline, choice) in process.threads.iter_mut().zip(&choices) {
            timeline.clip(choice.segments.clone(), &window);
        }
        // The totals come first, since they include the bytes of operations that are dropped.
        if is_timed {
            process.restrict_totals_to(&window, &run.tree);
            process.restrict_team_to(&window);
        }
        for (timeline, choice) in process.threads.iter_mut().zip(&choices) {
            trim(timeline, choice);
        }
        process.threads.retain(|timeline| !timeline.activities.is_empty());
    }
    run.resources.retain(|_| !is_timed || run.processes.is_empty());
    run.processes.retain(|process| !process.threads.is_empty());
}

fn trim(timeline: &mut Timeline, choice: &Choice) {
    timeline.retain_operations(|list, index, start| {
        let fates = match list {
            OperationList::Sends => &choice.sends,
            OperationList::Receives => &choice.receives,
            OperationList::Collectives => &choice.collectives,
            OperationList::Epochs => &choice.epochs,
            OperationList::TeamEvents => &choice.team_events,
            OperationList::Probes | OperationList::Unordered => {
                return choice.segments.contains(&start.0);
            }
            OperationList::Skipped => return false,
        };
        fates[index as usize] == Fate::Kept
    });
    timeline.retain_segments(&KeptSegments::new([choice.segments.clone()]));
}
