//! A cause of waiting: a function, or time without a CPU.

use laggard_analysis::blame::Manner;
use laggard_diagnose::code::FunctionKind;
use laggard_diagnose::rules::delay::Delay;
use laggard_diagnose::rules::preemption::Preemption;
use laggard_diagnose::{Conclusion, Impact, Pattern, Symptoms};
use laggard_model::describe_ranks;
use laggard_predict::{Saving, SavingBasis};
use laggard_units::{describe_seconds, describe_share};

use super::places::describe_site;
use super::{Topic, Wording};
use crate::words::capitalise;

/// Ranks that make more ranges than this are only counted, to keep the headline short.
const MAX_RANK_RANGES: usize = 6;
/// A smaller share of the waiting that is passed on is not worth a mention.
const MIN_PASSED_ON_SHARE: f64 = 0.2;
/// From this share on, it is "nearly all" that is passed on.
const NEARLY_ALL_SHARE: f64 = 0.95;
/// Above this share, the time is simply said to be spent in one manner.
const ONE_MANNER_SHARE: f64 = 0.9;

pub(super) fn word(delay: &Delay, conclusion: &Conclusion) -> Wording {
    let subject = match delay.function.kind {
        FunctionKind::Unsampled => capitalise(&delay.function.name),
        _ => delay.function.name.clone(),
    };
    let saving = delay.saving.map(|saving| format!("; {}", describe_saving(saving)));
    let cost = cost(&delay.impact, conclusion);
    let wording = Wording::new(format!("{subject} {cost}{}.", saving.unwrap_or_default()))
        .details(place(delay))
        .source(delay.source.as_ref())
        .topic(Topic::Delay)
        .naming([&delay.function])
        .naming(&delay.caller);
    Wording { saving: delay.saving, ..with_impact(wording, &delay.impact) }
}

pub(super) fn word_preemption(preemption: &Preemption, conclusion: &Conclusion) -> Wording {
    let wording = match preemption {
        Preemption::BetweenCalls(impact) => {
            let headline = format!("Time without a CPU {}.", cost(impact, conclusion));
            with_impact(Wording::new(headline), impact)
        }
        Preemption::PartlyInMpi => Wording::new(format!(
            "Time without a CPU on {}, in part inside MPI calls, causes {} of waiting.",
            describe_ranks(&conclusion.ranks),
            describe_seconds(conclusion.seconds),
        ))
        .advice("Give each rank a core of its own, and look for other processes on the node."),
    };
    Wording { spent: Some(Manner::Preempted), topic: Topic::CpuContention, ..wording }
}

/// "on rank 3 causes 2 s of waiting (25% of all ranks' time)".
fn cost(impact: &Impact, conclusion: &Conclusion) -> String {
    format!(
        "on {} causes {} of waiting ({} of all ranks' time)",
        name_ranks(&conclusion.ranks),
        describe_seconds(conclusion.seconds),
        describe_share(impact.share)
    )
}

fn describe_saving(saving: Saving) -> String {
    if saving.is_negligible {
        return "balancing this alone would save next to no run time".to_owned();
    }
    let bound = if saving.basis == SavingBasis::CriticalPath { ", at most" } else { "" };
    let time = describe_seconds(saving.seconds);
    format!("balancing this would save about {time} of run time{bound}")
}

fn place(delay: &Delay) -> Option<String> {
    match (&delay.source, &delay.caller) {
        (Some(source), Some(caller)) => {
            Some(format!("It is at {}, called from {}.", source.short(), caller.name))
        }
        (Some(source), None) => Some(format!("It is at {}.", source.short())),
        (None, Some(caller)) => Some(format!("It is called from {}.", caller.name)),
        (None, None) => None,
    }
}

fn with_impact(wording: Wording, impact: &Impact) -> Wording {
    let mut wording = wording.details(manner(impact)).detail(pattern(impact));
    if impact.is_below_resolution {
        wording = wording.detail(
            "The steps differ by too little for samples to tell, so the cause may be another \
             function between the same MPI calls.",
        );
    }
    if let Some(symptoms) = &impact.symptoms {
        let sites = symptoms.sites.iter().chain(&symptoms.passed_on_to);
        wording = wording.detail(describe_symptoms(symptoms)).naming(sites.flat_map(|s| &s.caller));
    }
    Wording { spent: Some(impact.manner), ..wording.advice(advice(impact)) }
}

