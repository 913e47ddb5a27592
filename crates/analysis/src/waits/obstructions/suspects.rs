//! The calls that are long though nobody was late, and the ranks that each of them needs.

use laggard_model::{
    Access, Collective, CollectiveOp, CommId, LockMode, Message, Nanos, Rank, RegionKind, Segment,
};

use crate::matching::{CollectiveInstance, Collectives, OperationId};
use crate::partition::{Call, Partition};
use crate::transfers::MIN_LARGE_BYTES;
use crate::waits::Waits;

/// A shorter call is within the time that a message takes on an ordinary network.
const MIN_LONG_NANOS: Nanos = 50_000;
/// One-sided calls are far quicker, and wait for locks that are held briefly.
const MIN_LONG_ONE_SIDED_NANOS: Nanos = 5_000;
/// A call that locks all of a window has no suspects if that has more members. It would take ranks ×
/// ranks.
const MAX_SUSPECTED_MEMBERS: usize = 64;
const NOBODY: u32 = u32::MAX;

/// A call that took long after any wait for a late partner, or that shows how long a transfer takes.
#[derive(Clone, Copy)]
pub(super) struct LongCall {
    pub call: Call,
    /// When that wait ended, or else the enter.
    pub since: Nanos,
    /// The payload of all that it completes.
    pub bytes: u64,
    pub is_one_sided: bool,
    /// Whether any of that has a datatype with gaps.
    pub has_gaps: bool,
    /// The sender, if it receives one message from start to end, and completes nothing else.
    pub only_sender: Option<u32>,
}

/// What a suspect has to do for a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Sender,
    Receiver,
    Member,
    Target,
}

impl Part {
    /// Every part, at the index of its discriminant, which stands for it in plain data.
    pub const ALL: [Part; 4] = [Part::Sender, Part::Receiver, Part::Member, Part::Target];
}

/// A rank that a long call needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Suspect {
    /// An index into [`Suspects::calls`].
    pub call: usize,
    pub rank: u32,
    pub part: Part,
    /// The communicator or window.
    pub comm: CommId,
    /// The lock that the call needs on a target.
    pub lock: Option<LockMode>,
}

#[derive(Default)]
pub(super) struct Suspects {
    /// In the order of thread and time.
    pub calls: Vec<LongCall>,
    /// In the order of their calls.
    pub all: Vec<Suspect>,
}

/// One operation that a call completes, with one of the ranks that it needs.
struct Completion {
    segment: Segment,
    rank: u32,
    part: Part,
    comm: CommId,
    lock: Option<LockMode>,
    bytes: u64,
    has_gaps: bool,
    /// Whether the operation also started in this call.
    is_whole: bool,
}

/// The members of a non-blocking collective that one of them may have waited for.
struct LateMembers {
    id: OperationId,
    ranks: [u32; 2],
}

impl Suspects {
    /// All workers must call this together.
    pub fn find(partition: &Partition, collectives: &Collectives, waits: &Waits) -> Suspects {
        let mut suspects = Suspects::default();
        let late_members = late_members(partition, collectives);
        let mut late_members = &late_members[..];
        for thread in partition.threads() {
            let own = late_members.partition_point(|members| members.id.thread == thread);
            let mut finder = Finder { partition, waits, thread, completions: Vec::new() };
            finder.add_messages();
            finder.add_collectives(late_members.split_off(..own).unwrap_or_default());
            finder.add_accesses();
            finder.finish(&mut suspects);
        }
        suspects
    }
}

/// Finds the long calls of one thread.
struct Finder<'a> {
    partition: &'a Partition<'a>,
    waits: &'a Waits,
    thread: u32,
    completions: Vec<Completion>,
}

