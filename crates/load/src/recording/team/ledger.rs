//! Divides amounts of time among call paths by the weights of samples, and collects them as a [`Team`].

use std::collections::BTreeMap;

use laggard_format::sample::State;
use laggard_model::{
    Label, LossKind, Nanos, ParallelRegion, PathId, RegionKind, SampleDistribution, Team,
    ThreadLoss,
};

use super::coverage::Coverage;
use super::workers::FirstStack;
use crate::recording::samples::{Sample, SampledStacks, StackId};
use crate::recording::scale::{TickScale, Ticks};
use crate::recording::stacks::{SharedTree, Stack};

/// A sample, with its claim on some amount.
#[derive(Clone, Copy)]
pub(super) struct Claim<'a> {
    pub sample: &'a Sample,
    pub weight: f64,
}

impl<'a> Claim<'a> {
    /// Each by the time that it stands for.
    pub fn by_time(samples: impl IntoIterator<Item = &'a Sample>) -> Vec<Claim<'a>> {
        let claim = |sample: &'a Sample| Claim { sample, weight: sample.weight.max(1).into() };
        samples.into_iter().map(claim).collect()
    }
}

pub(super) fn total(claims: &[Claim]) -> f64 {
    claims.iter().map(|claim| claim.weight).sum()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LossKey {
    kind: LossKind,
    region: Option<u32>,
    cause: PathId,
}

#[derive(Default)]
struct Loss {
    time: f64,
    course: BTreeMap<u8, f64>,
}

/// A team in the making. Amounts are ticks, and a region is a place in [`Team::regions`].
pub(super) struct Ledger<'a> {
    pub coverage: &'a Coverage,
    pub scale: TickScale,
    pub stacks: &'a mut SampledStacks,
    pub team: Team,
    tree: &'a mut SharedTree,
    work: BTreeMap<PathId, f64>,
    borrowed: BTreeMap<PathId, f64>,
    losses: BTreeMap<LossKey, Loss>,
}

impl<'a> Ledger<'a> {
    pub fn new(
        coverage: &'a Coverage,
        scale: TickScale,
        stacks: &'a mut SampledStacks,
        tree: &'a mut SharedTree,
    ) -> Self {
        Ledger {
            coverage,
            scale,
            stacks,
            team: Team { threads: 1, ..Team::default() },
            tree,
            work: BTreeMap::new(),
            borrowed: BTreeMap::new(),
            losses: BTreeMap::new(),
        }
    }

    pub fn path(&mut self, sample: &Sample) -> PathId {
        self.stacks.path_in_state(self.tree, sample.stack, sample.state, None)
    }

    /// Adds a region. The function that opens it has no frame if it ends by jumping to the runtime, so the
    /// region's body names it best.
    pub fn add_region(
        &mut self,
        first: Option<FirstStack>,
        samples: &[&Sample],
        forks: f64,
        time: f64,
    ) -> u32 {
        let stack_of = |id| self.stacks.by_id(id).clone();
        let opener = first.map(|first| stack_of(first.opener)).unwrap_or_default();
        let function_of = |stack: &Stack| stack.frames().pop().map(|frame| frame.function);
        let sampled = || {
            let body = samples.iter().find_map(|own| self.stacks.stack(own).up_to_region_body());
            body.filter(|body| function_of(body) != function_of(&opener))
        };
        let stack = first.and_then(|first| first.with_body).map(stack_of).or_else(sampled);
        let stack = stack.unwrap_or(opener);
        let path = self.tree.path(None, &stack, 0);
        self.team.regions.push(ParallelRegion {
            path: path.unwrap_or_else(|| self.tree.labelled(None, Label::UnknownCode)),
            source: stack.frames().pop().and_then(|frame| frame.source),
            forks: forks.round() as u64,
            time: self.scale.nanos(time as Ticks),
        });
        self.team.regions.len() as u32 - 1
    }

    /// The path for time that no sample speaks for.
    fn stand_in(&mut self, region: Option<u32>) -> PathId {
        match region {
            Some(region) => self.team.regions[region as usize].path,
            None => self.tree.child(None, "code that no sample hit", RegionKind::Unsampled),
        }
    }

