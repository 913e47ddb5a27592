//! The only way in which workers talk to one another.

use std::any::Any;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};

use bytemuck::Pod;

use crate::column;

/// Collective operations among the workers. Every worker makes the same calls in the same order.
///
/// All that travels is plain data, so an implementation may as well send it between machines.
/// A worker may read its partition from several threads, but makes exchanges from only one.
pub(crate) trait Exchange: Sync {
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
            // The longest share stays in the allocation, and the others are copied out.
            let longest = (0..counts.len()).max_by_key(|&worker| counts[worker]).unwrap_or(0);
            let mut rest = &items[..];
            for (worker, &count) in counts.iter().enumerate() {
                let share = rest.split_off(..count).expect("there is an item for each count");
                if worker != longest {
                    outgoing[worker] = column::collect(share.iter().copied());
                }
            }
            items.drain(..counts[..longest].iter().sum::<usize>());
            items.truncate(counts[longest]);
            outgoing[longest] = items;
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
    from: Vec<Mutex<Receiver<Parcel>>>,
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
        self.from.iter().map(|from| open(receive(from).expect(GONE))).collect()
    }
}

/// Workers in step are rarely far apart, and waking a thread takes longer than that.
fn receive(from: &Mutex<Receiver<Parcel>>) -> Option<Parcel> {
    const TRIES: usize = 100;
    let from = from.lock().unwrap_or_else(PoisonError::into_inner);
    let attempt = |_| from.try_recv().inspect_err(|_| std::thread::yield_now()).ok();
    (0..TRIES).find_map(attempt).or_else(|| from.recv().ok())
}

/// Runs `main`, and meanwhile `side`, which makes no exchange. The passes do not load the workers
/// evenly, as when one rank does all the waiting, and side work takes the CPUs that they leave.
pub(crate) fn alongside<A, B: Send>(
    main: impl FnOnce() -> A,
    side: impl FnOnce() -> B + Send,
) -> (A, B) {
    std::thread::scope(|scope| {
        let side = scope.spawn(side);
        (main(), side.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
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
            ends[to].from.push(Mutex::new(receiver));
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
