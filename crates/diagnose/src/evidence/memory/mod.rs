//! How much memory the MPI library holds, and the messages and objects behind that.

pub(crate) mod leaks;
pub(crate) mod partners;
pub(crate) mod queues;
pub(crate) mod settings;
pub(crate) mod unbuffered;
pub(crate) mod unexpected;

use std::collections::{BTreeMap, BTreeSet};

use laggard_analysis::Slice;
use laggard_model::mpi_memory::{AllocationOrigin, MpiMemory};
use laggard_model::{Process, Run};
use laggard_workers::Workers;

use self::queues::Queues;

/// The id of a shared segment that has no name, and so is each rank's own.
pub(crate) const UNNAMED_SEGMENT: (u64, u64) = (0, 0);

/// A rank whose MPI memory was accounted for.
#[derive(Clone, Copy)]
pub(crate) struct RankMemory<'a> {
    pub process: &'a Process,
    pub memory: &'a MpiMemory,
}

/// What one origin held at its rank's peak beyond what it had after `MPI_Init`.
#[derive(Clone, Copy)]
pub(crate) struct Growth<'a> {
    pub origin: &'a AllocationOrigin,
    pub bytes: u64,
}

impl<'a> RankMemory<'a> {
    pub fn of(process: &'a Process) -> Option<RankMemory<'a>> {
        Some(RankMemory { process, memory: process.mpi_memory.as_ref()? })
    }

    pub fn rank(&self) -> u32 {
        self.process.rank.0
    }

    /// The growth of each origin of the library's own memory.
    pub fn growth(&self) -> impl Iterator<Item = Growth<'a>> + use<'a> {
        let origins = self.memory.origins.iter().filter(|origin| origin.stock.is_library_memory());
        origins.map(|origin| Growth {
            origin,
            bytes: origin.last.at_peak.saturating_sub(origin.at_start),
        })
    }
}

/// The ranks whose memory was accounted for, in order.
pub(crate) fn accounted(run: &Run) -> Vec<RankMemory<'_>> {
    run.processes.iter().filter_map(RankMemory::of).collect()
}

/// One of the ranks, which are in order, by its number.
pub(crate) fn find_rank<'a>(ranks: &[RankMemory<'a>], rank: u32) -> Option<RankMemory<'a>> {
    ranks.binary_search_by_key(&rank, RankMemory::rank).ok().map(|index| ranks[index])
}

/// The ranks of each host, in the order of their first.
pub(crate) fn by_host<'a>(ranks: &[RankMemory<'a>]) -> Vec<Vec<RankMemory<'a>>> {
    let mut hosts = BTreeMap::<&str, Vec<RankMemory>>::new();
    for &rank in ranks {
        hosts.entry(&rank.memory.host).or_default().push(rank);
    }
    let mut hosts: Vec<_> = hosts.into_values().collect();
    hosts.sort_by_key(|ranks| ranks[0].rank());
    hosts
}

/// What the rules need to know of the ranks' messages.
#[derive(Default)]
pub(crate) struct MessageSurvey {
    pub queues: Queues,
    /// For the ranks that a finding may name, those that they exchange messages with.
    pub partners: BTreeMap<u32, BTreeSet<u32>>,
}

impl MessageSurvey {
    /// This is collective.
    pub fn add(&mut self, slice: Slice, workers: &Workers) {
        let run = slice.run;
        let ranks = accounted(run);
        if !workers.any(!ranks.is_empty()) {
            return;
        }
        let mut partners: BTreeMap<_, _> =
            workers.gather(partners::of_notable(run, &ranks)).into_iter().collect();
        if !slice.is_first {
            // A rank that is missing from any slice may have reached all there.
            partners.retain(|rank, own| {
                self.partners.get_mut(rank).map(|earlier| own.append(earlier)).is_some()
            });
        }
        self.partners = partners;
        self.queues.keep_longer(Queues::of(slice, &ranks, workers));
    }
}
