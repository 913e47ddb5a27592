//! The end of a thread's events.

use laggard_model::{Ending, Segment, StopCause, TraceProblem};

use super::Replay;
use super::loose_ends::NO_COMM;
use crate::otf2::conventions::EarlyEnd;
use crate::otf2::paths::{NO_PATH, SharedTree};

impl Replay<'_, '_> {
    /// Adds the timeline to its rank, unless the thread did nothing.
    pub(in crate::otf2) fn finish(mut self, is_cut: bool, tree: &SharedTree) {
        if self.segments() == 0 {
            return;
        }
        let thread = self.state.loaded.process.threads.len();
        let last = Segment(self.segments() as u32 - 1);
        if thread == 0 {
            self.state.loaded.process.ending = self.ending(is_cut, tree);
            let first = self.init.map_or(Segment(0), |init| Segment(init.0 + 1).min(last));
            self.state.forks.span = Some((first, self.finalize.unwrap_or(last)));
        } else if self.idle == Some(last) && !is_cut {
            self.state.forks.idle_at_end.push(thread);
        }
        if thread > 0 {
            self.finish_worker();
        }
        self.abandon_frames(0);
        for (id, request) in self.requests.drain() {
            self.left_open(id, request);
        }
        self.timeline.finish(self.now);
        self.early_operations.retain(|comm| comm != NO_COMM);
        self.early_operations.enter_in(&mut self.timeline);
        self.state.loaded.process.threads.push(self.timeline);
    }

    /// A whole file without `MPI_Finalize` shows an early exit only if the tracer records such calls
    /// and was still measuring.
    fn ending(&mut self, is_cut: bool, tree: &SharedTree) -> Ending {
        let mut inside = self.current_function();
        let is_stopped =
            matches!(self.marked_end, Some(EarlyEnd::Stopped | EarlyEnd::StoppedInCall));
        if self.marked_end == Some(EarlyEnd::StoppedInCall) {
            inside = self.last_call;
        }
        let is_cut = is_cut || is_stopped;
        if self.finalize.is_some() && inside.is_none() || self.state.loose_ends.is_stopped_early {
            return Ending::Finished;
        }
        if !is_cut && self.finalize.is_none() && self.tables.regions.eztrace_end.is_none() {
            self.note(TraceProblem::NoFinalize);
        }
        let cause = match (self.init, inside) {
            _ if is_cut => StopCause::Unknown,
            _ if self.marked_end == Some(EarlyEnd::OfPart) => return Ending::Finished,
            _ if self.is_paused || self.finalize.is_some() => return Ending::Finished,
            (_, Some(_)) => StopCause::Unknown,
            (Some(_), None) => StopCause::Exit,
            (None, None) => return Ending::Finished,
        };
        Ending::Stopped {
            time: self.now,
            cause,
            call: inside.or(self.last_call),
            in_call: inside.is_some(),
            stack: if self.path == NO_PATH { Vec::new() } else { tree.frames(self.path) },
        }
    }
}
