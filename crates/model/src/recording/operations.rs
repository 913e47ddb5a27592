//! Follows one rank's requests, and turns its calls into messages, collectives and epochs.

mod needs;

use std::collections::BTreeSet;
use std::mem::take;

use laggard_format::Handle;
use laggard_format::event::{ANY, Definition, Event, NO_RANK, Pattern};
use rustc_hash::FxHashMap;

use super::communicators::{Communicators, View, world_ranks};
use super::drafts::{self, Draft, Drafts, Spot};
use crate::window::Forgotten;
use crate::{
    Collective, CollectiveOp, CommId, Envelope, Epoch, EpochSide, Message, Rank, Segment, Skipped,
    Timeline,
};

/// Partitioned messages match only each other, so their tags get this bit, which no tag has.
const PARTITIONED: u32 = 1 << 31;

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

/// What a call's arguments ask for.
#[derive(Clone)]
enum Operation {
    Send { envelope: Envelope, bytes: u64, may_block: bool },
    Receive { view: View, peer: i32, tag: i32, mark: u32 },
    Collective(Collective),
}

/// An operation that has started.
#[derive(Clone)]
enum Started {
    Send { draft: u32, may_block: bool },
    Receive { draft: u32, view: View, peer: i32, tag: i32 },
    Collective { thread: u32, index: u32 },
}

/// What one use of a request handle stands for. A send-receive has two operations.
struct Pending {
    since: i64,
    /// The call that made it.
    call: Spot,
    operations: [Option<Started>; 2],
}

