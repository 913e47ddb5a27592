//! Symbols as their authors wrote them.

use super::fortran;
use super::place::CodeLocation;

/// What compilers put in the names of the bodies of regions and tasks.
const OUTLINED_MARKS: [&str; 6] =
    ["._omp_fn", "omp_outlined", ".omp_task_entry", ".omp_par", "DIR.OMP.", "._OMP_"];

/// The function behind a symbol, without its parameters or the marks of a compiler's copies.
pub(super) fn demangle(symbol: &str, is_fortran: bool) -> CodeLocation {
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    let outlined = OUTLINED_MARKS.iter().any(|mark| symbol.contains(mark));
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return CodeLocation::named(format!("{rust:#}"));
    }
    if is_fortran && let Some(function) = fortran::dotted_procedure(symbol) {
        return CodeLocation { function, source: None, outlined };
    }
    // As in `solve.constprop.0` or `solve.cold`.
    let base = symbol.split('.').next().filter(|base| !base.is_empty()).unwrap_or(symbol);
    let function = cpp(base)
        .or_else(|| fortran::procedure(base, is_fortran))
        .unwrap_or_else(|| base.to_owned());
    CodeLocation { function, source: None, outlined }
}

/// The function behind the name of a trace's region, if the tracer has left that mangled. A name
/// may be any text, so only what no one would have typed counts.
pub(crate) fn demangled_region(name: &str) -> Option<String> {
    let is_mangled = ["_Z", "_R", "_QM"].iter().any(|prefix| name.starts_with(prefix))
        || name.starts_with("__") && name.contains("_MOD_");
    is_mangled
        .then(|| demangle(name, false).function)
        .filter(|function| !name.starts_with(function))
}

fn cpp(symbol: &str) -> Option<String> {
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    parsed
        .demangle_with_options(&cpp_demangle::DemangleOptions::new().no_params().no_return_type())
        .ok()
}

#[cfg(test)]
mod tests {
    use super::{demangle, demangled_region};

    #[test]
    fn only_mangled_regions_change() {
        assert_eq!(demangled_region("_ZN4mesh6refineEi").unwrap(), "mesh::refine");
        assert_eq!(demangled_region("__grid_MOD_smooth").unwrap(), "grid::smooth");
        for name in ["smooth_", "phase.one", "!$omp parallel @grid.c:12", "_Zone.a", "ZN3fooE"] {
            assert_eq!(demangled_region(name), None);
        }
    }

    #[test]
    fn symbols_read_as_in_the_source() {
        for (symbol, is_fortran, function) in [
            ("_ZN9LAMMPS_NS9PairLJCut7computeEii", false, "LAMMPS_NS::PairLJCut::compute"),
            ("_ZN4mesh6refineIdEEvT_.isra.0", false, "mesh::refine<double>"),
            ("_ZN4demo4step17h0123456789abcdefE", false, "demo::step"),
            ("solve.constprop.0.cold", false, "solve"),
            ("memcpy@GLIBC_2.14", false, "memcpy"),
            ("__grid_MOD_smooth", true, "grid::smooth"),
            ("grid_mp_smooth_", true, "grid::smooth"),
            ("_QMgridPsmooth", true, "grid::smooth"),
            ("smooth$grid_", true, "grid::smooth"),
            ("grid.smooth_", true, "grid::smooth"),
            ("grid.smooth._OMP_1_", true, "grid::smooth"),
            ("smooth_", true, "smooth"),
            ("smooth_", false, "smooth_"),
            ("i", false, "i"),
        ] {
            assert_eq!(demangle(symbol, is_fortran).function, function);
        }
        let region = demangle("smooth_._omp_fn.0", true);
        assert_eq!((region.function.as_str(), region.outlined), ("smooth", true));
    }
}
