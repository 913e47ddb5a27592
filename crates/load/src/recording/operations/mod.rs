//! Turns one rank's calls into messages, collectives, epochs and one-sided accesses.
//!
//! The probe writes handles as they are. An operation is first [`Requested`] by a call's arguments,
//! then [`Started`], and then completed: by the same call, or by the one that is given its request.

mod counts;
mod cut;
mod ends;
mod open;
mod pending;
mod recent;
mod requests;
mod windows;

use std::collections::BTreeSet;
use std::mem::take;

use laggard_format::Handle;
use laggard_format::event::{ANY, Definition, Event, NO_RANK, Pattern, WindowAction};
use laggard_model::{
    Collective, CollectiveOp, CommId, Envelope, Epoch, EpochSide, Segment, Skipped, Timeline,
};
use rustc_hash::FxHashMap;

pub(super) use self::counts::OperationCounts;
use self::ends::{Both, Requested, Source, Started, Status};
pub(super) use self::pending::Delivery;
use self::pending::{CallRef, PendingMessages};
pub(super) use self::recent::RecentCollective;
use self::recent::RecentCollectives;
use self::requests::Requests;
use self::windows::{Payload, WindowPart, Windows};
use super::call_stream::SiteId;
use super::communicators::{CommView, Communicators, world_ranks};
use super::scale::Ticks;
use crate::window::EarlyOperations;

/// A call as its operations see it.
#[derive(Clone, Copy)]
pub(super) struct CallContext {
    pub thread: u32,
    pub segment: Segment,
    pub site: SiteId,
    /// Whether it waits for what it completes: not so a single test.
    pub blocks: bool,
    pub enter: Ticks,
    pub leave: Ticks,
    /// Whether it ended before the window, so that what it completes is only counted.
    pub is_early: bool,
}

impl CallContext {
    fn reference(self) -> CallRef {
        CallRef { thread: self.thread, segment: self.segment }
    }
}

/// The communication of one rank.
pub(super) struct Operations {
    pub communicators: Communicators,
    sends: PendingMessages,
    receives: PendingMessages,
    early_operations: EarlyOperations,
    pub counts: OperationCounts,
    /// How many calls have left something that later ones depend on, other than an open request.
    pub definitions: u64,
    requests: Requests,
    /// Receives that a matching probe has posted, and split collectives, by message and by file.
    split_operations: FxHashMap<Handle, Both<Started>>,
    /// The probe that last found a message with this envelope, which no receive has taken yet.
    probed: FxHashMap<Envelope, CallRef>,
    /// By window and whether it is an access, the thread and the index of each open epoch.
    epochs: FxHashMap<(CommId, bool), (u32, u32)>,
    windows: Windows,
    pub recent: RecentCollectives,
    /// Whether any operation was on a communicator whose members are not known.
    pub uses_unknown_communicator: bool,
    /// See [`Process::wildcards`](laggard_model::Process::wildcards).
    pub wildcards: BTreeSet<(CommId, Option<u32>)>,
}

/// The timelines of a rank's threads.
pub(super) trait ThreadTimelines {
    fn of(&mut self, thread: u32) -> &mut Timeline;
}

fn collective_op(pattern: Pattern) -> CollectiveOp {
    match pattern {
        Pattern::Init => CollectiveOp::Init,
        Pattern::Finalize => CollectiveOp::Finalize,
        Pattern::Barrier => CollectiveOp::Barrier,
        Pattern::AllToAll => CollectiveOp::AllToAll,
        Pattern::AllToSome => CollectiveOp::AllToSome,
        Pattern::OneToAll => CollectiveOp::OneToAll,
        Pattern::AllToOne => CollectiveOp::AllToOne,
        Pattern::Scan => CollectiveOp::Scan,
        Pattern::Neighbourhood => CollectiveOp::Neighbourhood,
        Pattern::Management => CollectiveOp::Management,
        Pattern::Fence => CollectiveOp::Fence,
        Pattern::FileIo => CollectiveOp::FileIo,
    }
}