impl Finder<'_> {
    #[inline]
    fn lasts(&self, segment: Segment, least: Nanos) -> bool {
        let timeline = self.partition.timeline(self.thread);
        segment != Segment::NONE && timeline.leave(segment) - timeline.enter(segment) >= least
    }

    fn add_messages(&mut self) {
        let timeline = self.partition.timeline(self.thread);
        for send in timeline.sends.iter().filter(|send| !send.is_buffered) {
            if self.lasts(send.completion, MIN_LONG_NANOS) && self.waits_for(send) {
                self.add_message(send, Part::Receiver);
            }
        }
        for receive in timeline.receives.iter().filter(|receive| receive.blocks) {
            let shows_pace =
                receive.bytes >= MIN_LARGE_BYTES && receive.start == receive.completion;
            if shows_pace || self.lasts(receive.completion, MIN_LONG_NANOS) {
                self.add_message(receive, Part::Sender);
            }
        }
    }

    /// `MPI_Sendrecv` is not marked as blocking for its send, but does so for a large one.
    fn waits_for(&self, send: &Message) -> bool {
        send.blocks || send.start == send.completion && send.bytes >= MIN_LARGE_BYTES
    }

    fn add_message(&mut self, message: &Message, part: Part) {
        self.completions.push(Completion {
            segment: message.completion,
            rank: message.envelope.peer.0,
            part,
            comm: message.envelope.comm,
            lock: None,
            bytes: message.bytes,
            has_gaps: self.partition.timeline(self.thread).has_gaps(message.start),
            is_whole: message.start == message.completion,
        });
    }

    fn add_collectives(&mut self, late_members: &[LateMembers]) {
        let timeline = self.partition.timeline(self.thread);
        for LateMembers { id, ranks } in late_members {
            self.add_collective(&timeline.collectives[id.index as usize], *ranks);
        }
        let neighbours = &self.partition.process(self.thread).neighbours;
        if neighbours.is_empty() {
            return;
        }
        for collective in timeline.collectives.iter().filter(|own| is_nonblocking(own)) {
            if collective.op == CollectiveOp::Neighbourhood
                && let Some((_, ranks)) = neighbours.iter().find(|list| list.0 == collective.comm)
            {
                self.add_collective(collective, ranks.iter().map(|rank| rank.0));
            }
        }
    }

    fn add_collective(&mut self, collective: &Collective, ranks: impl IntoIterator<Item = u32>) {
        if !collective.blocks || !self.lasts(collective.completion, MIN_LONG_NANOS) {
            return;
        }
        // The bytes count once, with the first rank.
        let mut bytes = collective.bytes_sent.max(collective.bytes_received);
        for rank in ranks.into_iter().filter(|&rank| rank != NOBODY) {
            self.completions.push(Completion {
                segment: collective.completion,
                rank,
                part: Part::Member,
                comm: collective.comm,
                lock: None,
                bytes: std::mem::take(&mut bytes),
                has_gaps: self.partition.timeline(self.thread).has_gaps(collective.start),
                is_whole: false,
            });
        }
    }

    fn add_accesses(&mut self) {
        let partition = self.partition;
        for access in &partition.timeline(self.thread).accesses {
            if !self.lasts(access.segment, MIN_LONG_ONE_SIDED_NANOS) {
                continue;
            }
            if let Some(target) = access.target {
                self.add_access(access, target);
            } else if let Some(window) = partition.definitions.groups.communicator(access.window)
                && window.members.len() <= MAX_SUSPECTED_MEMBERS
            {
                window.members.iter().for_each(|&member| self.add_access(access, member));
            }
        }
    }

    fn add_access(&mut self, access: &Access, target: Rank) {
        self.completions.push(Completion {
            segment: access.segment,
            rank: target.0,
            part: Part::Target,
            comm: access.window,
            lock: access.lock,
            bytes: access.bytes,
            has_gaps: access.has_gaps,
            is_whole: false,
        });
    }

    fn finish(mut self, suspects: &mut Suspects) {
        self.completions.sort_by_key(|own| (own.segment, own.rank, own.part, own.comm));
        for completions in self.completions.chunk_by(|a, b| a.segment == b.segment) {
            let Some(long) = self.long_call(completions) else { continue };
            if long.is_long() {
                for &Completion { rank, part, comm, lock, .. } in completions {
                    let suspect = Suspect { call: suspects.calls.len(), rank, part, comm, lock };
                    if suspects.all.last() != Some(&suspect) {
                        suspects.all.push(suspect);
                    }
                }
            }
            suspects.calls.push(long);
        }
    }

    /// The call that has these completions, unless it is of no interest.
    fn long_call(&self, completions: &[Completion]) -> Option<LongCall> {
        let call = self.partition.call(self.thread, completions[0].segment);
        let waited = self.waits.in_call(self.thread, call.segment).map_or(0, |wait| wait.time);
        let long = LongCall {
            call,
            since: call.enter + waited,
            bytes: completions.iter().fold(0, |sum, own| sum.saturating_add(own.bytes)),
            is_one_sided: completions.iter().all(|own| own.part == Part::Target),
            has_gaps: completions.iter().any(|own| own.has_gaps),
            only_sender: match *completions {
                [Completion { part: Part::Sender, is_whole: true, rank, .. }] => Some(rank),
                _ => None,
            },
        };
        let path = self.partition.path(self.thread, call.segment);
        let is_recorded = self.partition.definitions.tree.kind(path) == RegionKind::Mpi;
        let shows_pace = long.only_sender.is_some() && long.bytes >= MIN_LARGE_BYTES;
        (is_recorded && (long.is_long() || shows_pace)).then_some(long)
    }
}

impl LongCall {
    fn is_long(&self) -> bool {
        let least = if self.is_one_sided { MIN_LONG_ONE_SIDED_NANOS } else { MIN_LONG_NANOS };
        self.call.leave - self.since >= least
    }
}

fn is_nonblocking(collective: &Collective) -> bool {
    collective.start != collective.completion && collective.completion != Segment::NONE
}

/// Those of this partition's non-blocking collectives, in order. All workers must call this together.
fn late_members(partition: &Partition, collectives: &Collectives) -> Vec<LateMembers> {
    let mut own = partition.threads().flat_map(|thread| &partition.timeline(thread).collectives);
    let mut all = Vec::new();
    if !partition.workers.any(own.any(is_nonblocking)) {
        return all;
    }
    let is_chosen = |id: OperationId| {
        let collective = &partition.timeline(id.thread).collectives[id.index as usize];
        is_nonblocking(collective) && collective.op != CollectiveOp::Neighbourhood
    };
    collectives.only(is_chosen).visit(partition, [NOBODY; 2], choose_members, |id, ranks| {
        all.push(LateMembers { id, ranks });
    });
    all.sort_unstable_by_key(|members| (members.id.thread, members.id.index));
    all
}

/// A member suspects the last that began to complete the operation before its own end. It also
/// suspects the next, which may have made progress in some other call.
fn choose_members(instance: &CollectiveInstance, chosen: &mut [[u32; 2]]) {
    let mut members: Vec<_> = instance.participants.iter().collect();
    members.sort_by_key(|member| member.completing);
    for (own, chosen) in instance.participants.iter().zip(chosen) {
        let (earlier, later) =
            members.split_at(members.partition_point(|member| member.completing < own.end));
        let others = [earlier.last(), later.first()];
        *chosen = others.map(|other| other.map_or(NOBODY, |member| member.start.rank));
    }
}
