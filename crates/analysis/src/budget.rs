//! The time budget: the whole job, from each process's start to its exit, in parts that do not overlap.
//!
//! In the main part of the run, every thread that has a timeline counts. Before and after it, each
//! process counts once. [`teams`](crate::teams) then adds the other threads of a recording.

use std::ops::{Index, IndexMut};

use laggard_model::{CallTree, Ending, Label, PathId, Process, RegionKind, Run};
use schemars::JsonSchema;
use serde::Serialize;

use crate::blame::{Blame, Manner, Overhead};
use crate::{PathTime, Summary, seconds};

/// What time is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetItem {
    /// From a process's start until all ranks have left `MPI_Init`.
    Startup,
    /// On a CPU, in the application or for it.
    Computing,
    /// On a CPU, turning numbers into text or text into numbers.
    Formatting,
    /// In wait states, for other ranks.
    WaitingForRanks,
    /// In the OpenMP runtime, or idle between parallel regions.
    WaitingForThreads,
    /// In MPI other than MPI-IO, and not known to be waiting.
    Mpi,
    /// Reading and writing files. In MPI-IO, waiting for other ranks is not a part of it.
    Io,
    /// Asleep for a set time.
    Sleeping,
    /// Off the CPU for a lock, or for a reason that is not known.
    Blocked,
    /// Waiting for a GPU.
    Gpu,
    /// Ready to run and without a CPU. A rank that would have waited anyway counts as waiting.
    NoCpu,
    /// In Laggard's probe, by its own timing and by samples.
    Probe,
    /// In a call that never returned.
    Stuck,
    /// From when all ranks have entered `MPI_Finalize` until a process exits.
    Shutdown,
    /// Measurement was off.
    Unrecorded,
    /// In Python's garbage collector.
    GarbageCollection,
    /// Waiting for Python's global interpreter lock.
    Gil,
    /// Pickling and unpickling for mpi4py's lower-case calls.
    Pickling,
    /// Importing Python modules, once MPI has started.
    Imports,
}

impl BudgetItem {
    /// Every item, at the index of its discriminant.
    pub const ALL: [BudgetItem; 19] = [
        Self::Startup,
        Self::Computing,
        Self::Formatting,
        Self::WaitingForRanks,
        Self::WaitingForThreads,
        Self::Mpi,
        Self::Io,
        Self::Sleeping,
        Self::Blocked,
        Self::Gpu,
        Self::NoCpu,
        Self::Probe,
        Self::Stuck,
        Self::Shutdown,
        Self::Unrecorded,
        Self::GarbageCollection,
        Self::Gil,
        Self::Pickling,
        Self::Imports,
    ];

    /// Whether only Python programs have it.
    fn is_pythons(self) -> bool {
        matches!(self, Self::GarbageCollection | Self::Gil | Self::Pickling | Self::Imports)
    }

    /// The item of time in a path of the main part that is not waiting.
    pub fn of(tree: &CallTree, path: PathId, manner: Manner) -> BudgetItem {
        match manner {
            _ if tree.kind(path) == RegionKind::Unrecorded => BudgetItem::Unrecorded,
            _ if tree.label(path) == Some(Label::Probe) => BudgetItem::Probe,
            _ if tree.mpi_function(path).is_some_and(|call| call.is_file_io()) => BudgetItem::Io,
            Manner::Computing | Manner::Kernel | Manner::Unsampled => BudgetItem::Computing,
            Manner::Formatting => BudgetItem::Formatting,
            Manner::Io => BudgetItem::Io,
            Manner::Sleeping => BudgetItem::Sleeping,
            Manner::Blocked => BudgetItem::Blocked,
            Manner::Gpu => BudgetItem::Gpu,
            Manner::Mpi => BudgetItem::Mpi,
            Manner::OpenMp => BudgetItem::WaitingForThreads,
            Manner::Preempted => BudgetItem::NoCpu,
            Manner::Python(Overhead::GarbageCollection) => BudgetItem::GarbageCollection,
            Manner::Python(Overhead::Gil) => BudgetItem::Gil,
            Manner::Python(Overhead::Pickling) => BudgetItem::Pickling,
            Manner::Python(Overhead::Imports) => BudgetItem::Imports,
        }
    }
}

/// The seconds of each item, for one rank or for several together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spending([f64; BudgetItem::ALL.len()]);

impl Spending {
    /// The seconds of all items.
    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    /// Books up to `seconds` of one item under another.
    pub fn transfer(&mut self, seconds: f64, from: BudgetItem, to: BudgetItem) {
        let seconds = seconds.min(self[from]);
        self[from] -= seconds;
        self[to] += seconds;
    }
}

impl Index<BudgetItem> for Spending {
    type Output = f64;

    fn index(&self, item: BudgetItem) -> &f64 {
        &self.0[item as usize]
    }
}

impl IndexMut<BudgetItem> for Spending {
    fn index_mut(&mut self, item: BudgetItem) -> &mut f64 {
        &mut self.0[item as usize]
    }
}

impl<'a> std::iter::Sum<&'a Spending> for Spending {
    fn sum<I: Iterator<Item = &'a Spending>>(ranks: I) -> Spending {
        let mut sum = Spending::default();
        for rank in ranks {
            BudgetItem::ALL.into_iter().for_each(|item| sum[item] += rank[item]);
        }
        sum
    }
}

