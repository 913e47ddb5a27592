//! What is doubtful in a diagnosis or a comparison.

use laggard_diagnose::comparison::ComparisonNotice;
use laggard_diagnose::{Notice, ProbeCost};
use laggard_units::{describe_seconds, describe_share};

use super::{ReportNotice, analysis};
use crate::words::{count, grouped_count};

pub(crate) fn word(notice: &Notice) -> ReportNotice {
    match notice {
        Notice::Input(notice) => notice.into(),
        Notice::Analysis(notice) => analysis::word(notice),
        Notice::StallCounterStopped { host, port, other_hosts } => {
            let others = (*other_hosts > 0).then(|| {
                format!(", as have those on {}", count(*other_hosts as u64, "other host"))
            });
            ReportNotice::new(
                "stall_counter_stopped",
                format!(
                    "The stall counter of port {port} on {host} has stopped at its greatest \
                     value{}. Congestion there is neither measured nor governed until an \
                     administrator resets it.",
                    others.unwrap_or_default(),
                ),
            )
        }
        Notice::ProbeCost(cost) => probe_cost(cost),
        Notice::Gpus { unknown, hosts } => super::gpus::word(*unknown, hosts),
        Notice::PreemptedInMpi { seconds } => ReportNotice::new(
            "preempted_in_mpi",
            format!(
                "Ranks were without a CPU for {} inside MPI calls, so the time in MPI overstates \
                 the cost of communication.",
                describe_seconds(*seconds),
            ),
        ),
    }
}

fn probe_cost(cost: &ProbeCost) -> ReportNotice {
    let others = (cost.other_ranks > 0)
        .then(|| format!(", and over 5% on {}", count(cost.other_ranks as u64, "other rank")));
    let mut remedies = Vec::new();
    if !cost.is_by_calls && cost.follows_memory {
        remedies.push(
            "--no-mpi-memory, if the program often makes datatypes, windows or communicators",
        );
    }
    if !cost.is_by_calls && cost.has_team {
        remedies.push("--summary, if its parallel regions are tiny");
    }
    remedies.push("fewer and larger MPI calls, or an input with more work for each call");
    let message = format!(
        "Laggard's probe took {} of the time of rank {}, which made {}{}. That counts as neither \
         MPI nor the program, but other ranks may have waited for it. Recording is cheaper with {}.",
        describe_share(cost.share),
        cost.rank,
        grouped_count(cost.calls, "MPI call"),
        others.unwrap_or_default(),
        remedies.join("; or with "),
    );
    ReportNotice::new("probe_cost", message)
}

pub(crate) fn word_of_comparison(notice: &ComparisonNotice) -> ReportNotice {
    match notice {
        ComparisonNotice::IncompleteRun(input) => ReportNotice::new(
            "incomplete_run",
            format!(
                "{input} is incomplete. Its time covers only what it holds, and it is left out of \
                 fits."
            ),
        ),
        ComparisonNotice::DifferentPrograms(programs) => ReportNotice::new(
            "different_programs",
            format!("The runs are of different programs: {}.", programs.join(", ")),
        ),
        ComparisonNotice::OfRun { input, notice } => {
            let notice = word(notice);
            ReportNotice::new(notice.code, format!("{input}: {}", notice.message))
        }
    }
}
