//! Makes a stack with Python frames into what the script's author would recognise.
//!
//! The interpreter's native frames go, but first they say what it was doing. So do the frames of the
//! machinery that starts a script or imports a module.
//!
//! | These frames | Become |
//! |---|---|
//! | `importlib`, and the body of the module that it runs | `[imports]`, and `import numpy.linalg` |
//! | mpi4py calling `dumps` or `loads` | `[pickling]` |
//! | The interpreter waiting on a condition variable, which it uses for nothing else | `[waiting for the GIL]` |
//! | The interpreter with no Python frame | `[Python interpreter]` |

use std::path::Path;

use laggard_format::libraries::is_python;
use laggard_format::meta::Module;
use laggard_format::python::{Code, Interpreter};
use laggard_model::Label;
use laggard_model::python::{Origin, STANDARD_LIBRARY, installed_path};
use rustc_hash::FxHashMap;

use super::stack::{CodeOwner, Level, Stack};
use crate::symbols::{CodeLocation, file_name};

/// A frame without a name is the probe's limit only if it has named this many. Otherwise the rank was
/// killed before the name was written.
const MIN_CODES_AT_LIMIT: usize = 200;
/// The name of a module's body.
const MODULE_BODY: &str = "<module>";
/// The installed files whose frames only lead to the script, or to a thread's function.
const STARTERS: [&str; 5] =
    ["runpy", "runpy.py", "threading.py", "mpi4py/run.py", "mpi4py/__main__.py"];
/// The functions through which mpi4py pickles, in Python and as CPython's symbols.
const PICKLERS: [&str; 4] = ["dumps", "loads", "_pickle_dumps", "_pickle_loads"];
/// The folders of the system's shared libraries.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/lib", "/lib"];

/// What a rank's file says of Python.
#[derive(Default)]
pub(in crate::recording) struct RecordedPython {
    pub interpreter: Option<Interpreter>,
    codes: FxHashMap<u32, Code>,
}

impl RecordedPython {
    pub fn add_codes(&mut self, codes: Vec<Code>) {
        self.codes.extend(codes.into_iter().map(|code| (code.number, code)));
    }

    pub(super) fn code(&self, number: u32) -> Option<&Code> {
        self.codes.get(&number)
    }

    pub(super) fn is_nearly_full(&self) -> bool {
        self.codes.len() >= MIN_CODES_AT_LIMIT
    }

    /// Whether there is an interpreter whose frames the probe has read.
    pub(super) fn is_known(&self) -> bool {
        self.interpreter.as_ref().is_some_and(|own| own.is_known)
    }

    pub(super) fn qualifies_names(&self) -> bool {
        self.interpreter.as_ref().is_some_and(|own| own.qualifies_names)
    }

    /// Whether the interpreter is in this module.
    pub(super) fn is_in(&self, module: &Module) -> bool {
        let addresses = module.start..module.end;
        self.interpreter.as_ref().is_some_and(|own| addresses.contains(&own.address))
    }

    pub(super) fn installation(&self, modules: &[Module]) -> Option<Installation> {
        let holder =
            modules.iter().find(|module| self.is_in(module)).filter(|_| self.is_known())?;
        let prefix = Path::new(&holder.path).ancestors().nth(2);
        let prefix = prefix.filter(|_| is_python(file_name(holder)));
        Some(Installation { libraries: prefix.map(|prefix| format!("{}/lib/", prefix.display())) })
    }
}

/// Where an interpreter is installed.
pub(super) struct Installation {
    /// The folder of the shared libraries that came with it, as in a conda environment.
    libraries: Option<String>,
}

impl Installation {
    /// `None` for the user's own module.
    pub fn origin_of(&self, module: &Module) -> Option<Origin> {
        let mut folders = SYSTEM_FOLDERS.into_iter().chain(self.libraries.as_deref());
        let package = match installed_path(&module.path) {
            Some(path) => path.package,
            None if folders.any(|folder| module.path.starts_with(folder)) => file_name(module),
            None => return None,
        };
        Some(Origin { is_python: false, package: Some(package.to_owned()) })
    }
}