fn manner(impact: &Impact) -> Option<String> {
    let doing = match impact.manner {
        Manner::Computing => return None,
        Manner::Unsampled => {
            return Some("There were too few samples to name the function.".into());
        }
        Manner::Preempted => return Some("The rank was ready to run, but was preempted.".into()),
        Manner::Io => "reading or writing files (I/O)",
        Manner::Sleeping => "sleeping",
        Manner::Blocked => "blocked off the CPU (sleeping, or waiting for I/O or a lock)",
        Manner::Kernel => "in the kernel (system calls, I/O or page faults)",
        Manner::Gpu => "waiting for the GPU",
        Manner::Mpi => "in the MPI library's own work, such as moving data",
        Manner::OpenMp => "in the OpenMP runtime",
    };
    Some(if impact.manner_share > ONE_MANNER_SHARE {
        format!("The time is spent {doing}.")
    } else {
        format!("{} of the time is spent {doing}.", describe_share(impact.manner_share))
    })
}

fn pattern(impact: &Impact) -> String {
    let own = describe_seconds(impact.own_seconds);
    match (impact.pattern, impact.others_seconds) {
        (Pattern::SerialRegion, _) => "It runs on one thread while the others idle.".into(),
        (Pattern::UnevenThreads, _) => "Some threads take longer over it than others.".into(),
        (_, Some(0.0)) => format!("It takes {own} there and no time elsewhere."),
        (Pattern::Steady, others) => format!(
            "It takes {own} there, against {} on the average other rank.",
            describe_seconds(others.unwrap_or(0.0))
        ),
        (Pattern::Moving, _) => format!(
            "The imbalance moves from rank to rank: each spends about {own} on it in all, but at \
             different times."
        ),
        (Pattern::BadlyTimed, _) => format!(
            "It takes {own} there, little or no more than elsewhere, but while others wait."
        ),
    }
}

fn describe_symptoms(symptoms: &Symptoms) -> String {
    let sites: Vec<String> = symptoms.sites.iter().map(describe_site).collect();
    let passed_on = match &symptoms.passed_on_to {
        Some(site) => format!("passed on through other waits, mostly to {}", describe_site(site)),
        None => "passed on through other waits".to_owned(),
    };
    let spread = match symptoms.passed_on_share {
        NEARLY_ALL_SHARE.. => format!("; nearly all of it is {passed_on}"),
        share @ MIN_PASSED_ON_SHARE.. => {
            format!("; {} of it is {passed_on}", describe_share(share))
        }
        _ => String::new(),
    };
    let ranks = name_ranks(&symptoms.ranks);
    format!("The waiting shows up at {}, on {ranks}{spread}.", sites.join(" and "))
}

fn name_ranks(ranks: &[u32]) -> String {
    let ranges = ranks.chunk_by(|a, b| a + 1 == *b).count();
    if ranges > MAX_RANK_RANGES { format!("{} ranks", ranks.len()) } else { describe_ranks(ranks) }
}

fn advice(impact: &Impact) -> &'static str {
    match impact.manner {
        Manner::Computing => advice_on_computing(impact.pattern),
        Manner::Io => {
            "Read or write less, or less often; share the I/O among the ranks (MPI-IO, parallel \
             HDF5); or move it to a background thread or a faster file system."
        }
        Manner::Sleeping => "Remove or shorten the sleep, or send what the others need before it.",
        Manner::Blocked => {
            "Look for a sleep, file I/O or a lock there. Remove it, do it less often, or move it \
             to a background thread."
        }
        Manner::Kernel => {
            "Look for file I/O, many small system calls, or memory that is allocated and touched \
             again and again. Buffer the output and reuse the memory."
        }
        Manner::Gpu => {
            "Balance the work among the GPUs, check that ranks do not share one, or communicate \
             while it runs."
        }
        Manner::Mpi => {
            "The call itself holds up other ranks. Send fewer or smaller messages there, spread \
             them more evenly over the ranks, or serve first the ranks that wait."
        }
        Manner::OpenMp => {
            "Use fewer and larger parallel regions, and bind each thread to its own core."
        }
        Manner::Unsampled => {
            "Look at the code between these calls, or record a longer run so that it gets more \
             samples."
        }
        Manner::Preempted => {
            "Give each rank a core of its own: run no more ranks and threads than cores, check the \
             launcher's binding, and look for other processes on the node."
        }
    }
}

fn advice_on_computing(pattern: Pattern) -> &'static str {
    match pattern {
        Pattern::SerialRegion => {
            "Put this work in a parallel region, or use fewer threads and more ranks."
        }
        Pattern::UnevenThreads => {
            "Share the loop's work more evenly among the threads, as with schedule(dynamic)."
        }
        Pattern::Steady => {
            "Spread this work more evenly over the ranks (change the decomposition, or turn on the \
             program's load balancing), or make the function faster."
        }
        Pattern::Moving => {
            "A fixed redistribution will not help. Balance the work within each step, or \
             synchronise less often (non-blocking calls, fewer collectives) so that it evens out."
        }
        Pattern::BadlyTimed => {
            "Send what the others need before this work, or give them something to do meanwhile."
        }
    }
}
