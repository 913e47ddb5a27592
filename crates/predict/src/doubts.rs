//! Where a replay may not do what the program would.

use laggard_model::{Ending, Nanos, Process, RegionKind, describe_ranks};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Replay;
use super::graph::{Cargo, Graph, Hop, IN_VAIN, Lane, Node};
use super::lanes::{Sort, Threads};
use super::network::Network;
use super::timing::recorded_work;
use crate::Notice;

/// So many receives of a thread are searched for a pattern among their senders.
const MOST_RECEIVES: usize = 4_096;
/// From this size on, a message spends time on a link that matters beside a latency.
const LARGE: f32 = 16_384.0;

/// `found` are the notices of matching.
pub(super) fn find(
    threads: &Threads,
    graph: &Graph,
    found: &[laggard_analysis::Notice],
) -> Vec<Notice> {
    let run = threads.run;
    let mut notices = Vec::new();
    let mut say = |code, message: String| notices.push(Notice::Worded { code, message });
    let ranks = |test: &dyn Fn(&Process) -> bool| {
        let ranks: Vec<_> =
            run.processes.iter().filter(|process| test(process)).map(|p| p.rank.0).collect();
        (!ranks.is_empty()).then(|| describe_ranks(&ranks))
    };
    let calls = |process: &Process, names: &[&str]| {
        process
            .calls
            .iter()
            .any(|calls| calls.count > 0 && names.contains(&run.tree.region_name(calls.function)))
    };

    let is_cut = !run.complete || run.processes.iter().any(|p| p.ending != Ending::Finished);
    let mut paths = (0..run.tree.path_count() as u32).map(laggard_model::PathId);
    let has_holes = run.notices.iter().any(|notice| notice.hides_dependencies())
        || found.iter().any(|notice| notice.hides_dependencies())
        || run.processes.iter().any(|process| !process.undetailed.is_empty())
        || paths.any(|path| run.tree.kind(path) == RegionKind::Unrecorded)
            && has_unrecorded_time(threads);
    if is_cut || has_holes {
        let message = "The input is incomplete, so the prediction is unsound: it covers only what was \
                       recorded, and calls whose other side is missing keep their recorded time.";
        say("incomplete_input", message.into());
    }
    if let Some(ranks) = ranks(&has_racing_wildcards) {
        say(
            "wildcard_receives",
            format!(
                "Wildcard receives (MPI_ANY_SOURCE) on {ranks} could match other messages after a \
             change. The replay keeps the recorded matches, so the prediction may be unsound."
            ),
        );
    } else if let Some(ranks) = ranks(&has_irregular_senders) {
        say(
            "wildcard_receives",
            format!(
                "The trace does not say which receives were wildcards (MPI_ANY_SOURCE), but on {ranks} \
             the senders follow no pattern. The replay keeps the recorded matches, so the \
             prediction may be unsound."
            ),
        );
    }
    let any = ["MPI_Waitany", "MPI_Waitsome", "MPI_Testany", "MPI_Testsome"];
    if let Some(ranks) = ranks(&|process| calls(process, &any)) {
        say(
            "completion_order",
            format!(
                "On {ranks}, calls like MPI_Waitany take whichever request ends first. The replay keeps \
             the recorded order, which can overstate the run time."
            ),
        );
    }
    let polls_in_vain = |&step: &Node| {
        let step = graph.step(step);
        let timeline = threads.get(graph.lanes[step.lane as usize].thread).timeline;
        step.is(IN_VAIN) && threads.sort(timeline, step.segment) == Sort::Poll
    };
    let works_between_polls = |lane: &Lane| {
        let work: Nanos = lane
            .steps
            .clone()
            .filter(polls_in_vain)
            .map(|step| recorded_work(graph, step + 1))
            .sum();
        work > (graph.step(lane.steps.end - 1).leave - graph.step(lane.steps.start).enter) / 20
    };
    if graph.lanes.iter().any(works_between_polls) {
        let message = "The program works between tests for messages. That work keeps its length, \
                       which is wrong if it only fills the time until they come.";
        say("polling", message.into());
    }
    let one_sided = [
        "MPI_Put",
        "MPI_Get",
        "MPI_Accumulate",
        "MPI_Rput",
        "MPI_Rget",
        "MPI_Win_lock",
        "MPI_Win_lock_all",
        "MPI_Fetch_and_op",
    ];
    if ranks(&|process| calls(process, &one_sided)).is_some() {
        let message = "One-sided transfers and locks keep their recorded time, so the prediction is \
                       unsound for them. Only fences and epochs are replayed.";
        say("one_sided", message.into());
    }
    let communicates = |thread: &&laggard_model::Timeline| {
        thread.team_events.is_empty()
            && thread.sends.len() + thread.receives.len() + thread.collectives.len() > 0
    };
    if let Some(ranks) =
        ranks(&|process| process.threads[1..].iter().any(|thread| communicates(&thread)))
    {
        say(
            "threads",
            format!(
                "Several threads communicate on {ranks}, and the input does not say how they wait for \
             one another. The prediction may be unsound."
            ),
        );
    }
    let of_input = run.notices.iter().filter(|notice| notice.bears_on_replay());
    notices.extend(of_input.cloned().map(Notice::Input));
    notices.extend(found.iter().copied().map(Notice::Analysis));
    notices
}

