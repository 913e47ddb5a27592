//! Messages, epochs and neighbourhood collectives as channels.

use laggard_model::{CollectiveOp, CommId, Envelope, EpochSide, Nanos, Segment, Skipped, Timeline};
use rustc_hash::FxHashMap;

use super::channels::{Channel, Operation, Pairing};
use super::{End, Entry, Links, Unmatched, in_order};
use crate::partition::Partition;

/// Stands in for the operation behind a count of skipped ones.
const NOWHERE: End = End { thread: 0, index: 0 };

fn completed(timeline: &Timeline, completion: Segment) -> Nanos {
    if completion == Segment::NONE { Nanos::MAX } else { timeline.leave(completion) }
}

/// Matches the messages to the ranks that are `wanted`.
pub(crate) fn messages_to(
    partition: &Partition,
    wanted: impl Fn(u32) -> bool,
) -> (Links, Unmatched) {
    // Times are slow to look up, and only serve to clear a channel of doubt.
    let untimed = messages_with::<false>(partition, &wanted);
    if !partition.workers.any(untimed.1.doubtful > 0) {
        return untimed;
    }
    drop(untimed);
    messages_with::<true>(partition, &wanted)
}

fn messages_with<const TIMES: bool>(
    partition: &Partition,
    wanted: &impl Fn(u32) -> bool,
) -> (Links, Unmatched) {
    let mut pairing = Pairing::new(partition);
    for process in partition.processes().filter(|(process, _)| wanted(process.rank.0)) {
        let to = process.0.rank.0;
        let operation = |Envelope { comm, peer, tag }, time, skipped| Operation {
            channel: Channel { comm: comm.0, tag, from: peer.0, to },
            time,
            skipped,
        };
        let skipped = |skipped| match skipped {
            Skipped::Receives(envelope, count @ 1..) => {
                Some(operation(envelope, Nanos::MIN, count))
            }
            _ => None,
        };
        in_order(
            process,
            |t| &t.receives,
            |m| m.start,
            skipped,
            |entry| match entry {
                Entry::Skipped(operation) => pairing.sink(operation, NOWHERE),
                Entry::Recorded(timeline, message, end) => {
                    let time =
                        if TIMES { completed(timeline, message.completion) } else { Nanos::MAX };
                    pairing.sink(operation(message.envelope, time, 0), end);
                }
            },
        );
    }
    for process in partition.processes() {
        let from = process.0.rank.0;
        let operation = |Envelope { comm, peer, tag }, time, skipped| Operation {
            channel: Channel { comm: comm.0, tag, from, to: peer.0 },
            time,
            skipped,
        };
        let skipped = |skipped| match skipped {
            Skipped::Sends(envelope, count @ 1..) if wanted(envelope.peer.0) => {
                Some(operation(envelope, Nanos::MIN, count))
            }
            _ => None,
        };
        in_order(
            process,
            |t| &t.sends,
            |m| m.start,
            skipped,
            |entry| match entry {
                Entry::Skipped(operation) => pairing.source(operation, NOWHERE),
                Entry::Recorded(_, message, _) if !wanted(message.envelope.peer.0) => {}
                Entry::Recorded(timeline, message, end) => {
                    let time = if TIMES { timeline.enter(message.start) } else { Nanos::MIN };
                    pairing.source(operation(message.envelope, time, 0), end);
                }
            },
        );
    }
    pairing.finish()
}

pub(super) fn epochs(partition: &Partition) -> (Links, Unmatched) {
    let mut pairing = Pairing::new(partition);
    for side in [EpochSide::Access, EpochSide::Exposure] {
        for process in partition.processes() {
            let own = process.0.rank.0;
            in_order(
                process,
                |t| &t.epochs,
                |epoch| epoch.open,
                |_| None::<()>,
                |entry| {
                    let Entry::Recorded(timeline, epoch, end) = entry else { return };
                    let operation = |from, to, time| Operation {
                        channel: Channel { comm: epoch.window.0, tag: 0, from, to },
                        time,
                        skipped: 0,
                    };
                    for peer in epoch.peers.iter().filter(|_| epoch.side == side) {
                        match side {
                            EpochSide::Access => pairing.sink(
                                operation(peer.0, own, completed(timeline, epoch.close)),
                                end,
                            ),
                            EpochSide::Exposure => pairing
                                .source(operation(own, peer.0, timeline.enter(epoch.open)), end),
                        }
                    }
                },
            );
        }
    }
    pairing.finish()
}

/// Every collective on the communicator has a place in the order, since a count of skipped ones
/// does not tell their sort. What is unmatched here is reported with the other collectives.
pub(super) fn neighbours(partition: &Partition) -> Links {
    type Channels = FxHashMap<(u32, CommId), Vec<Channel>>;
    let workers = partition.workers;
    let is_used = |t: &Timeline| t.collectives.iter().any(|c| c.op == CollectiveOp::Neighbourhood);
    if !workers.any(partition.threads().any(|thread| is_used(partition.timeline(thread)))) {
        return Links { sources: workers.empty_lists(), sinks: workers.empty_lists() };
    }

    let (mut inward, mut outward) = (Channels::default(), Channels::default());
    let mut requests = workers.empty_lists();
    for (process, _) in partition.processes() {
        for (comm, neighbours) in &process.neighbours {
            // A rank can be a neighbour twice, as in a ring of two. The tag tells those apart.
            for (neighbour, tag) in neighbours.iter().zip(0..) {
                let channel = Channel { comm: comm.0, tag, from: neighbour.0, to: process.rank.0 };
                inward.entry((channel.to, *comm)).or_default().push(channel);
                requests[partition.owner(channel.from)].push(channel);
            }
        }
    }
    for channel in workers.all_to_all_joined(requests).0 {
        outward.entry((channel.from, CommId(channel.comm))).or_default().push(channel);
    }

    let mut pairing = Pairing::new(partition);
    for (channels, is_inward) in [(inward, true), (outward, false)] {
        for process in partition.processes() {
            super::collectives::in_order_of_start(process, |entry| {
                let (comm, skipped, end) = match entry {
                    Entry::Skipped((comm, count)) => (comm, count, NOWHERE),
                    Entry::Recorded(_, collective, end) => match collective.op {
                        CollectiveOp::Init | CollectiveOp::Finalize => return,
                        op => (collective.comm, u64::from(op != CollectiveOp::Neighbourhood), end),
                    },
                };
                for &channel in channels.get(&(process.0.rank.0, comm)).into_iter().flatten() {
                    match is_inward {
                        true => pairing.sink(Operation { channel, time: Nanos::MAX, skipped }, end),
                        false => {
                            pairing.source(Operation { channel, time: Nanos::MIN, skipped }, end)
                        }
                    }
                }
            });
        }
    }
    pairing.finish().0
}
