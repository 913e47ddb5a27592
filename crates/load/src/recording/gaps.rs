//! Divides the gaps between MPI calls among the functions that were sampled in them.
//!
//! A gap's length, and how much of it was off the CPU, are exact. While the calls are replayed each
//! part of a gap is put in a *cell*, by its two call sites and its length. Samples then give each
//! cell, or each gap that has enough of its own, a sample distribution of call paths.

use std::collections::BTreeMap;

use laggard_format::sample::State;
use laggard_model::{Activity, DistributionId, PathId, RegionKind, SampleDistribution, Timeline};
use rustc_hash::FxHashMap;

use super::clocks::Scale;
use super::lane::SiteId;
use super::pools::{self, Lengths};
use super::samples::{Sampled, Samples};
use super::sites::Site;
use super::stacks::SharedTree;

/// With this many samples, a gap is divided by its own.
const OWN_SAMPLES: usize = 30;
/// With fewer than this, no function is named.
pub(super) const FEWEST_SAMPLES: u64 = 5;
/// Gaps shorter than this many nanoseconds share one cell.
const SHORT: u64 = 2000;
/// The most nanoseconds that a sample adds to its gap, in a virtual machine.
const STRETCH: u64 = 150_000;

/// The call sites before and after a gap.
type Between = (SiteId, SiteId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Part {
    Busy,
    Blocked,
    Preempted,
}

/// `(between, part, length class of the gap's busy part)`
type Key = (Between, Part, u32);

/// The cells of one thread.
pub(super) struct Gaps {
    short: i64,
    stretch: f64,
    ids: FxHashMap<Key, DistributionId>,
    cells: Vec<(Key, Lengths)>,
}

/// The weight of each sampled stack and state, and the number of samples.
#[derive(Clone, Default)]
struct Tally {
    weights: BTreeMap<(u32, State), u64>,
    samples: u64,
}

impl Tally {
    fn add(&mut self, sample: &Sampled) {
        *self.weights.entry((sample.stack, sample.state)).or_default() +=
            u64::from(sample.weight.max(1));
        self.samples += 1;
    }

    fn merge(&mut self, other: &Tally) {
        other
            .weights
            .iter()
            .for_each(|(&key, weight)| *self.weights.entry(key).or_default() += weight);
        self.samples += other.samples;
    }
}

impl Gaps {
    pub fn new(scale: Scale) -> Gaps {
        Gaps {
            short: scale.ticks(SHORT),
            stretch: scale.ticks(STRETCH) as f64,
            ids: FxHashMap::default(),
            cells: Vec::new(),
        }
    }

    /// The cell for a part of a gap. It stands in for a sample distribution until [`Gaps::divide`].
    #[inline]
    pub fn cell(&mut self, between: Between, part: Part, busy: i64) -> DistributionId {
        // A float's exponent and first five bits of mantissa: classes about 2% wide.
        let class = if busy < self.short { 0 } else { (busy as f32).to_bits() >> 18 };
        let id = *self.ids.entry((between, part, class)).or_insert_with_key(|&key| {
            self.cells.push((key, Lengths { gaps: 0, ticks: 0.0, samples: 0 }));
            DistributionId(self.cells.len() as u32 - 1)
        });
        let lengths = &mut self.cells[id.index()].1;
        (lengths.gaps, lengths.ticks) = (lengths.gaps + 1, lengths.ticks + busy as f64);
        id
    }

    fn key(&self, timeline: &Timeline, segment: usize) -> Option<(usize, Key)> {
        let cell = timeline.activities.get(segment)?.path().err()?.index();
        Some((cell, self.cells[cell].0))
    }

    /// The first segment of the gap at a time.
    fn gap_at(&self, timeline: &Timeline, time: i64) -> Option<usize> {
        let segment = timeline.times.partition_point(|&start| start <= time).checked_sub(1)?;
        self.key(timeline, segment)?;
        (0..=segment)
            .rev()
            .find(|&i| self.key(timeline, i).is_some_and(|(_, key)| key.1 == Part::Busy))
    }

    /// Replaces the cells in a finished timeline with sample distributions.
    pub fn divide(&self, timeline: &mut Timeline, sampled: &[Sampled], painter: &mut Painter) {
        let mut by_gap = BTreeMap::<usize, [Vec<&Sampled>; 2]>::new();
        for sample in sampled {
            if let Some(gap) = self.gap_at(timeline, sample.time) {
                by_gap.entry(gap).or_default()[usize::from(sample.is_blocked())].push(sample);
            }
        }
        let tally = |samples: &[&Sampled]| {
            let mut tally = Tally::default();
            samples.iter().for_each(|sample| tally.add(sample));
            tally
        };
        let (mut busy, mut blocked) =
            (vec![Tally::default(); self.cells.len()], BTreeMap::<Between, Tally>::new());
        let mut own = Vec::new();
        for (&gap, [running, waiting]) in &by_gap {
            let Some((cell, (between, ..))) = self.key(timeline, gap) else { continue };
            let tallies = (tally(running), tally(waiting));
            busy[cell].merge(&tallies.0);
            blocked.entry(between).or_default().merge(&tallies.1);
            let rest = (gap + 1..)
                .map_while(|i| Some((i, self.key(timeline, i)?.1.1)).filter(|p| p.1 != Part::Busy));
            for (segment, part) in rest.chain([(gap, Part::Busy)]) {
                let has_enough = match part {
                    Part::Blocked => !waiting.is_empty(),
                    _ => running.len() >= OWN_SAMPLES,
                };
                if has_enough {
                    own.push((segment, painter.paint(between, part, &tallies.0, &tallies.1)));
                }
            }
        }

        let mut order: Vec<usize> =
            (0..self.cells.len()).filter(|&i| self.cells[i].0.1 == Part::Busy).collect();
        order.sort_by_key(|&cell| self.cells[cell].0);
        let mut activities = vec![Activity::from(PathId(0)); self.cells.len()];
        for cells in order.chunk_by(|&a, &b| self.cells[a].0.0 == self.cells[b].0.0) {
            let between = self.cells[cells[0]].0.0;
            let lengths =
                |&cell: &usize| Lengths { samples: busy[cell].samples, ..self.cells[cell].1 };
            let blocked = blocked.remove(&between).unwrap_or_default();
            for pool in pools::pool(&cells.iter().map(lengths).collect::<Vec<_>>(), self.stretch) {
                let mut pooled = Tally::default();
                cells[pool.clone()].iter().for_each(|&cell| pooled.merge(&busy[cell]));
                for part in [Part::Busy, Part::Blocked, Part::Preempted] {
                    let mut painted = None;
                    for &cell in &cells[pool.clone()] {
                        if let Some(id) = self.ids.get(&(between, part, self.cells[cell].0.2)) {
                            activities[id.index()] = *painted.get_or_insert_with(|| {
                                painter.paint(between, part, &pooled, &blocked)
                            });
                        }
                    }
                }
            }
        }
        for activity in &mut timeline.activities {
            *activity =
                activity.path().map_or_else(|cell| activities[cell.index()], Activity::from);
        }
        own.into_iter().for_each(|(segment, activity)| timeline.activities[segment] = activity);
        timeline.distributions = std::mem::take(&mut painter.distributions);
    }
}

/// Makes sample distributions of call paths from tallies of samples.
pub(super) struct Painter<'a> {
    pub tree: &'a mut SharedTree,
    pub samples: &'a mut Samples,
    pub sites: &'a [Site],
    pub distributions: Vec<SampleDistribution>,
}

