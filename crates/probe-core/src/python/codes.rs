//! Gives code objects their numbers, and keeps their names until they are recorded.
//!
//! An address says nothing: once a code object is freed, the next is likely to get the same, and so
//! are its strings. So code is known by what it holds, which is read each time: its name, its file,
//! its first line and the size of its table of lines. A hash of those has a slot in a table, and the
//! slot's index is the code's number. Whoever fills a slot appends the details to a journal.
//!
//! Adding neither locks nor allocates, so any thread may do it in a signal handler.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use laggard_format::python::{Code, PythonFrame, UNNAMED_CODE};

use super::chain::Link;
use super::layout::Linkage;
use super::memory::{Copies, Memory};
use super::objects::Text;
use super::{Interpreter, lines};
use crate::sys;

/// The code objects of this many frames are fetched at once.
pub const BATCH: usize = 12;
/// Hours of samples in a large program meet a few thousand functions.
const SLOTS: usize = 1 << 16;
/// A slot is looked for in this many places.
const MAX_TRIED: usize = 64;
/// Only the pages that are written take memory.
const JOURNAL_BYTES: usize = 16 << 20;
/// Names and paths are cut to these lengths.
pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_FILE_BYTES: usize = 1024;
/// The table of some thousand lines in one function. With a longer one, only the first line is known.
const MAX_TABLE_BYTES: usize = 64 << 10;
/// The usual length of a string with its head, for fetching.
const USUAL_TEXT_BYTES: u64 = 128;
/// After its head, a bytes object has its size and its hash, and then its bytes.
const BYTES_CONTENTS: u64 = 16;

/// The start of an entry of the journal. The name, the file and the table follow it.
#[repr(C)]
struct Head {
    /// The bytes of the whole entry. It is stored last, and is 0 until then.
    length: AtomicU32,
    number: u32,
    first_line: u32,
    name_bytes: u32,
    file_bytes: u32,
    table_bytes: u32,
}

/// What is read of a code object.
struct Contents {
    name: Text<MAX_NAME_BYTES>,
    file: Text<MAX_FILE_BYTES>,
    first_line: u32,
    table: u64,
    table_bytes: usize,
}

/// All code that has been met.
pub struct Codes {
    /// The hash of each number's code, or 0.
    slots: &'static [AtomicU64],
    /// The address of the journal, which is never unmapped.
    journal: usize,
    /// How many of its bytes have been given out.
    reserved: AtomicUsize,
    /// How many have been recorded.
    taken: AtomicUsize,
}

impl Codes {
    pub fn new() -> Option<Codes> {
        let memory = sys::map(8 * SLOTS + JOURNAL_BYTES)?;
        Some(Codes {
            // SAFETY: the memory is zeroed, aligned, and never unmapped.
            slots: unsafe { std::slice::from_raw_parts(memory.as_ptr().cast(), SLOTS) },
            journal: memory.as_ptr().expose_provenance() + 8 * SLOTS,
            reserved: AtomicUsize::new(0),
            taken: AtomicUsize::new(0),
        })
    }

    /// The number of the code with this hash. Its `contents` are read only if it is new.
    fn number(&self, hash: u64, contents: impl FnOnce() -> Option<Contents>) -> Option<u32> {
        let hash = hash.max(1);
        let mut places = (0..MAX_TRIED).map(|step| (hash as usize % SLOTS + step) % SLOTS);
        let is_candidate = |&index: &usize| [0, hash].contains(&self.slots[index].load(Relaxed));
        let Some(first) = places.find(is_candidate) else { return Some(UNNAMED_CODE) };
        if self.slots[first].load(Relaxed) == hash {
            return Some(first as u32);
        }
        let contents = contents()?;
        for index in std::iter::once(first).chain(places) {
            match self.slots[index].compare_exchange(0, hash, Relaxed, Relaxed) {
                Ok(_) => self.append(index as u32, &contents),
                Err(present) if present == hash => {}
                Err(_) => continue,
            }
            return Some(index as u32);
        }
        Some(UNNAMED_CODE)
    }

