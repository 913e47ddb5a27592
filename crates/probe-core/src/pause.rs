//! Counts the communication that goes by while recording is paused.
//!
//! Messages and collectives are matched by their order, so those after a pause can be paired only if
//! the number of those within it is known. The frequent kinds of call are counted here. The others
//! are written as usual, for the reader to hide.

use laggard_format::Handle;
use laggard_format::event::{Event, NO_RANK, Pattern};
use rustc_hash::FxHashMap;

/// Operations that are matched in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum MatchingOrder {
    Sends { comm: Handle, peer: i32, tag: i32 },
    Receives { comm: Handle, peer: i32, tag: i32 },
    Collectives { comm: Handle },
}

/// A receive that was posted in the pause and is not complete.
#[derive(Debug, PartialEq, Eq)]
pub struct Posted {
    /// The site of the call that posted it.
    pub site: u32,
    /// What that call would have recorded.
    pub receive: Event,
    /// Its request.
    pub request: Handle,
    order: u64,
}

/// What one thread has skipped.
#[derive(Default)]
pub struct Skipped {
    counts: FxHashMap<MatchingOrder, u64>,
    receives: FxHashMap<Handle, Posted>,
    receives_posted: u64,
    /// How many sends of the pause are open under each handle.
    sends: FxHashMap<Handle, u64>,
}

impl Skipped {
    fn count(&mut self, channel: MatchingOrder) {
        *self.counts.entry(channel).or_default() += 1;
    }

    /// Counts what it can of a call, and leaves in `events` what must be written.
    pub fn absorb(&mut self, site: u32, events: &mut Vec<Event>) {
        use Event::*;
        if matches!(events[..], [.., Persistent { .. }]) {
            return;
        }
        // These have no part in matching.
        events.retain(|event| {
            !matches!(event, Sent { .. } | Received { .. } | Polled {} | Access { .. } | Gaps {})
        });
        match events[..] {
            [.., Failed {}] | [Probe { .. }, Status { .. }] => {}
            [Send { comm, peer, tag } | BufferedSend { comm, peer, tag }] => {
                self.count(MatchingOrder::Sends { comm, peer, tag });
            }
            [Send { comm, peer, tag } | BufferedSend { comm, peer, tag }, Request { request }] => {
                self.count(MatchingOrder::Sends { comm, peer, tag });
                *self.sends.entry(request).or_default() += 1;
            }
            [Receive { comm, .. }, Status { peer, tag, .. }]
            | [Probe { comm, .. }, Status { peer, tag, .. }, Matched { .. }] => {
                self.count(MatchingOrder::Receives { comm, peer, tag });
            }
            [Send { comm, peer: to, tag: sent }, Receive { .. }, Status { peer, tag, .. }] => {
                self.count(MatchingOrder::Sends { comm, peer: to, tag: sent });
                self.count(MatchingOrder::Receives { comm, peer, tag });
            }
            // Such requests share one handle, as finished sends do.
            [Receive { peer: NO_RANK, .. }, Request { request }] => {
                *self.sends.entry(request).or_default() += 1
            }
            [receive @ Receive { .. }, Request { request }] => {
                self.receives_posted += 1;
                self.receives.insert(
                    request,
                    Posted { site, receive, request, order: self.receives_posted },
                );
            }
            [Collective { comm, pattern, .. }] if pattern != Pattern::Finalize => {
                self.count(MatchingOrder::Collectives { comm });
            }
            _ => return events.retain(|&event| !self.absorb_completion(event)),
        }
        events.clear();
    }

    /// Whether the event ends a request that was started in the pause.
    fn absorb_completion(&mut self, event: Event) -> bool {
        let (Event::Complete { request, .. }
        | Event::Cancelled { request }
        | Event::Release { request }) = event
        else {
            return false;
        };
        if let Some(Posted { receive: Event::Receive { comm, peer, tag }, .. }) =
            self.receives.remove(&request)
        {
            match event {
                Event::Complete { peer, tag, .. } => {
                    self.count(MatchingOrder::Receives { comm, peer, tag })
                }
                Event::Release { .. } => self.count(MatchingOrder::Receives { comm, peer, tag }),
                _ => {}
            }
            return true;
        }
        let Some(open) = self.sends.get_mut(&request) else { return false };
        *open -= 1;
        if *open == 0 {
            self.sends.remove(&request);
        }
        true
    }

    /// Takes the counts, as the events that say them.
    pub fn take_counts(&mut self) -> impl Iterator<Item = Event> {
        self.counts.drain().map(|(channel, count)| match channel {
            MatchingOrder::Sends { comm, peer, tag } => {
                Event::SkippedSends { comm, peer, tag, count }
            }
            MatchingOrder::Receives { comm, peer, tag } => {
                Event::SkippedReceives { comm, peer, tag, count }
            }
            MatchingOrder::Collectives { comm } => Event::SkippedCollectives { comm, count },
        })
    }

    /// Takes the receives that are still open, in the order of their posting, and forgets the sends.
    pub fn take_open_receives(&mut self) -> Vec<Posted> {
        self.sends.clear();
        let mut receives: Vec<_> = self.receives.drain().map(|(_, posted)| posted).collect();
        receives.sort_by_key(|posted| posted.order);
        receives
    }
}

#[test]
fn a_wildcard_receive_counts_for_its_real_sender_and_an_open_one_is_kept() {
    let comm = Handle(1);
    let wildcard = Event::Receive { comm, peer: laggard_format::event::ANY, tag: 7 };
    let complete =
        |request| Event::Complete { request: Handle(request), peer: 3, tag: 7, bytes: 8 };
    let mut skipped = Skipped::default();
    let mut left_of = |events: &[Event]| {
        let mut events = events.to_vec();
        skipped.absorb(0, &mut events);
        events
    };
    assert_eq!(left_of(&[wildcard, Event::Request { request: Handle(10) }]), []);
    assert_eq!(left_of(&[wildcard, Event::Request { request: Handle(11) }]), []);
    // Request 9 is from before the pause.
    assert_eq!(left_of(&[complete(9), complete(10)]), [complete(9)]);
    assert!(skipped.take_counts().eq([Event::SkippedReceives { comm, peer: 3, tag: 7, count: 1 }]));
    assert!(skipped.take_open_receives().iter().map(|posted| posted.request).eq([Handle(11)]));
}
