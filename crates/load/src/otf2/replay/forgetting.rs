//! Gives up what lies before the window while a thread is still being replayed.

use laggard_model::{OperationList, Segment};

use super::Replay;
use super::requests::{Request, RequestKind};

/// The indices of the operations that have started and not ended, by [`OperationList`].
type OpenIndices = [Vec<u32>; OperationList::Collectives as usize + 1];

impl Replay<'_, '_> {
    /// Keeps only the current segment, and the operations that are still open.
    pub(in crate::otf2) fn forget(&mut self) {
        // Marks name operations by their number since the start.
        if self.segments() < 3 || self.tables.has_marks {
            return;
        }
        let current = Segment(self.segments() as u32 - 1);

        // An operation stays if it is open or starts in the current segment.
        let mut staying = OpenIndices::default();
        self.for_each_open(|list, index| staying[list as usize].push(*index));
        let timeline = &self.timeline;
        staying[OperationList::Sends as usize]
            .extend(indices(&timeline.sends, |send| send.start == current));
        staying[OperationList::Receives as usize]
            .extend(indices(&timeline.receives, |receive| receive.start == current));
        staying[OperationList::Collectives as usize]
            .extend(indices(&timeline.collectives, |own| own.start == current));
        for indices in &mut staying {
            indices.sort_unstable();
            indices.dedup();
        }
        let stays = |list, index| staying[list as usize].binary_search(&index).is_ok();
        let kept = self.early_operations.fold_before(current, &mut self.timeline, stays);
        self.for_each_open(|list, index| {
            *index = staying[list as usize].partition_point(|former| former < index) as u32;
        });

        let calls = self.requests.all().map(|request| &mut request.call);
        let frames = self.stack.iter_mut().map(|frame| &mut frame.segment);
        let begun = self.begun.as_mut().map(|(segment, _)| segment);
        let others = [&mut self.init, &mut self.finalize, &mut self.fork, &mut self.idle];
        for segment in calls.chain(frames).chain(begun).chain(others.into_iter().flatten()) {
            *segment = kept.renumber(*segment);
        }
        // A call that has a callback running must not fold that into the past.
        self.last_referenced = Segment(1);
    }

    /// Hands over each index that is held into the sends, the receives or the collectives.
    fn for_each_open(&mut self, mut visit: impl FnMut(OperationList, &mut u32)) {
        let thread = self.state.loaded.process.threads.len();
        let requests = self.requests.all().chain(self.state.loose_ends.requests_of(thread));
        for Request { kind, index, .. } in requests {
            match kind {
                RequestKind::Send | RequestKind::Buffered => visit(OperationList::Sends, index),
                RequestKind::Receive => visit(OperationList::Receives, index),
                RequestKind::Collective => visit(OperationList::Collectives, index),
                RequestKind::Cancelled => {}
            }
        }
        for (index, _) in &mut self.arrived_receives {
            visit(OperationList::Receives, index);
        }
        for index in self.transfers.values_mut() {
            visit(OperationList::Collectives, index);
        }
    }
}

/// The indices of the items for which a condition holds.
fn indices<T>(list: &[T], holds: impl Fn(&T) -> bool) -> impl Iterator<Item = u32> {
    list.iter().zip(0..).filter_map(move |(item, index)| holds(item).then_some(index))
}
