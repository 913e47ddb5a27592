//! A table of files with the counts of their operations, in memory of a fixed size.
//!
//! Nothing here locks, allocates or makes a system call, so any thread or signal handler may use it.
//! A file is known by a 64-bit hash of its name and of the folder that the name is relative to. Rows
//! are never given back, and as the table fills, new files share them:
//!
//! | While there are fewer rows than | A new file counts under | Such as |
//! |---|---|---|
//! | [`Limits::files`] | its own name | `out/step_12.dat` |
//! | [`Limits::families`] | its name without its digits, if a few such have come before | `out/step_*.dat` |
//! | [`Limits::folders`] | its folder | `out/*` |
//! | | the one row for all others | `*` |
//!
//! So a file that comes after a million others of one kind still gets a row to itself.
//!
//! Locked additions would be a third of an operation's cost. So the first thread to use a row counts
//! without them, and all others in a second set of tallies.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};

use laggard_format::files::{Count, FileName, OTHER_FILES, Operation};

use crate::arch;

/// The rows take 1.5 MiB if all are used.
const MAX_ROWS: usize = 3072;
/// A power of two that leaves the index mostly empty.
const INDEX_SLOTS: usize = 8192;
/// Room for the names, at about 170 bytes a row.
const NAME_BYTES: usize = 512 << 10;
/// So many of a family get rows of their own even in a table that is filling up.
const NAMED_MEMBERS: u8 = 4;
const WILDCARD: u8 = b'*';

/// The numbers of rows from which on new files share them.
#[derive(Clone, Copy)]
pub struct Limits {
    /// For any file.
    pub files: usize,
    /// For names that differ in more than their digits.
    pub families: usize,
    /// For folders.
    pub folders: usize,
}

impl Limits {
    /// For what a program only looks at before `MPI_Init`, as an interpreter does at its modules.
    pub const STARTUP: Limits = Limits { files: 256, families: 320, folders: 512 };
    /// For what it only looks at later.
    pub const READING: Limits = Limits { files: 1280, families: 1792, folders: 2048 };
    /// For what it writes, which matters most.
    pub const WRITING: Limits = Limits { files: 1280, families: 2560, folders: MAX_ROWS };
}

/// The number of a row. It is below [`u16::MAX`] by far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId(pub u16);

impl FileId {
    /// The row for all files that have no other.
    pub const OTHER: FileId = FileId(0);
}

/// Counters that only ever grow.
struct Tally {
    count: AtomicU64,
    bytes: AtomicU64,
    ticks: AtomicU64,
}

type Tallies = [Tally; Operation::ALL.len()];

impl Tally {
    const fn new() -> Tally {
        Tally { count: AtomicU64::new(0), bytes: AtomicU64::new(0), ticks: AtomicU64::new(0) }
    }

    /// The count comes last, so that no change is left behind in a tally that seems unchanged.
    #[inline(always)]
    fn add(&self, bytes: u64, ticks: u64, add: impl Fn(&AtomicU64, u64)) {
        add(&self.bytes, bytes);
        add(&self.ticks, ticks);
        add(&self.count, 1);
    }

    fn read(&self) -> [u64; 3] {
        [&self.count, &self.bytes, &self.ticks].map(|counter| counter.load(Acquire))
    }
}

/// One file, or a group of them.
#[repr(C, align(64))]
struct Row {
    /// Where its last read or write ended.
    position: AtomicU64,
    /// The thread that first counted in it, or 0. No other writes `tallies`.
    owner: AtomicUsize,
    name_start: AtomicU32,
    /// It is stored last, and is never 0 then.
    name_length: AtomicU16,
    /// The folder that a relative name is in.
    folder: AtomicU16,
    is_regular: AtomicBool,
    is_group: AtomicBool,
    is_reported: AtomicBool,
    /// Whether another thread than the owner has counted.
    is_shared: AtomicBool,
    members: AtomicU8,
    tallies: Tallies,
}

