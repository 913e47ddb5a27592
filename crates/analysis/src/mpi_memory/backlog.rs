//! Messages that were sent before their receives were posted.

use std::collections::{BTreeMap, VecDeque};

use laggard_model::{Envelope, Message, Nanos, PathId, Rank, Run, Timeline};
use rustc_hash::FxHashMap;

/// The messages that waited for one rank, when they were most.
#[derive(Clone, Copy)]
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
struct Step<'a> {
    time: Nanos,
    channel: Envelope,
    send: Option<(&'a Timeline, &'a Message)>,
}

/// The backlog of each rank that is `wanted`, if it ever had any.
pub(super) fn find(run: &Run, wanted: impl Fn(u32) -> bool) -> BTreeMap<u32, Backlog> {
    let mut steps = FxHashMap::<u32, Vec<Step>>::default();
    for process in &run.processes {
        for thread in &process.threads {
            for send in thread.sends.iter().filter(|send| wanted(send.envelope.peer.0)) {
                let channel = Envelope { peer: process.rank, ..send.envelope };
                let step =
                    Step { time: thread.enter(send.start), channel, send: Some((thread, send)) };
                steps.entry(send.envelope.peer.0).or_default().push(step);
            }
            if wanted(process.rank.0) {
                steps.entry(process.rank.0).or_default().extend(thread.receives.iter().map(
                    |own| Step { time: thread.enter(own.start), channel: own.envelope, send: None },
                ));
            }
        }
    }
    steps.into_iter().filter_map(|(rank, steps)| Some((rank, largest(rank, steps)?))).collect()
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
    sends.sort_unstable_by_key(|&index| (steps[index].send.map(|send| send.1.bytes), index));
    let (thread, median) = steps[*sends.get(sends.len() / 2)?].send?;
    Some(Backlog {
        receiver,
        messages,
        sender: sender.0,
        from_sender: sends.len() as u64,
        bytes: median.bytes,
        call: thread.activities[median.start.index()].path().ok(),
        is_blocking: median.completion == median.start,
    })
}
