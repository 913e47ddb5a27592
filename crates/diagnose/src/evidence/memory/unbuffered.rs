//! Whether a program relies on the library's buffering of its sends.
//!
//! The run is played again without times. A send above the limit then ends only once its receive is
//! posted, as it would with a lower eager limit. If every rank still gets to its end, that is safe.

use laggard_analysis::Partners;
use laggard_model::{CollectiveOp, CommId, Run, Segment, Timeline};
use laggard_workers::{Owners, Workers};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// What a lower eager limit would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WithoutBuffering {
    /// The run would end as it did.
    Safe,
    /// A rank would never leave a send.
    Deadlock {
        /// That rank.
        sender: u32,
        /// The rank that it sends to.
        receiver: u32,
    },
    /// The recording does not tell.
    Unknown,
}

/// A communicator, and a place in the order of its collectives.
type Slot = (CommId, u64);

/// That a rank has started an operation which others may wait for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Signal {
    /// The send that matches a receive of that rank.
    Sent {
        receiver: u32,
        receive: u32,
    },
    /// The receive that matches a send of that rank.
    Posted {
        sender: u32,
        send: u32,
    },
    Entered(Slot),
}

#[derive(Clone, Copy)]
enum Step {
    Give(Signal),
    AwaitSend {
        receive: u32,
    },
    /// It does not hold a rank if the message is within the limit.
    AwaitPosting {
        send: u32,
        receiver: u32,
        bytes: u64,
    },
    AwaitMembers {
        slot: Slot,
        members: u64,
    },
}

/// What one rank does.
#[derive(Default)]
struct Script {
    steps: Vec<Step>,
    sends: usize,
    receives: usize,
}

/// How a replay ends.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum End {
    Finished,
    /// The first rank that is stuck in a send.
    StuckInSend {
        sender: u32,
        receiver: u32,
    },
    StuckElsewhere,
}

/// What would happen if sends of more than `limit_bytes` were not buffered. This is collective.
pub(super) fn replay(run: &Run, limit_bytes: u64, workers: &Workers) -> WithoutBuffering {
    let is_whole = run.complete && run.processes.iter().all(|own| own.undetailed.is_empty());
    if workers.any(!is_whole) {
        return WithoutBuffering::Unknown;
    }
    let partners = Partners::find(run, workers, &|_| true);
    let scripts: Option<Vec<Script>> =
        (0..run.processes.len()).map(|process| script(run, process, &partners)).collect();
    drop(partners);
    if workers.any(scripts.is_none()) {
        return WithoutBuffering::Unknown;
    }
    let scripts = scripts.unwrap_or_default();
    let end_with = |limit_bytes| Replay::new(run, &scripts, limit_bytes, workers).play();
    match end_with(limit_bytes) {
        End::Finished => WithoutBuffering::Safe,
        // A replay that is stuck even with all sends buffered is not true to the run.
        End::StuckInSend { sender, receiver } if end_with(u64::MAX) == End::Finished => {
            WithoutBuffering::Deadlock { sender, receiver }
        }
        _ => WithoutBuffering::Unknown,
    }
}

/// `None` if several of the rank's threads communicate, or some operations were not recorded.
fn script(run: &Run, process: usize, partners: &Partners) -> Option<Script> {
    let threads = run.processes[process].threads.iter().enumerate();
    let mut active = threads.filter(|(_, timeline)| communicates(timeline));
    let Some((thread, timeline)) = active.next() else { return Some(Script::default()) };
    if active.next().is_some() || !timeline.skipped.is_empty() {
        return None;
    }

    // Each step with the call that it is in.
    let mut steps: Vec<(Segment, Step)> = Vec::new();
    let sends = timeline.sends.iter().zip(partners.of_sends(process, thread));
    for ((send, partner), index) in sends.zip(0..) {
        let receiver = send.envelope.peer.0;
        if let Some(partner) = partner {
            steps.push((send.start, Step::Give(Signal::Sent { receiver, receive: partner.index })));
        }
        if !send.is_buffered {
            let wait = Step::AwaitPosting { send: index, receiver, bytes: send.bytes };
            steps.push((send.completion, wait));
        }
    }
    let receives = timeline.receives.iter().zip(partners.of_receives(process, thread));
    for ((receive, partner), index) in receives.zip(0..) {
        let sender = receive.envelope.peer.0;
        if let Some(partner) = partner {
            steps.push((receive.start, Step::Give(Signal::Posted { sender, send: partner.index })));
        }
        steps.push((receive.completion, Step::AwaitSend { receive: index }));
    }
    // Any collective may hold a rank until all have come, and with a lower limit more of them do.
    let mut counts = FxHashMap::<CommId, u64>::default();
    for collective in timeline.collectives.iter().filter(|own| own.op != CollectiveOp::Init) {
        let members = run.communicators.get(collective.comm.index())?.members.len() as u64;
        let count = counts.entry(collective.comm).or_default();
        *count += 1;
        let slot = (collective.comm, *count);
        steps.push((collective.start, Step::Give(Signal::Entered(slot))));
        steps.push((collective.completion, Step::AwaitMembers { slot, members }));
    }

    steps.retain(|&(call, _)| call != Segment::NONE);
    // Within one call, all is started before anything is waited for.
    steps.sort_by_key(|&(call, step)| (call, !matches!(step, Step::Give(_))));
    Some(Script {
        steps: steps.into_iter().map(|(_, step)| step).collect(),
        sends: timeline.sends.len(),
        receives: timeline.receives.len(),
    })
}

