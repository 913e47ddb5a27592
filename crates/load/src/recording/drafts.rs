//! One rank's messages while it is replayed, and their way into its timelines.

use laggard_model::{Envelope, Message, Probe, Segment, Skipped, Timeline};
use rustc_hash::FxHashSet;

use crate::window::EarlyOperations;

/// A place on one of the rank's threads.
pub(super) type Spot = (u32, Segment);

/// One side of a message.
pub(super) struct Draft {
    /// Whether the envelope is known and the message was not cancelled.
    pub is_real: bool,
    pub message: Message,
    pub thread: u32,
    /// The thread that completed it.
    pub completer: u32,
    pub probe: Option<Spot>,
}

/// A rank's sends, or its receives.
#[derive(Default)]
pub(super) struct Drafts {
    pub all: Vec<Draft>,
    /// The places of those that were over before the window. Until it opens, order does not matter.
    vacant: Vec<u32>,
}

impl Drafts {
    /// Gives the draft's place.
    #[inline]
    pub fn add(&mut self, draft: Draft, is_early: bool) -> u32 {
        if let Some(place) = self.vacant.pop_if(|_| is_early) {
            self.all[place as usize] = draft;
            return place;
        }
        self.all.push(draft);
        self.all.len() as u32 - 1
    }

    /// Counts a message of this `sort`, and frees its place.
    pub fn forget(
        &mut self,
        place: u32,
        sort: fn(Envelope, u64) -> Skipped,
        into: &mut EarlyOperations,
    ) {
        let draft = &mut self.all[place as usize];
        if std::mem::take(&mut draft.is_real) {
            into.add(sort(draft.message.envelope, 0));
        }
        self.vacant.push(place);
    }
}

/// Hands the messages to the finished timelines.
pub(super) fn deliver(mut sends: Vec<Draft>, mut receives: Vec<Draft>, timelines: &mut [Timeline]) {
    if let [only] = timelines {
        // With one thread, the drafts' memory serves for the messages.
        only.sends = sends.into_iter().filter(|d| d.is_real).map(|draft| draft.message).collect();
        sends = Vec::new();
    }
    for draft in sends.into_iter().filter(|draft| draft.is_real) {
        timelines[draft.thread as usize].sends.push(draft.message);
    }
    // A receive that never completed has taken a message only if a later one like it has too.
    let mut later = FxHashSet::default();
    if receives.iter().any(|draft| draft.message.completion == Segment::NONE) {
        for draft in receives.iter_mut().rev().filter(|draft| draft.is_real) {
            match draft.message.completion {
                Segment::NONE => {
                    draft.is_real = draft.probe.is_some() || later.contains(&draft.message.envelope)
                }
                _ => drop(later.insert(draft.message.envelope)),
            }
        }
    }
    receives.retain(|draft| draft.is_real);
    for draft in receives.iter_mut().filter(|draft| draft.completer != draft.thread) {
        let posted = timelines[draft.thread as usize].enter(draft.message.start);
        let then =
            timelines[draft.completer as usize].times.partition_point(|&time| time <= posted);
        draft.message.start = Segment(then.saturating_sub(1) as u32).min(draft.message.completion);
    }
    if !receives.is_sorted_by_key(|draft| draft.message.start) {
        receives.sort_by_key(|draft| draft.message.start);
    }
    for Draft { message, completer, probe, .. } in receives {
        let timeline = &mut timelines[completer as usize];
        if let Some((_, segment)) = probe.filter(|probe| probe.0 == completer) {
            timeline.probes.push(Probe { segment, receive: timeline.receives.len() as u32 });
        }
        timeline.receives.push(message);
    }
    for timeline in timelines {
        timeline.sends.sort_by_key(|send| send.start);
        timeline.probes.sort_by_key(|probe| probe.segment);
    }
}
