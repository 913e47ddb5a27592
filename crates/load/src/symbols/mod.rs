//! Gives addresses their functions and source lines, after the job has run.
//!
//! An address is named by its module and its offset there, so it has one name on all ranks. What was
//! found is saved beside the recording, which then keeps its names where the binaries are absent.

mod binary;
mod debug_folders;
mod demangle;
mod elf;
mod fortran;
mod place;
mod python_methods;
mod python_source;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use laggard_format::folder::NAMES_FILE;
use laggard_format::meta::Module;
use laggard_format::python::Code;
use laggard_model::{Notice, is_offset_name};
use laggard_workers::Workers;

use self::binary::Binary;
pub(crate) use self::binary::file_name;
use self::debug_folders::DebugFolders;
pub(crate) use self::demangle::demangled_region;
pub(crate) use self::place::CodeLocation;
use self::python_source::Definition;

/// The places of each offset, the outermost first, by the identity of the module.
type Names = BTreeMap<String, BTreeMap<u64, Vec<CodeLocation>>>;

/// The names of one recording.
pub(crate) struct Symbols {
    file: PathBuf,
    debug_folders: DebugFolders,
    saved: Names,
    /// What is new, or better than what was saved.
    found: Names,
    opened: BTreeMap<String, Option<Binary>>,
    looked_up: BTreeMap<(String, u64), Arc<[CodeLocation]>>,
    /// The Python files that have been read, by their paths.
    sources: BTreeMap<String, Vec<Definition>>,
    /// Modules that were needed, are not as they were, and have no saved names.
    missing: Vec<String>,
}

impl Symbols {
    pub fn new(recording: &Path, debug_folders: &[PathBuf]) -> Symbols {
        let file = recording.join(NAMES_FILE);
        let saved = file.is_file().then(|| std::fs::read(&file).ok()).flatten();
        Symbols {
            saved: saved.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default(),
            debug_folders: DebugFolders::new(debug_folders),
            file,
            found: Names::new(),
            opened: BTreeMap::new(),
            looked_up: BTreeMap::new(),
            sources: BTreeMap::new(),
            missing: Vec::new(),
        }
    }

    /// The functions at an address, the outermost first. There is at least one. Reading the debug
    /// information takes long, and is done only if `wants_lines` the first time that a module is met.
    pub fn places(
        &mut self,
        module: &Module,
        address: u64,
        wants_lines: bool,
    ) -> Arc<[CodeLocation]> {
        let name = file_name(module);
        let identity = format!("{name} {}{}", module.build_id, module.stamp);
        let offset = address.wrapping_sub(module.bias);
        let key = (identity, offset);
        if let Some(places) = self.looked_up.get(&key) {
            return places.clone();
        }
        let (identity, _) = &key;
        let open = || Binary::open(module, &self.debug_folders, wants_lines);
        let binary = self.opened.entry(identity.clone()).or_insert_with(open);
        let found = binary.as_ref().map(|binary| binary.places(name, offset));
        let saved = self.saved.get(identity).and_then(|offsets| offsets.get(&offset));
        let saved = saved.filter(|places| !places.is_empty());
        // Another machine may have the binary without its debug information.
        let places = match (found, saved) {
            (Some(found), Some(saved)) if quality(&found) <= quality(saved) => saved.clone(),
            (None, Some(saved)) => saved.clone(),
            (Some(found), _) => {
                self.found.entry(identity.clone()).or_default().insert(offset, found.clone());
                found
            }
            (None, None) => {
                if !self.missing.contains(&module.path) {
                    self.missing.push(module.path.clone());
                }
                vec![CodeLocation::unnamed(name, offset)]
            }
        };
        self.looked_up.entry(key).or_insert(places.into()).clone()
    }

    /// The qualified name of Python code that has only its own, as far as its source file tells. A
    /// saved name comes first, as the file may have been edited since.
    pub fn qualified_name(&mut self, code: &Code) -> String {
        let identity = format!("{} {}", code.file, code.name);
        let line = u64::from(code.first_line);
        if let Some(saved) = self.saved.get(&identity).and_then(|lines| lines.get(&line)?.first()) {
            return saved.function.clone();
        }
        let definitions = self.sources.entry(code.file.clone()).or_insert_with(|| {
            python_source::definitions(&read_source(Path::new(&code.file)).unwrap_or_default())
        });
        let name = python_source::qualified_name(definitions, &code.name, code.first_line);
        let Some(name) = name.filter(|name| *name != code.name) else { return code.name.clone() };
        self.found.entry(identity).or_default().insert(line, vec![CodeLocation::named(&name)]);
        name
    }

    /// Saves the names that all workers found, and says what could not be named or saved.
    pub fn finish(&mut self, workers: &Workers) -> Vec<Notice> {
        let mut notices = Vec::new();
        let found = workers.gather(Vec::from_iter(std::mem::take(&mut self.found)));
        let has_changed = !found.is_empty();
        for (module, names) in found {
            self.saved.entry(module).or_default().extend(names);
        }
        let mut binaries = workers.gather(std::mem::take(&mut self.missing));
        binaries.sort();
        binaries.dedup();
        if !binaries.is_empty() {
            notices.push(Notice::MissingSymbols { binaries });
        }
        if has_changed && let Err(error) = self.save() {
            notices.push(Notice::NamesNotSaved { error: error.to_string() });
        }
        notices
    }

    /// The file is replaced in one step, as another report may be reading it.
    fn save(&self) -> std::io::Result<()> {
        let temporary = self.file.with_extension(format!("{}.tmp", std::process::id()));
        let result = std::fs::write(&temporary, serde_json::to_vec(&self.saved)?)
            .and_then(|()| std::fs::rename(&temporary, &self.file));
        result.inspect_err(|_| drop(std::fs::remove_file(&temporary)))
    }
}

/// `None` for anything but a file of a size that people write.
fn read_source(path: &Path) -> Option<String> {
    const MAX_SOURCE_BYTES: u64 = 16 << 20;
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_SOURCE_BYTES)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into())
}

/// Orders answers for one address: a source line counts most, and then a name.
fn quality(places: &[CodeLocation]) -> (bool, bool) {
    let has_source = places.iter().any(|place| place.source.is_some());
    let has_name = places.iter().any(|place| !is_offset_name(&place.function));
    (has_source, has_name)
}
