//! Counts one rank's operations by their orders of matching, for the [index](super::super::index) and
//! for [repairs](super::super::repair).

use laggard_model::Skipped;
use rustc_hash::FxHashMap;

/// Tags that never repeat would take an entry for each message. Past this many, counting is given up.
const MAX_ENTRIES: usize = 1 << 18;

/// The number of a stretch of the stream, between two checkpoints.
pub(in crate::recording) type Block = u16;

/// The operations that start in each block. The keys have a count of 0.
#[derive(Default)]
pub(in crate::recording) struct OperationCounts {
    /// Empty if nothing is counted.
    blocks: Vec<FxHashMap<Skipped, u64>>,
    entries: usize,
}

impl OperationCounts {
    pub fn start() -> OperationCounts {
        OperationCounts { blocks: vec![FxHashMap::default()], entries: 0 }
    }

    pub fn is_on(&self) -> bool {
        !self.blocks.is_empty()
    }

    #[inline]
    pub fn present_block(&self) -> Block {
        self.blocks.len().saturating_sub(1) as Block
    }

    pub fn begin_block(&mut self) {
        self.blocks.extend(self.is_on().then(FxHashMap::default));
    }

    #[inline]
    pub fn add(&mut self, block: Block, operations: Skipped) {
        let Some(counts) = self.blocks.get_mut(usize::from(block)) else { return };
        let known = counts.len();
        let count = counts.entry(operations.with_count(0)).or_default();
        *count = count.saturating_add(operations.count());
        self.entries += counts.len() - known;
        if self.entries > MAX_ENTRIES {
            self.blocks = Vec::new();
        }
    }

    /// Takes back one operation, which was cancelled.
    pub fn remove(&mut self, block: Block, operation: Skipped) {
        let count = self
            .blocks
            .get_mut(usize::from(block))
            .and_then(|own| own.get_mut(&operation.with_count(0)));
        count.into_iter().for_each(|count| *count = count.saturating_sub(1));
    }

    /// `None` if nothing was counted.
    pub fn into_blocks(self) -> Option<Vec<Vec<Skipped>>> {
        let list = |block: FxHashMap<Skipped, u64>| {
            block.into_iter().map(|(key, count)| key.with_count(count)).collect()
        };
        self.is_on().then(|| self.blocks.into_iter().map(list).collect())
    }
}
