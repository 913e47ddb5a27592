//! The call tree that all ranks add to.

use laggard_format::sample::State;
use laggard_model::{CallTree, Label, PathId, Process, RegionKind, Renaming, SourceLine};
use laggard_workers::Workers;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::stack::{CodeOwner, Stack};
use crate::shared_ids::unite_trees;
use crate::symbols::CodeLocation;

/// The call tree of all ranks, and how much time each source line of each path has had.
#[derive(Clone, Default)]
pub(in crate::recording) struct SharedTree {
    pub tree: CallTree,
    lines: FxHashMap<(PathId, SourceLine), u64>,
}

impl SharedTree {
    pub fn child(&mut self, parent: Option<PathId>, name: &str, kind: RegionKind) -> PathId {
        let region = self.tree.region(name, kind);
        self.tree.child(parent, region)
    }

    pub fn labelled(&mut self, parent: Option<PathId>, label: Label) -> PathId {
        self.child(parent, label.name(), label.kind())
    }

    /// The path of a call of `function`, for which the probe may also give a label. A stack that
    /// `is_whole` reaches its root.
    pub fn call_path(&mut self, callers: &Stack, is_whole: bool, function: &str) -> PathId {
        let root = (!is_whole).then(|| self.labelled(None, Label::UnknownCallers));
        let caller = self.path(root, callers, 0);
        self.child(caller, function, Label::named(function).map_or(RegionKind::Mpi, Label::kind))
    }

    /// The path `caller/[sleeping]/MPI_Test`, for a spin on `caller/MPI_Test` that sleeps between its
    /// polls. What is left of such a call once its message has been sent is the sleep's doing.
    pub fn after_sleep(&mut self, poll: PathId) -> PathId {
        let sleep = self.labelled(self.tree.parent(poll), Label::Sleeping);
        self.tree.child(Some(sleep), self.tree.region_of(poll))
    }

    /// The path of a stack below `root`, whose lines have had `weight` more time.
    pub fn path(&mut self, root: Option<PathId>, stack: &Stack, weight: u64) -> Option<PathId> {
        let mut path = root;
        let shown = stack.shown();
        for level in &shown {
            let is_own = level.owner == CodeOwner::Application && !level.waits_for_gpu();
            let kind = if is_own { RegionKind::Function } else { RegionKind::Library };
            let region =
                self.tree.region_from(&level.place().function, kind, level.origin.as_deref());
            let child = self.tree.child(path, region);
            self.weigh(child, level.place(), weight);
            if level.index > 0 {
                self.tree.set_inlined(child);
            }
            path = Some(child);
        }
        if shown.last().is_some_and(|level| level.waits_for_gpu()) {
            path = Some(self.labelled(path, Label::GpuWait));
        } else if stack.is_in_open_mp() {
            path = Some(self.labelled(path, Label::OpenMpRuntime));
        }
        path
    }

    /// The path for time that a thread spent in this state, under `path`.
    pub fn in_state(&mut self, path: PathId, state: State) -> PathId {
        let label = match state {
            _ if self.tree.kind(path) == RegionKind::GpuWait => return path,
            // A runtime may spin or sleep as it waits, and neither is the application's doing.
            _ if self.tree.kind(path) == RegionKind::OpenMp => return path,
            State::User => return path,
            State::Kernel => Label::Kernel,
            State::PageFault => Label::PageFaults,
            State::Preempted => Label::Preempted,
            State::Sleeping => Label::Sleeping,
            State::InputOutput => Label::InputOutput,
            State::Lock => Label::Lock,
            State::Blocked => Label::Blocked,
        };
        self.labelled(Some(path), label)
    }

    /// Makes the stack's innermost line a call site of this MPI call.
    pub fn weigh_call_site(&mut self, call: PathId, stack: &Stack, weight: u64) {
        if let Some(level) = stack.shown().last() {
            self.weigh(call, level.place(), weight);
        }
    }

    fn weigh(&mut self, path: PathId, place: &CodeLocation, weight: u64) {
        if let Some(line) = place.source_line() {
            self.weigh_line(path, line, weight);
        }
    }

    fn weigh_line(&mut self, path: PathId, line: SourceLine, weight: u64) {
        let sum = self.lines.entry((path, line)).or_default();
        *sum = sum.saturating_add(weight);
    }

    /// The tree of all workers, and the ids there of this one's, unless they are the same. On the first
    /// worker, each path has its busiest line.
    pub fn finish(
        mut self,
        processes: &mut [Process],
        workers: &Workers,
    ) -> (CallTree, Option<Renaming>) {
        let renaming = unite_trees(&mut self.tree, workers);
        if let Some(renaming) = &renaming {
            processes.par_iter_mut().for_each(|process| process.rename_paths(renaming));
            let own = std::mem::take(&mut self.lines).into_iter();
            let own =
                own.map(|((path, line), weight)| (renaming.paths[path.index()], line, weight));
            workers.gather_each(own, |(path, line, weight)| self.weigh_line(path, line, weight));
        }
        let mut lines: Vec<_> = self.lines.into_iter().collect();
        // The last to be set wins: the heaviest, and among equals the first in the source.
        lines.sort_by(|((_, a), a_weight), ((_, b), b_weight)| {
            a_weight.cmp(b_weight).then_with(|| (&b.file, b.line).cmp(&(&a.file, a.line)))
        });
        for ((path, line), _) in lines {
            self.tree.set_source(path, line);
        }
        (self.tree, renaming)
    }
}
