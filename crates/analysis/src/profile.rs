//! Time by call path, over any stretch of a thread.

use std::ops::Range;

use laggard_model::{Activity, CallTree, Nanos, Timeline};
use rustc_hash::FxHashMap;

use crate::partition::Partition;
use crate::waits::{Wait, Waits};

/// The fewest segments between two checkpoints.
const LEAST_STRIDE: usize = 64;

/// Sums by a small id. Emptying it costs only as much as was added.
struct Tally {
    sums: Vec<Nanos>,
    /// Every id whose sum is not zero, perhaps more than once.
    touched: Vec<u32>,
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, id: u32, amount: Nanos) {
        let sum = &mut self.sums[id as usize];
        if *sum == 0 && amount != 0 {
            self.touched.push(id);
        }
        *sum += amount;
    }

    /// As [`add`](Self::add), for ids with no known bound.
    #[inline(never)]
    fn add_any(&mut self, id: u32, amount: Nanos) {
        if id as usize >= self.sums.len() {
            self.sums.resize(id as usize + 1, 0);
        }
        self.add(id, amount);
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
    paths: Tally,
    distributions: Tally,
}

impl Profile {
    pub fn new(tree: &CallTree) -> Self {
        let tally = |count| Tally { sums: vec![0; count], touched: Vec::new() };
        Profile { paths: tally(tree.path_count()), distributions: tally(0) }
    }

    /// Adds time of one thread, which must be [`settle`](Self::settle)d before the next thread's.
    #[inline(always)]
    pub fn add(&mut self, activity: Activity, time: Nanos) {
        match activity.path() {
            Ok(path) => self.paths.add(path.0, time),
            Err(distribution) => self.distributions.add_any(distribution.0, time),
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
        let (mut enter, leaves) =
            (timeline.times[segments.start], &timeline.times[segments.start + 1..]);
        let (sums, touched) = (&mut self.paths.sums[..], &mut self.paths.touched);
        // Over many segments, it is quicker to note all paths than those that occur.
        let is_long = segments.len() >= 4 * sums.len();
        if is_long {
            touched.clear();
            touched.extend(0..sums.len() as u32);
        }
        for (activity, &leave) in timeline.activities[segments].iter().zip(leaves) {
            let time = leave - std::mem::replace(&mut enter, leave);
            match activity.path() {
                Ok(path) => {
                    let sum = &mut sums[path.index()];
                    if !is_long && *sum == 0 && time != 0 {
                        touched.push(path.0);
                    }
                    *sum += time;
                }
                Err(distribution) => self.distributions.add_any(distribution.0, time),
            }
        }
    }

    /// Divides the time in this thread's sample distributions among their paths.
    #[inline]
    pub fn settle(&mut self, timeline: &Timeline) {
        self.distributions.drain(|distribution, time| {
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

/// The part of a thread between a synchronisation point and a later call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Interval {
    /// The time that counts of the segment before `from`, which is the synchronisation point.
    pub completion: Nanos,
    pub from: u32,
    pub to: u32,
    /// The waits in that time, as indices into [`Waits::all`].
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
    waits: Vec<usize>,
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
    pub fn measure(&mut self, thread: u32, interval: &Interval) {
        let timeline = self.partition.timeline(thread);
        let (mut from, to) = (interval.from as usize, interval.to as usize);
        let (mut first_wait, end_wait) = (interval.first_wait as usize, interval.end_wait as usize);
        let Profiler { profile, waits, .. } = self;
        if to - from > 4 * LEAST_STRIDE {
            let build = || Checkpoints::new(timeline, waits, thread, profile);
            let marks = self.checkpoints.entry(thread).or_insert_with(build);
            let (first, last) = (from.div_ceil(marks.stride), to / marks.stride);
            if first < last {
                let head = &waits.all[first_wait..marks.waits[first]];
                profile.add_segments(timeline, from..first * marks.stride, head);
                let row = |checkpoint: usize| &marks.sums[checkpoint * marks.paths.len()..];
                for ((&path, before), after) in marks.paths.iter().zip(row(first)).zip(row(last)) {
                    profile.paths.add(path, after - before);
                }
                (from, first_wait) = (last * marks.stride, marks.waits[last]);
            }
        }
        profile.add_segments(timeline, from..to, &waits.all[first_wait..end_wait]);
        if interval.completion > 0 {
            profile.add(timeline.activities[interval.from as usize - 1], interval.completion);
        }
        profile.settle(timeline);
    }
}

impl Checkpoints {
    #[cold]
    fn new(timeline: &Timeline, waits: &Waits, thread: u32, scratch: &mut Profile) -> Self {
        let segments = timeline.activities.len();
        let mut paths = Vec::new();
        scratch.add_segments(timeline, 0..segments, &[]);
        scratch.settle(timeline);
        scratch.drain(|path, _| paths.push(path));
        // A stride that grows with the number of paths keeps the table at two bytes a segment.
        let stride = LEAST_STRIDE.max(4 * paths.len());
        let mut sums = Vec::with_capacity((segments / stride + 1) * paths.len());
        let mut firsts = Vec::new();
        let Range { start: mut first, end } = waits.of(thread);
        for from in (0..=segments).step_by(stride) {
            sums.extend(paths.iter().map(|&path| scratch.paths.sums[path as usize]));
            firsts.push(first);
            let to = segments.min(from + stride);
            let within =
                waits.all[first..end].iter().take_while(|w| (w.segment as usize) < to).count();
            scratch.add_segments(timeline, from..to, &waits.all[first..first + within]);
            scratch.settle(timeline);
            first += within;
        }
        scratch.paths.drain(|_, _| ());
        Checkpoints { stride, paths, sums, waits: firsts }
    }
}
