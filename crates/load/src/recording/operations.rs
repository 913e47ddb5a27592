//! Turns one rank's calls into messages, collectives and epochs.

mod ends;
mod needs;
mod requests;

use std::collections::BTreeSet;
use std::mem::take;

use laggard_format::Handle;
use laggard_format::event::{ANY, Definition, Event, NO_RANK, Pattern};
use laggard_model::{
    Collective, CollectiveOp, CommId, Envelope, Epoch, EpochSide, Segment, Skipped, Timeline,
};
use rustc_hash::FxHashMap;

use self::ends::{Operation, Started};
use self::requests::Requests;
use super::communicators::{Communicators, View, world_ranks};
use super::drafts::{self, Drafts, Spot};
use crate::window::EarlyOperations;

/// A call as its operations see it. Times are ticks.
#[derive(Clone, Copy)]
pub(super) struct At {
    pub thread: u32,
    pub segment: Segment,
    pub blocks: bool,
    pub enter: i64,
    pub leave: i64,
    /// Whether it ended before the window, so that what it completes is only counted.
    pub is_early: bool,
}

/// The communication of one rank.
pub(super) struct Operations<'a> {
    pub communicators: Communicators<'a>,
    world_size: u32,
    sends: Drafts,
    receives: Drafts,
    early_operations: EarlyOperations,
    requests: Requests,
    /// Receives that a matching probe has posted, and split collectives, by message and by file.
    halves: FxHashMap<Handle, [Option<Started>; 2]>,
    /// The probe that last found a message with this envelope, which no receive has taken yet.
    probed: FxHashMap<Envelope, Spot>,
    epochs: FxHashMap<(CommId, bool), (u32, usize)>,
    /// Operations on communicators whose members are not known.
    pub unplaced: u64,
    pub wildcards: BTreeSet<(CommId, Option<u32>)>,
}

/// The timelines of a rank's threads.
pub(super) trait Timelines {
    fn of(&mut self, thread: u32) -> &mut Timeline;
}

