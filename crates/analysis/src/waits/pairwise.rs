//! Waiting of one call for one other: in messages, one-sided epochs and neighbourhoods.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, Segment};
use rustc_hash::FxHashMap;

use super::{Found, SendTimes};
use crate::WaitKind;
use crate::matching::{End, Links};
use crate::partition::{Call, Partition};

/// The start of a send.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sent {
    sender: Call,
    inset: u32,
}

/// Whether a call that need not block was still under way when `other` began.
#[inline]
fn spans(call: Call, other: Call) -> bool {
    call.enter < other.enter && other.enter < call.leave
}

pub(super) fn messages(partition: &Partition, links: &Links, found: &mut Found) -> SendTimes {
    let send = |end: End| &partition.timeline(end.thread).sends[end.index as usize];
    let receive = |end: End| &partition.timeline(end.thread).receives[end.index as usize];
    // A message can be probed many times, but only the first probe waits for it.
    let mut probes = FxHashMap::default();
    for thread in partition.threads() {
        let all = partition.timeline(thread).probes.iter().rev();
        probes.extend(all.map(|probe| ((thread, probe.receive), probe.segment)));
    }
    let mut sent = SendTimes::new(partition);

    let started = |end: End| {
        let message = send(end);
        Sent { sender: partition.call(end.thread, message.start), inset: message.inset.into() }
    };
    let late_sender = |found: &mut Found, end: End, Sent { sender, inset }| {
        let message = receive(end);
        if message.completion != Segment::NONE {
            let call = partition.call(end.thread, message.completion);
            if sender.enter < call.enter {
                sent.set(end, sender.enter);
            }
            found
                .violations
                .check(sender.enter + Nanos::from(inset), call.leave - Nanos::from(message.inset));
            if message.blocks {
                found.offer_pair(WaitKind::LateSender, call, sender);
            }
        }
        if let Some(&probe) = probes.get(&(end.thread, end.index)) {
            found.offer_pair(WaitKind::LateSender, partition.call(end.thread, probe), sender);
        }
        partition.call(end.thread, message.start)
    };
    links.round_trip(partition.workers, found, started, late_sender, |found, end, receiver| {
        let message = send(end);
        if message.blocks && message.completion != Segment::NONE {
            let call = partition.call(end.thread, message.completion);
            if spans(call, receiver) {
                found.offer_pair(WaitKind::LateReceiver, call, receiver);
            }
        }
    });
    sent
}

pub(super) fn epochs(partition: &Partition, links: &Links, found: &mut Found) {
    let epoch = |end: End| &partition.timeline(end.thread).epochs[end.index as usize];
    let open = |end: End| partition.call(end.thread, epoch(end).open);
    let close = |end: End| {
        let close = epoch(end).close;
        (close != Segment::NONE).then(|| partition.call(end.thread, close))
    };
    // A library may block in either call of the access epoch until the target has posted.
    let late_post = |found: &mut Found, end, post| {
        for call in [Some(open(end)), close(end)].into_iter().flatten() {
            if spans(call, post) {
                found.offer_pair(WaitKind::LatePost, call, post);
            }
        }
        close(end).unwrap_or(Call { enter: Nanos::MIN, ..open(end) })
    };
    links.round_trip(partition.workers, found, open, late_post, |found, end, complete| {
        if let Some(call) = close(end) {
            found.offer_pair(WaitKind::EarlyWait, call, complete);
        }
    });
}

pub(super) fn neighbours(partition: &Partition, links: &Links, found: &mut Found) {
    let collective = |end: End| &partition.timeline(end.thread).collectives[end.index as usize];
    let started = |end: End| partition.call(end.thread, collective(end).start);
    links.forward(partition.workers, started, |end, neighbour| {
        let collective = collective(end);
        if collective.blocks && collective.completion != Segment::NONE {
            let call = partition.call(end.thread, collective.completion);
            // A neighbour that sends nothing need not be waited for.
            if neighbour.enter <= call.leave {
                found.offer_pair(WaitKind::WaitAtNeighbourhood, call, neighbour);
            }
        }
    });
}
