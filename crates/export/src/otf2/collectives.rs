//! The records of collective operations.

use std::io;

use laggard_load::conventions::{Mark, RegionRole, pattern};
use laggard_model::{Collective, CollectiveKind, CollectiveOp, MpiClass, MpiFunction};
use laggard_otf2::Event;
use laggard_otf2::codes::{collective as code, root, sync_level};

use super::thread::{OperationKind, ThreadWriter};

/// OTF2's code for the operation that an MPI function performs.
pub(super) fn operation_of(function: MpiFunction) -> Option<u8> {
    use MpiClass::{CloseFile, Disconnect, FreeCommunicator, FreeWindow};
    if matches!(function.class, FreeCommunicator | Disconnect | FreeWindow | CloseFile) {
        return Some(code::DESTROY_HANDLE);
    }
    Some(match function.collective()? {
        CollectiveKind::Barrier => code::BARRIER,
        CollectiveKind::Bcast => code::BCAST,
        CollectiveKind::Gather => code::GATHER,
        CollectiveKind::Gatherv => code::GATHERV,
        CollectiveKind::Scatter => code::SCATTER,
        CollectiveKind::Scatterv => code::SCATTERV,
        CollectiveKind::Allgather => code::ALLGATHER,
        CollectiveKind::Allgatherv => code::ALLGATHERV,
        CollectiveKind::Alltoall => code::ALLTOALL,
        CollectiveKind::Alltoallv => code::ALLTOALLV,
        CollectiveKind::Alltoallw => code::ALLTOALLW,
        CollectiveKind::Allreduce => code::ALLREDUCE,
        CollectiveKind::Reduce => code::REDUCE,
        CollectiveKind::ReduceScatter => code::REDUCE_SCATTER,
        CollectiveKind::ReduceScatterBlock => code::REDUCE_SCATTER_BLOCK,
        CollectiveKind::Scan => code::SCAN,
        CollectiveKind::Exscan => code::EXSCAN,
    })
}

/// An operation with this pattern, for a call such as `MPI_Start` whose name says nothing.
fn typical(op: CollectiveOp) -> u8 {
    match op {
        CollectiveOp::AllToAll => code::ALLREDUCE,
        CollectiveOp::AllToSome | CollectiveOp::Neighbourhood => code::ALLTOALLV,
        CollectiveOp::OneToAll => code::BCAST,
        CollectiveOp::AllToOne => code::REDUCE,
        CollectiveOp::Scan => code::SCAN,
        CollectiveOp::Management => code::CREATE_HANDLE,
        _ => code::BARRIER,
    }
}

impl ThreadWriter<'_> {
    /// Whether a collective is written as a begin and an end, and not as a request.
    fn is_bracketed(&self, index: usize) -> bool {
        let all = &self.timeline.collectives;
        let starts_too =
            |other| all.get(other).is_some_and(|own: &Collective| own.start == all[index].start);
        all[index].start == all[index].completion
            && !starts_too(index + 1)
            && !starts_too(index.wrapping_sub(1))
    }

    pub(super) fn start_collective(&mut self, index: usize) -> io::Result<()> {
        let collective = &self.timeline.collectives[index];
        // The calls themselves say it all.
        if collective.op.is_lifetime() {
            return Ok(());
        }
        let begin = self.timeline.enter(collective.start) + collective.begin_after;
        let event = match self.is_bracketed(index) {
            true if collective.op == CollectiveOp::Fence => Event::RmaCollectiveBegin {},
            true => Event::MpiCollectiveBegin {},
            false => Event::NonBlockingCollectiveRequest {
                request: OperationKind::Collective.request(index),
            },
        };
        self.await_completion(collective.completion, OperationKind::Collective, index);
        self.write(begin.min(self.timeline.leave(collective.start)), event)
    }

    pub(super) fn complete_collective(&mut self, index: usize) -> io::Result<()> {
        let collective = &self.timeline.collectives[index];
        let comm = collective.comm.0;
        let sent = collective.bytes_sent;
        let received = collective.bytes_received;
        let started_in = self.region(collective.start);
        let named = started_in.and_then(|region| region.operation);
        let is_named = |&op: &u8| {
            pattern(op, false) == collective.op || collective.op == CollectiveOp::Neighbourhood
        };
        let op = named.filter(is_named).unwrap_or(typical(collective.op));
        let is_rooted = matches!(collective.op, CollectiveOp::OneToAll | CollectiveOp::AllToOne);
        let root = collective.root.filter(|_| is_rooted);
        let root = root.map_or(root::NONE, |root| self.catalogue.position(collective.comm, root));
        let on_window = self.is_bracketed(index) && collective.op == CollectiveOp::Fence;
        let event = if on_window {
            let level = sync_level::PROCESS | sync_level::MEMORY;
            let window = self.catalogue.window(collective.comm);
            Event::RmaCollectiveEnd { op, level, window, root, sent, received }
        } else if self.is_bracketed(index) {
            Event::MpiCollectiveEnd { op, comm, root, sent, received }
        } else {
            let request = OperationKind::Collective.request(index);
            Event::NonBlockingCollectiveComplete { op, comm, root, sent, received, request }
        };
        self.write(self.timeline.leave(collective.completion) - collective.end_before, event)?;

        // Marks correct what a loader would make of those records alone.
        let is_among_neighbours =
            started_in.is_some_and(|call| call.role == RegionRole::Neighbourhood);
        let read =
            if is_among_neighbours { CollectiveOp::AllToSome } else { pattern(op, on_window) };
        let neighbours = self.process.neighbours.iter().find(|(comm, _)| *comm == collective.comm);
        match neighbours.filter(|_| collective.op == CollectiveOp::Neighbourhood) {
            Some((_, ranks)) => {
                self.mark(Mark::Neighbours(index as u32, self.catalogue.group(ranks)))?
            }
            None if read != collective.op => {
                self.mark(Mark::Pattern(index as u32, collective.op))?
            }
            None => {}
        }
        if collective.blocks != self.role(collective.completion).blocks() {
            self.mark(Mark::CollectiveBlocks(index as u32, collective.blocks))?;
        }
        Ok(())
    }
}