fn has_unrecorded_time(threads: &Threads) -> bool {
    let is_unrecorded = |path| threads.run.tree.kind(path) == RegionKind::Unrecorded;
    let mut activities = threads.all.iter().flat_map(|thread| &thread.timeline.activities);
    activities.any(|activity| activity.path().is_ok_and(is_unrecorded))
}

/// Whether a receive from any source would have suited the messages of more than one rank.
fn has_racing_wildcards(process: &Process) -> bool {
    let wildcards: FxHashSet<_> = process.wildcards.iter().flatten().copied().collect();
    let mut senders = FxHashMap::default();
    !wildcards.is_empty()
        && process.threads.iter().flat_map(|thread| &thread.receives).any(|receive| {
            let envelope = receive.envelope;
            let sorts = [(envelope.comm, None), (envelope.comm, Some(envelope.tag))];
            let mut sorts = sorts.into_iter().filter(|sort| wildcards.contains(sort));
            sorts.any(|sort| *senders.entry(sort).or_insert(envelope.peer) != envelope.peer)
        })
}

/// For input that does not mark wildcards: whether some call takes messages from several ranks,
/// again and again, in an order that never repeats.
fn has_irregular_senders(process: &Process) -> bool {
    process.wildcards.is_none()
        && process.threads.iter().any(|thread| {
            let mut by_site = FxHashMap::<_, Vec<_>>::default();
            for receive in thread.receives.iter().take(MOST_RECEIVES) {
                let site = (thread.activities[receive.start.index()], receive.envelope.comm);
                by_site.entry(site).or_default().push(receive.envelope.peer);
            }
            by_site.into_values().any(|mut senders| {
                senders.dedup();
                let distinct = senders.iter().collect::<FxHashSet<_>>().len();
                let repeats =
                    |period: usize| senders[period..] == senders[..senders.len() - period];
                senders.len() > 2 * distinct && !(1..=senders.len() / 2).any(repeats)
            })
        })
}

/// Where a replay on this network is doubtful.
pub(super) fn of_network(replay: &Replay, network: &Network) -> Vec<Notice> {
    let mut notices = Vec::new();
    let is_slower = network.latency > replay.fit.network.latency;
    if is_slower && network.per_byte == 0.0 && replay.graph.hops.iter().any(is_large) {
        notices.push(Notice::Worded {
                code: "bandwidth_unknown",
                message: "No call waited for a large message, so their time on the link is not known \
                          and counts as none. The job may hide less latency than predicted; give the \
                          link's rate with --bandwidth."
                    .into(),
            });
    }
    let is_narrower = network.per_byte > 1.5 * replay.fit.network.per_byte;
    if is_narrower && replay.protocol.is_tcp && has_crossing_data(&replay.graph) {
        notices.push(Notice::Worded {
            code: "crossing_messages",
            message: "Ranks send each other large messages over TCP. Where those cross on a full \
                          link, a handshake can get behind the data, so that they take up to twice \
                          as long as predicted."
                .into(),
        });
    }
    notices
}

fn is_large(hop: &Hop) -> bool {
    matches!(*hop, Hop::Flight { bytes, .. } | Hop::Rounds { bytes, .. } if bytes >= LARGE)
}

/// Whether some route and its way back both carry data after a handshake.
fn has_crossing_data(graph: &Graph) -> bool {
    let mut is_used = vec![false; graph.routes.len()];
    for hop in &graph.hops {
        if let Hop::Flight { route, cargo: Cargo::Data, .. } = *hop {
            is_used[route as usize] = true;
        }
    }
    is_used.chunks(2).any(|both| both == [true; 2])
}
