//! Lays out the timeline of a part of a run, in as much detail as fits.

use std::ops::Range;

use laggard_model::{Nanos, Run};
use laggard_units::describe_seconds;
use serde::Serialize;

use super::groups::{Grouping, MAX_GROUPS};
use super::lanes::{self, Lane, Thread};
use super::places::Places;
use super::streams::Streams;
use super::waits::{self, KeptWait};
use super::{Exploration, critical_path};

/// With more segments, waits and stretches of the critical path than this, time is cut into cells.
const MAX_PIECES: usize = 200_000;
const MAX_CELLS: usize = 360_000;
const MAX_CELLS_A_LANE: usize = 30_000;

/// What the ranks did when. Times are nanoseconds since the start of the run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// The start and end of what is held.
    pub window: [Nanos; 2],
    /// The end of `MPI_Init` and the start of `MPI_Finalize`.
    pub main: [Nanos; 2],
    /// The length of a cell, unless the lanes are in pieces.
    pub cell: Option<Nanos>,
    /// What it takes to draw another part in pieces, unless this one is.
    pub density: Option<Density>,
    /// From the top down.
    pub lanes: Vec<Lane>,
    /// Beside pieces, the lane, start and end of each stretch of the critical path, in order.
    pub critical: Vec<(u32, Nanos, Nanos)>,
    /// The waits that can be selected, and those on their chains.
    pub waits: Vec<KeptWait>,
    /// For each of the report's findings, a wait whose chain leads to it.
    pub examples: Vec<Option<u32>>,
    /// What was merged or left out.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// How much of a run fits on a page in full detail.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Density {
    /// How many ranks can have a lane for each of their threads.
    pub max_ranks: u32,
    /// The most nanoseconds, summed over ranks, that can be drawn in pieces. It is an average.
    pub max_rank_time: f64,
    /// How many ranks the run has.
    pub world_size: u32,
}

/// The threads of each lane.
#[derive(Default)]
struct Layout<'a> {
    /// A group, the thread's number in its rank if it is told, and the threads.
    lanes: Vec<(u32, Option<u32>, Vec<Thread<'a>>)>,
    /// By a thread's number in the run.
    of_thread: Vec<Option<u32>>,
    are_threads_merged: bool,
}

impl<'a> Layout<'a> {
    fn new(exploration: &'a Exploration, grouping: &Grouping, window: &Range<Nanos>) -> Self {
        let mut waits = &exploration.records.waits[..];
        let mut threads = Vec::new();
        let mut analysed = 0;
        for process in &exploration.run.processes {
            let group = grouping.of(process.rank.0).filter(|&group| group < grouping.chosen);
            for (timeline, number) in process.shown_timelines().zip(0..) {
                // The lanes of a team have no waits of their own, and no number in the run.
                let in_run = (number < process.threads.len()).then_some(analysed);
                analysed += usize::from(in_run.is_some());
                let count = waits.partition_point(|wait| (wait.thread as usize) < analysed);
                let waits = waits.split_off(..count).unwrap_or_default();
                let overview = exploration
                    .overview
                    .as_ref()
                    .zip(in_run)
                    .map(|(all, thread)| &all.threads[thread][..]);
                let thread = Thread { process, timeline, waits, overview };
                if let Some(group) =
                    group.filter(|_| number == 0 || !thread.segments(window).is_empty())
                {
                    threads.push((group as u32, number as u32, in_run, thread));
                }
            }
        }
        let is_crowded = threads.len() > MAX_GROUPS;
        let mut layout = Layout { of_thread: vec![None; analysed], ..Layout::default() };
        for (group, number, in_run, thread) in threads {
            let has_siblings = thread.process.shown_timelines().nth(1).is_some();
            layout.are_threads_merged |= is_crowded && has_siblings;
            let number = (has_siblings && !is_crowded).then_some(number);
            match layout.lanes.last_mut().filter(|lane| (lane.0, lane.1) == (group, number)) {
                Some(lane) => lane.2.push(thread),
                None => layout.lanes.push((group, number, vec![thread])),
            }
            if let Some(in_run) = in_run {
                layout.of_thread[in_run] = Some(layout.lanes.len() as u32 - 1);
            }
        }
        layout
    }
}