impl Row {
    const fn new() -> Row {
        Row {
            position: AtomicU64::new(0),
            owner: AtomicUsize::new(0),
            name_start: AtomicU32::new(0),
            name_length: AtomicU16::new(0),
            folder: AtomicU16::new(0),
            is_regular: AtomicBool::new(false),
            is_group: AtomicBool::new(false),
            is_reported: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            members: AtomicU8::new(0),
            tallies: [const { Tally::new() }; _],
        }
    }
}

crate::per_thread! {
    /// Its address tells a thread from all others that are alive.
    unsafe fn thread_mark() -> &Cell<u8> = "laggard_thread_mark"
}

/// The count, bytes and ticks that have been taken out of a table so far, by file and operation.
pub struct Taken(BTreeMap<(u16, u8), [u64; 3]>);

impl Taken {
    /// Nothing.
    pub const NOTHING: Taken = Taken(BTreeMap::new());
}

/// All of a process's files. It is all zeroes at first, and only the pages in use take memory.
pub struct FileTable {
    rows: [Row; MAX_ROWS],
    /// For each row, what other threads than its owner have counted.
    shared: [Tallies; MAX_ROWS],
    /// For each row, its key. They lie together so that a search touches little memory.
    keys: [AtomicU64; MAX_ROWS],
    /// The rows in use beside [`FileId::OTHER`].
    used: AtomicUsize,
    /// The rows by their keys, with 0 for a free slot.
    index: [AtomicU16; INDEX_SLOTS],
    names: [AtomicU8; NAME_BYTES],
    names_used: AtomicUsize,
}

/// What a row would be made of.
#[derive(Clone, Copy)]
struct Entry<'a> {
    key: u64,
    folder: FileId,
    name: &'a [u8],
    breadth: Breadth,
}

/// What a name stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Breadth {
    File,
    /// All that differ from it only in their digits.
    Family,
    /// All that begin with it.
    Folder,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    fn new(folder: FileId, name: &'a [u8], breadth: Breadth) -> Entry<'a> {
        let seed = u64::from(folder.0) << 32 | (breadth as u64) << 16 | name.len() as u64;
        let key = match breadth {
            Breadth::Family => hash(seed, name, without_digits),
            Breadth::File | Breadth::Folder => hash(seed, name, |word| word),
        };
        Entry { key, folder, name, breadth }
    }

    /// The bytes of the row's name, which are at most one more than the entry's.
    fn spell(&self, mut put: impl FnMut(u8)) {
        let mut is_in_number = false;
        for &byte in self.name {
            let is_digit = self.breadth == Breadth::Family && byte.is_ascii_digit();
            if !(is_digit && is_in_number) {
                put(if is_digit { WILDCARD } else { byte });
            }
            is_in_number = is_digit;
        }
        if self.breadth == Breadth::Folder {
            put(WILDCARD);
        }
    }
}

impl FileTable {
    /// An empty table. It is too large for a stack.
    #[expect(clippy::new_without_default, reason = "only a constant can be made in place")]
    pub const fn new() -> FileTable {
        FileTable {
            rows: [const { Row::new() }; _],
            shared: [const { [const { Tally::new() }; _] }; _],
            keys: [const { AtomicU64::new(0) }; _],
            used: AtomicUsize::new(0),
            index: [const { AtomicU16::new(0) }; _],
            names: [const { AtomicU8::new(0) }; _],
            names_used: AtomicUsize::new(0),
        }
    }

    /// Counts one operation.
    #[inline(always)]
    pub fn count(&self, file: FileId, operation: Operation, bytes: u64, ticks: u64) {
        let row = self.row(file);
        let thread = std::ptr::from_ref(thread_mark()).addr();
        if row.owner.load(Relaxed) == thread || self.claim(file, thread) {
            row.tallies[operation as usize].add(bytes, ticks, arch::add_alone);
        } else if let Some(shared) = self.shared.get(usize::from(file.0)) {
            let add = |counter: &AtomicU64, amount| _ = counter.fetch_add(amount, Release);
            shared[operation as usize].add(bytes, ticks, add);
        }
    }

