//! The way between workers that are processes.

/// Moves bytes among processes. Every process makes the same calls in the same order, from one
/// thread. If one fails instead, the others' calls do not return.
pub trait Transport: Send + Sync {
    /// This process's number.
    fn process(&self) -> usize;

    /// The number of processes.
    fn processes(&self) -> usize;

    /// Tells each process how many bytes it will get from here, and says how many each will send.
    fn announce(&self, lengths: &[usize]) -> Vec<usize>;

    /// Sends `outgoing[p]` to process `p` and fills `incoming[p]` from it, as was just announced.
    fn transfer(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]);
}
