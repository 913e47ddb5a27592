//! Divides a rank's start-up and shutdown among call paths.
//!
//! Each sample stands for a measured time, so these are not stretched to fill the phase as those of a
//! gap are. What they leave goes to a path that says so.

use std::collections::BTreeMap;

use laggard_format::{Malformed, meta};
use laggard_model::{Label, Nanos, PathId, Phase, RegionKind};

use super::file::PhaseChunks;
use super::samples::{Sample, SampledStacks};
use super::scale::{TickScale, bounded};
use super::stacks::{Namer, SharedTree};

pub(super) const BEFORE_INIT: &str = "the code before MPI_Init";
pub(super) const AFTER_FINALIZE: &str = "the code after MPI_Finalize";

/// A phase whose samples have been named.
pub(super) struct SampledPhase {
    lengths: Option<meta::Phase>,
    stacks: SampledStacks,
    samples: Vec<Sample>,
}

impl SampledPhase {
    pub fn decode(
        chunks: &PhaseChunks,
        namer: &mut Namer,
        scale: TickScale,
    ) -> Result<SampledPhase, Malformed> {
        let mut stacks = SampledStacks::default();
        let mut samples = Vec::new();
        stacks.decode_stream(&chunks.samples, namer, scale, &mut samples)?;
        Ok(SampledPhase { lengths: chunks.lengths, stacks, samples })
    }

    /// `None` if it was not measured. `unsampled` names the time that no function is known for.
    pub fn divide(mut self, tree: &mut SharedTree, unsampled: &str) -> Option<Phase> {
        let lengths = self.lengths?;
        let program = bounded(lengths.program);
        let unsampled = tree.child(None, unsampled, RegionKind::Unsampled);
        let sampled: f64 = self.samples.iter().map(nanos).sum();
        // The timer counts whole milliseconds, so its samples can add up to a little more.
        let factor = (program as f64 / sampled).min(1.0);

        let mut times = BTreeMap::<PathId, Nanos>::new();
        let mut rest = program;
        for sample in &self.samples {
            let path = match self.stacks.stack(sample).has_application() {
                true => self.stacks.path_in_state(tree, sample.stack, sample.state, None),
                false => tree.in_state(unsampled, sample.state),
            };
            let time = ((nanos(sample) * factor) as Nanos).min(rest);
            *times.entry(path).or_default() += time;
            rest -= time;
        }
        *times.entry(unsampled).or_default() += rest;
        for (label, length) in [(Label::Loading, lengths.loading), (Label::Probe, lengths.probe)] {
            *times.entry(tree.labelled(None, label)).or_default() += bounded(length);
        }
        Some(Phase { paths: times.into_iter().filter(|&(_, time)| time > 0).collect() })
    }
}

fn nanos(sample: &Sample) -> f64 {
    f64::from(sample.weight) * 1000.0
}
