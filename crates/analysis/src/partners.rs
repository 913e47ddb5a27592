//! The other side of each message, for questions that are asked after the passes.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Message, Nanos, Run, Timeline};
use laggard_workers::Workers;

use crate::matching::{OperationId, messages_to};
use crate::partition::{Definitions, Partition, Worker};

/// The receive of a send, or the send of a receive. Its rank is the peer of the envelope.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Partner {
    /// When it started.
    pub started: Nanos,
    /// Its thread's place in its rank.
    pub thread: u32,
    /// Its place among that thread's sends or receives.
    pub index: u32,
}

/// The partners of the messages of one process's ranks, by the same matching as the passes use.
pub struct Partners {
    /// For each rank, the number of its first thread.
    first_threads: Vec<usize>,
    sends: PartnerTable,
    receives: PartnerTable,
}

/// By thread and operation. A thread's list ends with its last operation that has a partner.
struct PartnerTable(Vec<Vec<Option<Partner>>>);

impl Partners {
    /// Matches the messages to the ranks that are `wanted`. All workers must call this together.
    pub fn find(run: &Run, workers: &Workers, wanted: &dyn Fn(u32) -> bool) -> Partners {
        let definitions = Definitions::new(&run.tree, &run.communicators, run.ends_early);
        let worker = Worker::new(&definitions, &run.processes, workers.clone());
        let partition = worker.partition(&run.processes);
        let (pairs, _) = messages_to(&partition, wanted);

        let first_threads: Vec<usize> =
            partition.processes().map(|(_, first)| first as usize).collect();
        let mut sends = PartnerTable(vec![Vec::new(); partition.threads().len()]);
        let mut receives = PartnerTable(vec![Vec::new(); partition.threads().len()]);
        pairs.round_trip(
            workers,
            &mut (),
            |send| partner(&partition, &first_threads, send, |timeline| &timeline.sends),
            |(), receive, send| {
                receives.set(receive, send);
                partner(&partition, &first_threads, receive, |timeline| &timeline.receives)
            },
            |(), send, receive| sends.set(send, receive),
        );
        Partners { first_threads, sends, receives }
    }

    /// For each send of a thread, its receive. `process` and `thread` are indices into the run.
    /// The iterator never ends.
    pub fn of_sends(&self, process: usize, thread: usize) -> impl Iterator<Item = Option<Partner>> {
        self.sends.of(self.first_threads[process] + thread)
    }

    /// The same for its receives.
    pub fn of_receives(
        &self,
        process: usize,
        thread: usize,
    ) -> impl Iterator<Item = Option<Partner>> {
        self.receives.of(self.first_threads[process] + thread)
    }
}

/// An operation of this partition, as its other side is to know it.
fn partner(
    partition: &Partition,
    first_threads: &[usize],
    OperationId { thread, index }: OperationId,
    list: impl Fn(&Timeline) -> &[Message],
) -> Partner {
    let timeline = partition.timeline(thread);
    Partner {
        started: timeline.enter(list(timeline)[index as usize].start),
        thread: thread - first_threads[partition.process_index(thread)] as u32,
        index,
    }
}

impl PartnerTable {
    fn set(&mut self, id: OperationId, partner: Partner) {
        let list = &mut self.0[id.thread as usize];
        list.resize(list.len().max(id.index as usize + 1), None);
        list[id.index as usize] = Some(partner);
    }

    fn of(&self, thread: usize) -> impl Iterator<Item = Option<Partner>> {
        self.0[thread].iter().copied().chain(std::iter::repeat(None))
    }
}