/// The communication of one rank.
pub(super) struct Operations<'a> {
    pub communicators: Communicators<'a>,
    world_size: u32,
    sends: Drafts,
    receives: Drafts,
    forgotten: Forgotten,
    /// Several requests can be open under one handle: those of finished sends share one.
    requests: FxHashMap<Handle, Vec<Pending>>,
    persistent: FxHashMap<Handle, Operation>,
    /// The calls that made the persistent requests, also those that have no operation.
    persistent_calls: FxHashMap<Handle, Spot>,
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
            forgotten: Forgotten::default(),
            requests: FxHashMap::default(),
            persistent: FxHashMap::default(),
            persistent_calls: FxHashMap::default(),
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
                    let may_block = matches!(event, Event::Send { .. });
                    asked[0] =
                        envelope.map(|envelope| Operation::Send { envelope, bytes: 0, may_block });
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
                    self.requests.entry(request).or_default().push(Pending {
                        since: at.leave,
                        call: (at.thread, at.segment),
                        operations,
                    });
                }
                Event::Persistent { request, partitioned } => {
                    sent = 0;
                    self.persistent_calls.insert(request, (at.thread, at.segment));
                    self.persist(request, asked[0].take().or(asked[1].take()), partitioned);
                }
                Event::Start { request } => {
                    let operation = self.persistent.get(&request).cloned();
                    sent = sent.saturating_add(operation.as_ref().map_or(0, Operation::payload));
                    let operations = self.start_all(&mut [operation, None], at, timelines);
                    self.requests.entry(request).or_default().push(Pending {
                        since: at.leave,
                        call: (at.thread, at.segment),
                        operations,
                    });
                }
                Event::Complete { request, peer, tag, bytes } => {
                    for started in self.take_request(request, at).into_iter().flatten() {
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
                for started in self.take_request(request, at).into_iter().flatten() {
                    self.draft(&started).into_iter().for_each(|draft| draft.is_real = false);
                }
            }
            Event::Release { request } => {
                self.persistent.remove(&request);
                self.persistent_calls.remove(&request);
                self.take_request(request, at);
            }
            Event::Ready { request } => {
                let pending = self.requests.get(&request).and_then(|open| open.last());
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

    fn persist(&mut self, request: Handle, mut operation: Option<Operation>, partitioned: bool) {
        match &mut operation {
            Some(Operation::Send { envelope, .. }) if partitioned => envelope.tag |= PARTITIONED,
            Some(Operation::Receive { mark, .. }) if partitioned => *mark = PARTITIONED,
            _ => {}
        }
        match operation {
            Some(operation) => self.persistent.insert(request, operation),
            None => self.persistent.remove(&request),
        };
    }

    /// The newest use of a handle from before this call. While the call was returning, another
    /// thread may already have got the handle again.
    #[inline]
    fn take_request(&mut self, request: Handle, at: At) -> [Option<Started>; 2] {
        let open = self.requests.get_mut(&request);
        let taken = open.and_then(|open| {
            Some(open.remove(open.iter().rposition(|pending| pending.since <= at.enter)?))
        });
        taken.map_or([None, None], |pending| pending.operations)
    }

    #[inline]
    fn start_all(
        &mut self,
        asked: &mut [Option<Operation>; 2],
        at: At,
        timelines: &mut impl Timelines,
    ) -> [Option<Started>; 2] {
        asked.each_mut().map(|operation| Some(self.start(operation.take()?, at, timelines)))
    }

    #[inline]
    fn start(&mut self, operation: Operation, at: At, timelines: &mut impl Timelines) -> Started {
        let draft = |envelope: Option<Envelope>, bytes| {
            let unknown = Envelope { comm: CommId(0), peer: Rank(0), tag: 0 };
            let (start, completion, thread) = (at.segment, Segment::NONE, at.thread);
            let message = Message {
                envelope: envelope.unwrap_or(unknown),
                start,
                completion,
                blocks: false,
                inset: Default::default(),
                bytes,
            };
            Draft { is_real: envelope.is_some(), message, thread, completer: thread, probe: None }
        };
        match operation {
            Operation::Send { envelope, bytes, may_block } => {
                let draft = self.sends.add(draft(Some(envelope), bytes), at.is_early);
                Started::Send { draft, may_block }
            }
            Operation::Receive { view, peer, tag, mark } => {
                let known = envelope(&view, peer, tag)
                    .map(|known| Envelope { tag: known.tag | mark, ..known });
                let probe = known
                    .filter(|_| !self.probed.is_empty())
                    .and_then(|known| self.probed.remove(&known));
                let draft = self.receives.add(Draft { probe, ..draft(known, 0) }, at.is_early);
                Started::Receive { draft, view, peer, tag }
            }
            Operation::Collective(collective) => {
                let list = &mut timelines.of(at.thread).collectives;
                list.push(Collective { start: at.segment, ..collective });
                Started::Collective { thread: at.thread, index: list.len() as u32 - 1 }
            }
        }
    }

    fn draft(&mut self, started: &Started) -> Option<&mut Draft> {
        match *started {
            Started::Send { draft, .. } => Some(&mut self.sends.all[draft as usize]),
            Started::Receive { draft, .. } => Some(&mut self.receives.all[draft as usize]),
            Started::Collective { .. } => None,
        }
    }

    /// A timeline refers only to its own segments. So a send or collective that another thread
    /// completes is left without its completion, and a receive moves to that thread.
    #[inline]
    fn complete(
        &mut self,
        started: Started,
        at: At,
        status: Option<(i32, i32, u64)>,
        timelines: &mut impl Timelines,
    ) {
        if !at.is_early {
            return self.note_completion(started, at, status, timelines);
        }
        self.note_completion(started.clone(), at, status, timelines);
        match started {
            Started::Send { draft, .. } => {
                self.sends.forget(draft, Skipped::Sends, &mut self.forgotten)
            }
            Started::Receive { draft, .. } => {
                self.receives.forget(draft, Skipped::Receives, &mut self.forgotten);
            }
            Started::Collective { thread, index } => {
                let list = &mut timelines.of(thread).collectives;
                let is_last = index as usize + 1 == list.len();
                list.pop_if(|_| is_last).inspect(|last| self.forgotten.add_collective(last));
            }
        }
    }

    #[inline(always)]
    fn note_completion(
        &mut self,
        started: Started,
        at: At,
        status: Option<(i32, i32, u64)>,
        timelines: &mut impl Timelines,
    ) {
        match started {
            Started::Send { draft, may_block } => {
                let draft = &mut self.sends.all[draft as usize];
                if draft.thread == at.thread {
                    (draft.message.completion, draft.message.blocks) =
                        (at.segment, at.blocks && may_block);
                }
            }
            Started::Receive { draft, view, peer, tag } => {
                let draft = &mut self.receives.all[draft as usize];
                (draft.message.completion, draft.message.blocks, draft.completer) =
                    (at.segment, at.blocks, at.thread);
                let Some((source, sent_tag, bytes)) = status else { return };
                draft.message.bytes = bytes;
                // What was posted counts before the status, which some libraries leave empty.
                let (peer, tag) =
                    (if peer < 0 { source } else { peer }, if tag < 0 { sent_tag } else { tag });
                if let Some(envelope) = envelope(&view, peer, tag).filter(|_| !draft.is_real) {
                    (draft.message.envelope, draft.is_real) = (envelope, true);
                    draft.probe = self.probed.remove(&envelope);
                }
            }
            Started::Collective { thread, index } if thread == at.thread => {
                let collective = &mut timelines.of(thread).collectives[index as usize];
                (collective.completion, collective.blocks) = (at.segment, at.blocks);
            }
            Started::Collective { .. } => {}
        }
    }

    /// How many sends and receives there are.
    pub fn messages(&self) -> usize {
        self.sends.all.len() + self.receives.all.len()
    }

    /// Hands the messages to the finished timelines.
    pub fn finish(&mut self, timelines: &mut [Timeline], main: usize) {
        take(&mut self.forgotten).enter_in(&mut timelines[main]);
        drafts::deliver(take(&mut self.sends.all), take(&mut self.receives.all), timelines);
    }
}

impl Operation {
    fn payload(&self) -> u64 {
        match self {
            Operation::Send { bytes, .. } => *bytes,
            Operation::Receive { .. } => 0,
            Operation::Collective(collective) => collective.bytes_sent,
        }
    }
}
