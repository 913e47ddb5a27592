//! Keeps a record of every single wait and its cause. The page needs those, and the report only sums.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, Segment};

use super::causes::Causes;
use super::compare::{DelayEntry, UNKNOWN_PATH};
use super::critical_path::ThreadPosition;
use crate::partition::Partition;
use crate::waits::Waits;

/// A record keeps the largest parts of a delay, in this many subjects.
const KEPT_SUBJECTS: usize = 3;

/// All waits of a run. Only the first worker's are filled.
///
/// Threads are numbered through the whole run, and waits go by their index in `waits`.
#[derive(Default)]
pub struct WaitRecords {
    /// In the order of thread and time.
    pub waits: Vec<WaitRecord>,
    /// Where the critical path ends.
    pub critical_path_end: Option<CriticalPathEnd>,
}

impl WaitRecords {
    /// Orders the waits that slices have kept, and has each cause refer to those in its interval. Too few
    /// are kept to follow the critical path.
    pub(crate) fn link_by_times(&mut self) {
        self.waits.sort_by_key(|wait| (wait.thread, wait.start));
        for index in 0..self.waits.len() {
            let CauseRecord { thread, since, arrival, .. } = self.waits[index].cause;
            let before = |time| {
                self.waits.partition_point(|own| (own.thread, own.end()) <= (thread, time)) as u32
            };
            let [first_wait, end_wait] = [since, arrival.max(since)].map(before);
            self.waits[index].cause =
                CauseRecord { first_wait, end_wait, ..self.waits[index].cause };
        }
        self.critical_path_end = None;
    }
}

/// One wait.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct WaitRecord {
    /// When it began.
    pub start: Nanos,
    /// Its length `w`.
    pub time: Nanos,
    /// The side that was late.
    pub cause: CauseRecord,
    /// The thread that waited.
    pub thread: u32,
    /// That thread's rank.
    pub rank: u32,
    /// The call path in which it waited.
    pub path: u32,
    /// The code of a [`WaitKind`](crate::WaitKind).
    pub kind: u32,
}

impl WaitRecord {
    /// When it ended.
    #[inline]
    pub fn end(&self) -> Nanos {
        self.start + self.time
    }
}

/// What the cause of a wait did in its synchronisation interval.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CauseRecord {
    /// The start of the interval, when the two sides last synchronised.
    pub since: Nanos,
    /// The end of the interval, when the cause entered the late call.
    pub arrival: Nanos,
    /// `W`, its own waiting in the interval.
    pub waited: Nanos,
    /// `Σd`, its work beyond the waiter's.
    pub delay: Nanos,
    /// The largest parts of `delay` that are in one subject each, in falling order. Any may be 0.
    pub largest: [Nanos; KEPT_SUBJECTS],
    /// Their subjects. A subject is a call path that stands for all that are blamed alike.
    pub subjects: [u32; KEPT_SUBJECTS],
    /// The call path of the late call.
    pub call: u32,
    /// The thread that was late.
    pub thread: u32,
    /// That thread's rank.
    pub rank: u32,
    /// The first of its own waits in the interval.
    pub first_wait: u32,
    /// The wait after the last of those.
    pub end_wait: u32,
}

/// Where the critical path ends.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CriticalPathEnd {
    /// When.
    pub time: Nanos,
    /// On which thread.
    pub thread: u32,
    /// The first wait after it.
    pub end_wait: u32,
}

/// Makes the records while one partition's delays are computed.
pub(super) struct WaitRecorder<'a> {
    partition: &'a Partition<'a>,
    causes: &'a Causes,
    /// For each call path, its subject.
    subjects: &'a [u32],
    /// The numbers in the whole run of this partition's first thread and first wait.
    first_thread: u32,
    first_wait: u32,
    /// Only longer waits are kept. It is 0 but in a slice.
    threshold: Nanos,
    /// Those of the waits that are kept, by the worker of the waiter and in its order.
    cause_records: Vec<Vec<CauseRecord>>,
    /// Room for one delay as subjects and times, kept to save allocations.
    by_subject: Vec<(u32, Nanos)>,
}

impl<'a> WaitRecorder<'a> {
    /// `None` unless single waits were asked for. All workers must call this together.
    pub fn if_wanted(
        partition: &'a Partition<'a>,
        waits: &Waits,
        causes: &'a Causes,
    ) -> Option<Self> {
        let subjects = partition.definitions.subjects?;
        Some(WaitRecorder {
            partition,
            causes,
            subjects,
            first_thread: partition.workers.offset(partition.threads().len()) as u32,
            first_wait: partition.workers.offset(waits.all.len()) as u32,
            threshold: partition
                .definitions
                .slice
                .map_or(0, |slice| threshold(partition, waits, slice.recorded_waits)),
            cause_records: partition.workers.empty_lists(),
            by_subject: Vec::new(),
        })
    }

