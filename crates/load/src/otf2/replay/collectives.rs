//! Collective operations, collective I/O and one-sided epochs.
//!
//! While a rank is loaded, a collective's `begin_after` and `end_before` hold the times of its
//! records, since the call's leave is not known yet.

use laggard_model::{Collective, CollectiveOp, Epoch, EpochSide, Nanos, Segment, TraceProblem};

use super::Replay;
use super::loose_ends::NO_COMM;
use super::requests::{Request, RequestKind};
use super::stack::Call;
use crate::otf2::communicators::{Comm, WORLD};
use crate::otf2::conventions::{RegionRole, pattern};

/// What the record at the end of a collective says.
pub(super) struct CollectiveRecord {
    pub(super) op: u8,
    pub(super) root: u32,
    pub(super) sent: u64,
    pub(super) received: u64,
}

/// A collective of which only the start is known.
fn started(call: Call, time: Nanos) -> Collective {
    let among_neighbours = call.role == RegionRole::Neighbourhood;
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
            _ => self.note(TraceProblem::Undefined),
        }
        None
    }

    pub(super) fn begin_collective(&mut self) {
        self.begun = self.current_segment().map(|segment| (segment, self.now));
    }

    pub(super) fn end_collective(
        &mut self,
        comm: Option<&Option<Comm>>,
        record: CollectiveRecord,
        on_window: bool,
    ) {
        let begun = self.begun.take();
        let Some(comm) = self.member_of(comm) else { return };
        let call = self.call();
        if matches!(call.role, RegionRole::Init | RegionRole::Finalize) {
            return;
        }
        let begin = match begun {
            Some((segment, time)) if segment == call.segment => time,
            _ => self.timeline.enter(call.segment),
        };
        self.totals.add_bytes(call.function, record.sent);
        let collective = self.completed(started(call, begin), comm, record, on_window);
        self.timeline.collectives.push(collective);
    }

    fn completed(
        &mut self,
        start: Collective,
        comm: &Comm,
        CollectiveRecord { op, root, sent, received }: CollectiveRecord,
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
        self.open_request(id, RequestKind::Collective, self.timeline.collectives.len(), call);
        self.timeline.collectives.push(started(call, self.now));
    }

    pub(super) fn complete_collective(&mut self, comm: u32, record: CollectiveRecord, id: u64) {
        let index = match self.requests.remove(id) {
            Some(Request { kind: RequestKind::Collective, index, function, .. }) => {
                self.totals.add_bytes(function, record.sent);
                index as usize
            }
            _ => {
                let index = self.timeline.collectives.len();
                let call = self.call();
                self.started_elsewhere(id, RequestKind::Collective, index);
                let enter = self.timeline.enter(call.segment);
                self.timeline.collectives.push(started(call, enter));
                index
            }
        };
        match self.member_of(self.tables.communicators.comms.get(comm)) {
            Some(comm) => {
                let start = self.timeline.collectives[index];
                self.timeline.collectives[index] = self.completed(start, comm, record, false);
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
            transfer.blocks = call.role.blocks();
            transfer.end_before = self.now;
        }
    }

    /// The record is the same in all four calls, so the call's name tells what it means.
    pub(super) fn synchronise_group(&mut self, id: u32, group: u32) {
        let tables = &self.tables.communicators;
        let Some(window) = self.member_of(tables.windows.get(id)) else { return };
        let call = self.call();
        let exposes =
            matches!(call.role, RegionRole::WinPost | RegionRole::WinWait | RegionRole::WinTest);
        match (call.role, tables.groups.get(group)) {
            (RegionRole::WinPost | RegionRole::WinStart, Some(Some(group))) => {
                self.epochs.insert((id, exposes), self.timeline.epochs.len());
                self.timeline.epochs.push(Epoch {
                    window: window.id,
                    side: if exposes { EpochSide::Exposure } else { EpochSide::Access },
                    peers: tables.members(group),
                    open: call.segment,
                    close: Segment::NONE,
                });
            }
            (RegionRole::WinPost | RegionRole::WinStart, _) => self.note(TraceProblem::Undefined),
            (RegionRole::WinComplete | RegionRole::WinWait | RegionRole::WinTest, _) => {
                if let Some(index) = self.epochs.remove(&(id, exposes)) {
                    self.timeline.epochs[index].close = call.segment;
                }
            }
            _ => {}
        }
    }
}