impl Painter<'_> {
    /// The innermost function that holds both calls, and so the gap.
    fn around(&self, (before, after): Between) -> Option<PathId> {
        let (tree, path) = (&self.tree.tree, |site: SiteId| self.sites[site.0 as usize].path);
        let outer: Vec<PathId> = tree.ancestry(path(before)).skip(1).collect();
        tree.ancestry(path(after)).skip(1).find(|path| outer.contains(path))
    }

    fn unsampled(&mut self, between: Between) -> PathId {
        let [before, after] = [between.0, between.1].map(|site| {
            let site = &self.sites[site.0 as usize];
            let function = self.tree.tree.name(site.path);
            site.stack
                .describe_site()
                .map_or(function.to_owned(), |place| format!("{function} in {place}"))
        });
        self.tree.child(
            self.around(between),
            &format!("the code between {before} and {after}"),
            RegionKind::Unsampled,
        )
    }

    fn paint(&mut self, between: Between, part: Part, busy: &Tally, blocked: &Tally) -> Activity {
        let around = self.around(between);
        let mut shares = BTreeMap::<PathId, u64>::new();
        let mut add = |this: &mut Self,
                       tally: &Tally,
                       state_for: &dyn Fn(State) -> Option<Option<State>>| {
            for (&(stack, state), weight) in &tally.weights {
                if let Some(state) = state_for(state) {
                    let path = match state {
                        Some(state) => this.samples.path_in_state(this.tree, stack, state, around),
                        None => {
                            let path = this.samples.path(this.tree, stack, around);
                            this.tree.child(Some(path), "[preempted]", RegionKind::Preempted)
                        }
                    };
                    *shares.entry(path).or_default() += weight;
                }
            }
        };
        match part {
            Part::Blocked if blocked.samples > 0 => add(self, blocked, &|state| Some(Some(state))),
            // A thread blocks in a system call, and those that it was seen running are the likeliest.
            Part::Blocked => {
                add(self, busy, &|state| (state == State::Kernel).then_some(Some(State::Blocked)))
            }
            _ if busy.samples < FEWEST_SAMPLES => {}
            Part::Busy => add(self, busy, &|state| Some(Some(state))),
            Part::Preempted => add(self, busy, &|_| Some(None)),
        }
        let total: u64 = shares.values().sum();
        if total == 0 {
            let path = self.unsampled(between);
            return Activity::from(match part {
                Part::Busy => path,
                Part::Blocked => self.tree.in_state(path, State::Blocked),
                Part::Preempted => {
                    self.tree.child(Some(path), "[preempted]", RegionKind::Preempted)
                }
            });
        }
        let shares =
            shares.into_iter().map(|(path, weight)| (path, (weight as f64 / total as f64) as f32));
        self.distributions.push(SampleDistribution { shares: shares.collect() });
        DistributionId(self.distributions.len() as u32 - 1).into()
    }
}
