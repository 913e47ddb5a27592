//! The threads that read an input's files.

use laggard_model::column::ARE_ADDRESSES_LIMITED;

/// From so many files on, reading is mostly waiting for each to be found and opened.
const MANY: usize = 1024;
/// So many are then asked for at once, however few the CPUs.
const READERS: usize = 12;

/// Runs `read`, which goes through so many files in parallel.
pub(crate) fn with_readers<T: Send>(files: usize, read: impl FnOnce() -> T + Send) -> T {
    let is_worth_it =
        files >= MANY && rayon::current_num_threads() < READERS && !*ARE_ADDRESSES_LIMITED;
    let pool = is_worth_it.then(|| rayon::ThreadPoolBuilder::new().num_threads(READERS).build());
    match pool {
        Some(Ok(pool)) => pool.install(read),
        _ => read(),
    }
}
