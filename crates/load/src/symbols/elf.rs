//! Opens ELF files, and finds the ones that hold their debug information.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use memmap2::Mmap;
use object::{Object, ObjectSection};

/// An ELF file in memory.
pub(super) struct Elf {
    pub path: PathBuf,
    bytes: Mmap,
}

/// How much a file says of its addresses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Detail {
    /// It is stripped, and names only what it exports.
    Exports,
    Symbols,
    Lines,
}

impl Elf {
    pub fn open(path: PathBuf) -> Option<Elf> {
        // Opening anything else, such as a pipe, could block.
        let file = path.is_file().then(|| File::open(&path).ok())??;
        // SAFETY: installers and linkers replace a binary rather than change it in place.
        let bytes = unsafe { Mmap::map(&file) }.ok()?;
        Some(Elf { path, bytes }).filter(|elf| elf.object().is_some())
    }

    pub fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    pub fn build_id(&self) -> String {
        self.object().and_then(|object| Some(hex(object.build_id().ok()??))).unwrap_or_default()
    }

    pub fn detail(&self) -> Detail {
        match self.object() {
            Some(object) if object.has_debug_symbols() => Detail::Lines,
            Some(object) if object.symbol_table().is_some() => Detail::Symbols,
            _ => Detail::Exports,
        }
    }

    /// Whether it is a binary. A separate debug file has only the headers of code and unwind tables.
    pub fn has_code(&self) -> bool {
        self.object().and_then(|object| object.section_by_name(".text")?.file_range()).is_some()
    }

    /// Where the GNU tools put the debug file that has this build id.
    pub fn by_build_id(id: &str, folders: &[PathBuf]) -> Option<Elf> {
        let (head, tail) = id.split_at_checked(2)?;
        let paths =
            folders.iter().map(|folder| folder.join(format!(".build-id/{head}/{tail}.debug")));
        paths.filter_map(Elf::open).find(|elf| elf.build_id() == id)
    }

    /// The debug file that `.gnu_debuglink` names.
    pub fn by_link(&self, folders: &[PathBuf]) -> Option<Elf> {
        let (name, checksum) = self.object()?.gnu_debuglink().ok()??;
        let real = self.path.canonicalize().ok()?;
        let name = std::ffi::OsStr::from_bytes(name);
        let beside = real.parent()?;
        let below = beside.strip_prefix("/").ok()?;
        let elsewhere = folders.iter().flat_map(|folder| [folder.join(below), folder.clone()]);
        let folders = [beside.to_owned(), beside.join(".debug")].into_iter().chain(elsewhere);
        folders
            .filter_map(|folder| Elf::open(folder.join(name)))
            .find(|elf| crc32fast::hash(&elf.bytes) == checksum)
    }

    /// The file that `dwz` has moved shared debug information to.
    pub fn supplement(&self, folders: &[PathBuf]) -> Option<PathBuf> {
        let (name, id) = self.object()?.gnu_debugaltlink().ok()??;
        let named = self.path.parent()?.join(std::ffi::OsStr::from_bytes(name));
        let named = Elf::open(named).filter(|elf| elf.build_id() == hex(id));
        Some(named.or_else(|| Elf::by_build_id(&hex(id), folders))?.path)
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
