//! Starts threads. Where the system refuses one, as under `ulimit -u`, the work is done without it.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread::{Builder, ScopedJoinHandle};

use crate::Workers;
use crate::channels::Channels;
use crate::workers::Connection;

/// Runs `work` on up to `wanted` workers that are threads, and returns the first one's result.
///
/// `split` is told how many workers there can be, and gives an input for each of at least one and
/// at most that many.
pub fn on_threads<I: Send, R: Send>(
    wanted: usize,
    split: impl FnOnce(usize) -> Vec<I>,
    work: impl Fn(I, Workers) -> R + Sync,
) -> R {
    let work = &work;
    std::thread::scope(|scope| {
        // Workers wait for one another, so their number must be certain before any begins.
        let mut threads = Vec::new();
        let mut inboxes = Vec::new();
        while threads.len() < wanted {
            let (inbox, tasks) = channel();
            let serve = move || tasks.recv().ok().map(|(input, workers)| work(input, workers));
            let Ok(thread) = Builder::new().spawn_scoped(scope, serve) else { break };
            threads.push(thread);
            inboxes.push(inbox);
        }

        // The calling thread stands in for one that could not be started.
        let inputs = split(wanted.min(threads.len() + 1));
        let ends = Channels::connect(inputs.len());
        let workers = ends.into_iter().map(|own| Workers(Connection::Threads(Arc::new(own))));
        let mut tasks = inputs.into_iter().zip(workers);
        for (inbox, task) in inboxes.into_iter().zip(&mut tasks) {
            inbox.send(task).expect("the thread waits for its task");
        }
        let own_result = tasks.next().map(|(input, workers)| work(input, workers));
        let results: Vec<R> = threads.into_iter().filter_map(join).collect();
        results.into_iter().next().or(own_result).expect("there is a worker")
    })
}

/// Runs `main`, and meanwhile `side`, which makes no collective call. The passes do not load the
/// workers evenly, as when one rank does all the waiting, and side work takes the CPUs that they
/// leave.
pub fn alongside<A, B: Send>(main: impl FnOnce() -> A, side: impl FnOnce() -> B + Send) -> (A, B) {
    let mut side = Some(side);
    let (main_result, side_result) = std::thread::scope(|scope| {
        let thread = Builder::new().spawn_scoped(scope, || side.take().map(|side| side()));
        (main(), thread.ok().and_then(join))
    });
    let side_result = side_result.or_else(|| side.map(|side| side()));
    (main_result, side_result.expect("it has run on one thread or the other"))
}

/// Maps the items on up to `wanted` threads, and gives the results in their order.
pub fn map_on_threads<T: Sync, R: Send>(
    wanted: usize,
    items: &[T],
    map: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let map_share = |share: &[T]| share.iter().map(&map).collect::<Vec<R>>();
    std::thread::scope(|scope| {
        let mut shares = Vec::new();
        for share in items.chunks(items.len().div_ceil(wanted.max(1)).max(1)) {
            let thread = Builder::new().spawn_scoped(scope, || map_share(share));
            shares.push(thread.map_err(|_| share));
        }
        shares.into_iter().flat_map(|thread| thread.map_or_else(map_share, join)).collect()
    })
}

/// A thread's result. Its panic goes on in the caller.
fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
