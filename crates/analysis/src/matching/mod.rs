//! Finds the other side of every message, collective operation and one-sided epoch.
//!
//! The input says only what each rank did. MPI's rules of order say what belongs together:
//!
//! - On a [channel](channels), which is a communicator, a sender, a receiver and a tag, the k-th send
//!   matches the k-th receive. Epochs and neighbourhood collectives have channels too.
//! - On a communicator, the k-th [collective](collectives) of each rank is the same operation.
//!
//! A matching holds indices and no times, so it stays valid when the clocks are corrected.

mod channels;
mod collectives;
pub(crate) mod order;
mod pairs;
mod pairwise;

pub(crate) use self::channels::PairCounts;
pub(crate) use self::collectives::{
    CollectiveCounts, CollectiveInstance, Collectives, Participant,
};
pub(crate) use self::pairs::{OperationId, Pairs};
pub(crate) use self::pairwise::messages_to;
use crate::partition::Partition;

/// The dependencies between the operations of a run, as far as they touch this partition.
pub(crate) struct Matching {
    /// From sends to receives.
    pub messages: Pairs,
    /// From a neighbourhood collective to the same on each rank that receives from it.
    pub neighbours: Pairs,
    /// From exposure epochs to access epochs.
    pub epochs: Pairs,
    pub collectives: Collectives,
    /// In the whole run.
    pub message_counts: PairCounts,
    pub epoch_counts: PairCounts,
}

impl Matching {
    /// Gives its memory back. It then has no pairs.
    pub fn free(&mut self) {
        for pairs in [&mut self.messages, &mut self.neighbours, &mut self.epochs] {
            pairs.sources.iter_mut().chain(&mut pairs.targets).for_each(|list| *list = Vec::new());
        }
        self.collectives = self.collectives.only(|_| false);
    }

    /// All workers must call this together.
    pub fn new(partition: &Partition) -> Self {
        let (messages, message_counts) = messages_to(partition, |_| true);
        let (epochs, epoch_counts) = pairwise::epochs(partition);
        Matching {
            messages,
            neighbours: pairwise::neighbours(partition),
            epochs,
            collectives: Collectives::new(partition),
            message_counts: message_counts.of_all_workers(partition.workers),
            epoch_counts: epoch_counts.of_all_workers(partition.workers),
        }
    }
}
