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

mod cells;
mod distributions;
mod pools;

use std::collections::BTreeMap;

use laggard_model::{Activity, PathId, Timeline};

use self::cells::CellKey;
pub(super) use self::cells::{Between, Cells, GapPart};
pub(super) use self::distributions::Attribution;
use self::distributions::{Evidence, Tally};
use self::pools::Lengths;
#[cfg(doc)]
use self::pools::MIN_SAMPLES;
use super::samples::Sample;

/// With this many samples, a gap is divided by its own. A share then has a standard error of under
/// a tenth of the gap.
const MIN_OWN_SAMPLES: u64 = 30;

/// The samples of all gaps of one thread.
struct Totals {
    /// By cell.
    running: Vec<Tally>,
    blocked: BTreeMap<Between, Tally>,
}

/// Replaces the cells in a finished timeline with sample distributions.
pub(super) fn attribute(
    timeline: &mut Timeline,
    cells: &Cells,
    samples: &[Sample],
    mut attribution: Attribution,
) {
    let mut totals =
        Totals { running: vec![Tally::default(); cells.len()], blocked: BTreeMap::new() };
    let mut by_own_samples = Vec::new();
    for (gap, samples) in samples_by_gap(timeline, cells, samples) {
        let Some((cell, CellKey { between, .. })) = cells.of_segment(timeline, gap) else {
            continue;
        };
        let running = Tally::of(samples.iter().copied().filter(|sample| !sample.is_blocked()));
        let blocked = Tally::of(samples.iter().copied().filter(|sample| sample.is_blocked()));
        totals.running[cell].merge(&running);
        totals.blocked.entry(between).or_default().merge(&blocked);
        for (segment, part) in cells.parts_of_gap(timeline, gap) {
            let has_enough = match part {
                GapPart::Blocked => blocked.samples > 0,
                GapPart::Busy | GapPart::Preempted => running.samples >= MIN_OWN_SAMPLES,
            };
            if has_enough {
                let evidence = Evidence { between, running: &running, blocked: &blocked };
                by_own_samples.push((segment, attribution.activity(part, evidence)));
            }
        }
    }

    let by_cell = attribute_pools(cells, totals, &mut attribution);
    for activity in &mut timeline.activities {
        if let Err(cell) = activity.path() {
            *activity = by_cell[cell.index()];
        }
    }
    for (segment, activity) in by_own_samples {
        timeline.activities[segment] = activity;
    }
    timeline.distributions = attribution.into_distributions();
}

/// The samples of each gap that has any, by the gap's first segment.
fn samples_by_gap<'a>(
    timeline: &Timeline,
    cells: &Cells,
    samples: &'a [Sample],
) -> BTreeMap<usize, Vec<&'a Sample>> {
    let mut by_gap = BTreeMap::<_, Vec<_>>::new();
    for sample in samples {
        if let Some(gap) = cells.gap_at(timeline, sample.time) {
            by_gap.entry(gap).or_default().push(sample);
        }
    }
    by_gap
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
            let evidence = Evidence { between, running: &running, blocked: &blocked };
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
