//! Ranks spend much of the run in file I/O, or others wait for one that does.
//!
//! There is one finding for each [`Habit`] that is worth changing, with the waiting that it causes.

use laggard_analysis::blame::is_library_routine;
use laggard_analysis::seconds;
use laggard_model::PathId;
use laggard_model::files::Operation::{self, *};
use laggard_model::files::{Operations, Tally};
use laggard_model::launch::Launcher;
use laggard_predict::{Remedy, Work};

use super::{Candidate, Finding};
use crate::code::Place;
use crate::evidence::amounts::{bulk, largest};
use crate::evidence::calls::Calls;
pub use crate::evidence::files::habit::Habit;
use crate::evidence::files::habit::{self, COLLECTIVE, INDEPENDENT};
use crate::evidence::files::{Workload, workloads};
use crate::evidence::level::Level;
use crate::evidence::{AssessedCause, Evidence};
use crate::{Advice, Gain, Symptoms, When};

/// It is told if its remedy would save this share of the main part, as most programs have some output…
const MIN_GAIN_SHARE: f64 = 0.1;
/// …and it has this share of the time budget, which is less where the main part is little of the job.
const MIN_BUDGET_SHARE: f64 = 0.03;
/// Waiting is worth a sentence from this share of the time in I/O on.
const MIN_WAITING_SHARE: f64 = 0.2;
/// With this share avoidable, it hardly matters what large pieces would take, which is not measured.
const MIN_CERTAIN_SHARE: f64 = 0.85;
/// For so few ranks, Open MPI's own MPI-IO has each do its part of a collective call by itself.
const MAX_UNMERGED_RANKS: u32 = 2;

/// Much of the run is spent in file I/O of one habit.
#[derive(Clone, Debug, PartialEq)]
pub struct FileIo {
    /// How the files are used.
    pub habit: Habit,
    /// Whether that is through MPI-IO.
    pub is_through_mpi: bool,
    /// If the library is Open MPI and the job so small that it merges no pieces unasked, its launcher.
    pub unmerged_under: Option<Launcher>,
    /// What was done to them, if that was counted.
    pub activity: Option<Activity>,
    /// The time as a share of the time budget.
    pub share: f64,
    /// The function that has the most of it.
    pub place: Place,
    /// The share of it that this function has.
    pub function_share: f64,
    /// When it is spent, if that is known.
    pub when: Option<When>,
    /// The waiting that it causes, if that is notable.
    pub waiting_seconds: Option<f64>,
    /// Where that shows up.
    pub symptoms: Option<Symptoms>,
    /// The call paths of the delays that are mostly this I/O, in order.
    pub(crate) delayed_paths: Vec<PathId>,
}

/// What all ranks did to some files in the main part of the run.
#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    /// The path of the file that took longest.
    pub path: String,
    /// How many other paths there are.
    pub other_paths: usize,
    /// Whether some path stands for many files.
    pub has_groups: bool,
    /// Whether the files are mostly written, and not read.
    pub is_writing: bool,
    /// The system calls in that direction.
    pub transfers: Tally,
    /// Their typical size.
    pub typical_bytes: u64,
    /// Whether most of them begin elsewhere than where the last one ended.
    pub is_scattered: bool,
    /// The independent calls of MPI-IO in that direction.
    pub independent: Tally,
    /// The collective ones.
    pub collective: Tally,
    /// The bytes that the library moved for each that it was asked for, if that is notably many.
    pub sieving_factor: Option<f64>,
    /// The number of opens.
    pub opens: u64,
    /// The number of stats.
    pub stats: u64,
    /// How many of those two found no file.
    pub missing: u64,
    /// The number of syncs.
    pub syncs: u64,
}

impl FileIo {
    /// The stable name of its habit, if that is a fault.
    pub(super) fn nature(&self) -> Option<&'static str> {
        match self.habit {
            Habit::SmallOperations | Habit::Buffered => Some("small_operations"),
            Habit::Independent => Some("independent"),
            Habit::Storm => Some("metadata"),
            Habit::Syncs => Some("syncs"),
            Habit::Serial => Some("serial"),
            Habit::Bulk => None,
        }
    }
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    if !evidence.calls.is_long_enough() {
        return Vec::new();
    }
    workloads(&evidence.calls).iter().filter_map(|workload| find_in(evidence, workload)).collect()
}