fn unstarted_collective(view: &CommView, pattern: Pattern, root: i32) -> Collective {
    Collective {
        comm: view.id,
        op: collective_op(pattern),
        root: view.peer(root),
        start: Segment::NONE,
        completion: Segment::NONE,
        blocks: false,
        begin_after: 0,
        end_before: 0,
        bytes_sent: 0,
        bytes_received: 0,
    }
}

/// `None` for a wildcard, and for `MPI_PROC_NULL`.
fn envelope(view: &CommView, peer: i32, tag: i32) -> Option<Envelope> {
    Some(Envelope { comm: view.id, peer: view.peer(peer)?, tag: tag.try_into().ok()? })
}

fn note_gaps(call: CallContext, timeline: &mut Timeline) {
    if !call.is_early && timeline.calls_with_gaps.last() != Some(&call.segment) {
        timeline.calls_with_gaps.push(call.segment);
    }
}

/// What the results of a one-sided call say of its transfer.
fn one_sided_payload(results: &[Event]) -> Payload {
    let bytes = match results.first() {
        Some(&(Event::Sent { bytes } | Event::Received { bytes })) => bytes,
        _ => 0,
    };
    Payload { transfers: 1, bytes, has_gaps: results.contains(&Event::Gaps {}) }
}

fn sent_bytes(results: &[Event]) -> u64 {
    match results.first() {
        Some(&Event::Sent { bytes }) => bytes,
        _ => 0,
    }
}

impl Operations {
    pub fn new(communicators: Communicators) -> Self {
        Operations {
            communicators,
            sends: PendingMessages::default(),
            receives: PendingMessages::default(),
            early_operations: EarlyOperations::default(),
            counts: OperationCounts::default(),
            definitions: 0,
            requests: Requests::default(),
            split_operations: FxHashMap::default(),
            probed: FxHashMap::default(),
            epochs: FxHashMap::default(),
            windows: Windows::default(),
            recent: RecentCollectives::default(),
            uses_unknown_communicator: false,
            wildcards: BTreeSet::new(),
        }
    }

    fn view(&mut self, comm: Handle) -> Option<&CommView> {
        let view = self.communicators.get(comm);
        self.uses_unknown_communicator |= view.is_none();
        view
    }

    /// What a receive or a probe asks for, which is noted if that is any source.
    #[inline(always)]
    fn source(&mut self, comm: Handle, peer: i32, tag: i32) -> Option<Source> {
        let source = Source::new(self.view(comm)?, peer, tag);
        if peer == ANY {
            self.wildcards.insert((source.comm, source.tag));
        }
        Some(source)
    }

    fn note_origin(&mut self, made: Handle, call: CallContext) {
        if let Some(view) = self.communicators.get(made) {
            self.recent.origins.insert(view.id, call.site);
        }
    }

    /// The part of a window that a call names. `None` for `MPI_PROC_NULL`.
    fn window_part(&self, window: Handle, target: i32) -> Option<WindowPart> {
        let view = self.communicators.get(window)?;
        let target = if target == ANY { None } else { Some(view.peer(target)?) };
        Some(WindowPart { window: view.id, target })
    }

    /// Forgets the window locks and one-sided transfers, whose ends a pause may hide.
    pub fn forget_windows(&mut self) {
        self.windows = Windows::default();
        self.definitions += 1;
    }

    /// The same for all that is open, whose ends are lost or passed over.
    pub fn forget_open_requests(&mut self) {
        self.forget_windows();
        self.requests.open.clear();
        self.split_operations.clear();
        self.probed.clear();
    }

    /// Goes on as if just these operations had gone by before the window. A communicator goes by its place
    /// among those that the rank has had.
    pub fn start_after(&mut self, operations: &[Skipped]) {
        self.forget_open_requests();
        self.sends = PendingMessages::default();
        self.receives = PendingMessages::default();
        self.early_operations = EarlyOperations::default();
        self.recent = RecentCollectives {
            origins: take(&mut self.recent.origins),
            ..RecentCollectives::default()
        };
        for &own in operations {
            let Some(&comm) = self.communicators.order.get(own.comm().index()) else { continue };
            self.early_operations.add_all(own.with_comm(comm));
            if let Skipped::Collectives(_, count) = own {
                self.recent.skip(comm, count);
            }
        }
    }