    /// Makes a thread a row's owner, and says whether it could.
    #[cold]
    fn claim(&self, file: FileId, thread: usize) -> bool {
        let Row { owner, is_shared, .. } = self.row(file);
        let is_owner =
            owner.load(Relaxed) == 0 && owner.compare_exchange(0, thread, Relaxed, Relaxed).is_ok();
        if !is_owner {
            is_shared.store(true, Relaxed);
        }
        is_owner
    }

    /// Notes a read or write of `bytes`, at an offset or where the file's last one ended.
    #[inline(always)]
    pub fn advance(&self, file: FileId, offset: Option<u64>, bytes: u64) {
        let position = &self.row(file).position;
        let end = position.load(Relaxed);
        let start = offset.unwrap_or(end);
        if start != end {
            self.count(file, Operation::Jump, 0, 0);
        }
        position.store(start.wrapping_add(bytes), Relaxed);
    }

    /// Whether a file has been seen to be a regular one, and not a pipe or a device.
    #[inline(always)]
    pub fn is_regular(&self, file: FileId) -> &AtomicBool {
        &self.row(file).is_regular
    }

    #[inline(always)]
    fn row(&self, file: FileId) -> &Row {
        self.rows.get(usize::from(file.0)).unwrap_or(&self.rows[0])
    }

    /// The row in which a file counts. Its name is not empty, and is absolute unless it has a folder.
    #[inline(always)]
    pub fn find(&self, folder: Option<FileId>, name: &[u8], limits: Limits) -> FileId {
        if folder == Some(FileId::OTHER) {
            return FileId::OTHER;
        }
        let file = Entry::new(folder.unwrap_or(FileId::OTHER), name, Breadth::File);
        self.find_or_add(file, limits.files).unwrap_or_else(|| self.find_when_full(file, limits))
    }

    #[inline(never)]
    fn find_when_full(&self, file: Entry, limits: Limits) -> FileId {
        self.find_in_family(file, limits.families)
            .unwrap_or_else(|| self.find_in_folder(file, limits.folders))
    }

    /// The file's own row if it is among the first of its family, or has none; else the family's.
    fn find_in_family(&self, file: Entry, limit: usize) -> Option<FileId> {
        if !file.name.iter().any(u8::is_ascii_digit) {
            return self.find_or_add(file, limit);
        }
        let family =
            self.find_or_add(Entry::new(file.folder, file.name, Breadth::Family), limit)?;
        let members = &self.row(family).members;
        let is_among_first = members.load(Relaxed) < NAMED_MEMBERS;
        let own = is_among_first.then(|| self.find_or_add(file, limit)).flatten();
        Some(own.inspect(|_| _ = members.fetch_add(1, Relaxed)).unwrap_or(family))
    }

    fn find_in_folder(&self, file: Entry, limit: usize) -> FileId {
        let length = file.name.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        let folder_name = file.name.get(..length).unwrap_or_default();
        let folder = Entry::new(file.folder, folder_name, Breadth::Folder);
        self.find_or_add(folder, limit).unwrap_or(FileId::OTHER)
    }

    #[inline(always)]
    fn find_or_add(&self, entry: Entry, limit: usize) -> Option<FileId> {
        let mut added = None;
        let mut place = entry.key as usize;
        // There are more slots than rows, so this comes to a free one.
        loop {
            let slot = &self.index[place % INDEX_SLOTS];
            let mut found = slot.load(Acquire);
            if found == 0 {
                if self.used.load(Relaxed) >= limit && added.is_none() {
                    return None;
                }
                let FileId(new) = added.or_else(|| self.add(entry))?;
                added = Some(FileId(new));
                found = slot.compare_exchange(0, new, AcqRel, Acquire).err().unwrap_or(new);
            }
            if self.keys.get(usize::from(found))?.load(Relaxed) == entry.key {
                return Some(FileId(found));
            }
            place = place.wrapping_add(1);
        }
    }