fn find_in(evidence: &Evidence, workload: &Workload) -> Option<Candidate> {
    let Evidence { run, calls, .. } = evidence;
    let paths = &workload.paths;
    let total = seconds(calls.times.total(paths));
    let least_gain = MIN_GAIN_SHARE * calls.efficiency.seconds;
    let mask = calls.functions.mask(paths);
    let causes: Vec<&AssessedCause> =
        evidence.causes.iter().filter(|own| is_mostly_in(calls, own, &mask)).collect();
    if causes.is_empty() && total < least_gain / 2.0 {
        return None;
    }

    let all_ranks: Vec<u32> = calls.ranks().collect();
    let work = Work { paths: mask, late_ranks: all_ranks.clone(), peers: all_ranks };
    let serial = causes.first().filter(|cause| is_serial(workload, cause));
    let gain = match serial {
        Some(cause) => gain_of_sharing(calls, workload, cause),
        None => gain_of_better_habit(evidence, workload, &work),
    };
    let habit = if serial.is_some() { Habit::Serial } else { workload.habit };
    let explains_delay = !causes.is_empty() && habit != Habit::Bulk && gain.is_worthwhile();
    let is_large = gain.seconds >= least_gain && calls.share_of_all(total) >= MIN_BUDGET_SHARE;
    if !is_large && !explains_delay {
        return None;
    }

    let times = calls.only(&calls.times.totals, paths);
    let level = match workload.is_through_mpi {
        true => level_of_calls(calls, paths)?,
        false => calls.levels().of(&times)?,
    };
    let waiting = seconds(calls.costs.total(paths)).min(calls.waiting_seconds());
    let mut delayed_paths: Vec<PathId> =
        causes.iter().flat_map(|own| own.cause.excess.paths.iter().copied()).collect();
    delayed_paths.sort_unstable();
    let finding = FileIo {
        habit,
        is_through_mpi: workload.is_through_mpi,
        unmerged_under: (run.uses_open_mpi() && run.world_size <= MAX_UNMERGED_RANKS)
            .then(|| run.launcher()),
        activity: Activity::of(workload),
        share: calls.share_of_all(total),
        place: level.place(&calls.functions),
        function_share: calls.functions.share_in(level.function, paths, &times),
        when: When::of_time_spent(&evidence.savings, &work).filter(|_| !workload.is_through_mpi),
        waiting_seconds: (waiting >= MIN_WAITING_SHARE * total).then_some(waiting),
        symptoms: causes.first().and_then(|cause| cause.impact(calls).symptoms),
        delayed_paths,
    };
    Some(Candidate {
        finding: Finding::FileIo(Box::new(finding)),
        ranks: bulk(calls.ranks().zip(calls.times.by_process(paths))),
        seconds: total,
        gain: Some(gain),
    })
}

fn is_mostly_in(calls: &Calls, cause: &AssessedCause, is_io: &[bool]) -> bool {
    let excess = &cause.cause.excess;
    let own: Vec<PathId> =
        excess.paths.iter().copied().filter(|path| is_io[path.index()]).collect();
    calls.costs.total(&own) > excess.cost / 2.0
}

/// Whether only the late ranks move the data, and nothing speaks against sharing that out.
fn is_serial(workload: &Workload, cause: &AssessedCause) -> bool {
    workload.habit == Habit::Bulk
        && !workload.files.is_empty()
        && cause.cause.excess.is_exclusive()
        && (workload.is_through_mpi || cause.assessment.advice == Advice::ShareIo)
}

fn gain_of_sharing(calls: &Calls, workload: &Workload, cause: &AssessedCause) -> Gain {
    let gain = cause.assessment.gain;
    if !workload.is_through_mpi {
        return gain;
    }
    // A delay in an MPI call is priced as if it could be avoided.
    let kept = cause.assessment.ranks.len() as f64 / calls.run.processes.len() as f64;
    Gain { seconds: gain.seconds * (1.0 - kept), ..gain }
}

