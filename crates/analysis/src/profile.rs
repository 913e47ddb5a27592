//! Profiles: the time by call path that a thread did not wait, over any stretch of it.
//!
//! The delay analysis needs two for each wait. A stretch can be as long as the run, as between a master
//! and one of its many workers. So long ones are the difference of two [`Checkpoints`], and only their
//! ends are added up segment by segment.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{Activity, CallTree, Nanos, Timeline};
use rustc_hash::FxHashMap;

use crate::partition::Partition;
use crate::waits::{Wait, Waits};

/// The fewest segments between two checkpoints. Adding up fewer is as quick as reading a checkpoint.
const MIN_STRIDE: usize = 64;
/// Only an interval of more segments is worth building checkpoints for.
const MAX_DIRECT_SEGMENTS: usize = 4 * MIN_STRIDE;
/// With this many segments for each call path, going through all paths costs little beside them. For
/// checkpoints, that is two bytes a segment.
const SEGMENTS_PER_PATH: usize = 4;

/// Time in one call path on one rank.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PathTime {
    /// The time.
    pub time: Nanos,
    /// The rank.
    pub rank: u32,
    /// The call path's id.
    pub path: u32,
}

/// Sums by a small id. Emptying it costs only as much as was added.
struct SparseSums {
    sums: Vec<Nanos>,
    /// Every id whose sum is not zero, perhaps more than once.
    touched: Vec<u32>,
}

impl SparseSums {
    fn new(ids: usize) -> Self {
        SparseSums { sums: vec![0; ids], touched: Vec::new() }
    }

    #[inline(always)]
    fn add(&mut self, id: u32, amount: Nanos) {
        let sum = &mut self.sums[id as usize];
        if *sum == 0 && amount != 0 {
            self.touched.push(id);
        }
        *sum += amount;
    }

    /// As [`add`](Self::add), for ids with no known bound.
    #[inline]
    fn add_growing(&mut self, id: u32, amount: Nanos) {
        if id as usize >= self.sums.len() {
            self.sums.resize(id as usize + 1, 0);
        }
        self.add(id, amount);
    }

    /// The sums of the first `count` ids, to be changed freely. No later one may have a sum.
    fn touch_all(&mut self, count: usize) -> &mut [Nanos] {
        self.sums.resize(self.sums.len().max(count), 0);
        self.touched.clear();
        self.touched.extend(0..count as u32);
        &mut self.sums[..count]
    }

    #[inline(always)]
    fn drain(&mut self, mut take: impl FnMut(u32, Nanos)) {
        let sums = &mut self.sums[..];
        self.touched.iter().for_each(|&id| take(id, std::mem::take(&mut sums[id as usize])));
        self.touched.clear();
    }
}

/// Time by call path. A sample distribution is expanded once, however many segments had it.
pub(crate) struct Profile {
    paths: SparseSums,
    distributions: SparseSums,
}

impl Profile {
    pub fn new(tree: &CallTree) -> Self {
        Profile { paths: SparseSums::new(tree.path_count()), distributions: SparseSums::new(0) }
    }

    /// Adds time of one thread, whose samples must be [expanded](Self::expand_samples) before the next
    /// thread's are added.
    #[inline(always)]
    pub fn add(&mut self, activity: Activity, time: Nanos) {
        match activity.path() {
            Ok(path) => self.paths.add(path.0, time),
            Err(distribution) => self.distributions.add_growing(distribution.0, time),
        }
    }

    #[inline]
    pub fn add_path(&mut self, path: u32, time: Nanos) {
        self.paths.add(path, time);
    }

    /// Adds whole segments, less the waits in them.
    #[inline]
    pub fn add_segments(&mut self, timeline: &Timeline, segments: Range<usize>, waits: &[Wait]) {
        for wait in waits {
            self.add(timeline.activities[wait.segment as usize], -wait.time);
        }
        if segments.is_empty() {
            return;
        }
        let lengths = timeline.times[segments.start..].windows(2).map(|ends| ends[1] - ends[0]);
        let timed = timeline.activities[segments].iter().zip(lengths);
        // Over many segments, it is quicker to note all ids than those that occur.
        let ids = self.paths.sums.len() + timeline.distributions.len();
        if timed.len() < SEGMENTS_PER_PATH * ids {
            return timed.for_each(|(&activity, time)| self.add(activity, time));
        }
        let paths = self.paths.touch_all(self.paths.sums.len());
        let distributions = self.distributions.touch_all(timeline.distributions.len());
        for (activity, time) in timed {
            match activity.path() {
                Ok(path) => paths[path.index()] += time,
                Err(distribution) => distributions[distribution.index()] += time,
            }
        }
    }

    /// Divides the time in this thread's sample distributions among their paths.
    #[inline]
    pub fn expand_samples(&mut self, timeline: &Timeline) {
        self.distributions.drain(|distribution, time| {
            if time == 0 {
                return;
            }
            for &(path, share) in &timeline.distributions[distribution as usize].shares {
                self.paths.add(path.0, (time as f64 * f64::from(share) + 0.5) as Nanos);
            }
        });
    }

