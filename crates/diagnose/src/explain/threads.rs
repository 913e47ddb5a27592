//! Threads that idle, and the findings among ranks that have the same cause.
//!
//! Findings among ranks count a rank once. This step comes after all that compare their seconds, and
//! adds the threads that idle along with the main one.

use super::{Conclusion, Remark};
use crate::rules::Finding;
use crate::rules::threads::IdleThreads;

/// Threads explain a delay among ranks if their remedy saves this share of what the delay's would.
const MIN_SHARE_OF_SAVING: f64 = 0.8;
/// Time without a CPU is mentioned beside a loss of which it may be this share.
const MIN_PREEMPTED_SHARE: f64 = 0.3;
/// Idle threads are mentioned beside a delay of which they add this share.
const MIN_IDLE_SHARE: f64 = 0.05;

pub(super) fn explain(conclusions: &mut Vec<Conclusion>) {
    conclusions.iter_mut().for_each(add_idle_threads);
    let is_of_threads = |own: &mut Conclusion| matches!(own.finding, Finding::Threads(_));
    for mut conclusion in conclusions.extract_if(.., is_of_threads).collect::<Vec<_>>() {
        let Finding::Threads(threads) = conclusion.finding.clone() else { continue };
        if threads.preemption_seconds >= MIN_PREEMPTED_SHARE * conclusion.seconds {
            conclusion.remarks.push(Remark::AlsoLackedCpus);
        }
        take_over_sleeps(&mut conclusion, conclusions);
        if let Some(other) = conclusions.iter_mut().find(|other| avoids_the_work(other, &threads)) {
            other.seconds += conclusion.seconds;
            other.remarks.push(Remark::ThreadsIdleToo { seconds: conclusion.seconds });
            continue;
        }
        let delays = conclusions.extract_if(.., |other| is_due_to(other, &conclusion, &threads));
        let seconds: f64 = delays.map(|delay| delay.seconds).sum();
        if seconds > 0.0 {
            conclusion.seconds += seconds;
            conclusion.remarks.push(Remark::IncludesOtherRanks { seconds });
        }
        conclusions.push(conclusion);
    }
}

fn add_idle_threads(conclusion: &mut Conclusion) {
    let Finding::Delay(delay) = &conclusion.finding else { return };
    let seconds = delay.idle_thread_seconds;
    if seconds > MIN_IDLE_SHARE * conclusion.seconds {
        conclusion.remarks.push(Remark::ThreadsIdleToo { seconds });
    }
    conclusion.seconds += seconds;
}

/// Where sleeps stand for work, how the threads share them is what the model is to show.
fn take_over_sleeps(conclusion: &mut Conclusion, others: &mut Vec<Conclusion>) {
    let is_model = |own: &mut Conclusion| matches!(&own.finding, Finding::Unproductive(time) if time.stands_for_work);
    for sleeps in others.extract_if(.., is_model) {
        conclusion.remarks.push(Remark::AllRanksSleep { gain_seconds: sleeps.saving_seconds() });
    }
}

/// Whether another finding says that the serial code need not take its time at all, as with a sleep.
fn avoids_the_work(other: &Conclusion, threads: &IdleThreads) -> bool {
    threads.kind == laggard_model::LossKind::Serial
        && !matches!(other.finding, Finding::Delay(_) | Finding::Threads(_) | Finding::Lifetime(_))
        && other.saving_seconds() > 0.0
        && other.finding.function() == Some(&threads.place.function)
}

/// Whether ranks wait only because the threads of the late ones do not share this function's work.
fn is_due_to(other: &Conclusion, conclusion: &Conclusion, threads: &IdleThreads) -> bool {
    let Finding::Delay(delay) = &other.finding else { return false };
    let function = &delay.place.function;
    let is_same = *function == threads.place.function
        || threads.region.as_ref().is_some_and(|region| region.function == *function);
    is_same
        && other.ranks.iter().all(|&rank| conclusion.has_rank(rank))
        && conclusion.saving_seconds() >= MIN_SHARE_OF_SAVING * other.saving_seconds()
}
