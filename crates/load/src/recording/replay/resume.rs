//! How a replay gets from one chunk of calls to the next: in order, by the index, or past a loss.

use laggard_model::{Label, Segment, Timeline};

use super::Replay;
use crate::lock::locked;
use crate::recording::index::{FileIdentity, Index, Indexer};
use crate::recording::operations::OperationCounts;

impl Replay {
    /// Has the replay skip what comes before the window. An index follows only one thread's calls.
    pub fn jump_by(&mut self, index: Index) {
        self.jump = index.jump_before(self.window.start).filter(|_| self.cursors.len() == 1);
    }

    /// Has the replay count all operations, and with a file's `identity` make its index too.
    pub fn count_operations(&mut self, identity: Option<FileIdentity>) {
        self.operations.counts = OperationCounts::start();
        let identity = identity.filter(|_| self.cursors.len() == 1);
        self.indexer = identity.map(|identity| Indexer::new(identity, self.unread_bytes()));
    }

    /// Whether a thread's stream has another chunk.
    #[cold]
    pub(super) fn read_next_chunk(&mut self, thread: usize) -> bool {
        self.follow_jump(thread);
        let cursor = &mut self.cursors[thread];
        let place = cursor.chunks.next_place();
        let chunk = match cursor.chunks.read_next(&mut self.file) {
            Ok(Some(chunk)) => chunk,
            Ok(None) if !cursor.ends_in_loss => return false,
            ended => {
                self.read_error =
                    self.read_error.take().or(ended.err().map(|error| error.to_string()));
                self.lose_calls(thread);
                return false;
            }
        };
        if let Some(indexer) = self.indexer.as_mut().filter(|_| cursor.chunks.is_at_restart()) {
            let definitions = self.operations.definitions + self.sites.definitions;
            let time = self.builders[thread].last_leave();
            if indexer.restart_at(place, time, definitions, cursor.chunks.unread_bytes()) {
                self.operations.counts.begin_block();
            }
        }
        if chunk.follows_loss {
            self.lose_calls(thread);
        }
        true
    }

    fn follow_jump(&mut self, thread: usize) {
        let chunks = &mut self.cursors[thread].chunks;
        let Some(jump) = self.jump.as_ref().filter(|jump| chunks.next_place() <= jump.target)
        else {
            return;
        };
        chunks.skip_to(jump.next_needed(chunks.next_place()));
        if chunks.next_place() == jump.target {
            let Timeline { collectives, skipped, .. } = &mut self.builders[thread].timeline;
            collectives.clear();
            skipped.clear();
            self.operations.start_after(&jump.operations);
        }
    }

    /// Some of a thread's calls are missing here. Its time is unrecorded until the next.
    fn lose_calls(&mut self, thread: usize) {
        let lost = locked(&self.shared.tree).labelled(None, Label::Lost);
        if !self.unrecorded.contains(&lost) {
            self.unrecorded.push(lost);
        }
        self.losses += 1;
        let cursor = &mut self.cursors[thread];
        let builder = &mut self.builders[thread];
        cursor.decoder.restart();
        cursor.is_in_loss = true;
        builder.switch(builder.last_leave(), Some(lost));
        self.operations.forget_open_requests();

        // While operations are counted, the later ones are needed to tell what was lost.
        self.ignores_operations = self.lost_operations.is_none() && !self.operations.counts.is_on();
        let segment = builder.hidden_segment().unwrap_or(Segment(0));
        for &operations in self.lost_operations.iter().flatten() {
            builder.timeline.skipped.push((segment, operations));
        }
    }
}
