//! Call paths: one tree for all reading threads, and each one's cache of it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use laggard_model::{CallTree, Frame, Label, Notice, PathId, RegionId, RegionKind};
use laggard_workers::Workers;
use rustc_hash::FxHashMap;

use super::conventions::{RegionRole, shorten};
use super::error::Otf2LoadError;
use super::regions::Region;
use super::tables::Tables;
use crate::lock::{locked, unlocked};

/// A function that is entered deeper than this counts as its caller.
const MAX_DEPTH: usize = 1000;
/// This many paths take about a gigabyte.
const MAX_PATHS: usize = 1 << 23;

/// The parent of the roots.
pub(super) const NO_PATH: PathId = PathId(u32::MAX);

struct TreeWithDepths {
    tree: CallTree,
    /// By path.
    depths: Vec<u16>,
}

pub(super) struct SharedTree {
    inner: Mutex<TreeWithDepths>,
    too_deep: AtomicBool,
    too_many: AtomicBool,
}

impl SharedTree {
    /// Takes a tree that has regions but no paths yet.
    pub(super) fn new(tree: CallTree) -> Self {
        let inner = Mutex::new(TreeWithDepths { tree, depths: Vec::new() });
        SharedTree { inner, too_deep: false.into(), too_many: false.into() }
    }

    pub(super) fn check_size(&self) -> Result<(), Otf2LoadError> {
        match self.too_many.load(Ordering::Relaxed) {
            true => Err(Otf2LoadError::TooLarge { what: "call paths", limit: MAX_PATHS as u64 }),
            false => Ok(()),
        }
    }

    /// The functions along a path, from the root down.
    pub(super) fn frames(&self, path: PathId) -> Vec<Frame> {
        let tree = &locked(&self.inner).tree;
        let frame = |name: &str| Frame { function: name.into(), source: None };
        tree.names(path).into_iter().map(frame).collect()
    }

    pub(super) fn finish(self, notices: &mut Vec<Notice>, workers: &Workers) -> CallTree {
        if workers.any(self.too_deep.into_inner()) {
            notices.push(Notice::CallPathsShortened { depth: MAX_DEPTH });
        }
        unlocked(self.inner).tree
    }
}

/// The cache of recent paths fits in the processor's first-level cache.
const RECENT_SLOTS: usize = 1024;

/// Entering a region from a path.
#[derive(Clone, Copy)]
struct RecentChild {
    /// The parent and the archive's id of the region.
    key: u64,
    region: Region,
    path: PathId,
}

#[inline(always)]
fn key_and_slot(parent: PathId, id: u32) -> (u64, usize) {
    (
        u64::from(parent.0) << 32 | u64::from(id),
        (parent.index().wrapping_mul(33) ^ id as usize) % RECENT_SLOTS,
    )
}

/// One reading thread's cache of the [`SharedTree`].
pub(super) struct Paths<'a> {
    shared: &'a SharedTree,
    tables: &'a Tables,
    /// The paths that were entered last, each in the slot that its key selects.
    recent: Box<[RecentChild; RECENT_SLOTS]>,
    children: FxHashMap<(PathId, u32), PathId>,
    contexts: FxHashMap<(PathId, u32), PathId>,
    on_gpu: FxHashMap<Option<RegionId>, PathId>,
}

impl<'a> Paths<'a> {
    pub(super) fn new(shared: &'a SharedTree, tables: &'a Tables) -> Self {
        // No path has this number, so the key matches nothing.
        let (key, _) = key_and_slot(PathId(NO_PATH.0 - 1), 0);
        let recent = Box::new(
            [RecentChild { key, region: tables.regions.undefined, path: NO_PATH }; RECENT_SLOTS],
        );
        Paths {
            shared,
            tables,
            recent,
            children: <_>::default(),
            contexts: <_>::default(),
            on_gpu: <_>::default(),
        }
    }

    /// The region with the archive's `id` and its path below `parent`, if they are remembered.
    #[inline(always)]
    pub(super) fn recent(&self, parent: PathId, id: u32) -> Option<(Region, PathId)> {
        let (key, slot) = key_and_slot(parent, id);
        let child = &self.recent[slot];
        (child.key == key).then_some((child.region, child.path))
    }

    /// As [`Self::child`], and makes the path recent.
    pub(super) fn remember(&mut self, parent: PathId, id: u32, region: Region) -> PathId {
        let (key, slot) = key_and_slot(parent, id);
        let path = self.child(parent, region);
        self.recent[slot] = RecentChild { key, region, path };
        path
    }

    pub(super) fn child(&mut self, parent: PathId, region: Region) -> PathId {
        let add = || Self::add(self.shared, self.tables, parent, region);
        *self.children.entry((parent, region.id.0)).or_insert_with(add)
    }

    #[cold]
    fn add(shared: &SharedTree, tables: &Tables, parent: PathId, region: Region) -> PathId {
        let TreeWithDepths { tree, depths } = &mut *locked(&shared.inner);
        let above = (parent != NO_PATH).then_some(parent);
        let depth = above.map_or(0, |parent| depths[parent.index()]);
        // Waiting is charged to the last region of a path, so there is always room for that one.
        if usize::from(depth) >= MAX_DEPTH + usize::from(region.role != RegionRole::Plain) {
            shared.too_deep.store(true, Ordering::Relaxed);
            return parent;
        }
        if tree.path_count() >= MAX_PATHS {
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
        let id = locked(&self.shared.inner).tree.region(shorten(name), RegionKind::Function);
        Self::add(self.shared, self.tables, NO_PATH, Region { id, role: RegionRole::Plain })
    }

    /// The root for work on a GPU: the kernel that is named as this region, or else a copy.
    pub(super) fn on_gpu(&mut self, kernel: Option<RegionId>) -> PathId {
        if let Some(&path) = self.on_gpu.get(&kernel) {
            return path;
        }
        let id = {
            let tree = &mut locked(&self.shared.inner).tree;
            match kernel {
                Some(region) => tree.region_like(region, RegionKind::GpuKernel),
                None => tree.region(Label::GpuCopy.name(), RegionKind::GpuKernel),
            }
        };
        let path = self.child(NO_PATH, Region { id, role: RegionRole::Plain });
        self.on_gpu.insert(kernel, path);
        path
    }

    /// The path of an unwound stack, below `root`.
    pub(super) fn context(&mut self, root: PathId, context: u32) -> PathId {
        if let Some(&path) = self.contexts.get(&(root, context)) {
            return path;
        }
        let Tables { contexts, regions, .. } = self.tables;
        // The bound also ends a damaged chain that runs in a circle.
        let chain = std::iter::successors(contexts.get(context), |c| contexts.get(c.parent));
        let chain: Vec<_> = chain.take(MAX_DEPTH + 1).collect();
        let path = chain.iter().rev().fold(root, |parent, context| {
            self.child(parent, *regions.by_id.get(context.region).unwrap_or(&regions.undefined))
        });
        self.contexts.insert((root, context), path);
        path
    }
}