    /// Makes a row that is not in the index yet.
    #[cold]
    fn add(&self, entry: Entry) -> Option<FileId> {
        let room = entry.name.len() + 1;
        let start = reserve(&self.names_used, room, NAME_BYTES)?;
        let file = FileId(reserve(&self.used, 1, MAX_ROWS - 1)? as u16 + 1);
        let mut length = 0;
        entry.spell(|byte| {
            self.names.get(start + length).inspect(|slot| slot.store(byte, Relaxed));
            length += 1;
        });
        let row = self.row(file);
        self.keys.get(usize::from(file.0))?.store(entry.key, Relaxed);
        row.folder.store(entry.folder.0, Relaxed);
        row.is_group.store(entry.breadth != Breadth::File, Relaxed);
        row.name_start.store(start as u32, Relaxed);
        row.name_length.store(length as u16, Release);
        Some(file)
    }

    /// Gives what has been counted beyond `taken`, with the names of the files that are new among it.
    /// Unlike the rest, this allocates.
    pub fn take(&self, taken: &mut Taken, names: &mut Vec<FileName>, counts: &mut Vec<Count>) {
        for file in (0..=self.used.load(Relaxed) as u16).map(FileId) {
            let row = self.row(file);
            let shared = row.is_shared.load(Relaxed).then(|| &self.shared[usize::from(file.0)]);
            let before = counts.len();
            for (tally, code) in row.tallies.iter().zip(0..) {
                let own = tally.read();
                let others = shared.map_or([0; 3], |shared| shared[usize::from(code)].read());
                let all = [0, 1, 2].map(|at| own[at].wrapping_add(others[at]));
                if all[0] == 0 {
                    continue;
                }
                let known = taken.0.entry((file.0, code)).or_default();
                let [count, bytes, ticks] = [0, 1, 2].map(|at| all[at].wrapping_sub(known[at]));
                if count > 0 {
                    *known = all;
                    counts.push(Count(file.0.into(), code, count, bytes, ticks));
                }
            }
            if counts.len() > before && !row.is_reported.swap(true, Relaxed) {
                names.push(self.name(file));
            }
        }
    }

    fn name(&self, file: FileId) -> FileName {
        if file == FileId::OTHER {
            return FileName { file: 0, path: OTHER_FILES.to_owned(), is_group: true };
        }
        let mut parts = Vec::new();
        let mut is_group = false;
        let mut next = file;
        // A folder's row is older than those of its files, so this ends.
        while next != FileId::OTHER {
            let row = self.row(next);
            let length = usize::from(row.name_length.load(Acquire));
            let bytes = self.names.iter().skip(row.name_start.load(Relaxed) as usize).take(length);
            parts.push(bytes.map(|byte| byte.load(Relaxed)).collect::<Vec<u8>>());
            is_group |= row.is_group.load(Relaxed);
            next = FileId(row.folder.load(Relaxed));
        }
        let steps = parts.iter().rev().flat_map(|part| part.split(|&byte| byte == b'/'));
        let steps: Vec<&[u8]> = steps.filter(|step| !matches!(step, [] | [b'.'])).collect();
        let path = format!("/{}", String::from_utf8_lossy(&steps.join(&b'/')));
        FileName { file: file.0.into(), path, is_group }
    }
}

/// Takes `amount` more of something of which there is `limit`, and gives where that begins.
fn reserve(used: &AtomicUsize, amount: usize, limit: usize) -> Option<usize> {
    let more = |used: usize| Some(used + amount).filter(|&end| end <= limit);
    used.fetch_update(Relaxed, Relaxed, more).ok()
}

