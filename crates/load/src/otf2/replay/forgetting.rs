//! Gives up what lies before the window while a thread is still being replayed.

use laggard_model::Segment;
use laggard_model::window::{Indices, renumber};

use super::Replay;
use super::requests::{Kind, Request};

const RECEIVES: usize = 1;
const COLLECTIVES: usize = 2;

impl Replay<'_, '_> {
    /// Keeps only the current segment, and the operations that are still open.
    pub(in crate::otf2) fn forget(&mut self) {
        // Marks name operations by their number since the start.
        if self.segments() < 3 || self.tables.has_marks {
            return;
        }
        let first = Segment(self.segments() as u32 - 1);
        let mut open = Indices::default();
        self.for_each_open(|list, index| open[list].push(*index));
        open.iter_mut().for_each(|indices| indices.sort_unstable());
        let kept = self.timeline.forget_before(first, &open, &mut self.forgotten);
        self.for_each_open(|list, index| {
            *index = kept[list].partition_point(|former| former < index) as u32;
        });

        let calls = self.requests.all().map(|request| &mut request.call);
        let frames = self.stack.iter_mut().map(|frame| &mut frame.segment);
        let begun = self.begun.as_mut().map(|begun| &mut begun.0);
        let single = [&mut self.init, &mut self.finalize, &mut self.fork, &mut self.idle];
        let rest = single.into_iter().flatten().chain(begun).chain([&mut self.last_referred]);
        calls.chain(frames).chain(rest).for_each(|segment| renumber(segment, first));
        // A call that has a callback running must not fold that into the past.
        self.last_referred = Segment(1);
    }

    /// Hands over each index that is held into the sends, the receives or the collectives.
    fn for_each_open(&mut self, mut visit: impl FnMut(usize, &mut u32)) {
        let thread = self.state.loaded.process.threads.len();
        for Request { kind, index, .. } in
            self.requests.all().chain(self.state.loose_ends.requests_of(thread))
        {
            match kind {
                Kind::Send | Kind::Buffered => visit(0, index),
                Kind::Receive => visit(RECEIVES, index),
                Kind::Collective => visit(COLLECTIVES, index),
                Kind::Cancelled => {}
            }
        }
        self.arrivals.iter_mut().for_each(|arrival| visit(RECEIVES, &mut arrival.0));
        self.transfers.values_mut().for_each(|index| visit(COLLECTIVES, index));
    }
}
