//! Decides where the slices end, from the outlines of the timelines.
//!
//! Its times are those of the first rank's clock. Other clocks are placed by the end of `MPI_Init`,
//! until the first slice has aligned them.

use laggard_model::{CollectiveOp, Label, Nanos, Process, Run, Unread};
use laggard_workers::Workers;

use super::eras::ERAS;
use crate::partition::clock_domain;
use crate::sample::{segments_to_replay, spread_windows};
use crate::span::{RunSpans, Span, extent, lifetime_span};

/// The lookahead and the margin each have a slice's calls over this.
pub(super) const SLICE_TO_MARGIN_RATIO: usize = 8;
/// The replay for the report's savings holds about this many segments at most, unless the threads are
/// so many that their windows would be too short.
const MAX_REPLAYED_SEGMENTS: usize = 400_000;
const MIN_REPLAYED_SEGMENTS_PER_THREAD: usize = 1024;
/// A replayed window that falls in a burst of calls is cut off at this many times its due.
const MAX_REPLAYED_EXCESS: usize = 4;
/// The last window of detail stands for at most this many times as long as any before it did. What
/// lasts longer is the probe's giving up detail for good.
const MAX_LAST_STRATUM_RATIO: Nanos = 2;

/// One slice.
pub(crate) struct Cut {
    /// The leaves of the segments that it counts are after the start, and up to the end.
    pub counted: Span,
    /// The calls that are entered by then are read.
    pub horizon: Nanos,
    /// The part of it that the report replays.
    pub replayed: Option<Span>,
    /// The place in [`Plan::strata`] of the window of detail that it is in.
    pub stratum: Option<usize>,
    /// How many times it counts. That is 0 between windows of detail.
    pub weight: f64,
    pub era: usize,
}

impl Cut {
    pub fn is_last(&self) -> bool {
        self.counted.end == Nanos::MAX
    }
}

/// A window in which all ranks were recorded in detail, and the time that it stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stratum {
    pub window: Span,
    pub whole: Span,
}

impl Stratum {
    pub fn weight(&self) -> f64 {
        self.whole.length() as f64 / self.window.length() as f64
    }
}

pub(super) struct Plan {
    pub cuts: Vec<Cut>,
    pub spans: RunSpans,
    /// Empty unless detail was recorded only in windows.
    pub strata: Vec<Stratum>,
    /// For each of this worker's ranks, how far its clock seems to be ahead.
    pub leads: Vec<Nanos>,
    /// Of all workers.
    pub threads: usize,
}

impl Plan {
    /// This is collective.
    pub fn new(run: &Run, unread: &Unread, workers: &Workers) -> Plan {
        let leads = leads(&run.processes, workers);
        let spans = RunSpans::of_ranks(run.processes.iter().zip(leads.iter().copied()), workers);
        let own_marks = unread.marks.iter().zip(&leads);
        let own_marks =
            own_marks.flat_map(|(marks, lead)| marks.iter().map(move |mark| mark - lead));
        let mut marks = workers.all_gather_lists(&own_marks.collect::<Vec<_>>());
        marks.sort_unstable();
        let own_threads = run.processes.iter().map(|process| process.threads.len() as u64).sum();
        let threads = workers.sum(own_threads) as usize;
        let strata = strata(&holes(run, &leads, workers), spans.main);

        let marks_per_slice = (unread.size.calls / unread.size.calls_per_mark).max(1) as usize;
        let mut ends: Vec<Nanos> =
            marks.chunks_exact(marks_per_slice).map(|own| own[own.len() - 1]).collect();
        ends.extend(strata.iter().flat_map(|own| [own.window.start, own.window.end]));
        ends.retain(|&end| spans.main.start < end && end < spans.main.end);
        ends.push(Nanos::MAX);
        ends.sort_unstable();
        ends.dedup();

        let mut cuts = cuts(&ends, &marks, &strata, spans.main);
        // A call and the gap after it are two segments.
        let segments_per_mark = 2 * unread.size.calls_per_mark as usize;
        for window in replayed_windows(&marks, segments_per_mark, threads, &strata, spans.main) {
            let first = cuts.partition_point(|cut| cut.counted.end <= window.start);
            let within = cuts[first..].iter_mut().take_while(|cut| cut.counted.start < window.end);
            for cut in within.filter(|cut| cut.weight > 0.0) {
                let start = window.start.max(cut.counted.start.saturating_add(1));
                cut.replayed.get_or_insert(Span { start, end: window.end.min(cut.counted.end) });
            }
        }
        Plan { cuts, spans, strata, leads, threads }
    }
}

/// For each rank, how much later its clock has the end of `MPI_Init` than the first rank's.
fn leads(processes: &[Process], workers: &Workers) -> Vec<Nanos> {
    let start = |process: &Process| {
        let init = lifetime_span(process, CollectiveOp::Init)?;
        Some([clock_domain(process).into(), init.end])
    };
    let own: Vec<[Nanos; 2]> = processes.iter().filter_map(start).collect();
    let mut starts = workers.all_gather_lists(&own);
    let first = starts.first().map_or(0, |&[_, time]| time);
    starts.sort_by_key(|&[clock, _]| clock);
    starts.dedup_by_key(|&mut [clock, _]| clock);
    let lead = |process: &Process| {
        let place = starts.binary_search_by_key(&clock_domain(process).into(), |&[clock, _]| clock);
        // A window has no `MPI_Init`, and its ranks begin together by their wall clocks.
        place.ok().filter(|_| extent(process).is_some()).map_or(0, |place| starts[place][1] - first)
    };
    processes.iter().map(lead).collect()
}

