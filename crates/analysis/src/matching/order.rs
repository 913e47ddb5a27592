//! Goes through a rank's operations in the order in which MPI matches them: that of their start, over
//! all its threads.

use laggard_model::{
    Collective, CommId, Envelope, Epoch, Message, Process, Segment, Skipped, Timeline,
};

use super::pairs::OperationId;

/// What takes the next places in the order of matching.
pub(crate) enum Item<'a, L: OrderedList> {
    Recorded {
        timeline: &'a Timeline,
        operation: &'a L::Operation,
        id: OperationId,
    },
    /// Operations that went unrecorded, and are known only by their number.
    Skipped {
        key: L::Key,
        count: u64,
        /// Their entry in [`Timeline::skipped`].
        id: OperationId,
    },
}

/// One of a timeline's lists of operations.
pub(crate) trait OrderedList {
    type Operation: 'static;
    /// What a count of skipped operations is kept by.
    type Key;

    fn of(timeline: &Timeline) -> &[Self::Operation];
    fn start(operation: &Self::Operation) -> Segment;
    /// The key and the count, if the skipped operations belong in this list.
    fn skipped(skipped: Skipped) -> Option<(Self::Key, u64)>;
}

pub(crate) struct SendList;
pub(crate) struct ReceiveList;
pub(crate) struct CollectiveList;
pub(crate) struct EpochList;

impl OrderedList for SendList {
    type Operation = Message;
    type Key = Envelope;

    fn of(timeline: &Timeline) -> &[Message] {
        &timeline.sends
    }

    #[inline]
    fn start(send: &Message) -> Segment {
        send.start
    }

    fn skipped(skipped: Skipped) -> Option<(Envelope, u64)> {
        let Skipped::Sends(envelope, count) = skipped else { return None };
        Some((envelope, count))
    }
}

impl OrderedList for ReceiveList {
    type Operation = Message;
    type Key = Envelope;

    fn of(timeline: &Timeline) -> &[Message] {
        &timeline.receives
    }

    #[inline]
    fn start(receive: &Message) -> Segment {
        receive.start
    }

    fn skipped(skipped: Skipped) -> Option<(Envelope, u64)> {
        let Skipped::Receives(envelope, count) = skipped else { return None };
        Some((envelope, count))
    }
}

impl OrderedList for CollectiveList {
    type Operation = Collective;
    type Key = CommId;

    fn of(timeline: &Timeline) -> &[Collective] {
        &timeline.collectives
    }

    #[inline]
    fn start(collective: &Collective) -> Segment {
        collective.start
    }

    fn skipped(skipped: Skipped) -> Option<(CommId, u64)> {
        let Skipped::Collectives(comm, count) = skipped else { return None };
        Some((comm, count))
    }
}

impl OrderedList for EpochList {
    type Operation = Epoch;
    type Key = ();

    fn of(timeline: &Timeline) -> &[Epoch] {
        &timeline.epochs
    }

    fn start(epoch: &Epoch) -> Segment {
        epoch.open
    }

    fn skipped(_: Skipped) -> Option<((), u64)> {
        None
    }
}

/// Hands over the items of one list on all threads of a rank. `first_thread` is the partition's number
/// of the first of those.
#[inline]
pub(crate) fn for_each<'a, L: OrderedList>(
    process: &'a Process,
    first_thread: u32,
    mut take: impl FnMut(Item<'a, L>),
) {
    let threads = process.threads.iter();
    let active = threads.filter(|thread| !L::of(thread).is_empty() || !thread.skipped.is_empty());
    let needs_merging = active.count() > 1;
    let mut merged = Vec::new();
    for (timeline, thread) in process.threads.iter().zip(first_thread..) {
        for_each_on_thread(timeline, thread, |start, item| {
            if needs_merging {
                merged.push(((timeline.enter(start), thread, start), item));
            } else {
                take(item);
            }
        });
    }
    merged.sort_by_key(|(place, _)| *place);
    for (_, item) in merged {
        take(item);
    }
}

/// Hands over one thread's items, each with the segment in which it starts.
#[inline]
fn for_each_on_thread<'a, L: OrderedList>(
    timeline: &'a Timeline,
    thread: u32,
    mut take: impl FnMut(Segment, Item<'a, L>),
) {
    let operations = L::of(timeline);
    let mut gaps = timeline.skipped.iter().zip(0..).filter_map(|(&(segment, skipped), index)| {
        let (key, count) = L::skipped(skipped)?;
        (count > 0)
            .then_some((segment, Item::Skipped { key, count, id: OperationId { thread, index } }))
    });
    let mut done = 0;
    loop {
        let gap = gaps.next();
        let due = match &gap {
            Some((segment, _)) => {
                done + operations[done..].partition_point(|one| L::start(one) <= *segment)
            }
            None => operations.len(),
        };
        for (operation, index) in operations[done..due].iter().zip(done as u32..) {
            let id = OperationId { thread, index };
            take(L::start(operation), Item::Recorded { timeline, operation, id });
        }
        done = due;
        let Some((segment, item)) = gap else { return };
        take(segment, item);
    }
}
