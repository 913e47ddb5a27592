//! The routine of a library in which a Python function's cost mostly lies.
//!
//! Such routines are helpers, so the function that is named is already the user's. Below it, each path
//! is put down to the name that its author is likeliest to know.

use laggard_analysis::blame::is_library_routine;
use laggard_model::PathId;

use super::amounts::largest;
use super::functions::Functions;
use super::level::MOST_SHARE;

/// The routine that holds most of the `costs` within a function, if one does. It is compiled and
/// well known if that is so of most of them, as for `dgesv_` below NumPy's `solve`.
pub(super) fn costliest(functions: &Functions, function: PathId, costs: &[f64]) -> Option<PathId> {
    let all: f64 = functions.subtree(function).iter().map(|path| costs[path.index()]).sum();
    [well_known_above, entry_above, innermost_above].into_iter().find_map(|routine_above| {
        let mut uses: Vec<(PathId, f64)> = (functions.own_paths(function).iter())
            .filter_map(|&path| Some((routine_above(functions, path)?, costs[path.index()])))
            .collect();
        let tree = functions.tree;
        let (name, cost) = largest(uses.iter().map(|&(routine, cost)| (tree.name(routine), cost)))?;
        uses.retain(|&(routine, _)| tree.name(routine) == name);
        let by_path =
            uses.into_iter().map(|(routine, cost)| ((tree.names(routine), routine), cost));
        let ((_, routine), _) = largest(by_path)?;
        (cost > 0.0 && cost >= MOST_SHARE * all).then_some(routine)
    })
}

/// The routines from a path up to its owner.
fn routines_above(functions: &Functions, path: PathId) -> impl Iterator<Item = PathId> {
    let owner = functions.owner(path);
    let helpers = functions.tree.ancestry(path).take_while(move |&above| above != owner);
    helpers.filter(|above| functions.blames[above.index()].is_routine)
}

fn well_known_above(functions: &Functions, path: PathId) -> Option<PathId> {
    let tree = functions.tree;
    let is_well_known = |&own: &PathId| !tree.is_python(own) && is_library_routine(tree.name(own));
    routines_above(functions, path).filter(is_well_known).last()
}

/// The Python function by which a library was entered.
pub(super) fn entry_above(functions: &Functions, path: PathId) -> Option<PathId> {
    routines_above(functions, path).filter(|&own| functions.tree.is_python(own)).last()
}

/// Where an operator enters a library, the outer functions only dispatch.
fn innermost_above(functions: &Functions, path: PathId) -> Option<PathId> {
    routines_above(functions, path).next()
}
