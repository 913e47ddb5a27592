//! The application's functions that hold the most time outside MPI, over the whole job.

use std::collections::BTreeMap;

use laggard_model::{CallTree, PathId, RegionKind, Run};
use schemars::JsonSchema;
use serde::Serialize;

use crate::blame::{Blame, Manner};
use crate::{Summary, seconds};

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
    /// The time in it, and in the C library and the kernel below it.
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

/// The functions with the most own time, the largest first.
pub fn hot_spots(run: &Run, summary: &Summary, blames: &[Blame]) -> Vec<HotSpot> {
    let tree = &run.tree;
    let mut functions = BTreeMap::<&str, Sums>::new();
    for (path, time) in (0..).map(PathId).zip(times_by_path(run, summary)) {
        let Blame { owner, manner } = blames[path.index()];
        let is_left_out = matches!(manner, Manner::Mpi | Manner::Preempted)
            || tree.kind(path) == RegionKind::Unrecorded;
        if time == 0.0 || is_left_out {
            continue;
        }
        let sums = functions.entry(tree.name(owner)).or_default();
        *sums.own_by_manner.entry(manner).or_default() += time;
        *sums.own_by_path.entry(owner).or_default() += time;

        let owners = tree.ancestry(owner).filter(|&above| blames[above.index()].owner == above);
        let mut names: Vec<&str> = owners.map(|above| tree.name(above)).collect();
        // A recursive function counts once.
        names.sort_unstable();
        names.dedup();
        names.into_iter().for_each(|name| functions.entry(name).or_default().inclusive += time);
    }
    let mut spots: Vec<HotSpot> =
        functions.iter().map(|(name, sums)| hot_spot(tree, name, sums)).collect();
    spots.sort_by(|a, b| {
        b.own_seconds.total_cmp(&a.own_seconds).then(b.seconds.total_cmp(&a.seconds))
    });
    spots.truncate(MAX_HOT_SPOTS);
    spots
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
