//! Makes the sample distribution of a part of a gap from the samples that speak for it.

use std::collections::BTreeMap;

use laggard_format::sample::State;
use laggard_model::{Activity, DistributionId, Label, PathId, RegionKind, SampleDistribution};

use super::cells::{Between, GapPart};
use super::pools::MIN_SAMPLES;
use crate::recording::call_stream::SiteId;
use crate::recording::samples::{Sample, SampledStacks, StackId};
use crate::recording::sites::Sites;
use crate::recording::stacks::SharedTree;

/// A set of samples.
#[derive(Clone, Default)]
pub(super) struct Tally {
    weights: BTreeMap<(StackId, State), u64>,
    pub samples: u64,
}

impl Tally {
    pub fn of<'a>(samples: impl Iterator<Item = &'a Sample>) -> Tally {
        let mut tally = Tally::default();
        for sample in samples {
            let weight = u64::from(sample.weight.max(1));
            *tally.weights.entry((sample.stack, sample.state)).or_default() += weight;
            tally.samples += 1;
        }
        tally
    }

    pub fn merge(&mut self, other: &Tally) {
        for (&key, weight) in &other.weights {
            *self.weights.entry(key).or_default() += weight;
        }
        self.samples += other.samples;
    }
}

/// What is known of a gap, or of a pool of gaps.
#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub between: Between,
    pub running: &'a Tally,
    pub blocked: &'a Tally,
    /// Of the busy part.
    pub probe_share: f64,
}

/// The sample distributions of one thread in the making.
pub(in crate::recording) struct Attribution<'a> {
    tree: &'a mut SharedTree,
    stacks: &'a mut SampledStacks,
    sites: &'a Sites,
    distributions: Vec<SampleDistribution>,
}

impl<'a> Attribution<'a> {
    pub fn new(tree: &'a mut SharedTree, stacks: &'a mut SampledStacks, sites: &'a Sites) -> Self {
        Attribution { tree, stacks, sites, distributions: Vec::new() }
    }

    pub(super) fn into_distributions(self) -> Vec<SampleDistribution> {
        self.distributions
    }

    /// What a part of the gaps was spent on.
    pub(super) fn activity(&mut self, part: GapPart, evidence: Evidence) -> Activity {
        let mut weights = self.weights_by_path(part, evidence);
        let probe_share = if part == GapPart::Busy { evidence.probe_share } else { 0.0 };
        if weights.values().all(|&weight| weight == 0) {
            let path = self.unsampled_path(evidence.between);
            let path = match part {
                GapPart::Busy => path,
                GapPart::Blocked => self.tree.in_state(path, State::Blocked),
                GapPart::Preempted => self.tree.labelled(Some(path), Label::Preempted),
            };
            if probe_share == 0.0 {
                return path.into();
            }
            weights = BTreeMap::from([(path, 1)]);
        }
        let per_weight = (1.0 - probe_share) / weights.values().sum::<u64>() as f64;
        let mut shares: BTreeMap<PathId, f64> =
            weights.into_iter().map(|(path, weight)| (path, weight as f64 * per_weight)).collect();
        if probe_share > 0.0 {
            *shares.entry(self.tree.labelled(None, Label::Probe)).or_default() += probe_share;
        }
        let shares = shares.into_iter().map(|(path, share)| (path, share as f32));
        self.distributions.push(SampleDistribution { shares: shares.collect() });
        DistributionId(self.distributions.len() as u32 - 1).into()
    }

    fn weights_by_path(&mut self, part: GapPart, evidence: Evidence) -> BTreeMap<PathId, u64> {
        let mut weights = BTreeMap::new();
        let tally = match part {
            GapPart::Blocked if evidence.blocked.samples > 0 => evidence.blocked,
            GapPart::Blocked => evidence.running,
            _ if evidence.running.samples < MIN_SAMPLES => return weights,
            GapPart::Busy | GapPart::Preempted => evidence.running,
        };
        let enclosing = self.enclosing_function(evidence.between);
        for (&(stack, state), weight) in &tally.weights {
            let path = match (part, state) {
                (GapPart::Preempted, _) => {
                    let path = self.stacks.path(self.tree, stack, enclosing);
                    self.tree.labelled(Some(path), Label::Preempted)
                }
                // A thread blocks in a system call. With no sample of it blocked, the calls that it
                // was seen running are the likeliest.
                (GapPart::Blocked, State::User | State::PageFault) => continue,
                (GapPart::Blocked, State::Kernel) => {
                    self.stacks.path_in_state(self.tree, stack, State::Blocked, enclosing)
                }
                _ => self.stacks.path_in_state(self.tree, stack, state, enclosing),
            };
            *weights.entry(path).or_default() += weight;
        }
        weights
    }

    /// The innermost function that holds both calls, and so the gap.
    fn enclosing_function(&self, Between { before, after }: Between) -> Option<PathId> {
        let callers = |site: SiteId| self.tree.tree.ancestry(self.sites[site].path).skip(1);
        let callers_before: Vec<PathId> = callers(before).collect();
        callers(after).find(|path| callers_before.contains(path))
    }

    fn unsampled_path(&mut self, between: Between) -> PathId {
        let before = self.describe(between.before);
        let after = self.describe(between.after);
        let name = format!("the code between {before} and {after}");
        self.tree.child(self.enclosing_function(between), &name, RegionKind::Unsampled)
    }

    /// Such as "MPI_Send in solve (grid.c:12)".
    fn describe(&self, site: SiteId) -> String {
        let site = &self.sites[site];
        let function = self.tree.tree.name(site.path);
        match site.stack.describe_site() {
            Some(place) => format!("{function} in {place}"),
            None => function.to_owned(),
        }
    }
}
