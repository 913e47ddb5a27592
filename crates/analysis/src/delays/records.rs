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
    /// One for each of the caused waits.
    cause_records: Vec<CauseRecord>,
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
            cause_records: vec![CauseRecord::zeroed(); causes.waits.len()],
            by_subject: Vec::new(),
        })
    }

    /// Records the cause of the caused wait with this index, given its `W` and `d`.
    #[inline(never)]
    pub fn record(&mut self, caused: usize, waited: Nanos, delay: &[DelayEntry]) {
        let (largest, subjects) = self.largest_subjects(delay);
        let wait = &self.causes.waits[caused];
        let interval = &self.causes.intervals[caused];
        let timeline = self.partition.timeline(wait.cause_thread);
        self.cause_records[caused] = CauseRecord {
            since: timeline.enter(Segment(interval.from)) - interval.completion,
            arrival: timeline.enter(Segment(wait.cause_segment)),
            waited,
            delay: delay.iter().fold(0, |sum: Nanos, entry| sum.saturating_add(entry.time)),
            largest,
            subjects,
            call: self.partition.path(wait.cause_thread, wait.cause_segment).0,
            thread: self.first_thread + wait.cause_thread,
            rank: self.partition.rank(wait.cause_thread).0,
            first_wait: self.first_wait + interval.first_wait,
            end_wait: self.first_wait + interval.end_wait,
        };
    }

    /// The times of the subjects that have the most of a delay, and those subjects.
    fn largest_subjects(
        &mut self,
        delay: &[DelayEntry],
    ) -> ([Nanos; KEPT_SUBJECTS], [u32; KEPT_SUBJECTS]) {
        let known = delay.iter().filter(|entry| entry.path != UNKNOWN_PATH);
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
        let starts = self.causes.worker_starts.iter().rev();
        let mut outgoing: Vec<_> = starts.map(|&at| self.cause_records.split_off(at)).collect();
        outgoing.reverse();
        drop(self.cause_records);

        let mut incoming: Vec<_> =
            workers.all_to_all_lists(outgoing).into_iter().map(Vec::into_iter).collect();
        let own_records = waits.all.iter().map(|wait| WaitRecord {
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
