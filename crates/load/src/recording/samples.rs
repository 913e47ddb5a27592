//! Decodes and names one rank's samples.

use laggard_format::Malformed;
use laggard_format::sample::{Codec, State};
use laggard_model::{PathId, RegionKind};
use rustc_hash::FxHashMap;

use super::clocks::Scale;
use super::file::Streams;
use super::stacks::{Namer, SharedTree, Stack};

/// A worker's sample says what a waiting thread waited for if it is within this many nanoseconds.
const NEARBY: u64 = 10_000_000;

/// One sample, with its time in ticks.
#[derive(Clone, Copy)]
pub(super) struct Sampled {
    pub time: i64,
    pub stack: u32,
    pub state: State,
    pub weight: u32,
}

impl Sampled {
    pub fn is_blocked(&self) -> bool {
        !matches!(self.state, State::User | State::Kernel)
    }
}

type StackIds = FxHashMap<Box<[u64]>, u32>;

struct Entry {
    stack: Stack,
    whole: bool,
    weight: u64,
    /// It is what a worker ran while the thread waited, so the thread's own state says nothing.
    is_workers: bool,
}

/// The distinct stacks among a rank's samples.
#[derive(Default)]
pub(super) struct Samples {
    entries: Vec<Entry>,
    /// By era, and whether the stacks are whole.
    ids: FxHashMap<(usize, bool), StackIds>,
    grafts: FxHashMap<(u32, u32), u32>,
    paths: FxHashMap<(u32, Option<PathId>), PathId>,
}

impl Samples {
    /// Adds a thread's samples to `list`, as far as they can be read.
    pub fn decode(
        &mut self,
        streams: &Streams,
        namer: &mut Namer,
        scale: Scale,
        list: &mut Vec<Sampled>,
    ) -> Result<(), Malformed> {
        for mut input in [&streams.samples[..], &streams.blocked_samples[..]] {
            let mut codec = Codec::default();
            while !input.is_empty() {
                let sample = codec.get(&mut input)?;
                let ids = self.ids.entry((namer.era(sample.time.0), sample.whole)).or_default();
                let stack = ids.get(sample.frames).copied().unwrap_or_else(|| {
                    let stack = namer.stack(sample.frames, sample.time.0);
                    self.entries.push(Entry {
                        stack,
                        whole: sample.whole,
                        weight: 0,
                        is_workers: false,
                    });
                    ids.insert(sample.frames.into(), self.entries.len() as u32 - 1);
                    self.entries.len() as u32 - 1
                });
                self.entries[stack as usize].weight += u64::from(sample.weight);
                list.push(Sampled {
                    time: scale.since_start(sample.time.0),
                    stack,
                    state: sample.state,
                    weight: sample.weight,
                });
            }
        }
        Ok(())
    }

    pub fn stack(&self, sample: &Sampled) -> &Stack {
        &self.entries[sample.stack as usize].stack
    }

    /// Where a thread waits in the OpenMP runtime, puts in what a worker was running at the time.
    /// `work` is the workers' samples outside the runtime, in order of time.
    pub fn charge_to_workers(&mut self, own: &mut [Sampled], work: &[Sampled], scale: Scale) {
        for sample in own {
            let next = work.partition_point(|other| other.time < sample.time);
            let distance = |other: &&Sampled| (other.time - sample.time).abs();
            let nearest = work[next.saturating_sub(1)..].iter().take(2).min_by_key(distance);
            let Some(worker) = nearest.filter(|other| distance(other) <= scale.ticks(NEARBY))
            else {
                continue;
            };
            if !self.stack(sample).is_in_open_mp() {
                continue;
            }
            let entries = &mut self.entries;
            sample.stack = *self.grafts.entry((sample.stack, worker.stack)).or_insert_with(|| {
                let (waiting, working) =
                    (&entries[sample.stack as usize], &entries[worker.stack as usize]);
                let stack = waiting.stack.continued_by(&working.stack);
                entries.push(Entry {
                    stack,
                    whole: waiting.whole,
                    weight: working.weight,
                    is_workers: true,
                });
                entries.len() as u32 - 1
            });
        }
    }

    /// The path of a stack. One that lacks its outer frames is put under `around`.
    pub fn path(&mut self, tree: &mut SharedTree, stack: u32, around: Option<PathId>) -> PathId {
        let entry = &self.entries[stack as usize];
        let root = around.filter(|_| !entry.whole);
        *self.paths.entry((stack, root)).or_insert_with(|| {
            let path = tree.path(root, &entry.stack, entry.weight).or(around);
            path.unwrap_or_else(|| tree.child(None, "[unknown code]", RegionKind::Library))
        })
    }

    /// The path for time in which a thread with this stack was in this state.
    pub fn path_in_state(
        &mut self,
        tree: &mut SharedTree,
        stack: u32,
        state: State,
        around: Option<PathId>,
    ) -> PathId {
        let path = self.path(tree, stack, around);
        if self.entries[stack as usize].is_workers { path } else { tree.in_state(path, state) }
    }
}
