//! A loaded module's dynamic section: the symbols that it defines, and those that it refers to.
//!
//! Looking a symbol up calls no function of the C library, not even `strcmp`, which a sanitizer
//! stands in for and may not have set up yet.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

use libc::{Elf64_Rela, Elf64_Sym};

use crate::arch;

const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const DT_RELACOUNT: u64 = 0x6fff_fff9;

const STB_LOCAL: u8 = 0;
const STB_WEAK: u8 = 2;
const STT_TLS: u8 = 6;
const STT_GNU_IFUNC: u8 = 10;
/// Marks a version of a symbol that only old binaries get.
const VERSYM_HIDDEN: u16 = 0x8000;

/// The tables of a module that stays loaded for `'a`. A table that it lacks has the address 0.
#[derive(Clone, Copy)]
pub struct Dynamic<'a> {
    bias: u64,
    entries: *const [u64; 2],
    symbols: u64,
    strings: u64,
    versions: u64,
    gnu_hash: u64,
    old_hash: u64,
    module: PhantomData<&'a ()>,
}

/// How a module holds the address of a symbol that it does not define.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferenceKind {
    /// In a variable's first value.
    Data,
    /// In the global offset table.
    Address,
    /// In a slot that calls go through, which may be bound only at the first.
    Call,
}

/// A word in which a module has the address of a symbol that it does not define.
pub struct Reference<'a> {
    /// The word's address.
    pub slot: u64,
    /// What kind of word it is.
    pub kind: ReferenceKind,
    /// The module loads also where nothing defines the symbol.
    pub is_weak: bool,
    name: *const c_char,
    module: PhantomData<&'a ()>,
}

impl<'a> Reference<'a> {
    /// The symbol's name.
    pub fn name(&self) -> &'a CStr {
        // SAFETY: it is in the string table of a module that stays loaded.
        unsafe { CStr::from_ptr(self.name) }
    }
}

/// # Safety
/// The table at this address has more than `index` elements.
unsafe fn element<T: Copy>(table: u64, index: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (table as *const T).add(index).read_volatile() }
}