fn pattern(pattern: Pattern) -> CollectiveOp {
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

fn envelope(view: &View, peer: i32, tag: i32) -> Option<Envelope> {
    Some(Envelope { comm: view.id, peer: view.peer(peer)?, tag: tag.try_into().ok()? })
}

impl<'a> Operations<'a> {
    pub fn new(communicators: Communicators<'a>, world_size: u32) -> Self {
        Operations {
            communicators,
            world_size,
            sends: Drafts::default(),
            receives: Drafts::default(),
            early_operations: EarlyOperations::default(),
            requests: Requests::default(),
            halves: FxHashMap::default(),
            probed: FxHashMap::default(),
            epochs: FxHashMap::default(),
            unplaced: 0,
            wildcards: BTreeSet::new(),
        }
    }

    fn view(&mut self, comm: Handle) -> Option<&View> {
        let view = self.communicators.get(comm);
        self.unplaced += u64::from(view.is_none());
        view
    }

    /// The communicator of a receive or a probe, which is noted if it takes from any source.
    fn source(&mut self, comm: Handle, peer: i32, tag: i32) -> Option<View> {
        let view = self.view(comm)?.clone();
        if peer == ANY {
            self.wildcards.insert((view.id, tag.try_into().ok()));
        }
        Some(view)
    }

    /// Applies a definition in a call.
    pub fn define(&mut self, definition: Definition, at: At, timelines: &mut impl Timelines) {
        match definition {
            Definition::Site { .. } => {}
            Definition::Communicator { comm, parent, tag, local, remote } => {
                self.communicators.make(comm, parent, tag, local, remote);
            }
            Definition::Neighbours { comm, sources } => {
                self.communicators.set_neighbours(comm, &sources)
            }
            Definition::OpenEpoch { window, access, peers } => {
                let peers = world_ranks(&peers, self.world_size);
                if let Some((window, peers)) = self.view(window).map(|view| view.id).zip(peers) {
                    let side = if access { EpochSide::Access } else { EpochSide::Exposure };
                    let epochs = &mut timelines.of(at.thread).epochs;
                    self.epochs.insert((window, access), (at.thread, epochs.len()));
                    epochs.push(Epoch {
                        window,
                        side,
                        peers,
                        open: at.segment,
                        close: Segment::NONE,
                    });
                }
            }
        }
    }

    /// Applies a call's events, and gives the payload that it started. Unless the call has
    /// `returned`, its operations are started and no more.
    #[inline]
    pub fn apply(
        &mut self,
        events: &[Event],
        at: At,
        returned: bool,
        timelines: &mut impl Timelines,
    ) -> u64 {
        let mut asked: [Option<Operation>; 2] = [None, None];
        let (mut sent, mut status, mut probe, mut taken) = (0u64, None, None, None);
        for &event in events {
            match event {
                Event::Send { comm, peer, tag } | Event::BufferedSend { comm, peer, tag } => {
                    let envelope = self.view(comm).and_then(|view| envelope(view, peer, tag));
                    let is_buffered = matches!(event, Event::BufferedSend { .. });
                    asked[0] = envelope.map(|envelope| Operation::Send {
                        envelope,
                        bytes: 0,
                        is_buffered,
                        may_block: !is_buffered,
                    });
                }
                Event::Receive { comm, peer, tag } => {
                    let view = self.source(comm, peer, tag).filter(|_| peer != NO_RANK);
                    asked[1] = view.map(|view| Operation::Receive { view, peer, tag, mark: 0 });
                    // A send-receive waits for its message, not for its receiver.
                    if let Some(Operation::Send { may_block, .. }) = &mut asked[0] {
                        *may_block = false;
                    }
                }
                Event::Probe { comm, peer, tag } => probe = self.source(comm, peer, tag),
                Event::Collective { comm, pattern: op, root } => {
                    asked[0] = self.view(comm).map(|view| {
                        Operation::Collective(Collective {
                            comm: view.id,
                            op: pattern(op),
                            root: view.peer(root),
                            start: Segment::NONE,
                            completion: Segment::NONE,
                            blocks: false,
                            begin_after: 0,
                            end_before: 0,
                            bytes_sent: 0,
                            bytes_received: 0,
                        })
                    });
                }
                Event::Sent { bytes } => {
                    sent = bytes;
                    match &mut asked[0] {
                        Some(Operation::Send { bytes, .. }) => *bytes = sent,
                        Some(Operation::Collective(collective)) => collective.bytes_sent = sent,
                        _ => {}
                    }
                }
                Event::Received { bytes } => {
                    if let Some(Operation::Collective(collective)) = &mut asked[0] {
                        collective.bytes_received = bytes;
                    }
                }
                Event::Status { peer, tag, bytes } => status = Some((peer, tag, bytes)),
                Event::Matched { message } => {
                    let found = probe.take().zip(status).filter(|(_, status)| status.0 != NO_RANK);
                    let started = found.map(|(view, (peer, tag, bytes))| {
                        let started = self.start(
                            Operation::Receive { view, peer, tag, mark: 0 },
                            at,
                            timelines,
                        );
                        if let Some(draft) = self.draft(&started) {
                            draft.message.bytes = bytes;
                            draft.probe =
                                draft.probe.or(at.blocks.then_some((at.thread, at.segment)));
                        }
                        started
                    });
                    self.halves.insert(message, [None, started]);
                }
                Event::ReceiveMatched { message } => taken = self.halves.remove(&message),
                Event::SplitBegin { file } => {
                    let started = self.start_all(&mut asked, at, timelines);
                    self.halves.insert(file, started);
                }
                Event::SplitEnd { file } => taken = self.halves.remove(&file),
                Event::Request { request } => {
                    let operations =
                        taken.take().unwrap_or_else(|| self.start_all(&mut asked, at, timelines));
                    self.requests.add(request, operations, at);
                }
                Event::Persistent { request, partitioned } => {
                    sent = 0;
                    let operation = asked[0].take().or(asked[1].take());
                    self.requests.persist(request, operation, partitioned, at);
                }
                Event::Start { request } => {
                    let operation = self.requests.persistent.get(&request).cloned();
                    sent = sent.saturating_add(operation.as_ref().map_or(0, Operation::payload));
                    let operations = self.start_all(&mut [operation, None], at, timelines);
                    self.requests.add(request, operations, at);
                }
                Event::Complete { request, peer, tag, bytes } => {
                    for started in self.requests.take(request, at).into_iter().flatten() {
                        self.complete(started, at, Some((peer, tag, bytes)), timelines);
                    }
                }
                _ => self.apply_rare(event, at, timelines),
            }
        }
        if let Some(envelope) =
            probe.zip(status).and_then(|(view, (peer, tag, _))| envelope(&view, peer, tag))
            && at.blocks
        {
            self.probed.entry(envelope).or_insert((at.thread, at.segment));
        }
        let started = taken.unwrap_or_else(|| self.start_all(&mut asked, at, timelines));
        for started in started.into_iter().flatten().filter(|_| returned) {
            self.complete(started, at, status, timelines);
        }
        sent
    }

    fn apply_rare(&mut self, event: Event, at: At, timelines: &mut impl Timelines) {
        match event {
            Event::Cancelled { request } => {
                for started in self.requests.take(request, at).into_iter().flatten() {
                    self.draft(&started).into_iter().for_each(|draft| draft.is_real = false);
                }
            }
            Event::Release { request } => self.requests.release(request, at),
            Event::Ready { request } => {
                let pending = self.requests.open.get(&request).and_then(|open| open.last());
                match pending.and_then(|pending| pending.operations[0].as_ref()) {
                    // A partitioned send really starts when its last partition is ready.
                    Some(&Started::Send { draft, .. }) => {
                        let draft = &mut self.sends.all[draft as usize];
                        (draft.thread, draft.message.start) = (at.thread, at.segment);
                    }
                    Some(&Started::Receive { draft, .. }) if at.blocks => {
                        self.receives.all[draft as usize]
                            .probe
                            .get_or_insert((at.thread, at.segment));
                    }
                    _ => {}
                }
            }
            Event::Duplicate { comm, parent } => self.communicators.duplicate(comm, parent),
            Event::CloseEpoch { window, access } => {
                let window = self.communicators.get(window).map(|view| view.id);
                let open = window.and_then(|window| self.epochs.remove(&(window, access)));
                if let Some((thread, index)) = open.filter(|open| open.0 == at.thread) {
                    timelines.of(thread).epochs[index].close = at.segment;
                }
            }
            _ => {}
        }
    }

    /// What a pause has counted, if the event says so.
    pub fn skipped(&mut self, event: Event) -> Option<Skipped> {
        Some(match event {
            Event::SkippedSends { comm, peer, tag, count } => {
                Skipped::Sends(envelope(self.view(comm)?, peer, tag)?, count)
            }
            Event::SkippedReceives { comm, peer, tag, count } => {
                let envelope = envelope(self.view(comm)?, peer, tag)?;
                self.probed.remove(&envelope);
                Skipped::Receives(envelope, count)
            }
            Event::SkippedCollectives { comm, count } => {
                Skipped::Collectives(self.view(comm)?.id, count)
            }
            _ => return None,
        })
    }

    /// How many sends and receives there are.
    pub fn messages(&self) -> usize {
        self.sends.all.len() + self.receives.all.len()
    }

    /// Hands the messages to the finished timelines.
    pub fn finish(&mut self, timelines: &mut [Timeline], main: usize) {
        take(&mut self.early_operations).enter_in(&mut timelines[main]);
        drafts::deliver(take(&mut self.sends.all), take(&mut self.receives.all), timelines);
    }
}
