//! Room for the arrays of `MPI_Waitall` and its relatives.

use laggard_format::Handle;
use laggard_mpi::StatusBuffer;
use laggard_probe_core::guard::guarded;

use super::Thread;

/// The requests of a call, which overwrites them, and statuses in place of ignored ones.
#[derive(Default)]
pub struct Scratch {
    pub requests: Vec<Handle>,
    pub statuses: Vec<StatusBuffer>,
}

impl Thread {
    /// The present call's, with at least the given number of each. `None` if the probe has failed.
    #[inline(always)]
    pub fn scratch(&mut self, requests: usize, statuses: usize) -> Option<&mut Scratch> {
        let depth = self.outer.len();
        let fits = |scratch: &Scratch| {
            scratch.requests.len() >= requests && scratch.statuses.len() >= statuses
        };
        if !self.scratches.get(depth).is_some_and(fits) {
            self.grow_scratch(requests, statuses)?;
        }
        self.scratches.get_mut(depth)
    }

    #[cold]
    fn grow_scratch(&mut self, requests: usize, statuses: usize) -> Option<()> {
        let depth = self.outer.len();
        guarded(|| {
            self.scratches.resize_with(self.scratches.len().max(depth + 1), Scratch::default);
            let scratch = &mut self.scratches[depth];
            scratch.requests.resize(scratch.requests.len().max(requests), Handle(0));
            scratch.statuses.resize(scratch.statuses.len().max(statuses), StatusBuffer::default());
        })
    }

    /// Leaves the statuses to a call that seems abandoned. If it is only a coroutine's that was put
    /// aside, the library will still write to them.
    pub(super) fn leak_statuses(&mut self) {
        if let Some(scratch) = self.scratches.get_mut(self.outer.len()) {
            std::mem::forget(std::mem::take(&mut scratch.statuses));
        }
    }
}
