//! Numbers call paths by their names, since the ids of a tree differ from load to load.

use std::sync::Arc;

use laggard_model::{CallTree, PathId};

/// Function names as the input has them, from the root down. They are text from the job: escape them where they are shown.
pub type Path = Arc<[Arc<str>]>;

/// A number for each path, in the order of their names. Paths of equal names have the same number.
pub struct Names<'a> {
    tree: &'a CallTree,
    numbers: Vec<u32>,
    /// By number.
    nodes: Vec<NamedPath>,
}

struct NamedPath {
    parent: Option<u32>,
    name: Arc<str>,
    /// Made when it is first asked for.
    whole: Option<Path>,
}

/// Paths that will get one number.
struct Namesakes {
    parent: Option<u32>,
    paths: Vec<PathId>,
}

impl<'a> Names<'a> {
    /// Numbers all paths of a tree.
    pub fn new(tree: &'a CallTree) -> Self {
        let mut children = vec![Vec::new(); tree.path_count()];
        let mut roots = Vec::new();
        for path in (0..tree.path_count() as u32).map(PathId) {
            tree.parent(path).map_or(&mut roots, |parent| &mut children[parent.index()]).push(path);
        }
        let mut names = Names { tree, numbers: vec![0; tree.path_count()], nodes: Vec::new() };
        let mut stack = Vec::new();
        names.push_siblings(roots, None, &mut stack);
        while let Some(Namesakes { parent, paths }) = stack.pop() {
            let number = names.nodes.len() as u32;
            names.nodes.push(NamedPath {
                parent,
                name: tree.original_name(paths[0]).into(),
                whole: None,
            });
            for path in &paths {
                names.numbers[path.index()] = number;
            }
            let below = paths.iter().flat_map(|path| &children[path.index()]).copied().collect();
            names.push_siblings(below, Some(number), &mut stack);
        }
        names
    }

    /// Stacks siblings by name, so that the first comes off first.
    fn push_siblings(
        &self,
        mut paths: Vec<PathId>,
        parent: Option<u32>,
        stack: &mut Vec<Namesakes>,
    ) {
        paths.sort_by_key(|&path| self.tree.original_name(path));
        let groups =
            paths.chunk_by(|&a, &b| self.tree.original_name(a) == self.tree.original_name(b));
        stack.extend(groups.rev().map(|paths| Namesakes { parent, paths: paths.to_vec() }));
    }

    /// The number of the path with this id.
    #[inline]
    pub fn number(&self, path: u32) -> u32 {
        self.numbers[path as usize]
    }

    /// The names of the path with this number.
    pub fn path(&mut self, number: u32) -> Path {
        if let Some(path) = &self.nodes[number as usize].whole {
            return path.clone();
        }
        let ancestry = std::iter::successors(Some(number), |&at| self.nodes[at as usize].parent);
        let mut names: Vec<_> = ancestry.map(|at| self.nodes[at as usize].name.clone()).collect();
        names.reverse();
        self.nodes[number as usize].whole.insert(names.into()).clone()
    }
}
