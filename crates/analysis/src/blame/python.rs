//! What blame needs to know of Python: which code is a library's, and what the interpreter spends.
//!
//! An installed package may be a library, as NumPy is, or the application itself, as GPAW is to a script
//! of ten lines. It counts as the application if MPI calls are made through it, unless it is known to be
//! a library. A library's *routines* are helpers of the function that calls them.

use laggard_model::python::STANDARD_LIBRARY;
use laggard_model::{CallTree, Label, MpiClass, PathId};
use rustc_hash::FxHashSet;

/// Packages that pass a program's MPI calls on, or call it back.
const LIBRARY_PACKAGES: &[&str] = &[
    STANDARD_LIBRARY,
    "_cffi_backend",
    "_pytest",
    "click",
    "decorator",
    "h5py",
    "jax",
    "jaxlib",
    "mpi4jax",
    "mpi4py",
    "netCDF4",
    "numba",
    "numba_mpi",
    "numpy",
    "pandas",
    "petsc4py",
    "pluggy",
    "scipy",
    "slepc4py",
    "torch",
    "xarray",
];
/// How the names of such shared libraries begin.
const LIBRARY_FILES: &[&str] = &["libfftw", "libhdf5", "libnetcdf", "libpnetcdf", "libscalapack"];
/// NumPy's routines that turn numbers into text, or text into numbers.
const FORMATTING_ROUTINES: &[&str] = &["genfromtxt", "loadtxt", "savetxt"];

/// Time that Python takes for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Overhead {
    /// Looking for objects that only refer to one another.
    GarbageCollection,
    /// Waiting for the global interpreter lock, which another thread holds.
    Gil,
    /// Turning objects into messages and back, for mpi4py's lower-case calls.
    Pickling,
    /// Finding, loading and running modules.
    Imports,
}

impl Overhead {
    /// Every kind.
    pub const ALL: [Overhead; 4] =
        [Overhead::GarbageCollection, Overhead::Gil, Overhead::Pickling, Overhead::Imports];

    /// Its name in a finding.
    pub fn code(self) -> &'static str {
        match self {
            Overhead::GarbageCollection => "garbage_collection",
            Overhead::Gil => "gil",
            Overhead::Pickling => "pickling",
            Overhead::Imports => "imports",
        }
    }

    pub(super) fn of_label(label: Label) -> Option<Overhead> {
        match label {
            Label::GarbageCollection => Some(Overhead::GarbageCollection),
            Label::Gil => Some(Overhead::Gil),
            Label::Pickling => Some(Overhead::Pickling),
            Label::Imports => Some(Overhead::Imports),
            _ => None,
        }
    }
}

/// The Python of one call tree.
pub(super) struct Python<'a> {
    tree: &'a CallTree,
    /// By path, whether ranks communicate in or below it.
    communicates: Vec<bool>,
    applications: FxHashSet<&'a str>,
}

impl<'a> Python<'a> {
    pub fn of(tree: &'a CallTree) -> Python<'a> {
        let mut communicates = vec![false; tree.path_count()];
        let mut applications = FxHashSet::default();
        // A parent's id is below its children's, so going backwards finishes those first.
        for path in (0..tree.path_count() as u32).rev().map(PathId) {
            communicates[path.index()] |= is_communication(tree, path);
            if communicates[path.index()] {
                tree.parent(path).inspect(|parent| communicates[parent.index()] = true);
                applications.extend(package(tree, path).filter(|own| !is_known_library(own)));
            }
        }
        Python { tree, communicates, applications }
    }

    pub fn is_routine(&self, path: PathId) -> bool {
        package(self.tree, path).is_some_and(|own| !self.applications.contains(own))
    }

    /// Whether this is the body of a module that does not merely define things, but runs the program.
    pub fn runs_program(&self, path: PathId) -> bool {
        self.tree.is_python(path) && self.communicates[path.index()]
    }
}

/// Whether a frame is only an expression in its caller, and so no function that anybody has named.
pub(super) fn is_comprehension(tree: &CallTree, path: PathId) -> bool {
    const NAMES: [&str; 4] = ["<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"];
    let Some(caller) = tree.parent(path).filter(|_| tree.is_python(path)) else { return false };
    let scope = NAMES.iter().find_map(|name| tree.name(path).strip_suffix(name));
    // One at a module's top level has no scope in its name.
    scope.is_some_and(|scope| scope.is_empty() || scope.starts_with(tree.name(caller)))
}

pub(super) fn formats_text(tree: &CallTree, path: PathId) -> bool {
    package(tree, path) == Some("numpy") && FORMATTING_ROUTINES.contains(&tree.name(path))
}

fn package(tree: &CallTree, path: PathId) -> Option<&str> {
    tree.origin(path)?.package.as_deref()
}

fn is_known_library(package: &str) -> bool {
    LIBRARY_PACKAGES.contains(&package) || LIBRARY_FILES.iter().any(|own| package.starts_with(own))
}

/// Many packages start MPI as they are imported, and make communicators of their own.
fn is_communication(tree: &CallTree, path: PathId) -> bool {
    use MpiClass::*;
    tree.mpi_function(path).is_some_and(|function| {
        function.transfers_messages() || matches!(function.class, Send(_) | WindowSync(_) | File)
    })
}
