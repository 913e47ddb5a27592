//! One executable or library on disk, with its separate debug file if it has one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use laggard_format::meta::Module;
use laggard_model::Label;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::debug_folders::DebugFolders;
use super::demangle::demangle;
use super::elf::{Detail, Elf};
use super::fortran::{self, NVIDIA_RUNTIME_PREFIX, NvidiaModules};
use super::place::CodeLocation;
use super::python_methods;

/// The symbol that compilers give Fortran's main program, whatever its name in the source.
const FORTRAN_MAIN: &str = "MAIN__";

/// The last part of a module's path.
pub(crate) fn file_name(module: &Module) -> &str {
    module.path.rsplit('/').next().unwrap_or_default()
}

struct Symbol {
    addresses: Range<u64>,
    name: String,
}

/// What one module's files say about its addresses.
pub(super) struct Binary {
    /// Sorted by address.
    symbols: Vec<Symbol>,
    /// The functions that have unwind tables, which even a stripped file keeps. Sorted.
    functions: Vec<Range<u64>>,
    /// What Python calls some of those, by their first addresses.
    python_methods: BTreeMap<u64, String>,
    /// The sections through which other libraries are called.
    stubs: Vec<Range<u64>>,
    is_fortran: bool,
    nvidia_modules: NvidiaModules,
    dwarf: Option<addr2line::Loader>,
}

impl Binary {
    /// Opens the module's files, if they are still what the job ran.
    pub fn open(module: &Module, search: &DebugFolders, wants_lines: bool) -> Option<Binary> {
        let folders = search.all();
        let is_same = |elf: &Elf| match module.build_id.as_str() {
            "" => elf.path.metadata().is_ok_and(|file| Module::stamp_of(&file) == module.stamp),
            id => elf.build_id() == id,
        };
        let moved = folders.iter().map(|folder| folder.join(file_name(module)));
        let paths = std::iter::once(Path::new(&module.path).to_owned()).chain(moved);
        let binary = paths.filter_map(Elf::open).find(is_same);
        let binary = binary.or_else(|| search.copies(&module.build_id).find(Elf::has_code));
        let debug = Elf::by_build_id(&module.build_id, folders)
            .or_else(|| binary.as_ref()?.by_link(folders))
            .or_else(|| richer_copy(module, binary.as_ref(), search));
        let richest = debug.as_ref().or(binary.as_ref())?;

        let objects: Vec<_> = binary.iter().chain(&debug).filter_map(Elf::object).collect();
        let mut dwarf = None;
        if wants_lines && richest.object().is_some_and(|object| object.has_debug_symbols()) {
            dwarf =
                addr2line::Loader::new_with_sup(&richest.path, richest.supplement(folders)).ok();
        }
        let symbols = function_symbols(&objects);
        let mut nvidia_modules = NvidiaModules::default();
        if has_symbol(&objects, |name| name.starts_with(NVIDIA_RUNTIME_PREFIX)) {
            let sizes =
                symbols.iter().map(|own| (&*own.name, own.addresses.end - own.addresses.start));
            nvidia_modules = NvidiaModules::among(sizes);
        }
        let functions = unwound_functions(&objects[0]).unwrap_or_default();
        Some(Binary {
            symbols,
            nvidia_modules,
            python_methods: python_methods::find(&objects[0], &functions),
            functions,
            stubs: stubs(&objects[0]),
            is_fortran: has_symbol(&objects, |name| {
                name == FORTRAN_MAIN || fortran::is_runtime_symbol(name)
            }),
            dwarf,
        })
    }

