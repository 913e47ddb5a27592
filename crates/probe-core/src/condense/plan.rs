//! What a call that is not written means for the [unwritten](super::unwritten) communication.
//!
//! A plan names channels and requests by number, so that the plan of a call that repeats can be run
//! again with no look-up.

use std::hash::Hash;

use laggard_format::Handle;
use laggard_format::event::{ANY, Event, NO_RANK, Pattern, WindowAction};
use rustc_hash::FxHashMap;

use super::persistent::PersistentRequests;

/// Operations that are matched in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Channel {
    Sends {
        comm: Handle,
        peer: i32,
        tag: i32,
    },
    Receives {
        comm: Handle,
        peer: i32,
        tag: i32,
    },
    Collectives {
        comm: Handle,
    },
    /// What is counted here is never written.
    None,
}

impl Channel {
    /// A wildcard has none, and nor has `MPI_PROC_NULL`.
    pub fn of(operation: Event) -> Channel {
        match operation {
            Event::Send { comm, peer, tag } | Event::BufferedSend { comm, peer, tag }
                if peer >= 0 =>
            {
                Channel::Sends { comm, peer, tag }
            }
            Event::Receive { comm, peer, tag } if peer >= 0 && tag != ANY => {
                Channel::Receives { comm, peer, tag }
            }
            Event::Collective { comm, .. } => Channel::Collectives { comm },
            _ => Channel::None,
        }
    }

    /// The event that says that `count` operations were not written.
    pub fn skipped(self, count: u64) -> Option<Event> {
        match self {
            _ if count == 0 => None,
            Channel::Sends { comm, peer, tag } => {
                Some(Event::SkippedSends { comm, peer, tag, count })
            }
            Channel::Receives { comm, peer, tag } => {
                Some(Event::SkippedReceives { comm, peer, tag, count })
            }
            Channel::Collectives { comm } => Some(Event::SkippedCollectives { comm, count }),
            Channel::None => None,
        }
    }
}

/// Gives each key a number, under which its value is kept.
pub(super) struct Numbered<K, V> {
    numbers: FxHashMap<K, u32>,
    pub all: Vec<(K, V)>,
}

impl<K, V> Default for Numbered<K, V> {
    fn default() -> Self {
        Numbered { numbers: FxHashMap::default(), all: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash, V: Default> Numbered<K, V> {
    pub fn number(&mut self, key: K) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.all.push((key, V::default()));
            self.all.len() as u32 - 1
        })
    }

    #[inline(always)]
    pub fn value(&mut self, number: u32) -> &mut V {
        &mut self.all[number as usize].1
    }
}

/// What a call that may yet be written did with its operation.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Blocking,
    Request(Handle),
    Start(Handle),
    Persistent(Handle),
}

/// A call that may yet be written, but for its times.
#[derive(Clone, Copy)]
pub(super) struct Keepable {
    pub site: u32,
    pub form: Form,
    pub operation: Option<Event>,
    pub bytes: u64,
    pub channel: u32,
    /// The communicator, if it is a receive whose channel only its completion tells.
    pub wildcard: Option<Handle>,
}

impl Keepable {
    pub fn events(&self) -> Vec<Event> {
        let last = match self.form {
            Form::Start(request) => return vec![Event::Start { request }],
            Form::Blocking => None,
            Form::Request(request) => Some(Event::Request { request }),
            Form::Persistent(request) => Some(Event::Persistent { request, partitioned: false }),
        };
        let sent = (self.bytes > 0).then_some(Event::Sent { bytes: self.bytes });
        [self.operation, sent, last].into_iter().flatten().collect()
    }
}

/// One part of a plan. `call` is the number of a [`Keepable`].
#[derive(Clone, Copy)]
pub(super) enum Step {
    Count {
        channel: u32,
    },
    Collective {
        channel: u32,
        call: u32,
    },
    Open {
        request: u32,
        channel: u32,
        call: u32,
    },
    /// The event completes, cancels or frees the request.
    Close {
        request: u32,
        event: Event,
    },
    Persist {
        request: Handle,
        call: u32,
    },
    Lock {
        part: (Handle, i32),
        call: u32,
    },
    Unlock {
        part: (Handle, i32),
    },
}

/// Makes plans, and holds what their numbers stand for.
pub(super) struct Planner<Open> {
    /// With the operations that have been counted.
    pub channels: Numbered<Channel, u64>,
    /// With what is open under them.
    pub requests: Numbered<Handle, Open>,
    pub calls: Vec<Keepable>,
    pub steps: Vec<Step>,
}

