//! Waiting of one call for one other: in messages, one-sided epochs and neighbourhood collectives.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Epoch, Nanos, Segment};
use rustc_hash::FxHashMap;

use super::collector::Collector;
use super::wrong_order::SendTimes;
use crate::WaitKind;
use crate::matching::{OperationId, Pairs};
use crate::partition::{Call, Partition};

/// Whether `call` was still under way when `other` began. For a call that need not block, only that
/// shows that it waited.
#[inline]
fn spans_enter_of(call: Call, other: Call) -> bool {
    call.enter < other.enter && other.enter < call.leave
}

/// The start of a send, as it is told to the receiver's worker.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SendStart {
    call: Call,
    /// The [inset](laggard_model::Message::inset) of the send.
    inset: u32,
}

/// Finds late senders and late receivers, and checks the clocks.
pub(super) fn messages(
    partition: &Partition,
    pairs: &Pairs,
    collector: &mut Collector,
) -> SendTimes {
    let mut receivers = Receivers::new(partition);
    pairs.round_trip(
        partition.workers,
        collector,
        |send| {
            let message = &partition.timeline(send.thread).sends[send.index as usize];
            SendStart {
                call: partition.call(send.thread, message.start),
                inset: message.inset.into(),
            }
        },
        |collector, receive, send| receivers.find_late_sender(collector, receive, send),
        |collector, send, post| find_late_receiver(partition, collector, send, post),
    );
    receivers.send_times
}

struct Receivers<'a> {
    partition: &'a Partition<'a>,
    /// For a thread and a receive, the first probe that found its message. Only that one waits for it.
    first_probes: FxHashMap<(u32, u32), Segment>,
    send_times: SendTimes,
}

impl<'a> Receivers<'a> {
    fn new(partition: &'a Partition<'a>) -> Self {
        let mut first_probes = FxHashMap::default();
        for thread in partition.threads() {
            let last_first = partition.timeline(thread).probes.iter().rev();
            first_probes.extend(last_first.map(|probe| ((thread, probe.receive), probe.segment)));
        }
        Receivers { partition, first_probes, send_times: SendTimes::new(partition) }
    }

    /// Returns the call that posted the receive.
    #[inline(always)]
    fn find_late_sender(
        &mut self,
        collector: &mut Collector,
        receive: OperationId,
        send: SendStart,
    ) -> Call {
        let partition = self.partition;
        let message = &partition.timeline(receive.thread).receives[receive.index as usize];
        if message.completion != Segment::NONE {
            let call = partition.call(receive.thread, message.completion);
            if send.call.enter < call.enter {
                self.send_times.set(receive, send.call.enter);
            }
            let sent = send.call.enter + Nanos::from(send.inset);
            collector.violations.check(sent, call.leave - Nanos::from(message.inset));
            if message.blocks {
                collector.offer_pair(WaitKind::LateSender, call, send.call);
            }
        }
        if let Some(&probe) = self.first_probes.get(&(receive.thread, receive.index)) {
            let call = partition.call(receive.thread, probe);
            collector.offer_pair(WaitKind::LateSender, call, send.call);
        }
        partition.call(receive.thread, message.start)
    }
}

#[inline(always)]
fn find_late_receiver(
    partition: &Partition,
    collector: &mut Collector,
    send: OperationId,
    post: Call,
) {
    let message = &partition.timeline(send.thread).sends[send.index as usize];
    if message.blocks && message.completion != Segment::NONE {
        let call = partition.call(send.thread, message.completion);
        if spans_enter_of(call, post) {
            collector.offer_pair(WaitKind::LateReceiver, call, post);
        }
    }
}

/// The calls that opened an epoch and, if any did, closed it.
fn epoch_calls(partition: &Partition, id: OperationId) -> (Call, Option<Call>) {
    let Epoch { open, close, .. } = partition.timeline(id.thread).epochs[id.index as usize];
    let close = (close != Segment::NONE).then(|| partition.call(id.thread, close));
    (partition.call(id.thread, open), close)
}

/// An origin may wait for the target's `MPI_Win_post`, and the target for its `MPI_Win_complete`.
pub(super) fn epochs(partition: &Partition, pairs: &Pairs, collector: &mut Collector) {
    pairs.round_trip(
        partition.workers,
        collector,
        |exposure| epoch_calls(partition, exposure).0,
        |collector, access, post| {
            let (start, complete) = epoch_calls(partition, access);
            // A library may block in either call until the target has posted.
            for call in std::iter::once(start).chain(complete) {
                if spans_enter_of(call, post) {
                    collector.offer_pair(WaitKind::LatePost, call, post);
                }
            }
            // Nobody waits for a call that was entered at the beginning of time.
            complete.unwrap_or(Call { enter: Nanos::MIN, ..start })
        },
        |collector, exposure, complete| {
            if let (_, Some(wait)) = epoch_calls(partition, exposure) {
                collector.offer_pair(WaitKind::EarlyWait, wait, complete);
            }
        },
    );
}

pub(super) fn neighbours(partition: &Partition, pairs: &Pairs, collector: &mut Collector) {
    let collective_of =
        |id: OperationId| &partition.timeline(id.thread).collectives[id.index as usize];
    pairs.forward(
        partition.workers,
        |source| partition.call(source.thread, collective_of(source).start),
        |target, neighbour| {
            let collective = collective_of(target);
            if collective.blocks && collective.completion != Segment::NONE {
                let call = partition.call(target.thread, collective.completion);
                // A neighbour that came after this call had ended sent nothing, and was not waited for.
                if neighbour.enter <= call.leave {
                    collector.offer_pair(WaitKind::WaitAtNeighbourhood, call, neighbour);
                }
            }
        },
    );
}
