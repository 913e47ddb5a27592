//! The level at which a change between two runs is told. It is that of the findings.
//!
//! Each callee of a [driver](Functions::is_driver) has a row. Within a function that only computes, the
//! way goes down while one callee holds most of the change, unless that is a library's routine or a helper
//! that others use too. It ends at a function that a finding names.

use laggard_analysis::blame::is_library_routine;
use laggard_model::PathId;

use crate::evidence::functions::Functions;
use crate::evidence::level::MOST_SHARE;

/// For each function, the one that it counts for. `changes` are by path, and findings have `named` some
/// functions.
pub(super) fn of_changes(functions: &Functions, changes: &[f64], named: &[&str]) -> Vec<PathId> {
    let tree = functions.tree;
    let inclusive = functions.inclusive(changes);
    let is_named = |function: PathId| named.contains(&tree.name(function));

    // A caller has a lower id than its callees, so it is always done before them.
    let mut levels: Vec<PathId> = functions.paths().collect();
    for function in functions.paths().filter(|&path| functions.owner(path) == path) {
        let Some(caller) = functions.caller(function) else { continue };
        let level = levels[caller.index()];
        let is_helper = is_library_routine(tree.name(function))
            || tree.is_inlined(function)
            || functions.is_widely_used(function);
        let has_most =
            inclusive[function.index()].abs() > MOST_SHARE * inclusive[level.index()].abs();
        let has_row = functions.is_driver(caller)
            || tree.mpi_function(function).is_some()
            || is_named(function)
            || level == caller && !is_named(caller) && has_most && !is_helper;
        levels[function.index()] = if has_row { function } else { level };
    }
    levels
}
