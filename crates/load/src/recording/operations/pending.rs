//! One rank's messages while it is replayed, and their way into its timelines.

use laggard_model::{Envelope, Message, Probe, Segment, Skipped, Timeline};
use rustc_hash::FxHashSet;

use crate::window::EarlyOperations;

/// A call on one of the rank's threads.
#[derive(Clone, Copy)]
pub(super) struct CallRef {
    pub thread: u32,
    pub segment: Segment,
}

/// One side of a message.
#[derive(Clone)]
pub(super) struct PendingMessage {
    /// Whether the envelope is known and the message was not cancelled.
    pub is_known: bool,
    pub message: Message,
    /// The thread that started it.
    pub thread: u32,
    pub completing_thread: u32,
    /// The call that waited for it without receiving it.
    pub probe: Option<CallRef>,
}

impl PendingMessage {
    /// Stands for the receive, not yet posted, of a message that a probe has found.
    pub fn probed(envelope: Envelope, probe: CallRef) -> PendingMessage {
        let message = Message {
            envelope,
            start: probe.segment,
            completion: Segment::NONE,
            blocks: false,
            is_buffered: false,
            inset: 0,
            bytes: 0,
        };
        let thread = probe.thread;
        PendingMessage {
            is_known: true,
            message,
            thread,
            completing_thread: thread,
            probe: Some(probe),
        }
    }
}

/// Which messages the timelines get.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::recording) enum Delivery {
    /// None, since only the segments are of interest.
    Nothing,
    /// All so far. The receives that are not complete may still become so.
    SoFar,
    Last,
}

/// A rank's sends, or its receives.
#[derive(Default)]
pub(super) struct PendingMessages {
    pub all: Vec<PendingMessage>,
    /// The slots of those that were over before the window. Until it opens, order does not matter.
    pub free_slots: Vec<u32>,
}

impl PendingMessages {
    /// Gives the message's slot.
    #[inline(always)]
    pub fn add(&mut self, pending: PendingMessage, is_early: bool) -> u32 {
        if let Some(slot) = self.free_slots.pop_if(|_| is_early) {
            self.all[slot as usize] = pending;
            return slot;
        }
        self.all.push(pending);
        self.all.len() as u32 - 1
    }

    /// Counts a message under the `key` of its envelope, and frees its slot.
    pub fn forget(
        &mut self,
        slot: u32,
        key: fn(Envelope, u64) -> Skipped,
        into: &mut EarlyOperations,
    ) {
        let pending = &mut self.all[slot as usize];
        if std::mem::take(&mut pending.is_known) {
            into.add(key(pending.message.envelope, 0));
        }
        self.free_slots.push(slot);
    }
}

/// Hands the messages to the finished timelines.
pub(super) fn deliver(
    sends: &[PendingMessage],
    receives: &mut Vec<PendingMessage>,
    timelines: &mut [Timeline],
    delivery: Delivery,
) {
    if delivery == Delivery::Nothing {
        return;
    }
    if let [only] = timelines {
        only.sends.reserve_exact(sends.len());
        only.receives.reserve_exact(receives.len());
    }
    for send in sends.iter().filter(|send| send.is_known) {
        timelines[send.thread as usize].sends.push(send.message);
    }
    if delivery == Delivery::Last
        && receives.iter().any(|receive| receive.message.completion == Segment::NONE)
    {
        doubt_uncompleted(receives);
    }
    deliver_receives(receives, timelines);
    for timeline in timelines {
        timeline.sends.sort_by_key(|send| send.start);
        timeline.probes.sort_by_key(|probe| probe.segment);
    }
}

fn deliver_receives(receives: &mut Vec<PendingMessage>, timelines: &mut [Timeline]) {
    receives.retain(|receive| receive.is_known);
    // One that changes threads starts in the segment that its new thread was in at the time.
    for receive in receives.iter_mut().filter(|own| own.completing_thread != own.thread) {
        let posted = timelines[receive.thread as usize].enter(receive.message.start);
        let times = &timelines[receive.completing_thread as usize].times;
        let segment = times.partition_point(|&time| time <= posted).saturating_sub(1);
        receive.message.start = Segment(segment as u32).min(receive.message.completion);
    }
    if !receives.is_sorted_by_key(|receive| receive.message.start) {
        receives.sort_by_key(|receive| receive.message.start);
    }
    for &PendingMessage { message, completing_thread, probe, .. } in &*receives {
        let timeline = &mut timelines[completing_thread as usize];
        if let Some(CallRef { segment, .. }) = probe.filter(|own| own.thread == completing_thread) {
            timeline.probes.push(Probe { segment, receive: timeline.receives.len() as u32 });
        }
        timeline.receives.push(message);
    }
}

/// A receive that never completed has taken a message only if a probe saw that, or if a later
/// receive with the same envelope has completed.
fn doubt_uncompleted(receives: &mut [PendingMessage]) {
    let mut completed_later = FxHashSet::default();
    for receive in receives.iter_mut().rev().filter(|receive| receive.is_known) {
        let envelope = receive.message.envelope;
        if receive.message.completion == Segment::NONE {
            receive.is_known = receive.probe.is_some() || completed_later.contains(&envelope);
        } else {
            completed_later.insert(envelope);
        }
    }
}