fn communicates(timeline: &Timeline) -> bool {
    !(timeline.sends.is_empty() && timeline.receives.is_empty() && timeline.collectives.is_empty())
}

/// How far one rank has got, and the signals that it has had.
struct Progress {
    next_step: usize,
    /// For each of its sends.
    is_posted: Vec<bool>,
    /// For each of its receives.
    is_sent: Vec<bool>,
}

/// The ranks that have entered a collective.
#[derive(Default)]
struct Arrivals {
    count: u64,
    /// Those of this process that wait for more.
    waiting: Vec<usize>,
    /// The count that they wait for.
    members: u64,
}

/// The ranks of this process, by their indices in the run.
struct Replay<'a> {
    run: &'a Run,
    scripts: &'a [Script],
    limit_bytes: u64,
    workers: &'a Workers,
    owners: Owners,
    progress: Vec<Progress>,
    arrivals: FxHashMap<Slot, Arrivals>,
    /// The ranks that may be able to go on.
    ready: Vec<usize>,
    /// For each process, how often each signal was given since the last exchange.
    outgoing: Vec<FxHashMap<Signal, u64>>,
}

impl<'a> Replay<'a> {
    fn new(
        run: &'a Run,
        scripts: &'a [Script],
        limit_bytes: u64,
        workers: &'a Workers,
    ) -> Replay<'a> {
        let at_start = |script: &Script| Progress {
            next_step: 0,
            is_posted: vec![false; script.sends],
            is_sent: vec![false; script.receives],
        };
        Replay {
            run,
            scripts,
            limit_bytes,
            workers,
            owners: workers.owners(run.processes.first().map(|process| process.rank.0)),
            progress: scripts.iter().map(at_start).collect(),
            arrivals: FxHashMap::default(),
            ready: (0..scripts.len()).collect(),
            outgoing: workers.one_for_each(),
        }
    }

    /// Plays all ranks as far as they get. This is collective.
    fn play(mut self) -> End {
        while self.workers.any(!self.ready.is_empty()) {
            while let Some(rank) = self.ready.pop() {
                while self.take_step(rank) {
                    self.progress[rank].next_step += 1;
                }
            }
            let outgoing = std::mem::replace(&mut self.outgoing, self.workers.one_for_each());
            for (signal, times) in self.workers.all_to_all(outgoing).into_iter().flatten() {
                self.deliver(signal, times);
            }
        }
        let own = most_telling((0..self.scripts.len()).map(|rank| self.end_of(rank)));
        most_telling(self.workers.all_gather(own).into_iter())
    }

    fn next_step(&self, rank: usize) -> Option<Step> {
        self.scripts[rank].steps.get(self.progress[rank].next_step).copied()
    }

    /// Whether the rank had a next step, and could take it.
    fn take_step(&mut self, rank: usize) -> bool {
        let progress = &self.progress[rank];
        match self.next_step(rank) {
            None => false,
            Some(Step::Give(signal)) => {
                self.give(signal);
                true
            }
            Some(Step::AwaitSend { receive }) => progress.is_sent[receive as usize],
            Some(Step::AwaitPosting { send, bytes, .. }) => {
                bytes <= self.limit_bytes || progress.is_posted[send as usize]
            }
            Some(Step::AwaitMembers { slot, members }) => {
                let arrivals = self.arrivals.entry(slot).or_default();
                if arrivals.count < members {
                    arrivals.waiting.push(rank);
                    arrivals.members = members;
                }
                arrivals.count >= members
            }
        }
    }

    fn give(&mut self, signal: Signal) {
        let processes = match signal {
            Signal::Sent { receiver: rank, .. } | Signal::Posted { sender: rank, .. } => {
                self.owners.of(rank)..self.owners.of(rank) + 1
            }
            Signal::Entered(_) => 0..self.workers.count(),
        };
        for process in processes {
            if process == self.workers.own() {
                self.deliver(signal, 1);
            } else {
                *self.outgoing[process].entry(signal).or_default() += 1;
            }
        }
    }

    fn deliver(&mut self, signal: Signal, times: u64) {
        match signal {
            Signal::Sent { receiver, receive } => {
                self.wake(receiver).is_sent[receive as usize] = true;
            }
            Signal::Posted { sender, send } => self.wake(sender).is_posted[send as usize] = true,
            Signal::Entered(slot) => {
                let arrivals = self.arrivals.entry(slot).or_default();
                arrivals.count += times;
                if arrivals.count >= arrivals.members {
                    self.ready.append(&mut arrivals.waiting);
                }
            }
        }
    }

    /// Has one of this process's ranks, given by its number, try its next step again.
    fn wake(&mut self, rank: u32) -> &mut Progress {
        let index = self.run.processes.partition_point(|process| process.rank.0 < rank);
        self.ready.push(index);
        &mut self.progress[index]
    }

    fn end_of(&self, rank: usize) -> End {
        match self.next_step(rank) {
            None => End::Finished,
            Some(Step::AwaitPosting { receiver, .. }) => {
                End::StuckInSend { sender: self.run.processes[rank].rank.0, receiver }
            }
            Some(_) => End::StuckElsewhere,
        }
    }
}

/// The first end that is stuck in a send, or else any that is stuck.
fn most_telling(ends: impl Iterator<Item = End>) -> End {
    let order = |end: &End| match end {
        End::StuckInSend { .. } => 0,
        End::StuckElsewhere => 1,
        End::Finished => 2,
    };
    ends.min_by_key(order).unwrap_or(End::Finished)
}