    /// If the journal is full, the number stays without a name.
    fn append(&self, number: u32, contents: &Contents) {
        let name = contents.name.bytes();
        let file = contents.file.bytes();
        let table_bytes = Some(contents.table_bytes).filter(|&bytes| bytes <= MAX_TABLE_BYTES);
        let body_bytes = name.len() + file.len() + table_bytes.unwrap_or(0);
        let length = (size_of::<Head>() + body_bytes).next_multiple_of(align_of::<Head>());
        let start = self.reserved.fetch_add(length, Relaxed);
        // The head after the last entry must be there too, and says 0.
        if start + length + size_of::<Head>() > JOURNAL_BYTES {
            return;
        }
        let head = std::ptr::with_exposed_provenance_mut::<Head>(self.journal + start);
        // SAFETY: these bytes are this thread's until it stores the length, which alone others read.
        unsafe {
            let body = std::slice::from_raw_parts_mut(head.add(1).cast::<u8>(), body_bytes);
            let (texts, table) = body.split_at_mut(name.len() + file.len());
            texts[..name.len()].copy_from_slice(name);
            texts[name.len()..].copy_from_slice(file);
            let has_table = sys::read_memory(contents.table, table).is_some();
            (*head).number = number;
            (*head).first_line = contents.first_line;
            (*head).name_bytes = name.len() as u32;
            (*head).file_bytes = file.len() as u32;
            (*head).table_bytes = if has_table { table.len() as u32 } else { 0 };
            (*head).length.store(length as u32, Release);
        }
    }

    /// The first entry that has not been taken, once it is complete.
    fn next_entry(&self) -> Option<&Head> {
        let address = self.journal + self.taken.load(Relaxed);
        let head = std::ptr::with_exposed_provenance::<Head>(address);
        // SAFETY: a head has room after each entry, and does not change once it has a length.
        unsafe { ((*head).length.load(Acquire) != 0).then(|| &*head) }
    }

    pub fn has_new(&self) -> bool {
        self.next_entry().is_some()
    }

    /// The code that has been met since the last time, in Python 3.`minor`.
    pub fn take_new(&self, minor: u8) -> Vec<Code> {
        let mut codes = Vec::new();
        while let Some(head) = self.next_entry() {
            let length = head.length.load(Relaxed) as usize;
            let start = self.journal + self.taken.fetch_add(length, Relaxed);
            // SAFETY: the entry is complete, and never changes.
            let entry = unsafe { std::slice::from_raw_parts(start as *const u8, length) };
            let (name, rest) = entry[size_of::<Head>()..].split_at(head.name_bytes as usize);
            let (file, rest) = rest.split_at(head.file_bytes as usize);
            codes.push(Code {
                number: head.number,
                name: String::from_utf8_lossy(name).into(),
                file: String::from_utf8_lossy(file).into(),
                first_line: head.first_line,
                lines: lines::decode(minor, &rest[..head.table_bytes as usize], head.first_line),
            });
        }
        codes
    }
}

impl Interpreter {
    /// The number of the code object at an address. `None` if there is none.
    pub(super) fn code_number(&self, memory: &mut Copies, code: u64) -> Option<u32> {
        let layout = &self.layout;
        self.type_of(memory, code).filter(|&own| own == self.code_type)?;
        let name = memory.field(code, layout.code_name)?;
        let file = memory.field(code, layout.code_file)?;
        let table = memory.field(code, layout.code_lines)?;
        let first_line = memory.narrow_field(code, layout.code_first_line)? as u32;
        let table_bytes = self.own_field(memory, table, 0)? as usize;
        let mut hasher = DefaultHasher::new();
        (first_line, table_bytes).hash(&mut hasher);
        self.hash_text(memory, name, &mut hasher)?;
        // Code can do without a file, if that is some object of a subclass of `str`.
        let _ = self.hash_text(memory, file, &mut hasher);
        self.codes.number(hasher.finish(), || {
            Some(Contents {
                name: self.text(memory, name)?,
                file: self.text(memory, file).unwrap_or(Text::EMPTY),
                first_line,
                table: table.wrapping_add(layout.object_head).wrapping_add(BYTES_CONTENTS),
                table_bytes,
            })
        })
    }

    fn hash_text(&self, memory: &mut Copies, text: u64, hasher: &mut DefaultHasher) -> Option<()> {
        let characters = self.characters(memory, text)?;
        let bytes = characters.count.min(MAX_FILE_BYTES as u64) * characters.width;
        hasher.write_u64(bytes);
        memory.in_pieces(characters.address, bytes as usize, |piece| hasher.write(piece))
    }

