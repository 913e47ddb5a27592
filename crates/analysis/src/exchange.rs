//! The only way in which workers talk to one another.

use std::any::Any;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, Sender, channel};

use bytemuck::Pod;

/// Collective operations among the workers. Every worker makes the same calls in the same order.
///
/// All that travels is plain data, so an implementation may as well send it between machines.
pub(crate) trait Exchange {
    /// This worker's number.
    fn worker(&self) -> usize;

    /// The number of workers.
    fn workers(&self) -> usize;

    /// Sends `outgoing[w]` to worker `w`, and returns what each worker sent here.
    fn all_to_all<T: Pod + Send>(&self, outgoing: Vec<Vec<T>>) -> Vec<Vec<T>>;

    /// One empty list for each worker.
    fn lists<T>(&self) -> Vec<Vec<T>> {
        (0..self.workers()).map(|_| Vec::new()).collect()
    }

    /// Gives every worker the items of all, in the order of the workers.
    fn all_gather<T: Pod + Send>(&self, items: &[T]) -> Vec<T> {
        concatenate(self.all_to_all(vec![items.to_vec(); self.workers()]))
    }

    /// Gives the first worker the items of all, in the order of the workers, and the others none.
    fn gather<T: Pod + Send>(&self, items: Vec<T>) -> Vec<T> {
        let mut outgoing = self.lists();
        outgoing[0] = items;
        concatenate(self.all_to_all(outgoing))
    }

    /// Undoes [`gather`](Self::gather): worker `w` gets the next `counts[w]` of the first's items.
    fn scatter<T: Pod + Send>(&self, mut items: Vec<T>, counts: &[usize]) -> Vec<T> {
        let mut outgoing = self.lists();
        if self.worker() == 0 {
            for (list, &count) in outgoing.iter_mut().zip(counts).rev() {
                *list = if count == items.len() {
                    std::mem::take(&mut items)
                } else {
                    items.split_off(items.len() - count)
                };
            }
        }
        concatenate(self.all_to_all(outgoing))
    }

    /// The sum of the workers' values.
    fn sum(&self, value: u64) -> u64 {
        self.all_gather(&[value]).into_iter().fold(0, u64::saturating_add)
    }

    /// The largest of the workers' values.
    fn max<T: Pod + Send + Ord>(&self, value: T) -> T {
        self.all_gather(&[value]).into_iter().fold(value, T::max)
    }

    /// Whether the condition holds on any worker.
    fn any(&self, condition: bool) -> bool {
        self.max(u8::from(condition)) != 0
    }

    /// The sum of the counts of the workers before this one.
    fn offset(&self, count: usize) -> usize {
        self.all_gather(&[count])[..self.worker()].iter().sum()
    }
}

/// Joins lists within the allocation of the longest, which is often nearly all there is.
pub(crate) fn concatenate<T: Copy>(mut lists: Vec<Vec<T>>) -> Vec<T> {
    let Some(longest) = (0..lists.len()).max_by_key(|&list| lists[list].len()) else {
        return Vec::new();
    };
    let mut all = std::mem::take(&mut lists[longest]);
    all.reserve_exact(lists.iter().map(Vec::len).sum());
    all.splice(..0, lists[..longest].concat());
    lists.drain(longest..).for_each(|list| all.extend(list));
    all
}

type Parcel = Box<dyn Any + Send>;

/// The exchange among the threads of one process, which moves lists without copying them.
pub(crate) struct Threads {
    worker: usize,
    to: Vec<Sender<Parcel>>,
    from: Vec<Receiver<Parcel>>,
}

impl Exchange for Threads {
    fn worker(&self) -> usize {
        self.worker
    }

    fn workers(&self) -> usize {
        self.to.len()
    }

    fn all_to_all<T: Pod + Send>(&self, outgoing: Vec<Vec<T>>) -> Vec<Vec<T>> {
        // A worker that panics drops its channels, which ends the others instead of hanging them.
        const GONE: &str = "another worker of the analysis failed";
        for (to, list) in self.to.iter().zip(outgoing) {
            to.send(Box::new(list)).expect(GONE);
        }
        let open = |parcel: Parcel| *parcel.downcast().expect("workers make the same exchanges");
        self.from.iter().map(|from| open(from.recv().expect(GONE))).collect()
    }
}

/// Runs `work` on one thread for each input, and returns the first worker's result.
pub(crate) fn on_threads<I: Send, R: Send>(
    inputs: Vec<I>,
    work: impl Fn(I, Threads) -> R + Sync,
) -> R {
    let mut ends: Vec<_> =
        (0..inputs.len()).map(|worker| Threads { worker, to: vec![], from: vec![] }).collect();
    for from in 0..ends.len() {
        for to in 0..ends.len() {
            let (sender, receiver) = channel();
            ends[from].to.push(sender);
            ends[to].from.push(receiver);
        }
    }
    let work = &work;
    std::thread::scope(|scope| {
        let start = |(input, end)| scope.spawn(move || work(input, end));
        let threads: Vec<_> = inputs.into_iter().zip(ends).map(start).collect();
        let results = threads.into_iter().map(|t| t.join().unwrap_or_else(|p| resume_unwind(p)));
        results.reduce(|first, _| first).expect("there is a worker")
    })
}
