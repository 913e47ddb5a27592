//! Where a replay may not do what the program would.

use laggard_model::{
    Completes, Ending, MpiFunction, Nanos, PathId, Process, Rank, RegionKind, Run,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{FRUITLESS, Graph, Lane};
use crate::notice::Notice;
use crate::threads::{CallRole, Threads};

/// The search for a pattern among senders costs the square of their number, so it stops here.
const MAX_SEARCHED_RECEIVES: usize = 4_096;
/// Work between polls matters once it is a lane's time over this.
const LANE_TO_POLLED_WORK_RATIO: Nanos = 20;

/// Where any replay of a run is doubtful. `of_matching` is what matching found.
pub(crate) fn of_run(
    threads: &Threads,
    graph: &Graph,
    of_matching: &[laggard_analysis::Notice],
) -> Vec<Notice> {
    let run = threads.run;
    let mut notices = Vec::new();
    if is_incomplete(threads) || of_matching.iter().any(|notice| notice.hides_dependencies()) {
        notices.push(Notice::IncompleteInput);
    }
    if let Some(ranks) = ranks_where(run, has_racing_wildcards) {
        notices.push(Notice::RacingWildcards(ranks));
    } else if let Some(ranks) = ranks_where(run, has_irregular_senders) {
        notices.push(Notice::IrregularSenders(ranks));
    }
    let takes_first = |function: MpiFunction| function.completes() == Some(Completes::First);
    if let Some(ranks) = ranks_where(run, |process| calls(run, process, takes_first)) {
        notices.push(Notice::CompletionOrder(ranks));
    }
    if graph.lanes.iter().any(|lane| works_between_polls(threads, graph, lane)) {
        notices.push(Notice::WorkBetweenPolls);
    }
    if run.processes.iter().any(|process| calls(run, process, MpiFunction::is_passive_one_sided)) {
        notices.push(Notice::OneSided);
    }
    if let Some(ranks) = ranks_where(run, has_communicating_threads) {
        notices.push(Notice::CommunicatingThreads(ranks));
    }
    let of_input = run.notices.iter().filter(|notice| notice.bears_on_replay());
    notices.extend(of_input.cloned().map(Notice::Input));
    notices.extend(of_matching.iter().copied().map(Notice::Analysis));
    notices
}

/// `None` if it holds on no rank.
fn ranks_where(run: &Run, holds: impl Fn(&Process) -> bool) -> Option<Vec<u32>> {
    let processes = run.processes.iter().filter(|process| holds(process));
    let ranks: Vec<_> = processes.map(|process| process.rank.0).collect();
    (!ranks.is_empty()).then_some(ranks)
}

/// Whether a rank called any such function.
fn calls(run: &Run, process: &Process, is_such: impl Fn(MpiFunction) -> bool) -> bool {
    let made = process.calls.iter().filter(|calls| calls.count > 0);
    made.filter_map(|calls| run.tree.region_mpi_function(calls.function)).any(is_such)
}

fn is_incomplete(threads: &Threads) -> bool {
    let run = threads.run;
    !run.complete
        || run.processes.iter().any(|process| process.ending != Ending::Finished)
        || run.processes.iter().any(|process| !process.undetailed.is_empty())
        || run.notices.iter().any(|notice| notice.hides_dependencies())
        || has_unrecorded_time(threads)
}

fn works_between_polls(threads: &Threads, graph: &Graph, lane: &Lane) -> bool {
    let timeline = threads.get(lane.thread).timeline;
    let fruitless_polls = lane.steps.clone().filter(|&node| {
        let step = graph.step(node);
        step.is(FRUITLESS) && threads.role(timeline, step.segment) == CallRole::Poll
    });
    let work: Nanos = fruitless_polls.map(|poll| graph.recorded_work(poll + 1)).sum();
    let length = graph.step(lane.last_step()).leave - graph.step(lane.steps.start).enter;
    work > length / LANE_TO_POLLED_WORK_RATIO
}

/// Whether a thread other than the main one communicates, and is in no OpenMP team.
fn has_communicating_threads(process: &Process) -> bool {
    process.threads[1..].iter().any(|thread| {
        thread.team_events.is_empty()
            && thread.sends.len() + thread.receives.len() + thread.collectives.len() > 0
    })
}

fn has_unrecorded_time(threads: &Threads) -> bool {
    let is_unrecorded = |path| threads.run.tree.kind(path) == RegionKind::Unrecorded;
    let mut activities = threads.all.iter().flat_map(|thread| &thread.timeline.activities);
    // The tree is far quicker to search, and mostly has no such path.
    (0..threads.run.tree.path_count() as u32).map(PathId).any(is_unrecorded)
        && activities.any(|activity| activity.path().is_ok_and(is_unrecorded))
}

/// Whether a receive from any source would have suited the messages of more than one rank.
fn has_racing_wildcards(process: &Process) -> bool {
    let wildcards: FxHashSet<_> = process.wildcards.iter().flatten().copied().collect();
    let mut senders = FxHashMap::default();
    !wildcards.is_empty()
        && process.threads.iter().flat_map(|thread| &thread.receives).any(|receive| {
            let envelope = receive.envelope;
            let patterns = [(envelope.comm, None), (envelope.comm, Some(envelope.tag))];
            let mut patterns = patterns.into_iter().filter(|pattern| wildcards.contains(pattern));
            patterns
                .any(|pattern| *senders.entry(pattern).or_insert(envelope.peer) != envelope.peer)
        })
}

/// For input that does not mark wildcards: whether some call takes messages from several ranks,
/// again and again, in an order that never repeats.
fn has_irregular_senders(process: &Process) -> bool {
    process.wildcards.is_none()
        && process.threads.iter().any(|thread| {
            let mut by_site = FxHashMap::<_, Vec<_>>::default();
            for receive in thread.receives.iter().take(MAX_SEARCHED_RECEIVES) {
                let site = (thread.activities[receive.start.index()], receive.envelope.comm);
                by_site.entry(site).or_default().push(receive.envelope.peer);
            }
            by_site.into_values().any(is_irregular)
        })
}

fn is_irregular(mut senders: Vec<Rank>) -> bool {
    senders.dedup();
    let distinct = senders.iter().collect::<FxHashSet<_>>().len();
    let repeats = |period: usize| senders[period..] == senders[..senders.len() - period];
    senders.len() > 2 * distinct && !(1..=senders.len() / 2).any(repeats)
}
