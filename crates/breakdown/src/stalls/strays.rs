//! Finds a row whose run or path is mistyped.
//!
//! Such a row makes a run or a path of its own, and leaves a gap where it belongs. The *layout* of a
//! run is the set of its links, each with its path, and the runs of one job mostly have the same. So a
//! row is a *stray* if no other row has its name, its run has a layout that no other has, and under
//! another name it would give some run a layout that the file already has.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::counters::CountedRun;
use crate::input::quoted;

/// A layout, as the sum of its links' hashes, so that one can be added or taken out at once.
type Layout = std::num::Wrapping<u64>;

/// Layouts are compared with at most this many others that have the row's link, so that the search
/// does not cost the square of the file's length.
const MAX_COMPARED: usize = 64;

pub struct Stray {
    pub line: usize,
    pub cause: String,
}

fn layout_of_link(path: &str, link: &str) -> Layout {
    let mut hasher = DefaultHasher::new();
    (path, link).hash(&mut hasher);
    std::num::Wrapping(hasher.finish())
}

#[derive(Default)]
struct Index<'a> {
    runs_by_layout: HashMap<Layout, Vec<&'a CountedRun>>,
    /// For each link, the layouts that have it, each with the path that it is on there.
    uses: HashMap<&'a str, BTreeSet<(Layout, &'a str)>>,
    rows_by_path: HashMap<&'a str, usize>,
}

fn layout_of(run: &CountedRun) -> Layout {
    run.links().map(|(path, link)| layout_of_link(path, link)).sum()
}

/// The first stray row among the runs of a file.
pub fn find(runs: &[CountedRun]) -> Option<Stray> {
    let mut index = Index::default();
    for run in runs {
        let layout = layout_of(run);
        index.runs_by_layout.entry(layout).or_default().push(run);
        for (path, link) in run.links() {
            index.uses.entry(link).or_default().insert((layout, path));
        }
        for (name, path) in &run.paths {
            *index.rows_by_path.entry(name).or_default() += path.rows;
        }
    }
    let mut unusual = runs.iter().filter(|run| index.runs_by_layout[&layout_of(run)].len() == 1);
    unusual.find_map(|run| index.stray_run(run).or_else(|| index.stray_path(run)))
}

impl Index<'_> {
    /// A run of one row, which another run lacks, or which has another run's time.
    fn stray_run(&self, run: &CountedRun) -> Option<Stray> {
        let rows: usize = run.paths.values().map(|path| path.rows).sum();
        let (path, link) = run.links().next().filter(|_| rows == 1)?;
        let own = layout_of(run);
        let uses = self.uses[link].iter().take(MAX_COMPARED);
        let mut layouts = uses.filter(|&&(layout, on)| on == path && layout != own);
        let home = layouts.find_map(|&(layout, _)| {
            let lacking = self.runs_by_layout.get(&(layout - own)).into_iter().flatten();
            let whole = self.runs_by_layout[&layout].iter().filter(|it| it.has_time_of(run));
            lacking.filter(|it| it.may_be(run)).chain(whole).next()
        })?;
        let cause = format!(
            "run {} has only this row, which would fit run {} of line {}; give both one name, or delete the row",
            quoted(&run.name),
            quoted(&home.name),
            home.line
        );
        Some(Stray { line: run.line, cause })
    }

    /// A path of one row, whose link another path of the run lacks.
    fn stray_path(&self, run: &CountedRun) -> Option<Stray> {
        let own = layout_of(run);
        let mut lonely = run.links().filter(|(path, _)| self.rows_by_path[path] == 1);
        lonely.find_map(|(path, link)| {
            let rest = own - layout_of_link(path, link);
            let mut uses = self.uses[link].iter().take(MAX_COMPARED);
            let home = uses.find_map(|&(layout, on)| {
                run.paths.get(on).filter(|_| on != path && layout == rest + layout_of_link(on, link))
            })?;
            let stray = &run.paths[path];
            let cause = format!(
                "path {} is on no other row, and in other runs this link is on path {}; give both one name, or delete the row",
                quoted(&stray.name),
                quoted(&home.name)
            );
            Some(Stray { line: stray.line, cause })
        })
    }
}
