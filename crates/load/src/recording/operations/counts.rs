//! Counts one rank's operations by their orders of matching, for the [index](super::super::index) and
//! for [repairs](super::super::repair).

use laggard_model::{CommId, Envelope, Rank, Skipped};
use rustc_hash::FxHashMap;

/// Tags that never repeat would take an entry for each message. Past this many, counting is given up.
const MAX_ENTRIES: usize = 1 << 18;

/// The number of a stretch of the stream, between two checkpoints.
pub(in crate::recording) type Block = u16;

/// An order of matching. As one number it is quicker to look up than a [`Skipped`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Order(u128);

impl Order {
    const SENDS: u32 = 0;
    const RECEIVES: u32 = 1;
    const COLLECTIVES: u32 = 2;

    #[inline(always)]
    fn of(operations: Skipped) -> Order {
        let fields = match operations {
            Skipped::Sends(own, _) => [Self::SENDS, own.comm.0, own.peer.0, own.tag],
            Skipped::Receives(own, _) => [Self::RECEIVES, own.comm.0, own.peer.0, own.tag],
            Skipped::Collectives(comm, _) => [Self::COLLECTIVES, comm.0, 0, 0],
        };
        Order(fields.into_iter().fold(0, |number, field| number << 32 | u128::from(field)))
    }

    fn with_count(self, count: u64) -> Skipped {
        let [kind, comm, peer, tag] = [96, 64, 32, 0].map(|shift| (self.0 >> shift) as u32);
        let envelope = Envelope { comm: CommId(comm), peer: Rank(peer), tag };
        match kind {
            Self::SENDS => Skipped::Sends(envelope, count),
            Self::RECEIVES => Skipped::Receives(envelope, count),
            _ => Skipped::Collectives(envelope.comm, count),
        }
    }
}

/// The operations that start in each block.
#[derive(Default)]
pub(in crate::recording) struct OperationCounts {
    /// Empty if nothing is counted.
    blocks: Vec<FxHashMap<Order, u64>>,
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

    #[inline(always)]
    pub fn add(&mut self, block: Block, operations: Skipped) {
        let Some(counts) = self.blocks.get_mut(usize::from(block)) else { return };
        match counts.get_mut(&Order::of(operations)) {
            Some(count) => *count = count.saturating_add(operations.count()),
            None => self.add_entry(block, operations),
        }
    }

    #[cold]
    fn add_entry(&mut self, block: Block, operations: Skipped) {
        self.blocks[usize::from(block)].insert(Order::of(operations), operations.count());
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            self.blocks = Vec::new();
        }
    }

    /// Takes back one operation, which was cancelled.
    pub fn remove(&mut self, block: Block, operation: Skipped) {
        let count = self
            .blocks
            .get_mut(usize::from(block))
            .and_then(|own| own.get_mut(&Order::of(operation)));
        count.into_iter().for_each(|count| *count = count.saturating_sub(1));
    }

    /// `None` if nothing was counted.
    pub fn into_blocks(self) -> Option<Vec<Vec<Skipped>>> {
        let list = |block: FxHashMap<Order, u64>| {
            block.into_iter().map(|(key, count)| key.with_count(count)).collect()
        };
        self.is_on().then(|| self.blocks.into_iter().map(list).collect())
    }
}
