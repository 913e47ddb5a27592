//! Starts and completes single operations.

use laggard_model::{Collective, CommId, Envelope, Message, Rank, Segment, Skipped};

use super::counts::Block;
use super::pending::PendingMessage;
use super::windows::{Payload, WindowPart};
use super::{CallContext, CommView, Operations, ThreadTimelines};

/// What a call's arguments ask for.
#[derive(Clone, Copy)]
pub(super) enum Requested {
    Send {
        envelope: Envelope,
        bytes: u64,
        is_buffered: bool,
        may_block: bool,
    },
    /// `tag_bits` are added to the envelope's tag.
    Receive {
        source: Source,
        tag_bits: u32,
    },
    Collective(Collective),
}

/// Whose messages a receive or a probe asks for.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub comm: CommId,
    /// `None` for any.
    pub peer: Option<Rank>,
    pub tag: Option<u32>,
}

impl Source {
    #[inline]
    pub fn new(view: &CommView, peer: i32, tag: i32) -> Source {
        Source { comm: view.id, peer: view.peer(peer), tag: tag.try_into().ok() }
    }

    #[inline]
    fn envelope(self) -> Option<Envelope> {
        Some(Envelope { comm: self.comm, peer: self.peer?, tag: self.tag? })
    }
}

/// An operation that has started. A `slot` is an index into the pending sends or receives.
#[derive(Clone, Copy)]
pub(super) enum Started {
    /// Its `block` is the one that it is counted in.
    Send {
        slot: u32,
        may_block: bool,
        block: Block,
    },
    Receive {
        slot: u32,
        source: Source,
        block: Block,
    },
    /// `number` counts those on its communicator.
    Collective {
        thread: u32,
        index: u32,
        number: u64,
    },
    Transfer {
        part: WindowPart,
        payload: Payload,
    },
}

/// The operations of one call or request. Only a send-receive has two.
#[derive(Clone, Copy)]
pub(super) struct Both<T> {
    /// A send or a collective, or whatever a persistent request does.
    pub outgoing: Option<T>,
    pub receive: Option<T>,
}

/// What an `MPI_Status` says.
#[derive(Clone, Copy)]
pub(super) struct Status {
    pub peer: i32,
    pub tag: i32,
    pub bytes: u64,
}

impl<T> Default for Both<T> {
    fn default() -> Self {
        Both { outgoing: None, receive: None }
    }
}

impl<T> Both<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.outgoing.iter().chain(&self.receive)
    }
}

impl Requested {
    pub fn payload(&self) -> u64 {
        match self {
            Requested::Send { bytes, .. } => *bytes,
            Requested::Receive { .. } => 0,
            Requested::Collective(collective) => collective.bytes_sent,
        }
    }
}

/// A message that starts in this call.
#[inline]
fn new_message(envelope: Option<Envelope>, call: CallContext) -> PendingMessage {
    PendingMessage {
        is_known: envelope.is_some(),
        message: Message {
            envelope: envelope.unwrap_or(Envelope { comm: CommId(0), peer: Rank(0), tag: 0 }),
            start: call.segment,
            completion: Segment::NONE,
            blocks: false,
            is_buffered: false,
            inset: 0,
            bytes: 0,
        },
        thread: call.thread,
        completing_thread: call.thread,
        probe: None,
    }
}

impl Operations {
    /// Starts what is requested, and leaves nothing there.
    #[inline]
    pub(super) fn start_both(
        &mut self,
        requested: &mut Both<Requested>,
        call: CallContext,
        timelines: &mut impl ThreadTimelines,
    ) -> Both<Started> {
        Both {
            outgoing: requested.outgoing.take().map(|own| self.start(own, call, timelines)),
            receive: requested.receive.take().map(|own| self.start(own, call, timelines)),
        }
    }

    #[inline(always)]
    pub(super) fn start(
        &mut self,
        operation: Requested,
        call: CallContext,
        timelines: &mut impl ThreadTimelines,
    ) -> Started {
        let block = self.counts.present_block();
        match operation {
            Requested::Send { envelope, bytes, is_buffered, may_block } => {
                let mut send = new_message(Some(envelope), call);
                send.message.bytes = bytes;
                send.message.is_buffered = is_buffered;
                self.counts.add(block, Skipped::Sends(envelope, 1));
                Started::Send { slot: self.sends.add(send, call.is_early), may_block, block }
            }
            Requested::Receive { source, tag_bits } => {
                let envelope =
                    source.envelope().map(|own| Envelope { tag: own.tag | tag_bits, ..own });
                let mut receive = new_message(envelope, call);
                if let Some(envelope) = envelope.filter(|_| !self.probed.is_empty()) {
                    receive.probe = self.probed.remove(&envelope);
                }
                envelope
                    .into_iter()
                    .for_each(|own| self.counts.add(block, Skipped::Receives(own, 1)));
                Started::Receive { slot: self.receives.add(receive, call.is_early), source, block }
            }
            Requested::Collective(collective) => {
                if !collective.op.is_lifetime() {
                    self.counts.add(block, Skipped::Collectives(collective.comm, 1));
                }
                let number = self.recent.add(&collective, call.site);
                let collectives = &mut timelines.of(call.thread).collectives;
                collectives.push(Collective { start: call.segment, ..collective });
                Started::Collective {
                    thread: call.thread,
                    index: collectives.len() as u32 - 1,
                    number,
                }
            }
        }
    }

