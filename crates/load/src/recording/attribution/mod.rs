//! Sample attribution: divides the time between MPI calls among the functions that were sampled.
//!
//! A *gap* is the time on one thread from one call to the next. Its length is exact, and so are its
//! three [parts](GapPart): busy, blocked and preempted. Samples say only what ran in it. Take a part
//! of length `t` and a set `S` of samples, where sample `i` has the weight `q(i)`, the time that it
//! stands for. Call path `p` then gets
//!
//! ```text
//! t(p) = t · Σ{q(i) : i in S, i in p} / Σ{q(i) : i in S}
//! ```
//!
//! The fractions are the segment's [`SampleDistribution`](laggard_model::SampleDistribution). The
//! `t(p)` are the times by call path from which the analysis takes the delay `d` of
//! `docs/method.md`. They add up to `t`, so sampling moves time among functions and never makes any.
//! That is right only if the weights cover all of the thread's CPU time, so time in the kernel has
//! samples too. They end in `[kernel]` or `[page faults]`, below the function that led there.
//!
//! What remains is the choice of `S`. Most gaps are too short for a sample, so they are grouped. While
//! the calls are replayed, each part is counted in a [cell](cells) by its two call sites and the gap's
//! busy length, to within 2%. Afterwards, cells of similar length are joined into [pools] until those
//! have enough samples.
//!
//! | Part | `S`, the first of these that there is |
//! |---|---|
//! | Busy, preempted | The gap's own running samples, if there are at least [`MIN_OWN_SAMPLES`]. Those of its pool, if there are at least [`MIN_SAMPLES`]. |
//! | Blocked | The gap's own blocked samples. Those of all gaps between the same two call sites. Its pool's samples in the kernel. |
//!
//! With none, the time goes to a path that names the two call sites.
//!
//! The probe takes no sample while it works on a call, but [times](probe_time) that work. Its share of a
//! pool's busy time goes to `[probe]`, and the samples divide the rest.

mod cells;
mod distributions;
mod pools;
mod probe_time;

use std::collections::BTreeMap;
use std::ops::Range;

use laggard_model::{Activity, DistributionId, PathId, Piece, SampleDistribution, Timeline};

pub(super) use self::cells::{Between, Cells, GapPart};
pub(super) use self::distributions::Attribution;
use self::distributions::{Evidence, Tally};
use self::pools::Lengths;
#[cfg(doc)]
use self::pools::MIN_SAMPLES;
use super::samples::Sample;
use super::scale::Ticks;

/// With this many samples, a gap is divided by its own. A share then has a standard error of under
/// a tenth of the gap.
const MIN_OWN_SAMPLES: u64 = 30;

/// The samples of all gaps of one thread.
struct Totals {
    /// By cell.
    running: Vec<Tally>,
    blocked: BTreeMap<Between, Tally>,
}

/// One part of one gap.
#[derive(Clone, Copy)]
struct GapSegment {
    start: Ticks,
    cell: usize,
}

/// A gap in which samples were taken.
struct SampledGap {
    /// The busy part last.
    parts: Vec<GapSegment>,
    /// Places in [`SampledGaps::by_time`].
    samples: Range<usize>,
}

/// Finds the gap of each of a thread's samples, while its timeline goes by.
pub(super) struct SampledGaps {
    /// The time and the index of each sample.
    by_time: Vec<(Ticks, usize)>,
    /// How many of those the timeline has passed.
    passed: usize,
    gaps: Vec<SampledGap>,
}

impl SampledGaps {
    pub fn new(samples: &[Sample]) -> SampledGaps {
        let mut by_time: Vec<_> = samples.iter().map(|sample| sample.time).zip(0..).collect();
        by_time.sort_unstable();
        SampledGaps { by_time, passed: 0, gaps: Vec::new() }
    }

    /// Takes in the next piece of the timeline.
    pub fn note(&mut self, piece: &Piece, cells: &Cells) {
        let timeline = &piece.timeline;
        let Some(&end) = timeline.times.last() else { return };
        let mut last_gap = None;
        while let Some(&(time, _)) = self.by_time.get(self.passed).filter(|(time, _)| *time < end) {
            let place = self.passed;
            self.passed += 1;
            let gap = cells.gap_at(timeline, time).filter(|&gap| gap >= piece.stand_ins as usize);
            let Some(gap) = gap else { continue };
            match self.gaps.last_mut().filter(|_| last_gap == Some(gap)) {
                Some(same) => same.samples.end = self.passed,
                None => {
                    let parts = cells.parts_of_gap(timeline, gap).filter_map(|(segment, _)| {
                        let (cell, _) = cells.of_segment(timeline, segment)?;
                        Some(GapSegment { start: timeline.times[segment], cell })
                    });
                    self.gaps
                        .push(SampledGap { parts: parts.collect(), samples: place..self.passed });
                }
            }
            last_gap = Some(gap);
        }
    }
}

