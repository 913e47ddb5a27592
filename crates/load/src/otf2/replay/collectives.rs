//! Collective operations, collective I/O and one-sided epochs.
//!
//! While a rank is loaded, a collective's `begin_after` and `end_before` hold the times of its
//! records, since the call's leave is not known yet.

use laggard_model::{Collective, CollectiveOp, Epoch, EpochSide, Nanos, Segment};
use laggard_otf2::codes::collective as code;

use super::Replay;
use super::loose_ends::NO_COMM;
use super::requests::{Kind, Request};
use super::stack::Call;
use crate::otf2::communicators::{Comm, WORLD};
use crate::otf2::problems::Problem;
use crate::otf2::regions::Role;

/// What the record at the end of a collective says.
pub(super) struct Operation {
    pub(super) op: u8,
    pub(super) root: u32,
    pub(super) sent: u64,
    pub(super) received: u64,
}

/// The pattern of an operation with this OTF2 code.
pub fn pattern(op: u8, on_window: bool) -> CollectiveOp {
    match op {
        code::BARRIER if on_window => CollectiveOp::Fence,
        code::BARRIER => CollectiveOp::Barrier,
        code::BCAST | code::SCATTER | code::SCATTERV => CollectiveOp::OneToAll,
        code::GATHER | code::GATHERV | code::REDUCE => CollectiveOp::AllToOne,
        code::SCAN | code::EXSCAN => CollectiveOp::Scan,
        code::ALLTOALLV | code::ALLTOALLW => CollectiveOp::AllToSome,
        code::ALLGATHER..=code::ALLREDUCE | code::REDUCE_SCATTER | code::REDUCE_SCATTER_BLOCK => {
            CollectiveOp::AllToAll
        }
        _ => CollectiveOp::Management,
    }
}

/// A collective of which only the start is known.
fn started(call: Call, time: Nanos) -> Collective {
    let among_neighbours = call.role == Role::Neighbourhood;
    Collective {
        comm: NO_COMM,
        op: if among_neighbours { CollectiveOp::AllToSome } else { CollectiveOp::Management },
        root: None,
        start: call.segment,
        completion: Segment::NONE,
        blocks: false,
        begin_after: time,
        end_before: Nanos::MAX,
        bytes_sent: 0,
        bytes_received: 0,
    }
}

impl Replay<'_, '_> {
    /// Only some tracers write records for `MPI_Init` and `MPI_Finalize`, so the call itself counts.
    #[cold]
    pub(super) fn join_world(&mut self, op: CollectiveOp, segment: Segment) {
        let first = if op == CollectiveOp::Init { &mut self.init } else { &mut self.finalize };
        if first.is_none() {
            *first = Some(segment);
            let whole =
                Collective { completion: segment, blocks: true, ..started(self.call(), self.now) };
            self.timeline.collectives.push(Collective { comm: WORLD, op, ..whole });
        }
    }

