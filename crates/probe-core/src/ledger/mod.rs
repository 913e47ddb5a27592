//! The allocation table: every live block, mapping and object of the MPI library, and the sums by origin.
//!
//! It is used inside `malloc` and `mmap`, so it takes its memory straight from the kernel.

mod bitmap;
mod pages;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;

use laggard_format::memory::{Blind, Holding, Levels, Peaks, Stock};

pub use self::bitmap::may_have_block;
pub use self::pages::{Pages, own_bytes};
pub use self::table::Table;
use crate::clock;

/// A block's origin shares a word with its size.
const ORIGIN_BITS: u32 = 20;
/// A peak is notable once it is this and a sixteenth of the growth above the last such.
const MIN_PEAK_STEP_BYTES: u64 = 1 << 19;

/// The kinds of call that are counted.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "they are named after the functions")]
pub enum Calls {
    Malloc,
    Calloc,
    Realloc,
    Aligned,
    Free,
    Map,
    Unmap,
}

/// The sums over all origins.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    /// What is held now.
    pub levels: Levels,
    /// The most that has been held.
    pub peaks: Peaks,
    /// By [`Calls`].
    pub calls: [u64; 7],
}

/// Who asks for an allocation.
#[derive(Clone, Copy)]
pub struct Requester {
    /// The number of the call path.
    pub path: u32,
    /// The number of the library's name.
    pub owner: u16,
    /// The size that the call is to allocate for the application, if it is such a call.
    pub requested: Option<u64>,
}

impl Requester {
    /// What a block of this size is. The smaller ones of such a call are the library's bookkeeping.
    pub fn stock_of_block(&self, size: u64) -> Stock {
        match self.requested {
            Some(requested) if requested > 0 && size >= requested => Stock::Requested,
            _ => Stock::Heap,
        }
    }

    /// What a mapping is. A rank also maps the others' parts of a window, even if it asks for nothing itself.
    pub fn stock_of_mapping(&self, stock: Stock) -> Stock {
        if self.requested.is_some() { Stock::Requested } else { stock }
    }
}

/// A block of the heap.
#[derive(Clone, Copy)]
pub struct Block {
    /// The number of its [`Origin`].
    pub origin: u32,
    /// Its bytes.
    pub size: u64,
}

/// Mapped pages.
#[derive(Clone, Copy)]
pub struct Mapping {
    /// The first address.
    pub start: usize,
    /// The end of the addresses.
    pub end: usize,
    /// A shared segment's identity on its host.
    pub segment: (u64, u64),
    /// The number of its [`Origin`].
    pub origin: u32,
}

/// All that came from one call path, by one library, of one kind.
#[derive(Clone, Copy)]
pub struct Origin {
    /// As in [`Requester`].
    pub path: u32,
    /// As in [`Requester`].
    pub owner: u16,
    /// The kind.
    pub stock: Stock,
    holding: Holding,
    /// The peak that `holding.at_peak` is for. If there has been one since, the level has not
    /// changed since that, so a new peak need not visit the origins.
    peak_number: u64,
}

impl Origin {
    /// Its figures, given the ledger's [`peak_number`](Ledger::peak_number).
    pub fn holding(&self, peak_number: u64) -> Holding {
        match self.peak_number == peak_number {
            true => self.holding,
            false => Holding { at_peak: self.holding.level, ..self.holding },
        }
    }
}

/// The table and its sums.
#[derive(Default)]
pub struct Ledger {
    /// The sums.
    pub figures: Figures,
    /// The highest total since the journal last looked.
    pub recent_peak: u64,
    /// How many times the total has reached a new peak.
    pub peak_number: u64,
    /// By their numbers.
    pub origins: Pages<Origin>,
    /// In order of address.
    pub mappings: Pages<Mapping>,
    /// By [`Blind`].
    pub blind: [bool; 4],
    /// Set whenever the total reaches a notable peak, for the user of the ledger to take.
    pub has_notable_peak: bool,
    origin_numbers: Table,
    blocks: Table,
    objects: Table,
    /// The peak at which the library's variables are next worth a look.
    notable_peak: u64,
    /// The total after `MPI_Init`.
    base: u64,
}

impl Ledger {
    /// Counts a call.
    pub fn count(&mut self, calls: Calls) {
        self.figures.calls[calls as usize] += 1;
    }

    /// Judges later peaks by their growth from now on, however much the library has mapped by now.
    pub fn set_base(&mut self) {
        self.base = self.figures.levels.total();
        self.notable_peak = self.base + MIN_PEAK_STEP_BYTES;
    }

    /// Notes that something cannot be seen.
    pub fn go_blind(&mut self, blind: Blind) {
        self.blind[blind as usize] = true;
    }

    /// Passes on a table's answer, and notes if it is that there was no room.
    fn fits<T>(&mut self, answer: Option<T>) -> Option<T> {
        if answer.is_none() {
            self.go_blind(Blind::Overflow);
        }
        answer
    }

    /// The number of an origin, which is made if it is new.
    pub fn origin(
        &mut self,
        Requester { path, owner, .. }: Requester,
        stock: Stock,
    ) -> Option<u32> {
        let key = u64::from(path) << 32 | u64::from(owner) << 8 | (stock as u64 + 1);
        let number = self.origin_numbers.get(key).or_else(|| {
            let new = Origin { path, owner, stock, holding: Holding::default(), peak_number: 0 };
            let number =
                (self.origins.len() >> ORIGIN_BITS == 0).then(|| self.origins.push(new))??;
            self.origin_numbers.insert(key, number as u64).map(|_| number as u64)
        });
        self.fits(number).map(|number| number as u32)
    }

