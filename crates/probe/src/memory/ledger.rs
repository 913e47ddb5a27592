//! Every live block, mapping and object of the library, and the sums by origin.

use std::ops::Range;

use laggard_format::memory::{Blind, Holding, Levels, Peaks, Stock};

use super::owners::Source;
use super::pages::{Pages, Table};
use super::{bitmap, variables};
use crate::clock;

/// A block's origin shares a word with its size.
const ORIGIN_BITS: u32 = 20;
/// A peak is notable once it is this and a sixteenth of the growth above the last such.
const LEAST_STEP: u64 = 1 << 19;

/// The kinds of call that are counted.
#[derive(Clone, Copy)]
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
    pub levels: Levels,
    pub peaks: Peaks,
    /// By [`Calls`].
    pub calls: [u64; 7],
}

#[derive(Clone, Copy)]
pub struct Block {
    pub origin: u32,
    pub size: u64,
}

#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: usize,
    pub end: usize,
    /// A shared segment's identity on its host.
    pub segment: (u64, u64),
    pub origin: u32,
}

/// All that came from one call path, by one library, of one kind.
#[derive(Clone, Copy)]
pub struct Origin {
    pub path: u32,
    pub owner: u16,
    pub stock: Stock,
    holding: Holding,
    /// The peak that `holding.at_peak` is for. If there has been one since, the level has not
    /// changed since that, so a new peak need not visit the origins.
    peak_number: u64,
}

impl Origin {
    pub fn holding(&self, peak_number: u64) -> Holding {
        match self.peak_number == peak_number {
            true => self.holding,
            false => Holding { at_peak: self.holding.level, ..self.holding },
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    pub figures: Figures,
    /// The highest total since the journal last looked.
    pub recent_peak: u64,
    /// How many times the total has reached a new peak.
    pub peak_number: u64,
    pub origins: Pages<Origin>,
    /// In order of address.
    pub mappings: Pages<Mapping>,
    /// By [`Blind`].
    pub blind: [bool; 4],
    origin_numbers: Table,
    blocks: Table,
    objects: Table,
    /// The peak at which the library's variables are next worth a look.
    notable_peak: u64,
    /// The total after `MPI_Init`.
    base: u64,
}

impl Ledger {
    pub fn count(&mut self, calls: Calls) {
        self.figures.calls[calls as usize] += 1;
    }

    /// Judges later peaks by their growth from now on, however much the library has mapped by now.
    pub fn set_base(&mut self) {
        self.base = self.figures.levels.total();
        self.notable_peak = self.base + LEAST_STEP;
    }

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
    pub fn origin(&mut self, Source { path, owner, .. }: Source, stock: Stock) -> Option<u32> {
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
        (origin.holding, origin.peak_number) = (origin.holding(self.peak_number), self.peak_number);
        let (holding, Figures { levels, peaks, .. }) = (&mut origin.holding, &mut self.figures);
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
            (peaks.total, peaks.ticks) = (total, clock::now().0);
            self.peak_number += 1;
            if total > self.notable_peak {
                self.notable_peak = total + total.saturating_sub(self.base) / 16 + LEAST_STEP;
                variables::ask_at_peak();
            }
        }
    }

    fn retire(&mut self, word: u64) -> Block {
        let block = Block { origin: word as u32 % (1 << ORIGIN_BITS), size: word >> ORIGIN_BITS };
        self.change(block.origin, -(block.size as i64), -1);
        block
    }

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

    pub fn take_block(&mut self, address: usize) -> Option<Block> {
        let word = self.blocks.remove(address as u64)?;
        bitmap::clear(address);
        Some(self.retire(word))
    }

    /// The bytes in sets of blocks with one size and origin, of the sets whose number `is_wanted`.
    pub fn bytes_in_sets(&self, is_wanted: impl Fn(u64) -> bool) -> u64 {
        let mut sets = Table::default();
        for (_, word) in self.blocks.entries().filter(|entry| entry.1 != 0) {
            sets.insert(word, sets.get(word).unwrap_or(0) + 1);
        }
        let wanted = sets.entries().filter(|&(_, count)| is_wanted(count));
        wanted.map(|(word, count)| (word >> ORIGIN_BITS) * count).sum()
    }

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
        let (mut index, mut first) =
            (self.mappings.partition_point(|m| m.end <= range.start), None);
        while let Some(&old) = self.mappings.get(index).filter(|old| old.start < range.end) {
            first.get_or_insert(old);
            self.mappings.remove(index);
            let (mut amount, mut pieces) = (-((old.end - old.start) as i64), -1);
            for rest in [Mapping { end: range.start, ..old }, Mapping { start: range.end, ..old }] {
                if rest.start < rest.end && self.mappings.insert(index, rest).is_some() {
                    (amount, pieces) = (amount + (rest.end - rest.start) as i64, pieces + 1);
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

    pub fn add_object(&mut self, handle: u64, source: Source, stock: Stock) -> Option<()> {
        let origin = self.origin(source, stock)?;
        let old = self.objects.insert(handle << 4 | stock as u64, origin.into());
        // A library may give the same object out again, as MPICH does a communicator's group.
        self.fits(old)?.inspect(|&old| self.change(old as u32, -1, -1));
        self.change(origin, 1, 1);
        Some(())
    }

    pub fn take_object(&mut self, handle: u64, stock: Stock) {
        if let Some(origin) = self.objects.remove(handle << 4 | stock as u64) {
            self.change(origin as u32, -1, -1);
        }
    }
}
