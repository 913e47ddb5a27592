//! Turns stacks of addresses into the call paths that the application's author would recognise.

use std::collections::BTreeMap;
use std::sync::Arc;

use laggard_format::libraries::{Family, family};
use laggard_format::meta::Module;
use laggard_format::sample::State;
use laggard_model::{CallTree, Frame, PathId, Process, RegionKind, SourceLine};
use laggard_workers::Workers;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Tables, locked};
use crate::shared_ids::unite_trees;
use crate::symbols::{Place, file_name};

/// Calls in which a thread waits for a GPU.
const GPU_WAITS: &[&str] = &[
    "cudaDeviceSynchronize",
    "cudaStreamSynchronize",
    "cudaEventSynchronize",
    "cudaThreadSynchronize",
    "cuCtxSynchronize",
    "cuStreamSynchronize",
    "cuEventSynchronize",
    "hipDeviceSynchronize",
    "hipStreamSynchronize",
    "hipEventSynchronize",
    "zeEventHostSynchronize",
    "zeFenceHostSynchronize",
    "zeCommandQueueSynchronize",
    "zeCommandListHostSynchronize",
    "clFinish",
    "clWaitForEvents",
];

/// Whose code a frame is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Application,
    Runtime,
    OpenMp,
    Mpi,
    Probe,
}

/// One function on a stack.
#[derive(Clone)]
struct Level {
    places: Arc<[Place]>,
    index: usize,
    origin: Origin,
}

impl Level {
    fn place(&self) -> &Place {
        &self.places[self.index]
    }

    fn waits_for_gpu(&self) -> bool {
        GPU_WAITS.iter().any(|name| self.place().function.starts_with(name))
    }
}

/// A named stack, from the root down.
#[derive(Clone, Default)]
pub(super) struct Stack(Vec<Level>);

impl Stack {
    /// Without the MPI library's and the probe's frames at its end, such as a Fortran binding's.
    pub fn at_call_site(mut self) -> Stack {
        while self.0.pop_if(|level| matches!(level.origin, Origin::Mpi | Origin::Probe)).is_some() {
        }
        self
    }

    /// Whether the thread is in the OpenMP runtime and not in the application's code below that.
    pub fn is_in_open_mp(&self) -> bool {
        let mut own = self.0.iter().rev().filter(|level| level.origin != Origin::Runtime);
        own.next().is_some_and(|level| level.origin == Origin::OpenMp)
    }

    /// This stack down to its parallel region, and from there a worker's.
    pub fn continued_by(&self, worker: &Stack) -> Stack {
        let is_open_mp = |level: &Level| level.origin == Origin::OpenMp;
        let region = self.0.iter().position(is_open_mp).unwrap_or(self.0.len());
        let work = worker.0.iter().position(is_open_mp).unwrap_or(0);
        Stack([&self.0[..region], &worker.0[work..]].concat())
    }

    /// The levels that a call path shows. The runtime's own are cut to where it was entered.
    fn shown(&self) -> Vec<&Level> {
        let is_start = |level: &Level| {
            level.origin != Origin::Application || level.place().function == "_start"
        };
        // In a stripped executable `_start` has no name, but it is all that comes before the runtime.
        let unnamed_start =
            self.0.get(1).is_some_and(|next| next.place().function.starts_with("__libc_start"));
        let levels = &self.0[usize::from(unnamed_start)..];
        let start = levels
            .iter()
            .position(|level| !is_start(level))
            .unwrap_or(levels.len().saturating_sub(1));
        let mut shown: Vec<&Level> = Vec::new();
        for level in levels[start..]
            .iter()
            .filter(|level| !matches!(level.origin, Origin::Probe | Origin::OpenMp))
        {
            let (place, last) = (level.place(), shown.last());
            if last.is_some_and(|last| {
                last.origin != Origin::Application && level.origin != Origin::Application
            }) {
                continue;
            }
            if place.outlined && last.is_some_and(|last| last.place().function == place.function) {
                shown.pop();
            }
            shown.push(level);
            if level.waits_for_gpu() {
                break;
            }
        }
        shown
    }

    pub fn frames(&self) -> Vec<Frame> {
        let frame = |level: &Level| Frame {
            function: level.place().function.clone(),
            source: source(level.place()),
        };
        self.shown().into_iter().map(frame).collect()
    }

    /// The innermost function and line, for a name such as "solve (grid.c:12)".
    pub fn describe_site(&self) -> Option<String> {
        let place = self.shown().last()?.place();
        Some(match &place.source {
            Some((file, line)) => {
                format!("{} ({}:{line})", place.function, file.rsplit('/').next()?)
            }
            None => place.function.clone(),
        })
    }
}

fn source(place: &Place) -> Option<SourceLine> {
    place.source.clone().map(|(file, line)| SourceLine { file, line })
}

type Named = (Arc<[Place]>, Origin);

/// Names the addresses of one rank.
pub(super) struct Namer<'a> {
    tables: &'a Tables,
    /// In the order of their loading.
    modules: Vec<(Module, Origin)>,
    /// The times at which addresses went to another module.
    eras: Vec<u64>,
    /// By address and era.
    known: FxHashMap<(u64, usize), Named>,
}

