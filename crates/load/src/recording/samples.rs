//! Decodes and names one rank's samples.

use laggard_format::Malformed;
use laggard_format::sample::{Codec, State};
use laggard_format::team::{Moment, TeamState};
use laggard_model::{Label, Nanos, PathId};
use rustc_hash::FxHashMap;

use super::file::Streams;
use super::scale::{TickScale, Ticks};
use super::stacks::{Namer, SharedTree, Stack};

/// A worker's sample says what a waiting thread waited for if it is this near in time,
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
    pub moment: Option<Moment>,
}

/// The one that is nearest to a time, among samples in the order of time.
pub(super) fn nearest(samples: &[Sample], time: Ticks) -> Option<&Sample> {
    let next = samples.partition_point(|sample| sample.time < time);
    samples[next.saturating_sub(1)..].iter().take(2).min_by_key(|sample| (sample.time - time).abs())
}

impl Sample {
    /// The time that it stands for.
    pub fn ticks(&self, scale: TickScale) -> f64 {
        scale.ticks(1000 * Nanos::from(self.weight)) as f64
    }

    pub fn state_in_team(&self) -> TeamState {
        self.moment.map_or(TeamState::Outside, |moment| moment.state)
    }

    /// The parallel region that its thread was in, or that a worker had last been in.
    pub fn region(&self) -> Option<u16> {
        self.moment.filter(|moment| moment.state != TeamState::Outside).map(|moment| moment.region)
    }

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
    /// If it is what a worker ran while the thread waited, the thread's own stack. The thread's state then
    /// says nothing.
    lent_to: Option<StackId>,
}

type IdsByAddresses = FxHashMap<Box<[u64]>, StackId>;

/// The distinct stacks among a rank's samples.
#[derive(Default)]
pub(super) struct SampledStacks {
    all: Vec<SampledStack>,
    /// By [era](Namer::era), and whether the stacks are whole.
    ids: FxHashMap<(usize, bool), IdsByAddresses>,
    /// By a thread's stack, a worker's and whether that is lent, the one that joins them.
    joined: FxHashMap<(StackId, StackId, bool), StackId>,
    /// By a stack and its region's first, the one with that region's body.
    with_bodies: FxHashMap<(StackId, StackId), StackId>,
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
                let new = SampledStack { stack, is_whole: sample.whole, weight: 0, lent_to: None };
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
                moment: sample.moment,
            });
        }
        Ok(())
    }

    pub fn stack(&self, sample: &Sample) -> &Stack {
        &self.all[sample.stack.0 as usize].stack
    }

    pub fn by_id(&self, id: StackId) -> &Stack {
        &self.all[id.0 as usize].stack
    }

    /// Adds a stack that is no sample's.
    pub fn add(&mut self, stack: Stack) -> StackId {
        push(&mut self.all, SampledStack { stack, is_whole: true, weight: 0, lent_to: None })
    }

    /// The stack with the region's body that `first` ends in, if it lacks that.
    pub fn with_region_body(&mut self, id: StackId, first: StackId) -> StackId {
        *self.with_bodies.entry((id, first)).or_insert_with(|| {
            let own = &self.all[id.0 as usize];
            match own.stack.with_region_body(&self.all[first.0 as usize].stack) {
                Some(stack) => {
                    let whole = SampledStack { stack, ..*own };
                    push(&mut self.all, whole)
                }
                None => id,
            }
        })
    }

    /// Whether a sample shows what a worker ran while its own thread waited.
    pub fn is_lent(&self, sample: &Sample) -> bool {
        self.all[sample.stack.0 as usize].lent_to.is_some()
    }

    /// The stack that the sampled thread really had.
    pub fn own_stack(&self, sample: &Sample) -> &Stack {
        self.by_id(self.all[sample.stack.0 as usize].lent_to.unwrap_or(sample.stack))
    }

    /// Whether the sampled thread waited for another.
    pub fn is_waiting(&self, sample: &Sample) -> bool {
        let stack = self.own_stack(sample);
        self.is_lent(sample)
            || stack.waits_for_thread()
            || sample.state == State::Lock && !stack.waits_for_gpu() && !stack.waits_for_gil()
    }

    /// Gives a waiting thread's sample the stack of what a worker ran at the time, if any did. `work` is
    /// in the order of time.
    pub fn charge_to_worker(&mut self, sample: &mut Sample, work: &[Sample], scale: TickScale) {
        let max_distance = scale.ticks(MAX_WORKER_DISTANCE_NANOS);
        let near =
            nearest(work, sample.time).filter(|own| (own.time - sample.time).abs() <= max_distance);
        if let Some(worker) = near {
            sample.stack = self.join(sample.stack, worker.stack, true);
        }
    }

    /// A worker's stack, under that of the thread which gave it the work.
    pub fn graft(&mut self, host: StackId, worker: StackId) -> StackId {
        self.join(self.all[host.0 as usize].lent_to.unwrap_or(host), worker, false)
    }

    fn join(&mut self, host: StackId, worker: StackId, is_lent: bool) -> StackId {
        *self.joined.entry((host, worker, is_lent)).or_insert_with(|| {
            let above = &self.all[host.0 as usize];
            let below = &self.all[worker.0 as usize];
            let joined = SampledStack {
                stack: above.stack.continued_by(&below.stack),
                is_whole: above.is_whole,
                weight: below.weight,
                lent_to: is_lent.then_some(host),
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
        if self.all[id.0 as usize].lent_to.is_some() { path } else { tree.in_state(path, state) }
    }
}
