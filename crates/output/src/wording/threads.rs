//! Threads that lose time: in serial code, at barriers, at locks or in the OpenMP runtime.

use laggard_analysis::blame::Manner;
use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::threads::{IdleThreads, RegionSite};
use laggard_model::{LossKind, TeamBasis};
use laggard_units::{describe_seconds, describe_share};

use super::delay::{name_ranks, when};
use super::places::{describe_place, subject};
use super::{Wording, gain};

pub(super) fn word(threads: &IdleThreads, conclusion: &Conclusion) -> Wording {
    let ranks = name_ranks(&conclusion.ranks);
    let share = describe_share(threads.share);
    let loss = describe_seconds(conclusion.seconds);
    let is_region_itself =
        threads.region.as_ref().is_some_and(|region| region.function == threads.place.function);
    let function = &threads.place.function.name;
    let work = if is_region_itself {
        format!("the parallel region in {function}")
    } else {
        function.clone()
    };
    let start = match threads.kind {
        LossKind::Serial => {
            let function = subject(&threads.place.function);
            format!(
                "{function} runs on one thread of {} on {ranks}, which causes {loss} of waiting",
                threads.threads
            )
        }
        LossKind::Uneven => {
            format!("The threads of {ranks} share {work} unevenly, which causes {loss} of waiting")
        }
        LossKind::Lock => {
            format!(
                "A critical section or lock {} {function} on {ranks} causes {loss} of waiting",
                if is_region_itself { "in" } else { "around" }
            )
        }
        LossKind::ForkJoin => {
            format!(
                "Starting and ending short parallel regions, above all in {function}, costs the threads of {ranks} {loss}"
            )
        }
        LossKind::Scheduling => {
            format!(
                "Handing out small pieces of work in {function} costs the threads of {ranks} {loss}"
            )
        }
    };
    let headline = format!("{start}{}.", gain::clause(remedy(threads.kind), conclusion));
    let mut wording = Wording::new(headline)
        .detail(format!("The threads there lose {share} of all ranks' time to it."))
        .details(parts(threads))
        .details(threads.when.and_then(when).map(str::to_owned))
        .details(
            threads.region.as_ref().map(|region| describe_region(region, threads.other_regions)),
        )
        .details(describe_place(&threads.place).filter(|_| !is_region_itself))
        .advice(advice(threads))
        .at(&threads.place);
    let region_line = threads.region.as_ref().and_then(|region| region.source.clone());
    if is_region_itself && threads.kind != LossKind::Lock || wording.source.is_none() {
        wording.source = region_line.or(wording.source);
    }
    Wording {
        spent: Some(if threads.is_overhead() { Manner::OpenMp } else { threads.manner }),
        ..wording
    }
}

/// The remedy that is priced, as the subject of "would save".
fn remedy(kind: LossKind) -> &'static str {
    match kind {
        LossKind::Serial => "sharing it among the threads",
        LossKind::Uneven => "balancing it",
        LossKind::Lock => "doing without the lock",
        LossKind::ForkJoin => "fewer and longer regions",
        LossKind::Scheduling => "larger pieces",
    }
}

fn parts(threads: &IdleThreads) -> Option<String> {
    let parts = threads.parts.iter();
    let parts: Vec<String> = parts
        .map(|(function, share)| format!("{} in {}", describe_share(*share), function.name))
        .collect();
    (!parts.is_empty()).then(|| format!("It has several parts: {}.", parts.join(", ")))
}

fn describe_region(region: &RegionSite, others: usize) -> String {
    let line = region.source.as_ref().map(|source| format!(" ({})", source.short()));
    let name =
        format!("the parallel region in {}{}", region.function.name, line.unwrap_or_default());
    let length = describe_seconds(region.mean_seconds);
    let runs = match region.forks {
        0 | 1 => format!("once, for {length}"),
        forks => format!("{forks} times, for {length} on average"),
    };
    match others {
        0 => format!("It is in {name}, which runs {runs}."),
        _ => format!(
            "It is spread over {} regions. The most is in {name}, which runs {runs}.",
            others + 1
        ),
    }
}

fn advice(threads: &IdleThreads) -> &'static str {
    let is_pool = threads.basis == TeamBasis::SampledPool;
    match threads.kind {
        LossKind::Serial
            if matches!(threads.manner, Manner::Io | Manner::Formatting | Manner::Blocked) =>
        {
            "Do this on one thread while the others go on computing, or do less of it. Or use fewer \
             threads and more ranks."
        }
        LossKind::Serial if is_pool => {
            "Hand this work to the threads too, or do it while they work. Or use fewer threads and more ranks."
        }
        LossKind::Serial if threads.region.is_some() => {
            "One thread has this work alone, as in a single or master block, and the others wait at the \
             barrier. Share it (omp for, tasks), or let them go on (nowait)."
        }
        LossKind::Serial => {
            "Put this work in a parallel region, or use fewer threads and more ranks."
        }
        LossKind::Uneven if is_pool => {
            "Give the threads equal work, or cut it into more pieces that each takes as it becomes free. \
             If it is equal, look for a lock that they share."
        }
        LossKind::Uneven => {
            "Share the work more evenly among the threads: schedule(dynamic) or schedule(guided) for a \
             loop, or more and smaller tasks. If it is even, bind the threads (OMP_PROC_BIND=true)."
        }
        LossKind::Lock => {
            "Do less under the lock: compute before taking it, and let each thread collect its own results \
             (a reduction). Or use several locks."
        }
        LossKind::ForkJoin => {
            "Move the parallel region to an outer loop, merge neighbouring ones, and drop barriers that \
             are not needed (nowait). Run short loops on one thread (an if clause). If threads sleep \
             between regions, set OMP_WAIT_POLICY=active."
        }
        LossKind::Scheduling => {
            "Use a larger chunk size, schedule(static) or schedule(guided), or fewer and larger tasks."
        }
    }
}
