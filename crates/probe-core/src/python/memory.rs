//! The ways to read the interpreter's memory.
//!
//! Addresses come from memory that may hold anything. So sums wrap around, and a bad address is an
//! ordinary failure.

use std::mem::MaybeUninit;

use crate::sys;

/// The kernel's time goes into finding a page rather than into copying, so a block is larger than most
/// objects. It divides the page size, which makes a block readable as a whole or not at all.
const BLOCK_BYTES: u64 = 512;
/// Enough for the code objects and names of [a batch of frames](super::codes::BATCH).
const MAX_BLOCKS: usize = 96;

/// Memory of this process.
pub trait Memory {
    /// The word at an address that is a multiple of 8, if it can be read.
    fn word(&mut self, address: u64) -> Option<u64>;

    /// The word at an offset in a structure.
    #[inline(always)]
    fn field(&mut self, structure: u64, offset: u64) -> Option<u64> {
        self.word(structure.wrapping_add(offset))
    }

    /// A field of less than a word, in the low bits of the result. The caller cuts off the rest.
    #[inline(always)]
    fn narrow_field(&mut self, structure: u64, offset: u64) -> Option<u64> {
        Some(self.field(structure, offset & !7)? >> (offset % 8 * 8))
    }
}

/// Reads with plain loads.
pub struct InPlace(());

impl InPlace {
    /// # Safety
    /// It will be asked only for words that are mapped.
    #[inline(always)]
    pub unsafe fn new() -> InPlace {
        InPlace(())
    }
}

impl Memory for InPlace {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        // SAFETY: the promise of `new`.
        Some(unsafe { (address as *const u64).read_volatile() })
    }
}

/// Has the kernel copy each word. It needs next to no stack.
pub struct WordByWord;

impl Memory for WordByWord {
    fn word(&mut self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        sys::read_memory(address, &mut bytes)?;
        Some(u64::from_ne_bytes(bytes))
    }
}

/// Has the kernel copy whole blocks, and keeps them. It needs a work stack.
pub struct Copies {
    /// The address of each block that is held.
    addresses: [u64; MAX_BLOCKS],
    count: usize,
    /// The index of the block that was last read, which is likely to be read again.
    latest: usize,
    blocks: [MaybeUninit<[u8; BLOCK_BYTES as usize]>; MAX_BLOCKS],
}

impl Copies {
    #[inline(always)]
    pub fn new() -> Copies {
        let blocks = [const { MaybeUninit::uninit() }; MAX_BLOCKS];
        Copies { addresses: [0; MAX_BLOCKS], count: 0, latest: 0, blocks }
    }

    /// Makes room.
    pub fn forget(&mut self) {
        self.count = 0;
    }

    /// Copies the blocks at these addresses in one system call, as far as there is room. That is only
    /// quicker than to leave each until it is read.
    pub fn fetch(&mut self, wanted: impl IntoIterator<Item = u64>) {
        let mut end = self.count;
        for address in wanted {
            let block = address & !(BLOCK_BYTES - 1);
            if end < MAX_BLOCKS && !self.addresses[..end].contains(&block) {
                self.addresses[end] = block;
                end += 1;
            }
        }
        let new = self.count..end;
        self.count += sys::read_blocks(&self.addresses[new.clone()], &mut self.blocks[new]);
    }

    /// The bytes from an address to the end of its block.
    fn rest_of_block(&mut self, address: u64) -> Option<&[u8]> {
        let block = address & !(BLOCK_BYTES - 1);
        let held = &self.addresses[..self.count];
        if held.get(self.latest) != Some(&block) {
            self.latest = held.iter().position(|&own| own == block).or_else(|| self.add(block))?;
        }
        let index = self.latest;
        // SAFETY: the first `count` blocks have been filled.
        let bytes = unsafe { self.blocks[index].assume_init_ref() };
        Some(&bytes[(address - block) as usize..])
    }

    fn add(&mut self, block: u64) -> Option<usize> {
        if self.count == MAX_BLOCKS {
            self.forget();
        }
        let index = self.count;
        sys::read_memory(block, self.blocks[index].write([0; BLOCK_BYTES as usize]))?;
        self.addresses[index] = block;
        self.count += 1;
        Some(index)
    }

    /// Gives `visit` the bytes from an address on, a block at a time.
    pub fn in_pieces(
        &mut self,
        address: u64,
        length: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> Option<()> {
        let mut done = 0;
        while done < length {
            let rest = self.rest_of_block(address.wrapping_add(done as u64))?;
            let piece = &rest[..rest.len().min(length - done)];
            visit(piece);
            done += piece.len();
        }
        Some(())
    }

    /// Fills a buffer from an address on.
    pub fn bytes(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let mut filled = 0;
        self.in_pieces(address, buffer.len(), |piece| {
            buffer[filled..filled + piece.len()].copy_from_slice(piece);
            filled += piece.len();
        })
    }
}

impl Memory for Copies {
    fn word(&mut self, address: u64) -> Option<u64> {
        let bytes = self.rest_of_block(address).filter(|_| address.is_multiple_of(8))?;
        Some(u64::from_ne_bytes(*bytes.first_chunk()?))
    }
}

#[test]
fn copies_have_what_is_there_and_fail_where_nothing_is() {
    let words: Vec<u64> = (0..2 * MAX_BLOCKS as u64 * BLOCK_BYTES / 8).collect();
    let start = words.as_ptr().expose_provenance() as u64;
    let mut copies = Copies::new();
    copies.fetch([start, start + 4096, 8, start + 8192]);
    assert!(words.iter().all(|&index| copies.field(start, 8 * index) == Some(index)));
    assert_eq!(copies.narrow_field(start, 8 * 0x305 + 1), Some(3));
    let mut bytes = [0; 1024];
    assert_eq!(copies.bytes(start + 8, &mut bytes), Some(()));
    assert_eq!(bytes[1016], 128);
    for bad in [0, 8, start + 4, u64::MAX - 7] {
        assert_eq!(copies.word(bad), None);
    }
}
