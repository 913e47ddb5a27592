//! Adds up the counts of a rank's operations on files.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use laggard_format::files::{Count, FileCounts, FileName};
use laggard_model::files::{FileUse, OTHER_FILES, Operation, Operations, Stage, Tally};
use rustc_hash::FxHashMap;

use super::scale::{TickScale, Ticks, bounded};

/// All ranks together keep about this many files…
const MAX_FILES: usize = 100_000;
/// …but each keeps at least this many. The rest count as other files.
const MIN_FILES_PER_RANK: usize = 8;

/// What tells the rows of a rank apart.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    path: &'a str,
    is_group: bool,
    stage: Stage,
}

/// The files of one of `world_size` ranks, by path. With a `window`, a chunk counts with the share of
/// its time that is in it.
pub(super) fn add_up(
    chunks: &[FileCounts],
    scale: TickScale,
    window: Option<Range<Ticks>>,
    world_size: u32,
) -> Vec<FileUse> {
    let names = chunks.iter().flat_map(|chunk| &chunk.names);
    let names: FxHashMap<u32, &FileName> = names.map(|name| (name.file, name)).collect();
    let mut sums = BTreeMap::<Key, Operations>::new();
    for chunk in chunks {
        let share = window.as_ref().map_or(1.0, |window| share_in(chunk, window, scale));
        let part =
            |amount: u64| if share < 1.0 { (amount as f64 * share).round() as u64 } else { amount };
        for &Count(file, code, count, bytes, ticks) in &chunk.counts {
            // A later Laggard may count more operations.
            let Some(&operation) = Operation::ALL.get(usize::from(code)) else { continue };
            let Some(name) = names.get(&file).filter(|_| part(count) > 0) else { continue };
            let time = scale.nanos(bounded(part(ticks)));
            let key = Key { path: &name.path, is_group: name.is_group, stage: chunk.stage };
            let tally = Tally { count: part(count), bytes: part(bytes), time };
            sums.entry(key).or_default().add(operation, tally);
        }
    }
    fold_least(&mut sums, (MAX_FILES / world_size.max(1) as usize).max(MIN_FILES_PER_RANK));
    let rows = sums.into_iter().map(|(Key { path, is_group, stage }, operations)| FileUse {
        path: path.to_owned(),
        is_group,
        stage,
        operations,
    });
    rows.collect()
}

fn share_in(chunk: &FileCounts, window: &Range<Ticks>, scale: TickScale) -> f64 {
    if chunk.stage != Stage::Main {
        return 0.0;
    }
    let since = scale.since_start(chunk.since);
    let until = scale.since_start(chunk.until);
    let overlap = until.min(window.end) - since.max(window.start);
    (overlap as f64 / (until - since).max(1) as f64).clamp(0.0, 1.0)
}

/// Keeps the `most` rows that took longest, and adds the rest to those for other files.
fn fold_least(sums: &mut BTreeMap<Key, Operations>, most: usize) {
    let mut rows: Vec<_> = std::mem::take(sums).into_iter().collect();
    rows.sort_by_key(|(_, operations)| Reverse(operations.time()));
    for (place, (key, operations)) in rows.into_iter().enumerate() {
        let key = if place < most { key } else { Key { path: OTHER_FILES, is_group: true, ..key } };
        sums.entry(key).or_default().add_all(&operations);
    }
}

#[cfg(test)]
mod tests {
    use laggard_format::meta::Anchor;

    use super::super::scale::Anchors;
    use super::*;

    /// File `n` has ten writes that take `n` ticks, in the first 1,000 ticks.
    fn writes(window: Option<Range<Ticks>>, world_size: u32) -> Vec<(String, u64)> {
        let name = |file| FileName { file, path: format!("/{file:02}"), is_group: false };
        let count = |file| Count(file, Operation::TinyWrite as u8, 10, 80, file.into());
        let chunk = FileCounts {
            until: 1000,
            names: (0..20).map(name).collect(),
            counts: (0..20).map(count).collect(),
            ..FileCounts::default()
        };
        let last = Anchor { ticks: 1000, steady: 1000, wall: 0 };
        let scale = TickScale::new(Anchors { first: Anchor::default(), last }).unwrap();
        let files = add_up(&[chunk], scale, window, world_size).into_iter();
        files.map(|file| (file.path, file.operations.of(&Operation::WRITES).count)).collect()
    }

    #[test]
    fn in_a_large_job_the_quickest_files_are_added_up() {
        let files = writes(None, 1_000_000);
        assert_eq!(files.len(), 1 + MIN_FILES_PER_RANK);
        assert_eq!(files[..2], [("*".to_owned(), 120), ("/12".to_owned(), 10)]);
    }

    #[test]
    fn a_window_has_its_share_of_a_chunk() {
        assert_eq!(writes(Some(700..5000), 1)[0].1, 3);
        assert_eq!(writes(Some(1000..5000), 1), []);
    }
}
