//! Counts the gaps of one thread by their call sites and their length.

use std::ops::Range;

use laggard_model::{DistributionId, Nanos, Timeline};
use rustc_hash::FxHashMap;

use super::pools::Lengths;
use super::probe_time::ProbeTime;
use crate::recording::call_stream::SiteId;
use crate::recording::scale::{TickScale, Ticks};

/// Shorter gaps share one cell: their length is mostly that of the probe's own work.
const MIN_CLASSED_NANOS: Nanos = 2000;
/// The most that taking a sample adds to its gap, which is in a virtual machine.
const MAX_SAMPLE_COST_NANOS: Nanos = 150_000;
/// Shifting an `f32` by this leaves its exponent and five bits of mantissa: classes about 2% wide.
const LENGTH_CLASS_SHIFT: u32 = 18;

/// The call sites at the two ends of a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::recording) struct Between {
    pub before: SiteId,
    pub after: SiteId,
}

/// How a thread spent a part of a gap. Each part is a segment, and a gap's first is the busy one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::recording) enum GapPart {
    /// On its CPU.
    Busy,
    /// Off it of its own accord.
    Blocked,
    /// Off it because something else had it.
    Preempted,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct CellKey {
    pub between: Between,
    pub part: GapPart,
    /// Of the gap's busy part, whichever part this is.
    length_class: u32,
}

struct Cell {
    key: CellKey,
    lengths: Lengths,
    /// The ticks of those that are the probe's.
    probe: f64,
}

/// The cells of one thread. Until the samples are attributed, the [`DistributionId`] of a segment
/// is the index of its cell.
pub(in crate::recording) struct Cells {
    pub probe: ProbeTime,
    min_classed: Ticks,
    /// [`MAX_SAMPLE_COST_NANOS`] in ticks.
    pub(super) sample_cost: f64,
    ids: FxHashMap<CellKey, DistributionId>,
    cells: Vec<Cell>,
    /// By site, the next site and the cell of the last short gap after it. Programs loop, so most gaps
    /// are found here.
    short_gaps: Vec<Option<(SiteId, DistributionId)>>,
    /// The gaps with a sample among calls that were only counted, each with its cell.
    pub(super) counted: Vec<(Range<Ticks>, usize)>,
}

impl Cells {
    pub fn new(scale: TickScale) -> Cells {
        Cells {
            probe: ProbeTime::default(),
            min_classed: scale.ticks(MIN_CLASSED_NANOS),
            sample_cost: scale.ticks(MAX_SAMPLE_COST_NANOS) as f64,
            ids: FxHashMap::default(),
            cells: Vec::new(),
            short_gaps: Vec::new(),
            counted: Vec::new(),
        }
    }

    /// Counts a part of a gap with this `busy` time, and gives its cell.
    #[inline(always)]
    pub fn add(&mut self, between: Between, part: GapPart, busy: Ticks) -> DistributionId {
        let is_short = part == GapPart::Busy && busy < self.min_classed;
        let id = match self.short_gaps.get(between.before.0 as usize) {
            Some(&Some((after, id))) if is_short && after == between.after => id,
            _ => self.look_up(between, part, busy),
        };
        let cell = &mut self.cells[id.index()];
        if part == GapPart::Busy {
            cell.probe += self.probe.take(busy as f64);
        }
        cell.lengths.gaps += 1;
        cell.lengths.ticks += busy as f64;
        id
    }

    #[inline(never)]
    fn look_up(&mut self, between: Between, part: GapPart, busy: Ticks) -> DistributionId {
        let length_class =
            if busy < self.min_classed { 0 } else { (busy as f32).to_bits() >> LENGTH_CLASS_SHIFT };
        let key = CellKey { between, part, length_class };
        let id = *self.ids.entry(key).or_insert_with(|| {
            self.cells.push(Cell { key, lengths: Lengths::default(), probe: 0.0 });
            DistributionId(self.cells.len() as u32 - 1)
        });
        if part == GapPart::Busy && length_class == 0 {
            let site = between.before.0 as usize;
            self.short_gaps.resize(self.short_gaps.len().max(site + 1), None);
            self.short_gaps[site] = Some((between.after, id));
        }
        id
    }

    /// Counts a gap that is in no timeline, and of which only the samples matter.
    pub fn add_counted(&mut self, between: Between, gap: Range<Ticks>) {
        let cell = self.add(between, GapPart::Busy, (gap.end - gap.start).max(0));
        // A second replay has the same again.
        if self.counted.last().is_none_or(|(last, _)| last.start < gap.start) {
            self.counted.push((gap, cell.index()));
        }
    }

    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    pub(super) fn key(&self, cell: usize) -> CellKey {
        self.cells[cell].key
    }

    pub(super) fn lengths(&self, cell: usize) -> Lengths {
        self.cells[cell].lengths
    }

    /// The probe's share of the time in these cells.
    pub(super) fn probe_share(&self, cells: &[usize]) -> f64 {
        let probe: f64 = cells.iter().map(|&cell| self.cells[cell].probe).sum();
        let all: f64 = cells.iter().map(|&cell| self.cells[cell].lengths.ticks).sum();
        (probe / all.max(1.0)).min(1.0)
    }

    /// The cell for another part of the same gaps, if any of them has that part.
    pub(super) fn sibling(&self, cell: usize, part: GapPart) -> Option<usize> {
        self.ids.get(&CellKey { part, ..self.key(cell) }).map(|id| id.index())
    }

    /// The cells of busy parts, by call sites and then by length.
    pub(super) fn busy_in_order(&self) -> Vec<usize> {
        let mut cells: Vec<_> =
            (0..self.len()).filter(|&cell| self.key(cell).part == GapPart::Busy).collect();
        cells.sort_by_key(|&cell| self.key(cell));
        cells
    }

    /// The cell of a segment and its key, if the segment is in a gap.
    pub(super) fn of_segment(
        &self,
        timeline: &Timeline,
        segment: usize,
    ) -> Option<(usize, CellKey)> {
        let cell = timeline.activities.get(segment)?.path().err()?.index();
        Some((cell, self.key(cell)))
    }

    fn part_at(&self, timeline: &Timeline, segment: usize) -> Option<GapPart> {
        self.of_segment(timeline, segment).map(|(_, key)| key.part)
    }

    /// The first segment of the gap at a time.
    pub(super) fn gap_at(&self, timeline: &Timeline, time: Ticks) -> Option<usize> {
        let segment = timeline.times.partition_point(|&start| start <= time).checked_sub(1)?;
        self.part_at(timeline, segment)?;
        (0..=segment).rfind(|&earlier| self.part_at(timeline, earlier) == Some(GapPart::Busy))
    }

    /// The segments of the gap that begins with this one, each with its part, the busy one last.
    pub(super) fn parts_of_gap(
        &self,
        timeline: &Timeline,
        gap: usize,
    ) -> impl Iterator<Item = (usize, GapPart)> {
        let following =
            (gap + 1..).map_while(|segment| Some((segment, self.part_at(timeline, segment)?)));
        following.take_while(|&(_, part)| part != GapPart::Busy).chain([(gap, GapPart::Busy)])
    }
}
