//! Late senders that a different order of receives would have shortened.

use laggard_model::{Nanos, Segment, column};

use super::Waits;
use crate::WaitKind;
use crate::matching::End;
use crate::partition::Partition;

/// When the message of each receive was sent, if that was before the call that completed it.
pub(crate) struct SendTimes {
    times: Vec<Nanos>,
    /// Where each thread's receives begin.
    starts: Vec<usize>,
}

impl SendTimes {
    pub(super) fn new(partition: &Partition) -> Self {
        let mut count = 0;
        let start = |thread| {
            let end = count + partition.timeline(thread).receives.len();
            std::mem::replace(&mut count, end)
        };
        let starts = partition.threads().map(start).collect();
        SendTimes { times: column::filled(Nanos::MAX, count), starts }
    }

    #[inline]
    pub(super) fn set(&mut self, receive: End, time: Nanos) {
        self.times[self.starts[receive.thread as usize] + receive.index as usize] = time;
    }

    /// For each wait, whether it is a late sender after which the thread receives a message that
    /// was sent earlier.
    pub fn wrong_order(self, partition: &Partition, waits: &Waits) -> Vec<bool> {
        let mut is_wrong = vec![false; waits.all.len()];
        let mut earliest = Vec::new();
        for thread in partition.threads().filter(|&thread| !waits.of(thread).is_empty()) {
            let (timeline, own) = (partition.timeline(thread), &waits.all[waits.of(thread)]);
            // The earliest send among the receives that complete after exactly so many waits.
            earliest.clear();
            earliest.resize(own.len() + 1, Nanos::MAX);
            let mut before = 0;
            for (message, &sent) in
                timeline.receives.iter().zip(&self.times[self.starts[thread as usize]..])
            {
                if sent == Nanos::MAX {
                    continue;
                }
                let call = message.completion.0;
                let fits = |count: &usize| {
                    own.get(count.wrapping_sub(1)).map_or(*count == 0, |wait| wait.segment < call)
                        && own.get(*count).is_none_or(|wait| wait.segment >= call)
                };
                let nearby = (before..before + 3).find(fits);
                before = nearby.unwrap_or_else(|| own.partition_point(|wait| wait.segment < call));
                earliest[before] = earliest[before].min(sent);
            }
            let mut later = Nanos::MAX;
            let flags = own.iter().zip(&mut is_wrong[waits.of(thread)]);
            for ((wait, is_wrong), &sent) in flags.zip(&earliest[1..]).rev() {
                later = later.min(sent);
                *is_wrong = wait.kind == WaitKind::LateSender
                    && later < timeline.enter(Segment(wait.segment)) + wait.time;
            }
        }
        is_wrong
    }
}
