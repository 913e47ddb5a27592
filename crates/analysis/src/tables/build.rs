//! Turns the workers' sums into the rows of a report.

use std::collections::BTreeMap;
use std::sync::Arc;

use laggard_model::{Ending, Nanos, PathId, RegionKind, Run};
use rustc_hash::FxHashMap;

use super::{
    CallRow, DelayRow, Efficiency, ImbalanceRow, PathRow, RunSummary, Tables, WaitClasses, WaitRow,
};
use crate::blame::is_startup;
use crate::delays::{Cost, Waiting};
use crate::passes::Summary;
use crate::profile::PathTime;
use crate::teams::{self, ThreadWaits};
use crate::usage::RankUsage;
use crate::{CostUncertainty, Names, WaitKind, seconds};

/// Whether the input holds every rank from start to end.
pub fn is_complete(run: &Run) -> bool {
    run.complete && run.processes.iter().all(|process| process.ending == Ending::Finished)
}

impl RunSummary {
    /// Of a run that the passes have measured.
    pub fn new(run: &Run, summary: &Summary) -> RunSummary {
        RunSummary {
            ranks: run.world_size,
            seconds: seconds(summary.usage.whole.length() as f64),
            wall_seconds: seconds(summary.usage.lifetimes.wall(summary.usage.whole).length() as f64),
            complete: is_complete(run),
            mpi_library: run.mpi_library.clone(),
            program: run.program.clone(),
        }
    }

    /// Of a program that made no MPI call.
    pub fn without_calls(run: &Run) -> RunSummary {
        let longest_micros = run.resources.iter().map(|rank| rank.time).max().unwrap_or(0);
        RunSummary {
            ranks: run.world_size,
            seconds: longest_micros as f64 / 1e6,
            wall_seconds: longest_micros as f64 / 1e6,
            complete: run.complete,
            mpi_library: None,
            program: run.program.clone(),
        }
    }
}

impl Tables {
    /// It frees each part of the summary as soon as its rows are made.
    pub fn new(run: &Run, summary: Summary, names: &mut Names) -> Tables {
        let critical_imbalance = imbalance(&summary, names);
        let of_threads = ThreadWaits::of(run, &summary);
        let Summary {
            usage, mut delays, messages, uncertainties, undetailed: between_windows, ..
        } = summary;
        delays.waiting.extend(of_threads.waiting);
        delays.costs.extend(of_threads.costs);
        delays.unexplained += of_threads.unexplained;
        drop(usage);
        delays.waiting.append(&mut delays.gpus.waiting);
        delays.costs.append(&mut delays.gpus.costs);
        let undetailed = run.processes.iter().flat_map(|process| {
            let rank = process.rank.0;
            process.undetailed.iter().map(move |&(path, time)| PathTime {
                time,
                rank,
                path: path.0,
            })
        });
        Tables {
            calls: calls(run),
            waits: waits(delays.waiting, names),
            delays: costs(delays.costs, &uncertainties, names),
            unexplained_seconds: seconds(delays.unexplained),
            critical_path: path_rows(delays.critical_path, names),
            critical_imbalance,
            undetailed: path_rows(undetailed.chain(between_windows).collect(), names),
            messages,
        }
    }
}

impl Efficiency {
    /// Of a run that the passes have measured.
    pub fn new(run: &Run, summary: &Summary) -> Efficiency {
        let Summary { usage, delays, .. } = summary;
        let useful_shares: Vec<_> = (usage.ranks.iter().filter(|rank| rank.known > 0))
            .map(|rank| (rank.useful as f64 / rank.known as f64).min(1.0))
            .collect();
        let communication = useful_shares.iter().copied().reduce(f64::max);
        let mean_useful = useful_shares.iter().sum::<f64>() / useful_shares.len() as f64;
        let load_balance =
            communication.map(|most| if most > 0.0 { mean_useful / most } else { 1.0 });

        let over_ranks =
            |field: fn(&RankUsage) -> Nanos| sum(&usage.ranks, |rank| field(rank) as f64);
        let waiting = over_ranks(|rank| rank.waiting);
        let in_mpi =
            usage.profile.iter().filter(|row| run.tree.kind(PathId(row.path)) == RegionKind::Mpi);
        let startup_costs = delays.costs.iter().filter(|cost| is_startup(&run.tree, cost.path));
        let startup_waiting: f64 = startup_costs.map(|cost| cost.short_term + cost.long_term).sum();
        // Waiting for the last rank to leave `MPI_Init` is before the main part, and not counted here.
        let waiting_outside = sum(&delays.waiting, |row| row.time) - waiting;
        let parallel = communication.map(|_| mean_useful);
        let threads = parallel.and_then(|_| teams::efficiency(run, summary));
        Efficiency {
            parallel,
            threads,
            hybrid: parallel.zip(threads).map(|(parallel, threads)| parallel * threads),
            load_balance,
            communication,
            seconds: seconds(usage.window.length() as f64),
            total_seconds: seconds(over_ranks(|rank| rank.thread_time)),
            waiting_seconds: seconds(waiting),
            startup_waiting_seconds: seconds((startup_waiting - waiting_outside).max(0.0)),
            mpi_seconds: seconds(in_mpi.map(|row| row.time as f64).sum()),
            unrecorded_seconds: seconds(over_ranks(|rank| rank.unrecorded)),
        }
    }
}

