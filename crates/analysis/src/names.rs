//! Numbers call paths by their names, since the ids of a tree differ from load to load.

use std::sync::Arc;

use laggard_model::{CallTree, PathId};

/// Function names from the root down. They are text from the job: escape them where they are shown.
pub type Path = Arc<[Arc<str>]>;

/// A number for each path, in the order of their names. Paths of equal names have the same number.
pub struct Names<'a> {
    tree: &'a CallTree,
    numbers: Vec<u32>,
    /// By number: the parent's number, the last name, and the whole path once it is needed.
    nodes: Vec<(Option<u32>, Arc<str>, Option<Path>)>,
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
        let mut pending = Vec::new();
        names.file(roots, None, &mut pending);
        while let Some((parent, namesakes)) = pending.pop() {
            let number = names.nodes.len() as u32;
            names.nodes.push((parent, tree.name(namesakes[0]).into(), None));
            namesakes.iter().for_each(|path| names.numbers[path.index()] = number);
            let below =
                namesakes.iter().flat_map(|path| &children[path.index()]).copied().collect();
            names.file(below, Some(number), &mut pending);
        }
        names
    }

    /// Stacks siblings by name, so that the first comes off first.
    fn file(
        &self,
        mut paths: Vec<PathId>,
        parent: Option<u32>,
        pending: &mut Vec<(Option<u32>, Vec<PathId>)>,
    ) {
        paths.sort_by_key(|&path| self.tree.name(path));
        let namesakes = paths.chunk_by(|&a, &b| self.tree.name(a) == self.tree.name(b));
        pending.extend(namesakes.rev().map(|paths| (parent, paths.to_vec())));
    }

    /// The number of the path with this id.
    #[inline]
    pub fn number(&self, path: u32) -> u32 {
        self.numbers[path as usize]
    }

    /// The names of the path with this number.
    pub fn path(&mut self, number: u32) -> Path {
        if let Some(path) = &self.nodes[number as usize].2 {
            return path.clone();
        }
        let ancestry = std::iter::successors(Some(number), |&number| self.nodes[number as usize].0);
        let mut names: Vec<_> =
            ancestry.map(|number| self.nodes[number as usize].1.clone()).collect();
        names.reverse();
        self.nodes[number as usize].2.insert(names.into()).clone()
    }
}
