//! The only way in which workers talk to one another.

use std::any::Any;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use laggard_model::Transport;

use crate::column;

type Parcel = Box<dyn Any + Send>;

/// Collective operations among the workers. Every worker makes the same calls in the same order.
///
/// A worker may read its partition from several threads, but makes exchanges from only one.
pub(crate) enum Exchange {
    /// The workers are threads of one process, and lists move without being copied.
    Threads { worker: usize, to: Vec<Sender<Parcel>>, from: Vec<Mutex<Receiver<Parcel>>> },
    /// Each is a process.
    Processes(Arc<dyn Transport>),
}

impl Exchange {
    /// This worker's number.
    pub fn worker(&self) -> usize {
        match self {
            Exchange::Threads { worker, .. } => *worker,
            Exchange::Processes(transport) => transport.process(),
        }
    }

    /// The number of workers.
    pub fn workers(&self) -> usize {
        match self {
            Exchange::Threads { to, .. } => to.len(),
            Exchange::Processes(transport) => transport.processes(),
        }
    }

    /// Sends `outgoing[w]` to worker `w`, and returns what each worker sent here.
    pub fn all_to_all<T: Pod + Send>(&self, mut outgoing: Vec<Vec<T>>) -> Vec<Vec<T>> {
        match self {
            Exchange::Threads { to, from, .. } => {
                // A worker that panics drops its channels, which ends the others too.
                const GONE: &str = "another worker of the analysis failed";
                for (to, list) in to.iter().zip(outgoing) {
                    to.send(Box::new(list)).expect(GONE);
                }
                let open =
                    |parcel: Parcel| *parcel.downcast().expect("all make the same exchanges");
                from.iter().map(|from| open(receive(from).expect(GONE))).collect()
            }
            // Items of no size are answers that say nothing, and nobody reads them.
            Exchange::Processes(_) if size_of::<T>() == 0 => self.lists(),
            Exchange::Processes(transport) => {
                let own = std::mem::take(&mut outgoing[self.worker()]);
                let (bytes, counts) = announce(&**transport, &outgoing);
                let mut incoming: Vec<_> = counts.iter().map(|&n| vec![T::zeroed(); n]).collect();
                let places = incoming.iter_mut().map(|list| cast_slice_mut(list));
                transport.transfer(&bytes, &mut Vec::from_iter(places));
                incoming[self.worker()] = own;
                incoming
            }
        }
    }

    /// The same, as one list and the number of items from each worker.
    pub fn joined<T: Pod + Send>(&self, mut outgoing: Vec<Vec<T>>) -> (Vec<T>, Vec<usize>) {
        let Exchange::Processes(transport) = self else {
            let incoming = self.all_to_all(outgoing);
            let counts = incoming.iter().map(Vec::len).collect();
            return (concatenate(incoming), counts);
        };
        // The others' items are put around the own, so that none is held twice.
        let (mut all, worker) = (std::mem::take(&mut outgoing[self.worker()]), self.worker());
        let (bytes, mut counts) = announce(&**transport, &outgoing);
        let (own, others) = (all.len(), counts.iter().sum());
        all.reserve_exact(others);
        all.resize(own + others, T::zeroed());
        all.copy_within(..own, counts[..worker].iter().sum());
        counts[worker] = own;
        let mut rest = &mut all[..];
        let place = |&count| cast_slice_mut(rest.split_off_mut(..count).unwrap_or_default());
        let mut places: Vec<_> = counts.iter().map(place).collect();
        places[worker] = &mut [];
        transport.transfer(&bytes, &mut places);
        (all, counts)
    }

    /// One empty list for each worker.
    pub fn lists<T>(&self) -> Vec<Vec<T>> {
        (0..self.workers()).map(|_| Vec::new()).collect()
    }

    /// Gives every worker the items of all, in the order of the workers.
    pub fn all_gather<T: Pod + Send>(&self, items: &[T]) -> Vec<T> {
        self.joined(vec![items.to_vec(); self.workers()]).0
    }

    /// Gives the first worker the items of all, in the order of the workers, and the others none.
    pub fn gather<T: Pod + Send>(&self, items: Vec<T>) -> Vec<T> {
        let mut outgoing = self.lists();
        outgoing[0] = items;
        self.joined(outgoing).0
    }

    /// Undoes [`gather`](Self::gather): worker `w` gets the next `counts[w]` of the first's items.
    pub fn scatter<T: Pod + Send>(&self, mut items: Vec<T>, counts: &[usize]) -> Vec<T> {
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
        self.joined(outgoing).0
    }

    /// The sum of the workers' values.
    pub fn sum(&self, value: u64) -> u64 {
        self.all_gather(&[value]).into_iter().fold(0, u64::saturating_add)
    }

    /// The largest of the workers' values.
    pub fn max<T: Pod + Send + Ord>(&self, value: T) -> T {
        self.all_gather(&[value]).into_iter().fold(value, T::max)
    }

    /// Whether the condition holds on any worker.
    pub fn any(&self, condition: bool) -> bool {
        self.max(u8::from(condition)) != 0
    }

    /// The sum of the counts of the workers before this one.
    pub fn offset(&self, count: usize) -> usize {
        self.all_gather(&[count])[..self.worker()].iter().sum()
    }
}

/// The bytes of each list, and how many items each process is about to send here.
fn announce<'a, T: Pod>(via: &dyn Transport, lists: &'a [Vec<T>]) -> (Vec<&'a [u8]>, Vec<usize>) {
    let bytes: Vec<&[u8]> = lists.iter().map(|list| cast_slice(list)).collect();
    let lengths = via.announce(&Vec::from_iter(bytes.iter().map(|bytes| bytes.len())));
    (bytes, lengths.into_iter().map(|length| length / size_of::<T>()).collect())
}

/// Joins lists within the allocation of the longest, which is often nearly all there is.
fn concatenate<T: Copy>(mut lists: Vec<Vec<T>>) -> Vec<T> {
    let Some(longest) = (0..lists.len()).max_by_key(|&list| lists[list].len()) else {
        return Vec::new();
    };
    let mut all = std::mem::take(&mut lists[longest]);
    all.reserve_exact(lists.iter().map(Vec::len).sum());
    all.splice(..0, lists[..longest].concat());
    lists.drain(longest..).for_each(|list| all.extend(list));
    all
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
    work: impl Fn(I, Exchange) -> R + Sync,
) -> R {
    let (count, mut from) = (inputs.len(), Vec::from_iter(inputs.iter().map(|_| Vec::new())));
    let connect = |from: &mut Vec<_>| {
        let (sender, receiver) = channel();
        from.push(Mutex::new(receiver));
        sender
    };
    let to: Vec<Vec<_>> = (0..count).map(|_| from.iter_mut().map(connect).collect()).collect();
    let ends =
        (0..).zip(to).zip(from).map(|((worker, to), from)| Exchange::Threads { worker, to, from });
    let work = &work;
    std::thread::scope(|scope| {
        let start = |(input, end)| scope.spawn(move || work(input, end));
        let threads: Vec<_> = inputs.into_iter().zip(ends).map(start).collect();
        let results = threads.into_iter().map(|t| t.join().unwrap_or_else(|p| resume_unwind(p)));
        results.reduce(|first, _| first).expect("there is a worker")
    })
}