impl<Open> Default for Planner<Open> {
    fn default() -> Self {
        Planner {
            channels: Numbered::default(),
            requests: Numbered::default(),
            calls: Vec::new(),
            steps: Vec::new(),
        }
    }
}

impl<Open: Default> Planner<Open> {
    /// Appends the steps of a call that has returned, or says that it must be written whole. With
    /// `is_shared`, other threads may use its requests.
    pub fn plan(
        &mut self,
        site: u32,
        events: &[Event],
        persistent: &PersistentRequests,
        is_shared: bool,
    ) -> Result<(), MustWrite> {
        use Event::*;
        let bytes = super::sent(events);
        match *events {
            [] | [.., Failed {}] => {}
            [Collective { pattern: Pattern::Finalize, .. }]
            | [.., Duplicate { .. }]
            | [.., Duplicate { .. }, Request { .. }]
            | [.., CloseEpoch { .. }]
            | [Send { .. }, Receive { .. }, .., Request { .. }] => return Err(MustWrite),
            [.., Persistent { partitioned, .. }] if partitioned || is_shared => {
                return Err(MustWrite);
            }
            [operation, .., Persistent { request, .. }] => {
                let call = self.keepable(site, Form::Persistent(request), Some(operation), bytes).0;
                self.steps.push(Step::Persist { request, call });
            }
            [Request { request }] => self.open(site, Form::Request(request), request, None, 0),
            [operation, .., Request { request }] => {
                self.open(site, Form::Request(request), request, Some(operation), bytes)
            }
            [send @ Send { .. }, Receive { comm, .. }, .., Status { peer, tag, .. }] => {
                self.count(send);
                self.count(Receive { comm, peer, tag });
            }
            [send @ (Send { .. } | BufferedSend { .. }), ..] => self.count(send),
            [Receive { comm, .. }, .., Status { peer, tag, .. }]
            | [.., Probe { comm, .. }, Status { peer, tag, .. }, Matched { .. }] => {
                self.count(Receive { comm, peer, tag })
            }
            [collective @ Collective { .. }, ..] => {
                let (call, channel) = self.keepable(site, Form::Blocking, Some(collective), bytes);
                self.steps.push(Step::Collective { channel, call });
            }
            [access @ Access { window, target, action }, ..] => match action {
                WindowAction::SharedLock | WindowAction::ExclusiveLock => {
                    let call = self.keepable(site, Form::Blocking, Some(access), 0).0;
                    self.steps.push(Step::Lock { part: (window, target), call });
                }
                WindowAction::Unlock => self.steps.push(Step::Unlock { part: (window, target) }),
                _ => {}
            },
            [Start { .. }, ..] => return self.plan_starts(site, events, persistent),
            _ => {
                for &event in events {
                    if let Complete { request, .. } | Cancelled { request } | Release { request } =
                        event
                    {
                        let request = self.requests.number(request);
                        self.steps.push(Step::Close { request, event });
                    }
                }
            }
        }
        Ok(())
    }

    fn plan_starts(
        &mut self,
        site: u32,
        events: &[Event],
        all: &PersistentRequests,
    ) -> Result<(), MustWrite> {
        let started = all.started_by(events);
        // Counts cannot tell their channels from others.
        if started.iter().any(|own| own.is_partitioned) {
            return Err(MustWrite);
        }
        for own in started {
            self.open(site, Form::Start(own.request), own.request, own.operation, own.bytes);
        }
        Ok(())
    }

    fn count(&mut self, operation: Event) {
        let channel = self.channels.number(Channel::of(operation));
        self.steps.push(Step::Count { channel });
    }

    fn open(
        &mut self,
        site: u32,
        form: Form,
        request: Handle,
        operation: Option<Event>,
        bytes: u64,
    ) {
        let (call, channel) = self.keepable(site, form, operation, bytes);
        let request = self.requests.number(request);
        self.steps.push(Step::Open { request, channel, call });
    }

    /// The numbers of a new [`Keepable`] and of its channel.
    fn keepable(
        &mut self,
        site: u32,
        form: Form,
        operation: Option<Event>,
        bytes: u64,
    ) -> (u32, u32) {
        let started = operation.filter(|_| !matches!(form, Form::Persistent(_)));
        let channel = self.channels.number(started.map_or(Channel::None, Channel::of));
        let wildcard = match started {
            Some(Event::Receive { comm, peer, tag }) if peer != NO_RANK => {
                (peer == ANY || tag == ANY).then_some(comm)
            }
            _ => None,
        };
        self.calls.push(Keepable { site, form, operation, bytes, channel, wildcard });
        (self.calls.len() as u32 - 1, channel)
    }
}

/// Later calls depend on more of a call than counts can say.
pub(super) struct MustWrite;
