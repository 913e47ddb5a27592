//! The threads that work for a rank of a recording, beside those that call MPI.
//!
//! A rank may open a million parallel regions a second on a hundred threads, so a recording has sums
//! and no events for them. There are two views of such a rank:
//!
//! - In the *rank view*, its main [`Timeline`] stands for all of it. Where the main thread waits for
//!   other threads, that timeline has what they ran. The waits among ranks are found in this view.
//! - The *thread view* adds what the [`Team`] has: the other threads' work, and the time that all
//!   threads lost.
//!
//! A trace needs none of this, since it has a timeline with events for every thread.

use serde::{Deserialize, Serialize};

use crate::{Nanos, PathId, SourceLine, Timeline};

/// The number of equal intervals in a [`ThreadLoss::course`].
pub const COURSE_INTERVALS: usize = 64;

/// A rank's working threads, from the end of its `MPI_Init` to the start of its `MPI_Finalize`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Team {
    /// What is known of them.
    pub basis: TeamBasis,
    /// How many work at once, at most. It is 1 unless the basis [shows losses](TeamBasis::shows_losses).
    pub threads: u32,
    /// How many of those can have a CPU at once.
    pub cores: u32,
    /// How many threads idle on average while the main thread is in MPI.
    pub idle_in_mpi: f64,
    /// The work that no timeline has, by path.
    pub work: Vec<(PathId, Nanos)>,
    /// The time in timelines that is really waiting for other threads, by the path that they give it.
    pub borrowed: Vec<(PathId, Nanos)>,
    /// All time outside MPI in which a thread does no work.
    pub losses: Vec<ThreadLoss>,
    /// The parallel regions that the losses refer to.
    pub regions: Vec<ParallelRegion>,
    /// A coarse timeline for each worker, to be shown and not analysed. Threads that follow one
    /// another share one.
    pub lanes: Vec<Timeline>,
}

/// What is known of a [`Team`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TeamBasis {
    /// The OpenMP runtime told when each thread worked.
    Timed,
    /// They are OpenMP's, and only samples tell.
    SampledOpenMp,
    /// They are a pool of plain threads, and only samples tell.
    SampledPool,
    /// They have jobs of their own, so their idling is no loss.
    Helpers,
    /// Too little was recorded to tell when they idled.
    #[default]
    Unknown,
}

impl TeamBasis {
    /// Whether the team's losses are known.
    pub fn shows_losses(self) -> bool {
        matches!(self, TeamBasis::Timed | TeamBasis::SampledOpenMp | TeamBasis::SampledPool)
    }
}

/// Why threads do no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum LossKind {
    /// One thread works alone, outside parallel regions or within one.
    Serial,
    /// Other threads are not yet done with their part.
    Uneven,
    /// Another thread has a lock.
    Lock,
    /// The runtime starts and ends regions, and opens barriers.
    ForkJoin,
    /// The runtime hands out iterations or tasks.
    Scheduling,
}

/// The time that a rank's threads lose for one reason, because of one call path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadLoss {
    /// The reason.
    pub kind: LossKind,
    /// What ran meanwhile. For the runtime's own time, that is the region.
    pub cause: PathId,
    /// Where the threads waited.
    pub wait_path: PathId,
    /// The place in [`Team::regions`], if it is in a known region.
    pub region: Option<u32>,
    /// The time, summed over threads.
    pub time: Nanos,
    /// How that divides among the [intervals](COURSE_INTERVALS) of the run: each that has any, with
    /// its share.
    pub course: Vec<(u8, f32)>,
}

/// An OpenMP parallel region on one rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParallelRegion {
    /// The function that it is in.
    pub path: PathId,
    /// Its line there.
    pub source: Option<SourceLine>,
    /// How often it was opened.
    pub forks: u64,
    /// The time from its forks to its joins.
    pub time: Nanos,
}

impl Team {
    /// Hands over each path that it has outside its lanes.
    pub(crate) fn for_each_path(&mut self, mut visit: impl FnMut(&mut PathId)) {
        self.work.iter_mut().chain(&mut self.borrowed).for_each(|(path, _)| visit(path));
        self.regions.iter_mut().for_each(|region| visit(&mut region.path));
        for loss in &mut self.losses {
            visit(&mut loss.cause);
            visit(&mut loss.wait_path);
        }
    }
}
