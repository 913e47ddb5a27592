//! Finds the call paths of a function that the user names.

use std::collections::BTreeMap;

use laggard_analysis::blame;
use laggard_model::{CallTree, PathId, RegionKind};

use crate::threads::{CallRole, Threads};

/// More names do not fit the line of an error.
const MAX_SUGGESTIONS: usize = 5;
/// The first threads are enough to find the functions that take longest.
const MAX_SURVEYED_THREADS: usize = 64;

fn all_paths(tree: &CallTree) -> impl Iterator<Item = PathId> {
    (0..tree.path_count() as u32).map(PathId)
}

/// For each path, whether it is work that counts as this function's. With `own_time_only`, that of
/// the application's functions which it calls does not.
pub(crate) fn paths_of(threads: &Threads, name: &str, own_time_only: bool) -> Vec<bool> {
    let tree = &threads.run.tree;
    let is_exact = all_paths(tree).any(|path| tree.name(path) == name);
    let is_named =
        |path| if is_exact { tree.name(path) == name } else { is_short_for(name, tree.name(path)) };
    let mut is_chosen: Vec<bool> = Vec::new();
    if own_time_only {
        for (owner, path) in blame::owners(tree).zip(all_paths(tree)) {
            is_chosen.push(is_named(owner) && tree.kind(path) != RegionKind::Preempted);
        }
    } else {
        for path in all_paths(tree) {
            let is_below = tree.parent(path).is_some_and(|parent| is_chosen[parent.index()]);
            is_chosen.push(is_below || is_named(path));
        }
    }
    for path in all_paths(tree) {
        is_chosen[path.index()] &= threads.role_of_path(path) == CallRole::Work;
    }
    is_chosen
}

/// Whether `name` is a function's name without its arguments, namespaces, module or case.
fn is_short_for(name: &str, function: &str) -> bool {
    let function = function.split('(').next().unwrap_or(function);
    let function = function.trim_end_matches('_').to_lowercase();
    let name = name.trim_end_matches("()").trim_end_matches('_').to_lowercase();
    let front = function.strip_suffix(&name);
    front.is_some_and(|front| front.is_empty() || front.ends_with("::") || front.ends_with(' '))
}

/// The functions with a name like this one, and after them those that take longest.
pub(crate) fn suggest(threads: &Threads, name: &str) -> Vec<String> {
    let tree = &threads.run.tree;
    let mut by_name = BTreeMap::<&str, f64>::new();
    for (owner, time) in blame::owners(tree).zip(time_by_path(threads)) {
        if tree.kind(owner) == RegionKind::Function && time > 0.0 {
            *by_name.entry(tree.name(owner)).or_default() += time;
        }
    }
    let name = name.to_lowercase();
    let is_alike = |function: &str| function.to_lowercase().contains(&name);
    let mut functions: Vec<_> = by_name.into_iter().collect();
    functions.sort_by(|(a, a_time), (b, b_time)| {
        is_alike(b).cmp(&is_alike(a)).then(b_time.total_cmp(a_time))
    });
    functions.into_iter().take(MAX_SUGGESTIONS).map(|(function, _)| function.to_owned()).collect()
}

fn time_by_path(threads: &Threads) -> Vec<f64> {
    let mut times = vec![0.0; threads.run.tree.path_count()];
    for timeline in threads.all.iter().take(MAX_SURVEYED_THREADS).map(|thread| thread.timeline) {
        for (activity, edges) in timeline.activities.iter().zip(timeline.times.windows(2)) {
            let time = (edges[1] - edges[0]) as f64;
            match activity.path() {
                Ok(path) => times[path.index()] += time,
                Err(distribution) => {
                    for &(path, share) in &timeline.distributions[distribution.index()].shares {
                        times[path.index()] += time * f64::from(share);
                    }
                }
            }
        }
    }
    times
}
