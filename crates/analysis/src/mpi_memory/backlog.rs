//! Messages that were sent before their receives were posted.

use std::collections::{BTreeMap, VecDeque};

use laggard_model::{Envelope, Nanos, PathId, Rank, Run};
use laggard_workers::Workers;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The messages that waited for one rank, when they were most.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Backlog {
    pub receiver: u32,
    pub messages: u64,
    /// The rank that sent most of them, and how many.
    pub sender: u32,
    pub from_sender: u64,
    /// The median size of that rank's, and the call that sent that one.
    pub bytes: u64,
    pub call: Option<PathId>,
    /// Whether that call blocks.
    pub is_blocking: bool,
}

/// The start of a send or the posting of a receive, under the receiver's envelope.
#[derive(Serialize, Deserialize)]
struct Step {
    time: Nanos,
    channel: Envelope,
    /// A send's bytes, its call, and whether that blocks.
    send: Option<(u64, Option<PathId>, bool)>,
}

/// The backlog of each rank that is `wanted`, if it ever had any. This is collective.
pub(super) fn find(
    run: &Run,
    wanted: impl Fn(u32) -> bool,
    workers: &Workers,
) -> BTreeMap<u32, Backlog> {
    let owners = workers.owners(run.processes.first().map(|process| process.rank.0));
    let mut outgoing = workers.one_for_each::<FxHashMap<u32, Vec<Step>>>();
    let mut add = |rank, step| outgoing[owners.of(rank)].entry(rank).or_default().push(step);
    for process in &run.processes {
        for thread in &process.threads {
            for own in thread.sends.iter().filter(|send| wanted(send.envelope.peer.0)) {
                let channel = Envelope { peer: process.rank, ..own.envelope };
                let call = thread.activities[own.start.index()].path().ok();
                let send = Some((own.bytes, call, own.completion == own.start));
                add(own.envelope.peer.0, Step { time: thread.enter(own.start), channel, send });
            }
            for own in thread.receives.iter().take_while(|_| wanted(process.rank.0)) {
                let time = thread.enter(own.start);
                add(process.rank.0, Step { time, channel: own.envelope, send: None });
            }
        }
    }
    let mut steps = FxHashMap::<u32, Vec<Step>>::default();
    for (rank, mut more) in workers.all_to_all(outgoing).into_iter().flatten() {
        let all = steps.entry(rank).or_default();
        if all.is_empty() { *all = more } else { all.append(&mut more) }
    }
    let own = steps.into_iter().filter_map(|(rank, steps)| Some((rank, largest(rank, steps)?)));
    workers.all_gather(Vec::from_iter(own)).into_iter().flatten().collect()
}

/// A channel's sends that no receive has been posted for, or its receives that no send has come for.
#[derive(Default)]
struct Queue {
    sends: VecDeque<usize>,
    receives: u64,
}

/// Takes steps, tells `after` how many messages wait after each, and gives the queues.
fn play(steps: &[Step], mut after: impl FnMut(usize, u64)) -> FxHashMap<Envelope, Queue> {
    let (mut queues, mut waiting) = (FxHashMap::<Envelope, Queue>::default(), 0);
    for (index, step) in steps.iter().enumerate() {
        let queue = queues.entry(step.channel).or_default();
        match step.send {
            Some(_) if queue.receives > 0 => queue.receives -= 1,
            Some(_) => {
                queue.sends.push_back(index);
                waiting += 1;
            }
            None if queue.sends.pop_front().is_some() => waiting -= 1,
            None => queue.receives += 1,
        }
        after(index, waiting);
    }
    queues
}

fn largest(receiver: u32, mut steps: Vec<Step>) -> Option<Backlog> {
    steps.sort_by_key(|step| step.time);
    let (mut messages, mut last) = (0, 0);
    play(&steps, |index, waiting| {
        if waiting > messages {
            (messages, last) = (waiting, index);
        }
    });
    let mut by_sender = BTreeMap::<Rank, Vec<usize>>::new();
    for (channel, queue) in play(steps.get(..=last)?, |_, _| {}) {
        by_sender.entry(channel.peer).or_default().extend(queue.sends);
    }
    let (sender, mut sends) = by_sender.into_iter().rev().max_by_key(|own| own.1.len())?;
    sends.sort_unstable_by_key(|&index| (steps[index].send.map(|send| send.0), index));
    let (bytes, call, is_blocking) = steps[*sends.get(sends.len() / 2)?].send?;
    Some(Backlog {
        receiver,
        messages,
        sender: sender.0,
        from_sender: sends.len() as u64,
        bytes,
        call,
        is_blocking,
    })
}
