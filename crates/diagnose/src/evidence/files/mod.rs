//! The time in file I/O, divided by the way in which files are used.
//!
//! Two sources meet here. The counts say what was done to each file, but not by which function.
//! Samples and the calls of MPI-IO say which functions spend time in I/O, but not on which file.
//!
//! 1. Each file gets a [`Habit`] from its counts, and files of one habit make a [`Workload`].
//! 2. The functions are dealt out among the workloads, the costliest first. One that mostly opens and
//!    stats goes to a storm. Any other goes to the workload that has the most time left to account for.
//!
//! MPI-IO and all other I/O are treated apart. With one workload in each, as is usual, step 2 is exact.

pub(crate) mod habit;

use std::collections::BTreeMap;

use laggard_analysis::blame::{Manner, looks_up_files};
use laggard_analysis::seconds;
use laggard_model::files::{FileUse, Operation, Operations, Stage};
use laggard_model::{PathId, RegionKind};

use self::habit::{Habit, TRANSFERS};
use super::amounts::ranked;
use super::calls::Calls;

/// What large pieces take where the run has too few of its own to tell: 1 GB/s, as through the page
/// cache, or from one rank to a parallel file system.
const DEFAULT_SECONDS_PER_BYTE: f64 = 1e-9;
const MIN_MEASURED_BYTES: u64 = 16 << 20;
/// Fewer operations than this are no habit, however long they take.
const MIN_OPERATIONS: u64 = 100;
/// If counted operations have less than this share of the sampled time, the rest is something else.
const MIN_COUNTED_SHARE: f64 = 0.4;
/// With less than this share of their time in the kernel, calls mostly just reach a buffer.
const MIN_KERNEL_SHARE: f64 = 0.3;
/// Files are not mentioned if together they take less than this share of the costliest one's time.
const STRAY_SHARE: f64 = 0.02;

/// One file, with the operations of all ranks in the main part.
pub(crate) struct File<'a> {
    pub path: &'a str,
    pub is_group: bool,
    pub operations: Operations,
    ranks: usize,
}

/// The files of one habit, and the call paths that use them.
pub(crate) struct Workload<'a> {
    pub habit: Habit,
    pub is_through_mpi: bool,
    /// The costliest first. There are none if the time is in nothing that was counted.
    pub files: Vec<File<'a>>,
    pub paths: Vec<PathId>,
    counted_seconds: f64,
    avoidable_seconds: f64,
}

impl<'a> Workload<'a> {
    fn new(habit: Habit, is_through_mpi: bool) -> Workload<'a> {
        Workload {
            habit,
            is_through_mpi,
            files: Vec::new(),
            paths: Vec::new(),
            counted_seconds: 0.0,
            avoidable_seconds: 0.0,
        }
    }

    /// The operations on all of its files.
    pub fn operations(&self) -> Operations {
        let mut sum = Operations::default();
        self.files.iter().for_each(|file| sum.add_all(&file.operations));
        sum
    }

    /// The share of its time that a better habit would save.
    pub fn avoidable_share(&self) -> f64 {
        match self.habit {
            Habit::Bulk | Habit::Serial | Habit::Buffered => 1.0,
            _ => (self.avoidable_seconds / self.counted_seconds).min(1.0),
        }
    }

    /// Leaves out the files that hardly count beside the first, such as an interpreter's modules.
    fn drop_stray_files(&mut self) {
        let time = |file: &File| file.operations.time() as f64;
        let least = STRAY_SHARE * self.files.first().map_or(0.0, time);
        let notable = self.files.partition_point(|file| time(file) >= least);
        if self.files[notable..].iter().map(time).sum::<f64>() < least {
            self.files.truncate(notable);
        }
    }

    fn is_rare(&self) -> bool {
        let operations = self.operations();
        let counted = match self.habit {
            Habit::Storm => operations.of(&[Operation::Open, Operation::Stat]),
            Habit::Syncs => operations.of(&[Operation::Sync]),
            _ => operations.of(&TRANSFERS).plus(habit::small_operations(&operations)),
        };
        // One call of MPI-IO can have the library go through a whole file.
        counted.count < MIN_OPERATIONS && self.habit != Habit::Independent
    }
}

/// The workloads that have time in the main part.
pub(crate) fn workloads<'a>(calls: &Calls<'a>) -> Vec<Workload<'a>> {
    let mut files = merge(calls.run.processes.iter().flat_map(|process| &process.files));
    let seconds_per_byte = seconds_per_byte(&files);
    let through_mpi =
        files.extract_if(.., |file| habit::is_through_mpi(&file.operations)).collect();
    let mut all = Vec::new();
    for (is_through_mpi, files) in [(true, through_mpi), (false, files)] {
        let mut workloads = by_habit(files, is_through_mpi, seconds_per_byte);
        deal_paths(calls, &mut workloads, is_through_mpi);
        all.extend(workloads.into_iter().filter(|workload| !workload.paths.is_empty()));
    }
    all
}

