//! A run that is too long to hold, whose timelines are read piece by piece.
//!
//! Such a [`Run`](crate::Run) has all that is known of the whole, such as totals and resources. But its
//! timelines are only *outlines*: `MPI_Init`, `MPI_Finalize` and unrecorded stretches are in their
//! places, and between those each call path has all its time in one segment. The rest is [`Unread`].
//!
//! An operation may start in one [`Piece`] and be completed in a later one. Every piece in between has
//! it again, with no completion. It starts there in a *stand-in*, a copy of the earlier segment:
//!
//! ```text
//! piece 1   | work | MPI_Irecv | work |                 open: [1]
//! piece 2   (MPI_Irecv) | MPI_Send | MPI_Wait |         stand_ins: 1
//! ```

use std::fmt::Debug;
use std::sync::Arc;

use crate::{Nanos, Rank, Segment, Timeline};

/// The next part of one thread's timeline.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    /// It is finished. Its sample distributions are those of the thread's outline.
    pub timeline: Timeline,
    /// How many of its first segments stand in for the `open` ones of the piece before.
    pub stand_ins: u32,
    /// The segments that later pieces may refer to, in order. The operations that start in one of
    /// these and have no completion will be given again.
    pub open: Vec<Segment>,
}

/// The next part of all threads of a rank.
#[derive(Clone, Debug, Default)]
pub struct RankPieces {
    /// In the order of [`Process::threads`](crate::Process::threads).
    pub threads: Vec<Piece>,
    /// Whether nothing follows.
    pub is_last: bool,
}

/// Reads the ranks of one worker. Several threads may read different ranks at once.
pub trait PieceSource: Debug + Send + Sync {
    /// Goes back to the start of a rank.
    fn rewind(&self, rank: Rank);

    /// Reads on to the end of every call that is entered by this time.
    fn read(&self, rank: Rank, until: Nanos) -> RankPieces;

    /// The fault, if a rank's pieces ended early because its file could not be read again.
    fn failure(&self, rank: Rank) -> Option<String>;
}

/// How much of a long run is held at once. Both are numbers of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SliceSize {
    /// In one slice, on all ranks together.
    pub calls: u64,
    /// On one rank, from each of its [marks](Unread::marks) to the next.
    pub calls_per_mark: u64,
}

/// What is still to be read of a long run.
#[derive(Clone, Debug)]
pub struct Unread {
    /// Where it comes from.
    pub source: Arc<dyn PieceSource>,
    /// The size to cut it to.
    pub size: SliceSize,
    /// For each of the run's processes, the times by which it had made so many more calls.
    pub marks: Vec<Vec<Nanos>>,
}
