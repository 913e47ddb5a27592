//! Matched pairs of operations, and the carrying of data from one side to the other.

use bytemuck::Pod;
use laggard_workers::Workers;

/// How many items go to one worker in one exchange: few enough to stay in the cache.
pub(crate) const BATCH: usize = 1 << 13;

/// An operation of this partition: a thread, and an index into one of its lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct End {
    pub thread: u32,
    pub index: u32,
}

/// Pairs of a source and a sink. The k-th of `sources[b]` on worker `a` is paired with the k-th of
/// `sinks[a]` on worker `b`, so data travels along a link with no address.
pub(crate) struct Links {
    pub sources: Vec<Vec<End>>,
    pub sinks: Vec<Vec<End>>,
}

impl Links {
    /// Hands each sink what `pack` makes of its source.
    pub fn forward<T: Pod + Send>(
        &self,
        workers: &Workers,
        mut pack: impl FnMut(End) -> T,
        mut unpack: impl FnMut(End, T),
    ) {
        for start in batches(workers, &self.sources) {
            let packed = self
                .sources
                .iter()
                .map(|ends| batch(ends, start).iter().map(|&e| pack(e)).collect());
            for (ends, items) in self.sinks.iter().zip(workers.all_to_all_lists(packed.collect())) {
                batch(ends, start).iter().zip(items).for_each(|(&end, item)| unpack(end, item));
            }
        }
    }

    /// As [`forward`](Self::forward), and hands each source the answer of its sink while both are
    /// still in the cache. `state` is what the last two steps share.
    #[inline]
    pub fn round_trip<S, Q: Pod + Send, A: Pod + Send>(
        &self,
        workers: &Workers,
        state: &mut S,
        ask: impl Fn(End) -> Q,
        mut answer: impl FnMut(&mut S, End, Q) -> A,
        mut hear: impl FnMut(&mut S, End, A),
    ) {
        for start in batches(workers, &self.sources) {
            let asked = self
                .sources
                .iter()
                .map(|ends| batch(ends, start).iter().map(|&e| ask(e)).collect());
            let questions = self.sinks.iter().zip(workers.all_to_all_lists(asked.collect()));
            let answers = questions.map(|(ends, questions)| {
                let pairs = batch(ends, start).iter().zip(questions);
                pairs.map(|(&end, question)| answer(state, end, question)).collect()
            });
            for (ends, answers) in
                self.sources.iter().zip(workers.all_to_all_lists(answers.collect()))
            {
                batch(ends, start)
                    .iter()
                    .zip(answers)
                    .for_each(|(&end, one)| hear(state, end, one));
            }
        }
    }
}

/// Where each batch starts, in lists that differ from worker to worker.
fn batches<T>(workers: &Workers, lists: &[Vec<T>]) -> impl Iterator<Item = usize> + use<T> {
    (0..workers.max(lists.iter().map(Vec::len).max().unwrap_or(0))).step_by(BATCH)
}

fn batch<T>(list: &[T], start: usize) -> &[T] {
    &list[start.min(list.len())..list.len().min(start + BATCH)]
}
