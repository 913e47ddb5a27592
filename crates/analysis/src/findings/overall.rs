//! Findings about the run as a whole.

use laggard_model::{PathId, RegionKind};

use super::causes::{Causes, ranked};
use super::{bulk, duration, is_startup};
use crate::words::count;
use crate::{Finding, Report, describe_seconds, describe_share};

/// A call that takes less than this, in seconds, is paid for by number rather than by size.
const SHORT_CALL: f64 = 20e-6;

/// Time in MPI that is not waiting. `is_doubtful` says that some waiting may have gone unfound.
pub(super) fn mpi_time(causes: &Causes, report: &Report, is_doubtful: bool) -> Option<Finding> {
    let (tree, efficiency) = (causes.tree, &report.efficiency);
    let is_mpi = |path| tree.kind(PathId(path)) == RegionKind::Mpi && !is_startup(tree, path);
    let rows = || causes.summary.usage.profile.iter().filter(|row| is_mpi(row.path));
    let by_path = ranked(rows().map(|row| (row.path, row.time as f64)));
    let &(function, time) =
        ranked(by_path.iter().map(|&(p, time)| (tree.name(PathId(p)), time))).first()?;
    let sites = by_path.iter().filter(|(path, _)| tree.name(PathId(*path)) == function);
    let callers = ranked(sites.map(|&(path, time)| (causes.caller(PathId(path)), time)));
    let caller = callers[0].0.map_or(String::new(), |caller| format!(", mostly from {caller}"));
    let calls = report.calls.iter().filter(|row| *row.function == *function);
    let calls = calls.fold(0, |sum: u64, row| sum.saturating_add(row.count));

    let what = match is_doubtful {
        true => "that may include waiting, since not all communication could be matched",
        false => "that is not waiting for a late rank, but the cost of communication itself",
    };
    let message = format!(
        "{} ({} of all ranks' time) is time in MPI {what}. The largest part is {function}{caller}: {} in {}.",
        describe_seconds(efficiency.mpi_seconds),
        describe_share(efficiency.mpi_seconds / efficiency.total_seconds),
        duration(time),
        count(calls, "call"),
    );
    let advice = if is_doubtful {
        "Record the job with `laggard run`, to its end, so that waiting can be told from transfer."
    } else if function.starts_with("MPI_File") {
        "Read or write less, or in larger pieces, and check the file system's striping."
    } else if time / 1e9 < SHORT_CALL * calls as f64 {
        "The calls are many and short. Combine small messages, communicate or poll less often, or \
         give each rank more work by using fewer ranks."
    } else {
        "Send less data, overlap it with computing through non-blocking calls, or place ranks that \
         talk to each other on one node. Check that MPI uses the fast network."
    };
    Some(Finding {
        kind: "mpi_time",
        message,
        advice: advice.to_owned(),
        ranks: bulk(rows().map(|row| (row.rank, row.time as f64))),
        seconds: efficiency.mpi_seconds,
        ..Finding::default()
    })
}

/// Much waiting, and no function that answers for a good part of it.
pub(super) fn scattered(causes: &Causes, report: &Report, waiting: f64) -> Finding {
    let unexplained = report.unexplained_seconds > 0.5 * waiting;
    let (why, advice) = if unexplained {
        (
            "most of it follows no extra work on any rank",
            "The waiting may come from the latency of a chain of messages, or from time that was not \
             recorded. Shorten chains of dependent messages, or overlap them with computing.",
        )
    } else {
        (
            "it comes from many small delays, not from one function",
            "Check that all ranks have about the same amount of data and a core of their own, and \
             synchronise less often. `--json` lists every delay.",
        )
    };
    Finding {
        kind: "scattered_waiting",
        message: format!(
            "{} ({} of all ranks' time) is lost to waiting, but {why}.",
            describe_seconds(waiting),
            describe_share(waiting / report.efficiency.total_seconds)
        ),
        advice: advice.to_owned(),
        ranks: bulk(causes.summary.delays.waiting.iter().map(|row| (row.rank, row.time))),
        seconds: waiting,
        ..Finding::default()
    }
}

/// The ranks' totals differ, but nobody was found to wait for that. `is_doubtful` says that the input
/// may not show it.
pub(super) fn uneven(
    report: &Report,
    useful: impl Iterator<Item = (u32, f64)> + Clone,
    function: Option<(&str, f64)>,
    is_doubtful: bool,
) -> Option<Finding> {
    let efficiency = &report.efficiency;
    let (mean, most) = (efficiency.parallel?, efficiency.communication?);
    let ranks = bulk(useful.map(|(rank, share)| (rank, share - mean)).filter(|rank| rank.1 > 0.0));
    let (mut cause, mut advice) = match function {
        Some((function, excess)) => (
            format!(
                "The largest difference is in {function}: {} more than on the average rank.",
                duration(excess)
            ),
            "Spread that work more evenly. A recording in full detail shows who waits for it.",
        ),
        None => (
            "The input does not show which function holds it.".to_owned(),
            "Record the job in full detail with `laggard run` to find the function.",
        ),
    };
    if !is_doubtful {
        cause += " The others spend the difference in MPI calls whose other side had begun, as when a \
                  large message moves only while both sides are in MPI.";
        advice = "Spread that work more evenly. Calling MPI_Test during it, or the library's progress \
                  thread, would at least let the others go on.";
    }
    Some(Finding {
        kind: "load_imbalance",
        function: function.map(|(function, _)| function.to_owned()),
        message: format!(
            "The work is uneven: the busiest rank is outside MPI for {} of the time, the average \
             rank for {}. The most work is on {}. {cause}",
            describe_share(most),
            describe_share(mean),
            laggard_model::describe_ranks(&ranks),
        ),
        advice: advice.to_owned(),
        ranks,
        seconds: crate::words::seconds(
            (most - mean) * efficiency.seconds * 1e9 * f64::from(report.run.ranks),
        ),
        ..Finding::default()
    })
}

/// `is_efficient` says that the time in MPI is small too.
pub(super) fn balanced(report: &Report, waiting: f64, is_efficient: bool) -> Finding {
    let share = describe_share(waiting / report.efficiency.total_seconds);
    let advice = match is_efficient {
        true => "To go faster, speed up the computation itself or use more ranks.",
        false => "Moving work between ranks will gain little.",
    };
    Finding {
        kind: "balanced",
        message: format!(
            "The run is balanced. Waiting takes {share} of the time, and no cause stands out."
        ),
        advice: advice.to_owned(),
        ..Finding::default()
    }
}