pub(super) fn draw(
    exploration: &Exploration,
    grouping: &Grouping,
    window: Range<Nanos>,
    places: &mut Places,
) -> Timeline {
    let (zero, all) = (exploration.run.span().start, &exploration.records.waits);
    let layout = Layout::new(exploration, grouping, &window);
    let lane_of = |thread: u32| layout.of_thread[thread as usize];
    let visible = (0..).zip(all).filter(|(_, wait)| {
        lane_of(wait.thread).is_some() && wait.start < window.end && wait.end() > window.start
    });
    let visible: Vec<u32> = visible.map(|wait| wait.0).collect();
    let selection =
        waits::select(exploration, &visible, &layout.of_thread, (zero, &window), places);

    let mut critical = vec![Vec::new(); layout.lanes.len()];
    for (thread, stretch) in critical_path::stretches(&exploration.records) {
        let Some(lane) = lane_of(thread).map(|lane| lane as usize) else { continue };
        let born = layout.lanes[lane].2.iter().filter_map(|own| own.timeline.times.first());
        let start = if stretch.start == Nanos::MIN { born.min() } else { Some(&stretch.start) };
        let stretch = start.map_or(window.start, |&start| start.max(window.start))
            ..stretch.end.min(window.end);
        critical[lane].extend((!stretch.is_empty()).then_some(stretch));
    }

    let threads = layout.lanes.iter().flat_map(|lane| &lane.2);
    let segments: usize = threads.map(|thread| thread.segments(&window).len()).sum();
    let streams = Streams::new(exploration.run, grouping, &window);
    let size = segments
        + streams.count_pieces()
        + visible.len()
        + 2 * critical.iter().map(Vec::len).sum::<usize>();
    let is_whole = size <= MAX_PIECES && layout.lanes.iter().all(|lane| lane.2.len() == 1);
    let count =
        (MAX_CELLS / (layout.lanes.len() + streams.count()).max(1)).min(MAX_CELLS_A_LANE) as Nanos;
    let overview = exploration.overview.as_ref();
    let cell = overview
        .map(|own| own.cell)
        .or((!is_whole).then(|| (window.end - window.start) / count + 1));
    let lanes = layout.lanes.iter().zip(&critical).map(|(&(group, thread, ref own), critical)| {
        let content = match cell {
            Some(cell) => lanes::cells(exploration, own, critical, (&window, cell)),
            None => lanes::pieces(exploration, &own[0], (zero, &window), places),
        };
        Lane { group, thread, stream: None, content }
    });
    let mut lanes: Vec<Lane> = lanes.collect();
    lanes.extend(streams.lanes(&window, cell, zero, places));
    let mut notes =
        notes(&layout, cell.map(|cell| (segments, cell)), selection.kept, visible.len());
    if let Some(overview) = overview {
        notes = vec![format!(
            "The run is too long to hold, so it is drawn as shares of cells of {}, without its critical \
 path, and only the longest waits of each part can be selected. For every call, choose a window \
 with --from and --to.",
            describe_seconds(overview.cell as f64 / 1e9)
        )];
    }
    notes.extend(streams.note());
    let stretches = (0..).zip(&critical).filter(|_| is_whole).flat_map(|(lane, stretches)| {
        stretches.iter().map(move |stretch| (lane, stretch.start - zero, stretch.end - zero))
    });
    let mut stretches: Vec<_> = stretches.collect();
    stretches.sort_unstable_by_key(|stretch| stretch.1);

    let main = exploration.accounts.main;
    let main = [main.start, main.end].map(|time| time.clamp(window.start, window.end) - zero);
    let busy_time = Some(main[1] - main[0]).filter(|&time| time > 0);
    let busy_time = busy_time.unwrap_or(window.end - window.start);
    Timeline {
        window: [window.start - zero, window.end - zero],
        main,
        cell,
        density: (!is_whole).then(|| density(exploration.run, grouping, busy_time, size)),
        lanes,
        critical: stretches,
        notes,
        waits: selection.waits,
        examples: selection.examples,
    }
}

/// `pieces` is how many the chosen ranks have in `time`.
fn density(run: &Run, grouping: &Grouping, time: Nanos, pieces: usize) -> Density {
    let threads = run.processes.iter().map(|process| process.shown_timelines().count());
    let ranks: u32 = grouping.groups[..grouping.chosen].iter().map(|group| group.size).sum();
    Density {
        max_ranks: (MAX_GROUPS / threads.max().unwrap_or(1).max(1)).max(1) as u32,
        max_rank_time: time as f64 * f64::from(ranks) * MAX_PIECES as f64 / pieces.max(1) as f64,
        world_size: run.world_size,
    }
}

fn notes(layout: &Layout, cells: Option<(usize, Nanos)>, kept: usize, waits: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some((segments, cell)) = cells {
        notes.push(format!(
            "The {segments} calls and stretches of work are drawn as shares of cells of {}.",
            describe_seconds(cell as f64 / 1e9)
        ));
    }
    if layout.are_threads_merged {
        notes.push("The threads of a rank share one row.".to_owned());
    }
    if layout.lanes.iter().flat_map(|lane| &lane.2).any(|thread| thread.process.team.is_some()) {
        notes.push(
            "Where a rank’s first thread waits for its others, its row shows what those run. Their \
             rows are accurate to a few milliseconds."
                .to_owned(),
        );
    }
    if kept < waits {
        notes.push(format!(
            "{kept} of the {waits} waits can be selected: the longest of all, and the longest in \
             each part of the picture."
        ));
    }
    notes
}
