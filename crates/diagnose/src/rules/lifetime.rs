//! A long start-up or shutdown: the time before `MPI_Init` returns, or after `MPI_Finalize` begins.
//!
//! The job is as late as its slowest rank. So a function's gain is by how much the longest phase of any
//! rank shrinks without it. `MPI_Init` and `MPI_Finalize` also wait for other ranks, so only their
//! shortest time on any rank is their own.

use laggard_analysis::blame::{Manner, Overhead};
use laggard_analysis::budget::BudgetItem;
use laggard_analysis::{PathTime, seconds};
use laggard_model::files::{Operation, Stage, Tally};
use laggard_model::{Label, PathId};

use super::{Candidate, Finding};
use crate::Gain;
use crate::code::Place;
use crate::evidence::Evidence;
use crate::evidence::amounts::{bulk, largest};
use crate::evidence::calls::Calls;
use crate::evidence::files::habit::TRANSFERS;
use crate::evidence::level::{Level, Levels};
use crate::evidence::path_table::{Cell, PathTable};

/// A phase is told if its remedy would save this share of the whole job…
const MIN_GAIN_SHARE: f64 = 0.1;
/// …and, for the program's own code, this much. Any process takes some time to start and to exit.
const MIN_CODE_SECONDS: f64 = 0.1;
/// The same for loading the program or importing NumPy and the like, which take a few tenths of a second…
pub(super) const MIN_LOADING_SECONDS: f64 = 0.5;
/// …and for the MPI library's part, which takes up to a second on a sound machine.
const MIN_MPI_SECONDS: f64 = 2.0;

/// Fewer opens and stats are no storm.
const MIN_STORM_LOOKUPS: u64 = 1000;

/// One end of a process's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Until `MPI_Init` returns.
    Startup,
    /// From when `MPI_Finalize` begins.
    Shutdown,
}

/// What takes the time in a phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// The program's code, mostly in this manner.
    Code(Manner),
    /// Loading the program and its libraries.
    Loading,
    /// `MPI_Init` or `MPI_Finalize` itself.
    Mpi,
}

/// Start-up or shutdown takes much of the job.
#[derive(Clone, Debug, PartialEq)]
pub struct SlowPhase {
    /// Which of them.
    pub phase: Phase,
    /// What takes the time.
    pub holder: Holder,
    /// The function that does.
    pub place: Place,
    /// Its longest time on a rank.
    pub function_seconds: f64,
    /// Whether only some of the ranks run it.
    pub is_on_some_ranks: bool,
    /// The opens and stats of all ranks in this phase.
    pub file_lookups: u64,
    /// Their reads and writes.
    pub file_transfers: Tally,
}

impl SlowPhase {
    /// Whether its time is in file I/O that is mostly opens and stats.
    pub fn is_storm(&self) -> bool {
        self.holder == Holder::Code(Manner::Io)
            && self.file_lookups >= MIN_STORM_LOOKUPS.max(self.file_transfers.count / 2)
    }

    pub(super) fn kind(&self) -> &'static str {
        match self.phase {
            Phase::Startup => "startup",
            Phase::Shutdown => "shutdown",
        }
    }
}

/// Some paths of a phase that could be told.
struct Suspect {
    holder: Holder,
    level: Level,
    /// Their nanoseconds, by process.
    times: Vec<f64>,
    gain_seconds: f64,
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let lifetimes = &evidence.calls.summary.usage.lifetimes;
    let phases = [(Phase::Startup, &lifetimes.startup), (Phase::Shutdown, &lifetimes.shutdown)];
    phases.into_iter().filter_map(|(phase, rows)| find_in(&evidence.calls, phase, rows)).collect()
}

