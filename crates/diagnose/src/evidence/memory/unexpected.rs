//! The queue of unexpected messages: those that were sent before their receives were posted.

use std::collections::BTreeMap;

use laggard_analysis::Partners;
use laggard_model::{Envelope, Nanos, PathId, Run};
use laggard_workers::Workers;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::evidence::amounts::first_max_by_key;

/// When the receive of a message that has none is posted.
const NEVER: Nanos = Nanos::MAX;

/// One rank's queue when it was longest.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct QueuePeak {
    pub receiver: u32,
    pub messages: u64,
    /// The rank that sent most of them.
    pub sender: u32,
    /// How many it sent.
    pub from_sender: u64,
    /// The median size of that rank's.
    pub median_bytes: u64,
    /// The call that sent that median one.
    pub call: Option<PathId>,
    /// Whether that call blocks.
    pub is_blocking: bool,
}

/// A message that is in its receiver's queue from `sent` until `posted`.
#[derive(Serialize, Deserialize)]
struct Queued {
    sent: Nanos,
    posted: Nanos,
    /// As the receiver sees it.
    envelope: Envelope,
    bytes: u64,
    call: Option<PathId>,
    is_blocking: bool,
}

/// The peak of each of the `receivers` that ever had a queue. This is collective.
pub(super) fn peaks(
    run: &Run,
    receivers: &FxHashSet<u32>,
    workers: &Workers,
) -> BTreeMap<u32, QueuePeak> {
    let partners = Partners::find(run, workers, &|rank| receivers.contains(&rank));
    let mut queues = collect_at_receivers(run, receivers, &partners, workers);
    let mut own_peaks = Vec::new();
    for (index, process) in run.processes.iter().enumerate() {
        let Some(mut queue) = queues.remove(&process.rank.0) else { continue };
        // Where receives lack their sends too, the pairing is in doubt, and a send that lacks its
        // receive may well have been received.
        let mut in_doubt = FxHashSet::default();
        for (thread, timeline) in process.threads.iter().enumerate() {
            let receives = timeline.receives.iter().zip(partners.of_receives(index, thread));
            let unmatched = receives.filter(|(_, send)| send.is_none());
            in_doubt.extend(unmatched.map(|(receive, _)| receive.envelope));
        }
        queue.retain(|message| message.posted != NEVER || !in_doubt.contains(&message.envelope));
        own_peaks.extend(peak(process.rank.0, queue));
    }
    // The input may lack a receiver, as when it was killed for its queue before it wrote anything.
    own_peaks.extend(queues.into_iter().filter_map(|(receiver, queue)| peak(receiver, queue)));
    workers.all_gather(own_peaks).into_iter().flatten().map(|peak| (peak.receiver, peak)).collect()
}

/// Hands each message that had to wait to the process that owns its receiver.
fn collect_at_receivers(
    run: &Run,
    receivers: &FxHashSet<u32>,
    partners: &Partners,
    workers: &Workers,
) -> FxHashMap<u32, Vec<Queued>> {
    let owners = workers.owners(run.processes.first().map(|process| process.rank.0));
    let mut outgoing = workers.one_for_each::<FxHashMap<u32, Vec<Queued>>>();
    for (index, process) in run.processes.iter().enumerate() {
        for (thread, timeline) in process.threads.iter().enumerate() {
            for (send, receive) in timeline.sends.iter().zip(partners.of_sends(index, thread)) {
                let receiver = send.envelope.peer.0;
                if !receivers.contains(&receiver) {
                    continue;
                }
                let message = Queued {
                    sent: timeline.enter(send.start),
                    posted: receive.map_or(NEVER, |receive| receive.started),
                    envelope: Envelope { peer: process.rank, ..send.envelope },
                    bytes: send.bytes,
                    call: timeline.activities[send.start.index()].path().ok(),
                    is_blocking: send.completion == send.start,
                };
                if message.sent < message.posted {
                    outgoing[owners.of(receiver)].entry(receiver).or_default().push(message);
                }
            }
        }
    }
    let mut queues = FxHashMap::<u32, Vec<Queued>>::default();
    for (receiver, mut messages) in workers.all_to_all(outgoing).into_iter().flatten() {
        queues.entry(receiver).or_default().append(&mut messages);
    }
    queues
}

fn peak(receiver: u32, mut queue: Vec<Queued>) -> Option<QueuePeak> {
    queue.sort_by_key(|message| message.sent);
    let time = time_of_peak(&queue)?;
    queue.retain(|message| (message.sent..message.posted).contains(&time));
    queue.sort_by_key(|message| (message.envelope.peer, message.bytes));
    let by_sender = queue.chunk_by(|a, b| a.envelope.peer == b.envelope.peer);
    let of_sender = first_max_by_key(by_sender, |messages| messages.len())?;
    let median = &of_sender[of_sender.len() / 2];
    Some(QueuePeak {
        receiver,
        messages: queue.len() as u64,
        sender: median.envelope.peer.0,
        from_sender: of_sender.len() as u64,
        median_bytes: median.bytes,
        call: median.call,
        is_blocking: median.is_blocking,
    })
}

/// When a queue, whose messages are in the order of sending, first was longest.
fn time_of_peak(queue: &[Queued]) -> Option<Nanos> {
    let mut postings: Vec<Nanos> = queue.iter().map(|message| message.posted).collect();
    postings.sort_unstable();
    let length_after = |&(index, message): &(usize, &Queued)| {
        index + 1 - postings.partition_point(|&posted| posted <= message.sent)
    };
    first_max_by_key(queue.iter().enumerate(), length_after).map(|(_, message)| message.sent)
}
