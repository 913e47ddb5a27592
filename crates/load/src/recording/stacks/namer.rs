//! Names the addresses of one rank.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use laggard_format::libraries::{LibraryKind, family};
use laggard_format::meta::{Module, Note};
use laggard_format::python::PythonFrame;
use laggard_model::Label;
use laggard_model::python::Origin;
use rustc_hash::FxHashMap;

use super::python::{self, Installation, RecordedPython};
use super::stack::{CodeOwner, Level, Stack};
use crate::lock::locked;
use crate::symbols::{CodeLocation, Symbols, file_name};

/// How the functions of an OpenMP runtime are known where it is linked into the program.
const OPEN_MP_PREFIXES: [&str; 3] = ["GOMP_", "gomp_", "__kmp"];

/// What is at one address.
struct Code {
    places: Arc<[CodeLocation]>,
    owner: CodeOwner,
    origin: Option<Arc<Origin>>,
}

impl Code {
    fn labelled(label: Label, owner: CodeOwner) -> Code {
        Code { places: [CodeLocation::named(label.name())].into(), owner, origin: None }
    }
}

/// A module, and whose code it is.
struct OwnedModule {
    module: Module,
    owner: CodeOwner,
    /// If Python calls it.
    origin: Option<Arc<Origin>>,
}

pub(in crate::recording) struct Namer {
    symbols: Arc<Mutex<Symbols>>,
    /// In the order of their loading.
    modules: Vec<OwnedModule>,
    python: RecordedPython,
    /// What the stacks so far have shown to be missing.
    pub notes: BTreeSet<Note>,
    /// The times at which addresses went to another module.
    era_starts: Vec<u64>,
    /// By address and era.
    known: FxHashMap<(u64, usize), Code>,
}

impl Namer {
    pub fn new(symbols: Arc<Mutex<Symbols>>, modules: Vec<Module>, python: RecordedPython) -> Self {
        let mut ends_by_start = BTreeMap::new();
        let mut era_starts = Vec::new();
        for module in &modules {
            let below = ends_by_start.range(..module.end).next_back();
            if below.is_some_and(|(_, &end)| end > module.start) {
                era_starts.push(module.since);
            }
            ends_by_start.insert(module.start, module.end);
        }
        let installation = python.installation(&modules);
        let modules = modules.into_iter().map(|module| with_owner(module, installation.as_ref()));
        Namer {
            symbols,
            modules: modules.collect(),
            python,
            notes: BTreeSet::new(),
            era_starts,
            known: FxHashMap::default(),
        }
    }

    /// A library may be unloaded, and another loaded in its place. That begins a new *era*, and
    /// equal addresses mean the same within one.
    pub fn era(&self, time: u64) -> usize {
        self.era_starts.partition_point(|&start| start <= time)
    }

    /// Names addresses, innermost first, that were on a stack at this reading of the counter.
    pub fn stack(&mut self, frames: &[u64], time: u64) -> Stack {
        let era = self.era(time);
        let mut levels = Vec::new();
        for &word in frames.iter().rev() {
            let key = (word, era);
            if !self.known.contains_key(&key) {
                let code = match PythonFrame::of_word(word) {
                    Some(frame) => self.python_code(frame),
                    None => self.code_at(word, time),
                };
                self.known.insert(key, code);
            }
            let Code { places, owner, origin } = &self.known[&key];
            for index in 0..places.len() {
                let places = places.clone();
                levels.push(Level { places, index, owner: *owner, origin: origin.clone() });
            }
        }
        Stack(if self.python.is_known() { python::simplify(levels) } else { levels })
    }

    fn python_code(&mut self, frame: PythonFrame) -> Code {
        let PythonFrame::Running { code, offset } = frame else {
            return Code::labelled(Label::GarbageCollection, CodeOwner::Runtime);
        };
        let Some(code) = self.python.code(code) else {
            self.notes.extend(self.python.is_nearly_full().then_some(Note::TooMuchPython));
            return Code::labelled(Label::UnknownCode, CodeOwner::Application);
        };
        let function = match self.python.qualifies_names() {
            true => code.name.clone(),
            false => locked(&self.symbols).qualified_name(code),
        };
        let source = Some((code.file.clone(), code.line_at(offset)));
        Code {
            places: [CodeLocation { source, ..CodeLocation::named(function) }].into(),
            owner: CodeOwner::Application,
            origin: Some(python::origin_of_source(&code.file).into()),
        }
    }

    fn code_at(&mut self, address: u64, time: u64) -> Code {
        let holder = self.modules.iter().rfind(|OwnedModule { module, .. }| {
            (module.start..module.end).contains(&address) && module.since <= time
        });
        let Some(OwnedModule { module, owner, origin }) = holder else {
            return Code::labelled(Label::UnknownCode, CodeOwner::Runtime);
        };
        if file_name(module).starts_with("linux-vdso") {
            return Code::labelled(Label::Vdso, CodeOwner::Runtime);
        }
        if *owner == CodeOwner::Probe {
            return Code::labelled(Label::Probe, CodeOwner::Probe);
        }
        let wants_lines = *owner == CodeOwner::Application;
        let places = locked(&self.symbols).places(module, address, wants_lines);
        let is_open_mp =
            OPEN_MP_PREFIXES.iter().any(|prefix| places[0].function.starts_with(prefix));
        let mut owner = if is_open_mp { CodeOwner::OpenMp } else { *owner };
        if self.python.is_in(module) {
            if !self.python.is_known() {
                self.notes.insert(Note::UnknownPython);
            } else if python::is_interpreters_name(&places[0].function) {
                owner = CodeOwner::Interpreter;
            }
        }
        Code { places, owner, origin: origin.clone() }
    }
}

fn with_owner(module: Module, python: Option<&Installation>) -> OwnedModule {
    let owner = match family(file_name(&module).as_bytes()) {
        Some(LibraryKind::Probe) => CodeOwner::Probe,
        Some(LibraryKind::Mpi) => CodeOwner::Mpi,
        Some(LibraryKind::OpenMp) => CodeOwner::OpenMp,
        Some(LibraryKind::Runtime) => CodeOwner::Runtime,
        Some(LibraryKind::Support(_)) | None => {
            python.map_or(CodeOwner::Application, |_| python::owner_of(&module))
        }
    };
    let installation = python.filter(|_| owner == CodeOwner::Application);
    let origin = installation.and_then(|own| own.origin_of(&module)).map(Arc::new);
    OwnedModule { module, owner, origin }
}