    /// Applies a definition in a call.
    pub fn define(
        &mut self,
        definition: &Definition,
        call: CallContext,
        timelines: &mut impl ThreadTimelines,
    ) {
        self.definitions += 1;
        match *definition {
            Definition::Site { .. } => {}
            Definition::Communicator { comm, parent, tag, ref local, ref remote } => {
                self.communicators.make(comm, parent, tag, local, remote);
                self.note_origin(comm, call);
            }
            Definition::Neighbours { comm, ref sources } => {
                self.communicators.set_neighbours(comm, sources)
            }
            Definition::OpenEpoch { window, access, ref peers } => {
                let peers = world_ranks(peers, self.communicators.world_size);
                if let Some((window, peers)) = self.view(window).map(|view| view.id).zip(peers) {
                    let side = if access { EpochSide::Access } else { EpochSide::Exposure };
                    let epochs = &mut timelines.of(call.thread).epochs;
                    self.epochs.insert((window, access), (call.thread, epochs.len() as u32));
                    epochs.push(Epoch {
                        window,
                        side,
                        peers,
                        open: call.segment,
                        close: Segment::NONE,
                    });
                }
            }
        }
    }

    /// Applies a call's events, and gives the payload that it started. Unless the call has
    /// `has_returned`, its operations are started and no more.
    #[inline]
    pub fn apply(
        &mut self,
        events: &[Event],
        call: CallContext,
        has_returned: bool,
        timelines: &mut impl ThreadTimelines,
    ) -> u64 {
        // Most calls are one of these, which need little of what any call may.
        match *events {
            [Event::Complete { request, peer, tag, bytes }] => {
                let started = self.requests.take(request, call);
                self.complete_both(started, call, Some(Status { peer, tag, bytes }), timelines);
                0
            }
            [Event::Receive { comm, peer, tag }, Event::Request { request }] if peer != NO_RANK => {
                let source = self.source(comm, peer, tag);
                let receive = source.map(|source| {
                    self.start(Requested::Receive { source, tag_bits: 0 }, call, timelines)
                });
                self.requests.add(request, Both { outgoing: None, receive }, call);
                0
            }
            [Event::Send { comm, peer, tag }, Event::Sent { bytes }] if has_returned => {
                if let Some(envelope) = self.view(comm).and_then(|view| envelope(view, peer, tag)) {
                    let send =
                        Requested::Send { envelope, bytes, is_buffered: false, may_block: true };
                    let outgoing = Some(self.start(send, call, timelines));
                    self.complete_both(Both { outgoing, receive: None }, call, None, timelines);
                }
                bytes
            }
            _ => self.apply_any(events, call, has_returned, timelines),
        }
    }