    /// Fills `words` with each link's word for a stack, and 0 for an entry frame. `None` if some
    /// frame runs no code, as one that is being built.
    pub(super) fn name_frames(
        &self,
        memory: &mut Copies,
        links: &[Link],
        words: &mut [u64],
    ) -> Option<()> {
        for (links, words) in links.chunks(BATCH).zip(words.chunks_mut(BATCH)) {
            self.fetch_code(memory, links);
            for (link, word) in links.iter().zip(words) {
                *word = if link.is_entry { 0 } else { self.name_frame(memory, link)?.word() };
            }
        }
        Some(())
    }

    fn name_frame(&self, memory: &mut Copies, link: &Link) -> Option<PythonFrame> {
        let code = self.code_number(memory, link.activation.code())?;
        Some(PythonFrame::Running { code, offset: self.offset(memory, link).unwrap_or(0) })
    }

    /// Fetches what naming these frames reads, in two system calls rather than some for each.
    fn fetch_code(&self, memory: &mut Copies, links: &[Link]) {
        let layout = &self.layout;
        let codes = links.iter().filter(|link| !link.is_entry).map(|link| link.activation.code());
        memory.forget();
        memory.fetch(codes.clone().flat_map(|code| [code, code.wrapping_add(layout.code_lines)]));
        let mut objects = [[0; 3]; BATCH];
        for (code, objects) in codes.zip(&mut objects) {
            let fields = [layout.code_name, layout.code_file, layout.code_lines];
            *objects = fields.map(|field| memory.field(code, field).unwrap_or(0));
        }
        let wanted = objects.into_iter().filter(|objects| !objects.contains(&0));
        memory.fetch(wanted.flat_map(|[name, file, table]| {
            [name, file, file.wrapping_add(USUAL_TEXT_BYTES), table]
        }));
    }

    /// The bytes from a frame's first instruction to its present one. `None` before the first.
    fn offset(&self, memory: &mut Copies, link: &Link) -> Option<u32> {
        let position = link.activation.position;
        if self.layout.linkage == Linkage::OneCallEach {
            let index = u32::try_from(position as i32).ok()?;
            return index.checked_mul(if self.layout.minor == 9 { 1 } else { 2 });
        }
        let code = link.activation.code();
        let mut first = code.wrapping_add(self.layout.code_instructions);
        if let Some(copies) = self.layout.bytecode_copies {
            let index = memory.narrow_field(link.address, copies.frame_index)? as u32;
            if index != 0 {
                // The list has its length, and then the address of each copy.
                let list = memory.field(code, copies.code_copies)?;
                first = memory.field(list, 8 + 8 * u64::from(index))?;
            }
        }
        u32::try_from(position.checked_sub(first)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(codes: &Codes, name: &str, first_line: u32) -> u32 {
        let mut hasher = DefaultHasher::new();
        (name, first_line).hash(&mut hasher);
        let name = std::ffi::CString::new(name).unwrap();
        let contents = || {
            let address = name.as_ptr().expose_provenance() as u64;
            let name = Text::of_c_string(&mut Copies::new(), address)?;
            Some(Contents { name, file: Text::EMPTY, first_line, table: 0, table_bytes: 0 })
        };
        codes.number(hasher.finish(), contents).unwrap()
    }

    #[test]
    fn threads_agree_on_numbers_and_each_code_is_recorded_once() {
        let codes = Codes::new().unwrap();
        let names: Vec<String> = (0..3000).map(|index| format!("f{index}")).collect();
        let number_all = || names.iter().map(|name| number(&codes, name, 1)).collect::<Vec<_>>();
        let [first, second] = std::thread::scope(|scope| {
            [scope.spawn(number_all), scope.spawn(number_all)].map(|own| own.join().unwrap())
        });
        assert_eq!(first, second);
        let recorded = codes.take_new(11).into_iter().map(|code| (code.number, code.name));
        let mut recorded: Vec<_> = recorded.collect();
        let mut expected: Vec<_> = first.into_iter().zip(names).collect();
        recorded.sort();
        expected.sort();
        assert_eq!(recorded, expected);
        assert!(!codes.has_new());
    }

    #[test]
    fn past_the_limits_code_has_no_name_rather_than_anothers() {
        let codes = Codes::new().unwrap();
        let name = "f".repeat(MAX_NAME_BYTES);
        let numbers: Vec<u32> =
            (0..SLOTS as u32 + 10).map(|line| number(&codes, &name, line)).collect();
        assert!(numbers.contains(&UNNAMED_CODE));
        let recorded = codes.take_new(11);
        assert!((SLOTS / 2..SLOTS).contains(&recorded.len()));
        assert!(recorded.iter().all(|code| numbers[code.first_line as usize] == code.number));
    }
}
