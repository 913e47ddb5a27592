//! The little of a rank's timelines that the first process needs for the report: the start, the end,
//! and the windows that are replayed.

use std::ops::Range;

use laggard_model::{Activity, DistributionId, Process, Segment, TeamEventKind, Timeline};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::matches::{Matches, Place, segments_in, starting_in};
use crate::matching::End;
use crate::usage::Span;

const SENDS: usize = 0;
const RECEIVES: usize = 1;
const COLLECTIVES: usize = 2;
const EPOCHS: usize = 3;

/// For each of a thread's lists of operations, the former indices of those that are left.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Excerpt([Vec<u32>; 4]);

/// Reduces a worker's ranks to what `matches` refers to, and gives an excerpt for each thread,
/// unless there are no matches.
pub(crate) fn excerpt(processes: &mut [Process], matches: Option<&Matches>) -> Vec<Excerpt> {
    let threads = processes.iter().map(|process| process.threads.len()).sum();
    let mut excerpts = Vec::new();
    if let Some(matches) = matches {
        excerpts.resize_with(threads, Excerpt::default);
        for (sinks, list) in matches.own_sinks.iter().zip([RECEIVES, COLLECTIVES, EPOCHS]) {
            for &End { thread, index } in sinks {
                excerpts[thread as usize].0[list].push(index);
            }
        }
    }
    let (windows, mut own) = (matches.map_or(&[][..], |own| &own.windows), excerpts.iter_mut());
    for process in processes {
        name_meetings(process);
        for timeline in &mut process.threads {
            reduce(timeline, windows, own.next().unwrap_or(&mut Excerpt::default()));
        }
    }
    excerpts
}

/// Team events meet by their number, which an excerpt would change. So each meeting becomes a team.
fn name_meetings(process: &mut Process) {
    let mut meetings = Vec::new();
    for timeline in &process.threads {
        let mut counts = FxHashMap::<(u32, bool), u32>::default();
        meetings.extend(timeline.team_events.iter().map(|event| {
            let sort = (event.team, event.kind == TeamEventKind::Barrier);
            (sort, *counts.entry(sort).and_modify(|count| *count += 1).or_default())
        }));
    }
    let mut order = meetings.clone();
    order.sort_unstable();
    let events = process.threads.iter_mut().flat_map(|timeline| &mut timeline.team_events);
    for (event, meeting) in events.zip(meetings) {
        event.team = order.partition_point(|&earlier| earlier < meeting) as u32;
    }
}

/// Keeps the items that are wanted already and those that start in these segments.
fn keep<T: Clone>(
    list: &mut Vec<T>,
    start: impl Fn(&T) -> Segment,
    stretches: &[Range<u32>],
    wanted: &mut Vec<u32>,
) {
    let within = stretches.iter().flat_map(|segments| starting_in(list, &start, segments));
    wanted.extend(within.map(|index| index as u32));
    wanted.sort_unstable();
    wanted.dedup();
    *list = wanted.iter().map(|&index| list[index as usize].clone()).collect();
}

fn reduce(timeline: &mut Timeline, windows: &[Span], Excerpt(wanted): &mut Excerpt) {
    let Some(last) = (timeline.activities.len() as u32).checked_sub(1) else { return };
    let stretches: Vec<_> = windows.iter().map(|&span| segments_in(timeline, span)).collect();
    let is_within = |segment: Segment| stretches.iter().any(|own| own.contains(&segment.0));
    let Timeline { sends, receives, probes, collectives, epochs, team_events, .. } = timeline;
    wanted[RECEIVES].extend(probes.iter().filter(|p| is_within(p.segment)).map(|p| p.receive));
    let lifetime = collectives.iter().zip(0..).filter(|own| own.0.op.is_lifetime());
    wanted[COLLECTIVES].extend(lifetime.map(|own| own.1));
    keep(sends, |send| send.start, &stretches, &mut wanted[SENDS]);
    keep(receives, |receive| receive.start, &stretches, &mut wanted[RECEIVES]);
    keep(collectives, |collective| collective.start, &stretches, &mut wanted[COLLECTIVES]);
    keep(epochs, |epoch| epoch.open, &stretches, &mut wanted[EPOCHS]);
    // The first shows that the thread is in a team at all.
    let mut first = Vec::from_iter(team_events.first().map(|_| 0));
    keep(team_events, |event| event.segment, &stretches, &mut first);
    probes.retain_mut(|probe| {
        let place = wanted[RECEIVES].binary_search(&probe.receive);
        place.inspect(|&place| probe.receive = place as u32).is_ok()
    });
    timeline.skipped = Vec::new();

    let mut segments = vec![0, last];
    segments.extend(stretches.iter().flat_map(|own| own.start..=own.end));
    timeline.for_each_segment(|segment| segments.push(segment.0));
    // The one after each gives its end, and stands for all up to the next.
    segments.extend(segments.clone().into_iter().map(|segment| segment.saturating_add(1)));
    segments.retain(|&segment| segment <= last);
    segments.sort_unstable();
    segments.dedup();
    timeline.for_each_segment(|segment| {
        *segment =
            segments.binary_search(&segment.0).map_or(Segment::NONE, |at| Segment(at as u32));
    });
    let times = segments.iter().copied().chain([last + 1]).map(|at| timeline.times[at as usize]);
    timeline.times = times.collect();
    let (mut distributions, mut ids) = (Vec::new(), FxHashMap::default());
    let activity = |&at: &u32| {
        let renumber = |distribution: DistributionId| {
            Activity::from(*ids.entry(distribution).or_insert_with(|| {
                distributions.push(timeline.distributions[distribution.index()].clone());
                DistributionId(distributions.len() as u32 - 1)
            }))
        };
        timeline.activities[at as usize].path().map_or_else(renumber, Activity::from)
    };
    timeline.activities = segments.iter().map(activity).collect();
    timeline.distributions = distributions;
}

impl Matches {
    /// Makes them refer to the excerpts, of which each thread of the run has one.
    pub(crate) fn refer_to(&mut self, excerpts: &[Excerpt]) {
        let renumber = |Place { thread, index }: &mut Place, list: usize| {
            *index = excerpts[*thread as usize].0[list].partition_point(|own| own < index) as u32;
        };
        let sorts = [
            (&mut self.messages, SENDS, RECEIVES),
            (&mut self.neighbours, COLLECTIVES, COLLECTIVES),
            (&mut self.epochs, EPOCHS, EPOCHS),
        ];
        for (pairs, sources, sinks) in sorts {
            for pair in pairs {
                renumber(&mut pair.source, sources);
                renumber(&mut pair.sink, sinks);
            }
        }
        self.members.iter_mut().for_each(|member| renumber(&mut member.place, COLLECTIVES));
    }
}