    /// Records the cause of the caused wait with this index, given its `W` and `d`.
    #[inline]
    pub fn record(&mut self, caused: usize, waited: Nanos, delay: &[DelayEntry]) {
        if self.causes.waits[caused].time > self.threshold {
            self.record_long(caused, waited, delay);
        }
    }

    #[inline(never)]
    fn record_long(&mut self, caused: usize, waited: Nanos, delay: &[DelayEntry]) {
        let (largest, subjects) = self.largest_subjects(delay);
        let eras = self.partition.definitions.first_era()..UNKNOWN_PATH;
        let wait = &self.causes.waits[caused];
        let interval = &self.causes.intervals[caused];
        let timeline = self.partition.timeline(wait.cause_thread);
        let record = CauseRecord {
            since: timeline.enter(Segment(interval.from)) - interval.completion,
            arrival: timeline.enter(Segment(wait.cause_segment)),
            waited,
            delay: delay
                .iter()
                .filter(|entry| !eras.contains(&{ entry.path }))
                .fold(0, |sum: Nanos, entry| sum.saturating_add(entry.time)),
            largest,
            subjects,
            call: self.partition.path(wait.cause_thread, wait.cause_segment).0,
            thread: self.first_thread + wait.cause_thread,
            rank: self.partition.rank(wait.cause_thread).0,
            first_wait: self.first_wait + interval.first_wait,
            end_wait: self.first_wait + interval.end_wait,
        };
        self.cause_records[self.partition.owner(wait.waiter_rank)].push(record);
    }

    /// The times of the subjects that have the most of a delay, and those subjects.
    fn largest_subjects(
        &mut self,
        delay: &[DelayEntry],
    ) -> ([Nanos; KEPT_SUBJECTS], [u32; KEPT_SUBJECTS]) {
        let known = delay.iter().filter(|entry| (entry.path as usize) < self.subjects.len());
        self.by_subject.clear();
        self.by_subject.extend(known.map(|entry| (self.subjects[entry.path as usize], entry.time)));
        self.by_subject.sort_unstable();
        let sums = self.by_subject.chunk_by(|a, b| a.0 == b.0).map(|entries| {
            let (subject, _) = entries[0];
            (entries.iter().map(|(_, time)| time).sum::<Nanos>(), subject)
        });
        let mut largest = [(0, 0); KEPT_SUBJECTS];
        for sum in sums {
            if let Some(place) = largest.iter().position(|&known| known < sum) {
                largest[place..].rotate_right(1);
                largest[place] = sum;
            }
        }
        (largest.map(|(time, _)| time), largest.map(|(_, subject)| subject))
    }

    /// Sends each cause back to the worker of its waiter, and gathers the whole records on the first
    /// worker. All workers must call this together.
    pub fn gather(mut self, waits: &Waits, finish: Option<ThreadPosition>) -> WaitRecords {
        let partition = self.partition;
        let workers = partition.workers;
        let outgoing = std::mem::take(&mut self.cause_records);
        let mut incoming: Vec<_> =
            workers.all_to_all_lists(outgoing).into_iter().map(Vec::into_iter).collect();
        let kept = waits.all.iter().filter(|wait| {
            wait.time > self.threshold && partition.counts(wait.thread, wait.segment)
        });
        let own_records = kept.map(|wait| WaitRecord {
            start: partition.timeline(wait.thread).enter(Segment(wait.segment)),
            time: wait.time,
            cause: incoming[partition.owner(wait.cause_rank)].next().expect("each has a cause"),
            thread: self.first_thread + wait.thread,
            rank: partition.rank(wait.thread).0,
            path: partition.path(wait.thread, wait.segment).0,
            kind: wait.kind as u32,
        });
        let own_records = own_records.collect();
        drop(incoming);

        let own_end = finish.map(|finish| CriticalPathEnd {
            time: partition.timeline(finish.thread).enter(Segment(finish.segment)),
            thread: self.first_thread + finish.thread,
            end_wait: self.first_wait + finish.end_wait,
        });
        let critical_path_end = workers.gather_lists(Vec::from_iter(own_end)).pop();
        WaitRecords { waits: workers.gather_lists(own_records), critical_path_end }
    }
}

/// A length that only about `wanted` of the waits that count exceed. All workers must call this together.
fn threshold(partition: &Partition, waits: &Waits, wanted: usize) -> Nanos {
    let counted = waits.all.iter().filter(|wait| partition.counts(wait.thread, wait.segment));
    let mut times: Vec<Nanos> = counted.map(|wait| wait.time).collect();
    let shorter = times.len().checked_sub(wanted + 1);
    partition.workers.max(shorter.map_or(0, |place| *times.select_nth_unstable(place).1))
}
