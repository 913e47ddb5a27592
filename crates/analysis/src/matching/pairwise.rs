//! Puts messages, epochs and neighbourhood collectives on [channels](super::channels).

use laggard_model::{CollectiveOp, CommId, Envelope, EpochSide, Nanos, Segment, Timeline};
use rustc_hash::FxHashMap;

use super::channels::{Channel, ChannelOperation, PairCounts, Pairing};
use super::order::{self, CollectiveList, EpochList, Item, ReceiveList, SendList};
use super::pairs::{OperationId, Pairs};
use crate::partition::Partition;

/// Stands in for the operation behind a count of skipped ones. It is never looked at.
const SKIPPED: OperationId = OperationId { thread: 0, index: 0 };

fn completion_time(timeline: &Timeline, completion: Segment) -> Nanos {
    if completion == Segment::NONE { Nanos::MAX } else { timeline.leave(completion) }
}

/// Matches the messages to the ranks that are `wanted`. All workers must call this together.
pub(crate) fn messages_to(
    partition: &Partition,
    wanted: impl Fn(u32) -> bool,
) -> (Pairs, PairCounts) {
    // Times are slow to look up, and only serve to clear a channel of doubt.
    let (pairs, counts) = pair_messages::<false>(partition, &wanted);
    if !partition.workers.any(counts.doubtful > 0) {
        return (pairs, counts);
    }
    drop(pairs);
    pair_messages::<true>(partition, &wanted)
}

/// Without times, every send is taken to start before every receive completes.
fn pair_messages<const WITH_TIMES: bool>(
    partition: &Partition,
    wanted: &impl Fn(u32) -> bool,
) -> (Pairs, PairCounts) {
    let mut pairing = Pairing::new(partition);
    for (process, first_thread) in partition.processes().filter(|(own, _)| wanted(own.rank.0)) {
        let channel = |Envelope { comm, peer, tag }| Channel {
            comm: comm.0,
            tag,
            from: peer.0,
            to: process.rank.0,
        };
        order::for_each::<ReceiveList>(process, first_thread, |item| match item {
            Item::Recorded { timeline, operation: receive, id } => {
                let time = match WITH_TIMES {
                    true => completion_time(timeline, receive.completion),
                    false => Nanos::MAX,
                };
                pairing.add_target(ChannelOperation::recorded(channel(receive.envelope), time), id);
            }
            Item::Skipped { key, count, .. } => {
                pairing.add_target(ChannelOperation::skipped(channel(key), count), SKIPPED);
            }
        });
    }
    for (process, first_thread) in partition.processes() {
        let channel = |Envelope { comm, peer, tag }| Channel {
            comm: comm.0,
            tag,
            from: process.rank.0,
            to: peer.0,
        };
        order::for_each::<SendList>(process, first_thread, |item| match item {
            Item::Recorded { operation: send, .. } if !wanted(send.envelope.peer.0) => {}
            Item::Skipped { key, .. } if !wanted(key.peer.0) => {}
            Item::Recorded { timeline, operation: send, id } => {
                let time = if WITH_TIMES { timeline.enter(send.start) } else { Nanos::MIN };
                pairing.add_source(ChannelOperation::recorded(channel(send.envelope), time), id);
            }
            Item::Skipped { key, count, .. } => {
                pairing.add_source(ChannelOperation::skipped(channel(key), count), SKIPPED);
            }
        });
    }
    pairing.finish()
}

/// The source is the exposure epoch, since an access cannot go on before that has been opened.
pub(super) fn epochs(partition: &Partition) -> (Pairs, PairCounts) {
    let mut pairing = Pairing::new(partition);
    for side in [EpochSide::Access, EpochSide::Exposure] {
        for (process, first_thread) in partition.processes() {
            let own = process.rank.0;
            order::for_each::<EpochList>(process, first_thread, |item| {
                let Item::Recorded { timeline, operation: epoch, id } = item else { return };
                if epoch.side != side {
                    return;
                }
                let channel = |from, to| Channel { comm: epoch.window.0, tag: 0, from, to };
                for peer in &epoch.peers {
                    if side == EpochSide::Access {
                        let time = completion_time(timeline, epoch.close);
                        pairing
                            .add_target(ChannelOperation::recorded(channel(peer.0, own), time), id);
                    } else {
                        let time = timeline.enter(epoch.open);
                        pairing
                            .add_source(ChannelOperation::recorded(channel(own, peer.0), time), id);
                    }
                }
            });
        }
    }
    pairing.finish()
}

/// For a rank and a communicator, channels to or from its neighbours.
type NeighbourChannels = FxHashMap<(u32, CommId), Vec<Channel>>;

/// What stays unmatched here is counted with the other collectives.
pub(super) fn neighbours(partition: &Partition) -> Pairs {
    let workers = partition.workers;
    let mut collectives =
        partition.threads().flat_map(|thread| &partition.timeline(thread).collectives);
    if !workers.any(collectives.any(|collective| collective.op == CollectiveOp::Neighbourhood)) {
        return Pairs::empty(workers);
    }

    // A rank knows only whom it receives from, and tells those.
    let mut inward = NeighbourChannels::default();
    let mut requests = workers.empty_lists();
    for process in partition.processes {
        for (comm, neighbours) in &process.neighbours {
            // A rank can be a neighbour twice, as in a ring of two. The tag tells those apart.
            for (neighbour, tag) in neighbours.iter().zip(0..) {
                let channel = Channel { comm: comm.0, tag, from: neighbour.0, to: process.rank.0 };
                inward.entry((channel.to, *comm)).or_default().push(channel);
                requests[partition.owner(channel.from)].push(channel);
            }
        }
    }
    let mut outward = NeighbourChannels::default();
    for channel in workers.all_to_all_joined(requests).0 {
        outward.entry((channel.from, CommId(channel.comm))).or_default().push(channel);
    }

    let mut pairing = Pairing::new(partition);
    for_each_on_channels(partition, &inward, Nanos::MAX, |one, id| pairing.add_target(one, id));
    for_each_on_channels(partition, &outward, Nanos::MIN, |one, id| pairing.add_source(one, id));
    pairing.finish().0
}

/// Hands over each collective once for each of its rank's channels on that communicator.
///
/// A count of skipped collectives does not tell which were among neighbours. So every collective takes
/// a place on the channels, and all others count as skipped.
fn for_each_on_channels(
    partition: &Partition,
    channels: &NeighbourChannels,
    time: Nanos,
    mut take: impl FnMut(ChannelOperation, OperationId),
) {
    for (process, first_thread) in partition.processes() {
        order::for_each::<CollectiveList>(process, first_thread, |item| {
            let (comm, skipped, id) = match item {
                Item::Skipped { key, count, .. } => (key, count, SKIPPED),
                Item::Recorded { operation, .. } if operation.op.is_lifetime() => return,
                Item::Recorded { operation, id, .. } => {
                    (operation.comm, u64::from(operation.op != CollectiveOp::Neighbourhood), id)
                }
            };
            for &channel in channels.get(&(process.rank.0, comm)).into_iter().flatten() {
                take(ChannelOperation { channel, time, skipped }, id);
            }
        });
    }
}