/// The files of the main part, the costliest first.
fn merge<'a>(uses: impl Iterator<Item = &'a FileUse>) -> Vec<File<'a>> {
    let mut files = BTreeMap::new();
    for FileUse { path, is_group, operations, .. } in uses.filter(|own| own.stage == Stage::Main) {
        let new = File { path, is_group: *is_group, operations: Operations::default(), ranks: 0 };
        let file = files.entry(path).or_insert(new);
        file.operations.add_all(operations);
        file.ranks += usize::from(operations.of(&TRANSFERS).count > 0);
    }
    let mut files: Vec<File> = files.into_values().collect();
    files.sort_by_cached_key(|file| std::cmp::Reverse(file.operations.time()));
    files
}

/// What a byte takes in large writes. Reads may come from the page cache, and so say less.
fn seconds_per_byte(files: &[File]) -> f64 {
    let timed = files.iter().filter(|file| !habit::is_through_mpi(&file.operations));
    let large = timed.map(|file| file.operations.of(&[Operation::LargeWrite]));
    match large.reduce(|sum, more| sum.plus(more)) {
        Some(large) if large.bytes >= MIN_MEASURED_BYTES => large.seconds() / large.bytes as f64,
        _ => DEFAULT_SECONDS_PER_BYTE,
    }
}

fn by_habit(files: Vec<File>, is_through_mpi: bool, seconds_per_byte: f64) -> Vec<Workload> {
    let mut workloads = BTreeMap::new();
    for file in files {
        let verdict = habit::judge(&file.operations, file.ranks, seconds_per_byte);
        let workload: &mut Workload =
            workloads.entry(verdict.habit).or_insert(Workload::new(verdict.habit, is_through_mpi));
        workload.counted_seconds += seconds(file.operations.time() as f64);
        workload.avoidable_seconds += verdict.avoidable_seconds;
        workload.files.push(file);
    }
    let mut bulk =
        workloads.remove(&Habit::Bulk).unwrap_or(Workload::new(Habit::Bulk, is_through_mpi));
    let mut workloads: Vec<Workload> = workloads.into_values().collect();
    for rare in workloads.extract_if(.., |workload| workload.is_rare()) {
        bulk.counted_seconds += rare.counted_seconds;
        bulk.files.extend(rare.files);
    }
    bulk.files.sort_by_cached_key(|file| std::cmp::Reverse(file.operations.time()));
    workloads.push(bulk);
    workloads.iter_mut().for_each(Workload::drop_stray_files);
    workloads
}

/// Gives each path of I/O to one of the workloads, of which there is at least one.
fn deal_paths(calls: &Calls, workloads: &mut Vec<Workload>, is_through_mpi: bool) {
    let time_in = |path: PathId| seconds(calls.times.totals[path.index()]);
    let is_io = |path: PathId| match is_through_mpi {
        true => calls.tree.mpi_function(path).is_some_and(|function| function.is_file_io()),
        false => calls.manner(path) == Manner::Io,
    };
    let paths: Vec<PathId> =
        calls.functions.paths().filter(|&path| is_io(path) && time_in(path) > 0.0).collect();
    let sampled = seconds(calls.times.total(&paths));
    let counted: f64 = workloads.iter().map(|workload| workload.counted_seconds).sum();
    if counted < MIN_COUNTED_SHARE * sampled {
        let rest = Workload::new(habit_of_uncounted(calls, &paths, counted), is_through_mpi);
        workloads.push(Workload { counted_seconds: sampled - counted, ..rest });
    }

    let all: f64 = workloads.iter().map(|workload| workload.counted_seconds).sum();
    let mut left: Vec<f64> =
        workloads.iter().map(|own| own.counted_seconds / all * sampled).collect();
    let mut by_function = BTreeMap::<_, Vec<PathId>>::new();
    for &path in &paths {
        by_function.entry(calls.in_name_order(calls.functions.owner(path))).or_default().push(path);
    }
    let times =
        by_function.iter().map(|(&function, paths)| (function, seconds(calls.times.total(paths))));
    for (function, time) in ranked(times) {
        let paths = &by_function[&function];
        let looking_up = paths.iter().filter(|&&path| looks_up_files(calls.tree, path));
        let is_looking_up = looking_up.map(|&path| time_in(path)).sum::<f64>() > time / 2.0;
        let storm = workloads.iter().position(|own| own.habit == Habit::Storm && is_looking_up);
        let neediest = (0..left.len()).max_by(|&a, &b| left[a].total_cmp(&left[b]));
        let Some(chosen) = storm.or(neediest) else { return };
        left[chosen] -= time;
        workloads[chosen].paths.extend(paths);
    }
}

/// What sampled I/O is that the counts do not account for: calls that end in a buffer, or else such
/// things as pipes and the removal of files.
fn habit_of_uncounted(calls: &Calls, paths: &[PathId], counted_seconds: f64) -> Habit {
    let is_in_kernel =
        |path: &PathId| matches!(calls.tree.kind(*path), RegionKind::Kernel | RegionKind::Blocked);
    let in_kernel: Vec<PathId> = paths.iter().copied().filter(is_in_kernel).collect();
    let share = calls.times.total(&in_kernel) / calls.times.total(paths);
    let is_buffered = counted_seconds > 0.0 && calls.is_work(paths[0]) && share < MIN_KERNEL_SHARE;
    if is_buffered { Habit::Buffered } else { Habit::Bulk }
}
