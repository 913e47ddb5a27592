//! What each thread did in equal cells of time, for a picture of a run that is not held.

use laggard_model::{Nanos, SampleDistribution, Timeline};
use laggard_workers::Workers;
use rustc_hash::FxHashMap;

use super::plan::Plan;
use super::step::{Slices, Work};
use crate::Picture;
use crate::partition::Zones;
use crate::waits::Wait;

/// The most states that a [`Picture`] may tell apart.
pub const MAX_STATES: usize = 8;
/// A picture has no room for more cells than this, in all and on one thread.
const MAX_CELLS: usize = 360_000;
const MAX_CELLS_PER_THREAD: usize = 30_000;

/// The nanoseconds in each state.
pub type Cell = [f32; MAX_STATES];

/// The states of all threads over time.
pub struct Overview {
    /// The length of a cell. The first begins with the run.
    pub cell: Nanos,
    /// By the number of a thread in the whole run.
    pub threads: Vec<Vec<Cell>>,
}

fn cell_length(plan: &Plan) -> Nanos {
    let cells = (MAX_CELLS / plan.threads.max(1)).clamp(1, MAX_CELLS_PER_THREAD);
    plan.spans.whole.length() / cells as Nanos + 1
}

/// Adds the segments that a slice counts.
pub(super) fn add(work: &mut Work, picture: Option<Picture>) {
    let Some(picture) = picture else { return };
    let partition = work.worker.partition(work.processes);
    let waits = &work.synchronised.synchronisation.waits;
    let states = work.ranks.iter_mut().flat_map(|rank| &mut rank.threads);
    for (thread, state) in partition.threads().zip(states) {
        let mut row = Row {
            cells: &mut state.cells,
            start: work.plan.spans.whole.start + work.origin,
            length: cell_length(work.plan),
            index: 0,
            end: Nanos::MIN,
        };
        row.add_segments(
            partition.timeline(thread),
            &state.zones,
            &waits.all[waits.of(thread)],
            picture,
        );
    }
}

/// This is collective.
pub(super) fn gather(
    slices: &mut Slices,
    workers: &Workers,
    picture: Option<Picture>,
) -> Option<Overview> {
    picture?;
    let threads = slices.ranks.iter_mut().flat_map(|rank| &mut rank.threads);
    let own = threads.map(|thread| std::mem::take(&mut thread.cells)).collect();
    Some(Overview { cell: cell_length(&slices.plan), threads: workers.gather(own) })
}

/// The state with the largest share.
fn main_state(distribution: &SampleDistribution, picture: Picture) -> u8 {
    let mut shares = Cell::default();
    for &(path, share) in &distribution.shares {
        shares[usize::from(picture.states[path.index()])] += share;
    }
    (0..MAX_STATES).rev().max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap_or(0) as u8
}

struct Row<'a> {
    cells: &'a mut Vec<Cell>,
    start: Nanos,
    length: Nanos,
    /// The cell that was last added to, and when that ends.
    index: usize,
    end: Nanos,
}

impl Row<'_> {
    fn add_segments(
        &mut self,
        timeline: &Timeline,
        zones: &Zones,
        waits: &[Wait],
        picture: Picture,
    ) {
        let mut waits = &waits[waits.partition_point(|wait| wait.segment < zones.counted.start)..];
        let mut of_distributions = FxHashMap::default();
        for segment in zones.counted.clone() {
            let mut enter = timeline.times[segment as usize];
            let leave = timeline.times[segment as usize + 1];
            if let [wait, later @ ..] = waits
                && wait.segment == segment
            {
                self.add(enter, enter + wait.time, picture.waiting);
                enter += wait.time;
                waits = later;
            }
            let state = match timeline.activities[segment as usize].path() {
                Ok(path) => picture.states[path.index()],
                Err(id) => *of_distributions
                    .entry(id)
                    .or_insert_with(|| main_state(&timeline.distributions[id.index()], picture)),
            };
            self.add(enter, leave, state);
        }
    }

    #[inline]
    fn add(&mut self, mut from: Nanos, to: Nanos, state: u8) {
        while from < to {
            if from >= self.end || from < self.end - self.length {
                self.move_to(from);
            }
            let next = to.min(self.end);
            self.cells[self.index][usize::from(state)] += (next - from) as f32;
            from = next;
        }
    }

    #[cold]
    fn move_to(&mut self, time: Nanos) {
        // Clocks that were corrected may reach a little beyond the run as it was planned.
        let index = (time - self.start).div_euclid(self.length);
        self.end = self.start + (index + 1) * self.length;
        self.index = (index.max(0) as usize).min(MAX_CELLS_PER_THREAD);
        if self.cells.len() <= self.index {
            self.cells.resize(self.index + 1, Cell::default());
        }
    }
}
