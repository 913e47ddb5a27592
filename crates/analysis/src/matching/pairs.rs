//! Matched pairs of operations, and the carrying of data from one side to the other.

use bytemuck::Pod;
use laggard_workers::Workers;

/// How many items go to one worker in one exchange: few enough to stay in the cache.
pub(super) const BATCH_ITEMS: usize = 1 << 13;

/// An operation of this partition: a thread, and an index into one of that thread's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OperationId {
    pub thread: u32,
    pub index: u32,
}

/// Pairs of a source, such as a send, and a target, such as its receive.
///
/// The k-th of `sources[b]` on worker `a` is paired with the k-th of `targets[a]` on worker `b`. So
/// data travel from one to the other in order, with no address. All workers must call each method
/// together.
pub(crate) struct Pairs {
    pub sources: Vec<Vec<OperationId>>,
    pub targets: Vec<Vec<OperationId>>,
}

impl Pairs {
    pub(super) fn empty(workers: &Workers) -> Pairs {
        Pairs { sources: workers.empty_lists(), targets: workers.empty_lists() }
    }

    /// Hands each target what `at_source` makes of its source.
    pub fn forward<T: Pod + Send>(
        &self,
        workers: &Workers,
        mut at_source: impl FnMut(OperationId) -> T,
        mut at_target: impl FnMut(OperationId, T),
    ) {
        for start in self.batch_starts(workers) {
            let incoming = workers.all_to_all_lists(self.pack(start, &mut at_source));
            unpack(&self.targets, start, incoming, &mut at_target);
        }
    }

    /// As [`forward`](Self::forward), and hands each source the answer of its target while both are
    /// still in the cache. `state` is what the last two steps share.
    #[inline]
    pub fn round_trip<S, Question: Pod + Send, Answer: Pod + Send>(
        &self,
        workers: &Workers,
        state: &mut S,
        at_source: impl Fn(OperationId) -> Question,
        mut at_target: impl FnMut(&mut S, OperationId, Question) -> Answer,
        mut back_at_source: impl FnMut(&mut S, OperationId, Answer),
    ) {
        for start in self.batch_starts(workers) {
            let questions = workers.all_to_all_lists(self.pack(start, &at_source));
            let answers = self.targets.iter().zip(questions).map(|(targets, questions)| {
                let asked = batch(targets, start).iter().zip(questions);
                asked.map(|(&target, question)| at_target(state, target, question)).collect()
            });
            let answers = workers.all_to_all_lists(answers.collect());
            unpack(&self.sources, start, answers, |id, answer| back_at_source(state, id, answer));
        }
    }

    /// The same on all workers, although their lists differ in length.
    fn batch_starts(&self, workers: &Workers) -> impl Iterator<Item = usize> + use<> {
        let longest = self.sources.iter().map(Vec::len).max().unwrap_or(0);
        (0..workers.max(longest)).step_by(BATCH_ITEMS)
    }

    #[inline]
    fn pack<T>(&self, start: usize, mut make: impl FnMut(OperationId) -> T) -> Vec<Vec<T>> {
        let lists = self.sources.iter();
        lists.map(|sources| batch(sources, start).iter().map(|&id| make(id)).collect()).collect()
    }
}

#[inline]
fn unpack<T>(
    lists: &[Vec<OperationId>],
    start: usize,
    incoming: Vec<Vec<T>>,
    mut take: impl FnMut(OperationId, T),
) {
    for (ids, items) in lists.iter().zip(incoming) {
        for (&id, item) in batch(ids, start).iter().zip(items) {
            take(id, item);
        }
    }
}

fn batch<T>(list: &[T], start: usize) -> &[T] {
    &list[start.min(list.len())..list.len().min(start + BATCH_ITEMS)]
}