/// Whose code a module is, in a process with Python, if it is of no known family.
pub(super) fn owner_of(module: &Module) -> CodeOwner {
    let name = file_name(module);
    match installed_path(&module.path).map(|path| path.package) {
        Some(STANDARD_LIBRARY) => CodeOwner::Interpreter,
        // `ctypes` calls through libffi.
        _ if is_python(name) || name.starts_with("libffi") => CodeOwner::Interpreter,
        _ if module.path.contains("/mpi4py/MPI.") => CodeOwner::Mpi4py,
        _ => CodeOwner::Application,
    }
}

/// Tells the interpreter's functions from those of an application that is linked into one file with it.
pub(super) fn is_interpreters_name(function: &str) -> bool {
    function.starts_with("Py") || function.starts_with("_Py")
}

/// The origin of Python code from this file.
pub(super) fn origin_of_source(file: &str) -> Origin {
    Origin { is_python: true, package: installed_path(file).map(|path| path.package.to_owned()) }
}

/// The levels to show for those of a stack, from the root down.
pub(super) fn simplify(mut levels: Vec<Level>) -> Vec<Level> {
    let is_collecting =
        levels.extract_if(.., |level| level.is(Label::GarbageCollection)).count() > 0;
    let waits_for_gil = waits_for_gil(&levels);
    let first_python = levels.iter().position(Level::is_python);
    // What calls the interpreter is the application, wherever that is installed.
    for level in levels.iter_mut().take(first_python.unwrap_or(usize::MAX)) {
        level.origin = None;
    }
    // An executable's entry point comes before the C library, and is never shown.
    let entry = usize::from(levels.get(1).is_some_and(|level| level.owner == CodeOwner::Runtime));
    if first_python.is_none()
        && let Some(first) =
            levels[entry..].iter_mut().find(|own| own.owner == CodeOwner::Interpreter)
    {
        *first = Level::labelled(Label::Interpreter, CodeOwner::Application);
    }
    name_mpi4py(&mut levels);
    levels.retain(|level| level.owner != CodeOwner::Interpreter && !level.is_shim());
    drop_starters(&mut levels);
    let mut levels = name_imports(levels);
    if is_collecting {
        end_in(&mut levels, Label::GarbageCollection);
    } else if waits_for_gil {
        end_in(&mut levels, Label::Gil);
    }
    levels
}

fn waits_for_gil(levels: &[Level]) -> bool {
    let is_system = |level: &Level| matches!(level.owner, CodeOwner::Runtime | CodeOwner::Probe);
    let Some(caller) = levels.iter().rposition(|level| !is_system(level)) else { return false };
    let is_wait = |name: &str| name.contains("pthread_cond_") && name.contains("wait");
    (levels[caller].owner == CodeOwner::Interpreter || levels[caller].is_python())
        && levels[caller..].iter().skip(1).any(|level| is_wait(&level.place().function))
}

/// Puts one label in place of each run of mpi4py's frames.
fn name_mpi4py(levels: &mut [Level]) {
    let is_native =
        |level: &Level| matches!(level.owner, CodeOwner::Mpi4py | CodeOwner::Interpreter);
    while let Some(first) = levels.iter().position(|level| level.owner == CodeOwner::Mpi4py) {
        let length = levels[first..].iter().take_while(|level| is_native(level)).count();
        // Another serializer, such as dill, has its function in the level after these.
        let mut called = levels[first..].iter().take(length + 1);
        let pickles = called.any(|level| {
            level.owner != CodeOwner::Mpi4py && PICKLERS.contains(&&*level.place().function)
        });
        levels[first..first + length].iter_mut().for_each(|own| own.owner = CodeOwner::Interpreter);
        levels[first] = match pickles {
            true => Level::labelled(Label::Pickling, CodeOwner::Runtime),
            false => Level::labelled(Label::Mpi4py, CodeOwner::Mpi),
        };
    }
}

