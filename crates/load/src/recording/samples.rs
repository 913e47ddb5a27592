//! Decodes and names one rank's samples.

use laggard_format::Malformed;
use laggard_format::sample::{Codec, State};
use laggard_model::{Label, Nanos, PathId};
use rustc_hash::FxHashMap;

use super::file::Streams;
use super::scale::{TickScale, Ticks};
use super::stacks::{Namer, SharedTree, Stack};

/// An OpenMP worker's sample says what a waiting thread waited for if it is this near in time,
/// which is about two periods of sampling.
const MAX_WORKER_DISTANCE_NANOS: Nanos = 10_000_000;

/// One of a rank's [`SampledStacks`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct StackId(u32);

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub time: Ticks,
    pub stack: StackId,
    pub state: State,
    /// In proportion to the time that it stands for.
    pub weight: u32,
}

impl Sample {
    pub fn is_blocked(&self) -> bool {
        !matches!(self.state, State::User | State::Kernel | State::PageFault)
    }
}

struct SampledStack {
    stack: Stack,
    /// Whether it reaches its root.
    is_whole: bool,
    /// Of all its samples.
    weight: u64,
    /// It is what a worker ran while the thread waited, so the thread's own state says nothing.
    is_of_worker: bool,
}

type IdsByAddresses = FxHashMap<Box<[u64]>, StackId>;

/// The distinct stacks among a rank's samples.
#[derive(Default)]
pub(super) struct SampledStacks {
    all: Vec<SampledStack>,
    /// By [era](Namer::era), and whether the stacks are whole.
    ids: FxHashMap<(usize, bool), IdsByAddresses>,
    /// By a waiting thread's stack and a worker's, the one that joins them.
    joined: FxHashMap<(StackId, StackId), StackId>,
    /// By a stack and the path that it was put under.
    paths: FxHashMap<(StackId, Option<PathId>), PathId>,
}

fn push(all: &mut Vec<SampledStack>, stack: SampledStack) -> StackId {
    all.push(stack);
    StackId(all.len() as u32 - 1)
}

impl SampledStacks {
    /// Adds a thread's samples to `samples`, as far as they can be read.
    pub fn decode(
        &mut self,
        streams: &Streams,
        namer: &mut Namer,
        scale: TickScale,
        samples: &mut Vec<Sample>,
    ) -> Result<(), Malformed> {
        self.decode_stream(&streams.samples, namer, scale, samples)?;
        self.decode_stream(&streams.blocked_samples, namer, scale, samples)
    }

    /// The same for one stream.
    pub fn decode_stream(
        &mut self,
        mut input: &[u8],
        namer: &mut Namer,
        scale: TickScale,
        samples: &mut Vec<Sample>,
    ) -> Result<(), Malformed> {
        let mut codec = Codec::default();
        while !input.is_empty() {
            let sample = codec.get(&mut input)?;
            let time = sample.time.0;
            let ids = self.ids.entry((namer.era(time), sample.whole)).or_default();
            let id = ids.get(sample.frames).copied().unwrap_or_else(|| {
                let stack = namer.stack(sample.frames, time);
                let new =
                    SampledStack { stack, is_whole: sample.whole, weight: 0, is_of_worker: false };
                let id = push(&mut self.all, new);
                ids.insert(sample.frames.into(), id);
                id
            });
            self.all[id.0 as usize].weight += u64::from(sample.weight);
            samples.push(Sample {
                time: scale.since_start(time),
                stack: id,
                state: sample.state,
                weight: sample.weight,
            });
        }
        Ok(())
    }

    pub fn stack(&self, sample: &Sample) -> &Stack {
        &self.all[sample.stack.0 as usize].stack
    }

    /// Where a thread waits in the OpenMP runtime, puts in what a worker was running at the time.
    pub fn charge_to_workers(
        &mut self,
        own: &mut [Sample],
        mut work: Vec<Sample>,
        scale: TickScale,
    ) {
        work.retain(|sample| !sample.is_blocked() && !self.stack(sample).is_in_open_mp());
        work.sort_by_key(|sample| sample.time);
        let max_distance = scale.ticks(MAX_WORKER_DISTANCE_NANOS);
        for sample in own {
            let next = work.partition_point(|other| other.time < sample.time);
            let distance = |other: &&Sample| (other.time - sample.time).abs();
            let nearest = work[next.saturating_sub(1)..].iter().take(2).min_by_key(distance);
            if let Some(worker) = nearest.filter(|other| distance(other) <= max_distance)
                && self.stack(sample).is_in_open_mp()
            {
                sample.stack = self.join(sample.stack, worker.stack);
            }
        }
    }

    fn join(&mut self, waiting: StackId, working: StackId) -> StackId {
        *self.joined.entry((waiting, working)).or_insert_with(|| {
            let waiting = &self.all[waiting.0 as usize];
            let working = &self.all[working.0 as usize];
            let joined = SampledStack {
                stack: waiting.stack.continued_by(&working.stack),
                is_whole: waiting.is_whole,
                weight: working.weight,
                is_of_worker: true,
            };
            push(&mut self.all, joined)
        })
    }

    /// The path of a stack. One that lacks its outer frames is put under `enclosing`.
    pub fn path(
        &mut self,
        tree: &mut SharedTree,
        id: StackId,
        enclosing: Option<PathId>,
    ) -> PathId {
        let sampled = &self.all[id.0 as usize];
        let root = enclosing.filter(|_| !sampled.is_whole);
        *self.paths.entry((id, root)).or_insert_with(|| {
            let path = tree.path(root, &sampled.stack, sampled.weight).or(enclosing);
            path.unwrap_or_else(|| tree.labelled(None, Label::UnknownCode))
        })
    }

    /// The path for time in which a thread with this stack was in this state.
    pub fn path_in_state(
        &mut self,
        tree: &mut SharedTree,
        id: StackId,
        state: State,
        enclosing: Option<PathId>,
    ) -> PathId {
        let path = self.path(tree, id, enclosing);
        if self.all[id.0 as usize].is_of_worker { path } else { tree.in_state(path, state) }
    }
}
