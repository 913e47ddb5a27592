//! One executable or library on disk, with its separate debug file if it has one.

use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use laggard_format::meta::Module;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::Place;
use super::demangle::demangle;

/// An ELF file in memory.
struct Elf {
    path: PathBuf,
    bytes: Mmap,
}

impl Elf {
    fn open(path: PathBuf) -> Option<Elf> {
        // Opening anything else, such as a pipe, could block.
        let file = path.is_file().then(|| File::open(&path).ok())??;
        // SAFETY: installers and linkers replace a binary rather than change it in place.
        let bytes = unsafe { Mmap::map(&file) }.ok()?;
        Some(Elf { path, bytes }).filter(|elf| elf.object().is_some())
    }

    fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    fn build_id(&self) -> String {
        self.object().and_then(|object| Some(hex(object.build_id().ok()??))).unwrap_or_default()
    }

    /// Where the GNU tools put the debug file that has this build id.
    fn by_build_id(id: &str, folders: &[PathBuf]) -> Option<Elf> {
        let (head, tail) = id.split_at_checked(2)?;
        let paths =
            folders.iter().map(|folder| folder.join(format!(".build-id/{head}/{tail}.debug")));
        paths.filter_map(Elf::open).find(|elf| elf.build_id() == id)
    }

    /// The debug file that `.gnu_debuglink` names.
    fn by_link(&self, folders: &[PathBuf]) -> Option<Elf> {
        let (name, checksum) = self.object()?.gnu_debuglink().ok()??;
        let real = self.path.canonicalize().ok()?;
        let (name, beside) = (std::ffi::OsStr::from_bytes(name), real.parent()?);
        let below = beside.strip_prefix("/").ok()?;
        let elsewhere = folders.iter().flat_map(|folder| [folder.join(below), folder.clone()]);
        let folders = [beside.to_owned(), beside.join(".debug")].into_iter().chain(elsewhere);
        folders
            .filter_map(|folder| Elf::open(folder.join(name)))
            .find(|elf| crc32fast::hash(&elf.bytes) == checksum)
    }

