//! Messages, epochs and neighbourhood collectives as channels.

use laggard_model::{
    CollectiveOp, CommId, Envelope, EpochSide, Message, Nanos, Segment, Skipped, Timeline,
};
use rustc_hash::FxHashMap;

use super::channels::{Channel, Operation, pair};
use super::{End, Entry, Links, Unmatched, in_order};
use crate::exchange::{Exchange, concatenate};
use crate::partition::Partition;

/// Stands in for the operation behind a count of skipped ones.
const NOWHERE: End = End { thread: 0, index: 0 };

fn completed(timeline: &Timeline, completion: Segment) -> Nanos {
    if completion == Segment::NONE { Nanos::MAX } else { timeline.leave(completion) }
}

pub(super) fn messages<E: Exchange>(partition: &Partition<E>) -> (Links, Unmatched) {
    let side = |is_send: bool| {
        partition.processes().flat_map(move |process| {
            let own = process.0.rank.0;
            let channel = move |Envelope { comm, peer, tag }| {
                let (from, to) = if is_send { (own, peer.0) } else { (peer.0, own) };
                Channel { comm: comm.0, tag, from, to }
            };
            let skipped = move |skipped| match (skipped, is_send) {
                (Skipped::Sends(envelope, n @ 1..), true)
                | (Skipped::Receives(envelope, n @ 1..), false) => {
                    Some(Operation { channel: channel(envelope), time: Nanos::MIN, skipped: n })
                }
                _ => None,
            };
            let list = move |t| if is_send { sends(t) } else { &t.receives[..] };
            in_order(process, list, |m| m.start, skipped).map(move |entry| match entry {
                Entry::Skipped(operation) => (operation, NOWHERE),
                Entry::Recorded(timeline, message, end) => {
                    let time = match is_send {
                        true => timeline.enter(message.start),
                        false => completed(timeline, message.completion),
                    };
                    (Operation { channel: channel(message.envelope), time, skipped: 0 }, end)
                }
            })
        })
    };
    pair(partition, side(true), side(false))
}

fn sends(timeline: &Timeline) -> &[Message] {
    &timeline.sends
}

pub(super) fn epochs<E: Exchange>(partition: &Partition<E>) -> (Links, Unmatched) {
    let (mut exposures, mut accesses) = (Vec::new(), Vec::new());
    for process in partition.processes() {
        let own = process.0.rank.0;
        for entry in in_order(process, |t| &t.epochs, |epoch| epoch.open, |_| None::<()>) {
            let Entry::Recorded(timeline, epoch, end) = entry else { continue };
            for peer in &epoch.peers {
                let (side, from, to, time) = match epoch.side {
                    EpochSide::Exposure => {
                        (&mut exposures, own, peer.0, timeline.enter(epoch.open))
                    }
                    EpochSide::Access => {
                        (&mut accesses, peer.0, own, completed(timeline, epoch.close))
                    }
                };
                let channel = Channel { comm: epoch.window.0, tag: 0, from, to };
                side.push((Operation { channel, time, skipped: 0 }, end));
            }
        }
    }
    pair(partition, exposures.into_iter(), accesses.into_iter())
}

/// Every collective on the communicator has a place in the order, since a count of skipped ones
/// does not tell their sort. What is unmatched here is reported with the other collectives.
pub(super) fn neighbours<E: Exchange>(partition: &Partition<E>) -> Links {
    type Channels = FxHashMap<(u32, CommId), Vec<Channel>>;
    let exchange = &partition.exchange;
    let is_used = |t: &Timeline| t.collectives.iter().any(|c| c.op == CollectiveOp::Neighbourhood);
    if !exchange.any(partition.threads().any(|thread| is_used(partition.timeline(thread)))) {
        return Links { sources: exchange.lists(), sinks: exchange.lists() };
    }

    let (mut inward, mut outward) = (Channels::default(), Channels::default());
    let mut requests = exchange.lists();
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
    for channel in concatenate(exchange.all_to_all(requests)) {
        outward.entry((channel.from, CommId(channel.comm))).or_default().push(channel);
    }

    let side = |channels: Channels| {
        let mut operations = Vec::new();
        for process in partition.processes() {
            let rank = process.0.rank.0;
            for entry in super::collectives::in_order_of_start(process) {
                let (comm, skipped, end) = match entry {
                    Entry::Skipped((comm, count)) => (comm, count, NOWHERE),
                    Entry::Recorded(_, collective, end) => match collective.op {
                        CollectiveOp::Init | CollectiveOp::Finalize => continue,
                        op => (collective.comm, u64::from(op != CollectiveOp::Neighbourhood), end),
                    },
                };
                for &channel in channels.get(&(rank, comm)).into_iter().flatten() {
                    let time = if channel.to == rank { Nanos::MAX } else { Nanos::MIN };
                    operations.push((Operation { channel, time, skipped }, end));
                }
            }
        }
        operations.into_iter()
    };
    pair(partition, side(outward), side(inward)).0
}