fn drop_starters(levels: &mut Vec<Level>) {
    let Some(first) = levels.iter().position(Level::is_python) else { return };
    let is_starter =
        |level: &&Level| level.installed_as().is_some_and(|own| STARTERS.contains(&own));
    let end = first + levels[first..].iter().take_while(is_starter).count();
    if levels[end..].iter().any(Level::is_python) {
        levels.drain(first..end);
    }
}

fn name_imports(levels: Vec<Level>) -> Vec<Level> {
    let mut named: Vec<Level> = Vec::new();
    for level in levels {
        let is_imported = named.last().is_some_and(|caller| caller.is(Label::Imports));
        if level.is_import_machinery() {
            named.extend(
                (!is_imported).then(|| Level::labelled(Label::Imports, CodeOwner::Runtime)),
            );
        } else if is_imported && level.is_python() && level.place().function == MODULE_BODY {
            let function = format!("import {}", module_name(level.file()));
            let place = CodeLocation { function, ..level.place().clone() };
            named.push(Level { places: [place].into(), index: 0, ..level });
        } else {
            named.push(level);
        }
    }
    named
}

/// `numpy.linalg` for that package's `__init__.py`. Of the user's own, only the last part is known.
fn module_name(file: &str) -> String {
    let installed = installed_path(file).map(|path| path.relative);
    let path = installed.unwrap_or(file);
    let path = path.strip_suffix("/__init__.py").or(path.strip_suffix(".py")).unwrap_or(path);
    match installed {
        Some(_) => path.replace('/', "."),
        None => path.rsplit('/').next().unwrap_or_default().to_owned(),
    }
}

/// Puts a label in place of the libraries at a stack's end, unless it is a part of something that has one.
fn end_in(levels: &mut Vec<Level>, label: Label) {
    let last_own = levels.iter().rposition(|level| level.owner == CodeOwner::Application);
    let end = last_own.map_or(0, |last| last + 1);
    if !levels[end..].iter().any(|level| level.is(Label::Pickling) || level.is(Label::Imports)) {
        levels.truncate(end);
        levels.push(Level::labelled(label, CodeOwner::Runtime));
    }
}

impl Stack {
    /// Whether the thread has work of its own, which another keeps it from by holding the GIL.
    pub fn waits_for_gil(&self) -> bool {
        self.0.last().is_some_and(|level| level.is(Label::Gil))
    }
}

impl Level {
    fn labelled(label: Label, owner: CodeOwner) -> Level {
        Level { places: [CodeLocation::named(label.name())].into(), index: 0, owner, origin: None }
    }

    fn is(&self, label: Label) -> bool {
        self.place().function == label.name()
    }

    fn is_python(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.is_python)
    }

    fn file(&self) -> &str {
        self.place().source.as_ref().map_or("", |(file, _)| file)
    }

    /// For installed Python code, its path below the folder that it is imported from.
    fn installed_as(&self) -> Option<&str> {
        self.is_python().then(|| installed_path(self.file()))?.map(|path| path.relative)
    }

    fn is_import_machinery(&self) -> bool {
        const FILES: [&str; 4] =
            ["importlib._bootstrap", "importlib/_bootstrap", "importlib/__init__", "zipimport"];
        self.installed_as().is_some_and(|path| FILES.iter().any(|file| path.starts_with(file)))
    }

    /// Whether it only passes a call on and has no source. From 3.13 on, such a frame may lie between
    /// a class and its `__init__`. NumPy before 1.25 has one before each of its functions.
    fn is_shim(&self) -> bool {
        self.is_python() && matches!(self.file(), "__init__" | "<__array_function__ internals>")
    }
}
