//! What an allocation inside an MPI call may learn of that call. The library is running then, so
//! nothing changes the thread's state.

use std::ops::Range;

use super::registry::IN_PROBE;
use super::{Call, Thread, current};
use crate::entry::Frame;

impl Thread {
    /// The calling thread and the address of its call's frame, if the library is running one. The
    /// call may have been abandoned.
    #[inline(always)]
    pub fn open_call<'a>() -> Option<(&'a Thread, usize)> {
        // SAFETY: the pointer is this thread's own. In the probe, this only reads to find that out.
        let thread = unsafe { current::get().as_ref() }?;
        let place = thread.shared.place();
        (place > IN_PROBE).then_some((thread, place & !Call::UNWRITTEN))
    }

    /// Whether the probe itself is running on the calling thread, within a call.
    pub fn is_in_probe() -> bool {
        // SAFETY: as above.
        unsafe { current::get().as_ref() }.is_some_and(|thread| thread.shared.place() == IN_PROBE)
    }

    pub fn stack(&self) -> &Range<u64> {
        &self.shared.stack
    }

    /// What tells a call's path from all others of the process, if it is known.
    pub fn site_of(&self, frame: &Frame) -> Option<(u32, u32, u32)> {
        Some((self.shared.id, self.paths.generation, self.paths.find(frame)?))
    }
}
