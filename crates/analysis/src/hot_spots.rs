//! The application's functions that hold the most time outside MPI, over the whole job.

use std::collections::BTreeMap;

use laggard_model::{CallTree, PathId, RegionKind, Run};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::blame::{Blame, Manner};
use crate::{Summary, seconds, teams};

/// Nobody reads on, and the page has the whole profile.
const MAX_HOT_SPOTS: usize = 100;

/// The time in one function, summed over ranks. Time in MPI and time without a CPU are left out.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct HotSpot {
    /// Its name.
    pub function: String,
    /// Its busiest line, as `file:line`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The time in it and in all that it calls.
    pub seconds: f64,
    /// The time in it, and below it in the C library, the kernel and the libraries that Python calls.
    pub own_seconds: f64,
    /// How most of its own time was spent, such as `computing`, `formatting` or `sleeping`.
    pub spent: &'static str,
    /// The same as a type.
    #[serde(skip)]
    pub manner: Manner,
    /// Whether samples or a trace named it. Otherwise its name is a phrase for unknown code.
    #[serde(skip)]
    pub is_function: bool,
    /// Whether its name is an offset in a binary without symbols.
    #[serde(skip)]
    pub is_offset: bool,
}

/// The nanoseconds of all paths of one function.
#[derive(Default)]
struct Sums {
    inclusive: f64,
    own_by_manner: BTreeMap<Manner, f64>,
    own_by_path: BTreeMap<PathId, f64>,
}

/// What makes paths one function.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct FunctionKey<'a> {
    name: &'a str,
    /// A script's `solve` is not NumPy's.
    package: Option<&'a str>,
}

fn key(tree: &CallTree, path: PathId) -> FunctionKey<'_> {
    let package = tree.origin(path).and_then(|origin| origin.package.as_deref());
    FunctionKey { name: tree.name(path), package }
}

/// The functions with the most own time, the largest first.
pub fn hot_spots(run: &Run, summary: &Summary, blames: &[Blame]) -> Vec<HotSpot> {
    let tree = &run.tree;
    let mut functions = BTreeMap::<FunctionKey, Sums>::new();
    let mut inclusive = vec![0.0; tree.path_count()];
    let times = times_by_path(run, summary);
    // A parent's id is below its children's, so going backwards finishes those first.
    for path in (0..tree.path_count() as u32).rev().map(PathId) {
        let Blame { owner, manner, .. } = blames[path.index()];
        let time = times[path.index()];
        let is_left_out = matches!(manner, Manner::Mpi | Manner::Preempted)
            || matches!(tree.kind(path), RegionKind::Unrecorded | RegionKind::IdleThread);
        if time > 0.0 && !is_left_out {
            let sums = functions.entry(key(tree, owner)).or_default();
            *sums.own_by_manner.entry(manner).or_default() += time;
            *sums.own_by_path.entry(owner).or_default() += time;
            inclusive[path.index()] += time;
        }
        if let Some(parent) = tree.parent(path) {
            inclusive[parent.index()] += inclusive[path.index()];
        }
    }
    for path in outermost_uses(tree) {
        let Blame { owner, is_routine, .. } = blames[path.index()];
        if (owner == path || is_routine) && inclusive[path.index()] > 0.0 {
            let sums = functions.entry(key(tree, path)).or_default();
            sums.inclusive += inclusive[path.index()];
            // A Python function that only calls others has its line all the same.
            if tree.origin(path).is_some() {
                sums.own_by_path.entry(path).or_default();
            }
        }
    }
    let mut spots: Vec<HotSpot> =
        functions.iter().map(|(key, sums)| hot_spot(tree, key.name, sums)).collect();
    spots.sort_by(|a, b| {
        b.own_seconds.total_cmp(&a.own_seconds).then(b.seconds.total_cmp(&a.seconds))
    });
    spots.truncate(MAX_HOT_SPOTS);
    spots
}

/// The paths whose function is not also above them, so that a recursive one counts once.
fn outermost_uses(tree: &CallTree) -> Vec<PathId> {
    let mut children = vec![Vec::new(); tree.path_count()];
    let mut open = Vec::new();
    for path in (0..tree.path_count() as u32).map(PathId) {
        tree.parent(path).map_or(&mut open, |parent| &mut children[parent.index()]).push(path);
    }
    // The way from the root to the present path, and the outermost use of each function along it.
    let mut ancestors: Vec<PathId> = Vec::new();
    let mut first_uses = FxHashMap::default();
    let mut outermost = Vec::new();
    while let Some(path) = open.pop() {
        while let Some(left) = ancestors.pop_if(|above| Some(*above) != tree.parent(path)) {
            if first_uses.get(&key(tree, left)) == Some(&left) {
                first_uses.remove(&key(tree, left));
            }
        }
        if *first_uses.entry(key(tree, path)).or_insert(path) == path {
            outermost.push(path);
        }
        ancestors.push(path);
        open.append(&mut children[path.index()]);
    }
    outermost
}

/// The nanoseconds of all ranks, by path.
fn times_by_path(run: &Run, summary: &Summary) -> Vec<f64> {
    let usage = &summary.usage;
    let mut times = vec![0.0; run.tree.path_count()];
    for row in usage.profile.iter().chain(&usage.outside) {
        times[row.path as usize] += row.time as f64;
    }
    for process in &run.processes {
        let phases = process.startup.iter().chain(&process.shutdown);
        for &(path, time) in phases.flat_map(|phase| &phase.paths).chain(&process.undetailed) {
            times[path.index()] += time as f64;
        }
    }
    teams::add_work(run, &mut times);
    times
}

fn hot_spot(tree: &CallTree, name: &str, sums: &Sums) -> HotSpot {
    let by_manner = sums.own_by_manner.iter().max_by(|a, b| a.1.total_cmp(b.1));
    let manner = by_manner.map_or(Manner::Computing, |(&manner, _)| manner);
    // Ids differ from load to load, so names decide a tie.
    let heaviest = (sums.own_by_path.iter())
        .max_by(|a, b| a.1.total_cmp(b.1).then_with(|| tree.names(*b.0).cmp(&tree.names(*a.0))))
        .map(|(&path, _)| path);
    let is_unknown = |path| tree.kind(path) == RegionKind::Unsampled || tree.label(path).is_some();
    HotSpot {
        function: name.to_owned(),
        source: heaviest.and_then(|path| tree.source(path)).map(ToString::to_string),
        seconds: seconds(sums.inclusive),
        own_seconds: seconds(sums.own_by_manner.values().sum()),
        spent: manner.code(),
        manner,
        is_offset: heaviest.is_some_and(|path| tree.is_offset(path)),
        is_function: !heaviest.is_some_and(is_unknown),
    }
}