fn find_in(calls: &Calls, phase: Phase, rows: &[PathTime]) -> Option<Candidate> {
    let cells =
        rows.iter().map(|row| Cell { path: row.path, rank: row.rank, amount: row.time as f64 });
    let table = PathTable::new(calls.run, cells);
    let usage = &calls.summary.usage;
    let wall_seconds = seconds(usage.lifetimes.wall(usage.whole).length() as f64);

    let suspects = [in_code(calls, &table), in_loading(calls, &table), in_mpi(calls, &table)];
    let suspects = suspects.into_iter().flatten().filter(|suspect| {
        let least = match suspect.holder {
            // The import of a module of the program's own is its code.
            Holder::Code(Manner::Python(Overhead::Imports))
                if calls.manner(suspect.level.function) == Manner::Computing =>
            {
                MIN_LOADING_SECONDS
            }
            Holder::Code(_)
                if calls.tree.label(suspect.level.function) == Some(Label::Interpreter) =>
            {
                MIN_LOADING_SECONDS
            }
            Holder::Code(_) => MIN_CODE_SECONDS,
            Holder::Loading => MIN_LOADING_SECONDS,
            Holder::Mpi => MIN_MPI_SECONDS,
        };
        suspect.gain_seconds >= least.max(MIN_GAIN_SHARE * wall_seconds)
    });
    let worst = suspects.max_by(|a, b| a.gain_seconds.total_cmp(&b.gain_seconds))?;

    let ranks = bulk(calls.ranks().zip(worst.times.iter().copied()));
    // At the start, the other ranks wait for the slowest. At the end they have gone.
    let held_ranks = if phase == Phase::Startup { worst.times.len() } else { ranks.len() };
    let in_budget = calls.spending.iter().map(|rank| match phase {
        Phase::Startup => rank[BudgetItem::Startup],
        Phase::Shutdown => rank[BudgetItem::Shutdown],
    });
    Some(Candidate {
        seconds: (worst.gain_seconds * held_ranks as f64).min(in_budget.sum()),
        gain: Some(Gain::estimated(worst.gain_seconds, wall_seconds)),
        finding: Finding::Lifetime(SlowPhase {
            phase,
            holder: worst.holder,
            place: worst.level.place(&calls.functions),
            function_seconds: seconds(longest(&worst.times)),
            is_on_some_ranks: ranks.len() < worst.times.len(),
            file_lookups: on_files(calls, phase, &[Operation::Open, Operation::Stat]).count,
            file_transfers: on_files(calls, phase, &TRANSFERS),
        }),
        ranks,
    })
}

/// The sum of some operations on files, over all ranks.
fn on_files(calls: &Calls, phase: Phase, operations: &[Operation]) -> Tally {
    let stage = if phase == Phase::Startup { Stage::Startup } else { Stage::Shutdown };
    let files = calls.run.processes.iter().flat_map(|process| &process.files);
    let tallies =
        files.filter(|file| file.stage == stage).map(|file| file.operations.of(operations));
    tallies.fold(Tally::default(), Tally::plus)
}

fn in_code(calls: &Calls, table: &PathTable) -> Option<Suspect> {
    let functions = &calls.functions;
    let is_code = |&path: &PathId| {
        let owner = calls.tree.label(functions.owner(path));
        calls.manner(path) != Manner::Mpi && !matches!(owner, Some(Label::Loading | Label::Probe))
    };
    let code: Vec<PathId> = functions.paths().filter(is_code).collect();
    let own: Vec<PathId> = code.iter().copied().filter(|&path| calls.is_work(path)).collect();
    let costs = calls.only(&table.totals, &own);
    // A helper is shared if the main part uses it too.
    let times: Vec<f64> = costs.iter().zip(calls.work_times()).map(|(a, b)| a + b).collect();
    let level = Levels::new(functions, &times).of(&costs)?;

    let mut paths = functions.subtree(level.function);
    paths.retain(is_code);
    let by_manner = paths.iter().map(|&path| (calls.manner(path), costs[path.index()]));
    let (manner, _) = largest(by_manner)?;
    let times = table.by_process(&paths);
    let all = table.by_process(&code);
    let without: Vec<f64> = all.iter().zip(&times).map(|(all, own)| all - own).collect();
    let gain_seconds = seconds(longest(&all) - longest(&without));
    Some(Suspect { holder: Holder::Code(manner), level, times, gain_seconds })
}

fn in_loading(calls: &Calls, table: &PathTable) -> Option<Suspect> {
    let functions = &calls.functions;
    let function =
        functions.paths().find(|&path| calls.tree.label(path) == Some(Label::Loading))?;
    let times = table.by_process(&functions.subtree(function));
    let gain_seconds = seconds(longest(&times));
    Some(Suspect {
        holder: Holder::Loading,
        level: Level { function, inner: None },
        times,
        gain_seconds,
    })
}

fn in_mpi(calls: &Calls, table: &PathTable) -> Option<Suspect> {
    let mut paths: Vec<PathId> = calls.functions.paths().collect();
    paths.retain(|&path| calls.manner(path) == Manner::Mpi && table.totals[path.index()] > 0.0);
    let by_path = paths.iter().map(|&path| (calls.in_name_order(path), table.totals[path.index()]));
    let ((_, function), _) = largest(by_path)?;
    let times = table.by_process(&paths);
    let gain_seconds = seconds(times.iter().copied().reduce(f64::min)?);
    Some(Suspect {
        holder: Holder::Mpi,
        level: Level { function, inner: None },
        times,
        gain_seconds,
    })
}

fn longest(times: &[f64]) -> f64 {
    times.iter().copied().fold(0.0, f64::max)
}
