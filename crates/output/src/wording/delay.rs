//! A cause of waiting: a function, or time without a CPU.

use laggard_analysis::blame::Manner;
use laggard_diagnose::rules::delay::Delay;
use laggard_diagnose::rules::preemption::Preemption;
use laggard_diagnose::{Advice, Conclusion, Impact, Nature, Symptoms, When};
use laggard_model::describe_ranks;
use laggard_units::{describe_seconds, describe_share};

use super::places::{describe_place, describe_site, subject};
use super::{Topic, Wording, advice, gain, python};

/// Ranks that make more ranges than this are only counted, to keep the headline short.
const MAX_RANK_RANGES: usize = 6;
/// A smaller share of the waiting that is passed on is not worth a mention.
const MIN_PASSED_ON_SHARE: f64 = 0.2;
/// From this share on, it is "nearly all" that is passed on.
const NEARLY_ALL_SHARE: f64 = 0.95;
/// From this share of a cause on, its function stands for it without more words.
const ONE_FUNCTION_SHARE: f64 = 0.85;
/// Above this share, the time is simply said to be spent in one manner.
const ONE_MANNER_SHARE: f64 = 0.9;

pub(super) fn word(delay: &Delay, conclusion: &Conclusion) -> Wording {
    let Delay { place, impact, .. } = delay;
    let remedy = advice::remedy(delay.advice);
    let gain = gain::clause(remedy, conclusion);
    let function = &place.function.name;
    let is_one_function = delay.function_share >= ONE_FUNCTION_SHARE;
    let headline = if let Manner::Python(overhead) = impact.manner {
        let place = if is_one_function { "in" } else { "above all in" };
        let cost = cost(impact, conclusion);
        format!("{}, {place} {function}, {cost}{gain}.", python::subject(overhead))
    } else if is_one_function && delay.nature != Nature::WholeRank {
        format!("{} {}{gain}.", subject(&place.function), cost(impact, conclusion))
    } else {
        format!(
            "More work {} on {}, {} {function}, causes {} of waiting ({} of all ranks' time){gain}.",
            if delay.nature == Nature::WholeRank { "throughout" } else { "in several functions" },
            name_ranks(&conclusion.ranks),
            if is_one_function { "under" } else { "above all in" },
            describe_seconds(conclusion.seconds),
            describe_share(impact.share),
        )
    };
    let wording = Wording::new(headline)
        .detail(nature(delay))
        .details(when(delay.when).map(str::to_owned))
        .details(manner(impact))
        .details(describe_place(place))
        .advice(advice::for_delay(delay, conclusion))
        .at(place)
        .topic(Topic::Delay);
    with_symptoms(wording, impact)
}

pub(super) fn word_preemption(preemption: &Preemption, conclusion: &Conclusion) -> Wording {
    let wording = match preemption {
        Preemption::BetweenCalls(impact) => {
            let headline = format!("Time without a CPU {}.", cost(impact, conclusion));
            with_symptoms(Wording::new(headline).details(manner(impact)), impact)
        }
        Preemption::PartlyInMpi => Wording::new(format!(
            "Time without a CPU on {}, in part inside MPI calls, causes {} of waiting.",
            describe_ranks(&conclusion.ranks),
            describe_seconds(conclusion.seconds),
        )),
    };
    let wording = wording.advice(advice::PROVIDE_CPUS);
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

fn with_symptoms(mut wording: Wording, impact: &Impact) -> Wording {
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
    Wording { spent: Some(impact.manner), ..wording }
}

fn manner(impact: &Impact) -> Option<String> {
    let doing = match impact.manner {
        Manner::Computing => return None,
        Manner::Unsampled => {
            return Some("There were too few samples to name the function.".into());
        }
        Manner::Preempted => return Some("The rank was ready to run, but was preempted.".into()),
        Manner::Io => "reading or writing files (I/O)",
        Manner::Formatting => "formatting text on the CPU",
        Manner::Sleeping => "sleeping",
        Manner::Blocked => "blocked off the CPU (sleeping, or waiting for I/O or a lock)",
        Manner::Kernel => "in the kernel (page faults or system calls)",
        Manner::Gpu => "waiting for the GPU",
        Manner::Mpi => "in the MPI library's own work, such as moving data",
        Manner::OpenMp => "in the OpenMP runtime",
        // The headline has said it.
        Manner::Python(_) if impact.manner_share > ONE_MANNER_SHARE => return None,
        Manner::Python(overhead) => python::doing(overhead),
    };
    Some(if impact.manner_share > ONE_MANNER_SHARE {
        format!("The time is spent {doing}.")
    } else {
        format!("{} of the time is spent {doing}.", describe_share(impact.manner_share))
    })
}

fn nature(delay: &Delay) -> String {
    let own = describe_seconds(delay.impact.own_seconds);
    let others = delay.impact.others_seconds.map(describe_seconds);
    let against = others.map(|others| format!(", against {others} on the average other rank"));
    let against = against.unwrap_or_default();
    match delay.nature {
        _ if delay.advice == Advice::UseThreads => {
            "It runs on one thread while the others idle.".into()
        }
        _ if delay.advice == Advice::BalanceThreads => {
            "Some threads take longer over it than others.".into()
        }
        _ if delay.advice == Advice::LongestTaskFirst => {
            "One long task starts late, and the other ranks have run out of tasks.".into()
        }
        _ if delay.advice == Advice::StopTakingTurns => {
            format!("The ranks have equal work, about {own} each, but take turns at it.")
        }
        Nature::Uneven => format!("It takes {own} there{against}."),
        Nature::WholeRank => format!(
            "All functions are longer there by about the same factor, so the cause is the rank: its \
             work takes {own}{against}."
        ),
        Nature::Moving => format!(
            "The imbalance moves from rank to rank: each spends about {own} on it in all, but at \
             different times."
        ),
        Nature::Serial => format!("It runs only there, for {own}, while the other ranks idle."),
        Nature::Role => format!(
            "It takes {own} there. The ranks that wait have another role, with other functions and \
             less to do."
        ),
        Nature::Order => {
            format!("It takes {own} there, while others wait for what is sent after it.")
        }
    }
}

/// Nothing is said of a cause that acts evenly throughout.
pub(super) fn when(when: When) -> Option<&'static str> {
    match when {
        When::Steady => None,
        When::Growing => Some("It grows as the run goes on."),
        When::Shrinking => Some("It shrinks as the run goes on."),
        When::Once => Some("It happens once, and so matters less in a longer run."),
        When::Periodic => Some("It is periodic, and comes only every few steps."),
        When::Phase => Some("It is confined to one phase of the run."),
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

pub(super) fn name_ranks(ranks: &[u32]) -> String {
    let ranges = ranks.chunk_by(|a, b| a + 1 == *b).count();
    if ranges > MAX_RANK_RANGES { format!("{} ranks", ranks.len()) } else { describe_ranks(ranks) }
}
