//! The call tree with only the application's functions in it.
//!
//! A *function* here is a path that [owns](laggard_analysis::blame) its time. The paths of the C library
//! and the kernel below it are its *own paths*, along with itself.

use laggard_analysis::blame::{self, Blame};
use laggard_model::{CallTree, MpiClass, PathId, RegionId, RegionKind};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) struct Functions<'a> {
    pub tree: &'a CallTree,
    /// Who answers for each path, by its id.
    pub blames: Vec<Blame>,
    /// The functions without a caller. These and each function's callees are in the order of their
    /// names, as ids differ from load to load.
    roots: Vec<PathId>,
    /// By path.
    callees: Vec<Vec<PathId>>,
    own_paths: Vec<Vec<PathId>>,
    communicates: Vec<bool>,
    /// The names of the functions that are called from more than one other.
    widely_used: FxHashSet<RegionId>,
}

impl<'a> Functions<'a> {
    pub fn new(tree: &'a CallTree) -> Functions<'a> {
        let count = tree.path_count();
        let mut functions = Functions {
            tree,
            blames: blame::assign(tree),
            roots: Vec::new(),
            callees: vec![Vec::new(); count],
            own_paths: vec![Vec::new(); count],
            communicates: vec![false; count],
            widely_used: FxHashSet::default(),
        };
        // A parent's id is below its children's, so going backwards finishes callees first.
        for path in functions.paths().rev() {
            let owner = functions.owner(path);
            functions.own_paths[owner.index()].push(path);
            functions.communicates[owner.index()] |= is_communication(tree, path);
            if owner != path {
                continue;
            }
            match functions.caller(path) {
                Some(caller) => {
                    functions.callees[caller.index()].push(path);
                    functions.communicates[caller.index()] |= functions.communicates[path.index()];
                }
                None => functions.roots.push(path),
            }
        }
        for siblings in functions.callees.iter_mut().chain([&mut functions.roots]) {
            siblings.sort_by_key(|&path| tree.name(path));
        }
        functions.widely_used = functions.find_widely_used();
        functions
    }

    fn find_widely_used(&self) -> FxHashSet<RegionId> {
        let mut first_callers = FxHashMap::default();
        let mut widely_used = FxHashSet::default();
        for path in self.paths() {
            let Some(caller) = self.caller(path) else { continue };
            let region = self.tree.region_of(path);
            let caller = self.tree.region_of(caller);
            if *first_callers.entry(region).or_insert(caller) != caller {
                widely_used.insert(region);
            }
        }
        widely_used
    }

    /// Every path of the tree.
    pub fn paths(&self) -> impl DoubleEndedIterator<Item = PathId> + Clone + use<> {
        (0..self.tree.path_count() as u32).map(PathId)
    }

    pub fn owner(&self, path: PathId) -> PathId {
        self.blames[path.index()].owner
    }

    /// The function that a path is called from.
    pub fn caller(&self, path: PathId) -> Option<PathId> {
        self.tree.parent(path).map(|parent| self.owner(parent))
    }

    /// The function for whose sake an MPI call is made: its caller, but not a wrapper of the call.
    pub fn application_caller(&self, call: PathId) -> Option<PathId> {
        let caller = self.caller(call)?;
        self.ancestry(caller).find(|&above| !self.is_wrapper(above)).or(Some(caller))
    }

    /// Whether functions of different names call one of this name.
    pub fn is_widely_used(&self, function: PathId) -> bool {
        self.widely_used.contains(&self.tree.region_of(function))
    }

    /// Whether a function is MPI's own, or only passes one call on for several callers.
    fn is_wrapper(&self, mut function: PathId) -> bool {
        while self.tree.kind(function) != RegionKind::Mpi {
            match *self.callees(Some(function)) {
                [callee] if self.is_widely_used(function) => function = callee,
                _ => return false,
            }
        }
        true
    }

    /// A function, and then each one above it.
    pub fn ancestry(&self, function: PathId) -> impl Iterator<Item = PathId> {
        std::iter::successors(Some(function), |&below| self.caller(below))
    }

    /// Whether a function is `above` itself, or below it.
    pub fn is_within(&self, function: PathId, above: PathId) -> bool {
        self.ancestry(function).any(|own| own == above)
    }

    /// The functions that one calls. `None` stands above the roots.
    pub fn callees(&self, function: Option<PathId>) -> &[PathId] {
        function.map_or(&self.roots, |function| &self.callees[function.index()])
    }

    pub fn own_paths(&self, function: PathId) -> &[PathId] {
        &self.own_paths[function.index()]
    }

    /// The own paths of a function and of all below it.
    pub fn subtree(&self, function: PathId) -> Vec<PathId> {
        let mut paths = Vec::new();
        let mut open = vec![function];
        while let Some(function) = open.pop() {
            paths.extend(self.own_paths(function));
            open.extend(self.callees(Some(function)));
        }
        paths
    }

    /// Whether a function is a *driver*: it communicates, or calls something that does, as the time
    /// loop does. Its callees are separate parts of the program. Those of a function that only computes
    /// are its details.
    pub fn is_driver(&self, function: PathId) -> bool {
        self.communicates[function.index()] || self.caller(function).is_none()
    }

    /// For each function, the sum of these amounts by path over its subtree.
    pub fn inclusive(&self, by_path: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; by_path.len()];
        for path in self.paths().rev() {
            let owner = self.owner(path);
            sums[owner.index()] += by_path[path.index()];
            if let Some(caller) = self.caller(path).filter(|_| owner == path) {
                sums[caller.index()] += sums[path.index()];
            }
        }
        sums
    }

    /// The share of the amounts in these paths that is in or below any function of this one's name.
    pub fn share_in(&self, function: PathId, paths: &[PathId], amounts: &[f64]) -> f64 {
        let region = self.tree.region_of(function);
        let mut is_inside = Vec::new();
        for path in self.paths() {
            let is_below = self.tree.parent(path).is_some_and(|parent| is_inside[parent.index()]);
            is_inside.push(is_below || self.tree.region_of(path) == region);
        }
        let amount = |path: &PathId| amounts[path.index()];
        let inside: f64 = paths.iter().filter(|path| is_inside[path.index()]).map(amount).sum();
        inside / paths.iter().map(amount).sum::<f64>()
    }

    /// For each path, whether it is one of these.
    pub fn mask(&self, paths: &[PathId]) -> Vec<bool> {
        let mut mask = vec![false; self.tree.path_count()];
        paths.iter().for_each(|path| mask[path.index()] = true);
        mask
    }
}

fn is_communication(tree: &CallTree, path: PathId) -> bool {
    tree.mpi_function(path).is_some_and(|function| {
        !matches!(
            function.class,
            MpiClass::Clock | MpiClass::LocalObject | MpiClass::Pack | MpiClass::Other
        )
    })
}