    /// The share of each path. Without claims, the region has all.
    pub fn divide(&mut self, claims: &[Claim], region: Option<u32>) -> BTreeMap<PathId, f64> {
        let total = total(claims);
        if total <= 0.0 {
            return BTreeMap::from([(self.stand_in(region), 1.0)]);
        }
        let mut by_stack = BTreeMap::<(StackId, State), (&Sample, f64)>::new();
        for &Claim { sample, weight } in claims {
            by_stack.entry((sample.stack, sample.state)).or_insert((sample, 0.0)).1 += weight;
        }
        let mut shares = BTreeMap::new();
        for (sample, weight) in by_stack.into_values() {
            *shares.entry(self.path(sample)).or_default() += weight / total;
        }
        shares
    }

    /// Adds work that no timeline has, and gives its distribution.
    pub fn add_work(
        &mut self,
        time: f64,
        claims: &[Claim],
        region: Option<u32>,
    ) -> SampleDistribution {
        let shares = self.divide(claims, region);
        for (&path, share) in &shares {
            *self.work.entry(path).or_default() += time * share;
        }
        SampleDistribution {
            shares: shares.into_iter().map(|(path, share)| (path, share as f32)).collect(),
        }
    }

    /// Notes that this much of the timelines, of which these are samples, is waiting for threads.
    pub fn add_borrowed(&mut self, time: f64, claims: &[Claim]) {
        let claims = if claims.is_empty() { None } else { Some(self.divide(claims, None)) };
        let runtime = || BTreeMap::from([(self.tree.labelled(None, Label::OpenMpRuntime), 1.0)]);
        for (path, share) in claims.unwrap_or_else(runtime) {
            *self.borrowed.entry(path).or_default() += time * share;
        }
    }

    /// Charges a loss to the paths of the samples that have the blame for it.
    pub fn charge(&mut self, kind: LossKind, region: Option<u32>, time: f64, blame: &[Claim]) {
        let total = total(blame);
        if time <= 0.0 {
            return;
        }
        if total <= 0.0 {
            let cause = self.stand_in(region);
            self.losses.entry(LossKey { kind, region, cause }).or_default().time += time;
            return;
        }
        let is_the_runtimes = matches!(kind, LossKind::ForkJoin | LossKind::Scheduling);
        for claim in blame.iter().filter(|claim| claim.weight > 0.0) {
            let cause =
                if is_the_runtimes { self.stand_in(region) } else { self.path(claim.sample) };
            let part = time * claim.weight / total;
            let loss = self.losses.entry(LossKey { kind, region, cause }).or_default();
            loss.time += part;
            *loss.course.entry(self.coverage.interval_of(claim.sample.time)).or_default() += part;
        }
    }

    /// The path of a thread that waits, in a region or outside all.
    pub fn wait_path(&mut self, region: Option<u32>) -> PathId {
        let parent = region.map(|region| self.team.regions[region as usize].path);
        self.tree.labelled(parent, Label::WaitingForThreads)
    }

    pub fn finish(mut self) -> Team {
        for (LossKey { kind, region, cause }, loss) in std::mem::take(&mut self.losses) {
            let wait_path = self.wait_path(region);
            let share = |(interval, time): (u8, f64)| (interval, (time / loss.time) as f32);
            let course = loss.course.into_iter().map(share).collect();
            let time = self.scale.nanos(loss.time as Ticks);
            self.team.losses.push(ThreadLoss { kind, cause, wait_path, region, time, course });
        }
        let in_nanos = |sums: BTreeMap<PathId, f64>| -> Vec<(PathId, Nanos)> {
            let rows = sums.into_iter().map(|(path, time)| (path, self.scale.nanos(time as Ticks)));
            rows.filter(|&(_, time)| time > 0).collect()
        };
        Team { work: in_nanos(self.work), borrowed: in_nanos(self.borrowed), ..self.team }
    }
}
