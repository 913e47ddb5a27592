//! A hash table on [`Pages`].

use super::Pages;

/// The key of a free slot.
const FREE: u64 = 0;
/// A table starts with one page of slots.
const FIRST_SLOTS: usize = 256;

/// Words by keys that are not 0, with linear probing.
#[derive(Default)]
pub struct Table {
    /// Each is a key and its value. Their number is a power of two.
    slots: Pages<[u64; 2]>,
    used: usize,
}

impl Table {
    /// The number of keys.
    pub fn count(&self) -> usize {
        self.used
    }

    /// The slot at which the search for a key begins.
    fn home(&self, key: u64) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - self.slots.len().ilog2())) as usize
    }

    /// The slot that has the key, or the free one where it belongs.
    fn slot(&self, key: u64) -> Option<usize> {
        let mask = self.slots.len().checked_sub(1)?;
        let mut slots = (self.home(key)..).map(|slot| slot & mask);
        slots.find(|&slot| [key, FREE].contains(&self.slots[slot][0]))
    }

    /// Keys and values, in no order.
    pub fn entries(&self) -> impl Iterator<Item = [u64; 2]> {
        self.slots.iter().copied().filter(|&[key, _]| key != FREE)
    }

    /// A key's value.
    #[inline]
    pub fn get(&self, key: u64) -> Option<u64> {
        let [found, value] = self.slots[self.slot(key)?];
        (found != FREE).then_some(value)
    }

    /// Sets a key's value and gives the old one. `None` if there is no memory for it.
    pub fn insert(&mut self, key: u64, value: u64) -> Option<Option<u64>> {
        if 4 * (self.used + 1) > 3 * self.slots.len() {
            self.grow()?;
        }
        let slot = self.slot(key)?;
        let [old_key, old] = std::mem::replace(&mut self.slots[slot], [key, value]);
        self.used += usize::from(old_key == FREE);
        Some((old_key != FREE).then_some(old))
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let slots = Pages::zeroes((2 * self.slots.len()).max(FIRST_SLOTS))?;
        let old = std::mem::replace(self, Table { slots, used: self.used });
        for entry @ [key, _] in old.entries() {
            let slot = self.slot(key)?;
            self.slots[slot] = entry;
        }
        Some(())
    }

    /// Takes a key out, and gives its value.
    pub fn remove(&mut self, key: u64) -> Option<u64> {
        let mut hole = self.slot(key).filter(|&slot| self.slots[slot][0] != FREE)?;
        let [_, value] = self.slots[hole];
        let mask = self.slots.len() - 1;
        let mut slot = hole;
        // Later entries move up, so that no search ends at the hole too early.
        loop {
            slot = (slot + 1) & mask;
            let entry @ [later, _] = self.slots[slot];
            if later == FREE {
                break;
            }
            if slot.wrapping_sub(self.home(later)) & mask >= slot.wrapping_sub(hole) & mask {
                self.slots[hole] = entry;
                hole = slot;
            }
        }
        self.slots[hole] = [FREE, 0];
        self.used -= 1;
        Some(value)
    }
}
