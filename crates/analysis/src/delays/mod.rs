//! Delay analysis: which work, on which rank, caused the waiting.
//!
//! The method is that of Böhme et al., "Identifying the Root Causes of Wait States in Large-Scale
//! Parallel Applications" (2016). The letters are those of `docs/method.md`.
//!
//! # Delays
//!
//! A wait of length `w` has two sides: the *waiter*, and the *cause*, which entered its call late.
//! On each side, the *synchronisation interval* runs from the last time that the two synchronised up
//! to that call. They synchronise where one waits for the other, and in a blocking collective in which
//! all wait for all. A message for which nobody waited does not count.
//!
//! The *delay* `d` of a call path is how much longer the cause spent in it than the
//! waiter did, in those intervals and without any waiting. The cause may also be late because it
//! waited itself, for `W` in all.
//!
//! ```text
//! d(p) = max(0, time of the cause in p − time of the waiter in p)    for each call path p
//! D    = Σ d(p) + W                                                  the total excess
//! s    = min(w / D, 1)                                               the scale
//! ```
//!
//! `D` exceeds `w` where the waiter spent longer than the cause in other paths, and `s` then shrinks
//! all parts alike. Where `D` is less than `w`, the rest `w − D` is *unexplained*.
//!
//! An [obstruction](crate::WaitKind::is_obstruction) is no synchronisation, and has other
//! [`intervals`]: its delay is what the cause ran during the wait.
//!
//! # Costs
//!
//! The *short-term cost* of a delay is the waiting that it caused directly: `s·d(p)`. It is charged to
//! the path `p` on the rank of the cause.
//!
//! The part `s·W` of the wait is *indirect*. It is passed back to the cause's own waits, and from
//! them to their causes, until it reaches delays. So each wait `u` is responsible for some *later
//! waiting* `L(u)`, summed over the waits `v` that have `u` in the interval of their cause. The
//! *long-term cost* of a delay is its share of that.
//!
//! ```text
//! L(u) = w(u) · Σ (s(v) + L(v) / D(v))
//! long-term cost of the path p, from the wait u = L(u) · d(p) / D(u)
//! ```
//!
//! Also unexplained are costs that fall on unrecorded time, `L` where `D` is 0, and what passes
//! through a cycle of waits.
//!
//! Short-term costs, long-term costs and unexplained waiting add up to all waiting. Costs are kept
//! apart by the kind of the wait in which they were finally suffered.
//!
//! # An example
//!
//! ```text
//! rank 0   | solve: 10 | send
//! rank 1   | wait u: 10 | pack: 2 | send
//! rank 2   | wait v: 12 ..........|
//! ```
//!
//! For `u`, `d(solve) = 10`, `W = 0` and `s = 1`. For `v`, `d(pack) = 2`, `W = 10`, `D = 12` and
//! `s = 1`, so `L(u) = 10`. Of the 22 units of waiting, `pack` on rank 1 costs 2 in the short term,
//! and `solve` on rank 0 costs 10 in the short term and 10 in the long term.
//!
//! # The steps
//!
//! Each worker has some of the ranks. A wait is analysed by the worker that has its cause.
//!
//! | Step | Module | Gives |
//! |---|---|---|
//! | 1 | [`causes`] | Each wait, told to the worker of its cause |
//! | 2 | [`intervals`] | The two synchronisation intervals of each wait |
//! | 3 | [`compare`] | `d`, from the profiles of those intervals |
//! | 4 | [`short_term`] | `D`, `s` and the short-term costs |
//! | 5 | [`long_term`] | `L` and the long-term costs, on the [`graph`] of waits. Both costs also go in a [`history`]. |
//! | 6 | [`critical_path`] | The critical path, on the same graph |
//! | 7 | [`waiting`] | The waiting itself, with its indirect and propagating parts |
//!
//! [`gpus`] adds the waiting between threads and GPUs, which joins the graph in step 5.

mod causes;
mod compare;
mod costs;
mod critical_path;
mod gpus;
mod graph;
mod history;
mod intervals;
mod links;
mod long_term;
mod numbering;
mod range_values;
mod records;
mod short_term;
mod waiting;

use laggard_workers::alongside;

pub(crate) use self::causes::CausedWait;
use self::causes::Causes;
use self::compare::ProfileComparison;
use self::costs::CostTable;
pub use self::costs::{Cost, Symptom};
pub(crate) use self::critical_path::{BranchOrigin, Branches};
pub use self::gpus::{GpuDelays, GpuUsage};
use self::history::HistoryRecorder;
pub use self::history::{CostHistory, INTERVALS, Series, TimeAxis};
pub(crate) use self::links::Link;
use self::links::Links;
use self::long_term::SharedGraph;
use self::numbering::WaitNumbers;
use self::records::WaitRecorder;
pub use self::records::{CauseRecord, CriticalPathEnd, WaitRecord, WaitRecords};
use self::short_term::ShortTerm;
pub use self::waiting::Waiting;
use crate::WaitKind;
use crate::partition::Partition;
use crate::profile::PathTime;
use crate::span::Span;
use crate::waits::{SendTimes, SyncPoint, Waits};