    /// A matching probe takes its message out of the order of matching, and so posts the receive.
    pub(super) fn start_matched(
        &mut self,
        probed: Source,
        status: Status,
        call: CallContext,
        timelines: &mut impl ThreadTimelines,
    ) -> Started {
        let source = self.resolve(probed, status);
        let started = self.start(Requested::Receive { source, tag_bits: 0 }, call, timelines);
        if let Some(receive) = self.pending_message(&started) {
            receive.message.bytes = status.bytes;
            if call.blocks {
                receive.probe.get_or_insert(call.reference());
            }
        }
        started
    }

    /// Fills in the wildcards. What was asked for counts before the status, which some libraries leave
    /// empty.
    fn resolve(&self, source: Source, status: Status) -> Source {
        let peer = source.peer.or_else(|| self.communicators.peer(source.comm, status.peer));
        Source { peer, tag: source.tag.or(status.tag.try_into().ok()), ..source }
    }

    /// The envelope of the message that a receive or a probe has found.
    pub(super) fn found(&self, source: Source, status: Status) -> Option<Envelope> {
        self.resolve(source, status).envelope()
    }

    /// A message that is cancelled has no place in the order of matching.
    pub(super) fn cancel(&mut self, started: &Started) {
        let Some(pending) = self.pending_message(started).filter(|own| own.is_known) else {
            return;
        };
        pending.is_known = false;
        let envelope = pending.message.envelope;
        match *started {
            Started::Send { block, .. } => self.counts.remove(block, Skipped::Sends(envelope, 1)),
            Started::Receive { block, .. } => {
                self.counts.remove(block, Skipped::Receives(envelope, 1))
            }
            Started::Collective { .. } | Started::Transfer { .. } => {}
        }
    }

    pub(super) fn pending_message(&mut self, started: &Started) -> Option<&mut PendingMessage> {
        match *started {
            Started::Send { slot, .. } => Some(&mut self.sends.all[slot as usize]),
            Started::Receive { slot, .. } => Some(&mut self.receives.all[slot as usize]),
            Started::Collective { .. } | Started::Transfer { .. } => None,
        }
    }

    #[inline(always)]
    pub(super) fn complete_both(
        &mut self,
        started: Both<Started>,
        call: CallContext,
        status: Option<Status>,
        timelines: &mut impl ThreadTimelines,
    ) {
        for started in [&started.outgoing, &started.receive].into_iter().flatten() {
            self.complete(started, call, status, timelines);
            if call.is_early {
                self.count_as_early(started, timelines);
            }
        }
    }

    /// A timeline refers only to its own segments. So a send or collective that another thread
    /// completes is left without its completion, and a receive moves to that thread.
    #[inline(always)]
    fn complete(
        &mut self,
        started: &Started,
        call: CallContext,
        status: Option<Status>,
        timelines: &mut impl ThreadTimelines,
    ) {
        match *started {
            Started::Send { slot, may_block, .. } => {
                let send = &mut self.sends.all[slot as usize];
                if send.thread == call.thread {
                    send.message.completion = call.segment;
                    send.message.blocks = call.blocks && may_block;
                }
            }
            Started::Receive { slot, source, block } => {
                let receive = &mut self.receives.all[slot as usize];
                receive.message.completion = call.segment;
                receive.message.blocks = call.blocks;
                receive.completing_thread = call.thread;
                let Some(status) = status else { return };
                receive.message.bytes = status.bytes;
                if !receive.is_known
                    && let Some(envelope) = self.found(source, status)
                {
                    let receive = &mut self.receives.all[slot as usize];
                    receive.message.envelope = envelope;
                    receive.is_known = true;
                    self.counts.add(block, Skipped::Receives(envelope, 1));
                    receive.probe = self.probed.remove(&envelope);
                }
            }
            Started::Collective { thread, index, .. } if thread == call.thread => {
                let collective = &mut timelines.of(thread).collectives[index as usize];
                collective.completion = call.segment;
                collective.blocks = call.blocks;
            }
            Started::Transfer { part, payload } if call.blocks => {
                self.windows.note(part, payload, call, timelines.of(call.thread));
            }
            Started::Collective { .. } | Started::Transfer { .. } => {}
        }
    }

    /// Keeps only the count of an operation that was over before the window.
    fn count_as_early(&mut self, started: &Started, timelines: &mut impl ThreadTimelines) {
        let early = &mut self.early_operations;
        match *started {
            Started::Send { slot, .. } => self.sends.forget(slot, Skipped::Sends, early),
            Started::Receive { slot, .. } => self.receives.forget(slot, Skipped::Receives, early),
            Started::Transfer { .. } => {}
            Started::Collective { thread, index, .. } => {
                // Later ones are known by their index, so only the last can go.
                let collectives = &mut timelines.of(thread).collectives;
                let is_last = index as usize + 1 == collectives.len();
                if let Some(last) = collectives.pop_if(|_| is_last) {
                    early.add_collective(&last);
                }
            }
        }
    }
}