impl<'a> Namer<'a> {
    pub fn new(tables: &'a Tables, modules: Vec<Module>) -> Self {
        let (mut ends, mut eras) = (BTreeMap::new(), Vec::new());
        for module in &modules {
            if ends.range(..module.end).next_back().is_some_and(|(_, &end)| end > module.start) {
                eras.push(module.since);
            }
            ends.insert(module.start, module.end);
        }
        let with_origin = |module: Module| {
            let origin = match family(file_name(&module).as_bytes()) {
                Some(Family::Probe) => Origin::Probe,
                Some(Family::Mpi) => Origin::Mpi,
                Some(Family::OpenMp) => Origin::OpenMp,
                Some(Family::Runtime) => Origin::Runtime,
                Some(Family::Support(_)) | None => Origin::Application,
            };
            (module, origin)
        };
        Namer {
            tables,
            modules: modules.into_iter().map(with_origin).collect(),
            eras,
            known: FxHashMap::default(),
        }
    }

    /// Equal addresses mean the same within one era.
    pub fn era(&self, ticks: u64) -> usize {
        self.eras.partition_point(|&since| since <= ticks)
    }

    /// Names addresses, innermost first, that were on a stack at this time.
    pub fn stack(&mut self, frames: &[u64], ticks: u64) -> Stack {
        let (era, mut levels) = (self.era(ticks), Vec::new());
        for &address in frames.iter().rev() {
            let (places, origin) = self.known.entry((address, era)).or_insert_with(|| {
                let holds = |module: &Module| {
                    (module.start..module.end).contains(&address) && module.since <= ticks
                };
                match self.modules.iter().rev().find(|(module, _)| holds(module)) {
                    None => ([Place::named("[unknown code]")].into(), Origin::Runtime),
                    Some((module, _)) if file_name(module).starts_with("linux-vdso") => {
                        ([Place::named("[vdso]")].into(), Origin::Runtime)
                    }
                    Some((_, Origin::Probe)) => ([Place::named("[probe]")].into(), Origin::Probe),
                    Some((module, origin)) => (
                        locked(&self.tables.symbols).places(
                            module,
                            address,
                            *origin == Origin::Application,
                        ),
                        *origin,
                    ),
                }
            });
            levels.extend((0..places.len()).map(|index| Level {
                places: places.clone(),
                index,
                origin: *origin,
            }));
        }
        Stack(levels)
    }
}

/// The call tree of all ranks, and how much time each source line of each path has had.
#[derive(Default)]
pub(super) struct SharedTree {
    pub tree: CallTree,
    lines: FxHashMap<(PathId, SourceLine), u64>,
}

impl SharedTree {
    pub fn child(&mut self, parent: Option<PathId>, name: &str, kind: RegionKind) -> PathId {
        let region = self.tree.region(name, kind);
        self.tree.child(parent, region)
    }

    /// The path of a stack below `root`, whose lines have had `weight` more time.
    pub fn path(&mut self, root: Option<PathId>, stack: &Stack, weight: u64) -> Option<PathId> {
        let (mut path, shown) = (root, stack.shown());
        for level in &shown {
            let is_own = level.origin == Origin::Application && !level.waits_for_gpu();
            let kind = if is_own { RegionKind::Function } else { RegionKind::Library };
            let child = self.child(path, &level.place().function, kind);
            self.weigh(child, level.place(), weight);
            path = Some(child);
        }
        if shown.last().is_some_and(|level| level.waits_for_gpu()) {
            path = Some(self.child(path, "[waiting for the GPU]", RegionKind::GpuWait));
        } else if stack.is_in_open_mp() {
            path = Some(self.child(path, "[OpenMP runtime]", RegionKind::OpenMp));
        }
        path
    }

    /// The path for time that a thread spent in this state, under `path`.
    pub fn in_state(&mut self, path: PathId, state: State) -> PathId {
        let (name, kind) = match state {
            _ if self.tree.kind(path) == RegionKind::GpuWait => return path,
            State::User => return path,
            State::Kernel => ("[kernel]", RegionKind::Kernel),
            State::Sleeping => ("[sleeping]", RegionKind::Blocked),
            State::InputOutput => ("[I/O]", RegionKind::Blocked),
            State::Lock => ("[lock]", RegionKind::Blocked),
            State::Blocked => ("[blocked]", RegionKind::Blocked),
        };
        self.child(Some(path), name, kind)
    }

    /// Makes the stack's innermost line a call site of this MPI call.
    pub fn weigh_call_site(&mut self, call: PathId, stack: &Stack, weight: u64) {
        if let Some(level) = stack.shown().last() {
            self.weigh(call, level.place(), weight);
        }
    }

    fn weigh(&mut self, path: PathId, place: &Place, weight: u64) {
        if let Some(line) = source(place) {
            self.weigh_line(path, line, weight);
        }
    }

    fn weigh_line(&mut self, path: PathId, line: SourceLine, weight: u64) {
        let sum = self.lines.entry((path, line)).or_default();
        *sum = sum.saturating_add(weight);
    }

    /// The tree of all processes. On the first, each path has its busiest line.
    pub fn finish(mut self, processes: &mut [Process], workers: &Workers) -> CallTree {
        if let Some(renaming) = unite_trees(&mut self.tree, workers) {
            processes.par_iter_mut().for_each(|process| process.rename_paths(&renaming));
            let own = std::mem::take(&mut self.lines).into_iter();
            let own =
                own.map(|((path, line), weight)| (renaming.paths[path.index()], line, weight));
            workers.gather_each(own, |(path, line, weight)| self.weigh_line(path, line, weight));
        }
        let mut lines: Vec<_> = self.lines.into_iter().collect();
        lines.sort_by(|((_, a), first), ((_, b), second)| {
            (first, &b.file, b.line).cmp(&(second, &a.file, a.line))
        });
        lines.into_iter().for_each(|((path, line), _)| self.tree.set_source(path, line));
        self.tree
    }
}