/// The results of the delay analysis. Times are nanoseconds, and rows with the same key add up.
pub struct Delays {
    /// Who waited, and where.
    pub waiting: Vec<Waiting>,
    /// Who caused it, and where.
    pub costs: Vec<Cost>,
    /// When the costs were caused.
    pub history: CostHistory,
    /// In which calls the short-term costs were suffered.
    pub symptoms: Vec<Symptom>,
    /// The waiting that no delay accounts for.
    pub unexplained: f64,
    /// The time on the critical path, by rank and call path.
    pub critical_path: Vec<PathTime>,
    /// Every single wait, if those were asked for.
    pub records: WaitRecords,
    /// The waiting for GPUs and of GPUs.
    pub gpus: GpuDelays,
}

/// What the next [slices](crate::slices) need to go on with the chains of waits.
pub(crate) struct Chains {
    /// Those of this partition.
    pub caused: Vec<CausedWait>,
    /// These two are the first worker's.
    pub links: Vec<Link>,
    pub branches: Branches,
}

/// Analyses the waits that this partition caused. All workers must call this together.
///
/// `main` is the run's main part. `step_done` is called twice, to show progress.
pub(crate) fn analyse(
    partition: &Partition,
    waits: &Waits,
    sync_points: Vec<SyncPoint>,
    send_times: SendTimes,
    main: Span,
    step_done: &mut impl FnMut(),
) -> (Delays, Chains) {
    let (caused_waits, worker_starts) = causes::exchange(partition, waits);
    let intervals = intervals::find(partition, waits, sync_points, &caused_waits);
    let causes = Causes { waits: caused_waits, intervals: intervals.of_causes, worker_starts };
    let mut recorder = WaitRecorder::if_wanted(partition, waits, &causes);
    let ends = critical_path::find_ends(partition, waits);
    let (mut gpus, to_idle_gpus) = GpuDelays::find(partition, waits, main);
    let numbering = WaitNumbers::new(partition, waits, &causes, &ends, &to_idle_gpus);
    let comparison = ProfileComparison {
        partition,
        waits,
        waiter_intervals: intervals.of_waiters,
        causes: &causes,
        numbering: &numbering,
    };

    let mut links = Links::if_wanted(partition);
    let mut history = HistoryRecorder::new(partition, main);
    let costs = CostTable::new(partition, waits, !to_idle_gpus.is_empty());
    let ShortTerm { mut costs, indirect, mut propagations, graph_waits, delays } =
        short_term::charge(comparison, costs, &mut history, recorder.as_mut(), links.as_mut());
    let among_threads = propagations.len();
    propagations.extend(to_idle_gpus);
    step_done();

    let follow_chains = || {
        let graph = SharedGraph::gather(partition, waits, &causes, &numbering, &graph_waits);
        let lost_in_cycles =
            graph.charge_long_term(&propagations, delays, &mut costs, &mut history);
        let (stretch_ends, origins) = graph.follow_critical_paths(waits, &ends);
        (critical_path::profile(partition, waits, stretch_ends), origins, lost_in_cycles)
    };
    let add_up_waiting = || {
        let is_wrong_order = send_times.wrong_order(partition, waits);
        waiting::add_up(partition, waits, &propagations[..among_threads], &is_wrong_order)
    };
    let ((mut on_branches, origins, lost_in_cycles), mut waiting) =
        alongside(follow_chains, add_up_waiting);
    waiting.extend(indirect.into_rows());

    let mut totals = costs.into_totals();
    gpus.costs.extend(totals.costs.extract_if(.., |row| row.kind == WaitKind::IdleGpu as u32));
    let records =
        recorder.map(|recorder| recorder.gather(waits, ends.first().copied())).unwrap_or_default();
    step_done();
    let workers = partition.workers;
    let mut critical_path = Vec::new();
    if partition.definitions.slice.is_none() {
        critical_path.extend(on_branches.drain(..).map(|row| PathTime {
            time: row.time,
            rank: row.rank,
            path: row.path,
        }));
    }
    let chains = Chains {
        caused: causes.waits,
        links: workers.gather_lists(links.map(Links::into_rows).unwrap_or_default()),
        branches: Branches {
            ends: workers.sum(ends.len() as u64) as usize,
            origins,
            times: workers.gather_lists(on_branches),
        },
    };
    let delays = Delays {
        waiting,
        costs: totals.costs,
        history: history.into_history(),
        symptoms: totals.symptoms,
        unexplained: totals.unexplained + lost_in_cycles,
        critical_path,
        records,
        gpus,
    };
    (delays, chains)
}