    #[inline(never)]
    fn apply_any(
        &mut self,
        events: &[Event],
        call: CallContext,
        has_returned: bool,
        timelines: &mut impl ThreadTimelines,
    ) -> u64 {
        if let [Event::Access { window, target, action }, results @ ..] = events {
            let Some(part) = self.window_part(*window, *target) else {
                return sent_bytes(results);
            };
            return self.apply_one_sided(*action, part, results, call, timelines.of(call.thread));
        }
        let mut requested = Both::<Requested>::default();
        // What an earlier call started and this one goes on with.
        let mut continued: Option<Both<Started>> = None;
        let mut probed: Option<Source> = None;
        let mut status = None;
        let mut sent = 0u64;
        for &event in events {
            match event {
                Event::Send { comm, peer, tag } | Event::BufferedSend { comm, peer, tag } => {
                    let is_buffered = matches!(event, Event::BufferedSend { .. });
                    let envelope = self.view(comm).and_then(|view| envelope(view, peer, tag));
                    requested.outgoing = envelope.map(|envelope| Requested::Send {
                        envelope,
                        bytes: 0,
                        is_buffered,
                        may_block: !is_buffered,
                    });
                }
                Event::Receive { comm, peer, tag } => {
                    let source = self.source(comm, peer, tag).filter(|_| peer != NO_RANK);
                    requested.receive =
                        source.map(|source| Requested::Receive { source, tag_bits: 0 });
                    // A send-receive waits for its message, not for its receiver.
                    if let Some(Requested::Send { may_block, .. }) = &mut requested.outgoing {
                        *may_block = false;
                    }
                }
                Event::Probe { comm, peer, tag } => probed = self.source(comm, peer, tag),
                Event::Collective { comm, pattern, root } => {
                    let collective =
                        self.view(comm).map(|view| unstarted_collective(view, pattern, root));
                    requested.outgoing = collective.map(Requested::Collective);
                    if pattern == Pattern::Fence {
                        self.complete_transfers(comm, call, timelines);
                    }
                }
                Event::Sent { bytes } => {
                    sent = bytes;
                    match &mut requested.outgoing {
                        Some(Requested::Send { bytes, .. }) => *bytes = sent,
                        Some(Requested::Collective(collective)) => collective.bytes_sent = sent,
                        _ => {}
                    }
                }
                Event::Received { bytes } => {
                    if let Some(Requested::Collective(collective)) = &mut requested.outgoing {
                        collective.bytes_received = bytes;
                    }
                }
                Event::Status { peer, tag, bytes } => status = Some(Status { peer, tag, bytes }),
                Event::Matched { message } => {
                    let found = probed.take().zip(status.filter(|own| own.peer != NO_RANK));
                    let receive = found.map(|(source, status)| {
                        self.start_matched(source, status, call, timelines)
                    });
                    self.split_operations.insert(message, Both { outgoing: None, receive });
                }
                Event::SplitBegin { file } => {
                    let started = self.start_both(&mut requested, call, timelines);
                    self.split_operations.insert(file, started);
                }
                Event::ReceiveMatched { message: handle } | Event::SplitEnd { file: handle } => {
                    continued = self.split_operations.remove(&handle);
                }
                Event::Request { request } => {
                    let started = continued
                        .take()
                        .unwrap_or_else(|| self.start_both(&mut requested, call, timelines));
                    self.requests.add(request, started, call);
                }
                Event::Persistent { request, partitioned } => {
                    self.definitions += 1;
                    // The payload counts at each start.
                    sent = 0;
                    let operation = requested.outgoing.take().or(requested.receive.take());
                    self.requests.persist(request, operation, partitioned, call);
                    self.requests.set_gaps(request, events.contains(&Event::Gaps {}));
                }
                Event::Start { request } => {
                    if self.requests.with_gaps.contains(&request) {
                        note_gaps(call, timelines.of(call.thread));
                    }
                    let operation = self.requests.persistent.get(&request).copied();
                    sent = sent.saturating_add(operation.as_ref().map_or(0, Requested::payload));
                    let started = operation.map(|operation| self.start(operation, call, timelines));
                    self.requests.add(request, Both { outgoing: started, receive: None }, call);
                }
                Event::Complete { request, peer, tag, bytes } => {
                    let started = self.requests.take(request, call);
                    self.complete_both(started, call, Some(Status { peer, tag, bytes }), timelines);
                }
                _ => self.apply_rare(event, call, timelines),
            }
        }
        if let Some((source, status)) = probed.zip(status)
            && let Some(envelope) = self.found(source, status)
            && call.blocks
        {
            self.probed.entry(envelope).or_insert(call.reference());
        }
        // What no request took over is the call's own, blocking operation.
        let started = continued.unwrap_or_else(|| self.start_both(&mut requested, call, timelines));
        if has_returned {
            self.complete_both(started, call, status, timelines);
        }
        sent
    }

