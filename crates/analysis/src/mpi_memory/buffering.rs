//! Whether a program relies on the library's buffering of its sends.
//!
//! The run is played again without times. A send above the limit then ends only once its receive is
//! posted, as it would with a lower eager limit. If every rank still gets to its end, that is safe.

use laggard_model::{CollectiveOp, CommId, Message, Process, Rank, Run, Segment};
use laggard_workers::{Owners, Workers};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// What a lower eager limit would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The run would end as it did.
    Safe,
    /// This rank would never leave a send to that one.
    Deadlock(u32, u32),
    /// The recording does not tell.
    Unknown,
}

/// Something that ranks count up, and wait for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Counter {
    /// By communicator, sender, receiver and tag.
    Sends(CommId, Rank, Rank, u32),
    Receives(CommId, Rank, Rank, u32),
    /// The ranks that have entered a communicator's n-th collective.
    Arrivals(CommId, u64),
}

#[derive(Clone, Copy)]
enum Step {
    Add(Counter),
    Await(Counter, u64),
    /// The same, for a send of so many bytes.
    AwaitReceiver(Counter, u64, u64),
}

/// A rank's steps in order, unless several of its threads communicate or some were not recorded.
fn steps(run: &Run, process: &Process) -> Option<Vec<Step>> {
    let mut active = process.threads.iter().filter(|thread| {
        !(thread.sends.is_empty() && thread.receives.is_empty() && thread.collectives.is_empty())
    });
    let Some(thread) = active.next() else { return Some(Vec::new()) };
    (active.next().is_none() && thread.skipped.is_empty()).then_some(())?;
    let (mut steps, mut counts) = (Vec::new(), FxHashMap::<Counter, u64>::default());
    let mut nth = |counter| *counts.entry(counter).and_modify(|count| *count += 1).or_insert(1);
    // Within one call, all is started before anything is waited for.
    let mut add = |start: Segment, counter, completion: Segment, wait: Option<Step>| {
        steps.push(((start, false), Step::Add(counter)));
        steps.extend(
            wait.filter(|_| completion != Segment::NONE).map(|wait| ((completion, true), wait)),
        );
    };
    let counters = |message: &Message, from, to| {
        let (comm, tag) = (message.envelope.comm, message.envelope.tag);
        (Counter::Sends(comm, from, to, tag), Counter::Receives(comm, from, to, tag))
    };
    for send in &thread.sends {
        let (sends, receives) = counters(send, process.rank, send.envelope.peer);
        let call = thread.activities[send.start.index()].path().map(|path| run.tree.name(path));
        let is_buffered = call.is_ok_and(|name| name.contains("Bsend") || name.contains("Ibsend"));
        let wait = Step::AwaitReceiver(receives, nth(sends), send.bytes);
        add(send.start, sends, send.completion, (!is_buffered).then_some(wait));
    }
    for receive in &thread.receives {
        let (sends, receives) = counters(receive, receive.envelope.peer, process.rank);
        add(receive.start, receives, receive.completion, Some(Step::Await(sends, nth(receives))));
    }
    // Any collective may hold a rank until all have come, and with a lower limit more of them do.
    for collective in thread.collectives.iter().filter(|own| own.op != CollectiveOp::Init) {
        let size = run.communicators.get(collective.comm.index())?.members.len() as u64;
        let arrivals =
            Counter::Arrivals(collective.comm, nth(Counter::Arrivals(collective.comm, 0)));
        add(collective.start, arrivals, collective.completion, Some(Step::Await(arrivals, size)));
    }
    steps.sort_by_key(|step| step.0);
    Some(steps.into_iter().map(|step| step.1).collect())
}

/// The counters that this process's ranks can wait for.
#[derive(Default)]
struct Counters {
    /// Each count, the ranks that wait for it, and the count that they all need.
    all: FxHashMap<Counter, (u64, Vec<usize>, u64)>,
    ready: Vec<usize>,
}

impl Counters {
    fn add(&mut self, counter: Counter, more: u64) {
        let (count, waiting, needed) = self.all.entry(counter).or_default();
        *count += more;
        if count >= needed {
            self.ready.append(waiting);
        }
    }

    /// Says whether a rank can go on, and otherwise has it wait.
    fn lets_pass(&mut self, rank: usize, counter: Counter, need: u64) -> bool {
        let (count, waiting, needed) = self.all.entry(counter).or_default();
        if *count < need {
            waiting.push(rank);
            *needed = need;
        }
        *count >= need
    }
}

/// Plays all ranks as far as they get. Gives `None` if that is their end, and otherwise the first
/// send at which one is stuck, if any is.
fn stuck(
    ranks: &[Vec<Step>],
    limit: u64,
    owners: &Owners,
    workers: &Workers,
) -> Option<Option<(u32, u32)>> {
    let mut counters = Counters { ready: (0..ranks.len()).collect(), ..Counters::default() };
    let mut places = vec![0; ranks.len()];
    while workers.any(!counters.ready.is_empty()) {
        let mut outgoing = workers.one_for_each::<FxHashMap<Counter, u64>>();
        while let Some(rank) = counters.ready.pop() {
            while let Some(&step) = ranks[rank].get(places[rank]) {
                match step {
                    Step::Add(counter) => {
                        let homes = match counter {
                            Counter::Sends(_, _, waiter, _) | Counter::Receives(_, waiter, ..) => {
                                owners.of(waiter.0)..owners.of(waiter.0) + 1
                            }
                            Counter::Arrivals(..) => 0..workers.count(),
                        };
                        for home in homes {
                            match home == workers.own() {
                                true => counters.add(counter, 1),
                                false => *outgoing[home].entry(counter).or_default() += 1,
                            }
                        }
                    }
                    Step::AwaitReceiver(_, _, bytes) if bytes <= limit => {}
                    Step::Await(counter, need) | Step::AwaitReceiver(counter, need, _) => {
                        if !counters.lets_pass(rank, counter, need) {
                            break;
                        }
                    }
                }
                places[rank] += 1;
            }
        }
        let incoming = workers.all_to_all(outgoing).into_iter().flatten();
        incoming.for_each(|(counter, more)| counters.add(counter, more));
    }
    let send = |step: &Step| match *step {
        Step::AwaitReceiver(Counter::Receives(_, from, to, _), ..) => Some((from.0, to.0)),
        _ => None,
    };
    let own = ranks.iter().zip(places).filter_map(|(steps, place)| steps.get(place).map(send));
    workers.all_gather(own.reduce(Option::or)).into_iter().flatten().reduce(Option::or)
}

/// What would happen if sends of more than `limit` bytes were not buffered. This is collective.
pub(super) fn check(run: &Run, limit: u64, workers: &Workers) -> Verdict {
    let is_whole = run.complete && run.processes.iter().all(|own| own.undetailed.is_empty());
    let ranks: Option<Vec<_>> = run.processes.iter().map(|own| steps(run, own)).collect();
    if workers.any(!is_whole || ranks.is_none()) {
        return Verdict::Unknown;
    }
    let (ranks, owners) =
        (ranks.unwrap_or_default(), workers.owners(run.processes.first().map(|own| own.rank.0)));
    match stuck(&ranks, limit, &owners, workers) {
        None => Verdict::Safe,
        Some(Some((from, to))) if stuck(&ranks, u64::MAX, &owners, workers).is_none() => {
            Verdict::Deadlock(from, to)
        }
        Some(_) => Verdict::Unknown,
    }
}
