//! The threads that read an input's files.

use laggard_model::column::ARE_ADDRESSES_LIMITED;

/// From this many files on, reading is mostly waiting for each to be found and opened.
const MIN_FILES_FOR_READERS: usize = 1024;
/// This many files are then asked for at once, however few the CPUs.
const READER_THREADS: usize = 12;

/// Runs `read`, which goes through the given number of files in parallel. Where the extra threads cannot be
/// started, it runs on those that there are.
pub(crate) fn with_readers<T: Send>(files: usize, read: impl FnOnce() -> T + Send) -> T {
    // Each thread's stack and heap count against a limit on addresses.
    let is_worth_it = files >= MIN_FILES_FOR_READERS
        && rayon::current_num_threads() < READER_THREADS
        && !*ARE_ADDRESSES_LIMITED;
    let pool =
        is_worth_it.then(|| rayon::ThreadPoolBuilder::new().num_threads(READER_THREADS).build());
    match pool {
        Some(Ok(pool)) => pool.install(read),
        _ => read(),
    }
}