    /// Empties the profile, handing over each path whose time is positive.
    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(u32, Nanos)) {
        self.paths.drain(|path, time| {
            if time > 0 {
                take(path, time);
            }
        });
    }
}

/// A synchronisation interval: the part of a thread from a synchronisation point up to a later call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SyncInterval {
    /// The synchronisation point lies in the segment before `from`. This much of that comes after it.
    pub completion: Nanos,
    /// The whole segments are `from..to`, and `to` is the later call.
    pub from: u32,
    pub to: u32,
    /// The waits in it are `first_wait..end_wait`, as indices into [`Waits::all`].
    pub first_wait: u32,
    pub end_wait: u32,
}

/// A thread's profile from its start up to every `stride`-th segment.
struct Checkpoints {
    stride: usize,
    paths: Vec<u32>,
    /// One row of `paths.len()` sums for each checkpoint.
    sums: Vec<Nanos>,
    /// The first wait after each checkpoint.
    first_waits: Vec<usize>,
}

/// Gives the profile of an interval in a time that does not grow with its length.
pub(crate) struct Profiler<'a> {
    partition: &'a Partition<'a>,
    waits: &'a Waits,
    /// Built for a thread when it first has a long interval.
    checkpoints: FxHashMap<u32, Checkpoints>,
    pub profile: Profile,
}

impl<'a> Profiler<'a> {
    pub fn new(partition: &'a Partition, waits: &'a Waits) -> Self {
        Profiler {
            partition,
            waits,
            checkpoints: FxHashMap::default(),
            profile: Profile::new(partition.definitions.tree),
        }
    }

    /// Fills the empty `profile` with the time that a thread did not wait in an interval.
    #[inline]
    pub fn measure(&mut self, thread: u32, interval: &SyncInterval) {
        self.add(thread, interval);
        self.profile.expand_samples(self.partition.timeline(thread));
    }

    /// The same for one of several intervals of a thread, whose samples are expanded after the last.
    #[inline]
    pub fn add(&mut self, thread: u32, interval: &SyncInterval) {
        let timeline = self.partition.timeline(thread);
        let Profiler { profile, waits, .. } = self;
        let mut from = interval.from as usize;
        let mut first_wait = interval.first_wait as usize;
        let to = interval.to as usize;
        let end_wait = interval.end_wait as usize;
        if to - from > MAX_DIRECT_SEGMENTS {
            let checkpoints = (self.checkpoints.entry(thread)).or_insert_with(|| {
                Checkpoints::new(
                    timeline,
                    waits,
                    thread,
                    &mut Profile::new(self.partition.definitions.tree),
                )
            });
            let first = from.div_ceil(checkpoints.stride);
            let last = to / checkpoints.stride;
            if first < last {
                let head_waits = &waits.all[first_wait..checkpoints.first_waits[first]];
                profile.add_segments(timeline, from..first * checkpoints.stride, head_waits);
                checkpoints.add_between(first, last, profile);
                from = last * checkpoints.stride;
                first_wait = checkpoints.first_waits[last];
            }
        }
        profile.add_segments(timeline, from..to, &waits.all[first_wait..end_wait]);
        if interval.completion > 0 {
            // A call that is folded has its waiting among its shares, and none of that follows the point.
            profile.add_path(self.partition.path(thread, interval.from - 1).0, interval.completion);
        }
    }
}

impl Checkpoints {
    #[inline]
    fn add_between(&self, first: usize, last: usize, profile: &mut Profile) {
        let before = &self.sums[first * self.paths.len()..];
        let after = &self.sums[last * self.paths.len()..];
        for ((&path, before), after) in self.paths.iter().zip(before).zip(after) {
            profile.paths.add(path, after - before);
        }
    }

    /// `scratch` is an empty profile.
    #[cold]
    fn new(timeline: &Timeline, waits: &Waits, thread: u32, scratch: &mut Profile) -> Self {
        let segments = timeline.activities.len();
        let mut paths = Vec::new();
        scratch.add_segments(timeline, 0..segments, &[]);
        scratch.expand_samples(timeline);
        scratch.drain(|path, _| paths.push(path));
        let stride = MIN_STRIDE.max(SEGMENTS_PER_PATH * paths.len());
        let mut sums = Vec::with_capacity((segments / stride + 1) * paths.len());
        let mut first_waits = Vec::new();
        let Range { start: mut first, end } = waits.of(thread);
        for from in (0..=segments).step_by(stride) {
            sums.extend(paths.iter().map(|&path| scratch.paths.sums[path as usize]));
            first_waits.push(first);
            let to = segments.min(from + stride);
            let within =
                waits.all[first..end].iter().take_while(|w| (w.segment as usize) < to).count();
            scratch.add_segments(timeline, from..to, &waits.all[first..first + within]);
            scratch.expand_samples(timeline);
            first += within;
        }
        Checkpoints { stride, paths, sums, first_waits }
    }
}
