//! The names and places that a picture mentions, each kept once.

use laggard_analysis::blame::{Blame, Manner, assign};
use laggard_model::{CallTree, PathId, SampleDistribution};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::State;
use crate::words::shorten;

const MAX_PLACES: usize = 5000;
/// The bytes of all names, with each that may need an escape counted at its longest.
const NAME_BYTES: usize = 700_000;
const LONGEST_NAME: usize = 240;
/// The name, and the place, that stands for all those beyond the limits.
const OTHER: u32 = 1;

/// A function of the application, or an MPI call. The numbers are indices of names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Place {
    /// What it is called.
    pub name: u32,
    /// The application's function that called it.
    pub caller: u32,
    /// Its `file:line`.
    pub source: u32,
    /// How the time was spent, in the terms of [`FindingRow::spent`](crate::FindingRow::spent).
    pub spent: &'static str,
}

/// Call paths as findings see them: the runtime's helpers belong to the function that called them.
pub(super) struct Subjects {
    pub blames: Vec<Blame>,
    /// For each path, the first with the same owner and manner.
    pub of_path: Vec<u32>,
    pub states: Vec<State>,
}

impl Subjects {
    pub fn new(tree: &CallTree) -> Self {
        let (blames, mut firsts) = (assign(tree), FxHashMap::default());
        let paths = || blames.iter().zip(0..);
        let first = |(blame, path): (&Blame, u32)| {
            *firsts.entry((blame.owner, blame.manner)).or_insert(path)
        };
        let state = |(blame, path): (&Blame, u32)| State::of(tree.kind(PathId(path)), blame.manner);
        let (of_path, states) = (paths().map(first).collect(), paths().map(state).collect());
        Subjects { blames, of_path, states }
    }

    /// A path of the subject that has the most of a sample distribution.
    pub fn of_distribution(&self, distribution: &SampleDistribution) -> Option<u32> {
        let mut shares = distribution.shares.clone();
        shares.sort_by_key(|share| self.of_path[share.0.index()]);
        let alike = shares.chunk_by(|a, b| self.of_path[a.0.index()] == self.of_path[b.0.index()]);
        let sums = alike.map(|parts| (parts[0].0, parts.iter().map(|part| part.1).sum::<f32>()));
        Some(sums.max_by(|a, b| a.1.total_cmp(&b.1))?.0.0)
    }
}

pub(super) struct Places<'a> {
    tree: &'a CallTree,
    subjects: &'a Subjects,
    pub names: Vec<String>,
    pub list: Vec<Place>,
    name_ids: FxHashMap<String, u32>,
    place_ids: FxHashMap<Place, u32>,
    of_path: Vec<Option<u32>>,
    bytes_left: usize,
    is_full: bool,
}

impl<'a> Places<'a> {
    pub fn new(tree: &'a CallTree, subjects: &'a Subjects) -> Self {
        Places {
            tree,
            subjects,
            names: vec![String::new(), "(name left out)".to_owned()],
            list: vec![Place::default(), Place { name: OTHER, ..Place::default() }],
            name_ids: FxHashMap::default(),
            place_ids: FxHashMap::default(),
            of_path: vec![None; tree.path_count()],
            bytes_left: NAME_BYTES,
            is_full: false,
        }
    }

    pub fn name(&mut self, text: &str) -> u32 {
        let text = shorten(text, LONGEST_NAME);
        if let Some(&id) = self.name_ids.get(&*text) {
            return id;
        }
        let is_plain = |c: char| matches!(c, ' '..='~') && !matches!(c, '<' | '"' | '\\');
        let bytes = text.chars().map(|c| if is_plain(c) { 1 } else { 9 }).sum();
        let Some(left) = self.bytes_left.checked_sub(bytes) else {
            self.is_full = true;
            return OTHER;
        };
        let id = self.names.len() as u32;
        self.bytes_left = left;
        self.names.push(text.to_string());
        self.name_ids.insert(text.into_owned(), id);
        id
    }

    pub fn source(&mut self, path: PathId) -> u32 {
        self.tree.source(path).map_or(0, |at| self.name(&at.to_string()))
    }

    /// The place that answers for a path.
    pub fn of(&mut self, path: u32) -> u32 {
        match self.of_path.get(path as usize) {
            None => 0,
            Some(&Some(id)) => id,
            Some(None) if self.list.len() >= MAX_PLACES => {
                self.is_full = true;
                OTHER
            }
            Some(None) => {
                let (place, next) = (self.describe(path), self.list.len() as u32);
                let id = *self.place_ids.entry(place.clone()).or_insert(next);
                self.list.extend((id == next).then_some(place));
                *self.of_path[path as usize].insert(id)
            }
        }
    }

    fn describe(&mut self, path: u32) -> Place {
        let (tree, blames) = (self.tree, &self.subjects.blames);
        let Blame { owner, manner, .. } = blames[path as usize];
        let caller = tree.parent(owner).filter(|_| manner != Manner::Unsampled);
        Place {
            name: self.name(tree.name(owner)),
            caller: caller.map_or(0, |path| self.name(tree.name(blames[path.index()].owner))),
            source: self.source(owner),
            spent: manner.code(),
        }
    }

    pub fn note(&self) -> Option<String> {
        self.is_full.then(|| "There are too many function names to keep them all.".to_owned())
    }
}