/// The stretches in which any rank kept only totals, in order.
fn holes(run: &Run, leads: &[Nanos], workers: &Workers) -> Vec<[Nanos; 2]> {
    let mut own = Vec::new();
    for (process, lead) in run.processes.iter().zip(leads) {
        let main = &process.threads[0];
        for (activity, times) in main.activities.iter().zip(main.times.windows(2)) {
            if activity.path().is_ok_and(|path| run.tree.label(path) == Some(Label::OnlyTotals)) {
                own.push([times[0] - lead, times[1] - lead]);
            }
        }
    }
    unite(workers.all_gather_lists(&unite(own)))
}

fn unite(mut stretches: Vec<[Nanos; 2]>) -> Vec<[Nanos; 2]> {
    stretches.sort_unstable();
    stretches.dedup_by(|next, kept| {
        let touches = next[0] <= kept[1];
        if touches {
            kept[1] = kept[1].max(next[1]);
        }
        touches
    });
    stretches
}

/// Each window between the holes stands for the time up to the next. A single one stands for nothing
/// but itself.
fn strata(holes: &[[Nanos; 2]], main: Span) -> Vec<Stratum> {
    let starts =
        std::iter::once(main.start).chain(holes.iter().map(|&[_, end]| end.max(main.start)));
    let ends = holes.iter().map(|&[start, _]| start.min(main.end)).chain([main.end]);
    let windows = starts.zip(ends).map(|(start, end)| Span { start, end });
    let windows: Vec<Span> = windows.filter(|window| window.length() > 0).collect();
    let [earlier @ .., last] = &windows[..] else { return Vec::new() };
    let mut strata: Vec<Stratum> = (earlier.iter().zip(&windows[1..]))
        .map(|(&window, next)| Stratum { window, whole: Span { end: next.start, ..window } })
        .collect();
    let Some(longest) = strata.iter().map(|own| own.whole.length()).max() else { return strata };
    let end = main.end.min(last.end.saturating_add(MAX_LAST_STRATUM_RATIO * longest));
    strata.push(Stratum { window: *last, whole: Span { end, ..*last } });
    strata[0].whole.start = main.start;
    strata
}

fn cuts(ends: &[Nanos], marks: &[Nanos], strata: &[Stratum], main: Span) -> Vec<Cut> {
    let marks_by = |time| marks.partition_point(|&mark| mark <= time);
    let starts = std::iter::once(Nanos::MIN).chain(ends.iter().copied());
    let cuts = starts.zip(ends).enumerate().map(|(index, (start, &end))| {
        let lookahead = (marks_by(end) - marks_by(start)) / SLICE_TO_MARGIN_RATIO;
        let begun = strata.partition_point(|own| own.window.start <= start.max(main.start));
        let stratum =
            begun.checked_sub(1).filter(|&own| end.min(main.end) <= strata[own].window.end);
        Cut {
            counted: Span { start, end },
            horizon: marks.get(marks_by(end) + lookahead).copied().unwrap_or(Nanos::MAX),
            replayed: None,
            stratum,
            weight: if strata.is_empty() {
                1.0
            } else {
                stratum.map_or(0.0, |own| strata[own].weight())
            },
            era: index * ERAS / ends.len(),
        }
    });
    cuts.collect()
}

/// As for a whole run, but of a bounded size, and within the windows of detail.
fn replayed_windows(
    marks: &[Nanos],
    segments_per_mark: usize,
    threads: usize,
    strata: &[Stratum],
    main: Span,
) -> Vec<Span> {
    let segments = (marks.len() + threads) * segments_per_mark;
    let most = MAX_REPLAYED_SEGMENTS.max(threads * MIN_REPLAYED_SEGMENTS_PER_THREAD);
    let wanted = segments_to_replay(segments).min(most);
    let mut windows = spread_windows(main, threads, segments, wanted).unwrap_or_default();
    if windows == [Span::ALWAYS] {
        return vec![main];
    }
    let most_marks =
        (MAX_REPLAYED_EXCESS * wanted / windows.len().max(1) / segments_per_mark).max(threads);
    for window in &mut windows {
        let passed = strata.partition_point(|own| own.window.end <= window.start);
        let start =
            strata.get(passed).map_or(window.start, |own| own.window.start.max(window.start));
        let limit = marks.get(marks.partition_point(|&mark| mark <= start) + most_marks);
        *window = Span { start, end: (start + window.length()).min(*limit.unwrap_or(&Nanos::MAX)) };
    }
    windows
}

#[test]
fn a_window_stands_for_the_time_up_to_the_next_but_not_for_ever() {
    let span = |start, end| Span { start, end };
    let found = strata(&[[10, 20], [22, 40], [41, 1000]], span(0, 900));
    let wholes: Vec<_> = found.iter().map(|own| own.whole).collect();
    assert_eq!(wholes, [span(0, 20), span(20, 40), span(40, 81)]);
    assert_eq!(found[1].weight(), 10.0);
    assert_eq!(strata(&[[10, 1000]], span(0, 900)), []);
}
