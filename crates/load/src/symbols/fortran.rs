//! The names of Fortran procedures, which each compiler mangles in its own way.
//!
//! | Compiler | `smooth` in the module `grid` |
//! |---|---|
//! | GNU | `__grid_MOD_smooth` |
//! | LLVM | `_QMgridPsmooth` |
//! | Intel | `grid_mp_smooth_` |
//! | Cray | `smooth$grid_` |
//! | Fujitsu | `grid.smooth_` |
//! | NVIDIA | `grid_smooth_` |

/// How the symbols of the compilers' runtimes begin, in the order above.
const RUNTIME_PREFIXES: [&str; 8] =
    ["_gfortran_", "_FortranA", "for_", "_FWF", "_STOP3", "jwe_", "__jwe_", NVIDIA_RUNTIME_PREFIX];
pub(super) const NVIDIA_RUNTIME_PREFIX: &str = "pgf90";
/// NVIDIA's compiler gives each module a function of its name, which only returns.
const MAX_MODULE_MARKER_BYTES: u64 = 8;

pub(super) fn is_runtime_symbol(symbol: &str) -> bool {
    RUNTIME_PREFIXES.iter().any(|prefix| symbol.starts_with(prefix))
}

/// The procedure behind a symbol without dots. A trailing underscore counts only in a binary that
/// `is_fortran`.
pub(super) fn procedure(symbol: &str, is_fortran: bool) -> Option<String> {
    let gnu = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let llvm = || symbol.strip_prefix("_QM")?.split_once('P');
    let cray = || {
        let (procedure, module) = symbol.strip_suffix('_')?.split_once('$')?;
        Some((module, procedure))
    };
    let external = symbol
        .strip_suffix('_')
        .filter(|name| is_fortran && !name.ends_with('_') && !name.starts_with('_'));
    match gnu().or_else(llvm).or_else(cray).or_else(|| external?.split_once("_mp_")) {
        Some((module, procedure)) => Some(format!("{module}::{procedure}")),
        None => external.map(str::to_owned),
    }
}

/// Fujitsu's procedure behind a symbol. Parts such as `_OMP_1` mark the compiler's copies.
pub(super) fn dotted_procedure(symbol: &str) -> Option<String> {
    let name = symbol.strip_suffix('_').filter(|name| name.contains('.'))?;
    let parts: Vec<&str> = name.split('.').take_while(|part| !part.starts_with('_')).collect();
    (!parts.is_empty()).then(|| parts.join("::"))
}

/// The modules of a binary from NVIDIA's compiler, whose names alone do not say where a module's ends.
#[derive(Default)]
pub(super) struct NvidiaModules(Vec<String>);

impl NvidiaModules {
    /// Finds them among the binary's functions, which come with their sizes.
    pub fn among<'a>(functions: impl Iterator<Item = (&'a str, u64)>) -> NvidiaModules {
        let markers = functions.filter(|&(_, bytes)| bytes <= MAX_MODULE_MARKER_BYTES);
        let markers = markers.filter(|(name, _)| name.ends_with('_'));
        NvidiaModules(markers.map(|(name, _)| name.to_owned()).collect())
    }

    /// Turns `grid_smooth` into `grid::smooth`.
    pub fn qualify(&self, function: &mut String) {
        let modules = self.0.iter().filter(|marker| function.starts_with(*marker));
        if let Some(length) = modules.map(String::len).max() {
            function.replace_range(length - 1..length, "::");
        }
    }
}

#[test]
fn the_longest_of_nvidias_modules_is_the_procedures() {
    let functions = [("grid_", 1), ("grid_io_", 4), ("solve_", 900), ("grid_io_save_", 300)];
    let modules = NvidiaModules::among(functions.into_iter());
    for (name, qualified) in [("grid_io_save", "grid_io::save"), ("solve_all", "solve_all")] {
        let mut name = name.to_owned();
        modules.qualify(&mut name);
        assert_eq!(name, qualified);
    }
}
