//! The records of collective operations.

use std::io;

use laggard_load::conventions::Mark;
use laggard_load::conventions::Role;
use laggard_load::conventions::pattern;
use laggard_model::{Collective, CollectiveOp};
use laggard_otf2::Event;
use laggard_otf2::codes::{collective as code, root, sync_level};

use super::thread::{Saver, Sort};

/// The operation that an MPI function performs, by its name.
pub(super) fn operation_of(function: &str) -> Option<u8> {
    /// In the order of their codes.
    const NAMES: [&str; 17] = [
        "barrier",
        "bcast",
        "gather",
        "gatherv",
        "scatter",
        "scatterv",
        "allgather",
        "allgatherv",
        "alltoall",
        "alltoallv",
        "alltoallw",
        "allreduce",
        "reduce",
        "reduce_scatter",
        "scan",
        "exscan",
        "reduce_scatter_block",
    ];
    let name = function.strip_prefix("MPI_")?.trim_end_matches("_c").to_ascii_lowercase();
    if ["_free", "_close", "_disconnect"].iter().any(|end| name.ends_with(end)) {
        return Some(code::DESTROY_HANDLE);
    }
    let name = name.trim_start_matches('i').trim_start_matches("neighbor_");
    NAMES.iter().position(|known| *known == name).map(|code| code as u8)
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

impl Saver<'_> {
    /// Whether a collective is written as a begin and an end, and not as a request.
    fn is_bracketed(&self, index: usize) -> bool {
        let all = &self.timeline.collectives;
        let starts_too =
            |other| all.get(other).is_some_and(|c: &Collective| c.start == all[index].start);
        all[index].start == all[index].completion
            && !starts_too(index + 1)
            && !starts_too(index.wrapping_sub(1))
    }

    pub(super) fn start_collective(&mut self, index: usize) -> io::Result<()> {
        let collective = &self.timeline.collectives[index];
        // The calls themselves say it all.
        if matches!(collective.op, CollectiveOp::Init | CollectiveOp::Finalize) {
            return Ok(());
        }
        let begin = self.timeline.enter(collective.start) + collective.begin_after;
        let event = match self.is_bracketed(index) {
            true if collective.op == CollectiveOp::Fence => Event::RmaCollectiveBegin {},
            true => Event::MpiCollectiveBegin {},
            false => {
                Event::NonBlockingCollectiveRequest { request: Sort::Collective.request(index) }
            }
        };
        self.expect(collective.completion, Sort::Collective, index);
        self.write(begin.min(self.timeline.leave(collective.start)), event)
    }

    pub(super) fn complete_collective(&mut self, index: usize) -> io::Result<()> {
        let collective = &self.timeline.collectives[index];
        let (comm, sent, received) =
            (collective.comm.0, collective.bytes_sent, collective.bytes_received);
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
            let request = Sort::Collective.request(index);
            Event::NonBlockingCollectiveComplete { op, comm, root, sent, received, request }
        };
        self.write(self.timeline.leave(collective.completion) - collective.end_before, event)?;

        let is_among_neighbours = started_in.is_some_and(|call| call.role == Role::Neighbourhood);
        let read =
            if is_among_neighbours { CollectiveOp::AllToSome } else { pattern(op, on_window) };
        let neighbours = self.process.neighbours.iter().find(|known| known.0 == collective.comm);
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