    /// Applies a one-sided call, and gives the payload that it sent.
    fn apply_one_sided(
        &mut self,
        action: WindowAction,
        part: WindowPart,
        results: &[Event],
        call: CallContext,
        timeline: &mut Timeline,
    ) -> u64 {
        let payload = one_sided_payload(results);
        self.windows.act(action, part, payload, call, timeline);
        if let [.., Event::Request { request }] = *results {
            let outgoing = Some(Started::Transfer { part, payload });
            self.requests.add(request, Both { outgoing, receive: None }, call);
        }
        sent_bytes(results)
    }

    /// Applies a call that completes all transfers on a window.
    fn complete_transfers(
        &mut self,
        window: Handle,
        call: CallContext,
        timelines: &mut impl ThreadTimelines,
    ) {
        if let Some(all) = self.window_part(window, ANY) {
            self.windows.complete(all, call, timelines.of(call.thread));
        }
    }

    fn apply_rare(
        &mut self,
        event: Event,
        call: CallContext,
        timelines: &mut impl ThreadTimelines,
    ) {
        match event {
            Event::Cancelled { request } => {
                self.requests.take(request, call).iter().for_each(|started| self.cancel(started));
            }
            Event::Release { request } => self.requests.release(request, call),
            Event::Ready { request } => {
                let latest_use = self.requests.open.get(&request).and_then(|uses| uses.last());
                match latest_use.and_then(|latest| latest.operations.outgoing.as_ref()) {
                    // A partitioned send really starts when its last partition is ready.
                    Some(&Started::Send { slot, .. }) => {
                        let send = &mut self.sends.all[slot as usize];
                        send.thread = call.thread;
                        send.message.start = call.segment;
                    }
                    // A spin on `MPI_Parrived` waits for the message as a probe does.
                    Some(&Started::Receive { slot, .. }) if call.blocks => {
                        self.receives.all[slot as usize].probe.get_or_insert(call.reference());
                    }
                    _ => {}
                }
            }
            Event::Duplicate { comm, parent } => {
                self.definitions += 1;
                self.communicators.duplicate(comm, parent);
                self.note_origin(comm, call);
            }
            Event::Gaps {} => note_gaps(call, timelines.of(call.thread)),
            Event::CloseEpoch { window, access } => {
                self.definitions += 1;
                if access {
                    self.complete_transfers(window, call, timelines);
                }
                let window = self.communicators.get(window).map(|view| view.id);
                let open = window.and_then(|window| self.epochs.remove(&(window, access)));
                if let Some((thread, index)) = open.filter(|&(thread, _)| thread == call.thread) {
                    timelines.of(thread).epochs[index as usize].close = call.segment;
                }
            }
            _ => {}
        }
    }

    /// What a pause has counted, if the event says so.
    pub fn skipped(&mut self, event: Event) -> Option<Skipped> {
        let skipped = match event {
            Event::SkippedSends { comm, peer, tag, count } => {
                Skipped::Sends(envelope(self.view(comm)?, peer, tag)?, count)
            }
            Event::SkippedReceives { comm, peer, tag, count } => {
                let envelope = envelope(self.view(comm)?, peer, tag)?;
                self.probed.remove(&envelope);
                Skipped::Receives(envelope, count)
            }
            Event::SkippedCollectives { comm, count } => {
                let comm = self.view(comm)?.id;
                self.recent.skip(comm, count);
                Skipped::Collectives(comm, count)
            }
            _ => return None,
        };
        self.counts.add(self.counts.present_block(), skipped);
        Some(skipped)
    }

    /// How many sends and receives there are.
    pub fn messages(&self) -> usize {
        self.sends.all.len() + self.receives.all.len()
    }

    /// Hands the messages to the finished timelines.
    pub fn finish(&mut self, timelines: &mut [Timeline], main: usize) {
        take(&mut self.early_operations).enter_in(&mut timelines[main]);
        pending::deliver(
            &take(&mut self.sends.all),
            &mut take(&mut self.receives.all),
            timelines,
            Delivery::Last,
        );
    }
}
