//! Who was matched with whom, in all of a run or in windows of it, as plain data on one worker.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{CollectiveOp, Nanos, Segment, Timeline};

use crate::matching::{End, Instance, Links, Matching};
use crate::partition::Partition;
use crate::usage::Span;

/// The window that holds all of any run.
pub const ALWAYS: Span = Span { start: Nanos::MIN, end: Nanos::MAX };

/// An operation: a thread by its number in the whole run, and an index into one of its lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    /// The thread.
    pub thread: u32,
    /// The index.
    pub index: u32,
}

/// A send with its receive, or the like.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Pair {
    /// The send, or what stands for it.
    pub source: Place,
    /// The receive.
    pub sink: Place,
}

/// One rank's part in a collective operation.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Member {
    /// The communicator, and the operation's number on it.
    pub operation: [u32; 2],
    /// The order of the parts.
    pub position: u32,
    /// The operation on that rank.
    pub place: Place,
    /// 1 for the root, and otherwise 0.
    pub is_root: u32,
}

/// The matches whose source lies in a window, in an order that does not depend on the workers.
#[derive(Default)]
pub struct Matches {
    /// The stretches of time that were looked at.
    pub windows: Vec<Span>,
    /// From sends to receives.
    pub messages: Vec<Pair>,
    /// Between the ranks of neighbourhood collectives.
    pub neighbours: Vec<Pair>,
    /// From exposure epochs to access epochs.
    pub epochs: Vec<Pair>,
    /// The parts of the other collectives.
    pub members: Vec<Member>,
    /// The sinks of the three sorts of pair that are on this worker, by its own numbers.
    pub(super) own_sinks: [Vec<End>; 3],
}

/// The segments from the one in which a window starts up to the one in which it ends.
#[inline]
pub fn segments_in(timeline: &Timeline, window: Span) -> Range<u32> {
    let at = |time| timeline.times.partition_point(|&enter| enter <= time).saturating_sub(1) as u32;
    at(window.start)..at(window.end)
}

/// The operations of a list, which is in the order of their start, that start in these segments.
#[inline]
pub fn starting_in<T>(
    list: &[T],
    start: impl Fn(&T) -> Segment,
    segments: &Range<u32>,
) -> Range<usize> {
    let at = |segment| list.partition_point(|item| start(item).0 < segment);
    let first = at(segments.start);
    first..at(segments.end).max(first)
}

/// Tells whether operations lie in a window. It is quick for those that follow one another.
struct Filter {
    /// For each thread, the indices at which the windows begin and end in turn.
    bounds: Vec<u32>,
    per_thread: usize,
    /// The last answer, and for which thread and indices it holds.
    last: (bool, u32, Range<u32>),
}

impl Filter {
    fn new<T>(
        partition: &Partition,
        windows: &[Span],
        list: impl Fn(&Timeline) -> &[T],
        start: impl Fn(&T) -> Segment,
    ) -> Self {
        let mut bounds = Vec::new();
        for timeline in partition.threads().map(|thread| partition.timeline(thread)) {
            for &window in windows {
                let range = starting_in(list(timeline), &start, &segments_in(timeline, window));
                bounds.extend([range.start as u32, range.end as u32]);
            }
        }
        Filter { bounds, per_thread: 2 * windows.len(), last: (false, 0, 0..0) }
    }

    #[inline]
    fn has(&mut self, End { thread, index }: End) -> bool {
        if thread != self.last.1 || !self.last.2.contains(&index) {
            let bounds = &self.bounds[thread as usize * self.per_thread..][..self.per_thread];
            let at = bounds.partition_point(|&bound| bound <= index);
            let from = at.checked_sub(1).map_or(0, |before| bounds[before]);
            self.last = (at % 2 == 1, thread, from..bounds.get(at).copied().unwrap_or(u32::MAX));
        }
        self.last.0
    }
}

impl Matches {
    /// Every worker must call this, and the first gets the result.
    pub(crate) fn gather(partition: &Partition, matching: &Matching, windows: Vec<Span>) -> Self {
        let workers = partition.workers;
        let first = workers.offset(partition.threads().len()) as u32;
        let place = |end: End| Place { thread: first + end.thread, index: end.index };
        let mut own_sinks: [Vec<End>; 3] = Default::default();
        let pairs = |links: &Links, filter: &mut Filter, own_sinks: &mut Vec<End>| {
            let chosen = |ends: &Vec<End>| {
                let kept = ends.iter().zip(0..).filter(|(end, _)| filter.has(**end));
                kept.map(|(&end, at)| [at, place(end).thread, end.index]).collect()
            };
            let incoming = workers.all_to_all_lists(links.sources.iter().map(chosen).collect());
            let mut pairs = Vec::with_capacity(incoming.iter().map(Vec::len).sum());
            for (sinks, sources) in links.sinks.iter().zip(incoming) {
                pairs.extend(sources.into_iter().map(|[at, thread, index]: [u32; 3]| Pair {
                    source: Place { thread, index },
                    sink: place(sinks[at as usize]),
                }));
            }
            if workers.are_processes() {
                let own =
                    |pair: &Pair| End { thread: pair.sink.thread - first, index: pair.sink.index };
                *own_sinks = pairs.iter().map(own).collect();
            }
            let mut pairs = workers.gather_lists(pairs);
            pairs.sort_by_key(|pair| (pair.source, pair.sink));
            pairs
        };

        let mut collectives = Filter::new(partition, &windows, |t| &t.collectives, |c| c.start);
        let mut members = Vec::new();
        matching.collectives.only(|end| collectives.has(end)).visit(
            partition,
            Member { position: u32::MAX, ..Member::zeroed() },
            describe,
            |end, member| {
                if member.position != u32::MAX {
                    members.push(Member { place: place(end), ..member });
                }
            },
        );
        let mut members = workers.gather_lists(members);
        members.sort_unstable_by_key(|member| (member.operation, member.position));
        let mut sends = Filter::new(partition, &windows, |t| &t.sends, |send| send.start);
        let mut epochs = Filter::new(partition, &windows, |t| &t.epochs, |epoch| epoch.open);
        Matches {
            messages: pairs(&matching.messages, &mut sends, &mut own_sinks[0]),
            neighbours: pairs(&matching.neighbours, &mut collectives, &mut own_sinks[1]),
            epochs: pairs(&matching.epochs, &mut epochs, &mut own_sinks[2]),
            own_sinks,
            members,
            windows,
        }
    }
}

fn describe(instance: &Instance, members: &mut [Member]) {
    use CollectiveOp::{Finalize, Init, Neighbourhood};
    if matches!(instance.op, Init | Finalize | Neighbourhood) {
        return;
    }
    for (position, member) in members.iter_mut().enumerate() {
        member.operation = instance.parts[0].operation();
        member.position = position as u32;
        member.is_root = u32::from(instance.root == Some(position));
    }
}