    /// The file that `dwz` has moved shared debug information to.
    fn supplement(&self, folders: &[PathBuf]) -> Option<PathBuf> {
        let (name, id) = self.object()?.gnu_debugaltlink().ok()??;
        let named = self.path.parent()?.join(std::ffi::OsStr::from_bytes(name));
        let named = Elf::open(named).filter(|elf| elf.build_id() == hex(id));
        Some(named.or_else(|| Elf::by_build_id(&hex(id), folders))?.path)
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What one module's files say about its addresses.
pub(super) struct Binary {
    /// Sorted by address.
    symbols: Vec<(Range<u64>, String)>,
    /// The functions that have unwind tables, which even a stripped file keeps. Sorted.
    functions: Vec<Range<u64>>,
    stubs: Vec<Range<u64>>,
    is_fortran: bool,
    dwarf: Option<addr2line::Loader>,
}

impl Binary {
    /// Opens the module's files, if they are still what the job ran.
    pub fn open(module: &Module, folders: &[PathBuf], wants_lines: bool) -> Option<Binary> {
        let is_same = |elf: &Elf| match module.build_id.as_str() {
            "" => elf.path.metadata().is_ok_and(|file| Module::stamp_of(&file) == module.stamp),
            id => elf.build_id() == id,
        };
        let moved = folders.iter().map(|folder| folder.join(super::file_name(module)));
        let paths = std::iter::once(Path::new(&module.path).to_owned()).chain(moved);
        let binary = paths.filter_map(Elf::open).find(is_same);
        let debug = Elf::by_build_id(&module.build_id, folders)
            .or_else(|| binary.as_ref()?.by_link(folders));
        let richest = debug.as_ref().or(binary.as_ref())?;

        let objects: Vec<_> = binary.iter().chain(&debug).filter_map(Elf::object).collect();
        let all_symbols =
            || objects.iter().flat_map(|object| object.dynamic_symbols().chain(object.symbols()));
        let mut symbols: Vec<_> = all_symbols()
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.address() != 0)
            .filter_map(|symbol| {
                let range = symbol.address()..symbol.address().saturating_add(symbol.size());
                Some((range, symbol.name().ok().filter(|name| !name.is_empty())?.to_owned()))
            })
            .collect();
        // Of aliases, the plainest name is the one that the program called.
        symbols.sort_by_cached_key(|(range, name)| {
            (range.start, name.starts_with('_'), name.len(), name.clone())
        });
        symbols.dedup_by_key(|(range, _)| range.start);

        let stubs = objects[0]
            .sections()
            .filter(|section| section.name().is_ok_and(|name| name.starts_with(".plt")));
        let is_fortran_runtime = |name: &str| {
            name.starts_with("_gfortran_") || name.starts_with("for_") || name == "MAIN__"
        };
        let has_dwarf =
            wants_lines && richest.object().is_some_and(|object| object.has_debug_symbols());
        Some(Binary {
            functions: unwound_functions(&objects[0]).unwrap_or_default(),
            stubs: stubs
                .map(|section| section.address()..section.address().saturating_add(section.size()))
                .collect(),
            is_fortran: all_symbols().any(|symbol| symbol.name().is_ok_and(is_fortran_runtime)),
            dwarf: has_dwarf
                .then(|| {
                    addr2line::Loader::new_with_sup(&richest.path, richest.supplement(folders)).ok()
                })
                .flatten(),
            symbols,
        })
    }

    /// The functions at an offset, the outermost first. There is at least one.
    pub fn places(&self, module: &str, offset: u64) -> Vec<Place> {
        if self.stubs.iter().any(|stubs| stubs.contains(&offset)) {
            return vec![Place::named("[plt]")];
        }
        let function =
            self.functions[..self.functions.partition_point(|range| range.start <= offset)].last();
        let start =
            function.filter(|range| range.contains(&offset)).map_or(offset, |range| range.start);
        let symbol =
            self.symbols[..self.symbols.partition_point(|symbol| symbol.0.start <= offset)].last();
        // A symbol that ends before the address is a neighbour, whose name would be a wrong answer.
        let symbol = symbol.filter(|(range, _)| range.contains(&offset) || range.start == start);
        let symbol = symbol.map(|(_, name)| demangle(name, self.is_fortran));

        let mut places = self.inlined(offset).unwrap_or_default();
        let outermost = places.pop();
        let source = outermost.as_ref().and_then(|place| place.source.clone());
        // The symbol has the namespaces that debug information leaves out for a local function.
        let place = match (symbol, outermost.filter(|place| !place.function.is_empty())) {
            (Some(symbol), Some(described)) if symbol.function == "MAIN__" => described,
            (Some(place), _) | (None, Some(place)) => place,
            (None, None) => Place::unnamed(module, start),
        };
        places.retain(|place| !place.function.is_empty());
        places.push(Place { source, ..place });
        places.reverse();
        places
    }

    /// What the debug information says, the innermost first.
    fn inlined(&self, offset: u64) -> Option<Vec<Place>> {
        let (mut frames, mut places) = (self.dwarf.as_ref()?.find_frames(offset).ok()?, Vec::new());
        while let Some(frame) = frames.next().ok()? {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let source = frame.location.and_then(|at| Some((at.file?.to_owned(), at.line?)));
            places.push(Place { source, ..demangle(&name.unwrap_or_default(), self.is_fortran) });
        }
        Some(places)
    }
}

fn unwound_functions(object: &object::File) -> Option<Vec<Range<u64>>> {
    let section = object.section_by_name(".eh_frame")?;
    let table = EhFrame::new(section.data().ok()?, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut functions) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry {
            let function = entry.parse(EhFrame::cie_from_offset).ok()?;
            functions.push(function.initial_address()..function.end_address());
        }
    }
    functions.sort_by_key(|range| range.start);
    Some(functions)
}
