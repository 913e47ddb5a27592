//! Starts rayon's threads. Left to itself, rayon panics if the system refuses one.

use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::sync::mpsc::channel;

use rayon::{ThreadBuilder, ThreadPoolBuilder};

/// Whether rayon's global pool has any thread. Reading it starts them.
static HAS_GLOBAL_POOL: LazyLock<bool> = LazyLock::new(start_global_pool);

/// Makes parallel iterators work on the calling thread: with as many of the usual threads as can be
/// started, or else on that thread alone. Call it before the first.
pub fn start_pool() {
    if !*HAS_GLOBAL_POOL && rayon::current_thread_index().is_none() {
        // The calling thread stays this pool's only one for as long as it lives.
        std::mem::forget(ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
    }
}

fn start_global_pool() -> bool {
    // The pool can be built only once, so its threads are started before their number is given.
    let mut inboxes = Vec::new();
    for _ in 0..usual_threads() {
        let (inbox, tasks) = channel::<ThreadBuilder>();
        if std::thread::Builder::new().spawn(move || tasks.recv().map(ThreadBuilder::run)).is_err()
        {
            break;
        }
        inboxes.push(inbox);
    }
    if inboxes.is_empty() {
        return false;
    }
    let builder = ThreadPoolBuilder::new().num_threads(inboxes.len()).spawn_handler(|task| {
        inboxes[task.index()].send(task).expect("the thread waits for its task");
        Ok(())
    });
    // It fails only if there is a global pool already.
    let _ = builder.build_global();
    true
}

/// As many as rayon would start.
fn usual_threads() -> usize {
    let stated = std::env::var("RAYON_NUM_THREADS").ok().and_then(|number| number.parse().ok());
    stated.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
}
