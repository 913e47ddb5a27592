//! Call paths: one tree for all workers, and each worker's memory of it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use laggard_model::{CallTree, Frame, Notice, PathId, RegionKind};
use laggard_workers::Workers;
use rustc_hash::FxHashMap;

use super::Otf2LoadError;
use super::regions::{Region, Role, shorten};
use super::tables::Tables;

/// A function that is entered deeper than this counts as its caller.
const DEEPEST: usize = 1000;
const MOST_PATHS: usize = 1 << 23;

/// The parent of the roots.
pub(super) const NO_PATH: PathId = PathId(u32::MAX);

pub(super) struct SharedTree {
    /// The tree, and the depth of each of its paths.
    inner: Mutex<(CallTree, Vec<u16>)>,
    too_deep: AtomicBool,
    too_many: AtomicBool,
}

impl SharedTree {
    /// Takes a tree that has regions but no paths yet.
    pub(super) fn new(tree: CallTree) -> Self {
        let inner = Mutex::new((tree, Vec::new()));
        SharedTree { inner, too_deep: false.into(), too_many: false.into() }
    }

    fn lock(&self) -> MutexGuard<'_, (CallTree, Vec<u16>)> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn check_size(&self) -> Result<(), Otf2LoadError> {
        match self.too_many.load(Ordering::Relaxed) {
            true => Err(Otf2LoadError::TooLarge { what: "call paths", limit: MOST_PATHS as u64 }),
            false => Ok(()),
        }
    }

    /// The functions along a path, from the root down.
    pub(super) fn frames(&self, path: PathId) -> Vec<Frame> {
        let (tree, _) = &*self.lock();
        let frame = |name: &str| Frame { function: name.into(), source: None };
        tree.names(path).into_iter().map(frame).collect()
    }

    pub(super) fn finish(self, notices: &mut Vec<Notice>, workers: &Workers) -> CallTree {
        if workers.any(self.too_deep.into_inner()) {
            let message = format!(
                "Calls nest more than {DEEPEST} deep. Time in deeper functions counts for their \
                 caller at that depth."
            );
            notices.push(Notice::new("call_paths_shortened", message));
        }
        self.inner.into_inner().unwrap_or_else(PoisonError::into_inner).0
    }
}

const RECENT: usize = 1024;

/// Entering a region from a path.
#[derive(Clone, Copy)]
struct Step {
    /// The parent and the archive's id of the region.
    key: u64,
    region: Region,
    path: PathId,
}

#[inline(always)]
fn key_and_slot(parent: PathId, id: u32) -> (u64, usize) {
    (
        u64::from(parent.0) << 32 | u64::from(id),
        (parent.index().wrapping_mul(33) ^ id as usize) % RECENT,
    )
}

pub(super) struct Paths<'a> {
    shared: &'a SharedTree,
    tables: &'a Tables,
    /// The steps that were taken last, each in the slot that its key selects.
    recent: Box<[Step; RECENT]>,
    children: FxHashMap<(PathId, u32), PathId>,
    contexts: FxHashMap<(PathId, u32), PathId>,
}

impl<'a> Paths<'a> {
    pub(super) fn new(shared: &'a SharedTree, tables: &'a Tables) -> Self {
        // No path has this number, so the key matches nothing.
        let (key, _) = key_and_slot(PathId(NO_PATH.0 - 1), 0);
        let recent =
            Box::new([Step { key, region: tables.regions.undefined, path: NO_PATH }; RECENT]);
        Paths { shared, tables, recent, children: <_>::default(), contexts: <_>::default() }
    }

    /// The region with the archive's `id` and its path below `parent`, if they are remembered.
    #[inline(always)]
    pub(super) fn recent(&self, parent: PathId, id: u32) -> Option<(Region, PathId)> {
        let (key, slot) = key_and_slot(parent, id);
        let step = &self.recent[slot];
        (step.key == key).then_some((step.region, step.path))
    }

    /// As [`Self::child`], and makes the step recent.
    pub(super) fn remember(&mut self, parent: PathId, id: u32, region: Region) -> PathId {
        let ((key, slot), path) = (key_and_slot(parent, id), self.child(parent, region));
        self.recent[slot] = Step { key, region, path };
        path
    }

    pub(super) fn child(&mut self, parent: PathId, region: Region) -> PathId {
        let add = || Self::add(self.shared, self.tables, parent, region);
        *self.children.entry((parent, region.id.0)).or_insert_with(add)
    }

    #[cold]
    fn add(shared: &SharedTree, tables: &Tables, parent: PathId, region: Region) -> PathId {
        let (tree, depths) = &mut *shared.lock();
        let above = (parent != NO_PATH).then_some(parent);
        let depth = above.map_or(0, |parent| depths[parent.index()]);
        // Waiting is booked on the last region of a path, so there is always room for that one.
        if usize::from(depth) >= DEEPEST + usize::from(region.role != Role::Plain) {
            shared.too_deep.store(true, Ordering::Relaxed);
            return parent;
        }
        if tree.path_count() >= MOST_PATHS {
            shared.too_many.store(true, Ordering::Relaxed);
            return PathId(0);
        }
        let path = tree.child(above, region.id);
        if path.index() == depths.len() {
            depths.push(depth + 1);
            if let Some(Some(source)) = tables.regions.sources.get(region.id.index()) {
                tree.set_source(path, source.clone());
            }
        }
        path
    }

    /// The root for the program whose executable is named by this string.
    pub(super) fn program(&mut self, string: u32) -> PathId {
        let executable = self.tables.strings.get(string).map_or("", String::as_str);
        let name = executable.rsplit('/').find(|part| !part.is_empty()).unwrap_or("(program)");
        let id = self.shared.lock().0.region(shorten(name), RegionKind::Function);
        Self::add(self.shared, self.tables, NO_PATH, Region { id, role: Role::Plain })
    }

    /// The path of an unwound stack, below `root`.
    pub(super) fn context(&mut self, root: PathId, context: u32) -> PathId {
        if let Some(&path) = self.contexts.get(&(root, context)) {
            return path;
        }
        let Tables { contexts, regions, .. } = self.tables;
        // The bound also ends a damaged chain that runs in a circle.
        let chain = std::iter::successors(contexts.get(context), |c| contexts.get(c.parent));
        let chain: Vec<_> = chain.take(DEEPEST + 1).collect();
        let path = chain.iter().rev().fold(root, |parent, context| {
            self.child(parent, *regions.by_id.get(context.region).unwrap_or(&regions.undefined))
        });
        self.contexts.insert((root, context), path);
        path
    }
}