    fn change(&mut self, origin: u32, amount: i64, pieces: i64) {
        let origin = &mut self.origins[origin as usize];
        origin.holding = origin.holding(self.peak_number);
        origin.peak_number = self.peak_number;
        let holding = &mut origin.holding;
        let Figures { levels, peaks, .. } = &mut self.figures;
        holding.level = holding.level.wrapping_add_signed(amount);
        holding.pieces = holding.pieces.wrapping_add_signed(pieces);
        holding.peak = holding.peak.max(holding.level);
        holding.made += u64::from(amount > 0);
        let level = match origin.stock {
            Stock::Heap => &mut levels.heap,
            Stock::Anonymous => &mut levels.anonymous,
            Stock::Shared => &mut levels.shared,
            Stock::Requested => &mut levels.requested,
            _ => return,
        };
        *level = level.wrapping_add_signed(amount);
        if amount <= 0 {
            return;
        }
        let total = levels.total();
        self.recent_peak = self.recent_peak.max(total);
        peaks.heap = peaks.heap.max(levels.heap);
        peaks.mapped = peaks.mapped.max(levels.mapped());
        peaks.private = peaks.private.max(levels.heap + levels.anonymous);
        peaks.shared = peaks.shared.max(levels.shared);
        peaks.requested = peaks.requested.max(levels.requested);
        if total > peaks.total {
            peaks.total = total;
            peaks.ticks = clock::now().0;
            self.peak_number += 1;
            if total > self.notable_peak {
                self.notable_peak =
                    total + total.saturating_sub(self.base) / 16 + MIN_PEAK_STEP_BYTES;
                self.has_notable_peak = true;
            }
        }
    }

    fn retire(&mut self, word: u64) -> Block {
        let block = Block { origin: word as u32 % (1 << ORIGIN_BITS), size: word >> ORIGIN_BITS };
        self.change(block.origin, -(block.size as i64), -1);
        block
    }

    /// Books a block.
    pub fn add_block(&mut self, address: usize, Block { origin, size }: Block) {
        let size = size.min(u64::MAX >> ORIGIN_BITS);
        let word = size << ORIGIN_BITS | u64::from(origin);
        let old = bitmap::set(address).and_then(|()| self.blocks.insert(address as u64, word));
        if let Some(old) = self.fits(old) {
            // The block that was here went back by a way that is not seen, such as `sdallocx`.
            old.map(|old| self.retire(old));
            self.change(origin, size as i64, 1);
        }
    }

    /// Takes a block off the books.
    pub fn take_block(&mut self, address: usize) -> Option<Block> {
        let word = self.blocks.remove(address as u64)?;
        bitmap::clear(address);
        Some(self.retire(word))
    }

    /// The bytes in sets of blocks with one size and origin, of the sets whose number `is_wanted`.
    pub fn bytes_in_sets(&self, is_wanted: impl Fn(u64) -> bool) -> u64 {
        let mut sets = Table::default();
        for [_, word] in self.blocks.entries().filter(|&[_, word]| word != 0) {
            sets.insert(word, sets.get(word).unwrap_or(0) + 1);
        }
        let wanted = sets.entries().filter(|&[_, count]| is_wanted(count));
        wanted.map(|[word, count]| (word >> ORIGIN_BITS) * count).sum()
    }

    /// Books a mapping, in place of any that had its addresses.
    pub fn add_mapping(&mut self, mapping: Mapping) {
        self.cut(mapping.start..mapping.end);
        let index = self.mappings.partition_point(|other| other.start < mapping.start);
        let room = self.mappings.insert(index, mapping);
        if self.fits(room).is_some() {
            self.change(mapping.origin, (mapping.end - mapping.start) as i64, 1);
        }
    }

    /// Takes addresses out of all mappings, and gives the first that had any.
    pub fn cut(&mut self, range: Range<usize>) -> Option<Mapping> {
        let mut index = self.mappings.partition_point(|mapping| mapping.end <= range.start);
        let mut first = None;
        while let Some(&old) = self.mappings.get(index).filter(|old| old.start < range.end) {
            first.get_or_insert(old);
            self.mappings.remove(index);
            let mut amount = -((old.end - old.start) as i64);
            let mut pieces = -1;
            for rest in [Mapping { end: range.start, ..old }, Mapping { start: range.end, ..old }] {
                if rest.start < rest.end && self.mappings.insert(index, rest).is_some() {
                    amount += (rest.end - rest.start) as i64;
                    pieces += 1;
                    index += 1;
                }
            }
            self.change(old.origin, amount, pieces);
        }
        first.inspect(|_| self.count(Calls::Unmap))
    }

    /// Takes out the mapping that begins at an address.
    pub fn detach(&mut self, start: usize) {
        if let Ok(index) = self.mappings.binary_search_by_key(&start, |mapping| mapping.start) {
            self.cut(start..self.mappings[index].end);
        }
    }

    /// Books an MPI object.
    pub fn add_object(&mut self, handle: u64, requester: Requester, stock: Stock) -> Option<()> {
        let origin = self.origin(requester, stock)?;
        let old = self.objects.insert(handle << 4 | stock as u64, origin.into());
        // A library may give the same object out again, as MPICH does a communicator's group.
        self.fits(old)?.inspect(|&old| self.change(old as u32, -1, -1));
        self.change(origin, 1, 1);
        Some(())
    }

    /// Takes an MPI object off the books.
    pub fn take_object(&mut self, handle: u64, stock: Stock) {
        if let Some(origin) = self.objects.remove(handle << 4 | stock as u64) {
            self.change(origin as u32, -1, -1);
        }
    }
}