/// Hashes a name eight bytes at a time, each word as `change` gives it.
#[inline(always)]
fn hash(seed: u64, name: &[u8], change: impl Fn(u64) -> u64) -> u64 {
    /// 2⁶⁴ over the golden ratio, whose bits have no pattern.
    const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |state: u64, word: u64| {
        let product = u128::from(state ^ word) * u128::from(FACTOR);
        product as u64 ^ (product >> 64) as u64
    };
    let last = match name.last_chunk() {
        Some(&bytes) => u64::from_le_bytes(bytes),
        None => name.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let words = name.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
    mix(words.map(&change).fold(mix(FACTOR, seed), mix), change(last))
}

/// The word with `0` for each of its bytes that is a digit.
#[inline(always)]
fn without_digits(word: u64) -> u64 {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    // A digit becomes its value, and only a value under 10 stays below 0x80 when 0x76 is added.
    let values = word ^ (EACH_BYTE * u64::from(b'0'));
    let too_large = ((values & (EACH_BYTE * 0x7f)) + EACH_BYTE * 0x76) | values;
    let digits = (!too_large >> 7) & EACH_BYTE;
    word & !(digits * 0x0f)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(table: &FileTable, folder: Option<FileId>, name: &str) {
        let file = table.find(folder, name.as_bytes(), Limits::WRITING);
        table.count(file, Operation::TinyWrite, 8, 1);
    }

    fn counts_by_path(table: &FileTable) -> BTreeMap<String, u64> {
        let mut taken = Taken::NOTHING;
        let mut names = Vec::new();
        let mut counts = Vec::new();
        // The second time adds nothing.
        (0..2).for_each(|_| table.take(&mut taken, &mut names, &mut counts));
        let mut by_path = BTreeMap::new();
        for Count(file, _, count, bytes, _) in counts {
            assert_eq!(bytes, 8 * count);
            let name = names.iter().find(|name| name.file == file).unwrap();
            assert_eq!(name.is_group, name.path.contains('*'));
            *by_path.entry(name.path.clone()).or_default() += count;
        }
        by_path
    }

    #[test]
    fn a_relative_name_is_told_with_its_folder() {
        static TABLE: FileTable = FileTable::new();
        for folder in ["/one", "/two/"] {
            let folder = TABLE.find(None, folder.as_bytes(), Limits::WRITING);
            write(&TABLE, Some(folder), "./out");
        }
        write(&TABLE, None, "/one/out");
        let expected = [("/one/out".to_owned(), 2), ("/two/out".to_owned(), 1)];
        assert_eq!(counts_by_path(&TABLE), expected.into());
    }

    #[test]
    fn a_file_that_follows_a_flood_of_others_has_its_own_row() {
        static TABLE: FileTable = FileTable::new();
        (0..100_000).for_each(|step| write(&TABLE, None, &format!("/out/step_{step}.dat")));
        write(&TABLE, None, "/out/result_7.dat");
        let counts = counts_by_path(&TABLE);
        assert_eq!(counts.values().sum::<u64>(), 100_001);
        assert_eq!(counts["/out/result_7.dat"], 1);
        assert!(counts["/out/step_*.dat"] > 98_000);
    }

    #[test]
    fn a_name_without_digits_is_never_a_family() {
        static TABLE: FileTable = FileTable::new();
        let limits = Limits { files: 1, families: 4, folders: 5 };
        for name in ["/a", "/b", "/c", "/d", "/e"] {
            TABLE.count(TABLE.find(None, name.as_bytes(), limits), Operation::TinyWrite, 8, 1);
        }
        let paths: Vec<String> = counts_by_path(&TABLE).into_keys().collect();
        assert_eq!(paths, ["/*", "/a", "/b", "/c", "/d"]);
    }

    #[test]
    fn threads_lose_no_count_even_in_a_full_table() {
        static TABLE: FileTable = FileTable::new();
        let letters = |number: u32| -> String {
            number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
        };
        let work =
            || (0..20_000).for_each(|at| write(&TABLE, None, &format!("/{}/x", letters(at))));
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        let counts = counts_by_path(&TABLE);
        assert_eq!(counts.values().sum::<u64>(), 80_000);
        assert_eq!(counts["/b/x"], 4);
        assert!(counts.len() <= MAX_ROWS && counts[OTHER_FILES] > 0);
    }

    #[test]
    fn only_digits_are_levelled() {
        for byte in 0..=u8::MAX {
            let expected = if byte.is_ascii_digit() { b'0' } else { byte };
            let word = |byte| u64::from_le_bytes([0xff, byte, b'a', 0, byte, b':', b'/', byte]);
            assert_eq!(without_digits(word(byte)), word(expected));
        }
    }
}
