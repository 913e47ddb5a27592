//! Late senders that another order of receives would have shortened: while the thread waited, a message
//! that it received only later had already been sent.

use laggard_model::{Nanos, Segment, Timeline, column};

use super::states::{Wait, Waits};
use crate::WaitKind;
use crate::matching::OperationId;
use crate::partition::Partition;

/// As a time of sending: not before the call that received the message.
const NOT_EARLY: Nanos = Nanos::MAX;
/// Receives mostly complete in order, so this many places are tried before a search.
const NEARBY_WAITS: usize = 3;

/// When the message of each receive was sent, if that was before the call that completed it.
#[derive(Default)]
pub(crate) struct SendTimes {
    times: Vec<Nanos>,
    /// Where each thread's receives begin.
    thread_starts: Vec<usize>,
}

impl SendTimes {
    pub(super) fn new(partition: &Partition) -> Self {
        let mut thread_starts = Vec::with_capacity(partition.threads().len());
        let mut count = 0;
        for thread in partition.threads() {
            thread_starts.push(count);
            count += partition.timeline(thread).receives.len();
        }
        SendTimes { times: column::filled(NOT_EARLY, count), thread_starts }
    }

    #[inline]
    pub(super) fn set(&mut self, receive: OperationId, time: Nanos) {
        self.times[self.thread_starts[receive.thread as usize] + receive.index as usize] = time;
    }

    /// For each wait, whether it is a late sender in the wrong order.
    pub fn wrong_order(self, partition: &Partition, waits: &Waits) -> Vec<bool> {
        let mut is_wrong = vec![false; waits.all.len()];
        let mut earliest_sends = Vec::new();
        for thread in partition.threads().filter(|&thread| !waits.of(thread).is_empty()) {
            let timeline = partition.timeline(thread);
            let own_waits = &waits.all[waits.of(thread)];
            let send_times = &self.times[self.thread_starts[thread as usize]..];
            find_earliest_sends(timeline, own_waits, send_times, &mut earliest_sends);

            // Going backwards, this is the earliest send of all that is received after the wait.
            let mut earliest = NOT_EARLY;
            let flagged = own_waits.iter().zip(&mut is_wrong[waits.of(thread)]);
            for ((wait, is_wrong), &sent) in flagged.zip(&earliest_sends[1..]).rev() {
                earliest = earliest.min(sent);
                *is_wrong = wait.kind == WaitKind::LateSender
                    && earliest < timeline.enter(Segment(wait.segment)) + wait.time;
            }
        }
        is_wrong
    }
}

/// Fills `earliest[k]` with the earliest send among the receives that complete after exactly k waits.
fn find_earliest_sends(
    timeline: &Timeline,
    waits: &[Wait],
    send_times: &[Nanos],
    earliest: &mut Vec<Nanos>,
) {
    earliest.clear();
    earliest.resize(waits.len() + 1, NOT_EARLY);
    let mut waits_before = 0;
    for (receive, &sent) in timeline.receives.iter().zip(send_times) {
        if sent != NOT_EARLY {
            waits_before = count_before(waits, receive.completion, waits_before);
            earliest[waits_before] = earliest[waits_before].min(sent);
        }
    }
}

/// The number of waits before a segment, which is probably `guess` or a little more.
#[inline]
fn count_before(waits: &[Wait], segment: Segment, guess: usize) -> usize {
    let mut nearby = guess..(guess + NEARBY_WAITS).min(waits.len() + 1);
    let found = nearby.find(|&count| {
        let is_after_last = count == 0 || waits[count - 1].segment < segment.0;
        is_after_last && waits.get(count).is_none_or(|next| next.segment >= segment.0)
    });
    found.unwrap_or_else(|| waits.partition_point(|wait| wait.segment < segment.0))
}
