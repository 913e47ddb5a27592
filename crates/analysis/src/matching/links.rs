//! Matched pairs of operations, and the carrying of data from one side to the other.

use bytemuck::Pod;

use crate::exchange::Exchange;

/// How many items go to one worker in one exchange: few enough to stay in the cache.
pub(crate) const BATCH: usize = 1 << 14;

/// An operation of this partition: a thread, and an index into one of its lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct End {
    pub thread: u32,
    pub index: u32,
}

/// Pairs of a source and a sink. The k-th of `sources[b]` on worker `a` is paired with the k-th of
/// `sinks[a]` on worker `b`, so data travels along a link with no address.
pub(crate) struct Links {
    pub sources: Vec<Vec<End>>,
    pub sinks: Vec<Vec<End>>,
}

impl Links {
    /// Hands each sink what `pack` makes of its source.
    pub fn forward<T: Pod + Send>(
        &self,
        exchange: &impl Exchange,
        pack: impl FnMut(End) -> T,
        unpack: impl FnMut(End, T),
    ) {
        carry(exchange, &self.sources, &self.sinks, pack, unpack);
    }

    /// Hands each source what `pack` makes of its sink.
    pub fn backward<T: Pod + Send>(
        &self,
        exchange: &impl Exchange,
        pack: impl FnMut(End) -> T,
        unpack: impl FnMut(End, T),
    ) {
        carry(exchange, &self.sinks, &self.sources, pack, unpack);
    }
}

/// Hands the k-th of `to[a]` on worker `b` what `pack` makes of the k-th of `from[b]` on worker `a`.
pub(crate) fn carry<A: Copy, B: Copy, T: Pod + Send>(
    exchange: &impl Exchange,
    from: &[Vec<A>],
    to: &[Vec<B>],
    mut pack: impl FnMut(A) -> T,
    mut unpack: impl FnMut(B, T),
) {
    let longest = exchange.max(from.iter().map(Vec::len).max().unwrap_or(0));
    for start in (0..longest).step_by(BATCH) {
        let batch = |ends: &Vec<A>| ends.iter().skip(start).take(BATCH).map(|&e| pack(e)).collect();
        let incoming = exchange.all_to_all(from.iter().map(batch).collect());
        for (ends, items) in to.iter().zip(incoming) {
            ends.iter().skip(start).zip(items).for_each(|(&end, item)| unpack(end, item));
        }
    }
}