    /// The functions at an offset, the outermost first. There is at least one.
    pub fn places(&self, module: &str, offset: u64) -> Vec<CodeLocation> {
        if self.stubs.iter().any(|stubs| stubs.contains(&offset)) {
            return vec![CodeLocation::named(Label::Plt.name())];
        }
        let begun = self.functions.partition_point(|function| function.start <= offset);
        let function = self.functions[..begun].last().filter(|own| own.contains(&offset));
        let start = function.map_or(offset, |function| function.start);
        let begun = self.symbols.partition_point(|symbol| symbol.addresses.start <= offset);
        // A symbol that ends before the address is a neighbour, whose name would be a wrong answer.
        let symbol = (self.symbols[..begun].last())
            .filter(|symbol| symbol.addresses.contains(&offset) || symbol.addresses.start == start)
            .map(|symbol| demangle(&symbol.name, self.is_fortran));

        let mut places = self.inlined(offset).unwrap_or_default();
        let outermost = places.pop();
        let source = outermost.as_ref().and_then(|place| place.source.clone());
        // The symbol has the namespaces that debug information leaves out for a local function.
        let place = match (symbol, outermost.filter(|place| !place.function.is_empty())) {
            (Some(symbol), Some(described)) if symbol.function == FORTRAN_MAIN => described,
            (Some(place), _) | (None, Some(place)) => place,
            (None, None) => match self.python_methods.get(&start) {
                Some(name) => CodeLocation::named(name),
                None => CodeLocation::unnamed(module, start),
            },
        };
        places.retain(|place| !place.function.is_empty());
        let opener =
            place.is_nameless_region().then(|| self.opener_of_region(begun, start)).flatten();
        places.push(CodeLocation { source, function: opener.unwrap_or(place.function), ..place });
        places.reverse();
        places.iter_mut().for_each(|place| self.nvidia_modules.qualify(&mut place.function));
        places
    }

    /// The function that a nameless region's body is from, if that ends by jumping to the runtime and so has
    /// no frame. It is the one before the body, whose last instruction is on the region's line. The body
    /// is at `start`, and the last of the first `begun` symbols.
    fn opener_of_region(&self, begun: usize, start: u64) -> Option<String> {
        let line_at = |offset| self.inlined(offset)?.pop()?.source;
        let opener = self.symbols.get(begun.checked_sub(2)?)?;
        let is_opener = line_at(opener.addresses.end.checked_sub(1)?)? == line_at(start)?;
        is_opener.then(|| demangle(&opener.name, self.is_fortran).function)
    }

    /// What the debug information says, the innermost first.
    fn inlined(&self, offset: u64) -> Option<Vec<CodeLocation>> {
        let mut frames = self.dwarf.as_ref()?.find_frames(offset).ok()?;
        let mut places = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let source = frame.location.and_then(|at| Some((at.file?.to_owned(), at.line?)));
            places.push(CodeLocation {
                source,
                ..demangle(&name.unwrap_or_default(), self.is_fortran)
            });
        }
        Some(places)
    }
}

/// The copy of a module that says the most, if that is more than `binary` does.
fn richer_copy(module: &Module, binary: Option<&Elf>, search: &DebugFolders) -> Option<Elf> {
    let known = binary.map(Elf::detail);
    if known == Some(Detail::Lines) {
        return None;
    }
    search
        .copies(&module.build_id)
        .max_by_key(Elf::detail)
        .filter(|copy| Some(copy.detail()) > known)
}

/// The symbols of functions by address, one for each.
fn function_symbols(objects: &[object::File]) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    for symbol in objects.iter().flat_map(|object| object.dynamic_symbols().chain(object.symbols()))
    {
        let start = symbol.address();
        let name = symbol.name().unwrap_or_default();
        if symbol.kind() == SymbolKind::Text && start != 0 && !name.is_empty() {
            let addresses = start..start.saturating_add(symbol.size());
            symbols.push(Symbol { addresses, name: name.to_owned() });
        }
    }
    // Of aliases, the plainest name is the one that the program called.
    symbols.sort_by_cached_key(|Symbol { addresses, name }| {
        (addresses.start, name.starts_with('_'), name.len(), name.clone())
    });
    symbols.dedup_by_key(|symbol| symbol.addresses.start);
    symbols
}

fn stubs(object: &object::File) -> Vec<Range<u64>> {
    (object.sections())
        .filter(|section| section.name().is_ok_and(|name| name.starts_with(".plt")))
        .map(|section| section.address()..section.address().saturating_add(section.size()))
        .collect()
}

fn has_symbol(objects: &[object::File], is_wanted: impl Fn(&str) -> bool) -> bool {
    let symbols =
        objects.iter().flat_map(|object| object.dynamic_symbols().chain(object.symbols()));
    symbols.filter_map(|symbol| symbol.name().ok()).any(is_wanted)
}

fn unwound_functions(object: &object::File) -> Option<Vec<Range<u64>>> {
    let section = object.section_by_name(".eh_frame")?;
    let table = EhFrame::new(section.data().ok()?, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let mut entries = table.entries(&bases);
    let mut functions = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry {
            let function = entry.parse(EhFrame::cie_from_offset).ok()?;
            functions.push(function.initial_address()..function.end_address());
        }
    }
    functions.sort_by_key(|range| range.start);
    Some(functions)
}
