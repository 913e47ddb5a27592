//! What is amiss in the ranks' events, and the notices that say so.

use std::collections::BTreeSet;

use laggard_model::{CallTree, Notice, RegionId, describe_ranks};
use laggard_workers::Workers;

use super::rank::LoadedRank;

macro_rules! problems {
    ($($name:ident $code:literal $message:literal)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum Problem { $($name),* }

        /// Each with its code and its message, in which the names in braces are filled in.
        const WORDS: &[(Problem, &str, &str)] = &[$((Problem::$name, $code, $message)),*];
    };
}

problems! {
    MissingRank "missing_ranks"
        "The events of {ranks} are missing or unreadable. Waiting for them is not counted, and a \
         cause among them cannot be found. {fault}"
    MissingThread "missing_threads"
        "Threads of {ranks} are missing or unreadable ({count} in all). Their calls and the \
         waiting for them are not counted. {fault}"
    Truncated "truncated"
        "The events of {ranks} end early. Calls and waiting after that point are not counted. \
         {fault}"
    NoLocalDefinitions "missing_local_definitions"
        "The local definitions of {ranks} are missing or unreadable, so function names and times \
         may be wrong there. {fault}"
    NoFinalize "no_finalize"
        "The trace does not show MPI_Finalize on {ranks}, so the run may have gone on after its \
         last event."
    Paused "measurement_paused"
        "Measurement was switched off for part of the run on {ranks}. Calls and waiting in that \
         time are not counted."
    Unbalanced "unbalanced_regions"
        "Enter and leave records do not pair up on {ranks} ({count} in all). Time near them may \
         be booked on the wrong call path."
    Backwards "time_runs_backwards"
        "Timestamps run backwards on {ranks} ({count} in all), which points to a damaged file. \
         Times near them are wrong."
    Undefined "undefined_references"
        "Records on {ranks} name a function, a communicator or a peer that the trace does not \
         define ({count} in all). Such communication is left out."
    UnknownRecords "unknown_records"
        "Records of kinds that OTF2 3.0 does not have were skipped on {ranks} ({count} in all). \
         Waiting that only they describe is not found."
    Uncompleted "requests_not_completed"
        "The trace has no completion for non-blocking receives or collectives on {ranks} ({count} \
         in all). Waiting for them, in MPI_Wait and the like, is not found, so the real waiting \
         may be far longer. `laggard run` records them."
    CompletedElsewhere "sends_completed_elsewhere"
        "Sends on {ranks} were completed by a thread that did not start them ({count} in all). \
         Their waiting for a late receiver is not found."
    OutsideCall "communication_outside_calls"
        "Communication on {ranks} is recorded outside any MPI call ({count} in all), so the \
         waiting in it is not found."
    Doubtful "doubtful_pairs"
        "Some messages or collectives on {ranks} are not in the trace, so later ones ({count} in \
         all) cannot be paired with certainty and are left out."
    Unchecked "doubtful_pairs"
        "Some messages or collectives on {ranks} may not be in the trace, which would pair later \
         ones wrongly and give false waiting. Leave out --to to have that checked."
    Flushed "buffer_flushed"
        "The tracer stopped {ranks} to write its buffer, for {seconds} s in all. That can show as a \
         delay in whichever function was running. Record with a larger buffer \
         (SCOREP_TOTAL_MEMORY) or with a filter."
}

impl Problem {
    /// These mean that the input does not hold the whole run.
    pub(super) const LOSE_EVENTS: &[Problem] =
        &[Problem::MissingRank, Problem::MissingThread, Problem::Truncated];
}

/// How much of each problem one rank has. Most have none, and then take no memory.
#[derive(Default)]
pub(super) struct Problems(Vec<(Problem, u64)>);

impl Problems {
    #[cold]
    pub(super) fn add(&mut self, problem: Problem, amount: u64) {
        match self.0.iter_mut().find(|(known, _)| *known == problem) {
            Some((_, sum)) => *sum = sum.saturating_add(amount),
            None if amount > 0 => self.0.push((problem, amount)),
            None => {}
        }
    }

    pub(super) fn any(&self, problems: &[Problem]) -> bool {
        self.0.iter().any(|(problem, _)| problems.contains(problem))
    }
}

pub(super) fn notices(ranks: &[LoadedRank], tree: &CallTree, workers: &Workers) -> Vec<Notice> {
    let notice = |&(problem, code, message): &(Problem, &'static str, &str)| {
        let affected = ranks.iter().filter(|rank| rank.problems.any(&[problem]));
        let numbers: Vec<u32> = affected.clone().map(|rank| rank.process.rank.0).collect();
        let amounts = affected.clone().flat_map(|rank| &rank.problems.0);
        let count = amounts.filter(|a| a.0 == problem).fold(0, |sum, a| a.1.saturating_add(sum));
        let fault = affected.clone().find_map(|rank| Some(format!(" {}.", rank.fault.as_ref()?)));
        let (counts, faults): (Vec<u64>, Vec<_>) =
            workers.all_gather((count, fault)).into_iter().unzip();
        let count = Some(counts.into_iter().fold(0, u64::saturating_add)).filter(|&n| n > 0)?;
        let message = message
            .replace("{ranks}", &describe_ranks(&workers.gather(numbers)))
            .replace("{count}", &count.to_string())
            .replace("{seconds}", &format!("{:.6}", count as f64 * 1e-9))
            .replace(" {fault}", &faults.into_iter().flatten().next().unwrap_or_default());
        Some(Notice::new(code, message))
    };
    let mut notices: Vec<_> = WORDS.iter().filter_map(notice).collect();
    notices.extend(calls_without_records(ranks, tree, workers));
    notices
}

/// A single call may have no record for a good reason, such as a peer of `MPI_PROC_NULL`. A
/// function that has none anywhere is one that the tracer does not follow.
fn calls_without_records(
    ranks: &[LoadedRank],
    tree: &CallTree,
    workers: &Workers,
) -> Option<Notice> {
    // The regions of MPI's functions have the same ids in every process.
    let of_all = |own: BTreeSet<RegionId>| workers.all_gather(own).into_iter().flatten();
    let bare = ranks.iter().flat_map(|rank| &rank.without_records).copied().collect();
    let mut never: BTreeSet<_> = of_all(bare).collect();
    let mut followed = BTreeSet::new();
    for rank in ranks.iter().filter(|_| !never.is_empty()) {
        let functions = rank.process.calls.iter().map(|call| call.function);
        followed.extend(functions.filter(|function| !rank.without_records.contains(function)));
    }
    of_all(followed).for_each(|function| _ = never.remove(&function));
    let names: BTreeSet<_> = never.into_iter().map(|region| tree.region_name(region)).collect();
    let message = format!(
        "The trace does not say with whom these calls communicate: {}. Their time is counted, but \
         waiting in them or for them is not found. `laggard run` records them.",
        names.iter().take(20).copied().collect::<Vec<_>>().join(", ")
    );
    (!names.is_empty()).then(|| Notice::new("calls_without_records", message))
}