/// The time of all ranks, from each process's start to its exit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Budget {
    /// All of it.
    pub total_seconds: f64,
    /// They do not overlap, and add up to the total.
    pub parts: Vec<BudgetPart>,
    /// The parts that may be longer than they are given: `startup` or `shutdown`, if the input does
    /// not say when some process started or exited.
    pub incomplete: Vec<BudgetItem>,
    /// The time of the ranks' GPUs, where the input has their streams. It is no part of the total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuBudget>,
}

/// The main part of the run, summed over the ranks that have a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct GpuBudget {
    /// The time in which a rank had a kernel or a copy running.
    pub busy_seconds: f64,
    /// The time in which it had none.
    pub idle_seconds: f64,
}

impl GpuBudget {
    /// `None` if no rank has GPU streams, or no time passed.
    pub fn of(summary: &Summary) -> Option<GpuBudget> {
        let ranks = &summary.delays.gpus.ranks;
        let budget = GpuBudget {
            busy_seconds: seconds(ranks.iter().map(|rank| rank.busy as f64).sum()),
            idle_seconds: seconds(ranks.iter().map(|rank| rank.idle as f64).sum()),
        };
        (budget.total_seconds() > 0.0).then_some(budget)
    }

    /// Both together.
    pub fn total_seconds(&self) -> f64 {
        self.busy_seconds + self.idle_seconds
    }
}

/// One part of the budget.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct BudgetPart {
    /// What the time was spent on.
    pub name: BudgetItem,
    /// How much, summed over ranks.
    pub seconds: f64,
}

impl Budget {
    /// Of a run whose ranks together have this `spending`.
    pub fn new(run: &Run, spending: &Spending) -> Budget {
        let part = |name| BudgetPart { name, seconds: seconds(spending[name] * 1e9) };
        let applies = |&item: &BudgetItem| !item.is_pythons() || spending[item] > 0.0;
        let mut incomplete = Vec::new();
        if run.processes.iter().any(|process| process.startup.is_none()) {
            incomplete.push(BudgetItem::Startup);
        }
        if run.processes.iter().any(|process| process.shutdown.is_none()) {
            incomplete.push(BudgetItem::Shutdown);
        }
        Budget {
            total_seconds: seconds(spending.total() * 1e9),
            parts: BudgetItem::ALL.into_iter().filter(applies).map(part).collect(),
            incomplete,
            gpus: None,
        }
    }

    /// The seconds of one part.
    pub fn seconds(&self, item: BudgetItem) -> f64 {
        self.parts.iter().find(|part| part.name == item).map_or(0.0, |part| part.seconds)
    }
}

/// Each process with its rows of a table that is in the order of the ranks.
pub fn rows_by_process<'a>(
    run: &'a Run,
    mut rows: &'a [PathTime],
) -> impl Iterator<Item = (&'a Process, &'a [PathTime])> {
    run.processes.iter().map(move |process| {
        let own = rows.partition_point(|row| row.rank <= process.rank.0);
        (process, rows.split_off(..own).unwrap_or_default())
    })
}

/// The spending of each of the run's processes.
pub fn spending_by_rank(run: &Run, summary: &Summary, blames: &[Blame]) -> Vec<Spending> {
    let items: Vec<BudgetItem> = (blames.iter().zip(0..))
        .map(|(blame, path)| BudgetItem::of(&run.tree, PathId(path), blame.manner))
        .collect();
    let usage = &summary.usage;
    let mut ranks = Vec::new();
    for (index, (process, rows)) in rows_by_process(run, &usage.profile).enumerate() {
        let rank = usage.ranks[index];
        let life = usage.lifetimes.ranks[index];
        // Whole nanoseconds add up exactly, so the order of the rows does not matter.
        let mut nanos = Spending::default();
        nanos[BudgetItem::WaitingForRanks] = (rank.waiting - rank.waiting_for_threads) as f64;
        nanos[BudgetItem::WaitingForThreads] = rank.waiting_for_threads as f64;
        for row in rows {
            nanos[items[row.path as usize]] += row.time as f64;
        }
        if matches!(process.ending, Ending::Stopped { in_call: true, .. }) {
            nanos[BudgetItem::Stuck] = (rank.thread_time as f64 - nanos.total()).max(0.0);
        }
        divide_undetailed(&mut nanos, process, &items);
        nanos.transfer(process.probe_in_calls.memory as f64, BudgetItem::Mpi, BudgetItem::Probe);
        nanos.transfer(process.probe_in_calls.files as f64, BudgetItem::Io, BudgetItem::Probe);
        nanos[BudgetItem::Startup] = life.startup as f64;
        nanos[BudgetItem::Shutdown] = life.shutdown as f64;
        ranks.push(Spending(nanos.0.map(seconds)));
    }
    ranks
}

/// Where totals and samples were kept in place of detail, they say what the unrecorded time was.
fn divide_undetailed(nanos: &mut Spending, process: &Process, items: &[BudgetItem]) {
    let mut known = Spending::default();
    for &(path, time) in &process.undetailed {
        known[items[path.index()]] += time as f64;
    }
    let scale = (nanos[BudgetItem::Unrecorded] / known.total()).min(1.0);
    for item in BudgetItem::ALL {
        nanos.transfer(scale * known[item], BudgetItem::Unrecorded, item);
    }
}