fn sum<T>(rows: &[T], field: impl Fn(&T) -> f64) -> f64 {
    rows.iter().map(field).sum()
}

fn calls(run: &Run) -> Vec<CallRow> {
    let mut by_name = BTreeMap::<&str, Vec<CallRow>>::new();
    for process in &run.processes {
        for call in process.calls.iter().filter(|call| call.count > 0) {
            let name = run.tree.region_name(call.function);
            let rank = process.rank.0;
            let rows = by_name.entry(name).or_default();
            if rows.last().is_none_or(|row| row.rank != rank) {
                let function =
                    rows.last().map_or_else(|| Arc::from(name), |row| row.function.clone());
                rows.push(CallRow { function, rank, count: 0, seconds: 0.0, bytes_sent: 0 });
            }
            let last = rows.len() - 1;
            let row = &mut rows[last];
            row.count = row.count.saturating_add(call.count);
            row.seconds += seconds(call.time as f64);
            row.bytes_sent = row.bytes_sent.saturating_add(call.bytes_sent);
        }
    }
    by_name.into_values().flatten().collect()
}

/// Rows whose paths have the same names are merged, here and below.
fn waits(mut rows: Vec<Waiting>, names: &mut Names) -> Vec<WaitRow> {
    rows.iter_mut().for_each(|row| row.path = names.number(row.path));
    let key = |row: &Waiting| (row.kind, row.path, row.rank);
    rows.sort_unstable_by_key(key);
    rows.chunk_by(|a, b| key(a) == key(b)).map(|rows| merge_waits(rows, names)).collect()
}

fn merge_waits(rows: &[Waiting], names: &mut Names) -> WaitRow {
    let kind = WaitKind::from_code(rows[0].kind);
    let time = sum(rows, |row| row.time).round();
    let indirect = sum(rows, |row| row.indirect);
    WaitRow {
        kind,
        path: names.path(rows[0].path),
        rank: rows[0].rank,
        seconds: seconds(time),
        wrong_order_seconds: seconds(sum(rows, |row| row.wrong_order)),
        classes: classes(time, indirect, sum(rows, |row| row.propagating)),
        point_to_point: (kind.is_point_to_point())
            .then(|| classes(time, indirect, sum(rows, |row| row.propagating_to_messages))),
    }
}

/// The parts are rounded first, so that each pair adds up to `time` exactly.
fn classes(time: f64, indirect: f64, propagating: f64) -> WaitClasses {
    let indirect = indirect.round().min(time);
    let propagating = propagating.round().min(time);
    WaitClasses {
        direct_seconds: seconds(time - indirect),
        indirect_seconds: seconds(indirect),
        propagating_seconds: seconds(propagating),
        terminal_seconds: seconds(time - propagating),
    }
}

fn costs(
    mut rows: Vec<Cost>,
    uncertainties: &[CostUncertainty],
    names: &mut Names,
) -> Vec<DelayRow> {
    let mut half_widths = FxHashMap::<_, f64>::default();
    for row in uncertainties {
        *half_widths.entry((row.kind, names.number(row.path), row.rank)).or_default() += row.time;
    }
    rows.iter_mut().for_each(|row| row.path = names.number(row.path));
    let key = |row: &Cost| (row.kind, row.path, row.rank);
    rows.sort_unstable_by_key(key);
    let merged = rows.chunk_by(|a, b| key(a) == key(b)).map(|rows| DelayRow {
        kind: WaitKind::from_code(rows[0].kind),
        path: names.path(rows[0].path),
        rank: rows[0].rank,
        short_term_seconds: seconds(sum(rows, |row| row.short_term)),
        long_term_seconds: seconds(sum(rows, |row| row.long_term)),
        uncertainty_seconds: half_widths.get(&key(&rows[0])).map(|&time| seconds(time)),
    });
    merged.filter(|row| row.short_term_seconds + row.long_term_seconds > 0.0).collect()
}

fn path_rows(mut rows: Vec<PathTime>, names: &mut Names) -> Vec<PathRow> {
    rows.iter_mut().for_each(|row| row.path = names.number(row.path));
    let key = |row: &PathTime| (row.path, row.rank);
    rows.sort_unstable_by_key(key);
    let merged = rows.chunk_by(|a, b| key(a) == key(b)).map(|rows| PathRow {
        path: names.path(rows[0].path),
        rank: rows[0].rank,
        seconds: seconds(sum(rows, |row| row.time as f64)),
    });
    merged.collect()
}

fn imbalance(summary: &Summary, names: &mut Names) -> Vec<ImbalanceRow> {
    let Summary { usage, delays, .. } = summary;
    let mut critical = BTreeMap::<u32, f64>::new();
    for row in &delays.critical_path {
        *critical.entry(names.number(row.path)).or_default() += row.time as f64;
    }
    let mut everywhere = FxHashMap::<u32, f64>::default();
    for row in usage.profile.iter().chain(&usage.outside) {
        *everywhere.entry(names.number(row.path)).or_default() += row.time as f64;
    }
    let rows = critical.into_iter().filter_map(|(number, time)| {
        let mean = everywhere.get(&number).map_or(0.0, |sum| sum / usage.ranks.len() as f64);
        let seconds = seconds(time - mean);
        (seconds > 0.0).then(|| ImbalanceRow { path: names.path(number), seconds })
    });
    rows.collect()
}
