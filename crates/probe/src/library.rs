//! Finds the MPI library among the loaded modules, and binds the probe to it.

use std::ffi::CStr;
use std::sync::OnceLock;

use laggard_mpi::Mpi;
use laggard_probe_core::loader::{self, Dynamic, Loaded};

/// The library, once it has been seen to behave as the probe expects.
static CONFIRMED: OnceLock<Mpi> = OnceLock::new();

/// The library, from the end of `MPI_Init` on, if the probe can work with it.
#[inline]
pub fn mpi() -> Option<&'static Mpi> {
    CONFIRMED.get()
}

/// Recognises the library by its name and symbols. It need not be initialised.
pub fn detect() -> Result<Mpi, laggard_mpi::Error> {
    // SAFETY: the symbols are those that the application is bound to, and it is using them.
    unsafe { Mpi::detect(symbol) }
}

/// Recognises the library and tries it out, right after `MPI_Init`.
pub fn confirm() -> Result<&'static Mpi, laggard_mpi::Error> {
    let mpi = detect()?;
    // SAFETY: this thread has just initialised MPI.
    unsafe { mpi.confirm_abi(symbol) }?;
    Ok(CONFIRMED.get_or_init(|| mpi))
}

/// Whether a module has MPI's functions for a program that runs without MPI. Unlike a library or a
/// tool, it neither defines nor calls `PMPI_Init`.
fn is_serial_stand_in(dynamic: &Dynamic) -> bool {
    dynamic.entry(c"MPI_Init").is_some()
        && dynamic.entry(c"PMPI_Init").is_none()
        && dynamic.references().all(|reference| reference.name() != c"PMPI_Init")
}

/// The search for the next definition of a wrapped function: another tool's, or the library's.
///
/// That is the first after the probe in the order of loading, whether or not its module has global
/// scope. A serial stand-in that some plug-in has brought counts only if there is no other.
#[derive(Default)]
pub struct Search {
    is_past_probe: bool,
    stand_in: Option<usize>,
}

impl Search {
    /// Looks at the next module, and gives the definition if that ends the search.
    pub fn visit(&mut self, module: &Loaded, dynamic: &Dynamic, name: &CStr) -> Option<usize> {
        if !self.is_past_probe {
            self.is_past_probe = module.is_own();
            return None;
        }
        let address = dynamic.definition(name)?;
        if !module.is_permanent && is_serial_stand_in(dynamic) {
            self.stand_in.get_or_insert(address);
            return None;
        }
        Some(address)
    }

    /// What is left once all modules have been visited.
    pub fn last_resort(self) -> Option<usize> {
        self.stand_in
    }
}

/// The result of a whole [`Search`]. It does not allocate, so it works after any failure.
pub fn next_function(name: &CStr) -> Option<usize> {
    let mut search = Search::default();
    let found = loader::find(|module| search.visit(module, &module.dynamic()?, name))?;
    found.or(search.last_resort())
}

/// A symbol for the probe's own use of the library.
///
/// A function is that of the library itself, and never of one that it wraps. A variable is the one
/// that the application sees, which may be a copy in the executable.
pub fn symbol(name: &CStr) -> Option<usize> {
    let is_function = name.to_bytes().starts_with(b"PMPI_");
    let found = loader::find(|module| {
        let dynamic = module.dynamic().filter(|_| !module.is_own())?;
        match is_function {
            true => dynamic.entry(c"PMPI_Get_library_version").map(|_| dynamic.definition(name)),
            false => dynamic.definition(name).map(Some),
        }
    });
    found.flatten().flatten()
}

/// Like [`symbol`], but for MPI_T, to which a tool in front of the library may add variables.
pub fn tool_symbol(name: &CStr) -> Option<usize> {
    if name.to_bytes().starts_with(b"PMPI_T_") { next_function(name) } else { symbol(name) }
}