/// What the gaps of one thread were spent on.
pub(super) struct GapActivities {
    by_cell: Vec<Activity>,
    /// The parts that have enough samples of their own, in the order of time.
    by_own_samples: Vec<(GapSegment, Activity)>,
}

impl GapActivities {
    /// Replaces the cells in a timeline, or in a piece of it.
    pub fn apply(&self, timeline: &mut Timeline) {
        let (Some(&first), Some(&last)) = (timeline.times.first(), timeline.times.last()) else {
            return;
        };
        let earlier = self.by_own_samples.partition_point(|(part, _)| part.start < first);
        let within =
            self.by_own_samples[earlier..].iter().take_while(|(part, _)| part.start <= last);
        let own: Vec<_> = within
            .filter_map(|&(part, activity)| Some((part.find_in(timeline)?, activity)))
            .collect();
        for activity in &mut timeline.activities {
            if let Err(cell) = activity.path() {
                // A file that has changed since the first replay may have other cells.
                *activity = self.by_cell.get(cell.index()).copied().unwrap_or(PathId(0).into());
            }
        }
        for (segment, activity) in own {
            timeline.activities[segment] = activity;
        }
    }
}

impl GapSegment {
    fn find_in(self, timeline: &Timeline) -> Option<usize> {
        let first = timeline.times.partition_point(|&time| time < self.start);
        let cell = Activity::from(DistributionId(self.cell as u32));
        (first..timeline.activities.len())
            .take_while(|&segment| timeline.times[segment] == self.start)
            .find(|&segment| timeline.activities[segment] == cell)
    }
}

/// Gives the activities of a thread's gaps, and the sample distributions that those refer to.
pub(super) fn attribute(
    mut sampled: SampledGaps,
    cells: &Cells,
    samples: &[Sample],
    mut attribution: Attribution,
) -> (GapActivities, Vec<SampleDistribution>) {
    let mut totals =
        Totals { running: vec![Tally::default(); cells.len()], blocked: BTreeMap::new() };
    for (Range { start, end }, cell) in cells.counted.iter().cloned() {
        let [first, after] = [start, end.max(start)]
            .map(|edge| sampled.by_time.partition_point(|&(time, _)| time < edge));
        sampled
            .gaps
            .push(SampledGap { parts: vec![GapSegment { start, cell }], samples: first..after });
    }
    let mut by_own_samples = Vec::new();
    for gap in &sampled.gaps {
        let Some(busy) = gap.parts.last() else { continue };
        let between = cells.key(busy.cell).between;
        let own = sampled.by_time[gap.samples.clone()].iter().map(|&(_, index)| &samples[index]);
        let running = Tally::of(own.clone().filter(|sample| !sample.is_blocked()));
        let blocked = Tally::of(own.filter(|sample| sample.is_blocked()));
        totals.running[busy.cell].merge(&running);
        totals.blocked.entry(between).or_default().merge(&blocked);
        for &segment in &gap.parts {
            let part = cells.key(segment.cell).part;
            let has_enough = match part {
                GapPart::Blocked => blocked.samples > 0,
                GapPart::Busy | GapPart::Preempted => running.samples >= MIN_OWN_SAMPLES,
            };
            if has_enough {
                let evidence = Evidence {
                    between,
                    running: &running,
                    blocked: &blocked,
                    probe_share: cells.probe_share(&[busy.cell]),
                };
                by_own_samples.push((segment, attribution.activity(part, evidence)));
            }
        }
    }
    by_own_samples.sort_by_key(|(segment, _)| segment.start);
    let by_cell = attribute_pools(cells, totals, &mut attribution);
    (GapActivities { by_cell, by_own_samples }, attribution.into_distributions())
}

/// For each cell, the activity that the samples of its pool give it.
fn attribute_pools(
    cells: &Cells,
    mut totals: Totals,
    attribution: &mut Attribution,
) -> Vec<Activity> {
    let mut activities = vec![Activity::from(PathId(0)); cells.len()];
    let busy_cells = cells.busy_in_order();
    for by_length in busy_cells.chunk_by(|&a, &b| cells.key(a).between == cells.key(b).between) {
        let between = cells.key(by_length[0]).between;
        let blocked = totals.blocked.remove(&between).unwrap_or_default();
        let lengths: Vec<_> = (by_length.iter())
            .map(|&cell| Lengths { samples: totals.running[cell].samples, ..cells.lengths(cell) })
            .collect();
        for pool in pools::pool(&lengths, cells.sample_cost) {
            let pool = &by_length[pool];
            let mut running = Tally::default();
            for &cell in pool {
                running.merge(&totals.running[cell]);
            }
            let evidence = Evidence {
                between,
                running: &running,
                blocked: &blocked,
                probe_share: cells.probe_share(pool),
            };
            for part in [GapPart::Busy, GapPart::Blocked, GapPart::Preempted] {
                let mut activity = None;
                for cell in pool.iter().filter_map(|&busy_cell| cells.sibling(busy_cell, part)) {
                    activities[cell] =
                        *activity.get_or_insert_with(|| attribution.activity(part, evidence));
                }
            }
        }
    }
    activities
}