fn gain_of_better_habit(evidence: &Evidence, workload: &Workload, work: &Work) -> Gain {
    let calls = &evidence.calls;
    let share = workload.avoidable_share();
    if workload.is_through_mpi {
        // A replay does not shorten MPI calls.
        let gain = calls.gain_on_critical_path(&with_library_work(calls, workload));
        return Gain { seconds: share * gain.seconds, ..gain };
    }
    let work = Work { paths: with_library_work(calls, workload), ..work.clone() };
    let saving = evidence.savings.of(&work, Remedy::SpeedUp(1.0 / (1.0 - share)));
    let gain = Gain::replayed(saving, calls.efficiency.seconds);
    let is_certain =
        share >= MIN_CERTAIN_SHARE && !matches!(workload.habit, Habit::Bulk | Habit::Buffered);
    if is_certain { gain } else { gain.at_most() }
}

/// For each path, whether a better habit shortens it. A library such as HDF5 has work of its own for
/// each small piece, which goes with the pieces.
fn with_library_work(calls: &Calls, workload: &Workload) -> Vec<bool> {
    let mut mask = calls.functions.mask(&workload.paths);
    if matches!(workload.habit, Habit::SmallOperations | Habit::Independent) {
        let mut routines: Vec<PathId> =
            workload.paths.iter().filter_map(|&path| library_entry(calls, path)).collect();
        routines.sort_unstable();
        routines.dedup();
        for path in routines.into_iter().flat_map(|routine| calls.functions.subtree(routine)) {
            mask[path.index()] |= calls.is_work(path);
        }
    }
    mask
}

/// The outermost routine of a well-known library that a path goes through.
fn library_entry(calls: &Calls, path: PathId) -> Option<PathId> {
    let callers = std::iter::successors(Some(path), |&below| calls.functions.caller(below));
    callers.filter(|&caller| is_library_routine(calls.tree.name(caller))).last()
}

/// The application's function for whose sake most of some MPI calls are made.
fn level_of_calls(calls: &Calls, paths: &[PathId]) -> Option<Level> {
    let by_caller = paths.iter().map(|&call| {
        let inner = library_entry(calls, call);
        let caller = calls.functions.application_caller(inner.unwrap_or(call)).unwrap_or(call);
        ((calls.in_name_order(caller), inner), calls.times.totals[call.index()])
    });
    let (((_, function), inner), _) = largest(by_caller)?;
    Some(Level { function, inner })
}

impl Activity {
    fn of(workload: &Workload) -> Option<Activity> {
        let operations = workload.operations();
        let is_writing = is_writing(&operations, workload.is_through_mpi);
        let classes = if is_writing { Operation::WRITES } else { Operation::READS };
        let count = |operation| operations.of(&[operation]).count;
        let direction = usize::from(is_writing);
        Some(Activity {
            path: workload.files.first()?.path.to_owned(),
            other_paths: workload.files.len() - 1,
            has_groups: workload.files.iter().any(|file| file.is_group),
            is_writing,
            transfers: operations.of(&classes),
            typical_bytes: operations.typical_bytes(&classes),
            is_scattered: habit::is_scattered(&operations),
            independent: operations.of(&[INDEPENDENT[direction]]),
            collective: operations.of(&[COLLECTIVE[direction]]),
            sieving_factor: habit::sieving_factor(&operations),
            opens: count(Open),
            stats: count(Stat),
            missing: count(Missing),
            syncs: count(Sync),
        })
    }
}

fn is_writing(operations: &Operations, is_through_mpi: bool) -> bool {
    let time = |chosen: &[Operation]| operations.of(chosen).time;
    match is_through_mpi {
        true => {
            time(&[IndependentWrite, CollectiveWrite]) > time(&[IndependentRead, CollectiveRead])
        }
        false => time(&Operation::WRITES).saturating_add(time(&[Sync])) > time(&Operation::READS),
    }
}