    /// The communicator, if it is one of MPI's and this rank is in it.
    fn member_of<'c>(&mut self, comm: Option<&'c Option<Comm>>) -> Option<&'c Comm> {
        match comm {
            Some(None) => return None,
            Some(Some(comm)) if comm.contains(self.rank) => return Some(comm),
            _ => self.note(Problem::Undefined),
        }
        None
    }

    pub(super) fn begin_collective(&mut self) {
        self.begun = self.current_segment().map(|segment| (segment, self.now));
    }

    pub(super) fn end_collective(
        &mut self,
        comm: Option<&Option<Comm>>,
        operation: Operation,
        on_window: bool,
    ) {
        let begun = self.begun.take();
        let Some(comm) = self.member_of(comm) else { return };
        let call = self.call();
        if matches!(call.role, Role::Init | Role::Finalize) {
            return;
        }
        let begin = match begun {
            Some((segment, time)) if segment == call.segment => time,
            _ => self.timeline.enter(call.segment),
        };
        self.totals.add_bytes(call.function, operation.sent);
        let collective = self.completed(started(call, begin), comm, operation, on_window);
        self.timeline.collectives.push(collective);
    }

    fn completed(
        &mut self,
        start: Collective,
        comm: &Comm,
        Operation { op, root, sent, received }: Operation,
        on_window: bool,
    ) -> Collective {
        let call = self.call();
        let op =
            if start.op == CollectiveOp::AllToSome { start.op } else { pattern(op, on_window) };
        let is_rooted = matches!(op, CollectiveOp::OneToAll | CollectiveOp::AllToOne);
        Collective {
            comm: comm.id,
            op,
            root: comm.root(root, self.rank).filter(|_| is_rooted),
            completion: call.segment,
            blocks: call.role.blocks(),
            end_before: self.now,
            bytes_sent: sent,
            bytes_received: received,
            ..start
        }
    }

    pub(super) fn start_collective(&mut self, id: u64) {
        let call = self.call();
        self.open_request(id, Kind::Collective, self.timeline.collectives.len(), call);
        self.timeline.collectives.push(started(call, self.now));
    }

    pub(super) fn complete_collective(&mut self, comm: u32, operation: Operation, id: u64) {
        let index = match self.requests.remove(id) {
            Some(Request { kind: Kind::Collective, index, function, .. }) => {
                self.totals.add_bytes(function, operation.sent);
                index as usize
            }
            _ => {
                let (index, call) = (self.timeline.collectives.len(), self.call());
                self.started_elsewhere(id, Kind::Collective, index);
                let enter = self.timeline.enter(call.segment);
                self.timeline.collectives.push(started(call, enter));
                index
            }
        };
        match self.member_of(self.tables.communicators.comms.get(comm)) {
            Some(comm) => {
                let start = self.timeline.collectives[index];
                self.timeline.collectives[index] = self.completed(start, comm, operation, false);
            }
            None => self.state.loose_ends.has_placeholders = true,
        }
    }

    pub(super) fn begin_transfer(&mut self, file: u32, bytes: u64, operation: u64) {
        let Some(comm) = self.member_of(self.tables.communicators.files.get(file)) else { return };
        let start = started(self.call(), self.now);
        self.transfers.insert((file, operation), self.timeline.collectives.len() as u32);
        self.timeline.collectives.push(Collective {
            comm: comm.id,
            op: CollectiveOp::FileIo,
            bytes_sent: bytes,
            bytes_received: bytes,
            ..start
        });
    }

    pub(super) fn complete_transfer(&mut self, file: u32, operation: u64) {
        if let Some(index) = self.transfers.remove(&(file, operation)) {
            let call = self.call();
            let transfer = &mut self.timeline.collectives[index as usize];
            transfer.completion = call.segment;
            (transfer.blocks, transfer.end_before) = (call.role.blocks(), self.now);
        }
    }

    /// The record is the same in all four calls, so the call's name tells what it means.
    pub(super) fn synchronise_group(&mut self, id: u32, group: u32) {
        let tables = &self.tables.communicators;
        let Some(window) = self.member_of(tables.windows.get(id)) else { return };
        let call = self.call();
        let exposes = matches!(call.role, Role::WinPost | Role::WinWait | Role::WinTest);
        match (call.role, tables.groups.get(group)) {
            (Role::WinPost | Role::WinStart, Some(Some(group))) => {
                self.epochs.insert((id, exposes), self.timeline.epochs.len());
                self.timeline.epochs.push(Epoch {
                    window: window.id,
                    side: if exposes { EpochSide::Exposure } else { EpochSide::Access },
                    peers: tables.members(group),
                    open: call.segment,
                    close: Segment::NONE,
                });
            }
            (Role::WinPost | Role::WinStart, _) => self.note(Problem::Undefined),
            (Role::WinComplete | Role::WinWait | Role::WinTest, _) => {
                if let Some(index) = self.epochs.remove(&(id, exposes)) {
                    self.timeline.epochs[index].close = call.segment;
                }
            }
            _ => {}
        }
    }
}
