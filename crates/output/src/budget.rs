//! Where the time went: the budget, the hot spots and the waiting.

use laggard_analysis::HotSpot;
use laggard_analysis::blame::{Manner, Overhead};
use laggard_analysis::budget::{BudgetItem, BudgetPart};
use laggard_units::{describe_seconds, describe_share};

use crate::Report;
use crate::words::shorten;

/// A smaller share of the budget gets no words on a screen that is short of them.
const MIN_TOLD_SHARE: f64 = 0.01;
/// As many as fit in two lines…
const MAX_HOT_SPOTS: usize = 3;
/// …with names of this length.
const MAX_NAME_CHARS: usize = 44;

pub(crate) fn describe_item(item: BudgetItem, report: &Report) -> &'static str {
    match item {
        BudgetItem::Startup => "start-up",
        BudgetItem::Computing => "computing",
        BudgetItem::Formatting => "formatting text",
        BudgetItem::WaitingForRanks => "waiting for ranks",
        BudgetItem::WaitingForThreads => "waiting for threads",
        BudgetItem::Mpi if report.undetailed.is_empty() || report.is_scaled() => "other MPI time",
        BudgetItem::Mpi => "MPI, with unmeasured waiting",
        BudgetItem::Io => "file I/O",
        BudgetItem::Sleeping => "sleeping",
        BudgetItem::Blocked => "blocked",
        BudgetItem::Gpu => "waiting for a GPU",
        BudgetItem::NoCpu => "without a CPU",
        BudgetItem::Probe => "Laggard's probe",
        BudgetItem::Stuck => "in a call that never returned",
        BudgetItem::Shutdown => "shutdown",
        BudgetItem::Unrecorded => "not recorded",
        BudgetItem::GarbageCollection => "collecting garbage",
        BudgetItem::Gil => "waiting for the GIL",
        BudgetItem::Pickling => "pickling",
        BudgetItem::Imports => "importing",
    }
}

/// "3.6 s: 52% computing, 30% waiting for ranks, 17% start-up".
pub(crate) fn summary(report: &Report) -> String {
    let total = report.budget.total_seconds;
    let mut parts = report.budget.parts.clone();
    parts.retain(|part| part.seconds >= MIN_TOLD_SHARE * total);
    parts.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let describe = |part: &BudgetPart| {
        format!("{} {}", describe_share(part.seconds / total), describe_item(part.name, report))
    };
    let parts: Vec<String> = parts.iter().map(describe).collect();
    let caveat = not_measured(report).map(|caveat| format!("; {caveat}")).unwrap_or_default();
    format!("{}: {}{caveat}", describe_seconds(total), parts.join(", "))
}

/// "5.2 s: 31% busy, 69% idle", where the input has GPU streams.
pub(crate) fn gpus(report: &Report) -> Option<String> {
    let gpus = report.budget.gpus?;
    let total = gpus.total_seconds();
    Some(format!(
        "{}: {} busy, {} idle",
        describe_seconds(total),
        describe_share(gpus.busy_seconds / total),
        describe_share(gpus.idle_seconds / total),
    ))
}

/// Says which ends of the processes' lives the input lacks.
pub(crate) fn not_measured(report: &Report) -> Option<&'static str> {
    match report.budget.incomplete[..] {
        // That the input is incomplete says it all.
        _ if !report.run.complete => None,
        [] => None,
        [BudgetItem::Startup] => Some("process start was not measured"),
        [BudgetItem::Shutdown] => Some("process exit was not measured"),
        _ => Some("process start and exit were not measured"),
    }
}

/// The hot spots that are worth a word.
pub(crate) fn main_hot_spots(report: &Report) -> Vec<&HotSpot> {
    let least = MIN_TOLD_SHARE * report.budget.total_seconds;
    let spots =
        report.hot_spots.iter().filter(|spot| spot.is_function && spot.own_seconds >= least);
    spots.take(MAX_HOT_SPOTS).collect()
}

/// What follows a hot spot's name, unless it computes.
pub(crate) fn describe_manner(manner: Manner) -> &'static str {
    match manner {
        Manner::Io => " (I/O)",
        Manner::Formatting => " (formatting text)",
        Manner::Sleeping => " (sleeping)",
        Manner::Blocked => " (blocked)",
        Manner::Kernel => " (in the kernel)",
        Manner::Gpu => " (waiting for a GPU)",
        Manner::OpenMp => " (in OpenMP)",
        Manner::Python(Overhead::GarbageCollection) => " (collecting garbage)",
        Manner::Python(Overhead::Gil) => " (waiting for the GIL)",
        Manner::Python(Overhead::Pickling) => " (pickling)",
        Manner::Python(Overhead::Imports) => " (importing)",
        Manner::Computing | Manner::Mpi | Manner::Unsampled | Manner::Preempted => "",
    }
}

/// "40% solve, 20% doze (sleeping)".
pub(crate) fn hot_spots(report: &Report) -> Option<String> {
    let describe = |spot: &HotSpot| {
        let share = describe_share(spot.own_seconds / report.budget.total_seconds);
        format!(
            "{share} {}{}",
            shorten(&spot.function, MAX_NAME_CHARS),
            describe_manner(spot.manner)
        )
    };
    let spots: Vec<String> = main_hot_spots(report).into_iter().map(describe).collect();
    (!spots.is_empty()).then(|| spots.join(", "))
}

/// How much waiting there is, and how much of it the findings leave unexplained.
pub(crate) fn waiting(report: &Report) -> Option<String> {
    if report.has_only_totals() {
        return Some("not measured".to_owned());
    }
    let account = &report.waiting;
    let lost = account.explained_seconds + account.left_seconds;
    (account.explained_seconds > 0.0).then(|| {
        let left = describe_share(account.left_seconds / lost);
        format!("{}, of which the findings leave {left} unexplained", describe_seconds(lost))
    })
}