impl<'a> Dynamic<'a> {
    /// # Safety
    /// `entries` is the dynamic section of a module with this bias, which stays loaded for `'a`.
    pub(super) unsafe fn at(bias: u64, entries: *const [u64; 2]) -> Dynamic<'a> {
        let empty = Dynamic {
            bias,
            entries,
            symbols: 0,
            strings: 0,
            versions: 0,
            gnu_hash: 0,
            old_hash: 0,
            module: PhantomData,
        };
        Dynamic {
            symbols: empty.table(DT_SYMTAB),
            strings: empty.table(DT_STRTAB),
            versions: empty.table(DT_VERSYM),
            gnu_hash: empty.table(DT_GNU_HASH),
            old_hash: empty.table(DT_HASH),
            ..empty
        }
    }

    /// An entry's value, or 0.
    fn value(&self, tag: u64) -> u64 {
        if self.entries.is_null() {
            return 0;
        }
        // SAFETY: the section ends with a tag of 0.
        let entries = (0..).map(|index| unsafe { self.entries.add(index).read() });
        entries
            .take_while(|&[found, _]| found != 0)
            .find(|&[found, _]| found == tag)
            .map_or(0, |[_, value]| value)
    }

    /// The loader has added the bias, except where the section is read-only, as the vDSO's is.
    fn table(&self, tag: u64) -> u64 {
        match self.value(tag) {
            address if address != 0 && address < self.bias => self.bias.wrapping_add(address),
            address => address,
        }
    }

    /// The address of a function or variable that the module defines.
    pub fn definition(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the entry is in the module's table.
        let symbol = unsafe { self.entry(name)?.read() };
        let address = self.bias.wrapping_add(symbol.st_value) as usize;
        if symbol.st_info & 0xf != STT_GNU_IFUNC {
            return Some(address);
        }
        // SAFETY: such a symbol is a function that chooses the real one, by the processor's features.
        unsafe {
            let choose = std::mem::transmute::<usize, extern "C" fn(u64, usize) -> usize>(address);
            Some(choose(libc::getauxval(libc::AT_HWCAP), 0))
        }
    }

    /// Whether the module is the C library.
    pub fn is_glibc(&self) -> bool {
        self.entry(c"_IO_file_write").is_some() && self.entry(c"gnu_get_libc_version").is_some()
    }

    /// The entry of the symbol table that defines a name, at its default version.
    pub fn entry(&self, name: &CStr) -> Option<*mut Elf64_Sym> {
        // SAFETY: the loader uses the same tables in the same way.
        let index = unsafe {
            match (self.gnu_hash, self.old_hash) {
                (0, 0) => None,
                (0, _) => self.search_old_hash(name),
                _ => self.search_gnu_hash(name),
            }
        }?;
        Some((self.symbols as *mut Elf64_Sym).wrapping_add(index))
    }

    /// The table is a header of four numbers, a Bloom filter, buckets, and a hash for each symbol
    /// whose lowest bit ends a bucket's chain.
    unsafe fn search_gnu_hash(&self, name: &CStr) -> Option<usize> {
        let hash = name
            .to_bytes()
            .iter()
            .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the module has this table, and the indices come from it.
        unsafe {
            let [bucket_count, first_symbol, filter_words, _] =
                element::<[u32; 4]>(self.gnu_hash, 0);
            let buckets = self.gnu_hash + 16 + 8 * u64::from(filter_words);
            let hashes = buckets + 4 * u64::from(bucket_count);
            let first = element::<u32>(buckets, hash.checked_rem(bucket_count)? as usize);
            if first == 0 {
                return None;
            }
            let mut index = first as usize;
            loop {
                let stored = element::<u32>(hashes, index.checked_sub(first_symbol as usize)?);
                if stored | 1 == hash | 1 && self.defines(index, name) {
                    return Some(index);
                }
                if stored & 1 != 0 {
                    return None;
                }
                index += 1;
            }
        }
    }

    /// The table is two counts, buckets, and for each symbol the next one in its bucket.
    unsafe fn search_old_hash(&self, name: &CStr) -> Option<usize> {
        let hash = name.to_bytes().iter().fold(0u32, |hash, &byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
        });
        // SAFETY: the module has this table, and the indices come from it.
        unsafe {
            let word = |index: usize| element::<u32>(self.old_hash, index) as usize;
            let bucket_count = word(0);
            let first = word(2 + (hash as usize).checked_rem(bucket_count)?);
            let chain =
                std::iter::successors(Some(first), |&index| Some(word(2 + bucket_count + index)));
            chain.take_while(|&index| index != 0).find(|&index| self.defines(index, name))
        }
    }

    /// # Safety
    /// The symbol table has an entry at `index`.
    unsafe fn defines(&self, index: usize, name: &CStr) -> bool {
        // SAFETY: the caller's promise. A name is read no further than its first difference.
        unsafe {
            let symbol = element::<Elf64_Sym>(self.symbols, index);
            let is_hidden =
                self.versions != 0 && element::<u16>(self.versions, index) & VERSYM_HIDDEN != 0;
            let is_defined = symbol.st_shndx != 0 && symbol.st_value != 0;
            let is_plain = symbol.st_info >> 4 != STB_LOCAL && symbol.st_info & 0xf != STT_TLS;
            let text = self.strings + u64::from(symbol.st_name);
            let mut bytes = name.to_bytes_with_nul().iter().enumerate();
            is_defined
                && is_plain
                && !is_hidden
                && bytes.all(|(at, &byte)| element::<u8>(text, at) == byte)
        }
    }

    /// The words in which the module has the addresses of symbols that it does not define.
    pub fn references(self) -> impl Iterator<Item = Reference<'a>> {
        // Those that come first are relative, and name no symbol.
        let data =
            self.relocations(DT_RELA, DT_RELASZ).iter().skip(self.value(DT_RELACOUNT) as usize);
        data.chain(self.relocations(DT_JMPREL, DT_PLTRELSZ)).filter_map(move |relocation| {
            let kinds = [ReferenceKind::Data, ReferenceKind::Address, ReferenceKind::Call];
            let (_, kind) = arch::RELOCATIONS
                .into_iter()
                .zip(kinds)
                .find(|&(code, _)| code == relocation.r_info as u32)?;
            // SAFETY: the loader has used this index too.
            let symbol =
                unsafe { element::<Elf64_Sym>(self.symbols, (relocation.r_info >> 32) as usize) };
            (symbol.st_shndx == 0).then_some(Reference {
                slot: self.bias.wrapping_add(relocation.r_offset),
                kind,
                is_weak: symbol.st_info >> 4 == STB_WEAK,
                name: (self.strings + u64::from(symbol.st_name)) as *const c_char,
                module: PhantomData,
            })
        })
    }

    fn relocations(&self, table: u64, size: u64) -> &'a [Elf64_Rela] {
        let count = self.value(size) as usize / size_of::<Elf64_Rela>();
        match self.table(table) {
            0 => &[],
            // SAFETY: the loader has used this table.
            start => unsafe { std::slice::from_raw_parts(start as *const Elf64_Rela, count) },
        }
    }
}
